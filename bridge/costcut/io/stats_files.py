"""Reader for Stata, SPSS and SAS files, with their value labels and missing-value codes."""

import io
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyreadstat

from costcut.base.errors import InputError
from costcut.base.interface import format_option
from costcut.base.limits import check_limit
from costcut.io.arrow_arrays import try_cast_to_integer
from costcut.io.column_metadata import AnnotatedColumn, ColumnMetadata
from costcut.io.header import ROW_LIMIT_HINT
from costcut.io.in_memory import build_table_from_columns, to_arrow_column
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table


def read_stats_file(
    reader_name: str, file: pa.NativeFile, source_name: str, options: ReadOptions
) -> Table:
    """Read `file` with the pyreadstat function `reader_name`, such as "read_dta"."""
    read_content = partial(_call_reader, reader_name, file.read(), source_name, options.encoding)
    _, file_metadata = read_content(metadataonly=True)
    check_limit("rows", file_metadata.number_rows or 0, source_name, ROW_LIMIT_HINT)
    column_names = list(file_metadata.column_names)
    selected_indices = options.select_column_indices(column_names, source_name)
    selected_names = [column_names[index] for index in selected_indices]

    # SPSS's missing-value codes are ordinary values, which an action list must preserve.
    spss_arguments = {"user_missing": True} if reader_name == "read_sav" else {}
    data, file_metadata = read_content(usecols=selected_names, **spss_arguments)
    columns = [(name, _convert_column(name, data[name], file_metadata)) for name in selected_names]
    table = build_table_from_columns(columns, source_name, replace(options, read_all_columns=True))
    # Restore each column's index among all columns of the file.
    return replace(
        table,
        column_names=column_names,
        columns={selected_indices[index]: column for index, column in table.columns.items()},
        column_metadata={
            selected_indices[index]: metadata for index, metadata in table.column_metadata.items()
        },
    )


def _call_reader(
    reader_name: str, content: bytes, source_name: str, encoding: str | None, **arguments: Any
) -> tuple[dict[str, Any], Any]:
    """Return the values by column name, and pyreadstat's metadata for the file."""
    if encoding:
        arguments["encoding"] = encoding.replace("_", "-")
    reader = getattr(pyreadstat, reader_name)
    try:
        data, file_metadata = reader(io.BytesIO(content), output_format="dict", **arguments)
    except (UnicodeError, pyreadstat.ReadstatError) as error:
        if not isinstance(error, UnicodeError) and "encoding" not in str(error):
            raise
        raise InputError(
            f"{source_name} has text that is not in {encoding or 'the encoding that it declares'}. "
            f"Specify the actual encoding, such as {format_option('encoding', 'cp1252')}."
        ) from None
    return data, file_metadata


def _convert_column(name: str, values: object, file_metadata: Any) -> object:
    """Convert `values` to Arrow, annotated with any value labels and missing-value codes."""
    column = try_cast_to_integer(to_arrow_column(name, values))
    value_labels = file_metadata.variable_value_labels.get(name, {})
    missing_ranges = [
        (bounds["lo"], bounds["hi"]) for bounds in file_metadata.missing_ranges.get(name, ())
    ]
    if not value_labels and not missing_ranges:
        return column
    return AnnotatedColumn(column, ColumnMetadata.from_value_labels(value_labels, missing_ranges))
