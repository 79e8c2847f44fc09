"""Left join of a table of predictions with a table of outcomes, by identifier."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from costcut.base.errors import InputError, format_list, quote_text
from costcut.base.interface import format_option
from costcut.io.arrow_arrays import ChunkedArray, from_numpy, to_numpy
from costcut.io.categorical import CategoricalColumn, read_categorical
from costcut.io.in_memory import to_arrow_column
from costcut.io.join_keys import JoinKeyPair, check_near_matching_keys, normalize_join_keys
from costcut.io.label_normalization import normalize_boolean_label
from costcut.io.table import Table
from costcut.stats.arrays import BoolArray, IntArray

_AGREEMENT_SAMPLE_SIZE = 100_000
# A shared column that agrees in a proportion of rows between these bounds may be part of the key.
_MIN_KEY_AGREEMENT = 0.02
_MAX_KEY_AGREEMENT = 0.9


@dataclass(frozen=True)
class JoinResult:
    """The result of joining outcomes to predictions."""

    table: Table
    """The predictions, with the columns taken from the outcomes."""
    is_matched: BoolArray
    """Whether each prediction matches an outcome."""
    unmatched_outcome_count: int
    """The number of outcomes that match no prediction."""


@dataclass(frozen=True)
class _Matches:
    """The keys of an inner join, and the row index on each side of every match."""

    keys: list[JoinKeyPair]
    prediction_indices: IntArray
    outcome_indices: IntArray

    def __len__(self) -> int:
        return len(self.prediction_indices)


def join_outcomes(
    predictions: Table,
    outcomes: Table,
    id_columns: list[tuple[str, str]],
    columns: list[str],
    shared_columns: Iterable[str] = (),
) -> JoinResult:
    """Add `columns` from `outcomes` to `predictions`, keeping one row per prediction.

    `id_columns` holds the name of each identifier in `predictions` and in `outcomes`.
    `shared_columns` are other columns of both tables, which the key may wrongly omit.
    """
    matches = _find_matches(predictions, outcomes, id_columns)
    source_indices = np.full(len(predictions), -1)  # The outcome row of each prediction.
    source_indices[matches.prediction_indices] = matches.outcome_indices
    is_matched = source_indices >= 0
    is_outcome_used = np.zeros(len(outcomes), np.bool_)
    is_outcome_used[matches.outcome_indices] = True
    matched_count = int(np.count_nonzero(is_matched))
    used_outcome_count = int(np.count_nonzero(is_outcome_used))

    if used_outcome_count < matched_count:  # Some outcomes match several predictions.
        for name in shared_columns:
            _check_omitted_key(predictions, outcomes, name, matches)
    joined = predictions
    for name in columns:
        row_indices = source_indices
        if len(matches) > matched_count:  # Some predictions match several outcomes.
            row_indices = _resolve_duplicates(outcomes, name, id_columns, source_indices, matches)
        column_index = outcomes.get_column_index(name)
        values = outcomes.columns[column_index].take(from_numpy(row_indices, is_matched))
        outcomes.get_column(name)  # Raises if the column has undecodable text.
        metadata = outcomes.column_metadata.get(column_index)
        joined = joined.with_column(name, values, metadata, _make_locator(outcomes, row_indices))
    if len(id_columns) == 1 and not is_matched.all() and not is_outcome_used.all():
        check_near_matching_keys(joined, outcomes, matches.keys[0], (~is_matched, ~is_outcome_used))
    return JoinResult(joined, is_matched, len(outcomes) - used_outcome_count)


def _make_locator(outcomes: Table, row_indices: IntArray) -> Callable[[int], str]:
    """Make a function that formats the location in `outcomes` of a joined row."""

    def locate_row(row_index: int) -> str:
        return f"{outcomes.source_name}, {outcomes.locate_row(int(row_indices[row_index]))}"

    return locate_row


def _find_matches(
    predictions: Table, outcomes: Table, id_columns: list[tuple[str, str]]
) -> _Matches:
    """Match identifiers by value label, or else by stored value, and raise if none match."""
    prediction_ids = [name for name, _ in id_columns]
    outcome_ids = [name for _, name in id_columns]
    labeled_predictions = _apply_value_labels(predictions, prediction_ids)
    labeled_outcomes = _apply_value_labels(outcomes, outcome_ids)
    matches = _join_keys(labeled_predictions, labeled_outcomes, id_columns)
    has_value_labels = labeled_predictions is not predictions or labeled_outcomes is not outcomes
    if not matches and has_value_labels:
        matches = _join_keys(predictions, outcomes, id_columns)
    if not matches:
        raise InputError(
            f"No identifier of {predictions.source_name} is in {outcomes.source_name}: the former "
            f"starts with {_format_first_values(predictions, prediction_ids)}, and the latter "
            f"with {_format_first_values(outcomes, outcome_ids)}. Check {format_option('id')}."
        )
    return matches


def _apply_value_labels(table: Table, names: list[str]) -> Table:
    """Restore identifiers that Stata's `encode` or haven replaced with labeled codes."""
    for name in names:
        metadata = table.column_metadata.get(table.get_column_index(name))
        column = table.get_column(name)
        if metadata and metadata.value_labels and not pa.types.is_dictionary(column.type):
            labels = [metadata.value_labels.get(value, value) for value in column.to_pylist()]
            table = table.with_column(name, to_arrow_column(name, labels))
    return table


def _join_keys(predictions: Table, outcomes: Table, id_columns: list[tuple[str, str]]) -> _Matches:
    """Compute the inner join of the normalized identifiers."""
    keys = [normalize_join_keys(predictions, outcomes, *names) for names in id_columns]
    key_names = [f"key{index}" for index in range(len(keys))]

    def build_key_table(key_columns: Sequence[ChunkedArray], index_name: str) -> pa.Table:
        row_indices = from_numpy(np.arange(len(key_columns[0]), dtype=np.int32))
        return pa.Table.from_arrays([*key_columns, row_indices], [*key_names, index_name])

    prediction_keys, outcome_keys = zip(*keys, strict=True)
    left = build_key_table(prediction_keys, "prediction_index")
    right = build_key_table(outcome_keys, "outcome_index")
    pairs = left.join(right, key_names, join_type="inner")
    return _Matches(
        keys, to_numpy(pairs["prediction_index"], -1), to_numpy(pairs["outcome_index"], -1)
    )


def _format_first_values(table: Table, names: list[str]) -> str:
    """Format the first non-null value of each of the columns `names`."""
    heads = (table.get_column(name).drop_null()[:1].to_pylist() for name in names)
    return format_list(head[0] if head else "" for head in heads)


def _check_omitted_key(predictions: Table, outcomes: Table, name: str, matches: _Matches) -> None:
    """Raise if the shared column `name` appears to be part of the key.

    For example, a join on site alone would give one year's outcome to the site's other years.
    """
    step = len(matches) // _AGREEMENT_SAMPLE_SIZE + 1

    def read_sample(table: Table, row_indices: IntArray) -> CategoricalColumn:
        column_table = table.select_column(table.get_column_index(name), "values")
        return read_categorical(column_table.take_rows(row_indices[::step]), "values")

    try:
        left = read_sample(predictions, matches.prediction_indices)
        right = read_sample(outcomes, matches.outcome_indices)
    except InputError:
        return
    # None becomes NaN, which equals no code.
    translated_codes = np.array([*map(right.find_code, left.levels), None], float)[left.codes]
    is_complete = (left.codes >= 0) & (right.codes >= 0)
    if not is_complete.any():
        return
    agreement = np.mean(translated_codes[is_complete] == right.codes[is_complete])
    if _MIN_KEY_AGREEMENT < agreement < _MAX_KEY_AGREEMENT:
        raise InputError(
            f"Both tables have a column {quote_text(name)}, and it differs in {1 - agreement:.0%} "
            f"of the joined rows. If an outcome applies only to its own {quote_text(name)}, add "
            f"{quote_text(name)} to {format_option('id')}. If it applies to all rows with its "
            f"identifier, pass that identifier as {format_option('cluster')}."
        )


def _resolve_duplicates(
    outcomes: Table,
    name: str,
    id_columns: list[tuple[str, str]],
    source_indices: IntArray,
    matches: _Matches,
) -> IntArray:
    """Return a copy of `source_indices` that prefers rows with a value in column `name`.

    Raise if the outcome rows of one identifier have conflicting values.
    """
    column = read_categorical(outcomes, name, normalize_boolean_label)
    has_value = column.codes[matches.outcome_indices] >= 0
    prediction_indices = matches.prediction_indices[has_value]
    outcome_indices = matches.outcome_indices[has_value]
    resolved = source_indices.copy()
    resolved[prediction_indices] = outcome_indices
    is_conflict = column.codes[resolved[prediction_indices]] != column.codes[outcome_indices]
    if not is_conflict.any():
        return resolved

    match_index = np.flatnonzero(is_conflict)[outcome_indices[is_conflict].argmin()]
    selected_index = int(resolved[prediction_indices[match_index]])
    conflicting_indices = sorted((int(outcome_indices[match_index]), selected_index))
    identifier = ", ".join(
        f"{id_name} {quote_text(outcomes.get_column(id_name)[conflicting_indices[0]].as_py())}"
        for _, id_name in id_columns
    )
    values = " and ".join(
        f"{quote_text(column.levels[column.codes[index]])} on {outcomes.locate_row(index)}"
        for index in conflicting_indices
    )
    raise InputError(
        f"{outcomes.source_name} has two values of {quote_text(name)} for {identifier}: {values}. "
        "Keep one row or, if another column distinguishes them, pass that column as a second "
        f"{format_option('id')}."
    )
