"""The summary of the rows that an evaluation excludes, and of any tail without labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from costcut.dataset.group_data import GroupData, ModelPredictions
from costcut.evaluation.decisions import apply_rule
from costcut.schema.design_records import ExclusionSummary, UnlabeledTailSummary
from costcut.stats.adjustment.unlabeled_tail import UnlabeledTail
from costcut.stats.arrays import is_at_or_above
from costcut.stats.comparison.model_evaluator import ModelEvaluator
from costcut.stats.comparison.verdict import MIN_LABELED_COUNT
from costcut.stats.intervals import Z_CRITICAL
from costcut.stats.policies.decision_rule import DecisionRule
from costcut.stats.samples.scored_sample import ScoredSample

_Z_POWER = 0.84  # the standard normal quantile for a power of 80%
# The smallest effect that an audit is sized for, relative to the variance at the threshold.
_MIN_RELATIVE_EFFECT = 0.25
_MIN_AUDIT_SIZE = 2 * MIN_LABELED_COUNT


def summarize_exclusions(
    group_data: GroupData, predictions: ModelPredictions, evaluator: ModelEvaluator
) -> ExclusionSummary:
    """Count the excluded rows by reason, and describe how they differ from the evaluated rows."""
    rule = evaluator.model_rule
    tail = evaluator.unlabeled_tail
    counts_by_reason: dict[str, Any] = group_data.exclusions.counts_by_reason
    summary = ExclusionSummary(
        **counts_by_reason,
        event_rate=group_data.exclusions.event_rate,
        reweighted=group_data.weighting_classes is not None,
        other_reading=predictions.options.missingness.scenario,
        unseen=None if tail is None else _summarize_unlabeled_tail(tail, predictions, rule),
    )
    if predictions.unlabeled is None:
        return summary
    return replace(
        summary,
        picked_without_outcome=_compute_action_rate(rule, predictions.unlabeled),
        picked_with_outcome=_compute_action_rate(rule, predictions.sample),
    )


def _summarize_unlabeled_tail(
    tail: UnlabeledTail, predictions: ModelPredictions, rule: DecisionRule
) -> UnlabeledTailSummary:
    is_positive_side = tail.side == "high"
    row_count = tail.row_count
    reported_boundary = None
    if tail.boundary is not None:
        # Adding 0.0 converts -0.0 to 0.0.
        reported_boundary = tail.boundary * predictions.direction + 0.0
        if predictions.unlabeled is not None:
            is_above = is_at_or_above(predictions.unlabeled.scores, tail.boundary)
            row_count = predictions.unlabeled.count_rows(is_above == is_positive_side)
    return UnlabeledTailSummary(
        side="acted_on" if is_positive_side else "skipped",
        edge=reported_boundary,
        rows=row_count,
        audit=_compute_audit_size(predictions, rule, is_positive_side=is_positive_side),
    )


def _compute_audit_size(
    predictions: ModelPredictions, rule: DecisionRule, *, is_positive_side: bool
) -> int:
    """Return the sample size that separates one side's event rate from the threshold.

    This is the normal approximation for a test of one proportion, with a power of 80%.
    """
    threshold = float(np.median(predictions.sample.threshold))
    # Without rows to predict from, assume the midpoint of that side.
    event_rate = (1 + threshold) / 2 if is_positive_side else threshold / 2
    if predictions.unlabeled is not None:
        side_indices = np.flatnonzero(apply_rule(rule, predictions.unlabeled) == is_positive_side)
        if len(side_indices):
            side_sample = predictions.unlabeled.take_rows(side_indices)
            probabilities = rule.calibrator.predict_probabilities(side_sample.scores)
            event_rate = float(np.average(probabilities, weights=side_sample.frequencies))

    null_variance = threshold * (1 - threshold)
    alternative_variance = event_rate * (1 - event_rate)
    effect = event_rate - threshold if is_positive_side else threshold - event_rate
    effect = max(effect, null_variance * _MIN_RELATIVE_EFFECT)
    unit_margin = Z_CRITICAL * null_variance**0.5 + _Z_POWER * alternative_variance**0.5
    sample_size: int = round((unit_margin / effect) ** 2)
    return max(sample_size, _MIN_AUDIT_SIZE)


def _compute_action_rate(rule: DecisionRule, sample: ScoredSample) -> float:
    """Return the unweighted fraction of the rows that `rule` predicts positive."""
    return sample.count_rows(apply_rule(rule, sample)) / sample.row_count
