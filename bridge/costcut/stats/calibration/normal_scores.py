"""The rank-based inverse normal transform, which makes a fit invariant to monotone maps."""

import numpy as np
import scipy

from costcut.stats.arrays import FloatArray, IntArray
from costcut.stats.samples.cutoff_rounding import round_between_scores
from costcut.stats.samples.scored_sample import SortedScoredSample

# Probabilities are clipped this far from 0 and 1, to keep their logits and quantiles finite.
MIN_PROBABILITY = 1e-15
_KNOT_COUNT = 120
_KNOT_CANDIDATES_PER_CLASS = 2000

type TailFractions = tuple[float, float]
"""The fractions of all rows below and above the sample's scores. They count toward the ranks."""


class NormalScoreTransform:
    """The map from a score to the standard normal quantile of its weighted midrank."""

    def __init__(self, sample: SortedScoredSample, tail_fractions: TailFractions) -> None:
        self._counts = sample.cumulative_counts
        self._tail_fractions = tail_fractions
        # Each class is already sorted, so a stable sort only has to merge the two.
        self._order = np.argsort(sample.scores, kind="stable")
        self._sorted_scores = sample.scores[self._order]
        self._cumulative_weights = None
        if sample.weights is not None or sample.class_weights != (1, 1):
            self._cumulative_weights = np.append(0, np.cumsum(sample.combined_weights[self._order]))

    def transform_rows(self) -> FloatArray:
        """Return the normal score of each row, in the sample's order."""
        scores = self._sorted_scores
        tie_edges = np.flatnonzero(np.concatenate([[True], scores[1:] != scores[:-1], [True]]))
        sorted_normal_scores = self._transform_ranges(tie_edges[:-1], tie_edges[1:])
        if len(sorted_normal_scores) < len(scores):
            sorted_normal_scores = np.repeat(sorted_normal_scores, np.diff(tie_edges))
        normal_scores = np.empty(len(scores))
        normal_scores[self._order] = sorted_normal_scores
        return normal_scores

    def transform_values(self, values: FloatArray) -> FloatArray:
        """Return the normal scores of `values`, which need not occur in the sample."""
        scores = values.astype(self._sorted_scores.dtype)
        starts = self._sorted_scores.searchsorted(scores)
        stops = self._sorted_scores.searchsorted(scores, "right")
        return self._transform_ranges(starts, stops)

    def transform_bins(self, edges: FloatArray) -> FloatArray:
        """Return the normal score of the midrank of each bin between consecutive `edges`."""
        indices = self._sorted_scores.searchsorted(edges.astype(self._sorted_scores.dtype))
        return self._transform_ranges(indices[:-1], indices[1:])

    def select_knots(self, step_cutoffs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return interpolation knots and their normal scores.

        The knots are evenly spaced in normal score, with one more on each side of every step. The
        last knot lies well above the sample, so that higher scores still rank in order.
        """
        candidates = self._counts.list_cutoffs(_KNOT_CANDIDATES_PER_CLASS)[:-1]
        normal_scores = self.transform_values(candidates)
        targets = np.linspace(normal_scores[0], normal_scores[-1], _KNOT_COUNT)[1:]
        selected_indices = np.unique(np.searchsorted(normal_scores, targets))
        inner_knots = round_between_scores(candidates[selected_indices], self._counts)

        score_range = max(inner_knots[-1] - candidates[0], candidates[-1] - inner_knots[0])
        first_knot = round_between_scores(candidates[[0]], self._counts)[0]
        last_knot = inner_knots[-1] + 2 * float(f"{score_range:.2g}")
        step_knots = step_cutoffs.astype(self._sorted_scores.dtype)
        below_step_knots = np.nextafter(step_knots, -np.inf)
        knots = np.concatenate([[first_knot, last_knot], inner_knots, step_knots, below_step_knots])
        knots = np.unique(knots)
        return knots, np.clip(self.transform_values(knots), normal_scores[0], normal_scores[-1])

    def _transform_ranges(self, starts: IntArray, stops: IntArray) -> FloatArray:
        """Return the normal score of the midrank of each range of the sorted rows."""
        weights = self._cumulative_weights
        doubled_midranks = starts + stops if weights is None else weights[starts] + weights[stops]
        lower_fraction, upper_fraction = self._tail_fractions
        scale = (1 - lower_fraction - upper_fraction) / (2 * self._counts.total_weight)
        fractions = doubled_midranks * scale + lower_fraction
        np.clip(fractions, MIN_PROBABILITY, 1 - MIN_PROBABILITY, out=fractions)
        return np.asarray(scipy.special.ndtri(fractions, out=fractions))
