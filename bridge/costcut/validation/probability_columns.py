"""Detectors of a column that holds the probability of something other than the event."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.io.categorical import OutcomeColumn, read_outcome
from costcut.io.column_names import normalize_name
from costcut.io.number_parsing import parse_numbers
from costcut.io.table import Table
from costcut.stats.arrays import BoolArray, FloatArray
from costcut.stats.samples.scored_sample import ScoredSample
from costcut.validation.findings import Rejection
lazy from costcut.stats.metrics.auc import compute_mann_whitney_z

_SAMPLE_SIZE = 5000
_CRITICAL_Z = 2
# The other class's probability may be a fraction, a percentage or per mille.
_PROBABILITY_SCALES = (1, 100, 1000)
# Each of the two may be rounded to two decimals.
_COMPLEMENT_TOLERANCE = 0.011
_TIDYMODELS_PREFIX = ".pred_"


class _ProbabilitySample(NamedTuple):
    """A systematic sample of the rows that have a prediction and an outcome."""

    probabilities: FloatArray
    labels: BoolArray
    other_columns: dict[int, Table]
    """By index, all columns except the prediction and the outcome."""


@dataclass(frozen=True, kw_only=True)
class PredictionColumn:
    """One model's parsed predictions, in their table."""

    table: Table
    name: str
    values: FloatArray
    outcome: OutcomeColumn
    is_probability: bool
    """Whether the user gave it as a probability, and not as a score."""
    has_survival_times: bool

    @cached_property
    def sample(self) -> _ProbabilitySample | None:
        """The sampled rows, or None if they lack a class or cannot be probabilities."""
        table = self.table
        stride = len(self.values) // _SAMPLE_SIZE + 1
        is_usable = self.outcome.is_labeled & ~np.isnan(self.values)
        row_indices = np.flatnonzero(is_usable[::stride]) * stride
        probabilities = self.values[row_indices].astype(np.float64)
        labels = self.outcome.labels[row_indices]
        if labels.all() or not labels.any() or probabilities.min() < 0 or probabilities.max() > 1:
            return None
        used_indices = set(map(table.get_column_index, (self.name, self.outcome.column_name)))
        other_columns = {
            index: table.select_column(index).take_rows(row_indices)
            for index in table.columns
            if index not in used_indices
        }
        return _ProbabilitySample(probabilities, labels, other_columns)


def detect_other_class_probability(column: PredictionColumn) -> Rejection | None:
    """Detect the non-event's probability, by its ranking, its name and a complementary column."""
    sample = column.sample
    if sample is None or not column.is_probability:
        return None
    z_score = compute_ranking_z_score(sample.labels, sample.probabilities)
    has_other_name = _ends_with_label(column.name, column.outcome.non_event_label)
    if z_score > (_CRITICAL_Z if has_other_name else -_CRITICAL_Z):
        return None
    for index, other_column in sample.other_columns.items():
        if _is_complement(other_column, sample.probabilities):
            return _reject_other_class(column, column.table.column_names[index])
    if has_other_name and (z_score < -_CRITICAL_Z or column.name.startswith(_TIDYMODELS_PREFIX)):
        return _reject_other_class(column, None)
    return None


def _ends_with_label(column_name: str, label: str) -> bool:
    """Return whether `column_name` ends with `label`, as in "prob_no" or "p0"."""
    if not label:
        return False
    name = normalize_name(column_name)
    last_word_pattern = rf"(?<![a-z\d]){re.escape(normalize_name(label))}\W*$"
    suffix_pattern = rf"[a-z]+{re.escape(label)}"
    return bool(re.search(last_word_pattern, name) or re.fullmatch(suffix_pattern, name))


def _is_complement(column: Table, probabilities: FloatArray) -> bool:
    """Return whether `column`, on some scale, and `probabilities` sum to 1 in every row."""
    try:
        values = parse_numbers(column, "x").values
    except InputError:
        return False
    return any(
        (np.abs(values / scale + probabilities - 1) < _COMPLEMENT_TOLERANCE).all()
        for scale in _PROBABILITY_SCALES
    )


def _reject_other_class(column: PredictionColumn, event_column: str | None) -> Rejection:
    name = quote_text(column.name)
    replacement = "the event's column"
    if event_column:
        option = format_option("prob", event_column)
        replacement = f"its complement {quote_text(event_column)} with {option}"
    if column.has_survival_times:  # The other status is censoring, which cannot be the event.
        return Rejection(f"Column {name} is the probability of no event. Use {replacement}.")
    outcome = column.outcome
    return Rejection(
        f"Column {name} is the probability of {quote_text(outcome.non_event_label)}, but the "
        f"event is {quote_text(outcome.event_label)}. Use {replacement}, or "
        f"{format_option('event', outcome.non_event_label)}."
    )


def detect_predicted_label_probability(column: PredictionColumn) -> Rejection | None:
    """Detect a classifier's confidence in the label that it predicts in another column."""
    sample = column.sample
    if sample is None or sample.probabilities.min() < 0.5:
        return None
    event_label = column.outcome.event_label
    for index, other_column in sample.other_columns.items():
        if _is_predicted_label(other_column, sample, event_label):
            return Rejection(
                f"Column {quote_text(column.name)} is the probability of the predicted label in "
                f"{quote_text(column.table.column_names[index])}, not of the event, "
                f"{quote_text(event_label)}: it is never below 0.5. Export the probability of the "
                "event (in PyCaret, with raw_score=True)."
            )
    return None


def _is_predicted_label(column: Table, sample: _ProbabilitySample, event_label: str) -> bool:
    """Return whether higher values mean fewer events where `column` predicts the non-event."""
    try:
        is_positive = read_outcome(column, "x", event_label or None).labels
    except InputError:
        return False
    confidences, labels, _ = sample
    event_probabilities = np.where(is_positive, confidences, 1 - confidences)
    corrected_z_score = compute_ranking_z_score(labels, event_probabilities)
    if not corrected_z_score > compute_ranking_z_score(labels, confidences):
        return False
    return compute_ranking_z_score(labels[~is_positive], confidences[~is_positive]) < -_CRITICAL_Z


def compute_ranking_z_score(labels: BoolArray, scores: FloatArray) -> float:
    """Return the Mann–Whitney z-score of `scores`, or 0 if `labels` has only one class."""
    if labels.all() or not labels.any():
        return 0.0
    return compute_mann_whitney_z(ScoredSample(labels, scores).sort_rows().cumulative_counts)
