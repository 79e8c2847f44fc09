"""Spatial blocks of rows with coordinates, and a coarse grid of a rule's confusion counts."""

import math
from dataclasses import dataclass, replace

import numpy as np

from costcut.base.errors import InputError
from costcut.base.interface import format_option
from costcut.config.design_settings import DesignSettings
from costcut.schema.design_records import SpatialSummary
from costcut.stats.arrays import BoolArray, FloatArray, IntArray, divide_or_zero
from costcut.stats.samples.cutoff_rounding import round_to_nice_number
from costcut.stats.samples.scored_sample import FOLD_COUNT
lazy from costcut.geo.points import Points
lazy from costcut.stats.adjustment.block_size import (
    assign_blocks,
    estimate_block_size,
    is_spatial_inlier,
)
lazy from costcut.stats.calibration.isotonic_rates import estimate_isotonic_rates

_METERS_PER_KM = 1000
_MAX_BLOCK_SIZE_DEGREES = 90
# Relative to the extent of the points. It bounds the number of blocks along an axis.
_MIN_RELATIVE_BLOCK_SIZE = 1e-9
# The block size is estimated from at most this many rows.
_MAX_SAMPLE_ROW_COUNT = 200_000

# The summary grid has about this many cells along its longer side.
_GRID_CELLS_PER_SIDE = 8
_MIN_CELL_SIZE_KM = 1.0
_MIN_UNITLESS_CELL_SIZE = 1e-9
_CELL_SIZE_MANTISSAS = (1, 1.5, 2, 3, 5, 7.5)


@dataclass(frozen=True)
class SpatialBlocks:
    """The assignment of rows to square blocks, which serve as independent clusters."""

    planar_coordinates: FloatArray
    """Shape (rows, 2), with NaN for a row without coordinates."""
    meters_per_unit: float | None
    """The length of one unit of `planar_coordinates`, if known."""
    block_size: float
    """The side length of a block, in the unit of `planar_coordinates`."""
    block_ids: IntArray
    """Each row's block, or -1 if its cluster is missing.

    A row without coordinates forms a separate block, with any such rows of its cluster.
    """
    crs: str | None

    @classmethod
    def from_points(
        cls,
        points: Points,
        design: DesignSettings,
        residuals: FloatArray,
        cluster_ids: IntArray | None,
    ) -> SpatialBlocks:
        """Assign each row to the block that contains it, or the centroid of its cluster.

        Unless it is specified, the block size is estimated from the autocorrelation of
        `residuals`, which are NaN where unknown.
        """
        coordinates = points.planar_coordinates
        is_located = ~np.isnan(coordinates).any(axis=1)
        if cluster_ids is not None:
            is_located &= cluster_ids >= 0
        labeled_indices = np.flatnonzero(is_located & ~np.isnan(residuals))
        if not labeled_indices.size:
            raise InputError(
                "No row has both an outcome and coordinates. Check the columns that "
                f"{format_option('outcome')} and {format_option('coords')} name."
            )

        if design.block_size is None:
            sample_indices = labeled_indices[:: len(labeled_indices) // _MAX_SAMPLE_ROW_COUNT + 1]
            estimate = estimate_block_size(coordinates[sample_indices], residuals[sample_indices])
            block_size = float(f"{estimate:.2g}")
        else:
            block_size = _parse_block_size(design.block_size, points)
        block_ids = _compute_block_ids(coordinates, is_located, cluster_ids, block_size)
        return cls(coordinates, points.meters_per_unit, block_size, block_ids, points.crs)

    def take_rows(self, row_selector: IntArray | slice) -> SpatialBlocks:
        """Return the blocks of the selected rows."""
        return replace(
            self,
            planar_coordinates=self.planar_coordinates[row_selector],
            block_ids=self.block_ids[row_selector],
        )

    def build_spatial_summary(
        self, labels: BoolArray, decisions: BoolArray
    ) -> SpatialSummary | None:
        """Count the rows and confusion classes on a coarse grid, or return None without points.

        The origin of the grid is not recorded, so the summary contains no coordinates.
        """
        is_inlier = is_spatial_inlier(self.planar_coordinates)
        if not is_inlier.any():
            return None
        coordinates = self.planar_coordinates[is_inlier]
        labels = labels[is_inlier]
        decisions = decisions[is_inlier]

        # Lengths are reported in kilometres if the unit is known, and are unscaled otherwise.
        if self.meters_per_unit:
            scale = self.meters_per_unit / _METERS_PER_KM
            min_cell_size = _MIN_CELL_SIZE_KM
        else:
            scale = 1.0
            min_cell_size = _MIN_UNITLESS_CELL_SIZE
        target_size = _compute_extent(coordinates) * scale / _GRID_CELLS_PER_SIDE
        cell_size = round_to_nice_number(max(target_size, min_cell_size), _CELL_SIZE_MANTISSAS)
        x, y = ((coordinates - coordinates.min(axis=0)) * scale // cell_size).astype(np.intp).T
        shape = (y.max() + 1, x.max() + 1)
        cell_indices = y * shape[1] + x
        return SpatialSummary(
            self.block_size * scale,
            cell_size,
            self.meters_per_unit is not None,
            _count_by_cell(cell_indices, shape),
            _count_by_cell(cell_indices[labels & decisions], shape),
            _count_by_cell(cell_indices[labels & ~decisions], shape),
            _count_by_cell(cell_indices[~labels & decisions], shape),
        )


def _parse_block_size(text: str, points: Points) -> float:
    """Convert the `block_size` option, such as "50km", to the unit of the planar coordinates."""
    size = float(text.rstrip("km"))
    if not text.endswith("m"):
        if points.is_geographic and size > _MAX_BLOCK_SIZE_DEGREES:
            raise InputError(
                f"{format_option('block_size', text)} has no unit, so it is in degrees like the "
                f"coordinates, and must be at most {_MAX_BLOCK_SIZE_DEGREES}. "
                f"Write {text}m or {text}km."
            )
        return size
    if points.meters_per_unit is None:
        raise InputError(
            f"{format_option('block_size', text)} has a unit, but the unit of the coordinates is "
            f"unknown. Add {format_option('crs')}, or give a bare number in the coordinates' unit."
        )
    meters = size * _METERS_PER_KM if text.endswith("km") else size
    return meters / points.meters_per_unit


def _compute_block_ids(
    coordinates: FloatArray, is_located: BoolArray, cluster_ids: IntArray | None, block_size: float
) -> IntArray:
    """Return the `block_ids` of `SpatialBlocks`. Raise an InputError if there are too few."""
    positions = coordinates[is_located]
    if cluster_ids is not None:
        located_ids = cluster_ids[is_located]
        positions = np.column_stack(
            [_broadcast_group_means(axis_values, located_ids) for axis_values in positions.T]
        )
    min_block_size = _MIN_RELATIVE_BLOCK_SIZE * _compute_extent(positions)
    block_ids = np.full(len(coordinates), -1)
    block_ids[is_located] = assign_blocks(positions, max(block_size, min_block_size))

    block_count = block_ids.max() + 1
    if block_count < FOLD_COUNT:
        raise InputError(
            f"The points fall in fewer than {FOLD_COUNT} blocks of size {block_size:,.6g} (in the "
            f"unit of {format_option('coords')}), which is too few for a confidence interval. "
            f"Use a smaller {format_option('block_size')}."
        )
    if cluster_ids is None:
        unlocated_indices = np.flatnonzero(~is_located)
        block_ids[unlocated_indices] = block_count + np.arange(len(unlocated_indices))
    else:
        unlocated_indices = np.flatnonzero(~is_located & (cluster_ids >= 0))
        block_ids[unlocated_indices] = block_count + cluster_ids[unlocated_indices]
    return block_ids


def _compute_extent(coordinates: FloatArray) -> float:
    """Return the longer side of the bounding box of `coordinates`."""
    return float(np.ptp(coordinates, axis=0).max())


def _broadcast_group_means(values: FloatArray, group_codes: IntArray) -> FloatArray:
    """Return, for each row, the mean of `values` in its group."""
    means = divide_or_zero(np.bincount(group_codes, values), np.bincount(group_codes))
    return means[group_codes]


def _count_by_cell(cell_indices: IntArray, shape: tuple[int, int]) -> list[list[int]]:
    """Count the flat `cell_indices` on a grid of `shape`, listed from north to south."""
    counts = np.bincount(cell_indices, minlength=math.prod(shape))
    grid: list[list[int]] = counts.reshape(shape)[::-1].tolist()
    return grid


def compute_residuals(
    labels: BoolArray,
    is_labeled: BoolArray,
    scores: FloatArray | None,
    group_codes: IntArray | None,
) -> FloatArray:
    """Return the residuals of an isotonic regression of `labels` on `scores`, centred by group.

    A residual is NaN if its label or score is missing. All are NaN if there is only one class.
    """
    is_complete = is_labeled if scores is None else is_labeled & ~np.isnan(scores)
    centered_residuals = np.full(len(labels), np.nan)
    complete_labels = labels[is_complete]
    if not complete_labels.any() or complete_labels.all():
        return centered_residuals

    if scores is None:
        residuals = complete_labels.astype(np.float64)
    else:
        residuals = complete_labels - estimate_isotonic_rates(scores[is_complete], complete_labels)
    # The rows without a group, whose code is -1, are centred together.
    codes = (
        np.zeros(len(residuals), np.intp) if group_codes is None else group_codes[is_complete] + 1
    )
    centered_residuals[is_complete] = residuals - _broadcast_group_means(residuals, codes)
    return centered_residuals
