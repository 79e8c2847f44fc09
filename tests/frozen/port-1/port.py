"""Ports of late_fee in original.R."""

import numpy as np


def compute_fee(days, rate):
    """Agree with the original."""
    return np.where(np.isnan(days), np.nan, np.where(days > 30, days * rate, 0))


def compute_fee_inclusive(days, rate):
    """Differ from the original where `days` is 30."""
    return np.where(np.isnan(days), np.nan, np.where(days >= 30, days * rate, 0))
