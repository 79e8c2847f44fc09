"""View models of the part of the summary page that depends on the cost ratio (answer.html)."""

from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

from costcut.report.model_view import ModelReportView
from costcut.report.policy_effect import CountsPerThousand, PolicyEffect
from costcut.report.views.base import ResultView, require_value
from costcut.report.views.costs import CostsView, MissCostRangeView
from costcut.report.views.effect import (
    CostSensitivityView,
    EffectView,
    SavingRangeView,
    UncertaintyView,
)
from costcut.report.views.headline import HeadlineView, LeadView
from costcut.report.views.missing_outcomes import OneSideView, ScenarioView, build_scenario_views
from costcut.report.views.policy import AdviceView, PolicyView
from costcut.schema.policy_records import RatioResult

_CHARACTER_WIDTH_PERCENT = 1.6
_SMALL_SAMPLE_ROW_COUNT = 500

type HistogramTitle = Literal["labeled_rows", "recommended_rule", "hypothetical_rule"]
type ScoreAxisName = Literal["model_name", "rating", "probability"]
type AnswerDetails = Literal["scenarios", "one_side", "effect", "omitted"]
type EffectTitle = Literal["apparent", "recommended", "not_recommended"]
type UncertaintyDetails = Literal["full", "one_side", "caveat", "costs_only"]


class Pin(NamedTuple):
    """A label above a chart, at `left` percent of its width."""

    left: float

    def choose_alignment(self, label: str) -> str:
        """Return the CSS class that keeps `label` inside the chart."""
        half_width = _CHARACTER_WIDTH_PERCENT * len(label)
        if self.left < half_width:
            return "start"
        return "end" if self.left > 100 - half_width else ""


class Span(NamedTuple):
    """A horizontal extent, as CSS offsets in percent."""

    left: float
    right: float


class HistogramView(AdviceView):
    """The score histogram, and the confusion counts beside it."""

    def __init__(self, report: ModelReportView, ratio_result: RatioResult) -> None:
        super().__init__(report, ratio_result)
        histogram = report.build_histogram(ratio_result)
        self.image_uri = histogram.image_uri
        self.ticks = histogram.scale.percent_ticks
        self.is_clipped = histogram.is_clipped
        self.has_cutoff = histogram.predicted_positive is not None
        self.has_cutoff_label = self.has_cutoff and not report.result.rule.is_yes_no
        self.cutoff_pin = Pin(histogram.scale.convert_to_percent(histogram.cutoff))
        self.is_rule_recommended = ratio_result.cheapest == "model"
        # With outcomes missing systematically, counts per 1,000 rows would mislead.
        self.has_counts = self._inconclusive_reason in (None, "training_rows")
        self.counts = CountsPerThousand.from_counts(ratio_result.counts)
        self.row_count = report.result.n
        self.is_small_sample = self.row_count < _SMALL_SAMPLE_ROW_COUNT and not ratio_result.doubt

    @property
    def title(self) -> HistogramTitle:
        """The subject of the chart."""
        if not self.has_counts:
            return "labeled_rows"
        return "recommended_rule" if self.is_rule_recommended else "hypothetical_rule"

    @property
    def axis_name(self) -> ScoreAxisName:
        """The quantity on the horizontal axis."""
        if self._report.is_score or self._result.rule.is_yes_no:
            return "model_name"
        return "rating" if self.is_adjusted else "probability"


class PolicyBandView(ResultView):
    """The bar that shows the best policy at each false-negative cost."""

    def __init__(self, report: ModelReportView, ratio_result: RatioResult) -> None:
        super().__init__(report, ratio_result)
        band = report.policy_band
        self.segments = band.segments
        self.policies = band.policies
        self.ticks = band.ticks
        self.pin = Pin(band.locate_ratio(ratio_result.ratio))
        self.stated_range = None
        if self._settings.cost.cost_ratio_range:
            low, high = self._settings.cost.cost_ratio_range
            self.stated_range = Span(band.locate_ratio(low), 100 - band.locate_ratio(high))


class AnswerView(ResultView):
    """The answer at one cost ratio. The slider has one for each ratio of the grid."""

    def __init__(self, report: ModelReportView, ratio_result: RatioResult) -> None:
        super().__init__(report, ratio_result)
        self._effect = report.compute_effect(ratio_result)
        self.ratio = ratio_result.ratio
        self.miss_cost = MissCostRangeView(report, self.ratio, self.ratio)
        self.headline = HeadlineView(report, ratio_result)
        self.lead = LeadView(report, ratio_result)
        self.histogram = HistogramView(report, ratio_result)
        self.costs = CostsView(report, ratio_result)

    @cached_property
    def details(self) -> AnswerDetails:
        """The table below the lead paragraph."""
        match self._inconclusive_reason:
            case "two_readings":
                return "scenarios"
            case "one_side":
                return "one_side"
            case "short_follow_up" | "some_scores":
                return "omitted"
            case _:
                return "effect"

    @property
    def scenarios(self) -> list[ScenarioView]:
        """The result under each assumption about the missing data."""
        return build_scenario_views(self._report, self._ratio_result)

    @property
    def are_scores_missing(self) -> bool:
        """Whether the scenarios concern missing scores rather than missing outcomes."""
        return require_value(self._result.left_out).other_reading == "unscored"

    @cached_property
    def one_side(self) -> OneSideView:
        """The details, if only one side of the cutoff has outcomes."""
        return OneSideView(self._report, self._ratio_result)

    @property
    def one_side_saving_range(self) -> SavingRangeView:
        """The saving on the labeled side, over the reference policy even if there is a baseline."""
        without_baseline = replace(self._ratio_result, versus_baseline=None)
        effect = PolicyEffect.from_ratio_result(without_baseline, "model")
        return SavingRangeView(self._report, effect)

    @property
    def effect(self) -> EffectView:
        """The changes in actions, misses and cost."""
        yearly_row_count = None if self._inconclusive_reason else self._report.yearly_row_count
        return EffectView(self._report, self._effect, yearly_row_count)

    @property
    def effect_title(self) -> EffectTitle:
        """The status of the policy that `effect` describes."""
        if self._inconclusive_reason:
            return "apparent"
        is_recommended = self._effect.policy == self._ratio_result.cheapest
        return "recommended" if is_recommended else "not_recommended"

    @property
    def effect_reference(self) -> PolicyView:
        """The policy that `effect` is measured against."""
        return PolicyView(self._report, self._ratio_result, self._effect.reference_policy)

    @cached_property
    def uncertainty_details(self) -> UncertaintyDetails:
        """The content of the closing paragraph."""
        match self._inconclusive_reason:
            case None:
                return "full"
            case "one_side":
                return "one_side"
            case "training_rows" | "some_scores":
                return "caveat"
            case _:
                return "costs_only"

    @property
    def uncertainty(self) -> UncertaintyView:
        """The statement of how certain `effect` is."""
        return UncertaintyView(self._report, self._ratio_result)

    @property
    def cost_sensitivity(self) -> CostSensitivityView:
        """The costs at which the answer at the stated ratio would change."""
        return CostSensitivityView(self._report)

    @property
    def policy_band(self) -> PolicyBandView:
        """The best policy at each false-negative cost."""
        return PolicyBandView(self._report, self._ratio_result)
