"""Diagnose the compared cases of a pair, and assemble its result."""

from costcut.base.errors import InputError, format_list
from costcut.base.interface import format_option
from costcut.porting.case_comparison import CaseComparison, OutputComparator, Reference
from costcut.porting.causes import Cause, build_mutations, identify_causes
from costcut.porting.decision_impact import compute_decision_impacts
from costcut.porting.output_diff import canonicalize_name
from costcut.porting.pair_config import PortPair
from costcut.porting.pair_result import PortCheckResult
from costcut.porting.python_port import PythonPort, get_library_versions
from costcut.porting.r_original import ROriginal
from costcut.porting.shrinking import select_most_typical
from costcut.rbridge.r_values import RList, RValue


def build_check_result(
    pair: PortPair,
    reference: Reference,
    comparisons: list[CaseComparison],
    comparator: OutputComparator,
    *,
    port: PythonPort | None = None,
    original: ROriginal | None = None,
    counterexample: CaseComparison | None = None,
) -> PortCheckResult:
    """Identify the causes and the decision impact of any mismatch, and return the result.

    Scripts have no `port`. Without a live `original`, only patterns can identify a cause. Without
    a shrunk `counterexample`, the most typical mismatch is reported.
    """
    _check_key_columns(pair, comparisons)
    user_comparison = comparisons[0]
    user_case = user_comparison.case
    causes: list[Cause] = []
    if mismatches := [comparison for comparison in comparisons if comparison.is_mismatch]:
        counterexample = counterexample or select_most_typical(mismatches)
        mutations = []
        if original and port:
            mutations = build_mutations(original, user_case, port.find_numeric_constants())
        causes = identify_causes(
            comparisons, counterexample, reference.source, comparator, mutations
        )

    decision_impacts = None
    costs = pair.settings.cost.resolve_costs()
    cost_ratio = costs[1] if costs else None
    if isinstance(cost_ratio, float):
        decision_impacts = compute_decision_impacts(user_comparison, comparator.options, cost_ratio)
    return PortCheckResult(
        pair=pair,
        reference=reference,
        comparisons=comparisons,
        comparison_options=comparator.options,
        counterexample=counterexample,
        causes=causes,
        decision_impacts=decision_impacts,
        port_hashes=port.hash_source_files() if port else {},
        library_versions=get_library_versions(),
        numeric_containers=port.describe_numeric_containers(user_case) if port else None,
    )


def _check_key_columns(pair: PortPair, comparisons: list[CaseComparison]) -> None:
    """Check that R's first return value contains a table with all the key columns."""
    r_values = (comparison.r_result.value for comparison in comparisons)
    r_value = next((value for value in r_values if value is not None), None)
    key_names = {canonicalize_name(name) for name in pair.key}
    if key_names and r_value is not None and not _has_table_with_columns(r_value, key_names):
        raise InputError(
            f"{format_option('key')} names {format_list(pair.key)}, but R returns no data frame "
            f"with all of those columns. Correct the names, or remove {format_option('key')}."
        )


def _has_table_with_columns(value: RValue, column_names: set[str]) -> bool:
    if not isinstance(value, RList):
        return False
    if value.kind != "list" and column_names <= set(map(canonicalize_name, value.names or ())):
        return True
    return any(_has_table_with_columns(item, column_names) for item in value.items)
