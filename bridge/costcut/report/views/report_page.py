"""View models of the report on one model (report.html)."""

from functools import cached_property
from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.views.alerts import AlertListView
from costcut.report.views.answer import AnswerView
from costcut.report.views.base import Excerpt, ResultView
from costcut.report.views.basis import AssumptionsView, ExclusionsView, SampleView
from costcut.report.views.costs import ResourceLimitView, StatedRangeView
from costcut.report.views.model_cost import ModelCostView
from costcut.report.views.monitoring import MonitoringStatusView
from costcut.report.views.next_step import NextStepView
from costcut.report.views.provenance import DocumentView
from costcut.report.views.sections.evidence import EvidenceView
from costcut.report.views.subgroups import DisparityView
from costcut.schema.analysis import ModelComparison, PreviousRunMetrics

type ModelComparisonMessage = Literal[
    "not_comparable_with_best",
    "not_comparable_with_others",
    "costlier_than_best",
    "tied",
    "cheapest",
]
type VerdictChange = Literal["omitted", "unchanged", "changed"]
type EvidenceWarning = Literal["training_rows", "unrepresentative_rows", "omitted"]


class ModelComparisonView(ResultView):
    """The model's rank among the models of its group."""

    def __init__(self, report: ModelReportView, comparison: ModelComparison) -> None:
        super().__init__(report)
        self.best_model = comparison.leader
        self._is_best = comparison.leader == self.model_name
        self._pairs = [
            pair for pair in comparison.rivals if self._is_best or pair.model == self.model_name
        ]
        self._tied_models = [pair.model for pair in self._pairs if pair.tied]
        self.tied_models = Excerpt(self._tied_models if self._is_best else [self.best_model])

    @property
    def message(self) -> ModelComparisonMessage:
        """The finding."""
        if not all(pair.comparable for pair in self._pairs):
            return "not_comparable_with_others" if self._is_best else "not_comparable_with_best"
        if self._tied_models:
            return "tied"
        return "cheapest" if self._is_best else "costlier_than_best"


class RemarksView(ResultView):
    """The optional remarks of the summary page."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        result = report.result
        has_range = self._settings.cost.cost_ratio_range
        has_all_outcomes = self._inconclusive_reason not in ("one_side", "two_readings")
        self.is_champion = result.model == self._settings.input.champion
        self.model_cost = ModelCostView(report) if result.model_cost else None
        self.stated_range = StatedRangeView(report) if has_range else None
        self.resource_limit = ResourceLimitView(report) if result.limit else None
        self.row_costs = result.row_costs if has_all_outcomes else None
        self.model_comparison = self._find_model_comparison()

    def __bool__(self) -> bool:
        return bool(
            self.is_champion
            or self.model_cost
            or self.stated_range
            or self.resource_limit
            or self.row_costs
            or self.model_comparison
        )

    def _find_model_comparison(self) -> ModelComparisonView | None:
        for comparison in self._report.analysis.comparisons:
            # A single challenger is compared with its champion as a baseline instead.
            is_single_challenger = self._settings.input.champion and len(comparison.rivals) == 1
            if comparison.group == self._result.group and not is_single_challenger:
                return ModelComparisonView(self._report, comparison)
        return None


class RunChangesView(ResultView):
    """The changes since a scheduled job's previous run."""

    def __init__(self, report: ModelReportView, previous: PreviousRunMetrics) -> None:
        super().__init__(report)
        calibration = report.result.calibration
        self.previous = previous
        self.previous_policy = {"act_on_all": "all", "act_on_none": "none"}.get(previous.verdict)
        self.has_saving = not report.has_rule_in_use
        self.previous_saving = report.format_money(previous.saving)
        self.saving = report.format_money(self._ratio_result.saving.estimate)
        self.prevalence = report.result.prevalence
        self.has_calibration = not report.is_score
        self.mean_probability = calibration.mean_probability
        self.slope = calibration.slope
        self.has_slopes = previous.slope is not None and calibration.slope is not None

    @property
    def verdict_change(self) -> VerdictChange:
        """The change of verdict. A rule in use has a decision instead."""
        if self._report.has_rule_in_use:
            return "omitted"
        return "unchanged" if self.previous.verdict == self._result.verdict else "changed"


class ReportPageView(ResultView):
    """The report on one model: a summary page, and then the evidence."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        result = report.result
        self.document = DocumentView(report)
        self.label = result.label
        self.group = result.group
        self.notes = result.notes
        self.has_outcomes = not report.is_pending
        self.status = MonitoringStatusView(report) if report.has_rule_in_use else None
        self.alert_list = AlertListView([report])
        self.next_step = NextStepView(report)
        self.sample = SampleView(report)
        self.exclusions = ExclusionsView(report)
        self.assumptions = AssumptionsView(report)
        self.remarks = RemarksView(report) if self.has_outcomes else None
        self.disparity = DisparityView(report) if result.subgroups and self.has_outcomes else None
        self.evidence = EvidenceView(report)
        self.slider_maximum = len(result.by_ratio) - 1
        self.slider_value = result.by_ratio.index(self._ratio_result)

    @cached_property
    def answer(self) -> AnswerView:
        """The answer at the stated ratio, for a model that is not in use."""
        return AnswerView(self._report, self._ratio_result)

    @property
    def slider_answers(self) -> list[AnswerView]:
        """The answer at each ratio of the grid."""
        return [AnswerView(self._report, ratio_result) for ratio_result in self._result.by_ratio]

    @property
    def run_changes(self) -> RunChangesView | None:
        """The changes since the previous run, unless the trend shows them or they would mislead."""
        previous = self._report.previous_run
        is_redundant = self.status and (self._settings.monitoring.date or self._inconclusive_reason)
        return RunChangesView(self._report, previous) if previous and not is_redundant else None

    @property
    def evidence_warning(self) -> EvidenceWarning:
        """The warning above the evidence sections."""
        if not (self._inconclusive_reason and self.has_outcomes):
            return "omitted"
        is_in_sample = self._inconclusive_reason == "training_rows"
        return "training_rows" if is_in_sample else "unrepresentative_rows"

    def has_slider(self, is_screen: bool) -> bool:
        """Return whether the page has the cost ratio slider."""
        return is_screen and self.status is None

    def select_sections(self, template_names: list[str]) -> list[str]:
        """Return the sections to render. Without outcomes, only the periods have content."""
        return [name for name in template_names if self.has_outcomes or "periods" in name]
