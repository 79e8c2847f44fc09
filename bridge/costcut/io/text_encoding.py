"""Decoding of text files to UTF-8."""

import codecs
from contextlib import suppress

import pyarrow as pa
lazy import webencodings

from costcut.io.arrow_arrays import copy_to_arrow_buffer, wrap_buffer_as_array
from costcut.io.table import DECODE_ERROR_MARKER

_UTF8_BOM_LENGTH = len(codecs.BOM_UTF8)


def has_utf8_bom(data: pa.Buffer) -> bool:
    """Return whether `data` starts with the UTF-8 byte-order mark."""
    return data[:_UTF8_BOM_LENGTH].to_pybytes() == codecs.BOM_UTF8


def decode_to_utf8(data: pa.Buffer, encoding: str | None) -> tuple[pa.Buffer, frozenset[str]]:
    """Return `data` as UTF-8, and the error markers that replace any undecodable bytes.

    A byte-order mark takes precedence over `encoding`.
    """
    has_bom = has_utf8_bom(data)
    if encoding is None or has_bom:
        # The cast validates UTF-8 in place, so most files need no copy.
        with suppress(pa.ArrowInvalid):
            wrap_buffer_as_array(data).cast(pa.large_string())
            offset = _UTF8_BOM_LENGTH if has_bom else 0
            return data[offset:], frozenset()
    codec = codecs.lookup(encoding or "utf-8")
    text, _ = webencodings.decode(bytes(data), webencodings.Encoding(codec.name, codec))
    error_markers = [DECODE_ERROR_MARKER] if DECODE_ERROR_MARKER in text else []
    return copy_to_arrow_buffer(text.encode()), frozenset(error_markers)
