"""The action list of a table too large for memory, in two passes: one ranks, and one writes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from costcut.base.errors import quote_text
from costcut.base.output import create_staging_directory, write_atomically
from costcut.base.workers import prefetch_items, progress_logger
from costcut.dataset.streaming.eligibility import (
    StreamingUnsupportedError,
    check_streaming_options,
    stream_if_large,
)
from costcut.io.arrow_arrays import ChunkedArray
from costcut.io.column_names import normalize_name
from costcut.io.data_source import DataSource, partition_source
from costcut.io.number_parsing import match_pattern
from costcut.io.partitions import PartitionedSource
from costcut.io.table import Table
from costcut.io.writers import (
    cast_numeric_text_columns,
    get_table_writer,
    infer_table_decimal_separator,
)
from costcut.scoring.action_limits import format_capacity_note
from costcut.scoring.table_scorer import (
    RowDecisions,
    TableScorer,
    append_columns,
    format_action_summary,
)
from costcut.stats.arrays import BoolArray, FloatArray
lazy from costcut.dataset.streaming.external_ranking import ExternalRanker
lazy from costcut.dataset.streaming.row_sampler import RowSampler
lazy from costcut.dataset.streaming.table_scan import ScanResult
lazy from costcut.io.in_memory import convert_float32_to_float64

_IN_MEMORY_OPTIONS = ("budget", "audit", "holdout", "raster")
_STREAMABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
# Half the range of int32, because the row count is only an estimate.
_INT32_RANK_LIMIT = 2**30


def stream_action_list_if_large(
    scorer: TableScorer, source: DataSource, output_path: Path
) -> list[str] | None:
    """Write the action list in batches, and return its summary and notes.

    Return None, and write nothing, if `source` should be read into memory instead.
    """

    def write_action_list(partitioned_source: PartitionedSource) -> list[str]:
        _check_streaming_support(scorer, output_path)
        with create_staging_directory(output_path.parent) as temporary_directory:
            writer = _ActionListWriter(
                scorer, source, partitioned_source, output_path, temporary_directory
            )
            return writer.write_list()

    partitioned_source = partition_source(source, scorer.read_options)
    return stream_if_large(source.name, partitioned_source, write_action_list)


def _check_streaming_support(scorer: TableScorer, output_path: Path) -> None:
    check_streaming_options(
        **{name: scorer.settings.get_option(name) for name in _IN_MEMORY_OPTIONS}
    )
    if any(selected_rule.result.rule.r_model for selected_rule in scorer.selected_rules):
        raise StreamingUnsupportedError("an R model needs every row at once. Split the file")
    if output_path.suffix.lower() not in _STREAMABLE_SUFFIXES:
        raise StreamingUnsupportedError(
            f"{quote_text(output_path.name)} cannot be written in batches. "
            "Write a .csv, .tsv or .parquet file"
        )


@dataclass
class _RowCounts:
    """Running totals over the batches that are written."""

    total: int = 0
    selected: int = 0
    negative_gain: int = 0
    unscored: int = 0

    def add_batch(self, decisions: RowDecisions, is_selected: BoolArray) -> None:
        """Add the counts of one batch."""
        self.total += len(is_selected)
        self.selected += int(is_selected.sum())
        self.negative_gain += decisions.negative_gain_count
        self.unscored += decisions.unscored_count


class _ActionListWriter:
    """The state that the ranking pass hands to the writing pass."""

    def __init__(
        self,
        scorer: TableScorer,
        source: DataSource,
        partitioned_source: PartitionedSource,
        output_path: Path,
        temporary_directory: Path,
    ) -> None:
        self._scorer = scorer
        self._source = source
        self._output_path = output_path
        self._estimated_row_count = partitioned_source.estimated_row_count
        self._partitions = partitioned_source.list_partitions()
        self._capacity = scorer.settings.cost.capacity
        self._counts = _RowCounts()
        self._ranker = ExternalRanker(temporary_directory / "all")
        # A capacity is allocated by rank among the eligible rows alone.
        self._eligible_ranker: ExternalRanker | None = None
        if self._capacity is not None:
            self._eligible_ranker = ExternalRanker(temporary_directory / "eligible")
        # For Parquet output only: the types that each column has in the batches.
        self._types_by_column: dict[str, set[pa.DataType]] = {}

    def write_list(self) -> list[str]:
        """Run both passes, and return the summary and the notes."""
        sample = self._rank_rows()
        # The distribution checks run on the sample, before any output is written.
        notes = self._scorer.score_table(sample).notes
        write_batches = get_table_writer(self._output_path)
        output_batches = prefetch_items(self._iter_output_batches(sample))
        write_atomically(self._output_path, partial(write_batches, output_batches))
        notes += self._scorer.build_summary_notes(
            sample,
            None if self._capacity is None else format_capacity_note(self._capacity),
            negative_gain_count=self._counts.negative_gain,
            unscored_count=self._counts.unscored,
        )
        return [format_action_summary(self._counts.selected, self._counts.total), *notes]

    def _iter_scored_batches(self) -> Iterator[tuple[Table, RowDecisions]]:
        """Read and score the non-empty batches in a background thread."""
        batches = (
            batch
            for partition in self._partitions
            for batch in partition.iter_batches(self._scorer.read_options)
        )
        return prefetch_items(
            (batch, self._scorer.score_table(batch, is_batch=True))
            for batch in batches
            if len(batch)
        )

    def _rank_rows(self) -> Table:
        """Rank all rows by expected gain on disk, and return a random sample of them."""
        read_options = self._scorer.read_options
        scan = ScanResult()
        sampler: RowSampler | None = None
        for batch_index, (batch, decisions) in enumerate(self._iter_scored_batches()):
            progress_logger.info("Ranking batch %d", batch_index + 1)
            if sampler is None:
                sampler = RowSampler.from_first_batch(
                    self._estimated_row_count, batch, read_options, read_options.roles.score_columns
                )
            scan.sample_batch(batch, sampler, batch_index)
            self._ranker.add_batch(decisions.expected_gains)
            if self._eligible_ranker is not None:
                self._eligible_ranker.add_batch(_mask_ineligible_gains(decisions))
            if self._output_path.suffix.lower() == ".parquet":
                self._record_column_types(batch)
        if sampler is None:
            raise StreamingUnsupportedError("no batch contains a data row. Check the file")

        sample = scan.build_sample_tables(self._source, read_options)[0]
        self._check_consistent_columns(scan, sample)
        self._ranker.compute_ranks()
        if self._eligible_ranker is not None:
            self._eligible_ranker.compute_ranks()
        return sample

    def _record_column_types(self, batch: Table) -> None:
        for name, column in zip(batch.column_names, cast_numeric_text_columns(batch), strict=True):
            column_types = self._types_by_column.setdefault(name, set())
            if _has_values(column):
                column_types.add(column.type)

    def _check_consistent_columns(self, scan: ScanResult, sample: Table) -> None:
        """Require every batch to have the columns that select rows or that `sample` lacks."""
        design = self._scorer.analysis_settings.design
        where_columns = [column for column, _ in design.where]
        filter_columns = {normalize_name(name) for name in (design.by, *where_columns) if name}
        scan.check_consistent_columns(
            lambda name: name in filter_columns or not sample.has_column(name)
        )

    def _iter_output_batches(self, sample: Table) -> Iterator[Table]:
        """Yield each batch with its action columns, and update the row counts."""
        for batch_index, (batch, decisions) in enumerate(self._iter_scored_batches()):
            progress_logger.info("Writing batch %d", batch_index + 1)
            ranks = self._ranker.read_ranks(batch_index, decisions.expected_gains)
            if self._estimated_row_count < _INT32_RANK_LIMIT:
                ranks = ranks.astype(np.int32)
            is_selected = self._select_rows(batch_index, decisions)
            self._counts.add_batch(decisions, is_selected)
            yield append_columns(
                self._cast_to_output_schema(batch, sample),
                self._scorer.build_action_columns(sample, decisions, is_selected, ranks),
            )

    def _select_rows(self, batch_index: int, decisions: RowDecisions) -> BoolArray:
        """Select the recommended rows of one batch that are within any capacity."""
        if self._eligible_ranker is None or self._capacity is None:
            return decisions.is_recommended
        eligible_gains = _mask_ineligible_gains(decisions)
        eligible_ranks = self._eligible_ranker.read_ranks(batch_index, eligible_gains)
        return (eligible_ranks <= self._capacity) & (eligible_gains >= 0)

    def _cast_to_output_schema(self, batch: Table, sample: Table) -> Table:
        """Give `batch` the columns of `sample`, with types that are the same in every batch."""
        batch = replace(batch, decimal_separator=infer_table_decimal_separator(sample))
        parsed_columns = cast_numeric_text_columns(batch) if self._types_by_column else []
        null_column = pa.chunked_array([pa.nulls(len(batch))])
        has_same_columns = batch.column_names == sample.column_names
        columns = {}
        for output_index, name in enumerate(sample.column_names):
            input_index = output_index if has_same_columns else _find_column_index(batch, name)
            column = null_column if input_index is None else batch.columns[input_index]
            data_type = sample.columns[output_index].type
            numeric_type = self._get_numeric_type(name) if data_type == pa.string() else None
            if numeric_type is not None:
                data_type = numeric_type
                if input_index is not None and _has_values(column):
                    column = parsed_columns[input_index]
                else:
                    column = null_column
            if data_type == pa.float64():
                column = convert_float32_to_float64(column)
            columns[output_index] = column.cast(data_type)
        return replace(
            batch,
            column_names=sample.column_names,
            columns=columns,
            # Without a delimiter, the Parquet writer does not infer types again for each batch.
            delimiter=None if self._types_by_column else sample.delimiter,
            column_metadata={},
        )

    def _get_numeric_type(self, name: str) -> pa.DataType | None:
        """Return the numeric type that fits column `name` in every batch, or None."""
        column_types = self._types_by_column.get(name, set())
        if column_types == {pa.int64()}:
            return pa.int64()
        if column_types and column_types <= {pa.int64(), pa.float64()}:
            return pa.float64()
        return None


def _find_column_index(table: Table, name: str) -> int | None:
    return table.get_column_index(name) if table.has_column(name) else None


def _has_values(column: ChunkedArray) -> bool:
    """Return False for a text column in which every value is empty or "NA"."""
    return column.type != pa.string() or not match_pattern(column, "^(NA)?$").all()


def _mask_ineligible_gains(decisions: RowDecisions) -> FloatArray:
    """Return the expected gains, with NaN for the rows that a capacity may not select."""
    return np.where(decisions.is_eligible, decisions.expected_gains, np.nan)
