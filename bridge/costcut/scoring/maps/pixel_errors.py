"""Descriptions of the values that make a raster of predictions invalid.

The column readers reject such values, but their advice suits a table and not a raster.
"""

from collections.abc import Callable

import numpy as np

from costcut.base.errors import pluralize
from costcut.base.interface import format_option
from costcut.io.number_parsing import MAX_NUMBER_MAGNITUDE
from costcut.io.numeric_columns import (
    OUTLIER_COUNT_RATIO,
    PROBABILITY_TOLERANCE,
    SCALE_DESCRIPTIONS,
)
from costcut.schema.stored_rule import StoredRule
from costcut.stats.arrays import BoolArray, FloatArray


def describe_invalid_pixels(
    values: FloatArray, rule: StoredRule, locate_pixel: Callable[[int], str]
) -> str | None:
    """Describe the `values` that are not valid predictions for `rule`, or return None if none."""
    values = values.astype(np.float64, copy=False)
    is_extreme = np.abs(values) > MAX_NUMBER_MAGNITUDE
    if is_extreme.any():
        condition = f"of infinity or a magnitude above {MAX_NUMBER_MAGNITUDE:g}"
        description = _describe_values(values, is_extreme, condition, locate_pixel)
        return f"{description} Use a finite number within that limit."
    if rule.kind == "score":
        return None

    is_negative = values / rule.scale < -PROBABILITY_TOLERANCE
    if is_negative.any():
        return _describe_values(values, is_negative, "below 0", locate_pixel)
    is_above_scale = values / rule.scale > 1 + PROBABILITY_TOLERANCE
    if is_above_scale.any():
        return _describe_values_above_scale(values, is_above_scale, rule.scale, locate_pixel)
    return None


def _describe_values(
    values: FloatArray, is_invalid: BoolArray, condition: str, locate_pixel: Callable[[int], str]
) -> str:
    first_index = int(is_invalid.argmax())
    return (
        f"{pluralize(int(is_invalid.sum()), 'value')} {condition} "
        f"(first {values[first_index]:.10g}, at {locate_pixel(first_index)})."
    )


def _describe_values_above_scale(
    values: FloatArray, is_invalid: BoolArray, scale: float, locate_pixel: Callable[[int], str]
) -> str:
    """Describe the `values` above `scale`, with a hint that fits their distribution."""
    max_value = float(np.nanmax(values))
    description = (
        f"{pluralize(int(is_invalid.sum()), 'value')} above {scale:g} "
        f"(maximum {max_value:.10g}, first at {locate_pixel(int(is_invalid.argmax()))})."
    )
    invalid_distinct_count = len(np.unique(values[is_invalid]))
    valid_distinct_count = len(np.unique(values[values <= scale]))
    # On a larger scale, most of the distinct values would be invalid.
    if OUTLIER_COUNT_RATIO * invalid_distinct_count < valid_distinct_count:
        return f"{description} The other values are probabilities: correct the invalid ones."
    for candidate_scale, scale_description in SCALE_DESCRIPTIONS.items():
        if scale < candidate_scale and max_value <= candidate_scale:
            option = format_option("scale", candidate_scale)
            return f"{description} If they are {scale_description}, add {option}."
    return description
