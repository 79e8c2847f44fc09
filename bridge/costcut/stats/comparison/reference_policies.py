"""The policies that need no model, and a model's saving over them.

The reference policies are treat all ("all"), treat none ("none") and, with per-row costs, deciding
by the costs alone ("costs"). Arrays have one entry per cost ratio; costs are per unit of weight.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.stats.comparison.cost_weighted_sample import CostWeightedSample
from costcut.stats.comparison.cutoff_path import (
    CutoffPath,
    PolicyPerformance,
    find_first_cutoff_indices,
)
from costcut.stats.intervals import IntervalArray
from costcut.stats.metrics.roc import find_convex_hull
from costcut.stats.policies.decision_rule import compute_cost_sort_key
from costcut.stats.samples.cumulative_counts import TIE_TOLERANCE, compute_tie_floor
from costcut.stats.samples.cutoff_rounding import round_between_scores
from costcut.stats.samples.scored_sample import ScoredSample

# The cost-only policy must beat both constant policies by more than this relative rounding error.
_COST_ONLY_TOLERANCE = 1e-9


class ReferencePolicies:
    """The costs of the reference policies on one sample.

    Attributes
    ----------
    min_cost
        The cost of the cheapest reference policy.
    cost_only_performance
        The performance of the cost-only policy; None without per-row costs.
    is_cost_only_cheapest
        Whether the cost-only policy is cheaper than both treat all and treat none.
    """

    def __init__(self, sample: CostWeightedSample[ScoredSample]) -> None:
        self.sample = sample
        treat_all_cells = sample.compute_cell_costs(np.zeros(len(sample.observations), np.int8))
        self.treat_all_cost = treat_all_cells.fp
        self.treat_none_cost = treat_all_cells.tp * sample.fn_cost_multipliers
        self.min_cost = np.minimum(self.treat_all_cost, self.treat_none_cost)
        self.cost_only_performance: PolicyPerformance | None = None
        self.is_cost_only_cheapest: BoolArray = np.zeros(sample.never_positive_index, np.bool_)
        if sample.observations.has_row_costs:
            self._fit_cost_only_policy()

    def _fit_cost_only_policy(self) -> None:
        """Find the cheapest cutoff on the costs, which gives every row the same probability."""
        observations = self.sample.observations
        keys, self._direction = compute_cost_sort_key(observations.cost_fp, observations.cost_fn)
        counts = (
            ScoredSample.from_observations(observations, keys * self._direction)
            .sort_rows()
            .cost_weighted_counts
        )
        cutoffs = counts.list_cutoffs()
        confusion = counts.compute_confusion(cutoffs)
        # At any ratio, the optimum is a vertex of the ROC convex hull.
        vertices = find_convex_hull(confusion.tp, confusion.fp)
        fn_costs = np.outer(self.sample.fn_cost_multipliers, confusion.fn[vertices])
        relative_costs = confusion.fp[vertices] + fn_costs
        relative_costs /= (self.min_cost * self.sample.total_weight)[:, None]
        is_optimal = -relative_costs >= compute_tie_floor(-relative_costs)
        optimal_cutoffs = cutoffs[vertices[is_optimal.argmax(axis=1)]]
        self._cutoffs = np.minimum.accumulate(round_between_scores(optimal_cutoffs, counts))

        performance = PolicyPerformance(self.sample, self.find_cost_only_indices(observations))
        self.cost_only_performance = performance
        self.is_cost_only_cheapest = performance.cost < self.min_cost * (1 - _COST_ONLY_TOLERANCE)
        self.min_cost = np.where(self.is_cost_only_cheapest, performance.cost, self.min_cost)

    def find_cost_only_indices(self, sample: ScoredSample) -> IntArray:
        """Return each row's first positive index under the cost-only policy."""
        keys, _ = compute_cost_sort_key(sample.cost_fp, sample.cost_fn)
        return find_first_cutoff_indices(keys * self._direction, self._cutoffs)

    def get_cost_only_cutoff(self, ratio_index: int) -> float:
        """Return the cost-only policy's cutoff, in the units of `compute_cost_sort_key`."""
        return float(self._cutoffs[ratio_index]) * self._direction

    def select_cheapest_policy(self, prefer_treat_all: BoolArray) -> NDArray[np.str_]:
        """Name the cheapest policy. `prefer_treat_all` breaks ties between "all" and "none"."""
        cost_difference = np.abs(self.treat_all_cost - self.treat_none_cost)
        is_tied = cost_difference < TIE_TOLERANCE * self.treat_all_cost
        is_treat_all = np.where(
            is_tied, prefer_treat_all, self.treat_all_cost < self.treat_none_cost
        )
        return np.select([self.is_cost_only_cheapest, is_treat_all], ["costs", "all"], "none")

    def clip_to_feasible_saving(
        self, saving: IntervalArray, reference_cost: FloatArray
    ) -> IntervalArray:
        """Clip `saving` between the savings of an always wrong and an always correct rule."""
        min_saving = reference_cost - self.treat_all_cost - self.treat_none_cost
        return saving.clip_bounds(min_saving, reference_cost)


@dataclass(frozen=True)
class PolicyComparison:
    """One rule of a model, compared with each reference policy."""

    cutoff_path: CutoffPath
    performance: PolicyPerformance
    reference_policies: ReferencePolicies
    model_cost: float = 0.0
    """The cost per row of obtaining the model's inputs."""

    def compute_gross_saving(self, reference: IntArray | int) -> IntervalArray:
        """Return the saving before `model_cost` over the first positive indices `reference`.

        The confidence interval is widened for the bias of a rule fitted on the evaluation rows.
        """
        difference = self.reference_policies.sample.compare_policies(
            self.performance.first_positive_indices, reference
        )
        return difference.interval.expand_bounds(
            self.cutoff_path.optimism, self.cutoff_path.cross_validation_bias
        )

    def _compute_net_saving(self, reference: IntArray | int) -> IntervalArray:
        return self.compute_gross_saving(reference).subtract_constant(self.model_cost)

    @property
    def cost(self) -> FloatArray:
        """The misclassification cost plus `model_cost`."""
        return self.performance.cost + self.model_cost

    @cached_property
    def saving_over_none(self) -> IntervalArray:
        """The saving over treat none, which depends only on the predicted positives."""
        return self._compute_net_saving(self.reference_policies.sample.never_positive_index)

    @cached_property
    def saving_over_all(self) -> IntervalArray:
        """The saving over treat all, which depends only on the predicted negatives."""
        return self._compute_net_saving(0)

    @cached_property
    def saving(self) -> IntervalArray:
        """The saving over the cheapest policy: the minimum over the policies, bound by bound."""
        references = self.reference_policies
        saving = self.saving_over_none.take_minimum(self.saving_over_all)
        cost_only = references.cost_only_performance
        if cost_only is not None:
            saving_over_costs = self._compute_net_saving(cost_only.first_positive_indices)
            min_saving = saving.take_minimum(saving_over_costs)
            return min_saving.select_where(references.is_cost_only_cheapest, saving)

        # No rule saves or loses more than this, at any prevalence.
        sample = references.sample
        cost_fp = sample.observations.cost_fp
        cost_fn = sample.observations.cost_fn * sample.fn_cost_multipliers
        max_loss = np.maximum(cost_fp, cost_fn)
        max_saving = cost_fp * cost_fn / (cost_fp + cost_fn)
        return saving.clip_bounds(-max_loss - self.model_cost, max_saving - self.model_cost)

    @property
    def corrected_saving(self) -> FloatArray:
        """The optimism-corrected estimate of the saving on new rows."""
        return self.saving.estimate - self.cutoff_path.optimism

    @property
    def action_rate(self) -> FloatArray:
        """The weighted fraction of the rows that are predicted positive."""
        confusion = self.performance.confusion
        return (confusion.tp + confusion.fp) / confusion.total

    @property
    def is_treat_all(self) -> BoolArray:
        """Whether every row is predicted positive."""
        confusion = self.performance.confusion
        return np.asarray(confusion.fn + confusion.tn == 0)

    def matches_policy(self, policy: NDArray[np.str_]) -> BoolArray:
        """Mask the ratios at which the rule decides exactly as `policy`, or ignores the score."""
        matches_none = (policy == "none") & (self.action_rate == 0)
        matches_constant = np.where(policy == "all", self.is_treat_all, matches_none)
        cost_only = self.reference_policies.cost_only_performance
        if cost_only is None:
            return matches_constant
        difference = self.reference_policies.sample.compare_policies(
            self.performance.first_positive_indices, cost_only.first_positive_indices
        )
        is_concordant = difference.gains.total + difference.losses.total == 0
        matches_costs = (policy == "costs") & is_concordant
        ignores_score = self.cutoff_path.calibrator.slope == 0
        return np.asarray(matches_constant | matches_costs | ignores_score)
