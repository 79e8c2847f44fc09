"""The view model of sections/30-calibration.html."""

from typing import Literal

from costcut.report.formatter import FormattedInterval
from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView, require_value

type CalibrationTitle = Literal[
    "score", "recalibration_saves", "recalibration_loses", "recalibration_unclear"
]
type ScoreFitMessage = Literal["on_ranks", "on_values", "constant"]


class CalibrationSection(ResultView):
    """The calibration of probabilities, or the fit that converts scores to probabilities."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        result = report.result
        held_out_cost = result.best_cut.held_out_cost
        self.is_score = report.is_score
        self.is_time_to_event = result.time_to_event is not None
        self.metrics = result.calibration
        self.bin_count = len(result.calibration.bins)
        self.degenerate_count = result.calibration.certain
        self.prevalence = result.prevalence
        self.calibrator = result.link
        self.isotonic_cost = None
        if held_out_cost is not None and not self.has_row_costs:
            self.isotonic_cost = report.format_money(held_out_cost)

    @property
    def title(self) -> CalibrationTitle:
        """The finding."""
        if self.is_score:
            return "score"
        saving = require_value(self.metrics.price)
        if saving.low > 0:
            return "recalibration_saves"
        return "recalibration_loses" if saving.high < 0 else "recalibration_unclear"

    @property
    def score_fit(self) -> ScoreFitMessage:
        """The form of the logistic fit to a score."""
        if not self.calibrator.slope:
            return "constant"
        return "on_ranks" if self.calibrator.scale == "rank" else "on_values"

    @property
    def recalibration_saving(self) -> FormattedInterval:
        """The saving of the recalibrated rule over the raw one."""
        return self._report.format_money_interval(require_value(self.metrics.price))

    @property
    def recalibrated_cost(self) -> str:
        """The cost of the recalibrated rule."""
        return self._report.format_money(require_value(self._result.recalibrated).cost)
