"""A decision rule over the whole grid of cost ratios, and its performance on a sample."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from costcut.stats.arrays import FloatArray, IntArray, cast_to_score_dtype, to_finite_or_none
from costcut.stats.calibration.calibrator import Calibrator
from costcut.stats.comparison.cost_weighted_sample import CostWeightedSample
from costcut.stats.policies.decision_rule import DecisionRule
from costcut.stats.samples.cumulative_counts import ConfusionArrays
from costcut.stats.samples.scored_sample import ScoredSample, SortedScoredSample
lazy from costcut.stats.comparison.cost_ratio_grid import CostRatioGrid

_BREAK_EVEN_TOLERANCE = 1e-14  # a row at its break-even ratio is positive despite rounding error


@dataclass(frozen=True)
class CutoffPath:
    """A model's decision rule at each cost ratio."""

    calibrator: Calibrator
    cutoffs: FloatArray | None
    """Non-increasing. None if per-row costs give each row a threshold."""
    optimism: FloatArray
    """The amount by which fitting on the evaluation rows understates the rule's cost."""
    cross_validation_bias: FloatArray | float = 0.0
    """An upper bound on the amount by which cross-fitting overstates the rule's cost."""

    def get_rule(self, ratio_index: int) -> DecisionRule:
        """Return the decision rule at `ratio_index`."""
        cutoff = None if self.cutoffs is None else to_finite_or_none(self.cutoffs[ratio_index])
        return DecisionRule(calibrator=self.calibrator, cutoff=cutoff)

    def find_first_positive_indices(self, sample: ScoredSample, grid: CostRatioGrid) -> IntArray:
        """Return the index of the lowest ratio at which each row is predicted positive."""
        if self.cutoffs is not None:
            return find_first_cutoff_indices(sample.scores, self.cutoffs)
        probabilities = self.calibrator.predict_probabilities(sample.scores).astype(np.float64)
        with np.errstate(divide="ignore", over="ignore"):
            break_even = (1 - probabilities) * sample.cost_fp / (probabilities * sample.cost_fn)
        indices = np.searchsorted(
            grid.fn_cost_multipliers, break_even * (1 - _BREAK_EVEN_TOLERANCE)
        )
        # At the stated ratio, the decisions must equal those of the stored rule exactly.
        stated_index = grid.stated_index
        decisions = self.get_rule(stated_index).compute_decisions(
            sample.scores, sample.cost_fp, sample.cost_fn
        )
        return np.where(
            decisions, np.minimum(indices, stated_index), np.maximum(indices, stated_index + 1)
        )


def find_first_cutoff_indices(scores: FloatArray, cutoffs: FloatArray) -> IntArray:
    """Return the index of the first of the non-increasing `cutoffs` that each score reaches."""
    ascending_cutoffs = cast_to_score_dtype(cutoffs[::-1], scores)
    return len(cutoffs) - np.searchsorted(ascending_cutoffs, scores, side="right")


def build_cost_weighted_sample(
    sample: SortedScoredSample, paths: list[CutoffPath], grid: CostRatioGrid
) -> CostWeightedSample[ScoredSample]:
    """Aggregate each class between the cutoffs of `paths`, so later work is independent of n.

    Rows with clusters or per-row costs cannot be aggregated.
    """
    multipliers = grid.fn_cost_multipliers
    if sample.cluster_ids is not None or sample.has_row_costs:
        return CostWeightedSample[ScoredSample].from_observations(sample, multipliers)

    cutoffs = np.concatenate([path.cutoffs for path in paths if path.cutoffs is not None])
    classes = zip(sample.class_slices, sample.cumulative_counts.classes, strict=True)
    class_starts = [
        class_slice.start + np.append(0, class_scores.find_cutoff_indices(cutoffs))
        for class_slice, class_scores in classes
    ]
    starts = np.unique(np.concatenate(class_starts))
    starts = starts[starts < len(sample)]
    if sample.weights is None:
        weights = squared_weights = np.diff(starts, append=len(sample)).astype(np.float64)
    else:
        weights = np.add.reduceat(sample.weights, starts)
        squared_weights = np.add.reduceat(sample.compute_row_squares(sample.weights), starts)
    aggregated_sample = replace(sample.take_rows(starts), weights=weights)
    return CostWeightedSample(aggregated_sample, squared_weights, multipliers)


@dataclass(frozen=True)
class PolicyPerformance:
    """One policy's confusion counts and cost per unit of weight, at each cost ratio."""

    sample: CostWeightedSample[ScoredSample]
    first_positive_indices: IntArray

    @cached_property
    def confusion(self) -> ConfusionArrays:
        """The weighted confusion counts."""
        return self.sample.compute_confusion(self.first_positive_indices)

    @cached_property
    def cell_costs(self) -> ConfusionArrays:
        """The stated error costs of the rows in each confusion cell."""
        return self.sample.compute_cell_costs(self.first_positive_indices)

    @cached_property
    def cost(self) -> FloatArray:
        """The misclassification cost."""
        return self.cell_costs.fp + self.cell_costs.fn * self.sample.fn_cost_multipliers
