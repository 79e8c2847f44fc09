"""Find test cases by tracing the original: boundary values and uncovered branches."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from costcut.porting.case_generator import TestCaseGenerator
from costcut.porting.case_sampler import CaseSampler
from costcut.porting.port_inputs import NUMBER_TYPES, R_INTEGER_LIMIT, PortInput, Slot
from costcut.porting.r_original import ROriginal
from costcut.stats.arrays import FloatArray

_CONTINUOUS_TYPES = (*NUMBER_TYPES, "date", "time")
_MAX_PROBED_SLOT_COUNT = 12
_MAX_SOLUTIONS_PER_INEQUALITY = 4
# A solution is rounded to a value that could occur in real data.
_SOLUTION_SIGNIFICANT_DIGITS = 6
# With more distances than this, one case holds rows below, on and above the boundary.
_MAX_SEPARATELY_TESTED_ROWS = 4
_TABLE_SEARCH_CASE_COUNT = 40
_SCALAR_SEARCH_CASE_COUNT = 160


class _ProbeDesign(NamedTuple):
    """The shape of the cases in a finite-difference probe."""

    row_count: int
    significant_digits: int
    shifts_first_row_only: bool = False
    """Whether only one row is shifted, so that it moves relative to the others."""


_TABLE_DESIGNS = (
    _ProbeDesign(row_count=24, significant_digits=2),
    _ProbeDesign(row_count=1, significant_digits=1),
    _ProbeDesign(row_count=4, significant_digits=1, shifts_first_row_only=True),
)
_SCALAR_DESIGNS = (_ProbeDesign(row_count=1, significant_digits=1),) * 6


class _Probe(NamedTuple):
    """Two cases that differ by a small step in one slot."""

    base_case: PortInput
    shifted_case: PortInput
    slot: Slot


def find_boundary_cases(generator: TestCaseGenerator, original: ROriginal) -> list[PortInput]:
    """Return cases in which both sides of an inequality are equal, as in debt / income > 0.4.

    One slot is shifted, and one step of the secant method finds where the branch distance is 0.
    """
    sampler = generator.sampler
    slots = [
        slot
        for slot in sampler.used_slots
        if sampler.base_case[slot].kind in _CONTINUOUS_TYPES
        and len(sampler.pools[slot]) > 1
        and not generator.pair.is_skipped("edges", *slot.aliases)
    ][:_MAX_PROBED_SLOT_COUNT]
    if not original.features.inequality_count or not slots:
        return []

    probes: list[_Probe] = []
    for table in sampler.tables or [[]]:
        table_slots = [slot for slot in slots if not table or slot in table]
        for design in _TABLE_DESIGNS if table else _SCALAR_DESIGNS:
            probes += _iter_probes(sampler, table, table_slots, design)
    probe_cases = [case for probe in probes for case in (probe.base_case, probe.shifted_case)]
    probe_cases = list(dict.fromkeys(probe_cases))
    distances = dict(zip(probe_cases, original.measure_branch_distances(probe_cases), strict=True))

    boundary_cases = []
    for inequality_index in range(original.features.inequality_count):
        solutions = (
            _solve_for_boundary(
                probe,
                distances[probe.base_case][inequality_index],
                distances[probe.shifted_case][inequality_index],
                sampler,
            )
            for probe in probes
        )
        for cases in islice(filter(None, solutions), _MAX_SOLUTIONS_PER_INEQUALITY):
            boundary_cases += cases
    return boundary_cases


def _iter_probes(
    sampler: CaseSampler, table: list[Slot], slots: list[Slot], design: _ProbeDesign
) -> Iterator[_Probe]:
    """Yield one probe per slot, all from the same base case of round numbers."""
    base_case = sampler.sample_typical_case(table, design.row_count)
    for slot in slots:
        if sampler.base_case[slot].kind in NUMBER_TYPES:
            rounded = _round_significant(base_case[slot].values, design.significant_digits)
            base_case = base_case.with_values(slot, rounded)
    for slot in slots:
        values = base_case[slot].values
        if sampler.requires_integers(slot):
            steps = np.ones(len(values))
        else:
            steps = np.where(values == 0, 1.0, values / 8)
        if design.shifts_first_row_only:
            steps[1:] *= 0
        yield _Probe(base_case, base_case.with_values(slot, values + steps), slot)


def _round_significant(values: FloatArray, digits: int) -> FloatArray:
    return np.array([float(f"{value:.{digits}g}") for value in values])


def _solve_for_boundary(
    probe: _Probe, base_distances: FloatArray, shifted_distances: FloatArray, sampler: CaseSampler
) -> list[PortInput]:
    """Return cases on and next to the root of the secant, or none if it is implausible."""
    slot = probe.slot
    start_values = probe.base_case[slot].values
    distance_count = len(base_distances)
    if distance_count != len(shifted_distances) or distance_count not in (1, len(start_values)):
        return []
    steps = probe.shifted_case[slot].values - start_values
    roots = start_values + steps * base_distances / (base_distances - shifted_distances)
    offsets: FloatArray
    if sampler.requires_integers(slot):
        roots = np.round(roots)
        offsets = np.ones(len(roots))
    else:
        roots = _round_significant(roots, _SOLUTION_SIGNIFICANT_DIGITS)
        offsets = np.abs(roots) / 100

    # A positive column stays positive, and a column of proportions stays below 1.
    user_vector = sampler.base_case[slot]
    observed = user_vector.non_missing_values
    is_plausible = (np.abs(roots) < R_INTEGER_LIMIT) & (steps != 0)
    is_plausible &= (roots > 0) | (observed.min() < 0)
    is_plausible &= (roots < 1) | (observed.max() > 1) | user_vector.is_scalar
    if not is_plausible.any():
        return []

    if distance_count > _MAX_SEPARATELY_TESTED_ROWS:
        signs_by_case = [np.resize([0, 0, -1, 0, 1], len(roots))]
    else:
        signs_by_case = [np.full(len(roots), sign) for sign in (0, -1, 1)]
    cases = []
    for signs in signs_by_case:
        targets = np.round(roots + signs * offsets, 12)
        values = np.where(is_plausible, targets, start_values)
        cases.append(probe.base_case.with_values(slot, values).with_kind("edges", slot))
    return cases


def find_covering_cases(
    generator: TestCaseGenerator, original: ROriginal, uncovered_branches: set[int]
) -> list[PortInput]:
    """Search for cases that reach `uncovered_branches`, and return at most one per branch."""
    if not uncovered_branches:
        return []
    has_tables = bool(generator.sampler.tables)
    mixed_case_count = _TABLE_SEARCH_CASE_COUNT if has_tables else _SCALAR_SEARCH_CASE_COUNT
    candidates = generator.drop_skipped_cases(
        [*generator.iter_unusual_cases(), *generator.iter_mixed_cases(mixed_case_count)]
    )
    coverage = original.trace_branches(candidates, uncovered_branches)
    covering_cases = []
    for case, branches in zip(candidates, coverage, strict=False):
        if branches & uncovered_branches:
            covering_cases.append(case)
            uncovered_branches = uncovered_branches - branches
    return covering_cases
