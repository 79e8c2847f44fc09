"""The cross-check of the study's metrics and random streams against the R reference."""

import math

import numpy as np

from costcut.crosscheck.tolerances import EXACT_TOLERANCE, ROUNDING_TOLERANCE
from costcut.crosscheck.value_comparison import ValueComparison
from costcut.r_random.generator import RRandomGenerator
from costcut.rbridge.process import RProcess
from costcut.tutorial.replication import BASE_SEED, PublishedStudy

_DRAW_COUNT = 2000
# A mean prediction depends on the last digits of the fit. Every other metric comes from counts.
_MEAN_PREDICTION_TOLERANCE = 1e-9


def run_study_comparisons(r_process: RProcess, seed_offset: int = 0) -> list[ValueComparison]:
    """Run the study in Python and in R, and compare the random streams and every metric."""
    python_metrics = PublishedStudy(seed_offset).metrics
    r_metrics = r_process.call_function("compute_study_reference", offset=seed_offset)
    comparisons = _compare_random_streams(r_process, BASE_SEED + seed_offset)
    for name, python_value in python_metrics.items():
        is_mean_prediction = name.endswith(".mean_predicted")
        tolerance = _MEAN_PREDICTION_TOLERANCE if is_mean_prediction else ROUNDING_TOLERANCE
        r_value = r_metrics.get(name, math.nan)
        comparisons.append(ValueComparison(name, "Study", python_value, tolerance, r_value=r_value))
    return comparisons


def _compare_random_streams(r_process: RProcess, seed: int) -> list[ValueComparison]:
    """Compare, for each kind of draw, the pair of values with the largest difference."""
    generator = RRandomGenerator(seed)
    # The order and the arguments must match `compute_stream_reference` in study.R.
    # R's indices start at 1.
    python_draws = {
        "uniform": generator.draw_uniform(_DRAW_COUNT),
        "normal": generator.draw_normal(_DRAW_COUNT),
        "bernoulli": generator.draw_bernoulli(np.arange(1, _DRAW_COUNT + 1) / (_DRAW_COUNT + 1)),
        "with_replacement": generator.sample_with_replacement(500, _DRAW_COUNT) + 1,
        "without_replacement": generator.sample_without_replacement(66_000, _DRAW_COUNT) + 1,
    }
    r_draws = r_process.call_function("compute_stream_reference", seed=seed, n=_DRAW_COUNT)
    comparisons = []
    for name, draws in python_draws.items():
        differences = np.abs(draws - np.array(r_draws[name]))
        worst_index = int(differences.argmax())
        comparisons.append(
            ValueComparison(
                f"stream.{name} (furthest of {_DRAW_COUNT})",
                "Random streams",
                float(draws[worst_index]),
                ROUNDING_TOLERANCE if name == "normal" else EXACT_TOLERANCE,
                r_value=r_draws[name][worst_index],
            )
        )
    return comparisons
