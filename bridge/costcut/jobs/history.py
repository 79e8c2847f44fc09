"""A job's run history, and its storage in the job's directory.

history.json is the source of truth. A run is written to a hidden directory, added to history.json,
then renamed and linked as `latest`. Each step is atomic, and `HistoryStore.recover_pending_run`
completes or rolls back an interrupted sequence.

The field names of the dataclasses are the keys of history.json.
"""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from costcut.base.errors import CostcutError, quote_path
from costcut.base.output import (
    MANIFEST_FILE_NAME,
    FileContents,
    add_manifest,
    read_manifest,
    remove_generated_files,
    replace_file,
    translate_write_errors,
    write_and_fsync,
)
from costcut.schema.codec import encode_json, read_versioned_json

HISTORY_FORMAT_VERSION = 1
HISTORY_FILENAME = "history.json"
CARD_FILENAME = ".costcut-card"
"""File in a run's directory that holds the run's HTML fragment for the index page."""
LATEST_LINK_NAME = "latest"
TIMESTAMP_FORMAT = "%Y-%m-%dT%H%M%SZ"
"""Format of the UTC time in file and directory names."""


@dataclass(frozen=True)
class RunMetrics:
    """The metrics of one model in one group of one run."""

    group: str | None
    """Label of the group; None if the rows are not grouped."""
    model: str
    """Name of the model."""
    verdict: str
    """Verdict at the stated cost ratio."""
    saving: float
    """Saving per row of the deployed rule, or of the recommended rule if none is deployed."""
    raw_saving: tuple[float, float, float]
    """Saving per row of the raw rule: estimate, lower and upper confidence limit."""
    prevalence: float
    """Event rate, from 0 to 1."""
    mean_probability: float
    """Mean predicted probability."""
    slope: float | None
    """Calibration slope; None if it is undefined."""
    decision: str | None = None
    """Monitoring decision; None if no rule is monitored."""

    @property
    def label(self) -> str:
        """The model's name, prefixed with its group if it has one."""
        return self.model if self.group is None else f"{self.group}: {self.model}"


@dataclass(frozen=True)
class JobRun:
    """One completed run of a job."""

    folder: str
    """Name of the run's directory."""
    time: datetime
    """Time at which the run completed."""
    data: str
    """Names of the data sources, joined with " and "."""
    data_sha256: str
    """Hash of the data."""
    settings_sha256: str
    """Hash of every input other than the data."""
    figures: list[RunMetrics]
    """Metrics of each group and model."""
    good: bool = True
    """False if the R cross-check failed. Such a run never becomes `latest`."""
    alerts: list[str] = field(default_factory=list)
    """Messages of the alerts that fired."""
    worsened: list[str] = field(default_factory=list)
    """Models whose verdict fired an alert. Only costcut 0.1 wrote this."""
    vanished: list[str] = field(default_factory=list)
    """Groups that had a passing verdict and can no longer be evaluated."""
    title: str | None = None
    """Title of the report."""
    covers: str | None = None
    """Date range of the data, as text."""
    last_date: str | None = None
    """ISO date of the latest row; None if the rows have no dates."""
    rows: int = 0
    """Number of rows in the data."""
    sketch: list[int] = field(default_factory=list)
    """MinHash sketch, which detects the same rows in a later table."""
    rule_sha256: str = ""
    """Hash of the deployed result; empty if there is none."""

    @property
    def source_names(self) -> list[str]:
        """The name of the data source, followed by that of the outcomes if they are separate."""
        return self.data.split(" and ")


@dataclass(frozen=True)
class JobFailure:
    """The time and error message of a failed attempt."""

    time: datetime
    message: str


@dataclass(frozen=True)
class JobHistory:
    """The content of history.json."""

    format: int = HISTORY_FORMAT_VERSION
    """Version of the file format."""
    runs: list[JobRun] = field(default_factory=list)
    """Completed runs, oldest first."""
    failure: JobFailure | None = None
    """Failure of the last attempt; None if it succeeded."""
    stale: str | None = None
    """Stale-data alert of the last attempt."""
    unannounced: list[str] = field(default_factory=list)
    """Pending alerts, which no completed `costcut run` has delivered."""
    job_file: str | None = None
    """Path of the job file that owns the job, relative to the output directory."""

    @property
    def successful_runs(self) -> list[JobRun]:
        """The runs that did not fail the R cross-check, oldest first."""
        return [run for run in self.runs if run.good]

    @property
    def latest(self) -> JobRun | None:
        """The last successful run."""
        return next(reversed(self.successful_runs), None)


def get_utc_now() -> datetime:
    """Return the current UTC time, truncated to seconds."""
    return datetime.now(UTC).replace(microsecond=0)


def write_history(job_directory: Path, history: JobHistory) -> None:
    """Replace the history.json in `job_directory` atomically."""
    replace_file(job_directory / HISTORY_FILENAME, encode_json(history), ".costcut-history")


class HistoryStore:
    """A job's directory, OUT/NAME. The caller must hold the lock on OUT."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._pending_directory = directory / ".costcut-pending"
        self.history = JobHistory()
        history_path = directory / HISTORY_FILENAME
        if history_path.exists():
            self.history = read_versioned_json(history_path, JobHistory, "format")

    def save_history(self, history: JobHistory) -> None:
        """Write `history`, unless it equals the stored one."""
        if history != self.history:
            write_history(self.directory, history)
            self.history = history

    def generate_directory_name(self, time: datetime) -> str:
        """Return an unused directory name for a run at `time`."""
        used_names = {run.folder for run in self.history.runs}
        timestamp = time.strftime(TIMESTAMP_FORMAT)
        name = timestamp
        sequence_number = 1
        while name in used_names or (self.directory / name).exists():
            sequence_number += 1
            name = f"{timestamp}-{sequence_number}"
        return name

    def add_run(self, run: JobRun, files: FileContents) -> None:
        """Store `run` and its `files`, and mark its alerts as pending."""
        with translate_write_errors(self.directory):
            for name, content in add_manifest(files).items():
                write_and_fsync(self._pending_directory / run.folder / name, content)
        runs = [*self.history.runs, run]
        pending_alerts = self.history.unannounced + run.alerts
        self.save_history(
            replace(self.history, runs=runs, failure=None, unannounced=pending_alerts)
        )
        self.recover_pending_run()

    def recover_pending_run(self) -> None:
        """Make the run directories and the `latest` link consistent with history.json."""
        with translate_write_errors(self.directory):
            if self._pending_directory.exists():
                self._commit_pending_run()
                shutil.rmtree(self._pending_directory)
            latest_run = self.history.latest
            if latest_run and (self.directory / latest_run.folder).is_dir():
                self._update_latest_link(latest_run.folder)

    def has_all_files(self, run: JobRun) -> bool:
        """Return whether `run` has a manifest, and every file in the manifest exists."""
        run_directory = self.directory / run.folder
        manifest = read_manifest(run_directory)
        return bool(manifest) and all((run_directory / name).exists() for name in manifest)

    def prune_runs(self, keep_count: int | None) -> None:
        """Delete the generated files of all but the last `keep_count` runs and the latest run.

        history.json retains every run's metrics. If `keep_count` is None, nothing is deleted.
        """
        if not keep_count:
            return
        for run in self.history.runs[:-keep_count]:
            if run == self.history.latest:
                continue
            run_directory = self.directory / run.folder
            if manifest := read_manifest(run_directory):
                remove_generated_files(run_directory, manifest)
                with suppress(OSError):  # The directory may contain the user's files.
                    (run_directory / MANIFEST_FILE_NAME).unlink()
                    run_directory.rmdir()

    def _commit_pending_run(self) -> None:
        """Move the last recorded run out of the pending directory, if it is still there."""
        if not self.history.runs:
            return
        name = self.history.runs[-1].folder
        if (self._pending_directory / name).exists():
            (self._pending_directory / name).rename(self.directory / name)

    def _update_latest_link(self, target_name: str) -> None:
        link = self.directory / LATEST_LINK_NAME
        if link.is_symlink() and str(link.readlink()) == target_name:
            return
        if link.exists() and not link.is_symlink():
            raise CostcutError(
                f"{quote_path(link)} must be a symbolic link, but was replaced by a copy. "
                "Remove it."
            )
        temporary_link = self.directory / ".costcut-latest"
        temporary_link.unlink(missing_ok=True)
        temporary_link.symlink_to(target_name, target_is_directory=True)
        try:
            temporary_link.replace(link)
        except PermissionError:  # Windows cannot replace a link to a directory atomically.
            link.unlink()
            temporary_link.replace(link)
