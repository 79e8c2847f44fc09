"""View models of the page header, the validation facts and the provenance (parts.html)."""

from collections.abc import Iterable

from costcut.report.formatter import ReportFormatter
from costcut.report.views.base import Excerpt, View
from costcut.schema.analysis import Analysis
from costcut.schema.cross_check_records import CrossCheckResult

_MAX_MISMATCH_COUNT = 12
_FREE_TEXT_OPTIONS = (
    "title",
    "author",
    "cost_note",
    "intended_use",
    "outcome_definition",
    "data_dates",
)


class CrossCheckView:
    """The outcome of the cross-check against R."""

    def __init__(self, cross_check: CrossCheckResult) -> None:
        self.message = cross_check.status
        self.has_disagreement = cross_check.status == "disagrees"
        self.was_attempted = cross_check.reason != CrossCheckResult().reason
        self.reason = cross_check.reason
        self.r_version = cross_check.r_version
        self.sampled_row_count = cross_check.sample
        self.compared_value_count = cross_check.compared_value_count
        self.tolerance_groups = cross_check.families
        self.mismatches = Excerpt(cross_check.mismatches, _MAX_MISMATCH_COUNT)


class DocumentView:
    """The facts that head and close every document."""

    def __init__(self, formatter: ReportFormatter) -> None:
        options = formatter.settings.report
        self.title = options.title
        self.author = options.author
        self.cost_note = options.cost_note
        self.date = formatter.analysis.provenance.date
        self.date_range = formatter.date_range
        self.cross_check = CrossCheckView(formatter.analysis.r_check)


class ValidationFactsView(View):
    """The facts that a validation report must state."""

    def __init__(self, formatter: ReportFormatter) -> None:
        super().__init__(formatter)
        options = self._settings.report
        self.intended_use = options.intended_use
        self.outcome_definition = options.outcome_definition
        self.data_dates = options.data_dates
        self.outcome_column = formatter.analysis.outcome
        self.event_label = formatter.analysis.event
        self.time_column = self._settings.input.time


class ProvenanceView:
    """The data, settings and library versions that produced a result."""

    def __init__(self, analysis: Analysis) -> None:
        self.source = analysis.provenance.source
        self.sha256 = analysis.provenance.sha256
        self.versions = analysis.provenance.versions
        self.settings = {
            name: _format_setting(value)
            for name, value in analysis.settings.items()
            if name not in _FREE_TEXT_OPTIONS
        }


def _format_setting(value: object) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ", ".join(map(str, value))
    return str(value)
