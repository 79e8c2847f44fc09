"""The output files of a map: the action raster, an optional gain raster and a one-page report."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from costcut.base.errors import InputError, format_list, quote_text
from costcut.base.interface import format_option
from costcut.base.locations import list_raster_files
from costcut.base.output import (
    check_file_replaceable,
    check_no_input_overwrite,
    create_staging_directory,
    publish_files,
    read_manifest,
)
from costcut.config.settings import Settings
from costcut.report.model_view import ModelReportView
from costcut.report.rendering import convert_pages_to_files
from costcut.report.templating import RenderOptions, render_template
from costcut.report.text_summary import render_macro_text
from costcut.report.views.map import MapOutcome, MapPageView
from costcut.schema.analysis import Analysis
from costcut.scoring.maps.action_raster import RasterSummary, write_action_raster
from costcut.scoring.maps.map_image import draw_map_image

_RASTER_SUFFIXES = (".tif", ".tiff")
_REPORT_FORMATS = ("html", "pdf")
# GDAL would apply these files' statistics and overviews to a new raster of the same name.
_SIDECAR_SUFFIXES = (".aux.xml", ".ovr")


def write_map_outputs(
    analysis: Analysis,
    raster_paths: Sequence[str | Path],
    output_path: Path,
    settings: Settings,
    model: str | None = None,
    rule: str | None = None,
    search_directories: Sequence[Path] = (),
) -> tuple[RasterSummary, str, list[Path]]:
    """Apply a rule to rasters, and return the summary, its text and the paths written."""
    output_rasters = {"act": output_path}
    if settings.scoring.gain:
        output_rasters["gain"] = Path(settings.scoring.gain)
    _validate_outputs(output_rasters, settings)
    input_files = [file for path in raster_paths for file in list_raster_files(Path(path))]
    check_no_input_overwrite(output_rasters.values(), input_files)
    directory = output_path.parent
    report_names = {
        f"report.{extension}": f"{output_path.stem}.{extension}"
        for extension in settings.report.formats
    }
    for name in report_names.values():
        check_file_replaceable(directory / name, read_manifest(directory).get(name))

    with ExitStack() as stack:
        staged_rasters = {
            kind: stack.enter_context(create_staging_directory(path.parent)) / "new.tif"
            for kind, path in output_rasters.items()
        }
        summary = write_action_raster(
            analysis, raster_paths, staged_rasters, settings, model, rule, search_directories
        )
        page = _build_page_view(summary)
        paper = analysis.parsed_settings.report.paper
        options = RenderOptions.from_settings(settings.report)
        pages = render_template("map.html", options, page=page, paper=paper)
        reports = convert_pages_to_files(pages, paper)
        publish_files(directory, {report_names[name]: content for name, content in reports.items()})
        for kind, staged_path in staged_rasters.items():
            _replace_raster(staged_path, output_rasters[kind])

    text = render_macro_text("map_wording.html", "text_summary", page)
    report_paths = [directory / name for name in report_names.values()]
    return summary, text, [*output_rasters.values(), *report_paths]


def _validate_outputs(output_rasters: dict[str, Path], settings: Settings) -> None:
    for kind, path in output_rasters.items():
        if path.suffix.lower() not in _RASTER_SUFFIXES:
            option = format_option("out" if kind == "act" else "gain")
            raise InputError(
                f"With raster input, {option} must end in .tif; got {quote_text(path, 200)}. "
                "Name a GeoTIFF file."
            )
    unsupported = [name for name in settings.report.formats if name not in _REPORT_FORMATS]
    if unsupported:
        raise InputError(
            f"{format_option('format')} must be html or pdf for a map report; "
            f"got {format_list(unsupported)}. Remove the other formats."
        )
    gain_path = output_rasters.get("gain")
    if gain_path and gain_path.resolve() == output_rasters["act"].resolve():
        raise InputError(
            f"{format_option('gain')} and {format_option('out')} must differ; both are "
            f"{quote_text(gain_path, 200)}. Give the gain a file of its own."
        )


def _build_page_view(summary: RasterSummary) -> MapPageView:
    selected_rule = summary.selected_rule
    result = selected_rule.result
    outcome = MapOutcome(
        rule=selected_rule.effective_rule,
        is_recommended=selected_rule.is_recommended,
        files=summary.file_names,
        metrics=summary.metrics,
        ratio_range=summary.cost_ratios,
        binding_capacity=summary.capacity,
        notes=summary.notes,
        has_drift=any(note != selected_rule.explanation for note in summary.notes),
    )
    report = ModelReportView(summary.analysis.select_result(result), result)
    return MapPageView(report, outcome, draw_map_image(summary))


def _replace_raster(staged_path: Path, output_path: Path) -> None:
    staged_path.replace(output_path)
    for suffix in _SIDECAR_SUFFIXES:
        Path(f"{output_path}{suffix}").unlink(missing_ok=True)
