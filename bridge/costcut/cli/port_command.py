"""The check-port command, which compares a Python port with its R original."""

from pathlib import Path
lazy import shlex

import click

from costcut.base.errors import ExitCode, InputError, format_list, redact_passwords
from costcut.base.interface import format_option
from costcut.cli.options import (
    RENDERING_OPTIONS,
    GroupedHelpCommand,
    add_settings_options,
    drop_unset_options,
    get_raw_arguments,
    json_option,
)
from costcut.config.settings import Settings
from costcut.porting.pair_config import SHARED_OPTIONS, PortPair, read_pairs
lazy from costcut.base.output import FileContents, publish_files
lazy from costcut.cli.printing import print_json, print_message, print_written_files
lazy from costcut.porting.port_run import check_pairs
lazy from costcut.porting.run_result import PortRun
lazy from costcut.report.rendering import convert_pages_to_files
lazy from costcut.report.templating import RenderOptions, render_template
lazy from costcut.schema.codec import encode_json


@click.command("check-port", cls=GroupedHelpCommand)
@click.argument("files", nargs=-1, required=True, metavar="ORIGINAL.R:fn PORT.py:fn")
@add_settings_options("port", settings_class=PortPair)
@click.option("--freeze", type=Path, metavar="FILE", help="Save the test cases and R's results.")
@click.option("--frozen", type=Path, metavar="FILE", help="Check against those, without R.")
@json_option
@click.option("--out", "output_directory", type=Path, metavar="DIR", help="Write a certificate.")
@add_settings_options(*SHARED_OPTIONS, *RENDERING_OPTIONS)
def check_port(
    files: tuple[str, ...],
    freeze: Path | None,
    frozen: Path | None,
    as_json: bool,
    output_directory: Path | None,
    **options: object,
) -> ExitCode:
    """Check your own Python port against its R original.

    The original is a function in an unedited .R, .Rmd or .qmd file. Two scripts with no function
    named are compared by the tables that they write, and a .toml file lists many pairs. Both sides
    are run as code. Exit code 3 means that they differ.

    \b
    Example:
      costcut check-port sweep.qmd:tally port.py:tally --data sites.csv \\
        --arg ph=col:chance --arg obs=col:found --arg thr_at=0.2,0.37
    """
    pair_options = drop_unset_options(options)
    rendering_options = {
        name: pair_options.pop(name) for name in RENDERING_OPTIONS if name in pair_options
    }
    rendering_settings = Settings.from_options(rendering_options)
    pairs = _build_pairs(files, pair_options, has_snapshot=frozen is not None)
    command_line = redact_passwords(shlex.join(["costcut", "check-port", *get_raw_arguments()]))

    run = check_pairs(pairs, freeze=freeze, frozen=frozen, command=command_line)
    if as_json:
        print_json(run.to_json())
    else:
        print_message(run)
    if output_directory is not None:
        certificate_files = _render_certificate(run, rendering_settings)
        input_paths = [freeze, frozen, *(pair.data for pair in pairs)]
        publish_files(output_directory, certificate_files, input_paths)
        print_written_files(output_directory, certificate_files)
    return run.exit_code


def _build_pairs(
    files: tuple[str, ...], options: dict[str, object], *, has_snapshot: bool
) -> list[PortPair]:
    """Build the pairs that the positional arguments name."""
    match files:
        case [path] if path.lower().endswith(".toml"):
            return read_pairs(Path(path), options)
        case [port] if has_snapshot:
            return [PortPair.from_options(options, original=None, port=port)]
        case [original, port]:
            return [PortPair.from_options(options, original=original, port=port)]
    raise InputError(
        f"check-port cannot form a pair from {format_list(files)}. Name the original and its "
        f"port, only the port with {format_option('frozen')}, or one .toml file of pairs."
    )


def _render_certificate(run: PortRun, settings: Settings) -> FileContents:
    """Render the certificate of `run` in each requested format, and as JSON."""
    paper = settings.report.paper
    render_options = RenderOptions.from_settings(settings.report)
    pages = render_template("port.html", render_options, run=run, paper=paper)
    return {**convert_pages_to_files(pages, paper), "certificate.json": encode_json(run.to_json())}
