"""Per-row costs: a column, a multiple of a column, or an arithmetic expression over columns."""

import re

import numpy as np

from costcut.base.errors import InputError, pluralize, quote_text
from costcut.config.parsers import CostColumn, parse_scaled_column
from costcut.io.numeric_columns import read_bounded_floats
from costcut.io.table import Table
from costcut.stats.arrays import FloatArray
lazy from costcut.formula.expressions import check_variable, evaluate_expression, list_column_names
lazy from costcut.formula.syntax import SyntaxNode, parse_expression

_MIN_COST = 1e-30
_MAX_COST = 1e30


def list_cost_columns(*costs: object) -> tuple[list[str], list[str]]:
    """List the columns that `costs` require, and the columns that they may refer to.

    A cost such as "a-b" is ambiguous until the header is read: it names one column or two.
    Constant costs are ignored.
    """
    required_columns: list[str] = []
    candidate_columns: list[str] = []
    for cost in costs:
        if not isinstance(cost, CostColumn):
            continue
        expression = _parse_cost_expression(cost.column)
        scaled_column = parse_scaled_column(cost.column)
        if expression is None and scaled_column.column == cost.column:
            required_columns.append(cost.column)
            continue
        candidate_columns += [cost.column, scaled_column.column]
        if expression is not None:
            candidate_columns += list_column_names(expression)
    return required_columns, candidate_columns


def read_cost(
    table: Table, cost: float | CostColumn, *, allow_zero: bool = False, strict: bool = True
) -> FloatArray | float:
    """Return a constant `cost` unchanged, or read a per-row `cost` from `table`.

    A cost must be positive, or non-negative if `allow_zero`. An invalid cost raises an InputError
    if `strict`, and otherwise becomes NaN.
    """
    if not isinstance(cost, CostColumn):
        return cost
    # An existing column takes precedence over any other interpretation of its name.
    if table.has_column(cost.column):
        return _read_cost_column(table, cost.column, allow_zero, strict) * cost.factor
    scaled_column = parse_scaled_column(cost.column)
    if not table.has_column(scaled_column.column):
        expression = _parse_cost_expression(cost.column)
        if expression is not None:
            return _evaluate_cost_expression(table, expression, allow_zero, strict) * cost.factor
    factor = cost.factor * scaled_column.factor
    return _read_cost_column(table, scaled_column.column, allow_zero, strict) * factor


def _parse_cost_expression(text: str) -> SyntaxNode | None:
    """Parse `text` as arithmetic over columns, or return None if it can only be a column name."""
    text_without_percent_signs = re.sub(r"([\d.]+)%", r"(\1/100)", text)
    try:
        expression = parse_expression(text_without_percent_signs)
        check_variable(SyntaxNode("call", "I", (expression,)))
    except InputError:
        return None
    if not expression.children or any(node.kind == "label" for node in expression.list_nodes()):
        return None
    return expression


def _read_cost_column(table: Table, name: str, allow_zero: bool, strict: bool) -> FloatArray:
    costs = read_bounded_floats(table, name)
    if not strict:
        return np.where(costs > 0, costs, np.nan)
    if allow_zero:
        hint = "An action cost must be 0 or more: correct the column."
        table.reject_invalid_values(name, costs < 0, "below 0", hint)
    else:
        hint = "Every cost must be above 0: correct the column."
        table.reject_invalid_values(name, costs <= 0, "of 0 or less", hint)
    return costs


def _evaluate_cost_expression(
    table: Table, expression: SyntaxNode, allow_zero: bool, strict: bool
) -> FloatArray:
    """Evaluate `expression` on each row. A row with a missing operand has the cost NaN."""
    columns = {name: read_bounded_floats(table, name) for name in list_column_names(expression)}
    is_missing = np.logical_or.reduce([np.isnan(column) for column in columns.values()])
    costs = evaluate_expression(expression, lambda node: columns[node.text])
    is_valid = (costs >= _MIN_COST) & (costs <= _MAX_COST)
    if allow_zero:
        is_valid |= costs == 0
    is_invalid = ~is_valid & ~is_missing
    if strict and is_invalid.any():
        first_index = int(is_invalid.argmax())
        requirement = "0 or a number" if allow_zero else "a number"
        raise InputError(
            f"Cost {quote_text(expression.to_text())} must be {requirement} above 0, in "
            f"[{_MIN_COST:g}, {_MAX_COST:g}]; got {costs[first_index]:.6g} on "
            f"{table.locate_row(first_index)} ({pluralize(int(is_invalid.sum()), 'invalid row')}). "
            "Correct the expression or the columns that it reads."
        )
    return np.where(is_missing | is_invalid, np.nan, costs)
