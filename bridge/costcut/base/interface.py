"""The interface in use, which determines how a message spells an option.

Like a locale, it is a setting of the process. Worker processes inherit it from their parent.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from enum import StrEnum, auto
from itertools import islice
from numbers import Number
from os import PathLike
lazy import json
lazy import shlex

from costcut.base.errors import MAX_PATH_LENGTH, escape_unprintable_characters, truncate_text

_MAX_ITEM_COUNT = 12
_MAX_VALUE_LENGTH = MAX_PATH_LENGTH
# Larger floats read better in exponent notation.
_MAX_INTEGER_NOTATION = 1e15
# Options whose values all follow one flag. Other options repeat their flag for each value.
_SEPARATOR_BY_OPTION = frozendict(cost_ratio_range=" ", coords=",")
# A message shows the text of these types, and only the type name of any other.
_LITERAL_TYPES = (str, bytes, PathLike, Number, date, time, list, tuple, set, Mapping)


class Interface(StrEnum):
    """A way to pass options to costcut."""

    PYTHON = auto()
    COMMAND = auto()
    TOML = auto()


class TypePlaceholder(str):
    """The text that stands for an object in a message, such as <Series>. It is never quoted."""

    @classmethod
    def from_value(cls, value: object) -> TypePlaceholder:
        """Create the placeholder for the type of `value`."""
        return cls(f"<{type(value).__name__}>")

    def __repr__(self) -> str:
        return str(self)


_current_interface = Interface.PYTHON


def get_interface() -> Interface:
    """Return the interface in use."""
    return _current_interface


def set_interface(interface: Interface) -> None:
    """Spell options for `interface` in all later messages."""
    global _current_interface
    _current_interface = interface


@contextmanager
def use_interface(interface: Interface) -> Iterator[None]:
    """Spell options for `interface` in the messages that are built inside the block."""
    previous_interface = get_interface()
    set_interface(interface)
    try:
        yield
    finally:
        set_interface(previous_interface)


def format_flag(name: str) -> str:
    """Return the command-line flag of option `name`."""
    return "--" + name.replace("_", "-")


def format_option(name: str, value: object = None) -> str:
    """Spell option `name`, with `value` unless that is None, for the interface in use.

    `value` may be user input: passwords are masked, unprintable characters are escaped, and long
    text and long lists are truncated.

    >>> format_option("cost_ratio"), format_option("by", "site")
    ('`cost_ratio`', "by='site'")
    >>> with use_interface(Interface.COMMAND):
    ...     format_option("cost_ratio_range", (2, 8)), format_option("distinct_rows", True)
    ('--cost-ratio-range 2 8', '--distinct-rows')
    >>> with use_interface(Interface.TOML):
    ...     format_option("by", "site"), format_option("distinct_rows", True)
    ('by = "site"', 'distinct_rows = true')
    """
    interface = get_interface()
    if value is None:
        return format_flag(name) if interface is Interface.COMMAND else f"`{name}`"
    value = _sanitize_value(value)
    if isinstance(value, dict) and interface is not Interface.PYTHON:
        value = [f"{key}={item}" for key, item in value.items()]
    match interface:
        case Interface.COMMAND:
            text = _format_command_arguments(name, value)
        case Interface.TOML:
            text = f"{name} = {json.dumps(value, ensure_ascii=False)}"
        case Interface.PYTHON:
            text = f"{name}={value!r}"
    return escape_unprintable_characters(text)


def _format_command_arguments(name: str, value: object) -> str:
    """Return the shell words that set option `name` to the sanitized `value`."""
    flag = format_flag(name)
    if value is True or value == []:
        return flag
    items = value if isinstance(value, list) else [value]
    separator = _SEPARATOR_BY_OPTION.get(name, f" {flag} ")
    return f"{flag} " + separator.join(shlex.quote(str(item)) for item in items)


def _sanitize_value(value: object) -> object:
    """Convert `value` to a scalar, or a flat list or dict of scalars, that is safe to show."""
    if hasattr(value, "tolist"):  # A numpy or pandas value.
        value = value.tolist()
    if isinstance(value, Mapping):
        pairs = islice(value.items(), _MAX_ITEM_COUNT)
        mapping = {_sanitize_scalar(key): _sanitize_scalar(item) for key, item in pairs}
        return mapping | {"…": "…"} if len(value) > _MAX_ITEM_COUNT else mapping
    # A named tuple is a single value.
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        items = [_sanitize_scalar(item) for item in value[:_MAX_ITEM_COUNT]]
        return [*items, "…"] if len(value) > _MAX_ITEM_COUNT else items
    return _sanitize_scalar(value)


def _sanitize_scalar(value: object) -> object:
    """Return `value` as a built-in number, or as redacted and truncated text or a placeholder."""
    if isinstance(value, float):
        is_integer = value.is_integer() and abs(value) < _MAX_INTEGER_NOTATION
        return int(value) if is_integer else float(value)
    if value is None or (isinstance(value, int) and abs(value) < 10**_MAX_VALUE_LENGTH):
        return value
    if isinstance(value, TypePlaceholder):
        return value
    if not isinstance(value, _LITERAL_TYPES):
        return TypePlaceholder.from_value(value)
    return truncate_text(_redact_value(str(value)), _MAX_VALUE_LENGTH)


def _redact_value(text: str) -> str:
    """Mask the password in one URL or connection string.

    Unlike `redact_passwords`, which searches whole messages, this does not assume that a password
    ends at whitespace.
    """
    text = re.sub(r"(?i)(\b(?:password|pwd)=)[^&;]+", r"\1***", text)
    before_host, _, host = text.rpartition("@")
    scheme_and_user = re.search(r"\w\w:/+[^:/]*:", before_host)
    if scheme_and_user is None:
        return text
    return f"{before_host[: scheme_and_user.end()]}***@{host}"
