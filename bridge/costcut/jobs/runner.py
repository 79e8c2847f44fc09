"""Running a job file: lock its output directory, attempt each job, and deliver the alerts."""

import subprocess
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from filelock import FileLock

from costcut.base.errors import CostcutError, ExitCode
from costcut.base.interface import Interface, format_option, use_interface
from costcut.base.output import check_file_replaceable, translate_write_errors
from costcut.base.workers import open_process_pool, progress_logger
from costcut.jobs.attempt import JobAttempt, JobResult
from costcut.jobs.index_page import write_index_page
from costcut.jobs.job_file import INDEX_FILENAME, JobFile
from costcut.schema.codec import encode_json
lazy from costcut.base.dask_executor import open_dask_executor
lazy from costcut.jobs.execution import execute_attempt
lazy from costcut.pipeline.reporting import load_rendering_libraries

_NOTIFY_TIMEOUT_SECONDS = 300
_MAX_CONCURRENT_JOB_COUNT = 64
_STDERR_DESCRIPTOR = 2


@dataclass(frozen=True)
class JobFileSummary:
    """The result of one `costcut run`. The field names are the keys of its JSON summary."""

    exit_code: int
    index: str
    """Path of the index page."""
    jobs: list[JobResult]
    notify_error: str | None = None
    """Error of the notify command."""
    error: str | None = None
    """Error that prevented writing to the output directory."""


@use_interface(Interface.TOML)
def run_jobs(
    job_file: JobFile,
    only: tuple[str, ...] = (),
    *,
    force: bool = False,
    scheduler: str | None = None,
) -> JobFileSummary:
    """Run the jobs whose inputs have changed, write the index page, and run the notify command.

    `only` selects jobs by name. `force` also runs unchanged jobs, and accepts any row count.
    `scheduler` is the address of a Dask scheduler, to use instead of local processes.
    """
    attempts = [JobAttempt(job, job_file, force=force) for job in job_file.select_jobs(only)]
    index_path = job_file.output_directory / INDEX_FILENAME
    results: list[JobResult] = []
    with ExitStack() as lock_stack:
        try:
            lock_stack.enter_context(_lock_output_directory(job_file.output_directory))
            check_file_replaceable(index_path)
            results = _run_attempts(attempts, scheduler)
            write_index_page(job_file, {result.name: result.error for result in results})
        except CostcutError as error:  # An error such as a full disk needs a notification too.
            if not results:
                results = [
                    JobResult(attempt.job.name, "failed", str(error)) for attempt in attempts
                ]
            summary = JobFileSummary(error.exit_code, str(index_path), results, error=str(error))
        else:
            summary = JobFileSummary(_determine_exit_code(results), str(index_path), results)

        if summary.exit_code != ExitCode.SUCCESS:
            notify_error = _run_notify_command(job_file, summary)
            if notify_error:
                return replace(summary, exit_code=ExitCode.FAILURE, notify_error=notify_error)
        _clear_pending_alerts(attempts)
        return summary


@contextmanager
def _lock_output_directory(output_directory: Path) -> Iterator[None]:
    """Create `output_directory`, and hold its lock inside the block."""
    with ExitStack() as stack:
        with translate_write_errors(output_directory):
            output_directory.mkdir(parents=True, exist_ok=True)
            progress_logger.info("Waiting for any other run to finish")
            stack.enter_context(FileLock(output_directory / ".costcut-lock"))
        yield


def _run_attempts(attempts: list[JobAttempt], scheduler: str | None) -> list[JobResult]:
    for attempt in attempts:
        attempt.prepare_inputs()
    due_attempts = [attempt for attempt in attempts if attempt.status == "due"]
    if due_attempts:
        _execute_concurrently(due_attempts, scheduler)
    if not scheduler:
        _retry_after_broken_pool(due_attempts)
    return [attempt.record_result() for attempt in attempts]


def _execute_concurrently(attempts: list[JobAttempt], scheduler: str | None) -> None:
    """Execute each attempt on its own thread, with one pool of workers for all."""
    try:
        # On Ctrl-C the pool closes first, which unblocks the threads that wait for it.
        with (
            ThreadPoolExecutor(_MAX_CONCURRENT_JOB_COUNT) as job_threads,
            _connect_to_cluster(scheduler) if scheduler else open_process_pool() as pool,
        ):
            if not scheduler:
                report_settings = attempts[0].job.settings.report
                pool.submit(load_rendering_libraries, report_settings, include_pdf=True)
            list(job_threads.map(partial(execute_attempt, pool=pool), attempts))
    except CostcutError as error:
        for attempt in attempts:
            if attempt.status == "due":
                attempt.record_failure(str(error))


@contextmanager
def _connect_to_cluster(scheduler: str) -> Iterator[Executor]:
    with ExitStack() as stack:
        # A connection error names the scheduler, which is a flag and not a key of the job file.
        with use_interface(Interface.COMMAND):
            pool = stack.enter_context(open_dask_executor(scheduler))
        yield pool


def _retry_after_broken_pool(attempts: list[JobAttempt]) -> None:
    """Retry each affected attempt in its own pool, since one dead worker breaks a whole pool."""
    for attempt in attempts:
        if attempt.has_broken_pool:
            with open_process_pool() as pool:
                execute_attempt(attempt, pool)


def _determine_exit_code(results: list[JobResult]) -> ExitCode:
    statuses = {result.status for result in results}
    if "failed" in statuses:
        return ExitCode.FAILURE
    if "disagrees" in statuses:
        return ExitCode.MISMATCH
    if any(result.alerts for result in results):
        return ExitCode.ALERT
    return ExitCode.SUCCESS


def _run_notify_command(job_file: JobFile, summary: JobFileSummary) -> str | None:
    """Run the notify command verbatim with `summary` on its standard input; return any error."""
    if not job_file.notify_command:
        return None
    try:
        subprocess.run(
            job_file.notify_command,
            shell=isinstance(job_file.notify_command, str),
            input=encode_json(summary),
            stdout=_STDERR_DESCRIPTOR,  # Standard output is reserved for the summary.
            cwd=job_file.path.parent,
            timeout=_NOTIFY_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        return (
            f"The {format_option('notify')} command failed: {str(error).rstrip('.')}. "
            "The next run sends its alerts again. Check the command."
        )
    return None


def _clear_pending_alerts(attempts: list[JobAttempt]) -> None:
    for attempt in attempts:
        if attempt.store is not None:
            with suppress(CostcutError):  # The next run then sends the alerts again.
                attempt.store.save_history(replace(attempt.store.history, unannounced=[]))
