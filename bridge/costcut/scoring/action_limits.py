"""Selection of the recommended rows that fit within a capacity or a budget."""

from typing import NamedTuple

import numpy as np

from costcut.config.cost_settings import CostSettings
from costcut.scoring.table_scorer import RowDecisions
from costcut.stats.arrays import BoolArray
from costcut.stats.policies.allocation import allocate_budget, allocate_capacity


class LimitedSelection(NamedTuple):
    """The rows to act on, and a note on the limit if there is one."""

    is_selected: BoolArray
    note: str | None


def select_within_limit(decisions: RowDecisions, cost_settings: CostSettings) -> LimitedSelection:
    """Select the rows of highest expected gain that fit, or all recommended rows if unlimited."""
    gains = decisions.expected_gains
    capacity = cost_settings.capacity
    if capacity is not None:
        allocation = allocate_capacity(gains, decisions.is_eligible, capacity)
        return LimitedSelection(allocation.is_selected, format_capacity_note(capacity))
    budget = cost_settings.budget
    if budget is None or decisions.action_cost is None:
        return LimitedSelection(decisions.is_recommended, None)

    action_costs = np.broadcast_to(decisions.action_cost, len(gains))
    allocation = allocate_budget(gains, decisions.is_eligible, action_costs, budget)
    is_selected = allocation.is_selected
    if allocation.optimality_gap:
        optimality = f"within {allocation.optimality_gap:.2g} (as a share) of the bound"
    else:
        optimality = "the best possible"
    budget_note = format_budget_note(decisions, is_selected, budget)
    total_gain = gains[is_selected].sum()
    return LimitedSelection(
        is_selected, f"{budget_note} Its expected gain, {total_gain:,.6g}, is {optimality}."
    )


def format_capacity_note(capacity: int) -> str:
    """Format the note on how `capacity` is allocated."""
    return f"The capacity of {capacity:,} goes by expected gain, then by file order."


def format_budget_note(decisions: RowDecisions, is_selected: BoolArray, budget: float) -> str:
    """Format the note on how much of `budget` the selected rows spend."""
    assert decisions.action_cost is not None
    action_costs = np.broadcast_to(decisions.action_cost, len(is_selected))
    return f"The list spends {action_costs[is_selected].sum():,.10g} of {budget:,.10g}."
