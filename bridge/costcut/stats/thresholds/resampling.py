"""Bootstrap resamples and training folds as binned counts, of a size independent of the data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.stats.samples.cumulative_counts import (
    ConfusionArrays,
    Criterion,
    CumulativeCounts,
    compute_tie_floor,
)
from costcut.stats.samples.scored_sample import SortedScoredSample

_MAX_BINS = 400
_MIN_BINS_PER_CLASS = 60
_MAX_BINS_PER_CLASS = _MAX_BINS // 2
# The number of scores per class that are inspected to count the distinct scores.
_MAX_INSPECTED_SCORES = 10 * _MAX_BINS
_MAX_CLUSTER_POOLS = 500


@dataclass(frozen=True)
class ConfusionBatch:
    """The confusion counts of several replicates (folds or resamples) at the same cutoffs."""

    cutoffs: FloatArray
    confusion: ConfusionArrays
    """Each array has shape (replicate, cutoff)."""

    @classmethod
    def from_bin_weights(cls, cutoffs: FloatArray, weights: FloatArray) -> ConfusionBatch:
        """Accumulate `weights` of shape (replicate, class, bin). Each cutoff starts a bin."""
        suffix_sums = np.cumsum(weights[..., ::-1], axis=-1)[..., ::-1]
        fp = np.ascontiguousarray(suffix_sums[:, 0])
        tp = np.ascontiguousarray(suffix_sums[:, 1])
        fn = tp[:, :1] - tp
        tn = fp[:, :1] - fp
        return cls(cutoffs, ConfusionArrays(tp, fp, fn, tn))

    def concatenate_batch(self, other: ConfusionBatch) -> ConfusionBatch:
        """Append the replicates of `other`, which must have the same cutoffs."""
        stacked = [np.vstack(pair) for pair in zip(self.confusion, other.confusion, strict=True)]
        return ConfusionBatch(self.cutoffs, ConfusionArrays(*stacked))

    @cached_property
    def bin_weights(self) -> FloatArray:
        """The weight between consecutive cutoffs, of shape (replicate, cutoff count − 1)."""
        return -np.diff(self.confusion.tp + self.confusion.fp, axis=1)

    @cached_property
    def _is_empty_bin(self) -> BoolArray:
        return self.bin_weights <= 0

    def find_optimal_cutoffs(self, criterion: Criterion) -> FloatArray:
        """Return each replicate's lowest optimal cutoff, or NaN if `criterion` is always −inf.

        A cutoff whose bin is empty in a replicate is not a candidate for that replicate.
        """
        values = self.confusion.evaluate_criterion(criterion)
        np.copyto(values[:, :-1], -np.inf, where=self._is_empty_bin)
        tie_floor = compute_tie_floor(values)
        optimal_indices = (values >= tie_floor).argmax(axis=1)
        is_feasible = tie_floor[:, 0] > -np.inf
        return np.where(is_feasible, self.cutoffs[optimal_indices], np.nan)


def select_bin_edges(sample: SortedScoredSample) -> FloatArray:
    """Select all distinct scores if there are few, or else quantiles of each class; then inf."""
    cutoffs = sample.cumulative_counts.list_cutoffs(_MAX_INSPECTED_SCORES)
    if len(cutoffs) <= _MAX_BINS + 1:
        return cutoffs
    # A cutoff tuned on few rows varies too much for narrow bins to add precision.
    bins_per_class = np.clip(2 * sample.row_count**0.5, _MIN_BINS_PER_CLASS, _MAX_BINS_PER_CLASS)
    return sample.cumulative_counts.list_cutoffs(int(bins_per_class))


def get_counts(sample: SortedScoredSample, *, is_cost_weighted: bool) -> CumulativeCounts:
    """Return the cumulative counts of `sample`, with or without cost weighting."""
    return sample.cost_weighted_counts if is_cost_weighted else sample.cumulative_counts


def _count_bin_scores(counts: CumulativeCounts, cutoffs: FloatArray) -> IntArray:
    """Count the scores in each bin, with shape (class, bin)."""
    bin_sizes = [
        np.diff(class_scores.find_cutoff_indices(cutoffs), append=len(class_scores.scores))
        for class_scores in counts.classes
    ]
    return np.array(bin_sizes)


def _sum_bin_weights(counts: CumulativeCounts, cutoffs: FloatArray) -> FloatArray:
    """Sum the weights in each bin, with shape (class, bin)."""
    confusion = counts.compute_confusion(cutoffs)
    return -np.diff([confusion.fp, confusion.tp], append=0)


def build_training_batch(
    folds: list[SortedScoredSample], cutoffs: FloatArray, *, is_cost_weighted: bool = False
) -> ConfusionBatch:
    """Build one replicate per fold, from the rows of all the other folds."""
    fold_counts = [get_counts(fold, is_cost_weighted=is_cost_weighted) for fold in folds]
    fold_weights = np.array([_sum_bin_weights(counts, cutoffs) for counts in fold_counts])
    training_indicators = 1 - np.eye(len(folds))
    training_weights = np.tensordot(training_indicators, fold_weights, axes=1)
    return ConfusionBatch.from_bin_weights(cutoffs, training_weights)


def build_bootstrap_batch(
    sample: SortedScoredSample,
    cutoffs: FloatArray,
    resample_count: int,
    seed: int,
    *,
    is_cost_weighted: bool = False,
) -> ConfusionBatch:
    """Build `resample_count` Poisson bootstrap replicates of the bins, or of the clusters."""
    rng = np.random.default_rng(seed)
    counts = get_counts(sample, is_cost_weighted=is_cost_weighted)
    if sample.cluster_ids is not None:
        weights = _resample_clusters(counts, cutoffs, sample.cluster_ids, resample_count, rng)
    elif counts.non_events.weights is None and counts.events.weights is None:
        weights = _resample_unweighted_bins(counts, cutoffs, resample_count, rng)
    else:
        weights = _resample_weighted_bins(sample, counts, cutoffs, resample_count, rng)
    return ConfusionBatch.from_bin_weights(cutoffs, weights)


def _resample_unweighted_bins(
    counts: CumulativeCounts, cutoffs: FloatArray, resample_count: int, rng: np.random.Generator
) -> FloatArray:
    """Draw a Poisson row count for each bin. Return weights of shape (resample, class, bin)."""
    bin_sizes = _count_bin_scores(counts, cutoffs)
    weight_factors = np.array([[class_scores.weight_factor] for class_scores in counts.classes])
    weights: FloatArray = (
        rng.poisson(bin_sizes, (resample_count, *bin_sizes.shape)) * weight_factors
    )
    return weights


def _resample_weighted_bins(
    sample: SortedScoredSample,
    counts: CumulativeCounts,
    cutoffs: FloatArray,
    resample_count: int,
    rng: np.random.Generator,
) -> FloatArray:
    """Draw a scaled Poisson weight for each bin, with shape (resample, class, bin).

    A bin is treated as its effective number of equally weighted rows, which preserves the mean and
    the variance of its total weight.
    """
    bin_weights = _sum_bin_weights(counts, cutoffs)
    bin_ids = _assign_bin_ids(counts, cutoffs)
    row_squares = sample.compute_row_squares(_concatenate_row_weights(counts))
    bin_squares = np.bincount(bin_ids, row_squares, bin_weights.size).reshape(bin_weights.shape)
    unit_weights = np.ones_like(bin_weights)
    np.divide(bin_squares, bin_weights, out=unit_weights, where=bin_weights > 0)
    effective_sizes = bin_weights / unit_weights
    weights: FloatArray = (
        rng.poisson(effective_sizes, (resample_count, *bin_weights.shape)) * unit_weights
    )
    return weights


def _resample_clusters(
    counts: CumulativeCounts,
    cutoffs: FloatArray,
    cluster_ids: IntArray,
    resample_count: int,
    rng: np.random.Generator,
) -> FloatArray:
    """Draw a Poisson multiplicity for each cluster. Return weights of shape (resample, class, bin).

    Many clusters are pooled at random first. Pools of whole clusters are still independent.
    """
    cluster_count = int(cluster_ids.max()) + 1
    pool_count = min(cluster_count, _MAX_CLUSTER_POOLS)
    cluster_pool_ids = rng.permutation(cluster_count) % pool_count
    bin_count = len(counts.classes) * len(cutoffs)
    pool_bin_ids = cluster_pool_ids[cluster_ids] * bin_count + _assign_bin_ids(counts, cutoffs)
    row_weights = _concatenate_row_weights(counts)
    pool_weights = np.bincount(pool_bin_ids, row_weights, pool_count * bin_count)
    multiplicities = rng.poisson(1, (resample_count, pool_count)).astype(np.float64)
    weights: FloatArray = multiplicities @ pool_weights.reshape(pool_count, bin_count)
    return weights.reshape(resample_count, len(counts.classes), len(cutoffs))


def _assign_bin_ids(counts: CumulativeCounts, cutoffs: FloatArray) -> IntArray:
    """Return each row's flat index into (class, bin), in canonical row order."""
    bin_sizes = _count_bin_scores(counts, cutoffs).ravel()
    bin_ids = np.arange(len(bin_sizes))
    return np.repeat(bin_ids, bin_sizes)


def _concatenate_row_weights(counts: CumulativeCounts) -> FloatArray:
    """Return each row's weight, including its class's weight factor, in canonical row order."""
    weights_by_class = [
        class_scores.apply_weights(np.full(len(class_scores.scores), class_scores.weight_factor))
        for class_scores in counts.classes
    ]
    return np.concatenate(weights_by_class)
