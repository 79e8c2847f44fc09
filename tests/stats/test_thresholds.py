"""Threshold methods, cross-validation folds and held-out costs."""

from functools import partial

import numpy as np
from hypothesis import given
from pytest import approx
from sklearn.metrics import cohen_kappa_score, f1_score, matthews_corrcoef, mutual_info_score

import costcut
from costcut.config.threshold_settings import ThresholdSettings
from costcut.crosscheck.result_comparisons import _R_THRESHOLD_METHODS
from costcut.stats.samples.scored_sample import ScoredSample
from costcut.stats.thresholds import criteria
from costcut.stats.thresholds.threshold_methods import THRESHOLD_METHODS, ThresholdOptions
from samples import compute_cost_at_cutoff, scored_rows, simulate_predictions

TREAT_NONE_CUTOFF = 2


def compute_directed_mutual_information(labels, decisions):
    is_above_diagonal = decisions[labels].mean() > decisions[~labels].mean()
    return mutual_info_score(labels, decisions) if is_above_diagonal else 0


def compute_unweighted_cost(cutoff, labels, scores, cost_ratio):
    return compute_cost_at_cutoff(cutoff, labels, scores, np.ones(len(labels)), cost_ratio)


def find_min_cost_cutoff(labels, scores, cost_ratio):
    cutoffs = [*np.unique(scores), TREAT_NONE_CUTOFF]
    costs = [compute_unweighted_cost(cutoff, labels, scores, cost_ratio) for cutoff in cutoffs]
    return cutoffs[np.argmin(np.round(costs, 12))]


@given(scored_rows())
def test_methods_maximise_scikit_learn_metrics(table):
    labels, probabilities, _ = table
    rules = costcut.analyse(labels, probabilities, cost_ratio=4).rules
    metrics = {
        "max_kappa": cohen_kappa_score,
        "max_mcc": matthews_corrcoef,
        "max_f1": partial(f1_score, zero_division=0),
        "max_mutual_information": compute_directed_mutual_information,
    }
    stride = len(probabilities) // 6 + 1
    cutoffs = [*np.unique(probabilities)[::stride], TREAT_NONE_CUTOFF]
    for name, metric in metrics.items():
        threshold = rules[name].threshold
        selected_cutoff = TREAT_NONE_CUTOFF if threshold is None else threshold
        best_value = max(metric(labels, probabilities >= cutoff) for cutoff in cutoffs)
        assert metric(labels, probabilities >= selected_cutoff) >= best_value - 1e-9


def test_folds_are_stratified_and_do_not_split_clusters():
    data = simulate_predictions()
    labels = data.y.to_numpy(bool)
    scores = data.p.to_numpy()
    folds = ScoredSample(labels, scores).sort_rows().split_folds(seed=0)
    assert np.ptp([fold.labels.sum() for fold in folds]) <= 1

    cluster_ids = np.arange(600) // 4
    folds = ScoredSample(labels, scores, cluster_ids=cluster_ids).sort_rows().split_folds(seed=0)
    assert sum(len(set(fold.cluster_ids)) for fold in folds) == 150


def test_held_out_cost_matches_explicit_cross_validation():
    data = simulate_predictions(300)
    folds = ScoredSample(data.y.to_numpy(bool), data.p.to_numpy()).sort_rows().split_folds(seed=0)
    total_cost = 0
    for test_fold in folds:
        training = ScoredSample.concatenate_samples(
            [fold for fold in folds if fold is not test_fold]
        )
        cutoff = find_min_cost_cutoff(training.labels, training.scores, cost_ratio=4)
        cost = compute_unweighted_cost(cutoff, test_fold.labels, test_fold.scores, cost_ratio=4)
        total_cost += cost * len(test_fold)

    sample = ScoredSample.concatenate_samples(folds)
    result = costcut.analyse(sample.labels, sample.scores, cost_ratio=4)
    assert result.best_cut.held_out_cost == approx(total_cost / 300)


def test_least_regret_matches_grid_search_over_cost_ratios():
    data = simulate_predictions(200)
    labels = data.y.to_numpy(bool)
    scores = data.p.to_numpy()
    cutoffs = np.unique(scores)
    costs = np.array(
        [
            [compute_unweighted_cost(cutoff, labels, scores, cost_ratio) for cutoff in cutoffs]
            for cost_ratio in np.linspace(2, 9, 15)
        ]
    )
    max_regrets = (costs - costs.min(axis=1, keepdims=True)).max(axis=0)
    result = costcut.analyse(labels, scores, cost_ratio_range=(2, 9))
    is_selected = cutoffs == result.rules["least_regret"].threshold
    assert max_regrets[is_selected] == approx(max_regrets.min())


def test_custom_criterion_matches_equivalent_builtin_method():
    data = simulate_predictions()
    custom_criteria = {"custom": criteria.compute_tss}
    rules = costcut.analyse(data.y, data.p, cost_ratio=4, criteria=custom_criteria).rules
    assert rules["custom"] == rules["max_tss"]


def test_every_tuned_method_is_cross_checked():
    assert THRESHOLD_METHODS.keys() - {"current"} == _R_THRESHOLD_METHODS


def test_threshold_options_repeat_the_declared_defaults():
    assert vars(ThresholdSettings()).items() <= vars(ThresholdOptions()).items()
