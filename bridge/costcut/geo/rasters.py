"""The bands of local raster files, looked up by name and read one window at a time."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from costcut.base.errors import InputError, format_list, quote_text
from costcut.base.locations import list_raster_files
from costcut.geo.gdal import import_geo_module, open_gdal_environment
from costcut.io.arrow_arrays import ArrowArray, from_numpy, from_strings
from costcut.io.column_names import normalize_name
from costcut.stats.arrays import FloatArray, snap_to_decimal

type RasterWindow = tuple[tuple[int, int], tuple[int, int]]
"""((row_start, row_stop), (column_start, column_stop)), with exclusive stops."""

_PIXELS_PER_WINDOW = 2_000_000  # The target number of pixels per window.
# A window may exceed its target height by this factor in order to cover one block of the file.
_MAX_WINDOW_GROWTH = 4
# These values mean nodata whether or not the file declares them.
_NODATA_SENTINELS = (-9999, -32767, -32768, -99999)
_MIN_VALID_VALUE = -1e30
_NETWORK_DRIVERS = frozenset(
    {"WMS", "WMTS", "WCS", "HTTP", "STACIT", "STACTA", "OGCAPI", "GTI", "KMLSUPEROVERLAY"}
)
_CATEGORY_FILE_SUFFIXES = (".aux.xml", ".vrt", ".img")
_STRING_FIELD_TYPE = "2"  # GDAL's GFT_String.
_MAX_LISTED_BANDS = 20


@dataclass(frozen=True)
class RasterBand:
    """One band of an open rasterio dataset."""

    path: Path
    dataset: Any
    index: int
    """The band number, starting at 1."""
    names: tuple[str, ...]
    """The band's description, if it has one, then a name derived from its variable or file."""

    def read_window(self, window: RasterWindow) -> FloatArray:
        """Read `window` with the band's scale and offset applied, and NaN for nodata."""
        try:
            stored_values = self.dataset.read(self.index, window=window)
            mask = self.dataset.read_masks(self.index, window=window) if self._has_mask() else None
        except OSError as error:
            raise InputError(
                f"{self.path.name} cannot be read completely ({error.__cause__ or error}). "
                "If it is truncated or corrupt, copy or export it again."
            ) from None
        dtype = np.float32 if stored_values.dtype == np.float32 else np.float64
        values: FloatArray = stored_values.astype(dtype, copy=False)
        if mask is not None:
            np.putmask(values, mask == 0, np.nan)
        # Testing the minimum is much faster than searching for the sentinels.
        if np.fmin.reduce(values, axis=None) <= max(_NODATA_SENTINELS):
            is_nodata = np.isin(values, _NODATA_SENTINELS) | (values < _MIN_VALID_VALUE)
            np.putmask(values, is_nodata, np.nan)
        scale = self.dataset.scales[self.index - 1]
        offset = self.dataset.offsets[self.index - 1]
        if scale == 1 and offset == 0:
            return values
        return snap_to_decimal(values * _restore_decimal(scale) + _restore_decimal(offset))

    def _has_mask(self) -> bool:
        """Return whether the band marks nodata by something other than NaN."""
        flags = {flag.name for flag in self.dataset.mask_flag_enums[self.index - 1]}
        if flags == {"nodata"}:
            return not np.isnan(self.dataset.nodatavals[self.index - 1])
        return flags != {"all_valid"}

    @cached_property
    def category_labels(self) -> dict[float, str]:
        """The label of each category code; empty unless the band is categorical."""
        if not any(name.endswith(_CATEGORY_FILE_SUFFIXES) for name in self.dataset.files):
            return {}
        # rasterio exposes categories only through a copy in the VRT format.
        with import_geo_module("rasterio.io").MemoryFile(ext=".vrt") as vrt_file:
            import_geo_module("rasterio.shutil").copy(self.dataset, vrt_file.name, driver="VRT")
            band_elements = ElementTree.fromstring(vrt_file.read()).findall("VRTRasterBand")
        return _parse_category_labels(band_elements[self.index - 1])

    def to_column(self, values: FloatArray, *, use_labels: bool = True) -> ArrowArray:
        """Convert the band's `values` to an Arrow array, of category labels if `use_labels`."""
        if not (use_labels and self.category_labels):
            return from_numpy(values, ~np.isnan(values))
        codes = sorted(self.category_labels)
        labels = from_strings(*(self.category_labels[code] for code in codes))
        indices = np.searchsorted(codes, values).clip(0, len(codes) - 1).astype(np.int32)
        has_label = np.take(codes, indices) == values
        return labels.take(from_numpy(indices, has_label))

    def iter_windows(self, layer_count: int = 1) -> Iterator[RasterWindow]:
        """Yield full-width windows from the top, sized for `layer_count` arrays in memory."""
        height, width = self.dataset.shape
        window_height = max(_PIXELS_PER_WINDOW // layer_count // width, 1)
        # Align with the file's blocks, so that each block is decompressed only once.
        block_height = self.dataset.block_shapes[0][0]
        if block_height <= window_height:
            window_height -= window_height % block_height
        elif block_height <= _MAX_WINDOW_GROWTH * window_height:
            window_height = block_height
        for row_start in range(0, height, window_height):
            row_stop = min(row_start + window_height, height)
            yield (row_start, row_stop), (0, width)


def _restore_decimal(value: float) -> float:
    """Undo storage as float32, which turns a scale of 0.001 into 0.0010000000475.

    Any other value is returned as np.float64, which promotes a float32 band to float64.
    """
    exact_value = np.float64(value)
    rounded_value = np.float32(exact_value)
    return float(str(rounded_value)) if rounded_value == exact_value else exact_value


def _parse_category_labels(band_element: ElementTree.Element) -> dict[float, str]:
    """Parse the labels in a VRT band's raster attribute table, or else its category names."""
    field_types = [field.findtext("Type") for field in band_element.iter("FieldDefn")]
    # A usable attribute table has numeric codes in its first field, and a string field.
    if _STRING_FIELD_TYPE in field_types and field_types[0] != _STRING_FIELD_TYPE:
        label_index = field_types.index(_STRING_FIELD_TYPE)
        labels = {
            float(row[0].text or "nan"): row[label_index].text for row in band_element.iter("Row")
        }
    else:
        categories = band_element.iter("Category")
        labels = {float(code): category.text for code, category in enumerate(categories)}
    return {code: label for code, label in labels.items() if label}


@contextmanager
def open_bands(locations: Sequence[str | Path]) -> Iterator[list[RasterBand]]:
    """Open every band in `locations`, which are files, directories or glob patterns."""
    with open_gdal_environment() as rasterio, ExitStack() as stack:
        all_drivers = rasterio.env.local._env.drivers()
        drivers = [name for name in all_drivers if name not in _NETWORK_DRIVERS]
        paths = (path for location in locations for path in list_raster_files(Path(location)))
        bands: list[RasterBand] = []
        for path in dict.fromkeys(paths):
            dataset = stack.enter_context(_open_dataset(str(path.absolute()), path, drivers))
            bands.extend(_iter_bands(path, dataset))
            if dataset.count == 0:  # A container, such as netCDF, has a subdataset per variable.
                for name in dataset.subdatasets:
                    subdataset = stack.enter_context(_open_dataset(name, path, drivers))
                    variable_name = name.rpartition(":")[2].lstrip("/")
                    bands.extend(_iter_bands(path, subdataset, variable_name))
        yield bands


@contextmanager
def _open_dataset(name: str, path: Path, drivers: list[str]) -> Iterator[Any]:
    """Open the GDAL dataset `name` in file `path`, and raise if it references remote data."""
    rasterio = import_geo_module("rasterio")
    try:
        dataset = rasterio.io.DatasetReader(name, driver=drivers)
    except (OSError, rasterio.errors.RasterioError) as error:
        raise InputError(
            f"{path.name} cannot be read as a raster ({error}). "
            "Pass a local raster file, such as a GeoTIFF."
        ) from None
    with dataset:
        for source in dataset.files:
            if "://" in source or source.startswith("/vsi"):
                raise InputError(
                    f"{path.name} references {quote_text(source)}, which is not a local file. "
                    "Use a local copy."
                )
        yield dataset


def _iter_bands(path: Path, dataset: Any, variable_name: str = "") -> Iterator[RasterBand]:
    """Yield the bands of `dataset`, except for alpha bands."""
    stem = variable_name or path.stem
    for index, description in enumerate(dataset.descriptions, start=1):
        if dataset.colorinterp[index - 1].name == "alpha":
            continue
        default_name = stem if dataset.count == 1 else f"{stem}_{index}"
        names = (description, default_name) if description else (default_name,)
        yield RasterBand(path, dataset, index, names)


def find_band(bands: list[RasterBand], name: str) -> RasterBand | None:
    """Find a band by its name, or else by a suffix of it: `bio_12` matches wc2_bio_12.tif."""
    key = _normalize_band_name(name)
    exact_matches = []
    suffix_matches = []
    for band in bands:
        band_keys = [_normalize_band_name(band_name) for band_name in band.names]
        if key in band_keys:
            exact_matches.append(band)
        elif any(band_key.endswith(f"_{key}") for band_key in band_keys):
            suffix_matches.append(band)
    matches = exact_matches or suffix_matches
    # Prefer the file name, because terra gives a derived layer the name of its source layer.
    matches = [band for band in matches if _normalize_band_name(band.path.stem) == key] or matches
    if len(matches) > 1:
        file_names = sorted({band.path.name for band in matches})
        raise InputError(
            f"The name {quote_text(name)} matches {len(matches)} bands, in "
            f"{format_list(file_names)}. Pass only one of those bands."
        )
    return matches[0] if matches else None


def _normalize_band_name(name: str) -> str:
    return "".join(character if character.isalnum() else "_" for character in normalize_name(name))


def format_band_names(bands: list[RasterBand]) -> str:
    """List the names of `bands` for an error message."""
    return format_list([band.names[0] for band in bands], _MAX_LISTED_BANDS)


def check_same_grid(reference_band: RasterBand, *other_bands: RasterBand) -> None:
    """Raise unless all bands have the same size, coordinate reference system and extent."""
    for band in other_bands:
        difference = _describe_grid_difference(reference_band.dataset, band.dataset)
        if difference is not None:
            raise InputError(
                f"{reference_band.path.name} and {band.path.name} differ in {difference}. "
                "Resample them to one grid first, for example with gdalwarp or terra::project."
            )


def _describe_grid_difference(left: Any, right: Any) -> str | None:
    """Describe the first difference between two datasets' grids, or return None."""
    if left.shape != right.shape:
        return f"size ({left.width} × {left.height} and {right.width} × {right.height} pixels)"
    if left.crs and right.crs and left.crs != right.crs:
        return f"coordinate reference system ({quote_text(left.crs)} and {quote_text(right.crs)})"
    corner_distance = np.abs(_compute_corners(left) - _compute_corners(right)).max()
    tolerance = min(left.res) / 100  # A hundredth of a pixel.
    if corner_distance > tolerance:
        return f"extent (by {corner_distance:.6g} coordinate units)"
    return None


def _compute_corners(dataset: Any) -> FloatArray:
    """Return the coordinates of the two opposite corners of `dataset`."""
    pixel_corners = [(0, 0), (dataset.width, dataset.height)]
    return np.array([dataset.transform @ corner for corner in pixel_corners])
