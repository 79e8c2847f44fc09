"""The view model of sections/35-accuracy.html."""

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView, require_value


class AccuracySection(ResultView):
    """The classification metrics of the model's rule."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self.metrics = require_value(report.result.accuracy)
