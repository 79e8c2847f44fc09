"""The comparison of a model's reported rule with the baseline policy, at every cost ratio.

The baseline is the policy in use. It remains recommended unless the model, or a reference policy,
is significantly cheaper. Costs are per unit of weight.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.stats.comparison.cost_weighted_sample import CostWeightedSample
from costcut.stats.comparison.cutoff_path import CutoffPath, PolicyPerformance
from costcut.stats.comparison.verdict import MATERIAL_SAVING_FRACTION, StringArray, VerdictTable
from costcut.stats.intervals import IntervalArray
from costcut.stats.samples.cumulative_counts import TIE_TOLERANCE, ConfusionArrays
from costcut.stats.samples.scored_sample import ScoredSample
lazy from costcut.stats.comparison.model_evaluator import ModelEvaluator
lazy from costcut.stats.comparison.reference_policies import PolicyComparison

type BaselineKind = Literal["column", "model", "cut", "deployed"]
# Not a `type` statement, because `typing.get_args` must list its values.
SwitchDecision = Literal["switch", "keep", "unclear"]

# A monitored rule is not changed to save less than this fraction of its cost.
MIN_SWITCH_SAVING_FRACTION = 0.02
# Repeated testing inflates the type I error, so the confidence margin is widened by this factor.
_REPEATED_TESTING_FACTOR = 1.5
_WEIGHT_TOLERANCE = 1e-12  # relative


@dataclass(frozen=True, kw_only=True)
class BaselinePolicy:
    """The policy in use, with its decision on each labeled row."""

    name: str
    kind: BaselineKind
    sample: ScoredSample
    """The labeled rows, weighted for the comparison of this policy with the model's rule."""
    first_positive_indices: IntArray
    """For each row of `sample`, the index of the lowest ratio at which it is predicted positive."""
    strata: IntArray | None = None
    """The strata of the censoring weights in `sample`; None without censoring."""
    is_evaluable: bool = True
    """False if the rows on which it differs from the model were not followed to the horizon."""
    cutoffs: FloatArray | None = None
    """Its cutoff on the risk scores at each ratio, if it has one."""
    direction: int = 1
    """The factor that converts `cutoffs` to the user's scores."""
    model_cost: float = 0.0
    fitted_path: CutoffPath | None = None
    """A champion model's rule, whose bias from fitting widens the confidence interval."""
    is_monitored: bool = False
    """Whether the comparison is repeated in every period."""
    has_drifted: bool = False
    """Whether its outcomes have a change point, so that its earlier performance is no evidence."""
    previous_decision: str | None = None
    """A decision to change or stop, from other rows since then. Weak evidence cannot undo it."""

    @property
    def optimism(self) -> FloatArray | float:
        """The amount by which fitting on the evaluation rows understates this policy's cost."""
        return self.fitted_path.optimism if self.fitted_path else 0.0

    @property
    def cross_validation_bias(self) -> FloatArray | float:
        """An upper bound on the amount by which cross-fitting overstates this policy's cost."""
        return self.fitted_path.cross_validation_bias if self.fitted_path else 0.0

    def should_switch(self, model_saving: IntervalArray, baseline_cost: FloatArray) -> BoolArray:
        """Mask the ratios at which the model's saving over this policy justifies a switch."""
        if not self.is_monitored:
            return model_saving.low > 0
        if self.previous_decision == "change":
            return model_saving.estimate > 0
        margin_factor = 1 if self.has_drifted else _REPEATED_TESTING_FACTOR
        margin = margin_factor * (model_saving.estimate - model_saving.low)
        min_saving = np.maximum(margin, MIN_SWITCH_SAVING_FRACTION * baseline_cost)
        return np.asarray(model_saving.estimate > min_saving)

    def should_stop(self, reference_saving: IntervalArray, baseline_cost: FloatArray) -> BoolArray:
        """Mask the ratios at which a reference policy's saving over this one justifies stopping."""
        if self.previous_decision == "stop":
            return reference_saving.high > 0
        is_noninferior = reference_saving.low > -MATERIAL_SAVING_FRACTION * baseline_cost
        is_probably_cheaper = (reference_saving.estimate > 0) & is_noninferior
        return np.asarray((reference_saving.low > 0) | (is_probably_cheaper & self.has_drifted))


@dataclass(frozen=True, kw_only=True)
class BaselineComparison:
    """The result of the comparison, with one entry per cost ratio in each array."""

    baseline: BaselinePolicy
    saving: IntervalArray
    """The saving of the model's reported rule over the baseline."""
    decision: StringArray
    """A `SwitchDecision` between the model and the baseline."""
    policy: StringArray
    """The recommended policy: "baseline", "model" or the name of a reference policy."""
    baseline_confusion: ConfusionArrays
    baseline_cost: FloatArray
    baseline_fp_cost: FloatArray


class _RuleComparison(NamedTuple):
    """One of the model's rules against the baseline. Each last axis is the cost ratio."""

    saving: FloatArray
    """The fields of an `IntervalArray`, stacked."""
    baseline_confusion: FloatArray
    """The fields of a `ConfusionArrays`, stacked."""
    baseline_cost: FloatArray
    baseline_fp_cost: FloatArray
    is_concordant: BoolArray
    """Whether the two make the same decision on every row."""
    is_within_labeled_side: BoolArray
    """If only one side of the baseline has labels, whether the two differ on that side alone."""


def compare_with_baseline(
    evaluator: ModelEvaluator, baseline: BaselinePolicy
) -> BaselineComparison:
    """Decide between the model, `baseline` and the reference policies at each ratio."""
    table = evaluator.verdict_table
    sample = CostWeightedSample.from_observations(
        baseline.sample, evaluator.ratio_grid.fn_cost_multipliers
    )
    comparison = _compare_reported_rules(evaluator, baseline, sample)
    saving = IntervalArray(*comparison.saving)
    baseline_cost = comparison.baseline_cost

    is_two_sided = (table.inconclusive_reason == "") & baseline.is_evaluable
    is_one_sided = table.inconclusive_reason == "one_side"
    is_one_sided &= baseline.is_evaluable and baseline.is_monitored
    # With labels on only one side, a change that stays within that side can still be evaluated.
    can_switch = is_two_sided | (is_one_sided & comparison.is_within_labeled_side)
    can_keep = is_two_sided | (table.inconclusive_reason == "training_rows")
    is_model_costlier = saving.high < -TIE_TOLERANCE * baseline_cost
    is_model_redundant = comparison.is_concordant & (
        evaluator.options.model_cost >= baseline.model_cost
    )
    should_switch = can_switch & baseline.should_switch(saving, baseline_cost)
    should_keep = can_keep & (is_model_costlier | is_model_redundant)

    should_stop = _should_stop_baseline(
        evaluator,
        baseline,
        sample,
        baseline_cost,
        is_two_sided=is_two_sided,
        is_one_sided=is_one_sided,
    )
    prefers_reference = is_one_sided & (table.saving.estimate <= 0)
    if baseline.previous_decision == "stop":
        prefers_reference |= ~should_switch
    replacement_policy = np.where(prefers_reference, table.reference_policy, table.policy)
    return BaselineComparison(
        baseline=baseline,
        saving=saving,
        decision=np.select([should_switch, should_keep], ["switch", "keep"], "unclear"),
        policy=np.where(should_switch | should_stop, replacement_policy, "baseline"),
        baseline_confusion=ConfusionArrays(*comparison.baseline_confusion),
        baseline_cost=baseline_cost,
        baseline_fp_cost=comparison.baseline_fp_cost,
    )


def _compare_reported_rules(
    evaluator: ModelEvaluator, baseline: BaselinePolicy, sample: CostWeightedSample[ScoredSample]
) -> _RuleComparison:
    """Compare each rule that is reported at any ratio, and select the reported one at each."""
    baseline_performance = PolicyPerformance(sample, baseline.first_positive_indices)
    reported_indices = evaluator.verdict_table.reported_rule_index
    rule_indices, choices = np.unique(reported_indices, return_inverse=True)
    comparisons = [
        _compare_rule(evaluator, evaluator.comparisons[rule_index], baseline, baseline_performance)
        for rule_index in rule_indices.tolist()
    ]
    fields = [np.choose(choices, values) for values in zip(*comparisons, strict=True)]
    return _RuleComparison._make(fields)


def _compare_rule(
    evaluator: ModelEvaluator,
    rule_comparison: PolicyComparison,
    baseline: BaselinePolicy,
    baseline_performance: PolicyPerformance,
) -> _RuleComparison:
    """Compare the rule of `rule_comparison` with `baseline`, on the baseline's sample."""
    path = rule_comparison.cutoff_path
    sample = baseline_performance.sample
    model_indices = path.find_first_positive_indices(baseline.sample, evaluator.ratio_grid)
    model_performance = PolicyPerformance(sample, model_indices)

    difference = sample.compare_policies(model_indices, baseline.first_positive_indices)
    saving = difference.interval.expand_bounds(
        path.optimism + baseline.cross_validation_bias,
        path.cross_validation_bias + baseline.optimism,
    )
    saving = saving.clip_bounds(-model_performance.cost, baseline_performance.cost)
    saving = saving.subtract_constant(evaluator.options.model_cost - baseline.model_cost)

    # Under censoring this sample has other weights than the model's reported metrics, so the
    # baseline's metrics are those reported plus the difference that is measured here.
    reported = rule_comparison.performance
    confusion = np.array(reported.confusion) + np.array(baseline_performance.confusion)
    confusion -= np.array(model_performance.confusion)
    cost = reported.cost + baseline_performance.cost - model_performance.cost
    fp_cost = reported.cell_costs.fp + baseline_performance.cell_costs.fp
    fp_cost -= model_performance.cell_costs.fp
    return _RuleComparison(
        saving=np.array(saving),
        baseline_confusion=confusion,
        baseline_cost=cost + baseline.model_cost,
        baseline_fp_cost=fp_cost,
        is_concordant=difference.gains.total + difference.losses.total == 0,
        is_within_labeled_side=_is_within_labeled_side(
            model_indices, baseline_performance, evaluator.verdict_table
        ),
    )


def _is_within_labeled_side(
    model_indices: IntArray, baseline_performance: PolicyPerformance, table: VerdictTable
) -> BoolArray:
    """Mask the ratios at which the model changes no decision on the baseline's unlabeled side."""
    baseline_indices = baseline_performance.first_positive_indices
    baseline_weight = baseline_performance.confusion.tp + baseline_performance.confusion.fp

    def matches_baseline_weight(first_positive_indices: IntArray) -> BoolArray:
        confusion = baseline_performance.sample.compute_confusion(first_positive_indices)
        positive_weight = confusion.tp + confusion.fp
        return np.isclose(positive_weight, baseline_weight, rtol=_WEIGHT_TOLERANCE, atol=0)

    # The minimum of the indices gives the union of the positives; the maximum, their intersection.
    adds_no_positives = matches_baseline_weight(np.minimum(model_indices, baseline_indices))
    removes_no_positives = matches_baseline_weight(np.maximum(model_indices, baseline_indices))
    # If only the positives are labeled, the reference policy is treat none.
    return np.where(table.reference_policy == "none", adds_no_positives, removes_no_positives)


def _should_stop_baseline(
    evaluator: ModelEvaluator,
    baseline: BaselinePolicy,
    sample: CostWeightedSample[ScoredSample],
    baseline_cost: FloatArray,
    *,
    is_two_sided: BoolArray,
    is_one_sided: BoolArray,
) -> BoolArray:
    """Mask the ratios at which a reference policy is cheap enough to end `baseline`."""
    references = evaluator.raw_comparison.reference_policies
    sample_length = len(baseline.sample)
    indices_by_policy: dict[str, IntArray] = {
        "all": np.zeros(sample_length, np.int64),
        "none": np.full(sample_length, sample.never_positive_index),
    }
    if baseline.is_monitored and references.cost_only_performance is not None:
        indices_by_policy["costs"] = references.find_cost_only_indices(baseline.sample)

    should_stop = np.zeros(sample.never_positive_index, np.bool_)
    for policy, indices in indices_by_policy.items():
        difference = sample.compare_policies(indices, baseline.first_positive_indices)
        saving = difference.interval.expand_bounds(baseline.cross_validation_bias, 0)
        saving = saving.subtract_constant(-baseline.model_cost)
        is_reference = evaluator.verdict_table.reference_policy == policy
        is_eligible = is_two_sided | (is_one_sided & is_reference)
        if policy == "costs":
            is_eligible &= references.is_cost_only_cheapest
        should_stop |= is_eligible & baseline.should_stop(saving, baseline_cost)
    if baseline.previous_decision != "stop":
        should_stop &= references.min_cost < baseline_cost
    return should_stop
