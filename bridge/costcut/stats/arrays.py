"""Array types, and arithmetic that is robust to floating-point rounding error.

A score that equals its cutoff in decimal notation must also equal it in binary, or the row's
decision would depend on rounding error.
"""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating]
type IntArray = NDArray[np.integer]
type BoolArray = NDArray[np.bool_]

_SNAP_DECIMALS = 12
_SNAP_TOLERANCE_ULPS = 2
# In descending order, so that the shortest decimal is applied last.
_FLOAT32_SIGNIFICANT_DIGITS = (7, 6)
_SUM_BLOCK_SIZE = 8192
_MAX_SAMPLED_ROWS = 100_000


def compute_exact_threshold(cost_fp: float, cost_fn: float) -> float:
    """Return the float nearest to cost_fp / (cost_fp + cost_fn), reading the costs as decimals.

    >>> compute_exact_threshold(0.1, 0.7), 0.1 / (0.1 + 0.7)
    (0.125, 0.12500000000000003)
    """
    exact_cost_fp = Fraction(str(cost_fp))
    exact_cost_fn = Fraction(str(cost_fn))
    return float(exact_cost_fp / (exact_cost_fp + exact_cost_fn))


def snap_to_decimal(values: FloatArray) -> FloatArray:
    """Remove the rounding error from `values` whose exact result is a short decimal.

    >>> snap_to_decimal(np.array([1.1]) / 100).item(), 1.1 / 100
    (0.011, 0.011000000000000001)
    """
    rounded = np.round(values, _SNAP_DECIMALS)
    tolerance = _SNAP_TOLERANCE_ULPS * np.spacing(np.abs(rounded))
    is_short_decimal = np.abs(rounded - values) <= tolerance
    return np.where(is_short_decimal, rounded, values)


def compute_decimal_exponents(values: FloatArray) -> FloatArray:
    """Return the exponent of each value in scientific notation: floor(log10(|value|))."""
    logarithms = np.log10(np.abs(values))
    exponents: FloatArray = np.floor(logarithms)
    return exponents


def _round_to_significant_digits(values: FloatArray, digit_count: int) -> FloatArray:
    scales: FloatArray = 10 ** (digit_count - 1 - compute_decimal_exponents(values))
    rounded: FloatArray = np.round(values * scales)
    rounded /= scales
    return rounded


def convert_to_float64(values: FloatArray) -> FloatArray:
    """Convert `values` to float64, restoring the short decimals that float32 approximates.

    >>> convert_to_float64(np.float32([0.02])).item(), float(np.float32(0.02))
    (0.02, 0.019999999552965164)
    """
    exact: FloatArray = values.astype(np.float64, copy=False)
    if values.dtype != np.float32:
        return exact
    converted = exact
    with np.errstate(all="ignore"):
        for digit_count in _FLOAT32_SIGNIFICANT_DIGITS:
            rounded = _round_to_significant_digits(exact, digit_count)
            is_round_trip = rounded.astype(np.float32) == values
            converted = np.where(is_round_trip, rounded, converted)
    return converted


def compute_threshold(
    cost_fp: FloatArray | float, cost_fn: FloatArray | float
) -> FloatArray | float:
    """Return the probability threshold cost_fp / (cost_fp + cost_fn), per row if a cost is."""
    if isinstance(cost_fp, np.ndarray) or isinstance(cost_fn, np.ndarray):
        thresholds = cost_fp / (cost_fp + cost_fn)
        return snap_to_decimal(np.asarray(thresholds))
    return compute_exact_threshold(cost_fp, cost_fn)


def cast_to_score_dtype(cutoffs: FloatArray, scores: FloatArray) -> FloatArray:
    """Cast `cutoffs` to the dtype of `scores`."""
    if cutoffs.dtype == scores.dtype:
        return cutoffs
    with np.errstate(over="ignore"):
        return cutoffs.astype(scores.dtype)


def is_at_or_above(scores: FloatArray, cutoff: FloatArray | float) -> BoolArray:
    """Return `scores >= cutoff`, compared in the dtype of `scores`."""
    return scores >= np.asarray(cutoff, dtype=scores.dtype)


def divide_or_zero(
    numerator: FloatArray | IntArray | float, denominator: FloatArray | IntArray | float
) -> FloatArray:
    """Return `numerator / denominator`, with 0 where `denominator` is 0."""
    quotient = numerator / np.where(denominator == 0, np.inf, denominator)
    return np.asarray(quotient)


def sum_by_index(indices: IntArray, values: FloatArray, length: int) -> FloatArray:
    """Sum the `values` that share an index, into an array of `length` sums."""
    sums = np.zeros(length)
    # A single running sum would accumulate a rounding error of about 1e-11.
    for start in range(0, len(indices), _SUM_BLOCK_SIZE):
        block = slice(start, start + _SUM_BLOCK_SIZE)
        sums += np.bincount(indices[block], values[block], length)
    return sums


def count_rows(mask: BoolArray, frequencies: IntArray | None) -> int:
    """Count the rows in `mask`, each as many times as its frequency."""
    if frequencies is None:
        return int(np.count_nonzero(mask))
    return int(frequencies[mask].sum())


def sample_systematically(length: int, frequencies: IntArray | None, max_count: int) -> IntArray:
    """Return the indices of at most `max_count` evenly spaced rows of an array of `length`.

    The index of an aggregated row can repeat, in proportion to its frequency.

    >>> sample_systematically(5, None, 3).tolist()
    [0, 2, 4]
    >>> sample_systematically(2, np.array([1, 4]), 3).tolist()
    [0, 1, 1]
    """
    row_count = length if frequencies is None else int(frequencies.sum())
    ranks = np.arange(0, row_count, row_count // max_count + 1)
    if frequencies is None:
        return ranks
    cumulative_frequencies = np.cumsum(frequencies)
    return np.searchsorted(cumulative_frequencies, ranks, side="right")


def sample_row_values(values: FloatArray, frequencies: IntArray | None) -> FloatArray:
    """Return `values`, or for aggregated rows a systematic sample weighted by `frequencies`."""
    if frequencies is None:
        return values
    return values[sample_systematically(len(values), frequencies, _MAX_SAMPLED_ROWS)]


def to_finite_or_none(value: float | np.floating) -> float | None:
    """Convert `value` to a float, or to None if it is NaN or infinite, which JSON cannot store."""
    return float(value) if math.isfinite(value) else None
