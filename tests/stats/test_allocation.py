"""Ranking, capacity allocation and the knapsack solver, compared with exhaustive search."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from costcut.stats.policies.allocation import (
    allocate_budget,
    allocate_capacity,
    sort_indices_descending,
)

near_ties = st.sampled_from([0.0, -0.0, 1.0, np.nextafter(1, 2), np.nextafter(1, 0), -1.0, np.nan])
gain_cost_pairs = st.lists(
    st.tuples(st.integers(-5, 40), st.integers(0, 30)), min_size=1, max_size=10
)


@given(st.lists(st.one_of(near_ties, st.floats(allow_infinity=False)), max_size=60))
def test_descending_sort_matches_stable_argsort(values):
    values = np.array(values)
    assert sort_indices_descending(values).tolist() == np.argsort(-values, kind="stable").tolist()


def test_capacity_selects_highest_gains_and_breaks_ties_by_index():
    gains = np.array([1.0, 3, 2, 2, -1])
    assert allocate_capacity(gains, gains >= 0, capacity=2).is_selected.tolist() == [0, 1, 1, 0, 0]
    assert allocate_capacity(gains, gains >= 0, capacity=9).is_selected.tolist() == [1, 1, 1, 1, 0]


@given(gain_cost_pairs, st.integers(1, 80))
def test_knapsack_matches_exhaustive_search(pairs_in_tenths, budget_in_tenths):
    gains, costs = np.array(pairs_in_tenths).T / 10
    budget = budget_in_tenths / 10
    subsets = np.array(list(itertools.product([0, 1], repeat=len(gains))))
    is_feasible = subsets @ costs <= budget + 1e-9
    optimal_gain = (subsets @ gains)[is_feasible].max()

    allocation = allocate_budget(gains, gains >= 0, costs, budget)
    assert costs[allocation.is_selected].sum() <= budget + 1e-9
    assert gains[allocation.is_selected].sum() == approx(optimal_gain, abs=1e-6)
    assert allocation.optimality_gap == approx(0, abs=1e-6)


def test_optimality_gap_bounds_optimum_after_solver_timeout():
    budget = 3000
    costs = np.random.default_rng(0).lognormal(0, 1, 20_000)
    gains = costs + 1
    allocation = allocate_budget(gains, gains > 0, costs, budget, timeout_seconds=0.01)
    assert costs[allocation.is_selected].sum() <= budget + 1e-6

    # The total gain is the total cost plus the number of rows selected.
    max_row_count = (np.sort(costs).cumsum() <= budget).sum()
    reported_bound = gains[allocation.is_selected].sum() / (1 - allocation.optimality_gap)
    assert reported_bound >= budget + max_row_count - 1e-3
    assert allocation.optimality_gap < 0.001
