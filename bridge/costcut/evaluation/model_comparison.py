"""Paired comparisons of the models in a group, and each model's break-even cost."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from costcut.base.workers import open_thread_pool
from costcut.dataset.group_data import GroupData
from costcut.evaluation.decisions import PairedDecisions, apply_rule, pair_decisions
from costcut.schema.analysis import ModelComparison, ModelResult
from costcut.schema.common_records import Interval
from costcut.schema.cost_records import ModelCostSummary
from costcut.schema.evaluation_records import PairedModelComparison
from costcut.schema.policy_records import RatioResult
from costcut.stats.arrays import BoolArray, FloatArray
from costcut.stats.comparison.cost_weighted_sample import compare_decisions
from costcut.stats.metrics.auc import compute_auc_and_influence, compute_influence_variance
from costcut.stats.samples.scored_sample import ScoredSample

# A smaller variance of an AUC difference is rounding error: the models rank the rows identically.
_MIN_AUC_VARIANCE = 1e-20
# The baseline's label if its name is also that of a compared model.
_BASELINE_LABEL = "today’s practice"


def compare_models(group_data: GroupData, results: list[ModelResult]) -> ModelComparison:
    """Compare each model with the best one, every model under its reported rule."""
    best, *other_results = sorted(results, key=lambda result: result.sort_key)
    _, best_influence = _compute_auc_influence(group_data.predictions[best.model].sample)
    compare_with_best = partial(_compare_model_pair, group_data, best, best_influence)
    with open_thread_pool() as executor:
        comparisons = list(executor.map(compare_with_best, other_results))
    return ModelComparison(group_data.group, best.model, comparisons)


def pair_model_decisions(
    group_data: GroupData, best: ModelResult, candidate: ModelResult
) -> PairedDecisions:
    """Pair the decisions of the two models' reported rules, on the sample of `best`."""
    return pair_decisions(
        group_data.predictions[best.model],
        _apply_reported_rule(group_data, best),
        _apply_reported_rule(group_data, candidate),
    )


def add_break_even_model_cost(
    result: ModelResult, comparison: ModelComparison | None, model_cost: float | None
) -> ModelResult:
    """Add the model's saving, before `model_cost`, over the best alternative without it."""
    if model_cost is None:
        return result
    savings_by_name = _collect_alternative_savings(result, comparison)
    savings = savings_by_name.values()
    min_saving = Interval(
        estimate=min(saving.estimate for saving in savings),
        low=min(saving.low for saving in savings),
        high=min(saving.high for saving in savings),
    )
    best_alternative = min(savings_by_name, key=lambda name: savings_by_name[name].estimate)
    summary = ModelCostSummary(model_cost, min_saving.shift_by(model_cost), best_alternative)
    return replace(result, model_cost=summary)


def _collect_alternative_savings(
    result: ModelResult, comparison: ModelComparison | None
) -> dict[str | None, Interval]:
    """Return the model's saving over each alternative. The key None is the reference policy."""
    savings: dict[str | None, Interval] = {None: result.at_stated_ratio.saving}
    if comparison and comparison.leader == result.model:
        second_best = comparison.rivals[0]
        savings[second_best.model] = second_best.extra_cost
    elif comparison:
        paired = next(paired for paired in comparison.rivals if paired.model == result.model)
        savings[comparison.leader] = paired.extra_cost.scale_by(-1)
    baseline = result.versus_baseline
    if baseline and baseline.kind != "cut" and baseline.name != result.model:
        label = _BASELINE_LABEL if baseline.name in savings else baseline.name
        savings[label] = baseline.saving
    return savings


def _compare_model_pair(
    group_data: GroupData, best: ModelResult, best_influence: FloatArray, candidate: ModelResult
) -> PairedModelComparison:
    """Compare the cost of `candidate` with that of `best`, and their AUCs by DeLong's test."""
    paired = pair_model_decisions(group_data, best, candidate)
    extra_cost = _estimate_extra_cost(paired, best.at_stated_ratio, candidate.at_stated_ratio)

    # Under censoring each model has its own weights, so both AUCs use those of the best model.
    sample = group_data.predictions[best.model].sample
    candidate_scores = group_data.predictions[candidate.model].sample.scores
    candidate_auc, candidate_influence = _compute_auc_influence(
        ScoredSample.from_observations(sample, candidate_scores)
    )
    variance = compute_influence_variance(best_influence - candidate_influence, sample) or 0.0
    z_score = None
    p_value = None
    if variance > _MIN_AUC_VARIANCE:
        z_score = (best.auc - candidate_auc) / variance**0.5
        p_value = math.erfc(abs(z_score) / math.sqrt(2))

    has_inconclusive_reason = best.at_stated_ratio.doubt or candidate.at_stated_ratio.doubt
    is_difference_unsupported = extra_cost.low > 0 and not paired.is_evaluable
    is_comparable = not (has_inconclusive_reason or is_difference_unsupported)
    return PairedModelComparison(
        model=candidate.model,
        extra_cost=extra_cost,
        tied=extra_cost.low <= 0 or not is_comparable,
        auc_z=z_score,
        auc_p=p_value,
        comparable=is_comparable,
    )


def _estimate_extra_cost(
    paired: PairedDecisions, best: RatioResult, candidate: RatioResult
) -> Interval:
    """Estimate the cost of `candidate` minus that of `best`, allowing for the optimism of both."""
    difference = compare_decisions(paired.first_decisions, paired.second_decisions, paired.sample)
    extra_cost = difference.interval.expand_bounds(best.optimism, candidate.optimism)
    extra_cost = extra_cost.subtract_constant(best.model_cost - candidate.model_cost)
    return Interval.from_interval_array(extra_cost.clip_bounds(-best.cost, candidate.cost))


def _apply_reported_rule(group_data: GroupData, result: ModelResult) -> BoolArray:
    predictions = group_data.predictions[result.model]
    risk_rule = result.rule.model_rule.with_direction(predictions.direction)
    return apply_rule(risk_rule, predictions.evaluation_sample)


def _compute_auc_influence(sample: ScoredSample) -> tuple[float, FloatArray]:
    """Return the AUC, and each row's influence on it in the row order of `sample`."""
    order = np.argsort(sample.scores)
    order = order[np.argsort(sample.labels[order], kind="stable")]
    auc, sorted_influence = compute_auc_and_influence(sample.reorder_rows(order).cumulative_counts)
    influence = np.empty(len(sample))
    influence[order] = sorted_influence
    return auc, influence
