"""The grid of round cost ratios for the sensitivity analysis."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from costcut.stats.arrays import FloatArray, compute_exact_threshold

# The relative excess over the minimum cost within which a decision counts as near-optimal.
NEAR_OPTIMAL_TOLERANCE = 0.05
_MANTISSAS = (1, 1.1, 1.2, 1.35, 1.5, 1.75, 2, 2.25, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9)
_RANGE_FACTOR = 25
_MAX_FRACTIONAL_RATIO = 10  # larger ratios are integers
_DUPLICATE_TOLERANCE = 1e-9  # relative to the stated ratio


@dataclass(frozen=True)
class CostRatioGrid:
    """Ascending ratios of false-negative to false-positive cost, and their thresholds."""

    values: FloatArray
    thresholds: FloatArray
    stated_index: int
    """The index of the ratio that the user stated."""

    @property
    def fn_cost_multipliers(self) -> FloatArray:
        """The factor on the stated false-negative cost that gives each ratio."""
        multipliers: FloatArray = self.values / self.values[self.stated_index]
        return multipliers


@lru_cache(maxsize=64)
def build_cost_ratio_grid(
    cost_fp: float, cost_fn: float, extra_ratios: tuple[float, ...] = ()
) -> CostRatioGrid:
    """Build the grid within a factor of 25 of the stated ratio, extended to `extra_ratios`."""
    stated_ratio = cost_fn / cost_fp
    min_ratio = min((stated_ratio / _RANGE_FACTOR, *extra_ratios))
    max_ratio = max((stated_ratio * _RANGE_FACTOR, *extra_ratios))
    other_ratios = {
        ratio
        for ratio in (*_list_round_ratios(min_ratio, max_ratio), *extra_ratios)
        if abs(ratio / stated_ratio - 1) > _DUPLICATE_TOLERANCE
    }
    ratios = sorted(other_ratios | {stated_ratio})
    stated_index = ratios.index(stated_ratio)
    thresholds = [
        compute_exact_threshold(cost_fp, cost_fn)
        if index == stated_index
        else compute_exact_threshold(1, ratio)
        for index, ratio in enumerate(ratios)
    ]
    return CostRatioGrid(np.array(ratios), np.array(thresholds), stated_index)


def _list_round_ratios(min_ratio: float, max_ratio: float) -> list[float]:
    exponents = range(int(np.floor(np.log10(min_ratio))), int(np.log10(max_ratio)) + 1)
    # Parsing a decimal avoids the rounding error of a multiplication.
    ratios = [float(f"{mantissa}e{exponent}") for exponent in exponents for mantissa in _MANTISSAS]
    return [
        ratio
        for ratio in ratios
        if min_ratio <= ratio <= max_ratio and (ratio < _MAX_FRACTIONAL_RATIO or ratio.is_integer())
    ]
