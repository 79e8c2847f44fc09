"""Records that compare decision policies at one cost ratio."""

from dataclasses import dataclass, field

from costcut.schema.common_records import ConfusionCounts, Interval, Performance
from costcut.stats.comparison.baseline_comparison import BaselineKind, SwitchDecision
from costcut.stats.comparison.verdict import InconclusiveReason, Verdict
from costcut.stats.policies.decision_rule import Policy


@dataclass(frozen=True)
class CostsOnlyResult:
    """The policy that decides by each row's costs alone, at its in-sample optimal cutoff."""

    cut: float
    """Cutoff on the cost that varies by row or, if both vary, on their ratio."""
    counts: ConfusionCounts
    """Confusion counts of the policy."""
    cost: float
    """Cost per row of the policy."""
    cost_wasted: float
    """Part of the cost per row that is due to false positives."""


@dataclass(frozen=True)
class ScenarioResult:
    """The result under one assumption about the missing values."""

    verdict: Verdict
    """Verdict under the assumption."""
    follows: Policy
    """Recommended policy under the assumption."""
    cut: float | None
    """Cutoff of the model's rule in score units; None if it has no single cutoff."""
    saving: Interval
    """Saving per row of the model's rule, with its confidence interval."""
    prevalence: float
    """Event rate under the assumption, from 0 to 1."""


@dataclass(frozen=True)
class BaselineResult:
    """A comparison of the model's rule with the baseline policy."""

    name: str
    """Name of the baseline policy."""
    kind: BaselineKind
    """Source of the baseline: a column of decisions, a model, a cutoff or a deployed result."""
    saving: Interval
    """Saving per row of the model's rule over the baseline, with its confidence interval."""
    decision: SwitchDecision
    """Whether to "switch" to the model's rule or "keep" the baseline, or "unclear"."""
    more_actions: float
    """Change in actions per row on switching to the model's rule."""
    more_misses: float
    """Change in false negatives per row on switching to the model's rule."""
    counts: ConfusionCounts
    """Confusion counts of the baseline."""
    cost: float
    """Cost per row of the baseline."""
    cost_wasted: float
    """Part of the baseline's cost per row that is due to false positives."""
    model_cost: float
    """Cost per row of obtaining the baseline model's prediction."""
    cut: float | None
    """Cutoff of the baseline in score units; None if it has none."""
    is_judged: bool = True
    """False if the rows on which the policies differ were not followed up to the horizon."""


@dataclass(frozen=True)
class RatioResult(Performance):
    """The result at one cost ratio. `counts`, `cost` and `saving` describe the model's rule."""

    ratio: float
    """Cost ratio or, with per-row costs, the multiplier of every false-negative cost."""
    threshold: float | None
    """Probability threshold that the costs imply; None if it varies by row."""
    cut: float | None
    """Cutoff in score units; None with per-row costs, or if no cutoff is useful."""
    printed_threshold: float | None
    """Rounded threshold that classifies the evaluated rows identically."""
    verdict: Verdict
    """Verdict on the model at this ratio."""
    cheapest: Policy
    """Recommended policy at this ratio."""
    rival: Policy
    """Reference policy against which the saving is measured."""
    adjusted: bool
    """Whether the model's rule recalibrates the probabilities."""
    cost_wasted: float
    """Part of the cost per row that is due to false positives."""
    cost_all: float
    """Cost per row of acting on all rows."""
    cost_none: float
    """Cost per row of acting on no rows."""
    cost_habit: float
    """Cost per row at the current cutoff or, without one, at a probability of 0.5."""
    cost_habit_wasted: float
    """Part of `cost_habit` that is due to false positives."""
    net_benefit: Interval
    """Net benefit of the raw rule in true positives per row, with its confidence interval."""
    net_benefit_all: float
    """Net benefit of acting on all rows, in true positives per row."""
    net_benefit_recalibrated: float | None
    """Net benefit of the recalibrated rule, in true positives per row; None if there is none."""
    excess: float | None
    """Relative increase in expected cost from assuming this ratio when the stated one is true."""
    optimism: float = 0.0
    """Downward bias of the cost per row from in-sample fitting; `saving.low` corrects for it."""
    doubt: InconclusiveReason | None = None
    """Reason, other than sampling error, that makes the verdict inconclusive."""
    by_costs: CostsOnlyResult | None = None
    """Result of deciding by costs alone, if that is cheaper than acting on all or on none."""
    readings: list[ScenarioResult] = field(default_factory=list)
    """Results for the observed rows and under `left_out.other_reading`; empty if that is None."""
    model_cost: float = 0.0
    """Part of the cost per row that is due to obtaining the prediction."""
    versus_baseline: BaselineResult | None = None
    """Comparison with the baseline policy at this ratio; None without a baseline."""

    @property
    def conclusive_policy(self) -> Policy | None:
        """The recommended policy if the evidence for it is conclusive, and otherwise None."""
        if self.doubt:
            return None
        baseline = self.versus_baseline
        if baseline and self.cheapest == "baseline":
            return "baseline" if baseline.decision == "keep" else None
        if baseline and self.cheapest == "model" and baseline.decision != "switch":
            return None
        return None if self.verdict == "inconclusive" else self.cheapest

    def get_policy_performance(self, policy: Policy) -> tuple[ConfusionCounts, float, float]:
        """Return the confusion counts, the cost and the false-positive cost of `policy`."""
        event_count = self.counts.tp + self.counts.fn
        non_event_count = self.counts.fp + self.counts.tn
        result: CostsOnlyResult | BaselineResult | RatioResult | None
        match policy:
            case "all":
                counts = ConfusionCounts(event_count, non_event_count, 0, 0)
                return counts, self.cost_all, self.cost_all
            case "none":
                counts = ConfusionCounts(0, 0, event_count, non_event_count)
                return counts, self.cost_none, 0.0
            case "model":
                result = self
            case "costs":
                result = self.by_costs
            case "baseline":
                result = self.versus_baseline
        assert result is not None
        return result.counts, result.cost, result.cost_wasted


@dataclass(frozen=True)
class Recommendation:
    """The policy that the report recommends, whatever the verdict."""

    follows: Policy
    """Recommended policy: "model", "baseline", "all", "none" or "costs"."""
    cut: float | None
    """Cutoff of the policy, in score units or for "costs" in cost units; None if it has none."""
    counts: ConfusionCounts
    """Confusion counts of the policy."""
    cost: float
    """Cost per row of the policy."""
    saving: Interval
    """Saving per row over the best reference policy; 0 unless the policy is "model"."""

    @classmethod
    def from_ratio_result(cls, result: RatioResult) -> Recommendation:
        """Extract the recommended policy from `result`."""
        policy = result.cheapest
        counts, cost, _ = result.get_policy_performance(policy)
        if policy == "model":
            return cls(policy, result.cut, counts, cost, result.saving)
        cutoff = None
        if policy == "costs" and result.by_costs:
            cutoff = result.by_costs.cut
        elif policy == "baseline" and result.versus_baseline:
            cutoff = result.versus_baseline.cut
        return cls(policy, cutoff, counts, cost, Interval(0.0, 0.0, 0.0))
