"""View models of the verdict badge, the headline and the lead paragraph (wording.html)."""

from functools import cached_property
from typing import Literal, NamedTuple

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView, require_value
from costcut.report.views.policy import AdviceView, Cutoff
from costcut.schema.policy_records import RatioResult
from costcut.stats.comparison.verdict import PASSING_VERDICTS, Verdict
lazy from costcut.report.views.missing_outcomes import OneSideView

type BadgeMessage = (
    Verdict | Literal["keep_baseline", "change_cutoff", "switch_to_model", "drop_baseline"]
)
type HeadlineMessage = Literal[
    "keep_baseline",
    "keep_baseline_for_now",
    "change_cutoff",
    "switch_to_refitted_model",
    "switch_to_model",
    "drop_baseline",
    "follow_policy",
    "not_evaluable",
    "follow_policy_for_now",
    "model_unproven",
]
type BaselineComparisonMessage = Literal[
    "model_clearly_cheaper",
    "model_possibly_cheaper",
    "model_and_reference_cheaper",
    "reference_cheaper",
    "same_decisions",
    "model_clearly_costlier",
    "not_evaluable",
    "model_cheaper_so_far",
    "model_costlier_so_far",
    "equal_so_far",
]
type ReferenceComparisonMessage = Literal[
    "model_cheaper",
    "recalibrated_model_cheaper",
    "adjusted_cutoff_cheaper",
    "training_rows",
    "training_rows_with_baseline",
    "short_follow_up",
    "one_side",
    "scores_missing_by_outcome",
    "missing_outcomes_may_be_events",
    "missing_outcomes_may_be_non_events",
    "some_scores",
    "model_cheaper_so_far",
    "equal_so_far",
    "saving_within_optimism",
    "model_costlier_so_far",
    "reversed_and_costlier",
    "reversed_without_gain",
    "model_clearly_costlier",
    "costs_suffice",
    "same_decisions",
]
type CommonCutoffScale = Literal["score", "rating", "probability"]


class HeadlineView(AdviceView):
    """The verdict badge and the headline."""

    @property
    def badge(self) -> BadgeMessage:
        """The verdict or, with a baseline, what to do about the baseline."""
        ratio_result = self._ratio_result
        if self._baseline is None:
            return ratio_result.verdict
        if ratio_result.cheapest == "baseline":
            return "keep_baseline" if ratio_result.conclusive_policy else "inconclusive"
        if ratio_result.cheapest == "model":
            return "change_cutoff" if self._baseline.kind == "cut" else "switch_to_model"
        return "drop_baseline"

    @property
    def badge_class(self) -> str:
        """The CSS class of the badge."""
        if self._baseline is None:
            return self._ratio_result.verdict
        if self._ratio_result.cheapest == "model":
            return "use"
        return "bad" if self._ratio_result.conclusive_policy else "inconclusive"

    @cached_property
    def message(self) -> HeadlineMessage:
        """The headline."""
        if self._baseline:
            return self._choose_baseline_message()
        if self._ratio_result.verdict != "inconclusive":
            return "follow_policy"
        if self._inconclusive_reason in ("training_rows", "short_follow_up"):
            return "not_evaluable"
        if self._inconclusive_reason in ("one_side", "two_readings"):
            return "follow_policy_for_now"
        return "model_unproven"

    def _choose_baseline_message(self) -> HeadlineMessage:
        baseline = require_value(self._baseline)
        if self._ratio_result.cheapest == "baseline":
            return "keep_baseline" if baseline.decision == "keep" else "keep_baseline_for_now"
        if self._ratio_result.cheapest != "model":
            return "drop_baseline"
        if self._report.baseline_differs_only_in_cutoff:
            return "change_cutoff"
        if baseline.kind == "deployed" and baseline.name == self.model_name:
            return "switch_to_refitted_model"
        return "switch_to_model"


class BaselineComparisonView(AdviceView):
    """The comparison of the recommended policy with the baseline."""

    def __init__(self, report: ModelReportView, ratio_result: RatioResult) -> None:
        super().__init__(report, ratio_result)
        self.is_inconclusive_against_reference = ratio_result.verdict == "inconclusive"
        self.has_costlier_inputs = (
            ratio_result.model_cost > require_value(self._baseline).model_cost
        )

    @cached_property
    def message(self) -> BaselineComparisonMessage:
        """The finding."""
        baseline = require_value(self._baseline)
        is_switch = baseline.decision == "switch"
        if self._ratio_result.cheapest == "model":
            return "model_clearly_cheaper" if is_switch else "model_possibly_cheaper"
        if self._ratio_result.cheapest != "baseline":
            return "model_and_reference_cheaper" if is_switch else "reference_cheaper"
        saving = baseline.saving.estimate
        if baseline.decision == "keep":
            has_difference = baseline.more_actions or baseline.more_misses or saving
            return "model_clearly_costlier" if has_difference else "same_decisions"
        if not baseline.is_judged:
            return "not_evaluable"
        if saving > 0:
            return "model_cheaper_so_far"
        return "model_costlier_so_far" if saving < 0 else "equal_so_far"


class ReferenceComparisonView(AdviceView):
    """The comparison of the model's rule with the cheapest policy that needs no model."""

    @cached_property
    def message(self) -> ReferenceComparisonMessage:
        """The finding."""
        verdict = self._ratio_result.verdict
        if verdict == "use":
            return "model_cheaper"
        if verdict in PASSING_VERDICTS:
            has_cutoff = self.rule.has_common_cutoff
            return "adjusted_cutoff_cheaper" if has_cutoff else "recalibrated_model_cheaper"
        match self._inconclusive_reason:
            case "training_rows":
                return "training_rows_with_baseline" if self._baseline else "training_rows"
            case "two_readings":
                return self._choose_missing_data_message()
            case "short_follow_up" | "one_side" | "some_scores" as reason:
                return reason
        if verdict == "inconclusive":
            return self._choose_inconclusive_message()
        return self._choose_rejection_message()

    @property
    def threshold(self) -> float | None:
        """The probability at which acting breaks even."""
        ratio_result = self._ratio_result
        return ratio_result.threshold or self._report.compute_shared_threshold(ratio_result)

    @property
    def has_model_cost(self) -> bool:
        """Whether the model's inputs have a cost."""
        return bool(self._ratio_result.model_cost)

    @property
    def missing_outcome_count(self) -> int:
        """The number of rows without an outcome."""
        return require_value(self._result.left_out).no_outcome

    @property
    def one_side(self) -> OneSideView:
        """The details, if only one side of the cutoff has outcomes."""
        return OneSideView(self._report, self._ratio_result)

    def _choose_missing_data_message(self) -> ReferenceComparisonMessage:
        scenario = require_value(self._result.left_out).other_reading
        if scenario == "unscored":
            return "scores_missing_by_outcome"
        if scenario == "events":
            return "missing_outcomes_may_be_events"
        return "missing_outcomes_may_be_non_events"

    def _choose_inconclusive_message(self) -> ReferenceComparisonMessage:
        saving = self._ratio_result.saving.estimate
        if self._ratio_result.cheapest == "model":
            return "model_cheaper_so_far"
        if self._report.is_printed_as_zero(saving):
            return "equal_so_far"
        return "saving_within_optimism" if saving > 0 else "model_costlier_so_far"

    def _choose_rejection_message(self) -> ReferenceComparisonMessage:
        is_clear_loss = self._ratio_result.saving.high < 0
        if self._report.has_note("reversed"):
            return "reversed_and_costlier" if is_clear_loss else "reversed_without_gain"
        if is_clear_loss:
            return "model_clearly_costlier"
        return "costs_suffice" if self._ratio_result.cheapest == "costs" else "same_decisions"


class RowThresholdsView(ResultView):
    """The range of per-row thresholds, and the alternative of one common cutoff."""

    def __init__(self, report: ModelReportView, ratio_result: RatioResult) -> None:
        super().__init__(report, ratio_result)
        row_costs = require_value(report.result.row_costs)
        cutoff = report.convert_to_cutoff(row_costs.common_threshold, ratio_result)
        self.thresholds = row_costs.thresholds
        self.is_common_cutoff_costlier = row_costs.gain.low > 0
        self.common_cutoff = None
        if cutoff is not None:
            self.common_cutoff = Cutoff.from_text(report, report.format_approximate_cutoff(cutoff))

    @property
    def cutoff_scale(self) -> CommonCutoffScale:
        """The scale of `common_cutoff`."""
        if self._report.is_score:
            return "score"
        return "rating" if self.is_adjusted else "probability"


class Miscalibration(NamedTuple):
    """A mean probability that is far from the event rate."""

    mean_probability: float
    prevalence: float
    is_too_high: bool
    is_prevalence_stated: bool


class LeadView(ResultView):
    """The paragraph below the headline: the main comparison, and then the caveats."""

    @property
    def baseline_comparison(self) -> BaselineComparisonView | None:
        """The comparison with the baseline, which replaces `reference_comparison` if it exists."""
        if self._baseline is None or self._inconclusive_reason:
            return None
        return BaselineComparisonView(self._report, self._ratio_result)

    @property
    def reference_comparison(self) -> ReferenceComparisonView:
        """The comparison with the cheapest policy that needs no model."""
        return ReferenceComparisonView(self._report, self._ratio_result)

    @property
    def row_thresholds(self) -> RowThresholdsView | None:
        """The per-row thresholds, if the recommended rule has them."""
        if not self._recommends_model or self._inconclusive_reason or self._result.rule.is_yes_no:
            return None
        if not self._report.has_per_row_thresholds(self._ratio_result):
            return None
        return RowThresholdsView(self._report, self._ratio_result)

    @property
    def has_subgroup_disparity(self) -> bool:
        """Whether the recommended rule performs significantly worse in a subgroup."""
        return self._recommends_model and self._report.has_subgroup_disparity

    @property
    def is_near_policy_boundary(self) -> bool:
        """Whether a small change of the stated costs would change the conclusion."""
        return self.is_stated_ratio and self._report.is_near_policy_boundary

    @property
    def miscalibration(self) -> Miscalibration | None:
        """The calibration-in-the-large error, if it is large."""
        if self._inconclusive_reason or not self._report.is_miscalibrated:
            return None
        mean_probability = self._result.calibration.mean_probability
        return Miscalibration(
            mean_probability,
            self._result.prevalence,
            is_too_high=mean_probability > self._result.prevalence,
            is_prevalence_stated=bool(self._settings.design.prevalence),
        )

    @property
    def _recommends_model(self) -> bool:
        return self.is_stated_ratio and self._ratio_result.cheapest == "model"
