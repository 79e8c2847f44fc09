"""Reader for delimited text, such as CSV.

Arrow parses the data rows. The csv module finds the header, and line numbers for error messages.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv
lazy import pyarrow.compute as pc

from costcut.base.errors import InputError
from costcut.base.interface import format_option
from costcut.base.limits import LIMITS, check_limit
from costcut.io.arrow_arrays import (
    compute_byte_lengths,
    copy_to_arrow_buffer,
    from_numpy,
    to_byte_array,
    to_numpy,
    wrap_buffer_as_array,
)
from costcut.io.header import (
    HEADER_SCAN_ROW_COUNT,
    ROW_LIMIT_HINT,
    Header,
    RawRow,
    find_header,
    is_blank_row,
)
from costcut.io.number_parsing import infer_decimal_separator
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
from costcut.io.text_encoding import decode_to_utf8, has_utf8_bom
from costcut.stats.arrays import BoolArray

_DELIMITERS = "\t;,| "
_QUOTED_CELL_PATTERN = '"(?:[^"]|"")*"'
_HEAD_BYTE_COUNT = 1 << 20
_NUL_SCAN_BYTE_COUNT = 1000
_MAX_NUL_COUNT = 10
_MIN_BYTES_PER_ROW = 2
_CACHE_BLOCK_BYTE_COUNT = 1 << 18
_MIN_PARSE_BLOCK_BYTE_COUNT = 1 << 20
_MAX_PARSE_BLOCK_BYTE_COUNT = 1 << 30
_PARSE_BLOCK_BYTES_PER_COLUMN = 200

type _NumberedRow = tuple[int, RawRow]
"""A row, preceded by the 1-based number of the line on which it starts."""
type _ColumnTypes = dict[int, pa.DataType]
"""The Arrow type of each column to read, by column index."""


@dataclass(frozen=True)
class _TextBody:
    """The lines of a delimited file below its header, in UTF-8."""

    source_name: str
    data: pa.Buffer
    delimiter: str
    header: Header
    line_offset: int
    """The number of lines in the file before `data`."""

    def iter_rows(self, *, strict: bool = False) -> Iterator[_NumberedRow]:
        """Yield each non-blank row with its line number in the file."""
        rows = _iter_numbered_rows(io.BytesIO(self.data), self.delimiter, strict=strict)
        return ((self.line_offset + line, row) for line, row in rows if not is_blank_row(row))

    def locate_row(self, row_index: int) -> str:
        """Format the line number of a row, or its row number if the line cannot be found."""
        with suppress(csv.Error, StopIteration):
            line_number, _ = next(islice(self.iter_rows(), row_index, None))
            return f"line {line_number:,}"
        return f"row {row_index + 1:,}"


def read_delimited(file: pa.NativeFile, source_name: str, options: ReadOptions) -> Table:
    """Read a whole delimited file, detecting its delimiter and header."""
    data, error_markers = decode_to_utf8(file.read_buffer(), options.encoding)
    body, first_rows = _split_header(data, source_name, options)
    return _build_table(body, first_rows, error_markers, options)


def read_delimited_block(
    head: pa.Buffer, block: pa.Buffer, line_offset: int, source_name: str, options: ReadOptions
) -> Table:
    """Read `block`, the whole lines that follow the first `line_offset` lines of a file.

    `head` is the start of the file, which determines the header and the decimal separators.
    """
    head_lines = head[: bytes(head).rindex(b"\n") + 1]
    head_lines, _ = decode_to_utf8(head_lines, options.encoding)
    body, first_rows = _split_header(head_lines, source_name, options)
    if line_offset:
        encoding = None if has_utf8_bom(head) else options.encoding
        data, error_markers = decode_to_utf8(block, encoding)
        body = replace(body, data=_strip_padding(data, body.delimiter), line_offset=line_offset)
        table = _build_table(body, first_rows, error_markers, options)
    else:
        table = read_delimited(pa.BufferReader(block), source_name, options)
    decimal_separators = {
        index: _infer_column_decimal_separator(first_rows, index, body.delimiter)
        for index in table.columns
    }
    return replace(table, decimal_separators=decimal_separators)


def count_occurrences(data: pa.Buffer | bytes, character: str) -> int:
    """Count the occurrences of an ASCII `character` in `data`."""
    byte_values = to_byte_array(data)
    # Compare in blocks that fit in the CPU cache.
    offsets = range(_CACHE_BLOCK_BYTE_COUNT, len(byte_values), _CACHE_BLOCK_BYTE_COUNT)
    blocks = np.split(byte_values, offsets)
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def _iter_numbered_rows(
    file: io.BytesIO, delimiter: str, *, strict: bool = False
) -> Iterator[_NumberedRow]:
    """Yield each row with its line number. The argument of a `csv.Error` is a line number too."""
    lines = io.TextIOWrapper(file, "utf-8", "replace", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line_number = 1
    try:
        for row in reader:
            yield line_number, row
            line_number = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line_number) from None


def _split_header(
    data: pa.Buffer, source_name: str, options: ReadOptions
) -> tuple[_TextBody, list[RawRow]]:
    """Detect the delimiter and header that best match the required columns.

    Return the text below the header, and its first rows.
    """
    head = bytes(data[:_HEAD_BYTE_COUNT])
    if head[:_NUL_SCAN_BYTE_COUNT].count(b"\0") > _MAX_NUL_COUNT:
        raise InputError(
            f"{source_name} is neither {options.encoding or 'UTF-8'} text nor a supported binary "
            "format. If it is text, specify its encoding, such as "
            f"{format_option('encoding', 'utf-16-le')}."
        )
    candidates = []
    for delimiter in _DELIMITERS:
        head_rows = _parse_head(head, delimiter, is_truncated=len(data) > len(head))
        header = find_header([row for _, row in head_rows], options)
        # Prose contains spaces too, so a space must meet every criterion.
        if header is not None and (delimiter != " " or all(header.match_score)):
            candidates.append((delimiter, header, head_rows))
    if not candidates:
        raise InputError(f"{source_name} is empty. Export the table again.")
    delimiter, header, head_rows = max(candidates, key=lambda candidate: candidate[1].match_score)

    header_line, header_cells = head_rows[header.row_index]
    line_break_count = sum(len(re.findall(r"\r\n?|\n", cell)) for cell in header_cells)
    line_offset = header_line + line_break_count
    byte_offset = sum(map(len, head.splitlines(keepends=True)[:line_offset]))
    body_data = _strip_padding(data[byte_offset:], delimiter)
    first_rows = [row for _, row in head_rows[header.row_index + 1 :]]
    return _TextBody(source_name, body_data, delimiter, header, line_offset), first_rows


def _parse_head(head: bytes, delimiter: str, *, is_truncated: bool) -> list[_NumberedRow]:
    """Parse the first rows of a file, without a last row that may be incomplete."""
    rows: list[_NumberedRow] = []
    # The csv module rejects a very long cell, which Arrow can read.
    with suppress(csv.Error):
        for row in islice(_iter_numbered_rows(io.BytesIO(head), delimiter), HEADER_SCAN_ROW_COUNT):
            rows.append(row)
    if is_truncated and 1 < len(rows) < HEADER_SCAN_ROW_COUNT:
        rows.pop()
    return rows


def _strip_padding(data: pa.Buffer, delimiter: str) -> pa.Buffer:
    """Remove spaces that align columns or surround a quoted cell, if the first rows have any."""
    if delimiter == " ":
        detection_pattern = r"  |^ | \r?$"
        padding_pattern = rf"({_QUOTED_CELL_PATTERN})|^ +| +(?= |\r|$)"
    else:
        escaped = re.escape(delimiter)
        detection_pattern = rf'(^|{escaped}) +"|" +({escaped}|\r?$)'
        padding_pattern = rf"(?<![^{escaped}\r\n]) *({_QUOTED_CELL_PATTERN}) *"
    head = bytes(data[:_HEAD_BYTE_COUNT]).decode(errors="replace")
    if not re.search(detection_pattern, head, re.MULTILINE):
        return data
    stripped = re.sub(padding_pattern.encode(), rb"\1", bytes(data), flags=re.MULTILINE)
    return copy_to_arrow_buffer(stripped)


def _build_table(
    body: _TextBody, first_rows: list[RawRow], error_markers: frozenset[str], options: ReadOptions
) -> Table:
    """Parse the requested columns of `body`, skipping blank rows."""
    if len(body.data) > _MIN_BYTES_PER_ROW * LIMITS["rows"]:
        check_limit("rows", count_occurrences(body.data, "\n"), body.source_name, ROW_LIMIT_HINT)
    column_types, decimal_separator = _choose_column_types(body, first_rows, options)
    parsed = _parse_with_fallbacks(body, column_types, decimal_separator)

    column_count = len(body.header.column_names)
    is_blank = _find_blank_rows(parsed)
    if is_blank.any() and (len(column_types) < column_count or pa.float64() in parsed.schema.types):
        # A row is not blank if it has a value in an unread column, or an "NA" parsed as null.
        string_types: _ColumnTypes = dict.fromkeys(range(column_count), pa.string())
        is_blank = _find_blank_rows(_parse_with_fallbacks(body, string_types, decimal_separator))
    if is_blank.any():
        parsed = parsed.filter(from_numpy(~is_blank))
    return Table(
        body.source_name,
        body.header.column_names,
        dict(zip(column_types, parsed.columns, strict=True)),
        locate_row=body.locate_row,
        decimal_separator=options.decimal,
        delimiter=body.delimiter,
        error_markers=error_markers,
    )


def _choose_column_types(
    body: _TextBody, first_rows: list[RawRow], options: ReadOptions
) -> tuple[_ColumnTypes, str]:
    """Return the type of each column to read, and the decimal separator of the float columns.

    A numeric column is parsed as float only if its own `first_rows` determine its separator.
    """
    names = body.header.column_names
    column_types: _ColumnTypes = {}
    separators = {}
    for index in options.select_column_indices(names, body.source_name):
        column_types[index] = pa.string()
        match options.get_column_type(names[index]):
            case "label":
                column_types[index] = pa.dictionary(pa.int32(), pa.string())
            case "number":
                separators[index] = options.decimal or _infer_column_decimal_separator(
                    first_rows, index, body.delimiter
                )
    # Arrow takes one decimal separator for all columns.
    decimal_separator = next(filter(None, separators.values()), ".")
    for index, separator in separators.items():
        if separator == decimal_separator:
            column_types[index] = pa.float64()
    return column_types, decimal_separator


def _infer_column_decimal_separator(
    rows: list[RawRow], column_index: int, delimiter: str
) -> str | None:
    cells = [row[column_index] for row in rows if column_index < len(row)]
    return infer_decimal_separator(cells, delimiter)


def _parse_with_fallbacks(
    body: _TextBody, column_types: _ColumnTypes, decimal_separator: str
) -> pa.Table:
    """Parse `body`, repairing ragged rows, and reading floats as strings if one is invalid."""
    quote_count = count_occurrences(body.data, '"')
    string_types: _ColumnTypes = {
        index: pa.string() if data_type == pa.float64() else data_type
        for index, data_type in column_types.items()
    }
    attempts = [column_types] if column_types == string_types else [column_types, string_types]
    for types in attempts:
        try:
            parsed = _parse_body(body, types, decimal_separator, has_quotes=bool(quote_count))
            break
        except pa.ArrowInvalid as error:
            if "conversion error" not in str(error):
                _check_quotes_closed(body)
                with suppress(pa.ArrowInvalid):
                    return _parse_ragged_body(body, types, decimal_separator)
    else:
        raise InputError(f"{body.source_name} cannot be parsed as delimited text. Export it again.")
    # An unclosed quote absorbs the rows after it, which leaves more lines than rows.
    if quote_count and (quote_count % 2 or count_occurrences(body.data, "\n") != len(parsed)):
        _check_quotes_closed(body)
    return parsed


def _parse_body(
    body: _TextBody,
    column_types: _ColumnTypes,
    decimal_separator: str,
    *,
    has_quotes: bool,
    invalid_row_handler: Callable[[arrow_csv.InvalidRow], Literal["skip"]] | None = None,
) -> pa.Table:
    """Parse `body` with Arrow, naming each column by its index."""
    names = [str(index) for index in range(len(body.header.column_names))]
    if invalid_row_handler:
        # Arrow reports the row numbers of invalid rows only in a serial read.
        block_size = min(len(body.data), _MAX_PARSE_BLOCK_BYTE_COUNT)
    else:
        block_size = max(_MIN_PARSE_BLOCK_BYTE_COUNT, _PARSE_BLOCK_BYTES_PER_COLUMN * len(names))
    return arrow_csv.read_csv(
        pa.BufferReader(body.data if len(body.data) else copy_to_arrow_buffer(b"\n")),
        arrow_csv.ReadOptions(
            column_names=names, use_threads=not invalid_row_handler, block_size=block_size + 1
        ),
        arrow_csv.ParseOptions(
            delimiter=body.delimiter,
            newlines_in_values=has_quotes,
            invalid_row_handler=invalid_row_handler,
        ),
        arrow_csv.ConvertOptions(
            include_columns=[names[index] for index in column_types],
            column_types={names[index]: data_type for index, data_type in column_types.items()},
            null_values=["", "NA", "#N/A"],
            decimal_point=decimal_separator,
            check_utf8=False,
        ),
    )


def _parse_ragged_body(
    body: _TextBody, column_types: _ColumnTypes, decimal_separator: str
) -> pa.Table:
    """Parse a `body` in which some rows have too many or too few empty cells."""
    invalid_rows: list[arrow_csv.InvalidRow] = []

    def collect_row(row: arrow_csv.InvalidRow) -> Literal["skip"]:
        invalid_rows.append(row)
        return "skip"

    valid = _parse_body(
        body, column_types, decimal_separator, has_quotes=True, invalid_row_handler=collect_row
    )
    repaired_body, insertion_indices = _repair_rows(body, invalid_rows)
    if not insertion_indices:
        return valid
    repaired = _parse_body(repaired_body, column_types, decimal_separator, has_quotes=True)
    repaired_indices = len(valid) + np.arange(len(repaired))
    row_order = np.insert(np.arange(len(valid)), insertion_indices, repaired_indices)
    return pa.concat_tables([valid, repaired]).take(from_numpy(row_order))


def _repair_rows(
    body: _TextBody, invalid_rows: list[arrow_csv.InvalidRow]
) -> tuple[_TextBody, list[int]]:
    """Pad or trim the non-blank `invalid_rows` to the width of the header.

    Return their text, and the index among the valid rows at which to insert each.
    """
    width = len(body.header.column_names)
    output = io.StringIO()
    writer = csv.writer(output, delimiter=body.delimiter)
    reader = csv.reader((row.text for row in invalid_rows), delimiter=body.delimiter)
    insertion_indices = []
    for skipped_count, (invalid_row, cells) in enumerate(zip(invalid_rows, reader, strict=True)):
        if is_blank_row(cells):
            continue
        if not body.header.matches_row_width(cells):
            raise _build_width_error(body)
        writer.writerow([*cells, *[""] * width][:width])
        assert invalid_row.number is not None
        insertion_indices.append(invalid_row.number - 1 - skipped_count)
    return replace(body, data=copy_to_arrow_buffer(output.getvalue().encode())), insertion_indices


def _build_width_error(body: _TextBody) -> InputError:
    """Build the error for the first row of `body` that does not match the header's width."""
    line_number, row = next(
        (line, row) for line, row in body.iter_rows() if not body.header.matches_row_width(row)
    )
    location = f"{body.source_name}, line {line_number:,}"
    return InputError(body.header.format_width_error(location, row))


def _check_quotes_closed(body: _TextBody) -> None:
    """Raise unless every quoted cell ends at a delimiter or a line break."""
    terminators = re.escape(body.delimiter) + r"\r\n"
    cell_pattern = rf'({_QUOTED_CELL_PATTERN} *|[^"{terminators}][^{terminators}]*)?'
    body_pattern = rf"^({cell_pattern}[{terminators}])*{cell_pattern}$"
    if pc.match_substring_regex(wrap_buffer_as_array(body.data), body_pattern)[0].as_py():
        return
    location = "near its end"
    try:
        for _ in body.iter_rows(strict=True):
            pass
    except csv.Error as error:
        location = f"line {body.line_offset + error.args[0]:,}"
    raise InputError(
        f"{body.source_name}, {location}, has a quote that is not closed at the end of its cell. "
        "The file may be truncated. Correct that line, or export the table again."
    )


def _find_blank_rows(parsed: pa.Table) -> BoolArray:
    """Return a mask of the rows in which every cell is null or whitespace."""
    is_blank = np.ones(len(parsed), np.bool_)
    # Float columns come first, because their null count usually ends the search.
    for column in sorted(parsed.columns, key=lambda column: column.type != pa.float64()):
        if column.type != pa.float64():
            trimmed = pc.ascii_trim(column.cast(pa.string()), " \t\x1a")
            is_blank &= to_numpy(compute_byte_lengths(trimmed), 0) == 0
        elif column.null_count:
            is_blank &= to_numpy(column.is_null(), True)
        else:
            is_blank.fill(False)
        if not is_blank.any():
            break
    return is_blank
