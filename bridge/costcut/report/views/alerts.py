"""View models of monitoring alerts (monitoring.html)."""

from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import Excerpt
from costcut.report.views.monitoring_advice import (
    ChangeReasonView,
    MonitoringHeadlineView,
    RuleInUseView,
)
from costcut.schema.monitoring_records import Alert
lazy from costcut.report.views.trend import PeriodName

type AlertMessage = Literal[
    "outcomes",
    "cost_weighted_outcomes",
    "scores",
    "unscored",
    "no_rows",
    "overdue",
    "loss",
    "min_saving",
    "change_or_stop",
]


class AlertView(RuleInUseView):
    """One alert."""

    def __init__(self, report: ModelReportView, alert: Alert) -> None:
        super().__init__(report)
        self._alert = alert
        self.group = report.result.group
        self.side = alert.side
        self.current_rate = alert.now
        self.expected_rate = alert.usual

    @property
    def message(self) -> AlertMessage:
        """The condition that was detected."""
        match self._alert.code:
            case "change" | "stop":
                return "change_or_stop"
            case "outcomes" if self._alert.by_stakes:
                return "cost_weighted_outcomes"
            case code:
                return code

    @property
    def since(self) -> PeriodName:
        """The first period with the condition."""
        return PeriodName.from_start(self._alert.since, self.period_unit)

    @property
    def is_split_by_model(self) -> bool:
        """Whether `side` is a side of the model's cutoff, which the rule in use does not follow."""
        if self._monitoring.rule:
            return self._monitoring.rule.follows != "model"
        return bool(self._settings.input.baseline_column)

    @property
    def saving(self) -> str:
        """The saving per 1,000 rows, for a `min_saving` alert."""
        return self._report.format_money(self._alert.now)

    @property
    def min_saving(self) -> str:
        """The required saving per 1,000 rows, for a `min_saving` alert."""
        return self._report.format_money(self._alert.usual)

    @property
    def headline(self) -> MonitoringHeadlineView:
        """The recommendation to change or stop the rule."""
        return MonitoringHeadlineView(self._report)

    @property
    def change_reason(self) -> ChangeReasonView:
        """The reason to change or stop the rule."""
        return ChangeReasonView(self._report)


def build_alert_views(reports: list[ModelReportView]) -> list[AlertView]:
    """Return the alerts of `reports`, except those that the headline already states."""
    return [
        AlertView(report, alert)
        for report in reports
        if report.monitoring
        for alert in report.monitoring.alerts
        if alert.code not in ("change", "stop")
    ]


class AlertListView:
    """The first `limit` alerts of one or more groups."""

    def __init__(self, reports: list[ModelReportView], limit: int = 6) -> None:
        self.alerts = Excerpt(build_alert_views(reports), limit)
        self.has_several_groups = len(reports) > 1
