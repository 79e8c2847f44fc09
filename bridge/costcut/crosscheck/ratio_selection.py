"""The cost ratios that R evaluates: those at which the report says that the advice changes."""

from typing import NamedTuple

import numpy as np

from costcut.schema.analysis import ModelResult


class StabilityBoundary(NamedTuple):
    """A cost ratio at, or just outside, an end of the range over which the advice holds."""

    grid_index: int
    is_inside: bool


def _list_ratios(result: ModelResult) -> list[float]:
    return [ratio_result.ratio for ratio_result in result.by_ratio]


def find_stable_range_indices(result: ModelResult) -> list[int]:
    """Return the grid indices of the low and high ends of `result.holds`."""
    ratios = _list_ratios(result)
    indices = np.searchsorted(ratios, [result.holds.low, result.holds.high])
    return [min(int(index), len(ratios) - 1) for index in indices]


def find_stability_boundaries(result: ModelResult) -> list[StabilityBoundary]:
    """Return the ratios on both sides of each end of `result.holds`, except the stated ratio."""
    ratios = _list_ratios(result)
    low_index, high_index = find_stable_range_indices(result)
    boundaries = [
        StabilityBoundary(low_index - 1, is_inside=False),
        StabilityBoundary(low_index, is_inside=True),
        StabilityBoundary(high_index, is_inside=True),
        StabilityBoundary(high_index + 1, is_inside=False),
    ]
    return [
        boundary
        for boundary in dict.fromkeys(boundaries)
        if 0 <= boundary.grid_index < len(ratios)
        and not (boundary.is_inside and ratios[boundary.grid_index] == result.ratio)
    ]


def _find_policy_range_indices(result: ModelResult) -> set[int]:
    """Return the grid indices of the ends of the policy ranges that the summary page states."""
    ratios = _list_ratios(result)
    indices: set[int] = set()
    for policy in (result.at_stated_ratio.conclusive_policy, "model"):
        if policy_range := result.find_nearest_policy_range(policy):
            indices.add(ratios.index(policy_range.low))
            indices.add(ratios.index(policy_range.high))
    return indices


def select_extra_ratio_indices(result: ModelResult) -> list[int]:
    """Return the grid indices to evaluate after the stated ratio, stability boundaries first."""
    boundary_indices = [boundary.grid_index for boundary in find_stability_boundaries(result)]
    return boundary_indices + sorted(_find_policy_range_indices(result) - set(boundary_indices))
