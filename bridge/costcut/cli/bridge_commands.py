"""The commands that compare costcut with R: tutorial and verify."""

from pathlib import Path

import click

from costcut.base.errors import ExitCode, InputError
from costcut.base.interface import format_option
from costcut.cli.options import (
    ANALYSIS_TOPICS,
    RENDERING_OPTIONS,
    GroupedHelpCommand,
    add_settings_options,
    build_analysis_settings,
    drop_unset_options,
    json_option,
)
from costcut.config.settings import Settings
lazy from costcut.base.output import publish_files
lazy from costcut.cli.printing import print_json, print_message, print_written_files
lazy from costcut.crosscheck.cross_check import compare_with_r, flatten_comparisons
lazy from costcut.crosscheck.value_comparison import (
    build_comparisons_json,
    format_comparison_rows,
    summarize_comparisons,
)
lazy from costcut.pipeline.analysis import run_analysis
lazy from costcut.pipeline.preparation import prepare_data
lazy from costcut.rbridge.process import RProcess, find_missing_r_dependency, require_r
lazy from costcut.report.templating import RenderOptions
lazy from costcut.report.terminal import format_text_table
lazy from costcut.report.text_summary import format_cross_check
lazy from costcut.tutorial.published import compare_with_published
lazy from costcut.tutorial.replication import PublishedStudy
lazy from costcut.tutorial.study_comparisons import run_study_comparisons
lazy from costcut.tutorial.study_report import render_study_report

_EXIT_CODE_BY_STATUS = frozendict(agrees=ExitCode.SUCCESS, disagrees=ExitCode.MISMATCH)

_seed_offset_option = click.option(
    "--seed-offset", default=0, metavar="N", help="Add N to the study's seeds."
)


@click.command("tutorial", cls=GroupedHelpCommand)
@json_option
@click.option(
    "--out", "output_directory", type=Path, metavar="DIR", help="Write it as a report too."
)
@_seed_offset_option
@add_settings_options(*RENDERING_OPTIONS)
def run_tutorial(
    as_json: bool, output_directory: Path | None, seed_offset: int, **options: object
) -> None:
    """Rerun a published R study of thresholds, without R.

    \b
    Example:
      costcut tutorial --out study
    """
    settings = Settings.from_options(drop_unset_options(options))
    study = PublishedStudy(seed_offset)
    if as_json:
        print_json({"figures": study.metrics})
    else:
        header = ("Figure", "Computed", "Published")
        print_message(format_text_table([header, *compare_with_published(study.metrics)]))
    if output_directory is not None:
        render_options = RenderOptions.from_settings(settings.report)
        files = render_study_report(study, seed_offset, render_options, settings.report.paper)
        publish_files(output_directory, files)
        print_written_files(output_directory, files)


@click.command("verify", cls=GroupedHelpCommand)
@click.argument("data", required=False)
@json_option
@_seed_offset_option
@add_settings_options(*ANALYSIS_TOPICS, "r_timeout")
def verify_against_r(
    data: str | None, as_json: bool, seed_offset: int, **options: object
) -> ExitCode:
    """Check every number against live R.

    Without DATA it checks the published study. Exit code 3 means a disagreement, and 1 that R is
    missing or did not converge.

    \b
    Example:
      costcut verify sites.csv --outcome found --prob chance --cost-ratio 4
    """
    settings = _build_verify_settings(data, seed_offset, options)
    if as_json and (missing_dependency := find_missing_r_dependency()):
        print_json({"status": "r_missing", "reason": missing_dependency, "checks": []})
    require_r("nothing was checked")

    with RProcess(settings.r.r_timeout) as r_process:
        if data is None:
            comparisons = run_study_comparisons(r_process, seed_offset)
        else:
            prepared = prepare_data(data, settings)
            analysis = run_analysis(prepared)
            comparisons_by_result = compare_with_r(prepared, analysis, r_process)
            comparisons = flatten_comparisons(analysis, comparisons_by_result)
        cross_check = summarize_comparisons(comparisons, r_process.version)

    if as_json:
        print_json(build_comparisons_json(comparisons, cross_check))
    else:
        table = format_text_table(format_comparison_rows(comparisons))
        print_message(f"{table}\n\n{format_cross_check(cross_check)}")
    return _EXIT_CODE_BY_STATUS.get(cross_check.status, ExitCode.FAILURE)


def _build_verify_settings(
    data: str | None, seed_offset: int, options: dict[str, object]
) -> Settings:
    """Parse the options for an analysis of `data`, or for the published study if that is None."""
    if data is not None:
        if seed_offset:
            raise InputError(
                f"{format_option('seed_offset', seed_offset)} applies only to the published "
                f"study. With DATA, use {format_option('seed')}."
            )
        return build_analysis_settings(options)

    options = drop_unset_options(options)
    analysis_flags = [format_option(name) for name in options if name != "r_timeout"]
    if analysis_flags:
        raise InputError(
            f"The options of an analysis require DATA; got {', '.join(analysis_flags)} without "
            "it. Give DATA too, or omit them to check the published study."
        )
    return Settings.from_options(options)
