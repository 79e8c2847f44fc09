"""OUT/index.html: each job's latest conclusion, its failures and alerts, and its retained runs."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from costcut.base.errors import InputError
from costcut.base.output import replace_file
from costcut.jobs.history import CARD_FILENAME, HistoryStore, JobHistory, JobRun, get_utc_now
from costcut.jobs.job_alerts import format_missing_group_alerts
from costcut.jobs.job_file import JobFile
from costcut.report.templating import RenderOptions, render_template
from costcut.report.views.index import IndexPageView, JobView, RunView

_REPORT_FORMATS = ("pdf", "html", "docx")


def write_index_page(job_file: JobFile, errors: Mapping[str, str | None]) -> None:
    """Write the index. `errors` has this run's error by job, since a history may not record it."""
    page = IndexPageView(list(_build_job_views(job_file, errors)), get_utc_now())
    html = render_template("index.html", RenderOptions(("html",)), paper="A4", page=page)["html"]
    replace_file(job_file.output_directory / "index.html", html.encode(), ".costcut-index")


def _build_job_views(job_file: JobFile, errors: Mapping[str, str | None]) -> Iterator[JobView]:
    """Yield the jobs of `job_file`, and then those of other job files with the same `out`."""
    defined_names = [job.name for job in job_file.jobs]
    stored_names = {path.parent.name for path in job_file.output_directory.glob("*/history.json")}
    for name in (*defined_names, *sorted(stored_names - set(defined_names))):
        directory = job_file.output_directory / name
        try:
            history = HistoryStore(directory).history
            stored_error = history.failure.message if history.failure else None
        except InputError as error:
            history = JobHistory()
            stored_error = str(error)
        has_other_owner = job_file.find_other_owner(name, history.job_file) is not None
        if name in defined_names or has_other_owner:
            yield _build_job_view(name, directory, history, errors.get(name) or stored_error)


def _build_job_view(name: str, directory: Path, history: JobHistory, error: str | None) -> JobView:
    latest = history.latest
    card = None
    other_alerts = []
    if latest:
        card = _read_card(directory / latest.folder)
        other_alerts = format_missing_group_alerts(latest) if card else latest.alerts
    return JobView(
        name=name,
        runs=[_build_run_view(directory, run) for run in history.runs],
        latest=_build_run_view(directory, latest) if latest else None,
        card=card,
        error=error,
        failure_time=history.failure.time if history.failure else None,
        stale_data_alert=history.stale,
        other_alerts=other_alerts,
    )


def _build_run_view(job_directory: Path, run: JobRun) -> RunView:
    directory = job_directory / run.folder
    return RunView(
        time=run.time,
        directory=run.folder,
        title=run.title,
        date_range=run.covers,
        formats=[name for name in _REPORT_FORMATS if (directory / f"report.{name}").exists()],
        verdicts=list(dict.fromkeys(metrics.verdict for metrics in run.figures)),
        passed_cross_check=run.good,
        has_alerts=bool(run.alerts),
    )


def _read_card(run_directory: Path) -> str | None:
    try:
        return (run_directory / CARD_FILENAME).read_text("utf-8")
    except OSError, UnicodeError:
        return None
