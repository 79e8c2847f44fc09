"""View models of sections/03-periods.html."""

from costcut.report.model_view import ModelReportView
from costcut.report.number_formats import format_period
from costcut.report.views.base import ResultView, require_value
from costcut.report.views.trend import PendingPeriodsView, PeriodSavingView, TrendView
from costcut.schema.monitoring_records import PeriodResult

_MAX_PERIOD_COUNT = 60


class PeriodRow:
    """One period in the table."""

    def __init__(self, report: ModelReportView, period: PeriodResult) -> None:
        self.name = format_period(period.start, report.trend.unit)
        self.row_count = period.n
        self.labeled_count = period.known
        self.action_rate = period.acted
        self.mean_probability = period.mean_chance
        self.saving = PeriodSavingView(report, period)
        self.has_unlabeled_side = period.unseen is not None


class PeriodsSection(ResultView):
    """The saving in each period."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        monitoring = require_value(report.monitoring)
        periods = report.result.periods
        self.trend = TrendView(report, monitoring)
        # For a rule in use, the chart is on the summary page.
        self.has_chart = not report.has_rule_in_use
        self.rows = [PeriodRow(report, period) for period in periods[-_MAX_PERIOD_COUNT:]]
        self.has_omitted_rows = len(periods) > _MAX_PERIOD_COUNT
        self.has_unlabeled_side = any(row.has_unlabeled_side for row in self.rows)
        self.pending_periods = PendingPeriodsView(report)
        self.is_model_reevaluated = report.has_rule_in_use and monitoring.judged is not None
        self.date_range = report.evaluated_date_range
