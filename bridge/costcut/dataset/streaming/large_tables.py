"""Aggregation of a table that is too large for memory, by stratum and score bin.

docs/large-tables.md states which results stay exact.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from costcut.base.errors import InputError
from costcut.base.interface import format_option
from costcut.base.workers import open_thread_pool
from costcut.config.parsers import CostColumn
from costcut.dataset.column_selection import build_read_options, list_outcome_names
from costcut.dataset.dataset_settings import DatasetSettings
from costcut.dataset.streaming.aggregated_table import AggregatedTable
from costcut.dataset.streaming.eligibility import (
    StreamingUnsupportedError,
    check_streaming_options,
    stream_if_large,
)
from costcut.inference.deployed_result import DeployedResult
from costcut.io.data_source import DataSource, partition_source
from costcut.io.numeric_columns import read_frequencies
from costcut.io.partitions import Partition, PartitionedSource
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
lazy from costcut.dataset.streaming.table_aggregation import TableAggregation


def aggregate_if_large(
    source: DataSource,
    settings: DatasetSettings,
    deployed: DeployedResult | None,
    executor: Executor | None,
    on_start: Callable[[], object],
) -> AggregatedTable | None:
    """Aggregate `source`, or return None if it is small or the analysis needs all its rows.

    `on_start` is called once the options and the first batch have been accepted.
    """
    options = build_read_options(
        settings,
        list_outcome_names(settings.input),
        deployed_columns=deployed.input_columns if deployed else (),
    )
    partitioned: PartitionedSource | None
    if settings.design.count:
        partitioned = _read_frequency_table(source, options, settings.design.count)
    else:
        partitioned = partition_source(source, options)

    def aggregate_partitions(partitioned: PartitionedSource) -> AggregatedTable:
        _check_streaming_support(settings, deployed)
        with open_thread_pool() as threads:
            aggregation = TableAggregation(
                source, partitioned, options, settings, deployed, executor or threads
            )
            on_start()
            return aggregation.aggregate_table()

    return stream_if_large(source.name, partitioned, aggregate_partitions)


def _check_streaming_support(settings: DatasetSettings, deployed: DeployedResult | None) -> None:
    cost = settings.cost
    check_streaming_options(
        formula=settings.input.formula,
        r_model=settings.input.r_model,
        outcomes=settings.input.outcomes,
        time=settings.input.time,
        cluster=settings.design.cluster,
        coords=settings.design.coords,
        capacity=cost.capacity,
        budget=cost.budget,
    )
    if isinstance(cost.cost_fp, CostColumn) or isinstance(cost.cost_fn, CostColumn):
        raise StreamingUnsupportedError(
            "costs that differ by row need every row at once. Give average costs"
        )
    if deployed is None:
        return
    for selected in deployed.selected_rules.values():
        if not deployed.is_model_evaluated(selected) or selected.result.rule.cost_ranges:
            raise StreamingUnsupportedError(
                f"the deployed rule is not a cutoff on a {format_option('prob')} or "
                f"{format_option('score')} column. Name its column"
            )


@dataclass(frozen=True)
class _FrequencyTable:
    """A table with a frequency column. It is read whole, and is its own single partition."""

    table: Table
    estimated_row_count: int
    """The sum of the frequencies."""

    def list_partitions(self) -> list[Partition]:
        return [self]

    def iter_batches(self, options: ReadOptions) -> Iterator[Table]:
        yield replace(self.table, is_last_batch=True)


def _read_frequency_table(
    source: DataSource, options: ReadOptions, frequency_column: str
) -> _FrequencyTable | None:
    """Return None on an input error, which the in-memory reader will then raise."""
    try:
        table = source.read_table(options)
        return _FrequencyTable(table, int(read_frequencies(table, frequency_column).sum()))
    except InputError:
        return None
