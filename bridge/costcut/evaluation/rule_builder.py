"""Construction of the `StoredRule`: the reported rule, and the data that checks its new inputs."""

import numpy as np

from costcut.config.parsers import CostColumn
from costcut.dataset.group_data import GroupData, ModelPredictions
from costcut.io.column_names import normalize_name
from costcut.schema.policy_records import Recommendation
from costcut.schema.stored_rule import ReferenceRange, StoredCalibrator, StoredRule
from costcut.stats.arrays import FloatArray
from costcut.stats.comparison.model_evaluator import ModelEvaluator
from costcut.stats.samples.cumulative_counts import CumulativeCounts
from costcut.stats.samples.cutoff_rounding import round_between_scores
from costcut.stats.samples.scored_sample import ScoredSample
lazy from costcut.validation.reference_ranges import compute_reference_range

_SCORE_QUANTILE_COUNT = 20


def build_stored_rule(
    group_data: GroupData,
    model_name: str,
    evaluator: ModelEvaluator,
    recommendation: Recommendation,
    *,
    probability_scale: float,
    coordinate_columns: tuple[str, ...],
) -> StoredRule:
    """Build everything that `apply` needs to score new rows with `model_name`."""
    predictions = group_data.predictions[model_name]
    rule = evaluator.model_rule.with_direction(predictions.direction)
    scored_sample = predictions.all_scored_rows
    tail = evaluator.unlabeled_tail

    counts = evaluator.sample.cumulative_counts
    if tail and predictions.unlabeled is not None:
        # New rows will be distributed like all scored rows, not like the labeled ones.
        counts = scored_sample.sort_rows().cumulative_counts
    quantiles, score_shares = _summarize_score_distribution(counts)

    input_ranges = _compute_input_ranges(predictions, model_name, scored_sample, coordinate_columns)
    if tail and not tail.row_count:
        # The table is truncated, so valid new rows will lie outside its range.
        input_ranges = [input_range for input_range in input_ranges if input_range.wild_rows]

    is_supplied_probability = predictions.kind == "prob"
    is_binary = evaluator.calibration_fit.degenerate_count == predictions.sample.row_count
    cost_fp, cost_fn = group_data.costs
    encoding = predictions.score_coding
    return StoredRule(
        kind=predictions.kind,
        column=None if predictions.kind == "formula" else model_name,
        scale=probability_scale if is_supplied_probability else 1.0,
        lower_is_riskier=predictions.direction == -1,
        follows=recommendation.follows,
        cut=rule.cutoff,
        link=StoredCalibrator.from_calibrator(rule.calibrator),
        cost_fp=cost_fp,
        cost_fn=cost_fn,
        formula=predictions.formula,
        score_quantiles=(quantiles * predictions.direction).tolist(),
        score_shares=score_shares.tolist(),
        costs_cut=recommendation.cut if recommendation.follows == "costs" else None,
        ranges=input_ranges,
        cost_ranges=_compute_cost_ranges(group_data, predictions.sample),
        missing_codes=encoding.missing_codes,
        levels=encoding.levels,
        value_labels=encoding.value_labels,
        r_model=encoding.r_model,
        baseline_labels=group_data.baseline_labels,
        is_yes_no=is_supplied_probability and is_binary,
    )


def _summarize_score_distribution(counts: CumulativeCounts) -> tuple[FloatArray, FloatArray]:
    """Return rounded quantiles of the scores, and the fraction of the weight at or above each."""
    edges = counts.compute_quantile_edges(_SCORE_QUANTILE_COUNT)
    quantiles = round_between_scores(edges[1:], counts)
    confusion = counts.compute_confusion(quantiles)
    return quantiles, (confusion.tp + confusion.fp) / counts.total_weight


def _compute_input_ranges(
    predictions: ModelPredictions,
    model_name: str,
    scored_sample: ScoredSample,
    coordinate_columns: tuple[str, ...],
) -> list[ReferenceRange]:
    """Return the range of a numeric score, or of each numeric predictor except the coordinates."""
    columns = predictions.numeric_predictors
    if predictions.kind == "score" and not predictions.score_coding.levels:
        risk_scores = scored_sample.scores
        columns = {model_name: risk_scores if predictions.direction == 1 else -risk_scores}
    input_ranges = list(predictions.score_coding.reference_ranges)
    for name, values in columns.items():
        input_ranges.append(compute_reference_range(name, values, scored_sample.frequencies))
    coordinate_names = {normalize_name(name) for name in coordinate_columns}
    return [
        input_range
        for input_range in input_ranges
        if normalize_name(input_range.column) not in coordinate_names
    ]


def _compute_cost_ranges(group_data: GroupData, sample: ScoredSample) -> list[ReferenceRange]:
    """Return the range of each cost column, before its constant factor."""
    return [
        compute_reference_range(cost.column, values / cost.factor)
        for cost, values in zip(group_data.costs, (sample.cost_fp, sample.cost_fn), strict=True)
        if isinstance(cost, CostColumn) and isinstance(values, np.ndarray)
    ]
