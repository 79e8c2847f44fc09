"""Parsers that validate an option's value, given as text or as a Python or TOML value."""

import codecs
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from numbers import Real
from os import PathLike, fspath
from typing import NamedTuple, TypeGuard
lazy from decimal import Decimal, InvalidOperation

from costcut.base.errors import format_list, quote_text
from costcut.base.interface import format_option

_MIN_POSITIVE_NUMBER = 1e-30
_MAX_POSITIVE_NUMBER = 1e30
_ISO_DATE_LENGTH = len("YYYY-MM-DD")
_NUMBER_PATTERN = re.compile(r"[-+\d.,%]+(e[-+]?\d+)?|[-+]?(inf(inity)?|nan)", re.IGNORECASE)
_OPERATOR_PATTERN = re.compile(r"[-+*/^<>=&|]")
_SCALED_COLUMN_PATTERNS = (
    re.compile(r"(?P<column>.+?)\s*\*\s*(?P<factor>[-\d.]+%?)"),
    re.compile(r"(?P<factor>[-\d.]+%?)\s*\*\s*(?P<column>.+)"),
)


class OptionValueError(ValueError):
    """A requirement that a value violates, such as "must be a path", with an optional hint.

    `parse_options` adds the option's name and the value received.
    """

    def __init__(self, requirement: str, hint: str = "") -> None:
        super().__init__(requirement)
        self.hint = hint


class CostColumn(NamedTuple):
    """A per-row cost: a column, or an expression over columns, multiplied by a factor."""

    column: str
    factor: float = 1.0

    def __str__(self) -> str:
        """Return the text that `parse_cost` converts to this cost."""
        return self.column if self.factor == 1 else f"{self.column}*{self.factor!r}"


def to_value_list(value: object) -> list[object]:
    """Convert a scalar, sequence or mapping to a list. A mapping's items become "KEY=VALUE".

    The keys None and "*" mark the default value, which has no key.
    """
    if isinstance(value, Mapping):
        return [item if key in (None, "*") else f"{key}={item}" for key, item in value.items()]
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_sequence(value: object) -> TypeGuard[Iterable[object]]:
    """Return whether `value` is an array of at least one dimension, or a sequence except text."""
    if hasattr(value, "__array__"):
        return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def parse_text(value: object) -> str:
    """Convert a string, number, path or numpy scalar to text."""
    if isinstance(value, PathLike):
        return str(fspath(value))
    if not isinstance(value, str | Real) and not hasattr(value, "item"):
        raise OptionValueError(f"must be text, not of type {type(value).__name__}")
    # Decode as UTF-8 any bytes that the terminal's locale could not decode.
    return str(value).encode(errors="surrogateescape").decode()


def parse_path(value: object) -> str:
    """Convert a string or path object to text."""
    if not isinstance(value, str | PathLike):
        raise OptionValueError(f"must be a path, not of type {type(value).__name__}")
    return str(fspath(value))


def parse_boolean(value: object) -> bool:
    """Return `value`, which must be a bool."""
    if not isinstance(value, bool):
        raise OptionValueError("must be true or false")
    return value


def parse_finite_number(value: object) -> float:
    """Parse a finite number or a percentage."""
    text = str(value).strip()
    try:
        # Decimal division makes "7%" exactly the float 0.07.
        number = float(Decimal(text[:-1]) / 100) if text.endswith("%") else float(text)
    except ValueError, InvalidOperation:
        hint = "Use a decimal point and no commas." if "," in text else ""
        raise OptionValueError("must be a number", hint) from None
    if not math.isfinite(number):
        raise OptionValueError("must be a finite number")
    return number


def parse_positive_number(value: object) -> float:
    """Parse a number above 0, of a magnitude that later arithmetic can handle."""
    number = parse_finite_number(value)
    if number <= 0:
        raise OptionValueError("must be a number above 0")
    if not _MIN_POSITIVE_NUMBER <= number <= _MAX_POSITIVE_NUMBER:
        raise OptionValueError("must be between 1e-30 and 1e30", "Change its unit.")
    return number


def parse_nonnegative_number(value: object) -> float:
    """Parse a number of at least 0."""
    number = parse_finite_number(value)
    if number < 0:
        raise OptionValueError("must be at least 0")
    return number


def format_percentage_hint(number: float) -> str:
    """Return how to write `number` as a proportion if it may be a percentage, and else ""."""
    if not 1 < number <= 100:
        return ""
    return f"If it is a percentage, write {number / 100:.10g} or {number:.10g}%."


def make_proportion_parser(*, include_one: bool) -> Callable[[object], float]:
    """Create a parser that accepts a number in (0, 1], or in (0, 1) without `include_one`."""

    def parse_proportion(value: object) -> float:
        number = parse_finite_number(value)
        if 0 < number < 1 or (include_one and number == 1):
            return number
        interval = "(0, 1]" if include_one else "(0, 1)"
        hint = format_percentage_hint(number) if include_one or number < 100 else ""
        raise OptionValueError(f"must be in {interval}", hint)

    return parse_proportion


parse_proportion = make_proportion_parser(include_one=True)


def parse_nonnegative_integer(value: object) -> int:
    """Parse an integer of at least 0."""
    number = parse_finite_number(value)
    if number < 0 or not number.is_integer():
        raise OptionValueError("must be an integer of at least 0")
    return int(number)


def make_choice_parser(*choices: str) -> Callable[[object], str]:
    """Create a parser that accepts one of `choices`, ignoring case."""

    def parse_choice(value: object) -> str:
        for choice in choices:
            if choice.lower() == str(value).lower():
                return choice
        *other_choices, last_choice = choices
        raise OptionValueError(f"must be {format_list(other_choices)} or {quote_text(last_choice)}")

    return parse_choice


def parse_encoding(value: object) -> str:
    """Return the canonical name of a text encoding."""
    try:
        # Unlike codecs.lookup, this rejects binary codecs such as base64.
        "".encode(str(value))
    except LookupError:
        raise OptionValueError("must name a text encoding, such as cp1251") from None
    return codecs.lookup(str(value)).name


def parse_iso_date(value: object) -> str:
    """Convert a date or timestamp to YYYY-MM-DD."""
    try:
        return date.fromisoformat(str(value)[:_ISO_DATE_LENGTH]).isoformat()
    except ValueError:
        raise OptionValueError("must be an ISO date, such as 2027-01-31") from None


def parse_column_pair(value: object) -> tuple[str, str]:
    """Parse two column names, given as "X,Y" or as a sequence."""
    names = [name.strip() for item in to_value_list(value) for name in parse_text(item).split(",")]
    if len(names) != 2 or not all(names):
        raise OptionValueError("must be two columns, such as lon,lat")
    return names[0], names[1]


def parse_distance(value: object) -> str:
    """Normalize a positive number with the optional unit "m" or "km"."""
    text = parse_text(value).strip().lower()
    number_text = re.sub("k?m$", "", text)
    unit = text.removeprefix(number_text)
    return f"{parse_positive_number(number_text):.10g}{unit}"


def parse_row_filter(value: object) -> tuple[str, str]:
    """Parse "COLUMN=VALUE" into the column and the value."""
    column, separator, label = parse_text(value).partition("=")
    if not separator or not column.strip() or column.endswith(("!", "<", ">")):
        raise OptionValueError("must have the form COLUMN=VALUE")
    return column.strip(), label


def parse_group_ratio(value: object) -> tuple[str | None, float]:
    """Parse "RATIO" or "GROUP=RATIO" into the group, or None, and the cost ratio."""
    group, separator, ratio = parse_text(value).rpartition("=")
    return (group if separator else None), parse_positive_number(ratio)


def parse_ratio_range(value: object) -> tuple[float, float]:
    """Parse the lower and upper bounds of a range of cost ratios."""
    items = list(value) if _is_sequence(value) else to_value_list(value)
    if len(items) != 2:
        example = format_option("cost_ratio_range", (2, 8))
        raise OptionValueError("must be two numbers", f"The form is {example}.")
    bounds = [parse_positive_number(item) for item in items]
    if bounds[0] >= bounds[1]:
        raise OptionValueError("must be two cost ratios in increasing order")
    return bounds[0], bounds[1]


def parse_cost(value: object) -> float | CostColumn:
    """Parse a number, a column, or an expression over columns such as "amount*0.05"."""
    text = parse_text(value).strip()
    if _NUMBER_PATTERN.fullmatch(text):
        return parse_positive_number(text)
    scaled_column = parse_scaled_column(text)
    # In "a + b * 2" the factor does not scale the whole expression, unless "a + b" is a column
    # name. That can only be resolved against the table, so the text is kept intact.
    return CostColumn(text) if _OPERATOR_PATTERN.search(scaled_column.column) else scaled_column


def parse_scaled_column(text: str) -> CostColumn:
    """Parse "COLUMN*FACTOR" or "FACTOR*COLUMN". Any other text is a column with factor 1."""
    for pattern in _SCALED_COLUMN_PATTERNS:
        if match := pattern.fullmatch(text):
            return CostColumn(match["column"], parse_positive_number(match["factor"]))
    return CostColumn(text)


def parse_model_cost(value: object) -> tuple[str | None, float]:
    """Parse "AMOUNT" or "MODEL=AMOUNT" into the model, or None, and the cost."""
    model, separator, amount = parse_text(value).rpartition("=")
    return (model.strip() if separator else None), parse_nonnegative_number(amount)


def parse_subgroup(value: object) -> tuple[str, tuple[float, ...]]:
    """Parse "COLUMN" or "COLUMN:EDGE,EDGE" into the column and its bin edges."""
    text = parse_text(value)
    column, separator, edges_text = text.rpartition(":")
    if not separator or not re.fullmatch(r"[-+\d.,e% ]+", edges_text):
        return text, ()
    edges = [parse_finite_number(edge) for edge in edges_text.split(",")]
    if edges != sorted(set(edges)):
        raise OptionValueError("must have strictly increasing bin edges, such as age:50,65")
    return column, tuple(edges)


def parse_join_key(value: object) -> tuple[str, str]:
    """Parse "COLUMN" or "LEFT=RIGHT" into the key's names in the data and in the outcomes."""
    left_name, _, right_name = (part.strip() for part in parse_text(value).partition("="))
    if not left_name:
        raise OptionValueError("must have the form COLUMN or COLUMN=NAME_IN_OUTCOMES")
    return left_name, right_name or left_name
