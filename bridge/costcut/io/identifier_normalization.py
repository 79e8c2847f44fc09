"""Normalization of identifier columns.

A column may have millions of distinct identifiers, so unlike labels they are processed in Arrow.
"""

import re

import pyarrow as pa
lazy import pyarrow.compute as pc

from costcut.io.arrow_arrays import ArrowColumn, find_distinct_bytes
from costcut.io.label_normalization import REGION_CODE_PATTERN, format_label
from costcut.io.table import MISSING_TOKEN_PATTERN, MISSING_TOKENS


def normalize_identifiers(column: ArrowColumn) -> ArrowColumn:
    """Convert `column` to strings, with nulls for missing tokens.

    Strip whitespace, the ".0" of an integer, and the midnight time of a date. Each step is slow,
    so it runs only if a scan of the bytes shows that some value may need it.
    """
    if "binary" in str(column.type) or isinstance(column.type, pa.BaseExtensionType):
        column = pa.array(map(format_label, column.to_pylist()), pa.string())
    text = column.cast(pa.string())
    distinct_bytes = find_distinct_bytes(text)
    if not distinct_bytes.isascii():
        text = pc.utf8_normalize(text, "NFKC")
    if re.search("[^!-~]", distinct_bytes):
        text = pc.utf8_trim_whitespace(text)
    if re.search("[^!-~]|[.,:]", distinct_bytes):
        text = pc.replace_substring_regex(text, r"^(-?\d+)[.,]0$| 00:00:00(\.0+)?$", r"\1")
    min_length = pc.min(pc.binary_length(text)).as_py() or 0
    if min_length > max(map(len, MISSING_TOKENS)):
        return text
    is_missing = pc.match_substring_regex(text, MISSING_TOKEN_PATTERN)
    if pc.any(pc.match_substring_regex(text, REGION_CODE_PATTERN)).as_py():
        is_missing = pc.and_not(is_missing, pc.match_substring_regex(text, "^NA$"))
    return pc.if_else(is_missing, pa.nulls(1, text.type)[0], text)


def normalize_identifiers_loose(text: ArrowColumn) -> ArrowColumn:
    """Convert `text` to lowercase, and strip the leading zeros of numeric identifiers."""
    if pc.any(has_leading_zeros(text)).as_py():
        text = pc.replace_substring_regex(text, r"^0+(\d+)$", r"\1")
    return pc.utf8_lower(text)


def has_leading_zeros(text: ArrowColumn) -> ArrowColumn:
    """Return a mask of the strings in `text` that are zero-padded integers."""
    starts_with_zero = pc.starts_with(text, "0")
    if not pc.any(starts_with_zero).as_py():
        return starts_with_zero  # All false, without the cost of a regular expression.
    return pc.match_substring_regex(text, r"^0\d+$")
