"""A tail of the score distribution in which no outcome is known (selective labels)."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import scipy

from costcut.stats.arrays import FloatArray, IntArray, is_at_or_above
from costcut.stats.samples.cumulative_counts import ClassScores, CumulativeCounts
from costcut.stats.samples.scored_sample import ScoredSample

type TailSide = Literal["low", "high"]

MIN_UNLABELED_COUNT = 3
# A run may contain fewer labeled rows than this. Each of these exceptions must extend the run by
# `_MIN_ROWS_PER_EXCEPTION` unlabeled rows.
_EXCEPTION_LIMIT = 10
_MIN_ROWS_PER_EXCEPTION = 100
# A significant run holds this fraction of all rows, or half of the unlabeled rows.
_MIN_RUN_FRACTION = 0.05
_MIN_NEGATIVE_LOG_P = 7
_NEGATIVE_LOG_P_PER_EXCEPTION = 3


@dataclass(frozen=True)
class UnlabeledTail:
    """An end of the score range that has no labeled rows."""

    side: TailSide
    boundary: float | None
    """The cutoff between the tail and the labeled rows; None if it depends on each row's costs."""
    row_count: int
    """The number of rows in the tail; 0 if the table lacks the rows themselves."""

    def compute_tail_fractions(self, labeled_count: int) -> tuple[float, float]:
        """Return the fractions of all rows that score below and above the labeled rows."""
        if self.boundary is None:
            return 0.0, 0.0
        fraction = self.row_count / (self.row_count + labeled_count)
        return (fraction, 0.0) if self.side == "low" else (0.0, fraction)

    def is_within_range(self, score_range: tuple[float, float] | None) -> bool:
        """Return whether `score_range` extends past the boundary into the tail."""
        if score_range is None or self.boundary is None:
            return False
        min_score, max_score = score_range
        return min_score < self.boundary if self.side == "low" else max_score >= self.boundary

    def clip_cutoffs(self, cutoffs: FloatArray) -> FloatArray:
        """Keep `cutoffs` out of the tail, where no label supports them."""
        if self.boundary is None:
            return cutoffs
        if self.side == "low":
            return np.maximum(cutoffs, self.boundary)
        return np.minimum(cutoffs, self.boundary)


class UnlabeledRun(NamedTuple):
    """The consecutive unlabeled rows at one end of the scores, ignoring a few labeled ones."""

    side: TailSide
    boundary: float
    row_count: int
    is_significant: bool
    """Whether the run is large, and too long for labels that are missing completely at random."""


def find_unlabeled_side(labeled: ScoredSample, unlabeled: ScoredSample) -> TailSide | None:
    """Return the side of the threshold that has only unlabeled rows. Scores are probabilities."""
    labeled_decisions = is_at_or_above(labeled.scores, labeled.threshold)
    unlabeled_decisions = is_at_or_above(unlabeled.scores, unlabeled.threshold)
    if labeled_decisions.all() and not unlabeled_decisions.all():
        return "low"
    if unlabeled_decisions.any() and not labeled_decisions.any():
        return "high"
    return None


def find_unlabeled_runs(missingness_counts: CumulativeCounts) -> list[UnlabeledRun]:
    """Return the run at each end that has one. The events of the table are the unlabeled rows."""
    labeled, unlabeled = missingness_counts.classes
    lowest_scores = _extract_extreme_scores(labeled, "low")
    highest_scores = _extract_extreme_scores(labeled, "high")
    high_run_starts = np.searchsorted(unlabeled.scores, highest_scores, side="right")
    # Entry i is the length of the run if it may contain i labeled rows.
    lengths_by_side: dict[TailSide, IntArray | FloatArray] = {
        "low": unlabeled.count_rows_below(lowest_scores),
        "high": unlabeled.sum_weights_from(high_run_starts),
    }

    runs = []
    for side, lengths in lengths_by_side.items():
        penalties = _MIN_ROWS_PER_EXCEPTION * np.arange(len(lengths))
        exception_count = int(np.argmax(lengths - penalties))
        length = int(lengths[exception_count])
        if not length:
            continue
        if side == "low":
            boundary = float(lowest_scores[exception_count])
        else:
            boundary = float(unlabeled.scores[high_run_starts[exception_count]])
        is_significant = _is_significant_run(missingness_counts, length, exception_count)
        runs.append(UnlabeledRun(side, boundary, length, is_significant))
    return runs


def _extract_extreme_scores(class_scores: ClassScores, side: TailSide) -> FloatArray:
    """Return the scores of the `_EXCEPTION_LIMIT` outermost rows, the most extreme first."""
    step = 1 if side == "low" else -1
    scores = class_scores.scores[::step][:_EXCEPTION_LIMIT]
    if class_scores.frequencies is None:
        return scores
    frequencies = class_scores.frequencies[::step][:_EXCEPTION_LIMIT].clip(max=_EXCEPTION_LIMIT)
    return np.repeat(scores, frequencies)[:_EXCEPTION_LIMIT]


def _is_significant_run(
    missingness_counts: CumulativeCounts, length: int, exception_count: int
) -> bool:
    """Test a run's size, and its hypergeometric probability under random missingness."""
    total_count = missingness_counts.total_weight
    unlabeled_count = missingness_counts.events.row_count
    min_length = max(MIN_UNLABELED_COUNT, min(_MIN_RUN_FRACTION * total_count, unlabeled_count / 2))
    negative_log_p = _compute_log_falling_factorial(total_count, length)
    negative_log_p -= _compute_log_falling_factorial(unlabeled_count, length)
    critical_value = _MIN_NEGATIVE_LOG_P + _NEGATIVE_LOG_P_PER_EXCEPTION * exception_count
    return length >= min_length and negative_log_p >= critical_value


def _compute_log_falling_factorial(count: float, length: int) -> float:
    """Return log(count! / (count - length)!)."""
    log_denominator, log_numerator = scipy.special.gammaln([count - length + 1, count + 1])
    return float(log_numerator - log_denominator)
