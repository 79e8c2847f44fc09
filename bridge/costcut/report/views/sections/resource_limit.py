"""The view model of sections/25-limit.html."""

from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import require_value
from costcut.report.views.costs import ResourceLimitView

type LimitTitle = Literal["not_binding", "implies_ratio", "binding"]


class ResourceLimitSection(ResourceLimitView):
    """The best use of a capacity or a budget."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        limit = require_value(report.result.limit)
        design = self._settings.design
        self.is_budget = limit.kind == "budget"
        self.implied_ratio = limit.implied_ratio if limit.binds else None
        self.expected_gain = report.format_amount(limit.expected_gain)
        self.realized_gain = report.format_amount(limit.realised_gain)
        self.spent = report.format_amount(limit.spent)
        self.optimality_gap = limit.gap
        self.true_positive_count = limit.events_found
        self.event_count = report.result.events
        self.ignores_weights = bool(design.weight or design.prevalence)
        self.is_model_passing = report.is_passing

    @property
    def title(self) -> LimitTitle:
        """The effect of the limit on the rule."""
        if not self.is_binding:
            return "not_binding"
        has_ratio = self.is_capacity and self.implied_ratio and not self.has_row_costs
        return "implies_ratio" if has_ratio else "binding"
