"""Rounding of cutoffs to short decimals that preserve the decisions."""

import math
from collections.abc import Callable

import numpy as np

from costcut.stats.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    cast_to_score_dtype,
    compute_decimal_exponents,
)
from costcut.stats.samples.cumulative_counts import CumulativeCounts

_MIN_SIGNIFICANT_DIGITS = 3
_MAX_SIGNIFICANT_DIGITS = 16
# A cutoff below the lowest score is lower by the magnitude of that score over this divisor.
_LOWEST_SCORE_MARGIN_DIVISOR = 1000
_NICE_NUMBER_TOLERANCE = 1e-9


def round_cutoffs(
    cutoffs: FloatArray, counts: CumulativeCounts, max_changed_fraction: float = 0.0
) -> FloatArray:
    """Round `cutoffs`, changing the decisions of at most `max_changed_fraction` of the weight."""
    exact_confusion = counts.compute_confusion(cutoffs)

    def is_acceptable(rounded: FloatArray) -> BoolArray:
        confusion = counts.compute_confusion(rounded)
        tp_change = np.abs(confusion.tp - exact_confusion.tp)
        fp_change = np.abs(confusion.fp - exact_confusion.fp)
        is_within_limit = tp_change + fp_change <= max_changed_fraction * counts.total_weight
        if counts.bin_edges is None:
            return is_within_limit
        return is_within_limit & counts.bin_edges.is_on_edge(rounded)

    return snap_to_bin_edges(_round_to_fewest_digits(cutoffs, is_acceptable), counts)


def snap_to_decimal_edges(cutoffs: FloatArray, counts: CumulativeCounts) -> FloatArray:
    """Move `cutoffs` to the adjacent short decimal bin edge that changes the least weight.

    A threshold such as 1/46 is also a bin edge, but a fitted cutoff is more readable as a short
    decimal. Without bins, return `cutoffs` unchanged.
    """
    if counts.bin_edges is None:
        return cutoffs
    decimal_edges = counts.bin_edges.short_decimal_edges
    upper_edges = decimal_edges.round_up(cutoffs)
    lower_edges = decimal_edges.round_down(cutoffs)
    positive_weight = _sum_positive_weight(counts, cutoffs)
    upward_change = positive_weight - _sum_positive_weight(counts, upper_edges)
    downward_change = _sum_positive_weight(counts, lower_edges) - positive_weight
    nearest_edges = np.where(upward_change <= downward_change, upper_edges, lower_edges)
    return np.where(decimal_edges.is_on_edge(cutoffs), cutoffs, nearest_edges)


def _sum_positive_weight(counts: CumulativeCounts, cutoffs: FloatArray) -> FloatArray:
    """Sum the weight of the predicted positives at each cutoff."""
    confusion = counts.compute_confusion(cutoffs)
    return confusion.tp + confusion.fp


def snap_to_bin_edges(cutoffs: FloatArray, counts: CumulativeCounts) -> FloatArray:
    """Move `cutoffs` to the nearest bin edges that give the aggregated rows the same decisions.

    Without bins, return `cutoffs` unchanged.
    """
    bin_edges = counts.bin_edges
    if bin_edges is None:
        return cutoffs
    _, lowest_positive_scores = counts.find_adjacent_scores(cutoffs)
    lowest_positive_scores = lowest_positive_scores.astype(counts.events.scores.dtype)
    has_positives = lowest_positive_scores < np.inf
    max_edges = np.where(has_positives, bin_edges.round_down(lowest_positive_scores), np.inf)
    upper_edges = bin_edges.round_up(cutoffs)
    edges = np.minimum(upper_edges, max_edges)
    is_finite = np.isfinite(edges) & np.isfinite(cutoffs)
    return np.where(is_finite, edges, cutoffs)


def round_between_scores(cutoffs: FloatArray, counts: CumulativeCounts) -> FloatArray:
    """Round data-driven `cutoffs` to short decimals that give the same decisions.

    The result lies between two scores, or on a score that several rows share, so that it does not
    disclose the score of a single row.
    """
    below, above = counts.find_adjacent_scores(cutoffs)
    is_finite = np.isfinite(cutoffs)
    if counts.bin_edges is not None:
        return snap_to_bin_edges(np.where(is_finite, above, cutoffs), counts)

    has_score_below = np.isfinite(below)
    # If the lowest score is 0, a relative margin gives no cutoff below it.
    has_gap_below = (above != 0) | has_score_below
    must_avoid_score = (_count_equal_scores(counts, above) == 1) & has_gap_below
    with np.errstate(invalid="ignore"):
        midpoints = (below + above) / 2
        below_lowest_score = above - np.abs(above) / _LOWEST_SCORE_MARGIN_DIVISOR
    gap_points = np.where(has_score_below, midpoints, below_lowest_score)

    def is_acceptable(rounded: FloatArray) -> BoolArray:
        stored = cast_to_score_dtype(rounded, counts.events.scores)
        is_within_upper_limit = np.where(must_avoid_score, stored < above, stored <= above)
        return (stored > below) & is_within_upper_limit

    targets = np.where(must_avoid_score & is_acceptable(gap_points), gap_points, above)
    targets = np.where(is_finite, targets, cutoffs)
    return _round_to_fewest_digits(targets, is_acceptable)


def _count_equal_scores(counts: CumulativeCounts, values: FloatArray) -> IntArray:
    """Count the scores, in both classes, that equal each of `values`."""
    score_counts = np.zeros(len(values), np.int64)
    for class_scores in counts.classes:
        scores = class_scores.scores
        stops = np.searchsorted(scores, values.astype(scores.dtype), side="right")
        score_counts += stops - class_scores.find_cutoff_indices(values)
    return score_counts


def _round_to_fewest_digits(
    cutoffs: FloatArray, is_acceptable: Callable[[FloatArray], BoolArray]
) -> FloatArray:
    """Round each finite cutoff to the fewest significant digits that `is_acceptable` allows."""
    exact = cutoffs.astype(np.float64)
    shortest = exact.copy()
    is_pending = np.isfinite(cutoffs)
    for digit_count in range(_MIN_SIGNIFICANT_DIGITS, _MAX_SIGNIFICANT_DIGITS + 1):
        if not is_pending.any():
            break
        with np.errstate(divide="ignore", invalid="ignore"):
            half_unit = 10.0 ** (compute_decimal_exponents(exact) - digit_count + 1) / 2
            # Rounding to nearest may cross a score, so also try rounding down and rounding up.
            targets = (exact, exact - half_unit, exact + half_unit)
        for target in targets:
            if not is_pending.any():
                break
            rounded = exact.copy()
            rounded[is_pending] = [
                float(f"{cutoff:.{digit_count}g}") for cutoff in target[is_pending].tolist()
            ]
            is_accepted = is_pending & is_acceptable(rounded)
            shortest[is_accepted] = rounded[is_accepted]
            is_pending &= ~is_accepted
    return shortest


def round_to_nice_number(
    value: float, mantissas: tuple[float, ...] = (1, 2, 5), *, round_up: bool = True
) -> float:
    """Round a positive `value` up, or down, to one of `mantissas` times a power of ten.

    >>> round_to_nice_number(230)
    500.0
    >>> round_to_nice_number(230, round_up=False), round_to_nice_number(200, round_up=False)
    (200.0, 200.0)
    """
    power_of_ten = 10.0 ** math.floor(math.log10(value))
    candidates = [mantissa * power_of_ten for mantissa in (*mantissas, 10)]
    if round_up:
        lower_limit = value * (1 - _NICE_NUMBER_TOLERANCE)
        return min(candidate for candidate in candidates if candidate >= lower_limit)
    upper_limit = value * (1 + _NICE_NUMBER_TOLERANCE)
    return max(candidate for candidate in candidates if candidate <= upper_limit)
