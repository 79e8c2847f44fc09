"""Formatting of the terms, money amounts and dates that every page shares."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from costcut.config.settings import Settings
from costcut.config.terms import Terms, parse_terms
from costcut.report.number_formats import (
    format_large_number,
    format_per_thousand,
    format_period,
    format_significant,
)
from costcut.schema.analysis import Analysis
from costcut.schema.common_records import Interval
from costcut.schema.monitoring_records import PeriodResult

_TIME_UNITS = {unit: unit for unit in ("hour", "day", "week", "month", "year")} | {"yr": "year"}


class FormattedInterval(NamedTuple):
    """An estimate and its 95% confidence limits, as text."""

    estimate: str
    low: str
    high: str


@dataclass(frozen=True)
class ReportFormatter:
    """The settings, terms and money format of one analysis."""

    analysis: Analysis

    @cached_property
    def settings(self) -> Settings:
        """The stored settings, with `data_dates` defaulting to the dates of the evaluated rows."""
        settings = self.analysis.parsed_settings
        if not settings.cost.cost_fp:
            # A result of schema 1 may have a currency with only a cost ratio.
            settings = settings.replace_options(currency=None)
        data_dates = settings.report.data_dates or self.evaluated_date_range
        return settings.replace_options(data_dates=data_dates)

    @cached_property
    def terms(self) -> Terms:
        """The user's words for a row, the action and the event."""
        return parse_terms(self.settings.report.terms)

    @cached_property
    def evaluated_date_range(self) -> str | None:
        """The dates of the rows that the recommendation is based on."""
        monitoring_results = (result.monitoring for result in self.analysis.results)
        periods = [
            monitoring.judged
            for monitoring in monitoring_results
            if monitoring and monitoring.judged
        ]
        return self._format_date_range(periods)

    @property
    def date_range(self) -> str | None:
        """The date range of all periods."""
        return self._format_date_range(self._list_periods())

    @property
    def has_currency(self) -> bool:
        """Whether savings are stated as amounts rather than as fractions of the cost."""
        return bool(self.settings.report.currency)

    @cached_property
    def time_unit(self) -> str | None:
        """The unit that the name of the time column mentions, if it mentions exactly one."""
        words = re.findall("[a-z]+", (self.settings.input.time or "").lower())
        singular_words = (word.removesuffix("s") for word in words)
        units = {_TIME_UNITS[word] for word in singular_words if word in _TIME_UNITS}
        return units.pop() if len(units) == 1 else None

    def format_total(self, total: float) -> str:
        """Format a total cost to two significant digits."""
        return self._add_currency(format_large_number(float(f"{total:.2g}")))

    def format_amount(self, amount: float, digits: int = 3) -> str:
        """Format a cost, with the currency if there is one."""
        return self._add_currency(format_significant(amount, digits))

    def format_money(self, cost_per_row: float) -> str:
        """Format a cost per row as an amount per 1,000 rows."""
        return self._add_currency(format_per_thousand(cost_per_row))

    def format_money_interval(self, interval: Interval) -> FormattedInterval:
        """Format an interval of costs per row as amounts per 1,000 rows."""
        return FormattedInterval(
            self.format_money(interval.estimate),
            self.format_money(interval.low),
            self.format_money(interval.high),
        )

    def is_printed_as_zero(self, cost_per_row: float) -> bool:
        """Return whether `format_money` prints `cost_per_row` as zero."""
        return self.format_money(cost_per_row) == self.format_money(0)

    def _list_periods(self) -> list[PeriodResult]:
        return [period for result in self.analysis.results for period in result.periods]

    def _format_date_range(self, periods: list[PeriodResult]) -> str | None:
        if not periods or "date" not in self.analysis.settings:
            return None
        first_date = min(period.first for period in periods)
        last_date = max(period.last for period in periods)
        is_dated_by_period = all(period.last == period.start for period in self._list_periods())
        unit = self.analysis.settings["period"] if is_dated_by_period else None
        names = (format_period(date, unit) for date in (first_date, last_date))
        return " to ".join(dict.fromkeys(names))

    def _add_currency(self, number: str) -> str:
        """Put a currency code after `number`, or a symbol between its sign and its digits."""
        currency = self.settings.report.currency
        if not currency:
            return number
        if len(currency) > 1 and currency[-1].isalpha():
            return f"{number}\N{NO-BREAK SPACE}{currency}"
        return f"−{currency}{number[1:]}" if number.startswith("−") else currency + number
