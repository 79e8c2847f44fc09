"""The stored result of a capacity or a budget."""

import costcut
from samples import simulate_predictions


def test_nonzero_optimality_gap_is_serializable():
    # No selection spends the whole budget, and many rows have nearly the marginal gain.
    data = simulate_predictions(1000).assign(n=3, a=7)
    result = costcut.analyse(
        "y", "p", data=data, count="n", cost_ratio=4, budget=1200, action_cost="a"
    )
    assert result.limit.gap > 0
    assert result.to_dict()["results"][0]["limit"]["gap"] == result.limit.gap
