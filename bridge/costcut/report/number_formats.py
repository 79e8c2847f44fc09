"""Number formats for readers: few digits, no exponent where avoidable, and never "-0"."""

import math
import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal

from costcut.base.errors import format_list
from costcut.config.terms import MONTH_ABBREVIATIONS

UNDEFINED_TEXT = "–"
_ROUNDING_ERROR = 1e-11
_MAGNITUDE_SUFFIXES = ((1e12, "tn"), (1e9, "bn"), (1e6, "m"))


def _fix_sign(number: str) -> str:
    """Use a typographic minus, and drop the sign of a zero."""
    return number.replace("-", "−") if number.strip("-0.,") else number.lstrip("-")


def format_significant(value: float | None, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits, keeping all of its integer part.

    >>> [format_significant(value) for value in (202.07, 1234.5, 0.04567, -1e-17, 4.0)]
    ['202', '1,234', '0.0457', '0', '4']
    """
    if value is None:
        return UNDEFINED_TEXT
    if abs(value) < _ROUNDING_ERROR:
        return "0"
    if not 1e-6 <= abs(value) < 1e15:
        return _fix_sign(f"{value:.1e}")
    decimal_places = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    text = f"{value:,.{decimal_places}f}"
    return _fix_sign(text.rstrip("0").rstrip(".") if decimal_places else text)


def format_fixed(value: float | None, decimal_places: int = 2) -> str:
    """Format `value` with a fixed number of decimal places."""
    return UNDEFINED_TEXT if value is None else _fix_sign(f"{value:,.{decimal_places}f}")


def format_exact(value: float | None, exponent: int = 0) -> str:
    """Format `value` × 10 ** `exponent` with every digit, so that it can be typed back in."""
    if value is None:
        return UNDEFINED_TEXT
    decimal = Decimal(repr(value)).scaleb(exponent).normalize()
    is_positional = not decimal or -7 < decimal.adjusted() < 15
    return _fix_sign(f"{decimal:f}" if is_positional else f"{decimal:e}")


def format_percent(value: float | None, digits: int = 2) -> str:
    """Format a fraction as a percentage, with extra digits just below 100%.

    >>> format_percent(0.2), format_percent(0.0123), format_percent(0.9991)
    ('20%', '1.2%', '99.91%')
    """
    if value is None:
        return UNDEFINED_TEXT
    if 0.99 < value < 1 - 1e-9:
        digits += math.ceil(-math.log10(1 - value)) - 2
    return format_significant(value * 100, digits) + "%"


def format_large_number(value: float, digits: int = 3) -> str:
    """Format `value` to three digits from 10,000, and with a suffix from a million.

    >>> [format_large_number(value) for value in (5544.2, 273_810, 2_226_000, 999_900)]
    ['5,544', '274,000', '2.23m', '1m']
    """
    if abs(value) >= 10_000:
        value = float(f"{value:.3g}")
    for magnitude, suffix in _MAGNITUDE_SUFFIXES:
        if abs(value) >= magnitude:
            return format_significant(value / magnitude) + suffix
    return format_significant(value, digits)


def format_compact(value: float, digits: int = 3) -> str:
    """Format a tick label in five or six characters, unless `digits` needs more."""
    if digits > 3:
        return format_significant(value, digits)
    if 1e4 <= abs(value) < 1e6:
        return format_significant(value / 1000) + "k"
    return format_large_number(value, digits)


def format_per_thousand(value: float | None) -> str:
    """Format a value per row as a value per 1,000 rows."""
    return UNDEFINED_TEXT if value is None else format_large_number(value * 1000, 2)


def format_four_digits(value: float) -> str:
    """Format `value` to three significant digits, or to four from 1,000."""
    return format_significant(float(f"{value:.4g}" if value >= 1000 else value))


def format_two_digits(value: float) -> str:
    """Format `value` to two significant digits, in its integer part too."""
    return format_large_number(float(f"{value:.2g}"), 2)


def format_count(count: int, singular: str, plural: str) -> str:
    """Format `count` with the noun that agrees with it.

    >>> format_count(1, "row", "rows"), format_count(1200, "row", "rows")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {singular if count == 1 else plural}"


def format_period(start: str, unit: str | None) -> str:
    """Name the period of length `unit` that begins on the ISO date `start`.

    >>> [format_period("2027-04-05", unit) for unit in ("week", "month", "quarter", "year")]
    ['5 Apr 2027', 'Apr 2027', 'Q2 2027', '2027']
    """
    day = date.fromisoformat(start)
    month = f"{MONTH_ABBREVIATIONS[day.month - 1].title()} {day.year}"
    names = {
        "month": month,
        "quarter": f"Q{(day.month + 2) // 3} {day.year}",
        "year": str(day.year),
    }
    return names.get(unit or "", f"{day.day} {month}")


def capitalize_first_letter(text: str) -> str:
    """Strip `text` and capitalize its first letter, leaving the others as they are."""
    stripped = text.strip()
    return stripped[:1].upper() + stripped[1:]


def collapse_whitespace(text: object) -> str:
    """Replace each run of whitespace with one space, keeping no-break spaces."""
    return re.sub(r"[ \t\r\n]+", " ", str(text))


TEMPLATE_FILTERS: dict[str, Callable[..., str]] = {
    "about": format_two_digits,
    "count_of": format_count,
    "exact": format_exact,
    "fixed": format_fixed,
    "listed": format_list,
    "per_thousand": format_per_thousand,
    "percent": format_percent,
    "roughly": format_four_digits,
    "rounded": format_significant,
    "sentence": capitalize_first_letter,
    "whole": "{:,}".format,
}
