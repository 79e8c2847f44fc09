"""Declaration of options as dataclass fields, and parsing of their values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, get_args
lazy import tomllib

from costcut.base.errors import InputError, format_suggestion, quote_path, quote_text
from costcut.base.interface import format_option
from costcut.config.parsers import (
    OptionValueError,
    to_value_list,
)

# This order determines the order of the "settings" keys in result.json.
OptionTopic = Literal[
    "columns",
    "costs",
    "design",
    "rules",
    "space",
    "map",
    "periods",
    "audit",
    "limit",
    "file",
    "report",
    "r",
    "job",
    "port",
]


@dataclass(frozen=True)
class OptionSpec:
    """The declaration of one option."""

    topic: OptionTopic
    """Section of the help, by which commands and functions also select their options."""
    metavar: str | None
    """Placeholder for the value in the help; None for a boolean flag."""
    parser: Callable[[object], object]
    """Function that converts one value, and raises ValueError if it is invalid."""
    help: str
    """Description, for both the command's help and the Python docstrings."""
    many: bool = False
    """Whether the option is repeatable. Its parsed value is then a tuple."""
    values: int = 1
    """Number of command-line arguments that follow the flag."""
    is_path: bool = False
    """Whether the value is the location of an input."""
    default: Any = None
    """Parsed value when the option is not set."""


def declare_option(
    topic: OptionTopic,
    metavar: str | None,
    parser: Callable[[object], object],
    help: str,
    *,
    many: bool = False,
    values: int = 1,
    is_path: bool = False,
    default: Any = None,
) -> Any:
    """Create a dataclass field that the command, job files and Python all accept as an option.

    Unless `default` is given, it is () for a repeatable option, False for a flag, or else None.
    """
    if default is None and many:
        default = ()
    elif default is None and metavar is None:
        default = False
    spec = OptionSpec(topic, metavar, parser, help, many, values, is_path, default)
    return field(default=default, metadata={"option": spec})


def get_option_specs(settings_class: type) -> dict[str, OptionSpec]:
    """Return the options that `settings_class` and its option groups declare, in topic order."""
    specs: dict[str, OptionSpec] = {}
    for settings_field in fields(settings_class):
        factory = settings_field.default_factory
        if "option" in settings_field.metadata:
            specs[settings_field.name] = settings_field.metadata["option"]
        elif isinstance(factory, type) and is_dataclass(factory):
            specs |= get_option_specs(factory)
    topics = get_args(OptionTopic)
    return dict(sorted(specs.items(), key=lambda item: topics.index(item[1].topic)))


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file, with or without a byte-order mark."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"Cannot read {quote_path(path)}: {error.strerror}. Check the path."
        ) from None
    except UnicodeError:
        raise InputError(
            f"{quote_path(path.name)} is not UTF-8, which TOML requires. Save it as UTF-8."
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{quote_path(path.name)} is not valid TOML: {error}. Put text in quotes, "
            "and a Windows path in 'single quotes'."
        ) from None


def parse_options(settings_class: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Parse `options` as `settings_class` declares them, omitting None and empty sequences."""
    specs = get_option_specs(settings_class)
    parsed_values: dict[str, Any] = {}
    for name, value in options.items():
        if name not in specs:
            raise InputError(
                f"There is no option {quote_text(name)}.{format_suggestion(name, specs)}"
            )
        if value is None or (isinstance(value, tuple | list) and not value):
            continue
        spec = specs[name]
        if spec.many:
            items = to_value_list(value)
            parsed_values[name] = tuple(_parse_value(name, spec, item) for item in items)
        else:
            parsed_values[name] = _parse_value(name, spec, value)
    return parsed_values


def _parse_value(name: str, spec: OptionSpec, value: object) -> object:
    """Parse one `value` of option `name`, and raise an InputError if it is invalid."""
    try:
        return spec.parser(value)
    except InputError:
        raise
    except OptionValueError as error:
        message = f"{format_option(name)} {error}; got {format_option(name, value)}. {error.hint}"
        raise InputError(message.rstrip()) from None
    except ValueError as error:  # Its message describes the value.
        raise InputError(f"{format_option(name)} {error}.") from None
