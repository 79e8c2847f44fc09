"""View models of a scheduled job's card on the index page (card.html)."""

from costcut.report.overview import OverviewView
from costcut.report.trend import TrendPoint
from costcut.report.views.alerts import AlertListView
from costcut.report.views.base import require_value
from costcut.report.views.decision import DecisionView, MultiResultView
from costcut.report.views.monitoring_overview import MonitoringOverviewView
from costcut.report.views.trend import PeriodName, TrendView


class LatestSavingView(MultiResultView):
    """The saving in the last of `points`, and in the one before it."""

    def __init__(self, overview: OverviewView, points: list[TrendPoint]) -> None:
        super().__init__(overview)
        monitoring = require_value(self._first_report.monitoring)
        savings = [require_value(point.saving) for point in points]
        has_previous = len(points) > 1
        self.is_of_rule_in_use = bool(overview.monitored_views) or monitoring.source == "baseline"
        self.saving = overview.format_money_interval(savings[-1])
        self.previous_saving = overview.format_money(savings[-2].estimate) if has_previous else None
        self.period_unit = monitoring.period
        self.period = None
        if monitoring.period or has_previous:
            self.period = PeriodName.from_start(points[-1].start, monitoring.period)


class CardView(MultiResultView):
    """The conclusion of a job's latest run."""

    def __init__(self, overview: OverviewView) -> None:
        super().__init__(overview)
        reports = overview.recommended_views
        self._points = [point for point in overview.trend.points if point.saving]
        if any(report.at_stated_ratio.doubt == "two_readings" for report in reports):
            self._points = []
        self.monitoring = MonitoringOverviewView(overview) if overview.monitored_views else None
        self.decision = DecisionView(overview)
        self.is_single_result = overview.analysis.is_single
        self.alert_list = AlertListView(reports)

    @property
    def latest_saving(self) -> LatestSavingView | None:
        """The latest known saving, unless it is of a rule that is neither used nor recommended."""
        if not self._points:
            return None
        is_in_use = require_value(self._first_report.monitoring).source != "advice"
        policies = {view.at_stated_ratio.cheapest for view in self._overview.recommended_views}
        if not (is_in_use or "model" in policies):
            return None
        return LatestSavingView(self._overview, self._points)

    @property
    def trend(self) -> TrendView | None:
        """The saving by period, if there are several periods and one has a saving."""
        if not self._points or len(self._overview.trend.points) < 2:
            return None
        return TrendView(self._overview, self._first_report.monitoring)
