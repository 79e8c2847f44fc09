"""Square spatial blocks that are large enough for their residuals to be independent."""

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray, IntArray

MIN_BLOCK_COUNT = 12
# Points are clustered if a larger fraction of the occupied blocks remains when the block size
# doubles. For uniformly distributed points the fraction is at most a third.
_MAX_UNCLUSTERED_RETENTION = 0.45
# Low on purpose: blocks that are too large do less harm than blocks that are too small.
_MIN_CORRELATION_Z_SCORE = 1.5
_CENTRAL_QUANTILES = (0.05, 0.95)
_OUTLIER_DISTANCE_FACTOR = 3  # times the extent of the central points


def assign_blocks(coordinates: FloatArray, block_size: float) -> IntArray:
    """Return each point's block id, numbered from 0. `coordinates` has shape (point, 2)."""
    x_indices, y_indices = (
        ((coordinates - coordinates.min(axis=0)) // block_size).astype(np.int64).T
    )
    cell_ids: IntArray = x_indices * (y_indices.max() + 1) + y_indices
    return np.unique(cell_ids, return_inverse=True)[1]


def is_spatial_inlier(coordinates: FloatArray) -> BoolArray:
    """Mask the points near the rest, so that a typo or a (0, 0) does not determine the scale."""
    has_coordinates: BoolArray = ~np.isnan(coordinates.sum(axis=1))
    if not has_coordinates.any():
        return has_coordinates
    low, high = np.quantile(coordinates[has_coordinates], _CENTRAL_QUANTILES, axis=0)
    margin = _OUTLIER_DISTANCE_FACTOR * (high - low).max() or np.inf
    is_within_bounds = (coordinates >= low - margin) & (coordinates <= high + margin)
    return np.asarray(is_within_bounds.all(axis=1))


def estimate_block_size(coordinates: FloatArray, residuals: FloatArray) -> float:
    """Return twice the largest block size at which neighboring blocks' residuals are correlated.

    The search starts at the size that would hold two uniformly distributed points, and doubles
    it. Clusters of points are kept whole regardless of their residuals, because the correlation
    test has little power for rare events.
    """
    is_inlier = is_spatial_inlier(coordinates)
    coordinates = coordinates[is_inlier]
    residuals = residuals[is_inlier]
    extent = float(np.ptp(coordinates, axis=0).max())
    sizes = [extent / (len(coordinates) / 2) ** 0.5 or 1.0]

    # Indices into `sizes`; -1 if there is no such size.
    correlated_index = -1
    clustered_index = -1
    max_retention = _MAX_UNCLUSTERED_RETENTION
    child_ids = assign_blocks(coordinates, sizes[0])
    while True:
        parent_ids = assign_blocks(coordinates, 2 * sizes[-1])
        parent_count = parent_ids.max() + 1
        if parent_count < MIN_BLOCK_COUNT:
            break
        sizes.append(2 * sizes[-1])
        if _has_correlated_siblings(child_ids, parent_ids, residuals):
            correlated_index = len(sizes) - 1
        retention = parent_count / (child_ids.max() + 1)
        if retention > max_retention:
            max_retention = retention
            clustered_index = len(sizes) - 1
        child_ids = parent_ids

    selected_index = max(correlated_index, clustered_index) + 1
    return sizes[min(selected_index, len(sizes) - 1)]


def _has_correlated_siblings(
    child_ids: IntArray, parent_ids: IntArray, residuals: FloatArray
) -> bool:
    """Test whether blocks with the same parent block have positively correlated residual sums."""
    child_sums = np.bincount(child_ids, residuals)
    parent_by_child = np.zeros(len(child_sums), np.intp)
    parent_by_child[child_ids] = parent_ids
    sums = np.bincount(parent_by_child, child_sums)
    square_sums = np.bincount(parent_by_child, child_sums**2)
    fourth_power_sums = np.bincount(parent_by_child, child_sums**4)
    cross_product_sum = (sums**2 - square_sums).sum()
    variance = 2 * (square_sums**2 - fourth_power_sums).sum()
    return bool(cross_product_sum > _MIN_CORRELATION_Z_SCORE * max(variance, 0) ** 0.5)
