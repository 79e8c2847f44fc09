"""Plots in ROC space, with the contours of a threshold criterion and its optimum."""

from dataclasses import astuple

import numpy as np
from contourpy import ContourGenerator, contour_generator
from matplotlib.axes import Axes

from costcut.report.model_view import ModelReportView
from costcut.report.number_formats import format_compact, format_percent
from costcut.report.plot_style import (
    GRAY,
    MAX_AXIS_LABEL_LENGTH,
    ORANGE,
    TEXT_COLOR,
    add_legend_below,
    count_model_lines,
    format_short_label,
    get_model_line_style,
)
from costcut.schema.common_records import ConfusionCounts
from costcut.schema.metric_records import CutoffCurve
from costcut.stats.arrays import FloatArray
from costcut.stats.samples.cumulative_counts import ConfusionArrays, Criterion
from costcut.stats.thresholds import criteria

_TICKS = (0, 0.5, 1)
_GRID_COLUMN_COUNT = 50
_GRID_ROW_COUNT = 40
_CONTOUR_COUNT = 8
_CONTOUR_COLOR = "#e3d3c3"


def draw_isocurves(
    axes: Axes,
    view: ModelReportView,
    criterion: Criterion,
    optimum: ConfusionCounts,
    label: str = "",
) -> None:
    """Draw the ROC curve over the contours of `criterion`.

    The contour through `optimum` is emphasized, and has `label`. Only the first model on `axes`
    gets contours.
    """
    curve = view.result.curve
    if count_model_lines(axes) == 0:
        _draw_contours(axes, curve, criterion, optimum, label)
    axes.plot([0, 1], [0, 1], color=GRAY, ls=":", lw=0.9)
    fp_rates, tp_rates = _compute_roc_coordinates(curve)
    axes.plot(fp_rates, tp_rates, lw=1.5, **get_model_line_style(axes, view.result.model))
    axes.plot(
        *_locate_counts(optimum, curve),
        "D",
        color=ORANGE,
        markersize=8,
        markerfacecolor="none",
        clip_on=False,
        zorder=4,
    )
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="False positive rate", ylabel="Sensitivity")
    axes.set_xticks(_TICKS, map(format_percent, _TICKS))
    axes.set_yticks(_TICKS, map(format_percent, _TICKS))


def _compute_roc_coordinates(curve: CutoffCurve) -> tuple[FloatArray, FloatArray]:
    """Return the false-positive rate and the true-positive rate at each cutoff."""
    return np.divide(curve.fp, curve.fp[0]), np.divide(curve.tp, curve.tp[0])


def _locate_counts(counts: ConfusionCounts, curve: CutoffCurve) -> tuple[float, float]:
    """Return the false-positive rate and the true-positive rate of `counts`."""
    return counts.fp / curve.fp[0], counts.tp / curve.tp[0]


def _draw_contours(
    axes: Axes, curve: CutoffCurve, criterion: Criterion, optimum: ConfusionCounts, label: str
) -> None:
    event_count = curve.tp[0]
    non_event_count = curve.fp[0]
    generator = _build_contour_generator(criterion, event_count, non_event_count)
    levels = _select_contour_levels(criterion, event_count, non_event_count)
    optimum_arrays = ConfusionArrays(*(np.array(float(count)) for count in astuple(optimum)))
    optimum_level = float(optimum_arrays.evaluate_criterion(criterion))
    axes.plot(*_trace_contours(generator, levels), color=_CONTOUR_COLOR, lw=0.6)
    axes.plot(
        *_trace_contours(generator, [optimum_level]), color=ORANGE, lw=0.9, label=label or None
    )


def _build_contour_generator(
    criterion: Criterion, event_count: float, non_event_count: float
) -> ContourGenerator:
    # The grid is finer at low false-positive rates, where a rare event's contours are dense.
    fp_rate_axis = np.linspace(0, 1, _GRID_COLUMN_COUNT) ** 2
    tp_rate_axis = np.linspace(0, 1, _GRID_ROW_COUNT)
    fp_rates, tp_rates = np.meshgrid(fp_rate_axis, tp_rate_axis)
    counts = ConfusionArrays(
        tp=tp_rates * event_count,
        fp=fp_rates * non_event_count,
        fn=(1 - tp_rates) * event_count,
        tn=(1 - fp_rates) * non_event_count,
    )
    values = np.ma.masked_invalid(counts.evaluate_criterion(criterion))
    return contour_generator(fp_rates, tp_rates, values, line_type="ChunkCombinedNan")


def _select_contour_levels(
    criterion: Criterion, event_count: float, non_event_count: float
) -> list[float]:
    """Evaluate `criterion` where sensitivity equals specificity, to space the contours evenly."""
    rates = np.linspace(0.12, 0.94, _CONTOUR_COUNT)
    counts = ConfusionArrays(
        tp=rates * event_count,
        fp=(1 - rates) * non_event_count,
        fn=(1 - rates) * event_count,
        tn=rates * non_event_count,
    )
    levels: list[float] = np.unique(counts.evaluate_criterion(criterion)).tolist()
    return levels


def _trace_contours(generator: ContourGenerator, levels: list[float]) -> FloatArray:
    """Return the contours at `levels` as one line of shape (2, n), separated by NaN."""
    separator = np.full((1, 2), np.nan)
    segments: list[FloatArray] = [separator]
    for level in filter(np.isfinite, levels):
        points = generator.lines(level)[0][0]  # of the only chunk
        if points is not None:
            segments += [np.asarray(points), separator]
    return np.vstack(segments).T


def draw_roc_curve(axes: Axes, view: ModelReportView) -> None:
    """Draw the ROC curve with its convex hull, iso-cost lines and secondary axes of counts."""
    curve = view.result.curve
    is_first_model = count_model_lines(axes) == 0
    criterion = criteria.make_cost_criterion(view.break_even_slope, 1)
    draw_isocurves(axes, view, criterion, view.result.best_cut.counts, "Equal cost")
    fp_rates, tp_rates = _compute_roc_coordinates(curve)
    axes.plot(
        fp_rates[curve.hull],
        tp_rates[curve.hull],
        color=TEXT_COLOR,
        ls="--",
        lw=0.7,
        label="Convex hull",
    )
    axes.plot(
        *_locate_counts(view.at_stated_ratio.counts, curve),
        "o",
        color=TEXT_COLOR,
        label="The rule",
        clip_on=False,
        zorder=5,
    )
    add_legend_below(axes)
    if is_first_model:
        _draw_count_axes(axes, view)


def _draw_count_axes(axes: Axes, view: ModelReportView) -> None:
    """Label the top with false-positive counts, and the right with true-positive counts.

    The labels are plain text, since matplotlib's secondary axes are as slow as a whole figure.
    """
    curve = view.result.curve
    for rate in _TICKS:
        fp_text = format_compact(round(rate * curve.fp[0]))
        tp_text = format_compact(round(rate * curve.tp[0]))
        axes.text(rate, 1.015, fp_text, color=GRAY, ha="center", va="bottom")
        axes.text(1.02, rate, tp_text, color=GRAY, va="center")
    terms = view.terms
    fp_label = format_short_label(
        f"wasted {terms.actions}", "Wasted actions", MAX_AXIS_LABEL_LENGTH
    )
    tp_label = format_short_label(
        f"{terms.events} {terms.found}", "Events found", MAX_AXIS_LABEL_LENGTH
    )
    axes.text(0.5, 1.09, fp_label, ha="center")
    axes.text(1.19, 0.5, tp_label, rotation=-90, va="center")
    axes.spines[["top", "right"]].set_visible(True)


def draw_f_beta_panel(axes: Axes, view: ModelReportView) -> None:
    """Draw the contours of the F-beta score, or of F1 if no beta is set."""
    stated_beta = view.settings.thresholds.beta
    method = "max_f1" if stated_beta is None else "max_f_beta"
    beta = stated_beta or 1
    _draw_method_panel(axes, view, method, criteria.make_f_beta_criterion(beta), f"F{beta:g}")


def draw_corner_distance_panel(axes: Axes, view: ModelReportView) -> None:
    """Draw the contours of the weighted distance to the top left corner."""
    weight = view.settings.thresholds.corner_weight
    title = "Distance to corner" if weight == 1 else f"Distance to corner, w {weight:g}"
    criterion = criteria.make_top_left_criterion(weight)
    _draw_method_panel(axes, view, "closest_top_left", criterion, title)


def draw_mutual_information_panel(axes: Axes, view: ModelReportView) -> None:
    """Draw the contours of the mutual information between decision and outcome."""
    criterion = criteria.compute_mutual_information
    _draw_method_panel(axes, view, "max_mutual_information", criterion, "Mutual information")


def _draw_method_panel(
    axes: Axes, view: ModelReportView, method: str, criterion: Criterion, title: str
) -> None:
    draw_isocurves(axes, view, criterion, view.result.rules[method].counts)
    axes.set_title(title, loc="left", y=1.0)
