"""Configure an R original and its Python port, from the command line, a TOML file or pytest."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from costcut.base.errors import InputError, format_list, format_suggestion, quote_text
from costcut.base.interface import Interface, format_option, use_interface
from costcut.config.option_specs import declare_option, get_option_specs, parse_options, read_toml
from costcut.config.parsers import (
    make_choice_parser,
    parse_boolean,
    parse_nonnegative_number,
    parse_path,
    parse_row_filter,
    parse_text,
)
from costcut.config.settings import Settings
lazy from costcut.config.conflicts import check_cost_options

USER_CASE_KIND = "your-values"
# The kinds of test case, from the most typical to the most unusual.
CASE_KINDS = (
    USER_CASE_KIND, "other-rows", "shuffled-rows", "options", "repeated-rows", "tied-rows",
    "constants", "edges", "halves", "year-ends", "zeros", "negative-values", "unseen-labels",
    "letter-case", "missing-values", "odd-text", "extremes", "one-row", "few-rows", "one-value",
    "mixed", "all-missing", "empty",
)  # fmt: skip
# The options of an analysis that also apply to a port check.
SHARED_OPTIONS = ("cost_ratio", "event", "seed", "sheet", "encoding", "decimal", "r_timeout")
DEFAULT_COLLATION = "en_US"
MAX_QUOTED_PATH_LENGTH = 200

# The keys of a [[pair]] table that are not options.
_IDENTITY_KEYS = ("original", "port", "name", "function")
_parse_type_name = make_choice_parser("text", "factor", "number", "date")


def _parse_skip_rule(value: object) -> tuple[str, str | None]:
    """Parse KIND or KIND:NAME, where KIND may be an unambiguous prefix."""
    kind_text, *names = re.split(":| in ", parse_text(value), maxsplit=1)
    valid_kinds = (*CASE_KINDS[1:], "any")
    prefix = kind_text.strip().lower().replace(" ", "-")
    matching_kinds = [kind for kind in valid_kinds if kind.startswith(prefix)]
    if len(matching_kinds) != 1:
        raise ValueError(f"must be one of {', '.join(valid_kinds)}; got {quote_text(kind_text)}")
    return matching_kinds[0], names[0].strip() if names else None


def _parse_column_type(value: object) -> tuple[str, str]:
    column, type_name = parse_row_filter(value)
    return column, _parse_type_name(type_name.strip())


def _parse_argument(value: object) -> tuple[str, str]:
    name, separator, value_text = parse_text(value).partition("=")
    if not separator or not name.strip():
        raise ValueError(f"must be NAME=VALUE or NAME=col:COLUMN; got {quote_text(value)}")
    return name.strip(), value_text


def _parse_locale(value: object) -> str:
    if not re.fullmatch(r"C|[a-z]{2,3}(_[A-Z]{2})?", str(value)):
        raise ValueError(f"must be C or a locale such as en_US; got {quote_text(value)}")
    return str(value)


def _find_duplicates(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


@dataclass(frozen=True, kw_only=True)
class PortPair:
    """An R original, its Python port, and the options for comparing them."""

    original: str | None = None
    """FILE:FUNCTION, or the path of a script. It is optional when a snapshot is used."""
    port: str | Callable[..., Any]
    name: str = ""
    settings: Settings
    argument_values: Mapping[str, object] = field(default_factory=dict)
    """The arguments that were passed as Python or TOML values rather than as text."""
    base_directory: Path = Path()
    """The directory against which relative paths are resolved."""

    data: str | None = declare_option(
        "port", "FILE", parse_path, "Read the columns that the arguments name from this table."
    )
    arg: tuple[tuple[str, str], ...] = declare_option(
        "port",
        "NAME=VALUE",
        _parse_argument,
        "Pass an argument to both functions as NAME=VALUE, where VALUE is col:COLUMN, num:COLUMN, "
        "table:FILE, numbers such as 0.2,0.37, TRUE or text.",
        many=True,
    )
    type: tuple[tuple[str, str], ...] = declare_option(
        "port",
        "COL=TYPE",
        _parse_column_type,
        "Override the type of a column as COL=TYPE, where TYPE is text, factor, number or date.",
        many=True,
    )
    key: tuple[str, ...] = declare_option(
        "port",
        "COL",
        parse_text,
        "Match the rows of a returned table by this column instead of by position.",
        many=True,
    )
    skip: tuple[tuple[str, str | None], ...] = declare_option(
        "port",
        "KIND[:NAME]",
        _parse_skip_rule,
        "Skip a kind of test case, for all inputs (KIND) or for one argument or column "
        "(KIND:NAME). Several can be given.",
        many=True,
    )
    tolerance: float | None = declare_option(
        "port",
        "T",
        parse_nonnegative_number,
        "Compare numbers with this relative tolerance. The default is 1e-9, or larger if the "
        "original calls an iterative solver.",
    )
    collation: str = declare_option(
        "port",
        "LOCALE|C",
        _parse_locale,
        "Make R sort text as in this locale; C sorts by code point, as Python does.",
        default=DEFAULT_COLLATION,
    )
    source_all: bool = declare_option(
        "port",
        None,
        parse_boolean,
        "Run the whole R file instead of only the statements that the function depends on.",
    )
    strict: bool = declare_option(
        "port", None, parse_boolean, "Treat partial agreement as a failure."
    )

    @classmethod
    def from_options(cls, options: Mapping[str, Any], **attributes: Any) -> PortPair:
        """Build a pair from unparsed `options` and the `attributes` that are not options."""
        port_options = {key: value for key, value in options.items() if key not in SHARED_OPTIONS}
        shared_options = {key: value for key, value in options.items() if key in SHARED_OPTIONS}
        pair = cls(
            **parse_options(cls, port_options),
            settings=Settings.from_options(shared_options),
            **attributes,
        )
        check_cost_options(pair.settings, requires_costs=False)
        if duplicates := _find_duplicates(name for name, _ in pair.arg):
            raise InputError(
                f"{format_option('arg')} sets {format_list(duplicates)} more than once. "
                "Pass each argument once."
            )
        return replace(pair, name=pair.name or pair.port_name)

    @property
    def port_name(self) -> str:
        """The display name of the port."""
        if isinstance(self.port, str):
            return Path(self.port).name
        return getattr(self.port, "__name__", "the port")

    @property
    def is_script(self) -> bool:
        """Whether whole scripts are compared rather than functions."""
        return isinstance(self.port, str) and self.port.lower().endswith(".py")

    @property
    def skip_labels(self) -> list[str]:
        """The skip rules, each as KIND or KIND:NAME."""
        return [kind if name is None else f"{kind}:{name}" for kind, name in self.skip]

    def resolve_file(self, path: str) -> Path:
        """Resolve `path` against the base directory, and check that the file exists."""
        resolved_path = self.base_directory / Path(path).expanduser()
        if not resolved_path.is_file():
            raise InputError(
                f"File {quote_text(resolved_path, MAX_QUOTED_PATH_LENGTH)} does not exist. "
                "Check the path."
            )
        return resolved_path

    def resolve_function(self, target: str) -> tuple[Path, str]:
        """Split FILE:FUNCTION into the resolved path and the function name."""
        path, _, function_name = target.rpartition(":")
        if not path or not function_name or "/" in function_name or "\\" in function_name:
            raise InputError(
                "The original and the port must be FILE:FUNCTION, such as sweep.R:tally; got "
                f"{quote_text(target, MAX_QUOTED_PATH_LENGTH)}. To compare whole scripts, omit the "
                "function on both sides."
            )
        return self.resolve_file(path), function_name

    def is_skipped(self, kind: str, *names: str) -> bool:
        """Return whether a skip rule covers cases of `kind` that vary one of `names`."""
        return kind != USER_CASE_KIND and any(
            skipped_kind in (kind, "any") and (skipped_name is None or skipped_name in names)
            for skipped_kind, skipped_name in self.skip
        )


def read_pairs(path: Path, overrides: Mapping[str, object]) -> list[PortPair]:
    """Read a TOML file of [[pair]] tables, applying `overrides` to every pair."""
    document = read_toml(path)
    defaults = document.get("defaults", {})
    tables = document.get("pair")
    if not (
        set(document) <= {"defaults", "pair"}
        and isinstance(tables, list)
        and all(isinstance(table, dict) for table in (defaults, *tables))
    ):
        raise InputError(
            f"{path.name} has an invalid structure. Write one [[pair]] table per port, an optional "
            "[defaults] table, and no other top-level key."
        )
    pairs = []
    for pair_number, table in enumerate(tables, 1):
        try:
            with use_interface(Interface.TOML):
                pairs.append(_build_pair(defaults | table | dict(overrides), path.parent))
        except InputError as error:
            raise InputError(f"{path.name}, pair {pair_number}: {error}") from None
    if duplicates := _find_duplicates(pair.name for pair in pairs):
        raise InputError(
            f"Pair names must be unique; got {format_list(duplicates)} more than once. "
            'Set name = "…" in each of those pairs.'
        )
    return pairs


def _build_pair(table: Mapping[str, object], base_directory: Path) -> PortPair:
    """Build a pair from one [[pair]] table."""
    valid_keys = [*get_option_specs(PortPair), *SHARED_OPTIONS, *_IDENTITY_KEYS]
    for key in table:
        if key not in valid_keys:
            raise InputError(f"Unknown key {quote_text(key)}.{format_suggestion(key, valid_keys)}")
    attributes = {key: value for key, value in table.items() if key in _IDENTITY_KEYS}
    options = {key: value for key, value in table.items() if key not in _IDENTITY_KEYS}
    for key, value in attributes.items():
        if not isinstance(value, str):
            raise InputError(f"{key} must be a string; got {quote_text(value)}. Put it in quotes.")
    for side in ("original", "port"):
        if side not in attributes:
            raise InputError(
                f"The key {side} is missing. Set both original and port, each to a value such as "
                '"fees.R:late_fee".'
            )

    if function_name := attributes.pop("function", None):
        for side in ("original", "port"):
            attributes[side] = f"{attributes[side]}:{function_name}"
        attributes.setdefault("name", function_name)
    arguments = options.get("arg")
    if isinstance(arguments, dict):
        attributes["argument_values"] = {
            name: value for name, value in arguments.items() if not isinstance(value, str)
        }
        # An empty placeholder keeps each typed value's position among the arguments.
        options["arg"] = {
            name: value if isinstance(value, str) else "" for name, value in arguments.items()
        }
    return PortPair.from_options(options, base_directory=base_directory, **attributes)
