"""Comparison of every result of an analysis with the R reference implementation."""

from dataclasses import replace

from costcut.base.workers import progress_logger
from costcut.crosscheck.aggregation_check import AggregationCrossCheck
from costcut.crosscheck.group_check import build_group_cross_checks
from costcut.crosscheck.value_comparison import ValueComparison, summarize_comparisons
from costcut.evaluation.prepared_data import PreparedData
from costcut.rbridge.process import RProcess
from costcut.schema.analysis import Analysis

type ComparisonsByResult = list[list[ValueComparison]]


def compare_with_r(
    prepared: PreparedData, analysis: Analysis, r_process: RProcess
) -> ComparisonsByResult:
    """Recompute `analysis` in R, and return the comparisons of each of its results."""
    group_checks = build_group_cross_checks(prepared, analysis)
    comparisons = []
    for number, group_check in enumerate(group_checks, start=1):
        progress_logger.info("Checking against R: group %d of %d", number, len(group_checks))
        comparisons += group_check.run_comparisons(r_process)
    _add_aggregation_comparisons(comparisons, prepared, analysis, r_process)
    return comparisons


def build_agreeing_comparisons(prepared: PreparedData, analysis: Analysis) -> ComparisonsByResult:
    """Return the comparisons that `compare_with_r` would make, all with equal values."""
    comparisons = []
    for group_check in build_group_cross_checks(prepared, analysis):
        comparisons += group_check.build_comparisons()
    _add_aggregation_comparisons(comparisons, prepared, analysis, None)
    return [
        [replace(comparison, python_value=0, r_value=0) for comparison in result_comparisons]
        for result_comparisons in comparisons
    ]


def flatten_comparisons(
    analysis: Analysis, comparisons: ComparisonsByResult
) -> list[ValueComparison]:
    """Return one list, in which each quantity names its result if there are several."""
    if analysis.is_single:
        return comparisons[0]
    return [
        replace(comparison, quantity=f"{result.label}: {comparison.quantity}")
        for result, result_comparisons in zip(analysis.results, comparisons, strict=True)
        for comparison in result_comparisons
    ]


def record_comparisons(
    analysis: Analysis, comparisons: ComparisonsByResult, r_version: str
) -> Analysis:
    """Return `analysis` with a summary of `comparisons`, overall and on each of several results."""
    overall = summarize_comparisons(flatten_comparisons(analysis, comparisons), r_version)
    if analysis.is_single:
        return replace(analysis, r_check=overall)
    results = [
        replace(result, r_check=summarize_comparisons(result_comparisons, r_version))
        for result, result_comparisons in zip(analysis.results, comparisons, strict=True)
    ]
    return replace(analysis, r_check=overall, results=results)


def _add_aggregation_comparisons(
    comparisons: ComparisonsByResult,
    prepared: PreparedData,
    analysis: Analysis,
    r_process: RProcess | None,
) -> None:
    """Add R's recount of an aggregated table to each model's first result, for all its groups."""
    if prepared.aggregated_table is None:
        return
    model_names = [result.model for result in analysis.results]
    for name in dict.fromkeys(model_names):
        results = [result for result in analysis.results if result.model == name]
        check = AggregationCrossCheck(prepared.aggregated_table, results, analysis.event)
        comparisons[model_names.index(name)] += check.run_comparisons(r_process)
