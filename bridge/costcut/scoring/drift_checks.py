"""Comparison of new rows with the evaluated rows: outliers, units and score distribution."""

import numpy as np

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.schema.analysis import ModelResult
from costcut.schema.stored_rule import ReferenceRange, StoredRule
from costcut.stats.arrays import BoolArray, FloatArray

_MAX_SAMPLE_SIZE = 100_000

# Evidence that a column is on another scale.
_MIN_DISTINCT_COUNT = 3
_MIN_OUTSIDE_COUNT = 10
_MIN_OUTSIDE_PROPORTION = 0.25
_MIN_EVALUATED_ROW_COUNT = 30
_MAX_INTERQUARTILE_PROPORTION = 0.1
_SCALE_SIGNIFICANCE_LEVEL = 0.001

# Critical value of the two-sample Kolmogorov–Smirnov test at the 1% level.
_KS_CRITICAL_VALUE = 1.63
_MIN_KS_STATISTIC = 0.1


def find_out_of_range_rows(inputs: dict[str, FloatArray], rule: StoredRule) -> BoolArray:
    """Return a mask of the rows in which any of `inputs` is outside its accepted ranges.

    If `rule` has no ranges, the mask is a single False, which broadcasts.
    """
    is_out_of_range = np.zeros(1, np.bool_)
    for reference_range in rule.ranges:
        values = inputs[reference_range.column]
        outside_masks = [(values < low) | (values > high) for low, high in reference_range.scored]
        is_out_of_range = is_out_of_range | np.logical_and.reduce(outside_masks)
    return is_out_of_range


def check_score_scale(scores: FloatArray, result: ModelResult) -> None:
    """Raise an InputError if `scores` seem to be in another unit than the evaluated scores."""
    _check_probability_scale(scores, result.rule)
    if result.rule.kind == "score":
        for reference_range in result.rule.ranges:
            check_value_scale(scores, reference_range, result.n)


def check_value_scale(
    values: FloatArray, reference_range: ReferenceRange, evaluated_row_count: int
) -> None:
    """Raise an InputError if many `values` are outside the range and few between its quartiles."""
    sample = _sample_sorted_values(values)
    # Count distinct values, so that a repeated code such as -999 is not taken for another scale.
    distinct_values = np.unique(sample)
    distinct_count = len(distinct_values)
    low, high = reference_range.usual
    outside_count = int(np.count_nonzero((distinct_values < low) | (distinct_values > high)))

    # New values often fall outside the range of a small sample, even on the same scale.
    min_proportion = max(_MIN_OUTSIDE_PROPORTION, _MIN_OUTSIDE_COUNT / evaluated_row_count)
    are_many_outside = (
        outside_count >= _MIN_OUTSIDE_COUNT and outside_count > distinct_count * min_proportion
    )
    are_all_outside = (
        outside_count == distinct_count
        and distinct_count >= _MIN_DISTINCT_COUNT
        and evaluated_row_count >= _MIN_EVALUATED_ROW_COUNT
    )
    if not (are_many_outside or are_all_outside):
        return

    first_quartile, third_quartile = reference_range.quartiles
    is_between_quartiles = (sample >= first_quartile) & (sample <= third_quartile)
    if is_between_quartiles.mean() < _MAX_INTERQUARTILE_PROPORTION:
        raise InputError(
            f"Column {quote_text(reference_range.column)} seems to be on another scale: it ranges "
            f"from {distinct_values[0]:,.6g} to {distinct_values[-1]:,.6g}, but the evaluated "
            f"values ranged from {low:,.6g} to {high:,.6g}. Convert it to the same unit, or run a "
            "new analysis on rows like these."
        )


def describe_score_drift(
    risk_scores: FloatArray, result: ModelResult, direction: int
) -> str | None:
    """Return a note if `risk_scores` are distributed unlike the evaluated scores, or else None.

    The two-sample Kolmogorov–Smirnov statistic, taken at the stored quantiles, must be both
    significant and at least 10 percentage points.
    """
    sample = _sample_sorted_values(risk_scores)
    quantiles = np.array(result.rule.score_quantiles)
    if not len(sample) or not len(quantiles):
        return None
    risk_quantiles = (quantiles * direction).astype(sample.dtype)
    tail_proportions = 1 - np.searchsorted(sample, risk_quantiles) / len(sample)
    reference_proportions = result.rule.score_shares
    differences = np.abs(tail_proportions - reference_proportions)
    critical_difference = _KS_CRITICAL_VALUE * (1 / len(sample) + 1 / result.n) ** 0.5
    if differences.max() < max(_MIN_KS_STATISTIC, critical_difference):
        return None
    index = int(differences.argmax())
    comparison = "more" if direction == 1 else "less"
    return (
        f"The new scores look unlike those judged: {tail_proportions[index]:.0%} are "
        f"{quantiles[index]:.3g} or {comparison}, against {reference_proportions[index]:.0%}. "
        "The verdict may not carry over."
    )


def _check_probability_scale(probabilities: FloatArray, rule: StoredRule) -> None:
    """Raise an InputError if the rule expects a scale such as percentages, and got fractions."""
    if rule.scale == 1:
        return
    distinct_values = np.unique(_sample_sorted_values(probabilities))
    # The probabilities are already divided by the scale, so an input of 1 has this value.
    scaled_one = 1 / rule.scale
    if len(distinct_values) < _MIN_DISTINCT_COUNT or distinct_values[-1] > scaled_one:
        return
    tails = zip(rule.score_quantiles, rule.score_shares, strict=True)
    proportion_above_one = max(
        (proportion for quantile, proportion in tails if quantile > scaled_one), default=0
    )
    p_value = (1 - proportion_above_one) ** len(distinct_values)
    if p_value < _SCALE_SIGNIFICANCE_LEVEL:
        raise InputError(
            f"Column {quote_text(rule.column)} seems to be on another scale: no value is above 1, "
            f"but the rule uses {format_option('scale', rule.scale)}. Convert it to the same "
            f"unit, or pass {format_option('scale', 1)} if it contains probabilities."
        )


def _sample_sorted_values(values: FloatArray) -> FloatArray:
    """Return a sorted systematic sample of `values`, without NaN."""
    stride = len(values) // _MAX_SAMPLE_SIZE + 1
    sample = values[::stride]
    return np.sort(sample[~np.isnan(sample)])
