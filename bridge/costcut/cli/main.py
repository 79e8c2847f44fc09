"""The entry point, which runs a command and converts its errors to messages and exit codes."""

import gc
import io
import logging
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Never, override

import click

from costcut.base.errors import CostcutError, ExitCode, redact_passwords, replace_control_characters
from costcut.base.interface import Interface, use_interface
from costcut.base.version import VERSION
from costcut.cli import (
    analysis_commands,
    apply_command,
    bridge_commands,
    doctor_command,
    job_commands,
    port_command,
)
lazy from costcut.base.workers import SINGLE_THREAD_ENVIRONMENT, progress_logger, raise_gc_threshold
lazy from costcut.cli.printing import print_message

# By the shell's convention, signal N gives exit status 128 + N.
_SIGNAL_EXIT_CODE_OFFSET = 128
# Return to the start of the line, and erase it.
_CLEAR_LINE = "\r\x1b[K"
# Room for the ellipsis and the cursor, so that the progress line does not wrap.
_PROGRESS_MARGIN = 2


@click.group(
    "costcut",
    commands=[
        analysis_commands.write_report,
        analysis_commands.print_analysis,
        analysis_commands.print_threshold_methods,
        analysis_commands.render_stored_result,
        analysis_commands.write_demo_report,
        apply_command.apply_stored_rule,
        job_commands.run_job_file,
        job_commands.generate_schedule,
        bridge_commands.verify_against_r,
        bridge_commands.run_tutorial,
        port_command.check_port,
        doctor_command.print_dependencies,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, message="costcut %(version)s")
def command_group() -> None:
    """From a model's predictions and a cost ratio to a decision that a manager can act on.

    \b
    Example:
      costcut report sites.csv --outcome found --prob chance --cost-ratio 4 --out owls
    """


@use_interface(Interface.COMMAND)
def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, or else in `sys.argv`, and return its exit code."""
    try:
        exit_code = command_group.main(arguments, "costcut", standalone_mode=False)
    except click.ClickException as error:
        # A usage error echoes the arguments, which may include a database URL.
        message_buffer = io.StringIO()
        error.show(message_buffer)
        print_message(redact_passwords(message_buffer.getvalue().rstrip()), to_stderr=True)
        return error.exit_code
    except CostcutError as error:
        print_message(f"Error: {error}", to_stderr=True)
        return error.exit_code
    except MemoryError:
        print_message(
            "Error: there is not enough memory. Use fewer rows or a larger machine.", to_stderr=True
        )
        return ExitCode.FAILURE
    except OSError as error:
        print_message(f"Error: {error}", to_stderr=True)
        return ExitCode.FAILURE
    except click.Abort, KeyboardInterrupt:
        print_message("Interrupted. Earlier reports are as they were.", to_stderr=True)
        return ExitCode.INTERRUPTED
    return int(exit_code or ExitCode.SUCCESS)


def run_console_script() -> None:
    """Configure the process, run `main` and exit. Unlike `main`, this changes global state."""
    for name, value in SINGLE_THREAD_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    raise_gc_threshold()
    signal.signal(signal.SIGTERM, _exit_on_signal)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.stderr.isatty():
        progress_logger.setLevel(logging.INFO)
        progress_logger.addHandler(_ProgressLineHandler())
    exit_code = main()
    gc.freeze()  # Skip the garbage collection of every object at shutdown.
    sys.exit(exit_code)


def _exit_on_signal(signal_number: int, _frame: FrameType | None) -> Never:
    """Raise SystemExit, so that context managers remove their temporary files and subprocesses."""
    sys.exit(_SIGNAL_EXIT_CODE_OFFSET + signal_number)


class _ProgressLineHandler(logging.Handler):
    """A handler that overwrites one terminal line with each message. An empty one clears it."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        max_length = shutil.get_terminal_size().columns - _PROGRESS_MARGIN
        message = replace_control_characters(record.getMessage())[:max_length]
        ellipsis = "…" if message else ""
        click.echo(f"{_CLEAR_LINE}{message}{ellipsis}", nl=False, err=True)
