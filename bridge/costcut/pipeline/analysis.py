"""The evaluate stage: from prepared groups to the `Analysis` that result.json holds."""

import datetime
import platform
from concurrent.futures import Executor
from contextlib import ExitStack
from itertools import islice

import numpy as np
import scipy

from costcut.base.version import VERSION
from costcut.base.workers import map_with_progress, open_process_pool, pause_gc, progress_logger
from costcut.evaluation.cutoff_results import compare_threshold_methods
from costcut.evaluation.model_comparison import add_break_even_model_cost, compare_models
from costcut.evaluation.model_result import EvaluationTask, evaluate_model
from costcut.evaluation.prepared_data import PreparedData
from costcut.schema.analysis import (
    Analysis,
    ModelResult,
    Provenance,
    ThresholdMethodComparison,
    get_common_value,
)
lazy from costcut.monitoring.period_results import add_monitoring_results, copy_stored_result

# Work is measured in rows: one model's fixed cost, and the least that repays starting workers.
_FIXED_WORK_PER_MODEL = 300_000
_MIN_PARALLEL_WORK = 12_000_000
_MIN_PARALLEL_TASK_COUNT = 3


def run_analysis(
    prepared: PreparedData, executor: Executor | None = None, *, parallel: bool = True
) -> Analysis:
    """Evaluate every model in every group, compare the models, and add the monitoring results.

    Enough work runs on `executor`, or on a new process pool, unless `parallel` is false.
    """
    progress_logger.info("Analysing")
    results = _evaluate_models(_build_tasks(prepared), executor, parallel=parallel)

    comparisons = {}
    remaining_results = iter(results)
    for group_data in prepared.groups.evaluable:
        group_results = list(islice(remaining_results, len(group_data.predictions)))
        if len(group_results) > 1:
            comparisons[group_data.group] = compare_models(group_data, group_results)
    model_costs = prepared.settings.model_cost_by_name
    results = [
        add_break_even_model_cost(
            result, comparisons.get(result.group), model_costs.get(result.model)
        )
        for result in results
    ]

    results = _add_monitoring(prepared, results or _copy_deployed_results(prepared))
    return Analysis(
        threshold=get_common_value([result.threshold for result in results]),
        cost_fp=get_common_value([result.rule.cost_fp for result in results]),
        cost_fn=get_common_value([result.rule.cost_fn for result in results]),
        outcome=prepared.outcome_column,
        event=prepared.event_label,
        results=results,
        comparisons=list(comparisons.values()),
        skipped=prepared.groups.skipped,
        ungrouped=prepared.groups.ungrouped_row_count,
        settings=prepared.settings.to_options(),
        provenance=_build_provenance(prepared),
    )


def run_threshold_methods(prepared: PreparedData) -> list[ThresholdMethodComparison]:
    """Tune every threshold method for every model in every group, without a verdict."""
    return [
        comparison
        for group_data in prepared.groups.evaluable
        for comparison in compare_threshold_methods(group_data)
    ]


def _build_tasks(prepared: PreparedData) -> list[EvaluationTask]:
    settings = prepared.settings
    return [
        EvaluationTask(
            group_data=group_data.select_model(name),
            monitoring_data=prepared.get_monitoring_data(group_data.group, name),
            resource_limit=settings.cost.budget or settings.cost.capacity,
            probability_scale=settings.input.scale or 1.0,
            coordinate_columns=settings.design.coords,
        )
        for group_data in prepared.groups.evaluable
        for name in group_data.predictions
    ]


def _evaluate_models(
    tasks: list[EvaluationTask], executor: Executor | None, *, parallel: bool
) -> list[ModelResult]:
    work = sum(_FIXED_WORK_PER_MODEL + task.row_count for task in tasks)
    with ExitStack() as stack:
        if parallel and len(tasks) >= _MIN_PARALLEL_TASK_COUNT and work >= _MIN_PARALLEL_WORK:
            executor = executor or stack.enter_context(open_process_pool())
            stack.enter_context(pause_gc())
        else:
            executor = None
        return list(map_with_progress(evaluate_model, tasks, "Evaluated model", executor))


def _copy_deployed_results(prepared: PreparedData) -> list[ModelResult]:
    """Return each pending group's deployed result, which stands until an outcome is in."""
    results = []
    for group, by_model in prepared.monitoring_data.items():
        model_name, monitoring_data = next(iter(by_model.items()))
        results.append(copy_stored_result(group, model_name, monitoring_data))
    return results


def _add_monitoring(prepared: PreparedData, results: list[ModelResult]) -> list[ModelResult]:
    period_unit = prepared.settings.monitoring.period
    min_saving = prepared.job_state.min_saving if prepared.job_state else None
    deployed = prepared.deployed_result
    deployment_date = deployed.analysis.provenance.date if deployed else None
    updated_results = []
    for result in results:
        if monitoring_data := prepared.get_monitoring_data(result.group, result.model):
            result = add_monitoring_results(
                result, monitoring_data, period_unit, min_saving, deployment_date
            )
        updated_results.append(result)
    return updated_results


def _build_provenance(prepared: PreparedData) -> Provenance:
    aggregated = prepared.aggregated_table
    return Provenance(
        source=prepared.sources.name,
        sha256=prepared.sha256,
        date=datetime.date.today().isoformat(),
        versions={
            "costcut": VERSION,
            "Python": platform.python_version(),
            "numpy": np.__version__,
            "scipy": scipy.__version__,
        },
        filtered=prepared.filtered_row_count,
        cells=len(aggregated.table) if aggregated else None,
    )
