"""Confusion counts, costs, AUC and cutoff rounding, compared with brute force."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from pytest import approx
from sklearn.isotonic import IsotonicRegression

import costcut
from costcut.report.model_view import ModelReportView
from costcut.stats.comparison.model_evaluator import EvaluationOptions, ModelEvaluator
from costcut.stats.metrics.roc import select_curve_cutoffs
from costcut.stats.policies.decision_rule import DecisionRule
from costcut.stats.samples.bin_edges import BinEdges
from costcut.stats.samples.cutoff_rounding import round_cutoffs
from costcut.stats.samples.scored_sample import ScoredSample
from costcut.stats.thresholds.threshold_methods import (
    THRESHOLD_METHODS,
    ThresholdOptions,
    TuningContext,
)
from samples import (
    compute_cost_at_cutoff,
    compute_min_cost_without_model,
    cost_ratios,
    scored_rows,
    simulate_predictions,
)

TREAT_ALL_CUTOFF = 0
TREAT_NONE_CUTOFF = 2


def compute_pairwise_auc(labels, scores, weights):
    pair_weights = np.outer(weights[labels], weights[~labels])
    score_differences = np.subtract.outer(scores[labels], scores[~labels])
    concordance = (np.sign(score_differences) + 1) / 2
    return (pair_weights * concordance).sum() / pair_weights.sum()


def compute_mean_cost(labels, decisions, cost_fp, cost_fn):
    return (cost_fp[decisions & ~labels].sum() + cost_fn[~decisions & labels].sum()) / len(labels)


def build_alternating_counts():
    labels = np.arange(100) % 2 == 0
    return ScoredSample(labels, np.arange(100.0)).sort_rows().cumulative_counts


@given(scored_rows(weighted=True), cost_ratios)
def test_counts_costs_and_auc_match_brute_force(table, cost_ratio):
    labels, probabilities, weights = table
    result = costcut.analyse(labels, probabilities, cost_ratio=cost_ratio, weight=weights)

    def compute_cost(cutoff):
        return compute_cost_at_cutoff(cutoff, labels, probabilities, weights, cost_ratio)

    threshold = result.threshold
    decisions = probabilities >= threshold
    tp = weights[decisions & labels].sum()
    fp = weights[decisions & ~labels].sum()
    fn = weights[~decisions & labels].sum()
    tn = weights[~decisions & ~labels].sum()
    assert list(vars(result.counts).values()) == [tp, fp, fn, tn]
    assert result.cost == approx(compute_cost(threshold))
    assert result.net_benefit == approx((tp - fp * threshold / (1 - threshold)) / weights.sum())

    reference_cost = min(compute_cost(TREAT_ALL_CUTOFF), compute_cost(TREAT_NONE_CUTOFF))
    assert result.saving.estimate == approx(reference_cost - result.cost)
    assert result.saving.low <= result.saving.estimate <= result.saving.high

    assert result.auc == approx(compute_pairwise_auc(labels, probabilities, weights))
    expected_brier = np.average((probabilities - labels) ** 2, weights=weights)
    assert result.calibration.brier == approx(expected_brier)

    cutoffs = [*np.unique(probabilities), TREAT_NONE_CUTOFF]
    costs = np.array([compute_cost(cutoff) for cutoff in cutoffs])
    best_cutoff = cutoffs[np.argmax(costs <= costs.min() + 1e-12)]
    assert result.best_cut.threshold == (None if best_cutoff == TREAT_NONE_CUTOFF else best_cutoff)


@given(scored_rows())
def test_printed_cutoff_preserves_counts(table):
    labels, probabilities, _ = table
    for rule in costcut.analyse(labels, probabilities, cost_ratio=4).rules.values():
        if rule.printed is not None:
            assert (probabilities >= rule.printed).sum() == rule.counts.tp + rule.counts.fp


@pytest.mark.parametrize("scenario", ["continuous", "tied", "rare", "uninformative", "reversed"])
def test_pruned_search_matches_exhaustive_search(scenario):
    row_count = 150_000
    rng = np.random.default_rng(1)
    scores = rng.beta(0.2, 20, row_count) if scenario == "rare" else rng.random(row_count)
    event_probabilities = {"uninformative": 0.3, "reversed": 1 - scores}.get(scenario, scores)
    labels = rng.random(row_count) < event_probabilities
    if scenario == "tied":
        scores = scores.round(3)
    sample = ScoredSample(labels, scores, weights=rng.random(row_count))
    counts = sample.sort_rows().cumulative_counts

    def compute_maximum(criterion):
        return counts.compute_confusion(counts.list_cutoffs()).evaluate_criterion(criterion).max()

    options = ThresholdOptions(beta=2, cost_ratio_range=(2, 8))
    context = TuningContext(prevalence=0, mean_probability=0, compute_maximum=compute_maximum)
    for name, method in THRESHOLD_METHODS.items():
        if method.make_criterion:
            criterion = method.make_criterion(options, context)
            expected = counts.find_optimal_cutoffs(criterion, allow_pruning=False)
            assert np.array_equal(counts.find_optimal_cutoffs(criterion), expected), name


def test_convex_hull_matches_isotonic_regression():
    data = simulate_predictions(400)
    data["p"] = data.p.round(1).clip(0, 0.8)
    result = costcut.analyse(data.y, data.p, cost_ratio=4)
    segment_counts = ModelReportView(result.analysis, result.one()).hull_segment_counts
    event_rates = [events / (events + non_events) for events, non_events in segment_counts]
    isotonic_fit = IsotonicRegression().fit_transform(data.p, data.y)
    assert event_rates == approx(np.unique(isotonic_fit.round(12)))


def test_per_row_costs_give_per_row_thresholds():
    data = simulate_predictions(3000)
    labels = data.y.to_numpy(bool)
    probabilities = data.p.to_numpy()
    cost_fp, cost_fn = np.random.default_rng(0).lognormal([[0], [1.4]], 1, (2, 3000))
    result = costcut.analyse(labels, probabilities, cost_fp=cost_fp, cost_fn=cost_fn)

    decisions = probabilities >= cost_fp / (cost_fp + cost_fn)
    assert result.threshold is None
    assert result.cost == approx(compute_mean_cost(labels, decisions, cost_fp, cost_fn))
    reference_cost = compute_min_cost_without_model(labels, cost_fp, cost_fn)
    assert result.saving.estimate == approx(reference_cost - result.cost)
    assert result.verdict == "use"

    pooled_decisions = probabilities >= cost_fp.mean() / (cost_fp.mean() + cost_fn.mean())
    pooled_cost = compute_mean_cost(labels, pooled_decisions, cost_fp, cost_fn)
    assert result.row_costs.gain.estimate == approx(pooled_cost - result.cost)


def test_curve_cutoffs_are_five_rows_apart():
    cutoffs = select_curve_cutoffs(build_alternating_counts(), [])
    assert cutoffs.tolist() == [*range(0, 100, 5), np.inf]


def test_quantile_edges_are_exact_quantiles():
    edges = build_alternating_counts().compute_quantile_edges(10)
    assert edges.tolist() == [*range(0, 100, 10)]


def test_rounding_to_bin_edge_preserves_decisions():
    sample = ScoredSample.from_unweighted(
        labels=np.array([False, True]),
        scores=np.array([0.12305, 0.1236]),
        frequencies=np.array([9, 9]),
    )
    bin_edges = BinEdges(np.array([0.123, 0.1231, 0.1235, 0.124]))
    counts = replace(sample, bin_edges=bin_edges).sort_rows().cumulative_counts
    assert round_cutoffs(np.array([0.12312]), counts).tolist() == [0.1231]


def test_reversing_direction_negates_only_score_cutoffs():
    rules = [DecisionRule(cutoff=3), DecisionRule(), DecisionRule("costs", cutoff=3)]
    assert [rule.with_direction(-1).cutoff for rule in rules] == [-3, None, 3]


def test_action_rate_is_weighted():
    sample = ScoredSample(
        np.array([False, True]), np.array([0.1, 0.9]), weights=np.array([3.0, 1.0])
    )
    evaluator = ModelEvaluator(sample, EvaluationOptions())
    assert evaluator.raw_comparison.action_rate[evaluator.ratio_grid.stated_index] == 0.25
