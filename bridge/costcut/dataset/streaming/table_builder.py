"""Conversion of `AggregateSums` to a table of aggregated rows, which is read like any other."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from costcut.dataset.streaming.aggregation import (
    MISSING_DAY,
    AggregateSums,
    BatchAggregator,
    Stratum,
)
from costcut.io.arrow_arrays import ArrowArray, from_numpy, from_strings
from costcut.io.column_metadata import ColumnMetadata
from costcut.io.label_normalization import format_label
from costcut.io.number_parsing import parse_numbers
from costcut.io.table import Table
from costcut.stats.arrays import BoolArray, FloatArray, IntArray

# A smaller group counts as this large, because its sampling error exceeds the binning error.
_MIN_GROUP_ROW_COUNT = 1000
# A bin is assumed to be constant if it has at least this many sampled scores and all are equal.
_MIN_TIED_SAMPLE_COUNT = 6


class AggregatedTableBuilder:
    """A builder of a table with one row for each non-empty combination of stratum and bins."""

    def __init__(self, aggregator: BatchAggregator, sums: AggregateSums) -> None:
        self._aggregator = aggregator
        self._sums = sums
        self._strata = list(sums.by_stratum)

        stratum_sums = list(sums.by_stratum.values())
        occupied_indices = [np.flatnonzero(statistics[0]) for statistics in stratum_sums]
        occupied_counts = [len(indices) for indices in occupied_indices]
        # Each of the following arrays has one entry per aggregated row.
        self._stratum_indices = np.repeat(np.arange(len(self._strata)), occupied_counts)
        self._bins_by_model = np.unravel_index(np.concatenate(occupied_indices), aggregator.shape)
        pairs = zip(stratum_sums, occupied_indices, strict=True)
        self._row_counts, *self._weight_moments = np.concatenate(
            [statistics[:, indices] for statistics, indices in pairs], axis=1
        )

    def build_table(self, template: Table, locate_stratum: Callable[[Stratum], str]) -> Table:
        """Build the table, with the source name, column names and metadata of `template`.

        `locate_stratum` returns the location in the source of a stratum's first row.
        """
        stratifier = self._aggregator.stratifier
        columns = self._build_label_columns() | self._build_score_columns()
        effective_sizes = self._row_counts
        if stratifier.weight_column:
            weight_sums, squared_weight_sums = self._weight_moments
            columns[stratifier.weight_column] = from_numpy(weight_sums / self._row_counts)
            # Kish's effective sample size.
            effective_sizes = np.divide(
                weight_sums**2,
                squared_weight_sums,
                out=self._row_counts.copy(),
                where=squared_weight_sums > 0,
            )
        if stratifier.date_column:
            columns[stratifier.date_column.name] = self._build_date_column()

        def locate_row(row_index: int) -> str:
            return locate_stratum(self._strata[self._stratum_indices[row_index]])

        label_indices = [template.get_column_index(name) for name in stratifier.label_columns]
        return Table(
            source_name=template.source_name,
            column_names=template.column_names,
            columns={
                template.get_column_index(name): pa.chunked_array([values])
                for name, values in columns.items()
            },
            locate_row=locate_row,
            column_metadata={
                index: _convert_codes_to_text(metadata)
                for index, metadata in template.column_metadata.items()
                if index in label_indices
            },
            frequencies=self._row_counts.astype(np.int64),
            effective_size=effective_sizes,
        )

    def _build_label_columns(self) -> dict[str, ArrowArray]:
        """Build the categorical and banded columns, as dictionary-encoded text."""
        stratifier = self._aggregator.stratifier
        stratum_indices = from_numpy(self._stratum_indices)
        columns: dict[str, ArrowArray] = {}
        for index, name in enumerate((*stratifier.label_columns, *stratifier.band_edges)):
            labels = [format_label(stratum[index]) for stratum in self._strata]
            columns[name] = from_strings(*labels).dictionary_encode().take(stratum_indices)
        return columns

    def _build_score_columns(self) -> dict[str, ArrowArray]:
        """Build the column of each model, in which a row's score is the mean of its bin."""
        columns: dict[str, ArrowArray] = {}
        for model_index, column in enumerate(self._aggregator.score_columns):
            bin_means = self._compute_bin_means(model_index)
            bin_indices = self._bins_by_model[model_index]
            # Adding zero turns -0.0 into 0.0.
            columns[column.name] = from_numpy(bin_means[bin_indices] * column.direction + 0.0)
        return columns

    def _build_date_column(self) -> ArrowArray:
        """Build a date column that preserves the date range of each stratum.

        The last row of a stratum gets its last date, and the other rows get its first date.
        """
        day_ranges = [self._sums.day_ranges[stratum] for stratum in self._strata]
        first_days, last_days = np.array(day_ranges).T
        indices = self._stratum_indices
        is_last_row = np.diff(indices, append=-1) != 0
        days = np.where(is_last_row, last_days[indices], first_days[indices])
        return from_numpy(days.astype(np.int32), days != MISSING_DAY).cast(pa.date32())

    def _compute_bin_means(self, model_index: int) -> FloatArray:
        """Return the mean signed score in each bin of one model, over all strata."""
        binner = self._aggregator.score_columns[model_index].binner
        row_counts = np.bincount(self._bins_by_model[model_index], self._row_counts, len(binner))
        score_sums = self._sums.score_sums[model_index]
        return binner.compute_bin_means(score_sums, np.asarray(row_counts, np.float64))

    def compute_collision_probability(
        self, sample: Table, group_column: str | None = None
    ) -> float:
        """Return the probability that two rows of a group share a bin of unequal scores.

        The result is the maximum over groups and models. The error of the AUC is less than half
        its square.
        """
        group_indices, group_count = self._assign_groups(group_column)
        max_probability = 0.0
        for model_index, bin_indices in enumerate(self._bins_by_model):
            is_mixed = ~self._detect_constant_bins(model_index, sample)
            bin_count = len(is_mixed)
            row_counts = np.bincount(
                group_indices * bin_count + bin_indices, self._row_counts, group_count * bin_count
            ).reshape(group_count, bin_count)
            pair_counts = (row_counts * (row_counts - 1)) @ is_mixed
            group_sizes = np.maximum(row_counts.sum(axis=1), _MIN_GROUP_ROW_COUNT)
            probabilities = pair_counts / group_sizes**2
            max_probability = max(max_probability, float(probabilities.max()))
        return max_probability

    def _assign_groups(self, group_column: str | None) -> tuple[IntArray, int]:
        """Return the group index of each aggregated row, and the number of groups."""
        if not group_column:
            return np.zeros(len(self._stratum_indices), np.intp), 1
        value_index = self._aggregator.stratifier.column_names.index(group_column)
        index_by_label: dict[object, int] = {}
        group_by_stratum = [
            index_by_label.setdefault(stratum[value_index], len(index_by_label))
            for stratum in self._strata
        ]
        return np.array(group_by_stratum)[self._stratum_indices], len(index_by_label)

    def _detect_constant_bins(self, model_index: int, sample: Table) -> BoolArray:
        """Mark the bins whose mean is their lower edge, or whose sampled scores are all equal."""
        name, direction, binner = self._aggregator.score_columns[model_index]
        scores = parse_numbers(sample, name).values.astype(binner.edges.dtype) * direction
        sample_counts = np.bincount(binner.assign_bins(scores), minlength=len(binner))
        distinct_counts = np.bincount(binner.assign_bins(np.unique(scores)), minlength=len(binner))
        is_tied = (distinct_counts == 1) & (sample_counts >= _MIN_TIED_SAMPLE_COUNT)
        # The negation also marks the bins whose mean is NaN.
        is_on_edge = ~(self._compute_bin_means(model_index) > binner.lower_edges)
        return np.asarray(is_on_edge | is_tied)


def _convert_codes_to_text(metadata: ColumnMetadata) -> ColumnMetadata:
    """Adapt `metadata` to a column of text labels whose missing-value codes are already masked."""
    value_labels = {format_label(code): label for code, label in metadata.value_labels.items()}
    return ColumnMetadata(value_labels, metadata.is_ordered)
