"""The arguments of R's compute_group_reference: the rows, and each rule as it will be applied.

Scores and cutoffs are oriented so that higher means riskier. Indices into R lists are 1-based.
"""

import math

import numpy as np

from costcut.config.cost_settings import CostSettings
from costcut.crosscheck.evaluation_inputs import (
    build_baseline_inputs,
    build_follow_up_inputs,
    build_pairing_inputs,
    build_subgroup_inputs,
)
from costcut.crosscheck.ratio_selection import (
    find_stability_boundaries,
    find_stable_range_indices,
    select_extra_ratio_indices,
)
from costcut.crosscheck.sample_inputs import RInputs, build_sample_inputs
from costcut.dataset.exclusions import Exclusions
from costcut.dataset.group_data import GroupData, ModelPredictions
from costcut.evaluation.resource_limits import evaluate_resource_limit
from costcut.monitoring.monitoring_data import MonitoringData
from costcut.schema.analysis import ModelResult
from costcut.stats.calibration.calibrator import Calibrator
from costcut.stats.comparison.model_evaluator import ModelEvaluator
from costcut.stats.thresholds.threshold_methods import ThresholdOptions


def build_group_inputs(
    group: GroupData,
    results: list[ModelResult],
    other_model_names: list[str],
    cost_settings: CostSettings,
    monitoring_by_model: dict[str, MonitoringData],
) -> RInputs:
    """Return R's inputs for a group. `other_model_names` ranks all but the best model by cost."""
    model_names = [result.model for result in results]
    best = next(result for result in results if result.model not in other_model_names)
    first_predictions = next(iter(group.predictions.values()))
    sample = first_predictions.sample
    models = [
        {
            **_build_model_inputs(
                group, result, cost_settings, monitoring_by_model.get(result.model)
            ),
            "pairing": None if result is best else build_pairing_inputs(group, best, result),
        }
        for result in results
    ]
    runner_up_index = model_names.index(other_model_names[0]) + 1 if other_model_names else None
    return {
        # R gets the weights before adjustment, and derives the adjusted ones itself.
        "sample": {
            **build_sample_inputs(sample),
            "weights": group.input_weights,
            "threshold": sample.threshold,
        },
        "exclusions": _build_exclusion_inputs(group.exclusions),
        "weighting_classes": _build_weighting_class_inputs(group, first_predictions),
        "prevalence": group.prevalence,
        "models": models,
        "best_index": model_names.index(best.model) + 1,
        "runner_up_index": runner_up_index,
        "threshold_options": _build_option_inputs(first_predictions.options.threshold_options),
    }


def _build_option_inputs(options: ThresholdOptions) -> RInputs:
    """Return every numeric option under its own name, so that a new one reaches R."""
    inputs: RInputs = {
        name: value
        for name, value in vars(options).items()
        if isinstance(value, int | float | None)
    }
    ratio_range = options.cost_ratio_range
    inputs["cost_ratio_range"] = np.array(ratio_range) if ratio_range else None
    return inputs


def _build_exclusion_inputs(exclusions: Exclusions) -> RInputs | None:
    row_count = len(exclusions.reason_codes)
    if row_count == 0:
        return None
    return {
        "reason_codes": exclusions.reason_codes,
        "labels": exclusions.labels,
        "frequencies": np.ones(row_count)
        if exclusions.frequencies is None
        else exclusions.frequencies,
    }


def _build_weighting_class_inputs(
    group: GroupData, predictions: ModelPredictions
) -> RInputs | None:
    if group.weighting_classes is None or predictions.unlabeled is None:
        return None
    return {
        "labeled_class_ids": group.weighting_classes.labeled_ids,
        "unlabeled_class_ids": group.weighting_classes.unlabeled_ids,
        "unlabeled_weights": predictions.unlabeled.row_weights,
    }


def _build_model_inputs(
    group: GroupData,
    result: ModelResult,
    cost_settings: CostSettings,
    monitoring: MonitoringData | None,
) -> RInputs:
    """Return one model's scores, rules and evaluation options."""
    predictions = group.predictions[result.model]
    sample = predictions.sample
    options = predictions.options
    # R needs per-row arrays that a result must not hold: the imputed sample, the baseline's
    # decisions and the rows that a budget selects. Refitting here spares the workers from returning
    # them, costs nothing without R, and skips the threshold tuning because the evaluator is lazy.
    evaluator = ModelEvaluator(sample, options)
    grid = evaluator.ratio_grid
    grid_indices = [grid.stated_index, *select_extra_ratio_indices(result)]
    stored_rule = result.rule.model_rule.with_direction(predictions.direction)
    return {
        "scores": sample.scores,
        "score_byte_count": sample.scores.itemsize,
        "direction": predictions.direction,
        "is_binned": sample.bin_edges is not None,
        "is_probability": options.is_probability,
        "is_supplied_probability": predictions.kind == "prob",
        "is_cross_fitted": options.is_cross_fitted,
        "is_in_sample": options.is_in_sample,
        "in_sample_scores": None
        if options.in_sample_predictions is None
        else options.in_sample_predictions.scores,
        "model_cost": options.model_cost,
        "has_model_cost": result.model_cost is not None,
        "fn_cost_multipliers": grid.fn_cost_multipliers[grid_indices],
        "ratio_thresholds": grid.thresholds[grid_indices],
        "stable_ratio_range": grid.values[find_stable_range_indices(result)],
        "stability_boundary_count": len(find_stability_boundaries(result)),
        "fitted_rule": _build_fitted_rule_inputs(evaluator, grid_indices),
        "stored_rule": {
            **_build_calibrator_inputs(stored_rule.calibrator),
            "cutoff": stored_rule.cutoff,
        },
        **_build_threshold_inputs(predictions, result),
        "has_selective_labels": options.missingness.has_selective_labels,
        "unlabeled": _build_unlabeled_inputs(predictions, result),
        "unlabeled_tail": _build_unlabeled_tail_inputs(evaluator),
        "imputed_scenario": _build_imputed_scenario_inputs(evaluator, grid_indices),
        "censoring_weights": sample.weights if predictions.censoring else None,
        "follow_up": build_follow_up_inputs(predictions),
        "resource_limit": _build_resource_limit_inputs(
            group, predictions, evaluator, cost_settings
        ),
        "baseline": build_baseline_inputs(group, result, evaluator, grid_indices, monitoring),
        "subgroup_partitions": build_subgroup_inputs(group, predictions),
    }


def _build_threshold_inputs(predictions: ModelPredictions, result: ModelResult) -> RInputs:
    """Return the thresholds and cutoffs that the report states."""

    def orient_cutoff(cutoff: float | None) -> float:
        return math.inf if cutoff is None else cutoff * predictions.direction

    least_regret = result.rules.get("least_regret")
    return {
        "threshold": predictions.sample.threshold,
        "printed_threshold": result.at_stated_ratio.printed_threshold,
        "curve_thresholds": np.array([row.threshold or 0.0 for row in result.by_ratio]),
        "common_threshold": result.row_costs.common_threshold if result.row_costs else None,
        "current_cutoff": predictions.options.threshold_options.current_cut,
        "default_cutoff": orient_cutoff(result.default_cutoff.threshold),
        "least_regret_cutoff": orient_cutoff(least_regret.printed) if least_regret else None,
    }


def _build_calibrator_inputs(calibrator: Calibrator) -> RInputs:
    return {
        "scale": calibrator.scale,
        "intercept": calibrator.intercept,
        "slope": calibrator.slope,
        "is_identified": calibrator.is_identified,
        "knots": np.array(calibrator.knots) if calibrator.knots else None,
        "knot_values": np.array(calibrator.knot_values) if calibrator.knots else None,
    }


def _build_fitted_rule_inputs(evaluator: ModelEvaluator, grid_indices: list[int]) -> RInputs:
    """Return the fitted calibrator, with its cutoffs and optimism at the ratios `grid_indices`."""
    path = evaluator.fitted_path
    tail = evaluator.unlabeled_tail

    steps = evaluator.calibration_fit.step_transform
    step_inputs = None
    if steps.cutoffs:
        step_inputs = {
            "slope": steps.slope,
            "cutoffs": np.array(steps.cutoffs),
            "step_sizes": np.array(steps.sizes),
        }

    references = evaluator.raw_comparison.reference_policies
    cost_only_cutoffs = None
    if references.cost_only_performance:
        cost_only_cutoffs = np.array(
            [references.get_cost_only_cutoff(index) for index in grid_indices]
        )

    return {
        **_build_calibrator_inputs(path.calibrator),
        "cutoffs": None if path.cutoffs is None else path.cutoffs[grid_indices],
        "optimism": path.optimism[grid_indices],
        "tail_boundary": None if tail is None else tail.boundary,
        "tail_fractions": np.array(evaluator.calibration_fit.tail_fractions),
        "step_transform": step_inputs,
        "cost_only_cutoffs": cost_only_cutoffs,
    }


def _build_imputed_scenario_inputs(
    evaluator: ModelEvaluator, grid_indices: list[int]
) -> RInputs | None:
    scenario = evaluator.imputed_scenario
    if scenario is None:
        return None
    return {
        "sample": {**build_sample_inputs(scenario.sample), "threshold": scenario.sample.threshold},
        "scores": scenario.sample.scores,
        "fitted_rule": _build_fitted_rule_inputs(scenario, grid_indices),
    }


def _build_unlabeled_tail_inputs(evaluator: ModelEvaluator) -> RInputs | None:
    tail = evaluator.unlabeled_tail
    return None if tail is None else {"is_low": tail.side == "low", "row_count": tail.row_count}


def _build_unlabeled_inputs(predictions: ModelPredictions, result: ModelResult) -> RInputs | None:
    """Return the rows without labels, and the reported boundary of their tail."""
    unlabeled = predictions.unlabeled
    if unlabeled is None:
        return None
    tail = result.left_out.unseen if result.left_out else None
    boundary = tail.edge if tail else None
    return {
        "scores": unlabeled.scores,
        "threshold": unlabeled.threshold,
        "frequencies": unlabeled.frequencies,
        "tail_boundary": None if boundary is None else boundary * predictions.direction,
    }


def _build_resource_limit_inputs(
    group: GroupData,
    predictions: ModelPredictions,
    evaluator: ModelEvaluator,
    cost_settings: CostSettings,
) -> RInputs | None:
    """Return the capacity, or the budget with the 0-based indices of the rows that it selects."""
    budget = cost_settings.budget
    if budget is None:
        return None if cost_settings.capacity is None else {"amount": cost_settings.capacity}
    _, selected_indices = evaluate_resource_limit(
        predictions.sample, evaluator.model_rule, budget, group.action_cost
    )
    return {
        "amount": budget,
        "action_costs": group.action_cost,
        "selected_indices": selected_indices if len(selected_indices) else None,
    }
