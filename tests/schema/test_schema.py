"""Stored results of every schema version load without loss, render, and apply the same rule."""

import ast
import gzip
import inspect
import json
from dataclasses import is_dataclass
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import costcut
from conftest import ROOT
from costcut.schema import (
    analysis,
    common_records,
    cost_records,
    cross_check_records,
    design_records,
    evaluation_records,
    metric_records,
    monitoring_records,
    notes,
    policy_records,
    stored_rule,
)

FROZEN_DIRECTORY = ROOT / "tests/frozen"
SCHEMA_2_DESIGNS = [
    "baseline-subgroups",
    "capacity",
    "case-control",
    "formula",
    "groups",
    "large-table",
    "missing-outcomes",
    "monitored",
    "plain",
    "row-costs",
    "score",
    "spatial",
    "time-to-event",
    "weights-clusters",
]
RECORD_MODULES = [
    analysis,
    common_records,
    cost_records,
    cross_check_records,
    design_records,
    evaluation_records,
    metric_records,
    monitoring_records,
    notes,
    policy_records,
    stored_rule,
]


def extract_result(name, directory):
    compressed_path = FROZEN_DIRECTORY / f"{name}.json.gz"
    if not compressed_path.exists():
        return FROZEN_DIRECTORY / f"{name}.json"
    path = directory / "result.json"
    path.write_bytes(gzip.decompress(compressed_path.read_bytes()))
    return path


def read_document(path):
    return json.loads(path.read_text())


def write_document(document, path):
    path.write_text(json.dumps(document))
    return path


def assert_contains_values(actual, expected, path="result"):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path}.{key}"
            assert_contains_values(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains_values(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, path


def assert_loads_without_loss(path):
    expected = read_document(path)
    del expected["schema"]
    for model_result in expected["results"]:
        assert model_result.pop("rows_needed") is None
    assert_contains_values(costcut.load(path).to_dict(), expected)


@pytest.mark.parametrize("name", ["result-1", "result-1-three-models", "result-1-row-costs"])
def test_load_and_render_schema_1(cli, read_pdf_pages, tmp_path, name):
    path = extract_result(name, tmp_path)
    assert_loads_without_loss(path)
    result = costcut.load(path)
    assert {model_result.advice.follows for model_result in result.results} == {"model"}
    assert cli("render", path, "--out", "out").code == 0
    assert costcut.load("out/result.json").analysis == result.analysis
    first_page = read_pdf_pages("out/report.pdf")[0]
    if name == "result-1":
        assert "Refuse every applicant" in first_page
    else:
        assert "every case" in first_page
        assert "€" not in first_page.partition("Settings")[0]


@pytest.mark.parametrize("design", ["three-models", "row-costs"])
def test_apply_reproduces_schema_1_actions(design, tmp_path):
    result = costcut.load(extract_result(f"result-1-{design}", tmp_path))
    expected = pd.read_csv(FROZEN_DIRECTORY / "result-1-actions.csv")
    for model_result in result.results:
        actual = result.apply(expected[["p", "fico", "amount", "g"]], model=model_result.model)
        prefix = f"{design}:{model_result.model}"
        assert actual.act.tolist() == expected[f"{prefix}:act"].tolist()
        assert actual.probability.tolist() == approx(expected[f"{prefix}:probability"], abs=1e-9)


@pytest.mark.parametrize("design", SCHEMA_2_DESIGNS)
def test_load_and_render_schema_2(cli, tmp_path, design):
    path = extract_result(f"result-2-{design}", tmp_path)
    assert_loads_without_loss(path)
    command_result = cli("render", path, "--format", "html", "--out", "out")
    assert command_result.code == 0, command_result.err
    assert "</html>" in Path("out/report.html").read_text()
    assert costcut.load("out/result.json").results == costcut.load(path).results


@pytest.mark.parametrize("design", SCHEMA_2_DESIGNS)
def test_apply_reproduces_schema_2_actions(cli, tmp_path, design):
    path = extract_result(f"result-2-{design}", tmp_path)
    new_data_path = FROZEN_DIRECTORY / "result-2-new-rows.csv"
    command_result = cli("apply", path, new_data_path, "--out", "actions.csv")
    assert command_result.code == 0, command_result.err
    expected = pd.read_csv(FROZEN_DIRECTORY / f"result-2-{design}-actions.csv")
    pd.testing.assert_frame_equal(pd.read_csv("actions.csv"), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", ["result-1", "result-2-plain"])
def test_rows_needed_becomes_note(cli, tmp_path, name):
    original_path = extract_result(name, tmp_path)
    document = read_document(original_path)
    document["results"][0]["rows_needed"] = 2400
    path = write_document(document, tmp_path / "edited.json")

    actual = costcut.load(path).to_dict()
    note = actual["results"][0]["notes"].pop()
    assert note["code"] == "rows_needed"
    assert note["values"] == {"rows": 2400}
    assert actual == costcut.load(original_path).to_dict()
    assert actual["schema"] == 2
    assert "rows_needed" not in actual["results"][0]

    assert cli("render", path, "--format", "html", "--out", "out").code == 0
    assert costcut.load("out/result.json").results == costcut.load(path).results


def test_reject_non_integer_rows_needed(tmp_path):
    document = read_document(extract_result("result-2-plain", tmp_path))
    document["results"][0]["rows_needed"] = "many"
    with pytest.raises(costcut.InputError, match="damaged"):
        costcut.load(write_document(document, tmp_path / "edited.json"))


@pytest.mark.parametrize(
    ("document", "expected_message"),
    [
        ({"schema": 3}, "Upgrade"),
        ({"schema": 1, "results": [{}]}, "damaged"),
        ({"schema": 2}, "damaged"),
        ({"schema": 2, "results": [1]}, "damaged"),
        ({"results": []}, "not a file that costcut wrote"),
    ],
)
def test_reject_newer_or_corrupt_result(cli, document, expected_message):
    path = write_document(document, Path("result.json"))
    assert cli("render", path, "--out", "out").is_rejected_with(expected_message)


@pytest.mark.parametrize("module", RECORD_MODULES, ids=lambda module: module.__name__)
def test_stored_fields_have_one_line_docstrings(module):
    for class_node in ast.parse(inspect.getsource(module)).body:
        if not isinstance(class_node, ast.ClassDef):
            continue
        assert is_dataclass(getattr(module, class_node.name))
        for node, next_node in pairwise([*class_node.body, None]):
            if isinstance(node, ast.AnnAssign):
                assert isinstance(next_node, ast.Expr), f"{class_node.name}.{node.target.id}"
                assert "\n" not in next_node.value.value
