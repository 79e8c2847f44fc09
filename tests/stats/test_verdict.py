"""The confidence interval of the saving, and the verdict."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.stats import binom

import costcut
from costcut.stats.adjustment.unlabeled_tail import UnlabeledTail
from costcut.stats.comparison.verdict import RAW_RULE_INDEX, VerdictTable, adjust_for_unlabeled_tail
from costcut.stats.intervals import IntervalArray, MomentSums, PairedCostDifference
from samples import cost_ratios, simulate_predictions


@pytest.mark.parametrize("ratio", [0.25, 1, 4, 99])
def test_interval_excludes_zero_exactly_when_binomial_test_rejects(ratio):
    tp, fp = (grid.ravel().astype(float) for grid in np.mgrid[:61, :61])
    gains = MomentSums(tp * ratio, tp * ratio**2, np.full_like(tp, ratio))
    losses = MomentSums(fp, fp, np.ones_like(fp))
    interval = PairedCostDifference(gains, losses, 1, False).interval
    trial_counts = (tp + fp).astype(int)
    threshold = 1 / (1 + ratio)
    assert np.array_equal(interval.low > 0, binom.sf(tp - 1, trial_counts, threshold) < 0.025)
    assert np.array_equal(interval.high < 0, binom.cdf(tp, trial_counts, threshold) < 0.025)


def has_both_classes(confusion):
    tp, fp, fn, tn = confusion
    return tp + fn > 0 and fp + tn > 0


@given(st.tuples(*[st.integers(0, 25)] * 4).filter(has_both_classes), cost_ratios)
def test_rule_passes_exactly_when_both_binomial_tests_reject(confusion, ratio):
    tp, fp, fn, tn = confusion
    labels = np.repeat([1, 0, 1, 0], confusion)
    decisions = np.repeat([1, 1, 0, 0], confusion)
    result = costcut.analyse(labels, decisions, cost_ratio=ratio)
    threshold = 1 / (1 + ratio)
    beats_treat_none = binom.sf(tp - 1, tp + fp, threshold) < 0.025
    beats_treat_all = binom.cdf(fn, fn + tn, threshold) < 0.025
    expected = beats_treat_none and beats_treat_all
    assert (result.saving.low > 0) == expected == (result.verdict == "use")


def test_interval_matches_worked_example():
    confusion = (32, 50, 12, 292)
    labels = np.repeat([1, 0, 1, 0], confusion)
    probabilities = np.repeat([0.6, 0.6, 0, 0], confusion)
    result = costcut.analyse(labels, probabilities, cost_ratio=4)
    assert (result.saving.low, result.saving.high) == approx((0.08918, 0.34743), abs=5e-6)


def test_perfectly_separating_score_passes():
    result = costcut.analyse([0] * 50 + [1] * 50, score=[*range(50), *range(80, 130)], cost_ratio=4)
    assert result.verdict == "use"
    assert 49 < result.rule.cut <= 80


@pytest.mark.parametrize(
    "design", [{}, {"cluster": np.arange(900) // 3}, {"prevalence": 0.1}], ids=list
)
def test_grid_result_equals_separate_analysis_at_that_ratio(design):
    data = simulate_predictions(900, distort=lambda logits: 1.6 * logits)
    for actual in costcut.analyse(data.y, data.p, cost_ratio=4, **design).by_ratio[::5]:
        separate_result = costcut.analyse(data.y, data.p, cost_ratio=actual.ratio, **design)
        expected = separate_result.one().at_stated_ratio
        assert (expected.verdict, expected.cut) == (actual.verdict, actual.cut)
        assert vars(expected.saving) == approx(vars(actual.saving), abs=1e-6)


def test_duplicating_rows_within_clusters_does_not_narrow_intervals():
    data = simulate_predictions(200)
    original = costcut.analyse(data.y, data.p, cost_ratio=4)
    duplicated = costcut.analyse(
        np.repeat(data.y.values, 10),
        np.repeat(data.p.values, 10),
        cluster=np.repeat(np.arange(200), 10),
        cost_ratio=4,
    )
    original_width = original.saving.high - original.saving.low
    assert duplicated.saving.high - duplicated.saving.low >= original_width
    assert duplicated.saving.low < 0
    assert duplicated.auc_interval.low == approx(original.auc_interval.low, abs=0.002)


def build_table_with_low_tail(negative_count, fitted_saving, optimism=0.1):
    """Adjust for an unlabeled low tail, where the raw rule fails on 100 labeled rows."""

    def build_comparison(saving):
        return SimpleNamespace(
            saving_over_none=IntervalArray(*np.array([[saving], [saving - 0.5], [saving + 0.5]])),
            action_rate=np.array([1 - negative_count / 100]),
            cutoff_path=SimpleNamespace(optimism=optimism),
            reference_policies=SimpleNamespace(treat_all_cost=1),
        )

    raw = build_comparison(-1)
    fitted = build_comparison(fitted_saving)
    table = VerdictTable(
        verdict=np.array(["use"]),
        reported_rule_index=np.array([RAW_RULE_INDEX]),
        policy=np.array(["model"]),
        reference_policy=np.array(["none"]),
        saving=raw.saving_over_none,
        inconclusive_reason=np.array([""]),
    )
    tail = UnlabeledTail("low", 0.2, 0)
    return adjust_for_unlabeled_tail(table, raw, fitted, raw.saving_over_none, tail, 100)


def test_tail_side_requires_twenty_labeled_rows():
    assert build_table_with_low_tail(19, fitted_saving=0.2).inconclusive_reason[0] == "one_side"
    assert build_table_with_low_tail(20, fitted_saving=0.2).inconclusive_reason[0] == ""


def test_fitted_rule_replaces_failing_rule_only_if_saving_exceeds_optimism():
    assert build_table_with_low_tail(0, fitted_saving=0.11).policy[0] == "model"
    assert build_table_with_low_tail(0, fitted_saving=0.09).policy[0] == "none"
