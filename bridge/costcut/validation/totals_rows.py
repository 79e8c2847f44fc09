"""Detectors of rows that total other rows, as spreadsheets and SQL add them."""

import re
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from costcut.base.errors import InputError
from costcut.io.categorical import encode_distinct_values
from costcut.io.column_names import ROW_NAMES_PATTERN, is_identifier_name, normalize_name
from costcut.io.number_parsing import match_pattern, parse_numbers
from costcut.io.read_options import ColumnRoles
from costcut.io.table import MISSING_TOKENS, Table, is_text_column
from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.validation.findings import RowsToDrop

_TOTAL_WORD = (
    r"((grand|sub|overall)[ -]?)?(totals?|totaal|totale|sum|summe|somme|suma|gesamt(ergebnis)?"
    r"|average|mean|mittelwert|moyenne)"
)
_PARTIAL_LABEL_PATTERN = rf"(?i)^\s*(.* )?{_TOTAL_WORD}( .*)?:?\s*$"
_EXACT_LABEL_PATTERN = rf"(?i)^\s*{_TOTAL_WORD}:?\s*$"
_ROLLUP_LABEL_PATTERN = re.compile(rf"\(?(all|{_TOTAL_WORD})\)?")

# A longer table is searched only in its tail.
_MAX_FULL_SEARCH_ROW_COUNT = 200_000
_TAIL_ROW_COUNT = 100
_FOOTER_ROW_COUNT = 3
# A more frequent label is an ordinary category.
_MAX_LABEL_FRACTION = 0.34
_MIN_IDENTIFIER_UNIQUENESS = 0.95
_MIN_SUMMED_TABLE_ROW_COUNT = 4
_MIN_LABELED_TERM_COUNT = 2
_MIN_UNLABELED_TERM_COUNT = 5
_SUM_TOLERANCE = 1e-3
_MIN_ROLLUP_COUNT = 10


class _TotalLabels(NamedTuple):
    """The searched rows that have a word such as "total"."""

    has_label: BoolArray
    """In any column, alone or among other words."""
    footer_masks: dict[int, BoolArray]
    """By column index: where it stands alone, provided that it does so only in the footer."""


def detect_spreadsheet_totals(table: Table, _roles: ColumnRoles) -> RowsToDrop | None:
    """Detect a spreadsheet's totals and subtotals."""
    is_total = _find_totals_mask(table)
    return RowsToDrop(is_total) if is_total.any() else None


def _find_totals_mask(table: Table) -> BoolArray:
    """Return the mask of the footer rows labeled as totals, and of rows that sum those above."""
    is_total = np.zeros(len(table), np.bool_)
    start = 0 if len(table) <= _MAX_FULL_SEARCH_ROW_COUNT else len(table) - _TAIL_ROW_COUNT
    labels = _find_total_labels(table, start)
    if labels.has_label.any():
        is_total[start:] = _find_unidentified_rows(table, start, labels)
    if len(table) < _MIN_SUMMED_TABLE_ROW_COUNT:
        return is_total
    has_undecided_label = (labels.has_label & ~is_total[start:]).any()
    if has_undecided_label or (not is_total[-1] and _is_last_row_incomplete(table)):
        _mark_sum_rows(table, is_total, (start + np.flatnonzero(labels.has_label)).tolist())
    return is_total


def _find_total_labels(table: Table, start: int) -> _TotalLabels:
    """Search the text columns from row `start` on."""
    has_label = np.zeros(len(table) - start, np.bool_)
    footer_masks = {}
    for index, column in table.columns.items():
        if not is_text_column(column):
            continue
        text = column[start:].cast(pa.string())
        has_word = match_pattern(text, _PARTIAL_LABEL_PATTERN)
        if has_word.any() and has_word.mean() < _MAX_LABEL_FRACTION:
            has_label |= has_word
            is_exact = match_pattern(text, _EXACT_LABEL_PATTERN)
            if not is_exact[:-_FOOTER_ROW_COUNT].any():
                footer_masks[index] = is_exact
    return _TotalLabels(has_label, footer_masks)


def _find_unidentified_rows(table: Table, start: int, labels: _TotalLabels) -> BoolArray:
    """Return the labeled rows that lack an identifier, or that have the label in its stead."""
    missing_id_masks = _find_missing_identifiers(table, start, labels.has_label)
    is_total = np.zeros(len(labels.has_label), np.bool_)
    for label_index, is_footer in labels.footer_masks.items():
        # In a row that has its own identifier, "total" is only a comment.
        required_masks = [
            is_missing
            for index, is_missing in missing_id_masks.items()
            if index < label_index
            or (index > label_index and is_identifier_name(table.column_names[index]))
        ]
        is_total |= reduce(np.logical_and, required_masks, is_footer)
    for is_missing in missing_id_masks.values():
        is_total |= is_missing
    return is_total


def _find_missing_identifiers(
    table: Table, start: int, has_label: BoolArray
) -> dict[int, BoolArray]:
    """Return the missing-value mask of each column that identifies all the unlabeled rows."""
    masks = {}
    for index, column in table.columns.items():
        if not (is_text_column(column) or pa.types.is_integer(column.type)):
            continue
        if ROW_NAMES_PATTERN.fullmatch(normalize_name(table.column_names[index])):
            continue
        text = column[start:].cast(pa.string())
        is_missing = ~match_pattern(text, r"\S")
        is_invalid = is_missing | match_pattern(text, r"^-?\d*[.,]\d+$")
        if is_invalid[~has_label].any():
            continue
        if len(text.unique()) > _MIN_IDENTIFIER_UNIQUENESS * np.sum(~has_label):
            masks[index] = is_missing
    return masks


def _is_last_row_incomplete(table: Table) -> bool:
    """Return whether the last row lacks a value that the five rows before it have."""
    for column in table.columns.values():
        *previous_missing, is_missing = (value in (None, "") for value in column[-6:].to_pylist())
        if is_missing and not any(previous_missing):
            return True
    return False


def _mark_sum_rows(table: Table, is_total: BoolArray, labeled_rows: list[int]) -> None:
    """Set `is_total` for each labeled row, and the last row, that sums the rows above it."""
    numeric_columns = _parse_numeric_columns(table)
    has_label_by_row = dict.fromkeys(labeled_rows, True)
    has_label_by_row.setdefault(len(table) - 1, False)
    section_start = 0
    for row_index, has_label in has_label_by_row.items():
        # A subtotal sums its section, and a grand total sums the table.
        for start in (section_start, 0):
            if is_total[row_index]:
                break
            term_rows = np.flatnonzero(~is_total[start:row_index]) + start
            # Without a label, a few sparse counts may add up by coincidence.
            min_unlabeled_count = max(_MIN_UNLABELED_TERM_COUNT, len(term_rows) / 4)
            min_term_count = _MIN_LABELED_TERM_COUNT if has_label else min_unlabeled_count
            is_total[row_index] = any(
                _is_sum(values[row_index], values[term_rows], min_term_count)
                for values in numeric_columns
            )
        if is_total[row_index]:
            section_start = row_index + 1


def _parse_numeric_columns(table: Table) -> list[FloatArray]:
    columns = []
    for index in table.columns:
        try:
            columns.append(parse_numbers(table.select_column(index), "x").values)
        except InputError:
            continue
    return columns


def _is_sum(total: float, terms: FloatArray, min_nonzero_count: float) -> bool:
    terms = terms[~np.isnan(terms)]
    if np.count_nonzero(terms) < min_nonzero_count or not total > terms.max():
        return False
    return bool(abs(total - terms.sum()) <= _SUM_TOLERANCE * abs(total))


def detect_rollup_rows(table: Table, roles: ColumnRoles) -> RowsToDrop | None:
    """Detect ROLLUP and CUBE rows, which repeat the others' counts under a null or "All" label."""
    frequency_column = roles.frequency_column
    if not frequency_column or not table.has_column(frequency_column):
        return None
    counts = np.nan_to_num(parse_numbers(table, frequency_column).values)
    key_names = filter(table.has_column, (*roles.score_columns, *roles.outcome_columns))
    key_codes = [encode_distinct_values(table, name)[0] + 1 for name in key_names]
    is_total = np.zeros(len(table), np.bool_)
    for index, column in table.columns.items():
        if index == table.get_column_index(frequency_column) or pa.types.is_nested(column.type):
            continue
        codes, values = encode_distinct_values(table.select_column(index), "x")
        is_rollup_label = [_is_rollup_label(str(value)) for value in values.to_pylist()]
        is_candidate = np.array([*is_rollup_label, True])[codes] & ~is_total
        candidate_counts = counts * is_candidate
        detail_counts = counts * (~is_candidate & ~is_total)
        other_keys = [key for key in key_codes if not np.array_equal(key, codes + 1)]
        if other_keys and all(
            _are_multiples(np.bincount(key, candidate_counts), np.bincount(key, detail_counts))
            for key in other_keys
        ):
            is_total |= is_candidate
    return RowsToDrop(is_total) if is_total.any() else None


def _is_rollup_label(label: str) -> bool:
    label = normalize_name(label)
    return bool(_ROLLUP_LABEL_PATTERN.fullmatch(label)) or label in MISSING_TOKENS


def _are_multiples(totals: FloatArray | IntArray, counts: FloatArray | IntArray) -> bool:
    """Return whether each total is a nonzero multiple of its positive count."""
    totals = totals[counts > 0]
    counts = counts[counts > 0]
    return bool(counts.sum() >= _MIN_ROLLUP_COUNT and totals.all() and not (totals % counts).any())
