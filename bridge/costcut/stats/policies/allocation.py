"""Selection of the rows with the highest expected gain, under a capacity or a budget."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
lazy from scipy.optimize import Bounds, LinearConstraint, milp

from costcut.stats.arrays import BoolArray, FloatArray, IntArray

SOLVER_TIMEOUT_SECONDS = 10.0
# The solver decides this many rows. The others keep their greedy decisions.
_CORE_SIZE = 200
# The solver sees gains and costs scaled to this maximum, so that its absolute feasibility
# tolerance does not admit a solution over the budget.
_SOLVER_SCALE = 1000
_SOLVER_RELATIVE_GAP = 1e-6
# A relative tolerance, so that costs of 0.1 and 0.2 fit a budget of 0.3.
_BUDGET_TOLERANCE = 1e-12
_PENALTY_DECIMALS = 12
_GAP_DECIMALS = 9
_SIGN_BIT = np.int64(-(2**63))


def sort_indices_descending(values: FloatArray) -> IntArray:
    """Return the indices of a stable descending sort of float64 `values`, with NaN last."""
    # A stable argsort is slow, so sort integer keys whose low bits are replaced by the index.
    index_bit_count = np.uint64(max(len(values) - 1, 1).bit_length())
    index_mask = (np.uint64(1) << index_bit_count) - np.uint64(1)
    # Unlike unary minus, subtraction maps both zeros to the same bits.
    negated = np.where(np.isnan(values), np.inf, 0.0 - values)
    keys = _convert_to_ordered_integers(negated)
    keys >>= index_bit_count
    keys <<= index_bit_count
    keys |= np.arange(len(values), dtype=np.uint64)
    keys.sort()
    order: IntArray = (keys & index_mask).view(np.int64)
    keys >>= index_bit_count
    _sort_key_collisions(order, keys, negated)
    return order


def _convert_to_ordered_integers(values: FloatArray) -> NDArray[np.uint64]:
    """Map float64 `values` to uint64 keys that sort in the same order."""
    bits = values.view(np.int64)
    # Flip every bit of a negative value, and only the sign bit of a positive value.
    return (bits ^ ((bits >> 63) | _SIGN_BIT)).view(np.uint64)


def _sort_key_collisions(order: IntArray, keys: NDArray[np.uint64], values: FloatArray) -> None:
    """Sort, in `order` itself, the runs of unequal `values` whose truncated `keys` are equal."""
    collisions = np.flatnonzero(keys[1:] == keys[:-1])
    inversions = collisions[values[order[collisions]] > values[order[collisions + 1]]]
    if not len(inversions):
        return
    run_keys = np.unique(keys[inversions])
    run_starts = np.searchsorted(keys, run_keys)
    run_stops = np.searchsorted(keys, run_keys, side="right")
    run_lengths = run_stops - run_starts
    # Concatenate range(start, stop) over the runs, without a Python loop.
    run_offsets = run_stops - np.cumsum(run_lengths)
    positions = np.repeat(run_offsets, run_lengths) + np.arange(run_lengths.sum())
    row_indices = order[positions]
    order[positions] = row_indices[np.argsort(values[row_indices], kind="stable")]


def rank_descending(values: FloatArray) -> IntArray:
    """Rank `values` from 1, in the order of `sort_indices_descending`."""
    ranks = np.empty(len(values), np.int64)
    ranks[sort_indices_descending(values)] = np.arange(1, len(values) + 1)
    return ranks


@dataclass(frozen=True)
class Allocation:
    """The rows selected under a resource limit."""

    is_selected: BoolArray
    optimality_gap: float
    """1 − total gain / upper bound on the optimal total gain."""


def allocate_capacity(gains: FloatArray, is_eligible: BoolArray, capacity: int) -> Allocation:
    """Select up to `capacity` eligible rows with the highest gains, breaking ties by index."""
    eligible_indices = np.flatnonzero(is_eligible)
    order = sort_indices_descending(gains[eligible_indices])
    is_selected = np.zeros(len(gains), np.bool_)
    is_selected[eligible_indices[order[:capacity]]] = True
    return Allocation(is_selected, optimality_gap=0.0)


def allocate_budget(
    gains: FloatArray,
    is_eligible: BoolArray,
    action_costs: FloatArray,
    budget: float,
    timeout_seconds: float = SOLVER_TIMEOUT_SECONDS,
) -> Allocation:
    """Select the eligible rows with the highest total gain within `budget` (0/1 knapsack)."""
    max_total_cost = budget * (1 + _BUDGET_TOLERANCE)
    candidates = np.flatnonzero(is_eligible & (action_costs <= max_total_cost))
    candidates = candidates[
        sort_indices_descending(compute_gain_per_cost(gains[candidates], action_costs[candidates]))
    ]
    sorted_costs = action_costs[candidates]
    is_greedy = np.cumsum(sorted_costs) <= max_total_cost
    if is_greedy.all():
        solution = Allocation(is_greedy, optimality_gap=0.0)
    else:
        solution = _improve_greedy_solution(
            gains[candidates], sorted_costs, max_total_cost, is_greedy, timeout_seconds
        )
    is_selected = np.zeros(len(gains), np.bool_)
    is_selected[candidates[solution.is_selected]] = True
    return Allocation(is_selected, solution.optimality_gap)


def compute_gain_per_cost(gains: FloatArray, action_costs: FloatArray) -> FloatArray:
    """Return `gains / action_costs`, with inf where the cost is 0."""
    ratios = np.full(len(gains), np.inf)
    np.divide(gains, action_costs, out=ratios, where=action_costs > 0)
    return ratios


def _improve_greedy_solution(
    gains: FloatArray,
    costs: FloatArray,
    budget: float,
    is_greedy: BoolArray,
    timeout_seconds: float,
) -> Allocation:
    """Re-optimise the rows nearest the greedy boundary: the core (Balas and Zemel, 1980).

    The rows are in descending order of gain per cost, and `is_greedy` is the prefix that fits.
    """
    break_index = int(is_greedy.sum())
    break_ratio = gains[break_index] / costs[break_index]
    greedy_gain = gains[is_greedy].sum()
    # Dantzig's bound: the optimum if the first row that does not fit were divisible.
    upper_bound = float(greedy_gain + break_ratio * (budget - costs[is_greedy].sum()))
    if upper_bound <= 0:
        return Allocation(is_greedy, optimality_gap=0.0)

    # Reversing the greedy decision on a row lowers the bound by at least this much.
    penalties = np.abs(gains - break_ratio * costs)
    order = _sort_by_penalty(penalties, upper_bound, break_index)
    core_indices = order[:_CORE_SIZE]
    is_selected = is_greedy.copy()
    is_selected[core_indices] = False
    fixed_gain = float(gains[is_selected].sum())
    # The solver's gap is relative to the gain of the core alone, so rescale the target.
    relative_gap = _SOLVER_RELATIVE_GAP * fixed_gain / (upper_bound - fixed_gain or 1)
    core_budget = float(budget - costs[is_selected].sum())
    core_solution = _solve_knapsack(
        gains[core_indices], costs[core_indices], core_budget, relative_gap, timeout_seconds
    )
    if core_solution is not None:
        is_core_selected, core_gain_bound = core_solution
        is_selected[core_indices] = is_core_selected
        # The optimum either keeps every decision outside the core, or reverses at least one.
        bound_if_kept = fixed_gain + core_gain_bound
        bound_if_reversed = upper_bound - penalties[order[_CORE_SIZE:]].min(initial=np.inf)
        upper_bound = min(upper_bound, max(bound_if_kept, float(bound_if_reversed)))

    if costs[is_selected].sum() > budget or gains[is_selected].sum() <= greedy_gain:
        is_selected = is_greedy
    optimality_gap = round(1 - float(gains[is_selected].sum()) / upper_bound, _GAP_DECIMALS)
    return Allocation(is_selected, max(optimality_gap, 0.0))


def _sort_by_penalty(penalties: FloatArray, upper_bound: float, break_index: int) -> IntArray:
    """Sort the indices by penalty, ignoring rounding error, then by distance to `break_index`."""
    distances = np.abs(np.arange(len(penalties)) - break_index)
    relative_penalties = np.round(penalties / upper_bound, _PENALTY_DECIMALS)
    order: IntArray = np.lexsort((distances, relative_penalties))
    return order


def _solve_knapsack(
    gains: FloatArray, costs: FloatArray, budget: float, relative_gap: float, timeout_seconds: float
) -> tuple[BoolArray, float] | None:
    """Return the solver's selection and its upper bound on the gain, or None if it found none."""
    gain_unit = float(gains.max()) / _SOLVER_SCALE or 1.0
    cost_scale = _SOLVER_SCALE / costs.max()
    result = milp(
        -gains / gain_unit,
        constraints=LinearConstraint(costs[None, :] * cost_scale, ub=budget * cost_scale),
        integrality=np.ones(len(gains), np.int8),
        bounds=Bounds(0, 1),
        options={"time_limit": timeout_seconds, "mip_rel_gap": relative_gap},
    )
    if result.x is None:
        return None
    return result.x > 0.5, -result.mip_dual_bound * gain_unit
