"""Printing of results to standard output, and of messages to standard error."""

import re
from collections.abc import Collection
from pathlib import Path

import click

from costcut.base.errors import replace_control_characters
from costcut.base.workers import progress_logger
lazy from costcut.schema.codec import encode_json


def print_message(message: object, *, to_stderr: bool = False) -> None:
    """Print `message` without control characters."""
    _clear_progress_line()
    click.echo(replace_control_characters(str(message)), err=to_stderr)


def print_json(value: object) -> None:
    """Print `value` as JSON."""
    _clear_progress_line()
    click.echo(encode_json(value), nl=False)


def print_written_files(output_directory: Path, file_names: Collection[str]) -> None:
    """List the top-level files that were written, and count the reports in subdirectories."""
    # The exported figures are listed as their directory.
    entries = dict.fromkeys(re.sub("^figures/[^/]*$", "figures", name) for name in file_names)
    top_level_paths = [str(output_directory / entry) for entry in entries if "/" not in entry]
    message = f"Wrote {', '.join(top_level_paths)}"
    nested_report_count = sum(name.endswith("/result.json") for name in file_names)
    if nested_report_count:
        message += f", and {nested_report_count:,} reports in the folders beside them"
    print_message(message, to_stderr=True)


def _clear_progress_line() -> None:
    progress_logger.info("")
