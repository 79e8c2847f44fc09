"""Build the first test case from the arguments that the user supplied."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from costcut.base.errors import InputError, format_list, format_suggestion, quote_text
from costcut.base.interface import format_option
from costcut.base.locations import get_display_name
from costcut.io.categorical import read_categorical, read_outcome
from costcut.io.column_names import normalize_name
from costcut.io.number_parsing import parse_numbers, read_numbers
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
from costcut.porting.pair_config import USER_CASE_KIND, PortPair
from costcut.porting.port_inputs import R_INTEGER_LIMIT, PortInput
from costcut.porting.type_conversion import from_python
from costcut.rbridge.r_values import SECONDS_PER_DAY, RList, RValue, RVector
from costcut.rbridge.table_conversion import to_r_data_frame, to_r_vector
from costcut.validation.validated_source import open_validated_source


class _TableReader:
    """A reader of input tables that records their hashes and column names."""

    def __init__(self, pair: PortPair) -> None:
        self._pair = pair
        self.hashes: dict[str, str] = {}
        self.column_names: list[str] = []

    def read_table(self, location: str, options: ReadOptions) -> Table:
        """Read the table at `location`, where "-" is standard input."""
        is_stdin = location == "-"
        source = open_validated_source(
            location if is_stdin else self._pair.base_directory / location
        )
        table = source.read_table(replace(options, **self._pair.settings.input.file_options))
        self.hashes[get_display_name(location)] = source.sha256
        self.column_names.extend(table.column_names)
        return table


def build_user_case(pair: PortPair) -> tuple[PortInput, dict[str, str]]:
    """Return the user's test case, and the SHA-256 of each table that it was read from."""
    texts = {name: text for name, text in pair.arg if name not in pair.argument_values}
    column_by_argument = {
        name: text.partition(":")[2]
        for name, text in texts.items()
        if text.startswith(("col:", "num:"))
    }
    _check_column_arguments(pair, {name: texts[name] for name in column_by_argument})

    reader = _TableReader(pair)
    table = None
    if pair.data and column_by_argument:
        options = ReadOptions(untyped_columns=tuple(column_by_argument.values()))
        table = reader.read_table(pair.data, options)

    column_types = {normalize_name(column): type_name for column, type_name in pair.type}
    arguments: dict[str, RValue] = {}
    for name in dict.fromkeys([*dict(pair.arg), *pair.argument_values]):
        if name in pair.argument_values:
            arguments[name] = _convert_python_argument(name, pair.argument_values[name])
        elif table and name in column_by_argument:
            column = column_by_argument[name]
            if texts[name].startswith("col:"):
                column_type = column_types.get(normalize_name(column))
                arguments[name] = to_r_vector(table, column, column_type)
            else:
                arguments[name] = _read_as_numbers(table, column, pair.settings.input.event)
        elif texts[name].startswith("table:"):
            location = texts[name].removeprefix("table:")
            full_table = reader.read_table(location, ReadOptions(read_all_columns=True))
            arguments[name] = to_r_data_frame(full_table, column_types)
        else:
            arguments[name] = _parse_literal(texts[name])
    _check_typed_columns(column_types, reader.column_names)

    columns = tuple(column_by_argument) or _infer_column_arguments(pair, arguments)
    return PortInput(USER_CASE_KIND, arguments, columns), reader.hashes


def _check_column_arguments(pair: PortPair, column_arguments: Mapping[str, str]) -> None:
    """Check that the col: and num: arguments are consistent with the other options."""
    if column_arguments and pair.data is None:
        raise InputError(
            f"{format_option('arg')} refers to a column for {format_list(column_arguments)}, but "
            f"no table was given. Pass the table with {format_option('data')}."
        )
    event = pair.settings.input.event
    if event and not any(text.startswith("num:") for text in column_arguments.values()):
        raise InputError(
            f"{format_option('event', event)} sets the label that num:COLUMN reads as 1, but no "
            "argument uses num:, and col: keeps the labels. Use num:COLUMN, or remove "
            f"{format_option('event')}."
        )


def _check_typed_columns(column_types: Mapping[str, str], column_names: list[str]) -> None:
    """Check that each type override names a column, if any table was read."""
    normalized_names = {normalize_name(name) for name in column_names}
    for column in column_types:
        if normalized_names and column not in normalized_names:
            raise InputError(
                f"{format_option('type')} must name a column of the data; got "
                f"{quote_text(column)}.{format_suggestion(column, column_names)}"
            )


def _infer_column_arguments(pair: PortPair, arguments: Mapping[str, RValue]) -> tuple[str, ...]:
    """Return the vector arguments that are as long as the first, to be varied as one table."""
    if pair.arg and any(value.kind == "frame" for value in arguments.values()):
        # A literal vector that accompanies a data frame is a parameter rather than data.
        return ()
    lengths = {
        name: len(value)
        for name, value in arguments.items()
        if isinstance(value, RVector) and not value.is_scalar
    }
    first_length = next(iter(lengths.values()), None)
    return tuple(name for name, length in lengths.items() if length == first_length)


def _convert_python_argument(name: str, value: object) -> RValue:
    try:
        r_value = from_python(value)
    except TypeError:
        raise InputError(
            f"Argument {quote_text(name)} has type {type(value).__name__}, which has no R "
            "equivalent. Pass a scalar, a sequence, a mapping or a data frame."
        ) from None
    if not isinstance(r_value, RList) or r_value.kind != "frame":
        return _coerce_to_r_type(r_value)
    if not all(isinstance(column, RVector) for column in r_value.items):
        raise InputError(
            f"Argument {quote_text(name)} has a column of mixed types. Convert that column to a "
            "single type."
        )
    columns = [_coerce_to_r_type(column) for column in r_value.items]
    return replace(r_value, items=columns, row_names=None, index_column_count=0)


def _coerce_to_r_type(value: RValue) -> RValue:
    """Convert integers beyond 32 bits to doubles, and naive midnights to dates."""
    if not isinstance(value, RVector):
        return value
    if value.kind == "integer" and (abs(value.non_missing_values) >= R_INTEGER_LIMIT).any():
        return replace(value, kind="double")
    # pandas represents a date as its midnight.
    is_naive_time = value.kind == "time" and not value.zone
    if is_naive_time and not (value.non_missing_values % SECONDS_PER_DAY).any():
        return replace(value, kind="date", values=value.values / SECONDS_PER_DAY)
    return value


def _read_as_numbers(table: Table, column: str, event: str | None) -> RVector:
    """Read numbers unchanged, a binary outcome as 0 and 1, and other labels as 1, 2, 3, ..."""
    if not np.isnan(parse_numbers(table, column).values).all():
        return RVector.from_values("double", read_numbers(table, column).values)
    categorical = read_categorical(table, column)
    if len(categorical.levels) > 2:
        level_numbers = np.where(categorical.codes < 0, np.nan, categorical.codes + 1.0)
        return RVector.from_values("double", level_numbers)
    outcome = read_outcome(table, column, event)
    return RVector.from_values("double", np.where(outcome.is_labeled, outcome.labels, np.nan))


def _parse_literal(text: str) -> RVector:
    """Parse a date, a logical, NULL or comma-separated numbers; anything else is a string."""
    if text.startswith("date:"):
        return _parse_date_literal(text)
    if text in ("TRUE", "FALSE"):
        return RVector.from_values("logical", [text == "TRUE"], is_scalar=True)
    if text == "NULL":
        return RVector.from_values("null", [np.nan], is_scalar=True)
    tokens = [token.strip() for token in text.removesuffix(",").split(",")]
    is_integer = all(re.fullmatch(r"-?\d{1,9}L", token) for token in tokens)
    if is_integer:
        tokens = [token.removesuffix("L") for token in tokens]
    try:
        values = [np.nan if token == "NA" else float(token) for token in tokens]
    except ValueError:
        return RVector.from_values("text", [text.removeprefix("text:")], is_scalar=True)
    is_scalar = "," not in text
    return RVector.from_values("integer" if is_integer else "double", values, is_scalar=is_scalar)


def _parse_date_literal(text: str) -> RVector:
    try:
        epoch_day = np.datetime64(text.removeprefix("date:"), "D").astype(int)
    except ValueError:
        raise InputError(
            f"{format_option('arg')} has an invalid date; got {quote_text(text)}. Write it as in "
            "date:2024-03-31."
        ) from None
    return RVector.from_values("date", [epoch_day], is_scalar=True)
