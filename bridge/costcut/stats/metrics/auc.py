"""The AUC, with the variance of DeLong et al. (1988) extended to weights and clusters."""

from collections.abc import Sequence

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.stats.intervals import Z_CRITICAL
from costcut.stats.samples.cumulative_counts import ClassScores, CumulativeCounts
from costcut.stats.samples.observations import Observations
from costcut.stats.samples.scored_sample import SortedScoredSample


def compute_auc_and_influence(counts: CumulativeCounts) -> tuple[float, FloatArray]:
    """Return the AUC and its influence values: non-events, then events, each in score order."""
    if len(counts.events.scores) <= len(counts.non_events.scores):
        auc, non_event_influence, event_influence = _compute_minority_auc(
            majority=counts.non_events, minority=counts.events
        )
        return auc, np.concatenate([non_event_influence, event_influence])
    reversed_auc, event_influence, non_event_influence = _compute_minority_auc(
        majority=counts.events, minority=counts.non_events
    )
    return 1 - reversed_auc, -np.concatenate([non_event_influence, event_influence])


def _compute_minority_auc(
    majority: ClassScores, minority: ClassScores
) -> tuple[float, FloatArray, FloatArray]:
    """Return the AUC with `minority` as the positive class, and the influence values of each class.

    One binary search per row of `minority` gives the placement values of both classes.
    """
    left_indices = np.searchsorted(majority.scores, minority.scores)
    last_index = len(majority.scores) - 1
    is_tied = majority.scores[left_indices.clip(max=last_index)] == minority.scores
    tied_rows = np.flatnonzero(is_tied)
    right_indices = left_indices.copy()
    right_indices[tied_rows] = np.searchsorted(
        majority.scores, minority.scores[tied_rows], side="right"
    )

    # A placement value is the fraction of the other class that a row outranks. Ties count as half.
    placements = 1 - (
        majority.sum_weights_from(left_indices) + majority.sum_weights_from(right_indices)
    ) / (2 * majority.total_weight)
    placement_sum = float(minority.apply_weights(placements).sum())
    auc = placement_sum * minority.weight_factor / minority.total_weight

    # The majority's deviations from the AUC are constant between consecutive minority scores.
    # Half comes from each end of a run of ties.
    half_deviations = (
        minority.sum_weights_from(np.arange(len(minority.scores) + 1)) / minority.total_weight - auc
    ) / 2
    deviations = _expand_step_function(half_deviations, left_indices, len(majority.scores))
    if len(tied_rows):
        deviations += _expand_step_function(half_deviations, right_indices, len(majority.scores))
    else:
        deviations *= 2
    majority_influence = _convert_to_influence(deviations, majority)
    minority_influence = _convert_to_influence(placements - auc, minority)
    return auc, majority_influence, minority_influence


def _expand_step_function(levels: FloatArray, step_indices: IntArray, length: int) -> FloatArray:
    """Return an array of `length` that moves to the next of `levels` at each of `step_indices`."""
    run_lengths = np.diff(step_indices, prepend=0, append=length)
    return np.repeat(levels, run_lengths)


def _convert_to_influence(deviations: FloatArray, class_scores: ClassScores) -> FloatArray:
    """Scale `deviations`, which is overwritten, by each row's fraction of the class weight."""
    deviations *= class_scores.weight_factor / class_scores.total_weight
    return class_scores.apply_weights(deviations)


def compute_influence_variance(influence: FloatArray, observations: Observations) -> float | None:
    """Estimate the variance of a statistic from its `influence` values.

    Return None if there is only one cluster or, without clusters, only one row in a class.
    """
    if observations.cluster_ids is None:
        strata = _sum_squares_by_class(influence, observations)
    else:
        cluster_totals = np.bincount(observations.cluster_ids, influence)
        strata = [(_sum_squares(cluster_totals), len(cluster_totals))]
    if any(unit_count < 2 for _, unit_count in strata):
        return None
    return sum(squares * unit_count / (unit_count - 1) for squares, unit_count in strata)


def _sum_squares_by_class(
    influence: FloatArray, observations: Observations
) -> list[tuple[float, int]]:
    """Return (sum of squared `influence`, row count) for the non-events and for the events."""
    class_rows: Sequence[slice | BoolArray]
    if isinstance(observations, SortedScoredSample):
        class_rows = observations.class_slices
    else:
        class_rows = (~observations.labels, observations.labels)
    if observations.effective_sizes is not None:
        influence = influence / np.sqrt(observations.effective_sizes)
    non_event_rows, event_rows = class_rows
    event_count = observations.event_count
    return [
        (_sum_squares(influence[non_event_rows]), observations.row_count - event_count),
        (_sum_squares(influence[event_rows]), event_count),
    ]


def _sum_squares(values: FloatArray) -> float:
    return float(values @ values)


def compute_auc_interval(sample: SortedScoredSample) -> tuple[float, tuple[float, float] | None]:
    """Return the AUC and its 95% confidence interval, which is None if there is no variance."""
    auc, influence = compute_auc_and_influence(sample.cumulative_counts)
    variance = compute_influence_variance(influence, sample)
    if variance is None:
        return auc, None
    margin = Z_CRITICAL * variance**0.5
    return auc, (max(auc - margin, 0.0), min(auc + margin, 1.0))


def compute_mann_whitney_z(counts: CumulativeCounts) -> float:
    """Return the Mann–Whitney z-score, which is positive if the events have the higher scores."""
    non_event_count = counts.non_events.row_count
    event_count = counts.events.row_count
    null_variance = (non_event_count + event_count + 1) / (12 * non_event_count * event_count)
    auc, _ = compute_auc_and_influence(counts)
    return float((auc - 0.5) / null_variance**0.5)
