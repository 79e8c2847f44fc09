"""The comparison with a baseline policy, model costs, and cost expressions."""

import numpy as np
import pandas as pd
import pytest

import costcut
from costcut.evaluation import baseline_policy
from costcut.stats.adjustment.missingness import MissingnessAdjustment
from costcut.stats.adjustment.unlabeled_tail import UnlabeledTail
from costcut.stats.comparison.baseline_comparison import BaselinePolicy, compare_with_baseline
from costcut.stats.comparison.model_evaluator import (
    EvaluationOptions,
    ModelEvaluator,
    compute_raw_path,
)
from costcut.stats.samples.scored_sample import ScoredSample
from samples import BASE_ARGUMENTS, get_summary_text, save_csv, simulate_predictions


@pytest.fixture
def data():
    """Return true probabilities `p`, noisy ones, and their decisions `good` and `poor`."""
    table = simulate_predictions(4000)
    noise = np.random.default_rng(1).normal(0, 1.5, len(table))
    noisy_logits = np.log(table.p / (1 - table.p)) + noise
    table["noisy"] = 1 / (1 + np.exp(-noisy_logits))
    return table.assign(good=table.p >= 0.2, poor=table.noisy >= 0.2)


def compute_cost(data, decisions):
    is_false_positive = decisions & (data.y == 0)
    is_false_negative = ~decisions & (data.y == 1)
    return (is_false_positive + 4 * is_false_negative).mean()


def analyse_table(data, **options):
    return costcut.analyse("y", data=data, **{"prob": "p", "cost_ratio": 4} | options)


def test_switch_to_better_model(data):
    result = analyse_table(data, baseline="poor")
    comparison = result.versus_baseline
    expected_saving = compute_cost(data, data.poor) - compute_cost(data, data.good)
    assert (comparison.decision, result.advice.follows) == ("switch", "model")
    assert comparison.saving.estimate == pytest.approx(expected_saving)
    assert comparison.more_actions == pytest.approx(data.good.mean() - data.poor.mean())
    assert comparison.more_misses == pytest.approx((data.y * (1 * data.poor - data.good)).mean())


def test_keep_baseline_that_beats_useful_model(data):
    result = analyse_table(data, prob="noisy", baseline="good")
    assert (result.versus_baseline.decision, result.advice.follows) == ("keep", "baseline")
    assert result.advice.cost == pytest.approx(compute_cost(data, data.good))
    assert "Keep today’s rule (good)" in get_summary_text(result)
    assert list(result.apply(data).act) == list(data.good)
    with pytest.raises(costcut.InputError, match="no column"):
        result.apply(data[["noisy"]])


def test_keep_current_cutoff_unless_significantly_worse(data):
    near_optimal = analyse_table(data, current_cut=0.21)
    suboptimal = analyse_table(data, current_cut=0.6)
    assert near_optimal.versus_baseline.decision == "unclear"
    assert suboptimal.versus_baseline.decision == "switch"
    assert list(near_optimal.apply(data).act) == list(data.p >= 0.21)
    assert list(near_optimal.apply(data, rule="cost").act) == list(data.good)
    assert list(suboptimal.apply(data).act) == list(data.good)


@pytest.mark.parametrize(("champion", "decision"), [("noisy", "switch"), ("p", "keep")])
def test_apply_uses_better_of_champion_and_challenger(data, champion, decision):
    result = analyse_table(data, prob=["p", "noisy"], baseline=champion)
    (challenger,) = (model for model in result.results if model.model != champion)
    assert challenger.versus_baseline.decision == decision
    assert list(result.apply(data).act) == list(data.good)


def test_current_cutoff_applies_to_champion(data):
    result = analyse_table(data, prob=["p", "noisy"], baseline="noisy", current_cut=0.5)
    expected_cost = compute_cost(data, data.noisy >= 0.5)
    assert result.one(model="p").versus_baseline.cost == pytest.approx(expected_cost)


@pytest.mark.parametrize("kind", ["probability", "cross_fitted", "score"])
def test_raw_path_equals_that_of_full_evaluation(data, kind):
    labels = data.y.to_numpy() == 1
    weights = np.random.default_rng(2).lognormal(size=len(data))
    sample = ScoredSample(labels, data.noisy.to_numpy(), cost_fn=4.0, weights=weights)
    in_sample_predictions = ScoredSample.from_observations(sample, data.p.to_numpy())
    options = EvaluationOptions(
        is_probability=kind != "score",
        in_sample_predictions=in_sample_predictions if kind == "cross_fitted" else None,
    )
    evaluator = ModelEvaluator(sample, options)
    path = compute_raw_path(sample, options, evaluator.ratio_grid)
    np.testing.assert_equal(vars(path), vars(evaluator.raw_comparison.cutoff_path))


def test_champion_path_is_not_recomputed_for_champion(data, monkeypatch):
    computed_scores = []

    def record_call(sample, *arguments):
        computed_scores.append(sample.scores)
        return compute_raw_path(sample, *arguments)

    monkeypatch.setattr(baseline_policy, "compute_raw_path", record_call)
    data["over"] = 1 / (1 + (1 - data.p) / data.p / 20)
    result = analyse_table(data, prob=["over", "noisy"], baseline="over")
    assert [model.versus_baseline.kind for model in result.results] == ["cut", "model"]
    assert len(computed_scores) == 1  # for the challenger only


def test_replace_baseline_with_cheaper_reference_policy(data):
    result = analyse_table(data.assign(bad=~data.good, p=0.3), baseline="bad=TRUE")
    assert result.advice.follows == "all"


def test_approval_column_requires_positive_label(data):
    data = data.assign(approved=np.where(data.good, "no", "yes"))
    with pytest.raises(costcut.InputError, match="approved=no"):
        analyse_table(data, baseline="approved")
    assert analyse_table(data, baseline="approved=no").versus_baseline.saving.estimate == 0


def test_no_switch_with_labels_only_for_baseline_positives(data):
    result = analyse_table(data.assign(y=data.y.where(data.poor)), baseline="poor")
    assert (result.versus_baseline.decision, result.advice.follows) == ("unclear", "baseline")


def test_binary_predictions_are_not_described_as_probabilities(data):
    summary = get_summary_text(analyse_table(data.assign(flag=1 * data.good), prob="flag"))
    assert "flag" in summary
    assert "20%" not in summary


def test_model_cost_reduces_saving_and_changes_verdict(data):
    free, cheap, expensive = (analyse_table(data, model_cost=cost) for cost in (0, 0.05, 1))
    assert cheap.saving.estimate == pytest.approx(free.saving.estimate - 0.05)
    assert cheap.net_benefit == pytest.approx(free.net_benefit - 0.05 / 4)
    assert expensive.model_cost.highest.estimate == pytest.approx(free.saving.estimate)
    assert (cheap.verdict, expensive.verdict) == ("use", "act_on_all")


def test_break_even_cost_of_marker_is_saving_over_other_formula(data):
    formulas = ["plain: y ~ qlogis(noisy)", "marker: y ~ qlogis(noisy) + qlogis(p)"]
    result = costcut.analyse(data=data, formula=formulas, cost_ratio=4, model_cost={"marker": 0.5})
    plain, marker = result.results
    assert marker.model_cost.highest.estimate == pytest.approx(plain.cost - marker.cost + 0.5)
    assert (marker.model_cost.over, result.comparisons[0].leader) == ("plain", "plain")


@pytest.mark.parametrize(
    ("expression", "compute_expected"),
    [
        ("a*b*0.004", lambda table: table.a * table.b * 0.004),
        ("a+b*2", lambda table: table.a + table.b * 2),
        ("pmin(a, 3) * 45%", lambda table: np.minimum(table.a, 3) * 0.45),
        ("a-b", lambda table: table["a-b"]),
    ],
)
def test_cost_expression_equals_precomputed_column(data, expression, compute_expected):
    values = np.random.default_rng(0).lognormal(1, 1, (len(data), 3))
    data = data.join(pd.DataFrame(values, columns=["a", "b", "a-b"]))
    data = data.assign(fn_cost=compute_expected(data))
    result = analyse_table(data, cost_ratio=None, cost_fp=1, cost_fn=expression)
    expected = analyse_table(data, cost_ratio=None, cost_fp=1, cost_fn="fn_cost")
    assert result.cost == pytest.approx(expected.cost)
    assert list(result.apply(data).act) == list(expected.apply(data).act)


def test_summary_page_states_mean_probability_far_above_prevalence(shared, cli, read_pdf_pages):
    path = shared / "data/south_german_credit_labelled.csv"
    fitted = costcut.analyse(data=path, formula="credit_risk ~ .", event="bad", cost_ratio=5)
    scored = fitted.apply(path)
    file_name = save_csv(pd.DataFrame({"y": scored.credit_risk == "bad", "p": scored.probability}))
    cli("report", file_name, *BASE_ARGUMENTS, "--prevalence", 0.05, "--no-r-check", "--out", "x")
    result = costcut.load("x/result.json")
    assert (result.advice.follows, result.one().at_stated_ratio.adjusted) == ("model", True)
    summary_page = read_pdf_pages("x/report.pdf")[0]
    assert f"average {result.calibration.mean_probability:.0%}" in summary_page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--baseline noisy", "neither a yes/no column nor one of the models"),
        ("--baseline good --current-cut 0.3", "Give one"),
        ("--baseline p", "the only model"),
        ("--baseline good=maybe", 'and not "maybe"'),
        ("--model-cost q=1", "--model-cost names"),
        ("--subgroup noisy", "noisy:50,65"),
        ("--subgroup p:0.5,0.2", "--subgroup"),
    ],
)
def test_reject_invalid_options(data, cli, options, message):
    command_result = cli("analyse", save_csv(data), *BASE_ARGUMENTS, *options.split())
    assert command_result.is_rejected_with(message)


def test_overrides_are_selective_labels_unless_declared_random(data):
    data = data.assign(y=data.y.where(~data.poor | (data.p < 0.15)))
    result = analyse_table(data, prob="noisy", baseline="poor=TRUE")
    assert result.advice.follows == "baseline"
    assert result.one().at_stated_ratio.doubt == "some_scores"
    declared = analyse_table(data, prob="noisy", baseline="poor=TRUE", blank_outcome="unknown")
    assert not declared.one().at_stated_ratio.doubt


@pytest.mark.parametrize("baseline_options", [{"baseline": "poor=TRUE"}, {"current_cut": 0.2}])
def test_reject_baseline_positives_all_recorded_as_non_events(data, baseline_options):
    with pytest.raises(costcut.InputError, match="leave them empty"):
        analyse_table(data.assign(y=data.y * ~data.poor), prob="noisy", **baseline_options)


def test_every_baseline_label_must_be_classified(data):
    labels = np.select([data.p > 0.6, data.good], ["Declined - policy", "Declined"], "Approved")
    data = data.assign(decision=labels)
    with pytest.raises(costcut.InputError, match="also holds"):
        analyse_table(data, baseline="decision=Declined")
    result = analyse_table(data, baseline="decision=Declined|Declined - policy")
    new_data = pd.DataFrame({"p": 0.3, "decision": ["Declined", "Rejected", "Approved"]})
    assert result.apply(new_data).act.tolist() == [1, pd.NA, 0]


def test_derived_baseline_is_not_read_from_source_column(data):
    data = data.assign(approved=~data.good)
    result = costcut.analyse(data.y, data.noisy, baseline=~data.approved, cost_ratio=4)
    with pytest.raises(costcut.InputError, match='no column "baseline"'):
        result.apply(data)


def test_stated_prevalence_applies_to_pooled_groups():
    groups = [simulate_predictions(20_000, centre=mean).assign(g=mean) for mean in (-4, -1)]
    population = pd.concat(groups, ignore_index=True)
    sample = population[(population.y == 1) | (population.index % 4 == 0)]
    result = analyse_table(sample, by="g", prevalence=population.y.mean())
    prevalences = [group.prevalence for group in result.results]
    assert prevalences == pytest.approx(population.groupby("g").y.mean().tolist(), rel=0.05)


def test_sentinel_values_of_centered_predictor_are_not_scored(data):
    logits = np.log(data.p / (1 - data.p))
    data = data.assign(x=logits - logits.median() - 0.05)
    result = costcut.analyse(data=data, formula="y ~ x", cost_ratio=4)
    actions = result.apply(pd.DataFrame({"x": [-99, 99, 1]})).act
    assert actions.isna().tolist() == [True, True, False]


@pytest.mark.parametrize(
    "baseline_options", [{"baseline": "good"}, {"baseline": "p", "prob": ["p", "noisy"]}]
)
def test_reject_model_that_scores_only_baseline_negatives(data, baseline_options):
    data["noisy"] = data.noisy.mask(data.good)
    with pytest.raises(costcut.InputError, match="cannot be evaluated as its replacement"):
        analyse_table(data, **{"prob": "noisy"} | baseline_options)


def test_recalibrated_champion_is_preferred_to_challenger(data, tmp_path, requires_r):
    data["over"] = 1 / (1 + (1 - data.p) / data.p / 20)
    result = analyse_table(data, prob=["over", "noisy"], baseline="over", subgroup="good")
    assert result.one("noisy").versus_baseline.decision == "switch"
    assert get_summary_text(result).startswith(
        "Change the cut: act on every case that the model rates at"
    )
    assert compute_cost(data, result.apply(data).act == 1) < compute_cost(data, data.poor) - 0.05
    result.write(tmp_path / "out", format="html")
    assert result.r_check.status == "agrees"


def test_flag_subgroup_harmed_by_switch(data):
    is_east = np.arange(len(data)) % 4 == 0
    data = data.assign(east=is_east, current=np.where(is_east, data.good, False))
    data["p"] = np.where(is_east, data.p.sample(frac=1, random_state=0), data.p)
    result = analyse_table(data, baseline="current", subgroup="east")
    subgroup = result.subgroups[1]
    east = data[is_east]
    expected_saving = compute_cost(east, east.current) - compute_cost(east, east.p >= 0.2)
    assert (result.versus_baseline.decision, subgroup.standing) == ("switch", "costs_more")
    assert subgroup.saving.estimate == pytest.approx(expected_saving)


def compare_with_monitored_cutoff(data, cutoff, options=None, previous_decision=None):
    """Return the decision and the policy at a cost ratio of 4, against `cutoff` on the scores."""
    sample = ScoredSample(data.y.to_numpy() == 1, data.p.to_numpy(), cost_fn=4.0)
    evaluator = ModelEvaluator(sample, options or EvaluationOptions())
    grid = evaluator.ratio_grid
    baseline = BaselinePolicy(
        name="current cut",
        kind="cut",
        sample=sample,
        first_positive_indices=np.where(data.p >= cutoff, 0, len(grid.values)),
        is_monitored=True,
        previous_decision=previous_decision,
    )
    comparison = compare_with_baseline(evaluator, baseline)
    return comparison.decision[grid.stated_index], comparison.policy[grid.stated_index]


def test_previous_stop_persists_without_significant_saving():
    data = simulate_predictions(150, centre=-2.3, spread=0.8, seed=1)
    assert compare_with_monitored_cutoff(data, 0.2) == ("keep", "baseline")
    assert compare_with_monitored_cutoff(data, 0.2, previous_decision="stop") == ("keep", "none")


def test_no_switch_on_training_rows():
    data = simulate_predictions(5000)
    assert compare_with_monitored_cutoff(data, 0.6) == ("switch", "model")
    decision, _ = compare_with_monitored_cutoff(data, 0.6, EvaluationOptions(is_in_sample=True))
    assert decision == "unclear"


def test_switch_to_lower_cutoff_with_labels_only_for_negatives():
    data = simulate_predictions(20_000, centre=-2)
    missingness = MissingnessAdjustment(unlabeled_tail=UnlabeledTail("high", 0.6, 100_000))
    options = EvaluationOptions(missingness=missingness)
    assert compare_with_monitored_cutoff(data[data.p < 0.6], 0.5, options) == ("switch", "model")
