"""Checks that a raster's coordinate system and units match those of the evaluated rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from costcut.base.errors import InputError, format_list
from costcut.base.interface import format_option
from costcut.geo.gdal import parse_crs
from costcut.geo.rasters import RasterBand
from costcut.schema.stored_rule import StoredRule
from costcut.scoring.maps.tile_totals import TileTotals
from costcut.stats.arrays import FloatArray

_MAX_LATITUDE = 90
_MIN_SAMPLE_SIZE = 1000
_UNIT_SUM_TOLERANCE = 0.02
_PERCENT_SCALE = 100
# A probability this close to 0 or 1 is saturated.
_SATURATION_TOLERANCE = 1e-9
_MAX_SATURATED_PROPORTION = 0.99
# If the evaluated median is this close to 0 or 1, saturated probabilities are plausible.
_EXTREME_MEDIAN_TOLERANCE = 1e-6


def check_predictor_crs(
    raster_crs: Any, analysis_crs: str | None, coordinate_names: Sequence[str]
) -> None:
    """Require the analysis's coordinate reference system, if the model uses a coordinate."""
    predictors = [name for name in coordinate_names if name]
    if predictors and analysis_crs and parse_crs(analysis_crs) != raster_crs:
        raise InputError(
            f"The model uses {format_list(predictors)}, so the rasters must be in {analysis_crs}; "
            f"got {raster_crs}. Reproject them."
        )


def check_latitude_bounds(band: RasterBand, crs: Any) -> None:
    """Raise an InputError if `crs` is geographic and `band` passes a pole by more than a pixel."""
    if not crs.is_geographic:
        return
    bounds = band.dataset.bounds
    max_latitude = max(abs(bounds.bottom), abs(bounds.top))
    _, pixel_height = band.dataset.res
    if max_latitude > _MAX_LATITUDE + pixel_height:
        raise InputError(
            f"{band.path.name} extends past the poles, to latitude {max_latitude:,.6g}, so it is "
            f"not in {crs}. Correct the coordinate reference system in the file, or in "
            f"{format_option('crs')} if the file has none."
        )


def check_scored_proportion(tile_totals: TileTotals, column_names: Sequence[str]) -> None:
    """Raise an InputError unless more than half of the pixels with data were scored."""
    data_count = tile_totals.sums["data"].sum()
    scored_count = tile_totals.sums["scored"].sum()
    if scored_count <= data_count / 2:
        raise InputError(
            f"Only {scored_count:,.0f} of the {data_count:,.0f} pixels with data can be scored. "
            "The others have values or classes unlike those evaluated. Check the units of "
            f"{format_list(column_names)}."
        )


def check_probability_units(
    score_sample: FloatArray, rule: StoredRule, tile_totals: TileTotals, column_names: Sequence[str]
) -> None:
    """Raise an InputError if a whole map's probabilities are saturated or negligible."""
    probabilities = score_sample[~np.isnan(score_sample)]
    if rule.kind == "score" or len(probabilities) < _MIN_SAMPLE_SIZE or not rule.score_quantiles:
        return
    probability_sum = float(tile_totals.sums["events"].sum())
    symptom = _describe_unit_mismatch(probabilities, probability_sum, rule)
    if symptom is None:
        return
    message = (
        f"The pixels' probabilities {symptom}. Check the units of {format_list(column_names)}."
    )
    if rule.kind == "prob" and not rule.r_model:
        message += f" If they are correct, pass {format_option('scale')} explicitly."
    raise InputError(message)


def _describe_unit_mismatch(
    probabilities: FloatArray, probability_sum: float, rule: StoredRule
) -> str | None:
    """Describe a sign of wrong units that the evaluated probabilities did not show, if any."""
    reference_median = np.median(rule.score_quantiles)
    if abs(probability_sum - 1) < _UNIT_SUM_TOLERANCE and reference_median > _UNIT_SUM_TOLERANCE:
        return "sum to 1, as MaxEnt's raw output does"

    # The largest probability that percentages give when they are divided by a larger scale.
    percentage_bound = _PERCENT_SCALE / rule.scale
    if rule.scale > _PERCENT_SCALE and probabilities.max() <= percentage_bound < reference_median:
        return (
            f"reach only {probabilities.max() * rule.scale:.3g} under the analysis's "
            f"{format_option('scale', rule.scale)}"
        )

    is_saturated = np.minimum(probabilities, 1 - probabilities) < _SATURATION_TOLERANCE
    is_median_moderate = (
        _EXTREME_MEDIAN_TOLERANCE < reference_median < 1 - _EXTREME_MEDIAN_TOLERANCE
    )
    if is_saturated.mean() > _MAX_SATURATED_PROPORTION and is_median_moderate:
        return "are all 0 or 1"
    return None
