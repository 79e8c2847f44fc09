"""The view model of sections/12-places.html."""

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView, require_value


class SpatialSection(ResultView):
    """The confusion counts on a coarse grid."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self.square_size = report.format_distance(require_value(report.result.space).square)
