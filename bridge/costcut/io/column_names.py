"""Normalization and lookup of column names, and what a name suggests about its column."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

ROW_NAMES_ALIAS = "row.names"
"""The name that selects an unnamed first column, in which R writes row names."""
ROW_NAMES_PATTERN = re.compile(r"|unnamed: \d+|\.\.\.1|__index_level_\d+__|row\.?names?|\.row")
"""The normalized names that R and pandas give to a column of row names."""

_CACHE_SIZE = 1 << 16
_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_SPLIT_WORDS = ("split", "set", "partition", "cohort", "sample", "train", "test")
_IDENTIFIER_WORD_PATTERN = re.compile(
    r"(uu|gu|u)?ids?|key|(user|first|last|sur|full|row)?names?|row|index|case|subject|patient"
    r"|person|customer|client|account|e?mail|phone|mrn|ssn|no|nr|number|ref"
)


@lru_cache(maxsize=_CACHE_SIZE)
def strip_text(text: str) -> str:
    """Return `text` in Unicode form NFC, without null characters or surrounding whitespace."""
    return unicodedata.normalize("NFC", text).replace("\0", "").strip()


@lru_cache(maxsize=_CACHE_SIZE)
def normalize_name(text: str) -> str:
    """Return a name or label in Unicode form NFKC, case-folded, with whitespace collapsed."""
    folded_text = unicodedata.normalize("NFKC", strip_text(text)).casefold()
    return " ".join(folded_text.split())


def get_last_word(name: str) -> str:
    """Return the normalized last word of `name`, splitting at case changes and non-letters.

    >>> get_last_word("patientID"), get_last_word("row_ids"), get_last_word("Lipid")
    ('id', 'ids', 'lipid')
    """
    words = _WORD_PATTERN.findall(name)
    return normalize_name(words[-1]) if words else ""


def is_identifier_name(name: str) -> bool:
    """Return whether `name` suggests a column that identifies rows or subjects."""
    return bool(_IDENTIFIER_WORD_PATTERN.fullmatch(get_last_word(name)))


def is_split_column_name(name: str) -> bool:
    """Return whether `name` suggests a column that marks the training rows."""
    return get_last_word(name) in _SPLIT_WORDS


def find_column_indices(column_names: Sequence[str], name: str) -> list[int]:
    """Return the indices of the exact matches of `name`, or else of the normalized matches."""
    for normalize in (strip_text, normalize_name):
        target = normalize(name)
        indices = [
            index
            for index, column_name in enumerate(column_names)
            if normalize(column_name) == target
        ]
        if indices:
            return indices
    is_first_column_unnamed = len(column_names) > 0 and column_names[0] == ""
    if is_first_column_unnamed and normalize_name(name) == ROW_NAMES_ALIAS:
        return [0]
    return []
