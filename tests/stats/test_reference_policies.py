"""The saving is measured against the cheapest model-free policy, which may use per-row costs."""

import numpy as np
import pytest
from pytest import approx

import costcut
from samples import compute_min_cost_without_model, simulate_predictions


def simulate_loans(row_count=3000, seed=0, amount_effect=0.0):
    """Simulate loans whose predictions `p` are independent of the outcomes `y`."""
    rng = np.random.default_rng(seed)
    log_amounts = rng.normal(size=row_count)
    labels = rng.random(row_count) < 1 / (1 + np.exp(1.4 - amount_effect * log_amounts))
    return simulate_predictions(row_count, seed + 100).assign(
        y=labels,
        amount=(4 * np.exp(log_amounts)).round(2) + 0.01,
        review_cost=rng.integers(1, 4, row_count),
    )


@pytest.mark.parametrize("amount_effect", [0, 1, -0.5])
@pytest.mark.parametrize("model", [{"score": "p"}, {"prob": "p"}, {"formula": "y ~ p"}], ids=list)
def test_uninformative_model_does_not_pass_with_row_costs(model, amount_effect):
    for seed in range(3):
        data = simulate_loans(seed=seed, amount_effect=amount_effect)
        result = costcut.analyse("y", data=data, cost_fp=1, cost_fn="amount", **model)
        assert result.verdict in ("act_by_costs", "inconclusive")


@pytest.mark.parametrize(
    ("cost_fp", "cost_fn", "expected_text"),
    [
        (1, "amount", "where “amount” is"),
        ("amount", 20, "or less"),
        ("review_cost", "amount*2", "2 × “amount” is at least"),
    ],
)
def test_recommend_cost_only_policy(cost_fp, cost_fn, expected_text):
    data = simulate_loans()
    result = costcut.analyse("y", "p", data=data, cost_fp=cost_fp, cost_fn=cost_fn)
    fp_costs = data.eval(str(cost_fp)) + np.zeros(len(data))
    fn_costs = data.eval(str(cost_fn)) + np.zeros(len(data))
    assert result.advice.follows == "costs"
    assert result.advice.cost == approx(compute_min_cost_without_model(data.y, fp_costs, fn_costs))

    decisions = result.apply(data).act == 1
    total_cost = fp_costs[decisions & ~data.y].sum() + fn_costs[~decisions & data.y].sum()
    assert total_cost / len(data) == approx(result.advice.cost)
    assert expected_text in " ".join(repr(result).split())


def test_proportional_row_costs_leave_only_constant_policies():
    data = simulate_loans()
    result = costcut.analyse("y", "p", data=data, cost_fp="amount*0.07", cost_fn="amount*0.3")
    assert not any(ratio_result.by_costs for ratio_result in result.by_ratio)


def test_informative_model_beats_cost_only_policy():
    data = simulate_predictions(3000).assign(amount=simulate_loans(seed=1).amount)
    result = costcut.analyse("y", "p", data=data, cost_fp=1, cost_fn="amount")
    assert result.verdict == "use"
    assert result.one().at_stated_ratio.rival == "costs"


def test_apply_rejects_costs_in_different_unit():
    data = simulate_loans()
    result = costcut.analyse("y", "p", data=data, cost_fp=1, cost_fn="amount")
    with pytest.raises(costcut.InputError, match=r'"amount" seems to be on another scale'):
        result.apply(data.assign(amount=data.amount * 100))
