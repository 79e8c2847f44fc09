"""Normalization of join keys, and checks for identifiers that were altered by an export."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from costcut.base.errors import InputError, quote_text
from costcut.io.arrow_arrays import (
    ChunkedArray,
    compute_byte_lengths,
    find_distinct_bytes,
    from_numpy,
    to_numpy,
    try_cast_to_integer,
)
from costcut.io.identifier_normalization import (
    has_leading_zeros,
    normalize_identifiers,
    normalize_identifiers_loose,
)
from costcut.io.number_parsing import match_pattern
from costcut.io.table import Table, is_text_column
from costcut.stats.arrays import BoolArray

_PRECISION_LOSS_HINT = "Their last digits are lost. Export the identifiers again, as text."
_SCIENTIFIC_NOTATION_PATTERN = r"^\d[.,]\d+[Ee]\+\d+$"
_MAX_EXACT_FLOAT32_INTEGER = 2**24
_MAX_EXACT_FLOAT64_INTEGER = 2**53
_SPREADSHEET_DIGIT_COUNT = 15
_PRECHECK_ROW_COUNT = 100
_NEAR_MATCH_SAMPLE_SIZE = 100_000
_MIN_NEAR_MATCH_COUNT = 3
_MIN_NEAR_MATCH_PROPORTION = 0.2

type JoinKeyPair = tuple[ChunkedArray, ChunkedArray]
"""One identifier column of the left table and of the right table."""


@dataclass(frozen=True)
class _TextKey:
    """One table's identifiers, under both normalizations."""

    source_name: str
    exact: ChunkedArray
    loose: ChunkedArray
    is_zero_padded: bool


def normalize_join_keys(left: Table, right: Table, left_name: str, right_name: str) -> JoinKeyPair:
    """Normalize an identifier column of each table, so that equivalent identifiers are equal.

    Letter case and leading zeros are ignored, unless that would merge identifiers of one table.
    """
    left_integers = _try_read_integer_key(left, left_name)
    right_integers = _try_read_integer_key(right, right_name)
    if left_integers is not None and right_integers is not None:
        return left_integers, right_integers

    left_text = normalize_identifiers(try_cast_to_integer(left.get_column(left_name)))
    right_text = normalize_identifiers(try_cast_to_integer(right.get_column(right_name)))
    distinct_bytes = find_distinct_bytes(left_text) + find_distinct_bytes(right_text)
    if "+" in distinct_bytes:
        _check_scientific_notation(left, left_name, left_text)
        _check_scientific_notation(right, right_name, right_text)
    is_left_padded = _is_zero_padded(left_text)
    is_right_padded = _is_zero_padded(right_text)
    is_single_case = distinct_bytes in (distinct_bytes.lower(), distinct_bytes.upper())
    if distinct_bytes.isascii() and is_single_case and not (is_left_padded or is_right_padded):
        return left_text, right_text  # Loose normalization would not change any match.

    left_loose = normalize_identifiers_loose(left_text)
    right_loose = normalize_identifiers_loose(right_text)
    return _choose_normalization(
        _TextKey(left.source_name, left_text, left_loose, is_left_padded),
        _TextKey(right.source_name, right_text, right_loose, is_right_padded),
    )


def _is_zero_padded(text: ChunkedArray) -> bool:
    return bool(pc.any(has_leading_zeros(text)).as_py())


def _try_read_integer_key(table: Table, name: str) -> ChunkedArray | None:
    """Return column `name` as int64, or None if that could alter or merge identifiers."""
    column = table.get_column(name)
    if pa.types.is_floating(column.type):
        is_float32 = column.type == pa.float32()
        max_exact = _MAX_EXACT_FLOAT32_INTEGER if is_float32 else _MAX_EXACT_FLOAT64_INTEGER
        table.reject_invalid_values(
            name,
            np.abs(to_numpy(column, 0)) > max_exact,
            "too long to be exact in floating point",
            _PRECISION_LOSS_HINT,
        )
    elif is_text_column(column):
        column = column.cast(pa.string())
        # The first rows usually suffice to rule out integers.
        for text in (column[:_PRECHECK_ROW_COUNT], column):
            if not pc.all(pc.ascii_is_decimal(text)).as_py():
                return None
        lengths = pc.min_max(compute_byte_lengths(column))
        if lengths["min"] != lengths["max"] and _is_zero_padded(column):
            return None
    elif not pa.types.is_integer(column.type):
        return None
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return None


def _check_scientific_notation(table: Table, name: str, text: ChunkedArray) -> None:
    """Raise if a spreadsheet has rounded an identifier to a form such as 1.23457E+15."""
    is_rounded = match_pattern(text, _SCIENTIFIC_NOTATION_PATTERN)
    table.reject_invalid_values(
        name, is_rounded, "that a spreadsheet has rounded", _PRECISION_LOSS_HINT
    )


def _choose_normalization(left: _TextKey, right: _TextKey) -> JoinKeyPair:
    """Return the loose keys, or the exact keys if the loose ones collide within a table."""
    has_any_collisions = False
    for key, other_key in ((left, right), (right, left)):
        if pc.count_distinct(key.exact) == pc.count_distinct(key.loose):
            continue
        has_any_collisions = True
        # Distinguishing "007" from "7" is safe only if the other table has kept its zeros.
        if key.is_zero_padded and not other_key.is_zero_padded:
            _check_ambiguous_padding(key, other_key)
    if has_any_collisions:
        return left.exact, right.exact
    return left.loose, right.loose


def _check_ambiguous_padding(padded: _TextKey, unpadded: _TextKey) -> None:
    """Raise if an `unpadded` identifier could match several distinct `padded` ones."""
    key_table = pa.table({"exact": padded.exact, "loose": padded.loose})
    groups = key_table.group_by("loose").aggregate([("exact", "distinct")])
    one = from_numpy(np.ones(1, np.int32))[0]  # Converting a Python scalar would import pandas.
    has_collision = pc.greater(pc.list_value_length(groups["exact_distinct"]), one)
    is_referenced = pc.is_in(groups["loose"], unpadded.loose.combine_chunks())
    ambiguous_groups = groups.filter(pc.and_(has_collision, is_referenced))
    if not len(ambiguous_groups):
        return
    (group,) = ambiguous_groups[:1].to_pylist()
    first, second = sorted(group["exact_distinct"])[:2]
    raise InputError(
        f"{padded.source_name} has both {quote_text(first)} and {quote_text(second)} as "
        f"identifiers, and {unpadded.source_name} has only {quote_text(group['loose'])}, which "
        "could match either. Export its identifiers as text."
    )


def check_near_matching_keys(
    left: Table, right: Table, keys: JoinKeyPair, unmatched_masks: tuple[BoolArray, BoolArray]
) -> None:
    """Raise if many unmatched identifiers differ between the tables only in formatting."""
    left_key, right_key = keys
    if not is_text_column(left_key):
        max_identifier = pc.max(left_key).as_py() or 0
        if max_identifier < 10**_SPREADSHEET_DIGIT_COUNT:
            return
    is_left_unmatched, is_right_unmatched = unmatched_masks
    left_ids = _sample_identifiers(left_key, is_left_unmatched)
    right_ids = _sample_identifiers(right_key, is_right_unmatched)
    _check_altered_identifiers(left.source_name, left_ids, right.source_name, right_ids)
    _check_altered_identifiers(right.source_name, right_ids, left.source_name, left_ids)


def _sample_identifiers(key: ChunkedArray, row_mask: BoolArray) -> set[str]:
    row_indices = np.flatnonzero(row_mask)[:_NEAR_MATCH_SAMPLE_SIZE]
    text = key.take(from_numpy(row_indices)).drop_null().cast(pa.string())
    return set(map(str, text.to_pylist()))


def _check_altered_identifiers(
    original_source: str, original_ids: set[str], altered_source: str, altered_ids: set[str]
) -> None:
    """Raise if many `altered_ids` are lossy variants of `original_ids`."""
    is_rounded = all(
        identifier.endswith("0")
        for identifier in altered_ids
        if len(identifier) > _SPREADSHEET_DIGIT_COUNT and identifier.isdecimal()
    )
    originals_by_variant = {
        variant: identifier
        for identifier in original_ids
        for variant in _list_lossy_variants(identifier, is_rounded=is_rounded)
        if variant in altered_ids
    }
    unmatched_count = min(len(original_ids), len(altered_ids))
    min_count = max(_MIN_NEAR_MATCH_COUNT, _MIN_NEAR_MATCH_PROPORTION * unmatched_count)
    if len(originals_by_variant) >= min_count:
        example = min(originals_by_variant)
        raise InputError(
            f"{len(originals_by_variant):,} identifiers nearly match: {original_source} has "
            f"{quote_text(originals_by_variant[example])} where {altered_source} has "
            f"{quote_text(example)}. Export them in the same format, as text."
        )


def _list_lossy_variants(identifier: str, *, is_rounded: bool) -> set[str]:
    """List `identifier` without punctuation, without a prefix, and as a spreadsheet rounds it."""
    alphanumeric = re.sub(r"[\W_]", "", identifier)
    variants = {alphanumeric, re.sub(r"^\D*0*", "", alphanumeric)}
    if is_rounded and identifier.isdecimal():
        variants.add(identifier[:_SPREADSHEET_DIGIT_COUNT].ljust(len(identifier), "0"))
    return variants - {identifier}
