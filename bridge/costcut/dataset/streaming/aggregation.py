"""Reduction of each batch of rows to sums, which are additive over batches and partitions.

A *stratum* is the set of rows that share their labels, such as outcome, group and period. An
*aggregated row* is the subset of a stratum whose scores fall in the same bin for every model.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from costcut.dataset.streaming.binning import ScoreBinner
from costcut.dataset.streaming.eligibility import StreamingUnsupportedError
from costcut.io.arrow_arrays import to_numpy
from costcut.io.categorical import encode_distinct_values
from costcut.io.dates import PeriodUnit, parse_dates, truncate_to_period
from costcut.io.number_parsing import parse_numbers, read_numbers
from costcut.io.table import Table
from costcut.stats.arrays import FloatArray, IntArray, convert_to_float64

MAX_AGGREGATED_ROWS = 12_000_000
AGGREGATION_LIMIT_MESSAGE = (
    "the combinations of models, groups, subgroups and periods need more than "
    f"{MAX_AGGREGATED_ROWS:,} aggregated rows. Evaluate fewer of them at a time"
)
MISSING_DAY = np.datetime64("NaT", "D").view(np.int64).item()
"""The day number of a missing date. Other dates are days since 1970-01-01."""

type Stratum = tuple[object, ...]
"""One value, or None if it is missing, for each of `Stratifier.column_names`."""
type _EncodedColumn = tuple[IntArray, Sequence[object]]
"""The code of each row, which is -1 for a missing value, and the value of each code."""


class BinnedScoreColumn(NamedTuple):
    """The score column of one model, with its bins."""

    name: str
    direction: int
    """The sign that makes a higher score riskier. The bins apply to the signed scores."""
    binner: ScoreBinner


class DateColumnSpec(NamedTuple):
    """The date column, the order of its date fields, and the unit of its periods."""

    name: str
    order: str
    unit: PeriodUnit


@dataclass
class AggregateSums:
    """The sufficient statistics of one or more batches."""

    by_stratum: dict[Stratum, FloatArray] = field(default_factory=dict)
    """Arrays with one column for each combination of bins.

    Row 0 is the row count. With weights, rows 1 and 2 are their sum and their sum of squares.
    """
    day_ranges: dict[Stratum, tuple[int, int]] = field(default_factory=dict)
    """The first and the last day number of each stratum."""
    score_sums: list[FloatArray] = field(default_factory=list)
    """For each model, the sum of the signed scores in each bin."""

    def merge_sums(self, other: AggregateSums) -> None:
        """Add `other` to these sums in place."""
        for stratum, sums in other.by_stratum.items():
            if stratum in self.by_stratum:
                self.by_stratum[stratum] += sums
            else:
                self.by_stratum[stratum] = sums.copy()
            _check_aggregated_row_count(len(self.by_stratum) * sums.shape[1])

        for stratum, (other_first, other_last) in other.day_ranges.items():
            first_day, last_day = self.day_ranges.get(stratum, (other_first, other_last))
            self.day_ranges[stratum] = (min(first_day, other_first), max(last_day, other_last))

        if not self.score_sums:
            self.score_sums = other.score_sums
        elif other.score_sums:
            pairs = zip(self.score_sums, other.score_sums, strict=True)
            self.score_sums = [left + right for left, right in pairs]


@dataclass(frozen=True)
class Stratifier:
    """The columns that define the strata."""

    label_columns: tuple[str, ...]
    """Categorical columns. Their labels are not normalized until after aggregation."""
    band_edges: dict[str, tuple[float, ...]]
    """The interval edges of each numeric subgroup column."""
    weight_column: str | None
    """The weights, which are stratified as missing, zero or positive."""
    date_column: DateColumnSpec | None

    @property
    def column_names(self) -> list[str]:
        """The names of the columns, in the order of a stratum's values."""
        names = [*self.label_columns, *self.band_edges]
        if self.weight_column:
            names.append(self.weight_column)
        if self.date_column:
            names.append(self.date_column.name)
        return names

    def read_days(self, batch: Table) -> IntArray | None:
        """Return the day number of each row, or None if there is no date column."""
        if self.date_column is None:
            return None
        dates = parse_dates(batch, self.date_column.name, self.date_column.order)
        return dates.days.view(np.int64)

    def assign_strata(self, batch: Table, days: IntArray | None) -> tuple[IntArray, list[Stratum]]:
        """Return the stratum index of each row, and the strata, of which some may be empty."""
        stratum_indices: IntArray | None = None
        strata: list[Stratum] = [()]
        for codes, values in self._encode_columns(batch, days):
            levels = [None, *values]
            level_count = len(levels)
            _check_aggregated_row_count(len(strata) * level_count)
            level_indices = np.add(codes, 1, dtype=np.intp)
            if stratum_indices is None:
                stratum_indices = level_indices
                strata = [(level,) for level in levels]
                continue
            # Cross the strata with the levels, and renumber the combinations that occur.
            stratum_indices = stratum_indices * level_count + level_indices
            is_occupied = np.bincount(stratum_indices) > 0
            stratum_indices = (np.cumsum(is_occupied) - 1)[stratum_indices]
            strata = [
                (*strata[index // level_count], levels[index % level_count])
                for index in np.flatnonzero(is_occupied).tolist()
            ]
        assert stratum_indices is not None
        return stratum_indices, strata

    def _encode_columns(self, batch: Table, days: IntArray | None) -> Iterator[_EncodedColumn]:
        """Yield the encoding of each of `column_names`."""
        for name in self.label_columns:
            yield _encode_labels(batch, name)
        for name, edges in self.band_edges.items():
            yield _encode_bands(read_numbers(batch, name).values, edges)
        if self.weight_column:
            weights = parse_numbers(batch, self.weight_column).values
            yield np.where(np.isnan(weights), -1, weights > 0), [0.0, 1.0]
        if self.date_column and days is not None:
            yield _encode_periods(days, self.date_column.unit)


def _encode_labels(batch: Table, name: str) -> _EncodedColumn:
    """Encode the distinct values of column `name`."""
    if not batch.has_column(name):  # Some files may lack an optional column.
        return np.full(len(batch), -1), []
    column = batch.get_column(name)
    if column.type in (pa.bool_(), pa.int8(), pa.int64()) and not column.null_count:
        # Fast path: a binary column, such as a typical outcome, needs no hash table.
        codes = to_numpy(column, 0)
        if codes.min() >= 0 and codes.max() <= 1:
            return codes, [False, True] if column.type == pa.bool_() else [0, 1]
    codes, values = encode_distinct_values(batch, name)
    # NaN is unequal to itself, so it cannot be part of a dictionary key.
    return codes, [value if value == value else None for value in values.to_pylist()]


def _encode_bands(values: FloatArray, edges: tuple[float, ...]) -> _EncodedColumn:
    """Encode `values` by interval. Each interval is represented by a value inside it."""
    band_indices = np.searchsorted(np.array(edges, values.dtype), values, side="right")
    below_first_edge = edges[0] - abs(edges[0]) - 1
    return np.where(np.isnan(values), -1, band_indices), [below_first_edge, *edges]


def _encode_periods(days: IntArray, unit: PeriodUnit) -> _EncodedColumn:
    """Encode the day numbers `days` by period. Each period is represented by its first day."""
    known_days = days[days != MISSING_DAY]
    first_day = known_days.min() if len(known_days) else 0
    last_day = known_days.max() if len(known_days) else 0
    # Truncating the date of every row is slow, so use a lookup table by day.
    all_dates = np.arange(first_day, last_day + 1).astype("datetime64[D]")
    start_by_day = truncate_to_period(all_dates, unit).view(np.int64)
    start_days, code_by_day = np.unique(start_by_day, return_inverse=True)
    codes = np.where(days == MISSING_DAY, -1, code_by_day[days.clip(first_day) - first_day])
    return codes, start_days.tolist()


@dataclass(frozen=True)
class BatchAggregator:
    """The reduction of a batch to `AggregateSums`."""

    stratifier: Stratifier
    score_columns: list[BinnedScoreColumn]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of bins of each model."""
        return tuple(len(column.binner) for column in self.score_columns)

    def aggregate_batch(self, batch: Table) -> AggregateSums:
        """Return the sums of `batch`, whose scores and weights must already be numeric."""
        days = self.stratifier.read_days(batch)
        flat_indices, strata = self.stratifier.assign_strata(batch, days)
        size_per_stratum = math.prod(self.shape)
        # The stratum of missing values may be empty.
        _check_aggregated_row_count((len(strata) - 1) * size_per_stratum)
        result = AggregateSums()
        if days is not None:
            result.day_ranges = _compute_day_ranges(days, flat_indices, strata)

        # Extend the stratum indices in place, to flat indices into (strata, *self.shape).
        for column in self.score_columns:
            scores = _read_signed_scores(batch, column)
            bin_count = len(column.binner)
            bin_indices = column.binner.assign_bins(scores)
            score_sums = np.bincount(bin_indices, _apply_frequencies(scores, batch), bin_count)
            result.score_sums.append(np.asarray(score_sums, np.float64))
            flat_indices *= bin_count
            flat_indices += bin_indices

        sums = self._sum_counts_and_weights(batch, flat_indices, len(strata) * size_per_stratum)
        for stratum, stratum_sums in zip(strata, np.split(sums, len(strata), axis=1), strict=True):
            if stratum_sums[0].any():
                # Two codes can have equal values, such as 1 and True, and so share a stratum.
                result.by_stratum[stratum] = result.by_stratum.get(stratum, 0) + stratum_sums
        return result

    def _sum_counts_and_weights(self, batch: Table, indices: IntArray, size: int) -> FloatArray:
        """Sum the statistics of `AggregateSums.by_stratum` by index, into `size` columns."""
        summands: list[FloatArray | IntArray | None] = [batch.frequencies]
        if self.stratifier.weight_column:
            weights = parse_numbers(batch, self.stratifier.weight_column).values
            summands.append(_apply_frequencies(weights, batch))
            summands.append(_apply_frequencies(weights**2, batch))
        return np.array([np.bincount(indices, values, size) for values in summands], np.float64)


def _check_aggregated_row_count(row_count: int) -> None:
    if row_count > MAX_AGGREGATED_ROWS:
        raise StreamingUnsupportedError(AGGREGATION_LIMIT_MESSAGE)


def _read_signed_scores(batch: Table, column: BinnedScoreColumn) -> FloatArray:
    """Return the scores of `column`, signed so that a higher score is riskier."""
    scores = parse_numbers(batch, column.name).values
    # The files of one source can store the same column at different precisions.
    if scores.dtype != column.binner.edges.dtype:
        scores = convert_to_float64(scores)
    return scores if column.direction == 1 else -scores


def _apply_frequencies(values: FloatArray, batch: Table) -> FloatArray:
    """Multiply `values` by the frequencies of `batch`, if it has any."""
    return values if batch.frequencies is None else values * batch.frequencies


def _compute_day_ranges(
    days: IntArray, stratum_indices: IntArray, strata: list[Stratum]
) -> dict[Stratum, tuple[int, int]]:
    """Return the first and the last day number of each stratum."""
    first_days = np.full(len(strata), days.max())
    last_days = np.full(len(strata), days.min())
    np.minimum.at(first_days, stratum_indices, days)
    np.maximum.at(last_days, stratum_indices, days)
    day_ranges = zip(first_days.tolist(), last_days.tolist(), strict=True)
    return dict(zip(strata, day_ranges, strict=True))
