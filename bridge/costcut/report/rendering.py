"""Rendering of all files of a report. It needs the analysis, but not the data."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from costcut.base.output import FileContents
from costcut.base.workers import map_with_progress
from costcut.report.docx import convert_to_docx
from costcut.report.html import render_model_pages, render_overview_pages
from costcut.report.overview import get_report_directories
from costcut.report.pdf import convert_to_pdf
from costcut.report.templating import RenderOptions
from costcut.schema.analysis import Analysis
lazy from costcut.report.figure_export import export_figures

# A Dask worker may run several threads, and neither matplotlib's style nor Pango is thread-safe.
_RENDER_LOCK = threading.Lock()


class _RenderTask(NamedTuple):
    """The input of one report, as it is sent to a worker."""

    analysis: Analysis
    options: RenderOptions


def convert_pages_to_files(pages: dict[str, str], paper: str) -> dict[str, bytes]:
    """Convert each format's HTML in `pages`, and return the contents by file name."""
    converters: dict[str, Callable[[str], bytes]] = {
        "html": str.encode,
        "pdf": convert_to_pdf,
        "docx": partial(convert_to_docx, paper=paper),
    }
    return {
        f"report.{output_format}": converters[output_format](html)
        for output_format, html in pages.items()
    }


def build_report_files(
    analysis: Analysis, options: RenderOptions, pages: dict[str, str]
) -> FileContents:
    """Return one report's files: its converted `pages`, the result and any exported figures."""
    files = convert_pages_to_files(pages, analysis.parsed_settings.report.paper)
    files["result.json"] = analysis.to_json()
    if "figures" in options.formats:
        files |= export_figures(analysis)
    return files


def render_all_reports(
    analysis: Analysis, options: RenderOptions, pool: Executor | None
) -> FileContents:
    """Render a report on each result, and an overview if there are several models or groups."""
    tasks_by_prefix = {"": _RenderTask(analysis, options)}
    if not analysis.is_single:
        directories = get_report_directories(analysis)
        for directory, result in zip(directories, analysis.results, strict=True):
            depth = 1 + directory.count("/")
            result_options = replace(options, parent_page_url="../" * depth + "report.html")
            task = _RenderTask(analysis.select_result(result), result_options)
            tasks_by_prefix[f"{directory}/"] = task
    tasks = list(tasks_by_prefix.values())
    reports = map_with_progress(_render_report, tasks, "Rendered report", pool)
    return {
        prefix + filename: content
        for prefix, files in zip(tasks_by_prefix, reports, strict=True)
        for filename, content in files.items()
    }


def _render_report(task: _RenderTask) -> FileContents:
    analysis, options = task
    render_pages = render_model_pages if analysis.is_single else render_overview_pages
    with _RENDER_LOCK:
        return build_report_files(analysis, options, render_pages(analysis, options))
