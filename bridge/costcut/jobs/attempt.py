"""One job's progress through one `costcut run`: change detection, errors and the final result."""

from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from costcut.base.errors import CostcutError, InputError, quote_path, quote_text
from costcut.base.interface import format_option
from costcut.config.settings import Settings
from costcut.jobs.history import (
    LATEST_LINK_NAME,
    HistoryStore,
    JobFailure,
    JobHistory,
    RunMetrics,
    get_utc_now,
)
from costcut.jobs.input_files import InputSnapshot, hash_settings
from costcut.jobs.job_alerts import format_stale_data_alert
from costcut.jobs.job_file import Job, JobFile
from costcut.schema.codec import CorruptFileError
lazy from costcut.jobs.active_rule import update_active_rule
lazy from costcut.jobs.history_repair import repair_history

type JobStatus = Literal["done", "unchanged", "disagrees", "failed"]


@dataclass(frozen=True)
class JobResult:
    """The result of one attempt. The field names are keys of the JSON summary."""

    name: str
    status: JobStatus
    error: str | None = None
    alerts: list[str] = field(default_factory=list)
    report: str | None = None
    """Directory of the latest successful run."""
    results: list[RunMetrics] = field(default_factory=list)
    """Metrics of the latest successful run."""


@dataclass(frozen=True)
class JobInputs:
    """The resolved inputs of an attempt."""

    data: str
    """Location of the data."""
    settings: Settings
    snapshot: InputSnapshot
    settings_sha256: str


class JobAttempt:
    """One job in one `costcut run`.

    Call `prepare_inputs`, then `execution.execute_attempt` if the status is still "due", then
    `record_result`. Each records an error instead of raising it, so that other jobs continue.
    """

    def __init__(self, job: Job, job_file: JobFile, *, force: bool) -> None:
        self.job = job
        self.force = force
        self.status: JobStatus | Literal["due"] = "due"
        self.error: str | None = None
        self.has_broken_pool = False
        # These stay None if `prepare_inputs` fails before it sets them.
        self.store: HistoryStore | None = None
        self.inputs: JobInputs | None = None
        self._snapshot: InputSnapshot | None = None
        self._job_file = job_file

    def record_failure(self, message: str) -> None:
        """Mark the attempt as failed, with the error `message`."""
        self.status = "failed"
        self.error = message

    @contextmanager
    def capture_errors(self) -> Iterator[None]:
        """Record any exception in the block as the failure of this attempt."""
        try:
            yield
        except Exception as error:
            self.has_broken_pool = isinstance(error, BrokenExecutor)
            message = " ".join(str(error).split())
            if not isinstance(error, CostcutError):
                message = f"{type(error).__name__}: {message}"
            self.record_failure(message)

    def prepare_inputs(self) -> None:
        """Open the job's history, resolve its inputs, and determine whether they have changed."""
        with self.capture_errors():
            self.store = self._open_store()
            self.store.recover_pending_run()
            owner_path = self._job_file.path_relative_to_output
            self.store.save_history(replace(self.store.history, job_file=owner_path))

            data, settings = self.job.resolve_inputs()
            self.job.check_no_skipped_file(data, self.store.history.runs)
            self._snapshot = InputSnapshot.from_sources(data, settings.input)
            settings_sha256 = hash_settings(self.job.settings, self.job.min_saving)
            self.inputs = JobInputs(data, settings, self._snapshot, settings_sha256)
            if not self.force and _is_up_to_date(self.store, self.inputs):
                self.status = "unchanged"

    def record_result(self) -> JobResult:
        """Record the attempt in the job's history, prune old runs, and return the result."""
        assert self.status != "due"
        store = self.store
        if store is None:
            return JobResult(self.job.name, self.status, self.error)
        with self.capture_errors():
            store.recover_pending_run()
            failure = JobFailure(get_utc_now(), self.error) if self.error else None
            stale_alert = self._compute_stale_data_alert(store.history)
            store.save_history(replace(store.history, failure=failure, stale=stale_alert))
            if self.status == "done":
                assert self.inputs is not None
                if not self.inputs.settings.monitoring.deployed:
                    update_active_rule(store, self.inputs.settings)
            store.prune_runs(self.job.keep)

        alerts = list(store.history.unannounced)
        if store.history.stale:
            alerts.append(store.history.stale)
        latest_run = store.history.latest
        return JobResult(
            name=self.job.name,
            status=self.status,
            error=self.error,
            alerts=alerts,
            report=str(store.directory / LATEST_LINK_NAME) if latest_run else None,
            results=latest_run.figures if latest_run else [],
        )

    def _open_store(self) -> HistoryStore:
        """Open the job's directory, repair a corrupt history, and check the directory's owner."""
        directory = self._job_file.output_directory / self.job.name
        try:
            store = HistoryStore(directory)
        except CorruptFileError:
            repair_history(directory)
            store = HistoryStore(directory)
        if owner_path := self._job_file.find_other_owner(self.job.name, store.history.job_file):
            raise InputError(
                f"{quote_path(owner_path.name)} also has a job named {quote_text(self.job.name)}, "
                f"and the same {format_option('out')} directory. Rename one of the jobs."
            )
        return store

    def _compute_stale_data_alert(self, history: JobHistory) -> str | None:
        """Return an alert if the data is older than the job's `max_age_days`."""
        if self._snapshot is None:  # The data could not be read, so the last alert stands.
            return history.stale
        # Data that was copied or checked out again is as old as its first run.
        same_data_runs = [run for run in history.runs if run.data_sha256 == self._snapshot.sha256]
        data_times = [self._snapshot.modified_time, *(run.time for run in same_data_runs)]
        if same_data_runs and same_data_runs[-1].last_date:
            data_times.append(datetime.fromisoformat(f"{same_data_runs[-1].last_date}T23:59:59Z"))
        return format_stale_data_alert(min(data_times), get_utc_now(), self.job.max_age_days)


def _is_up_to_date(store: HistoryStore, inputs: JobInputs) -> bool:
    """Return whether the last run succeeded on the same `inputs`, and still has its files."""
    if not store.history.runs:
        return False
    last_run = store.history.runs[-1]
    return (
        last_run.good
        and last_run.data_sha256 == inputs.snapshot.sha256
        and last_run.settings_sha256 == inputs.settings_sha256
        and store.has_all_files(last_run)
    )
