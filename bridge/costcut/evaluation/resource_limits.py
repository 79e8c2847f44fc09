"""The best allocation of a capacity or a budget to the evaluated rows."""

import numpy as np

from costcut.evaluation.decisions import apply_rule
from costcut.schema.cost_records import ResourceLimitResult
from costcut.stats.arrays import FloatArray, IntArray, to_finite_or_none
from costcut.stats.policies.allocation import (
    allocate_budget,
    allocate_capacity,
    compute_gain_per_cost,
    sort_indices_descending,
)
from costcut.stats.policies.decision_rule import DecisionRule
from costcut.stats.samples.scored_sample import ScoredSample, hash_rows

_CURVE_POINT_COUNT = 120
_LIMIT_TOLERANCE = 1e-12  # relative, for the rounding error of a cumulative sum
_TIE_BREAK_SEED = 0


def evaluate_resource_limit(
    sample: ScoredSample, rule: DecisionRule, limit: float, action_costs: FloatArray | None
) -> tuple[ResourceLimitResult, IntArray]:
    """Allocate `limit`, which is a budget with `action_costs` and a capacity without.

    Each row counts once, whatever its weight. Return the result and the selected rows' indices.
    """
    probabilities, gains = rule.compute_expected_gain(sample.scores, sample.cost_fp, sample.cost_fn)
    gains = np.maximum(gains, 0)
    realised_gains = np.where(sample.labels, sample.cost_fn, -sample.cost_fp)
    costs = np.ones(len(sample)) if action_costs is None else action_costs

    # Rank the positives by gain per cost. Ties must not follow the row order, nor favor events.
    ranking: IntArray = np.flatnonzero(apply_rule(rule, sample))
    ranking = _shuffle_by_value(ranking, [gains, costs, realised_gains, probabilities])
    ranking = ranking[
        sort_indices_descending(compute_gain_per_cost(gains[ranking], costs[ranking]))
    ]
    gains = gains[ranking]
    realised_gains = realised_gains[ranking]
    costs = costs[ranking]

    is_eligible = np.ones(len(ranking), np.bool_)
    if action_costs is None:
        allocation = allocate_capacity(gains, is_eligible, int(limit))
    else:
        allocation = allocate_budget(gains, is_eligible, costs, limit)
    is_selected = allocation.is_selected
    selected_indices = ranking[is_selected]

    cumulative_costs = _accumulate_from_zero(costs)
    max_total_cost = limit * (1 + _LIMIT_TOLERANCE)
    affordable_count = int(np.searchsorted(cumulative_costs, max_total_cost, side="right")) - 1
    is_binding = affordable_count < len(ranking)
    implied_ratio = None
    shadow_price = 0.0
    if is_binding:
        marginal_probability = np.float64(probabilities[ranking[max(affordable_count - 1, 0)]])
        if marginal_probability:
            implied_ratio = to_finite_or_none((1 - marginal_probability) / marginal_probability)
        shadow_price = float(gains[affordable_count] / costs[affordable_count])

    curve_indices = np.unique(np.linspace(0, len(ranking), _CURVE_POINT_COUNT).astype(int))
    result = ResourceLimitResult(
        kind="capacity" if action_costs is None else "budget",
        amount=float(limit),
        binds=is_binding,
        actions=len(selected_indices),
        spent=float(costs[is_selected].sum()),
        events_found=int(sample.labels[selected_indices].sum()),
        expected_gain=float(gains[is_selected].sum()),
        realised_gain=float(realised_gains[is_selected].sum()),
        gap=allocation.optimality_gap,
        implied_ratio=implied_ratio,
        next_unit=shadow_price,
        curve_spent=cumulative_costs[curve_indices].tolist(),
        curve_expected=_accumulate_from_zero(gains)[curve_indices].tolist(),
        curve_realised=_accumulate_from_zero(realised_gains)[curve_indices].tolist(),
    )
    return result, selected_indices


def _shuffle_by_value(row_indices: IntArray, columns: list[FloatArray]) -> IntArray:
    """Put `row_indices` in a pseudo-random order that depends only on the values in `columns`."""
    canonical_order = np.argsort(hash_rows([column[row_indices] for column in columns]))
    permutation = np.random.default_rng(_TIE_BREAK_SEED).permutation(len(canonical_order))
    return row_indices[canonical_order[permutation]]


def _accumulate_from_zero(values: FloatArray) -> FloatArray:
    """Return the sums of the first 0, 1, ..., n `values`, as float64."""
    return np.concatenate([np.zeros(1, np.float64), np.cumsum(values)])
