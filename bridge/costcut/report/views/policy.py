"""View models of the phrases that name a policy (wording.html)."""

from functools import cached_property
from typing import Literal, NamedTuple

from costcut.report.model_view import ModelReportView
from costcut.report.number_formats import format_percent
from costcut.report.views.base import ResultView, require_value
from costcut.schema.policy_records import RatioResult
from costcut.stats.policies.decision_rule import Policy

type CutoffDirection = Literal["higher_values", "lower_values", "higher_levels", "lower_levels"]
type RuleMessage = Literal[
    "flagged",
    "per_row_threshold",
    "all",
    "none",
    "score_cutoff",
    "adjusted_cutoff",
    "probability_cutoff",
]
type ShortRuleMessage = Literal["flagged", "cutoff", "per_row_threshold", "full_rule"]
type CostsOnlyMessage = Literal["fn_cost_varies", "fp_cost_varies", "both_costs_vary"]
type DeployedRuleMessage = Literal["costs", "all", "none", "cutoff", "no_cutoff"]


class Cutoff(NamedTuple):
    """A formatted cutoff, and the side of it that is acted on."""

    value: str
    direction: CutoffDirection

    @classmethod
    def from_text(cls, report: ModelReportView, value: str) -> Cutoff:
        """Pair `value` with the direction of the rule of `report`."""
        rule = report.result.rule
        if rule.levels:
            return cls(value, "lower_levels" if rule.lower_is_riskier else "higher_levels")
        return cls(value, "lower_values" if rule.lower_is_riskier else "higher_values")

    @classmethod
    def from_stored_rule(cls, report: ModelReportView) -> Cutoff:
        """Format the cutoff of the stored rule of `report`."""
        cutoff = report.result.rule.cut
        value = report.format_cutoff(cutoff) if report.is_score else format_percent(cutoff, 4)
        return cls.from_text(report, value)


class RuleView(ResultView):
    """The model's rule."""

    @cached_property
    def message(self) -> RuleMessage:
        """The form of the rule."""
        if self._result.rule.is_yes_no:
            return "flagged"
        if self._report.has_per_row_thresholds(self._ratio_result):
            return "per_row_threshold"
        if not self.has_common_cutoff:
            counts = self._ratio_result.counts
            return "all" if counts.tp > counts.fn else "none"
        if self._report.is_score:
            return "score_cutoff"
        return "adjusted_cutoff" if self.is_adjusted else "probability_cutoff"

    @cached_property
    def short_message(self) -> ShortRuleMessage:
        """The form of the rule in a table cell."""
        if self._result.rule.is_yes_no:
            return "flagged"
        if self.has_common_cutoff:
            return "cutoff"
        return "per_row_threshold" if self.has_row_costs else "full_rule"

    @property
    def has_common_cutoff(self) -> bool:
        """Whether one cutoff applies to every row."""
        return self._report.find_common_cutoff(self._ratio_result) is not None

    @property
    def cutoff(self) -> Cutoff:
        """The cutoff on the raw scores."""
        return Cutoff.from_text(self._report, self._report.format_rule_cutoff(self._ratio_result))


class CostsOnlyRuleView(ResultView):
    """The rule that decides by each row's costs, without the model."""

    def __init__(self, report: ModelReportView, ratio_result: RatioResult) -> None:
        super().__init__(report, ratio_result)
        self.cutoff = require_value(ratio_result.by_costs).cut
        self.fp_cost = report.format_cost(report.result.rule.cost_fp)
        self.fn_cost = report.format_cost(report.result.rule.cost_fn)

    @property
    def message(self) -> CostsOnlyMessage:
        """The cost that the cutoff applies to."""
        if isinstance(self._result.rule.cost_fp, int | float):
            return "fn_cost_varies"
        if isinstance(self._result.rule.cost_fn, int | float):
            return "fp_cost_varies"
        return "both_costs_vary"


class DeployedRuleView(ResultView):
    """The name of a deployed rule."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self._deployed = require_value(report.deployed_view)
        self._rule = self._deployed.result.rule

    @property
    def message(self) -> DeployedRuleMessage:
        """The detail that follows the name."""
        match self._rule.follows:
            case "costs" | "all" | "none" as policy:
                return policy
        has_cutoff = self._rule.cut is not None and not self._rule.is_yes_no
        return "cutoff" if has_cutoff else "no_cutoff"

    @property
    def column(self) -> str | None:
        """The score column, unless it is the probability of the report's only model."""
        is_ambiguous = len(self._settings.input.models) > 1 or self._rule.column != self.model_name
        return self._rule.column if self._deployed.is_score or is_ambiguous else None

    @property
    def cutoff(self) -> Cutoff:
        """The deployed cutoff."""
        return Cutoff.from_stored_rule(self._deployed)


class BaselineNameView(ResultView):
    """The name of the baseline policy."""

    def __init__(self, report: ModelReportView, ratio_result: RatioResult) -> None:
        super().__init__(report, ratio_result)
        baseline = require_value(self._baseline)
        self._cutoff = baseline.cut
        self.message = baseline.kind
        self.name = baseline.name

    @property
    def deployed_rule(self) -> DeployedRuleView:
        """The baseline, if it is a deployed rule."""
        return DeployedRuleView(self._report)

    @property
    def cutoff(self) -> Cutoff | None:
        """The baseline's cutoff: exact if the user gave it, and approximate if it was inferred."""
        if self._cutoff is None:
            return None
        if self._settings.input.current_cut is None:
            value = self._report.format_approximate_cutoff(self._cutoff)
        else:
            value = self._report.format_cutoff(self._cutoff)
        return Cutoff.from_text(self._report, value)


class AdviceView(ResultView):
    """A part whose sentences name policies."""

    @property
    def rule(self) -> RuleView:
        """The model's rule."""
        return RuleView(self._report, self._ratio_result)

    @property
    def baseline(self) -> BaselineNameView:
        """The baseline policy, which must exist."""
        return BaselineNameView(self._report, self._ratio_result)

    @property
    def recommended_policy(self) -> PolicyView:
        """The policy to follow."""
        return PolicyView(self._report, self._ratio_result, self._ratio_result.cheapest)

    @property
    def reference_policy(self) -> PolicyView:
        """The cheapest policy that does not use the model."""
        return PolicyView(self._report, self._ratio_result, self._ratio_result.rival)


class PolicyView(AdviceView):
    """Any one policy."""

    def __init__(self, report: ModelReportView, ratio_result: RatioResult, policy: Policy) -> None:
        super().__init__(report, ratio_result)
        self.message = policy

    @property
    def costs_only_rule(self) -> CostsOnlyRuleView:
        """The policy, if it decides by the costs alone."""
        return CostsOnlyRuleView(self._report, self._ratio_result)
