"""The scans that sample, bin and aggregate a large table."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain

import numpy as np
import pyarrow as pa

from costcut.base.errors import InputError
from costcut.dataset.dataset_settings import DatasetSettings, drop_none
from costcut.dataset.loading import build_unknown_label_error
from costcut.dataset.period_calendar import PeriodCalendar
from costcut.dataset.streaming.aggregated_table import AggregatedTable
from costcut.dataset.streaming.aggregation import BatchAggregator, DateColumnSpec, Stratum
from costcut.dataset.streaming.eligibility import (
    StreamingUnsupportedError,
)
from costcut.dataset.streaming.row_sampler import SAMPLE_ROW_COUNT, RowSampler, list_extra_columns
from costcut.dataset.streaming.table_builder import AggregatedTableBuilder
from costcut.dataset.streaming.table_scan import ScanResult, TableScan
from costcut.inference.deployed_result import DeployedResult
from costcut.io.arrow_arrays import from_numpy
from costcut.io.categorical import encode_distinct_values
from costcut.io.column_names import is_split_column_name, normalize_name
from costcut.io.data_source import DataSource
from costcut.io.dates import read_dates
from costcut.io.label_normalization import get_label_normalizer, normalize_label_unpadded
from costcut.io.multi_file import MultiFileSource, restore_zero_padding
from costcut.io.number_parsing import parse_numbers
from costcut.io.numeric_columns import get_ordinal_levels
from costcut.io.partitions import PartitionedSource
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
from costcut.stats.samples.bin_edges import BinEdges
lazy from costcut.dataset.streaming.aggregation_planner import RESERVED_COLUMNS, AggregationPlanner
lazy from costcut.dataset.streaming.sample_checks import check_key_sample, check_random_sample

# Bin collision probabilities: one that justifies a second scan, and the largest one that keeps the
# AUC within 1e-5.
_TARGET_COLLISION_PROBABILITY = 0.001
_MAX_COLLISION_PROBABILITY = 0.0045
_MAX_EXTRA_LABEL_COUNT = 12
_LABEL_HEAD_ROW_COUNT = 50_000
_HEAD_SCORE_COUNT = 100_000


@dataclass(frozen=True)
class _AggregationPass:
    """The result of one aggregating scan."""

    scan: TableScan
    aggregator: BatchAggregator
    result: ScanResult
    sample: Table
    builder: AggregatedTableBuilder
    collision_probability: float


class TableAggregation:
    """The scans that aggregate one source."""

    def __init__(
        self,
        source: DataSource,
        partitioned: PartitionedSource,
        options: ReadOptions,
        settings: DatasetSettings,
        deployed: DeployedResult | None,
        executor: Executor,
    ) -> None:
        self._source = source
        self._settings = settings
        self._executor = executor
        self._is_multi_file = isinstance(source, MultiFileSource)
        self._partitions = partitioned.list_partitions()
        options = options.limit_extra_columns(is_large=True)
        self._first_batch = self._read_first_batch(options)
        self._planner = AggregationPlanner(self._first_batch, settings, deployed)
        self._scan = self._build_scan(options, partitioned.estimated_row_count)

    def aggregate_table(self) -> AggregatedTable:
        """Aggregate the table, and once more with a better sample if the bins prove too coarse."""
        aggregation = self._run_pass(self._draw_initial_sample())
        if not self._is_adequate(aggregation):
            aggregation = self._run_pass(aggregation.sample)
        if aggregation.collision_probability > _MAX_COLLISION_PROBABILITY:
            raise StreamingUnsupportedError(
                "the groups' scores differ too much to share bins. Evaluate fewer at a time"
            )
        return self._build_result(aggregation)

    @property
    def _has_strata_or_filters(self) -> bool:
        design = self._settings.design
        return bool(design.by or self._settings.monitoring.date or design.subgroup or design.where)

    @property
    def _target_collision_probability(self) -> float:
        is_simple = len(self._settings.prediction_columns) == 1 and not self._has_strata_or_filters
        return _TARGET_COLLISION_PROBABILITY if is_simple else _MAX_COLLISION_PROBABILITY

    def _read_first_batch(self, options: ReadOptions) -> Table:
        batches = chain.from_iterable(
            partition.iter_batches(options) for partition in self._partitions
        )
        batch = next(filter(len, batches), None)
        if batch is None:
            raise StreamingUnsupportedError("no rows could be read. Export it again")
        for name in options.required_columns:
            batch.get_column_index(name)  # Raises if the column is missing or ambiguous.
        if any(get_ordinal_levels(batch, name) for name in self._settings.input.score):
            raise StreamingUnsupportedError(
                "an ordered factor cannot be binned. Save the score as numbers"
            )
        return batch

    def _build_scan(self, options: ReadOptions, estimated_row_count: int) -> TableScan:
        """Return a scan that reads only those extra columns that a detector may need."""
        settings = self._settings
        sampler = RowSampler.from_first_batch(
            estimated_row_count, self._first_batch, options, settings.prediction_columns
        )
        extra_columns = [
            name
            for name in list_extra_columns(self._first_batch, options)
            if name == sampler.key_column or self._is_useful_to_detectors(name)
        ]
        optional_columns = (*options.optional_columns, *extra_columns)
        normalize_label = get_label_normalizer(settings.input.match_case)
        if self._is_multi_file:
            normalize_label = partial(normalize_label_unpadded, normalize_label)
        return TableScan(
            read_options=replace(options, extra_column_limit=0, optional_columns=optional_columns),
            input_settings=settings.input,
            design_settings=settings.design,
            sampler=sampler,
            label_normalizer=normalize_label,
        )

    def _is_useful_to_detectors(self, name: str) -> bool:
        """Return whether an extra column may classify the rows, or complement a model's."""
        # In a text file it costs little to read, and may label a totals row.
        if self._first_batch.delimiter is not None:
            return True
        for model_name in self._settings.prediction_columns:
            prefix = normalize_name(model_name)[: max(len(model_name) // 2, 1)]
            if normalize_name(name).startswith(prefix):
                return True
        head = self._first_batch.take_first_rows(_LABEL_HEAD_ROW_COUNT)
        try:
            return len(encode_distinct_values(head, name)[1]) <= _MAX_EXTRA_LABEL_COUNT
        except InputError:
            return False

    def _draw_initial_sample(self) -> Table:
        """Return the first rows, unless only a scan can show all the groups, periods or files."""
        if self._has_strata_or_filters or self._is_multi_file or self._settings.design.count:
            result = self._scan.scan_partitions(self._partitions, self._executor)
            return self._build_checked_sample(result)
        first_rows = self._scan.prepare_batch(self._first_batch, ScanResult())
        return first_rows.take_first_rows(SAMPLE_ROW_COUNT)

    def _run_pass(self, planning_sample: Table) -> _AggregationPass:
        aggregator = self._planner.build_aggregator(planning_sample)
        scan = replace(self._scan, aggregator=aggregator)
        result = scan.scan_partitions(self._partitions, self._executor)
        sample = self._build_checked_sample(result)
        builder = AggregatedTableBuilder(aggregator, result.sums)
        group_columns = map(self._planner.get_file_spelling, drop_none(self._settings.design.by))
        probability = builder.compute_collision_probability(sample, next(group_columns, None))
        return _AggregationPass(scan, aggregator, result, sample, builder, probability)

    def _is_adequate(self, aggregation: _AggregationPass) -> bool:
        """Return whether the bins are fine enough, and the new sample gives the same strata."""
        if aggregation.collision_probability > self._target_collision_probability:
            return False
        stratifier = self._planner.build_stratifier(aggregation.sample)
        return aggregation.aggregator.stratifier == stratifier

    def _build_checked_sample(self, result: ScanResult) -> Table:
        """Run the checks that need single rows on the samples, and return the random one."""
        for name, value in self._settings.design.where:
            if (name, value) not in result.seen_filter_labels:
                labels = sorted(
                    label for column, label in result.seen_filter_labels if column == name
                )
                raise build_unknown_label_error(self._source.name, name, value, labels)
        samples = result.build_sample_tables(self._source, self._scan.read_options)
        reserved_names = set(map(normalize_name, RESERVED_COLUMNS))
        result.check_consistent_columns(
            lambda name: name in reserved_names or is_split_column_name(name)
        )
        check_random_sample(samples.random_sample, self._settings)
        check_key_sample(samples.key_sample, self._settings)
        return samples.random_sample

    def _build_result(self, aggregation: _AggregationPass) -> AggregatedTable:
        scan = aggregation.scan
        result = aggregation.result
        sample = aggregation.sample
        aggregator = aggregation.aggregator
        stratifier = aggregator.stratifier

        @cache
        def locate_stratum(stratum: Stratum) -> str:
            return scan.locate_first_row(result.first_partitions[stratum], stratum)

        table = aggregation.builder.build_table(sample, locate_stratum)
        if self._is_multi_file:
            _unify_zero_padding(table, stratifier.label_columns)
        sample_builder = AggregatedTableBuilder(aggregator, aggregator.aggregate_batch(sample))
        head = self._first_batch.take_first_rows(_HEAD_SCORE_COUNT)
        return AggregatedTable(
            table=replace(table, totals_row_count=result.totals_row_count),
            settings=_adapt_settings(self._settings, table, sample, stratifier.date_column),
            bin_edges={
                name: BinEdges(binner.exact_edges) for name, _, binner in aggregator.score_columns
            },
            filtered_row_count=result.filtered_row_count,
            sampled_rows=sample,
            aggregated_sample=sample_builder.build_table(sample, str),
            head_scores=parse_numbers(head, self._settings.prediction_columns[0]).values,
        )


def _adapt_settings(
    settings: DatasetSettings, table: Table, sample: Table, date_column: DateColumnSpec | None
) -> DatasetSettings:
    """Drop the options that the scan has applied, and fix the defaults that need single rows."""
    monitoring = settings.monitoring
    if date_column is not None:
        sample_dates = read_dates(sample, date_column.name, date_column.order)
        # The aggregated table keeps the first and last day of each stratum.
        boundary_days = np.unique(read_dates(table, date_column.name, date_column.order).days)
        dates = sample_dates._replace(days=np.append(sample_dates.days, boundary_days))
        monitoring = replace(monitoring, period=date_column.unit)
        calendar = PeriodCalendar.from_dates(dates, monitoring)
        monitoring = replace(monitoring, as_of=str(calendar.as_of_date))
    return replace(
        settings,
        input=replace(settings.input, scale=None),
        design=replace(settings.design, count=None, where=(), distinct_rows=True),
        monitoring=monitoring,
    )


def _unify_zero_padding(table: Table, label_columns: tuple[str, ...]) -> None:
    """Spell a code that is "01" in one file and "1" in another as "01", in place."""
    for index in map(table.get_column_index, label_columns):
        codes, values = encode_distinct_values(table.select_column(index), "x")
        # Treat each distinct label as a file of its own.
        padded = restore_zero_padding(pa.chunked_array([values]), list(range(len(values) + 1)))
        table.columns[index] = padded.take(from_numpy(codes, codes >= 0))
