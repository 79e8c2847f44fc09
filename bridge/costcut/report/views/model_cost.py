"""The view model of what a model's inputs cost and are worth (today.html)."""

from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView, require_value

type InputValueMessage = Literal["omitted", "positive", "not_positive"]


class ModelCostView(ResultView):
    """The cost per row of the model's inputs, and the cost at which the model breaks even."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        summary = require_value(report.result.model_cost)
        break_even = summary.highest
        self._is_positive = break_even.estimate > 0
        self.stated_cost = report.format_amount(summary.amount) if summary.amount else None
        self.is_in_wasted_actions = not self._settings.cost.cost_fp
        self.alternative_name = summary.over
        self.break_even_cost = report.format_amount(break_even.estimate, 2)
        self.lower_limit = report.format_amount(break_even.low, 2) if break_even.low > 0 else None
        self.upper_limit = report.format_amount(break_even.high, 2) if break_even.high > 0 else None

    @property
    def message(self) -> InputValueMessage:
        """The sign of the break-even cost."""
        if self._inconclusive_reason:
            return "omitted"
        return "positive" if self._is_positive else "not_positive"
