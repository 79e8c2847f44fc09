"""Reversal of the decisions on a random sample of rows, so that their outcomes are observed.

An audit acts on a sample of the skipped rows. A holdout skips a sample of the selected rows.
"""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from costcut.base.errors import InputError, pluralize
from costcut.base.interface import format_option
from costcut.config.cost_settings import CostSettings
from costcut.config.scoring_settings import ScoringSettings
from costcut.dataset.audit_columns import AUDIT_PROBABILITY_COLUMN, AUDITED_COLUMN
from costcut.io.arrow_arrays import ArrowArray, from_numpy
from costcut.scoring.action_limits import select_within_limit
from costcut.scoring.table_scorer import RowDecisions
from costcut.stats.arrays import BoolArray, FloatArray

_LIMIT_TOLERANCE = 1e-9
# The largest feasible proportion is shown rounded down to a multiple of 1 / this value.
_PROPORTION_RESOLUTION = 1000


@dataclass(frozen=True)
class AuditedSelection:
    """The rows to act on after an audit or a holdout, with its notes and output columns."""

    is_selected: BoolArray
    notes: list[str]
    columns: dict[str, ArrowArray]


def apply_audit(
    decisions: RowDecisions,
    is_selected_without_audit: BoolArray,
    scoring_settings: ScoringSettings,
    cost_settings: CostSettings,
    *,
    seed: int,
    uses_model_policy: bool,
) -> AuditedSelection:
    """Draw the audit or holdout sample, and reverse its decisions within any limit.

    The expected cost of the reversals is reported only if `uses_model_policy`, since it is
    computed from the model's probabilities.
    """
    proportion = float(scoring_settings.audit or scoring_settings.holdout or 0)
    gains = decisions.expected_gains
    is_scored = decisions.is_scored
    action_costs = None
    if decisions.action_cost is not None:
        action_costs = np.broadcast_to(decisions.action_cost, len(gains))

    is_selected = is_selected_without_audit
    if scoring_settings.audit:
        reduced_limit = _reserve_audit_limit(cost_settings, proportion, is_scored, action_costs)
        if reduced_limit is not None:
            is_selected = select_within_limit(decisions, reduced_limit).is_selected
        is_candidate = is_scored & ~is_selected
    else:
        is_candidate = is_selected
    is_sampled = _draw_systematic_sample(is_candidate, proportion, gains, action_costs, seed)
    is_selected = is_selected ^ is_sampled

    if uses_model_policy:
        cost_note = _format_cost_note(gains, is_selected_without_audit, is_selected)
    else:
        cost_note = "Its cost is not known, since the report does not rely on the model."
    notes = [
        _format_sample_note(is_sampled, is_candidate, is_holdout=not scoring_settings.audit),
        cost_note,
        f"Keep {AUDITED_COLUMN} and {AUDIT_PROBABILITY_COLUMN} with the outcomes; a report then "
        "uses them.",
    ]
    columns = {
        AUDITED_COLUMN: from_numpy(is_sampled.view(np.int8), is_scored),
        AUDIT_PROBABILITY_COLUMN: from_numpy(np.full(len(gains), proportion), is_candidate),
    }
    return AuditedSelection(is_selected, notes, columns)


def _reserve_audit_limit(
    cost_settings: CostSettings,
    proportion: float,
    is_scored: BoolArray,
    action_costs: FloatArray | None,
) -> CostSettings | None:
    """Return `cost_settings` with the limit reduced by the audit's needs, or None if unlimited."""
    if cost_settings.capacity is not None:
        unit_costs = np.ones(is_scored.sum())
        capacity = _compute_remaining_limit(
            cost_settings.capacity, unit_costs, proportion, is_capacity=True
        )
        return replace(cost_settings, capacity=int(capacity))
    if cost_settings.budget and action_costs is not None:
        budget = _compute_remaining_limit(
            cost_settings.budget, action_costs[is_scored], proportion, is_capacity=False
        )
        return replace(cost_settings, budget=budget)
    return None


def _compute_remaining_limit(
    limit: float, action_costs: FloatArray, proportion: float, *, is_capacity: bool
) -> float:
    """Return how much of `limit` the best rows may use, so that any sample of the rest fits too."""
    # A systematic sample can exceed its expected cost by up to the cost of one row.
    margin = 0.0 if is_capacity else float(action_costs.max(initial=0))
    total_cost = float(action_costs.sum())
    slack = limit - proportion * total_cost - margin
    if slack < -_LIMIT_TOLERANCE:
        max_steps = np.floor(_PROPORTION_RESOLUTION * max(limit - margin, 0) / action_costs.sum())
        limit_name = "capacity" if is_capacity else "budget"
        raise InputError(
            f"{format_option('audit', proportion)} does not fit within "
            f"{format_option(limit_name, limit)}. At {max_steps / _PROPORTION_RESOLUTION:g} it "
            f"would take all of the {limit_name}. Reduce {format_option('audit')}, or increase "
            f"{format_option(limit_name)}."
        )
    if proportion >= 1:
        return limit
    # This solves remaining + proportion * (total_cost - remaining) + margin = limit.
    remaining_limit = slack / (1 - proportion)
    # A capacity is truncated to an integer, which rounding error must not lower.
    return remaining_limit + _LIMIT_TOLERANCE if is_capacity else remaining_limit


def _draw_systematic_sample(
    is_candidate: BoolArray,
    proportion: float,
    gains: FloatArray,
    action_costs: FloatArray | None,
    seed: int,
) -> BoolArray:
    """Sample each candidate with probability `proportion`, systematically from a random start.

    The candidates are sorted by action cost and gain, so that the sample spans both. The same rows
    and `seed` give the same sample.
    """
    row_indices = np.flatnonzero(is_candidate)
    rng = np.random.default_rng([seed, zlib.crc32(gains[row_indices].tobytes())])
    row_indices = rng.permutation(row_indices)  # Break ties at random.
    sort_columns = [gains] if action_costs is None else [gains, action_costs]
    row_indices = row_indices[np.lexsort([column[row_indices] for column in sort_columns])]
    cumulative_counts = np.floor(rng.random() + proportion * np.arange(len(row_indices) + 1))
    is_sampled = np.zeros(len(is_candidate), np.bool_)
    is_sampled[row_indices[np.diff(cumulative_counts) > 0]] = True
    return is_sampled


def _format_sample_note(is_sampled: BoolArray, is_candidate: BoolArray, *, is_holdout: bool) -> str:
    audit_decision = "skips" if is_holdout else "acts on"
    rule_decision = "acted on" if is_holdout else "skipped"
    return (
        f"The audit {audit_decision} {is_sampled.sum():,} of the "
        f"{pluralize(int(is_candidate.sum()), 'row')} that would be {rule_decision}."
    )


def _format_cost_note(
    gains: FloatArray, is_selected_without_audit: BoolArray, is_selected: BoolArray
) -> str:
    gain_without_audit = gains[is_selected_without_audit].sum()
    audit_cost = gain_without_audit - gains[is_selected].sum()
    rounded_cost = float(f"{audit_cost:.3g}")
    note = f"It is expected to cost {rounded_cost:,.10g}, in the costs' unit"
    if gain_without_audit > 0:
        return f"{note}: {audit_cost / gain_without_audit:.1%} of the list's expected gain."
    return f"{note}."
