"""The cutoffs at which the ROC curve is drawn, and the curve's convex hull."""

import numpy as np

from costcut.stats.arrays import FloatArray, IntArray
from costcut.stats.samples.cumulative_counts import CumulativeCounts

_MAX_CUTOFFS_PER_CLASS = 120
_MIN_ROWS_BETWEEN_CUTOFFS = 5


def select_curve_cutoffs(counts: CumulativeCounts, required_cutoffs: list[float]) -> FloatArray:
    """Select cutoffs spread over each class, plus both ends and `required_cutoffs`.

    The optional cutoffs are several rows from any other, so that they isolate no individual row.
    """
    candidates = counts.list_cutoffs(_MAX_CUTOFFS_PER_CLASS)
    _, required_scores = counts.find_adjacent_scores(np.array(required_cutoffs))
    anchors = np.concatenate([required_scores, candidates[[0, -1]]])
    candidate_ranks = _count_rows_below(counts, candidates)
    anchor_distances = np.abs(candidate_ranks[:, None] - _count_rows_below(counts, anchors))
    is_eligible = (anchor_distances >= _MIN_ROWS_BETWEEN_CUTOFFS).all(axis=1)

    selected: list[float] = []
    previous_rank = -_MIN_ROWS_BETWEEN_CUTOFFS
    eligible_cutoffs = candidates[is_eligible].tolist()
    eligible_ranks = candidate_ranks[is_eligible].tolist()
    for cutoff, rank in zip(eligible_cutoffs, eligible_ranks, strict=True):
        if rank - previous_rank >= _MIN_ROWS_BETWEEN_CUTOFFS:
            selected.append(cutoff)
            previous_rank = rank
    cutoffs: FloatArray = np.concatenate([selected, anchors])
    return np.unique(cutoffs)


def _count_rows_below(counts: CumulativeCounts, cutoffs: FloatArray) -> IntArray:
    return counts.non_events.count_rows_below(cutoffs) + counts.events.count_rows_below(cutoffs)


def find_convex_hull(tp: FloatArray, fp: FloatArray) -> IntArray:
    """Return the vertex indices of the upper convex hull of a ROC curve in cutoff order."""
    is_distinct = np.diff(tp + fp, append=-1) != 0
    vertices = np.flatnonzero(is_distinct)
    while True:
        tp_steps = np.diff(tp[vertices])
        fp_steps = np.diff(fp[vertices])
        is_convex = tp_steps[:-1] * fp_steps[1:] < tp_steps[1:] * fp_steps[:-1]
        if is_convex.all():
            return vertices
        is_retained = np.concatenate([[True], is_convex, [True]])
        vertices = vertices[is_retained]
