"""Execution of a job that is due: build its task from the history, run it, and store the run."""

import glob
import re
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from statistics import median_low

from costcut.base.errors import quote_text
from costcut.base.locations import hash_file
from costcut.base.workers import progress_logger
from costcut.jobs.attempt import JobAttempt, JobInputs
from costcut.jobs.file_ordering import parse_filename_date
from costcut.jobs.history import HistoryStore, JobHistory, JobRun, get_utc_now
from costcut.jobs.job_alerts import find_missing_groups, format_missing_group_alerts
from costcut.jobs.job_file import Job
from costcut.jobs.run_results import extract_run_metrics, has_cross_check_mismatch
from costcut.jobs.state_loading import load_job_state
from costcut.jobs.task import JobOutput, JobTask, run_task

# Number of recent runs from which the expected row count is estimated.
_RECENT_RUN_COUNT = 5


def execute_attempt(attempt: JobAttempt, pool: Executor) -> None:
    """Run the job of a prepared `attempt` on `pool`, store the run, and set the status."""
    store = attempt.store
    inputs = attempt.inputs
    assert store is not None
    assert inputs is not None
    with attempt.capture_errors():
        deployed_path = inputs.settings.monitoring.deployed
        rule_sha256 = hash_file(Path(deployed_path)) if deployed_path else ""
        task = _build_task(attempt.job, store, inputs, rule_sha256, force=attempt.force)
        try:
            output, files = run_task(task, pool)
        finally:
            # A write in progress is the likely cause of any other error, so it takes precedence.
            inputs.snapshot.check_unchanged()
        run = _build_run(store, task, output, inputs.settings_sha256, rule_sha256)
        store.add_run(run, files)
        if run.good:
            attempt.status = "done"
            attempt.error = None
        else:
            attempt.status = "disagrees"
            attempt.error = (
                f"R disagrees with the values of run {quote_text(run.folder)}, so it does not "
                "become the latest run. See the R check in that run's report."
            )
        progress_logger.info("Finished %s", attempt.job.name)


def _build_task(
    job: Job, store: HistoryStore, inputs: JobInputs, rule_sha256: str, *, force: bool
) -> JobTask:
    latest_run = store.history.latest
    has_changed_settings = False
    is_rerun = False
    if latest_run is not None:
        has_changed_settings = latest_run.settings_sha256 != inputs.settings_sha256
        has_same_data = latest_run.data_sha256 == inputs.snapshot.sha256
        is_rerun = has_same_data or _is_corrected_file(job, inputs, latest_run)

    default_date = parse_filename_date(inputs.data) or get_utc_now().date()
    job_state = load_job_state(
        store, inputs.settings, rule_sha256, default_date.isoformat(), is_rerun=is_rerun
    )
    accepts_any_row_count = force or has_changed_settings
    return JobTask(
        data=inputs.data,
        settings=inputs.settings,
        job_state=replace(job_state, min_saving=job.min_saving),
        previous_run=latest_run,
        has_changed_settings=has_changed_settings,
        expected_row_count=0 if accepts_any_row_count else _estimate_row_count(store.history),
    )


def _is_corrected_file(job: Job, inputs: JobInputs, latest_run: JobRun) -> bool:
    """Return whether the data is a new version of the numbered file that `latest_run` read.

    A log with a date column, or a file whose only number is a year, is appended to instead.
    """
    if inputs.settings.monitoring.date or not glob.has_magic(job.data):
        return False
    name = Path(inputs.data).name
    name_without_years = re.sub(r"20\d\d", "", name)
    is_numbered = re.search(r"\d", name_without_years) is not None
    return is_numbered and name == latest_run.source_names[0]


def _estimate_row_count(history: JobHistory) -> int:
    """Return the lower of the last and the median recent row count, or 0 without any run."""
    row_counts = [run.rows for run in history.successful_runs[-_RECENT_RUN_COUNT:]]
    if not row_counts:
        return 0
    return min(row_counts[-1], median_low(row_counts))


def _build_run(
    store: HistoryStore, task: JobTask, output: JobOutput, settings_sha256: str, rule_sha256: str
) -> JobRun:
    """Build the history record of a completed `task`."""
    analysis = output.analysis
    completion_time = get_utc_now()
    metrics = extract_run_metrics(analysis)
    missing_groups = []
    if not task.has_changed_settings:
        missing_groups = find_missing_groups(task.previous_run, metrics)
    run = JobRun(
        folder=store.generate_directory_name(completion_time),
        time=completion_time,
        data=analysis.provenance.source,
        data_sha256=analysis.provenance.sha256 or "",
        settings_sha256=settings_sha256,
        figures=metrics,
        good=not has_cross_check_mismatch(analysis),
        vanished=missing_groups,
        title=task.settings.report.title,
        covers=output.date_range_text,
        last_date=analysis.last_date,
        rows=output.row_count,
        sketch=output.minhash,
        rule_sha256=rule_sha256,
    )
    return replace(run, alerts=output.alerts + format_missing_group_alerts(run))
