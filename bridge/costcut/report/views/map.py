"""View models of an action raster's report and summary (map.html, map_wording.html)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import Excerpt, require_value
from costcut.report.views.basis import SampleView
from costcut.report.views.costs import CostsView, MissCostRangeView
from costcut.report.views.effect import UncertaintyView
from costcut.report.views.headline import HeadlineView, LeadView
from costcut.report.views.policy import AdviceView, Cutoff
from costcut.report.views.provenance import DocumentView
from costcut.schema.stored_rule import StoredRule

type MapClass = Literal["act", "act_depends", "skip_depends", "skip", "not_scored"]
type MapBadge = Literal["not_recommended", "keep_rule", "verdict"]
type MapHeadline = Literal["hypothetical", "for_now", "recommended"]
type MapRuleMessage = Literal[
    "capacity", "costs", "all", "none", "recommended_rule", "other_cutoff", "omitted"
]
type MapAdviceMessage = Literal["report_differs", "lead", "omitted"]
type MapUncertaintyMessage = Literal["capacity", "evaluated_rows", "omitted"]


class LegendEntry(NamedTuple):
    """A class of cells, with its CSS color and its fraction of the area."""

    name: MapClass
    color: str
    area_fraction: float


class ScaleBar(NamedTuple):
    """A scale bar, with its width in percent of the map's."""

    length_km: float
    width: float


class MapImage(NamedTuple):
    """The drawn map."""

    uri: str
    max_width_em: float
    scale_bar: ScaleBar | None
    legend: list[LegendEntry]


@dataclass(frozen=True, kw_only=True)
class MapOutcome:
    """The result of applying a rule to a raster."""

    rule: StoredRule
    is_recommended: bool
    files: list[str]
    metrics: Mapping[str, float | None]
    ratio_range: tuple[float, float] | None
    """The ratios between which some cells' decision changes."""
    binding_capacity: int | None
    notes: list[str]
    has_drift: bool


class MapSummaryView(AdviceView):
    """The area to act on, and the events expected inside and outside it."""

    def __init__(self, report: ModelReportView, outcome: MapOutcome) -> None:
        super().__init__(report)
        metrics = outcome.metrics
        self.cell_count = int(require_value(metrics["cells"]))
        self.acted_cell_count = int(require_value(metrics["cells_acted_on"]))
        self.unscored_cell_count = int(require_value(metrics["cells_not_scored"]))
        self.area_km2 = metrics["km2"]
        self.acted_area_km2 = metrics["km2_acted_on"]
        self.acted_fraction = metrics["share_acted_on"]
        self.ratio_dependent_fraction = metrics["share_depending_on_ratio"]
        self.has_expected_events = report.is_passing or report.result.rule.follows == "model"
        self.events_inside = require_value(metrics["events_inside"])
        self.events_outside = require_value(metrics["events_outside"])
        event_count = self.events_inside + self.events_outside
        self.fraction_inside = self.events_inside / event_count if event_count else None
        self.notes = outcome.notes


class MapPageView(MapSummaryView):
    """The one-page report on an action raster."""

    def __init__(self, report: ModelReportView, outcome: MapOutcome, image: MapImage) -> None:
        super().__init__(report, outcome)
        counts = self._ratio_result.counts
        self._outcome = outcome
        self._policy = self._ratio_result.cheapest
        self.document = DocumentView(report)
        self.label = report.result.label
        self.group = report.result.group
        self.image = image
        self.files = Excerpt(outcome.files)
        self.capacity = outcome.binding_capacity
        self.report_headline = HeadlineView(report)
        self.report_lead = LeadView(report)
        self.costs = CostsView(report)
        self.has_stated_range = bool(self._settings.cost.cost_ratio_range)
        self.miss_cost_range = None
        if outcome.ratio_range:
            self.miss_cost_range = MissCostRangeView(report, *outcome.ratio_range)
        self.has_drift = outcome.has_drift
        self.has_warning = bool(outcome.has_drift or self.unscored_cell_count)
        self.evaluated_action_rate = (counts.tp + counts.fp) / counts.total
        self.sample = SampleView(report)

    @property
    def badge(self) -> MapBadge:
        """The badge."""
        if not self._outcome.is_recommended:
            return "not_recommended"
        return "keep_rule" if self._policy == "baseline" else "verdict"

    @property
    def badge_class(self) -> str:
        """The CSS class of the badge."""
        has_verdict = self._outcome.is_recommended and not self._baseline
        return self._ratio_result.verdict if has_verdict else "inconclusive"

    @property
    def headline(self) -> MapHeadline:
        """The strength of the headline."""
        if not self._outcome.is_recommended:
            return "hypothetical"
        is_conclusive = self._ratio_result.conclusive_policy is not None
        return "recommended" if is_conclusive or self._policy == "baseline" else "for_now"

    @property
    def rule_message(self) -> MapRuleMessage:
        """The rule that the map follows."""
        if self.capacity is not None:
            return "capacity"
        match self._outcome.rule.follows:
            case "costs" | "all" | "none" as policy:
                return policy
        if self._outcome.is_recommended and self._policy == "model":
            return "recommended_rule"
        return "omitted" if self._outcome.rule.cut is None else "other_cutoff"

    @property
    def cutoff(self) -> Cutoff:
        """The cutoff of the rule that the map follows."""
        result = replace(self._result, rule=self._outcome.rule)
        return Cutoff.from_stored_rule(replace(self._report, result=result))

    @property
    def advice_message(self) -> MapAdviceMessage:
        """The part of the report's advice that the map repeats."""
        if not self._outcome.is_recommended:
            return "report_differs"
        if self._report.has_rule_in_use or self.capacity is not None:
            return "omitted"
        is_conclusive = self._ratio_result.conclusive_policy is not None
        return "omitted" if is_conclusive and self._policy != "model" else "lead"

    @property
    def uncertainty_message(self) -> MapUncertaintyMessage:
        """The statement about the saving."""
        if self.capacity is not None:
            return "capacity"
        follows_model = self._outcome.is_recommended and self._policy == "model"
        return "evaluated_rows" if follows_model and not self._inconclusive_reason else "omitted"

    @property
    def uncertainty(self) -> UncertaintyView:
        """The uncertainty of the saving on the evaluated rows."""
        return UncertaintyView(self._report)
