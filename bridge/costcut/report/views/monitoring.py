"""View models of the summary page for a rule in use (monitoring.html)."""

from functools import cached_property
from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.number_formats import format_period
from costcut.report.policy_effect import SavingSummary
from costcut.report.views.alerts import AlertListView
from costcut.report.views.base import require_value
from costcut.report.views.costs import CostsView
from costcut.report.views.effect import (
    EffectView,
    SavingRangeView,
    SavingTileView,
    UncertaintyView,
)
from costcut.report.views.monitoring_advice import (
    MonitoringHeadlineView,
    MonitoringLeadView,
    MonitoringNextStepView,
    RuleInUseView,
)
from costcut.report.views.trend import PendingPeriodsView, TrendView
from costcut.schema.monitoring_records import PeriodResult

_MIN_OUTCOME_COVERAGE = 0.9
_MAX_OVERRIDE_RATE = 0.02
_LATEST_PERIOD_COUNT = 3

type IntervalSubject = Literal["new_rule", "rule_in_use", "omitted"]
type MonitoringTiles = Literal["change", "performance", "omitted"]


def _summarize_saving(window: PeriodResult) -> SavingSummary:
    # With an unlabeled side, there is no total cost for the saving to be a fraction of.
    reference_cost = 0.0 if window.unseen else window.rival_cost or 0.0
    return SavingSummary(require_value(window.saving), reference_cost)


class MonitoringUncertaintyView(RuleInUseView):
    """The paragraph on how certain the saving is."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self.is_per_thousand = bool(self.currency or self.unlabeled_side)
        self.outcome_coverage = self._window.reached if self._window else 1.0
        self.has_low_outcome_coverage = self.outcome_coverage < _MIN_OUTCOME_COVERAGE
        self.costs = CostsView(report) if self._window else None
        self.pending_periods = PendingPeriodsView(report)

    @property
    def message(self) -> IntervalSubject:
        """The rule whose confidence interval is stated."""
        if self._decision == "change":
            return "new_rule"
        rule = self._monitoring.rule
        is_reference_policy = rule is not None and rule.follows == self.window_reference_policy
        has_saving = self._saving is not None and self._inconclusive_reason != "two_readings"
        return "rule_in_use" if has_saving and not is_reference_policy else "omitted"

    @property
    def new_rule_uncertainty(self) -> UncertaintyView:
        """The uncertainty of the saving from changing the rule."""
        return UncertaintyView(self._report)

    @property
    def saving_range(self) -> SavingRangeView:
        """The confidence interval of the saving of the rule in use."""
        return SavingRangeView(self._report, _summarize_saving(require_value(self._window)))


class RuleSourceView(RuleInUseView):
    """The origin of the rule in use, and how often the log departs from it."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        advised_on = self._monitoring.advised_on
        self.message = self._monitoring.source
        self.date = format_period(advised_on, None) if advised_on else None
        self.override_rate = self._monitoring.acted_otherwise
        self.is_often_overridden = self.override_rate > _MAX_OVERRIDE_RATE


class MonitoringStatusView(RuleInUseView):
    """The summary page's answer, where a rule is in use."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self.headline = MonitoringHeadlineView(report)
        self.lead = MonitoringLeadView(report)
        self.alert_list = AlertListView([report])
        self.uncertainty = MonitoringUncertaintyView(report)
        self.next_step = MonitoringNextStepView(report)
        self.rule_source = RuleSourceView(report)
        self.is_of_labeled_rows = bool(self._inconclusive_reason)
        self.date_range = report.evaluated_date_range
        self.action_rate = self._window.acted if self._window else None

    @property
    def tiles(self) -> MonitoringTiles:
        """The subject of the tiles."""
        if self._decision in ("change", "stop") and not self._was_stopped_earlier:
            return "change"
        if self._saving is None or self._inconclusive_reason == "two_readings":
            return "omitted"
        return "performance"

    @property
    def change_effect(self) -> EffectView:
        """The effect of replacing the rule in use."""
        effect = self._report.compute_effect(self._ratio_result)
        if effect.policy != "model" and self._saving and self._saving.estimate:
            # Stopping saves what the rule loses, so it has that loss's confidence interval.
            scale = effect.saving.estimate / self._saving.estimate
            if scale < 0:
                effect = effect._replace(saving=self._saving.scale_by(scale))
        yearly_row_count = None if self._inconclusive_reason else self._report.yearly_row_count
        return EffectView(self._report, effect, yearly_row_count)

    @property
    def sensitivity(self) -> float | None:
        """The sensitivity of the rule in use, or None if there have been no events."""
        counts = self._window.counts if self._window else None
        if counts is None or not counts.tp + counts.fn:
            return None
        return counts.tp / (counts.tp + counts.fn)

    @property
    def saving_tile(self) -> SavingTileView:
        """The saving of the rule in use."""
        saving = _summarize_saving(require_value(self._window))
        return SavingTileView(self._report, saving, self._report.yearly_row_count)

    @cached_property
    def trend(self) -> TrendView | None:
        """The saving by period, unless it depends on how the missing data are interpreted."""
        if self._window and self._inconclusive_reason == "two_readings":
            return None
        return TrendView(self._report, self._monitoring, _LATEST_PERIOD_COUNT)
