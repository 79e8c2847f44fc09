"""A data source that concatenates several files into one table."""

import bisect
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from os.path import commonpath
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
lazy import pyarrow.compute as pc

from costcut.base.errors import InputError, quote_text
from costcut.base.limits import check_limit
from costcut.base.locations import combine_digests, hash_file, is_table_file
from costcut.io.arrow_arrays import ChunkedArray, compute_byte_lengths, from_numpy
from costcut.io.column_metadata import ColumnMetadata
from costcut.io.column_names import normalize_name
from costcut.io.file_source import FileSource
from costcut.io.header import ROW_LIMIT_HINT
from costcut.io.number_parsing import read_numbers
from costcut.io.partitions import Partition, PartitionedSource, partition_file
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table, is_text_column
lazy from costcut.io.identifier_normalization import has_leading_zeros
lazy from costcut.io.in_memory import concatenate_columns

READER_THREAD_COUNT = 4
_LARGE_SOURCE_BYTE_COUNT = 1 << 24
_HEAD_CHARACTER_COUNT = 1 << 16
_HIVE_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"

type _ColumnKey = tuple[str, int]
"""A normalized column name, and the number of earlier columns with that name."""


class FileTable(NamedTuple):
    """The table in one file."""

    table: Table
    relative_path: Path


class ConcatenatedFiles(NamedTuple):
    """A table, and the file that each of its rows came from."""

    table: Table
    file_names: list[str]
    row_offsets: list[int]
    """The index of each file's first row, followed by the total row count."""


@dataclass(frozen=True)
class MultiFileSource:
    """The files of a directory or a glob pattern, as one table."""

    name: str
    paths: list[Path]

    @cached_property
    def sha256(self) -> str:
        """The combined SHA-256 digest of the files."""
        return combine_digests(map(hash_file, self.paths))

    @cached_property
    def _relative_paths(self) -> list[Path]:
        """The paths from their common directory, including every key=value directory."""
        root = Path(commonpath([path.absolute().parent for path in self.paths]))
        while "=" in root.name:
            root = root.parent
        return [path.absolute().relative_to(root) for path in self.paths]

    def read_table(self, options: ReadOptions) -> Table:
        """Read and concatenate all rows of the files."""
        return self.combine_files(self.read_files(options), options).table

    def read_files(self, options: ReadOptions) -> list[FileTable]:
        """Read each file that holds a table."""
        is_large = sum(path.stat().st_size for path in self.paths) > _LARGE_SOURCE_BYTE_COUNT
        read_file = partial(_read_file, options=options.limit_extra_columns(is_large=is_large))
        with ThreadPoolExecutor(READER_THREAD_COUNT) as executor:
            files = list(executor.map(read_file, self.paths, self._relative_paths))
        return [file for file in files if file is not None]

    def combine_files(self, files: list[FileTable], options: ReadOptions) -> ConcatenatedFiles:
        """Add the columns that the directory names give to `files`, and concatenate them."""
        tables = [_add_hive_columns(table, path) for table, path in files if len(table)]
        if not tables:
            raise InputError(f"No file of {self.name} has any rows. Export the table again.")
        check_limit("rows", sum(map(len, tables)), self.name, ROW_LIMIT_HINT)
        return concatenate_files(self.name, tables, options)

    def partition_files(self, options: ReadOptions) -> PartitionedSource:
        """Split the files that hold a table into partitions, for streaming."""
        files = []
        for path, relative_path in zip(self.paths, self._relative_paths, strict=True):
            source = FileSource.from_path(relative_path.as_posix(), path)
            if not source.byte_count:
                continue
            if is_table_file(path) or _read_file(path, relative_path, options) is not None:
                files.append((partition_file(source, options), relative_path))
        return _PartitionedFiles(files)


@dataclass(frozen=True)
class _PartitionedFiles:
    """Several partitioned files, each with its relative path."""

    files: list[tuple[PartitionedSource, Path]]

    @property
    def estimated_row_count(self) -> int:
        return sum(file.estimated_row_count for file, _ in self.files)

    def list_partitions(self) -> list[Partition]:
        return [
            _FilePartition(partition, relative_path)
            for file, relative_path in self.files
            for partition in file.list_partitions()
        ]


@dataclass(frozen=True)
class _FilePartition:
    """A partition of one of several files."""

    partition: Partition
    relative_path: Path

    def iter_batches(self, options: ReadOptions) -> Iterator[Table]:
        for batch in self.partition.iter_batches(options):
            yield _prefix_row_locations(_add_hive_columns(batch, self.relative_path))


def _prefix_row_locations(table: Table) -> Table:
    """Include the file name in the row locations that errors show."""
    return replace(table, locate_row=lambda row: f"{table.source_name}, {table.locate_row(row)}")


def _read_file(path: Path, relative_path: Path, options: ReadOptions) -> FileTable | None:
    """Return None for an empty file, or for one that is not part of the table, such as a README."""
    if not path.stat().st_size:
        return None
    try:
        source = replace(FileSource.open_path(path), name=relative_path.as_posix())
        table = source.read_table(replace(options, allow_empty=True))
    except InputError:
        if is_table_file(path) or _mentions_required_columns(path, options):
            raise
        return None
    if is_table_file(path) or options.count_required_columns(table.column_names):
        return FileTable(table, relative_path)
    return None


def _mentions_required_columns(path: Path, options: ReadOptions) -> bool:
    """Return whether the start of an unparseable file has the name of a required column."""
    with path.open(errors="replace", encoding="utf-8-sig") as file:
        fields = re.split(r'[,;|"\t\n]', file.read(_HEAD_CHARACTER_COUNT))
    return options.count_required_columns(fields) > 0


def _add_hive_columns(table: Table, relative_path: Path) -> Table:
    """Add a constant column for each directory named key=value, as in Hive partitioning."""
    for directory_name in relative_path.parent.parts:
        key, separator, value = directory_name.partition("=")
        if separator and not table.has_column(key):
            label = pa.scalar(None if value == _HIVE_NULL_VALUE else unquote(value), pa.string())
            table = table.with_column(key, pa.repeat(label, len(table)))
    return table


class _FileColumn(NamedTuple):
    """One file's share of a column."""

    table: Table
    column_index: int | None
    """None if the file lacks the column."""


def concatenate_files(
    source_name: str, tables: list[Table], options: ReadOptions
) -> ConcatenatedFiles:
    """Concatenate `tables` by column name. An optional column is null in files that lack it."""
    indices_by_table = [_index_columns(table) for table in tables]
    names_by_key: dict[_ColumnKey, str] = {}
    for table, indices in zip(tables, indices_by_table, strict=True):
        for key, index in indices.items():
            names_by_key.setdefault(key, table.column_names[index])
    row_offsets = [0, *accumulate(map(len, tables))]

    columns = {}
    column_metadata = {}
    for column_index, (key, name) in enumerate(names_by_key.items()):
        parts = [
            _FileColumn(table, indices.get(key))
            for table, indices in zip(tables, indices_by_table, strict=True)
        ]
        is_required = options.requires_column(name)
        if is_required:
            _check_column_in_all_files(parts, name, source_name)
        if not all(index is None or index in table.columns for table, index in parts):
            continue  # The column was not read from every file that has it.
        is_numeric = options.get_column_type(name) == "number"
        column = concatenate_columns([_convert_part(part, is_numeric=is_numeric) for part in parts])
        if is_required and not options.read_all_columns:
            column = restore_zero_padding(column, row_offsets)
        columns[column_index] = column
        metadata = [
            table.column_metadata[index] for table, index in parts if index in table.column_metadata
        ]
        if metadata:
            column_metadata[column_index] = _merge_metadata(metadata, name, source_name)

    delimiters = {table.delimiter for table in tables}
    combined = Table(
        source_name,
        list(names_by_key.values()),
        columns,
        partial(_locate_row, tables, row_offsets),
        options.decimal,
        delimiters.pop() if len(delimiters) == 1 else None,
        frozenset().union(*(table.error_markers for table in tables)),
        column_metadata,
        sum(table.totals_row_count for table in tables),
    )
    return ConcatenatedFiles(combined, [table.source_name for table in tables], row_offsets)


def _locate_row(tables: list[Table], row_offsets: list[int], row_index: int) -> str:
    file_index = bisect.bisect(row_offsets, row_index) - 1
    table = tables[file_index]
    return f"{table.source_name}, {table.locate_row(row_index - row_offsets[file_index])}"


def _index_columns(table: Table) -> dict[_ColumnKey, int]:
    indices = {}
    name_counts = Counter[str]()
    for index, name in enumerate(map(normalize_name, table.column_names)):
        indices[name, name_counts[name]] = index
        name_counts[name] += 1
    return indices


def _check_column_in_all_files(parts: list[_FileColumn], name: str, source_name: str) -> None:
    for table, index in parts:
        if index is None:
            raise InputError(
                f"{table.source_name} has no column {quote_text(name)}, but other files of "
                f"{source_name} do. Remove that file, or select the files with a glob pattern."
            )


def _convert_part(part: _FileColumn, *, is_numeric: bool) -> ChunkedArray:
    """Return the values of `part`, parsed if they are numbers stored as text."""
    table, index = part
    if index is None:
        return pa.chunked_array([pa.nulls(len(table))])
    column = table.columns[index]
    if is_numeric and is_text_column(column) and index not in table.column_metadata:
        # Each file has its own decimal separator. Percentages stay text, to keep their "%".
        numbers = read_numbers(_prefix_row_locations(table), table.column_names[index])
        if numbers.is_percent is None or not numbers.is_percent.any():
            return pa.chunked_array([from_numpy(numbers.values)])
    return column


def _merge_metadata(
    metadata: list[ColumnMetadata], column_name: str, source_name: str
) -> ColumnMetadata:
    """Merge the files' value labels, and raise if they or the missing-value codes conflict."""
    labels = {code: label for entry in metadata for code, label in entry.value_labels.items()}
    for entry in metadata:
        has_same_labels = entry.value_labels.items() <= labels.items()
        if not has_same_labels or entry.missing_ranges != metadata[0].missing_ranges:
            raise InputError(
                f"The files of {source_name} give the codes of {quote_text(column_name)} "
                "different meanings. Use the same value labels and missing codes in every file."
            )
    return replace(metadata[0], value_labels=labels)


def restore_zero_padding(column: ChunkedArray, row_offsets: list[int]) -> ChunkedArray:
    """Pad codes that are "01" in some files, but "1" in files that stored them as numbers."""
    if not is_text_column(column):
        return column
    text = column.cast(pa.string())
    parts = [text[start:end] for start, end in pairwise(row_offsets)]
    padded_parts = [part for part in parts if pc.any(has_leading_zeros(part)).as_py()]
    widths = {
        width
        for part in padded_parts
        for width in compute_byte_lengths(part).unique().to_pylist()
        if width
    }
    if len(widths) != 1 or len(padded_parts) == len(parts):
        return column
    return pc.if_else(pc.ascii_is_decimal(text), pc.ascii_lpad(text, widths.pop(), "0"), text)
