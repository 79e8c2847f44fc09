"""Detectors of survival data whose follow-up would bias the risk at the horizon."""

import re
from dataclasses import dataclass

import numpy as np

from costcut.base.errors import InputError, pluralize, quote_text
from costcut.base.interface import format_option
from costcut.io.categorical import OutcomeColumn
from costcut.io.column_names import normalize_name
from costcut.io.number_parsing import read_numbers
from costcut.io.table import Table
from costcut.stats.arrays import FloatArray
from costcut.validation.findings import Rejection

_ENTRY_NAME_PATTERN = re.compile(r"^(t|time)?[\W_]?(start|entry)([\W_]?(t|time))?$")
_MAX_NEGLIGIBLE_FRACTION = 0.05
_CRITICAL_Z = 3


@dataclass(frozen=True, kw_only=True)
class FollowUpColumns:
    """The parsed time and status columns, in their table."""

    table: Table
    time_column: str
    times: FloatArray
    status: OutcomeColumn
    is_missing_status_explained: bool
    """Whether the user said what a missing status means."""


def detect_late_entry(data: FollowUpColumns) -> Rejection | None:
    """Detect a column of entry times, as in left-truncated or counting-process data."""
    table = data.table
    for index in table.columns:
        name = table.column_names[index]
        if name == data.time_column or not _ENTRY_NAME_PATTERN.search(normalize_name(name)):
            continue
        try:
            entry_times = read_numbers(table, name).values
        except InputError:
            continue
        is_common = np.mean(entry_times > 0) > _MAX_NEGLIGIBLE_FRACTION
        if is_common and not (entry_times > data.times).any():
            return Rejection(
                f"Column {quote_text(name)} appears to hold the time at which each row's "
                "follow-up began. Give one row for each subject, with its last status, and with "
                f"{quote_text(data.time_column)} measured from the prediction."
            )
    return None


def detect_missing_status(data: FollowUpColumns) -> Rejection | None:
    """Detect many rows with a time but no status, which may mean that they are censored."""
    missing_count = int(np.count_nonzero(~data.status.is_labeled & ~np.isnan(data.times)))
    is_negligible = missing_count <= _MAX_NEGLIGIBLE_FRACTION * len(data.table)
    if data.is_missing_status_explained or is_negligible:
        return None
    return Rejection(
        f"Column {quote_text(data.status.column_name)} is empty in "
        f"{pluralize(missing_count, 'row')} with a time. Add "
        f"{format_option('blank_outcome', 'non-event')} if that means censored, or "
        f"{format_option('blank_outcome', 'unknown')} to exclude those rows."
    )


def detect_unbalanced_missing_times(data: FollowUpColumns) -> Rejection | None:
    """Detect missing times that depend on the status, so that excluding them would be biased."""
    labels = data.status.labels[data.status.is_labeled]
    is_missing = np.isnan(data.times)[data.status.is_labeled]
    if labels.all() or not labels.any():
        return None
    event_fraction = is_missing[labels].mean()
    non_event_fraction = is_missing[~labels].mean()
    standard_error = np.sqrt(is_missing.var() / labels.var() / len(labels))
    max_difference = max(_CRITICAL_Z * standard_error, _MAX_NEGLIGIBLE_FRACTION)
    if abs(event_fraction - non_event_fraction) <= max_difference:
        return None
    return Rejection(
        f"Column {quote_text(data.time_column)} is empty for {event_fraction:.0%} of the events "
        f"and {non_event_fraction:.0%} of the other rows, so excluding those rows would bias the "
        "risk. Give every row the time of its event, or of its last follow-up."
    )
