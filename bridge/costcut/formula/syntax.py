"""A parser for R formulas and expressions, with R's operator precedence."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from costcut.base.errors import InputError, quote_text

_NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN_PATTERN = re.compile(
    r"\s*(?:"
    r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)L?"
    rf"|(?P<name>{_NAME_PATTERN})"
    r"|`(?P<backticked_name>[^`]+)`"
    r'|"(?P<double_quoted_label>[^"\\]*)"'
    r"|'(?P<single_quoted_label>[^'\\]*)'"
    r"|(?P<operator>%in%|\*\*|[<>=!]=|[-+*/:^~(),=<>&|])"
    r")"
)
_END_OF_INPUT = ""

# A higher precedence binds more tightly.
_PRECEDENCE = {
    "=": 1,
    "~": 2,
    "|": 3,
    "&": 4,
    **dict.fromkeys(("<", ">", "<=", ">=", "==", "!="), 5),
    **dict.fromkeys(("+", "-"), 6),
    **dict.fromkeys(("*", "/"), 7),
    "%in%": 8,
    ":": 9,
    "^": 11,
}
_UNARY_PRECEDENCE = 10
_UNSPACED_OPERATORS = ("^", ":", "/")
_MAX_EXCERPT_LENGTH = 30


class SyntaxNode(NamedTuple):
    """A node of an expression's syntax tree. A label is a string literal."""

    kind: Literal["name", "number", "label", "operator", "call"]
    text: str
    """The column name, number as typed, label, operator, "(" or function name."""
    children: tuple[SyntaxNode, ...] = ()

    def list_nodes(self) -> list[SyntaxNode]:
        """List this node and its descendants in pre-order."""
        return [self, *(node for child in self.children for node in child.list_nodes())]

    def to_text(self, rename: Callable[[SyntaxNode], str | None] = lambda _: None) -> str:
        """Format the tree as R prints it.

        `rename` returns the replacement text for a subtree, or None to format it as usual.
        """
        replacement = rename(self)
        if replacement is not None:
            return replacement
        operands = [child.to_text(rename) for child in self.children]
        match self.kind:
            case "number":
                return self.text
            case "name":
                return self.text if re.fullmatch(_NAME_PATTERN, self.text) else f"`{self.text}`"
            case "label":
                return f'"{self.text}"'
            case "call":
                return f"{self.text}({', '.join(operands)})"
            case "operator":
                return _format_operation(self.text, operands)


def _format_operation(operator: str, operands: list[str]) -> str:
    if operator == "(":
        return f"({operands[0]})"
    if len(operands) == 1:
        return operator + operands[0]
    separator = operator if operator in _UNSPACED_OPERATORS else f" {operator} "
    return separator.join(operands)


def parse_expression(text: str) -> SyntaxNode:
    """Parse `text` into a syntax tree."""
    try:
        parser = _Parser(text)
        tree = parser.parse_expression()
        # A long sum parses in a loop but yields a deep tree. Traverse it here, where the
        # recursion error is handled.
        tree.list_nodes()
    except RecursionError:
        raise InputError(
            f"The formula is too long or too deeply nested; got {len(text):,} characters. "
            "To use every column, write 'y ~ .'."
        ) from None
    parser.consume_operator(_END_OF_INPUT)
    return tree


class _Parser:
    """A precedence-climbing parser with one token of lookahead."""

    def __init__(self, text: str) -> None:
        self._text = text.strip()
        self._token_kind = ""
        self._token_text = ""
        self._token_start = 0
        self._token_end = 0
        self._read_token()

    def parse_expression(self, outer_precedence: int = 0) -> SyntaxNode:
        """Parse up to the first operator whose precedence is at most `outer_precedence`."""
        left = self._parse_operand()
        while self._token_kind == "operator":
            operator = self._token_text
            precedence = _PRECEDENCE.get(operator, 0)
            if precedence <= outer_precedence:
                break
            self._read_token()
            is_right_associative = operator == "^"
            right = self.parse_expression(precedence - 1 if is_right_associative else precedence)
            left = SyntaxNode("operator", operator, (left, right))
        return left

    def consume_operator(self, operator: str) -> None:
        """Consume the current token, which must be `operator`."""
        if not self._accept_operator(operator):
            raise self._build_syntax_error()

    def _accept_operator(self, operator: str) -> bool:
        """Consume the current token if it is `operator`, and return whether it was."""
        if self._token_kind != "operator" or self._token_text != operator:
            return False
        self._read_token()
        return True

    def _parse_operand(self) -> SyntaxNode:
        kind = self._token_kind
        text = self._token_text
        if self._accept_operator("-") or self._accept_operator("+"):
            return SyntaxNode("operator", text, (self.parse_expression(_UNARY_PRECEDENCE),))
        if self._accept_operator("("):
            inner = self.parse_expression(_PRECEDENCE["="])
            self.consume_operator(")")
            return SyntaxNode("operator", "(", (inner,))
        if kind == "operator":
            raise self._build_syntax_error()
        self._read_token()
        if kind == "number":
            return SyntaxNode("number", text)
        if kind in ("double_quoted_label", "single_quoted_label"):
            return SyntaxNode("label", text)
        if kind == "backticked_name" or not self._accept_operator("("):
            return SyntaxNode("name", text)
        arguments = [self.parse_expression()]
        while self._accept_operator(","):
            arguments.append(self.parse_expression())
        self.consume_operator(")")
        return SyntaxNode("call", text, tuple(arguments))

    def _read_token(self) -> None:
        self._token_start = self._token_end
        match = _TOKEN_PATTERN.match(self._text, self._token_start)
        if match and match.lastgroup:
            self._token_kind = match.lastgroup
            self._token_text = "^" if match["operator"] == "**" else match[match.lastgroup]
            self._token_end = match.end()
        elif self._token_start < len(self._text):
            raise self._build_syntax_error()
        else:
            self._token_kind = "operator"
            self._token_text = _END_OF_INPUT

    def _build_syntax_error(self) -> InputError:
        remainder = self._text[self._token_start :].strip()
        location = quote_text(remainder, _MAX_EXCERPT_LENGTH) if remainder else "its end"
        return InputError(
            f"The formula has a syntax error at {location}. Use only column names, numbers, "
            "the operators + - * / : ^ and mathematical functions, as in 'y ~ a * b + log(c)'. "
            "Put a name that contains spaces in `backticks`."
        )
