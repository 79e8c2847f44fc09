"""A policy's counts per 1,000 rows, and its differences from another policy."""

import math
from typing import Literal, NamedTuple

from costcut.report.number_formats import format_fixed
from costcut.schema.common_records import ConfusionCounts, Interval
from costcut.schema.policy_records import RatioResult
from costcut.stats.policies.decision_rule import Policy

_MAX_DECIMAL_PLACES = 6
_MAX_BAR_PERCENT = 99


class CountsPerThousand(NamedTuple):
    """TP, FN, FP and TN per 1,000 rows, rounded so that they add up to 1,000."""

    tp: float
    fn: float
    fp: float
    tn: float
    decimal_places: int

    @classmethod
    def from_counts(cls, counts: ConfusionCounts) -> CountsPerThousand:
        """Scale `counts`, with enough decimal places to show the minority class.

        >>> CountsPerThousand.from_counts(ConfusionCounts(1, 1, 1, 3))
        CountsPerThousand(tp=167.0, fn=166.0, fp=167.0, tn=500.0, decimal_places=0)
        """
        scale = 1000 / counts.total
        minority_count = min(counts.tp + counts.fn, counts.fp + counts.tn) * scale
        magnitude = math.floor(math.log10(max(minority_count, 1e-9) / 2))
        decimal_places = min(max(1 - magnitude, 0), _MAX_DECIMAL_PLACES)
        events = round((counts.tp + counts.fn) * scale, decimal_places)
        tp = round(counts.tp * scale, decimal_places)
        fp = min(round(counts.fp * scale, decimal_places), 1000 - events)
        return cls(tp, events - tp, fp, 1000 - events - fp, decimal_places)

    @property
    def actions(self) -> float:
        """The predicted positives."""
        return self.tp + self.fp

    @property
    def events(self) -> float:
        """The rows with the event."""
        return self.tp + self.fn

    @property
    def non_events(self) -> float:
        """The rows without the event."""
        return self.fp + self.tn


class RateDifference(NamedTuple):
    """The difference between two policies in a count."""

    per_row: float
    per_thousand: float
    """The difference of the two rounded counts, so that the printed numbers agree."""
    decimal_places: int

    @classmethod
    def from_rate(cls, per_row: float, decimal_places: int) -> RateDifference:
        """Round a difference per row that has no printed counts to agree with."""
        return cls(per_row, round(1000 * per_row, decimal_places), decimal_places)

    def format_magnitude(self) -> str:
        """Format the absolute difference per 1,000 rows."""
        magnitude = abs(self.per_thousand)
        # The decimal places that a rare event needs are too many for a common action.
        if magnitude >= 10:
            return format_fixed(magnitude, min(self.decimal_places, 1))
        if magnitude >= 1:
            return format_fixed(magnitude, min(self.decimal_places, 2))
        return format_fixed(magnitude, self.decimal_places)


class SavingSummary(NamedTuple):
    """A saving per row, and the cost per row that it is subtracted from."""

    saving: Interval
    reference_cost: float


class PooledEffect(NamedTuple):
    """The effect over all groups, when each follows its own recommendation."""

    saving: Interval
    reference_cost: float
    actions: RateDifference
    misses: RateDifference


class PolicyEffect(NamedTuple):
    """A policy compared with the baseline or, without one, the cheapest model-free policy."""

    policy: Policy
    reference_policy: Policy
    actions: RateDifference
    misses: RateDifference
    saving: Interval
    """Only the model's rule has a confidence interval of nonzero width."""
    reference_cost: float

    @classmethod
    def from_ratio_result(cls, ratio_result: RatioResult, policy: Policy) -> PolicyEffect:
        """Compare `policy` with the reference policy of `ratio_result`."""
        baseline = ratio_result.versus_baseline
        reference_policy: Policy = "baseline" if baseline else ratio_result.rival
        counts, cost, _ = ratio_result.get_policy_performance(policy)
        reference_counts, reference_cost, _ = ratio_result.get_policy_performance(reference_policy)
        rounded = CountsPerThousand.from_counts(counts)
        rounded_reference = CountsPerThousand.from_counts(reference_counts)
        actions = RateDifference(
            (counts.tp + counts.fp - reference_counts.tp - reference_counts.fp) / counts.total,
            round(rounded.actions - rounded_reference.actions, _MAX_DECIMAL_PLACES),
            rounded.decimal_places,
        )
        misses = RateDifference(
            (counts.fn - reference_counts.fn) / counts.total,
            round(rounded.fn - rounded_reference.fn, _MAX_DECIMAL_PLACES),
            rounded.decimal_places,
        )
        if policy == "model":
            saving = (baseline or ratio_result).saving
        else:
            difference = reference_cost - cost
            saving = Interval(difference, difference, difference)
        return cls(policy, reference_policy, actions, misses, saving, reference_cost)


type TabulatedPolicy = Policy | Literal["habit"]
"""A policy, or "habit" for the model at the default cutoff."""


class PolicyRow(NamedTuple):
    """One row of the table of policies. Bar widths are percentages of the highest cost."""

    policy: TabulatedPolicy
    counts: CountsPerThousand
    cost: float
    fp_bar_width: float
    fn_bar_width: float
    model_cost_bar_width: float


class _PolicyCosts(NamedTuple):
    policy: TabulatedPolicy
    counts: ConfusionCounts
    cost: float
    fp_cost: float
    model_cost: float

    def build_row(self, bar_scale: float) -> PolicyRow:
        fn_cost = max(self.cost - self.fp_cost - self.model_cost, 0)
        widths = (round(part * bar_scale, 1) for part in (self.fp_cost, fn_cost, self.model_cost))
        counts = CountsPerThousand.from_counts(self.counts)
        return PolicyRow(self.policy, counts, self.cost, *widths)


def build_policy_rows(
    ratio_result: RatioResult, default_counts: ConfusionCounts | None
) -> list[PolicyRow]:
    """Tabulate the policies. Without a baseline, `default_counts` adds the default cutoff."""

    def get_costs(policy: Policy, model_cost: float = 0.0) -> _PolicyCosts:
        return _PolicyCosts(policy, *ratio_result.get_policy_performance(policy), model_cost)

    policies = [get_costs("model", ratio_result.model_cost)]
    if ratio_result.versus_baseline:
        policies.append(get_costs("baseline", ratio_result.versus_baseline.model_cost))
    elif default_counts:
        policies.append(
            _PolicyCosts(
                "habit",
                default_counts,
                ratio_result.cost_habit,
                ratio_result.cost_habit_wasted,
                ratio_result.model_cost,
            )
        )
    if ratio_result.by_costs:
        policies.append(get_costs("costs"))
    policies += [get_costs("all"), get_costs("none")]
    bar_scale = _MAX_BAR_PERCENT / max(policy.cost for policy in policies)
    return [policy.build_row(bar_scale) for policy in policies]
