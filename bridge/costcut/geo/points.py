"""A table's rows as points: reading coordinates, sampling rasters and writing vector files."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.config.design_settings import DesignSettings
from costcut.io.column_names import normalize_name
from costcut.io.numeric_columns import read_bounded_floats
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
from costcut.stats.arrays import FloatArray
lazy from costcut.geo.gdal import WGS84_CRS, import_geo_module, open_gdal_environment, parse_crs
lazy from costcut.geo.rasters import RasterBand, find_band, format_band_names, open_bands

VECTOR_DRIVERS = {".geojson": "GeoJSON", ".gpkg": "GPKG"}

_LONGITUDE_PATTERN = re.compile(r"(^|\W|_|decimal)(lon|lng)")
_LATITUDE_PATTERN = re.compile(r"(^|\W|_|decimal)lat")
_METERS_PER_DEGREE = 111_195.0
# Rounding keeps floating-point error from moving a point on a pixel's edge to the next pixel.
_PIXEL_COORDINATE_DECIMALS = 9
_WKB_POINT_DTYPE = [("byte_order", "u1"), ("geometry_type", "<u4"), ("x", "<f8"), ("y", "<f8")]
_WKB_LITTLE_ENDIAN = 1
_WKB_POINT = 1


@dataclass(frozen=True)
class Points:
    """The coordinates of a table's rows, with NaN for missing values."""

    x: FloatArray
    y: FloatArray
    crs: str | None
    meters_per_unit: float | None
    """The length of one coordinate unit, if known. A degree is measured along a meridian."""
    is_geographic: bool

    @classmethod
    def from_table(cls, table: Table, design: DesignSettings) -> Points:
        """Read the `coords` columns. Without `crs`, longitude and latitude names imply WGS 84."""
        x_name, y_name = design.coords
        if _is_longitude_latitude_pair(y_name, x_name):
            raise InputError(
                f"{format_option('coords')} takes X first, which is longitude; got "
                f"{quote_text(f'{x_name},{y_name}')}. "
                f"Pass {format_option('coords', f'{y_name},{x_name}')}."
            )
        x = read_bounded_floats(table, x_name)
        y = read_bounded_floats(table, y_name)
        crs = design.crs
        if crs is None:
            is_geographic = _is_longitude_latitude_pair(x_name, y_name)
            meters_per_unit = None
        else:
            parsed_crs = parse_crs(crs)
            is_geographic = parsed_crs.is_geographic
            meters_per_unit = parsed_crs.units_factor[1]
        if is_geographic:
            hint = (
                f"Put X (longitude) first in {format_option('coords')}. If the coordinates are "
                f"not degrees, pass their reference system as {format_option('crs')}."
            )
            table.reject_invalid_values(
                y_name, np.abs(y) > 90, "outside the latitude range [-90, 90]", hint
            )
            table.reject_invalid_values(
                x_name, np.abs(x) > 360, "outside the longitude range [-360, 360]", hint
            )
            return cls(x, y, crs or WGS84_CRS, _METERS_PER_DEGREE, is_geographic=True)
        if crs and _is_within_degree_range(x, y):
            raise InputError(
                f"The values of {format_option('coords')} look like degrees, but "
                f"{format_option('crs')} is {quote_text(crs)}, which does not use degrees. "
                f"Pass {format_option('crs', WGS84_CRS)}."
            )
        return cls(x, y, crs, meters_per_unit, is_geographic=False)

    @property
    def planar_coordinates(self) -> FloatArray:
        """The coordinates with the same unit length on both axes, of shape (rows, 2)."""
        if not self.is_geographic:
            return np.column_stack([self.x, self.y])
        # A sinusoidal projection. Centering it on the circular mean handles the antimeridian.
        resultant = np.nansum(np.exp(1j * np.radians(self.x)))
        central_meridian = np.degrees(np.angle(resultant))
        relative_longitudes = (self.x - central_meridian + 180) % 360 - 180
        return np.column_stack([relative_longitudes * np.cos(np.radians(self.y)), self.y])

    def sample_band(self, band: RasterBand) -> FloatArray:
        """Return the value of `band` at each point, or NaN outside the raster.

        Points without a CRS are assumed to be in the raster's.
        """
        dataset = band.dataset
        x, y = self._transform_coordinates(dataset.crs)
        if dataset.crs and dataset.crs.is_geographic:
            # Wrap longitudes to the raster's convention, such as 0 to 360.
            x = (x - dataset.bounds.left) % 360 + dataset.bounds.left
        elif dataset.crs and self.crs is None and _is_within_degree_range(x, y):
            raise InputError(
                f"The values of {format_option('coords')} look like degrees, but "
                f"{band.path.name} does not use degrees. Pass {format_option('crs', WGS84_CRS)}."
            )
        values = _read_pixel_values(band, x, y)
        missing_count = int(np.isnan(values).sum())
        located_count = int(np.count_nonzero(~np.isnan(x + y)))
        if len(values) - missing_count < located_count / 2:
            raise InputError(
                f"{band.path.name} has no value at {missing_count:,} of the {len(values):,} "
                f"points. Check that {format_option('coords')} has X first, and pass the points' "
                f"reference system as {format_option('crs')}."
            )
        return values

    def _transform_coordinates(self, target_crs: Any) -> tuple[FloatArray, FloatArray]:
        """Return x and y in `target_crs`, or unchanged if either CRS is unknown."""
        if self.crs is None or not target_crs:
            return self.x, self.y
        source_crs = parse_crs(self.crs)
        if source_crs == target_crs:
            return self.x, self.y
        is_located = ~np.isnan(self.x + self.y)
        x = np.full(len(self.x), np.nan)
        y = np.full(len(self.y), np.nan)
        try:
            x[is_located], y[is_located] = import_geo_module("rasterio.warp").transform(
                source_crs, target_crs, self.x[is_located], self.y[is_located]
            )
        except import_geo_module("rasterio._err").CPLE_BaseError as error:
            raise InputError(
                f"The points cannot be transformed from {quote_text(self.crs)} to the raster's "
                f"coordinate reference system ({error}). Check {format_option('crs')}."
            ) from None
        return x, y


def _is_longitude_latitude_pair(x_name: str, y_name: str) -> bool:
    is_longitude = _LONGITUDE_PATTERN.search(normalize_name(x_name)) is not None
    is_latitude = _LATITUDE_PATTERN.search(normalize_name(y_name)) is not None
    return is_longitude and is_latitude


def _is_within_degree_range(x: FloatArray, y: FloatArray) -> bool:
    return bool(np.nanmax(np.abs([x, y]), initial=0) <= 180)


def _read_pixel_values(band: RasterBand, x: FloatArray, y: FloatArray) -> FloatArray:
    """Read the pixel under each point, skipping the windows that contain no points."""
    dataset = band.dataset
    with np.errstate(invalid="ignore"):
        columns, rows = np.floor(np.round(~dataset.transform @ (x, y), _PIXEL_COORDINATE_DECIMALS))
    inside_indices = np.flatnonzero(
        (columns >= 0) & (columns < dataset.width) & (rows >= 0) & (rows < dataset.height)
    )
    inside_indices = inside_indices[np.argsort(rows[inside_indices])]
    dtype = np.float32 if dataset.dtypes[band.index - 1] == "float32" else np.float64
    values: FloatArray = np.full(len(x), np.nan, dtype)
    for (row_start, row_stop), _ in band.iter_windows():
        start, stop = np.searchsorted(rows[inside_indices], [row_start, row_stop])
        if start == stop:
            continue
        point_indices = inside_indices[start:stop]
        point_rows = rows[point_indices].astype(np.intp)
        point_columns = columns[point_indices].astype(np.intp)
        column_start = int(point_columns.min())
        column_stop = int(point_columns.max()) + 1
        pixels = band.read_window(((row_start, row_stop), (column_start, column_stop)))
        values[point_indices] = pixels[point_rows - row_start, point_columns - column_start]
    return values


def wrap_reader_with_rasters(
    read_table: Callable[[ReadOptions], Table],
    design: DesignSettings,
    *,
    include_all_bands: bool,
    coded_columns: Sequence[str] = (),
) -> Callable[[ReadOptions], Table]:
    """Wrap `read_table` so that a requested column that names a band is sampled from the raster.

    With `include_all_bands`, every other band becomes a column too. A categorical band is read
    as labels, unless its column is requested as numeric or is in `coded_columns`.
    """

    def read_with_rasters(options: ReadOptions) -> Table:
        coordinate_columns = design.coords
        with open_bands(design.raster) as bands:
            band_by_column = _match_bands(
                bands, options, coordinate_columns, include_all_bands=include_all_bands
            )
            table = read_table(_build_table_options(options, band_by_column, coordinate_columns))
            points = Points.from_table(table, design)
            for name, band in band_by_column.items():
                use_labels = name not in (*options.numeric_columns, *coded_columns)
                column = band.to_column(points.sample_band(band), use_labels=use_labels)
                table = table.with_column(name, column)
        return table

    return read_with_rasters


def _match_bands(
    bands: list[RasterBand],
    options: ReadOptions,
    coordinate_columns: Sequence[str],
    *,
    include_all_bands: bool,
) -> dict[str, RasterBand]:
    """Map column names to bands. The coordinates and the outcome always come from the table."""
    table_only_names = {
        normalize_name(name) for name in (*coordinate_columns, *options.roles.outcome_columns)
    }
    requested_columns = (
        *options.numeric_columns,
        *options.untyped_columns,
        *options.roles.score_columns,
        *options.roles.cost_columns,
    )
    band_by_column = {}
    for name in requested_columns:
        band = None if normalize_name(name) in table_only_names else find_band(bands, name)
        if band is not None:
            band_by_column[name] = band
    if include_all_bands:
        unmatched_bands = [band for band in bands if band not in band_by_column.values()]
        band_by_column |= {band.names[0]: band for band in unmatched_bands}
    if not band_by_column:
        raise InputError(
            f"No band of {format_option('raster')} is used; got the bands "
            f"{format_band_names(bands)}. Name one in {format_option('prob')} or in the formula."
        )
    return band_by_column


def _build_table_options(
    options: ReadOptions, band_columns: Collection[str], coordinate_columns: Sequence[str]
) -> ReadOptions:
    """Return `options` without `band_columns` and with `coordinate_columns`."""

    def exclude_bands(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if name not in band_columns)

    roles = replace(
        options.roles,
        score_columns=exclude_bands(options.roles.score_columns),
        cost_columns=exclude_bands(options.roles.cost_columns),
    )
    return replace(
        options,
        numeric_columns=exclude_bands(options.numeric_columns),
        untyped_columns=(*exclude_bands(options.untyped_columns), *coordinate_columns),
        roles=roles,
    )


def write_points(table: pa.Table, points: Points, suffix: str, path: Path) -> None:
    """Write `table` to `path` as a point layer, in the vector format that `suffix` names.

    GeoJSON is always written in longitude and latitude, as RFC 7946 requires.
    """
    if points.crs is None:
        raise InputError(
            f"A {suffix} file needs the points' coordinate reference system. "
            f"Pass {format_option('crs')}."
        )
    geometry_name = _choose_unused_name("geom", table.column_names)
    feature_id_name = _choose_unused_name("fid", table.column_names)
    if suffix == ".geojson":
        layer_options = {"RFC7946": "YES"}
    else:
        layer_options = {"FID": feature_id_name, "GEOMETRY_NAME": geometry_name}
    with open_gdal_environment():
        crs_wkt = parse_crs(points.crs).to_wkt()
    pyogrio = import_geo_module("pyogrio")
    suffixed_path = path.with_suffix(suffix)
    try:
        pyogrio.write_arrow(
            _build_feature_table(table, points, geometry_name),
            suffixed_path,
            layer="actions",
            driver=VECTOR_DRIVERS[suffix],
            geometry_name=geometry_name,
            geometry_type="Point",
            crs=crs_wkt,
            layer_options=layer_options,
        )
    except (pyogrio.errors.DataLayerError, pyogrio.errors.DataSourceError) as error:
        raise InputError(
            f"The table cannot be written as a {suffix} file ({error}). "
            "Write it in another format, such as .csv or .parquet."
        ) from None
    suffixed_path.replace(path)


def _choose_unused_name(name: str, column_names: list[str]) -> str:
    """Return `name` with as many trailing underscores as make it differ from every column's."""
    used_names = {column_name.casefold() for column_name in column_names}
    while name in used_names:
        name += "_"
    return name


def _build_feature_table(table: pa.Table, points: Points, geometry_name: str) -> pa.Table:
    """Decode the dictionary columns of `table`, and append `points` as well-known binary (WKB)."""
    records = np.zeros(len(table), _WKB_POINT_DTYPE)
    records["byte_order"] = _WKB_LITTLE_ENDIAN
    records["geometry_type"] = _WKB_POINT
    records["x"] = points.x
    records["y"] = points.y
    geometries = pa.array(
        [record.tobytes() for record in records], pa.binary(), mask=np.isnan(points.x + points.y)
    )
    columns = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in table.columns
    ]
    names = [name or "row" for name in table.column_names]
    return pa.Table.from_arrays([*columns, geometries], [*names, geometry_name])
