"""Templates only word and lay out the messages that the view models choose."""

import ast
from pathlib import Path

import jinja2
import pytest
from jinja2 import nodes

import costcut
from costcut.base.template_cache import TEMPLATE_DIRECTORY
from costcut.report.templating import get_template_environment
from costcut.schema.notes import Note

MAX_LINE_LENGTH = 200
TEMPLATE_NAMES = [
    name
    for name in get_template_environment().list_templates(extensions=("html", "txt"))
    # Notes have no view model, and the other two are not reports on a result.
    if not name.startswith(("notes", "port", "study"))
]


def read_template(name):
    return (TEMPLATE_DIRECTORY / name).read_text("utf-8")


def find_nodes(name, node_types):
    return list(jinja2.Environment().parse(read_template(name)).find_all(node_types))


@pytest.fixture(scope="module")
def literal_values():
    values = set()
    for package in ("report", "schema", "stats"):
        for path in (Path(costcut.__file__).parent / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "Literal":
                    constants = ast.walk(node.slice)
                    values |= {item.value for item in constants if isinstance(item, ast.Constant)}
    return values


@pytest.mark.parametrize("name", TEMPLATE_NAMES)
def test_template_has_header_comment_and_short_lines(name):
    source = read_template(name)
    assert source.startswith("{#")
    assert max(map(len, source.splitlines())) <= MAX_LINE_LENGTH


@pytest.mark.parametrize("name", TEMPLATE_NAMES)
def test_template_has_no_compound_conditions_or_arithmetic(name):
    assert find_nodes(name, (nodes.BinExpr, nodes.Slice)) == []


@pytest.mark.parametrize("name", TEMPLATE_NAMES)
def test_template_compares_only_with_declared_message_keys(name, literal_values):
    for operand in find_nodes(name, nodes.Operand):
        assert operand.op in ("eq", "ne", "in")
        keys = operand.expr.as_const()
        assert set(keys if operand.op == "in" else [keys]) <= literal_values


def test_rows_needed_note_states_row_count():
    assert Note.from_code("rows_needed", rows=1200).message == (
        "The release that wrote this result estimated that 1,200 rows would settle the verdict."
    )


def test_cell_that_preserves_whitespace_has_no_template_line_break(tmp_path):
    result = costcut.analyse([0, 0, 1, 1], [0.1, 0.2, 0.2, 0.8], cost_ratio=4)
    result.write(tmp_path, format="html", outcome_definition="A nest.", no_r_check=True)
    assert "<td>A nest. In the data, " in (tmp_path / "report.html").read_text()
