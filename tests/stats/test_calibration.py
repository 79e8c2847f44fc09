"""Fitted rules: rank-based calibration, recalibration, and leave-one-out formula predictions."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

import costcut
from costcut.base.errors import InputError
from costcut.stats.calibration.calibration_fit import CalibrationFit
from costcut.stats.calibration.logistic import expit, fit_logistic, logit
from costcut.stats.calibration.normal_scores import NormalScoreTransform
from costcut.stats.comparison.model_evaluator import EvaluationOptions, ModelEvaluator
from costcut.stats.samples.scored_sample import ScoredSample
from samples import get_summary_text, simulate_predictions


def simulate_scores(row_count=800, seed=0):
    data = simulate_predictions(row_count, seed)
    return data.assign(s=85 + 10 * logit(data.p.clip(1e-4, 1 - 1e-4)))


def analyse_scores(data, **options):
    defaults = {"score": "s", "cost_ratio": 4}
    return costcut.analyse("y", data=data, **(defaults | options))


@pytest.mark.parametrize("row_count", [300, 30_000])
def test_result_is_invariant_to_monotone_score_transform(row_count):
    data = simulate_scores(row_count)
    expected = analyse_scores(data)
    for transformed in (np.exp(data.s / 5), data.s**3 - 1e6, -1 / (data.s + 100)):
        result = analyse_scores(data.assign(s=transformed))
        assert (result.verdict, result.advice.counts) == ("use", expected.advice.counts)
        assert vars(result.saving) == approx(vars(expected.saving))
        assert (transformed >= result.advice.cut).equals(data.s >= expected.advice.cut)


@pytest.mark.parametrize(("outlier", "stride"), [(999_999, 800), (-999, 30), (9999, 100)])
def test_cutoff_is_robust_to_outliers_and_missing_codes(outlier, stride):
    data = simulate_scores()
    result = analyse_scores(data.assign(s=data.s.mask(data.index % stride == 0, outlier)))
    assert result.verdict == "use"
    assert result.advice.cut == approx(analyse_scores(data).advice.cut, abs=2.5)
    assert "far from all" in get_summary_text(result)


def test_applied_probabilities_agree_with_decisions():
    continuous = simulate_scores()
    for data in (continuous, continuous.assign(s=continuous.s // 8)):
        actions = analyse_scores(data).apply(data)
        assert ((actions.probability >= 0.2) == (actions.act == 1)).all()
        assert actions.sort_values("rank").s.is_monotonic_decreasing
        assert actions.probability.mean() == approx(data.y.mean(), abs=0.005)


def test_apply_skips_scores_far_outside_reference_range():
    data = simulate_scores()
    new_data = pd.DataFrame({"s": [90, 60, 999_999, -999, data.s.max() + 10, 5000]})
    for evaluation_data in (data, data.assign(s=data.s.mask(data.index == 0, 1e8))):
        actions = analyse_scores(evaluation_data).apply(new_data)
        assert actions.act.tolist() == [1, 0, pd.NA, pd.NA, 1, pd.NA]
        assert actions.not_scored[2] == "a value is far outside those judged"
    formula_actions = analyse_scores(data, score=None, formula="y ~ s").apply(new_data)
    assert formula_actions.act.isna().equals(actions.act.isna())


def test_apply_scores_long_tail_of_skewed_distribution():
    def simulate_skewed_scores(row_count):
        data = simulate_scores(row_count, seed=row_count)
        return data.assign(s=np.exp(data.s / 7))

    result = analyse_scores(simulate_skewed_scores(200))
    assert result.apply(simulate_skewed_scores(50_000)).act.notna().all()


@pytest.mark.parametrize(
    "transform", [lambda scores: scores / 100, lambda scores: scores * 10, np.log, np.negative]
)
def test_apply_rejects_scores_on_different_scale(transform):
    data = simulate_scores()
    data = data.assign(s=data.s + 20)
    with pytest.raises(InputError, match="another scale"):
        analyse_scores(data).apply(data.assign(s=transform(data.s)))


def test_apply_rejects_fractions_after_evaluating_percentages():
    data = simulate_predictions()
    result = costcut.analyse("y", "p", data=data.assign(p=data.p * 100), scale=100, cost_ratio=4)
    with pytest.raises(InputError, match="another scale"):
        result.apply(data)


def test_zero_slope_fit_preserves_probabilities_of_zero_and_one():
    group_sizes = [500, 100, 200, 50]
    labels = np.repeat([0, 0, 1, 1], group_sizes)
    probabilities = np.repeat([0, 0.05, 0.05, 1], group_sizes)
    result = costcut.analyse(labels, probabilities, cost_ratio=4)
    assert result.verdict == "recalibrate"
    assert (result.advice.counts.fp, result.advice.counts.fn) == (100, 0)
    actions = result.apply(np.array([0, 0.05, 1] * 9))
    assert actions.probability[:3].tolist() == approx([0, 2 / 3, 1])


def test_verdict_against_score_requires_enough_events():
    labels = np.isin(np.arange(60), [20, 30])
    assert costcut.analyse(labels, score=np.arange(60), cost_ratio=19).verdict == "inconclusive"
    noise = np.random.default_rng(0).random((2, 5000))
    assert costcut.analyse(noise[0] < 0.05, score=noise[1], cost_ratio=4).verdict == "act_on_none"


def test_material_recalibrated_saving_prevents_verdict_against_model():
    data = simulate_predictions(40, seed=2, distort=lambda logits: logits - 6)
    result = costcut.analyse(data.y, data.p, cost_ratio=4)
    assert (result.verdict, result.advice.follows) == ("inconclusive", "model")


@pytest.mark.parametrize("model", [{"prob": "p"}, {"score": "s"}, {"formula": "y ~ s"}], ids=list)
def test_ratio_results_are_independent_of_seed(model):
    data = simulate_scores(90, 4).round(1)
    options = {"score": None} | model
    first, second = (analyse_scores(data, **options, seed=seed).one() for seed in (0, 1))
    assert first.by_ratio == second.by_ratio


def test_optimism_estimates_in_sample_cost_bias():
    rng = np.random.default_rng(0)
    row_count = 60
    biases = []
    estimates = []
    for _ in range(1500):
        scores = rng.normal(size=row_count)
        probabilities = expit(scores - 1.4)
        sample = ScoredSample(rng.random(row_count) < probabilities, scores, cost_fn=4.0)
        evaluator = ModelEvaluator(sample, EvaluationOptions(is_probability=False))
        stated_index = evaluator.ratio_grid.stated_index

        # All three arrays are in ascending order of score.
        decisions = np.sort(scores) >= evaluator.fitted_path.cutoffs[stated_index]
        sorted_labels = evaluator.sample.labels[np.argsort(evaluator.sample.scores)]
        expected_gains = 5 * np.sort(probabilities) - 1
        observed_gains = np.where(sorted_labels, 4, -1)
        biases.append(decisions @ (observed_gains - expected_gains) / row_count)
        estimates.append(evaluator.fitted_path.optimism[stated_index])
    assert np.mean(estimates) == approx(np.mean(biases), abs=0.012)
    assert np.mean(biases) > 0.025


def test_binned_fit_matches_row_level_fit():
    rng = np.random.default_rng(2)
    row_count = 200_000
    logits = rng.normal(-2, 2, row_count)
    labels = rng.random(row_count) < expit(0.6 * logits - 1)
    weights = rng.random(row_count)
    sample = ScoredSample(labels, expit(logits), weights=weights).sort_rows()
    binned_fit = CalibrationFit(sample, is_probability=True)
    row_fit = fit_logistic(np.stack([np.ones(row_count), logits]), labels, weights)
    assert binned_fit.coefficients == approx(row_fit.coefficients, abs=1e-7)


@pytest.mark.parametrize("is_clustered", [False, True])
@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # in scikit-learn 1.10
def test_formula_predictions_match_leave_one_out_refits(is_clustered):
    rng = np.random.default_rng(1)
    features = rng.normal(size=(120, 3))
    cluster_ids = np.arange(120) // (4 if is_clustered else 1)
    labels = rng.random(120) < expit(features[:, 0] - 1.5)
    data = pd.DataFrame(features, columns=["a", "b", "c"]).assign(y=labels, unit=cluster_ids)
    result = costcut.analyse(
        data=data, formula="y ~ a + b + c", cost_ratio=4, cluster="unit" if is_clustered else None
    )

    expected = np.empty(120)
    for cluster_id in np.unique(cluster_ids):
        is_held_out = cluster_ids == cluster_id
        model = LogisticRegression(C=np.inf, tol=1e-8)
        model.fit(features[~is_held_out], labels[~is_held_out])
        expected[is_held_out] = model.predict_proba(features[is_held_out])[:, 1]
    predictions = result._prepared_data.groups.evaluable[0].fitted_models["formula"].predictions
    assert predictions == approx(expected, abs=0.012)


def test_factor_passes_with_one_level_rate_equal_to_threshold():
    group_sizes = [475, 25, 240, 60, 80, 120]
    labels = np.repeat([0, 1] * 3, group_sizes)
    levels = np.repeat(list("aabbcc"), group_sizes)
    true_rates = np.repeat([0.05, 0.05, 0.2, 0.2, 0.6, 0.6], group_sizes)
    result = costcut.analyse(data={"y": labels, "level": levels}, formula="y ~ level", cost_ratio=4)
    expected = costcut.analyse(labels, true_rates, cost_ratio=4)
    assert result.verdict == "use"
    assert (result.cost, result.auc) == approx((expected.cost, expected.auc), abs=0.03)


@pytest.mark.parametrize(
    ("compute_risk", "expected_cutoff"),
    [
        (lambda scores: np.where(scores > 10, 0.7, 0.05), 10),
        (lambda scores: np.where((scores > 5) | (scores < 0.2), 0.6, 0.03), 5),
        (lambda scores: np.where(scores > 1.5, 0.3, 0.12), 1.5),
    ],
    ids=["tail", "both tails", "step"],
)
def test_cutoff_locates_step_in_risk(compute_risk, expected_cutoff):
    rng = np.random.default_rng(0)
    scores = rng.lognormal(size=6000)
    data = pd.DataFrame({"s": scores, "y": rng.random(6000) < compute_risk(scores)})
    result = analyse_scores(data)
    assert (result.verdict, result.advice.cut) == ("use", approx(expected_cutoff, rel=0.1))
    actions = result.apply(data)
    assert ((actions.probability >= 0.2) == (actions.act == 1)).all()


def test_frequent_missing_code_at_high_risk_end_is_excluded():
    data = simulate_scores(2000)
    data = data.assign(s=200 - data.s)
    has_code = data.index % 6 == 0
    coded_data = data.assign(s=data.s.mask(has_code, -999))
    result = analyse_scores(coded_data, lower_is_riskier=True)
    assert result.advice == analyse_scores(data[~has_code], lower_is_riskier=True).advice
    assert "-999 was taken to mean “missing”" in get_summary_text(result)
    assert result.apply(coded_data).act.isna().equals(coded_data.s == -999)


def test_skewed_or_clipped_score_is_not_truncation():
    rng = np.random.default_rng(0)
    log_scores = rng.normal(size=3000)
    labels = rng.random(3000) < expit(0.4 * log_scores - 0.8)
    for scores in (np.exp(log_scores), np.exp(log_scores).clip(0.5)):
        assert costcut.analyse(labels, score=scores, cost_ratio=19).verdict == "act_on_all"


def test_missing_code_near_score_range_is_detected_by_event_rate():
    data = simulate_scores(4000)
    credit_scores = (1300 - 8 * data.s).round().clip(300, 850)
    coded_data = data.assign(s=credit_scores.mask(data.index % 10 == 0, 999))
    result = analyse_scores(coded_data, lower_is_riskier=True)
    assert result.dropped == 400
    assert result.apply(coded_data).act.isna().sum() == 400


def test_normal_scores_account_for_tail_fractions():
    sample = ScoredSample(np.array([False, True]), np.array([1.0, 2.0])).sort_rows()
    transform = NormalScoreTransform(sample, tail_fractions=(0.5, 0.1))
    assert transform.transform_rows() == approx(norm.ppf([0.6, 0.8]))


def test_cost_by_assumed_ratio_is_in_cost_units():
    data = simulate_predictions(3000)
    sample = ScoredSample(data.y.to_numpy() == 1, data.p.to_numpy(), cost_fp=3.0, cost_fn=12.0)
    evaluator = ModelEvaluator(sample, EvaluationOptions())
    probabilities = evaluator.calibration_fit.calibrator.predict_probabilities(sample.scores)
    expected = [
        np.where(probabilities >= threshold, 3 * (1 - probabilities), 12 * probabilities).mean()
        for threshold in evaluator.ratio_grid.thresholds
    ]
    assert evaluator.expected_cost_model.cost_by_assumed_ratio == approx(expected)


def test_large_sample_is_fitted_on_binned_points():
    data = simulate_predictions(60_000)
    sample = ScoredSample(data.y.to_numpy() == 1, data.p.to_numpy())
    fit = ModelEvaluator(sample, EvaluationOptions()).calibration_fit
    assert len(fit.points.covariate) < 3000


def test_constant_predictor_is_aliased_but_low_variance_predictor_is_not():
    data = simulate_predictions(2000)
    design = np.array([np.ones(2000), np.full(2000, 0.1), 1e9 + data.p])
    fit = fit_logistic(design, data.y.to_numpy() == 1)
    assert fit.is_aliased.tolist() == [False, True, False]


def test_predict_probabilities_adds_offset_to_logits():
    design = np.ones((1, 4))
    fit = fit_logistic(design, np.array([False, True, False, True]))
    assert fit.predict_probabilities(design, np.log(3)) == approx(0.75)
