"""The evaluation task of one model in one group, from its rows to its complete `ModelResult`."""

from dataclasses import dataclass, replace

from costcut.dataset.group_data import GroupData
from costcut.evaluation.baseline_policy import build_baseline_policy
from costcut.evaluation.decisions import apply_rule
from costcut.evaluation.exclusion_summary import summarize_exclusions
from costcut.evaluation.model_evaluation import build_evaluation
from costcut.evaluation.result_notes import iter_result_notes
from costcut.evaluation.rule_builder import build_stored_rule
from costcut.evaluation.subgroups import evaluate_subgroups
from costcut.evaluation.time_to_event import compute_censored_net_benefits, summarize_time_to_event
from costcut.schema.analysis import ModelResult
from costcut.stats.comparison.model_evaluator import ModelEvaluator
lazy from costcut.evaluation.resource_limits import evaluate_resource_limit
lazy from costcut.monitoring.monitoring_data import MonitoringData

# A dataclass evaluates its annotations, which would resolve the lazy import. An alias stays lazy.
type _OptionalMonitoring = MonitoringData | None


@dataclass(frozen=True, kw_only=True)
class EvaluationTask:
    """The input of `evaluate_model`: one model in one group."""

    group_data: GroupData
    monitoring_data: _OptionalMonitoring
    resource_limit: float | None
    """The budget if the group has action costs, else the capacity."""
    probability_scale: float
    coordinate_columns: tuple[str, ...]

    @property
    def row_count(self) -> int:
        """The length of the model's labeled sample."""
        (predictions,) = self.group_data.predictions.values()
        return len(predictions.sample)


def evaluate_model(task: EvaluationTask) -> ModelResult:
    """Evaluate the only model in `task.group_data`."""
    group_data = task.group_data
    ((model_name, predictions),) = group_data.predictions.items()
    sample = predictions.sample
    evaluator = ModelEvaluator(sample, predictions.options)
    baseline = build_baseline_policy(group_data, model_name, evaluator, task.monitoring_data)
    net_benefits = compute_censored_net_benefits(predictions, evaluator.ratio_grid)
    evaluation = build_evaluation(evaluator, predictions.direction, baseline, net_benefits)
    subgroup_results, pooled_result = evaluate_subgroups(
        group_data, predictions, evaluator, evaluation.at_stated_ratio, baseline
    )
    stored_rule = build_stored_rule(
        group_data,
        model_name,
        evaluator,
        evaluation.advice,
        probability_scale=task.probability_scale,
        coordinate_columns=task.coordinate_columns,
    )

    limit_result = None
    if task.resource_limit is not None:
        limit_result, _ = evaluate_resource_limit(
            sample, evaluator.model_rule, task.resource_limit, group_data.action_cost
        )
    spatial_summary = None
    if group_data.spatial_blocks:
        spatial_summary = group_data.spatial_blocks.build_spatial_summary(
            sample.labels, apply_rule(evaluator.model_rule, sample)
        )
    notes = [*iter_result_notes(predictions, evaluation, stored_rule), *predictions.notes]
    # The reported row count includes any censored rows, which the evaluator does not see.
    evaluation = replace(evaluation, n=predictions.evaluation_sample.row_count)
    return ModelResult(
        group=group_data.group,
        model=model_name,
        dropped=group_data.exclusions.incomplete_row_count,
        **vars(evaluation),
        left_out=summarize_exclusions(group_data, predictions, evaluator),
        notes=notes,
        rule=stored_rule,
        limit=limit_result,
        subgroups=subgroup_results,
        pooled=pooled_result,
        time_to_event=summarize_time_to_event(predictions),
        space=spatial_summary,
    )
