"""Draw-by-draw comparison of costcut.r_random with live R."""

from pathlib import Path

import numpy as np
import pytest

from costcut.r_random import rbinom, rnorm, runif, sample, set_seed

INTEGERS = np.arange(1, 301)
DRAW_BY_R_EXPRESSION = {
    "runif(50, c(0, 2, 5), 5)": lambda: runif(50, [0, 2, 5], 5),
    "rnorm(50, 1:3, c(2, 0))": lambda: rnorm(50, [1, 2, 3], [2, 0]),
    "rbinom(99, 1, c(0, 0.3, 1, 0.9))": lambda: rbinom(99, 1, [0, 0.3, 1, 0.9]),
    "rbinom(2000, c(0, 7, 50), c(0.2, 0.8))": lambda: rbinom(2000, [0, 7, 50], [0.2, 0.8]),
    "rbinom(30000, c(70, 400, 9000), c(0.45, 0.7))": (
        lambda: rbinom(30000, [70, 400, 9000], [0.45, 0.7])
    ),
    "sample(12)": lambda: sample(12),
    "sample(c(4.5), 9, TRUE)": lambda: sample([4.5], 9, True),
    "sample(c(3, 8, 1), 0)": lambda: sample([3, 8, 1], 0),
    "sample(70000, 90, TRUE)": lambda: sample(70000, 90, replace=True),
    "sample(1.1e7, 9000)": lambda: sample(1.1e7, 9000),
    "sample(20, 200, TRUE, 1:20 %% 3)": lambda: sample(20, 200, True, INTEGERS[:20] % 3),
    "sample(21, 15, prob = 1:21 %% 4 + 1)": lambda: sample(21, 15, prob=INTEGERS[:21] % 4 + 1),
    "sample(300, 500, TRUE, 1:300 %% 7 + 1)": lambda: sample(300, 500, True, INTEGERS % 7 + 1),
    "sample(300, 1, prob = 1:300)": lambda: sample(300, 1, prob=INTEGERS),
}


@pytest.mark.parametrize("seed", [42, -7])
def test_draws_and_generator_state_match_r(run_r, seed):
    # The trailing runif(1) checks that both sides consumed the same number of variates.
    statements = [
        f"set.seed({seed}); writeBin(as.double(c({expression}, runif(1))), '{index}.bin')"
        for index, expression in enumerate(DRAW_BY_R_EXPRESSION)
    ]
    run_r(";".join(statements))
    for index, (expression, draw) in enumerate(DRAW_BY_R_EXPRESSION.items()):
        set_seed(seed)
        actual = [*draw(), *runif(1)]
        expected = np.frombuffer(Path(f"{index}.bin").read_bytes())
        np.testing.assert_allclose(actual, expected, rtol=1e-12, err_msg=expression)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: sample(3, 4), "size cannot be larger than the population of 3"),
        (lambda: sample([], 1, replace=True), "x is empty"),
        (lambda: rbinom(1, 2.5, 0.1), r"size must be an integer.*got 2\.5"),
        (lambda: rbinom(1, 2, 1.5), r"prob must be in \[0, 1\]; got 1\.5"),
        (lambda: sample(3, prob=[1, 2]), "one weight for each item"),
        (lambda: sample(3, prob=[1, 2, -1]), "prob must be non-negative; got -1"),
        (lambda: sample(3, prob=[1, 2, 0]), "too few positive weights; got 2"),
    ],
)
def test_invalid_arguments_raise_value_error(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
