"""Detectors of identifier columns. As predictors, their values would be stored in the result."""

import re

import numpy as np

from costcut.base.errors import quote_text
from costcut.base.interface import format_option
from costcut.io.categorical import encode_distinct_values
from costcut.io.column_names import get_last_word, is_identifier_name
from costcut.io.number_parsing import parse_numbers
from costcut.io.table import Table
from costcut.validation.findings import IdentifierColumns, Rejection
lazy from costcut.formula.expressions import list_column_names
lazy from costcut.formula.model_frame import ModelFrame, is_numeric_column

# An email address or a person's full name.
_PERSONAL_DATA_PATTERN = re.compile(r"\S+@\S+|[A-ZÀ-Þ][\w'’.-]+,? [A-ZÀ-Þ][\w'’ .-]*")
_PERSONAL_DATA_SAMPLE_SIZE = 200
_MIN_PERSONAL_DATA_FRACTION = 0.8
# Distinct values that make an identifier: with strong evidence, and with weaker evidence.
_MIN_LEVEL_COUNT = 10
_MANY_LEVEL_COUNT = 20
# Rows per level below which a text column is an identifier.
_MAX_ROWS_PER_LEVEL = 3
_MAX_ROWS_PER_LEVEL_IN_DOT = 15
_MAX_ROWS_PER_LEVEL_WITH_ID_NAME = 30
_MIN_UNIQUENESS = 0.95


def detect_identifier_columns(
    table: Table, names: list[str], subject_column_index: int | None
) -> IdentifierColumns | None:
    """Detect the likely identifiers among `names`, the columns that a formula's `.` could mean."""
    identifiers = [
        name
        for name in names
        if table.get_column_index(name) == subject_column_index or _may_be_identifier(table, name)
    ]
    return IdentifierColumns(identifiers) if identifiers else None


def detect_identifier_predictors(
    table: Table, frame: ModelFrame, subject_column_index: int | None
) -> Rejection | None:
    """Detect an identifier in `frame`. A column that the user named needs stronger evidence."""
    for variable in frame.values:
        factor = frame.factors.get(variable)
        for name in list_column_names(variable):
            if table.get_column_index(name) == subject_column_index:
                is_identifier = True
            elif factor:
                is_identifier = _has_too_many_levels(name, len(factor.levels), len(table))
            else:
                is_identifier = _is_numeric_identifier(table, name)
            if is_identifier:
                return Rejection(
                    f"Column {quote_text(name)} identifies the rows, so it cannot predict new "
                    "ones, and the result would store its values. Remove it from the formula. If "
                    f"it marks related rows, add {format_option('cluster', name)}."
                )
    return None


def _may_be_identifier(table: Table, name: str) -> bool:
    if is_numeric_column(table, name):
        return _is_row_counter(table, name) or _is_numeric_identifier(table, name)
    _, values = encode_distinct_values(table, name)
    level_count = len(values)
    if _has_too_many_levels(name, level_count, len(table)):
        return True
    if level_count >= _MIN_LEVEL_COUNT and is_identifier_name(name):
        return True
    if level_count <= _MANY_LEVEL_COUNT:
        return False
    sample = [str(value) for value in values[:_PERSONAL_DATA_SAMPLE_SIZE].to_pylist()]
    personal_count = sum(bool(_PERSONAL_DATA_PATTERN.fullmatch(text)) for text in sample)
    is_personal = personal_count > _MIN_PERSONAL_DATA_FRACTION * len(sample)
    return is_personal or len(table) < _MAX_ROWS_PER_LEVEL_IN_DOT * level_count


def _has_too_many_levels(name: str, level_count: int, row_count: int) -> bool:
    """Return whether a factor has too many levels to be anything but an identifier."""
    has_id_name = is_identifier_name(name)
    max_rows_per_level = _MAX_ROWS_PER_LEVEL_WITH_ID_NAME if has_id_name else _MAX_ROWS_PER_LEVEL
    return level_count >= _MIN_LEVEL_COUNT and row_count < level_count * max_rows_per_level


def _is_row_counter(table: Table, name: str) -> bool:
    """Return whether the column is a permutation of consecutive numbers."""
    values = parse_numbers(table, name).values
    if len(values) < _MIN_LEVEL_COUNT or np.ptp(values) != len(values) - 1:
        return False
    return bool((np.diff(np.sort(values)) == 1).all())


def _is_numeric_identifier(table: Table, name: str) -> bool:
    """Return whether it holds integers: many if named like "patient_id", unique if "account"."""
    if not is_identifier_name(name):
        return False
    values = parse_numbers(table, name).values
    distinct_values = np.unique(values[~np.isnan(values)])
    min_count: float = _MANY_LEVEL_COUNT
    if get_last_word(name) != "id":
        min_count = max(min_count, _MIN_UNIQUENESS * len(table))
    return len(distinct_values) >= min_count and not (distinct_values % 1).any()
