"""The columns that `apply` writes to a decision log: the decisions and the audit sample."""

import numpy as np

from costcut.base.errors import InputError
from costcut.dataset.categorical_columns import read_baseline_decisions
from costcut.io.categorical import OutcomeColumn
from costcut.io.number_parsing import read_numbers
from costcut.io.table import Table
from costcut.stats.arrays import BoolArray, FloatArray, IntArray, count_rows

DECISION_COLUMN = "act"
AUDITED_COLUMN = "audited"
AUDIT_PROBABILITY_COLUMN = "audit_chance"
SCORING_OUTPUT_COLUMNS = (
    DECISION_COLUMN,
    "probability",
    "expected_gain",
    "rank",
    "not_scored",
    "action",
    AUDITED_COLUMN,
    AUDIT_PROBABILITY_COLUMN,
)
# `apply` adds this prefix if the input already has a column with the plain name.
_COLUMN_PREFIX = "costcut_"
DECISION_LOG_COLUMNS = tuple(
    prefix + name
    for name in (AUDITED_COLUMN, AUDIT_PROBABILITY_COLUMN, DECISION_COLUMN)
    for prefix in (_COLUMN_PREFIX, "")
)

# The proportion of unaudited rows that must have outcomes for the audit to be unnecessary.
_MIN_LABELED_PROPORTION = 0.9
# The largest excess of audited events, in Poisson standard deviations, that counts as noise.
_MAX_EVENT_Z_SCORE = 3


def _find_log_column(table: Table, name: str) -> str | None:
    """Return the name under which `apply` wrote column `name`, or None if `table` lacks it."""
    return next(filter(table.has_column, (_COLUMN_PREFIX + name, name)), None)


def read_audit_weights(table: Table, outcome: OutcomeColumn) -> FloatArray | None:
    """Return inverse probability weights for the audit sample, or None if none are needed.

    A row that was eligible but not audited has weight 0. An ineligible row has weight 1.
    """
    audited_column = _find_log_column(table, AUDITED_COLUMN)
    probability_column = _find_log_column(table, AUDIT_PROBABILITY_COLUMN)
    if audited_column is None or probability_column is None:
        return None
    probabilities = read_numbers(table, probability_column).values.astype(np.float64)
    is_eligible = ~np.isnan(probabilities)
    if not is_eligible.any():
        return None

    hint = "Keep the audit columns as `apply` wrote them."
    table.reject_invalid_values(
        probability_column, (probabilities <= 0) | (probabilities > 1), "outside (0, 1]", hint
    )
    indicators = read_numbers(table, audited_column).values
    table.reject_invalid_values(
        audited_column, is_eligible & ~np.isin(indicators, (0, 1)), "other than 0 or 1", hint
    )
    if _has_unaudited_outcomes(
        outcome, is_eligible & (indicators == 1), is_eligible & (indicators == 0), table.frequencies
    ):
        return None
    return np.where(is_eligible, indicators / probabilities, 1.0)


def _has_unaudited_outcomes(
    outcome: OutcomeColumn,
    is_audited: BoolArray,
    is_unaudited: BoolArray,
    frequencies: IntArray | None,
) -> bool:
    """Return whether the outcomes of the eligible rows outside the audit were observed too.

    A log may record a non-event for every row that was not examined. In that case the audited
    rows have significantly more events than the event rate of the unaudited rows predicts.
    """
    is_unaudited_labeled = is_unaudited & outcome.is_labeled
    if not is_unaudited_labeled.any():
        return False
    labeled_count = count_rows(is_unaudited_labeled, frequencies)
    if labeled_count < _MIN_LABELED_PROPORTION * count_rows(is_unaudited, frequencies):
        return False

    event_rate = count_rows(outcome.labels & is_unaudited_labeled, frequencies) / labeled_count
    is_audited_labeled = is_audited & outcome.is_labeled
    expected_count = event_rate * count_rows(is_audited_labeled, frequencies)
    if not expected_count:
        return False
    max_event_count: float = expected_count + _MAX_EVENT_Z_SCORE * expected_count**0.5
    return count_rows(outcome.labels & is_audited_labeled, frequencies) <= max_event_count


def read_logged_decisions(table: Table) -> FloatArray | None:
    """Return the logged decisions as 1 or 0, with NaN for audited rows, or None if absent."""
    decision_column = _find_log_column(table, DECISION_COLUMN)
    if decision_column is None:
        return None
    try:
        decisions = read_baseline_decisions(table, decision_column, None, [])
    except InputError:  # An unrelated column that has the same name.
        return None
    audited_column = _find_log_column(table, AUDITED_COLUMN)
    if audited_column is None or _find_log_column(table, AUDIT_PROBABILITY_COLUMN) is None:
        return decisions
    return np.where(read_numbers(table, audited_column).values == 1, np.nan, decisions)
