"""View models of the evaluated rows, the exclusions and the assumptions (basis.html)."""

import re
from typing import Literal, NamedTuple

from costcut.report.formatter import ReportFormatter
from costcut.report.model_view import ModelReportView
from costcut.report.overview import OverviewView
from costcut.report.views.base import UNKNOWN_PREVALENCE_REASONS, ResultView, View
from costcut.report.views.next_step import get_sampling_unit
from costcut.schema.design_records import ExclusionSummary

_ECOLOGY_PATTERN = re.compile(r"ecology|(site|plot).*survey|occurr|presen[ct]|\bocc\b")
_SELF_EXPLANATORY_EVENT_LABELS = ("1", "true", "yes")

type PrevalenceAssumption = Literal[
    "stated", "stated_for_group", "estimated", "observed", "omitted"
]
type TrainingAssumption = Literal[
    "in_sample",
    "possibly_in_sample",
    "fixed_coefficients",
    "training_file",
    "cross_fitted",
    "assumed_out_of_sample",
]
type CutoffFitting = Literal["cross_fitted", "optimism_corrected", "omitted"]
type ExclusionMessage = Literal["count_only", "no_missing_values", "no_exclusions", "by_reason"]
type ExclusionScope = Literal["group", "filter", "table"]
type UnlabeledTailMessage = Literal["below_score", "above_score", "one_side", "omitted"]


class OutcomeView(View):
    """The outcome column and its event label, stated because a wrong one invalidates everything."""

    def __init__(self, formatter: ReportFormatter) -> None:
        super().__init__(formatter)
        self.column = formatter.analysis.outcome
        self.event_label = formatter.analysis.event
        self.needs_event_label = self.event_label.lower() not in _SELF_EXPLANATORY_EVENT_LABELS

    @property
    def is_species_occurrence(self) -> bool:
        """Whether the data appear to be presences and absences of a species."""
        text = f"{self._settings.report.terms} {self.event_label} {self.column}".lower()
        return bool(self._settings.design.raster or _ECOLOGY_PATTERN.search(text))


class SampleView(ResultView):
    """The rows on which a model was evaluated."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        result = report.result
        design = self._settings.design
        self.row_count = result.n
        self.event_count = result.events
        self.data_dates = self._settings.report.data_dates
        self.outcome = OutcomeView(report)
        self.sampling_unit = get_sampling_unit(report)
        self.has_repeated_units = self.sampling_unit in ("clusters", "subjects")
        self.cluster_count = result.clusters
        self.cluster_column = design.cluster
        self.block_size = report.format_distance(result.space.block_size) if result.space else None
        self.weight_column = design.weight
        self.filters = design.where
        self.follow_up = result.time_to_event


class AssumptionsView(ResultView):
    """The assumptions behind a model's figures."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self._formula = report.result.rule.formula
        self.outcome = OutcomeView(report)
        self.prevalence = report.result.prevalence
        self.overall_prevalence = self._settings.design.prevalence
        self.training_file = self._formula.trained_on if self._formula else None
        self.is_spatial = report.result.space is not None
        yearly_row_count = None if self._inconclusive_reason else report.yearly_row_count
        self.yearly_row_count = round(yearly_row_count, 0) if yearly_row_count else None

    @property
    def prevalence_assumption(self) -> PrevalenceAssumption:
        """The source of the event rate."""
        if self.overall_prevalence:
            return "stated" if self._result.group is None else "stated_for_group"
        if self._inconclusive_reason in UNKNOWN_PREVALENCE_REASONS:
            return "omitted"
        return "estimated" if self._result.time_to_event else "observed"

    @property
    def training_assumption(self) -> TrainingAssumption:
        """The relation between the training rows and the evaluated rows."""
        if self._report.has_note("in_sample"):
            is_certain = self._inconclusive_reason == "training_rows"
            return "in_sample" if is_certain else "possibly_in_sample"
        if self._formula is None:
            return "assumed_out_of_sample"
        if not self._formula.coefficients:
            return "fixed_coefficients"
        return "training_file" if self.training_file else "cross_fitted"

    @property
    def cutoff_fitting(self) -> CutoffFitting:
        """The way in which the interval allows for a cutoff that was fitted."""
        is_fitted = self._report.is_score or self.is_adjusted
        is_unused = self._report.has_rule_in_use and self._ratio_result.cheapest != "model"
        if is_unused or not is_fitted:
            return "omitted"
        return "cross_fitted" if self._result.fold_links else "optimism_corrected"


class ExclusionCounts(NamedTuple):
    """The numbers of rows that were not evaluated, by reason."""

    earlier: int
    pending: int
    unaudited: int
    zero_weight: int
    training: int
    no_outcome: int
    no_value: int

    @classmethod
    def from_summaries(cls, summaries: list[ExclusionSummary | None]) -> ExclusionCounts:
        """Add up the counts of `summaries`."""
        present = [summary for summary in summaries if summary]
        return cls(*(sum(getattr(summary, name) for summary in present) for name in cls._fields))

    @property
    def has_monitoring_exclusions(self) -> bool:
        """Whether any rows were excluded by their period or by an audit."""
        return bool(self.earlier or self.pending or self.unaudited)

    @property
    def is_one_training_row(self) -> bool:
        """Whether exactly one row was excluded as a training row."""
        return self.training == 1


class ActionRates(NamedTuple):
    """The fractions that the model's rule acts on, of the rows without and with an outcome."""

    unlabeled: float
    labeled: float | None


class ExclusionsView(ResultView):
    """The rows excluded from one model's evaluation, and how they differ from the rest."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        result = report.result
        summary = result.left_out
        scenario = summary.other_reading if summary else None
        self._summary = summary
        self._tail = summary.unseen if summary else None
        self.counts = ExclusionCounts.from_summaries([summary])
        self.dropped_count = result.dropped
        self.is_time_to_event = result.time_to_event is not None
        self.is_reweighted = bool(summary and summary.reweighted)
        self.unlabeled_tail_count = self._tail.rows if self._tail else 0
        self.event_rate = result.events / result.n
        self.incomplete_event_rate = None
        if summary and not self.is_time_to_event:
            self.incomplete_event_rate = summary.event_rate
        is_robust = self._inconclusive_reason not in ("two_readings", "one_side")
        self.is_robust_to_missing_outcomes = is_robust and scenario in ("events", "non-events")
        self.may_be_missing_events = scenario == "events"
        self.is_robust_to_missing_scores = scenario == "unscored" and not self._inconclusive_reason

    @property
    def message(self) -> ExclusionMessage:
        """The level of detail. A result of schema 1 has only a count."""
        if self._summary is None:
            return "count_only" if self.dropped_count else "no_missing_values"
        has_exclusions = self.dropped_count or self.counts.zero_weight or self.counts.training
        return "by_reason" if has_exclusions else "no_exclusions"

    @property
    def scope(self) -> ExclusionScope:
        """The rows among which none was excluded."""
        if self._result.group is not None:
            return "group"
        return "filter" if self._settings.design.where else "table"

    @property
    def action_rates(self) -> ActionRates | None:
        """The action rates by availability of the outcome, unless the tail explains them."""
        summary = self._summary
        if summary is None or summary.picked_without_outcome is None:
            return None
        if self._tail and self._tail.rows == summary.no_outcome:
            return None
        return ActionRates(summary.picked_without_outcome, summary.picked_with_outcome)

    @property
    def unlabeled_tail(self) -> UnlabeledTailMessage:
        """The end of the scores that has no outcomes."""
        if self._tail is None or not self._tail.rows:
            return "omitted"
        if self._tail.edge is None:
            return "one_side"
        is_low_risk = self._tail.side == "skipped"
        return "above_score" if is_low_risk == self._result.rule.lower_is_riskier else "below_score"

    @property
    def unlabeled_tail_boundary(self) -> str:
        """The score at which the outcomes end."""
        return self._report.format_approximate_cutoff(self._tail.edge if self._tail else None)


class OverallExclusionsView:
    """The rows excluded from all groups together."""

    def __init__(self, overview: OverviewView) -> None:
        analysis = overview.analysis
        results = [view.result for view in overview.recommended_views]
        self.counts = ExclusionCounts.from_summaries([result.left_out for result in results])
        self.dropped_count = sum(result.dropped for result in results) + analysis.ungrouped
        self.skipped_row_count = sum(skipped.rows for skipped in analysis.skipped)
        self.is_filtered = bool(overview.settings.design.where)
        self.has_exclusions = bool(
            self.dropped_count
            or self.counts.zero_weight
            or self.counts.training
            or analysis.skipped
        )
