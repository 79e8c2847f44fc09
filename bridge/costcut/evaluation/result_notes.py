"""The warnings that a model's result can carry."""

from collections.abc import Iterator

from costcut.dataset.group_data import ModelPredictions
from costcut.schema.evaluation_records import Evaluation
from costcut.schema.notes import Note
from costcut.schema.stored_rule import StoredRule

_LOW_EVENT_COUNT = 50
_LOW_CLUSTER_COUNT = 25
# Follow-up is not sparse if at least one row in this many has it in full.
_MAX_ROWS_PER_FOLLOWED_ROW = 10
_RANDOM_AUC = 0.5
# With this many rows in each class, a perfect ranking suggests in-sample predictions.
_MIN_SUSPICIOUS_CLASS_COUNT = 20
# Divided by √n, about a hundredth of the sampling error of a calibration coefficient.
_IN_SAMPLE_COEFFICIENT_TOLERANCE = 0.02


def iter_result_notes(
    predictions: ModelPredictions, evaluation: Evaluation, rule: StoredRule
) -> Iterator[Note]:
    """Yield each warning that applies to `evaluation`."""
    yield from _iter_sample_size_notes(predictions, evaluation)

    options = predictions.options
    if predictions.kind == "prob" and not options.is_in_sample and _is_likely_in_sample(evaluation):
        yield Note.from_code("in_sample")

    # Cross-fitting a model without signal gives an AUC slightly below 0.5, which is no reversal.
    auc_interval = evaluation.auc_interval
    if not options.is_cross_fitted and auc_interval and auc_interval.high < _RANDOM_AUC:
        yield Note.from_code("reversed", auc=evaluation.auc, is_score=predictions.kind == "score")

    outlier_ranges = [input_range for input_range in rule.ranges if input_range.wild_rows]
    if outlier_ranges:
        yield Note.from_code(
            "wild_values",
            columns=[input_range.column for input_range in outlier_ranges],
            rows=max(input_range.wild_rows for input_range in outlier_ranges),
            is_score=rule.kind == "score",
        )

    has_threshold = options.is_probability and evaluation.threshold is not None
    if has_threshold and not (evaluation.at_stated_ratio.doubt or rule.is_yes_no):
        positive_count = evaluation.counts.tp + evaluation.counts.fp
        negative_count = evaluation.counts.fn + evaluation.counts.tn
        if not positive_count or not negative_count:
            yield Note.from_code(
                "threshold_outside_scores", below=not positive_count, threshold=evaluation.threshold
            )


def _iter_sample_size_notes(
    predictions: ModelPredictions, evaluation: Evaluation
) -> Iterator[Note]:
    minority_count = _count_minority_rows(evaluation)
    if minority_count < _LOW_EVENT_COUNT:
        yield Note.from_code(
            "few_events", rows=minority_count, with_event=minority_count == evaluation.events
        )
    if evaluation.clusters is not None and evaluation.clusters < _LOW_CLUSTER_COUNT:
        yield Note.from_code("few_clusters", clusters=evaluation.clusters)
    if predictions.censoring:
        followed_count = int(predictions.censoring.estimator.has_full_follow_up.sum())
        sufficient_count = len(predictions.evaluation_sample) / _MAX_ROWS_PER_FOLLOWED_ROW
        if followed_count < min(_LOW_EVENT_COUNT, sufficient_count):
            yield Note.from_code("few_followed", rows=followed_count)


def _count_minority_rows(evaluation: Evaluation) -> int:
    return min(evaluation.events, evaluation.n - evaluation.events)


def _is_likely_in_sample(evaluation: Evaluation) -> bool:
    """Detect a perfect ranking, or calibration far closer to ideal than sampling error allows."""
    slope = evaluation.calibration.slope
    intercept = evaluation.calibration.intercept
    if slope is None or intercept is None:
        has_enough_rows = _count_minority_rows(evaluation) >= _MIN_SUSPICIOUS_CLASS_COUNT
        return evaluation.auc == 1 and has_enough_rows
    max_deviation = max(abs(slope - 1), abs(intercept))
    return bool(max_deviation < _IN_SAMPLE_COEFFICIENT_TOLERANCE / evaluation.n**0.5)
