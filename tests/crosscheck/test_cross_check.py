"""Agreement of the results with the R reference, and the cross-check's detection of faults."""

import json
import math
import os
import subprocess
import sys
from dataclasses import is_dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import costcut
from costcut.crosscheck.cross_check import compare_with_r
from costcut.evaluation import model_result
from costcut.rbridge.process import RProcess
from costcut.report.model_view import ModelReportView
from costcut.report.templating import get_template_environment
from costcut.report.views.report_page import ReportPageView
from costcut.stats.calibration import expected_cost, logistic
from costcut.stats.calibration.calibration_fit import CalibrationFit
from costcut.stats.comparison import cutoff_path
from costcut.stats.policies import decision_rule
from costcut.tutorial.published import compare_with_published
from costcut.tutorial.study_comparisons import run_study_comparisons
from random_jobs import generate_analysis
from samples import BASE_ARGUMENTS, cost_ratios, save_csv, scored_rows, simulate_predictions

RANDOM_JOB_COUNT = int(os.environ.get("EXAMPLES", 200))
SEEDS_PER_TEST = 50


def find_failed_comparisons(result, r_process):
    return [
        comparison
        for comparisons in compare_with_r(result._prepared_data, result.analysis, r_process)
        for comparison in comparisons
        if comparison.status != "agrees"
    ]


@given(
    scored_rows(weighted=True),
    cost_ratios,
    st.sampled_from(
        ["plain", "weight", "cluster", "prevalence", "row costs", "score", "pair", "float32"]
    ),
)
def test_small_tables_agree_with_r(r, columns, cost_ratio, design):
    labels, probabilities, weights = (np.resize(column, max(len(column), 10)) for column in columns)
    options_by_design = {
        "plain": {"beta": 2, "current_cut": 0.3, "capacity": 3, "cost_ratio_range": (0.1, 100)},
        "weight": {"weight": weights},
        "cluster": {"cluster": np.arange(len(labels)) // 2, "weight": weights},
        "prevalence": {"prevalence": 0.1},
        "row costs": {"cost_ratio": None, "cost_fp": weights, "cost_fn": cost_ratio},
        "score": {"prob": None, "score": 10 * probabilities, "lower_is_riskier": bool(labels[-1])},
        "pair": {"prob": {"a": probabilities, "b": probabilities[::-1]}},
        "float32": {"prob": probabilities.astype(np.float32)},
    }
    options = {"prob": probabilities, "cost_ratio": cost_ratio} | options_by_design[design]
    assert find_failed_comparisons(costcut.analyse(labels, **options), r) == []


@pytest.mark.parametrize("first_seed", range(0, RANDOM_JOB_COUNT, SEEDS_PER_TEST))
def test_random_jobs_agree_with_r(r, first_seed):
    failures_by_seed = {}
    for seed in range(first_seed, first_seed + SEEDS_PER_TEST):
        _, _, result = generate_analysis(seed)
        if failures := find_failed_comparisons(result, r):
            failures_by_seed[seed] = failures
    mismatches = [
        (seed, failure)
        for seed, failures in failures_by_seed.items()
        for failure in failures
        if failure.status == "disagrees"
    ]
    assert mismatches == []
    assert len(failures_by_seed) <= 2  # R may fail to converge under separation.


def test_large_weighted_table_agrees_with_r(r):
    row_count = 60_000
    data = simulate_predictions(row_count)
    result = costcut.analyse(
        data.y,
        data.p,
        cost_fp=10_000,
        cost_fn=50_000,
        prevalence=0.05,
        cluster=np.arange(row_count) // 7,
    )
    assert find_failed_comparisons(result, r) == []


@pytest.mark.parametrize(
    "arguments",
    [
        "SPDATA.csv --outcome OBSERVED --prob GAM --prob See5 --prob SGB --by SPECIES",
        "df_binary.csv --outcome cancer --prob cancerpredmarker --score marker",
        "df_case_control.csv --outcome casecontrol --prob cancerpredmarker --prevalence 0.15",
        "segment_logistic.csv --outcome Class --event poor --prob .pred_poor",
        "segment_naive_bayes.csv --outcome Class --event poor --prob .pred_poor",
        "tidymodels_tune_predictions.csv --outcome hatched --prob .pred_yes --by .config",
        "south_german_credit_labelled.csv --formula credit_risk~. --event bad --prevalence 0.05",
        "bradypus.csv --formula presence~.",
    ],
    ids=lambda arguments: arguments.split(".")[0],
)
def test_verify_passes_on_public_datasets(requires_r, shared, cli, arguments):
    file_name, *options = arguments.split()
    run = cli("verify", shared / "data" / file_name, *options, "--cost-ratio", 4, "--json")
    assert run.json["status"] == "agrees"


def test_tutorial_reproduces_published_figures_without_r(shared):
    command = [sys.executable, "-m", "costcut", "tutorial", "--json"]
    output = subprocess.check_output(command, env=os.environ | {"PATH": ""})
    figures = json.loads(output)["figures"]
    expected = json.loads((shared / "tutorial-figures.json").read_text())
    assert {row.name: row.computed for row in compare_with_published(figures)} == expected
    assert len(figures) == 97


def test_tutorial_agrees_with_r_at_another_seed(r):
    comparisons = run_study_comparisons(r, 41)
    assert [comparison for comparison in comparisons if comparison.status != "agrees"] == []


def test_tutorial_writes_report(cli, read_pdf_pages):
    assert "0.8050" in cli("tutorial", "--out", "study").out
    text = " ".join(read_pdf_pages("study/report.pdf"))
    assert "97 of 97 published figures" in text
    assert "Tidy Ecology" in text


def patch_evaluation(monkeypatch, mutate):
    original = model_result.build_evaluation
    monkeypatch.setattr(
        model_result, "build_evaluation", lambda *args, **kwargs: mutate(original(*args, **kwargs))
    )


def inject_strict_inequality(monkeypatch):
    monkeypatch.setattr(decision_rule, "is_at_or_above", np.greater)
    monkeypatch.setattr(
        cutoff_path,
        "find_first_cutoff_indices",
        lambda scores, cutoffs: (scores[:, None] <= cutoffs).sum(1),
    )


def inject_wrong_fitted_cutoffs(monkeypatch):
    original = CalibrationFit.compute_cutoffs
    monkeypatch.setattr(CalibrationFit, "compute_cutoffs", lambda *args: 10 * original(*args))


def inject_zero_optimism(monkeypatch):
    monkeypatch.setattr(
        expected_cost, "_estimate_kernel_density", lambda *args: np.zeros((2, 1)) * args[2]
    )


def inject_wrong_coefficients(monkeypatch):
    original = logistic.LogisticFit
    monkeypatch.setattr(
        logistic, "LogisticFit", lambda coefficients, *args: original(coefficients + 1e-4, *args)
    )


def inject_extra_false_positive(monkeypatch):
    def add_false_positive(evaluation):
        counts = evaluation.counts
        return replace(evaluation, counts=replace(counts, fp=counts.fp + 1))

    patch_evaluation(monkeypatch, add_false_positive)


def inject_nan_auc(monkeypatch):
    patch_evaluation(monkeypatch, lambda evaluation: replace(evaluation, auc=math.nan))


def inject_wrong_auc(monkeypatch):
    patch_evaluation(monkeypatch, lambda evaluation: replace(evaluation, auc=0.5))


def inject_missing_slope(monkeypatch):
    def remove_slope(evaluation):
        return replace(evaluation, calibration=replace(evaluation.calibration, slope=None))

    patch_evaluation(monkeypatch, remove_slope)


@pytest.mark.parametrize(
    ("inject_fault", "quantity"),
    [
        (inject_strict_inequality, "counts.tp"),
        (inject_wrong_fitted_cutoffs, "fitted_cut_error"),
        (inject_zero_optimism, "optimism_error"),
        (inject_extra_false_positive, "counts.fp"),
        (inject_nan_auc, "auc"),
        (inject_missing_slope, "calibration.slope"),
        (inject_wrong_coefficients, "calibration.slope"),
    ],
)
def test_verify_detects_injected_fault(requires_r, cli, monkeypatch, inject_fault, quantity):
    inject_fault(monkeypatch)
    run = cli("verify", save_csv(simulate_predictions().round(1)), *BASE_ARGUMENTS, "--json")
    assert run.code == 3
    checks = json.loads(run.out)["checks"]
    assert quantity in [check["quantity"] for check in checks if check["status"] == "disagrees"]


def iter_mutations(value):
    """Yield each copy of `value` in which one number is changed, after that number's path."""
    if is_dataclass(value):
        for name, field in vars(value).items():
            for path, mutant in iter_mutations(field):
                yield f".{name}{path}", replace(value, **{name: mutant})
    elif isinstance(value, dict):
        for key, item in value.items():
            for path, mutant in iter_mutations(item):
                yield f".{key}{path}", value | {key: mutant}
    elif isinstance(value, list) and len(value) <= 2:
        for index, item in enumerate(value):
            for path, mutant in iter_mutations(item):
                yield f".{index}{path}", replace_item(value, index, mutant)
    elif isinstance(value, bool):
        yield "", not value
    elif isinstance(value, int):
        yield "", value + 7
    elif isinstance(value, float):
        yield "", value * 1.3 + 0.02


def replace_item(items, index, item):
    return [*items[:index], item, *items[index + 1 :]]


def iter_result_mutations(result):
    stated_index = result.by_ratio.index(result.at_stated_ratio)
    for path, mutant in iter_mutations(result.at_stated_ratio):
        if path != ".ratio":
            by_ratio = replace_item(result.by_ratio, stated_index, mutant)
            yield f".stop{path}", replace(result, by_ratio=by_ratio)
    for path, mutant in iter_mutations(result):
        if not path.startswith((".ratio", ".notes")):
            yield path, mutant


def simulate_summary_page_data(logit_shift):
    row_count = 500
    rng = np.random.default_rng(0)
    data = simulate_predictions(row_count, distort=lambda logit: logit + logit_shift)
    data["pair"] = np.arange(row_count) // 2
    data["amount"] = rng.lognormal(1.2, 1, row_count)
    data["flag"] = data.p + rng.normal(0, 0.2, row_count) > 0.4
    data["time"] = rng.exponential(2 - data.y)
    data["acted"] = data.y.where(data.p >= 0.2)
    data["late"] = data.y.where((data.y == 1) | (data.pair < 50))
    data.loc[:3, "p"] = np.nan
    data.loc[4:6, "y"] = np.nan
    return data


def render_summary_page(analysis):
    (result,) = analysis.results
    view = ModelReportView(analysis, result)
    template = get_template_environment().get_template("report.html")
    return template.render(
        page=ReportPageView(view),
        result=result,
        terms=view.terms,
        logo=None,
        screen=False,
        word=False,
        home=None,
        paper="A4",
        sections=[],
    )


# The values under these paths must be checked even if the summary page does not show them.
ALWAYS_CHECKED_PATHS = (
    ".advice.co",
    ".rule.cut",
    ".accuracy",
    ".subgroups",
    ".calibration.slope_interval.l",
)
PROBABILITY_OPTIONS = {"prob": "p", "cost_ratio": 4}
OPTIONS_BY_SCENARIO = {
    "plain": {"prob": "p", "cost_ratio_range": (2, 8), "current_cut": 0.35, "capacity": 9},
    "recalibrated": {"prob": "p", "cost_fp": 3, "cost_fn": 13, "cluster": "pair"},
    "score": {
        "score": "p",
        "cost_ratio": 4,
        "budget": 30,
        "action_cost": "amount",
        "weight": "pair",
    },
    "row costs": {"prob": "p", "cost_fp": 1, "cost_fn": "amount"},
    "unlabeled tail": PROBABILITY_OPTIONS | {"outcome": "acted"},
    "baseline": PROBABILITY_OPTIONS | {"baseline": "flag", "model_cost": 0.02, "subgroup": "flag"},
    "censoring": PROBABILITY_OPTIONS | {"time": "time", "horizon": 0.9, "current_cut": 0.6},
    "imputed": PROBABILITY_OPTIONS | {"outcome": "late"},
}


@pytest.mark.parametrize("scenario", OPTIONS_BY_SCENARIO)
def test_cross_check_covers_every_number_on_summary_page(r, scenario):
    data = simulate_summary_page_data(logit_shift=-2 if scenario == "recalibrated" else 0)
    options = {"outcome": "y"} | OPTIONS_BY_SCENARIO[scenario]
    result = costcut.analyse(data=data, **options)
    assert find_failed_comparisons(result, r) == []

    original_page = render_summary_page(result.analysis)
    tested_paths = []
    undetected_paths = []
    for path, mutant in iter_result_mutations(result.one()):
        analysis = replace(result.analysis, results=[mutant])
        if render_summary_page(analysis) != original_page or path.startswith(ALWAYS_CHECKED_PATHS):
            tested_paths.append(path)
            (comparisons,) = compare_with_r(result._prepared_data, analysis, r)
            if all(comparison.status == "agrees" for comparison in comparisons):
                undetected_paths.append(path)
    assert len(tested_paths) > 15
    assert undetected_paths == []


def test_apply_rejects_result_with_r_mismatch(requires_r, cli, monkeypatch):
    inject_wrong_auc(monkeypatch)
    data_path = save_csv(simulate_predictions())
    assert cli("report", data_path, *BASE_ARGUMENTS, "--format", "html", "--out", "bad").code == 3
    run = cli("apply", "bad/result.json", data_path, "--out", "list.csv")
    assert run.code == 3
    assert "R disagrees" in run.err
    assert not Path("list.csv").exists()


def test_summary_page_states_agreement_and_mismatch(r, cli, monkeypatch, read_pdf_pages):
    data_path = save_csv(simulate_predictions())
    assert cli("report", data_path, *BASE_ARGUMENTS, "--out", "good").code == 0
    value_count = costcut.load("good/result.json").r_check.compared_value_count
    summary_page = read_pdf_pages("good/report.pdf")[0]
    assert f"all {value_count} numbers agree with R {r.version}" in summary_page

    inject_wrong_auc(monkeypatch)
    assert cli("report", data_path, *BASE_ARGUMENTS, "--out", "bad").code == 3
    assert "disagrees on 1 number. Do not act" in read_pdf_pages("bad/report.pdf")[0]


def test_r_non_convergence_is_neither_agreement_nor_mismatch(requires_r, cli, monkeypatch):
    original = RProcess.call_function

    def call_with_failed_fit(*args, **kwargs):
        (r_values,) = original(*args, **kwargs)
        return [r_values | {"calibration.slope": math.nan}]

    monkeypatch.setattr(RProcess, "call_function", call_with_failed_fit)
    run = cli("verify", save_csv(simulate_predictions()), *BASE_ARGUMENTS)
    assert run.code == 1
    assert "R did not converge on calibration.slope" in run.out
