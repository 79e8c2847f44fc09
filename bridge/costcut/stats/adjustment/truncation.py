"""Detection of a table that has only the rows on one side of a cutoff, such as approved loans.

The density of scores decays toward a natural end. At a truncated end it stops abruptly.
"""

import numpy as np

from costcut.stats.adjustment.unlabeled_tail import TailSide, UnlabeledTail
from costcut.stats.arrays import FloatArray, is_at_or_above, sample_systematically
from costcut.stats.calibration.logistic import logit
from costcut.stats.samples.cumulative_counts import CumulativeCounts
from costcut.stats.samples.cutoff_rounding import round_between_scores, round_cutoffs
from costcut.stats.samples.scored_sample import SortedScoredSample

_MAX_TAIL_ROW_COUNT = 200_000
# For an aggregated table: few enough rows that no bin resembles a point mass.
_AGGREGATED_TAIL_ROW_COUNT = 2_000
# With less than this fraction of the rows beyond it, a fitted cutoff may be estimation error.
_MIN_INTERIOR_FRACTION = 0.15
_SYMMETRY_DIVISOR = 20  # a median within range / 20 of the midrange is central

# The density test compares the span of the outermost window of rows with that of the next one.
_MIN_WINDOW_SIZE = 25
_WINDOW_SIZE_FACTOR = 1.5  # times the square root of the row count
_MIN_WINDOW_COUNT = 4
_MIN_DENSITY_TEST_ROW_COUNT = _MIN_WINDOW_COUNT * _MIN_WINDOW_SIZE
_MIN_DISTINCT_COUNT = 10
_MIN_DISTINCT_PER_WINDOW = 4
_POINT_MASS_MARGIN = 5  # rows, beyond twice the ties of the next value
# In a natural tail, the ratio of the two spans is about 4.
_MAX_SPAN_RATIO = 1.8
_MAX_SPAN_RATIO_AT_CUTOFF = 2.5

# Scores reach a cutoff if the gap is at most this many mean row spacings or rounding steps.
_MAX_GAP_IN_SPACINGS = 5
_MAX_GAP_IN_STEPS = 1.2
_SPACING_ROW_COUNT = 10


def detect_truncation(
    sample: SortedScoredSample,
    fitted_cutoff: float,
    current_cutoff: float | None,
    *,
    is_probability: bool,
) -> UnlabeledTail | None:
    """Return the tail that `sample` appears to lack, if the rule gives its rows one decision."""
    cutoff = sample.threshold if is_probability else fitted_cutoff
    decisions = is_at_or_above(sample.scores, cutoff)
    side: TailSide = "low" if sample.count_rows(decisions) > sample.row_count / 2 else "high"
    has_interior_fit = _is_interior_cutoff(sample, fitted_cutoff, side)
    has_both_decisions = decisions.any() != decisions.all() if is_probability else has_interior_fit
    if has_both_decisions:
        return None

    has_row_thresholds = np.ndim(cutoff) > 0
    if has_row_thresholds:
        margins = np.sort(np.abs(logit(sample.scores) - logit(cutoff)))
        if _is_truncated_at(margins, 0):
            return UnlabeledTail(side, None, 0)

    counts = sample.cumulative_counts
    tail = _extract_tail_scores(counts, side)
    opposite_tail = _extract_tail_scores(counts, "high" if side == "low" else "low")
    if tail[0] == 0 or tail[0] == opposite_tail[0]:
        return None

    if is_probability:
        candidates = [current_cutoff] if has_row_thresholds else [float(cutoff), current_cutoff]
        tail_logits = logit(tail)
        is_truncated = any(
            _is_truncated_at(tail_logits, float(logit(candidate)))
            for candidate in candidates
            if candidate
        )
        if not has_interior_fit:
            is_truncated |= _has_abrupt_end(tail_logits) and not _has_abrupt_end(
                logit(opposite_tail)
            )
    else:
        median = counts.compute_quantile_edges(2)[-1]
        is_truncated = current_cutoff is not None and _is_truncated_at(tail, current_cutoff)
        is_truncated |= _is_truncated_score(tail, opposite_tail[0], median)
    if not is_truncated:
        return None
    return UnlabeledTail(side, _compute_boundary(tail, side, counts), 0)


def _is_interior_cutoff(sample: SortedScoredSample, cutoff: float, side: TailSide) -> bool:
    """Return whether enough rows lie between `cutoff` and the end at `side` to support it."""
    positive_fraction = sample.count_rows(is_at_or_above(sample.scores, cutoff)) / sample.row_count
    tail_fraction = 1 - positive_fraction if side == "low" else positive_fraction
    return (
        tail_fraction > _MIN_INTERIOR_FRACTION and sample.row_count >= _MIN_DENSITY_TEST_ROW_COUNT
    )


def _extract_tail_scores(counts: CumulativeCounts, side: TailSide) -> FloatArray:
    """Return the scores at one end, the most extreme first."""
    inward = slice(None, None, 1 if side == "low" else -1)
    scores: FloatArray = np.concatenate(
        [class_scores.scores[inward][:_MAX_TAIL_ROW_COUNT] for class_scores in counts.classes]
    )
    order = np.argsort(scores, kind="stable")[inward]
    if counts.bin_edges:
        frequencies = np.concatenate(
            [
                class_scores.frequencies[inward]
                for class_scores in counts.classes
                if class_scores.frequencies is not None
            ]
        )
        sampled = sample_systematically(len(order), frequencies[order], _AGGREGATED_TAIL_ROW_COUNT)
        order = order[sampled]
    return scores[order[:_MAX_TAIL_ROW_COUNT]].astype(float)


def _compute_boundary(tail: FloatArray, side: TailSide, counts: CumulativeCounts) -> float:
    """Return a rounded cutoff between the observed scores and the missing ones."""
    if side == "low":
        return float(round_between_scores(tail[:1], counts)[0])
    return float(round_cutoffs(tail[:1] + _compute_first_step(tail), counts)[0])


def _compute_first_step(tail: FloatArray) -> float:
    """Return the distance between the first two distinct values."""
    second_index = (tail != tail[0]).argmax()
    return float(np.abs(tail[second_index] - tail[0]))


def _is_truncated_score(tail: FloatArray, opposite_extreme: float, median: float) -> bool:
    """Test an arbitrary score for an abrupt end, excluding two natural causes of one.

    Ranks are dense at both ends, and have a central median. A skewed marker is dense near 0, but
    not on the log scale.
    """
    midrange = (tail[0] + opposite_extreme) / 2
    if abs(median - midrange) < abs(tail[0] - opposite_extreme) / _SYMMETRY_DIVISOR:
        return False
    if not _has_abrupt_end(tail):
        return False
    spans_zero = tail[0] * opposite_extreme <= 0
    return spans_zero or _has_abrupt_end(np.log(np.abs(tail)))


def _has_abrupt_end(tail: FloatArray, max_span_ratio: float = _MAX_SPAN_RATIO) -> bool:
    """Return whether the outermost window of rows is nearly as dense as the next window."""
    row_count = len(tail)
    # The cumulative row count after each distinct value but the last.
    tie_edges = np.flatnonzero(tail[1:] != tail[:-1]) + 1
    if len(tie_edges) + 1 < _MIN_DISTINCT_COUNT or not np.isfinite(tail[[0, row_count // 2]]).all():
        return False
    # A point mass at the end indicates clipping, as at a detection limit, rather than a filter.
    if tie_edges[0] > _POINT_MASS_MARGIN + 2 * (tie_edges[1] - tie_edges[0]):
        return False

    min_window_size = max(_MIN_WINDOW_SIZE, _WINDOW_SIZE_FACTOR * row_count**0.5)
    window_sizes = tie_edges[_MIN_DISTINCT_PER_WINDOW - 1 :]
    window_size = int(window_sizes[window_sizes >= min_window_size].min(initial=row_count))
    if _MIN_WINDOW_COUNT * window_size > row_count:
        return False
    outer_span = abs(tail[window_size] - tail[0])
    inner_span = abs(tail[2 * window_size] - tail[window_size])
    return bool(outer_span < max_span_ratio * inner_span)


def _is_truncated_at(tail: FloatArray, cutoff: float) -> bool:
    """Return whether `tail` reaches `cutoff` and, if it is long enough to test, ends abruptly."""
    spacing_count = min(_SPACING_ROW_COUNT, len(tail) - 1)
    if not np.isfinite(tail[[0, spacing_count]]).all():
        return False
    mean_spacing = abs(tail[spacing_count] - tail[0]) / spacing_count
    max_gap = max(
        _MAX_GAP_IN_SPACINGS * mean_spacing, _MAX_GAP_IN_STEPS * _compute_first_step(tail)
    )
    reaches_cutoff = bool(abs(tail[0] - cutoff) <= max_gap)
    if len(tail) < _MIN_DENSITY_TEST_ROW_COUNT:
        return reaches_cutoff
    return reaches_cutoff and _has_abrupt_end(tail, _MAX_SPAN_RATIO_AT_CUTOFF)
