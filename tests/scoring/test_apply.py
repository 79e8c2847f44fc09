"""Action lists of tables in memory."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from python_calamine import CalamineWorkbook

import costcut
from costcut.base.errors import InputError
from samples import DATA_BY_VERDICT, simulate_predictions

NEW_ROWS_CSV = 'id,p,note,act,balance\n007,0.50,"=HYPERLINK(""x"")",old,-5\n1E5,,"a, b",old,12.5\n'

WRITE_R_FILES = """
frame <- data.frame(
  id = 10000000001, p = .5, day = as.Date("2024-01-05"),
  timestamp = as.POSIXct("2024-01-05 10:00", tz = "Europe/Paris"), row.names = "siteA"
)
frame$matrix_column <- matrix(2)
frame$all_missing <- NA_real_
saveRDS(frame, "new.rds")
write.table(frame[c(1, 1, 1), 1:2], "new.txt")
"""


def analyse_frame(data, **options):
    default_options = {"prob": "p", "cost_ratio": 4}
    return costcut.analyse("y", data=data, **(default_options | options))


@pytest.fixture
def run_apply(cli):
    Path("result.json").write_bytes(analyse_frame(simulate_predictions()).analysis.to_json())
    Path("new.csv").write_text(NEW_ROWS_CSV)

    def run_command(output_path, input_path="new.csv"):
        return cli("apply", "result.json", input_path, "--out", output_path)

    return run_command


@pytest.mark.parametrize(
    "options", [{}, {"cost_ratio": None, "cost_fp": "w", "cost_fn": "w2*2"}, {"by": "g"}], ids=str
)
def test_uncalibrated_rule_reproduces_confusion_counts_on_evaluated_rows(options):
    data = simulate_predictions(1200).round(1).assign(w=[1, 2, 3] * 400, w2=4, g=["a", "b"] * 600)
    result = analyse_frame(data, **options)
    actions = result.apply(data)
    assert {model_result.verdict for model_result in result.results} == {"use"}
    counts_by_group = [model_result.counts for model_result in result.results]
    assert actions.act[data.y == 1].sum() == sum(counts.tp for counts in counts_by_group)
    assert actions.act[data.y == 0].sum() == sum(counts.fp for counts in counts_by_group)
    assert actions.sort_values("rank").expected_gain.is_monotonic_decreasing
    assert not any("unlike" in note for note in actions.attrs["notes"])


@pytest.mark.parametrize(("verdict", "expected_rate"), [("act_on_all", 1), ("act_on_none", 0)])
def test_reference_policy_verdict_is_applied_and_reported(verdict, expected_rate):
    data = DATA_BY_VERDICT[verdict]()
    result = analyse_frame(data)
    actions = result.apply(data)
    assert actions.act.mean() == expected_rate
    assert verdict in actions.attrs["notes"][0]
    assert result.apply(data, rule="cost").act.sum() == (data.p >= 0.2).sum()


def test_recalibrated_rule_uses_reported_cutoff_and_fitted_probabilities():
    data = DATA_BY_VERDICT["recalibrate"]()
    result = analyse_frame(data)
    actions = result.apply(data)
    assert (actions.act == (data.p >= result.rule.cut)).all()
    assert actions.probability.mean() == approx(data.y.mean(), abs=1e-3)


def test_score_cutoff_keeps_unit_and_direction():
    data = simulate_predictions()
    data["s"] = 500 - 40 * np.log(data.p)
    result = analyse_frame(data, prob=None, score="s", lower_is_riskier=True)
    assert (result.apply(data.s).act == (data.s <= result.rule.cut)).all()


def test_stored_formula_scores_new_rows_and_flags_invalid_rows(tmp_path):
    training_data = simulate_predictions().assign(g=["a", "b"] * 300)
    test_data = simulate_predictions(50, seed=1).assign(g=["a", "b"] * 25)
    result = analyse_frame(
        test_data, prob=None, formula="y ~ poly(log(p), 2) + g", train=training_data
    )
    (tmp_path / "result.json").write_bytes(result.analysis.to_json())
    loaded_result = costcut.load(tmp_path / "result.json")
    residuals = loaded_result.apply(test_data).probability - test_data.y
    assert (residuals**2).mean() == approx(result.calibration.brier)

    new_data = pd.DataFrame({"p": [0.9, 0.9, None, 0], "g": ["b", "new", "a", "a"]})
    actions = loaded_result.apply(new_data)
    expected_unscored = [False, True, True, True]
    assert actions.act.isna().tolist() == expected_unscored
    assert actions.not_scored.notna().tolist() == expected_unscored
    assert "3 rows could not be scored" in actions.attrs["notes"][-1]


def test_tied_models_require_model_option_and_unknown_groups_are_flagged():
    data = simulate_predictions().assign(g=["a", "b"] * 300)
    data["q"] = data.p.round(2)
    with pytest.raises(InputError, match=r"are tied\. Select one with `model`"):
        analyse_frame(data, prob=["p", "q"]).apply(data)

    result = analyse_frame(data, prob=["p", "q"], by="g")
    recommended_results = result.analysis.recommended_results
    (recommended_model,) = {model_result.model for model_result in recommended_results}
    assert list(result.apply(data).probability) == list(data[recommended_model])
    actions = result.apply(pd.DataFrame({"q": [0.5, 0.5], "g": ["A", "z"]}), model="q")
    assert actions.act[0] == 1
    assert actions.not_scored[1] == "the report does not cover this row's group"


def test_apply_named_rule_capacity_and_budget_and_warn_on_drift():
    data = simulate_predictions()
    result = analyse_frame(data)
    new_data = pd.DataFrame({"p": [0.9, 0.1, 0.6, 0.6, 0.2], "hours": [4, 1, 2, 2, 9]})
    tss_counts = result.rules["max_tss"].counts
    assert result.apply(data, rule="max_tss").act.sum() == tss_counts.tp + tss_counts.fp
    assert result.apply(new_data, capacity=2).act.tolist() == [1, 0, 1, 0, 0]
    assert result.apply(new_data, capacity=9).act.tolist() == [1, 0, 1, 1, 1]
    assert result.apply(new_data, budget=4, action_cost="hours").act.tolist() == [0, 0, 1, 1, 0]
    with pytest.warns(UserWarning, match="look unlike"):
        result.apply(data.p / 3)


def test_reported_limit_matches_action_list():
    data = simulate_predictions().assign(hours=[1, 2, 5] * 200)
    for options in ({"capacity": 50}, {"budget": 70, "action_cost": "hours"}):
        result = analyse_frame(data, **options)
        actions = result.apply(data, **options)
        assert result.limit.expected_gain == approx(actions.expected_gain[actions.act == 1].sum())
        assert result.limit.binds

    descending_probabilities = np.sort(data.p)[::-1]
    last_selected, first_excluded = descending_probabilities[49:51]
    limit = analyse_frame(data, capacity=50).limit
    assert limit.implied_ratio == approx((1 - last_selected) / last_selected)
    assert limit.next_unit == approx(5 * first_excluded - 1)


def test_cost_array_is_not_matched_to_its_source_column():
    data = simulate_predictions().assign(amount=8.0)
    result = costcut.analyse(data.y, data.p, cost_fp=1, cost_fn=data.amount * 0.5)
    with pytest.raises(InputError, match='no column "cost_fn"'):
        result.apply(data)
    actions = result.apply(pd.DataFrame({"p": [0.3, 0.3], "cost_fn": [4, 0]}))
    assert actions.not_scored.notna().tolist() == [False, True]


def test_named_index_is_written_to_output_file(tmp_path):
    new_data = pd.DataFrame({"id": ["007", "008"], "p": [0.5, 0.1]}).set_index("id")
    analyse_frame(simulate_predictions()).apply(new_data, out=tmp_path / "list.csv")
    assert (tmp_path / "list.csv").read_text().splitlines()[1].startswith("007,0.5,1")


def test_csv_output_preserves_values_and_escapes_formulas(run_apply):
    assert "Act on 1 of 2 rows" in run_apply("out.csv").out
    header, first_row, second_row = csv.reader(Path("out.csv").read_text().splitlines())
    assert header[:7] == ["id", "p", "note", "act", "balance", "costcut_act", "probability"]
    assert first_row[:5] == ["007", "0.50", '\'=HYPERLINK("x")', "old", "-5"]
    assert first_row[5:] == ["1", "0.5", "1.5", "1", "", "act"]
    assert second_row[:6] == ["1E5", "", "a, b", "old", "12.5", ""]


def test_csv_output_preserves_semicolon_delimiter_and_decimal_comma(run_apply):
    Path("de.csv").write_text("id;p\n1;0,5\n")
    assert run_apply("out.csv", "de.csv").code == 0
    assert Path("out.csv").read_text().splitlines()[1] == "1;0,5;1;0,5;1,5;1;;act"


def test_excel_and_parquet_output_preserve_text_and_numeric_types(run_apply):
    assert run_apply("out.xlsx").code == 0
    assert run_apply("out.parquet").code == 0
    expected_row = ["007", "0.50", '=HYPERLINK("x")', "old", -5, 1]
    sheet = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.to_python()[1][:6] == expected_row
    assert pd.read_parquet("out.parquet").iloc[0, :6].tolist() == expected_row


def test_identifiers_and_dates_round_trip_through_rds_and_excel(run_apply, run_r):
    run_r(WRITE_R_FILES.strip())
    assert run_apply("new.xlsx", "new.rds").code == 0
    expected_pattern = "siteA,10000000001,0.5,2024-01-05,2024-01-05 10:00:00[.0]*,2,,1"
    for input_path in ("new.rds", "new.xlsx"):
        assert run_apply("out.csv", input_path).code == 0
        assert re.search(expected_pattern, Path("out.csv").read_text())
    assert "Act on 3 of 3" in run_apply("out.csv", "new.txt").out


def test_reject_output_path_that_is_input_or_has_unsupported_suffix(run_apply):
    assert run_apply("new.csv").is_rejected_with("is an input")
    assert run_apply("out.doc").is_rejected_with(".xlsx")
    assert Path("new.csv").read_text() == NEW_ROWS_CSV
