"""The view model of sections/10-cost-curve.html."""

from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView, require_value

type ThresholdMessage = Literal["from_ratio", "shared_by_rows", "per_row"]
type TieMessage = Literal["no_tie", "one_tie", "several_ties"]


class CostCurveSection(ResultView):
    """The threshold that the costs imply, and the cost at each cutoff."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        result = report.result
        best = result.best_cut
        self.ratio = result.ratio
        self.threshold = result.threshold or require_value(result.row_costs).common_threshold
        self.row_thresholds = result.row_costs.thresholds if result.row_costs else None
        self.has_per_row_thresholds = report.has_per_row_thresholds(self._ratio_result)
        self.is_score = report.is_score
        self.rule_cost = report.format_money(result.cost)
        self.act_on_all_cost = report.format_money(self._ratio_result.cost_all)
        self.act_on_none_cost = report.format_money(self._ratio_result.cost_none)
        self.best_cutoff = None if best.threshold is None else report.format_cutoff(best.printed)
        self.best_cost = report.format_money(best.cost)
        self.held_out_cost = None
        if best.held_out_cost is not None:
            self.held_out_cost = report.format_money(best.held_out_cost)

    @property
    def threshold_message(self) -> ThresholdMessage:
        """The way in which the costs determine the threshold."""
        if not self.has_row_costs:
            return "from_ratio"
        return "per_row" if self.has_per_row_thresholds else "shared_by_rows"

    @property
    def ties(self) -> TieMessage:
        """The number of other cutoffs that cost as little as the best."""
        tie_count = len(self._result.best_cut.ties)
        if tie_count == 0:
            return "no_tie"
        return "one_tie" if tie_count == 1 else "several_ties"
