"""Parsing of date columns in common formats.

The time of day is dropped without time zone conversion, so a row keeps the date that it shows.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.config.terms import MONTH_ABBREVIATIONS
from costcut.io.arrow_arrays import ArrowColumn, ChunkedArray
from costcut.io.categorical import encode_distinct_values
from costcut.io.column_names import normalize_name
from costcut.io.table import MISSING_TOKENS, Table, is_text_column

type DateArray = NDArray[np.datetime64]
type PeriodUnit = Literal["day", "week", "month", "quarter", "year"]
type _Period = tuple[date, PeriodUnit]
"""The first day and the length of a calendar period."""

PERIOD_UNITS: tuple[PeriodUnit, ...] = ("day", "week", "month", "quarter", "year")

_MONTHS_PER_UNIT = {"month": 1, "quarter": 3, "year": 12}
_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday.
_DATE_ORDER_DESCRIPTIONS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_TIME_ZONE_PATTERN = r"(Z|UTC|GMT|[A-Z]{1,3}T)?\s*([-+][\d:]+)?"
_TIME_PATTERN = (
    r"(?i)(T|:|,?\s+(at\s+)?)\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*"
    rf"{_TIME_ZONE_PATTERN}\s*$"
)
_WEEKDAY_PATTERN = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_ORDINAL_SUFFIXES = ("st", "nd", "rd", "th")
_CJK_DATE_MARKERS = frozenset("年月日")
_CENTURY_PIVOT = 70  # A two-digit year is in 1970 to 2069.
_UNITS_BY_DIGIT_COUNT: dict[int, PeriodUnit] = {4: "year", 6: "month", 8: "day"}
_COMPACT_DATE_YEARS = range(1900, 2200)
_EXCEL_EPOCH = date(1899, 12, 30)
_EXCEL_SERIAL_DAYS = range(25_570, 73_051)  # 1970 to 2099
_UNIX_SECONDS_DIGIT_COUNT = 10
_UNIX_MILLISECONDS_DIGIT_COUNT = 13
_TIME_SCAN_ROW_COUNT = 100
_ORDER_SAMPLE_SIZE = 5000
_YEAR_SPAN_TOLERANCE = 2
_QUANTILE_SAMPLE_SIZE = 100_000
_MIN_OUTLIER_MARGIN_DAYS = 400


class ParsedDates(NamedTuple):
    """The dates in a column."""

    days: DateArray
    """NaT where missing."""
    unit: PeriodUnit
    """The coarsest resolution of any value."""
    date_order: str
    """The order of day, month and year, such as "dmy"."""


def truncate_to_period(days: DateArray, unit: PeriodUnit) -> DateArray:
    """Return the first day of the period that contains each of `days`. Weeks start on Monday.

    >>> [str(truncate_to_period(np.datetime64("2027-05-06"), unit)) for unit in PERIOD_UNITS]
    ['2027-05-06', '2027-05-03', '2027-05-01', '2027-04-01', '2027-01-01']
    """
    if unit in ("day", "week"):
        days_per_period = 7 if unit == "week" else 1
        day_offsets = (days.astype(np.int64) + _EPOCH_WEEKDAY) % days_per_period
        return np.asarray(days - day_offsets.astype("timedelta64[D]"))
    months = days.astype("datetime64[M]")
    month_offsets = months.astype(np.int64) % _MONTHS_PER_UNIT[unit]
    return np.asarray((months - month_offsets.astype("timedelta64[M]")).astype("datetime64[D]"))


def read_dates(table: Table, name: str, date_order: str | None) -> ParsedDates:
    """Parse column `name`, and raise if it is empty or has a date far from the others."""
    dates = parse_dates(table, name, date_order)
    if np.isnat(dates.days).all():
        raise InputError(
            f"Column {quote_text(name)} is empty. Fill in the dates, or omit "
            f"{format_option('date')}."
        )
    table.reject_invalid_values(
        name,
        _find_outliers(dates.days),
        "years away from the other dates",
        "Correct the date, or leave the cell empty.",
    )
    return dates


def parse_dates(table: Table, name: str, date_order: str | None) -> ParsedDates:
    """Parse column `name`, whose values may differ in format. Infer `date_order` if it is None."""
    value_indices, dictionary = encode_distinct_values(
        table.with_column(name, _drop_time_of_day(table.get_column(name))), name
    )
    texts = [normalize_name(str(value)).removesuffix(".0") for value in dictionary.to_pylist()]
    if not date_order:
        date_order = _infer_date_order([text for text in texts if text not in MISSING_TOKENS], name)
    periods = [parse_date(text, date_order) for text in texts]
    is_invalid = [
        period is None and text not in MISSING_TOKENS
        for period, text in zip(periods, texts, strict=True)
    ]
    # In both lookups, the extra last entry is for the index of a null, -1.
    table.reject_invalid_values(
        name,
        np.array([*is_invalid, False])[value_indices],
        "that cannot be read as a date",
        "Use the format 2027-01-31.",
    )
    days = np.array([*map(_get_first_day, periods), None], "datetime64[D]")[value_indices]
    units = [unit for _, unit in filter(None, periods)]
    return ParsedDates(days, max(units, key=PERIOD_UNITS.index, default="day"), date_order)


def parse_date(text: str, date_order: str) -> _Period | None:
    """Return the first day and the unit of the period that case-folded `text` denotes, or None.

    >>> [str(parse_date(text, "dmy")[0]) for text in ("4.1.27", "jan 4th, 2027", "2027-w01")]
    ['2027-01-04', '2027-01-04', '2027-01-04']
    """
    text = re.sub(_WEEKDAY_PATTERN, "", re.sub(_TIME_PATTERN, "", text))
    numbers = re.findall(r"\d+", text)
    words = [word for word in re.findall(r"[^\W\d_]+", text) if word not in _ORDINAL_SUFFIXES]
    with suppress(ValueError, OverflowError, OSError):  # A component is out of range.
        if re.fullmatch(r"\d+|\d{5}[.,]\d+|\d{10}[.,]\d+", text):
            return _parse_numeric_date(numbers[0])
        return _parse_date_components(numbers, words, date_order)
    return None


def _parse_numeric_date(digits: str) -> _Period | None:
    """Parse YYYY, YYYYMM, YYYYMMDD, an Excel serial day or a Unix time."""
    if len(digits) in _UNITS_BY_DIGIT_COUNT and int(digits[:4]) in _COMPACT_DATE_YEARS:
        first_day = date(int(digits[:4]), int(digits[4:6] or 1), int(digits[6:] or 1))
        return first_day, _UNITS_BY_DIGIT_COUNT[len(digits)]
    if int(digits) in _EXCEL_SERIAL_DAYS:
        return _EXCEL_EPOCH + timedelta(days=int(digits)), "day"
    if len(digits) in (_UNIX_SECONDS_DIGIT_COUNT, _UNIX_MILLISECONDS_DIGIT_COUNT):
        seconds = int(digits[:_UNIX_SECONDS_DIGIT_COUNT])
        return datetime.fromtimestamp(seconds, UTC).date(), "day"
    return None


def _parse_date_components(numbers: list[str], words: list[str], date_order: str) -> _Period | None:
    """Parse a date, week, month or quarter from the `numbers` and `words` of its text."""
    years = [int(number) for number in numbers if len(number) == 4]
    other_numbers = [int(number) for number in numbers if len(number) != 4]
    if len(years) == len(other_numbers) == 1:
        match words:
            case ["w" | "wk" | "week"]:
                return date.fromisocalendar(years[0], other_numbers[0], 1), "week"
            case ["q"]:
                return date(years[0], 3 * other_numbers[0] - 2, 1), "quarter"
            case [] | ["m"]:
                return date(years[0], other_numbers[0], 1), "month"

    if len(words) == 1 and words[0][:3] in MONTH_ABBREVIATIONS:
        month = MONTH_ABBREVIATIONS.index(words[0][:3]) + 1
        match years, other_numbers:
            case [year], []:
                return date(year, month, 1), "month"
            case [year], [day]:
                return date(_expand_year(year), month, day), "day"
            case [], [year, day] if date_order == "ymd":
                return date(_expand_year(year), month, day), "day"
            case [], [day, year]:
                return date(_expand_year(year), month, day), "day"

    if len(numbers) == 3 and set(words) <= _CJK_DATE_MARKERS:
        order = "ymd" if len(numbers[0]) == 4 else date_order
        components = dict(zip(order, map(int, numbers), strict=True))
        return date(_expand_year(components["y"]), components["m"], components["d"]), "day"
    return None


def _expand_year(year: int) -> int:
    """Add the century to a two-digit `year`."""
    if year >= 100:
        return year
    return year + (2000 if year < _CENTURY_PIVOT else 1900)


def _get_first_day(period: _Period | None) -> date | None:
    return None if period is None else period[0]


def _drop_time_of_day(column: ChunkedArray) -> ChunkedArray:
    """Drop the time from each value, so that few distinct values remain to be parsed."""
    if pa.types.is_timestamp(column.type):
        local_times: ArrowColumn = pc.local_timestamp(column)
        return pa.chunked_array(local_times.cast(pa.date32(), safe=False).chunks, pa.date32())
    if pa.types.is_floating(column.type):
        return pc.floor(column)
    if not is_text_column(column):
        return column
    column = column.cast(pa.large_string())
    has_times = ":" in str(column[:_TIME_SCAN_ROW_COUNT])
    return pc.replace_substring_regex(column, _TIME_PATTERN, "") if has_times else column


def _infer_date_order(texts: list[str], name: str) -> str:
    """Return the order of day, month and year that fits `texts`, and raise if it is ambiguous."""
    # The order matters only if the first number has one or two digits.
    sample = [text for text in texts if re.match(r"\D*\d\d?\D", text)][:_ORDER_SAMPLE_SIZE]
    periods_by_order = {
        order: [parse_date(text, order) for text in sample] for order in _DATE_ORDER_DESCRIPTIONS
    }
    days_by_order = {
        order: [day for day, _ in filter(None, periods)]
        for order, periods in periods_by_order.items()
    }
    max_valid_count = max(map(len, days_by_order.values()))
    if not max_valid_count:
        return "dmy"
    # If days are misread as years, the dates scatter over decades.
    year_spans = {
        order: max(days).year - min(days).year
        for order, days in days_by_order.items()
        if len(days) == max_valid_count
    }
    max_span = min(year_spans.values()) + _YEAR_SPAN_TOLERANCE
    order, *alternatives = (order for order, span in year_spans.items() if span <= max_span)
    for alternative in alternatives:
        if days_by_order[alternative] != days_by_order[order]:
            raise _build_ambiguous_order_error(sample, name, order, alternative)
    return order


def _build_ambiguous_order_error(
    texts: list[str], name: str, order: str, alternative: str
) -> InputError:
    """Build the error for the first of `texts` that the two date orders parse differently."""
    text = next(text for text in texts if parse_date(text, order) != parse_date(text, alternative))
    days = []
    choices = []
    for candidate in (order, alternative):
        days.append(str(_get_first_day(parse_date(text, candidate))))
        option = format_option("date_order", candidate)
        choices.append(f"{option} ({_DATE_ORDER_DESCRIPTIONS[candidate]})")
    return InputError(
        f"Column {quote_text(name)} has an ambiguous date order: {quote_text(text)} may be "
        f"{' or '.join(days)}. Add {' or '.join(choices)}."
    )


def _find_outliers(days: DateArray) -> NDArray[np.bool_]:
    """Return a mask of the `days` that are far outside the central 90%.

    A typo, or a placeholder such as 1900-01-01, would otherwise become the first or last period.
    """
    day_numbers = days[~np.isnat(days)].astype(np.int64)
    sample = day_numbers[:: len(day_numbers) // _QUANTILE_SAMPLE_SIZE + 1]
    lower, upper = map(int, np.quantile(sample, [0.05, 0.95]))
    margin = max(2 * (upper - lower), _MIN_OUTLIER_MARGIN_DAYS)
    earliest = np.datetime64(lower - margin, "D")
    latest = np.datetime64(upper + margin, "D")
    return np.asarray((days < earliest) | (days > latest))
