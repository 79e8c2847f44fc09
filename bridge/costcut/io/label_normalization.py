"""Formatting, normalization and sorting of the labels of a categorical column.

A normalizer maps a label to its key. Labels with the same key are the same level.
"""

import re
import unicodedata
from collections.abc import Callable

from costcut.io.column_names import normalize_name, strip_text

type LabelNormalizer = Callable[[str], str]

# Among two-letter codes such as US and EU, NA is Namibia or North America, not a missing value.
# The pattern excludes NA and NO, which are no evidence of such codes.
REGION_CODE_PATTERN = "^([A-MO-Z][A-Z]|N[B-NP-Z])$"
# The keys of (non-event, event) for label pairs whose meaning is unambiguous.
BOOLEAN_LABEL_PAIRS = (
    ("0", "1"),
    ("false", "true"),
    ("f", "t"),
    ("no", "yes"),
    ("n", "y"),
    ("absent", "present"),
    ("absence", "presence"),
    ("falsch", "wahr"),
    ("faux", "vrai"),
    ("falso", "verdadero"),
)
_DIGITS_BY_BOOLEAN_KEY = {"false": "0", "true": "1", "no": "0", "yes": "1"}


def format_label(value: object) -> str:
    """Format a stored `value` as a label. None becomes the empty string."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, bytes):
        return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()
    return "" if value is None else strip_text(str(value))


def normalize_label_exact(text: str) -> str:
    """Strip whitespace, the ".0" of an integer, and the midnight time of a date."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", strip_text(text)).removesuffix(" 00:00:00")


def normalize_label_loose(text: str) -> str:
    """Apply `normalize_label_exact`, fold case, and strip a full stop after a final word."""
    return normalize_label_exact(re.sub(r"(?<=[^\W\d])\.$", "", normalize_name(text)))


def get_label_normalizer(match_case: bool) -> LabelNormalizer:
    """Return the exact normalizer if `match_case` is true, and otherwise the loose one."""
    return normalize_label_exact if match_case else normalize_label_loose


def normalize_label_unpadded(normalize_label: LabelNormalizer, text: str) -> str:
    """Apply `normalize_label`, and strip the leading zeros of a numeric code."""
    return re.sub(r"^0+(?=\d+$)", "", normalize_label(text))


def normalize_outcome_label(text: str) -> str:
    """Format a number canonically, and apply `normalize_label_loose` to any other text."""
    try:
        number = float(normalize_name(text).replace(",", "."))
    except ValueError:
        return normalize_label_loose(text)
    return f"{number + 0.0:.15g}"  # Adding 0.0 converts -0.0 to 0.0.


def normalize_boolean_label(text: str) -> str:
    """Apply `normalize_outcome_label`, and map false and no to "0", and true and yes to "1"."""
    key = normalize_outcome_label(text)
    return _DIGITS_BY_BOOLEAN_KEY.get(key, key)


def parse_boolean_label(key: str) -> bool | None:
    """Return whether a `key` such as "yes" or "0" denotes the event, or None if ambiguous."""
    for non_event_key, event_key in BOOLEAN_LABEL_PAIRS:
        if key in (non_event_key, event_key):
            return key == event_key
    return None


def sort_label_keys(labels: dict[str, str]) -> list[str]:
    """Sort the keys of `labels` by their label.

    Numbers sort numerically. Text sorts as in R: punctuation, digits, then letters of either case.
    """
    if all(re.fullmatch(r"-?\d+(\.\d+)?", label) for label in labels.values()):
        return sorted(labels, key=lambda key: (float(labels[key]), key))

    def compute_collation_key(key: str) -> tuple[list[tuple[bool, str]], str]:
        decomposed = unicodedata.normalize("NFD", labels[key].casefold())
        primary_key = [
            (character.isalnum(), character)
            for character in decomposed
            if not unicodedata.combining(character)
        ]
        return primary_key, key.swapcase()

    return sorted(labels, key=compute_collation_key)
