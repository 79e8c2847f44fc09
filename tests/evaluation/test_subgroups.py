"""Subgroup results, and the confidence intervals of accuracy and calibration."""

from dataclasses import astuple

import numpy as np
import pytest
from scipy.stats import binomtest

import costcut
from samples import get_summary_text, simulate_predictions


def test_gusto_subgroups_by_sex_and_age(shared):
    path = shared / "data/gusto_us_predictions.csv"
    result = costcut.analyse(
        "died", "risk", data=path, cost_ratio=19, subgroup=["sex", "age:55,70"]
    )
    women, men, youngest, *_ = result.subgroups
    assert astuple(women.counts) == (601, 2820, 80, 2770)
    assert astuple(men.counts) == (696, 4989, 188, 10890)
    assert (youngest.level, youngest.standing) == ("under 55", "found_less")
    assert women.standing == "not_worse"
    assert "39% for age under 55" in get_summary_text(result)


def test_levels_sum_to_pooled_result():
    data = simulate_predictions(3000).assign(g=np.resize(["a", "b", None], 3000))
    result = costcut.analyse("y", "p", data=data, cost_ratio=4, subgroup="g")
    assert [subgroup.level for subgroup in result.subgroups] == ["a", "b", "not recorded"]
    assert sum(subgroup.counts.fn for subgroup in result.subgroups) == result.pooled.counts.fn
    savings = [subgroup.saving.estimate for subgroup in result.subgroups]
    assert np.mean(savings) == pytest.approx(result.saving.estimate)
    assert {subgroup.standing for subgroup in result.subgroups} == {"not_worse"}


def test_small_level_is_inconclusive():
    data = simulate_predictions(1000).assign(g=np.where(np.arange(1000) < 15, "rare", "common"))
    result = costcut.analyse("y", "p", data=data, cost_ratio=4, subgroup="g")
    assert "Too little is known to tell for g rare" in get_summary_text(result)


def test_heading_does_not_count_small_groups_as_failures():
    groups = np.repeat(["large", "small", "tiny"], [1500, 30, 30])
    data = simulate_predictions(1560).assign(g=groups)
    heading = repr(costcut.analyse("y", "p", data=data, cost_ratio=4, by="g")).splitlines()[0]
    assert "1 of 3" not in heading


def test_accuracy_intervals_are_clopper_pearson():
    data = simulate_predictions()
    result = costcut.analyse(data.y, data.p, cost_ratio=4)
    decisions = data.p >= 0.2
    is_correct = decisions == data.y
    row_masks = {
        "sensitivity": data.y == 1,
        "specificity": data.y == 0,
        "positive_predictive_value": decisions,
        "negative_predictive_value": ~decisions,
    }
    for name, row_mask in row_masks.items():
        binomial_test = binomtest(is_correct[row_mask].sum(), row_mask.sum())
        expected = (binomial_test.statistic, *binomial_test.proportion_ci())
        assert astuple(getattr(result.accuracy, name)) == pytest.approx(expected)


def test_smooth_curve_fits_nonlinear_miscalibration():
    data = simulate_predictions(20_000, distort=lambda logit: np.where(logit < 0, logit, 3 * logit))
    curve = costcut.analyse(data.y, data.p, cost_ratio=4).calibration.smooth
    predicted, observed, low, high = np.array([astuple(point) for point in curve]).T
    expected = np.where(predicted < 0.5, predicted, 1 / (1 + (1 / predicted - 1) ** (1 / 3)))
    assert np.abs(observed - expected).max() < 0.08
    assert (low <= observed).all()
    assert (observed <= high).all()


def test_flag_level_with_overestimated_risk():
    data = simulate_predictions(6000).assign(g=np.resize(["a", "b", "c"], 6000))
    data["p"] = data.p.where(data.g != "c", data.p**0.4)
    result = costcut.analyse("y", "p", data=data, cost_ratio=4, subgroup="g")
    assert result.subgroups[2].standing == "wasted_more"
    assert "overrates the risk for g c" in get_summary_text(result)
