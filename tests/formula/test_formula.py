"""Formulas have R's semantics and never execute code."""

import io
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import costcut
from costcut.base.errors import InputError
from samples import save_csv

FORMULAS = [
    "y ~ a * g + log(d)",
    "y ~ .",
    "y ~ . - d - h",
    "y ~ (a + g + h + d)^3 - a:g:h",
    "y ~ I(b.c^2) + poly(a, 3) + poly(d, 2, raw = TRUE)",
    "y ~ g:h + g:a",
    "y ~ g/a + d %in% h",
    "y ~ 0 + a + g + h",
    "y ~ a * d:g - 1",
    "y ~ factor(b.c) + scale(d) * I(a > 0) + sqrt(abs(-a^2 + 1))",
]
GLM_SCRIPT = (
    "args <- commandArgs(TRUE); "
    "write.csv(coef(glm(as.formula(args[2]), binomial, read.csv(args[1]))))"
)


def simulate_data(row_count=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "a": rng.normal(size=row_count),
            "b.c": rng.integers(1, 9, row_count),
            "d": rng.lognormal(size=row_count),
            "g": rng.choice(["north", "east", "west"], row_count),
            "h": rng.choice([True, False], row_count),
        }
    )
    probabilities = 1 / (1 + np.exp(1 - data.a - 0.5 * (data.g == "east")))
    return data.assign(y=(rng.random(row_count) < probabilities).astype(int))


def analyse_formula(formula, data=None, **options):
    if data is None:
        data = simulate_data()
    return costcut.analyse(data=data, formula=formula, cost_ratio=4, **options)


def fit_glm_coefficients(rscript, formula, data, csv_path):
    data.assign(h=data.h.map({True: "TRUE", False: "FALSE"})).to_csv(csv_path, index=False)
    output = subprocess.check_output([rscript, "-e", GLM_SCRIPT, csv_path, formula])
    return pd.read_csv(io.BytesIO(output), index_col=0).x


@pytest.mark.parametrize("formula", FORMULAS)
def test_coefficient_names_and_values_match_glm(formula, program, tmp_path):
    data = simulate_data()
    data["y"] = data.y.mask(data.index < 3)
    expected = fit_glm_coefficients(program("Rscript"), formula, data, tmp_path / "data.csv")
    result = analyse_formula(formula, data)
    coefficients = result.rule.formula.coefficients
    assert result.dropped == 3
    assert list(coefficients) == list(expected.index)
    # R fits orthogonal poly() and scale() before it drops incomplete rows, so those differ.
    if "poly(a" not in formula and "scale" not in formula:
        actual = np.array(list(coefficients.values()), float)
        assert actual == approx(expected.values, abs=1e-5, nan_ok=True)


@pytest.mark.parametrize(
    ("formulas", "has_training_data"),
    [(FORMULAS[0::2], False), (FORMULAS[1::2], True)],
    ids=["leave_one_out", "training_data"],
)
def test_formulas_pass_r_cross_check(requires_r, cli, formulas, has_training_data):
    options = ["--cost-ratio", 4, "--prevalence", 0.1]
    if has_training_data:
        options += ["--train", save_csv(simulate_data(seed=1), "train.csv")]
    for formula in formulas:
        result = cli("verify", save_csv(simulate_data()), "--formula", formula, *options)
        failed_lines = [line for line in result.out.splitlines() if not line.endswith("ok")]
        assert result.code == 0, failed_lines


def test_leave_one_out_auc_is_not_inflated_by_noise_predictors():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 40))).add_prefix("x")
    data["y"] = rng.integers(2, size=200)
    assert analyse_formula("y ~ .", data).auc < 0.6
    assert analyse_formula("y ~ .", data, train=data.copy()).auc > 0.7


def test_dot_excludes_row_names_and_design_columns(cli):
    data = simulate_data().sort_values("y", ignore_index=True)
    data.assign(X=range(1, 401), w=1.5, site=np.arange(400) % 50).to_csv("data.csv")
    options = ["--weight", "w", "--cluster", "site", "--by", "h", "--cost-ratio", 4, "--json"]
    result = cli("analyse", "data.csv", "--formula", "y ~ .", *options).result
    assert result["rule"]["formula"]["predictors"] == ["a", "b.c", "d", "g"]


def test_fit_is_weighted_to_stated_prevalence():
    result = analyse_formula("y ~ a", prevalence=0.05)
    assert result.calibration.mean_probability == approx(0.05, abs=0.003)


def test_aliased_and_separated_terms_are_named():
    data = simulate_data()
    data["twice"] = 2 * data.a
    data["rare"] = np.where((data.y == 0) & (data.index < 30), "odd", "usual")
    result = analyse_formula("y ~ a + twice + rare", data)
    messages = {note.code: note.message for note in result.notes}
    assert '"twice"' in messages["aliased"]
    assert '"rareusual"' in messages["separation"]
    with pytest.raises(InputError, match=r"leak.*separate the two classes"):
        analyse_formula("y ~ leak", data.assign(leak=data.y + data.a / 100))


def test_unseen_level_is_rejected():
    data = simulate_data()
    data = data.replace({"g": {data.g[0]: "south"}})
    with pytest.raises(InputError, match=r'"g" has a level.*"south".*row 1'):
        analyse_formula("y ~ g", data, train=simulate_data(seed=1))


def test_text_in_numeric_column_is_rejected_instead_of_forming_factor(cli):
    data = simulate_data().astype({"a": object})
    data.loc[5, "a"] = "about 3"
    result = cli("analyse", save_csv(data), "--formula", "y ~ a", "--cost-ratio", 4)
    assert result.is_rejected_with("about 3", "line 7")


def test_overlap_of_training_and_evaluation_rows_adds_note():
    def count_in_sample_notes(formula, training_data):
        notes = analyse_formula(formula, train=training_data).notes
        return sum(note.code == "in_sample" for note in notes)

    evaluation_data = simulate_data()
    independent_data = simulate_data(seed=1)
    assert count_in_sample_notes("y ~ a", pd.concat([independent_data, evaluation_data])) == 1
    assert count_in_sample_notes("y ~ g", evaluation_data[::-1]) == 1
    assert count_in_sample_notes("y ~ a", independent_data) == 0
    assert count_in_sample_notes("y ~ g + b.c", independent_data) == 0


def test_filter_value_or_group_missing_from_training_data():
    evaluation_data = simulate_data().assign(part="test")
    training_data = simulate_data(seed=1).assign(part="train")
    result = analyse_formula("y ~ a", evaluation_data, train=training_data, where={"part": "test"})
    assert result.n == 400

    without_west = training_data[training_data.g != "west"]
    result = analyse_formula("y ~ a", evaluation_data, train=without_west, by="g")
    assert result.skipped[0].reason == "The training data has no rows of this group."


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ __import__('os').system('touch ran')", "syntax error"),
        ("y ~ I(open(a))", "open"),
        ("y ~ system(a)", "system"),
        ("y ~ a.__class__", "has no column"),
        ("y ~ {a}", "syntax error"),
        ("y ~ I(a[0])", "syntax error"),
        ("y ~ log(poly(a, 2))", "must be the outermost call"),
        ("y ~ poly(a, 999)", "at most 10"),
        ('y ~ poly(a, "=")', "at most 10"),
        ('y ~ "+"', "is not a term"),
        ("y ~ log(a)", "undefined or infinite"),
        ("y ~ a + (1 | g)", "not a term"),
        ("y ~ I(y * 2)", "cannot also be a predictor"),
        ("y ~ 1", "no predictors"),
        ("y ~ a +", "syntax error"),
        ("~ a", "syntax error"),
        ("y ~ " + "(" * 3000 + "a" + ")" * 3000, "too deeply nested"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_formula_is_rejected_without_executing_code(cli, formula, message):
    result = cli("analyse", save_csv(simulate_data()), "--formula", formula, "--cost-ratio", 4)
    assert result.is_rejected_with(message)
    assert not Path("ran").exists()
