"""Access to GDAL through the optional packages rasterio and pyogrio, with the network disabled."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from costcut.base.errors import CostcutError, InputError, quote_text
from costcut.base.interface import format_option

GEO_INSTALL_HINT = 'pip install ".[geo]" in costcut\'s folder'
WGS84_CRS = "EPSG:4326"

_GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 96 * 2**20,  # bytes
    # A raster file must not be able to fetch a URL or run Python code.
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
}


def import_geo_module(name: str) -> Any:
    """Import module `name` of the `geo` extra, or raise with an install hint."""
    try:
        return import_module(name)
    except ImportError:
        package = name.partition(".")[0]
        raise CostcutError(
            f"Geospatial data requires the package {package}, which cannot be imported. "
            f"Run {GEO_INSTALL_HINT}."
        ) from None


@contextmanager
def open_gdal_environment() -> Iterator[Any]:
    """Yield the rasterio module, with a bounded block cache and no network access."""
    rasterio = import_geo_module("rasterio")
    with rasterio.Env(**_GDAL_OPTIONS), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        warnings.simplefilter("ignore", PendingDeprecationWarning)
        yield rasterio


def parse_crs(text: str) -> Any:
    """Parse a coordinate reference system (CRS). A bare integer is an EPSG code."""
    with open_gdal_environment() as rasterio:
        try:
            return rasterio.crs.CRS.from_user_input(int(text) if text.isdigit() else text)
        except rasterio.errors.CRSError:
            raise InputError(
                f"{format_option('crs')} must be a known coordinate reference system; "
                f"got {quote_text(text)}. Pass a code such as {WGS84_CRS}."
            ) from None
