"""File format detection, and readers for Parquet, Feather and JSON.

To support another format, write a `TableReader` and add an entry to `FORMATS`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
lazy import json

import numpy as np
import pyarrow as pa
lazy import pyarrow.json as arrow_json
lazy from pyarrow.parquet import ParquetFile

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.base.limits import check_limit
from costcut.io.arrow_arrays import from_numpy
from costcut.io.delimited import read_delimited
from costcut.io.header import ROW_LIMIT_HINT
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table, format_row_location
from costcut.io.text_encoding import decode_to_utf8
lazy from costcut.io.in_memory import build_table_from_columns
lazy from costcut.io.r_files import read_r_file
lazy from costcut.io.stats_files import read_stats_file
lazy from costcut.io.workbook import read_workbook

SIGNATURE_BYTE_COUNT = 64

type TableReader = Callable[[pa.NativeFile, str, ReadOptions], Table]
"""A function of an open file, its name in messages, and the read options."""


@dataclass(frozen=True)
class FileFormat:
    """A file format, recognised by content: extensions are unreliable, and a pipe has none."""

    name: str
    signature: bytes
    """A regular expression for the first bytes of a file."""
    reader: TableReader
    has_sheets: bool = False

    def matches_signature(self, head: bytes) -> bool:
        """Return whether a file that starts with `head` has this format."""
        return bool(re.match(self.signature, head, re.DOTALL))


def detect_format(head: bytes) -> FileFormat:
    """Return the first format in `FORMATS` that matches a file that starts with `head`."""
    head = head[:SIGNATURE_BYTE_COUNT]
    return next(file_format for file_format in FORMATS if file_format.matches_signature(head))


def _read_parquet(file: pa.NativeFile, source_name: str, options: ReadOptions) -> Table:
    parquet_file = ParquetFile(file)
    check_limit("rows", parquet_file.metadata.num_rows, source_name, ROW_LIMIT_HINT)
    schema = parquet_file.schema_arrow

    def read_columns(names: list[str]) -> pa.Table:
        has_unique_names = len(set(schema.names)) == len(schema)
        return parquet_file.read(names if has_unique_names else None)

    return build_table_from_arrow(schema, read_columns, source_name, options)


def _read_feather(file: pa.NativeFile, source_name: str, options: ReadOptions) -> Table:
    schema = pa.ipc.open_file(file).schema

    def read_columns(names: list[str]) -> pa.Table:
        field_indices = [index for index, name in enumerate(schema.names) if name in names]
        ipc_options = pa.ipc.IpcReadOptions(included_fields=field_indices)
        arrow_table = pa.ipc.open_file(file, options=ipc_options).read_all()
        arrow_table.validate(full=True)
        check_limit("rows", len(arrow_table), source_name, ROW_LIMIT_HINT)
        return arrow_table

    return build_table_from_arrow(schema, read_columns, source_name, options)


def build_table_from_arrow(
    schema: pa.Schema,
    data: Callable[[list[str]], pa.Table] | pa.Table,
    source_name: str,
    options: ReadOptions,
    row_offset: int = 0,
) -> Table:
    """Build a table from the rows of an Arrow file that follow its first `row_offset` rows.

    `data` is those rows, or a function that reads at least the named columns of them. A pandas
    RangeIndex, which is stored as metadata, becomes a column before the others.
    """
    range_indexes = _list_range_indexes(schema)
    index_names = [str(range_index["name"] or "") for range_index in range_indexes]
    field_names = schema.names
    column_names = [*index_names, *field_names]
    selected = options.select_column_indices(column_names, source_name)
    field_indices = [index - len(index_names) for index in selected if index >= len(index_names)]
    field_indices = field_indices or [0]  # One field is needed to count the rows.
    arrow_table = data([field_names[index] for index in field_indices]) if callable(data) else data

    columns = {}
    for index, range_index in enumerate(range_indexes):
        row_indices = np.arange(row_offset, row_offset + len(arrow_table))
        values = range_index["start"] + range_index["step"] * row_indices
        columns[index] = pa.chunked_array([from_numpy(values)])
    for index in field_indices:
        name = field_names[index]
        if matching_indices := arrow_table.schema.get_all_field_indices(name):
            occurrence = field_names[:index].count(name)
            columns[index + len(index_names)] = arrow_table[matching_indices[occurrence]]
    return Table(
        source_name,
        column_names,
        columns,
        locate_row=lambda row_index: format_row_location(row_offset + row_index),
        decimal_separator=options.decimal,
    )


def _list_range_indexes(schema: pa.Schema) -> list[dict[str, Any]]:
    """List the name, start and step of each pandas RangeIndex other than the default one."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    return [
        index
        for index in indexes
        if isinstance(index, dict) and (index["name"] or (index["start"], index["step"]) != (0, 1))
    ]


def read_json(
    file: pa.NativeFile, source_name: str, options: ReadOptions, line_offset: int = 0
) -> Table:
    """Read JSON Lines that follow the first `line_offset` lines, or one array of objects."""
    data, error_markers = decode_to_utf8(file.read_buffer(), options.encoding)
    try:
        columns = _parse_json_with_arrow(data)
    except pa.ArrowInvalid:  # An array of objects, or a key with values of several types.
        columns = _parse_json_with_python(bytes(data).decode(), source_name, line_offset)
    table = build_table_from_columns(columns, source_name, options)
    check_limit("rows", len(table), source_name, ROW_LIMIT_HINT)
    return replace(
        table,
        error_markers=error_markers,
        locate_row=lambda row_index: f"record {line_offset + row_index + 1:,}",
    )


def _parse_json_with_arrow(data: pa.Buffer) -> list[tuple[str, Any]]:
    """Parse JSON Lines into named columns, flattening nested objects."""
    arrow_table = arrow_json.read_json(pa.BufferReader(data))
    # Arrow infers timestamps from some strings, which must keep their spelling.
    if any(pa.types.is_timestamp(field.type) for field in arrow_table.schema):
        fields = [
            field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field
            for field in arrow_table.schema
        ]
        parse_options = arrow_json.ParseOptions(explicit_schema=pa.schema(fields))
        arrow_table = arrow_json.read_json(pa.BufferReader(data), parse_options=parse_options)
    while any(pa.types.is_struct(field.type) for field in arrow_table.schema):
        arrow_table = arrow_table.flatten()
    return list(zip(arrow_table.column_names, arrow_table.columns, strict=True))


def _parse_json_with_python(text: str, source_name: str, line_offset: int) -> list[tuple[str, Any]]:
    """Parse JSON Lines or an array of objects into named columns."""

    def build_record(pairs: list[tuple[str, object]]) -> dict[str, object]:
        record = dict(pairs)
        if len(record) < len(pairs):
            keys = [key for key, _ in pairs]
            duplicate = next(key for key in record if keys.count(key) > 1)
            raise InputError(
                f"{source_name} has {keys.count(duplicate)} columns named {quote_text(duplicate)} "
                "in one record. Rename all but one."
            )
        return record

    is_array = text.lstrip().startswith("[")
    documents = [text] if is_array else text.split("\n")
    records = []
    for document_offset, document in enumerate(documents, line_offset):
        if not document.strip():
            continue
        try:
            records.append(json.loads(document, object_pairs_hook=build_record))
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source_name}, line {document_offset + error.lineno:,}, is not one complete "
                f"JSON record ({error.msg}). The file may be truncated. Correct that line, or "
                "export the table again."
            ) from None
    if is_array:
        records = records[0]
    column_names = dict.fromkeys(key for record in records for key in record)
    return [(name, [record.get(name) for record in records]) for name in column_names]


# Naming a lazily imported reader in FORMATS would import its library at start-up. These three
# wrappers defer that until a file needs it.
def _read_workbook(file: pa.NativeFile, source_name: str, options: ReadOptions) -> Table:
    return read_workbook(file, source_name, options)


def _read_r_file(file: pa.NativeFile, source_name: str, options: ReadOptions) -> Table:
    return read_r_file(file, source_name, options)


def _read_stats_file(
    reader_name: str, file: pa.NativeFile, source_name: str, options: ReadOptions
) -> Table:
    return read_stats_file(reader_name, file, source_name, options)


def _reject_sqlite(file: pa.NativeFile, source_name: str, options: ReadOptions) -> Table:
    raise InputError(
        f"{source_name} is an SQLite database. Add {format_option('query', 'SELECT …')}."
    )


def _make_rejecting_reader(description: str, hint: str) -> TableReader:
    """Make a reader for a format that is recognised only to explain why it is unsupported."""

    def reject_file(file: pa.NativeFile, source_name: str, options: ReadOptions) -> Table:
        raise InputError(f"{source_name} is {description}, not a supported table format. {hint}")

    return reject_file


FORMATS = (
    FileFormat("Parquet", b"PAR1", _read_parquet),
    FileFormat("Feather", b"ARROW1", _read_feather),
    FileFormat("Excel", b"PK\x03\x04|\xd0\xcf\x11\xe0", _read_workbook, has_sheets=True),
    FileFormat("R", b"X\n\0\0|RD[XA][23]\n|A\n[23]\n", _read_r_file, has_sheets=True),
    FileFormat(
        "Stata", b"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0", partial(_read_stats_file, "read_dta")
    ),
    FileFormat("SPSS", rb"\$FL[23]", partial(_read_stats_file, "read_sav")),
    FileFormat("SAS", b"\0{12}\xc2\xea\x81\x60", partial(_read_stats_file, "read_sas7bdat")),
    FileFormat("SAS", rb"HEADER RECORD\*{7}LIB", partial(_read_stats_file, "read_xport")),
    FileFormat("JSON", rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', read_json),
    FileFormat("SQLite", b"SQLite format 3\0", _reject_sqlite),
    FileFormat(
        "TIFF",
        b"II[*+]\0|MM\0[*+]",
        _make_rejecting_reader("a TIFF image or raster", "Pass a table, such as a CSV file."),
    ),
    FileFormat("PDF", b"%PDF-", _make_rejecting_reader("a PDF", "Export the table as CSV.")),
    FileFormat(
        "pickle",
        b"\x80[\x02-\x05]",
        _make_rejecting_reader("a Python pickle", "Save the table as Parquet."),
    ),
    # The empty signature matches any file, so this entry must be last.
    FileFormat("text", b"", read_delimited),
)
