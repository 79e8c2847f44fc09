"""The range of a score's or predictor's values in the evaluation data, robust to outliers."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from costcut.schema.stored_rule import ReferenceRange
from costcut.stats.arrays import FloatArray, IntArray, count_rows, sample_row_values

# An outlier bound lies this many times as far beyond a trimmed extreme as that is from the median.
_LINEAR_MARGIN = 3
_LOG_MARGIN = 1.5
_MAX_TAIL_RATIO = 1e6
# Data that extends this far past 0, relative to its tail, is not on a log scale.
_MAX_OPPOSITE_SIGN_RATIO = 0.2
_SIGNIFICANT_DIGIT_COUNT = 3


def compute_reference_range(
    column: str, values: FloatArray, frequencies: IntArray | None = None
) -> ReferenceRange:
    """Summarize the range of `values`, which must not be NaN.

    The bounds come from the distinct values, so a frequent code such as -999 does not widen them.
    """
    sorted_values = np.sort(values).astype(np.float64, copy=False)
    low, high = _compute_outlier_bounds(sorted_values)
    start = np.searchsorted(sorted_values, low)
    end = np.searchsorted(sorted_values, high, side="right")
    tails = [tail for tail in (sorted_values[:start], sorted_values[end:]) if len(tail)]
    row_values = sorted_values
    if frequencies is not None:
        row_values = np.sort(sample_row_values(values, frequencies)).astype(np.float64, copy=False)
    row_count = len(row_values)
    is_outlier = (values < np.float64(low)) | (values > np.float64(high))
    return ReferenceRange(
        column,
        usual=_round_outward(sorted_values[start], sorted_values[end - 1]),
        scored=[(low, high), *(_round_outward(tail[0], tail[-1]) for tail in tails)],
        wild_rows=count_rows(is_outlier, frequencies),
        quartiles=_round_outward(row_values[row_count // 4], row_values[3 * row_count // 4]),
    )


def _compute_outlier_bounds(sorted_values: FloatArray) -> tuple[float, float]:
    is_first = np.append(True, sorted_values[1:] != sorted_values[:-1])
    distinct_values = sorted_values[is_first]
    trim_count = _count_trimmed_values(len(distinct_values))
    median = float(distinct_values[len(distinct_values) // 2])
    low = float(distinct_values[trim_count])
    high = float(distinct_values[-1 - trim_count])
    return _round_outward(_extend_bound(median, low, high), _extend_bound(median, high, low))


def _count_trimmed_values(distinct_count: int) -> int:
    """Return the number of distinct values to ignore at each end."""
    if distinct_count >= 20:
        return distinct_count // 100 + 2
    return 1 if distinct_count >= 8 else 0


def _extend_bound(median: float, extreme: float, opposite_extreme: float) -> float:
    """Return a bound well beyond `extreme`, on the log scale for a tail that leads away from 0."""
    linear_bound = extreme + _LINEAR_MARGIN * (extreme - median)
    if median * extreme <= 0 or abs(extreme) <= abs(median):
        return linear_bound
    if -opposite_extreme / extreme > _MAX_OPPOSITE_SIGN_RATIO:
        return linear_bound
    log_bound: float = extreme * min(extreme / median, _MAX_TAIL_RATIO) ** _LOG_MARGIN
    return max(linear_bound, log_bound, key=abs)


def _round_outward(low: float, high: float) -> tuple[float, float]:
    """Round an interval outward, so that neither end discloses one row's exact value."""
    rounded_low = Context(_SIGNIFICANT_DIGIT_COUNT, ROUND_FLOOR).create_decimal(float(low))
    rounded_high = Context(_SIGNIFICANT_DIGIT_COUNT, ROUND_CEILING).create_decimal(float(high))
    return float(rounded_low), float(rounded_high)
