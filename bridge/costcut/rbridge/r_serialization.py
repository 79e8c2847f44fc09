"""Doubles, strings and lists in R's native serialization format, which R reads and writes fastest.

The format is specified in "R Internals", section 1.8. This is version 2, in native byte order.
"""

import io
import struct
from array import array
from collections.abc import Collection, Iterator
from typing import Any

# Type codes, under their names in R's sources.
_SYMSXP = 1
_LISTSXP = 2
_CHARSXP = 9
_LGLSXP = 10
_REALSXP = 14
_STRSXP = 16
_VECSXP = 19
_NILVALUE_SXP = 254

_TYPE_MASK = 0xFF
_HAS_ATTRIBUTES = 1 << 9
_HAS_TAG = 1 << 10
_IS_UTF8 = 8 << 12
_NA_STRING_LENGTH = -1

_INT = struct.Struct("=i")
_INT_PAIR = struct.Struct("=2i")
_DOUBLE = struct.Struct("=d")
# The format's version, the writer's R version (4.2.0), and the oldest that can read it (2.3.0).
_HEADER = b"B\n" + struct.pack("=3i", 2, 0x040200, 0x020300)


def serialize_value(value: object) -> Iterator[bytes]:
    """Yield the serialization of `value` in chunks.

    A dict becomes a named list. An array becomes a character vector if its dtype is object, and a
    double vector otherwise.
    """
    yield _HEADER
    yield from _serialize_item(value)


def _serialize_item(value: Any) -> Iterator[bytes]:
    if value is None:
        yield _INT.pack(_NILVALUE_SXP)
    elif isinstance(value, bool):
        yield _INT_PAIR.pack(_LGLSXP, 1) + _INT.pack(value)
    elif isinstance(value, int | float):
        yield _INT_PAIR.pack(_REALSXP, 1) + _DOUBLE.pack(value)
    elif isinstance(value, str):
        yield _serialize_strings([value])
    elif isinstance(value, dict):
        yield from _serialize_list(value.values(), names=value.keys())
    elif isinstance(value, list | tuple):
        yield from _serialize_list(value)
    elif value.dtype == object:
        yield _serialize_strings(value)
    else:
        yield _INT_PAIR.pack(_REALSXP, value.size)
        yield value.astype("float64", copy=False).tobytes()


def _serialize_list(items: Collection[object], names: Collection[str] = ()) -> Iterator[bytes]:
    flags = _VECSXP | _HAS_ATTRIBUTES if names else _VECSXP
    yield _INT_PAIR.pack(flags, len(items))
    for item in items:
        yield from _serialize_item(item)
    if names:
        # Attributes are a pairlist of tagged values that ends with NULL.
        tag = _INT_PAIR.pack(_LISTSXP | _HAS_TAG, _SYMSXP) + _serialize_string("names")
        yield tag + _serialize_strings(names) + _INT.pack(_NILVALUE_SXP)


def _serialize_strings(strings: Collection[str | None]) -> bytes:
    return _INT_PAIR.pack(_STRSXP, len(strings)) + b"".join(map(_serialize_string, strings))


def _serialize_string(string: str | None) -> bytes:
    """Serialize one element of a character vector, without the NULs that R cannot store."""
    if string is None:
        return _INT_PAIR.pack(_CHARSXP, _NA_STRING_LENGTH)
    encoded = string.encode(errors="surrogateescape").replace(b"\0", b"")
    return _INT_PAIR.pack(_CHARSXP | _IS_UTF8, len(encoded)) + encoded


def deserialize_value(content: bytes) -> Any:
    """Parse a reply from R. A vector or list with unique, non-empty names becomes a dict."""
    stream = io.BytesIO(content)
    stream.seek(len(_HEADER))
    return _read_item(stream)


def _read_item(stream: io.BytesIO) -> Any:
    flags = _read_int(stream)
    type_code = flags & _TYPE_MASK
    if type_code == _NILVALUE_SXP:
        return None
    length = _read_int(stream)
    items: Collection[object]
    if type_code == _REALSXP:
        items = array("d", stream.read(_DOUBLE.size * length))
    elif type_code == _STRSXP:
        items = [_read_string(stream) for _ in range(length)]
    else:
        items = [_read_item(stream) for _ in range(length)]
    if not flags & _HAS_ATTRIBUTES:
        return items
    names = _read_names(stream)
    has_unique_names = names and all(names) and len(set(names)) == length
    return dict(zip(names, items, strict=True)) if has_unique_names else items


def _read_names(stream: io.BytesIO) -> list[str | None]:
    """Read a pairlist of attributes, which serve.R limits to `names`."""
    _read_int(stream)  # The pairlist's flags.
    # The tag is a symbol at its first occurrence, and a back-reference afterwards.
    if _read_int(stream) == _SYMSXP:
        _read_string(stream)
    names: list[str | None] = _read_item(stream)
    _read_item(stream)  # The terminating NULL.
    return names


def _read_string(stream: io.BytesIO) -> str | None:
    _, length = _INT_PAIR.unpack(stream.read(_INT_PAIR.size))
    return None if length == _NA_STRING_LENGTH else stream.read(length).decode(errors="replace")


def _read_int(stream: io.BytesIO) -> int:
    value: int = _INT.unpack(stream.read(_INT.size))[0]
    return value
