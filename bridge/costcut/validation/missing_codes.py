"""Detector of sentinel scores, such as -999, that stand for a missing value."""

from dataclasses import dataclass

import numpy as np

from costcut.io.categorical import OutcomeColumn
from costcut.stats.arrays import BoolArray, FloatArray, IntArray, sample_systematically
from costcut.validation.findings import MissingCodes
lazy from costcut.validation.reference_ranges import compute_reference_range

_SAMPLE_SIZE = 100_000
_MIN_SAMPLE_SIZE = 20
_MIN_DISTINCT_COUNT = 20
# The fraction of the rows from which an outlying value is frequent, at each end of the scale.
_MIN_RISKY_FRACTION = 0.01
_MIN_SAFE_FRACTION = 0.05
_MIN_FREQUENT_COUNT = 3
_MIN_INFREQUENT_COUNT = 50
# The z-score that the difference in event rates must exceed.
_INFREQUENT_Z = 5
_IN_RANGE_Z = 3
_OUT_OF_RANGE_Z = 1.5


@dataclass(frozen=True)
class ScoreValues:
    """A parsed score column and its outcomes."""

    scores: FloatArray
    outcome: OutcomeColumn
    direction: int
    """1 if a higher score is riskier, else -1."""
    frequencies: IntArray | None


def detect_missing_codes(column: ScoreValues) -> MissingCodes | None:
    """Detect outlying values that many rows share, and whose event rate contradicts their rank.

    At the risky end, any cutoff would act on all those rows. At the safe end they do harm only if
    they are many, or so inconsistent that they would distort the calibration fit.
    """
    row_indices = sample_systematically(len(column.scores), column.frequencies, _SAMPLE_SIZE)
    is_usable = column.outcome.is_labeled[row_indices] & ~np.isnan(column.scores[row_indices])
    scores = column.scores[row_indices][is_usable]
    labels = column.outcome.labels[row_indices][is_usable]
    if len(scores) < _MIN_SAMPLE_SIZE:
        return None
    low, high = compute_reference_range("", scores).scored[0]
    is_out_of_range = (scores < low) | (scores > high)
    is_outlier = is_out_of_range | _find_isolated_extremes(scores, ~is_out_of_range)
    inlier_scores = scores[~is_outlier]
    inlier_labels = labels[~is_outlier]
    median = np.median(inlier_scores)
    ranked_labels = inlier_labels[np.lexsort((inlier_labels, inlier_scores))]

    codes = []
    for value, count in zip(*np.unique(scores[is_outlier], return_counts=True), strict=True):
        is_high = value > median
        is_risky = is_high == (column.direction == 1)
        is_frequent = count >= len(scores) * (
            _MIN_RISKY_FRACTION if is_risky else _MIN_SAFE_FRACTION
        )
        if count < (_MIN_FREQUENT_COUNT if is_frequent else _MIN_INFREQUENT_COUNT):
            continue
        neighbor_count = max(int(count), len(ranked_labels) // 10)
        neighbors = ranked_labels[-neighbor_count:] if is_high else ranked_labels[:neighbor_count]
        difference, standard_error = _compare_event_rates(neighbors, labels[scores == value])
        if not is_frequent:
            min_z: float = _INFREQUENT_Z
        else:
            min_z = _IN_RANGE_Z if low <= value <= high else _OUT_OF_RANGE_Z
        if (difference if is_risky else -difference) > min_z * standard_error:
            codes.append(float(value))
    return MissingCodes(codes) if codes else None


def _compare_event_rates(left: BoolArray, right: BoolArray) -> tuple[float, float]:
    """Return the event rate of `left` minus that of `right`, and its pooled standard error."""
    pooled_rate = np.mean(np.append(right, left))
    variance = pooled_rate * (1 - pooled_rate) * (1 / len(right) + 1 / len(left))
    return float(left.mean() - right.mean()), float(variance**0.5)


def _find_isolated_extremes(scores: FloatArray, is_included: BoolArray) -> BoolArray:
    """Return the rows at an extreme value that a wide gap separates, such as 999 after 850."""
    values = np.unique(scores[is_included])
    if len(values) < _MIN_DISTINCT_COUNT:
        return np.zeros(len(scores), np.bool_)
    is_isolated = np.diff(values)[[0, -1]] > (values[-2] - values[1]) / 10
    return np.isin(scores, values[[0, -1]][is_isolated])
