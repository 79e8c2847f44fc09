"""Command-line options, generated from their declarations in `config`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, override

import click

from costcut.base.errors import InputError
from costcut.base.interface import format_flag
from costcut.config.option_specs import OptionSpec, OptionTopic, get_option_specs
from costcut.config.settings import Settings
lazy from costcut.config.conflicts import check_analysis_options
lazy from costcut.inference.deployed_result import merge_deployed_options

ANALYSIS_TOPICS: tuple[OptionTopic, ...] = (
    "columns",
    "costs",
    "design",
    "rules",
    "periods",
    "space",
    "limit",
    "file",
)
RENDERING_OPTIONS = ("format", "paper", "logo", "templates")
"""The report options that also apply to documents other than an analysis report."""

# The sections of the help, in order. The key None is for options that `Settings` does not declare.
_HEADING_BY_TOPIC: dict[OptionTopic | None, str] = {
    None: "Options",
    "columns": "Outcome and model",
    "costs": "Costs",
    "design": "Groups and study design",
    "rules": "Baseline policy, and other rules to compare",
    "periods": "Monitoring a deployed rule",
    "space": "Points and rasters",
    "map": "A map",
    "limit": "Capacity or budget",
    "audit": "Learning the outcomes that the rule hides",
    "file": "Reading the file",
    "report": "The report",
    "r": "The R check",
}
_RAW_ARGUMENTS_KEY = "costcut.raw_arguments"

output_directory_option = click.option(
    "--out", "output_directory", type=Path, required=True, metavar="DIR", help="Where to write."
)
scheduler_option = click.option(
    "--scheduler", "scheduler_address", metavar="ADDRESS", help="Do the work on this Dask cluster."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class GroupedHelpCommand(click.Command):
    """A command that groups its help by topic, and rejects a repeated single-valued option."""

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_RAW_ARGUMENTS_KEY] = list(args)
        # Click would silently keep the last value of a repeated option.
        _, _, parameters = self.make_parser(ctx).parse_args(list(args))
        for parameter in parameters:
            if _is_single_valued_option(parameter) and parameters.count(parameter) > 1:
                raise InputError(
                    f"{parameter.opts[0]} is given twice, and takes one value. Give it once."
                )
        return super().parse_args(ctx, args)

    @override
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        specs = get_option_specs(Settings)
        records_by_topic: dict[OptionTopic | None, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx) if isinstance(parameter, click.Option) else None
            if record:
                topic = specs[parameter.name].topic if parameter.name in specs else None
                records_by_topic.setdefault(topic, []).append(record)
        for topic, heading in _HEADING_BY_TOPIC.items():
            if topic in records_by_topic:
                with formatter.section(heading):
                    formatter.write_dl(records_by_topic[topic])


def get_raw_arguments() -> list[str]:
    """Return the unparsed arguments of the running `GroupedHelpCommand`."""
    return list(click.get_current_context().meta[_RAW_ARGUMENTS_KEY])


def add_settings_options[Command: Callable[..., object]](
    *selectors: str, settings_class: type = Settings, exclude: tuple[str, ...] = ()
) -> Callable[[Command], Command]:
    """Create a decorator that adds each option whose topic or name is in `selectors`.

    The command receives the values as text, for `settings_class` to parse.
    """

    def add_options(command: Command) -> Command:
        # Click lists options in the reverse order of their decorators' application.
        for name, spec in reversed(get_option_specs(settings_class).items()):
            if (spec.topic in selectors or name in selectors) and name not in exclude:
                click.option(format_flag(name), **_build_click_attributes(spec))(command)
        return command

    return add_options


def drop_unset_options(options: dict[str, object]) -> dict[str, object]:
    """Return only the options that were set on the command line."""
    return {name: value for name, value in options.items() if value not in (None, (), False)}


def build_analysis_settings(options: dict[str, object], *, requires_costs: bool = True) -> Settings:
    """Parse and validate the options of an analysis, with defaults from any deployed result."""
    options = drop_unset_options(options)
    # The check avoids importing numpy before R has started.
    if "deployed" in options:
        options = merge_deployed_options(options)
    settings = Settings.from_options(options)
    check_analysis_options(settings, requires_costs=requires_costs)
    return settings


def _is_single_valued_option(parameter: click.Parameter) -> bool:
    return isinstance(parameter, click.Option) and not (parameter.multiple or parameter.is_flag)


def _build_click_attributes(spec: OptionSpec) -> dict[str, Any]:
    """Return the keyword arguments of `click.option` for `spec`."""
    help_text = spec.help
    if spec.default:
        default_text = spec.default if isinstance(spec.default, str) else f"{spec.default:g}"
        help_text += f" [default: {default_text}]"
    if not spec.metavar:
        return {"help": help_text, "is_flag": True}
    return {"help": help_text, "metavar": spec.metavar, "multiple": spec.many, "nargs": spec.values}
