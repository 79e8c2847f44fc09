"""Base classes and value types of the view models."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from costcut.report.number_formats import format_significant
lazy from costcut.report.formatter import ReportFormatter
lazy from costcut.report.model_view import ModelReportView
lazy from costcut.schema.policy_records import RatioResult

type CostUnit = Literal["currency", "user_units", "wasted_actions"]

UNKNOWN_PREVALENCE_REASONS = ("one_side", "two_readings", "short_follow_up")
"""The inconclusive reasons under which the event rate, and so every total cost, is unknown."""


def require_value[T](value: T | None) -> T:
    """Return `value`, which the selected message implies is not None."""
    assert value is not None
    return value


class Excerpt[T]:
    """The first `limit` items of a list, and the number omitted. It is false if empty."""

    def __init__(self, items: Sequence[T], limit: int = 6) -> None:
        self.shown = items[:limit]
        self.total_count = len(items)
        self.omitted_count = max(len(items) - limit, 0)

    def __bool__(self) -> bool:
        return self.total_count > 0


class Horizon(NamedTuple):
    """The time by which an event must occur."""

    length: str
    unit: str | None
    is_plural: bool


class View:
    """A part of a page. Every part can name the terms, the cost unit and the horizon."""

    def __init__(self, formatter: ReportFormatter) -> None:
        self._formatter = formatter
        self._settings = formatter.settings
        self.terms = formatter.terms
        self.currency = self._settings.report.currency

    @property
    def cost_unit(self) -> CostUnit:
        """The unit in which costs and savings are stated."""
        if self.currency:
            return "currency"
        return "user_units" if self._settings.cost.cost_fp else "wasted_actions"

    @property
    def horizon(self) -> Horizon | None:
        """The horizon, if the outcome is a time to an event."""
        if not self._settings.input.time:
            return None
        length = format_significant(self._settings.input.horizon, 6)
        return Horizon(length, self._formatter.time_unit, length != "1")


class ResultView(View):
    """A part about one model at one cost ratio, by default the stated one."""

    def __init__(self, report: ModelReportView, ratio_result: RatioResult | None = None) -> None:
        super().__init__(report)
        self._report = report
        self._result = report.result
        self._ratio_result = ratio_result or report.at_stated_ratio
        self._baseline = self._ratio_result.versus_baseline
        self._inconclusive_reason = self._ratio_result.doubt
        self.model_name = report.result.model

    @property
    def is_stated_ratio(self) -> bool:
        """Whether the cost ratio is the user's, rather than another position of the slider."""
        return self._ratio_result.ratio == self._result.ratio

    @property
    def has_row_costs(self) -> bool:
        """Whether each row has its own costs, so that a ratio is a multiplier of them."""
        return self._result.row_costs is not None

    @property
    def has_baseline(self) -> bool:
        """Whether the model is compared with a baseline policy."""
        return self._baseline is not None

    @property
    def is_adjusted(self) -> bool:
        """Whether the model's rule recalibrates the probabilities."""
        return self._ratio_result.adjusted
