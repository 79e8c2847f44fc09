"""The view model of sections/58-validation.html."""

from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView
from costcut.report.views.provenance import ValidationFactsView

type RowOrigin = Literal["group", "frequency_weights", "source"]


class ValidationSection(ResultView):
    """The validation facts, and the flow of rows from the source to the evaluation."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        time_to_event = report.result.time_to_event
        self.facts = ValidationFactsView(report)
        self.source = report.analysis.provenance.source
        self.removed_counts = report.row_flow
        self.read_count = self.removed_counts.pop("read")
        self.evaluated_count = self.removed_counts.pop("judged")
        self.event_count = report.result.events
        self.censored_count = time_to_event.censored if time_to_event else None

    @property
    def origin(self) -> RowOrigin:
        """The rows that `read_count` counts."""
        if self._result.group is not None:
            return "group"
        return "frequency_weights" if self._settings.design.count else "source"
