"""Check one pair of functions, against live R or against a snapshot."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from costcut.base.errors import InputError
from costcut.base.interface import format_option
from costcut.porting.call_result import CALL_SEED, CallResult
from costcut.porting.case_comparison import CaseComparison, OutputComparator, Reference
from costcut.porting.case_generator import TestCaseGenerator
from costcut.porting.guided_search import find_boundary_cases, find_covering_cases
from costcut.porting.output_diff import find_discrepancies
from costcut.porting.pair_config import PortPair
from costcut.porting.pair_result import PortCheckResult
from costcut.porting.port_inputs import PortInput
from costcut.porting.python_port import PythonPort, load_port, suppress_native_stdout
from costcut.porting.r_original import ROriginal
from costcut.porting.result_builder import build_check_result
from costcut.porting.script_check import check_scripts
from costcut.porting.shrinking import select_most_typical, shrink_case
from costcut.porting.snapshot import check_snapshot_is_current
from costcut.porting.user_case import build_user_case
from costcut.porting.vector_diff import ComparisonOptions
from costcut.rbridge.process import RProcess


@np.errstate(all="ignore")
def check_pair(
    pair: PortPair,
    r_process: RProcess | None,
    snapshot: Reference | None = None,
    *,
    record_snapshot: bool = False,
) -> PortCheckResult:
    """Check `pair`. Functions need `r_process` or `snapshot`; an R script starts its own R.

    With `record_snapshot`, the rounding noise of every R result is measured, since it cannot be
    measured on demand once R is gone.
    """
    if snapshot is not None:
        check_snapshot_is_current(pair, snapshot)
    if pair.is_script:
        return check_scripts(pair, snapshot)
    with suppress_native_stdout(), load_port(pair) as port:
        if snapshot is not None:
            return _check_against_snapshot(pair, port, snapshot)
        assert r_process is not None
        return _check_against_r(pair, port, r_process, record_snapshot=record_snapshot)


def _check_against_r(
    pair: PortPair, port: PythonPort, r_process: RProcess, *, record_snapshot: bool
) -> PortCheckResult:
    user_case, data_hashes = build_user_case(pair)
    original = ROriginal(pair, user_case, r_process)
    user_result = original.run_user_case(user_case)
    port.detect_calling_convention(user_case)
    comparator = OutputComparator(pair, original.source, user_result, original)

    def compare_case(case: PortInput) -> CaseComparison:
        (r_result,) = original.run_cases([case])
        return comparator.compare_results(case, r_result, port.run_case(case))

    generator = TestCaseGenerator(user_case, original.features, port, pair)
    cases = [user_case, *generator.generate_cases(), *find_boundary_cases(generator, original)]
    r_results, python_results = _run_both_sides(original, port, cases, user_result)
    comparisons = list(
        map(comparator.compare_results, cases, r_results, python_results, strict=True)
    )

    # Search for further cases that reach the branches which the standard cases missed.
    all_branches = set(range(len(original.source.branches)))
    coverage = _trace_coverage(original, comparisons, all_branches)
    uncovered_branches = all_branches.difference(*coverage)
    covering_cases = find_covering_cases(generator, original, uncovered_branches)
    extra_comparisons = [compare_case(case) for case in covering_cases]
    coverage += _trace_coverage(original, extra_comparisons, uncovered_branches)
    comparisons += extra_comparisons

    cases = [comparison.case for comparison in comparisons]
    r_results = [comparison.r_result for comparison in comparisons]
    if record_snapshot:
        r_results = list(map(original.measure_noise, cases, r_results, strict=True))
    is_unseeded = user_result.is_random and not _is_reproducible(
        original, user_case, user_result, seed=CALL_SEED + 1
    )
    reference = Reference(
        source=original.source,
        data=data_hashes,
        seed=pair.settings.design.seed,
        cases=cases,
        answers=r_results,
        reached=coverage,
        skipped=pair.skip_labels,
        is_unseeded=is_unseeded,
    )

    counterexample = None
    if mismatches := [comparison for comparison in comparisons if comparison.is_mismatch]:
        _check_deterministic(original, user_case, user_result)
        mismatch = select_most_typical(mismatches)
        counterexample = shrink_case(mismatch, compare_case, original.features.tokens)
    return build_check_result(
        pair,
        reference,
        comparisons,
        comparator,
        port=port,
        original=original,
        counterexample=counterexample,
    )


def _run_both_sides(
    original: ROriginal, port: PythonPort, cases: list[PortInput], user_result: CallResult
) -> tuple[list[CallResult], list[CallResult]]:
    """Run R and the port concurrently on `cases`; R has already run the first one."""
    with ThreadPoolExecutor(max_workers=1) as executor:
        r_future = executor.submit(original.run_cases, cases[1:])
        python_results = [port.run_case(case) for case in cases]
        r_results = [user_result, *r_future.result()]
    if all(result.error for result in r_results):
        raise InputError(
            f"R raises an error on every test case, including your arguments: {user_result.error}. "
            "Check the arguments. If the function depends on the rest of its script, pass "
            f"{format_option('source_all', True)}."
        )
    return r_results, python_results


def _trace_coverage(
    original: ROriginal, comparisons: list[CaseComparison], target_branches: set[int]
) -> list[list[int]]:
    """Return the branches that each case reaches; an excluded case covers none."""
    included = [comparison for comparison in comparisons if not comparison.is_excluded]
    traces = original.trace_branches([comparison.case for comparison in included], target_branches)
    branches_by_comparison = dict(zip(included, traces, strict=False))
    return [sorted(branches_by_comparison.get(comparison, ())) for comparison in comparisons]


def _is_reproducible(original: ROriginal, case: PortInput, expected: CallResult, seed: int) -> bool:
    """Return whether rerunning `case` from `seed` returns exactly the `expected` value."""
    (actual,) = original.run_cases([case], seed)
    if expected.value is None or actual.value is None:
        return False
    return not find_discrepancies(expected.value, actual.value, ComparisonOptions(tolerance=0))


def _check_deterministic(original: ROriginal, case: PortInput, expected: CallResult) -> None:
    if expected.value is not None and not _is_reproducible(original, case, expected, CALL_SEED):
        raise InputError(
            f"{original.source.name} is not deterministic: it returns different results for the "
            "same arguments, so it keeps state or reads the clock. Pass that state or time as an "
            "argument, on both sides."
        )


def _check_against_snapshot(
    pair: PortPair, port: PythonPort, snapshot: Reference
) -> PortCheckResult:
    user_case = snapshot.cases[0]

    def is_applicable(case: PortInput) -> bool:
        """Return whether `case` is not skipped, and sets no default that this port lacks."""
        return not pair.is_skipped(case.kind, *case.varied_aliases) and all(
            name in user_case.arguments or port.accepts_keywords(name, *user_case.arguments)
            for name in case.arguments
        )

    indices = [index for index, case in enumerate(snapshot.cases) if is_applicable(case)]
    reference = replace(
        snapshot,
        cases=[snapshot.cases[index] for index in indices],
        answers=[snapshot.answers[index] for index in indices],
        reached=[snapshot.reached[index] for index in indices],
        skipped=list(dict.fromkeys(snapshot.skipped + pair.skip_labels)),
    )
    comparator = OutputComparator(pair, reference.source, reference.answers[0])
    port.detect_calling_convention(user_case)
    comparisons = [
        comparator.compare_results(case, r_result, port.run_case(case))
        for case, r_result in zip(reference.cases, reference.answers, strict=True)
    ]
    return build_check_result(pair, reference, comparisons, comparator, port=port)
