"""Observations with a model's scores, their canonical order, and cross-validation folds.

The canonical order depends only on the values, so no result depends on the order of the input.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray, IntArray, sample_row_values
from costcut.stats.samples.bin_edges import BinEdges
from costcut.stats.samples.cumulative_counts import ClassScores, CumulativeCounts
from costcut.stats.samples.observations import Observations

FOLD_COUNT = 5
# In a larger class the sequence of fold ids repeats. This period is too long to affect a fit.
_MAX_PERMUTATION_LENGTH = 500_000
# 2**64 divided by the golden ratio, as in Fibonacci hashing.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_rows(columns: list[Any]) -> IntArray:
    """Hash the values of each row to a uint64, as a sort key that ignores the input order."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        # Adding 0.0 converts -0.0 to 0.0, which has different bits.
        hashes ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)
        hashes ^= hashes >> np.uint64(31)
        hashes *= _HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(29)
    return hashes


@dataclass(frozen=True)
class ScoredSample(Observations):
    """Observations with one model's scores. A higher score means that an event is more likely."""

    scores: FloatArray
    bin_edges: BinEdges | None = None

    @classmethod
    def from_observations(
        cls, observations: Observations, scores: FloatArray, bin_edges: BinEdges | None = None
    ) -> ScoredSample:
        """Attach `scores` to `observations`, replacing any scores that they have."""
        field_values = observations.get_fields()
        field_values.update(scores=scores, bin_edges=bin_edges)
        return ScoredSample(**field_values)

    @classmethod
    def from_unweighted(
        cls, labels: BoolArray, scores: FloatArray, frequencies: IntArray | None = None
    ) -> ScoredSample:
        """Build a sample in which every row has weight 1 before aggregation."""
        weights = None if frequencies is None else frequencies.astype(np.float64)
        return ScoredSample(
            labels, scores, weights=weights, frequencies=frequencies, effective_sizes=weights
        )

    @property
    def representative_scores(self) -> FloatArray:
        """The scores, or for aggregated rows a systematic sample weighted by frequency."""
        return sample_row_values(self.scores, self.frequencies)

    @staticmethod
    def concatenate_samples(samples: list[ScoredSample]) -> ScoredSample:
        """Concatenate the rows of `samples`, taking the scalar fields from the first."""
        field_values = samples[0].get_fields()
        for name in samples[0].get_array_fields():
            field_values[name] = np.concatenate([getattr(sample, name) for sample in samples])
        return ScoredSample(**field_values)

    def compute_sort_order(self, tie_breaker: IntArray | None = None) -> IntArray:
        """Return the indices that put the non-events first and sort each class by score.

        Tied scores are ordered by a hash of the row and then by `tie_breaker`, never by position.
        """
        order = np.argsort(self.scores)
        sorted_scores = self.scores[order]
        tied_indices = _find_tied_indices(sorted_scores)
        if len(tied_indices):
            tied_rows = order[tied_indices]
            hashes = hash_rows([column[tied_rows] for column in self.get_array_fields().values()])
            # The last key of lexsort is the primary one.
            sort_keys = [hashes, sorted_scores[tied_indices]]
            if tie_breaker is not None:
                sort_keys.insert(0, tie_breaker[tied_rows])
            order[tied_indices] = tied_rows[np.lexsort(sort_keys)]
        return order[np.argsort(self.labels[order], kind="stable")]

    def reorder_rows(self, order: IntArray) -> SortedScoredSample:
        """Apply `order`, which must put the non-events first and sort each class by score."""
        return SortedScoredSample(**self.take_rows(order).get_fields())

    def sort_rows(self) -> SortedScoredSample:
        """Put the rows in canonical order, merging aggregated rows of equal label and score."""
        if self.frequencies is not None:
            return self._merge_aggregated_rows()
        if self.get_array_fields().keys() - {"labels", "scores"}:
            return self.reorder_rows(self.compute_sort_order())
        return self._sort_scores_by_class()

    def _merge_aggregated_rows(self) -> SortedScoredSample:
        """Return one aggregated row per label and score, in canonical order."""
        distinct_scores, score_indices = np.unique(self.scores, return_inverse=True)
        score_count = len(distinct_scores)
        group_ids = score_indices + score_count * self.labels
        frequencies = np.bincount(group_ids, self.frequencies)
        weights = np.bincount(group_ids, self.weights)
        squared_weights = np.bincount(group_ids, self.compute_row_squares(self.row_weights))
        nonempty_ids = np.flatnonzero(frequencies)
        merged = replace(
            self,
            labels=nonempty_ids >= score_count,
            scores=distinct_scores[nonempty_ids % score_count],
            weights=weights[nonempty_ids].astype(np.float64),
            frequencies=frequencies[nonempty_ids].astype(np.int64),
            effective_sizes=weights[nonempty_ids] ** 2 / squared_weights[nonempty_ids],
        )
        return SortedScoredSample(**merged.get_fields())

    def _sort_scores_by_class(self) -> SortedScoredSample:
        """Sort a sample that has only labels and scores, without the cost of an argsort."""
        non_event_count = len(self) - np.count_nonzero(self.labels)
        labels = np.ones(len(self), np.bool_)
        labels[:non_event_count] = False
        scores = np.empty_like(self.scores)
        for class_scores, class_mask in (
            (scores[:non_event_count], ~self.labels),
            (scores[non_event_count:], self.labels),
        ):
            # The default mode would buffer the output.
            np.take(self.scores, np.flatnonzero(class_mask), out=class_scores, mode="clip")
            class_scores.sort()
        return SortedScoredSample(**replace(self, labels=labels, scores=scores).get_fields())


def _find_tied_indices(sorted_values: FloatArray) -> IntArray:
    """Return the indices of the values that occur more than once."""
    equals_next = sorted_values[1:] == sorted_values[:-1]
    is_tied = np.zeros(len(sorted_values), np.bool_)
    is_tied[:-1] = equals_next
    is_tied[1:] |= equals_next
    return np.flatnonzero(is_tied)


@dataclass(frozen=True)
class SortedScoredSample(ScoredSample):
    """A sample in canonical order: the non-events, then the events, each by ascending score."""

    @cached_property
    def class_slices(self) -> tuple[slice, slice]:
        """The slices of the non-events and of the events."""
        non_event_count = len(self) - int(np.count_nonzero(self.labels))
        return slice(0, non_event_count), slice(non_event_count, len(self))

    @cached_property
    def cumulative_counts(self) -> CumulativeCounts:
        """The weighted confusion counts at any cutoff."""
        return self._build_counts(cost_fp=1.0, cost_fn=1.0)

    @cached_property
    def cost_weighted_counts(self) -> CumulativeCounts:
        """The counts with each row weighted by its misclassification cost, so cost is FP + FN."""
        return self._build_counts(self.cost_fp, self.cost_fn)

    def _build_counts(
        self, cost_fp: FloatArray | float, cost_fn: FloatArray | float
    ) -> CumulativeCounts:
        non_event_slice, event_slice = self.class_slices
        non_event_weight, event_weight = self.class_weights
        return CumulativeCounts(
            non_events=self._build_class_scores(non_event_slice, non_event_weight, cost_fp),
            events=self._build_class_scores(event_slice, event_weight, cost_fn),
            bin_edges=self.bin_edges,
        )

    def _build_class_scores(
        self, class_slice: slice, weight_factor: float, cost: FloatArray | float
    ) -> ClassScores:
        """Build the scores of one class, with its weights multiplied by `cost`."""
        weights = None if self.weights is None else self.weights[class_slice]
        if isinstance(cost, np.ndarray):
            weights = cost[class_slice] if weights is None else weights * cost[class_slice]
        else:
            weight_factor *= cost
        frequencies = None if self.frequencies is None else self.frequencies[class_slice]
        return ClassScores(self.scores[class_slice], weights, weight_factor, frequencies)

    def compute_total_cost(self, cutoffs: FloatArray | float) -> FloatArray:
        """Return the total misclassification cost at each cutoff."""
        costs = self.cost_weighted_counts.compute_confusion(cutoffs)
        return costs.fp + costs.fn

    def split_folds(self, seed: int) -> list[Self]:
        """Split the rows at random into `FOLD_COUNT` cross-validation folds."""
        rng = np.random.default_rng(seed)
        if self.frequencies is not None:
            # Every fold has every aggregated row, with a multinomial fraction of its weight.
            frequencies_by_fold = rng.multinomial(self.frequencies, [1 / FOLD_COUNT] * FOLD_COUNT).T
            return [
                replace(self, weights=self.row_weights * fold_frequencies / self.frequencies)
                for fold_frequencies in frequencies_by_fold
            ]
        if self.cluster_ids is None:
            fold_ids = _assign_stratified_folds(self.labels, rng)
        else:
            fold_ids = _assign_cluster_folds(self.labels, self.cluster_ids, rng)
        return [self.take_rows(np.flatnonzero(fold_ids == fold)) for fold in range(FOLD_COUNT)]


def _assign_stratified_folds(sorted_labels: BoolArray, rng: np.random.Generator) -> IntArray:
    """Return each row's fold id, stratified by class. The non-events must come first."""
    event_count = int(np.count_nonzero(sorted_labels))
    non_event_fold_ids = _draw_fold_ids(len(sorted_labels) - event_count, rng)
    event_fold_ids = _draw_fold_ids(event_count, rng)
    return np.concatenate([non_event_fold_ids, event_fold_ids])


def _draw_fold_ids(row_count: int, rng: np.random.Generator) -> IntArray:
    fold_ids = rng.permutation(min(row_count, _MAX_PERMUTATION_LENGTH)) % FOLD_COUNT
    return np.resize(fold_ids.astype(np.int8), row_count)


def _assign_cluster_folds(
    labels: BoolArray, cluster_ids: IntArray, rng: np.random.Generator
) -> IntArray:
    """Return each row's fold id, the same within a cluster, stratified by having an event."""
    has_event = np.bincount(cluster_ids, labels) > 0
    cluster_count = len(has_event)
    cluster_order = rng.permutation(cluster_count)
    cluster_order = cluster_order[np.argsort(has_event[cluster_order], kind="stable")]
    cluster_fold_ids = np.empty(cluster_count, np.int8)
    cluster_fold_ids[cluster_order] = np.arange(cluster_count) % FOLD_COUNT
    return cluster_fold_ids[cluster_ids]
