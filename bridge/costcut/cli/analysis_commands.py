"""The commands that evaluate models and write reports: report, demo, analyse, rules and render."""

from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import click

from costcut.base.errors import ExitCode
from costcut.cli.options import (
    ANALYSIS_TOPICS,
    GroupedHelpCommand,
    add_settings_options,
    build_analysis_settings,
    drop_unset_options,
    json_option,
    output_directory_option,
    scheduler_option,
)
from costcut.config.settings import Settings
lazy from costcut.base.dask_executor import open_optional_dask_executor
lazy from costcut.base.output import publish_files
lazy from costcut.cli.demo_data import DEMO_OPTIONS, DemoSource
lazy from costcut.cli.printing import print_json, print_message, print_written_files
lazy from costcut.config.conflicts import override_report_options
lazy from costcut.dataset.sources import DataInput
lazy from costcut.pipeline.analysis import run_analysis, run_threshold_methods
lazy from costcut.pipeline.preparation import prepare_data
lazy from costcut.pipeline.reporting import render_reports, run_report_pipeline
lazy from costcut.report.templating import RenderOptions
lazy from costcut.report.text_summary import format_summary, format_threshold_methods
lazy from costcut.schema.analysis import Analysis, serialize_method_comparisons


@click.command("report", cls=GroupedHelpCommand)
@click.argument("data")
@output_directory_option
@scheduler_option
@add_settings_options(*ANALYSIS_TOPICS, "report", "r")
def write_report(
    data: str, output_directory: Path, scheduler_address: str | None, **options: object
) -> ExitCode:
    """Write report.html, report.pdf and result.json.

    DATA is a file (CSV, Excel, Parquet, R, Stata, SPSS, SAS, JSON Lines), a directory or a quoted
    pattern of them, a database URL, or - for standard input.

    \b
    Example:
      costcut report sites.csv --outcome found --prob chance --cost-ratio 4 --out owls
    """
    settings = build_analysis_settings(options)
    with open_optional_dask_executor(scheduler_address) as executor:
        return _publish_report(data, settings, output_directory, executor)


@click.command("demo", cls=GroupedHelpCommand)
@click.option(
    "--out",
    "output_directory",
    type=Path,
    default="demo",
    show_default=True,
    metavar="DIR",
    help="Where to write.",
)
@add_settings_options("report", "r")
def write_demo_report(output_directory: Path, **options: object) -> ExitCode:
    """Write a report on simulated data.

    \b
    Example:
      costcut demo --out demo
    """
    settings = Settings.from_options(DEMO_OPTIONS | drop_unset_options(options))
    return _publish_report(DemoSource(), settings, output_directory)


@click.command("analyse", cls=GroupedHelpCommand)
@click.argument("data")
@json_option
@scheduler_option
@add_settings_options(
    *ANALYSIS_TOPICS, "r_timeout", "title", "author", "cost_note", "terms", "currency", "paper"
)
def print_analysis(
    data: str, as_json: bool, scheduler_address: str | None, **options: object
) -> None:
    """Print the verdict, without writing a report.

    \b
    Example:
      costcut analyse sites.csv --outcome found --prob chance --cost-ratio 4
    """
    settings = build_analysis_settings(options)
    with open_optional_dask_executor(scheduler_address) as executor:
        analysis = run_analysis(prepare_data(data, settings, executor), executor)
    if as_json:
        print_json(analysis)
    else:
        print_message(format_summary(analysis))


@click.command("rules", cls=GroupedHelpCommand)
@click.argument("data")
@json_option
@add_settings_options(
    "columns", "design", "rules", "file", "r_timeout", exclude=("subgroup", "baseline")
)
def print_threshold_methods(data: str, as_json: bool, **options: object) -> None:
    """Show the cost ratio that each threshold rule assumes.

    For when you cannot name a ratio yet. It gives no verdict.

    \b
    Example:
      costcut rules sites.csv --outcome found --prob chance
    """
    settings = build_analysis_settings(options, requires_costs=False)
    prepared = prepare_data(data, settings)
    comparisons = run_threshold_methods(prepared)
    if as_json:
        print_json(serialize_method_comparisons(comparisons, prepared.groups.skipped))
    else:
        print_message(format_threshold_methods(comparisons, settings.thresholds))
    for skipped in prepared.groups.skipped:
        print_message(f"Not judged: {skipped.group}. {skipped.reason}", to_stderr=True)


@click.command("render", cls=GroupedHelpCommand)
@click.argument("result_path", type=Path, metavar="RESULT")
@output_directory_option
@add_settings_options("report")
def render_stored_result(result_path: Path, output_directory: Path, **options: object) -> ExitCode:
    """Write a report again from its result.json, without the data.

    \b
    Example:
      costcut render owls/result.json --paper Letter --out owls-letter
    """
    analysis = Analysis.from_file(result_path)
    overrides = drop_unset_options(options)
    settings = override_report_options(analysis.parsed_settings, overrides)
    if overrides:
        analysis = replace(analysis, settings=settings.to_options())
    files = dict(render_reports(analysis, RenderOptions.from_settings(settings.report)))

    # When rendering into the result's directory, leave the input file as it is.
    output_result_path = output_directory / "result.json"
    if output_result_path.exists() and result_path.samefile(output_result_path):
        del files["result.json"]
    publish_files(output_directory, files, [result_path, settings.report.logo])
    print_written_files(output_directory, files)
    return _get_exit_code(analysis)


def _publish_report(
    data: DataInput, settings: Settings, output_directory: Path, executor: Executor | None = None
) -> ExitCode:
    """Run the whole pipeline on `data`, write the files and print the summary."""
    report = run_report_pipeline(data, settings, executor)
    data_path = data if isinstance(data, str) else None
    publish_files(output_directory, report.files, [data_path, *settings.input_paths])
    print_message(report.summary_text)
    print_written_files(output_directory, report.files)
    return _get_exit_code(report.analysis)


def _get_exit_code(analysis: Analysis) -> ExitCode:
    return ExitCode.MISMATCH if analysis.r_check.status == "disagrees" else ExitCode.SUCCESS
