"""Axis scales with round ticks, for the figures and for the charts that are drawn in HTML."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from costcut.report.number_formats import format_compact, format_percent
from costcut.schema.analysis import ModelResult
from costcut.schema.metric_records import CutoffCurve
from costcut.stats.arrays import FloatArray
from costcut.stats.calibration.logistic import expit, logit
from costcut.stats.samples.cutoff_rounding import round_to_nice_number

_TICK_TOLERANCE = 1e-9  # in steps, so that rounding error drops no tick at an axis limit
_MAX_LOG_TICK_COUNT = 8
_MAX_LOGIT_TICK_COUNT = 6
_MAX_LEVEL_TICK_COUNT = 6
_MAX_LEVEL_LABEL_LENGTH = 8
_MIN_LOG_ARGUMENT = 1e-300
_MIN_PERCENT_TICK = 1e-5
_DEFAULT_DIGIT_COUNT = 3
# The axis covers the scores between these quantiles of either class.
_LOWER_QUANTILE = 0.02
_UPPER_QUANTILE = 0.98

type TickFormatter = Callable[[float], str]
type Ticks = list[tuple[float, str]]
"""The position and label of each tick."""


class AxisScale(NamedTuple):
    """A map from values to axis positions. `low`, `high` and `ticks` are positions."""

    transform: Callable[[FloatArray], FloatArray]
    low: float
    high: float
    ticks: Ticks
    inverse_transform: Callable[[FloatArray], FloatArray] = np.asarray

    def locate_value(self, value: float) -> float:
        """Return the axis position of `value`."""
        return float(self.transform(np.array(value)))

    def convert_to_percent(self, position: float) -> float:
        """Convert `position` to a percentage of the axis length, clipped to [0, 100]."""
        percent = 100 * (position - self.low) / (self.high - self.low)
        return round(min(max(percent, 0), 100), 2)

    @property
    def percent_ticks(self) -> Ticks:
        """The ticks, with positions in percent of the axis length."""
        return [(self.convert_to_percent(position), label) for position, label in self.ticks]


def build_linear_scale(
    low: float, high: float, format_tick: TickFormatter, max_step_count: int = 5
) -> AxisScale:
    """Build a linear scale with ticks at the multiples of a round step.

    >>> [label for _, label in build_linear_scale(-3, 47, format_compact).ticks]
    ['0', '10', '20', '30', '40']
    """
    step = round_to_nice_number((high - low) / max_step_count)
    first_multiple = math.ceil(low / step - _TICK_TOLERANCE)
    last_multiple = math.floor(high / step + _TICK_TOLERANCE)
    values = step * np.arange(first_multiple, last_multiple + 1)
    ticks = [(value, format_tick(value)) for value in values.tolist()]
    return AxisScale(np.asarray, low, high, ticks)


def build_log_scale(low: float, high: float, format_tick: TickFormatter) -> AxisScale:
    """Build a base-10 logarithmic scale between the positive values `low` and `high`."""
    log_low = math.log10(low)
    log_high = math.log10(high)
    candidates = [
        mantissa * 10.0**exponent
        for exponent in range(int(log_low) - 1, int(log_high) + 1)
        for mantissa in _select_tick_mantissas(log_high - log_low)
    ]
    values = [value for value in candidates if low <= value <= high]
    stride = len(values) // _MAX_LOG_TICK_COUNT + 1
    return AxisScale(
        transform=lambda value: np.log10(np.maximum(value, _MIN_LOG_ARGUMENT)),
        low=log_low,
        high=log_high,
        ticks=[(math.log10(value), format_tick(value)) for value in values[::stride]],
        inverse_transform=lambda position: 10**position,
    )


def _select_tick_mantissas(decade_count: float) -> tuple[int, ...]:
    if decade_count < 1.5:
        return 1, 2, 5
    if decade_count < 3.2:
        return 1, 3
    return (1,)


def build_score_scale(result: ModelResult, marked_cutoffs: list[float]) -> AxisScale:
    """Build a scale that covers `marked_cutoffs` and all but the most extreme scores."""
    rule = result.rule
    if rule.levels:
        return _build_ordinal_scale(rule.levels)
    if rule.is_yes_no:
        return AxisScale(np.asarray, -0.2, 1.2, [(0, "No"), (1, "Yes")])

    cutoffs = np.array(result.curve.cut[:-1], float)
    central_cutoffs = cutoffs[_mask_central_cutoffs(result.curve)]
    covered_values = [*central_cutoffs.tolist(), *marked_cutoffs] or cutoffs.tolist()
    low = min(covered_values)
    high = max(covered_values)
    if rule.kind != "score":
        return _build_probability_scale(high, marked_cutoffs)
    is_right_skewed = low > 0 and high > 100 * low and np.median(cutoffs) < high / 10
    if is_right_skewed:
        return build_log_scale(low / 1.2, high * 1.2, format_compact)
    return _build_padded_scale(low, high)


def _mask_central_cutoffs(curve: CutoffCurve) -> np.ndarray:
    """Mask the cutoffs that are not in the same extreme tail of both classes."""
    tp_rates = np.array(curve.tp[:-1]) / curve.tp[0]
    fp_rates = np.array(curve.fp[:-1]) / curve.fp[0]
    higher_rates: FloatArray = np.maximum(tp_rates, fp_rates)
    lower_rates: FloatArray = np.minimum(tp_rates, fp_rates)
    return (higher_rates >= _LOWER_QUANTILE) & (lower_rates <= _UPPER_QUANTILE)


def _build_ordinal_scale(levels: Sequence[str]) -> AxisScale:
    """Build a scale with `levels` at positions 1, 2, and so on."""
    ticks = []
    for index in range(0, len(levels), len(levels) // _MAX_LEVEL_TICK_COUNT + 1):
        label = levels[index]
        if len(label) > _MAX_LEVEL_LABEL_LENGTH:
            label = label[:_MAX_LEVEL_LABEL_LENGTH] + "…"
        ticks.append((index + 1.0, label))
    return AxisScale(np.asarray, 0.5, len(levels) + 0.5, ticks)


def _build_padded_scale(low: float, high: float) -> AxisScale:
    """Build a linear scale whose labels have enough digits to differ in a narrow range."""
    padding = 0.05 * (high - low) or abs(high) or 1
    magnitude = max(abs(low), abs(high), padding)
    extra_digit_count = max(math.ceil(math.log10(magnitude / (100 * padding))), 0)
    return build_linear_scale(
        low - padding,
        high + padding,
        lambda value: format_compact(value, _DEFAULT_DIGIT_COUNT + extra_digit_count),
        max_step_count=4 if extra_digit_count else 5,
    )


def _build_probability_scale(max_probability: float, marked_cutoffs: list[float]) -> AxisScale:
    """Build a linear scale, or a logit scale if a marked cutoff would be close to a limit."""
    upper_limit = min(1.15 * max_probability, 1) or 1
    if all(0.05 * upper_limit <= cutoff <= 0.96 for cutoff in marked_cutoffs):
        return build_linear_scale(0, upper_limit, format_percent)
    return _build_logit_scale(min(marked_cutoffs), max_probability)


def _build_logit_scale(min_probability: float, max_probability: float) -> AxisScale:
    finite_limits = np.clip([min_probability, max_probability], 1e-12, 1 - 1e-6)
    logit_padding = np.array([-2.5, 0.7])
    low, high = logit(finite_limits) + logit_padding
    candidates = np.array([*10.0 ** np.arange(-13, 0), 0.5, 0.9, 0.99, 0.999, 0.9999])
    candidate_logits = logit(candidates)
    visible_values = candidates[(candidate_logits >= low) & (candidate_logits <= high)]
    stride = len(visible_values) // _MAX_LOGIT_TICK_COUNT + 1
    values = visible_values[::-stride]
    labels = [
        format_percent(value) if value >= _MIN_PERCENT_TICK else f"{value:.0e}" for value in values
    ]
    ticks = list(zip(logit(values).tolist(), labels, strict=True))
    return AxisScale(logit, low, high, ticks, expit)
