"""Validated readers for columns of probabilities, scores, frequencies, weights and costs."""

from contextlib import suppress

import numpy as np

from costcut.base.errors import InputError, pluralize, quote_text
from costcut.base.interface import Interface, format_option, get_interface
from costcut.base.limits import check_limit
from costcut.io.categorical import read_categorical
from costcut.io.label_normalization import get_label_normalizer, normalize_label_loose
from costcut.io.number_parsing import read_numbers
from costcut.io.table import Table
from costcut.stats.arrays import BoolArray, FloatArray, IntArray, snap_to_decimal

PROBABILITY_TOLERANCE = 1e-6  # A float32 sum can exceed 1 by about this much.
SCALE_DESCRIPTIONS = {100: "percentages", 1000: "scores from 0 to 1000"}
OUTLIER_COUNT_RATIO = 10
_MIN_MAGNITUDE = 1e-30
_MAX_MAGNITUDE = 1e30


def read_probabilities(
    table: Table, name: str, scale: float, *, score_hint: str | None = None
) -> FloatArray:
    """Read column `name` as probabilities, dividing values without a percent sign by `scale`.

    Values outside [0, 1] by no more than rounding error are clipped. `score_hint` replaces the
    default advice for values that are not probabilities.
    """
    values, _, is_percent = read_numbers(table, name)
    if scale != 1:
        if values.dtype == np.float32:
            scaled = values / np.float32(scale)
        else:
            scaled = snap_to_decimal(values / scale)
        values = scaled if is_percent is None else np.where(is_percent, values, scaled)
    if not (values < 0).any() and not (values > 1).any():
        return values
    score_hint = score_hint or _format_score_hint()
    is_negative = values < -PROBABILITY_TOLERANCE
    table.reject_invalid_values(name, is_negative, "below 0", score_hint)
    is_above_one = values > 1 + PROBABILITY_TOLERANCE
    if is_above_one.any():
        raise _build_above_scale_error(table, name, values, is_above_one, scale, score_hint)
    return np.clip(values, 0, 1)


def _format_score_hint() -> str:
    # Other Python functions read probabilities too, but only `analyse` accepts a score.
    target = "it to `analyse`" if get_interface() is Interface.PYTHON else "it"
    return f"If it is a score and not a probability, pass {target} as {format_option('score')}."


def _build_above_scale_error(
    table: Table,
    name: str,
    values: FloatArray,
    is_above_one: BoolArray,
    scale: float,
    score_hint: str,
) -> InputError:
    """Build the error for scaled `values` above 1, with a hint that fits their distribution."""
    max_value = float(np.nanmax(values)) * scale
    invalid_distinct_count = len(np.unique(values[is_above_one]))
    valid_distinct_count = len(np.unique(values[values <= 1]))
    # Percentages would not have so many distinct values below 1, and so few above.
    if OUTLIER_COUNT_RATIO * invalid_distinct_count < valid_distinct_count:
        hint = "The other values are probabilities: correct it, or empty the cell."
    else:
        hint = score_hint
        for candidate, description in SCALE_DESCRIPTIONS.items():
            if scale < candidate and max_value <= candidate:
                hint = f"If they are {description}, add {format_option('scale', candidate)}. {hint}"
                break
    location = table.locate_cell(name, int(is_above_one.argmax()))
    return InputError(
        f"Column {quote_text(name)} has {pluralize(int(is_above_one.sum()), 'value')} above "
        f"{scale:g} (maximum {max_value:.10g}, first on {location}). {hint}"
    )


def get_ordinal_levels(table: Table, name: str) -> list[str]:
    """Return the levels of an ordered factor, lowest first.

    Return an empty list for any other column, or if the levels are increasing numbers.
    """
    metadata = table.column_metadata.get(table.get_column_index(name))
    if metadata is None or not metadata.is_ordered:
        return []
    levels = list(metadata.value_labels.values())
    with suppress(ValueError):
        numeric_levels = np.array(levels, float)
        if (np.diff(numeric_levels) > 0).all():
            return []
    return levels


def read_scores(table: Table, name: str, levels: list[str]) -> FloatArray:
    """Read column `name` as numbers or, given ordinal `levels`, as 1-based ranks among them."""
    if not levels:
        return read_numbers(table, name).values
    levels_differ_by_case = len(set(map(normalize_label_loose, levels))) < len(levels)
    normalize_label = get_label_normalizer(levels_differ_by_case)
    column = read_categorical(table, name, normalize_label)
    ranks_by_key = {normalize_label(level): float(rank) for rank, level in enumerate(levels, 1)}
    ranks = [ranks_by_key.get(normalize_label(level), np.nan) for level in column.levels]
    # The extra last entry maps the missing code, -1, to NaN.
    return np.take(np.array([*ranks, np.nan]), column.codes)


def read_frequencies(table: Table, name: str) -> IntArray:
    """Read column `name` as frequency weights: non-negative integers that are not all 0."""
    values = read_numbers(table, name).values.astype(np.float64)
    table.reject_invalid_values(
        name,
        ~(values >= 0) | (values % 1 != 0),
        "that cannot be a count",
        "A count must be a non-negative integer. For sampling weights, use "
        f"{format_option('weight')}.",
    )
    hint = f"Set {format_option('count')} to the column of counts."
    check_limit("cases", int(values.sum()), table.source_name, hint)
    if not values.any():
        raise InputError(f"Every count in column {quote_text(name)} is 0. {hint}")
    return values.astype(np.int64)


def read_bounded_floats(table: Table, name: str) -> FloatArray:
    """Read column `name` as float64, and raise if a non-zero magnitude is extreme."""
    values = read_numbers(table, name).values.astype(np.float64, copy=False)
    magnitudes = np.abs(values)
    table.reject_invalid_values(
        name,
        (magnitudes > _MAX_MAGNITUDE) | ((magnitudes > 0) & (magnitudes < _MIN_MAGNITUDE)),
        f"with a magnitude outside [{_MIN_MAGNITUDE:g}, {_MAX_MAGNITUDE:g}]",
        "Rescale the column.",
    )
    return values


def read_weights(table: Table, name: str) -> FloatArray:
    """Read column `name` as non-negative sampling weights."""
    values = read_bounded_floats(table, name)
    table.reject_invalid_values(name, values < 0, "below 0", "Use non-negative weights.")
    return values
