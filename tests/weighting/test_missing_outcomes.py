"""The three patterns of missing outcomes, and the summary of the excluded rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import costcut
from samples import get_summary_text, simulate_predictions

ROW_COUNT = 4000
UNIFORM_DRAWS = np.random.default_rng(7).random(ROW_COUNT)

SCORE_OPTIONS = {"prob": None, "score": "p"}
FORMULA_OPTIONS = {"prob": None, "formula": "y ~ qlogis(p)"}
FICO_OPTIONS = {"score": "fico", "lower_is_riskier": True}
AMOUNT_COST_OPTIONS = {"cost_ratio": None, "cost_fp": "amount*0.1", "cost_fn": "amount*0.5"}

parametrize_score_models = pytest.mark.parametrize(
    "model", [{}, SCORE_OPTIONS], ids=["prob", "score"]
)
parametrize_all_models = pytest.mark.parametrize(
    "model", [{}, SCORE_OPTIONS, FORMULA_OPTIONS], ids=["prob", "score", "formula"]
)


@pytest.fixture
def data():
    return simulate_predictions(ROW_COUNT)


@pytest.fixture
def applicants():
    data = simulate_predictions(8000, centre=-2.5, spread=1.2)
    fico = (560 - 55 * np.log(data.p / (1 - data.p))).round()
    return data.assign(fico=fico, amount=np.random.default_rng(1).lognormal(8, 0.6, 8000))


def analyse_table(data, is_labeled=None, **options):
    """Analyse `data`, without the outcomes of the rows outside `is_labeled`."""
    if is_labeled is not None:
        data = data.assign(y=data.y.where(is_labeled))
    return costcut.analyse("y", data=data, **{"prob": "p", "cost_ratio": 4} | options)


def test_outcomes_missing_completely_at_random_are_dropped(data):
    is_labeled = UNIFORM_DRAWS < 0.7
    result = analyse_table(data, is_labeled)
    labeled = data[is_labeled]
    assert result.saving == costcut.analyse(labeled.y, labeled.p, cost_ratio=4).saving
    assert (result.dropped, result.left_out.reweighted) == (ROW_COUNT - len(labeled), False)


@parametrize_all_models
@pytest.mark.parametrize(
    "select_labeled",
    [
        lambda data: 0.1 + data.p > UNIFORM_DRAWS,
        lambda data: (data.p >= 0.2) | (UNIFORM_DRAWS < 0.15),
    ],
    ids=["smooth", "audit"],
)
def test_score_dependent_missingness_is_reweighted(data, select_labeled, model):
    complete = analyse_table(data, **model)
    result = analyse_table(data, select_labeled(data), **model)
    assert (result.verdict, result.left_out.reweighted) == ("use", True)
    assert result.counts.total == approx(ROW_COUNT)
    assert result.prevalence == approx(complete.prevalence, abs=0.025)
    assert result.saving.low < complete.saving.estimate < result.saving.high


@parametrize_score_models
@pytest.mark.parametrize("size", [60, 4000])
@pytest.mark.parametrize("labeled_decision", [True, False])
def test_one_sided_labels_keep_model_recommendation(labeled_decision, size, model):
    data = simulate_predictions(size, seed=1)
    decisions = data.p >= 0.2
    result = analyse_table(data, decisions == labeled_decision, **model)
    assert (result.verdict, result.advice.follows) == ("inconclusive", "model")
    assert result.left_out.unseen.side == ("skipped" if labeled_decision else "acted_on")
    assert "cannot be judged" in get_summary_text(result)
    if size > 100:
        assert (result.apply(data).act == decisions).mean() > 0.95


def test_labeled_side_is_evaluated(data):
    is_positive = data.p >= 0.2
    result = analyse_table(data, is_positive)
    assert result.advice.saving.estimate == approx((5 * data.y[is_positive] - 1).mean())
    assert "Acting on them clearly pays" in get_summary_text(result)

    uninformative = analyse_table(data.assign(y=(UNIFORM_DRAWS < 0.05).astype(int)), is_positive)
    assert (uninformative.verdict, uninformative.advice.follows) == ("inconclusive", "none")
    assert "clearly does not pay" in get_summary_text(uninformative)


@parametrize_score_models
def test_overrides_and_reported_false_negatives_do_not_move_cutoff(data, model):
    is_override = UNIFORM_DRAWS < 0.002
    is_reported_event = (data.y == 1) & (UNIFORM_DRAWS < 0.5)
    for has_extra_label in (is_override, is_reported_event):
        result = analyse_table(data, (data.p >= 0.2) | has_extra_label, **model)
        assert result.advice.follows == "model"
        assert result.advice.cut == approx(0.2, abs=0.06)


def test_row_costs_with_labels_only_for_positives(data):
    data["fn_cost"] = np.exp(3 * UNIFORM_DRAWS)
    for threshold in (1 / (1 + data.fn_cost), 0.2):
        is_labeled = data.p >= threshold
        result = analyse_table(data, is_labeled, cost_ratio=None, cost_fp=1, cost_fn="fn_cost")
        assert (result.left_out.unseen.side, result.advice.follows) == ("skipped", "model")


def test_selective_labels_withhold_verdicts_of_all_models(data):
    data["q"] = (data.p * (0.5 + UNIFORM_DRAWS)).clip(0, 1)
    result = analyse_table(data, data.p >= 0.2, prob=["p", "q"])
    assert {model.verdict for model in result.results} == {"inconclusive"}


@parametrize_score_models
@pytest.mark.parametrize("cutoff", [0.2, 0.33, 0.5])
def test_detect_table_truncated_to_positives(data, cutoff, model):
    result = analyse_table(data[data.p >= cutoff], **model)
    assert (result.verdict, result.advice.follows) == ("inconclusive", "model")
    assert result.left_out.unseen.rows == 0
    if model != SCORE_OPTIONS:
        assert "start abruptly" in get_summary_text(result)


def test_gradual_tail_above_threshold_is_not_truncation():
    data = simulate_predictions(2000, centre=1, spread=0.5)
    assert costcut.analyse(data.y, data.p, cost_ratio=4).verdict == "act_on_all"


@parametrize_all_models
@pytest.mark.parametrize(
    ("missing_label", "scenario", "blank_outcome"),
    [(0, "non-events", "non-event"), (1, "events", "event")],
)
def test_missing_labels_of_one_class_give_two_scenarios(
    data, missing_label, scenario, blank_outcome, model
):
    complete = analyse_table(data, **model)
    is_labeled = (data.y != missing_label) | (UNIFORM_DRAWS < 0.2)
    result = analyse_table(data, is_labeled, **model)
    assert (result.verdict, result.advice.follows) == ("inconclusive", "model")
    assert result.one().at_stated_ratio.readings[1].prevalence == approx(complete.prevalence)
    assert result.left_out.other_reading == scenario
    assert "If they are all" in get_summary_text(result)

    declared = analyse_table(data, is_labeled, blank_outcome=blank_outcome, **model)
    assert (declared.verdict, declared.saving) == ("use", complete.saving)


def test_outcome_column_with_only_events_requires_blank_outcome(data):
    is_event = data.y == 1
    with pytest.raises(costcut.InputError, match="blank_outcome='non-event'"):
        analyse_table(data, is_event)
    result = analyse_table(data, is_event, blank_outcome="non-event")
    assert result.counts == analyse_table(data).counts
    with pytest.raises(costcut.InputError, match="one class"):
        analyse_table(data, is_event, blank_outcome="event")


def test_summary_describes_excluded_rows():
    data = simulate_predictions(400).assign(w=np.arange(400) % 10)
    data.loc[(data.y == 1) & (data.index % 10 == 1), "p"] = np.nan
    is_labeled = (data.index % 100 != 2) | (data.p < 0.2)
    summary = get_summary_text(analyse_table(data, is_labeled, weight="w"))
    assert "100% of those had the event" in summary
    assert "rule picks 100% of those" in summary
    assert "40 rows were left out for a weight of 0" in summary


def test_summary_counts_rows_of_skipped_group():
    data = simulate_predictions(400).assign(g=["a"] * 390 + ["b"] * 10)
    data.loc[390:, "y"] = 0
    summary = get_summary_text(analyse_table(data, by="g"))
    assert "10 rows are in groups that could not be judged" in summary
    assert "No rows were left out" not in summary


def test_inverse_probability_weights_are_not_adjusted_twice(data):
    data["w"] = np.where(data.p >= 0.2, 1, 10)
    is_labeled = (data.p >= 0.2) | (UNIFORM_DRAWS < 0.1)
    expected = analyse_table(data[is_labeled], weight="w")
    assert analyse_table(data, is_labeled, weight="w").saving == expected.saving
    data["w"] = 1 + UNIFORM_DRAWS * 7 % 1  # unrelated to the missingness
    assert analyse_table(data, is_labeled, weight="w").left_out.reweighted


@parametrize_score_models
def test_overreported_events_keep_model_recommendation(data, model):
    is_reported = np.where(data.y, 0.5, 0.03) > UNIFORM_DRAWS
    result = analyse_table(data, (data.p >= 0.2) | is_reported, **model)
    assert (result.verdict, result.advice.follows) == ("inconclusive", "model")


@parametrize_score_models
def test_outcome_dependent_missing_scores_give_two_scenarios(model):
    data = simulate_predictions(ROW_COUNT, centre=-2.5)
    is_scored = (data.y == 1) | (UNIFORM_DRAWS < 0.1)
    result = analyse_table(data.assign(p=data.p.where(is_scored)), **model)
    assert (result.verdict, result.advice.cut) == ("inconclusive", approx(0.2, abs=0.06))
    assert result.one().at_stated_ratio.readings[1].prevalence == approx(data.y.mean())


def test_risk_dependent_missing_scores_keep_verdict_of_calibrated_model(data):
    data["p"] = data.p.where(data.p < 0.3 + UNIFORM_DRAWS)
    assert analyse_table(data).verdict == "use"


@pytest.mark.parametrize(
    "model",
    [{"prob": "p"}, FICO_OPTIONS, FICO_OPTIONS | AMOUNT_COST_OPTIONS, {"formula": "y ~ fico"}],
    ids=["prob", "score", "row_costs", "formula"],
)
@pytest.mark.parametrize("has_declined_rows", [True, False])
@pytest.mark.parametrize("min_fico", [610, 655, 690])
def test_labels_only_for_approved_loans_keep_model_recommendation(
    applicants, min_fico, has_declined_rows, model
):
    loans = applicants.assign(y=applicants.y.where(applicants.fico >= min_fico))
    if not has_declined_rows:
        loans = loans.dropna()
    result = costcut.analyse("y", data=loans, **{"cost_ratio": 5} | model)
    with warnings.catch_warnings(action="ignore"):  # that applicants differ from approved loans
        unlimited = result.apply(applicants)
        limited = result.apply(applicants, capacity=100)
    assert result.advice.follows == "model"
    assert (unlimited.act[applicants.p > 0.35] == 1).mean() > 0.9
    assert limited.p[limited.act == 1].mean() > 0.4


def test_bounded_scores_and_score_bands_are_not_truncation(applicants):
    data = simulate_predictions(6000, centre=-3.5, spread=0.4)
    for max_score in (100, 999):
        scores = (data.p.rank(pct=True) * max_score).round()
        assert costcut.analyse(data.y, score=scores, cost_ratio=5).verdict == "act_on_none"
    bands = pd.cut(applicants.p, [0, 0.05, 0.25, 1])
    result = costcut.analyse(applicants.y, applicants.p, by=bands, cost_ratio=5)
    assert [group.left_out.unseen for group in result.results] == [None] * 3


def test_selected_overrides_do_not_represent_declined_loans(applicants):
    override_probabilities = np.where(applicants.y, 0.01, 0.06)
    is_override = np.random.default_rng(2).random(len(applicants)) < override_probabilities
    is_labeled = (applicants.p < 1 / 6) | is_override
    result = costcut.analyse(applicants.y.where(is_labeled), applicants.p, cost_ratio=5)
    assert (result.verdict, result.advice.follows) == ("inconclusive", "model")


def test_inconclusive_models_are_not_reported_as_tied(applicants):
    noise = np.random.default_rng(3).lognormal(0, 0.7, len(applicants))
    applicants["old"] = (applicants.p * noise).clip(0, 1)
    result = analyse_table(applicants, applicants.old < 0.4, prob=["old", "p"], cost_ratio=1.5)
    summary = get_summary_text(result)
    assert "tied" not in summary
    assert summary.count("–") == 2  # the placeholder for each model's one-sided saving


@pytest.mark.parametrize("seed", range(12))
def test_table_truncated_at_threshold_is_one_sided_for_any_fitted_cutoff(seed):
    positives = simulate_predictions(5000, seed, centre=-3.7, spread=1.35).query("p >= 0.2")
    assert costcut.analyse(positives.y, positives.p, cost_ratio=4).verdict != "act_on_all"
