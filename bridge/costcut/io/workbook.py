"""Reader for Excel and OpenDocument workbooks."""

import datetime
import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineWorkbook, MergedCellsNotSupported

from costcut.base.errors import InputError
from costcut.base.limits import check_limit
from costcut.io.arrow_arrays import ArrowColumn, try_cast_to_integer
from costcut.io.header import (
    HEADER_SCAN_ROW_COUNT,
    ROW_LIMIT_HINT,
    Header,
    find_header,
    format_cell,
    is_blank_row,
)
from costcut.io.read_options import ReadOptions
from costcut.io.sheets import matches_sheet_option, select_sheet
from costcut.io.table import UNCALCULATED_MARKER, Table

_NATIVE_CELL_TYPES = {float, bool, str, datetime.date, datetime.datetime, datetime.time}
_WORKBOOK_PART = "xl/workbook.xml"
_STYLES_PART = "xl/styles.xml"
_RELATIONSHIPS_PART = "xl/_rels/workbook.xml.rels"
_CELL_REFERENCE_PATTERN = rb'<c r="([A-Z]+)(\d+)"'
_FORMULA_PATTERN = rb"<f(?:[^>]*/>|[^<]*</f>)"

type _SheetRows = list[list[Any]]


def read_workbook(file: pa.NativeFile, source_name: str, options: ReadOptions) -> Table:
    """Read the worksheet that has the required columns."""
    content = file.read()
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    if archive is not None:
        byte_count = sum(member.file_size for member in archive.infolist())
        check_limit("unpacked bytes", byte_count, source_name, "Save the table as Parquet or CSV.")
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheet_name, header, rows = _find_table(workbook, source_name, options)
    if archive is not None and _WORKBOOK_PART in archive.namelist():
        _apply_xlsx_corrections(rows, archive, sheet_name)

    row_indices = [
        index for index in range(header.row_index + 1, len(rows)) if not is_blank_row(rows[index])
    ]
    check_limit("rows", len(row_indices), source_name, ROW_LIMIT_HINT)
    for index in row_indices:
        if not header.matches_row_width(rows[index]):
            location = f"{source_name}, row {index + 1:,}"
            raise InputError(header.format_width_error(location, rows[index]))
    columns = {}
    for column_index in options.select_column_indices(header.column_names, source_name):
        array = _convert_cells([rows[index][column_index] for index in row_indices])
        columns[column_index] = pa.chunked_array([array])
    return Table(
        source_name,
        header.column_names,
        columns,
        locate_row=lambda index: f"row {row_indices[index] + 1}",
        decimal_separator=options.decimal,
        error_markers=frozenset([UNCALCULATED_MARKER]),
    )


def _find_table(
    workbook: CalamineWorkbook, source_name: str, options: ReadOptions
) -> tuple[str, Header, _SheetRows]:
    """Return the name, header and rows of the sheet that has the required columns."""
    sheet_names = workbook.sheet_names
    rows_by_sheet = {
        name: _read_sheet_rows(workbook, name)
        for name in sheet_names
        if matches_sheet_option(name, sheet_names, options)
    }
    headers = {}
    for name, rows in rows_by_sheet.items():
        if header := find_header(rows[:HEADER_SCAN_ROW_COUNT], options):
            headers[name] = header
    candidates = {name: header.column_names for name, header in headers.items()}
    name = select_sheet(candidates, sheet_names, source_name, options)
    return name, headers[name], rows_by_sheet[name]


def _read_sheet_rows(workbook: Any, sheet_name: str) -> _SheetRows:
    """Read a sheet, repeating the value of a vertically merged cell in each of its rows."""
    try:
        sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=True)
        merged_ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
        merged_ranges = []
    rows: _SheetRows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in merged_ranges:
        for row in rows[top + 1 : bottom + 1]:
            # A slice tolerates a merged range that lies beyond the last column.
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _apply_xlsx_corrections(rows: _SheetRows, archive: zipfile.ZipFile, sheet_name: str) -> None:
    """Update `rows` in place with what only the XML shows: zero padding, uncalculated formulas."""
    workbook_xml = archive.read(_WORKBOOK_PART)
    sheet_xml = archive.read(_find_sheet_part(archive, workbook_xml, sheet_name))
    for style_index, width in _iter_zero_padded_styles(archive):
        style_pattern = rb'[^>]* s="%d"' % style_index
        for row, column_index in _iter_matching_cells(rows, sheet_xml, style_pattern):
            value = row[column_index]
            if isinstance(value, float | int) and value >= 0 and value % 1 == 0:
                row[column_index] = f"{int(value):0{width}}"
    if b"<f" in sheet_xml:
        formula_pattern = _build_uncalculated_pattern(workbook_xml, sheet_xml)
        for row, column_index in _iter_matching_cells(rows, sheet_xml, formula_pattern):
            row[column_index] = UNCALCULATED_MARKER


def _build_uncalculated_pattern(workbook_xml: bytes, sheet_xml: bytes) -> bytes:
    """Build a regex for the XML, after the cell reference, of a formula that has no result.

    A library that cannot calculate stores no result, or stores 0 for every formula.
    """
    no_result_pattern = rb"</c>|<v ?/>|<v></v>"
    stored_results = set(re.findall(_FORMULA_PATTERN + rb"<v>([^<]+)", sheet_xml))
    if b'fullCalcOnLoad="1"' in workbook_xml and stored_results == {b"0"}:
        no_result_pattern += rb"|<v>0</v>"
    return rb'(?![^>]*t="str")[^>]*>%s(%s)' % (_FORMULA_PATTERN, no_result_pattern)


def _iter_matching_cells(
    rows: _SheetRows, sheet_xml: bytes, pattern: bytes
) -> Iterator[tuple[list[Any], int]]:
    """Yield the row and column index of each cell whose reference is followed by `pattern`."""
    for letters, row_number, *_ in re.findall(_CELL_REFERENCE_PATTERN + pattern, sheet_xml):
        column_index = _parse_column_letters(letters)
        if int(row_number) <= len(rows) and column_index < len(rows[0]):
            yield rows[int(row_number) - 1], column_index


def _parse_column_letters(letters: bytes) -> int:
    """Convert the letters of a spreadsheet column to a 0-based index.

    >>> _parse_column_letters(b"A"), _parse_column_letters(b"AB")
    (0, 27)
    """
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1


def _find_sheet_part(archive: zipfile.ZipFile, workbook_xml: bytes, sheet_name: str) -> str:
    """Return the path in `archive` of the XML of sheet `sheet_name`."""
    sheets = ElementTree.fromstring(workbook_xml).iterfind(".//{*}sheet")
    (sheet,) = (sheet for sheet in sheets if sheet.get("name") == sheet_name)
    relationship_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS_PART))
    relationship = next(item for item in relationships if item.get("Id") == relationship_id)
    return posixpath.join("/xl", relationship.attrib["Target"]).removeprefix("/")


def _iter_zero_padded_styles(archive: zipfile.ZipFile) -> Iterator[tuple[int, int]]:
    """Yield the index and width of each style with a number format such as 00000 (a postcode)."""
    if _STYLES_PART not in archive.namelist():
        return
    styles = ElementTree.fromstring(archive.read(_STYLES_PART))
    format_codes = {
        number_format.get("numFmtId"): number_format.get("formatCode", "")
        for number_format in styles.iterfind(".//{*}numFmt")
    }
    for style_index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        format_code = format_codes.get(style.get("numFmtId"), "")
        if re.fullmatch("00+", format_code):
            yield style_index, len(format_code)


def _convert_cells(cells: list[object]) -> ArrowColumn:
    """Convert `cells` to Arrow, as strings if their types are mixed or one is an error value."""
    values = [None if cell == "" else cell for cell in cells]
    types = {float if type(value) is int else type(value) for value in values if value is not None}
    if len(types) == 1 and types <= _NATIVE_CELL_TYPES:
        return try_cast_to_integer(pa.array(values))
    texts = [None if value is None else format_cell(value) for value in values]
    return pa.array(texts, pa.string())
