"""Integer encoding of categorical columns: labels, identifiers and the binary outcome."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from costcut.base.errors import InputError, format_list, format_suggestion, pluralize, quote_text
from costcut.base.interface import format_option
from costcut.io.arrow_arrays import ArrowArray, ArrowColumn, combine_chunks, to_numpy
from costcut.io.column_metadata import ColumnMetadata
from costcut.io.column_names import normalize_name
from costcut.io.label_normalization import (
    BOOLEAN_LABEL_PAIRS,
    REGION_CODE_PATTERN,
    LabelNormalizer,
    format_label,
    normalize_boolean_label,
    normalize_label_exact,
    normalize_label_loose,
    normalize_outcome_label,
    parse_boolean_label,
    sort_label_keys,
)
from costcut.io.table import MISSING_TOKENS, Table
from costcut.stats.arrays import IntArray, count_rows
lazy from costcut.io.identifier_normalization import (
    normalize_identifiers,
)

_CACHE_BLOCK_ROW_COUNT = 50_000
_UNMATCHED_CODE = -2  # Differs from every code, including -1 for a missing value.
_OUTCOME_SAMPLE_ROW_COUNT = 2000
_MAX_OUTCOME_SPELLING_COUNT = 100


@dataclass(frozen=True)
class CategoricalColumn:
    """A column encoded as integer codes and levels."""

    codes: IntArray
    """Each row's index in `levels`, or -1 if missing."""
    levels: list[str]
    """The sorted levels, each in its most frequent spelling."""
    merged_spellings: list[list[str]]
    """The spellings of each level that has several."""
    normalize_label: LabelNormalizer
    codes_by_stored_value: dict[str, int] = field(default_factory=dict)
    """For a column with value labels, the index in `levels` of each normalized stored value."""

    @cached_property
    def _codes_by_key(self) -> dict[str, int]:
        return {self.normalize_label(level): code for code, level in enumerate(self.levels)}

    def find_code(self, label: str) -> int | None:
        """Return the code of `label`, which may be a level or a stored value, or None."""
        key = self.normalize_label(label)
        return self._codes_by_key.get(key, self.codes_by_stored_value.get(key))

    def group_row_indices(self) -> list[NDArray[np.intp]]:
        """Return the row indices of each level."""
        row_counts = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)
        groups = np.split(np.argsort(self.codes, kind="stable"), np.cumsum(row_counts)[:-1])
        return groups[1:]  # The first group holds the missing values.


def encode_distinct_values(table: Table, name: str) -> tuple[NDArray[np.int32], ArrowArray]:
    """Dictionary-encode column `name`. Return the indices, -1 for null, and the dictionary."""
    column = table.get_column(name)
    try:
        if not pa.types.is_dictionary(column.type):
            column = column.dictionary_encode()
        encoded: ArrowColumn = combine_chunks(column)
    except pa.ArrowNotImplementedError:
        raise InputError(
            f"Column {quote_text(name)} must contain labels; got type {column.type}. "
            "Select another column."
        ) from None
    return to_numpy(encoded.indices, -1, np.int32), encoded.dictionary


def read_categorical(
    table: Table,
    name: str,
    normalize_label: LabelNormalizer = normalize_label_loose,
    known_labels: Iterable[str] = (),
) -> CategoricalColumn:
    """Encode column `name`, merging the spellings that `normalize_label` maps to one key.

    `known_labels` are valid labels of the column, even if the rows of `table` do not show that.
    """
    value_indices, dictionary = encode_distinct_values(table, name)
    metadata = table.column_metadata.get(table.get_column_index(name), ColumnMetadata())
    stored_values: Sequence[object] = dictionary.to_pylist()
    labeled_values = stored_values
    if metadata.value_labels:
        labeled_values = [metadata.value_labels.get(value, value) for value in stored_values]
    spellings = [format_label(value) for value in labeled_values]

    # numpy widens every index to 64 bits, so work in blocks that fit in the CPU cache.
    block_count = len(value_indices) // max(_CACHE_BLOCK_ROW_COUNT, len(spellings)) + 1
    blocks = np.array_split(value_indices, block_count)
    bin_count = len(spellings) + 1  # The first bin counts nulls.
    row_counts: Sequence[float]
    if table.frequencies is None:
        block_counts = (np.bincount(block + 1, minlength=bin_count)[1:] for block in blocks)
        row_counts = reduce(np.add, block_counts).tolist()
    else:
        row_counts = np.bincount(value_indices + 1, table.frequencies, bin_count)[1:].tolist()

    indices_by_key = _group_spellings(spellings, row_counts, normalize_label, known_labels)
    modal_indices = {
        key: min(indices, key=lambda index: (-row_counts[index], spellings[index]))
        for key, indices in indices_by_key.items()
    }
    modal_spellings = {key: spellings[index] for key, index in modal_indices.items()}
    keys = _sort_levels(modal_spellings, metadata, normalize_label)

    # The extra last entry maps the index of a null, -1, to the code -1.
    code_dtype = np.int8 if len(keys) < np.iinfo(np.int8).max else np.int32
    codes_by_index: IntArray = np.full(len(spellings) + 1, -1, code_dtype)
    merged_spellings = []
    for code, key in enumerate(keys):
        codes_by_index[indices_by_key[key]] = code
        variants = {normalize_label_exact(spellings[index]) for index in indices_by_key[key]}
        if len(variants) > 1:
            merged_spellings.append(sorted(variants))
    codes_by_stored_value = {}
    if metadata.value_labels and not metadata.numeric_labels:
        codes_by_stored_value = {
            normalize_label(format_label(value)): int(codes_by_index[index])
            for index, value in enumerate(stored_values)
            if codes_by_index[index] >= 0
        }
    return CategoricalColumn(
        codes=np.concatenate([codes_by_index.take(block) for block in blocks]),
        levels=[normalize_label_exact(modal_spellings[key]) for key in keys],
        merged_spellings=merged_spellings,
        normalize_label=normalize_label,
        codes_by_stored_value=codes_by_stored_value,
    )


def _group_spellings(
    spellings: list[str],
    row_counts: Sequence[float],
    normalize_label: LabelNormalizer,
    known_labels: Iterable[str],
) -> dict[str, list[int]]:
    """Group the indices of `spellings` by key, omitting unused spellings and missing tokens."""
    is_outcome = normalize_label in (normalize_outcome_label, normalize_boolean_label)
    is_na_a_label = not is_outcome and (
        "NA" in known_labels or any(re.match(REGION_CODE_PATTERN, text) for text in spellings)
    )
    indices_by_key: dict[str, list[int]] = {}
    for index, text in enumerate(spellings):
        if not row_counts[index]:
            continue
        if normalize_name(text) not in MISSING_TOKENS or (is_na_a_label and text == "NA"):
            indices_by_key.setdefault(normalize_label(text), []).append(index)
    return indices_by_key


def _sort_levels(
    spellings_by_key: dict[str, str], metadata: ColumnMetadata, normalize_label: LabelNormalizer
) -> list[str]:
    """Sort the keys in the order of the declared value labels, followed by undeclared keys."""
    declared_ranks = {
        normalize_label(format_label(label)): rank
        for rank, label in enumerate(metadata.value_labels.values())
    }
    keys = sort_label_keys(spellings_by_key)
    keys.sort(key=lambda key: declared_ranks.get(key, len(declared_ranks)))
    return keys


def match_conditions(
    table: Table, conditions: Iterable[tuple[str, str]], normalize_label: LabelNormalizer
) -> NDArray[np.bool_] | None:
    """Return a mask of the rows that meet the (column, value) `conditions`, or None if none given.

    Conditions on one column are combined with OR, and different columns with AND.
    """
    masks: dict[int, NDArray[np.bool_]] = {}
    for name, value in conditions:
        column = read_categorical(table, name, normalize_label, [value])
        column_index = table.get_column_index(name)
        code = column.find_code(value)
        if code is None:
            code = _UNMATCHED_CODE
        masks[column_index] = masks.get(column_index, np.False_) | np.equal(column.codes, code)
    return np.logical_and.reduce(list(masks.values())) if masks else None


def read_identifiers(table: Table, name: str) -> NDArray[np.int32]:
    """Encode column `name` as codes that do not depend on row order, with -1 for missing."""
    value_indices, dictionary = encode_distinct_values(table, name)
    identifiers = normalize_identifiers(dictionary)
    ranks = to_numpy(pc.rank(identifiers, tiebreaker="dense"), 0, np.int32) - 1
    ranks[to_numpy(identifiers.is_null(), True)] = -1
    # The extra last entry maps the index of a null, -1, to the code -1.
    codes_by_index: NDArray[np.int32] = np.append(ranks, np.int32(-1))
    return codes_by_index[value_indices]


@dataclass(frozen=True)
class OutcomeColumn:
    """A binary outcome."""

    column_name: str
    labels: NDArray[np.bool_]
    """Whether each row had the event."""
    is_labeled: NDArray[np.bool_]
    """Whether each row's outcome is known."""
    event_label: str
    non_event_label: str


def read_outcome(
    table: Table, name: str, event: str | None, blank_outcome: str | None = None
) -> OutcomeColumn:
    """Read column `name` as a binary outcome, without guessing which label is the event.

    `event` may be None if the labels are unambiguous, such as 0 and 1. `blank_outcome` is the
    class of the empty cells, which are unknown unless it is "event" or "non-event".
    """
    column = _read_outcome_levels(table, name)
    is_blank = column.codes < 0
    is_blank_labeled = blank_outcome in ("event", "non-event")
    is_blank_event = blank_outcome == "event"
    if len(column.levels) == 1:
        summary = f"Column {quote_text(name)} has only one class, {quote_text(column.levels[0])}"
        if not is_blank.any():
            raise InputError(
                f"{summary}. A verdict cannot be based on presence-only data. Provide rows both "
                "with and without the event."
            )
        if not is_blank_labeled:
            blank_count = count_rows(is_blank, table.frequencies)
            raise InputError(
                f"{summary}, and {pluralize(blank_count, 'empty cell')}. If an empty cell means "
                f"that the event did not occur, add {format_option('blank_outcome', 'non-event')}."
            )
        return _build_single_label_outcome(name, column, event, is_blank_event=is_blank_event)
    event_code = _find_event_code(name, column, event)
    return OutcomeColumn(
        column_name=name,
        labels=(column.codes == event_code) | (is_blank & is_blank_event),
        is_labeled=~is_blank | is_blank_labeled,
        event_label=column.levels[event_code],
        non_event_label=column.levels[1 - event_code],
    )


def _read_outcome_levels(table: Table, name: str) -> CategoricalColumn:
    """Encode column `name`, and raise unless it has one or two levels."""
    # Fail before normalizing every distinct value of, say, a column of probabilities.
    first_values = table.get_column(name)[:_OUTCOME_SAMPLE_ROW_COUNT].to_pylist()
    if len(set(map(str, first_values))) > _MAX_OUTCOME_SPELLING_COUNT:
        raise InputError(
            f"Column {quote_text(name)} has over {_MAX_OUTCOME_SPELLING_COUNT} distinct values; an "
            f"outcome must have two. Set {format_option('outcome')} to the column of observed "
            "outcomes."
        )
    column = read_categorical(table, name, normalize_outcome_label)
    if not column.levels:
        raise InputError(
            f"Column {quote_text(name)} has no values. Select the column of observed outcomes."
        )
    if len(column.levels) > 2:  # Files of one dataset may mix 1 and TRUE.
        column = read_categorical(table, name, normalize_boolean_label)
    if len(column.levels) > 2:
        raise _build_third_label_error(table, name, column)
    return column


def _build_third_label_error(table: Table, name: str, column: CategoricalColumn) -> InputError:
    """Build the error for the first row whose label is not one of the two most frequent."""
    row_counts = np.bincount(column.codes + 1, table.frequencies)[1:]
    frequent_codes, rare_codes = np.split(np.argsort(-row_counts, kind="stable"), [2])
    row_index = int(np.isin(column.codes, rare_codes).argmax())
    rare_code = column.codes[row_index]
    return InputError(
        f"Column {quote_text(name)} has a third label, {quote_text(column.levels[rare_code])}, in "
        f"{pluralize(int(row_counts[rare_code]), 'row')} (first on "
        f"{table.locate_cell(name, row_index)}), in addition to "
        f"{format_list(column.levels[code] for code in frequent_codes)}. An outcome must have two "
        "labels. Correct those rows, or leave the cell empty if the outcome is unknown."
    )


def _find_event_code(name: str, column: CategoricalColumn, event: str | None) -> int:
    """Return the code of the event in a `column` with two levels."""
    keys = [column.normalize_label(level) for level in column.levels]
    boolean_pair = next((pair for pair in BOOLEAN_LABEL_PAIRS if set(pair) == set(keys)), None)
    if event is None:
        if boolean_pair is not None:
            return keys.index(boolean_pair[1])
        if set(column.codes_by_stored_value) != {"0", "1"}:
            raise InputError(
                f"Column {quote_text(name)} has the labels {format_list(column.levels)}. Set "
                f"{format_option('event')} to the label of the event, for example "
                f"{format_option('event', column.levels[1])}."
            )
        event = "1"  # The levels are value labels on 0 and 1.

    code = column.find_code(event)
    event_key = normalize_outcome_label(event) if code is None else keys[code]
    if event_key in keys:
        return keys.index(event_key)
    # Accept a synonym, such as "yes" for a column of TRUE and FALSE.
    is_true = parse_boolean_label(event_key)
    if boolean_pair is not None and is_true is not None:
        non_event_key, event_key = boolean_pair
        return keys.index(event_key if is_true else non_event_key)
    hint = format_suggestion(str(event), column.levels) or " Specify one of them."
    raise InputError(
        f"{format_option('event')} {quote_text(event)} is not in column {quote_text(name)}, whose "
        f"labels are {format_list(column.levels)}.{hint}"
    )


def _build_single_label_outcome(
    name: str, column: CategoricalColumn, event: str | None, *, is_blank_event: bool
) -> OutcomeColumn:
    """Build the outcome of a `column` that has a label for one class and blanks for the other."""
    (label,) = column.levels
    key = normalize_outcome_label(label)
    if event is None:
        is_label_event = parse_boolean_label(key)
    else:
        is_label_event = normalize_outcome_label(event) == key
    if is_label_event == is_blank_event:
        blank_option = format_option("blank_outcome", "event" if is_blank_event else "non-event")
        raise InputError(
            f"With {blank_option}, {quote_text(label)} and the empty cells of column "
            f"{quote_text(name)} would all be one class. Check {format_option('blank_outcome')} "
            f"and {format_option('event')}."
        )
    return OutcomeColumn(
        column_name=name,
        labels=(column.codes < 0) == is_blank_event,
        is_labeled=np.ones(len(column.codes), np.bool_),
        event_label="" if is_blank_event else label,
        non_event_label=label if is_blank_event else "",
    )
