"""View models of the headline, lead and next step for a rule in use (monitoring.html)."""

from functools import cached_property
from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import require_value
from costcut.report.views.headline import HeadlineView, ReferenceComparisonView
from costcut.report.views.next_step import AuditView, NextStepView
from costcut.report.views.policy import AdviceView, DeployedRuleView
from costcut.schema.monitoring_records import MonitoringDecision
from costcut.stats.comparison.verdict import MATERIAL_SAVING_FRACTION

type RuleInUseName = Literal["deployed", "baseline", "champion", "unnamed"]
type MonitoringBadge = MonitoringDecision | Literal["keep_with_alert", "unproven_with_alert"]
type MonitoringHeadlineMessage = Literal[
    "change", "stop", "no_longer_proven", "keep", "keep_for_now"
]
type ChangeReasonMessage = Literal[
    "new_rule_clearly_cheaper",
    "new_rule_cheaper_as_before",
    "stopped_earlier",
    "clearly_costlier",
    "negligible_saving",
    "costlier",
]
type MonitoringLeadMessage = Literal[
    "pending", "change_or_stop", "reference_comparison", "model_not_cheaper", "performance"
]
type PerformanceMessage = Literal[
    "clearly_cheaper", "cheaper_so_far", "equal_so_far", "costlier_so_far"
]
type AlternativeMessage = Literal[
    "slightly_better", "no_better_cutoff", "no_better_rule", "omitted"
]
type MonitoringStepMessage = Literal[
    "change",
    "change_after_checks",
    "stop",
    "await_outcomes",
    "resolve_inconclusive_result",
    "await_more_outcomes",
    "change_nothing",
    "omitted",
]


class RuleInUseView(AdviceView):
    """A part about a rule in use."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self._monitoring = require_value(report.monitoring)
        self._decision = self._monitoring.decision
        self._window = self._monitoring.judged
        self._saving = self._window.saving if self._window else None
        self._alert_codes = [alert.code for alert in self._monitoring.alerts]
        self.period_unit = self._monitoring.period
        self.champion = self._settings.input.champion
        self.unlabeled_side = self._window.unseen if self._window else None
        self.window_reference_policy = self._window.rival if self._window else None

    @property
    def rule_name(self) -> RuleInUseName:
        """The way in which sentences refer to the rule."""
        if self._report.deployed_view:
            return "deployed"
        if self._baseline and self._window:
            return "baseline"
        return "champion" if self.champion else "unnamed"

    @property
    def deployed_rule(self) -> DeployedRuleView:
        """The rule, if it comes from a deployed result."""
        return DeployedRuleView(self._report)

    @property
    def _was_stopped_earlier(self) -> bool:
        """Whether the decision to stop is based on an earlier run more than on these rows."""
        if self._decision != "stop" or self._saving is None:
            return False
        _, baseline_cost, _ = self._ratio_result.get_policy_performance("baseline")
        return self._saving.high > max(MATERIAL_SAVING_FRACTION * baseline_cost, 0)


class MonitoringHeadlineView(RuleInUseView):
    """The badge and the headline."""

    @property
    def badge(self) -> MonitoringBadge:
        """The decision, qualified by any alert."""
        if self._alert_codes and self._decision == "keep":
            return "keep_with_alert"
        if self._alert_codes and self._decision == "unproven":
            return "unproven_with_alert"
        return require_value(self._decision)

    @property
    def badge_class(self) -> str:
        """The CSS class of the badge."""
        if self._decision == "stop" or self._alert_codes:
            return "bad"
        return "inconclusive" if self._decision in ("unproven", "pending") else "use"

    @property
    def message(self) -> MonitoringHeadlineMessage:
        """The headline."""
        match self._decision:
            case "change" | "stop" as decision:
                return decision
            case "unproven" if "outcomes" in self._alert_codes:
                return "no_longer_proven"
            case "keep" if not self._alert_codes:
                return "keep"
            case _:
                return "keep_for_now"

    @property
    def change_headline(self) -> HeadlineView:
        """The headline that names the new rule."""
        return HeadlineView(self._report)


class ChangeReasonView(RuleInUseView):
    """The reason to change or stop the rule."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self.has_new_rule = self._decision == "change"
        self.is_inconclusive_against_reference = (
            self._ratio_result.verdict == "inconclusive" and not self._inconclusive_reason
        )

    @cached_property
    def message(self) -> ChangeReasonMessage:
        """The reason."""
        if self.has_new_rule and self._baseline and self._baseline.decision == "switch":
            is_significant = self._baseline.saving.low > 0
            return "new_rule_clearly_cheaper" if is_significant else "new_rule_cheaper_as_before"
        if self._was_stopped_earlier:
            return "stopped_earlier"
        if self._saving is None:
            return "costlier"
        return "clearly_costlier" if self._saving.high < 0 else "negligible_saving"


class MonitoringLeadView(RuleInUseView):
    """The paragraph below the headline."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self.is_pending = report.is_pending
        self.is_clearly_costlier = self._saving is not None and self._saving.high < 0
        self.has_caveat = self._inconclusive_reason not in (None, "two_readings")
        self.change_reason = ChangeReasonView(report)
        self.reference_comparison = ReferenceComparisonView(report)

    @cached_property
    def message(self) -> MonitoringLeadMessage:
        """The subject of the paragraph."""
        if self.is_pending:
            return "pending"
        if self._decision in ("change", "stop"):
            return "change_or_stop"
        if self._inconclusive_reason == "two_readings" or self._saving is None:
            return "reference_comparison"
        deployed_rule = self._monitoring.rule
        if deployed_rule and deployed_rule.follows != "model":
            return "model_not_cheaper"
        return "performance"

    @property
    def performance(self) -> PerformanceMessage:
        """The comparison of the rule with the reference policy."""
        saving = require_value(self._saving)
        if saving.low > 0:
            return "clearly_cheaper"
        if saving.estimate < 0:
            return "costlier_so_far"
        return "cheaper_so_far" if saving.estimate else "equal_so_far"

    @property
    def alternative(self) -> AlternativeMessage:
        """The comparison of the rule with the best new one."""
        if self._inconclusive_reason:
            return "omitted"
        if self._baseline and self._baseline.saving.low > 0:
            return "slightly_better"
        if self._report.baseline_differs_only_in_cutoff:
            return "no_better_cutoff"
        return "no_better_rule"


class MonitoringNextStepView(RuleInUseView):
    """The checks that the alerts call for, and then the next step."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        codes = set(self._alert_codes)
        has_fewer_events = any(
            alert.code == "outcomes" and alert.now < alert.usual
            for alert in self._monitoring.alerts
        )
        self.has_input_alert = bool(codes & {"scores", "unscored"})
        self.has_log_alert = bool(codes & {"no_rows", "overdue"})
        self.has_outcome_alert = "outcomes" in codes
        self.may_need_outcome_lag = bool(
            has_fewer_events and self.period_unit and not self._settings.monitoring.outcome_lag
        )
        self.evaluation_step = NextStepView(report)

    @cached_property
    def message(self) -> MonitoringStepMessage:
        """The step."""
        if self._decision == "change":
            # One of the alerts is the change itself.
            return "change_after_checks" if len(self._alert_codes) > 1 else "change"
        if self._decision == "stop":
            return "stop"
        if self._decision == "pending":
            return "await_outcomes"
        if self._inconclusive_reason in ("two_readings", "training_rows", "short_follow_up"):
            return "resolve_inconclusive_result"
        if self.unlabeled_side:
            return "omitted"
        if self._decision == "unproven":
            return "await_more_outcomes"
        return "omitted" if self._alert_codes or self._inconclusive_reason else "change_nothing"

    @property
    def audit(self) -> AuditView | None:
        """The audit to run, if some rows never get outcomes and the rule stays in use."""
        lacks_outcomes = self.unlabeled_side or self._inconclusive_reason == "some_scores"
        if self._decision == "stop" or self._window is None or not lacks_outcomes:
            return None
        return AuditView(self._report)
