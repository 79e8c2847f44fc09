"""Identify why a port differs, by mutating the original or else by pattern matching."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.resources import files
from itertools import combinations
from typing import NamedTuple

from costcut.porting.call_result import CallResult
from costcut.porting.case_comparison import CaseComparison, OutputComparator
from costcut.porting.mismatch_patterns import iter_patterns
from costcut.porting.port_inputs import PortInput
from costcut.porting.r_original import ROriginal, RSource
from costcut.porting.shrinking import select_most_typical

_MAX_CAUSE_COUNT = 3
_MAX_SCREENING_CASE_COUNT = 2
_MAX_VERIFIED_MUTATION_COUNT = 10
_MAX_REPLACEMENT_COUNT = 60
_MAX_SWAPPED_CONSTANT_COUNT = 10
# A constant of the port is a candidate typo for one of R's if they are within this factor.
_MAX_REPLACEMENT_RATIO = 20
# Larger matching cases are not rerun on mutants.
_MAX_RERUN_ELEMENT_COUNT = 20_000
_MIN_PATTERN_SUPPORT = 0.75
# scikit-learn stops before its optimum, so a mutant can only reduce the error to this fraction.
_RESIDUAL_ERROR_FRACTIONS = {"penalty": 0.2}
_NEGLIGIBLE_RELATIVE_ERROR = 1e-4


@dataclass(frozen=True)
class Cause:
    """An explanation of the mismatches, with its wording in causes.toml under `code`."""

    code: str
    locations: tuple[str, ...] = ()
    """The R expressions that were mutated to reproduce the port's results."""
    detail: str = ""
    """The text to substitute into the name."""
    explained_count: int = 0
    """The number of mismatching cases that it explains."""
    is_reproduced: bool = False
    """Whether a mutant confirmed it, as opposed to a pattern suggesting it."""

    @property
    def name(self) -> str:
        """The title of the cause."""
        return _load_cause_texts()[self.code]["name"].format(self.detail)

    @property
    def fix(self) -> str:
        """The advice on correcting the port."""
        return _load_cause_texts()[self.code]["fix"]


@cache
def _load_cause_texts() -> dict[str, dict[str, str]]:
    return tomllib.loads(files("costcut.porting").joinpath("causes.toml").read_text("utf-8"))


class Mutation(NamedTuple):
    """A variant of the original that behaves as a port with one particular defect would."""

    cause: Cause
    run_cases: Callable[[list[PortInput]], list[CallResult]]


class _Explanation(NamedTuple):
    """A cause, and the mismatches that it explains."""

    cause: Cause
    mismatches: list[CaseComparison]


def build_mutations(
    original: ROriginal, user_case: PortInput, port_constants: list[float]
) -> list[Mutation]:
    """Return the mutations that apply to the original, the most likely first."""
    substitutions = _list_substitutions(original.features.numeric_literals, port_constants)
    semantic_mutants = original.build_mutants(substitutions)
    mutations = [Mutation(Cause("collation"), original.run_cases_in_c_locale)]
    for mutant_index, (cause_code, locations) in enumerate(semantic_mutants):
        cause = Cause(cause_code, tuple(dict.fromkeys(locations)))
        mutations.append(Mutation(cause, partial(original.run_mutant, mutant_index)))
    for slot in user_case.scalar_slots:
        run_cases = partial(_run_with_fixed_argument, original, user_case, slot.argument)
        mutations.append(Mutation(Cause("ignored", detail=slot.argument), run_cases))
    for mutant_index, substitution in enumerate(substitutions, len(semantic_mutants)):
        cause = _describe_substitution(substitution)
        mutations.append(Mutation(cause, partial(original.run_mutant, mutant_index)))
    return mutations


def _list_substitutions(
    r_constants: list[float], port_constants: list[float]
) -> list[dict[float, float]]:
    """Return replacements of R's constants that model one mistyped or two swapped constants."""
    # Dictionaries serve as ordered sets. R parses a negative literal as a call to unary minus.
    r_numbers = dict.fromkeys(r_constants)
    port_numbers = dict.fromkeys(map(abs, port_constants))
    # A constant that the port lacks is more likely to be the mistyped one, so it comes first.
    replacements = [
        {old: new}
        for old in sorted(r_numbers, key=lambda number: number in port_numbers)
        for new in port_numbers
        if new not in r_numbers
        and old / _MAX_REPLACEMENT_RATIO < new < old * _MAX_REPLACEMENT_RATIO
    ]
    shared_numbers = [number for number in r_numbers if number in port_numbers]
    swaps = [
        {first: second, second: first}
        for first, second in combinations(shared_numbers[:_MAX_SWAPPED_CONSTANT_COUNT], 2)
    ]
    return replacements[:_MAX_REPLACEMENT_COUNT] + swaps


def _describe_substitution(substitution: dict[float, float]) -> Cause:
    old, new = next(iter(substitution.items()))
    if len(substitution) > 1:
        return Cause("traded", detail=f"{old:.12g} and {new:.12g}")
    return Cause("constant", detail=f"{new:.12g} where R has {old:.12g}")


def _run_with_fixed_argument(
    original: ROriginal, user_case: PortInput, name: str, cases: list[PortInput]
) -> list[CallResult]:
    """Run `cases` with argument `name` at its default or, without one, at the user's value."""
    value = original.features.defaults.get(name, user_case.arguments[name])
    return original.run_cases([case.with_argument(name, value) for case in cases])


def identify_causes(
    comparisons: list[CaseComparison],
    counterexample: CaseComparison,
    source: RSource,
    comparator: OutputComparator,
    mutations: list[Mutation],
) -> list[Cause]:
    """Return causes that together explain at least two thirds of the mismatches, or none."""
    unexplained = [comparison for comparison in comparisons if comparison.is_mismatch]
    matches = [
        comparison
        for comparison in comparisons
        if comparison.is_match and comparison.case.element_count < _MAX_RERUN_ELEMENT_COUNT
    ]
    # A remainder this small could fit a further cause by coincidence.
    negligible_count = max(1, len(unexplained) // 10)
    causes: list[Cause] = []
    while unexplained and len(causes) < _MAX_CAUSE_COUNT:
        if causes and len(unexplained) <= negligible_count:
            break
        screening_set = _select_screening_set(unexplained, None if causes else counterexample)
        explanation = _explain_by_mutation(
            mutations, screening_set, unexplained, matches, comparator
        ) or _explain_by_pattern(unexplained, source)
        if explanation is None or any(explanation.cause.code == cause.code for cause in causes):
            break
        causes.append(explanation.cause)
        unexplained = [item for item in unexplained if item not in explanation.mismatches]
    explained_count = sum(cause.explained_count for cause in causes)
    return causes if explained_count >= 2 * len(unexplained) else []


def _select_screening_set(
    mismatches: list[CaseComparison], counterexample: CaseComparison | None
) -> list[CaseComparison]:
    """Return a few informative mismatches, on which every mutation is tried first."""
    smallest = min(reversed(mismatches), key=lambda mismatch: mismatch.case.element_count)
    candidates = [counterexample, select_most_typical(mismatches), smallest]
    return [
        candidate
        for candidate in candidates
        if candidate is not None and candidate.python_result.error is None
    ][:_MAX_SCREENING_CASE_COUNT]


def _explain_by_mutation(
    mutations: list[Mutation],
    screening_set: list[CaseComparison],
    mismatches: list[CaseComparison],
    matches: list[CaseComparison],
    comparator: OutputComparator,
) -> _Explanation | None:
    """Find the mutation that reproduces the most `mismatches` and preserves all `matches`."""
    if not screening_set:
        return None
    candidates = [
        mutation for mutation in mutations if _find_reproduced(mutation, screening_set, comparator)
    ]
    min_explained_count = min(len(mismatches), max(2, len(mismatches) / 4))
    best: _Explanation | None = None
    for mutation in candidates[:_MAX_VERIFIED_MUTATION_COUNT]:
        explained = _find_reproduced(mutation, mismatches, comparator)
        best_count = len(best.mismatches) if best else 0
        if len(explained) < min_explained_count or len(explained) <= best_count:
            continue
        if len(_find_reproduced(mutation, matches, comparator)) == len(matches):
            cause = replace(mutation.cause, explained_count=len(explained), is_reproduced=True)
            best = _Explanation(cause, explained)
            if len(explained) == len(mismatches):
                break
    return best


def _find_reproduced(
    mutation: Mutation, comparisons: list[CaseComparison], comparator: OutputComparator
) -> list[CaseComparison]:
    """Return the `comparisons` on whose case `mutation` gives the port's result."""
    mutant_results = mutation.run_cases([comparison.case for comparison in comparisons])
    residual_fraction = _RESIDUAL_ERROR_FRACTIONS.get(mutation.cause.code)
    reproduced = []
    for comparison, mutant_result in zip(comparisons, mutant_results, strict=True):
        mutant_comparison = comparator.compare_mutant_result(comparison, mutant_result)
        if mutant_comparison.is_match:
            reproduced.append(comparison)
        elif residual_fraction and mutant_comparison.discrepancies:
            residual_limit = residual_fraction * comparison.max_relative_error
            error_limit = max(residual_limit, _NEGLIGIBLE_RELATIVE_ERROR)
            if mutant_comparison.max_relative_error < error_limit:
                reproduced.append(comparison)
    return reproduced


def _explain_by_pattern(mismatches: list[CaseComparison], source: RSource) -> _Explanation | None:
    """Find the first pattern that most of the `mismatches` show."""
    for pattern in iter_patterns(mismatches, source):
        explained = [mismatch for mismatch in mismatches if pattern.matches(mismatch)]
        if len(explained) >= _MIN_PATTERN_SUPPORT * len(mismatches):
            cause = Cause(pattern.cause_code, detail=pattern.detail, explained_count=len(explained))
            return _Explanation(cause, explained)
    return None
