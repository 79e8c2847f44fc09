"""The view model of sections/20-decision-curve.html."""

from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView
from costcut.report.views.costs import RatioRangeView

type WinningRatiosMessage = Literal["no_ratio", "one_ratio", "one_range", "several_ranges"]


class DecisionCurveSection(ResultView):
    """The net benefit, and the ratios at which the model significantly beats the alternatives."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        result = report.result
        self.winning_ranges = [RatioRangeView(report, win.low, win.high) for win in result.wins]
        self.has_several_winning_ranges = len(result.wins) > 1
        self.net_benefit = result.net_benefit
        self.act_on_all_net_benefit = self._ratio_result.net_benefit_all
        self.lowest_ratio = result.by_ratio[0].ratio
        self.highest_ratio = result.by_ratio[-1].ratio
        self.ratio_count = len(result.by_ratio)
        self.needs_recalibration = any(
            ratio_result.verdict == "recalibrate" for ratio_result in result.by_ratio
        )

    @property
    def message(self) -> WinningRatiosMessage:
        """The extent of the winning ratios."""
        if not self.winning_ranges:
            return "no_ratio"
        if self.has_several_winning_ranges:
            return "several_ranges"
        return "one_range" if self.winning_ranges[0].is_interval else "one_ratio"

    @property
    def winning_extent(self) -> RatioRangeView:
        """The range from the lowest to the highest winning ratio."""
        return RatioRangeView(self._report, self._result.wins[0].low, self._result.wins[-1].high)
