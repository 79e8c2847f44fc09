"""Conversion of a table's columns to typed R vectors."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from costcut.base.errors import InputError, quote_text
from costcut.io.arrow_arrays import ChunkedArray, get_categories, to_numpy
from costcut.io.column_names import normalize_name
from costcut.io.label_normalization import sort_label_keys
from costcut.io.number_parsing import match_pattern, parse_numbers, read_numbers
from costcut.io.table import MISSING_TOKEN_PATTERN, Table, is_text_column
from costcut.rbridge.r_values import SECONDS_PER_DAY, RList, RVector
from costcut.stats.arrays import FloatArray

ISO_DATE_PATTERN = r"\d{4}-\d\d-\d\d"
_ISO_TIMESTAMP_PATTERN = (
    rf"^{ISO_DATE_PATTERN}([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?$"
)
# Leading zeros, or more digits than a double holds, indicate an identifier and not a number.
_NUMBER_PATTERN = r"(?i)^ *[-+]?((0|[1-9]\d{0,14})([.,]\d*)?|[.,]\d+|inf)(e[-+]?\d+)? *$"
_GROUPED_NUMBER_PATTERN = r"^-?[1-9]\d{0,2}([., ]\d{3})+([.,]\d+)?$"
_INTEGER_PATTERN = r"^ *[-+]?\d+ *$"
_MAX_R_INTEGER = 2**31 - 1
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def to_r_data_frame(table: Table, types: Mapping[str, str] = {}) -> RList:
    """Convert every loaded column. `types` overrides the types, by normalized column name."""
    columns = {}
    for column_index in table.columns:
        name = table.column_names[column_index].strip() or "X"  # As read.csv names it.
        table.check_error_markers(column_index)
        if name in columns:
            raise InputError(
                f"{table.source_name} has two columns named {quote_text(name)}. Rename one."
            )
        column_table = table.select_column(column_index, name)
        columns[name] = to_r_vector(column_table, name, types.get(normalize_name(name)))
    return RList.from_columns(columns)


def to_r_vector(table: Table, name: str, requested_type: str | None = None) -> RVector:
    """Convert a column to a "number", "date", "text" or "factor", or else to its natural type."""
    column = table.get_column(name)
    if requested_type == "number":
        return RVector.from_values("double", read_numbers(table, name).values)
    if requested_type == "date":
        return _convert_to_dates(table, name)
    if requested_type == "text":
        return _convert_to_text(table, column)
    is_delimited = table.delimiter is not None
    if requested_type == "factor" or (pa.types.is_dictionary(column.type) and not is_delimited):
        return _convert_to_factor(table, name, column)
    if is_text_column(column) and is_delimited:
        return _convert_by_inferred_type(table, name, column.cast(pa.string()))
    return _convert_by_arrow_type(table, column)


def _convert_to_factor(table: Table, name: str, column: ChunkedArray) -> RVector:
    """Convert to a factor, with the declared levels first and any others in sorted order."""
    metadata = table.column_metadata.get(table.get_column_index(name))
    text = _convert_to_text(table, column)
    if metadata and not pa.types.is_dictionary(column.type):
        label_by_code = {str(code): label for code, label in metadata.value_labels.items()}
        text = text.with_values([label_by_code.get(code, code) for code in text.values])
    declared_levels = (
        list(metadata.value_labels.values()) if metadata else _get_dictionary_levels(column)
    )
    undeclared_labels = set(text.non_missing_values) - set(declared_levels)
    undeclared_levels = sort_label_keys({label: label for label in undeclared_labels})
    return RVector(
        "factor",
        text.values,
        levels=[*declared_levels, *undeclared_levels],
        ordered=bool(metadata and metadata.is_ordered),
    )


def _get_dictionary_levels(column: ChunkedArray) -> list[str]:
    """Return the categories of a dictionary column, and no levels for any other."""
    if not pa.types.is_dictionary(column.type) or not column.num_chunks:
        return []
    return [level or "" for level in get_categories(column).cast(pa.string()).to_pylist()]


def _convert_to_text(table: Table, column: ChunkedArray) -> RVector:
    """Convert to a character vector. In a delimited file, "" and "NA" are missing."""
    try:
        strings = np.array(column.cast(pa.string()).to_pylist(), object)
    except pa.ArrowException:
        values = column.to_pylist()
        strings = np.array([None if value is None else str(value) for value in values], object)
    if table.delimiter is not None:
        strings[(strings == "") | (strings == "NA")] = None
    return RVector("text", strings)


def _convert_by_arrow_type(table: Table, column: ChunkedArray) -> RVector:
    """Convert to the R type that corresponds to the column's Arrow type, or else to text."""
    arrow_type = column.type
    if pa.types.is_boolean(arrow_type) or pa.types.is_null(arrow_type):
        return RVector("logical", _to_float_array(column))
    if pa.types.is_integer(arrow_type):
        return _build_integer_vector(_to_float_array(column))
    if pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type):
        return RVector("double", _to_float_array(column))
    if pa.types.is_date(arrow_type):
        return RVector("date", _to_float_array(column.cast(pa.date32()).cast(pa.int32())))
    if pa.types.is_timestamp(arrow_type) or pa.types.is_duration(arrow_type):
        seconds = _to_float_array(column.cast(pa.int64())) / _TICKS_PER_SECOND[arrow_type.unit]
        if pa.types.is_duration(arrow_type):
            return RVector("duration", seconds)
        return RVector("time", seconds, zone=arrow_type.tz or "")
    return _convert_to_text(table, column)


def _to_float_array(column: ChunkedArray) -> FloatArray:
    return to_numpy(column, np.nan, np.float64)


def _build_integer_vector(values: FloatArray) -> RVector:
    """Return an integer vector, or a double vector if a value overflows R's 32-bit integers."""
    has_overflow = (np.abs(values) > _MAX_R_INTEGER).any()
    return RVector("double" if has_overflow else "integer", values)


def _convert_by_inferred_type(table: Table, name: str, column: ChunkedArray) -> RVector:
    """Convert a delimited file's column to the type that all its non-missing values parse as."""
    is_missing = match_pattern(column, MISSING_TOKEN_PATTERN) | to_numpy(column.is_null(), True)

    def matches_all(pattern: str) -> bool:
        return bool((match_pattern(column, pattern) | is_missing).all())

    # A column of only "F" may be a label, such as a sex.
    is_abbreviated_logical = matches_all("^[TF]$") and match_pattern(column, "T").any()
    if is_abbreviated_logical or matches_all("(?i)^(true|false)$"):
        return RVector("logical", np.where(is_missing, np.nan, match_pattern(column, "(?i)^t")))
    if matches_all(f"{_NUMBER_PATTERN}|{_GROUPED_NUMBER_PATTERN}"):
        numbers = parse_numbers(table, name)
        if numbers.is_unparseable is None or not numbers.is_unparseable.any():
            if matches_all(_INTEGER_PATTERN):
                return _build_integer_vector(numbers.values)
            return RVector("double", numbers.values)
    if matches_all(_ISO_TIMESTAMP_PATTERN):
        nullable_column = pc.if_else(pa.array(is_missing, pa.bool_()), None, column)
        for arrow_type in (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                return _convert_by_arrow_type(table, nullable_column.cast(arrow_type))
    return _convert_to_text(table, column)


def _convert_to_dates(table: Table, name: str) -> RVector:
    """Convert ISO 8601 dates, or timestamps truncated to the day, to a date vector."""
    vector = to_r_vector(table, name)
    if vector.kind == "time":
        return RVector("date", np.floor(vector.values / SECONDS_PER_DAY))
    try:
        strings = _convert_to_text(table, table.get_column(name)).values
        column = pa.chunked_array([pa.array(strings, pa.string())])
        return _convert_by_arrow_type(table, column.cast(pa.date32()))
    except pa.ArrowInvalid:
        raise InputError(
            f"Column {quote_text(name)} must hold dates, but has values that are not in ISO 8601 "
            "format. Write them as in 2024-03-31."
        ) from None
