"""The options of one run, parsed into their groups."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import PurePath
from typing import Any, Self
lazy from inspect import signature

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.config.cost_settings import CostSettings
from costcut.config.design_settings import DesignSettings
from costcut.config.input_settings import InputSettings
from costcut.config.monitoring_settings import MonitoringSettings
from costcut.config.option_specs import OptionSpec, get_option_specs, parse_options
from costcut.config.parsers import CostColumn
from costcut.config.r_settings import RSettings
from costcut.config.report_settings import ReportSettings
from costcut.config.scoring_settings import ScoringSettings
from costcut.config.threshold_settings import ThresholdSettings
lazy from costcut.base.locations import get_display_name, is_raster
lazy from costcut.config.terms import parse_terms

APPLY_OPTIONS: tuple[str, ...] = (
    "limit",
    "audit",
    "map",
    "seed",
    "scale",
    "r_model",
    "r_timeout",
    "coords",
    "crs",
    "raster",
    "query",
    "sheet",
    "encoding",
    "decimal",
    "format",
    "logo",
    "templates",
)
"""The topics and option names that `apply` accepts."""

# Options whose parsed values are (key, value) pairs, written "KEY=VALUE".
_KEY_VALUE_OPTIONS = ("cost_ratio", "where", "id", "model_cost")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All option groups. A stage receives only the groups that it uses."""

    input: InputSettings = field(default_factory=InputSettings)
    cost: CostSettings = field(default_factory=CostSettings)
    design: DesignSettings = field(default_factory=DesignSettings)
    thresholds: ThresholdSettings = field(default_factory=ThresholdSettings)
    monitoring: MonitoringSettings = field(default_factory=MonitoringSettings)
    report: ReportSettings = field(default_factory=ReportSettings)
    scoring: ScoringSettings = field(default_factory=ScoringSettings)
    r: RSettings = field(default_factory=RSettings)
    raw_options: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The values before parsing, for error messages."""

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Settings:
        """Parse `options` from the command line, a job file or a Python call."""
        declared_options = {name: value for name, value in options.items() if name != "criteria"}
        values = parse_options(cls, declared_options)
        _move_raster_predictions(values)
        criteria = _parse_criteria(options.get("criteria") or {})
        settings = cls().replace_options(**values, criteria=criteria)
        parse_terms(settings.report.terms)  # Reject invalid terms before the analysis runs.
        # Unlike some other mappings, a dict can be pickled with the result.
        raw_options = {
            name: dict(value) if isinstance(value, Mapping) else value
            for name, value in declared_options.items()
            if name in values and value is not None
        }
        return replace(settings, raw_options=raw_options)

    @classmethod
    def from_allowed_options(cls, allowed: tuple[str, ...], options: Mapping[str, Any]) -> Settings:
        """Parse `options`, and reject any whose name and topic are both absent from `allowed`."""
        settings = cls.from_options(options)
        specs = get_option_specs(cls)
        rejected_options = [
            format_option(name, value)
            for name, value in options.items()
            if name not in specs or (name not in allowed and specs[name].topic not in allowed)
        ]
        if len(rejected_options) == 1:
            raise InputError(f"{rejected_options[0]} does not apply to this operation. Remove it.")
        if rejected_options:
            raise InputError(
                f"{', '.join(rejected_options)} do not apply to this operation. Remove them."
            )
        return settings

    def get_option(self, name: str) -> Any:
        """Return the parsed value of option `name`, from whichever group declares it."""
        return getattr(getattr(self, _GROUP_BY_OPTION[name]), name)

    def replace_options(self, **values: Any) -> Self:
        """Return a copy in which each named option has the given parsed value."""
        groups: dict[str, Any] = {}
        for name, value in values.items():
            group_name = _GROUP_BY_OPTION[name]
            group = groups.get(group_name, getattr(self, group_name))
            groups[group_name] = replace(group, **{name: value})
        raw_options = {name: raw for name, raw in self.raw_options.items() if name not in values}
        return replace(self, raw_options=raw_options, **groups)

    @property
    def input_paths(self) -> list[str | None]:
        """The locations that are read in addition to the data; None for an unset option."""
        return [
            self.input.train,
            self.input.outcomes,
            self.report.logo,
            self.monitoring.deployed,
            *self.input.r_model,
            *self.design.raster,
        ]

    @property
    def model_cost_by_name(self) -> dict[str, float]:
        """The cost per row of each model. An unnamed amount is the default for all models."""
        default_costs: dict[str, float] = {}
        named_costs: dict[str, float] = {}
        for name, amount in self.cost.model_cost:
            if name is None:
                default_costs = dict.fromkeys(self.input.models, amount)
            else:
                named_costs[str(self.input.find_model_name(name))] = amount
        return default_costs | named_costs

    def to_options(self) -> dict[str, Any]:
        """Return the non-default options as `from_options` accepts them, without directories."""
        options: dict[str, Any] = {}
        for name, spec in get_option_specs(Settings).items():
            value = self.get_option(name)
            if value != spec.default:
                options[name] = _serialize_option(name, spec, value)
        return options


_GROUP_BY_OPTION = frozendict(
    (option_field.name, group_field.name)
    for group_field in fields(Settings)
    if group_field.name != "raw_options"
    for option_field in fields(getattr(Settings(), group_field.name))
)


def _parse_criteria(criteria: Any) -> dict[str, Callable[..., Any]]:
    """Return `criteria`, which must map names to functions of the four confusion counts."""
    requirement = f"{format_option('criteria')} must map names to functions of (tp, fp, fn, tn)"
    try:
        criteria_by_name = dict(criteria)
    except TypeError, ValueError:
        raise InputError(f"{requirement}; got {format_option('criteria', criteria)}.") from None
    for name, criterion in criteria_by_name.items():
        if not _accepts_confusion_counts(criterion):
            raise InputError(
                f"{requirement}, but {quote_text(name)} cannot be called with those four "
                "arguments. Define it as lambda tp, fp, fn, tn: ..."
            )
    return criteria_by_name


def _accepts_confusion_counts(criterion: Any) -> bool:
    """Return whether `criterion` can be called with four positional arguments."""
    try:
        signature(criterion, follow_wrapped=False).bind("tp", "fp", "fn", "tn")
    except TypeError:
        return False
    except ValueError:  # Some compiled functions have no signature.
        pass
    return True


def _move_raster_predictions(values: dict[str, Any]) -> None:
    """Move raster paths from `prob` and `score` to `raster`, in place.

    A raster's values become a column named after its file, and that name replaces the path.
    """
    for name in ("prob", "score"):
        models = values.get(name, ())
        raster_paths = tuple(filter(is_raster, models))
        if raster_paths:
            values["raster"] = (*values.get("raster", ()), *raster_paths)
            values[name] = tuple(
                PurePath(model).stem if model in raster_paths else model for model in models
            )


def _serialize_option(name: str, spec: OptionSpec, value: Any) -> object:
    """Convert the parsed `value` of option `name` to the form stored in result.json."""
    if name in _KEY_VALUE_OPTIONS:
        return [item if key is None else f"{key}={item}" for key, item in value]
    if name == "subgroup":
        return [
            f"{column}:{','.join(map(repr, edges))}" if edges else column for column, edges in value
        ]
    if name == "formula" and len(value) == 1:
        return value[0]
    if isinstance(value, CostColumn):
        return str(value)
    if spec.is_path:
        return list(map(get_display_name, value)) if spec.many else get_display_name(value)
    return list(value) if isinstance(value, tuple) else value
