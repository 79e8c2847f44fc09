"""View models of the overview of several models or groups (overview.html)."""

from functools import cached_property
from typing import Literal, NamedTuple

from costcut.report.overview import OverviewView
from costcut.report.views.alerts import AlertListView
from costcut.report.views.base import Excerpt, require_value
from costcut.report.views.basis import OutcomeView, OverallExclusionsView
from costcut.report.views.costs import CostsView, MissCostRangeView
from costcut.report.views.decision import DecisionView, MultiResultView, collect_notes
from costcut.report.views.effect import (
    CostSensitivityView,
    EffectView,
    SavingRangeView,
    UncertaintyView,
)
from costcut.report.views.model_cost import ModelCostView
from costcut.report.views.monitoring import RuleSourceView
from costcut.report.views.monitoring_overview import MonitoringOverviewView
from costcut.report.views.overview_tables import (
    ModelAcrossGroupsView,
    ResultRowView,
    SavingTableView,
)
from costcut.report.views.policy import PolicyView
from costcut.report.views.provenance import DocumentView, ProvenanceView, ValidationFactsView
from costcut.report.views.subgroups import DisparityView
from costcut.report.views.trend import TrendView
from costcut.stats.comparison.verdict import Verdict

_MAX_ONE_PAGE_ROW_COUNT = 16
_MAX_ONE_PAGE_NOTE_COUNT = 4
_MAX_SPACIOUS_ROW_COUNT = 4
_MAX_ALERT_COUNT = 3
_MAX_NOTE_LABEL_COUNT = 6
_MAX_RESULT_ROW_COUNT = 600

type OverviewEffectTitle = Literal["pooled", "recommended", "not_recommended"]
type OverviewUncertainty = Literal["one_model", "pooled", "omitted"]


class VerdictTransition(NamedTuple):
    """A verdict that differs from the previous run's."""

    label: str
    previous: Verdict
    current: Verdict


class OverviewAnswerView(MultiResultView):
    """The first page of an overview, where no rule is in use."""

    def __init__(self, overview: OverviewView) -> None:
        super().__init__(overview)
        report = self._first_report
        has_common_costs = overview.analysis.threshold is not None or report.result.row_costs
        self._model_effect = None if self.is_grouped else overview.compute_effect(report)
        self.decision = DecisionView(overview)
        self.alert_list = AlertListView(overview.recommended_views, _MAX_ALERT_COUNT)
        self.table = SavingTableView(overview)
        self.costs = CostsView(report) if has_common_costs else None
        self.has_decision_curve = bool(overview.curves)
        self.disparity = None
        self.model_costs: list[ModelCostView] = []
        if not self.is_grouped:
            self.disparity = DisparityView(report) if report.result.subgroups else None
            self.model_costs = [
                ModelCostView(view) for view, _ in overview.entries if view.result.model_cost
            ]

    @cached_property
    def effect(self) -> EffectView | None:
        """The effect of all groups together, or of the recommended model."""
        effect = self._overview.pooled_effect if self.is_grouped else self._model_effect
        if effect is None:
            return None
        volume = self._settings.report.volume
        yearly_row_count = volume and volume * sum(self._overview.group_shares)
        return EffectView(self._overview, effect, yearly_row_count)

    @property
    def effect_title(self) -> OverviewEffectTitle:
        """The subject of `effect`."""
        if self._model_effect is None:
            return "pooled"
        is_recommended = self._model_effect.policy == self._first_report.at_stated_ratio.cheapest
        return "recommended" if is_recommended else "not_recommended"

    @property
    def effect_reference(self) -> PolicyView:
        """The policy that the effect of the recommended model is measured against."""
        report = self._first_report
        policy = require_value(self._model_effect).reference_policy
        return PolicyView(report, report.at_stated_ratio, policy)

    @property
    def uncertainty_subject(self) -> OverviewUncertainty:
        """The saving whose uncertainty is stated."""
        if self.is_grouped:
            return "pooled" if self._overview.pooled_effect else "omitted"
        return "omitted" if self._first_report.at_stated_ratio.doubt else "one_model"

    @property
    def model_uncertainty(self) -> UncertaintyView:
        """The uncertainty of the recommended model's effect."""
        return UncertaintyView(self._first_report)

    @property
    def cost_sensitivity(self) -> CostSensitivityView:
        """The costs at which the recommendation would change."""
        return CostSensitivityView(self._first_report)

    @property
    def pooled_saving_range(self) -> SavingRangeView:
        """The confidence interval of the saving of all groups together."""
        return SavingRangeView(self._overview, require_value(self._overview.pooled_effect))

    @cached_property
    def stable_costs(self) -> MissCostRangeView | None:
        """The false-negative costs at which every proven rule stays best."""
        ranges = [
            require_value(report.result.find_nearest_policy_range("model"))
            for report in self._overview.recommended_views
            if report.at_stated_ratio.conclusive_policy == "model"
        ]
        if not ranges or self._overview.analysis.threshold is None:
            return None
        low = max(ratio_range.low for ratio_range in ranges)
        high = min(ratio_range.high for ratio_range in ranges)
        return MissCostRangeView(self._first_report, low, high)


class OverviewPageView(MultiResultView):
    """The overview: a first page, and then the tables of all results."""

    def __init__(self, overview: OverviewView) -> None:
        super().__init__(overview)
        analysis = overview.analysis
        monitored = overview.monitored_views
        results = [report.result for report in overview.recommended_views]
        self.document = DocumentView(overview)
        self.monitoring = MonitoringOverviewView(overview) if monitored else None
        self.answer = None if monitored else OverviewAnswerView(overview)
        self.rule_source = RuleSourceView(monitored[0]) if monitored else None
        self.skipped = analysis.skipped
        self.notes = collect_notes(overview, _MAX_NOTE_LABEL_COUNT)
        self.has_remarks = bool(self.skipped or self.notes)
        self.previous_run_date = None
        if analysis.earlier and not monitored:
            self.previous_run_date = analysis.earlier[0].date
        self.has_outcomes = not self._first_report.is_pending
        self.row_count = sum(result.n for result in results)
        self.event_count = sum(result.events for result in results)
        self.data_dates = self._settings.report.data_dates
        self.stated_prevalence = self._settings.design.prevalence
        self.outcome = OutcomeView(overview)
        self.exclusions = OverallExclusionsView(overview)
        self.example_directory = overview.entries[0].directory
        self.facts = ValidationFactsView(overview)
        self.provenance = ProvenanceView(analysis)

    @property
    def fits_one_page(self) -> bool:
        """Whether the first part is short enough to be fitted to one page."""
        note_count = max(len(self.skipped), self.notes.total_count)
        has_few_rows = self._main_row_count <= _MAX_ONE_PAGE_ROW_COUNT
        return has_few_rows and note_count <= _MAX_ONE_PAGE_NOTE_COUNT

    @property
    def is_spacious(self) -> bool:
        """Whether the first page has room for wider spacing."""
        return self._main_row_count <= _MAX_SPACIOUS_ROW_COUNT and not self.has_remarks

    @property
    def verdict_transitions(self) -> list[VerdictTransition]:
        """The verdicts that differ from the previous run's."""
        transitions = []
        for report, _ in self._overview.entries:
            previous = report.previous_run
            result = report.result
            if previous and previous.verdict != result.verdict:
                transitions.append(
                    VerdictTransition(result.label, previous.verdict, result.verdict)
                )
        return transitions

    @cached_property
    def trend(self) -> TrendView | None:
        """The saving by period, if the rows have dates or a rule is in use."""
        monitored = self._overview.monitored_views
        if not (monitored or self._settings.monitoring.date):
            return None
        report = monitored[0] if monitored else self._first_report
        return TrendView(self._overview, report.monitoring)

    @cached_property
    def models_across_groups(self) -> list[ModelAcrossGroupsView]:
        """Each model's verdicts, if there are several models and groups."""
        if not (self.is_grouped and self.has_several_models):
            return []
        views_by_model = self._overview.views_by_model
        return [ModelAcrossGroupsView(name, views) for name, views in views_by_model.items()]

    @property
    def has_failing_model(self) -> bool:
        """Whether any model is not worth using in some group."""
        return any(model.failing_groups for model in self.models_across_groups)

    @cached_property
    def result_rows(self) -> Excerpt[ResultRowView]:
        """Every model in every group."""
        rows = [ResultRowView(self._overview, entry) for entry in self._overview.entries]
        return Excerpt(rows, _MAX_RESULT_ROW_COUNT)

    @property
    def _main_row_count(self) -> int:
        return len(self._overview.groups if self.is_grouped else self._overview.entries)
