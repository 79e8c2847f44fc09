"""Validation and evaluation of the expression inside a formula variable, such as log(x + 1)."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from costcut.base.errors import InputError, quote_text
from costcut.formula.syntax import SyntaxNode
from costcut.stats.arrays import FloatArray
from costcut.stats.calibration.logistic import expit, logit

type _Function = Callable[..., Any]
type _InputReader = Callable[[SyntaxNode], FloatArray]

_UNARY_FUNCTIONS: dict[str, _Function] = {
    "I": lambda x: x,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "floor": np.floor,
    "ceiling": np.ceil,
    "qlogis": logit,
    "plogis": expit,
}
_BINARY_FUNCTIONS: dict[str, _Function] = {
    "log": lambda x, base: np.log(x) / np.log(base),
    "pmin": np.minimum,
    "pmax": np.maximum,
}
_UNARY_OPERATORS: dict[str, _Function] = {"(": operator.pos, "+": operator.pos, "-": operator.neg}
_LOGICAL_OPERATORS: dict[str, _Function] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
_BINARY_OPERATORS: dict[str, _Function] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    **_LOGICAL_OPERATORS,
}
FACTOR_FUNCTIONS = ("factor", "as.factor")
# These define how a whole variable is encoded, so they cannot be nested in an expression.
_WRAPPER_FUNCTIONS = (*FACTOR_FUNCTIONS, "poly", "scale", "offset")
_PI_NODE = SyntaxNode("name", "pi")
_MAX_POLYNOMIAL_DEGREE = 10
_R_BOOLEANS = {"TRUE": True, "T": True, "FALSE": False, "F": False}


def unwrap_variable(variable: SyntaxNode) -> SyntaxNode:
    """Return the expression of `variable` without its poly(), scale(), offset() or factor()."""
    if variable.kind == "call" and variable.text in _WRAPPER_FUNCTIONS:
        return variable.children[0]
    return variable


def list_column_names(variable: SyntaxNode) -> list[str]:
    """List the columns that `variable` reads. `pi` is a column only when it stands alone."""
    expression = unwrap_variable(variable)
    if expression.kind == "name":
        return [expression.text]
    nodes = expression.list_nodes()
    return [node.text for node in nodes if node.kind == "name" and node != _PI_NODE]


def is_label_comparison(node: SyntaxNode) -> bool:
    """Return whether `node` compares a column with a label, as in sex == "F"."""
    is_equality = node.kind == "operator" and node.text in ("==", "!=")
    return is_equality and [child.kind for child in node.children] == ["name", "label"]


def list_input_nodes(node: SyntaxNode) -> list[SyntaxNode]:
    """List the nodes that are read from the table: numeric columns and label comparisons."""
    if node.kind == "name" or is_label_comparison(node):
        return [node]
    children = [child for child in node.children if child != _PI_NODE]
    return [input_node for child in children for input_node in list_input_nodes(child)]


def is_logical_expression(variable: SyntaxNode) -> bool:
    """Return whether `variable` evaluates to TRUE or FALSE, which R encodes as a factor."""
    while variable.text in ("I", "(") and variable.children:
        variable = variable.children[0]
    return variable.kind == "operator" and variable.text in _LOGICAL_OPERATORS


def parse_poly_arguments(variable: SyntaxNode) -> tuple[int, bool]:
    """Return the `degree` and `raw` arguments of a poly() call."""
    arguments = {"degree": "1", "raw": "FALSE"}
    for argument in variable.children[1:]:
        if argument.kind == "operator" and argument.text == "=":
            keyword, value = argument.children
            arguments[keyword.to_text()] = value.to_text()
        else:
            arguments["degree"] = argument.to_text()
    degree = int(arguments["degree"]) if arguments["degree"].isdecimal() else 0
    if (
        arguments.keys() != {"degree", "raw"}
        or not 1 <= degree <= _MAX_POLYNOMIAL_DEGREE
        or arguments["raw"] not in _R_BOOLEANS
    ):
        raise InputError(
            f"poly() takes an integer degree of at least 1 and at most {_MAX_POLYNOMIAL_DEGREE}, "
            f"and raw = TRUE or FALSE; got {quote_text(variable.to_text())}. "
            "Write poly(x, 2) or poly(x, 2, raw = TRUE)."
        )
    return degree, _R_BOOLEANS[arguments["raw"]]


def check_variable(variable: SyntaxNode) -> None:
    """Raise unless `variable` uses only columns, numbers and supported operators and functions."""
    expression = unwrap_variable(variable)
    if variable.kind == "call" and variable.text == "poly":
        parse_poly_arguments(variable)
    elif expression is not variable and len(variable.children) > 1:
        raise InputError(
            f"{variable.text}() takes one argument in a formula; got "
            f"{quote_text(variable.to_text())}. Remove the other arguments."
        )
    nodes = expression.list_nodes()
    for node in nodes:
        if node.children and _find_function(node) is None:
            supported_names = sorted({*_UNARY_FUNCTIONS, *_BINARY_FUNCTIONS, *_WRAPPER_FUNCTIONS})
            raise InputError(
                f"The formula does not support {quote_text(node.to_text())}. "
                f"Use the functions {', '.join(supported_names)}; of these, "
                f"{', '.join(_WRAPPER_FUNCTIONS)} must be the outermost call."
            )
    label_count = sum(node.kind == "label" for node in nodes)
    if label_count != sum(map(is_label_comparison, nodes)):
        raise InputError(
            "A label in a formula can only be compared with a column; got "
            f'{quote_text(variable.to_text())}. Write a comparison such as sex == "F".'
        )
    column_names = list_column_names(variable)
    if not column_names or "." in column_names:
        raise InputError(
            f"A formula term must name a column; got {quote_text(variable.to_text())}. "
            "Name a column in the term, or remove it."
        )


def _find_function(node: SyntaxNode) -> _Function | None:
    """Return the implementation of a call or operator, or None if it is unsupported."""
    is_call = node.kind == "call"
    match len(node.children):
        case 1:
            functions = _UNARY_FUNCTIONS if is_call else _UNARY_OPERATORS
        case 2:
            functions = _BINARY_FUNCTIONS if is_call else _BINARY_OPERATORS
        case _:
            return None
    return functions.get(node.text)


def evaluate_expression(node: SyntaxNode, read_input: _InputReader) -> FloatArray:
    """Evaluate an expression that has passed `check_variable` on every row.

    `read_input` returns the values of a column name or a label comparison.
    """
    if node.kind == "name":  # On its own, `pi` is a column too.
        return np.asarray(read_input(node))
    return np.asarray(_evaluate_node(node, read_input))


def _evaluate_node(node: SyntaxNode, read_input: _InputReader) -> FloatArray | float:
    if node.kind == "number":
        return np.float64(node.text)
    if node == _PI_NODE:
        return np.pi
    if node.kind == "name" or is_label_comparison(node):
        return read_input(node)
    function = _find_function(node)
    assert function is not None
    operands = (_evaluate_node(child, read_input) for child in node.children)
    with np.errstate(all="ignore"):  # The caller handles non-finite results.
        return np.asarray(function(*operands), np.float64)
