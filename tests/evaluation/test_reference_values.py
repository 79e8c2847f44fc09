"""Agreement with other tools' stored results on public data, and the edge cases they fail on."""

import json
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import costcut
from costcut.stats.calibration.logistic import expit


class DatasetColumns(NamedTuple):
    outcome: str
    event_label: object
    probability: str | None


class Rates(NamedTuple):
    sensitivity: float
    specificity: float
    accuracy: float
    action_rate: float


COLUMNS_BY_FILE = {
    "df_binary.csv": DatasetColumns("cancer", True, "cancerpredmarker"),
    "df_case_control.csv": DatasetColumns("casecontrol", 1, "cancerpredmarker"),
    "segment_logistic.csv": DatasetColumns("Class", "poor", ".pred_poor"),
    "segment_naive_bayes.csv": DatasetColumns("Class", "poor", ".pred_poor"),
    "tidymodels_tune_predictions.csv": DatasetColumns("hatched", "yes", ".pred_yes"),
    "south_german_credit_labelled.csv": DatasetColumns("credit_risk", "bad", "in_sample"),
    "SPDATA.csv": DatasetColumns("OBSERVED", 1, None),
    "bradypus.csv": DatasetColumns("presence", 1, None),
}


@cache
def read_table(path):
    return pd.read_csv(path, index_col=0, keep_default_na=False)


def load_entry_data(entry, shared):
    """Return the predictors and the labels that an entry of expected.json refers to."""
    data = read_table(shared / "data" / entry["file"])
    if "SPECIES" in data:
        species = entry["id"].split("/")[1].split("_")[0]
        data = data[data["SPECIES"] == species]
    if ".config" in data:
        data = data[data[".config"].str.endswith("Model01")]
    columns = COLUMNS_BY_FILE[entry["file"]]
    return data.drop(columns=columns.outcome), data[columns.outcome] == columns.event_label


def check_net_benefit(entry, data, labels):
    options = {"prevalence": 0.15} if "prev0.15" in entry["id"] else {}
    curves = entry["value"]
    if "@" in entry["id"]:
        curves = {model: {"0.25": net_benefit} for model, net_benefit in curves.items()}
    elif entry["id"].endswith("nb_all"):
        curves = {"all": curves}
    for model, curve in curves.items():
        constant = 1.0 if model == "all" else 0.0
        probabilities = data[model] if model in data else np.full(len(labels), constant)
        thresholds = [float(threshold) for threshold in curve]
        net_benefits = costcut.net_benefit(labels, probabilities, thresholds, **options)
        assert net_benefits == approx(list(curve.values()), abs=entry.get("abs_tolerance", 1e-12))


def check_auc(result, expected):
    actual = (result.auc, result.auc_interval.low, result.auc_interval.high)
    assert actual == approx((expected["auc"], expected["lo"], expected["hi"]), abs=1e-10)


def check_calibration(result, expected, labels, probabilities):
    calibration = result.calibration
    if isinstance(expected, str):  # R's glm fails on probabilities of 0 or 1, which costcut omits
        assert calibration.certain > 0
        return
    actual = (calibration.slope, calibration.intercept, calibration.brier)
    assert actual == approx([expected[key] for key in ("slope", "intercept", "brier")], abs=1e-6)
    if isinstance(expected["citl"], str):  # R diverges, so check the score equation instead
        logits = np.log(probabilities / (1 - probabilities))
        assert expit(logits + calibration.in_the_large).sum() == approx(labels.sum())
    else:
        assert calibration.in_the_large == approx(expected["citl"], abs=1e-6)


def compute_rates(decisions, labels):
    return Rates(
        sensitivity=decisions[labels].mean(),
        specificity=1 - decisions[~labels].mean(),
        accuracy=(decisions == labels).mean(),
        action_rate=decisions.mean(),
    )


def build_objectives(prevalence):
    """Return the function that each method maximizes, by its PresenceAbsence and costcut names."""

    def compute_kappa(rates):
        expected = rates.action_rate * prevalence + (1 - rates.action_rate) * (1 - prevalence)
        return (rates.accuracy - expected) / (1 - expected)

    return {
        ("Sens=Spec", "sens_equals_spec"): lambda rates: (
            -abs(rates.sensitivity - rates.specificity)
        ),
        ("MaxSens+Spec", "max_tss"): lambda rates: rates.sensitivity + rates.specificity,
        ("MaxKappa", "max_kappa"): compute_kappa,
        ("MaxPCC", "max_accuracy"): lambda rates: rates.accuracy,
        ("PredPrev=Obs", "predicted_equals_observed"): lambda rates: (
            -abs(rates.action_rate - prevalence)
        ),
        ("MinROCdist", "closest_top_left"): lambda rates: (
            -np.hypot(1 - rates.sensitivity, 1 - rates.specificity)
        ),
        ("ReqSens", "required_sensitivity"): lambda rates: (
            rates.specificity if rates.sensitivity >= 0.85 else -1
        ),
        ("ReqSpec", "required_specificity"): lambda rates: (
            rates.sensitivity if rates.specificity >= 0.85 else -1
        ),
        ("Cost", "best"): lambda rates: (
            4 * prevalence * rates.sensitivity + (1 - prevalence) * rates.specificity
        ),
    }


def check_thresholds(result, r_thresholds, labels, probabilities):
    """Check that no optimum is worse than PresenceAbsence's, which uses > on a 101-point grid."""
    fixed_names = {"Default": "fixed_half", "ObsPrev": "prevalence", "MeanProb": "mean_probability"}
    fixed_thresholds = [result.rules[name].threshold for name in fixed_names.values()]
    assert fixed_thresholds == approx([r_thresholds[r_name] for r_name in fixed_names])

    cutoff_results = result.rules | {"best": result.best_cut}
    for (r_name, name), objective in build_objectives(labels.mean()).items():
        cutoff = cutoff_results[name].threshold or np.inf
        rates = compute_rates(probabilities >= cutoff, labels)
        r_rates = compute_rates(probabilities > r_thresholds[r_name], labels)
        assert objective(rates) >= objective(r_rates) - 1e-12, name


def analyse_in_sample(data, labels, formula):
    """Fit `formula` on all rows, and evaluate it on the same rows."""
    outcome = formula.split()[0]
    table = data.assign(**{outcome: labels})
    return costcut.analyse(data=table, train=table.copy(), formula=formula, cost_ratio=5)


def check_summary(entry, data, labels):
    expected = entry["value"]
    column = COLUMNS_BY_FILE[entry["file"]].probability
    if column == "in_sample":
        probabilities = None
        result = analyse_in_sample(data, labels, "bad ~ .")
    else:
        probabilities = data[column]
        cost_ratio = int(entry["provenance"].split()[-1])
        result = costcut.analyse(labels, probabilities, cost_ratio=cost_ratio)
    assert (result.n, result.events) == (expected["n"], expected["events"])
    assert vars(result.counts) == expected["counts_at_formula_threshold"]
    check_auc(result, expected["auc"])
    check_calibration(result, expected["calibration"], labels, probabilities)
    # pROC reports the midpoint below a cutoff, and ROCR the highest tied one, so compare counts.
    assert result.best_cut.cost == approx(expected["ROCR_min_cost"]["cost_per_row"])
    assert vars(result.best_cut.counts).items() <= expected["pROC_best"][0].items()
    assert len(result.best_cut.ties) == len(expected["pROC_best"]) - 1


def check_delong_test(expected, data, labels):
    (comparison,) = costcut.analyse(labels, data[["GAM", "SGB"]], cost_ratio=4).comparisons
    paired = comparison.rivals[0]
    sign = 1 if comparison.leader == "GAM" else -1
    assert (sign * paired.auc_z, paired.auc_p) == approx((expected["z"], expected["p"]))


def check_species_models(kind, expected_by_model, data, labels):
    for model, expected in expected_by_model.items():
        probabilities = data[model]
        result = costcut.analyse(labels, probabilities, cost_ratio=4)
        if kind == "cmx@0.2":  # PresenceAbsence predicts a score equal to the cutoff negative
            is_on_cutoff = probabilities == 0.2
            assert result.counts.tp - (is_on_cutoff & labels).sum() == expected["tp"]
            assert result.counts.fp - (is_on_cutoff & ~labels).sum() == expected["fp"]
        elif kind == "coords@0.2":
            assert vars(result.counts) == expected
        elif kind == "auc":
            check_auc(result, expected)
        elif kind == "calibration":
            check_calibration(result, expected, labels, probabilities)
        else:
            assert kind == "optimal.thresholds"
            check_thresholds(result, expected, labels, probabilities)


def check_entry(entry, shared):
    data, labels = load_entry_data(entry, shared)
    expected = entry["value"]
    kind = entry["id"].split("/")[-1]
    if "net_benefit" in kind or "_nb" in kind:
        check_net_benefit(entry, data, labels)
    elif kind == "glm":
        result = analyse_in_sample(data, labels, expected["formula"])
        coefficients = result.rule.formula.coefficients
        assert list(coefficients) == list(expected["coef"])
        assert coefficients == approx(expected["coef"], rel=1e-5, abs=1e-7)
    elif "ROCR_min_cost" in expected:
        check_summary(entry, data, labels)
    elif "flagged_pROC" in expected:  # the other two packages use >
        counts = costcut.analyse(labels, data.See5, cost_ratio=4).counts
        assert counts.tp + counts.fp == expected["flagged_pROC"]
    elif kind == "delong_GAM_vs_SGB":
        check_delong_test(expected, data, labels)
    else:
        check_species_models(kind, expected, data, labels)


def test_all_entries_of_expected_json(shared, subtests):
    """Only standard errors and deviances are not compared, because costcut reports neither."""
    for entry in json.loads((shared / "data/expected.json").read_text()):
        with subtests.test(entry["id"]):
            check_entry(entry, shared)


def test_all_entries_of_cases_json(shared, cli, tmp_path, subtests):
    for test_case in json.loads((shared / "cases.json").read_text())["cases"]:
        with subtests.test(test_case["name"]):
            (tmp_path / "data.csv").write_text(test_case["csv"])
            arguments = ["--outcome", "y", "--prob", "p", *test_case["args"], "--json"]
            command_result = cli("analyse", "data.csv", *arguments)
            if "refusal" in test_case:
                assert command_result.is_rejected_with(test_case["refusal"])
            for path, expected in test_case.get("expect", {}).items():
                actual = reduce(dict.get, path.split("."), command_result.result)
                assert actual == approx(expected, abs=1e-4)


def test_report_on_species_data(shared, cli, read_pdf_pages, tmp_path):
    arguments = ["--where", "SPECIES=ABCO", "--outcome", "OBSERVED", "--prob", "GAM"]
    arguments += ["--cost-ratio", 4, "--terms", "ecology", "--out", "abco"]
    assert cli("report", shared / "data/SPDATA.csv", *arguments).code == 0
    result = costcut.load(tmp_path / "abco/result.json")
    assert (result.counts.tp, result.counts.fp, result.verdict) == (32, 50, "use")
    assert result.auc == approx(0.880914, abs=1e-6)
    assert list(vars(result.saving).values()) == approx([0.2021, 0.0892, 0.3474], abs=1e-4)
    summary_page = read_pdf_pages("abco/report.pdf")[0]
    assert "Survey every site whose chance of occurrence is 20% or more." in summary_page


def test_tuned_cutoff_is_optimistic_on_species_models(shared):
    path = shared / "data/SPDATA.csv"
    plot_count = 386
    results = costcut.analyse(
        "OBSERVED", ["GAM", "See5", "SGB"], data=path, by="SPECIES", cost_ratio=4
    ).results
    threshold_cost = plot_count * sum(result.cost for result in results)
    tuned_cost = plot_count * sum(result.best_cut.cost for result in results)
    held_out_cost = plot_count * sum(result.best_cut.held_out_cost for result in results)
    assert (len(results), threshold_cost, tuned_cost) == approx((39, 3614, 3296))
    assert held_out_cost > threshold_cost


@pytest.mark.parametrize(
    ("file_name", "options", "message"),
    [
        (
            "maxent_samplePredictions.csv",
            ["--outcome", "y", "--prob", "Logistic prediction"],
            "presences only",
        ),
        (
            "tidymodels_tune_predictions.csv",
            ["--outcome", "hatched", "--prob", ".pred_yes"],
            "--by .config",
        ),
        (
            "tidymodels_tune_predictions.csv",
            ["--outcome", "hatched", "--prob", ".pred_no", "--by", ".config"],
            ".pred_yes",
        ),
        ("segment_logistic.csv", ["--outcome", "Class", "--prob", ".pred_poor"], "--event"),
        (
            "segment_logistic.csv",
            ["--outcome", "Class", "--prob", ".pred_good", "--event", "poor"],
            ".pred_poor",
        ),
    ],
)
def test_reject_misused_exports_with_specific_reason(shared, cli, file_name, options, message):
    command_result = cli("analyse", shared / "data" / file_name, *options, "--cost-ratio", 4)
    assert command_result.is_rejected_with(message)
