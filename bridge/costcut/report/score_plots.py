"""Plots of the distribution and calibration of a model's scores."""

from dataclasses import astuple

import numpy as np
from matplotlib.axes import Axes

from costcut.report.model_view import ModelReportView
from costcut.report.number_formats import format_percent
from costcut.report.plot_style import (
    BAND_ALPHA,
    GRAY,
    MAX_AXIS_LABEL_LENGTH,
    TEXT_COLOR,
    add_legend_below,
    configure_x_axis,
    configure_y_axis,
    format_short_label,
    get_model_line_style,
)
from costcut.report.scales import build_linear_scale

_PROBABILITY_LABEL = "The model’s chance"
# In the order of `ScoreHistogram.bars`. A legend omits an empty label.
_CONFUSION_LABELS = "Events found", "Events missed", "Wasted actions", "Rightly skipped"
_CLASS_LABELS = "With the event", "", "Without", ""


def format_score_label(view: ModelReportView) -> str:
    """Return the label of an axis of scores or probabilities."""
    if view.is_score:
        return format_short_label(view.result.model, "The score", MAX_AXIS_LABEL_LENGTH)
    return _PROBABILITY_LABEL


def draw_score_histogram(axes: Axes, view: ModelReportView) -> None:
    """Draw the histogram of events upwards and that of non-events downwards, with the cutoff."""
    histogram = view.build_histogram(view.at_stated_ratio)
    has_cutoff = histogram.predicted_positive is not None
    labels = _CONFUSION_LABELS if has_cutoff else _CLASS_LABELS
    for (color, heights), label in zip(histogram.bars, labels, strict=True):
        axes.stairs(heights, histogram.edges, fill=True, color=color, label=label)
    if has_cutoff:
        axes.axvline(histogram.cutoff, color=TEXT_COLOR, lw=1)
    configure_x_axis(axes, histogram.scale, format_score_label(view))
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    add_legend_below(axes)


def draw_calibration(axes: Axes, view: ModelReportView) -> None:
    """Draw the observed event rate against the predicted probability, binned and smoothed."""
    calibration = view.result.calibration
    style = get_model_line_style(axes, view.result.model)
    if calibration.smooth:
        curve_points = [astuple(point) for point in calibration.smooth]
        probabilities, event_rates, low, high = np.array(curve_points).T
        color = style["color"]
        axes.fill_between(probabilities, low, high, color=color, alpha=BAND_ALPHA, lw=0)
        axes.plot(probabilities, event_rates, color=color, lw=1.3, label="Smooth fit, with band")
    bin_points = [(item.predicted, item.observed) for item in calibration.bins]
    predicted, observed = np.array(bin_points).T
    axes.plot(predicted, observed, "o", markersize=5, clip_on=False, **style)

    upper_limit = min(1.0, 1.05 * max(*axes.dataLim.max, 1e-6))
    axes.axline((0, 0), slope=1, color=GRAY, ls=":", lw=1, label="Perfect")
    x_label = "Chance fitted to the score" if view.is_score else _PROBABILITY_LABEL
    configure_x_axis(axes, build_linear_scale(0, upper_limit, format_percent), x_label)
    configure_y_axis(axes, "Share with the event", format_percent)
    axes.set(ylim=(0, upper_limit), box_aspect=1)
    add_legend_below(axes)
