"""The cutoff of each threshold method, with its bootstrap interval and cross-validated cost."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from costcut.stats.arrays import FloatArray
from costcut.stats.calibration.calibrator import Calibrator
from costcut.stats.samples.cumulative_counts import Criterion, CumulativeCounts
from costcut.stats.samples.cutoff_rounding import snap_to_bin_edges
from costcut.stats.samples.scored_sample import SortedScoredSample
from costcut.stats.thresholds import criteria
from costcut.stats.thresholds.resampling import (
    ConfusionBatch,
    build_bootstrap_batch,
    build_training_batch,
    get_counts,
    select_bin_edges,
)
from costcut.stats.thresholds.threshold_methods import (
    ThresholdMethod,
    ThresholdOptions,
    TuningContext,
    select_threshold_methods,
)

RESAMPLE_COUNT = 200
_MAX_TIED_CUTOFFS = 10
# Each tail of the 90% bootstrap interval holds one in this many resamples.
_TAIL_DIVISOR = 20


class TunedCutoff(NamedTuple):
    """The cutoff that a threshold method selects, and its stability."""

    cutoff: float
    """Infinity means that no row is predicted positive."""
    tied_cutoffs: FloatArray
    """The lowest ten of the other cutoffs with the same criterion value."""
    bootstrap_interval: tuple[float, float] | None
    """The 90% percentile interval of the cutoff."""
    held_out_cost: float | None
    """The cross-validated cost per unit of weight."""


@dataclass(frozen=True)
class ThresholdTuner:
    """A tuner of threshold methods on a sample and on its replicates.

    The replicates are the training set of each fold, followed by the bootstrap resamples.
    """

    sample: SortedScoredSample
    folds: list[SortedScoredSample]
    calibrator: Calibrator
    mean_probability: float
    options: ThresholdOptions
    seed: int
    resample_count: int = RESAMPLE_COUNT

    def tune_all_methods(self) -> dict[str, TunedCutoff]:
        """Tune every enabled method, omitting those that have no feasible cutoff."""
        tuned_cutoffs = {}
        for name, method in select_threshold_methods(self.options).items():
            # A user-defined criterion may not meet the conditions of branch and bound.
            allow_pruning = name not in self.options.criteria
            tuned = self._tune_method(method, allow_pruning=allow_pruning, is_cost_weighted=False)
            if tuned is not None:
                tuned_cutoffs[name] = tuned
        return tuned_cutoffs

    def tune_min_cost(self) -> TunedCutoff:
        """Tune the cutoff that minimises the empirical misclassification cost."""
        is_cost_weighted = self.sample.has_row_costs
        if is_cost_weighted:
            criterion = criteria.make_cost_criterion(1.0, 1.0)
        else:
            cost_fp = float(self.sample.cost_fp)
            cost_fn = float(self.sample.cost_fn)
            # Normalise the costs, so that ties do not depend on their unit.
            unit_cost = min(cost_fp, cost_fn)
            criterion = criteria.make_cost_criterion(cost_fp / unit_cost, cost_fn / unit_cost)
        method = ThresholdMethod.from_criterion("", criterion)
        tuned = self._tune_method(method, allow_pruning=True, is_cost_weighted=is_cost_weighted)
        assert tuned is not None
        return tuned

    @cached_property
    def _replicates(self) -> ConfusionBatch:
        """The replicates without cost weighting, which all methods share."""
        return self._build_replicates(is_cost_weighted=False)

    def _build_replicates(self, *, is_cost_weighted: bool) -> ConfusionBatch:
        edges = select_bin_edges(self.sample)
        training_sets = build_training_batch(self.folds, edges, is_cost_weighted=is_cost_weighted)
        resamples = build_bootstrap_batch(
            self.sample, edges, self.resample_count, self.seed, is_cost_weighted=is_cost_weighted
        )
        return training_sets.concatenate_batch(resamples)

    @cached_property
    def _replicate_context(self) -> TuningContext:
        """The tuning context with one value per replicate."""
        replicates = self._replicates
        sample_confusion = self.sample.cumulative_counts.compute_confusion(replicates.cutoffs)
        sample_bin_weights = -np.diff(sample_confusion.tp + sample_confusion.fp)
        # Each bin is represented by its lowest score, which biases the mean downwards.
        bin_probabilities = self.calibrator.predict_probabilities(replicates.cutoffs[:-1])
        binned_mean = np.average(bin_probabilities, weights=sample_bin_weights)
        bias_correction = self.mean_probability - binned_mean

        event_weights = replicates.confusion.tp[:, 0]
        total_weights = replicates.confusion.total[:, 0]
        with np.errstate(invalid="ignore"):
            prevalences = event_weights / total_weights
            binned_means = replicates.bin_weights @ bin_probabilities / total_weights
            mean_probabilities = np.clip(binned_means + bias_correction, 0, 1)
        compute_maximum = partial(_compute_replicate_maxima, replicates)
        return TuningContext(prevalences, mean_probabilities, compute_maximum)

    def _tune_method(
        self, method: ThresholdMethod, *, allow_pruning: bool, is_cost_weighted: bool
    ) -> TunedCutoff | None:
        """Apply `method` to the sample and its replicates. Return None if it is infeasible."""
        counts = get_counts(self.sample, is_cost_weighted=is_cost_weighted)
        compute_maximum = partial(_compute_sample_maximum, counts)
        context = TuningContext(counts.prevalence, self.mean_probability, compute_maximum)
        if method.make_criterion is not None:
            criterion = method.make_criterion(self.options, context)
            cutoffs = counts.find_optimal_cutoffs(criterion, allow_pruning=allow_pruning)
            if is_cost_weighted:
                replicates = self._build_replicates(is_cost_weighted=True)
            else:
                replicates = self._replicates
            replicate_criterion = method.make_criterion(self.options, self._replicate_context)
            replicate_cutoffs = replicates.find_optimal_cutoffs(replicate_criterion)
        elif method.get_threshold is not None:
            threshold = method.get_threshold(context)
            cutoffs = np.atleast_1d(self.calibrator.compute_cutoff(threshold))
            replicate_thresholds = method.get_threshold(self._replicate_context)
            replicate_cutoffs = self.calibrator.compute_cutoff(replicate_thresholds)
        else:
            assert self.options.current_cut is not None
            cutoffs = np.array([self.options.current_cut])
            replicate_cutoffs = cutoffs
        if not len(cutoffs):
            return None
        return self._summarise_cutoffs(cutoffs, replicate_cutoffs if method.is_tuned else None)

    def _summarise_cutoffs(
        self, optimal_cutoffs: FloatArray, replicate_cutoffs: FloatArray | None
    ) -> TunedCutoff:
        """Select the lowest of `optimal_cutoffs`, and summarise `replicate_cutoffs` if given."""
        counts = self.sample.cumulative_counts
        lowest_cutoff = self._replace_negative_infinity(optimal_cutoffs[:1])
        cutoff = float(snap_to_bin_edges(lowest_cutoff, counts)[0])
        tied_cutoffs = snap_to_bin_edges(optimal_cutoffs[1 : _MAX_TIED_CUTOFFS + 1], counts)
        if replicate_cutoffs is None:
            return TunedCutoff(cutoff, tied_cutoffs, bootstrap_interval=None, held_out_cost=None)
        fold_count = len(self.folds)
        return TunedCutoff(
            cutoff,
            tied_cutoffs,
            bootstrap_interval=self._compute_percentile_interval(replicate_cutoffs[fold_count:]),
            held_out_cost=self._compute_held_out_cost(replicate_cutoffs[:fold_count]),
        )

    def _replace_negative_infinity(self, cutoffs: FloatArray) -> FloatArray:
        """Replace −inf, a constant calibrator's cutoff for treat-all, with the lowest score."""
        lowest_score = self._replicates.cutoffs[0]
        return np.where(cutoffs == -np.inf, lowest_score, cutoffs)

    def _compute_percentile_interval(self, cutoffs: FloatArray) -> tuple[float, float] | None:
        """Return the 90% percentile interval of the `cutoffs` that are not NaN, if any."""
        feasible_cutoffs = cutoffs[~np.isnan(cutoffs)]
        if not len(feasible_cutoffs):
            return None
        sorted_cutoffs = np.sort(self._replace_negative_infinity(feasible_cutoffs))
        tail_count = len(sorted_cutoffs) // _TAIL_DIVISOR
        return float(sorted_cutoffs[tail_count]), float(sorted_cutoffs[-1 - tail_count])

    @cached_property
    def _fold_costs_at_edges(self) -> FloatArray:
        """The total costs of shape (fold, bin edge). Most methods select a bin edge."""
        return np.array([fold.compute_total_cost(self._replicates.cutoffs) for fold in self.folds])

    def _compute_held_out_cost(self, fold_cutoffs: FloatArray) -> float | None:
        """Return the mean cost of applying each cutoff to its held-out fold; None if any is NaN."""
        if np.isnan(fold_cutoffs).any():
            return None
        edges = self._replicates.cutoffs
        edge_indices = np.searchsorted(edges, fold_cutoffs).tolist()
        fold_costs = []
        for fold_index, cutoff in enumerate(fold_cutoffs):
            edge_index = edge_indices[fold_index]
            if edges[edge_index] == cutoff:
                cost = self._fold_costs_at_edges[fold_index, edge_index]
            else:
                cost = self.folds[fold_index].compute_total_cost(cutoff)
            fold_costs.append(float(cost))
        return sum(fold_costs) / self.sample.cumulative_counts.total_weight


def _compute_sample_maximum(counts: CumulativeCounts, criterion: Criterion) -> FloatArray:
    """Return the maximum of `criterion` over all cutoffs, with shape (1,)."""
    optimal_cutoff = counts.find_optimal_cutoffs(criterion)[:1]
    return counts.compute_confusion(optimal_cutoff).evaluate_criterion(criterion)


def _compute_replicate_maxima(replicates: ConfusionBatch, criterion: Criterion) -> FloatArray:
    """Return the maximum of `criterion` over all cutoffs, with shape (replicate, 1)."""
    values = replicates.confusion.evaluate_criterion(criterion)
    maxima: FloatArray = values.max(axis=1, keepdims=True)
    return maxima
