"""View models of what a policy changes, and of the uncertainty of that (effect.html)."""

from functools import cached_property
from typing import Literal

from costcut.report.formatter import ReportFormatter
from costcut.report.model_view import ModelReportView
from costcut.report.number_formats import format_percent
from costcut.report.views.base import ResultView, View
from costcut.report.views.costs import MissCostRangeView
from costcut.schema.common_records import ValueRange
from costcut.schema.policy_records import RatioResult
lazy from costcut.report.policy_effect import (
    PolicyEffect,
    PooledEffect,
    RateDifference,
    SavingSummary,
)

type AnySaving = PolicyEffect | PooledEffect | SavingSummary
type CountChangeMessage = Literal["more", "fewer", "nearly_equal", "equal"]
type SavingSign = Literal["no_change", "saving", "loss"]
type SavingRangeMessage = Literal["narrow", "only_savings", "only_losses", "includes_zero"]
type SavingTileMessage = Literal["no_change", "amount_and_fraction", "amount", "fraction"]
type UncertaintyMessage = Literal[
    "training_rows",
    "labeled_rows_only",
    "short_follow_up",
    "gain_over_baseline",
    "same_decisions",
    "clear_saving",
    "clear_loss",
    "unclear",
]
type StabilityMessage = Literal["single_ratio", "model_stays_best", "policy_stays_best", "unknown"]
type ModelRangeMessage = Literal["already_best", "best_at_other_costs", "never_best"]


class CountChangeView:
    """The change in a count per 1,000 rows, and per year if `yearly_row_count` is given."""

    def __init__(self, difference: RateDifference, yearly_row_count: float | None) -> None:
        self._difference = difference
        self.magnitude = difference.format_magnitude()
        self.is_singular = self.magnitude == "1"
        self.is_increase = difference.per_thousand > 0
        self.yearly_magnitude = None
        if yearly_row_count and difference.per_thousand:
            self.yearly_magnitude = abs(yearly_row_count * difference.per_row)

    @property
    def message(self) -> CountChangeMessage:
        """The direction of the change, after rounding."""
        if self._difference.per_thousand:
            return "more" if self.is_increase else "fewer"
        return "nearly_equal" if self._difference.per_row else "equal"


class SavingAmountView:
    """One saving or loss: in money if there is a currency, or else as a fraction of the cost."""

    def __init__(self, formatter: ReportFormatter, saving: float, reference_cost: float) -> None:
        self.sign: SavingSign = "saving" if saving > 0 else "loss"
        if formatter.is_printed_as_zero(saving):
            self.sign = "no_change"
        if formatter.has_currency or not reference_cost:
            self.magnitude = formatter.format_money(abs(saving))
        else:
            self.magnitude = format_percent(abs(saving) / reference_cost)

    @property
    def signed_text(self) -> str:
        """The magnitude, with a minus sign for a loss."""
        return f"−{self.magnitude}" if self.sign == "loss" else self.magnitude


class SavingRangeView(View):
    """The 95% confidence interval of a saving."""

    def __init__(self, formatter: ReportFormatter, effect: AnySaving) -> None:
        super().__init__(formatter)
        self._saving = effect.saving
        self.low = SavingAmountView(formatter, effect.saving.low, effect.reference_cost)
        self.high = SavingAmountView(formatter, effect.saving.high, effect.reference_cost)

    @cached_property
    def message(self) -> SavingRangeMessage:
        """The position of the interval relative to zero."""
        saving = self._saving
        if saving.low * saving.high > 0 and self.low.magnitude == self.high.magnitude:
            return "narrow"
        if saving.low > 0:
            return "only_savings"
        return "only_losses" if saving.high < 0 else "includes_zero"


class SavingTileView(View):
    """The tile that states a saving."""

    def __init__(
        self, formatter: ReportFormatter, effect: AnySaving, yearly_row_count: float | None
    ) -> None:
        super().__init__(formatter)
        saving = effect.saving
        magnitude = abs(saving.estimate)
        self._saving = saving
        self._is_zero = formatter.is_printed_as_zero(saving.estimate)
        self.is_saving = saving.estimate > 0
        self.is_unproven = saving.low <= 0 <= saving.high and not self._is_zero
        self.amount = formatter.format_money(magnitude)
        self.fraction = magnitude / effect.reference_cost if effect.reference_cost else None
        self.has_cost_amounts = bool(self._settings.cost.cost_fp)
        self.yearly_amount = None
        if yearly_row_count and not self._is_zero:
            self.yearly_amount = formatter.format_total(abs(yearly_row_count * saving.estimate))

    @cached_property
    def message(self) -> SavingTileMessage:
        """The form in which the saving is stated."""
        if self._is_zero:
            return "no_change"
        if self.fraction is None:
            return "amount"
        return "amount_and_fraction" if self.currency else "fraction"

    @property
    def css_class(self) -> str:
        """The CSS class, which colors only a significant saving or loss."""
        if self._saving.high < 0:
            return "loss"
        return "gain" if self._saving.low > 0 else ""


class EffectView(View):
    """The changes in actions, misses and cost that a policy brings."""

    def __init__(
        self,
        formatter: ReportFormatter,
        effect: PolicyEffect | PooledEffect,
        yearly_row_count: float | None = None,
    ) -> None:
        super().__init__(formatter)
        self.actions = CountChangeView(effect.actions, yearly_row_count)
        self.misses = CountChangeView(effect.misses, yearly_row_count)
        self.saving = SavingTileView(formatter, effect, yearly_row_count)


class UncertaintyView(ResultView):
    """The statement of how certain the effect is."""

    def __init__(self, report: ModelReportView, ratio_result: RatioResult | None = None) -> None:
        super().__init__(report, ratio_result)
        self._effect = report.compute_effect(self._ratio_result)

    @cached_property
    def message(self) -> UncertaintyMessage:
        """The reason that there is no interval, or else the position of the interval."""
        effect = self._effect
        if self._inconclusive_reason == "training_rows":
            return "training_rows"
        if self._inconclusive_reason and not self._report.has_rule_in_use:
            return "labeled_rows_only"
        if self._baseline and not self._baseline.is_judged:
            return "short_follow_up"
        if effect.policy != "model":
            return "gain_over_baseline"
        if not (effect.actions.per_row or effect.misses.per_row):
            return "same_decisions"
        if effect.saving.low > 0:
            return "clear_saving"
        return "clear_loss" if effect.saving.high < 0 else "unclear"

    @property
    def saving_range(self) -> SavingRangeView:
        """The confidence interval."""
        return SavingRangeView(self._report, self._effect)


class CostSensitivityView(ResultView):
    """The costs at which the recommendation holds, and those at which the model would be best."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        result = report.result
        self._policy = self._ratio_result.conclusive_policy
        self._stable_range = result.find_nearest_policy_range(self._policy)
        self._model_range = result.find_nearest_policy_range("model")
        self.stable_costs = self._build_cost_range(self._stable_range)
        self.model_best_costs = self._build_cost_range(self._model_range)
        self.has_cutoff = not result.rule.is_yes_no
        self.has_other_model_ranges = (
            sum(policy == "model" for policy, _ in result.policy_ranges) > 1
        )

    @property
    def stability(self) -> StabilityMessage:
        """The extent of the ratios with the same conclusive policy."""
        if self._stable_range is None:
            return "unknown"
        if self._stable_range.low == self._stable_range.high:
            return "single_ratio"
        return "model_stays_best" if self._policy == "model" else "policy_stays_best"

    @property
    def model_range(self) -> ModelRangeMessage:
        """The ratios at which the model is conclusively best."""
        if self._policy == "model":
            return "already_best"
        return "best_at_other_costs" if self._model_range else "never_best"

    def _build_cost_range(self, ratios: ValueRange | None) -> MissCostRangeView | None:
        return MissCostRangeView(self._report, ratios.low, ratios.high) if ratios else None
