"""The summary of misclassification costs that vary by row."""

import numpy as np

from costcut.evaluation.decisions import apply_rule
from costcut.schema.common_records import Interval, ValueRange
from costcut.schema.cost_records import RowCostSummary
from costcut.stats.arrays import FloatArray, compute_threshold
from costcut.stats.comparison.cost_weighted_sample import compare_decisions
from costcut.stats.comparison.model_evaluator import ModelEvaluator
from costcut.stats.policies.decision_rule import DecisionRule

_MEAN_SIGNIFICANT_DIGITS = 14  # few enough to remove the rounding error of the sum
_LARGEST_ROW_COUNT = 5


def summarize_row_costs(evaluator: ModelEvaluator) -> RowCostSummary:
    """Compare per-row thresholds with the common threshold that the mean costs imply."""
    sample = evaluator.sample
    weights = sample.combined_weights
    thresholds = np.asarray(sample.threshold)
    mean_cost_fp = _compute_mean_cost(sample.cost_fp, weights)
    mean_cost_fn = _compute_mean_cost(sample.cost_fn, weights)

    row_decisions = apply_rule(evaluator.model_rule, sample)
    common_rule = DecisionRule(calibrator=evaluator.model_rule.calibrator)
    common_decisions = common_rule.compute_decisions(sample.scores, mean_cost_fp, mean_cost_fn)
    error_costs = weights * np.where(sample.labels, sample.cost_fn, sample.cost_fp)
    row_rule_cost = error_costs[row_decisions != sample.labels].sum() / weights.sum()
    common_rule_cost = error_costs[common_decisions != sample.labels].sum() / weights.sum()
    saving = compare_decisions(row_decisions, common_decisions, sample).interval

    largest_count = min(_LARGEST_ROW_COUNT, len(sample))
    largest_costs = np.partition(error_costs, -largest_count)[-largest_count:]
    return RowCostSummary(
        mean_fp=mean_cost_fp,
        mean_fn=mean_cost_fn,
        thresholds=ValueRange(float(thresholds.min()), float(thresholds.max())),
        common_threshold=float(compute_threshold(mean_cost_fp, mean_cost_fn)),
        gain=Interval.from_interval_array(saving.clip_bounds(-row_rule_cost, common_rule_cost)),
        largest_rows=largest_count,
        largest_share=float(largest_costs.sum() / error_costs.sum()),
    )


def _compute_mean_cost(costs: FloatArray | float, weights: FloatArray) -> float:
    mean_cost = np.sum(weights * costs) / weights.sum()
    return float(f"{mean_cost:.{_MEAN_SIGNIFICANT_DIGITS}g}")
