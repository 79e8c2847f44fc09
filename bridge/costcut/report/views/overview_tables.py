"""View models of the overview's tables (overview.html)."""

from dataclasses import astuple

from costcut.report.model_view import ModelReportView
from costcut.report.number_formats import format_compact, format_percent
from costcut.report.overview import OverviewEntry, OverviewView
from costcut.report.policy_effect import PolicyEffect, PooledEffect
from costcut.report.scales import build_linear_scale
from costcut.report.views.base import Excerpt
from costcut.report.views.decision import GroupAdviceView, ModelFindingView, MultiResultView
from costcut.report.views.effect import SavingAmountView

_MAX_MISCALIBRATED_GROUP_COUNT = 4


class SavingAxis:
    """The axis of the saving bars: money per 1,000 rows, or else fractions of the cost."""

    def __init__(self, effects: list[PolicyEffect], has_currency: bool) -> None:
        self._has_currency = has_currency
        values = [value for effect in effects for value in self._convert_saving(effect)]
        low = min([0, *values])
        high = max([0, *values])
        padding = 0.06 * (high - low) or 1
        format_tick = format_compact if has_currency else format_percent
        self._scale = build_linear_scale(low - padding, high + padding, format_tick, 3)
        self.ticks = self._scale.percent_ticks
        self.zero_position = self._scale.convert_to_percent(0)

    def locate_saving(self, effect: PolicyEffect | PooledEffect) -> list[float]:
        """Return the positions of the estimate and its confidence limits, in percent."""
        return [self._scale.convert_to_percent(value) for value in self._convert_saving(effect)]

    def _convert_saving(self, effect: PolicyEffect | PooledEffect) -> list[float]:
        savings = astuple(effect.saving)
        if self._has_currency:
            return [1000 * saving for saving in savings]
        cost = effect.reference_cost
        return [max(saving / cost, -1) if cost else 0 for saving in savings]


class SavingBarView:
    """A saving and its confidence interval, as text and as a bar."""

    def __init__(
        self,
        overview: OverviewView,
        effect: PolicyEffect | PooledEffect,
        axis: SavingAxis,
        is_significant: bool,
    ) -> None:
        self.estimate, self.low, self.high = (
            SavingAmountView(overview, saving, effect.reference_cost).signed_text
            for saving in astuple(effect.saving)
        )
        self.has_interval = effect.saving.low < effect.saving.high
        self.is_significant = is_significant
        self.estimate_position, self.left, high_position = axis.locate_saving(effect)
        self.right = 100 - high_position
        self.zero_position = axis.zero_position


class SavingRowView:
    """One group or, in an ungrouped analysis, one model."""

    def __init__(self, overview: OverviewView, entry: OverviewEntry, axis: SavingAxis) -> None:
        report = entry.view
        result = report.result
        self.name = result.group if overview.is_grouped else result.model
        self.directory = entry.directory
        self.row_count = result.n
        self.event_count = result.events
        self.advice = GroupAdviceView(overview, report)
        self.finding = ModelFindingView(overview, report)
        self.is_recommended = (
            not overview.is_grouped
            and report is overview.recommended_views[0]
            and report.at_stated_ratio.cheapest == "model"
        )
        self.is_saving_unknown = bool(report.at_stated_ratio.doubt)
        self.saving = None
        if overview.compute_effect(report):
            effect = report.model_effect
            is_significant = effect.saving.low > 0 or effect.saving.high < 0
            self.saving = SavingBarView(overview, effect, axis, is_significant)


class SavingTableView(MultiResultView):
    """The main table, and the notes below it."""

    def __init__(self, overview: OverviewView) -> None:
        super().__init__(overview)
        entries = overview.entries
        if self.is_grouped:
            entries = [group.recommended for group in overview.groups]
        effects = [view.model_effect for view, _ in entries if overview.compute_effect(view)]
        axis = SavingAxis(effects, overview.has_currency)
        self.ticks = axis.ticks
        self.rows = [SavingRowView(overview, entry, axis) for entry in entries]
        self.total_saving = None
        if pooled := overview.pooled_effect:
            self.total_saving = SavingBarView(overview, pooled, axis, pooled.saving.low > 0)
        self.has_selection_bias = self.has_several_models and self.total_saving is not None


class ModelAcrossGroupsView:
    """One model's verdicts in all groups."""

    def __init__(self, model_name: str, reports: list[ModelReportView]) -> None:
        results = [report.result for report in reports]
        self.model_name = model_name
        self.group_count = len(reports)
        self.passing_count = sum(report.is_passing for report in reports)
        self.inconclusive_groups = Excerpt(
            [result.group for result in results if result.verdict == "inconclusive"]
        )
        self.failing_groups = Excerpt(
            [result.group for result in results if result.verdict.startswith("act_")]
        )
        self.miscalibrated_results = Excerpt(
            [report.result for report in reports if report.is_miscalibrated],
            _MAX_MISCALIBRATED_GROUP_COUNT,
        )


class ResultRowView:
    """One model in one group, compared with the reference policy and with the best model."""

    def __init__(self, overview: OverviewView, entry: OverviewEntry) -> None:
        report = entry.view
        ratio_result = report.at_stated_ratio
        comparison = overview.get_comparison_with_best(report)
        self.label = report.result.label
        self.directory = entry.directory
        self.verdict = report.result.verdict
        self.auc = report.result.auc
        self.saving = None
        self.sensitivity = None
        if not ratio_result.doubt:
            self.saving = overview.format_money_interval(ratio_result.saving)
            self.sensitivity = report.sensitivity
        self.extra_cost = None
        if comparison and comparison.comparable:
            self.extra_cost = overview.format_money_interval(comparison.extra_cost)
