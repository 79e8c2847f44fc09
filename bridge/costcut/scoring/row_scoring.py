"""Probabilities, expected gains and decisions for new rows under one rule."""

from typing import NamedTuple

import numpy as np

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.config.parsers import CostColumn
from costcut.formula.cost_columns import read_cost
from costcut.inference.rule_scores import compute_rule_scores
from costcut.inference.rule_selection import SelectedRule
from costcut.io.table import Table
from costcut.schema.stored_rule import StoredRule
from costcut.scoring.drift_checks import (
    check_score_scale,
    check_value_scale,
    describe_score_drift,
    find_out_of_range_rows,
)
from costcut.stats.arrays import BoolArray, FloatArray
lazy from costcut.dataset.categorical_columns import read_baseline_decisions
lazy from costcut.inference.r_predictions import read_numeric_predictor


class ScoredRows(NamedTuple):
    """The output of one rule for each row."""

    probabilities: FloatArray
    expected_gains: FloatArray
    """NaN for a row that cannot be scored."""
    decisions: BoolArray
    is_out_of_range: BoolArray
    """Whether an input is too far outside the evaluated range for the row to be scored."""
    drift_note: str | None


def score_rows(
    table: Table,
    selected_rule: SelectedRule,
    r_probabilities: FloatArray | None,
    *,
    match_case: bool,
    is_batch: bool,
) -> ScoredRows:
    """Apply `selected_rule` to `table`, with `r_probabilities` as the scores of an R model.

    If `is_batch`, skip the distribution checks, because a batch does not represent its table.
    """
    stored_rule = selected_rule.result.rule
    rule = selected_rule.rule
    if r_probabilities is None:
        scores, inputs = compute_rule_scores(table, stored_rule, match_case)
    else:
        scores = r_probabilities
        inputs = _read_r_model_inputs(table, stored_rule)

    is_out_of_range = np.zeros(len(scores), np.bool_)
    if rule.policy == "model":
        is_out_of_range |= find_out_of_range_rows(inputs, stored_rule)
    if not is_batch:
        _check_input_scales(table, selected_rule, scores)
    if is_out_of_range.any():
        scores = np.where(is_out_of_range, np.nan, scores)

    cost_fp = read_cost(table, stored_rule.cost_fp, strict=False)
    cost_fn = read_cost(table, stored_rule.cost_fn, strict=False)
    drift_note = None
    if not is_batch:
        drift_note = describe_score_drift(
            rule.to_risk_scores(scores), selected_rule.result, rule.direction
        )
    probabilities, gains = rule.compute_expected_gain(scores, cost_fp, cost_fn)
    decisions = rule.compute_decisions(scores, cost_fp, cost_fn)
    if selected_rule.baseline_column is not None:
        column, positive_label = selected_rule.baseline_column
        baseline_decisions = _read_baseline_column(
            table, column, positive_label, stored_rule.baseline_labels
        )
        gains = np.where(np.isnan(baseline_decisions), np.nan, gains)
        decisions = baseline_decisions == 1
    return ScoredRows(probabilities, gains, decisions, is_out_of_range, drift_note)


def _check_input_scales(table: Table, selected_rule: SelectedRule, scores: FloatArray) -> None:
    """Check the units of the scores and of the cost columns, if the policy depends on them."""
    result = selected_rule.result
    policy = selected_rule.rule.policy
    if policy == "model":
        check_score_scale(scores, result)
    if policy in ("model", "costs"):
        for reference_range in result.rule.cost_ranges:
            costs = read_cost(table, CostColumn(reference_range.column), strict=False)
            check_value_scale(np.asarray(costs), reference_range, result.n)


def _read_r_model_inputs(table: Table, stored_rule: StoredRule) -> dict[str, FloatArray]:
    """Read the numeric predictors that have a reference range."""
    columns = [reference_range.column for reference_range in stored_rule.ranges]
    return {column: read_numeric_predictor(column, table) for column in columns}


def _read_baseline_column(
    table: Table, column: str, positive_label: str | None, known_labels: list[str]
) -> FloatArray:
    if not table.has_column(column):
        raise InputError(
            f"The result recommends keeping the baseline policy, but {table.source_name} has no "
            f"column {quote_text(column)} with its decisions. Add the column, or pass "
            f"{format_option('rule', 'cost')} to follow the model instead."
        )
    return read_baseline_decisions(table, column, positive_label, known_labels)
