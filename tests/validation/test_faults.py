"""Regression tests on shared inputs that invite a confident but wrong answer."""

import pandas as pd
import pytest
from pytest import approx

from samples import BASE_ARGUMENTS, read_excel, save_csv, simulate_predictions

OUTCOME_AND_COST_ARGUMENTS = ("--outcome", "y", "--cost-ratio", 4)
SCORE_ARGUMENTS = (*OUTCOME_AND_COST_ARGUMENTS, "--score")
COLUMN_ARGUMENTS = BASE_ARGUMENTS[:4]


@pytest.fixture
def analyse_fault(shared, cli):
    def analyse_file(name, *options):
        return cli("analyse", shared / "faults" / name, *options, "--json").result

    return analyse_file


def test_noise_score_with_row_costs_recommends_cost_only_policy(analyse_fault):
    costs = ("--cost-fp", 600, "--cost-fn", "amount")
    result = analyse_fault("noise_with_amounts.csv", "--outcome", "y", "--score", "noise", *costs)
    assert result["verdict"] == "act_by_costs"
    assert result["advice"]["follows"] == "costs"


@pytest.mark.parametrize("name", ["outcomes_only_where_acted.csv", "non_events_arrive_late.csv"])
def test_missing_outcomes_give_no_advice_against_model(analyse_fault, name):
    result = analyse_fault(name, *BASE_ARGUMENTS)
    assert result["verdict"] == "inconclusive"
    assert result["advice"]["follows"] == "model"
    assert result["advice"]["cut"] == 0.2


def test_blank_outcome_option_resolves_late_non_events(analyse_fault):
    options = (*BASE_ARGUMENTS, "--blank-outcome", "non-event")
    result = analyse_fault("non_events_arrive_late.csv", *options)
    assert result["verdict"] == "use"
    assert result["saving"]["estimate"] == approx(0.297, abs=5e-4)


@pytest.mark.parametrize(
    ("name", "options", "identifier"),
    [
        ("repeated_resamples.csv", ("--outcome", "truth", "--prob", "prob.Yes"), "row_ids"),
        ("ten_copies.csv", COLUMN_ARGUMENTS, "id"),
    ],
)
def test_detected_repeats_equal_explicit_clusters(analyse_fault, name, options, identifier):
    result = analyse_fault(name, *options, "--cost-ratio", 4)
    expected = analyse_fault(name, *options, "--cost-ratio", 4, "--cluster", identifier)
    assert result["verdict"] == "inconclusive"
    assert result["saving"] == expected["saving"]


def test_noise_factor_on_training_rows_is_inconclusive(analyse_fault, shared):
    options = ("--formula", "y ~ f", "--cost-ratio", 4)
    training_path = shared / "faults/noise_factor.csv"
    result = analyse_fault("noise_factor.csv", *options, "--train", training_path)
    assert result["verdict"] == "inconclusive"
    assert result["advice"]["follows"] == "none"


def test_skewed_score_keeps_its_saving(analyse_fault):
    result = analyse_fault("skewed_marker.csv", *SCORE_ARGUMENTS, "marker")
    assert result["verdict"] == "use"
    assert result["saving"]["estimate"] == approx(0.2, abs=0.02)


@pytest.mark.parametrize("column", ["s", "one", "s999"])
def test_missing_codes_do_not_move_cutoff(analyse_fault, column):
    result = analyse_fault("sentinels.csv", *SCORE_ARGUMENTS, column)
    assert result["verdict"] == "use"
    assert result["advice"]["cut"] == approx(86, abs=1)


def test_recalibrate_probability_with_three_values(analyse_fault):
    result = analyse_fault("three_values.csv", *BASE_ARGUMENTS)
    assert result["verdict"] == "recalibrate"
    assert result["advice"]["cost"] == approx(0.12)


def test_apply_cost_rule_of_flat_score(shared, cli, tmp_path):
    data_path = shared / "faults/flat_score.csv"
    run = cli("analyse", data_path, *SCORE_ARGUMENTS, "s", "--json")
    (tmp_path / "result.json").write_text(run.out)
    assert cli("apply", "result.json", data_path, "--rule", "cost", "--out", "list.csv").code == 0
    assert pd.read_csv("list.csv").act.sum() == 600


def test_formula_on_tiny_table_agrees_with_r(requires_r, shared, cli):
    options = ("--formula", "y ~ 0 + f + scale(x)", "--cost-ratio", 0.01, "--prevalence", 0.5)
    assert cli("verify", shared / "faults/tiny_formula.csv", *options).code == 0


@pytest.mark.parametrize("name", ["predictions.dta", "predictions.jsonl", "workspace.RData"])
def test_file_formats_give_same_counts(analyse_fault, name):
    expected = {"tp": 115, "fp": 116, "fn": 18, "tn": 151}
    assert analyse_fault(name, *BASE_ARGUMENTS)["counts"] == expected


def test_preserve_encoded_values(analyse_fault):
    result = analyse_fault("comma_in_other_column.csv", *SCORE_ARGUMENTS, "s")
    assert result["advice"]["cut"] == approx(4.9, abs=0.05)

    result = analyse_fault("declared_missing.rds", *SCORE_ARGUMENTS, "marker")
    assert result["dropped"] == 20
    assert result["auc"] == approx(0.800261, abs=1e-6)

    assert analyse_fault("integer64.rds", *SCORE_ARGUMENTS, "pts")["verdict"] == "use"
    assert analyse_fault("ordered_grade.rds", *SCORE_ARGUMENTS, "grade")["verdict"] == "use"
    assert analyse_fault("just_over_one.csv", *BASE_ARGUMENTS)["n"] == 400

    counts = analyse_fault("counted.csv", *BASE_ARGUMENTS, "--count", "n")["counts"]
    assert (counts["tp"], counts["fp"]) == (858, 1382)


@pytest.mark.parametrize(
    ("name", "options", "expected_phrase"),
    [
        ("mixed_encodings.csv", ("--prob", "p", "--by", "g"), "line 102"),
        ("column_per_class.csv", ("--prob", "p0"), "--prob p1"),
        ("score_of_predicted_label.csv", ("--prob", "prediction_score"), "predicted label"),
    ],
)
def test_reject_misleading_input(shared, cli, name, options, expected_phrase):
    run = cli("analyse", shared / "faults" / name, *OUTCOME_AND_COST_ARGUMENTS, *options)
    assert run.is_rejected_with(expected_phrase)


def test_action_lists_preserve_values_and_skip_totals(shared, cli):
    data_path = save_csv(simulate_predictions().assign(amount=range(100, 4900, 8)))

    def write_report(*options):
        cli("report", data_path, *options, "--out", "r", "--format", "html", "--no-r-check")

    def apply_rule(name, *options, output_path="list.csv"):
        input_path = shared / "faults" / name
        return cli("apply", "r/result.json", input_path, "--out", output_path, *options)

    write_report(*BASE_ARGUMENTS)
    assert apply_rule("polish_cp1250.csv").is_rejected_with("line 2", "--encoding")
    assert apply_rule("polish_cp1250.csv", "--encoding", "cp1250").code == 0
    assert pd.read_csv("list.csv").town[0] == "Łódź"

    assert apply_rule("codes.csv", output_path="list.xlsx").code == 0
    codes = read_excel("list.xlsx", dtype=str)
    assert codes.loc[1, ["icd9", "plots"]].tolist() == ["250.10", "3,10"]

    assert apply_rule("range_index.parquet").code == 0
    expected_index = pd.read_parquet(shared / "faults/range_index.parquet").index
    assert pd.read_csv("list.csv").site.tolist() == expected_index.tolist()

    write_report(*COLUMN_ARGUMENTS, "--cost-fp", 100, "--cost-fn", "amount")
    assert apply_rule("with_total_row.csv", "--capacity", 5).code == 0
    selected_ids = pd.read_csv("list.csv").query("act == 1").id
    assert len(selected_ids) == 5
    assert "Total" not in set(selected_ids)


def test_analyse_real_data_in_two_files(shared, cli):
    directory = shared / "data"
    join = ("--outcomes", directory / "employment_outcomes.parquet", "--id", "id")
    options = ("--outcome", "employed", "--prob", "predicted_probability", "--cost-ratio", 1)
    run = cli("analyse", directory / "employment_predictions.parquet", *join, *options, "--json")
    assert (run.result["counts"]["tp"], run.result["counts"]["fp"]) == (22_628, 5_305)

    model = ("--formula", "Angaus ~ . - Method - LocSed - Site", "--outcome", "Angaus_obs")
    paths = (directory / "Anguilla_test.RData", "--train", directory / "Anguilla_train.RData")
    result = cli("analyse", *paths, *model, "--cost-ratio", 4, "--json").result
    assert (result["counts"]["tp"], result["counts"]["fp"]) == (85, 101)
    assert result["auc"] == approx(0.835105, abs=1e-6)
