"""View models of the decision across several models or groups (decision.html)."""

from functools import cached_property
from typing import Literal, NamedTuple

from costcut.config.terms import pluralize_noun
from costcut.report.model_view import ModelReportView
from costcut.report.overview import OverviewView
from costcut.report.views.base import Excerpt, View
from costcut.report.views.headline import HeadlineView, LeadView
from costcut.report.views.next_step import NextStepView
from costcut.report.views.policy import AdviceView
from costcut.schema.notes import Note

_MAX_NAMED_GROUP_COUNT = 3
_MAX_PLAN_MODEL_COUNT = 3
_MAX_NAMED_MODEL_COUNT = 4
_MAX_NOTE_COUNT = 12
_MIN_SENSITIVITY_EVENT_COUNT = 20
_MIN_SENSITIVITY_GAP = 0.1

type GroupSetMessage = Literal["both", "all", "count", "names"]
type DecisionHeadlineMessage = Literal[
    "use_models_by_group",
    "no_model_in_any_group",
    "baseline_headline",
    "use_model",
    "not_evaluable",
    "no_model_proven",
    "use_no_model",
]
type ModelRank = Literal["tied", "costlier", "unproven", "not_comparable"]
type ModelFinding = Literal[
    "training_rows",
    "missing_data",
    "beats_baseline",
    "costlier_than_baseline",
    "same_as_baseline",
    "unproven_against_baseline",
    "champion",
    "unproven",
    "not_worth_using",
    "costlier_than_best",
    "worth_using",
]


class GroupNoun(NamedTuple):
    """The noun for a group."""

    singular: str
    plural: str

    @classmethod
    def from_column(cls, column: str | None) -> GroupNoun:
        """Use the name of the grouping column, if it is a word."""
        name = (column or "").replace("_", " ").lower()
        is_word = len(name) > 3 and name.isascii() and name.replace(" ", "").isalpha()
        return cls(name, pluralize_noun(name)) if is_word else cls("group", "groups")


class MultiResultView(View):
    """A part about several models or groups."""

    def __init__(self, overview: OverviewView) -> None:
        super().__init__(overview)
        self._overview = overview
        self._first_report = overview.recommended_views[0]
        self.model_name = self._first_report.result.model
        self.is_grouped = overview.is_grouped
        self.has_several_models = len(overview.views_by_model) > 1
        self.has_baseline = self._first_report.at_stated_ratio.versus_baseline is not None
        self.group_noun = GroupNoun.from_column(self._settings.design.by)


class GroupSetView(MultiResultView):
    """Some of the groups, named or counted."""

    def __init__(self, overview: OverviewView, names: list[str | None]) -> None:
        super().__init__(overview)
        self.names = Excerpt(names)
        self.count = len(names)

    @property
    def message(self) -> GroupSetMessage:
        """The way to refer to the groups."""
        if self.count > 1 and self.count == len(self._overview.groups):
            return "both" if self.count == 2 else "all"
        return "count" if self.count > _MAX_NAMED_GROUP_COUNT else "names"


class ModelAssignment(NamedTuple):
    """A model, and the groups in which to use it."""

    model_name: str
    groups: GroupSetView


class SensitivityGap(NamedTuple):
    """The groups with the lowest and the highest sensitivity."""

    lowest_group: str | None
    lowest: float
    highest_group: str | None
    highest: float


class DecisionView(MultiResultView):
    """The headline, lead paragraph and next step of an overview."""

    def __init__(self, overview: OverviewView) -> None:
        super().__init__(overview)
        report = self._first_report
        inconclusive_groups = overview.find_groups_by_policy(None)
        self.model_headline = HeadlineView(report)
        self.model_lead = LeadView(report)
        self.model_next_step = NextStepView(report)
        self.is_model_recommended = report.at_stated_ratio.cheapest == "model"
        self.is_model_passing = report.is_passing
        self.is_chosen_for_cheap_inputs = overview.get_comparison_with_best(report) is not None
        self.plan = Excerpt(self._assign_models(), _MAX_PLAN_MODEL_COUNT)
        self.are_models_compared = self.has_several_models and not self.has_baseline
        self.baseline_groups = Excerpt(overview.find_groups_by_policy("baseline"))
        self.model_free_groups = Excerpt(overview.find_groups_by_policy("all", "none", "costs"))
        self.inconclusive_groups = None
        if inconclusive_groups:
            self.inconclusive_groups = GroupSetView(overview, inconclusive_groups)

    @cached_property
    def headline(self) -> DecisionHeadlineMessage:
        """The headline."""
        if self.is_grouped:
            return "use_models_by_group" if self.plan else "no_model_in_any_group"
        if self.has_baseline:
            return "baseline_headline"
        if self.is_model_passing:
            return "use_model"
        if self._first_report.at_stated_ratio.doubt in ("training_rows", "short_follow_up"):
            return "not_evaluable"
        verdicts = {result.verdict for result in self._overview.analysis.results}
        return "no_model_proven" if "inconclusive" in verdicts else "use_no_model"

    @property
    def do_several_models_beat_baseline(self) -> bool:
        """Whether more than one model is conclusively better than the baseline."""
        winners = [
            view
            for view, _ in self._overview.entries
            if view.at_stated_ratio.conclusive_policy == "model" and view.result.versus_baseline
        ]
        return len(winners) > 1

    @cached_property
    def other_models(self) -> dict[ModelRank, Excerpt[str]]:
        """The models that are not recommended, by rank, in an ungrouped analysis."""
        group = self._overview.groups[0]
        names: dict[ModelRank, list[str]] = {
            "tied": [],
            "costlier": [],
            "unproven": [],
            "not_comparable": [],
        }
        for entry in group.entries:
            if entry is not group.recommended:
                names[self._rank_model(entry.view)].append(entry.view.result.model)
        return {rank: Excerpt(models, _MAX_NAMED_MODEL_COUNT) for rank, models in names.items()}

    @cached_property
    def sensitivity_gap(self) -> SensitivityGap | None:
        """The extremes of sensitivity among the groups that use a model, if they are far apart."""
        reports = [
            report
            for report in self._overview.recommended_views
            if report.result.events >= _MIN_SENSITIVITY_EVENT_COUNT
            and not report.at_stated_ratio.doubt
            and report.at_stated_ratio.cheapest == "model"
        ]
        if not reports:
            return None
        reports.sort(key=lambda report: report.sensitivity)
        lowest = reports[0]
        highest = reports[-1]
        if highest.sensitivity - lowest.sensitivity < _MIN_SENSITIVITY_GAP:
            return None
        return SensitivityGap(
            lowest.result.group, lowest.sensitivity, highest.result.group, highest.sensitivity
        )

    def _assign_models(self) -> list[ModelAssignment]:
        """Return each model to use with its groups, the most used first."""
        groups_by_model: dict[str, list[str | None]] = {}
        for report in self._overview.recommended_views:
            if report.at_stated_ratio.conclusive_policy == "model":
                groups_by_model.setdefault(report.result.model, []).append(report.result.group)
        assignments = [
            ModelAssignment(model, GroupSetView(self._overview, groups))
            for model, groups in groups_by_model.items()
        ]
        return sorted(assignments, key=lambda assignment: -assignment.groups.count)

    def _rank_model(self, report: ModelReportView) -> ModelRank:
        comparison = self._overview.get_comparison_with_best(report)
        if report.at_stated_ratio.doubt or (comparison and not comparison.comparable):
            return "not_comparable"
        if comparison and not comparison.tied:
            return "costlier"
        return "tied" if report.is_passing else "unproven"


class GroupAdviceView(AdviceView):
    """The recommendation for one group, in a table cell."""

    def __init__(self, overview: OverviewView, report: ModelReportView) -> None:
        super().__init__(report)
        ratio_result = self._ratio_result
        has_group_ratio = overview.analysis.threshold is None and not self.has_row_costs
        self.message = ratio_result.cheapest
        self.is_proven = ratio_result.conclusive_policy is not None
        self.starts_with_model_name = self.message == "model" and len(overview.views_by_model) > 1
        self.group_ratio = ratio_result.ratio if has_group_ratio else None


class ModelFindingView(AdviceView):
    """The finding on one of several models, in a table cell."""

    def __init__(self, overview: OverviewView, report: ModelReportView) -> None:
        super().__init__(report)
        self._comparison = overview.get_comparison_with_best(report)

    @cached_property
    def message(self) -> ModelFinding:
        """The finding."""
        if self._inconclusive_reason:
            is_in_sample = self._inconclusive_reason == "training_rows"
            return "training_rows" if is_in_sample else "missing_data"
        if baseline := self._baseline:
            if baseline.decision == "keep":
                return "costlier_than_baseline" if baseline.saving.high < 0 else "same_as_baseline"
            is_switch = baseline.decision == "switch"
            return "beats_baseline" if is_switch else "unproven_against_baseline"
        if self._settings.input.champion:
            return "champion"
        if not self._report.is_passing:
            is_inconclusive = self._ratio_result.verdict == "inconclusive"
            return "unproven" if is_inconclusive else "not_worth_using"
        if self._comparison and not self._comparison.tied:
            return "costlier_than_best"
        return "worth_using"


class SharedNote(NamedTuple):
    """A note, and the groups or models that have it."""

    note: Note
    labels: Excerpt[str]
    is_few_events: bool


def collect_notes(overview: OverviewView, max_label_count: int) -> Excerpt[SharedNote]:
    """Return each distinct note once. All "few_events" notes count as one, labeled by group."""
    labeled_notes: dict[str, tuple[Note, list[str]]] = {}
    for result in overview.analysis.results:
        for note in result.notes:
            is_few_events = note.code == "few_events"
            key = note.code if is_few_events else note.message
            _, labels = labeled_notes.setdefault(key, (note, []))
            label = result.group if is_few_events and result.group else result.label
            if not labels or labels[-1] != label:
                labels.append(label)
    notes = [
        SharedNote(note, Excerpt(labels, max_label_count), note.code == "few_events")
        for note, labels in labeled_notes.values()
    ]
    return Excerpt(notes, _MAX_NOTE_COUNT)
