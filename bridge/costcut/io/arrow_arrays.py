"""Conversions between Arrow and numpy.

Arrow's own converters import pandas, which would take a third of the time of a short command.
"""

from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

type ArrowArray = pa.Array[Any]
type ChunkedArray = pa.ChunkedArray[Any]
type ArrowColumn = Any
"""An array, chunked or not, for Arrow functions whose stubs are narrower than the functions."""

_BYTE_VALUE_COUNT = 256


def to_numpy(column: ChunkedArray | ArrowArray, missing: Any, dtype: Any = None) -> NDArray[Any]:
    """Convert a numeric or Boolean `column` to a numpy array, with `missing` for nulls."""
    dtype = np.dtype(dtype or column.type.to_pandas_dtype())
    if not len(column):
        return np.empty(0, dtype)
    # Arrow packs Booleans into bits, which DLPack cannot share.
    storage_dtype = np.dtype(np.uint8) if dtype.kind == "b" else dtype
    column = column.cast(pa.from_numpy_dtype(storage_dtype), safe=False)
    if column.null_count:
        fill_value = from_numpy(np.array([missing], storage_dtype))[0]
        column = column.fill_null(fill_value)
    return np.asarray(np.from_dlpack(combine_chunks(column)).view(dtype))


def from_numpy(values: NDArray[Any], present: NDArray[np.bool_] | None = None) -> ArrowArray:
    """Convert numeric or Boolean `values` to an Arrow array, null where `present` is false."""
    data = np.packbits(values, bitorder="little") if values.dtype.kind == "b" else values
    validity_bitmap = None if present is None or present.all() else from_numpy(present).buffers()[1]
    buffers = [validity_bitmap, pa.py_buffer(np.ascontiguousarray(data).data)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_strings(*texts: str) -> ArrowArray:
    """Convert `texts` to an Arrow string array."""
    arrays = (wrap_buffer_as_array(copy_to_arrow_buffer(text.encode())) for text in texts)
    return pa.concat_arrays(arrays).cast(pa.string())


def to_byte_array(data: pa.Buffer | bytes | None) -> NDArray[np.uint8]:
    """View `data` as a numpy array of bytes."""
    return np.frombuffer(cast("bytes", data or b""), np.uint8)


def wrap_buffer_as_array(data: pa.Buffer) -> ArrowArray:
    """View `data` as a binary array of length 1, for use with Arrow's string functions."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64).data)
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, data])


def copy_to_arrow_buffer(content: bytes) -> pa.Buffer:
    """Copy `content` to memory that Arrow owns.

    The process aborts if an Arrow thread frees Python's memory during interpreter shutdown.
    """
    stream = pa.BufferOutputStream()
    stream.write(content)
    return stream.getvalue()


def combine_chunks(column: ChunkedArray | ArrowArray) -> ArrowArray:
    """Return `column` as one array. Unlike Arrow's method, do not copy a single chunk."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def get_categories(column: ChunkedArray) -> ArrowArray:
    """Return the categories of a dictionary-encoded `column` that has at least one chunk."""
    return cast("pa.DictionaryArray[Any, Any]", column.unify_dictionaries().chunk(0)).dictionary


def compute_byte_lengths(text: ArrowColumn) -> ArrowColumn:
    """Return the length in bytes of each string in `text`."""
    return pc.binary_length(text)


def find_distinct_bytes(text: ArrowColumn) -> str:
    """Return the distinct bytes of the strings in `text`, decoded as Latin-1.

    Whole buffers are scanned, so the result for a slice may be a superset.
    """
    # Marking two bytes at a time halves the number of writes.
    is_pair_seen = np.zeros(_BYTE_VALUE_COUNT**2, np.bool_)
    buffers = (chunk.buffers()[2] for chunk in getattr(text, "chunks", [text]))
    buffers_by_address = {buffer.address: buffer for buffer in buffers if buffer}
    for buffer in buffers_by_address.values():
        is_pair_seen[np.frombuffer(buffer, np.uint16, len(buffer) // 2)] = True
        # The last byte may be unpaired, so pair it with itself.
        last_byte = buffer[-1] % _BYTE_VALUE_COUNT
        is_pair_seen[last_byte * _BYTE_VALUE_COUNT + last_byte] = True
    pair_matrix = is_pair_seen.reshape(_BYTE_VALUE_COUNT, _BYTE_VALUE_COUNT)
    is_byte_seen = pair_matrix.any(0) | pair_matrix.any(1)
    return bytes(np.flatnonzero(is_byte_seen).tolist()).decode("latin-1")


def try_cast_to_integer(column: ArrowColumn) -> ArrowColumn:
    """Cast a float64 `column` to int64 if that is lossless, so no identifier prints as 1.2e+10."""
    try:
        return column.cast(pa.int64()) if column.type == pa.float64() else column
    except pa.ArrowInvalid:
        return column
