"""View models of the rules in use across groups (monitoring.html, overview_in_use.html)."""

from typing import Literal

from costcut.report.overview import OverviewEntry, OverviewView
from costcut.report.views.alerts import AlertListView
from costcut.report.views.base import Excerpt
from costcut.report.views.costs import CostsView
from costcut.report.views.decision import GroupAdviceView, MultiResultView
from costcut.report.views.monitoring import MonitoringStatusView
from costcut.report.views.monitoring_advice import MonitoringHeadlineView
from costcut.report.views.trend import PendingPeriodsView, PeriodSavingView
from costcut.schema.monitoring_records import MonitoringDecision

_MAX_NAMED_GROUP_COUNT = 4

type OverallHeadlineMessage = Literal[
    "ungrouped", "stop_and_change", "stop", "change", "keep", "keep_for_now"
]
type KeptRulesScope = Literal["both_groups", "all_groups", "some_groups"]


class MonitoredGroupView:
    """One group: the status of its rule in use or, if it has none, the recommendation."""

    def __init__(self, overview: OverviewView, entry: OverviewEntry) -> None:
        report = entry.view
        self.group = report.result.group
        self.directory = entry.directory
        self.advice = GroupAdviceView(overview, report)
        self.headline = MonitoringHeadlineView(report) if report.has_rule_in_use else None
        self.saving = None
        if report.monitoring and self.headline and report.at_stated_ratio.doubt != "two_readings":
            period = report.monitoring.judged or report.result.periods[-1]
            self.saving = PeriodSavingView(overview, period)


class MonitoringOverviewView(MultiResultView):
    """The status of the rules in use, in one group or several."""

    def __init__(self, overview: OverviewView) -> None:
        super().__init__(overview)
        reports = overview.recommended_views
        monitoring_results = [report.monitoring for report in reports if report.monitoring]
        self.group_count = len(reports)
        self.groups_to_stop = self._find_groups("stop")
        self.groups_to_change = self._find_groups("change")
        self.groups_to_keep = self._find_groups("keep")
        self.unproven_groups = self._find_groups("unproven")
        self.pending_groups = self._find_groups("pending")
        self.groups_without_rule = self._find_groups(None)
        self.has_change = bool(self.groups_to_stop or self.groups_to_change)
        self.has_unlabeled_side = any(
            monitoring.judged and monitoring.judged.unseen for monitoring in monitoring_results
        )
        self.has_alerts = any(
            monitoring.decision and monitoring.alerts for monitoring in monitoring_results
        )
        self.status = None if self.is_grouped else MonitoringStatusView(self._first_report)
        self.pending_periods = PendingPeriodsView(self._first_report)
        has_common_costs = overview.analysis.threshold is not None
        self.costs = None
        if has_common_costs and not self._first_report.is_pending:
            self.costs = CostsView(self._first_report)

    @property
    def headline(self) -> OverallHeadlineMessage:
        """The headline."""
        if not self.is_grouped:
            return "ungrouped"
        if self.groups_to_stop:
            return "stop_and_change" if self.groups_to_change else "stop"
        if self.groups_to_change:
            return "change"
        return "keep" if self.groups_to_keep else "keep_for_now"

    @property
    def kept_rules_scope(self) -> KeptRulesScope:
        """The groups that have a rule in use."""
        if self.groups_without_rule:
            return "some_groups"
        return "both_groups" if self.group_count == 2 else "all_groups"

    @property
    def alert_list(self) -> AlertListView:
        """The alerts of all groups."""
        return AlertListView(self._overview.recommended_views)

    @property
    def rows(self) -> list[MonitoredGroupView]:
        """The groups."""
        overview = self._overview
        return [MonitoredGroupView(overview, group.recommended) for group in overview.groups]

    def _find_groups(self, decision: MonitoringDecision | None) -> Excerpt[str | None]:
        return Excerpt(self._overview.find_groups_by_decision(decision), _MAX_NAMED_GROUP_COUNT)
