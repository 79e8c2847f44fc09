"""R's inputs for censoring, the baseline policy, subgroups and model comparisons."""

import numpy as np

from costcut.crosscheck.sample_inputs import RInputs
from costcut.dataset.group_data import GroupData, ModelPredictions
from costcut.evaluation.baseline_policy import build_baseline_policy
from costcut.evaluation.model_comparison import pair_model_decisions
from costcut.evaluation.subgroups import iter_subgroup_partitions
from costcut.monitoring.monitoring_data import MonitoringData
from costcut.schema.analysis import ModelResult
from costcut.stats.arrays import IntArray
from costcut.stats.comparison.model_evaluator import ModelEvaluator
from costcut.stats.samples.scored_sample import ScoredSample


def build_subgroup_inputs(group: GroupData, predictions: ModelPredictions) -> list[RInputs]:
    """Return the level codes and censoring weights of each subgroup column."""
    return [
        {
            "level_codes": partition.levels.codes,
            **_build_stratum_weight_inputs(partition.sample, partition.strata),
        }
        for partition in iter_subgroup_partitions(group, predictions)
    ]


def build_pairing_inputs(group: GroupData, best: ModelResult, candidate: ModelResult) -> RInputs:
    """Return the censoring weights with which `candidate` is compared with the best model."""
    paired = pair_model_decisions(group, best, candidate)
    return {
        "is_evaluable": paired.is_evaluable,
        **_build_stratum_weight_inputs(paired.sample, paired.strata),
    }


def _build_stratum_weight_inputs(sample: ScoredSample, strata: IntArray | None) -> RInputs:
    """Return censoring weights with their strata, so that R can check them before using them."""
    return {"weights": None if strata is None else sample.weights, "strata": strata}


def build_follow_up_inputs(predictions: ModelPredictions) -> RInputs | None:
    """Return the survival times and the censored rows, or None without censoring."""
    censoring = predictions.censoring
    if censoring is None or predictions.options.follow_up_samples is None:
        return None
    _, censored_sample = predictions.options.follow_up_samples
    censored_rows = {
        "scores": censored_sample.scores,
        "cost_fp": censored_sample.cost_fp,
        "cost_fn": censored_sample.cost_fn,
        "threshold": censored_sample.threshold,
    }
    return {
        "times": censoring.estimator.time,
        "weights": censoring.estimator.sample_weights,
        "labeled_count": censoring.estimator.labeled_count,
        "horizon": censoring.estimator.horizon,
        "strata": censoring.strata,
        "has_weights_per_threshold": not censoring.is_score_stratified,
        "censored_rows": censored_rows if len(censored_sample) else None,
    }


def build_baseline_inputs(
    group: GroupData,
    result: ModelResult,
    evaluator: ModelEvaluator,
    grid_indices: list[int],
    monitoring: MonitoringData | None,
) -> RInputs | None:
    """Return the baseline policy at the cost ratios `grid_indices`, or None if there is none."""
    policy = build_baseline_policy(group, result.model, evaluator, monitoring)
    comparison = result.at_stated_ratio.versus_baseline
    if policy is None or comparison is None:
        return None

    ratio_count = len(evaluator.ratio_grid.values)
    optimism = np.full(ratio_count, policy.optimism)
    cross_validation_bias = np.full(ratio_count, policy.cross_validation_bias)

    # R rebuilds the baseline's decisions from the model whose scores define it, if there is one.
    source_name = {"model": policy.name, "cut": result.model}.get(policy.kind)
    source_index = None
    source_cutoff = None
    if source_name is not None:
        source_index = list(group.predictions).index(source_name) + 1
        source_cutoff = group.predictions[source_name].options.threshold_options.current_cut

    return {
        "first_positive_indices": policy.first_positive_indices,
        "grid_indices": np.array(grid_indices),
        "model_cost": policy.model_cost,
        "previous_decision": policy.previous_decision,
        "is_monitored": policy.is_monitored,
        "has_drifted": policy.has_drifted,
        "is_evaluable": policy.is_evaluable,
        "is_independent": policy.kind != "cut" and policy.name != result.model,
        "source_index": source_index,
        "source_cutoff": source_cutoff,
        "stored_cutoff": None if comparison.cut is None else comparison.cut * policy.direction,
        "optimism": optimism[grid_indices],
        "cross_validation_bias": cross_validation_bias[grid_indices],
        **_build_stratum_weight_inputs(policy.sample, policy.strata),
    }
