"""The plots of the study's report."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from costcut.report.plot_style import BLUE, GRAY, LIGHT_BLUE, ORANGE, TEXT_COLOR, add_legend_below
from costcut.stats.calibration.calibrator import Calibrator
from costcut.stats.calibration.reliability import compute_reliability_bins
from costcut.tutorial.replication import (
    ASSUMED_COST_RATIOS,
    NET_BENEFIT_THRESHOLDS,
    REPORTED_ASSUMED_RATIOS,
    STUDY_COST_RATIOS,
    THRESHOLD_RANGE,
    TRUE_COST_RATIOS,
    PublishedStudy,
)
from costcut.tutorial.sites import CUTOFF_GRID, SitePredictions

# A cost curve shows the cutoffs within this factor of the closed-form threshold.
_CUTOFF_RANGE_FACTOR = 4
_MAX_PLOTTED_CUTOFF = 0.9
_RELIABILITY_BIN_COUNT = 20


class StudyPlot(NamedTuple):
    """A plot's drawing function and size."""

    draw: Callable[[Axes], None]
    size_inches: tuple[float, float]


def format_cost_plot_name(cost_ratio: int) -> str:
    """Return the name of the cost curve for `cost_ratio`."""
    return f"cost {cost_ratio}"


def build_study_plots(study: PublishedStudy) -> dict[str, StudyPlot]:
    """Return the plots by the names that study.html uses."""
    plots = {
        format_cost_plot_name(ratio): StudyPlot(partial(_plot_cost_curve, study, ratio), (2.3, 2.1))
        for ratio in STUDY_COST_RATIOS
    }
    plot_main = partial(_plot_decision_curve, study.main_sites, "at home")
    plot_transfer = partial(_plot_decision_curve, study.transfer_sites, "after transfer")
    return plots | {
        "home": StudyPlot(plot_main, (3.4, 2.3)),
        "away": StudyPlot(plot_transfer, (3.4, 2.3)),
        "reliability": StudyPlot(partial(_plot_reliability, study), (4.05, 2.7)),
        "wrong_ratio": StudyPlot(partial(_plot_excess_cost, study), (4.05, 2.5)),
    }


def _plot_cost_curve(study: PublishedStudy, cost_ratio: int, axes: Axes) -> None:
    threshold = study.metrics[f"ratio_{cost_ratio}.formula_cut"]
    best_cutoff = study.metrics[f"ratio_{cost_ratio}.best_cut"]
    best_cost = study.metrics[f"ratio_{cost_ratio}.best_cost"]
    min_cutoff = threshold / _CUTOFF_RANGE_FACTOR
    max_cutoff = min(_CUTOFF_RANGE_FACTOR * threshold, _MAX_PLOTTED_CUTOFF)
    cutoffs = CUTOFF_GRID[(min_cutoff <= CUTOFF_GRID) & (max_cutoff >= CUTOFF_GRID)]
    axes.plot(cutoffs, study.main_sites.compute_cost(cost_ratio, cutoffs), color=BLUE)
    axes.axvline(threshold, color=TEXT_COLOR, ls="--", lw=0.8, label="Formula")
    axes.plot(best_cutoff, best_cost, "D", color=ORANGE, ms=5, label="Minimum")
    axes.set(xlabel=f"Cut, at ratio {cost_ratio}", ylabel="Cost per site")
    axes.locator_params(nbins=4)
    add_legend_below(axes)


def _plot_decision_curve(sites: SitePredictions, region_label: str, axes: Axes) -> None:
    model_benefit = sites.counts.compute_net_benefit(NET_BENEFIT_THRESHOLDS)
    treat_all_benefit = sites.counts.compute_treat_all_net_benefit(NET_BENEFIT_THRESHOLDS)
    axes.axvspan(*THRESHOLD_RANGE, color=LIGHT_BLUE, lw=0)
    axes.plot(NET_BENEFIT_THRESHOLDS, model_benefit, color=BLUE, label="Model")
    axes.plot(NET_BENEFIT_THRESHOLDS, treat_all_benefit, color=ORANGE, ls="--", lw=1, label="All")
    axes.axhline(0, color=GRAY, ls=":", lw=1, label="None")
    axes.set(xlabel=f"Threshold, {region_label}", ylabel="Net benefit", ylim=(-0.05, 0.58))
    add_legend_below(axes, 3)


def _plot_reliability(study: PublishedStudy, axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color=GRAY, ls=":", lw=1)
    styles = [(BLUE, "o"), (ORANGE, "s"), (TEXT_COLOR, "x")]
    variants = study.calibration_variants.items()
    for (name, sites), (color, marker) in zip(variants, styles, strict=True):
        predicted, observed, _ = compute_reliability_bins(
            sites.counts, Calibrator(), _RELIABILITY_BIN_COUNT
        )
        label = name.capitalize()
        axes.plot(predicted, observed, color=color, marker=marker, ms=3.5, lw=0.8, label=label)
    axes.set(xlabel="Predicted chance", ylabel="Share occupied")
    add_legend_below(axes, 3)


def _plot_excess_cost(study: PublishedStudy, axes: Axes) -> None:
    log_ratios = np.log(ASSUMED_COST_RATIOS)
    styles = [(BLUE, "-"), (ORANGE, "-.")]
    for true_ratio, (color, line_style) in zip(TRUE_COST_RATIOS, styles, strict=True):
        excess_percent = 100 * study.compute_excess_cost(true_ratio)
        label = f"True ratio {true_ratio}"
        axes.plot(log_ratios, excess_percent, color=color, ls=line_style, label=label)
    axes.axhline(5, color=GRAY, ls="--", lw=1, label="5%")
    axes.set_xticks(np.log(REPORTED_ASSUMED_RATIOS), map(str, REPORTED_ASSUMED_RATIOS))
    axes.set(xlabel="Assumed ratio", ylabel="Extra cost, %", ylim=(0, 80))
    add_legend_below(axes, 3)
