"""The "figures" format: each figure as SVG and PNG with its data, and each table, as CSV."""

from costcut.io.writers import serialize_records_to_csv
from costcut.report import data_tables
from costcut.report.figures import FIGURES, render_overview_decision_curve
from costcut.report.model_view import ModelReportView
from costcut.report.overview import OverviewView
from costcut.report.plot_style import ImageFormat
from costcut.schema.analysis import Analysis

_OUTPUT_DIRECTORY = "figures"
_IMAGE_FORMATS: tuple[ImageFormat, ...] = ("svg", "png")


def export_figures(analysis: Analysis) -> dict[str, bytes]:
    """Return the content of each figure and table, by path relative to the report."""
    views = [ModelReportView(analysis, result) for result in analysis.results]
    if views[0].is_pending:
        # Without new outcomes, the other files would repeat those of the deployed report.
        periods = data_tables.build_long_table(data_tables.build_period_table, views)
        return {f"{_OUTPUT_DIRECTORY}/periods.csv": serialize_records_to_csv(periods)}

    if analysis.is_single:
        files = _export_model_figures(views[0])
    else:
        files = _export_overview_figure(OverviewView(analysis))
    for name, build_table in data_tables.TABLE_BUILDERS.items():
        if records := data_tables.build_long_table(build_table, views):
            files[f"{name}.csv"] = serialize_records_to_csv(records)
    return {f"{_OUTPUT_DIRECTORY}/{name}": content for name, content in files.items()}


def _export_model_figures(view: ModelReportView) -> dict[str, bytes]:
    """Return the images and the data of each figure whose table is not empty."""
    files = {}
    for name, spec in FIGURES.items():
        records = spec.table_builder(view) if spec.table_builder else []
        if not records:
            continue
        for image_format in _IMAGE_FORMATS:
            files[f"{name}.{image_format}"] = spec.render_image(view, image_format)
        files[f"{name}.csv"] = serialize_records_to_csv(records)
    return files


def _export_overview_figure(overview: OverviewView) -> dict[str, bytes]:
    """Return the images and the data of the pooled decision curves, if there are any."""
    if not overview.curves:
        return {}
    images = {
        f"decision_curve.{image_format}": render_overview_decision_curve(overview, image_format)
        for image_format in _IMAGE_FORMATS
    }
    records = data_tables.build_net_benefit_table(overview.curves)
    return images | {"decision_curve.csv": serialize_records_to_csv(records)}
