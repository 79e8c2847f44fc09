"""Reconstruction of a corrupt history.json from the result files of a job's runs."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from costcut.base.output import translate_write_errors
from costcut.jobs.history import (
    HISTORY_FILENAME,
    TIMESTAMP_FORMAT,
    JobHistory,
    JobRun,
    get_utc_now,
    write_history,
)
from costcut.jobs.run_results import (
    RESULT_FILENAME,
    extract_run_metrics,
    has_cross_check_mismatch,
    read_optional_analysis,
)

# Matches TIMESTAMP_FORMAT. A sequence number may follow it in the name of a run's directory.
_TIMESTAMP_GLOB = "????-??-??T??????Z"


def repair_history(job_directory: Path) -> None:
    """Back up the corrupt history.json in `job_directory`, rebuild it, and add an alert."""
    backup_name = f"history-damaged-{get_utc_now():{TIMESTAMP_FORMAT}}.json"
    with translate_write_errors(job_directory):
        shutil.copy(job_directory / HISTORY_FILENAME, job_directory / backup_name)
    alert = f"history.json was damaged. It is kept as {backup_name}, and was rebuilt from the runs."
    write_history(job_directory, JobHistory(runs=_recover_runs(job_directory), unannounced=[alert]))


def _recover_runs(job_directory: Path) -> list[JobRun]:
    """Return a record of each run in `job_directory` that has a valid result file."""
    runs = []
    for result_path in sorted(job_directory.glob(f"{_TIMESTAMP_GLOB}*/{RESULT_FILENAME}")):
        analysis = read_optional_analysis(result_path)
        if analysis is None:
            continue
        directory_name = result_path.parent.name
        timestamp = directory_name[: len(_TIMESTAMP_GLOB)]
        run = JobRun(
            folder=directory_name,
            time=datetime.strptime(timestamp, TIMESTAMP_FORMAT).replace(tzinfo=UTC),
            data=analysis.provenance.source,
            data_sha256=analysis.provenance.sha256 or "",
            settings_sha256="",
            figures=extract_run_metrics(analysis),
            good=not has_cross_check_mismatch(analysis),
        )
        runs.append(run)
    return runs
