"""Discrimination metrics and proportions, with confidence intervals."""
