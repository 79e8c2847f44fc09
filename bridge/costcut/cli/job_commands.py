"""The commands for scheduled reporting: run and schedule."""

from pathlib import Path

import click

from costcut.base.errors import ExitCode, InputError, pluralize
from costcut.base.interface import Interface, format_option, use_interface
from costcut.cli.options import GroupedHelpCommand, json_option, scheduler_option
lazy from costcut.base.locations import expand_glob, is_url
lazy from costcut.base.output import write_files
lazy from costcut.cli.printing import print_json, print_message, print_written_files
lazy from costcut.jobs.job_file import JobFile, read_job_file
lazy from costcut.jobs.runner import JobFileSummary, run_jobs
lazy from costcut.jobs.schedule import Schedule

# The path options that resolving a job's inputs does not check.
_AUXILIARY_PATH_OPTIONS = ("train", "logo", "templates")

_job_file_argument = click.argument("job_file_path", type=Path, metavar="JOBS.toml")


@click.command("run", cls=GroupedHelpCommand)
@_job_file_argument
@click.option("--check", "check_only", is_flag=True, help="Validate the file, and run nothing.")
@click.option(
    "--only", "job_names", multiple=True, metavar="NAME", help="Run only this job. Repeatable."
)
@click.option("--force", is_flag=True, help="Run unchanged jobs, and accept data that shrank.")
@scheduler_option
@click.option("--quiet", is_flag=True, help="Print only failures and alerts.")
@json_option
def run_job_file(
    job_file_path: Path,
    check_only: bool,
    job_names: tuple[str, ...],
    force: bool,
    scheduler_address: str | None,
    quiet: bool,
    as_json: bool,
) -> int:
    """Run a job file, and keep a history.

    Exit code 1 means that a job failed, 3 that R disagrees, and 4 that an alert fired.

    \b
    Example:
      costcut run reports/jobs.toml
    """
    job_file = read_job_file(job_file_path)
    if check_only:
        _check_input_paths(job_file, job_names)
        job_count = len(job_file.select_jobs(job_names))
        print_message(f"{job_file_path} is valid: {pluralize(job_count, 'job')}.")
        return ExitCode.SUCCESS

    summary = run_jobs(job_file, job_names, force=force, scheduler=scheduler_address)
    if as_json:
        print_json(summary)
    else:
        _print_job_results(summary, quiet=quiet)
    for error in (summary.error, summary.notify_error):
        if error:
            print_message(f"Error: {error}", to_stderr=True)
    if not (quiet or summary.error):
        print_message(f"Wrote {summary.index}", to_stderr=True)
    return summary.exit_code


@click.command("schedule", cls=GroupedHelpCommand)
@_job_file_argument
@click.option(
    "--for",
    "system",
    type=click.Choice(["cron", "systemd", "github"]),
    default="cron",
    show_default=True,
)
@click.option(
    "--every",
    "interval",
    type=click.Choice(["day", "week", "month"]),
    default="week",
    show_default=True,
)
@click.option("--at", "time_of_day", default="06:00", show_default=True, metavar="HH:MM")
@click.option(
    "--out",
    "output_directory",
    type=Path,
    metavar="DIR",
    help="Write the files here, instead of printing them.",
)
def generate_schedule(
    job_file_path: Path, system: str, interval: str, time_of_day: str, output_directory: Path | None
) -> None:
    """Print a cron line, systemd timer or GitHub workflow.

    \b
    Example:
      costcut schedule reports/jobs.toml --for systemd --every day --at 05:30
    """
    schedule = Schedule.from_options(read_job_file(job_file_path), interval, time_of_day)
    generators = {
        "cron": schedule.generate_cron_entry,
        "systemd": schedule.generate_systemd_units,
        "github": schedule.generate_github_workflow,
    }
    files = generators[system]()
    if output_directory is not None:
        write_files(output_directory, {name: text.encode() for name, text in files.items()})
        print_written_files(output_directory, files)
        return
    has_several_files = len(files) > 1
    sections = [f"# {name}\n{text}" if has_several_files else text for name, text in files.items()]
    click.echo("\n".join(sections), nl=False)


def _check_input_paths(job_file: JobFile, job_names: tuple[str, ...]) -> None:
    """Raise an InputError if a selected job names a local path that does not exist."""
    for job in job_file.select_jobs(job_names):
        settings = job.resolve_inputs()[1]
        for option_name in _AUXILIARY_PATH_OPTIONS:
            path = settings.get_option(option_name)
            if not path or is_url(path) or expand_glob(path) or Path(path).exists():
                continue
            with use_interface(Interface.TOML):
                assignment = format_option(option_name, path)
            raise InputError(
                f"Job {job.name} sets {assignment}, which does not exist. Correct the path."
            )


def _print_job_results(summary: JobFileSummary, *, quiet: bool) -> None:
    """Print each job's status and alerts. With `quiet`, a status is printed only with an error."""
    for job in summary.jobs:
        if job.error:
            print_message(f"{job.name}: {job.status}. {job.error}", to_stderr=True)
        elif not quiet:
            verdicts = dict.fromkeys(metrics.decision or metrics.verdict for metrics in job.results)
            print_message(f"{job.name}: {job.status} ({', '.join(verdicts)})")
        for alert in job.alerts:
            print_message(f"{job.name}: ALERT. {alert}")
