"""The saving of a monitored rule over the reference policies, in one or more periods."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from costcut.schema.common_records import ConfusionCounts, Interval
from costcut.schema.monitoring_records import DECISION_SIDES, PeriodResult
from costcut.stats.arrays import BoolArray, IntArray
from costcut.stats.comparison.cost_weighted_sample import CostWeightedSample
from costcut.stats.intervals import IntervalArray
from costcut.stats.policies.decision_rule import DecisionRule, Policy
from costcut.stats.samples.scored_sample import ScoredSample

# The constant policy that agrees with a rule on side 0 (its negatives) and side 1 (its positives).
_CONSTANT_POLICIES: tuple[Policy, Policy] = ("none", "all")


class PeriodSample(NamedTuple):
    """The labeled rows of some periods, weighted to represent the other rows on their side."""

    sample: ScoredSample
    decisions: BoolArray
    reference_decisions: dict[Policy, BoolArray]
    total_coverage: float
    """The fraction of the periods' weight that `sample` represents."""
    labeled_side_coverage: float
    """The same fraction, of the weight outside `unlabeled_side`."""
    unlabeled_side: int | None
    """The decision, 0 or 1, whose rows mostly have no labels."""


def compute_reference_decisions(
    sample: ScoredSample, unlabeled_side: int | None, costs_only_cutoff: float | None
) -> dict[Policy, BoolArray]:
    """Return the decisions of each reference policy that the rule can be compared with.

    With an `unlabeled_side`, that is only the policy that agrees with the rule on that side.
    """
    policies = list(_CONSTANT_POLICIES)
    if unlabeled_side is not None:
        policies = [_CONSTANT_POLICIES[unlabeled_side]]
    elif costs_only_cutoff is not None:
        policies.append("costs")
    return {
        policy: DecisionRule(policy, cutoff=costs_only_cutoff).compute_decisions(
            sample.scores, sample.cost_fp, sample.cost_fn
        )
        for policy in policies
    }


def add_period_saving(
    period: PeriodResult, period_sample: PeriodSample, model_cost: float
) -> PeriodResult:
    """Add the saving over the cheapest reference policy: the minimum over them, bound by bound."""
    if not len(period_sample.sample):
        return period
    sample = CostWeightedSample.from_observations(period_sample.sample, np.ones(1))
    rule_indices = _to_first_positive_indices(period_sample.decisions)
    indices_by_policy = {
        policy: _to_first_positive_indices(decisions)
        for policy, decisions in period_sample.reference_decisions.items()
    }
    savings = {
        policy: sample.compare_policies(rule_indices, indices).interval
        for policy, indices in indices_by_policy.items()
    }
    min_saving = IntervalArray(*np.min(list(savings.values()), axis=0))
    # The rows that the sample does not represent add no saving.
    saving = Interval.from_interval_array(min_saving).scale_by(period_sample.total_coverage)

    cheapest_policy = min(savings, key=lambda policy: savings[policy].estimate[0])
    cell_costs = sample.compute_cell_costs(indices_by_policy[cheapest_policy])
    reference_cost = float(cell_costs.fp[0] + cell_costs.fn[0])
    confusion = sample.compute_confusion(rule_indices)
    unlabeled_side = period_sample.unlabeled_side
    return replace(
        period,
        counts=ConfusionCounts.from_values(*(counts[0] for counts in confusion)),
        saving=saving.shift_by(-model_cost),
        rival=cheapest_policy,
        reached=period_sample.labeled_side_coverage,
        rival_cost=reference_cost * period_sample.total_coverage,
        unseen=None if unlabeled_side is None else DECISION_SIDES[unlabeled_side],
    )


def _to_first_positive_indices(decisions: BoolArray) -> IntArray:
    """Encode `decisions` for a grid of one ratio: 0 for a positive and 1 for a negative."""
    return (~decisions).astype(np.int8)
