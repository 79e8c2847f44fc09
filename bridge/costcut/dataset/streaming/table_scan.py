"""One scan of a large table's partitions. Its result does not depend on the executor."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from costcut.base.errors import quote_text
from costcut.base.interface import format_option
from costcut.base.workers import map_with_progress
from costcut.config.design_settings import DesignSettings
from costcut.config.input_settings import InputSettings
from costcut.dataset.streaming.aggregation import AggregateSums, BatchAggregator, Stratum
from costcut.dataset.streaming.eligibility import StreamingUnsupportedError
from costcut.dataset.streaming.row_sampler import RowSampler, concatenate_batches
from costcut.io.arrow_arrays import from_numpy
from costcut.io.categorical import match_conditions, read_categorical
from costcut.io.column_names import normalize_name
from costcut.io.data_source import DataSource
from costcut.io.label_normalization import LabelNormalizer
from costcut.io.multi_file import MultiFileSource, concatenate_files
from costcut.io.number_parsing import read_numbers
from costcut.io.numeric_columns import read_frequencies, read_probabilities, read_weights
from costcut.io.partitions import Partition
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
from costcut.validation.row_removal import deduplicate_files, drop_totals_rows

# Labels per batch to remember for the error that a mistyped `where` condition gets.
_MAX_RECORDED_LABEL_COUNT = 20


class SampleTables(NamedTuple):
    """The two samples of a scan."""

    random_sample: Table
    key_sample: Table
    """All the rows of some values of the sampler's key, or the random sample if it has no key."""


@dataclass
class ScanResult:
    """The aggregates and samples of some partitions."""

    sums: AggregateSums = field(default_factory=AggregateSums)
    random_samples: dict[str, list[Table]] = field(default_factory=dict)
    key_samples: dict[str, list[Table]] = field(default_factory=dict)
    """Like `random_samples`, the sample of each batch, by file name."""
    totals_row_count: int = 0
    filtered_row_count: int = 0
    seen_filter_labels: set[tuple[str, str]] = field(default_factory=set)
    """Pairs of a `where` column and a label in it: any that the option names, and a few others."""
    column_sets: set[frozenset[str]] = field(default_factory=set)
    """The distinct sets of normalized column names among the batches."""
    first_partitions: dict[Stratum, Partition] = field(default_factory=dict)

    def merge_result(self, other: ScanResult) -> None:
        """Add the result of later partitions, in place."""
        self.sums.merge_sums(other.sums)
        for file_name, tables in other.random_samples.items():
            self.random_samples.setdefault(file_name, []).extend(tables)
        for file_name, tables in other.key_samples.items():
            self.key_samples.setdefault(file_name, []).extend(tables)
        self.totals_row_count += other.totals_row_count
        self.filtered_row_count += other.filtered_row_count
        self.column_sets |= other.column_sets
        self.seen_filter_labels |= other.seen_filter_labels
        self.first_partitions = other.first_partitions | self.first_partitions

    def sample_batch(self, batch: Table, sampler: RowSampler, batch_index: int) -> None:
        """Add the samples of `batch`, whose index within its partition seeds the random one."""
        self.column_sets.add(frozenset(map(normalize_name, batch.column_names)))
        random_sample = sampler.sample_randomly(batch, (batch_index, len(batch)))
        self.random_samples.setdefault(batch.source_name, []).append(random_sample)
        if sampler.key_column:
            self.key_samples.setdefault(batch.source_name, []).append(sampler.sample_by_key(batch))

    def check_consistent_columns(self, is_relevant: Callable[[str], bool]) -> None:
        """Raise if only some batches have a relevant column, which would affect only those."""
        all_names = frozenset().union(*self.column_sets)
        partial_names = all_names - frozenset.intersection(*self.column_sets)
        name = min(filter(is_relevant, partial_names), default=None)
        if name is not None:
            raise StreamingUnsupportedError(
                f"only some of its rows have the column {quote_text(name)}. Add it to all of them"
            )

    def build_sample_tables(self, source: DataSource, options: ReadOptions) -> SampleTables:
        """Concatenate the batches' samples, checking several files against each other."""
        random_sample = _concatenate_samples(self.random_samples, source, options)
        if random_sample is None:
            raise StreamingUnsupportedError(
                f"no row meets every condition of {format_option('where')}. Remove one"
            )
        key_sample = _concatenate_samples(self.key_samples, source, options)
        return SampleTables(random_sample, random_sample if key_sample is None else key_sample)


def _concatenate_samples(
    samples_by_file: dict[str, list[Table]], source: DataSource, options: ReadOptions
) -> Table | None:
    """Return None if no row was sampled."""
    tables = list(filter(len, map(concatenate_batches, samples_by_file.values())))
    if not tables:
        return None
    if options.roles.frequency_column or not isinstance(source, MultiFileSource):
        return tables[0]
    table = deduplicate_files(concatenate_files(source.name, tables, options), options)
    if table.duplicate_row_count:
        raise StreamingUnsupportedError(
            "some files repeat rows of others. Select only files that do not"
        )
    return table


@dataclass(frozen=True, kw_only=True)
class TableScan:
    """The work on each partition: filter, parse, sample and, given an `aggregator`, aggregate."""

    read_options: ReadOptions
    input_settings: InputSettings
    design_settings: DesignSettings
    sampler: RowSampler
    label_normalizer: LabelNormalizer
    """For the labels of the `where` conditions."""
    aggregator: BatchAggregator | None = None

    def scan_partitions(self, partitions: list[Partition], executor: Executor) -> ScanResult:
        """Scan `partitions` on `executor`, and merge their results in order."""
        merged = ScanResult()
        progress_label = "Counted piece" if self.aggregator else "Sampled piece"
        for result in map_with_progress(self._scan_partition, partitions, progress_label, executor):
            merged.merge_result(result)
        return merged

    def prepare_batch(self, batch: Table, result: ScanResult) -> Table:
        """Return the parsed rows of `batch` to use, and count the others in `result`."""
        if batch.is_last_batch:
            batch = drop_totals_rows(batch, self.read_options.roles)
        result.totals_row_count += batch.totals_row_count
        is_kept = match_conditions(batch, self.design_settings.where, self.label_normalizer)
        if is_kept is not None:
            result.seen_filter_labels.update(self._iter_filter_labels(batch))
            result.filtered_row_count += int(np.count_nonzero(~is_kept))
            batch = batch.take_rows(np.flatnonzero(is_kept))
        return self._parse_numeric_columns(batch) if len(batch) else batch

    def locate_first_row(self, partition: Partition, stratum: Stratum) -> str:
        """Return the location of the first row of `stratum` in `partition`, for an error."""
        assert self.aggregator is not None
        stratifier = self.aggregator.stratifier
        for batch in self._iter_prepared_batches(partition, ScanResult()):
            stratum_indices, strata = stratifier.assign_strata(batch, stratifier.read_days(batch))
            is_member = np.array([candidate == stratum for candidate in strata])[stratum_indices]
            if is_member.any():
                return batch.locate_row(int(is_member.argmax()))
        return "a row"

    def _scan_partition(self, partition: Partition) -> ScanResult:
        result = ScanResult()
        for batch_index, batch in enumerate(self._iter_prepared_batches(partition, result)):
            result.sample_batch(batch, self.sampler, batch_index)
            if self.aggregator:
                result.sums.merge_sums(self.aggregator.aggregate_batch(batch))
        result.first_partitions = dict.fromkeys(result.sums.by_stratum, partition)
        return result

    def _iter_prepared_batches(self, partition: Partition, result: ScanResult) -> Iterator[Table]:
        for raw_batch in partition.iter_batches(self.read_options):
            batch = self.prepare_batch(raw_batch, result)
            if len(batch):
                yield batch

    def _iter_filter_labels(self, batch: Table) -> Iterator[tuple[str, str]]:
        for name, value in self.design_settings.where:
            column = read_categorical(batch, name, self.label_normalizer, [value])
            if column.find_code(value) is not None:
                yield name, value
            for label in column.levels[:_MAX_RECORDED_LABEL_COUNT]:
                yield name, label

    def _parse_numeric_columns(self, batch: Table) -> Table:
        """Parse and check the scores, weights and frequencies, and rescale the probabilities."""
        design = self.design_settings
        scale = self.input_settings.scale or 1
        columns = {
            name: read_probabilities(batch, name, scale) for name in self.input_settings.prob
        }
        columns |= {name: read_numbers(batch, name).values for name in self.input_settings.score}
        if design.weight:
            columns[design.weight] = read_weights(batch, design.weight)
        for name, values in columns.items():
            batch = batch.with_column(name, from_numpy(values))
        if design.count:
            batch = replace(batch, frequencies=read_frequencies(batch, design.count))
        return batch
