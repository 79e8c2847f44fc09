"""Sums over coarse tiles of a raster, from which its overview image and its areas are computed."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from costcut.stats.arrays import BoolArray, FloatArray

_MAX_TILES_PER_SIDE = 600
_MEASURES = (
    "data",  # Pixels with data.
    "scored",  # Pixels with a score.
    "act",  # Pixels to act on.
    "act_depends",  # Pixels to act on that would be skipped at the low cost ratio.
    "skip_depends",  # Pixels to skip that would be acted on at the high cost ratio.
    "events",  # Expected events.
    "events_acted",  # Expected events in the pixels to act on.
)


@dataclass(frozen=True)
class TileTotals:
    """Running sums of each measure over square tiles."""

    raster_shape: tuple[int, int]
    """Height and width, in pixels."""

    @property
    def tile_size(self) -> int:
        """The side of a tile, in pixels."""
        return ceil(max(self.raster_shape) / _MAX_TILES_PER_SIDE)

    @cached_property
    def sums(self) -> dict[str, FloatArray]:
        """The sums of each measure, with shape (tile rows, tile columns)."""
        shape = [ceil(pixel_count / self.tile_size) for pixel_count in self.raster_shape]
        return {measure: np.zeros(shape) for measure in _MEASURES}

    def compute_centers(self, axis: int) -> FloatArray:
        """Return the pixel coordinate of each tile's center along `axis`."""
        pixel_count = self.raster_shape[axis]
        starts = np.arange(0, pixel_count, self.tile_size)
        stops = np.minimum(starts + self.tile_size, pixel_count)
        return np.asarray((starts + stops) / 2)

    def add_block(self, measure: str, row_start: int, values: FloatArray | BoolArray) -> None:
        """Add `values`, the flattened full-width rows from `row_start`, to `measure`."""
        tile_size = self.tile_size
        width = self.raster_shape[1]
        # Summing uint8 is several times faster than summing booleans.
        numeric_values = values.view(np.uint8) if values.dtype == np.bool_ else values
        block = numeric_values.reshape(-1, width)
        can_overflow = block.dtype.kind != "f" and tile_size > np.iinfo(np.uint8).max
        sum_dtype = np.uint32 if can_overflow else block.dtype

        column_starts = np.arange(0, width, tile_size)
        first_tile_row = row_start // tile_size
        last_tile_row = (row_start + len(block) - 1) // tile_size
        for tile_row in range(first_tile_row, last_tile_row + 1):
            start = max(tile_row * tile_size - row_start, 0)
            stop = (tile_row + 1) * tile_size - row_start
            column_sums: NDArray[Any] = block[start:stop].sum(axis=0, dtype=sum_dtype)
            tile_sums = np.add.reduceat(column_sums, column_starts, dtype=np.float64)
            self.sums[measure][tile_row] += tile_sums
