"""Samples of a large table that do not depend on the worker or the order that reads its batches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from costcut.io.arrow_arrays import ChunkedArray, to_byte_array, to_numpy
from costcut.io.column_names import (
    ROW_NAMES_PATTERN,
    find_column_indices,
    is_identifier_name,
    normalize_name,
)
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table, is_text_column
from costcut.stats.arrays import IntArray, sample_systematically
lazy from costcut.io.in_memory import concatenate_columns

SAMPLE_ROW_COUNT = 300_000
"""The approximate upper bound on the size of a sample."""

# In this many leading rows, a key column must average fewer than _MAX_ROWS_PER_KEY rows per value.
_HEAD_ROW_COUNT = 100_000
_MAX_ROWS_PER_KEY = 10
# A frequent key could select a whole batch, so the sample is capped relative to its expected size.
_KEY_SAMPLE_CAP_FACTOR = 10
_KEY_SAMPLE_CAP_MARGIN = 100

# Fibonacci hashing: the multiplier is 2**64 divided by the golden ratio.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HASH_VALUE_COUNT = 2**64
_WORD_BYTE_COUNT = 8
_BITS_PER_BYTE = 8


@dataclass(frozen=True)
class RowSampler:
    """A sampler of the rows of each batch, at random or by the hash of a key."""

    stride: int
    """The inverse of the sampling rate, a power of two."""
    key_column: str | None = None
    """A column that appears to identify subjects."""

    @classmethod
    def from_first_batch(
        cls,
        estimated_row_count: int,
        first_batch: Table,
        options: ReadOptions,
        score_columns: Sequence[str],
    ) -> RowSampler:
        """Choose the stride, and a key column unless repeated rows are expected."""
        stride = 1 << (estimated_row_count // SAMPLE_ROW_COUNT).bit_length()
        if options.roles.keep_duplicates or options.roles.frequency_column:
            return cls(stride)
        head = first_batch.take_first_rows(_HEAD_ROW_COUNT)
        return cls(stride, _select_key_column(head, options, score_columns))

    def sample_randomly(self, batch: Table, seed: tuple[int, ...]) -> Table:
        """Draw one of every `stride` consecutive rows, or sample in proportion to frequencies."""
        if batch.frequencies is not None:
            row_indices = sample_systematically(len(batch), batch.frequencies, SAMPLE_ROW_COUNT)
            return _copy_rows(batch, row_indices)
        rng = np.random.default_rng(seed)
        starts = np.arange(0, len(batch), self.stride)
        row_indices = starts + rng.integers(min(self.stride, len(batch)), size=len(starts))
        return _copy_rows(batch, row_indices[row_indices < len(batch)])

    def sample_by_key(self, batch: Table) -> Table:
        """Take all rows of a pseudorandom subset of keys, which preserves repeated subjects."""
        assert self.key_column is not None
        min_hash = _HASH_VALUE_COUNT - _HASH_VALUE_COUNT // self.stride
        row_indices = np.flatnonzero(_hash_column(batch, self.key_column) >= min_hash)
        max_row_count = _KEY_SAMPLE_CAP_FACTOR * len(batch) // self.stride + _KEY_SAMPLE_CAP_MARGIN
        return _copy_rows(batch, row_indices[:max_row_count])


def list_extra_columns(table: Table, options: ReadOptions) -> list[str]:
    """Return the unambiguous names of the columns that were read but are not required."""
    names = (table.column_names[index] for index in table.columns)
    return [
        name
        for name in names
        if not options.requires_column(name)
        and len(find_column_indices(table.column_names, name)) == 1
    ]


def concatenate_batches(batches: list[Table]) -> Table:
    """Concatenate batches of one file, omitting any whose columns differ from the first batch's."""
    first_batch = batches[0]

    def has_same_columns(batch: Table) -> bool:
        return all(
            index < len(batch.column_names)
            and batch.column_names[index] == first_batch.column_names[index]
            for index in first_batch.columns
        )

    matching_batches = list(filter(has_same_columns, batches))
    columns = {
        index: concatenate_columns([batch.columns[index] for batch in matching_batches])
        for index in first_batch.columns
    }
    error_markers = frozenset(marker for batch in batches for marker in batch.error_markers)
    return replace(first_batch, columns=columns, error_markers=error_markers)


def _select_key_column(
    head: Table, options: ReadOptions, score_columns: Sequence[str]
) -> str | None:
    """Return the coarsest identifier, or else the first score, that has many distinct values."""
    id_columns = [name for name in list_extra_columns(head, options) if _is_key_candidate(name)]
    distinct_counts = {
        name: len(np.unique(_hash_column(head, name))) for name in (*id_columns, *score_columns)
    }
    id_columns.sort(key=lambda name: distinct_counts[name])
    for name in (*id_columns, *score_columns):
        if _MAX_ROWS_PER_KEY * distinct_counts[name] > len(head):
            return name
    return None


def _is_key_candidate(name: str) -> bool:
    return is_identifier_name(name) or bool(ROW_NAMES_PATTERN.fullmatch(normalize_name(name)))


def _copy_rows(batch: Table, row_indices: IntArray) -> Table:
    """Copy rows without their locators, whose closures would keep `batch` in memory."""
    return replace(
        batch.take_rows(row_indices),
        locate_row=_format_unknown_location,
        column_locators={},
        frequencies=None,
        is_last_batch=False,
    )


def _format_unknown_location(_row_index: int) -> str:
    return "a row"


def _hash_column(table: Table, name: str) -> NDArray[np.uint64]:
    """Hash each value of column `name`. The result is empty unless it is numeric or text."""
    if not table.has_column(name):
        return np.zeros(0, np.uint64)
    column = table.columns[table.get_column_index(name)]
    if is_text_column(column):
        words = _pack_string_suffixes(column)
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        words = to_numpy(column, 0, np.float64).view(np.uint64)
    else:
        return np.zeros(0, np.uint64)
    return np.asarray(words * _HASH_MULTIPLIER)


def _pack_string_suffixes(column: ChunkedArray) -> NDArray[np.uint64]:
    """Pack the last eight bytes of each string in `column` into one integer."""
    _, offset_buffer, data_buffer = column.cast(pa.large_string()).combine_chunks().buffers()
    offset_byte_count = _WORD_BYTE_COUNT * (len(column) + 1)
    offsets = to_byte_array(offset_buffer)[:offset_byte_count].view(np.int64)
    padded_data = np.concatenate([np.zeros(_WORD_BYTE_COUNT, np.uint8), to_byte_array(data_buffer)])
    # Element i of this overlapping view consists of the eight bytes before offset i of the data.
    window_count = len(padded_data) - _WORD_BYTE_COUNT + 1
    windows = np.ndarray(window_count, "<u8", padded_data, strides=(1,))
    # Shift out the bytes that belong to preceding strings.
    shifts = _BITS_PER_BYTE * (_WORD_BYTE_COUNT - np.diff(offsets).clip(1, _WORD_BYTE_COUNT))
    words: NDArray[np.uint64] = windows[offsets[1:]] >> shifts.view(np.uint64)
    return words.byteswap()
