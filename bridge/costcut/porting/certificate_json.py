"""Serialise the result of one pair for certificate.json, whose keys are a public interface."""

from costcut.porting.causes import Cause
from costcut.porting.decision_impact import DecisionImpact
from costcut.porting.pair_result import CaseCounts, Exclusion, PortCheckResult


def serialize_check(result: PortCheckResult) -> dict[str, object]:
    """Return the entry of `result` in the certificate's list of pairs."""
    reference = result.reference
    source = reference.source
    impacts = result.decision_impacts
    return {
        "name": result.pair.name,
        "status": result.status,
        "original": {"name": source.name, "sha256": source.hashes, "not_loaded": source.not_loaded},
        "port": {"name": result.pair.port_name, "sha256": result.port_hashes},
        "data": reference.data,
        "versions": {"R": source.r_version, **source.packages, **result.library_versions},
        "frozen_on": reference.frozen_on,
        "tolerance": result.comparison_options.tolerance,
        "collation": source.collation,
        "seed": reference.seed,
        "key": result.pair.key,
        "skipped": reference.skipped,
        "random": result.is_random,
        **_serialize_counts(result.total_counts),
        "kinds": {
            kind: _serialize_counts(counts) for kind, counts in result.counts_by_kind.items()
        },
        "set_apart": [_serialize_exclusion(exclusion) for exclusion in result.exclusions],
        "pairing": result.renamed_tables,
        "extra_tables": result.extra_tables,
        "not_compared": result.non_table_files,
        "branches": len(source.branches),
        "unreached": result.uncovered_branches,
        "smallest": _serialize_counterexample(result),
        "causes": [_serialize_cause(cause) for cause in result.causes],
        "decisions": None if impacts is None else [_serialize_impact(impact) for impact in impacts],
    }


def _serialize_counts(counts: CaseCounts) -> dict[str, int]:
    return {
        "compared": counts.compared_count,
        "differ": counts.mismatch_count,
        "apart": counts.excluded_count,
    }


def _serialize_exclusion(exclusion: Exclusion) -> dict[str, object]:
    return {
        "message": exclusion.message,
        "is_error": exclusion.is_error,
        "inputs": exclusion.case_count,
        "kinds": exclusion.case_names,
        "port_answers": exclusion.port_success_count,
    }


def _serialize_counterexample(result: PortCheckResult) -> dict[str, object] | None:
    counterexample = result.counterexample
    if counterexample is None:
        return None
    return {
        "kind": counterexample.case.name,
        "difference": counterexample.discrepancies[0].message,
        "values": dict(result.format_comparison(counterexample)),
    }


def _serialize_cause(cause: Cause) -> dict[str, object]:
    return {
        "code": cause.code,
        "places": cause.locations,
        "detail": cause.detail,
        "explains": cause.explained_count,
        "is_reproduced": cause.is_reproduced,
        "name": cause.name,
        "fix": cause.fix,
    }


def _serialize_impact(impact: DecisionImpact) -> dict[str, object]:
    return {
        "place": impact.path,
        "threshold": impact.threshold,
        "rows": impact.row_count,
        "only_r_acts": impact.r_only_positive_count,
        "only_port_acts": impact.port_only_positive_count,
        "undecided": impact.unpaired_count,
        "cost": impact.expected_cost,
    }
