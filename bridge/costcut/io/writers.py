"""Writers for CSV, Excel and Parquet. They preserve values, and never write text as a formula."""

import datetime
import io
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.csv as arrow_csv
lazy import xlsxwriter
lazy from pyarrow.parquet import ParquetWriter

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.io.arrow_arrays import ArrowColumn, ChunkedArray, from_strings, try_cast_to_integer
from costcut.io.number_parsing import infer_decimal_separator, match_pattern
from costcut.io.table import Table, is_text_column

_EXCEL_MAX_ROW_COUNT = 1_048_575  # Without the header.
_EXCEL_MAX_COLUMN_COUNT = 16_384
_EXCEL_MAX_TEXT_LENGTH = 32_767
_EXCEL_DIGIT_COUNT = 15
_EXCEL_MAX_INTEGER = 10**_EXCEL_DIGIT_COUNT - 1
_EXCEL_FIRST_VALID_MONTH = (1900, 3)  # Excel treats 1900 as a leap year.
_EXCEL_COLUMN_WIDTH = 14
_DECIMAL_SCAN_ROW_COUNT = 200
_FORMULA_PREFIX_PATTERN = r"^\s*[-=+@＝＋－＠]|^[\t\r]"
_SIGNED_NUMBER_PATTERN = r"^\s*[-+][\d.,]*([eE][-+]?\d+)?%?\s*$"
# This excludes 007, 250.10, 1E5 and 16-digit account numbers, which a numeric cell would alter.
_CANONICAL_NUMBER_TEMPLATE = r"^(0|-?[1-9]\d{{0,14}}|-?(0|[1-9]\d*)[{separator}]\d*[1-9]|NA|)$"
_EXCESS_PRECISION_PATTERN = r"^-?[0.,]*[1-9]([.,]?\d){15}"

type TableWriter = Callable[[Iterable[Table], Path], None]
"""A function that writes batches of rows to a path."""


def get_table_writer(target: Path) -> TableWriter:
    """Return the writer for the extension of `target`."""
    writer = _WRITERS_BY_SUFFIX.get(target.suffix.lower())
    if writer is None:
        raise InputError(
            f"{format_option('out')} must end in {', '.join(_WRITERS_BY_SUFFIX)}, .geojson or "
            f".gpkg; got {quote_text(target.name)}. Use one of those extensions."
        )

    def write_batches(batches: Iterable[Table], path: Path) -> None:
        try:
            writer(batches, path)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, KeyError) as error:
            raise InputError(
                f"A column cannot be written as {target.suffix} ({error}). Use another format."
            ) from None

    return write_batches


def serialize_records_to_csv(records: list[dict[str, Any]]) -> bytes:
    """Serialize `records` as CSV, with a column for every key that any of them has."""
    names = list(dict.fromkeys(name for record in records for name in record))
    columns = []
    for name in names:
        column = pa.array([record.get(name) for record in records])
        columns.append(_escape_formulas(column) if pa.types.is_string(column.type) else column)
    output = io.BytesIO()
    arrow_csv.write_csv(pa.Table.from_arrays(columns, names), output)
    return output.getvalue()


def infer_table_decimal_separator(table: Table) -> str:
    """Infer the decimal separator of the file from which `table` was read."""
    if table.decimal_separator:
        return table.decimal_separator
    if table.delimiter in (None, ","):
        return "."
    separators = {
        infer_decimal_separator(map(str, column[:_DECIMAL_SCAN_ROW_COUNT].to_pylist()), ";")
        for column in table.columns.values()
        if is_text_column(column)
    }
    return "," if "," in separators and "." not in separators else "."


def cast_numeric_text_columns(table: Table) -> list[ChunkedArray]:
    """Return the columns of `table`, casting those of a text file to numbers if they round-trip."""
    if table.delimiter is None:
        return list(table.columns.values())
    decimal_separator = infer_table_decimal_separator(table)
    return [_try_cast_to_number(column, decimal_separator) for column in table.columns.values()]


def _try_cast_to_number(column: ChunkedArray, decimal_separator: str) -> ArrowColumn:
    """Cast a string `column` to numbers if they would be formatted as the same text."""
    canonical_pattern = _CANONICAL_NUMBER_TEMPLATE.format(separator=decimal_separator)
    if column.type != pa.string() or not match_pattern(column, canonical_pattern).all():
        return column
    has_digit = pc.match_substring_regex(column, r"\d")
    if not pc.any(has_digit).as_py() or match_pattern(column, _EXCESS_PRECISION_PATTERN).any():
        return column
    null = pa.scalar(None, pa.string())
    text = pc.if_else(has_digit, pc.replace_substring(column, decimal_separator, "."), null)
    return try_cast_to_integer(text.cast(pa.float64()))


def _escape_formulas(text: ArrowColumn) -> ArrowColumn:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate (CSV injection)."""
    is_formula = pc.match_substring_regex(text, _FORMULA_PREFIX_PATTERN)
    if not pc.any(is_formula).as_py():
        return text
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, _SIGNED_NUMBER_PATTERN))
    return pc.if_else(is_formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def _format_value(value: object) -> str | None:
    """Format `value` as text, with bytes in hexadecimal."""
    if value is None:
        return None
    return value.hex() if isinstance(value, bytes) else str(value)


def _write_delimited(batches: Iterable[Table], path: Path, delimiter: str | None) -> None:
    """Write delimited text. If `delimiter` is None, follow the convention of the input file."""
    with path.open("wb") as file:
        for index, batch in enumerate(batches):
            file.write(_serialize_delimited(batch, delimiter, include_header=index == 0))


def _serialize_delimited(table: Table, delimiter: str | None, *, include_header: bool) -> pa.Buffer:
    decimal_separator = infer_table_decimal_separator(table)
    if delimiter is None:
        delimiter = ";" if table.delimiter == ";" or decimal_separator == "," else ","
    names = _escape_formulas(from_strings(*table.column_names)).to_pylist()
    columns = [_prepare_csv_column(column, decimal_separator) for column in table.columns.values()]
    data = pa.Table.from_arrays(columns, names)
    build_options = partial(
        arrow_csv.WriteOptions, include_header=include_header, delimiter=delimiter
    )
    try:
        output = pa.BufferOutputStream()
        arrow_csv.write_csv(data, output, build_options(quoting_style="none"))
    except pa.ArrowInvalid:  # Some value needs quotes.
        output = pa.BufferOutputStream()
        arrow_csv.write_csv(data, output, build_options())
    return output.getvalue()


def _prepare_csv_column(column: ChunkedArray, decimal_separator: str) -> ArrowColumn:
    """Convert `column` to the values that Arrow's CSV writer should receive."""
    if _requires_python_formatting(column.type):
        column = pa.chunked_array([list(map(_format_value, column.to_pylist()))], pa.string())
    if is_text_column(column):
        return _escape_formulas(column.cast(pa.string()))
    column = try_cast_to_integer(column)
    if decimal_separator == "," and pa.types.is_floating(column.type):
        return pc.replace_substring(column.cast(pa.string()), ".", ",")
    return column


def _requires_python_formatting(data_type: pa.DataType) -> bool:
    """Return whether Arrow cannot write `data_type` as readable text."""
    is_binary = "binary" in str(data_type) or isinstance(data_type, pa.BaseExtensionType)
    return bool(is_binary or pa.types.is_nested(data_type) or pa.types.is_duration(data_type))


def _write_parquet(batches: Iterable[Table], path: Path) -> None:
    """Write Parquet, with the schema of the first batch."""
    tables = (
        pa.Table.from_arrays(cast_numeric_text_columns(batch), batch.column_names)
        for batch in batches
    )
    first_table = next(tables)
    schema = first_table.schema
    # Dictionary encoding of mostly distinct numbers would take longer than the rest of the write.
    dictionary_names = [
        name
        for name, column in zip(schema.names, first_table.columns, strict=True)
        if is_text_column(column) or column.type == pa.int8()
    ]
    other_names = [name for name in schema.names if name not in dictionary_names]
    with ParquetWriter(
        path, schema, use_dictionary=dictionary_names, write_statistics=other_names
    ) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table.cast(schema))


def _write_excel(batches: Iterable[Table], path: Path) -> None:
    """Write the only batch as a workbook with one sheet."""
    (table,) = batches
    column_count = len(table.column_names)
    if len(table) > _EXCEL_MAX_ROW_COUNT or column_count > _EXCEL_MAX_COLUMN_COUNT:
        raise InputError(
            f"An Excel sheet is limited to {_EXCEL_MAX_ROW_COUNT:,} rows and "
            f"{_EXCEL_MAX_COLUMN_COUNT:,} columns; got {len(table):,} and {column_count:,}. "
            "Write .csv or .parquet instead."
        )
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}
    output = io.BytesIO()
    try:
        with (
            TemporaryDirectory() as directory,
            xlsxwriter.Workbook(output, options | {"tmpdir": directory}) as workbook,
        ):
            _write_worksheet(workbook, table)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # The underlying OSError.
    path.write_bytes(output.getvalue())


def _write_worksheet(workbook: Any, table: Table) -> None:
    sheet = workbook.add_worksheet("Actions")
    datetime_format = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    last_column_index = len(table.column_names) - 1
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), last_column_index)
    sheet.set_column(0, last_column_index, _EXCEL_COLUMN_WIDTH)
    columns = [_list_excel_values(column) for column in cast_numeric_text_columns(table)]
    rows = chain([table.column_names], zip(*columns, strict=True))
    for row_index, row in enumerate(rows):
        for column_index, value in enumerate(row):
            if _is_excel_date(value):
                cell_format = datetime_format if isinstance(value, datetime.datetime) else None
                sheet.write_datetime(row_index, column_index, value, cell_format)
            elif _is_excel_number(value):
                sheet.write(row_index, column_index, value)
            elif value not in (None, "") and value == value:  # NaN differs from itself.
                error_code = sheet.write_string(row_index, column_index, _format_value(value))
                if error_code:
                    raise InputError(
                        f"An Excel cell is limited to {_EXCEL_MAX_TEXT_LENGTH:,} characters; "
                        f"column {quote_text(table.column_names[column_index])} has a longer "
                        "value. Write .csv or .parquet instead."
                    )


def _list_excel_values(column: ChunkedArray) -> list[Any]:
    if column.type == pa.float32():
        # Widen through the shortest decimals, or 0.1 would be shown as 0.100000001.
        column = column.cast(pa.string()).cast(pa.float64())
    return column.to_pylist()


def _is_excel_date(value: Any) -> bool:
    """Return whether `value` is a date that Excel can represent. Excel has no time zones."""
    is_naive_date = isinstance(value, datetime.date) and getattr(value, "tzinfo", None) is None
    return is_naive_date and (value.year, value.month) >= _EXCEL_FIRST_VALID_MONTH


def _is_excel_number(value: object) -> bool:
    """Return whether `value` is a number that Excel can represent without losing digits."""
    if isinstance(value, Decimal):
        return len(value.as_tuple().digits) <= _EXCEL_DIGIT_COUNT
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and abs(value) <= _EXCEL_MAX_INTEGER


_WRITERS_BY_SUFFIX: dict[str, TableWriter] = {
    ".csv": partial(_write_delimited, delimiter=None),
    ".tsv": partial(_write_delimited, delimiter="\t"),
    ".xlsx": _write_excel,
    ".parquet": _write_parquet,
}
