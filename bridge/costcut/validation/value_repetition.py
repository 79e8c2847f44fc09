"""The test of whether rows that share a column's value are one subject. See docs/methods.md."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from costcut.base.errors import InputError
from costcut.io.arrow_arrays import from_numpy, to_numpy
from costcut.io.categorical import OutcomeColumn, encode_distinct_values, read_identifiers
from costcut.io.number_parsing import parse_numbers
from costcut.io.table import Table
from costcut.stats.arrays import BoolArray, FloatArray, IntArray, divide_or_zero
lazy from costcut.stats.calibration.isotonic_rates import estimate_isotonic_rates

_HEAD_ROW_COUNT = 50_000
_PROBE_COUNT = 5_000
_MAX_PROBED_ROW_COUNT = 1_000_000

_MIN_VALUE_COUNT = 10
_MAX_VALUE_FRACTION = 0.15
_MIN_PRESENT_FRACTION = 0.9
# Distinct values per row above which a column does not repeat: overall, and in the minority class.
_MAX_UNIQUENESS = 0.95
_MAX_MINORITY_UNIQUENESS = 0.8
_MIN_EQUAL_SIZE_FRACTION = 0.8
_MAX_UNSCORED_ROWS_PER_VALUE = 30
_MIN_OVERSAMPLED_ROW_COUNT = 30
_MIN_NEGATIVE_LOG_P = 9
_MAX_TOLERATED_MIXED_COUNT = 20
# Observed over expected values with both outcomes. Two subjects can share a measurement.
_MAX_MIXED_RATIO = 1 / 10
_MAX_MEASUREMENT_MIXED_RATIO = 1 / 3
_MIN_MEASUREMENT_EXPECTED_COUNT = 25
# A value is round if it has at most four decimals.
_ROUNDING_SCALE = 1e4
_ROUNDING_TOLERANCE = 1e-6


class RowAttributes(NamedTuple):
    """The outcome, first model's score and group of each row."""

    outcome: OutcomeColumn
    scores: FloatArray | None
    group_codes: IntArray | None


@dataclass(frozen=True)
class ValueRepetition:
    """The labeled rows of a column, grouped by their value and their group."""

    column: Table
    row_indices: IntArray
    value_codes: IntArray
    attributes: RowAttributes
    is_measurement: bool
    """Whether the column is a score or has fractional values."""

    @cached_property
    def row_counts(self) -> IntArray:
        """The number of rows with each value."""
        return np.bincount(self.value_codes)

    @cached_property
    def mixed_count(self) -> int:
        """The number of values that occur with both outcomes."""
        event_counts = np.bincount(self.value_codes, self._labels)
        return int(np.count_nonzero((event_counts > 0) & (event_counts < self.row_counts)))

    @property
    def is_ruled_out(self) -> bool:
        """Whether so many values have both outcomes that more rows cannot change the result."""
        expected_count = self._compute_expected_mixed_count([self._group_rates])
        return self.mixed_count > max(_MAX_TOLERATED_MIXED_COUNT, expected_count / 2)

    @property
    def identifies_subjects(self) -> bool:
        """Whether the rows that share a value are repeats of one subject."""
        row_counts = self.row_counts
        row_count = len(self.row_indices)
        value_count = len(row_counts)
        if value_count < _MIN_VALUE_COUNT or row_counts.max() > _MAX_VALUE_FRACTION * row_count:
            return False
        if self._is_minority_oversampled:
            return True
        if _is_nearly_unique(value_count, self.value_codes, self._labels):
            return False
        if not self._has_excess_agreement():
            return False
        # Resampling gives all subjects the same number of rows.
        equal_size_count = np.bincount(row_counts)[2:].max()
        if not self.is_measurement and equal_size_count >= _MIN_EQUAL_SIZE_FRACTION * value_count:
            return True
        if self.attributes.scores is None:
            is_fine_grained = row_count <= _MAX_UNSCORED_ROWS_PER_VALUE * value_count
            return not self._predicts_outcome() and is_fine_grained
        scores = self.attributes.scores[self.row_indices]
        if not self._has_excess_agreement(estimate_isotonic_rates(scores, self._labels)):
            return False
        is_predictive_measurement = self.is_measurement and self._predicts_outcome()
        return self._has_similar_scores(scores) and not is_predictive_measurement

    @cached_property
    def _labels(self) -> BoolArray:
        return self.attributes.outcome.labels[self.row_indices]

    @cached_property
    def _group_rates(self) -> FloatArray:
        """The event rate of each row's group."""
        group_codes = self.attributes.group_codes
        if group_codes is None:
            return _compute_group_means(np.zeros(len(self.row_indices), np.intp), self._labels)
        return _compute_group_means(group_codes[self.row_indices], self._labels)

    def _compute_expected_mixed_count(self, rate_models: list[FloatArray]) -> float:
        """Return `mixed_count` for independent rows, with each value's most favorable rates."""
        with np.errstate(divide="ignore"):
            log_probabilities = [
                [np.bincount(self.value_codes, np.log(side)) for side in (rates, 1 - rates)]
                for rates in rate_models
            ]
        unanimous_probabilities = np.exp(log_probabilities).sum(axis=1).max(axis=0)
        return float(np.maximum(1 - unanimous_probabilities, 0).sum())

    def _has_excess_agreement(self, row_rates: FloatArray | None = None) -> bool:
        """Return whether outcomes agree within values far more than the event rates explain."""
        rate_models = [self._group_rates]
        if row_rates is not None:
            rate_models.append(row_rates)
        expected_count = self._compute_expected_mixed_count(rate_models)
        value_rates = np.bincount(self.value_codes, self._labels) / self.row_counts
        is_unanimous = np.isin(value_rates, (0, 1))
        repeat_weights = (is_unanimous * (1 - 1 / self.row_counts))[self.value_codes]
        # The probability that every repeat would have the outcome of its value.
        negative_log_p = min(
            -repeat_weights @ np.log(np.where(self._labels, rates, 1 - rates))
            for rates in rate_models
        )
        max_ratio = _MAX_MIXED_RATIO
        if self.is_measurement and expected_count > _MIN_MEASUREMENT_EXPECTED_COUNT:
            max_ratio = _MAX_MEASUREMENT_MIXED_RATIO
        is_significant = negative_log_p >= _MIN_NEGATIVE_LOG_P
        return bool(is_significant and self.mixed_count <= max_ratio * expected_count)

    @property
    def _is_minority_oversampled(self) -> bool:
        """Whether a measurement too precise to tie in the majority class ties in the minority."""
        if not self.is_measurement or len(self.row_indices) < _MIN_OVERSAMPLED_ROW_COUNT:
            return False
        is_minority = _get_minority_mask(self._labels)
        is_tied = self.row_counts[self.value_codes] > 1
        if is_tied[~is_minority].any() or not is_tied[is_minority].any():
            return False
        values = parse_if_numeric(self.column.take_rows(self.row_indices[is_tied]))
        if values is None:
            return False
        # A round value may be a limit, such as a probability of 1.
        with np.errstate(over="ignore"):
            rounded_values = np.rint(values * _ROUNDING_SCALE) / _ROUNDING_SCALE
        return bool((np.abs(rounded_values - values) > _ROUNDING_TOLERANCE).any())

    def _predicts_outcome(self) -> bool:
        """Return whether the column's order, in either direction, explains the agreement."""
        values = parse_if_numeric(self.column.take_rows(self.row_indices))
        if values is None:
            return False
        labels = self._labels
        for risks in (values, -values):
            if risks[labels].min() >= risks[~labels].max():
                return True
            if not self._has_excess_agreement(estimate_isotonic_rates(risks, labels)):
                return True
        return False

    def _has_similar_scores(self, scores: FloatArray) -> bool:
        """Return whether score ranks vary far less within a value than within a class."""
        ranks = np.searchsorted(np.sort(scores), scores).astype(np.float64)
        value_variance = _compute_pooled_variance(self.value_codes, ranks)
        class_variance = _compute_pooled_variance(self._labels.astype(np.intp), ranks)
        return value_variance < class_variance / 2


def measure_repetition(
    column: Table, attributes: RowAttributes, *, is_measurement: bool
) -> ValueRepetition | None:
    """Group the rows of `column` by value, or return None if it cannot identify repeats.

    A long table is tested on its first rows, and then on all the rows of a sample of values.
    """
    head_indices = np.arange(min(len(column), _HEAD_ROW_COUNT))
    head = _group_by_value(column, head_indices, attributes, is_measurement=is_measurement)
    if len(column) <= _HEAD_ROW_COUNT or (head is not None and head.is_ruled_out):
        return head
    values = column.get_column("x")
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    probe_indices = np.linspace(0, len(values) - 1, _PROBE_COUNT).astype(np.int64)
    probes = values.take(from_numpy(probe_indices)).combine_chunks()
    row_indices = np.flatnonzero(to_numpy(pc.is_in(values, probes), False))
    if len(row_indices) > _MAX_PROBED_ROW_COUNT:
        return None
    return _group_by_value(column, row_indices, attributes, is_measurement=is_measurement)


def _group_by_value(
    column: Table, row_indices: IntArray, attributes: RowAttributes, *, is_measurement: bool
) -> ValueRepetition | None:
    outcome, scores, group_codes = attributes
    is_usable = outcome.is_labeled[row_indices]
    if scores is not None:
        is_usable &= ~np.isnan(scores[row_indices])
    if group_codes is not None:
        is_usable &= group_codes[row_indices] >= 0
    row_indices = row_indices[is_usable]
    usable_rows = column.take_rows(row_indices)
    raw_codes, values = encode_distinct_values(usable_rows, "x")
    if not len(row_indices):
        return None
    if _is_nearly_unique(len(values), raw_codes, outcome.labels[row_indices]):
        return None
    codes = read_identifiers(usable_rows, "x").astype(np.int64)
    is_present = codes >= 0
    # For example, a date that only events have.
    if is_present.sum() <= _MIN_PRESENT_FRACTION * len(row_indices):
        return None
    if group_codes is not None:
        codes += group_codes[row_indices].astype(np.int64) * (int(codes.max()) + 1)
    _, value_codes = np.unique(codes[is_present], return_inverse=True)
    return ValueRepetition(column, row_indices[is_present], value_codes, attributes, is_measurement)


def parse_if_numeric(column: Table) -> FloatArray | None:
    """Return the values of `column`, or None if any is not a number."""
    try:
        values, is_unparseable, _ = parse_numbers(column, "x")
    except InputError:
        return None
    return None if is_unparseable is not None and is_unparseable.any() else values


def _is_nearly_unique(value_count: int, value_codes: IntArray, labels: BoolArray) -> bool:
    """Return whether values rarely repeat, even in the minority class.

    A join to a table of rare events repeats few rows, but those have the most influence.
    """
    if value_count <= _MAX_UNIQUENESS * len(value_codes):
        return False
    minority_codes = value_codes[_get_minority_mask(labels)]
    return len(np.unique(minority_codes)) >= _MAX_MINORITY_UNIQUENESS * len(minority_codes)


def _get_minority_mask(labels: BoolArray) -> BoolArray:
    return labels if labels.mean() <= 0.5 else ~labels


def _compute_group_means(codes: IntArray, values: FloatArray | BoolArray) -> FloatArray:
    """Return for each row the mean of `values` over the rows with its code."""
    return divide_or_zero(np.bincount(codes, values), np.bincount(codes))[codes]


def _compute_pooled_variance(codes: IntArray, values: FloatArray) -> float:
    sum_of_squares = np.sum((values - _compute_group_means(codes, values)) ** 2)
    return float(sum_of_squares / (len(values) - len(np.unique(codes))))
