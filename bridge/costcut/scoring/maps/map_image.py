"""The image, legend and scale bar of an action raster's report."""

import io

import numpy as np
lazy from PIL import Image

from costcut.report.data_uri import encode_data_uri
from costcut.report.views.map import LegendEntry, MapClass, MapImage, ScaleBar
from costcut.scoring.maps.action_raster import (
    ACT_CODE,
    COLORS_BY_CODE,
    NOT_SCORED_CODE,
    SKIP_CODE,
    RasterSummary,
)
from costcut.stats.samples.cutoff_rounding import round_to_nice_number

_CLASS_COLORS: dict[MapClass, tuple[int, ...]] = {
    "act": COLORS_BY_CODE[ACT_CODE],
    "act_depends": (120, 170, 222),
    "skip_depends": (243, 200, 140),
    "skip": COLORS_BY_CODE[SKIP_CODE],
    "not_scored": COLORS_BY_CODE[NOT_SCORED_CODE],
}
_LONG_SIDE_PIXEL_COUNT = 1200
_MAX_HEIGHT_EM = 36


def draw_map_image(summary: RasterSummary) -> MapImage:
    """Draw the decisions, with the aspect ratio that the ground has at the center."""
    class_counts = _count_classes(summary)
    pixels = _compute_pixels(summary, class_counts)
    height, width, _ = pixels.shape
    geometry = summary.pixel_geometry
    cell_aspect_ratio = geometry.width_km / geometry.height_km if geometry else 1
    aspect_ratio = float(width / height * cell_aspect_ratio)
    return MapImage(
        uri=_encode_png(pixels, aspect_ratio),
        max_width_em=round(_MAX_HEIGHT_EM * aspect_ratio, 1),
        scale_bar=_build_scale_bar(summary, width),
        legend=_build_legend(summary, class_counts),
    )


def _count_classes(summary: RasterSummary) -> dict[MapClass, np.ndarray]:
    """Return the number of cells of each class in each tile."""
    sums = summary.tile_totals.sums
    return {
        "act": sums["act"] - sums["act_depends"],
        "act_depends": sums["act_depends"],
        "skip_depends": sums["skip_depends"],
        "skip": sums["scored"] - sums["act"] - sums["skip_depends"],
        "not_scored": sums["data"] - sums["scored"],
    }


def _compute_pixels(summary: RasterSummary, class_counts: dict[MapClass, np.ndarray]) -> np.ndarray:
    """Return an RGBA pixel for each tile, mixing its cells' colors, cropped to the data."""
    cell_counts = summary.tile_totals.sums["data"]
    weights = np.stack(list(class_counts.values()), axis=-1)
    # Give cells to act on a minimum weight, so that a single one is visible.
    act_counts = weights[..., 0]
    weights[..., 0] = np.maximum(act_counts, cell_counts / 3 * (act_counts > 0))
    palette = np.array(list(_CLASS_COLORS.values()))
    colors = weights @ palette / weights.sum(axis=-1, keepdims=True).clip(1)
    pixels = np.dstack([colors, 255 * (cell_counts > 0)]).round().astype(np.uint8)
    row_indices = np.flatnonzero(cell_counts.any(axis=1))
    column_indices = np.flatnonzero(cell_counts.any(axis=0))
    cropped = pixels[
        row_indices[0] : row_indices[-1] + 1, column_indices[0] : column_indices[-1] + 1
    ]
    row_step, column_step = summary.axis_directions
    return cropped[::row_step, ::column_step]


def _encode_png(pixels: np.ndarray, aspect_ratio: float) -> str:
    width = max(round(_LONG_SIDE_PIXEL_COUNT * min(aspect_ratio, 1)), 1)
    height = max(round(_LONG_SIDE_PIXEL_COUNT * min(1 / aspect_ratio, 1)), 1)
    buffer = io.BytesIO()
    Image.fromarray(pixels).resize((width, height), Image.Resampling.NEAREST).save(buffer, "PNG")
    return encode_data_uri(buffer.getvalue(), "png")


def _build_scale_bar(summary: RasterSummary, tile_column_count: int) -> ScaleBar | None:
    if summary.pixel_geometry is None:
        return None
    width_km = tile_column_count * summary.tile_totals.tile_size * summary.pixel_geometry.width_km
    length_km = round_to_nice_number(width_km / 3, round_up=False)
    return ScaleBar(length_km, round(100 * length_km / width_km, 2))


def _build_legend(
    summary: RasterSummary, class_counts: dict[MapClass, np.ndarray]
) -> list[LegendEntry]:
    """Return an entry for each class that occurs."""
    cell_areas = summary.pixel_geometry.areas_km2 if summary.pixel_geometry else 1
    areas = {name: float((counts * cell_areas).sum()) for name, counts in class_counts.items()}
    total_area = sum(areas.values())
    return [
        LegendEntry(name, f"rgb{_CLASS_COLORS[name]}", area / total_area)
        for name, area in areas.items()
        if area
    ]
