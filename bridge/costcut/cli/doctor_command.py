"""The doctor command, which lists the installed and missing dependencies."""

import click

from costcut.base.errors import ExitCode
lazy from costcut.cli.dependencies import check_dependencies
lazy from costcut.cli.printing import print_message
lazy from costcut.report.terminal import format_text_table


@click.command("doctor")
def print_dependencies() -> ExitCode:
    """Show what is installed, and how to install what is missing."""
    dependencies = check_dependencies()
    table_rows = [(dependency.name, dependency.status) for dependency in dependencies]
    print_message(format_text_table(table_rows, text_column_count=2))
    if any(dependency.is_blocking for dependency in dependencies):
        return ExitCode.FAILURE
    return ExitCode.SUCCESS
