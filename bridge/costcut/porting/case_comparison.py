"""Compare the results of the original and the port on a test case."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costcut.porting.call_result import CallResult
from costcut.porting.output_diff import find_discrepancies
from costcut.porting.pair_config import PortPair
from costcut.porting.port_inputs import PortInput
from costcut.porting.r_original import ROriginal, RSource
from costcut.porting.vector_diff import (
    DEFAULT_TOLERANCE,
    MAX_RELATIVE_NOISE,
    ComparisonOptions,
    Discrepancy,
)

# R's iterative solvers, by the approximate relative error at which they stop.
_SOLVERS_BY_TOLERANCE = {
    1e-3: ("optim", "optimize", "optimise", "uniroot", "nlm", "nlminb", "nls",
           "fisher.test", "power.t.test", "power.prop.test"),
    1e-5: ("glm", "glm.fit", "glm.nb", "coxph", "survreg", "lrm", "integrate"),
}  # fmt: skip
# glm computes its standard errors from the weights of the penultimate iteration.
_GLM_STANDARD_ERROR_TOLERANCE = 1e-3
_STANDARD_ERROR_FUNCTIONS = frozenset({"vcov", "summary", "confint.default"})
_SORTING_FUNCTIONS = (
    "sort", "order", "arrange", "rev", "setorder", "slice_max", "slice_min", "reorder",
)  # fmt: skip
_DPLYR_AGGREGATIONS = ("summarise", "summarize", "count", "tally")
# Measuring the noise costs several R calls, so it is done only for errors below this.
_NOISE_MEASUREMENT_LIMIT = 100 * MAX_RELATIVE_NOISE
_WARNING_SIGNATURE_LENGTH = 40


@dataclass(frozen=True, kw_only=True)
class Reference:
    """The test cases and everything that R contributes. Snapshots store its fields by name."""

    source: RSource
    data: dict[str, str]
    """The SHA-256 of each input table."""
    seed: int
    cases: list[PortInput]
    """The test cases, starting with the user's."""
    answers: list[CallResult]
    """R's result for each case."""
    reached: list[list[int]]
    """The branches that each case reaches. Tracing stops once every branch is covered."""
    skipped: list[str] = field(default_factory=list)
    """The skip rules that were in force."""
    not_compared: list[str] = field(default_factory=list)
    """The output files of a script that are not tables."""
    is_unseeded: bool = False
    """Whether the original draws random numbers without setting a seed."""
    frozen_on: str | None = None
    """The date of the snapshot, if the reference was read from one."""


@dataclass(frozen=True, eq=False)
class CaseComparison:
    """A test case, both results, and the discrepancies between them."""

    case: PortInput
    r_result: CallResult
    python_result: CallResult
    discrepancies: list[Discrepancy]
    exclusion_reason: str | None
    """R's error or warning, if that excludes the case from the verdict."""

    @property
    def is_excluded(self) -> bool:
        """Whether the case is excluded from the verdict."""
        return self.exclusion_reason is not None

    @property
    def is_mismatch(self) -> bool:
        """Whether the results differ and the case is not excluded."""
        return bool(self.discrepancies) and not self.is_excluded

    @property
    def is_match(self) -> bool:
        """Whether R returned a value and the port returned an equal one."""
        return not self.discrepancies and self.r_result.error is None

    @cached_property
    def has_missing_input(self) -> bool:
        """Whether an argument other than NULL has a missing value."""
        vectors = self.case.iter_vectors()
        return any(vector.missing_mask.any() for vector in vectors if vector.kind != "null")

    @cached_property
    def max_relative_error(self) -> float:
        """The largest relative error, which is infinite if a discrepancy is not numeric."""
        errors = [_compute_relative_error(discrepancy) for discrepancy in self.discrepancies]
        return float(np.nan_to_num(max(errors, default=0), nan=np.inf, posinf=np.inf))


def _compute_relative_error(discrepancy: Discrepancy) -> float:
    numbers = discrepancy.differing_numbers
    if numbers is None:
        return np.inf
    r_values, python_values = numbers
    return float(np.abs(r_values - python_values).max() / np.abs(r_values).max())


class IterativeSolver(NamedTuple):
    """An R function that only approximates its result, and the tolerance that it requires."""

    name: str
    tolerance: float


def find_iterative_solver(source: RSource) -> IterativeSolver | None:
    """Return the least precise iterative solver that the original calls, if any."""
    if "glm" in source.calls and not _STANDARD_ERROR_FUNCTIONS.isdisjoint(source.calls):
        return IterativeSolver("glm", _GLM_STANDARD_ERROR_TOLERANCE)
    for tolerance, names in _SOLVERS_BY_TOLERANCE.items():
        for name in names:
            if name in source.calls:
                return IterativeSolver(name, tolerance)
    return None


class OutputComparator:
    """A comparator of results, with the options that the pair and the original's code imply.

    Without a live `original`, it cannot measure rounding noise.
    """

    def __init__(
        self,
        pair: PortPair,
        source: RSource,
        user_case_result: CallResult,
        original: ROriginal | None = None,
    ) -> None:
        tolerance = pair.tolerance
        if tolerance is None:
            solver = find_iterative_solver(source)
            tolerance = solver.tolerance if solver else DEFAULT_TOLERANCE
        sorts_explicitly = source.uses_any(*_SORTING_FUNCTIONS)
        self.options = ComparisonOptions(
            tolerance=tolerance,
            key=pair.key,
            is_order_significant=sorts_explicitly,
            has_dplyr_groups=not sorts_explicitly and source.uses_any(*_DPLYR_AGGREGATIONS),
        )
        self._expected_warning = _get_warning_signature(user_case_result.warning)
        self._original = original

    def compare_results(
        self, case: PortInput, r_result: CallResult, python_result: CallResult
    ) -> CaseComparison:
        """Compare both results on `case`, and decide whether the case is excluded."""
        discrepancies = self._find_discrepancies(r_result, python_result, case.max_magnitude)
        if (
            discrepancies
            and self._original
            and all(_is_possible_noise(discrepancy, case) for discrepancy in discrepancies)
        ):
            r_result = self._original.measure_noise(case, r_result)
            discrepancies = self._find_discrepancies(r_result, python_result, case.max_magnitude)
        # A warning that the user's case also raises is part of the original's normal behaviour.
        is_unexpected = _get_warning_signature(r_result.warning) != self._expected_warning
        warning = r_result.warning if discrepancies and is_unexpected else None
        exclusion_reason = r_result.error or warning
        return CaseComparison(case, r_result, python_result, discrepancies, exclusion_reason)

    def compare_mutant_result(
        self, comparison: CaseComparison, mutant_result: CallResult
    ) -> CaseComparison:
        """Repeat `comparison` with the result of a mutant in place of the original's."""
        # Allow no input noise on a mismatch: otherwise a mutant that always returns 0 would match
        # a port whose results are merely tiny.
        input_magnitude = 0 if comparison.is_mismatch else comparison.case.max_magnitude
        discrepancies = self._find_discrepancies(
            mutant_result, comparison.python_result, input_magnitude
        )
        return replace(comparison, r_result=mutant_result, discrepancies=discrepancies)

    def _find_discrepancies(
        self, r_result: CallResult, python_result: CallResult, input_magnitude: float
    ) -> list[Discrepancy]:
        if r_result.value is None:
            return []
        if python_result.value is None:
            return [Discrepancy("error", "R answers, but the port raises an error")]
        options = replace(self.options, input_magnitude=input_magnitude)
        return find_discrepancies(r_result.value, python_result.value, options)


def _get_warning_signature(warning: str | None) -> str | None:
    """Return the start of `warning`, without the counts and plurals that vary between cases."""
    return warning and re.sub(r"\d+|s\b", "", warning)[:_WARNING_SIGNATURE_LENGTH]


def _is_possible_noise(discrepancy: Discrepancy, case: PortInput) -> bool:
    numbers = discrepancy.differing_numbers
    if numbers is None:
        return False
    r_values, python_values = numbers
    errors = np.abs(r_values - python_values)
    return bool((errors < _NOISE_MEASUREMENT_LIMIT * case.max_magnitude).all())
