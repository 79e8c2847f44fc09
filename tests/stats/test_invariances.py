"""Transformations of the input under which the result is invariant."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from pytest import approx

import costcut
from costcut.stats.calibration.logistic import logit
from samples import flatten_json, scored_rows, simulate_predictions


def analyse_shuffled_rows(data, options, seed):
    shuffled = data.sample(frac=1, random_state=seed)
    return flatten_json(costcut.analyse(data=shuffled, **options).to_dict())


def analyse_weighted_rows(data):
    return costcut.analyse(data.y, data.p, weight=data.w, cost_ratio=4).one()


@pytest.mark.parametrize(
    "extra_options",
    [
        {},
        {"weight": "w", "prevalence": 0.05},
        {"cluster": "c"},
        {"score": "w"},
        {"formula": "y ~ poly(w, 2)"},
        {"formula": "y ~ factor(c)", "cost_ratio": None, "cost_fp": "w", "cost_fn": 4},
        {"formula": "y ~ p", "prob": None, "budget": 30, "action_cost": "w"},
        {"capacity": 40},
        {"budget": 30, "action_cost": "w"},
        {"outcome": "late", "score": "w"},
    ],
    ids=str,
)
def test_result_is_invariant_to_row_order(extra_options):
    rng = np.random.default_rng(0)
    data = simulate_predictions(400).round(1)
    data = data.assign(w=rng.integers(1, 5, 400) / 3, c=rng.integers(30, size=400))
    data["late"] = data.y.where(rng.random(400) < 0.3 + data.p)
    options = {"outcome": "y", "prob": "p", "cost_ratio": 4} | extra_options
    expected = {
        path: approx(value, abs=1e-9) if isinstance(value, float) else value
        for path, value in analyse_shuffled_rows(data, options, seed=0).items()
    }
    for seed in (1, 2):
        assert analyse_shuffled_rows(data, options, seed) == expected


def test_zero_weight_is_equivalent_to_row_deletion():
    data = simulate_predictions().assign(w=np.arange(600) % 3)
    result = analyse_weighted_rows(data)
    expected = analyse_weighted_rows(data[data.w > 0])
    assert result.left_out.zero_weight == 200
    assert replace(result, left_out=expected.left_out) == expected


@given(scored_rows())
def test_scaling_both_costs_scales_saving(table):
    labels, probabilities, _ = table
    result = costcut.analyse(labels, probabilities, cost_fp=0.1, cost_fn=0.4)
    scaled_result = costcut.analyse(labels, probabilities, cost_fp=1000, cost_fn=4000)
    assert result.threshold == 0.2
    assert result.verdict == scaled_result.verdict
    assert result.counts == scaled_result.counts
    assert result.saving.low * 10_000 == approx(scaled_result.saving.low)


def test_lower_is_riskier_negates_cutoff():
    data = simulate_predictions()
    scores = logit(data.p)
    result = costcut.analyse(data.y, score=scores, cost_ratio=4)
    negated_result = costcut.analyse(data.y, score=-scores, lower_is_riskier=True, cost_ratio=4)
    assert negated_result.verdict == "use"
    assert negated_result.counts == result.counts
    assert negated_result.rule.cut == -result.rule.cut
    assert result.rule.cut == approx(logit(0.2), abs=0.3)

    wrong_direction_result = costcut.analyse(data.y, score=-scores, cost_ratio=4)
    assert wrong_direction_result.verdict == "act_on_all"
    assert "reversed" in [note.code for note in wrong_direction_result.notes]
