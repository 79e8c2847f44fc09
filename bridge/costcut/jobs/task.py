"""The analysis and rendering of one job, on any worker. It returns files, and writes none."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import cast

from costcut.base.errors import InputError, quote_path
from costcut.base.interface import format_flag
from costcut.base.output import FileContents
from costcut.config.settings import Settings
from costcut.dataset.sources import DataSources
from costcut.evaluation.prepared_data import PreparedData
from costcut.jobs.history import CARD_FILENAME, JobRun
from costcut.jobs.row_fingerprints import (
    compute_minhash,
    compute_row_fingerprints,
    contains_run_rows,
)
from costcut.jobs.state_loading import mark_last_period_superseded
from costcut.monitoring.job_state import JobState
from costcut.pipeline.analysis import run_analysis
from costcut.pipeline.cross_checking import cross_check_analysis, start_optional_r_process
from costcut.pipeline.loading import load_data
from costcut.pipeline.preparation import prepare_groups
from costcut.report.html import render_card
from costcut.report.overview import OverviewView
from costcut.report.rendering import render_all_reports
from costcut.report.templating import RenderOptions
from costcut.report.text_summary import format_alerts
from costcut.schema.analysis import Analysis, PreviousRunMetrics
from costcut.stats.comparison.verdict import Verdict

# Data with a smaller fraction of the expected rows is rejected as incomplete.
_MIN_NEW_DATA_ROW_FRACTION = 0.6
_MIN_SAME_LOG_ROW_FRACTION = 0.8
# Relative to a run's directory, OUT/NAME/RUN.
_INDEX_PAGE_URL = "../../index.html"


@dataclass(frozen=True)
class JobTask:
    """The input of a worker."""

    data: str
    """Location of the data."""
    settings: Settings
    job_state: JobState
    previous_run: JobRun | None
    has_changed_settings: bool
    """Whether the settings differ from those of `previous_run`."""
    expected_row_count: int
    """Typical row count of recent runs; 0 to accept any row count."""


@dataclass(frozen=True)
class JobOutput:
    """The output of a worker."""

    analysis: Analysis
    row_count: int
    minhash: list[int]
    alerts: list[str]
    date_range_text: str | None
    card_html: str
    """The job's fragment of the index page."""


def run_task(task: JobTask, pool: Executor) -> tuple[JobOutput, FileContents]:
    """Analyse and render `task` on `pool`, and return its output and the run's files."""
    render_options = replace(
        RenderOptions.from_settings(task.settings.report), parent_page_url=_INDEX_PAGE_URL
    )
    output = pool.submit(_compute_output, task, render_options).result()
    report_files = render_all_reports(output.analysis, render_options, pool)
    return output, {**report_files, CARD_FILENAME: output.card_html.encode()}


def analyse_task(task: JobTask) -> tuple[PreparedData, Analysis, list[int]]:
    """Load and analyse the task's data, and return it with its analysis and MinHash sketch."""
    sources = DataSources.from_inputs(task.data, task.settings.input)
    loaded = load_data(sources, task.settings, task.job_state.deployed_analysis)
    prepared = prepare_groups(loaded, task.job_state)
    fingerprints = compute_row_fingerprints(prepared)
    is_same_log = contains_run_rows(fingerprints, task.previous_run)
    _check_row_count(task, sources.name, prepared.row_count, is_same_log=is_same_log)
    # Without a date column, the repeated rows cannot be separated from the new ones.
    if is_same_log and not task.settings.monitoring.date and any(task.job_state.periods.values()):
        prepared = prepare_groups(loaded, mark_last_period_superseded(task.job_state))
    return prepared, run_analysis(prepared, parallel=False), compute_minhash(fingerprints)


def _check_row_count(task: JobTask, source_name: str, row_count: int, *, is_same_log: bool) -> None:
    """Raise an InputError if the data has so few rows that it is probably truncated."""
    if not task.expected_row_count:
        return
    if is_same_log and task.previous_run:
        expected_row_count = task.previous_run.rows
        min_fraction = _MIN_SAME_LOG_ROW_FRACTION
    else:
        expected_row_count = task.expected_row_count
        min_fraction = _MIN_NEW_DATA_ROW_FRACTION
    if row_count < min_fraction * expected_row_count:
        raise InputError(
            f"{quote_path(source_name)} has {row_count:,} rows, but earlier runs had "
            f"{expected_row_count:,}, so it may be incomplete. "
            f"If it is complete, run once with {format_flag('force')}."
        )


def _compute_output(task: JobTask, render_options: RenderOptions) -> JobOutput:
    """Analyse and cross-check `task`, and render its fragment of the index page."""
    with start_optional_r_process(task.settings.r) as r_process:
        prepared, analysis, minhash = analyse_task(task)
        analysis = cross_check_analysis(prepared, analysis, r_process)
        analysis = replace(analysis, earlier=_build_previous_run_metrics(task))
    view = OverviewView(analysis)
    return JobOutput(
        analysis=analysis,
        row_count=prepared.row_count,
        minhash=minhash,
        alerts=format_alerts(view),
        date_range_text=view.date_range,
        card_html=render_card(view, render_options),
    )


def _build_previous_run_metrics(task: JobTask) -> list[PreviousRunMetrics]:
    if task.previous_run is None:
        return []
    run_date = task.previous_run.time.date().isoformat()
    return [
        PreviousRunMetrics(
            group=metrics.group,
            model=metrics.model,
            date=run_date,
            verdict=cast(Verdict, metrics.verdict),
            saving=metrics.saving,
            prevalence=metrics.prevalence,
            mean_probability=metrics.mean_probability,
            slope=metrics.slope,
            other_settings=task.has_changed_settings,
        )
        for metrics in task.previous_run.figures
    ]
