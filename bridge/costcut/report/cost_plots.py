"""Plots of cost and net benefit against the cutoff and the cost ratio."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from costcut.report.model_view import ModelReportView
from costcut.report.net_benefit import NetBenefitCurve
from costcut.report.number_formats import format_compact, format_percent
from costcut.report.plot_style import (
    BAND_ALPHA,
    GRAY,
    ORANGE,
    ROWS_PER_AXIS_UNIT,
    TEXT_COLOR,
    add_legend_below,
    configure_x_axis,
    configure_y_axis,
    format_short_label,
    get_model_line_style,
    get_next_model_color,
)
from costcut.report.scales import AxisScale, build_linear_scale, build_log_scale, build_score_scale
from costcut.report.score_plots import format_score_label
from costcut.stats.arrays import FloatArray

_Y_LIMIT_FACTOR = 1.06
_NEGATIVE_AXIS_FRACTION = 0.08
_MAX_PLOTTED_EXCESS_COST = 0.6
_TOLERATED_EXCESS_COST = 0.05
_MAX_THREE_COLUMN_NAME_LENGTH = 9


def draw_cost_curve(axes: Axes, view: ModelReportView) -> None:
    """Draw the cost at every cutoff, and the costs of treating all and treating none."""
    result = view.result
    ratio_result = view.at_stated_ratio
    stated_cutoff = ratio_result.cut if view.is_score else result.threshold
    stated_cost = ratio_result.cost if view.is_score else result.cost
    best_cutoff = result.best_cut.threshold
    marked_cutoffs = [cutoff for cutoff in (stated_cutoff, best_cutoff) if cutoff is not None]
    scale = build_score_scale(result, marked_cutoffs)

    _draw_cost_lines(axes, view, scale)
    if stated_cutoff is not None:
        axes.plot(
            scale.locate_value(stated_cutoff),
            ROWS_PER_AXIS_UNIT * stated_cost,
            "o",
            color=TEXT_COLOR,
            label="Cut from the costs",
            zorder=4,
        )
    if best_cutoff is not None:
        axes.plot(
            np.clip(scale.locate_value(best_cutoff), scale.low, scale.high),
            ROWS_PER_AXIS_UNIT * result.best_cut.cost,
            "D",
            label="Best in hindsight",
            color=ORANGE,
            markersize=8.5,
            markerfacecolor="none",
            clip_on=False,
        )
    axes.set_ylim(0, _Y_LIMIT_FACTOR * axes.dataLim.ymax)
    configure_x_axis(axes, scale, "Cut on " + format_score_label(view).replace("The ", "the ", 1))
    configure_y_axis(axes, "Cost per 1,000")
    add_legend_below(axes)


def _draw_cost_lines(axes: Axes, view: ModelReportView, scale: AxisScale) -> None:
    """Draw the model's step function, and a horizontal line for each reference policy."""
    result = view.result
    ratio_result = view.at_stated_ratio
    limits = (scale.high, scale.low) if result.rule.lower_is_riskier else (scale.low, scale.high)
    cutoffs = np.array(result.curve.cut[:-1], float)
    cutoff_positions = np.clip(scale.transform(cutoffs), scale.low, scale.high)
    positions = np.concatenate([limits[:1], cutoff_positions, limits[1:]])
    costs = ROWS_PER_AXIS_UNIT * np.array([result.curve.cost[0], *result.curve.cost])
    # Higher costs are omitted, since they would flatten the curve near its minimum.
    reference_cost = min(ratio_result.cost_all, ratio_result.cost_none)
    max_cost = ROWS_PER_AXIS_UNIT * max(2.5 * reference_cost, 1.3 * result.cost)
    visible_costs = np.where(costs <= max_cost, costs, np.nan)
    style = get_model_line_style(axes, result.model)
    axes.plot(positions, visible_costs, drawstyle="steps-pre", **style)

    for label, cost_per_row, linestyle in (
        (_format_policy_label(view, "all"), ratio_result.cost_all, "--"),
        (_format_policy_label(view, "none"), ratio_result.cost_none, ":"),
    ):
        cost = ROWS_PER_AXIS_UNIT * cost_per_row
        if cost <= max_cost:
            axes.plot(limits, [cost, cost], color=GRAY, ls=linestyle, lw=1, label=label)


def draw_decision_curve(axes: Axes, view: ModelReportView) -> None:
    """Draw one model's net benefit at each threshold, with its confidence band."""
    curve = NetBenefitCurve.from_result(view.result)
    color = get_next_model_color(axes)
    positions = draw_net_benefit_curves(axes, view, [curve])
    lower_limit = min(axes.dataLim.ymin, -_NEGATIVE_AXIS_FRACTION * axes.dataLim.ymax)
    if curve.recalibrated is not None:
        values = ROWS_PER_AXIS_UNIT * curve.recalibrated
        visible_values = np.where(values >= lower_limit, values, np.nan)
        axes.plot(
            positions, visible_values, color=color, ls=(0, (2, 1)), lw=1.1, label="Adjusted cut"
        )
    band_low = np.maximum(ROWS_PER_AXIS_UNIT * curve.low, lower_limit)
    band_high = np.maximum(ROWS_PER_AXIS_UNIT * curve.high, lower_limit)
    axes.fill_between(positions, band_low, band_high, color=color, alpha=BAND_ALPHA, lw=0)
    add_legend_below(axes)


def draw_net_benefit_curves(
    axes: Axes, view: ModelReportView, curves: list[NetBenefitCurve]
) -> FloatArray:
    """Draw the models' `curves` and the reference policies, and return their x positions."""
    first_curve = curves[0]
    if view.result.row_costs:
        scale = _configure_ratio_axis(axes, view, first_curve.ratios)
    else:
        scale = _configure_threshold_axes(axes, first_curve.ratios)
    positions = scale.transform(first_curve.ratios)

    model_floor = _compute_model_floor(curves) if view.settings.cost.model_cost else -np.inf
    for curve in curves:
        style = get_model_line_style(axes, curve.model_name)
        axes.plot(positions, _truncate_curve(curve.estimate, model_floor), **style, zorder=3)
    _draw_reference_curves(axes, view, curves, positions, model_floor)

    if ratio_range := view.settings.cost.cost_ratio_range:
        start, end = map(scale.locate_value, ratio_range)
        axes.axvspan(start, end, color=ORANGE, alpha=0.14, lw=0, label="Stated range")
    if view.has_common_cost_ratio:
        _mark_stated_ratio(axes, view, scale)
    configure_y_axis(axes, "Net benefit per 1,000")
    return positions


def _compute_model_floor(curves: list[NetBenefitCurve]) -> float:
    """Return the lowest net benefit to plot, such that each curve's maximum remains visible.

    With a model cost, the net benefit is unbounded below as the threshold approaches 1.
    """
    model_maxima = [curve.estimate.max() for curve in curves]
    overall_maximum = max(curves[0].treat_all.max(), *model_maxima)
    return float(min(-0.5 * abs(overall_maximum), *model_maxima))


def _truncate_curve(net_benefits: FloatArray, floor: float) -> FloatArray:
    """Scale `net_benefits` to the axis unit, with NaN for those below `floor`."""
    return np.where(net_benefits >= floor, ROWS_PER_AXIS_UNIT * net_benefits, np.nan)


def _draw_reference_curves(
    axes: Axes,
    view: ModelReportView,
    curves: list[NetBenefitCurve],
    positions: FloatArray,
    model_floor: float,
) -> None:
    """Draw treat-all, the baseline and treat-none, each until it falls below the other curves."""
    treat_all = curves[0].treat_all
    baseline = curves[0].baseline
    model_minima = [curve.estimate.min() for curve in curves]
    overall_minimum = min(-_NEGATIVE_AXIS_FRACTION * treat_all.max(), *model_minima)
    floor = max(float(overall_minimum), model_floor)
    inputs = view.settings.input
    is_baseline_among_models = len(curves) > 1 and inputs.champion and inputs.current_cut is None

    label = _format_policy_label(view, "all")
    values = _truncate_curve(treat_all, floor)
    axes.plot(positions, values, color=GRAY, ls="--", lw=1.1, label=label)
    if baseline is not None and not is_baseline_among_models:
        values = _truncate_curve(baseline, floor)
        axes.plot(positions, values, color=TEXT_COLOR, ls="-.", lw=1.1, label="Today")
    axes.axhline(0, color=GRAY, ls=":", lw=1, label=_format_policy_label(view, "none"))


def draw_ratio_sensitivity(axes: Axes, view: ModelReportView) -> None:
    """Draw the excess cost, up to 60%, of assuming another ratio when the stated one is true."""
    result = view.result
    points = [(ratio_result.ratio, ratio_result.excess) for ratio_result in result.by_ratio]
    ratios, excess_costs = np.array(points, float).T
    stated_index = result.by_ratio.index(view.at_stated_ratio)
    low_excess_indices = np.flatnonzero(excess_costs <= _MAX_PLOTTED_EXCESS_COST)
    # Always include the neighbors of the stated ratio.
    first_index = max(min([*low_excess_indices, stated_index - 1]), 0)
    last_index = max([*low_excess_indices, stated_index + 1])
    visible = slice(first_index, last_index + 1)

    scale = _configure_ratio_axis(axes, view, ratios[visible])
    style = get_model_line_style(axes, result.model)
    if window := result.window:
        start = scale.locate_value(window.low)
        end = scale.locate_value(window.high)
        axes.axvspan(start, end, color=style["color"], alpha=0.12, lw=0)
    axes.plot(scale.transform(ratios[visible]), excess_costs[visible], **style)
    axes.axhline(_TOLERATED_EXCESS_COST, color=GRAY, ls="--", lw=1, label="5%")
    _mark_stated_ratio(axes, view, scale)
    axes.set_ylim(0, _Y_LIMIT_FACTOR * max(axes.dataLim.ymax, 0.1))
    configure_y_axis(axes, "Expected extra cost", format_percent)
    add_legend_below(axes, 3 if len(result.model) <= _MAX_THREE_COLUMN_NAME_LENGTH else 2)


def _format_policy_label(view: ModelReportView, policy: Literal["all", "none"]) -> str:
    return format_short_label(getattr(view.terms, policy), f"Act on {policy}")


def _mark_stated_ratio(axes: Axes, view: ModelReportView, scale: AxisScale) -> None:
    position = scale.locate_value(view.result.ratio)
    axes.axvline(position, color=TEXT_COLOR, lw=0.7, label="Stated costs")


def _configure_ratio_axis(axes: Axes, view: ModelReportView, ratios: FloatArray) -> AxisScale:
    """Give the x-axis a log scale of `ratios`, which multiply any per-row false-negative costs."""
    suffix = "×" if view.result.row_costs else ""
    label = "Factor on the cost of a miss" if view.result.row_costs else "Cost ratio assumed"
    scale = build_log_scale(ratios[0], ratios[-1], lambda ratio: format_compact(ratio) + suffix)
    configure_x_axis(axes, scale, label)
    return scale


def _configure_threshold_axes(axes: Axes, ratios: FloatArray) -> AxisScale:
    """Label the threshold probability below, as journals do, and the cost ratio above.

    The returned scale maps cost ratios to positions.
    """
    max_threshold = min(1.02 / (1 + ratios[0]), 1)
    scale = build_linear_scale(0, max_threshold, lambda threshold: format_percent(threshold, 3))
    configure_x_axis(axes, scale, "Threshold probability")
    if not axes.texts:  # another model may already have been drawn on these axes
        _draw_ratio_labels(axes, [threshold for threshold, _ in scale.ticks if 0 < threshold < 1])
    axes.spines["top"].set_visible(True)
    return scale._replace(transform=lambda ratio: 1 / (1 + ratio))


def _draw_ratio_labels(axes: Axes, thresholds: list[float]) -> None:
    transform = axes.get_xaxis_transform()
    for threshold in thresholds:
        label = format_compact((1 - threshold) / threshold, 2)
        axes.text(threshold, 1.01, label, ha="center", va="bottom", transform=transform, color=GRAY)
    axes.annotate(
        "Cost ratio",
        xy=(0.5, 1),
        xycoords="axes fraction",
        xytext=(0, 15),
        textcoords="offset points",
        ha="center",
    )
