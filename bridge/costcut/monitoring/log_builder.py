"""Construction of a group's decision log: its weighted rows and decisions in period order."""

from dataclasses import replace

import numpy as np

from costcut.dataset.group_data import GroupData
from costcut.monitoring.decision_log import DecisionLog
from costcut.monitoring.timeline import GroupTimeline
from costcut.stats.arrays import BoolArray, FloatArray
from costcut.stats.samples.scored_sample import ScoredSample


def build_decision_log(
    timeline: GroupTimeline,
    sample: ScoredSample,
    decisions: BoolArray,
    probabilities: FloatArray,
    pilot: GroupData | None,
) -> DecisionLog:
    """Build the log of `sample`, which holds the timeline's `ordered_rows`."""
    dataset = timeline.context.dataset
    row_indices = timeline.ordered_rows
    is_labeled = dataset.outcome.is_labeled[row_indices]
    # `weights` is what a labeled row represents; `volume_weights`, what any row counts for itself.
    weights = sample.weights
    volume_weights = sample.row_weights
    if dataset.audit_weights is not None:
        audit_weights = dataset.audit_weights[row_indices]
        is_labeled = is_labeled & (audit_weights > 0)
        weights = volume_weights * (audit_weights > 0)
        volume_weights = volume_weights / audit_weights.clip(1)
    if dataset.survival_times is not None and is_labeled.any():
        weights = _compute_censoring_weights(timeline, sample, weights, is_labeled, decisions)
    sample = replace(sample, weights=weights)
    if timeline.context.has_stated_prevalence:
        assert pilot is not None
        class_weights = next(iter(pilot.predictions.values())).sample.class_weights
        label_factors = np.where(sample.labels, class_weights[1], class_weights[0])
        factors = np.where(is_labeled, label_factors, 1)
        sample = replace(sample, weights=sample.row_weights * factors)
        volume_weights = volume_weights * factors

    period_sizes = np.bincount(timeline.period_indices[timeline.is_usable])
    period_offsets = np.append(0, np.cumsum(period_sizes))
    calendar = timeline.calendar
    if calendar is None:
        job_state = timeline.context.job_state
        date = np.datetime64(job_state.default_date if job_state else "today")
        dates = np.broadcast_to(date, len(sample))
        period_starts = dates[:1]
        is_pending = np.zeros(1, np.bool_)
    else:
        first_rows = row_indices[period_offsets[:-1]]
        dates = calendar.days[row_indices]
        period_starts = calendar.start_dates[calendar.period_indices[first_rows]]
        is_pending = calendar.is_immature[first_rows]
    decision_log = DecisionLog(
        sample=sample,
        volume_weights=volume_weights,
        is_labeled=is_labeled,
        decisions=decisions,
        probabilities=probabilities,
        dates=dates,
        period_offsets=period_offsets,
        period_starts=period_starts,
        is_pending=is_pending,
    )
    return decision_log.mark_late_periods_pending()


def _compute_censoring_weights(
    timeline: GroupTimeline,
    sample: ScoredSample,
    weights: FloatArray | None,
    is_labeled: BoolArray,
    decisions: BoolArray,
) -> FloatArray:
    """Return inverse probability of censoring weights, stratified by decision."""
    dataset = timeline.context.dataset
    times = dataset.survival_times
    assert times is not None
    row_indices = timeline.ordered_rows
    has_weight = np.True_ if weights is None else weights > 0
    is_censored = times.is_censored[row_indices]
    is_counted_censored = is_censored & has_weight
    estimator = times.build_censoring_weights(
        row_indices[is_labeled], row_indices[is_counted_censored], dataset.weights
    )
    strata = np.append(decisions[is_labeled], decisions[is_counted_censored]).astype(np.int64)
    adjusted_weights: FloatArray = sample.row_weights * ~is_censored * has_weight
    adjusted_weights[is_labeled] = estimator.compute_weights(
        strata, fallback_weights=estimator.compute_weights()
    )
    return adjusted_weights
