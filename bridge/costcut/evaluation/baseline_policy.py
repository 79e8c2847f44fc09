"""Construction of the baseline policy from a column, a deployed rule, a cutoff or a champion."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from costcut.dataset.group_data import GroupData, ModelPredictions
from costcut.evaluation.decisions import apply_rule, pair_decisions
from costcut.stats.arrays import FloatArray, IntArray, is_at_or_above
from costcut.stats.comparison.baseline_comparison import BaselineKind, BaselinePolicy
from costcut.stats.comparison.cutoff_path import CutoffPath
from costcut.stats.comparison.model_evaluator import ModelEvaluator, compute_raw_path
from costcut.stats.comparison.verdict import RAW_RULE_INDEX
lazy from costcut.monitoring.monitoring_data import MonitoringData

_CUTOFF_BASELINE_NAME = "current cut"


class _BaselineRule(NamedTuple):
    """The fields of a `BaselinePolicy` that depend on its source."""

    kind: BaselineKind
    first_positive_indices: IntArray
    """For the labeled rows and then any censored rows."""
    model_cost: float
    cutoffs: FloatArray | None = None
    fitted_path: CutoffPath | None = None


def build_baseline_policy(
    group_data: GroupData,
    model_name: str,
    evaluator: ModelEvaluator,
    monitoring_data: MonitoringData | None = None,
) -> BaselinePolicy | None:
    """Build the policy with which `model_name`, the model of `evaluator`, is compared.

    Return None without a baseline, and for a champion whose recommended rule is the one in use.
    """
    predictions = group_data.predictions[model_name]
    source = group_data.champion or predictions
    if group_data.baseline_decisions is None:
        rule = _build_score_rule(group_data.baseline_name, source, model_name, evaluator)
    else:
        ratio_count = len(evaluator.ratio_grid.values)
        indices = np.where(group_data.baseline_decisions, 0, ratio_count)
        rule = _build_recorded_rule(indices, source, model_name, ratio_count, monitoring_data)
    if rule is None:
        return None

    paired = pair_decisions(
        predictions,
        apply_rule(evaluator.model_rule, predictions.evaluation_sample),
        rule.first_positive_indices <= evaluator.ratio_grid.stated_index,
    )
    name = group_data.baseline_name
    baseline = BaselinePolicy(
        name=_CUTOFF_BASELINE_NAME if name is None or rule.kind == "cut" else name,
        kind=rule.kind,
        sample=paired.sample,
        first_positive_indices=rule.first_positive_indices[: len(paired.sample)],
        strata=paired.strata,
        is_evaluable=paired.is_evaluable,
        cutoffs=rule.cutoffs,
        direction=source.direction,
        model_cost=rule.model_cost,
        fitted_path=rule.fitted_path,
    )
    if monitoring_data is None or not monitoring_data.is_monitored:
        return baseline
    return replace(
        baseline,
        is_monitored=True,
        has_drifted=monitoring_data.change_point is not None,
        previous_decision=monitoring_data.previous_decision,
    )


def _build_recorded_rule(
    first_positive_indices: IntArray,
    source: ModelPredictions,
    model_name: str,
    ratio_count: int,
    monitoring_data: MonitoringData | None,
) -> _BaselineRule:
    """Describe decisions that are known for each row: a column's, or a deployed rule's."""
    if monitoring_data is None or monitoring_data.deployed_rule is None:
        return _BaselineRule("column", first_positive_indices, model_cost=0.0)
    deployed = monitoring_data.deployed_rule
    uses_model_scores = deployed.follows == "model" and monitoring_data.model_name == model_name
    cutoffs = None
    if uses_model_scores and deployed.cut is not None:
        cutoffs = np.full(ratio_count, deployed.cut * source.direction)
    return _BaselineRule("deployed", first_positive_indices, monitoring_data.model_cost, cutoffs)


def _build_score_rule(
    champion_name: str | None, source: ModelPredictions, model_name: str, evaluator: ModelEvaluator
) -> _BaselineRule | None:
    """Apply the current cutoff, or else the champion's raw rule, to the scores of `source`."""
    grid = evaluator.ratio_grid
    is_challenger = champion_name not in (None, model_name)
    kind: BaselineKind = "model" if is_challenger else "cut"
    model_cost = source.options.model_cost

    current_cutoff = source.options.threshold_options.current_cut
    if current_cutoff is not None:
        ratio_count = len(grid.values)
        is_positive = is_at_or_above(source.evaluation_sample.scores, current_cutoff)
        indices = np.where(is_positive, 0, ratio_count)
        return _BaselineRule(kind, indices, model_cost, np.full(ratio_count, current_cutoff))

    if is_challenger:
        path = compute_raw_path(source.sample, source.options, grid)
    elif champion_name is not None and not _is_raw_rule_recommended(evaluator):
        path = evaluator.raw_comparison.cutoff_path
    else:
        return None
    return _BaselineRule(
        kind=kind,
        first_positive_indices=path.find_first_positive_indices(source.evaluation_sample, grid),
        model_cost=model_cost,
        cutoffs=path.cutoffs,
        fitted_path=path,
    )


def _is_raw_rule_recommended(evaluator: ModelEvaluator) -> bool:
    table = evaluator.verdict_table
    stated_index = evaluator.ratio_grid.stated_index
    is_raw_rule = table.reported_rule_index[stated_index] == RAW_RULE_INDEX
    return bool(table.policy[stated_index] == "model" and is_raw_rule)
