"""Expansion of a formula into terms (Wilkinson and Rogers, 1973), with R's semantics and order."""

from collections.abc import Sequence
from dataclasses import dataclass

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.base.limits import check_limit
from costcut.formula.syntax import SyntaxNode, parse_expression
lazy from costcut.formula.expressions import check_variable, list_column_names

type _Term = frozenset[SyntaxNode]

DOT_NODE = SyntaxNode("name", ".")
_TERM_OPERATORS = ("+", "-", "*", "/", ":", "^", "%in%")


@dataclass(frozen=True)
class Formula:
    """A parsed formula.

    As in R, a variable is an expression such as log(x), and a term is one variable or an
    interaction of several.
    """

    outcome: str
    right_hand_side: SyntaxNode
    has_intercept: bool
    terms: list[tuple[SyntaxNode, ...]]
    """Main effects come first. A term's variables are in order of first appearance."""
    all_variables: list[SyntaxNode]
    """Every variable that appears, including those of removed terms."""

    @property
    def has_dot(self) -> bool:
        """Whether the right-hand side contains `.`."""
        return DOT_NODE in self.right_hand_side.list_nodes()

    @property
    def offsets(self) -> list[SyntaxNode]:
        """The offset() variables, which are added to the log-odds without a coefficient."""
        return [variable for variable in self.all_variables if _is_offset(variable)]

    @property
    def variables(self) -> list[SyntaxNode]:
        """The variables of the terms and offsets, in order of first appearance."""
        used_variables = set(self.offsets).union(*self.terms)
        return [variable for variable in self.all_variables if variable in used_variables]

    @property
    def columns(self) -> list[str]:
        """The distinct names of the columns that `variables` read."""
        names = (name for variable in self.variables for name in list_column_names(variable))
        return list(dict.fromkeys(names))


def _is_offset(node: SyntaxNode) -> bool:
    return node.kind == "call" and node.text == "offset"


def parse_formula(text: str, dot_columns: Sequence[str] = ()) -> Formula:
    """Parse the formula `text`, expanding `.` to `dot_columns`."""
    tree = parse_expression(text)
    if tree.kind != "operator" or tree.text != "~" or tree.children[0].kind != "name":
        raise InputError(
            "The formula must start with the outcome column and a ~, as in 'y ~ a + b'; "
            f"got {quote_text(text)}. Select the positive label with {format_option('event')}."
        )
    outcome, right_hand_side = tree.children
    expander = _TermExpander(dot_columns)
    terms = [term for term in expander.expand_node(right_hand_side) if term != {outcome}]
    all_variables = list(expander.variables)
    ordered_terms = [
        tuple(sorted(term, key=all_variables.index)) for term in sorted(terms, key=len)
    ]
    formula = Formula(
        outcome=outcome.text,
        right_hand_side=right_hand_side,
        has_intercept=expander.has_intercept,
        terms=ordered_terms,
        all_variables=all_variables,
    )
    if formula.outcome in formula.columns:
        raise InputError(
            f"The outcome {quote_text(formula.outcome)} cannot also be a predictor. "
            "Remove it from the right-hand side of the formula."
        )
    return formula


class _TermExpander:
    """A syntax tree visitor that also records the intercept and the variables it encounters."""

    def __init__(self, dot_columns: Sequence[str]) -> None:
        self._dot_columns = dot_columns
        self.has_intercept = True
        self.variables: dict[SyntaxNode, None] = {}  # An ordered set.

    def expand_node(self, node: SyntaxNode, *, is_negated: bool = False) -> list[_Term]:
        """Return the terms of `node`. `is_negated` is true under an odd number of minus signs."""
        if node.kind == "number" and float(node.text) in (0, 1):
            # `+ 1` and `- 0` add the intercept; `- 1` and `+ 0` remove it.
            self.has_intercept = (float(node.text) == 1) != is_negated
            return []
        if node.kind in ("name", "call"):
            return self._expand_variable(node)
        is_minus = node.text == "-"
        is_last_operand_negated = is_negated != is_minus
        if len(node.children) == 1:
            terms = self.expand_node(node.children[0], is_negated=is_last_operand_negated)
            return [] if is_minus else terms
        if node.kind != "operator" or node.text not in _TERM_OPERATORS:
            raise InputError(
                f"{quote_text(node.to_text())} is not a term of a logistic model. "
                "Put arithmetic inside I(), as in I(x / 2)."
            )
        left = self.expand_node(node.children[0], is_negated=is_negated)
        if node.text == "^":
            return _expand_power(left, node.children[1])
        right = self.expand_node(node.children[1], is_negated=is_last_operand_negated)
        return _deduplicate_terms(_apply_operator(node.text, left, right))

    def _expand_variable(self, node: SyntaxNode) -> list[_Term]:
        if node == DOT_NODE:
            variables = [SyntaxNode("name", name) for name in self._dot_columns]
        else:
            variables = [node]
        for variable in variables:
            check_variable(variable)
            self.variables[variable] = None
        return [frozenset([variable]) for variable in variables if not _is_offset(variable)]


def _apply_operator(operator: str, left: list[_Term], right: list[_Term]) -> list[_Term]:
    match operator:
        case "+":
            return left + right
        case "-":
            return [term for term in left if term not in right]
        case ":":
            return _build_interactions(left, right)
        case "*":
            return left + right + _build_interactions(left, right)
        case "/":
            return left + _build_interactions([frozenset().union(*left)], right)
        case _:  # %in%
            return _build_interactions(left, [frozenset().union(*right)])


def _expand_power(terms: list[_Term], exponent: SyntaxNode) -> list[_Term]:
    """Return `terms` and their interactions up to order `exponent`."""
    if exponent.kind != "number" or not exponent.text.isdecimal() or int(exponent.text) < 1:
        raise InputError(
            "The exponent of ^ in a formula must be a positive integer; got "
            f"{quote_text(exponent.to_text())}. For a power of x, write I(x^0.5)."
        )
    max_order = min(int(exponent.text), len(terms))
    expanded_terms = terms
    for _ in range(max_order - 1):
        expanded_terms = _deduplicate_terms(_build_interactions(terms, expanded_terms))
    return expanded_terms


def _build_interactions(left: list[_Term], right: list[_Term]) -> list[_Term]:
    return [left_term | right_term for left_term in left for right_term in right]


def _deduplicate_terms(terms: list[_Term]) -> list[_Term]:
    """Remove duplicates, and raise if the remaining terms exceed the coefficient limit."""
    distinct_terms = list(dict.fromkeys(terms))
    check_limit("coefficients", len(distinct_terms), "The formula", "Use fewer terms.")
    return distinct_terms
