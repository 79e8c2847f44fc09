"""Conversion of a `ModelEvaluator` to the `Evaluation` record of result.json."""

import math

import numpy as np

from costcut.evaluation.cutoff_results import CutoffResultBuilder
from costcut.evaluation.metric_summaries import summarize_accuracy, summarize_calibration
from costcut.evaluation.ratio_results import RatioResultBuilder, build_performance
from costcut.schema.common_records import Interval, ValueRange
from costcut.schema.evaluation_records import Evaluation
from costcut.schema.metric_records import CutoffResult
from costcut.schema.policy_records import Recommendation
from costcut.schema.stored_rule import StoredCalibrator
from costcut.stats.arrays import BoolArray, FloatArray, divide_or_zero
from costcut.stats.comparison.baseline_comparison import (
    BaselineComparison,
    BaselinePolicy,
    compare_with_baseline,
)
from costcut.stats.comparison.cost_ratio_grid import NEAR_OPTIMAL_TOLERANCE, CostRatioGrid
from costcut.stats.comparison.model_evaluator import ModelEvaluator
from costcut.stats.comparison.verdict import FITTED_RULE_INDEX
from costcut.stats.metrics.auc import compute_auc_interval
lazy from costcut.evaluation.row_costs import summarize_row_costs

_MIN_COST_KEY = ""  # the name of no threshold method
_ZERO_COST_TOLERANCE = 1e-9  # relative to the cost of treat all


def build_evaluation(
    evaluator: ModelEvaluator,
    direction: int,
    baseline: BaselinePolicy | None,
    censored_net_benefits: FloatArray | None,
) -> Evaluation:
    """Evaluate the model at every cost ratio, with cutoffs in the user's score `direction`.

    `censored_net_benefits` is the decision curve if each threshold has its own censoring weights.
    """
    sample = evaluator.sample
    grid = evaluator.ratio_grid
    is_probability = evaluator.options.is_probability
    auc, auc_limits = compute_auc_interval(sample)

    cutoff_builder = CutoffResultBuilder(evaluator, direction)
    tuned_cutoffs = evaluator.tuner.tune_all_methods()
    tuned_cutoffs[_MIN_COST_KEY] = evaluator.tuner.tune_min_cost()
    method_results = cutoff_builder.build_results(tuned_cutoffs)
    min_cost_result = method_results.pop(_MIN_COST_KEY)

    excess_costs = _compute_excess_costs(evaluator)
    baseline_comparison = compare_with_baseline(evaluator, baseline) if baseline else None
    ratio_builder = RatioResultBuilder(
        evaluator,
        direction=direction,
        default_cutoff=_get_default_cutoff(method_results, direction),
        excess_costs=excess_costs,
        baseline_comparison=baseline_comparison,
        censored_net_benefits=censored_net_benefits,
    )
    ratio_results = [ratio_builder.build_result(index) for index in range(len(grid.values))]
    stated_result = ratio_results[grid.stated_index]
    stated_cutoff = stated_result.threshold if is_probability else stated_result.cut

    raw = build_performance(evaluator.raw_comparison, evaluator.raw_saving, grid.stated_index)
    recalibrated = None
    if is_probability:
        fitted = evaluator.comparisons[FITTED_RULE_INDEX]
        recalibrated = build_performance(fitted, fitted.saving, grid.stated_index)
    calibrator = evaluator.calibration_fit.calibrator.with_direction(direction)
    return Evaluation(
        n=sample.row_count,
        events=sample.event_count,
        clusters=None if sample.cluster_ids is None else int(sample.cluster_ids.max()) + 1,
        prevalence=sample.cumulative_counts.prevalence,
        threshold=stated_result.threshold,
        ratio=stated_result.ratio,
        verdict=stated_result.verdict,
        advice=Recommendation.from_ratio_result(stated_result),
        counts=raw.counts,
        cost=raw.cost,
        net_benefit=stated_result.net_benefit.estimate,
        auc=auc,
        auc_interval=Interval(auc, *auc_limits) if auc_limits else None,
        saving=raw.saving,
        recalibrated=recalibrated,
        holds=_find_stated_range(grid, _has_stated_recommendation(evaluator, baseline_comparison)),
        wins=_find_ratio_ranges(grid, evaluator.verdict_table.is_passing),
        window=_find_stated_range(grid, excess_costs < NEAR_OPTIMAL_TOLERANCE),
        best_cut=min_cost_result,
        rules=method_results,
        calibration=summarize_calibration(evaluator),
        link=StoredCalibrator.from_calibrator(calibrator),
        row_costs=summarize_row_costs(evaluator) if sample.has_row_costs else None,
        by_ratio=ratio_results,
        accuracy=summarize_accuracy(evaluator, stated_result),
        versus_baseline=stated_result.versus_baseline,
        curve=cutoff_builder.build_curve([min_cost_result.threshold, stated_cutoff]),
    )


def _get_default_cutoff(method_results: dict[str, CutoffResult], direction: int) -> float:
    """Return the current cutoff, or else that of a probability of 0.5, on the risk scores."""
    result = method_results.get("current") or method_results["fixed_half"]
    return math.inf if result.threshold is None else result.threshold * direction


def _compute_excess_costs(evaluator: ModelEvaluator) -> FloatArray:
    """Return the relative expected regret of assuming each ratio when the stated one is true."""
    sample = evaluator.sample
    costs = evaluator.expected_cost_model.cost_by_assumed_ratio
    if evaluator.calibration_fit.degenerate_count:
        # The fit excludes probabilities of exactly 0 and 1, whose errors no ratio changes.
        extreme_cutoffs = np.array([np.finfo(sample.scores.dtype).smallest_subnormal, 1])
        error_costs = sample.cost_weighted_counts.compute_confusion(extreme_cutoffs)
        fixed_cost = error_costs.fn[0] + error_costs.fp[1]
        costs = costs + fixed_cost / sample.cumulative_counts.total_weight

    min_cost = costs[evaluator.ratio_grid.stated_index]
    tolerance = _ZERO_COST_TOLERANCE * evaluator.raw_comparison.reference_policies.treat_all_cost[0]
    if min_cost < tolerance:  # the fit expects no errors
        return np.asarray(np.where(costs > tolerance, np.inf, 0))
    excess_costs: FloatArray = np.maximum(divide_or_zero(costs, min_cost) - 1, 0)
    return excess_costs


def _has_stated_recommendation(
    evaluator: ModelEvaluator, baseline_comparison: BaselineComparison | None
) -> BoolArray:
    """Mask the ratios at which the recommendation for the stated ratio holds.

    A passing rule must still pass, and any other verdict must be the same. With a baseline, the
    switch decision must also be the same, and it alone counts if the baseline is recommended.
    """
    table = evaluator.verdict_table
    stated_index = evaluator.ratio_grid.stated_index
    policies = baseline_comparison.policy if baseline_comparison else table.policy
    has_same_policy: BoolArray = policies == policies[stated_index]
    if table.is_passing[stated_index]:
        stated_rule_saving = evaluator.get_reported_comparison(stated_index).saving
        has_same_verdict = table.is_passing & (stated_rule_saving.low > 0)
    else:
        has_same_verdict = (table.verdict == table.verdict[stated_index]) & has_same_policy
    if baseline_comparison is None:
        return has_same_verdict

    decisions = baseline_comparison.decision
    has_same_decision: BoolArray = (decisions == decisions[stated_index]) & has_same_policy
    if policies[stated_index] == "baseline":
        return has_same_decision
    return has_same_verdict & has_same_decision


def _find_ratio_ranges(grid: CostRatioGrid, mask: BoolArray) -> list[ValueRange]:
    """Return the ranges of consecutive ratios in `mask`."""
    is_boundary = np.diff(mask, prepend=False, append=False)
    boundaries = np.flatnonzero(is_boundary).reshape(-1, 2)
    return [
        ValueRange(float(grid.values[start]), float(grid.values[stop - 1]))
        for start, stop in boundaries
    ]


def _find_stated_range(grid: CostRatioGrid, mask: BoolArray) -> ValueRange:
    """Return the range of consecutive ratios in `mask` that contains the stated ratio."""
    stated_ratio = grid.values[grid.stated_index]
    return next(
        ratio_range
        for ratio_range in _find_ratio_ranges(grid, mask)
        if ratio_range.low <= stated_ratio <= ratio_range.high
    )
