"""The results that only a time-to-event analysis has."""

import numpy as np

from costcut.dataset.group_data import ModelPredictions
from costcut.schema.design_records import TimeToEventSummary
from costcut.stats.arrays import FloatArray
from costcut.stats.comparison.cost_ratio_grid import CostRatioGrid


def compute_censored_net_benefits(
    predictions: ModelPredictions, grid: CostRatioGrid
) -> FloatArray | None:
    """Estimate net benefit from the risk among each threshold's positives, as R's dcurves does.

    The entry at the stated ratio is NaN, because the model's own weights give that estimate.
    Return None if those weights serve at every ratio.
    """
    censoring = predictions.censoring
    if censoring is None or censoring.is_score_stratified:
        return None
    if predictions.sample.has_row_costs or predictions.kind == "score":
        return None
    net_benefits = censoring.estimator.compute_net_benefit(
        predictions.sample.labels, censoring.all_rows.scores, grid.thresholds
    )
    net_benefits[grid.stated_index] = np.nan
    return net_benefits


def summarize_time_to_event(predictions: ModelPredictions) -> TimeToEventSummary | None:
    """Count the rows by their status at the horizon, or return None without survival times."""
    censoring = predictions.censoring
    if censoring is None:
        return None
    estimator = censoring.estimator
    is_non_event = ~predictions.sample.labels
    has_full_follow_up = estimator.has_full_follow_up[: estimator.labeled_count]
    followed_count = int(np.count_nonzero(has_full_follow_up & is_non_event))
    return TimeToEventSummary(
        horizon=estimator.horizon,
        censored=len(estimator.time) - estimator.labeled_count,
        competing=int(np.count_nonzero(is_non_event)) - followed_count,
        followed=followed_count,
        by_score=censoring.is_score_stratified,
    )
