"""The registry of the report's figures. To add one, write its function and an entry in FIGURES."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from costcut.report import breakdown_plots, cost_plots, data_tables, isocurves, score_plots
from costcut.report.model_view import ModelReportView
from costcut.report.overview import OverviewView
from costcut.report.plot_style import (
    BLUE,
    GRAY,
    ORANGE,
    ImageFormat,
    Margins,
    add_legend_below,
    render_figure,
)

# In inches.
_FIGURE_WIDTH = 4.05
_PANEL_SIZE = (2.3, 2.3)
_LEGEND_ROW_HEIGHT = 0.17

_OVERVIEW_FIXED_LEGEND_ENTRY_COUNT = 3  # treat-all, treat-none and the stated costs
_OVERVIEW_LEGEND_COLUMN_COUNT = 2


class FigureSpec(NamedTuple):
    """A figure's drawing function, the builder of its data table, and its layout in inches."""

    draw: Callable[[Axes, Any], None]
    table_builder: data_tables.TableBuilder | None = None
    size: tuple[float, float] = (_FIGURE_WIDTH, 2.9)
    margins: Margins = Margins(left=0.65, bottom=1.0, right=0.2, top=0.1)

    def render_image(
        self, view: ModelReportView | OverviewView, image_format: ImageFormat
    ) -> bytes:
        """Render the figure for `view`."""
        return render_figure(
            lambda axes: self.draw(axes, view), self.size, self.margins, image_format
        )


def _build_map_spec(field_name: breakdown_plots.SpatialCountField, color: str) -> FigureSpec:
    return FigureSpec(
        partial(breakdown_plots.draw_spatial_counts, field_name=field_name, color=color),
        data_tables.build_spatial_grid_table,
        size=_PANEL_SIZE,
        margins=Margins(left=0.12, bottom=0.02, right=0.12, top=0.02),
    )


def _build_isocurve_panel_spec(draw: Callable[[Axes, ModelReportView], None]) -> FigureSpec:
    return FigureSpec(
        draw,
        data_tables.build_cutoff_table,
        size=_PANEL_SIZE,
        margins=Margins(left=0.6, bottom=0.42, right=0.2, top=0.25),
    )


# The keys are public: templates and `Result.plot` use them, and they name the exported files.
FIGURES = {
    "scores": FigureSpec(
        score_plots.draw_score_histogram,
        data_tables.build_score_histogram_table,
        size=(_FIGURE_WIDTH, 2.3),
        margins=Margins(left=0.25, bottom=0.8, right=0.25, top=0.05),
    ),
    "cost_curve": FigureSpec(cost_plots.draw_cost_curve, data_tables.build_cutoff_table),
    "decision_curve": FigureSpec(
        cost_plots.draw_decision_curve,
        data_tables.build_ratio_table,
        size=(_FIGURE_WIDTH, 3.45),
        margins=Margins(left=0.65, bottom=1.15, right=0.2, top=0.38),
    ),
    "calibration": FigureSpec(
        score_plots.draw_calibration,
        data_tables.build_calibration_table,
        size=(_FIGURE_WIDTH, 4.0),
        margins=Margins(left=0.75, bottom=0.85, right=0.25, top=0.1),
    ),
    "wrong_ratio": FigureSpec(
        cost_plots.draw_ratio_sensitivity,
        data_tables.build_ratio_table,
        size=(_FIGURE_WIDTH, 2.5),
        margins=Margins(left=0.65, bottom=0.8, right=0.2, top=0.1),
    ),
    "trend": FigureSpec(
        breakdown_plots.draw_saving_trend,
        data_tables.build_period_table,
        size=(6.0, 2.4),
        margins=Margins(left=0.65, bottom=0.7, right=0.45, top=0.1),
    ),
    "limit": FigureSpec(breakdown_plots.draw_gain_curve, data_tables.build_gain_curve_table),
    "map_found": _build_map_spec("found", BLUE),
    "map_missed": _build_map_spec("missed", ORANGE),
    "map_wasted": _build_map_spec("wasted", GRAY),
    "roc": FigureSpec(
        isocurves.draw_roc_curve,
        data_tables.build_cutoff_table,
        size=(_FIGURE_WIDTH, 3.95),
        margins=Margins(left=0.65, bottom=0.85, right=0.7, top=0.4),
    ),
    "f_beta": _build_isocurve_panel_spec(isocurves.draw_f_beta_panel),
    "corner": _build_isocurve_panel_spec(isocurves.draw_corner_distance_panel),
    "information": _build_isocurve_panel_spec(isocurves.draw_mutual_information_panel),
}


def render_overview_decision_curve(overview: OverviewView, image_format: ImageFormat) -> bytes:
    """Render the decision curves of several models in one figure, sized to fit its legend."""

    def draw_curves(axes: Axes) -> None:
        cost_plots.draw_net_benefit_curves(axes, overview.entries[0].view, overview.curves)
        add_legend_below(axes, _OVERVIEW_LEGEND_COLUMN_COUNT)

    legend_entry_count = len(overview.curves) + _OVERVIEW_FIXED_LEGEND_ENTRY_COUNT
    if overview.settings.input.baseline or overview.settings.cost.cost_ratio_range:
        legend_entry_count += 1
    legend_row_count = math.ceil(legend_entry_count / _OVERVIEW_LEGEND_COLUMN_COUNT)
    bottom_margin = 0.48 + _LEGEND_ROW_HEIGHT * legend_row_count
    size = (_FIGURE_WIDTH, 1.95 + bottom_margin)
    margins = Margins(left=0.65, bottom=bottom_margin, right=0.2, top=0.38)
    return render_figure(draw_curves, size, margins, image_format)
