"""The ground size of a raster's pixels, in any projection."""

from typing import Any, NamedTuple

import numpy as np

from costcut.geo.gdal import import_geo_module
from costcut.stats.arrays import FloatArray

_MAX_CONTROL_ROWS = 257
_MAX_CONTROL_COLUMNS = 33
_GEOCENTRIC_CRS = "EPSG:4978"
_FINITE_DIFFERENCE_STEP = 0.25  # pixels
_METERS_PER_KM = 1000
_EARTH_RADIUS_METERS = 6_371_000


class PixelGeometry(NamedTuple):
    """The ground size of a raster's pixels."""

    areas_km2: FloatArray
    """The area of one pixel at each requested position, of shape (rows, columns)."""
    width_km: float
    """The width of the central pixel."""
    height_km: float
    """The height of the central pixel."""


def measure_pixel_geometry(
    dataset: Any, crs: Any, rows: FloatArray, columns: FloatArray
) -> PixelGeometry:
    """Measure the pixels of `dataset` on the grid of ascending `rows` and `columns` coordinates.

    Areas are measured on the ellipsoid at a coarser grid of control points, then interpolated.
    """
    control_rows = np.linspace(rows[0], rows[-1], min(len(rows), _MAX_CONTROL_ROWS))
    control_columns = np.linspace(columns[0], columns[-1], min(len(columns), _MAX_CONTROL_COLUMNS))
    column_grid, row_grid = np.meshgrid(control_columns, control_rows)
    try:
        with np.errstate(invalid="raise"):
            width_vectors = _compute_edge_vectors(
                dataset, crs, column_grid, row_grid, column_step=_FINITE_DIFFERENCE_STEP
            )
            height_vectors = _compute_edge_vectors(
                dataset, crs, column_grid, row_grid, row_step=_FINITE_DIFFERENCE_STEP
            )
    except FloatingPointError, import_geo_module("rasterio._err").CPLE_BaseError:
        # The corners of a whole-world projection lie off the Earth. Such a projection is taken
        # to be equal-area.
        return _estimate_from_resolution(dataset, crs, rows, len(columns))

    areas = np.linalg.norm(np.cross(width_vectors, height_vectors), axis=-1)
    areas = np.array([np.interp(columns, control_columns, row_areas) for row_areas in areas])
    areas = np.array([np.interp(rows, control_rows, column_areas) for column_areas in areas.T]).T
    center = (len(control_rows) // 2, len(control_columns) // 2)
    return PixelGeometry(
        areas_km2=areas,
        width_km=float(np.linalg.norm(width_vectors[center])),
        height_km=float(np.linalg.norm(height_vectors[center])),
    )


def _compute_edge_vectors(
    dataset: Any,
    crs: Any,
    column_grid: FloatArray,
    row_grid: FloatArray,
    *,
    column_step: float = 0,
    row_step: float = 0,
) -> FloatArray:
    """Return the pixel edges along the axis of the nonzero step, by central differences.

    The result holds geocentric vectors in km, and has shape (rows, columns, 3).
    """
    warp = import_geo_module("rasterio.warp")
    endpoints = []
    for sign in (-1, 1):
        columns = column_grid.ravel() + sign * column_step
        rows = row_grid.ravel() + sign * row_step
        x, y = dataset.transform @ (columns, rows)
        endpoints.append(warp.transform(crs, _GEOCENTRIC_CRS, x, y, np.zeros_like(x)))
    differences: FloatArray = np.subtract(*endpoints).T.reshape(*row_grid.shape, 3)
    return differences / _METERS_PER_KM / (2 * (column_step + row_step))


def _estimate_from_resolution(
    dataset: Any, crs: Any, rows: FloatArray, column_count: int
) -> PixelGeometry:
    """Estimate pixel sizes from the nominal resolution, on a sphere if `crs` is geographic."""
    # `units_factor` converts to meters, or to radians in a geographic CRS.
    width_km, height_km = np.multiply(dataset.res, crs.units_factor[1] / _METERS_PER_KM)
    if crs.is_geographic:
        width_km *= _EARTH_RADIUS_METERS
        height_km *= _EARTH_RADIUS_METERS
        _, latitudes = dataset.transform @ (np.zeros_like(rows), rows)
        area_factors = np.cos(np.radians(latitudes)).clip(0)
    else:
        area_factors = np.ones(len(rows))
    areas = np.outer(area_factors, np.full(column_count, width_km * height_km))
    return PixelGeometry(areas, width_km, height_km)
