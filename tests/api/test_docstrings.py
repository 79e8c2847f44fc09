"""The numpydoc docstrings of the public API, and the script that generates their entries."""

import annotationlib
import doctest
import inspect
import re
import subprocess
import sys

import pytest

import costcut
from conftest import ROOT
from costcut.api.scorers import UncachedScorer
from costcut.config.option_specs import get_option_specs
from costcut.config.settings import Settings
from costcut.report.data_tables import CURVE_TABLE_BUILDERS, TABLE_BUILDERS
from costcut.report.figures import FIGURES

EXPORTS = [getattr(costcut, name) for name in costcut.__all__ if name != "__version__"]
CLASSES = [*filter(inspect.isclass, EXPORTS), UncachedScorer]
METHODS = [
    method
    for public_class in CLASSES
    for name, method in inspect.getmembers(public_class, inspect.isfunction)
    if name == "__call__" or not name.startswith("_")
]
FUNCTIONS = [*filter(inspect.isfunction, EXPORTS), *METHODS]

STALE_SOURCE = '''\
def write(
    path,
    # keywords: r_timeout
    removed_option: int | None = None,
    # end
):
    """Write.

    Parameters
    ----------
    path : str
        Written by hand.
    removed_option : int, optional
        No longer declared.
    """
'''


def get_qualified_name(value):
    return value.__qualname__


def parse_sections(value):
    _, *parts = re.split(r"^(.+)\n-{3,}\n", inspect.getdoc(value), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def list_documented_names(value, heading):
    # An entry needs a description and, unless it is variadic, a type.
    section = parse_sections(value).get(heading, "")
    return re.findall(r"^(\*\*\w+$|\w+(?= : \S)).*\n    \S", section, re.MULTILINE)


def get_signature(value):
    return inspect.signature(value, annotation_format=annotationlib.Format.STRING)


def run_generator(*arguments):
    command = [sys.executable, ROOT / "scripts/write-keywords", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("value", [*FUNCTIONS, *CLASSES], ids=get_qualified_name)
def test_every_parameter_is_documented_in_order(value):
    expected_names = [
        f"**{name}" if parameter.kind is parameter.VAR_KEYWORD else name
        for name, parameter in get_signature(value).parameters.items()
        if name != "self"
    ]
    assert list_documented_names(value, "Parameters") == expected_names


@pytest.mark.parametrize("function", FUNCTIONS, ids=get_qualified_name)
def test_every_return_value_is_documented(function):
    if get_signature(function).return_annotation != "None":
        assert "Returns" in parse_sections(function)


@pytest.mark.parametrize("function", list(filter(inspect.isfunction, EXPORTS)))
def test_every_exported_function_has_examples(function):
    assert ">>> " in parse_sections(function)["Examples"]


def test_example_that_requires_r_runs(requires_r):
    docstring = costcut.assert_port_matches.__doc__.replace("# doctest: +SKIP", "")
    example = doctest.DocTestParser().get_doctest(docstring, {}, "assert_port_matches", None, None)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_every_attribute_is_documented():
    result = costcut.analyse([0, 0, 1, 1], [0.1, 0.2, 0.2, 0.8], cost_ratio=4)
    errors = [costcut.CostcutError(""), costcut.InputError("")]
    instances = [result, *errors, costcut.saving_scorer(4)]
    assert set(map(type, instances)) == set(CLASSES)
    for instance in instances:
        attribute_names = {
            name
            for name in set(dir(instance)) - set(dir(Exception))
            if not name.startswith("_") and not inspect.ismethod(getattr(instance, name))
        }
        assert set(list_documented_names(type(instance), "Attributes")) == attribute_names


def test_every_table_and_figure_name_is_documented():
    for name in TABLE_BUILDERS | CURVE_TABLE_BUILDERS:
        assert f'"{name}"' in costcut.Result.to_frame.__doc__
    for name in FIGURES:
        assert f'"{name}"' in costcut.Result.plot.__doc__


@pytest.mark.parametrize("value", [*FUNCTIONS, *CLASSES], ids=get_qualified_name)
def test_docstring_has_no_command_line_flag(value):
    assert not re.search("--[a-z]", value.__doc__)


def test_generated_code_is_up_to_date():
    process = run_generator("--check")
    assert process.returncode == 0, process.stderr


def test_generator_updates_stale_keywords_and_docstrings(tmp_path):
    path = tmp_path / "module.py"
    path.write_text(STALE_SOURCE)
    assert run_generator(tmp_path).returncode == 0
    help_text = get_option_specs(Settings)["r_timeout"].help
    expected_source = (
        STALE_SOURCE.replace("removed_option: int", "r_timeout: float")
        .replace("removed_option : int, optional", "r_timeout : float, default=120")
        .replace("No longer declared.", help_text)
    )
    assert path.read_text() == expected_source

    stale_docstring_source = expected_source.replace(help_text, "Edited by hand.")
    path.write_text(stale_docstring_source)
    process = run_generator("--check", tmp_path)
    assert process.returncode == 1
    assert "module.py" in process.stderr
    assert path.read_text() == stale_docstring_source
