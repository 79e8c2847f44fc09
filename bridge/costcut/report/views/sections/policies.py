"""View models of sections/05-courses.html."""

from typing import Literal, NamedTuple

from costcut.report.model_view import ModelReportView
from costcut.report.policy_effect import PolicyRow, TabulatedPolicy
from costcut.report.views.policy import AdviceView

type PolicyLabel = Literal[
    "yes_no_model",
    "model_with_cutoff",
    "model_with_row_thresholds",
    "model",
    "baseline",
    "costs",
    "all",
    "none",
    "current_cutoff",
    "half_cutoff",
]


class LabeledPolicyRow(NamedTuple):
    """One policy in the table."""

    label: PolicyLabel
    is_recommended: bool
    performance: PolicyRow


class PoliciesSection(AdviceView):
    """The counts and cost of each policy."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        ratio_result = self._ratio_result
        row_costs = report.result.row_costs
        self.rows = [
            LabeledPolicyRow(
                self._choose_label(row.policy), row.policy == ratio_result.cheapest, row
            )
            for row in report.policy_rows
        ]
        self.has_model_cost = bool(
            ratio_result.model_cost or (self._baseline and self._baseline.model_cost)
        )
        self.common_threshold = row_costs.common_threshold if row_costs else None
        self.row_threshold_saving = None
        is_model_recommended = ratio_result.cheapest == "model"
        if row_costs and is_model_recommended and report.has_per_row_thresholds(ratio_result):
            self.row_threshold_saving = report.format_money_interval(row_costs.gain)

    @property
    def current_cutoff(self) -> str:
        """The cutoff that the user gave as `current_cut`."""
        return self._report.format_cutoff(self._result.default_cutoff.threshold)

    def _choose_label(self, policy: TabulatedPolicy) -> PolicyLabel:
        if policy == "habit":
            return "current_cutoff" if "current" in self._result.rules else "half_cutoff"
        if policy != "model":
            return policy
        if self._result.rule.is_yes_no:
            return "yes_no_model"
        if self.rule.has_common_cutoff:
            return "model_with_cutoff"
        return "model_with_row_thresholds" if self.has_row_costs else "model"
