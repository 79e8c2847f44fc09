"""Parsing of numeric columns, with decimal commas, digit grouping, currency and percent signs."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.io.arrow_arrays import ArrowArray, ChunkedArray, from_numpy, to_numpy
from costcut.io.table import MISSING_TOKEN_PATTERN, Table, is_text_column
from costcut.stats.arrays import FloatArray

MAX_NUMBER_MAGNITUDE = np.float64(1e100)  # Its square must not overflow.
_SIMPLE_NUMBER_PATTERN = r"^-?\d+\.?\d*$"
_FLOAT_PATTERN = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}
"""The thousands separator that accompanies each decimal separator."""


class ParsedNumbers(NamedTuple):
    """The numbers in a column. A mask is None if no row needed it."""

    values: FloatArray
    """NaN where missing or unparseable."""
    is_unparseable: NDArray[np.bool_] | None = None
    is_percent: NDArray[np.bool_] | None = None
    """Where the text had a percent sign, so that the value is already divided by 100."""


def read_numbers(table: Table, name: str) -> ParsedNumbers:
    """Parse column `name`, and raise unless every value is a finite number or missing."""
    parsed = parse_numbers(table, name)
    if parsed.is_unparseable is not None:
        hint = "Correct the value, or leave the cell empty if it is unknown."
        table.reject_invalid_values(
            name, parsed.is_unparseable, "that cannot be read as a number", hint
        )
    values = parsed.values
    # A NaN fails this test too, in which case the mask decides.
    if (
        not -MAX_NUMBER_MAGNITUDE
        <= values.min(initial=0)
        <= values.max(initial=0)
        <= MAX_NUMBER_MAGNITUDE
    ):
        table.reject_invalid_values(
            name,
            np.abs(values) > MAX_NUMBER_MAGNITUDE,
            f"of infinity or a magnitude above {MAX_NUMBER_MAGNITUDE:g}",
            "Use a finite number within that limit.",
        )
    return parsed


def parse_numbers(table: Table, name: str) -> ParsedNumbers:
    """Parse column `name`, flagging unparseable text. Numeric value labels replace their codes."""
    parsed = _parse_stored_values(table, name)
    metadata = table.column_metadata.get(table.get_column_index(name))
    if metadata is None or not metadata.numeric_labels:
        return parsed
    codes, code_indices = np.unique(parsed.values, return_inverse=True)
    numbers = np.array([metadata.numeric_labels.get(code, code) for code in codes.tolist()])
    return parsed._replace(values=numbers[code_indices])


def infer_decimal_separator(cells: Iterable[str], delimiter: str) -> str | None:
    """Infer the decimal separator from the `cells` of one column, or return None if ambiguous.

    If the cells give no evidence, a comma as the `delimiter` implies a decimal point.
    """
    text = "\n".join(cell.strip().lower() for cell in cells)
    observed = [
        separator
        for separator in ".,"
        if re.search(_build_decimal_pattern(separator), text, re.MULTILINE)
    ]
    if len(observed) == 1:
        return observed[0]
    return "." if delimiter == "," and not observed else None


def match_pattern(text: ChunkedArray | ArrowArray, pattern: str) -> NDArray[np.bool_]:
    """Return a mask of the strings in `text` that contain a match of the regex `pattern`."""
    return to_numpy(pc.match_substring_regex(text, pattern), False)


def _has_match(text: ChunkedArray, pattern: str) -> bool:
    return bool(match_pattern(text, pattern).any())


def _build_decimal_pattern(separator: str) -> str:
    """Build a regex for numbers in which `separator` cannot be a thousands separator."""
    decimal = re.escape(separator)
    thousands = re.escape(_THOUSANDS_SEPARATORS[separator])
    alternatives = (
        rf"\d*{decimal}(\d{{1,2}}|\d{{4,}})",  # 1,5
        rf"(0?|\d{{4,}}){decimal}\d+",  # 0,125 or 1234,567
        rf"\d+{decimal}\d+e[-+]?\d+",  # 1,234e5
        rf"\d{{1,3}}({thousands}\d{{3}})+{decimal}\d+",  # 1.234,567
    )
    return rf"^[-+]?({'|'.join(alternatives)}) ?%?$"


def _build_thousands_pattern(separator: str) -> str:
    """Build a regex for numbers in which `separator` could be a thousands separator."""
    thousands = re.escape(separator)
    return rf"^[-+]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([^\d{thousands}].*)?$"


def _parse_stored_values(table: Table, name: str) -> ParsedNumbers:
    """Convert column `name` to floats, ignoring its value labels."""
    column = table.get_column(name)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    data_type = column.type
    if pa.types.is_floating(data_type):
        values = to_numpy(column, np.nan)
        if data_type == pa.float16():
            # Widen through the shortest decimals. That is slow, but such columns are rare.
            values = values.astype(str).astype(float)
        return ParsedNumbers(values)
    if pa.types.is_integer(data_type) or pa.types.is_boolean(data_type):
        return ParsedNumbers(to_numpy(column, np.nan, np.float64))
    if is_text_column(column) or pa.types.is_decimal(data_type) or pa.types.is_null(data_type):
        return _parse_text(table, name, column.cast(pa.string()))
    raise InputError(
        f"Column {quote_text(name)} must contain numbers; got type {data_type}. "
        "Select another column."
    )


def _uses_decimal_point(table: Table, name: str) -> bool:
    """Return whether a "." in column `name` can be assumed to be a decimal separator."""
    if table.decimal_separator:
        return table.decimal_separator == "."
    inferred_separator = table.decimal_separators.get(table.get_column_index(name))
    return table.delimiter not in (";", "\t") and inferred_separator != ","


def _cast_to_floats(text: ChunkedArray) -> FloatArray:
    return to_numpy(text.cast(pa.float64()), np.nan)


def _parse_text(table: Table, name: str, text: ChunkedArray) -> ParsedNumbers:
    """Parse `text`, using Arrow's fast cast for as many rows as possible."""
    if not _uses_decimal_point(table, name):
        return _parse_formatted_text(table, name, text, assume_decimal_point=False)
    with suppress(pa.ArrowInvalid):
        return ParsedNumbers(_cast_to_floats(text))
    is_formatted = ~match_pattern(text, _SIMPLE_NUMBER_PATTERN)
    if is_formatted.all() or _has_match(text.filter(from_numpy(is_formatted)), ","):
        return _parse_formatted_text(table, name, text, assume_decimal_point=True)

    # Without a comma, the formatted cells can be parsed independently of the others.
    formatted = _parse_formatted_text(
        table, name, text.filter(from_numpy(is_formatted)), assume_decimal_point=True
    )
    values = np.empty(len(text))
    values[~is_formatted] = _cast_to_floats(text.filter(from_numpy(~is_formatted)))
    values[is_formatted] = formatted.values
    is_unparseable = np.zeros(len(text), np.bool_)
    is_unparseable[is_formatted] = formatted.is_unparseable
    is_percent = np.zeros(len(text), np.bool_)
    is_percent[is_formatted] = formatted.is_percent
    return ParsedNumbers(values, is_unparseable, is_percent)


def _parse_formatted_text(
    table: Table, name: str, text: ChunkedArray, *, assume_decimal_point: bool
) -> ParsedNumbers:
    """Parse `text` that may have currency signs, digit grouping, percent signs or other text."""
    if _has_match(text, r"[^!-~]|[A-Z$']"):
        text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC")))
        text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
        text = pc.replace_substring_regex(text, r"^[$€£¥] ?(.)|(.) ?[$€£¥]$", r"\1\2")
        text = pc.replace_substring_regex(text, r"[ '’](\d{3}\b|%$)", r"\1")
    is_missing = match_pattern(text, MISSING_TOKEN_PATTERN)
    is_percent = match_pattern(text, "%$")
    if not assume_decimal_point or _has_match(text, ","):
        text = _normalize_separators(table, name, text)
    if is_percent.any():
        # An exponent is rounded correctly, whereas division by 100 would round twice.
        text = pc.replace_substring_regex(text, "%$", "e-2")
    is_number = match_pattern(text, _FLOAT_PATTERN)
    values = np.full(len(text), np.nan)
    values[is_number] = _cast_to_floats(text.filter(from_numpy(is_number)))
    is_unparseable = ~is_number & ~is_missing & to_numpy(text.is_valid(), False)
    return ParsedNumbers(values, is_unparseable, is_percent)


def _normalize_separators(table: Table, name: str, text: ChunkedArray) -> ChunkedArray:
    """Remove the thousands separators from `text`, and convert decimal commas to points.

    The column's own values or the user determine the decimal separator; other columns never do.
    """
    observed = _find_decimal_separators(text)
    decimal_separator = _choose_decimal_separator(table, name, text, observed)
    if decimal_separator is None:
        is_ambiguous = match_pattern(text, _build_thousands_pattern(","))
        is_ambiguous = is_ambiguous | match_pattern(text, _build_thousands_pattern("."))
        if observed:
            hint = "Use one decimal separator throughout the column."
        else:
            hint = f'Set {format_option("decimal")} to the decimal separator, "," or ".".'
        table.reject_invalid_values(name, is_ambiguous, "with an ambiguous separator", hint)
    else:
        thousands_separator = "," if decimal_separator == "." else "."
        is_grouped = from_numpy(match_pattern(text, _build_thousands_pattern(thousands_separator)))
        text = pc.if_else(is_grouped, pc.replace_substring(text, thousands_separator, ""), text)
    return pc.replace_substring(text, ",", ".")


def _find_decimal_separators(text: ChunkedArray) -> list[str]:
    """List the decimal separators for which some number in `text` is unambiguous evidence."""
    observed = [
        separator for separator in ".," if _has_match(text, _build_decimal_pattern(separator))
    ]
    if observed:
        return observed
    # A separator that occurs twice in one number can only group thousands.
    for decimal, thousands in _THOUSANDS_SEPARATORS.items():
        if _has_match(text, rf"^[-+]?\d{{1,3}}([{thousands}]\d{{3}}){{2,}}$"):
            return [decimal]
    return []


def _choose_decimal_separator(
    table: Table, name: str, text: ChunkedArray, observed: list[str]
) -> str | None:
    """Return the decimal separator of column `name`, or None if it is ambiguous."""
    if table.decimal_separator:
        return table.decimal_separator
    if observed:
        return observed[0] if len(observed) == 1 else None
    inferred_separator = table.decimal_separators.get(table.get_column_index(name))
    if inferred_separator is not None:
        return inferred_separator
    if _has_match(text, ",") or table.delimiter == ";":
        return None
    # In a tab-delimited file, unlike a comma-delimited one, 950 next to 1.234 suggests grouped
    # thousands. One batch cannot show that the rest of the file has no such number.
    is_batch = bool(table.decimal_separators)
    if table.delimiter == "\t" and (is_batch or _has_match(text, r"^\d{3}$")):
        return None
    return "."
