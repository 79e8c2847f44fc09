"""Assignment of rows to monitoring periods, and the maturity of each period's outcomes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.base.limits import check_limit
from costcut.config.monitoring_settings import MonitoringSettings
from costcut.io.dates import PERIOD_UNITS, DateArray, ParsedDates, PeriodUnit, truncate_to_period
from costcut.stats.arrays import BoolArray, IntArray

_ONE_DAY = np.timedelta64(1, "D")

# The default unit is the shortest that meets both limits. Two periods are always allowed.
_DEFAULT_MAX_PERIOD_COUNT = 60
_DEFAULT_MIN_ROWS_PER_PERIOD = 100

# A gap between dates is long if it exceeds this multiple of the median gap by the margin.
_LONG_GAP_FACTOR = 2
_LONG_GAP_MARGIN_DAYS = 4
_MAX_TESTED_GAP_COUNT = 20
# The rows after a long gap are outliers if they number at most a tenth of an average date's rows,
# or at most a hundredth of all rows and no more than _MAX_OUTLIER_COUNT.
_DATE_ROW_COUNT_DIVISOR = 10
_TOTAL_ROW_COUNT_DIVISOR = 100
_MAX_OUTLIER_COUNT = 3


@dataclass(frozen=True)
class PeriodCalendar:
    """The date of each row, and the division of those dates into periods."""

    days: DateArray
    unit: PeriodUnit
    outcome_lag: float | None
    """The number of days until an outcome is due."""
    as_of_date: np.datetime64
    """The date of the analysis: the `as_of` option, or else the last date in the data."""

    @classmethod
    def from_dates(cls, dates: ParsedDates, monitoring: MonitoringSettings) -> PeriodCalendar:
        """Build the calendar of `dates`, inferring the period and as-of date unless specified."""
        distinct_days = np.unique(dates.days[~np.isnat(dates.days)])
        unit = _select_period_unit(dates, distinct_days, monitoring)
        if monitoring.as_of:
            as_of_date = np.datetime64(monitoring.as_of)
        else:
            as_of_date = _find_last_date(dates.days, distinct_days)
        return cls(dates.days, unit, monitoring.outcome_lag, as_of_date)

    @cached_property
    def _start_dates_and_indices(self) -> tuple[DateArray, IntArray]:
        # Truncating the date of every row is slow, so use a lookup table by day.
        first_day = np.nanmin(self.days)
        all_days = np.arange(first_day, np.nanmax(self.days) + _ONE_DAY, _ONE_DAY)
        start_dates, period_index_by_day = np.unique(
            truncate_to_period(all_days, self.unit), return_inverse=True
        )
        # Clipping assigns a missing date to the first period.
        day_indices = (self.days - first_day).astype(np.int64).clip(0)
        return start_dates, period_index_by_day[day_indices]

    @property
    def start_dates(self) -> DateArray:
        """The first date of each period, including the periods without rows."""
        return self._start_dates_and_indices[0]

    @property
    def period_indices(self) -> IntArray:
        """The index in `start_dates` of each row's period."""
        return self._start_dates_and_indices[1]

    @property
    def current_period_index(self) -> int:
        """The index of the last period that starts on or before `as_of_date`."""
        return int(np.searchsorted(self.start_dates, self.as_of_date, "right")) - 1

    @cached_property
    def is_immature(self) -> BoolArray:
        """The mask of all rows of the periods in which some outcome is not yet due."""
        lag = np.timedelta64(int(np.ceil(self.outcome_lag or 0)), "D")
        is_pending = (self.as_of_date - self.days) < lag
        is_period_immature = np.bincount(self.period_indices, is_pending) > 0
        return np.asarray(is_period_immature[self.period_indices])


def _select_period_unit(
    dates: ParsedDates, distinct_days: DateArray, monitoring: MonitoringSettings
) -> PeriodUnit:
    """Return the validated `period` option, or else the default unit for `dates`."""
    valid_units = PERIOD_UNITS[PERIOD_UNITS.index(dates.unit) :]
    period_counts = {
        unit: len(np.unique(truncate_to_period(distinct_days, unit))) for unit in valid_units
    }
    supported_period_count = max(len(dates.days) // _DEFAULT_MIN_ROWS_PER_PERIOD, 2)
    max_period_count = min(_DEFAULT_MAX_PERIOD_COUNT, supported_period_count)
    default_units = (unit for unit in valid_units if period_counts[unit] <= max_period_count)
    requested_unit = monitoring.period or next(default_units, "year")

    subject = f"Column {quote_text(monitoring.date)}"
    selected_unit = next((unit for unit in valid_units if unit == requested_unit), None)
    if selected_unit is None:
        raise InputError(
            f"{subject} gives only the {dates.unit}, which is too coarse for "
            f"{format_option('period', requested_unit)}. Use {format_option('period', dates.unit)}."
        )
    hint = f"Use a longer {format_option('period')}."
    check_limit("periods", period_counts[selected_unit], subject, hint)
    return selected_unit


def _find_last_date(days: DateArray, distinct_days: DateArray) -> np.datetime64:
    """Return the last of the sorted `distinct_days`, ignoring a few rows after a long gap.

    Otherwise one mistyped future date would make every outcome appear to be due.
    """
    gaps = np.diff(distinct_days).astype(np.int64)
    if len(gaps):
        is_long_gap = gaps > _LONG_GAP_FACTOR * np.median(gaps) + _LONG_GAP_MARGIN_DAYS
        max_outlier_count = max(
            len(days) / len(distinct_days) / _DATE_ROW_COUNT_DIVISOR,
            min(len(days) / _TOTAL_ROW_COUNT_DIVISOR, _MAX_OUTLIER_COUNT),
        )
        for index in np.flatnonzero(is_long_gap)[-_MAX_TESTED_GAP_COUNT:]:
            if np.count_nonzero(days > distinct_days[index]) <= max_outlier_count:
                return np.datetime64(distinct_days[index])
    return np.datetime64(distinct_days[-1])
