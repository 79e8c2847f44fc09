"""The design matrix, with R's treatment contrasts, column order and column names."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from costcut.base.errors import InputError, quote_text
from costcut.base.limits import check_limit
from costcut.formula.model_frame import ModelFrame
from costcut.formula.syntax import SyntaxNode
from costcut.formula.terms import Formula
from costcut.io.categorical import CategoricalColumn
from costcut.stats.arrays import FloatArray, IntArray
lazy from costcut.formula.expressions import parse_poly_arguments


class _LazyColumn(NamedTuple):
    """An encoded column of one variable, computed only after the size limits are checked."""

    name: str
    compute_values: Callable[[], FloatArray]


type _EncodedTerm = list[list[_LazyColumn]]
"""The encoded columns of each variable in a term."""


@dataclass(frozen=True)
class DesignInfo:
    """The encoding learned from the training rows, keyed by the text of each variable."""

    levels: dict[str, list[str]]
    transform_state: dict[str, list[float]]
    """The mean and standard deviation for scale(); the recurrence coefficients for poly()."""

    @classmethod
    def from_frame(cls, frame: ModelFrame) -> DesignInfo:
        """Learn the factor levels and the scale() and poly() parameters from `frame`."""
        levels = {}
        transform_state = {}
        for variable, values in frame.values.items():
            name = variable.to_text()
            if isinstance(values, CategoricalColumn):
                levels[name] = _list_observed_levels(name, values)
            elif variable.kind == "call" and variable.text in ("poly", "scale"):
                # Sort, so that rounding errors do not depend on the row order.
                transform_state[name] = _fit_transform_state(variable, np.sort(values))
        return cls(levels, transform_state)

    def encode_levels(self, variable: SyntaxNode, column: CategoricalColumn) -> IntArray:
        """Return each row's index into the learned levels, or -1 if missing or unseen."""
        index_by_level = {
            column.normalize_label(level): index
            for index, level in enumerate(self.levels[variable.to_text()])
        }
        indices = [index_by_level.get(column.normalize_label(level), -1) for level in column.levels]
        # The last element maps the code of a missing value, -1, to itself.
        index_by_code = np.array([*indices, -1])
        # The training file may have had the stored values without their value labels.
        for stored_value, code in column.codes_by_stored_value.items():
            if index_by_code[code] < 0:
                index_by_code[code] = index_by_level.get(stored_value, -1)
        return np.take(index_by_code, column.codes)


def _list_observed_levels(name: str, column: CategoricalColumn) -> list[str]:
    levels = [column.levels[code] for code in np.unique(column.codes)]
    if len(levels) == 1:
        raise InputError(
            f"The factor {quote_text(name)} has only one level in these rows, "
            f"{quote_text(levels[0])}, so its effect cannot be estimated. "
            "Remove it from the formula."
        )
    return levels


def _fit_transform_state(variable: SyntaxNode, sorted_values: FloatArray) -> list[float]:
    """Return the parameters of a scale() or poly() variable."""
    if variable.text == "scale":
        _check_distinct_count(variable, sorted_values, min_count=2)
        return [float(sorted_values.mean()), float(sorted_values.std(ddof=1))]
    degree, is_raw = parse_poly_arguments(variable)
    if is_raw:
        return []
    _check_distinct_count(variable, sorted_values, min_count=degree + 1)
    return _fit_orthogonal_polynomials(sorted_values, degree)


def _check_distinct_count(variable: SyntaxNode, sorted_values: FloatArray, min_count: int) -> None:
    distinct_count = np.count_nonzero(np.diff(sorted_values)) + 1
    if distinct_count < min_count:
        hint = "Remove it from the formula." if distinct_count == 1 else "Use a lower degree."
        raise InputError(
            f"The formula term {quote_text(variable.to_text())} needs at least {min_count} "
            f"distinct values; got {distinct_count}. {hint}"
        )


def _fit_orthogonal_polynomials(x: FloatArray, degree: int) -> list[float]:
    """Return the three-term recurrence: a center and a squared norm per degree, interleaved."""
    recurrence: list[float] = []
    for _ in range(degree + 1):
        polynomial = _evaluate_orthogonal_polynomials(x, recurrence)[-1]
        squared_norm = polynomial @ polynomial
        center = x @ polynomial**2 / squared_norm
        recurrence += [float(center), float(squared_norm)]
    return recurrence


def _evaluate_orthogonal_polynomials(x: FloatArray, recurrence: list[float]) -> list[FloatArray]:
    """Return the unnormalized polynomials at `x`, from degree 0 to the number of centers."""
    centers = recurrence[::2]
    # The recurrence starts from degrees -1 and 0.
    squared_norms = [1.0, *recurrence[1::2]]
    polynomials: list[FloatArray] = [np.zeros(len(x)), np.ones(len(x))]
    for degree, center in enumerate(centers):
        norm_ratio = squared_norms[degree + 1] / squared_norms[degree]
        polynomials.append((x - center) * polynomials[-1] - norm_ratio * polynomials[-2])
    return polynomials[1:]


def compute_offset(formula: Formula, frame: ModelFrame) -> FloatArray:
    """Return the sum of the offset() variables on each row."""
    offsets = (np.asarray(frame.values[variable]) for variable in formula.offsets)
    return sum(offsets, np.zeros(len(frame)))


def build_design_matrix(
    formula: Formula, frame: ModelFrame, design_info: DesignInfo
) -> tuple[list[str], FloatArray]:
    """Return the coefficient names and the design matrix, of shape (coefficients, rows)."""
    encoded_terms = _encode_terms(formula, frame, design_info)
    term_widths = [math.prod(map(len, encoded_term)) for encoded_term in encoded_terms]
    row_count = len(frame)
    _check_design_size(formula, term_widths, row_count)
    names = ["(Intercept)"] if formula.has_intercept else []
    matrix = np.ones((len(names) + sum(term_widths), row_count))
    for encoded_term in encoded_terms:
        # Reverse the variables, so that the first one varies fastest, as in R.
        for columns in itertools.product(*reversed(encoded_term)):
            index = len(names)
            matrix[index] = reduce(np.multiply, (column.compute_values() for column in columns))
            name = ":".join(column.name for column in reversed(columns))
            names.append(f"{name} ({index})" if name in names else name)
    return names, matrix


def _check_design_size(formula: Formula, term_widths: list[int], row_count: int) -> None:
    if not term_widths:
        return
    max_width = max(term_widths)
    widest_term = formula.terms[term_widths.index(max_width)]
    term_name = ":".join(variable.to_text() for variable in widest_term)
    hint = (
        f"The term {quote_text(term_name)} alone has {max_width:,}. "
        "If it is an identifier, remove it from the formula."
    )
    check_limit("coefficients", sum(term_widths), "The model", hint)
    element_count = sum(term_widths) * row_count
    check_limit("design cells", element_count, "The model", "Use fewer terms or rows.")


def _encode_terms(
    formula: Formula, frame: ModelFrame, design_info: DesignInfo
) -> list[_EncodedTerm]:
    """Encode each term's variables, choosing between contrasts and indicators as R does."""
    # Without an intercept, the first factor keeps all its levels, which then span the intercept.
    spans_intercept = formula.has_intercept
    encoded_terms = []
    for term_index, term in enumerate(formula.terms):
        encoded_term = []
        for variable in term:
            name = variable.to_text()
            values = frame.values[variable]
            if not isinstance(values, CategoricalColumn):
                state = design_info.transform_state.get(name)
                encoded_term.append(_encode_numeric_variable(variable, values, state))
                continue
            margin = set(term) - {variable}
            drop_reference = spans_intercept and _is_spanned(margin, formula.terms[:term_index])
            spans_intercept = True
            codes = design_info.encode_levels(variable, values)
            indicators = [
                _LazyColumn(name + level, partial(np.equal, codes, code))
                for code, level in enumerate(design_info.levels[name])
            ]
            encoded_term.append(indicators[1:] if drop_reference else indicators)
        encoded_terms.append(encoded_term)
    return encoded_terms


def _is_spanned(margin: set[SyntaxNode], earlier_terms: list[tuple[SyntaxNode, ...]]) -> bool:
    """Return whether `margin`, a term less one variable, is empty or part of an earlier term."""
    return not margin or any(margin <= set(term) for term in earlier_terms)


def _encode_numeric_variable(
    variable: SyntaxNode, values: FloatArray, state: list[float] | None
) -> list[_LazyColumn]:
    name = variable.to_text()
    if state is None:
        return [_LazyColumn(name, lambda: values)]
    if variable.text == "scale":
        mean, standard_deviation = state
        return [_LazyColumn(name, lambda: (values - mean) / standard_deviation)]
    degree, is_raw = parse_poly_arguments(variable)
    powers = range(1, degree + 1)
    if is_raw:
        return [_LazyColumn(f"{name}{power}", partial(np.power, values, power)) for power in powers]
    # The last center and norm would only yield the polynomial of `degree` + 1.
    polynomials = _evaluate_orthogonal_polynomials(values, state[:-2])
    squared_norms = state[1::2]
    return [
        _LazyColumn(
            f"{name}{power}" if degree > 1 else name,
            partial(np.divide, polynomials[power], squared_norms[power] ** 0.5),
        )
        for power in powers
    ]
