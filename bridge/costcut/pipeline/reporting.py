"""The whole pipeline behind `costcut report`, and its render stage.

The imports are lazy, so that R and the worker processes start before numpy is loaded.
"""

from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple

from costcut.base.output import FileContents
from costcut.base.workers import open_process_pool, progress_logger
from costcut.config.report_settings import ReportSettings
from costcut.config.settings import Settings
from costcut.pipeline.cross_checking import (
    SkippedCrossCheck,
    plan_cross_check,
    start_optional_r_process,
)
lazy from costcut.dataset.sources import DataInput
lazy from costcut.pipeline.analysis import run_analysis
lazy from costcut.pipeline.preparation import prepare_data
lazy from costcut.report.html import load_report_templates, render_model_pages
lazy from costcut.report.pdf import load_weasyprint
lazy from costcut.report.rendering import build_report_files, render_all_reports
lazy from costcut.report.templating import RenderOptions
lazy from costcut.report.text_summary import format_summary
lazy from costcut.schema.analysis import Analysis

_MIN_PARALLEL_REPORT_COUNT = 3

# A named tuple evaluates its annotations, which would resolve the lazy import. An alias stays lazy.
type _LazyAnalysis = Analysis


class Report(NamedTuple):
    """A cross-checked analysis, rendered."""

    analysis: _LazyAnalysis
    files: FileContents
    summary_text: str


def run_report_pipeline(
    data: DataInput, settings: Settings, read_executor: Executor | None = None
) -> Report:
    """Run every stage on `data`. A large table's partitions are read on `read_executor`."""
    has_several_reports = settings.design.by or len(settings.input.models) > 1
    # On an error R is stopped before its thread is joined, which unblocks that thread.
    with (
        ThreadPoolExecutor(1) as r_thread,
        start_optional_r_process(settings.r) as r_process,
        open_process_pool(None if has_several_reports else 1) as pool,
    ):
        pool.submit(load_rendering_libraries, settings.report)
        render_options = RenderOptions.from_settings(settings.report)
        prepared = prepare_data(data, settings, read_executor)
        analysis = run_analysis(prepared, pool)
        cross_check = plan_cross_check(prepared, analysis, r_process)

        if not analysis.is_single:
            analysis = cross_check.apply_to(analysis)
            files = render_all_reports(analysis, render_options, pool)
            return Report(analysis, files, format_summary(analysis))

        progress_logger.info("Rendering")
        if isinstance(cross_check, SkippedCrossCheck):
            return _render_single_report(cross_check.apply_to(analysis), render_options, pool)
        # Render speculatively while R runs, and render again if R does not agree.
        assumed_analysis = cross_check.assume_agreement(analysis)
        cross_check.r_process.lower_priority()
        checked_future = r_thread.submit(cross_check.apply_to, analysis)
        report = _render_single_report(assumed_analysis, render_options, pool)
        checked_analysis = checked_future.result()
        if checked_analysis != assumed_analysis:
            report = _render_single_report(checked_analysis, render_options, pool)
        return report


def render_reports(analysis: Analysis, render_options: RenderOptions) -> FileContents:
    """Render a finished analysis, on every core if it has several reports."""
    if len(analysis.results) < _MIN_PARALLEL_REPORT_COUNT:
        return render_all_reports(analysis, render_options, None)
    with open_process_pool() as pool:
        return render_all_reports(analysis, render_options, pool)


def load_rendering_libraries(report_settings: ReportSettings, *, include_pdf: bool = False) -> None:
    """Import what rendering needs, in a worker that would otherwise wait for the analysis."""
    load_report_templates(RenderOptions.from_settings(report_settings))
    if include_pdf and "pdf" in report_settings.formats:
        load_weasyprint()


def _render_single_report(
    analysis: Analysis, render_options: RenderOptions, pool: Executor
) -> Report:
    """Render the pages on `pool` while this process imports the PDF library."""
    pages_future = pool.submit(render_model_pages, analysis, render_options)
    summary_future = pool.submit(format_summary, analysis)
    if "pdf" in render_options.formats:
        load_weasyprint()
    files = build_report_files(analysis, render_options, pages_future.result())
    return Report(analysis, files, summary_future.result())
