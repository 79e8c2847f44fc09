"""Confusion counts at any cutoff, from each class's sorted scores and cumulative weights.

Every curve, threshold method and AUC is computed from these. The two classes are stored separately
because sorting values is several times faster than sorting indices. The counts at a cutoff then
take two binary searches.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray, IntArray, cast_to_score_dtype
from costcut.stats.samples.bin_edges import BinEdges

TIE_TOLERANCE = 1e-12
"""The distance from the maximum within which criterion values tie. Relative above magnitude 1."""
_COARSE_CUTOFFS_PER_CLASS = 2048
# Each branch-and-bound iteration divides the stride between candidate scores by this factor.
_REFINEMENT_FACTOR = 16

type Criterion = Callable[[FloatArray, FloatArray, FloatArray, FloatArray], FloatArray]
"""A vectorised function of (TP, FP, FN, TN) to be maximised."""


class ConfusionArrays(NamedTuple):
    """Weighted confusion counts at one or more cutoffs."""

    tp: FloatArray
    fp: FloatArray
    fn: FloatArray
    tn: FloatArray

    @property
    def total(self) -> FloatArray:
        """The sum of the four counts."""
        return self.tp + self.fp + self.fn + self.tn

    def evaluate_criterion(self, criterion: Criterion) -> FloatArray:
        """Evaluate `criterion` at each cutoff, replacing NaN with −inf so that it ranks last."""
        with np.errstate(divide="ignore", invalid="ignore"):
            values = criterion(*self)
        ranked_values = np.fmax(values, -np.inf)
        return np.asarray(ranked_values)


def compute_tie_floor(values: FloatArray) -> FloatArray:
    """Return the lowest value that ties with the maximum along the last axis."""
    maximum: FloatArray = values.max(axis=-1, keepdims=True)
    magnitude: FloatArray = np.abs(maximum)
    scale: FloatArray = np.maximum(magnitude, 1)
    return maximum - TIE_TOLERANCE * scale


@dataclass(frozen=True)
class ClassScores:
    """The scores of one class in ascending order, with their weights."""

    scores: FloatArray
    weights: FloatArray | None = None
    weight_factor: float = 1.0
    """A multiplier on every weight."""
    frequencies: IntArray | None = None
    """The number of rows that each score represents, in an aggregated table."""

    @property
    def row_count(self) -> int:
        """The number of rows before aggregation."""
        return len(self.scores) if self.frequencies is None else int(self.frequencies.sum())

    @cached_property
    def _suffix_sums(self) -> FloatArray:
        """The sum of `weights` from each index to the end, followed by 0."""
        assert self.weights is not None
        suffix_sums = np.zeros(len(self.scores) + 1)
        # In float64, the rounding error would reach 1e-11 over a million rows.
        suffix_sums[:-1] = np.cumsum(self.weights[::-1], dtype=np.longdouble)[::-1]
        return suffix_sums

    def find_cutoff_indices(self, cutoffs: FloatArray) -> IntArray:
        """Return the index of the first score at or above each cutoff."""
        return self.scores.searchsorted(cast_to_score_dtype(cutoffs, self.scores))

    def count_rows_below(self, cutoffs: FloatArray) -> IntArray:
        """Count the rows whose score is below each cutoff."""
        indices = self.find_cutoff_indices(cutoffs)
        if self.frequencies is None:
            return indices
        cumulative_frequencies = np.cumulative_sum(self.frequencies, include_initial=True)
        row_counts: IntArray = cumulative_frequencies[indices]
        return row_counts

    def sum_weights_from(self, indices: IntArray) -> FloatArray:
        """Sum the weights, including `weight_factor`, of the rows at or after each index."""
        sums = len(self.scores) - indices if self.weights is None else self._suffix_sums[indices]
        return np.multiply(sums, self.weight_factor, dtype=np.float64)

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights, including `weight_factor`."""
        return float(self.sum_weights_from(np.array(0)))

    def apply_weights(self, values: FloatArray) -> FloatArray:
        """Multiply per-row `values` by the weights, excluding `weight_factor`."""
        return values if self.weights is None else values * self.weights

    def select_scores_between(self, low: FloatArray, high: FloatArray, stride: int) -> FloatArray:
        """Select every `stride`-th score in each of the open intervals (`low`, `high`)."""
        starts = np.searchsorted(self.scores, low.astype(self.scores.dtype), side="right")
        stops = self.find_cutoff_indices(high)
        lengths: IntArray = (stops - starts + stride - 1) // stride
        lengths = np.maximum(lengths, 0)
        # Concatenate range(start, stop, stride) over the intervals, without a Python loop.
        output_starts = np.cumsum(lengths) - lengths
        steps = np.arange(lengths.sum()) - np.repeat(output_starts, lengths)
        selected: FloatArray = self.scores[np.repeat(starts, lengths) + steps * stride]
        return selected


@dataclass(frozen=True)
class CumulativeCounts:
    """The sorted scores of both classes.

    A row is predicted positive if its score is at or above the cutoff. At inf, none is.
    """

    non_events: ClassScores
    events: ClassScores
    bin_edges: BinEdges | None = None

    @property
    def classes(self) -> tuple[ClassScores, ClassScores]:
        """The non-events and the events."""
        return self.non_events, self.events

    @property
    def total_weight(self) -> float:
        """The weight of both classes."""
        return self.non_events.total_weight + self.events.total_weight

    @property
    def prevalence(self) -> float:
        """The weighted proportion of events."""
        return self.events.total_weight / self.total_weight

    def compute_confusion(self, cutoffs: FloatArray | float) -> ConfusionArrays:
        """Return the confusion counts at each cutoff."""
        cutoff_array = np.asarray(cutoffs)
        fp = self.non_events.sum_weights_from(self.non_events.find_cutoff_indices(cutoff_array))
        tp = self.events.sum_weights_from(self.events.find_cutoff_indices(cutoff_array))
        fn = self.events.total_weight - tp
        tn = self.non_events.total_weight - fp
        return ConfusionArrays(tp, fp, fn, tn)

    def find_adjacent_scores(self, cutoffs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the highest score below each cutoff and the lowest at or above it, or ∓inf."""
        below = np.full(len(cutoffs), -np.inf)
        above = np.full(len(cutoffs), np.inf)
        for class_scores in self.classes:
            indices = class_scores.find_cutoff_indices(cutoffs)

            has_score_below = indices > 0
            previous_below: FloatArray = below[has_score_below]
            class_below: FloatArray = class_scores.scores[indices[has_score_below] - 1]
            highest_below = np.maximum(previous_below, class_below)
            below[has_score_below] = highest_below

            has_score_above = indices < len(class_scores.scores)
            previous_above: FloatArray = above[has_score_above]
            class_above: FloatArray = class_scores.scores[indices[has_score_above]]
            lowest_above = np.minimum(previous_above, class_above)
            above[has_score_above] = lowest_above
        return below, above

    def list_cutoffs(self, max_per_class: int | None = None) -> FloatArray:
        """List the distinct scores in order, then inf; thinned to about `max_per_class` if set."""
        parts: list[FloatArray] = [np.array([np.inf])]
        for class_scores in self.classes:
            scores = class_scores.scores
            stride = 1 if max_per_class is None else len(scores) // max_per_class + 1
            parts += [scores[::stride], scores[-1:]]
        cutoffs = np.concatenate(parts)
        return np.unique(cutoffs)

    @cached_property
    def _coarse_grid(self) -> tuple[FloatArray, ConfusionArrays]:
        """Cutoffs at quantiles of each class, and their confusion counts."""
        cutoffs = self.list_cutoffs(_COARSE_CUTOFFS_PER_CLASS)
        return cutoffs, self.compute_confusion(cutoffs)

    def compute_quantile_edges(self, bin_count: int) -> FloatArray:
        """Return the lowest scores of up to `bin_count` bins of about equal weight.

        Tied scores are always in the same bin.
        """
        cutoffs, confusion = self._coarse_grid
        fractions_below = (confusion.fn + confusion.tn)[:-1] / self.total_weight
        quantile_levels = np.arange(bin_count) / bin_count - TIE_TOLERANCE
        indices: IntArray = np.searchsorted(fractions_below, quantile_levels)
        indices = np.minimum(indices, len(fractions_below) - 1)
        distinct_indices = np.unique(indices)
        edges: FloatArray = cutoffs[distinct_indices]
        return edges

    def find_optimal_cutoffs(
        self, criterion: Criterion, *, allow_pruning: bool = True
    ) -> FloatArray:
        """Return all cutoffs that maximise `criterion`, in order; none if it is −inf everywhere.

        With `allow_pruning`, a branch-and-bound search evaluates few of the distinct scores. It is
        exact if `criterion` never decreases as TP rises or FP falls, or is unimodal in the cutoff.
        """
        if allow_pruning:
            cutoffs, confusion = self._coarse_grid
            max_class_size = max(len(self.non_events.scores), len(self.events.scores))
            stride = max_class_size // _COARSE_CUTOFFS_PER_CLASS + 1
        else:
            cutoffs = self.list_cutoffs()
            confusion = self.compute_confusion(cutoffs)
            stride = 1
        values = confusion.evaluate_criterion(criterion)
        while stride > 1:
            stride = max(stride // _REFINEMENT_FACTOR, 1)
            upper_bounds = _compute_upper_bounds(criterion, confusion, values)
            may_be_optimal = (upper_bounds >= compute_tie_floor(values)) & (upper_bounds > -np.inf)
            cutoffs = self._refine_cutoffs(cutoffs, may_be_optimal, stride)
            confusion = self.compute_confusion(cutoffs)
            values = confusion.evaluate_criterion(criterion)
        is_optimal = (values >= compute_tie_floor(values)) & (values > -np.inf)
        return cutoffs[is_optimal]

    def _refine_cutoffs(
        self, cutoffs: FloatArray, interval_mask: BoolArray, stride: int
    ) -> FloatArray:
        """Add every `stride`-th score of the intervals between `cutoffs` in `interval_mask`."""
        low = cutoffs[:-1][interval_mask]
        high = cutoffs[1:][interval_mask]
        non_event_scores = self.non_events.select_scores_between(low, high, stride)
        event_scores = self.events.select_scores_between(low, high, stride)
        refined = np.concatenate([cutoffs, non_event_scores, event_scores])
        return np.unique(refined)

    def compute_net_benefit(self, thresholds: FloatArray) -> FloatArray:
        """Return the net benefit TP/n − FP/n · t/(1 − t) at each t (Vickers and Elkin, 2006)."""
        confusion = self.compute_confusion(thresholds)
        return (confusion.tp - confusion.fp * thresholds / (1 - thresholds)) / self.total_weight

    def compute_treat_all_net_benefit(self, thresholds: FloatArray) -> FloatArray:
        """Return the net benefit of predicting every row positive, at each threshold."""
        return self.prevalence - (1 - self.prevalence) * thresholds / (1 - thresholds)


def _compute_upper_bounds(
    criterion: Criterion, confusion: ConfusionArrays, values: FloatArray
) -> FloatArray:
    """Bound `criterion` on each interval between consecutive cutoffs, where it has `values`."""
    # The best case has the TP of the interval's lower end and the FP of its upper end.
    best_case = ConfusionArrays(
        tp=confusion.tp[:-1], fp=confusion.fp[1:], fn=confusion.fn[:-1], tn=confusion.tn[1:]
    )
    best_case_values = best_case.evaluate_criterion(criterion)
    lower_end_values = values[:-1]
    upper_end_values = values[1:]
    endpoint_maxima = np.maximum(lower_end_values, upper_end_values)
    upper_bounds: FloatArray = np.maximum(best_case_values, endpoint_maxima)
    return upper_bounds
