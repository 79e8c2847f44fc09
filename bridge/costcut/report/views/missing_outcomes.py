"""View models of the results that missing outcomes make inconclusive (wording.html)."""

from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.number_formats import format_percent
from costcut.report.views.base import ResultView, require_value
from costcut.report.views.policy import Cutoff
from costcut.schema.monitoring_records import DecisionSide
from costcut.schema.policy_records import RatioResult, ScenarioResult

type CoverageMessage = Literal["mostly_labeled", "only_labeled", "truncated"]
type LabeledSideFinding = Literal["clear_loss", "clear_saving", "unclear"]
type ScenarioName = Literal[
    "like_scored_rows", "like_labeled_rows", "missing_at_random", "all_events", "all_non_events"
]
type ScenarioAdvice = Literal["costs", "all", "none", "model", "recalibrated_model", "cutoff"]


class OneSideView(ResultView):
    """A result with outcomes on only one side of the cutoff (selective labels)."""

    def __init__(self, report: ModelReportView, ratio_result: RatioResult) -> None:
        super().__init__(report, ratio_result)
        self._unlabeled_tail = require_value(require_value(report.result.left_out).unseen)
        is_acted_on = ratio_result.rival == "none"
        self.is_labeled_side_acted_on = is_acted_on
        self.labeled_side: DecisionSide = "acted_on" if is_acted_on else "skipped"
        self.unlabeled_side: DecisionSide = "skipped" if is_acted_on else "acted_on"
        self.reference_policy = ratio_result.rival
        self.break_even_rate = None if self.currency else ratio_result.threshold
        self.saving_magnitude = report.format_money(abs(ratio_result.saving.estimate))
        self.is_loss = ratio_result.saving.estimate < 0

    @property
    def coverage(self) -> CoverageMessage:
        """The way in which the other side lacks outcomes."""
        if not self._unlabeled_tail.rows:
            return "truncated"
        return "mostly_labeled" if sum(self._count_classes(self.unlabeled_side)) else "only_labeled"

    @property
    def finding(self) -> LabeledSideFinding:
        """The conclusion about the labeled side."""
        saving = self._ratio_result.saving
        if saving.high < 0:
            return "clear_loss"
        return "clear_saving" if saving.low > 0 else "unclear"

    @property
    def is_cutoff_at_boundary(self) -> bool:
        """Whether the cutoff is only the score at which the outcomes end."""
        cutoff = self._ratio_result.cut
        return self._report.is_score and cutoff is not None and cutoff == self._unlabeled_tail.edge

    @property
    def event_rate(self) -> float | None:
        """The event rate on the labeled side."""
        event_count, non_event_count = self._count_classes(self.labeled_side)
        row_count = event_count + non_event_count
        return event_count / row_count if row_count else None

    def _count_classes(self, side: DecisionSide) -> tuple[float, float]:
        counts = self._ratio_result.counts
        return (counts.tp, counts.fp) if side == "acted_on" else (counts.fn, counts.tn)


class ScenarioView(ResultView):
    """The result under one assumption about the missing data."""

    def __init__(self, report: ModelReportView, scenario: ScenarioResult, is_first: bool) -> None:
        super().__init__(report)
        self._scenario = scenario
        self._is_first = is_first
        self.prevalence = scenario.prevalence
        self.saving = report.format_money_interval(scenario.saving)
        self.is_inconclusive = scenario.verdict == "inconclusive"

    @property
    def name(self) -> ScenarioName:
        """The assumption. The first scenario takes the rows as they are."""
        alternative = require_value(self._result.left_out).other_reading
        if alternative == "unscored":
            return "like_scored_rows" if self._is_first else "like_labeled_rows"
        if self._is_first:
            return "missing_at_random"
        return "all_events" if alternative == "events" else "all_non_events"

    @property
    def advice(self) -> ScenarioAdvice:
        """The policy to follow under the assumption."""
        match self._scenario.follows:
            case "costs" | "all" | "none" as policy:
                return policy
        if self._scenario.cut is not None:
            return "cutoff"
        return "recalibrated_model" if self._scenario.verdict == "recalibrate" else "model"

    @property
    def cutoff(self) -> Cutoff:
        """The cutoff, with every digit if it was fitted."""
        cutoff = self._scenario.cut
        is_fitted = cutoff != self._result.threshold and self._scenario.verdict != "use"
        if self._report.is_score or is_fitted:
            return Cutoff.from_text(self._report, self._report.format_cutoff(cutoff))
        return Cutoff.from_text(self._report, format_percent(cutoff, 4))


def build_scenario_views(report: ModelReportView, ratio_result: RatioResult) -> list[ScenarioView]:
    """Return a view of each missing-data scenario of `ratio_result`."""
    return [
        ScenarioView(report, scenario, is_first=index == 0)
        for index, scenario in enumerate(ratio_result.readings)
    ]
