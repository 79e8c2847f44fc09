"""View models of the text summary (summary.txt)."""

from functools import cached_property
from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.overview import OverviewView
from costcut.report.views.alerts import build_alert_views
from costcut.report.views.base import require_value
from costcut.report.views.basis import ExclusionsView, OverallExclusionsView, SampleView
from costcut.report.views.costs import CostsView, ResourceLimitView, StatedRangeView
from costcut.report.views.decision import DecisionView, MultiResultView, collect_notes
from costcut.report.views.effect import CostSensitivityView, EffectView
from costcut.report.views.headline import HeadlineView, LeadView
from costcut.report.views.monitoring_advice import RuleInUseView
from costcut.report.views.next_step import NextStepView
from costcut.report.views.policy import AdviceView
from costcut.report.views.provenance import CrossCheckView
lazy from costcut.report.views.missing_outcomes import ScenarioView, build_scenario_views
lazy from costcut.report.views.model_cost import ModelCostView
lazy from costcut.report.views.monitoring_overview import MonitoringOverviewView
lazy from costcut.report.views.subgroups import DisparityView
lazy from costcut.report.views.trend import TrendView

_MAX_PERIOD_COUNT = 12
_MAX_NOTE_LABEL_COUNT = 4

type SummaryMessage = Literal[
    "single_result", "several_results", "rule_in_use", "grouped_rules_in_use"
]
type SavingScope = Literal["labeled_side", "over_reference_policy", "all_rows", "omitted"]


class BaselineEffectView(AdviceView):
    """The effect of replacing the baseline with the model's rule."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self.effect = EffectView(report, report.model_effect)
        self.saving = report.format_money_interval(require_value(self._baseline).saving)


class ModelDetailsView(AdviceView):
    """The optional lines on one model."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        has_baseline_effect = self._baseline and not self._inconclusive_reason
        self.baseline_effect = BaselineEffectView(report) if has_baseline_effect else None
        self.model_cost = ModelCostView(report) if report.result.model_cost else None
        self.disparity = DisparityView(report) if report.result.subgroups else None


class SingleResultSummaryView(ModelDetailsView):
    """The summary of one model that is not in use."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        result = report.result
        ratio_result = self._ratio_result
        is_conclusive_pass = report.is_passing and ratio_result.conclusive_policy is not None
        has_range = self._settings.cost.cost_ratio_range
        self.label = result.label
        self.verdict = ratio_result.verdict
        self.baseline_decision = self._baseline.decision if self._baseline else None
        self.headline = HeadlineView(report)
        self.lead = LeadView(report)
        self.next_step = None if is_conclusive_pass else NextStepView(report)
        self.costs = CostsView(report)
        self.saving = report.format_money_interval(ratio_result.saving)
        self.counts = ratio_result.counts
        self.auc = result.auc
        self.has_missing_outcomes = bool(result.left_out and result.left_out.no_outcome)
        self.cost_sensitivity = None if ratio_result.doubt else CostSensitivityView(report)
        self.sample = SampleView(report)
        self.exclusions = ExclusionsView(report)
        self.stated_range = StatedRangeView(report) if has_range else None
        self.resource_limit = ResourceLimitView(report) if result.limit else None
        self.notes = result.notes

    @property
    def scenarios(self) -> list[ScenarioView]:
        """The missing-data scenarios, if they disagree."""
        if self._inconclusive_reason != "two_readings":
            return []
        return build_scenario_views(self._report, self._ratio_result)

    @property
    def saving_scope(self) -> SavingScope:
        """The qualification of `saving`."""
        if self._inconclusive_reason in ("two_readings", "short_follow_up"):
            return "omitted"
        if self._inconclusive_reason == "one_side":
            return "labeled_side"
        return "over_reference_policy" if self._baseline else "all_rows"


class MonitoredResultSummaryView(RuleInUseView):
    """The details on the rule in use of an ungrouped analysis."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self.label = report.result.label
        self.decision = self._decision
        self.change_effect = None
        if self._decision in ("change", "stop"):
            self.change_effect = EffectView(report, report.compute_effect(self._ratio_result))
        self.is_of_labeled_rows = bool(self._inconclusive_reason)
        self.has_outcomes = not report.is_pending
        self.sample = SampleView(report)
        self.exclusions = ExclusionsView(report)
        self.notes = report.result.notes


class SeveralResultsSummaryView(MultiResultView):
    """The summary of several models or groups that are not in use."""

    def __init__(self, overview: OverviewView) -> None:
        super().__init__(overview)
        entries = overview.entries if len(overview.groups) == 1 else []
        self.decision = DecisionView(overview)
        self.model_details = [ModelDetailsView(entry.view) for entry in entries]
        self.skipped = overview.analysis.skipped
        self.exclusions = OverallExclusionsView(overview)
        self.notes = collect_notes(overview, _MAX_NOTE_LABEL_COUNT)


class SummaryView(MultiResultView):
    """The text summary of an analysis."""

    def __init__(self, overview: OverviewView) -> None:
        super().__init__(overview)
        self.alerts = build_alert_views(overview.recommended_views)
        self.cross_check = CrossCheckView(overview.analysis.r_check)

    @property
    def message(self) -> SummaryMessage:
        """The kind of summary."""
        if self._overview.monitored_views:
            return "grouped_rules_in_use" if self.is_grouped else "rule_in_use"
        return "single_result" if self._overview.analysis.is_single else "several_results"

    @property
    def monitoring(self) -> MonitoringOverviewView:
        """The status of the rules in use."""
        return MonitoringOverviewView(self._overview)

    @property
    def monitored_result(self) -> MonitoredResultSummaryView:
        """The details on the rule in use, if the analysis is ungrouped."""
        return MonitoredResultSummaryView(self._first_report)

    @property
    def single_result(self) -> SingleResultSummaryView:
        """The summary of the only result."""
        return SingleResultSummaryView(self._first_report)

    @property
    def several_results(self) -> SeveralResultsSummaryView:
        """The summary of all results."""
        return SeveralResultsSummaryView(self._overview)

    @cached_property
    def trend(self) -> TrendView | None:
        """The saving by period, if the rows have dates or a rule is in use."""
        if not (self._first_report.has_trend or self._overview.monitored_views):
            return None
        return TrendView(self._overview, self._first_report.monitoring, _MAX_PERIOD_COUNT)
