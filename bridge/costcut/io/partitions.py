"""Partitions of a large file, which can be read independently, one batch of rows at a time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import IO, Protocol

import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile, read_metadata

from costcut.base.errors import InputError
from costcut.io.arrow_arrays import copy_to_arrow_buffer
from costcut.io.delimited import count_occurrences, read_delimited_block
from costcut.io.file_formats import build_table_from_arrow, detect_format, read_json
from costcut.io.file_source import FileSource, is_compressed, open_decompressed
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table

BATCH_ROW_COUNT = 1 << 20
"""Number of rows in a batch of a Parquet file."""
BATCH_BYTE_COUNT = 1 << 24
"""Number of bytes in a batch of a text file."""

_BATCHES_PER_PARTITION = 4
# A Parquet batch has proportionally fewer rows for each further multiple of this many columns.
_COLUMNS_PER_FULL_BATCH = 4
_PARQUET_BUFFER_BYTE_COUNT = 1 << 20
# The start of a file that determines its format and header.
_HEAD_BYTE_COUNT = 1 << 20
# The assumed row size of a file that cannot be partitioned.
_ESTIMATED_BYTES_PER_ROW = 50
# A block that is smaller than a batch by this factor is merged into the previous block.
_SHORT_BLOCK_DIVISOR = 8
# A quote that stays open for longer is a literal character, as in: 5" pipe.
_MAX_QUOTED_BYTE_COUNT = 1 << 16
_JSON_ARRAY_PATTERN = re.compile(rb"\W*\[")


class Partition(Protocol):
    """A range of rows of a source. It holds no data, so it is cheap to send to a worker."""

    def iter_batches(self, options: ReadOptions) -> Iterator[Table]:
        """Yield the rows of the partition in batches."""


class PartitionedSource(Protocol):
    """A data source that can be split into partitions."""

    @property
    def estimated_row_count(self) -> int:
        """The number of rows. It is computed without a scan, so it is approximate for text."""

    def list_partitions(self) -> list[Partition]:
        """Return the partitions in row order."""


@dataclass(frozen=True)
class WholeFilePartition:
    """A file that cannot be split, as a single partition with a single batch."""

    source: FileSource
    estimated_row_count: int

    def list_partitions(self) -> list[Partition]:
        """Return this partition alone."""
        return [self]

    def iter_batches(self, options: ReadOptions) -> Iterator[Table]:
        """Yield the whole file as one batch."""
        table = self.source.read_table(replace(options, allow_empty=True))
        yield replace(table, is_last_batch=True)


@dataclass(frozen=True)
class _ColumnarPartition:
    """Consecutive row groups of a Parquet file, or record batches of a Feather file."""

    source: FileSource
    format_name: str
    row_offsets: tuple[int, ...]
    """The index of the first row of each row group, followed by the end of the last group."""
    batch_row_count: int
    first_group_index: int = 0
    is_last_partition: bool = True

    @property
    def estimated_row_count(self) -> int:
        """The exact number of rows."""
        return self.row_offsets[-1] - self.row_offsets[0]

    @property
    def _group_indices(self) -> range:
        return range(self.first_group_index, self.first_group_index + len(self.row_offsets) - 1)

    def list_partitions(self) -> list[Partition]:
        """Split the whole file between row groups, into partitions of a few batches each."""
        partition_row_count = _BATCHES_PER_PARTITION * self.batch_row_count
        group_count = len(self.row_offsets) - 1
        first_group_by_partition: dict[int, int] = {}
        for group_index, row_offset in enumerate(self.row_offsets[:-1]):
            first_group_by_partition.setdefault(row_offset // partition_row_count, group_index)
        return [
            replace(
                self,
                row_offsets=self.row_offsets[start : stop + 1],
                first_group_index=start,
                is_last_partition=stop == group_count,
            )
            for start, stop in pairwise([*first_group_by_partition.values(), group_count])
        ]

    def iter_batches(self, options: ReadOptions) -> Iterator[Table]:
        """Yield the rows of the partition in batches."""
        with self.source.open_stream(self.format_name) as file:
            if self.format_name == "Feather":
                arrow_batches = self._iter_feather_batches(file)
            else:
                arrow_batches = self._iter_parquet_batches(file, options)
            row_offset = self.row_offsets[0]
            for schema, data in arrow_batches:
                batch = build_table_from_arrow(schema, data, self.source.name, options, row_offset)
                row_offset += len(data)
                is_last_batch = self.is_last_partition and row_offset == self.row_offsets[-1]
                yield replace(batch, is_last_batch=is_last_batch)

    def _iter_feather_batches(self, file: pa.NativeFile) -> Iterator[tuple[pa.Schema, pa.Table]]:
        """Yield the file's schema with all rows of the partition."""
        reader = pa.ipc.open_file(file)
        data = pa.Table.from_batches(map(reader.get_batch, self._group_indices))
        data.validate(full=True)
        yield reader.schema, data

    def _iter_parquet_batches(
        self, file: pa.NativeFile, options: ReadOptions
    ) -> Iterator[tuple[pa.Schema, pa.Table]]:
        """Yield the file's schema with each batch of the selected columns."""
        reader = ParquetFile(file, pre_buffer=False, buffer_size=_PARQUET_BUFFER_BYTE_COUNT)
        schema = reader.schema_arrow
        column_indices = options.select_column_indices(schema.names, self.source.name)
        column_names = [schema.names[index] for index in column_indices]
        row_count = self.batch_row_count // max(len(column_names) // _COLUMNS_PER_FULL_BATCH, 1)
        group_indices = list(self._group_indices)
        for batch in reader.iter_batches(row_count, group_indices, column_names, use_threads=False):
            yield schema, pa.Table.from_batches([batch])


@dataclass(frozen=True)
class _TextPartition:
    """A byte range of delimited text or JSON Lines that starts and ends at row boundaries."""

    source: FileSource
    format_name: str
    estimated_row_count: int
    batch_byte_count: int
    start_offset: int = 0
    end_offset: int | None = None
    """None for the end of the file."""
    line_offset: int = 0
    """The number of lines before `start_offset`."""

    def list_partitions(self) -> list[Partition]:
        """Split the whole file into partitions of a few batches each, unless it is compressed."""
        byte_offsets = [0]
        line_offsets = [0]
        with self.source.open_stream(self.format_name) as file:
            if is_compressed(file):
                return [self]
            for block in _iter_blocks(open_decompressed(file), None, self.batch_byte_count):
                byte_offsets.append(byte_offsets[-1] + len(block))
                line_offsets.append(line_offsets[-1] + count_occurrences(block, "\n"))
        start_offsets = byte_offsets[:-1:_BATCHES_PER_PARTITION]
        end_offsets = [*start_offsets[1:], None]
        start_lines = line_offsets[:-1:_BATCHES_PER_PARTITION]
        return [
            replace(self, start_offset=start, end_offset=end, line_offset=line_offset)
            for start, end, line_offset in zip(start_offsets, end_offsets, start_lines, strict=True)
        ]

    def iter_batches(self, options: ReadOptions) -> Iterator[Table]:
        """Yield the rows of the partition in batches."""
        with self.source.open_stream(self.format_name) as file:
            head = open_decompressed(file).read(_HEAD_BYTE_COUNT)
        with self.source.open_stream(self.format_name) as file:
            stream = open_decompressed(file)
            if self.start_offset:
                stream.seek(self.start_offset)
            byte_count = None if self.end_offset is None else self.end_offset - self.start_offset
            blocks = _iter_blocks(stream, byte_count, self.batch_byte_count)
            line_offset = self.line_offset
            block = next(blocks, None)
            while block is not None:
                next_block = next(blocks, None)
                batch = self._parse_block(head, block, line_offset, options)
                yield replace(batch, is_last_batch=next_block is None and self.end_offset is None)
                line_offset += count_occurrences(block, "\n")
                block = next_block

    def _parse_block(
        self, head: bytes, block: bytes, line_offset: int, options: ReadOptions
    ) -> Table:
        """Parse `block`, which follows `line_offset` lines of the file that starts with `head`."""
        source_name = self.source.name
        buffer = copy_to_arrow_buffer(block)
        if self.format_name != "JSON":
            head_buffer = copy_to_arrow_buffer(head)
            return read_delimited_block(head_buffer, buffer, line_offset, source_name, options)
        batch = read_json(pa.BufferReader(buffer), source_name, options, line_offset)
        # Only the first batch must have every required key. Later records may omit any.
        return _add_missing_columns(batch, options) if line_offset else batch


def _add_missing_columns(batch: Table, options: ReadOptions) -> Table:
    """Add a column of nulls for each required column that `batch` lacks."""
    for name in options.required_columns:
        if not batch.has_column(name):
            batch = batch.with_column(name, pa.nulls(len(batch), pa.string()))
    return batch


def _iter_blocks(
    stream: IO[bytes], byte_count: int | None, batch_byte_count: int
) -> Iterator[bytes]:
    """Yield the next `byte_count` bytes, or the rest of `stream` if None, in blocks of whole rows.

    A short last block is merged into the previous one, because a totals row is detectable only
    next to other rows.
    """
    remaining_count = byte_count
    pending_block = b""
    while True:
        if remaining_count is None:
            block = stream.read(batch_byte_count)
        else:
            block = stream.read(min(batch_byte_count, remaining_count))
        if not block:
            break
        if remaining_count is None or len(block) < remaining_count:
            is_in_quotes = count_occurrences(block, '"') % 2 == 1
            block += _read_to_row_end(stream, is_in_quotes=is_in_quotes)
        if remaining_count is not None:
            remaining_count = max(remaining_count - len(block), 0)
        if pending_block and len(block) >= batch_byte_count // _SHORT_BLOCK_DIVISOR:
            yield pending_block
            pending_block = b""
        pending_block += block
    if pending_block:
        yield pending_block


def _read_to_row_end(stream: IO[bytes], *, is_in_quotes: bool) -> bytes:
    """Read through the next newline that is not inside a quoted field."""
    content = bytearray()
    while character := stream.read(1):
        content += character
        if character == b'"':
            is_in_quotes = not is_in_quotes
        elif character == b"\n" and (not is_in_quotes or len(content) > _MAX_QUOTED_BYTE_COUNT):
            break
    return bytes(content)


def partition_file(source: FileSource, options: ReadOptions) -> PartitionedSource:
    """Return the partitioned form of `source`.

    An invalid file becomes a `WholeFilePartition`, so that the regular reader reports the error.
    """
    with suppress(InputError), source.open_stream("any") as file:
        stream = open_decompressed(file)
        head = stream.read(_HEAD_BYTE_COUNT)
        format_name = detect_format(head).name
        # None of these formats has sheets, which the regular reader reports.
        if options.sheet is None:
            if format_name in ("Parquet", "Feather") and not is_compressed(file):
                row_offsets = (0, *accumulate(_read_group_row_counts(file, format_name)))
                return _ColumnarPartition(source, format_name, row_offsets, BATCH_ROW_COUNT)
            if _is_line_delimited(head, format_name):
                # Extrapolate from the stored bytes that were consumed, to allow for compression.
                row_count = head.count(b"\n") * source.byte_count // max(file.tell(), 1)
                return _TextPartition(source, format_name, row_count, BATCH_BYTE_COUNT)
    return WholeFilePartition(source, source.byte_count // _ESTIMATED_BYTES_PER_ROW)


def _is_line_delimited(head: bytes, format_name: str) -> bool:
    """Return whether the file that starts with `head` can be split at newline bytes."""
    if format_name == "JSON" and _JSON_ARRAY_PATTERN.match(head):
        return False
    # Null bytes indicate UTF-16 or UTF-32.
    return format_name in ("text", "JSON") and b"\n" in head and b"\0" not in head


def _read_group_row_counts(file: pa.NativeFile, format_name: str) -> list[int]:
    """Return the number of rows in each Parquet row group or Feather record batch."""
    if format_name == "Feather":
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=[0]))
        return [len(reader.get_batch(index)) for index in range(reader.num_record_batches)]
    metadata = read_metadata(file)
    return [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
