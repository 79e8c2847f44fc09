"""Plots that break a result down by resources used, by period and by location."""

from dataclasses import astuple
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from costcut.base.errors import InputError
from costcut.base.interface import format_option
from costcut.report.model_view import ModelReportView
from costcut.report.number_formats import format_compact
from costcut.report.overview import OverviewView
from costcut.report.plot_style import (
    GRAY,
    ROWS_PER_AXIS_UNIT,
    TEXT_COLOR,
    add_legend_below,
    configure_x_axis,
    configure_y_axis,
    format_short_label,
    get_model_line_style,
)
from costcut.report.scales import AxisScale, build_linear_scale

_ZERO_COUNT_COLOR = "#eef1f5"
_DARK_CELL_FRACTION = 0.6  # of the highest count; above it, a cell's label is white

type SpatialCountField = Literal["found", "missed", "wasted"]
"""The field of `SpatialSummary` with the true positives, false negatives or false positives."""


def draw_gain_curve(axes: Axes, view: ModelReportView) -> None:
    """Draw the cumulative gain against the capacity or budget used, best rows first."""
    limit = view.result.limit
    if limit is None:
        raise InputError(
            "The limit figure requires a resource limit, but the result has none. "
            f"Run the analysis with {format_option('capacity')} or {format_option('budget')}."
        )
    style = get_model_line_style(axes, "Expected gain")
    axes.plot(limit.curve_spent, limit.curve_expected, **style)
    axes.plot(limit.curve_spent, limit.curve_realised, color=GRAY, ls="--", lw=1, label="Gain seen")
    axes.plot(limit.spent, limit.expected_gain, "o", color=TEXT_COLOR, label=f"Your {limit.kind}")
    is_budget = limit.kind == "budget"
    x_label = "Budget" if is_budget else format_short_label(view.terms.actions, "Actions")
    upper_limit = 1.03 * axes.dataLim.xmax or 1
    configure_x_axis(axes, build_linear_scale(0, upper_limit, format_compact), x_label)
    configure_y_axis(axes, "Total gain")
    add_legend_below(axes)


def draw_saving_trend(axes: Axes, view: ModelReportView | OverviewView) -> None:
    """Draw each period's saving with its confidence interval, or else its forecast."""
    trend = view.trend
    if not trend.points:
        raise InputError(
            "The trend figure requires periods, but the result has none. "
            f"Run the analysis with {format_option('date', 'COLUMN')}."
        )
    saving_positions = []
    savings = []
    forecast_positions = []
    forecasts = []
    for index, point in enumerate(trend.points):
        if point.saving:
            saving_positions.append(trend.locate_point(index))
            savings.append(astuple(point.saving.scale_by(ROWS_PER_AXIS_UNIT)))
        else:
            forecast_positions.append(trend.locate_point(index))
            forecasts.append(ROWS_PER_AXIS_UNIT * (point.forecast or 0))

    # The explicit shape also covers an empty list.
    estimates, lows, highs = np.reshape(savings, (-1, 3)).T
    style = get_model_line_style(axes, "Saving, with range")
    axes.vlines(saving_positions, lows, highs, color=style["color"], alpha=0.35, lw=2)
    axes.plot(saving_positions, estimates, "o", markersize=3.5, **style)
    if forecasts:
        axes.plot(
            forecast_positions,
            forecasts,
            "o",
            markersize=3.5,
            color=GRAY,
            markerfacecolor="none",
            label="Forecast",
        )
    axes.axhline(0, color=GRAY, lw=0.7)
    configure_x_axis(axes, AxisScale(np.asarray, 0, 100, trend.labels), "")
    configure_y_axis(axes, "Saving per 1,000")
    add_legend_below(axes)


def draw_spatial_counts(
    axes: Axes, view: ModelReportView, field_name: SpatialCountField, color: str
) -> None:
    """Draw a heat map of one confusion count. Grid cells without rows stay blank."""
    grid = view.result.space
    if grid is None:
        raise InputError(
            "A map figure requires coordinates, but the result has none. "
            f"Run the analysis with {format_option('coords', 'X,Y')}."
        )
    has_rows = np.array(grid.rows) > 0
    # The grid is stored from north to south, and the y-axis points north.
    counts = np.where(has_rows, getattr(grid, field_name), np.nan)[::-1]
    max_count = max(np.nanmax(counts), 1)
    colormap = LinearSegmentedColormap.from_list(field_name, [_ZERO_COUNT_COLOR, color])
    axes.pcolormesh(counts, cmap=colormap, vmin=0, vmax=max_count, edgecolors="white", lw=0.6)
    for (row, column), count in np.ndenumerate(counts):
        if count > 0:
            axes.text(
                column + 0.5,
                row + 0.47,
                f"{count:.0f}" if count < 1000 else f"{count / 1000:.0f}k",
                color="white" if count > _DARK_CELL_FRACTION * max_count else TEXT_COLOR,
                ha="center",
                va="center",
                size=7.5,
            )
    axes.set(aspect="equal")
    axes.set_axis_off()
