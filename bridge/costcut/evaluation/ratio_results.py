"""The `RatioResult` record at each cost ratio of the sensitivity analysis."""

from typing import NamedTuple

import numpy as np

from costcut.evaluation.cutoff_results import to_reported_cutoff
from costcut.schema.common_records import ConfusionCounts, Interval, Performance
from costcut.schema.policy_records import (
    BaselineResult,
    CostsOnlyResult,
    RatioResult,
    ScenarioResult,
)
from costcut.stats.arrays import FloatArray, to_finite_or_none
from costcut.stats.comparison.baseline_comparison import BaselineComparison
from costcut.stats.comparison.model_evaluator import ModelEvaluator
from costcut.stats.comparison.reference_policies import PolicyComparison
from costcut.stats.comparison.verdict import FITTED_RULE_INDEX, RAW_RULE_INDEX, VerdictTable
from costcut.stats.intervals import IntervalArray
from costcut.stats.samples.cumulative_counts import ConfusionArrays
from costcut.stats.samples.cutoff_rounding import round_cutoffs


class _Scenario(NamedTuple):
    """The evaluation under one assumption about the missing data."""

    evaluator: ModelEvaluator
    table: VerdictTable
    saving: IntervalArray


def build_performance(
    comparison: PolicyComparison, saving: IntervalArray, ratio_index: int
) -> Performance:
    """Build the record of one rule's counts, cost and `saving` at `ratio_index`."""
    return Performance(
        counts=_get_confusion_counts(comparison.performance.confusion, ratio_index),
        cost=float(comparison.cost[ratio_index]),
        saving=Interval.from_interval_array(saving, ratio_index),
    )


class RatioResultBuilder:
    """A builder of one model's `RatioResult` records, from arrays over all cost ratios.

    `default_cutoff` is the current cutoff, or else that of a probability of 0.5, on the risk
    scores. `censored_net_benefits` replaces the estimates of net benefit where it is not NaN.
    """

    def __init__(
        self,
        evaluator: ModelEvaluator,
        *,
        direction: int,
        default_cutoff: float,
        excess_costs: FloatArray,
        baseline_comparison: BaselineComparison | None,
        censored_net_benefits: FloatArray | None,
    ) -> None:
        self._evaluator = evaluator
        self._direction = direction
        self._excess_costs = excess_costs
        self._baseline_comparison = baseline_comparison
        self._references = evaluator.raw_comparison.reference_policies
        counts = evaluator.sample.cumulative_counts
        grid = evaluator.ratio_grid

        cell_costs = evaluator.sample.cost_weighted_counts.compute_confusion(default_cutoff)
        total_costs = cell_costs.fp + cell_costs.fn * grid.fn_cost_multipliers
        self._default_fp_cost = float(cell_costs.fp) / counts.total_weight
        self._default_costs = total_costs / counts.total_weight + evaluator.options.model_cost
        self._printed_thresholds = round_cutoffs(grid.thresholds, counts)

        # Net benefit is the saving over treat none, in units of the mean false-negative cost.
        self._mean_fn_costs = self._references.treat_none_cost / counts.prevalence
        self._saving_over_none = self._compute_saving_over_none(censored_net_benefits)

        self._saving = _clip_reported_saving(evaluator, evaluator.verdict_table)
        self._scenarios: list[_Scenario] = []
        if imputed := evaluator.imputed_scenario:
            imputed_scenario = _build_scenario(imputed, imputed.verdict_table)
            labeled_scenario = _build_scenario(evaluator, evaluator.labeled_verdict_table)
            self._scenarios = [labeled_scenario, imputed_scenario]
            self._saving = self._saving.expand_to_cover(imputed_scenario.saving)

    def build_result(self, ratio_index: int) -> RatioResult:
        """Build the record of the reported rule at `ratio_index`."""
        evaluator = self._evaluator
        table = evaluator.verdict_table
        reported = evaluator.get_reported_comparison(ratio_index)
        performance = build_performance(reported, self._saving, ratio_index)
        policies = self._baseline_comparison.policy if self._baseline_comparison else table.policy
        treat_all_cost = float(self._references.treat_all_cost[ratio_index])
        treat_none_cost = float(self._references.treat_none_cost[ratio_index])
        mean_fn_cost = float(self._mean_fn_costs[ratio_index])

        threshold = None
        printed_threshold = None
        if reported.cutoff_path.cutoffs is not None:
            threshold = float(evaluator.ratio_grid.thresholds[ratio_index])
            printed_threshold = float(self._printed_thresholds[ratio_index])

        is_recalibrated = False
        recalibrated_net_benefit = None
        if evaluator.options.is_probability:
            is_recalibrated = bool(table.reported_rule_index[ratio_index] != RAW_RULE_INDEX)
            fitted_saving = evaluator.comparisons[FITTED_RULE_INDEX].saving_over_none
            recalibrated_net_benefit = float(fitted_saving.estimate[ratio_index] / mean_fn_cost)

        return RatioResult(
            counts=performance.counts,
            cost=performance.cost,
            saving=performance.saving,
            ratio=float(evaluator.ratio_grid.values[ratio_index]),
            threshold=threshold,
            cut=self._get_reported_cutoff(evaluator, table, ratio_index),
            printed_threshold=printed_threshold,
            verdict=table.verdict[ratio_index].item(),
            cheapest=policies[ratio_index].item(),
            rival=table.reference_policy[ratio_index].item(),
            adjusted=is_recalibrated,
            cost_wasted=float(reported.performance.cell_costs.fp[ratio_index]),
            cost_all=treat_all_cost,
            cost_none=treat_none_cost,
            cost_habit=float(self._default_costs[ratio_index]),
            cost_habit_wasted=self._default_fp_cost,
            net_benefit=Interval.from_interval_array(
                self._saving_over_none, ratio_index, unit=mean_fn_cost
            ),
            net_benefit_all=(treat_none_cost - treat_all_cost) / mean_fn_cost,
            net_benefit_recalibrated=recalibrated_net_benefit,
            excess=to_finite_or_none(self._excess_costs[ratio_index]),
            optimism=float(reported.cutoff_path.optimism[ratio_index]),
            doubt=table.inconclusive_reason[ratio_index].item() or None,
            by_costs=self._build_costs_only_result(ratio_index),
            readings=[
                self._build_scenario_result(scenario, ratio_index) for scenario in self._scenarios
            ],
            model_cost=reported.model_cost,
            versus_baseline=self._build_baseline_result(performance.counts, ratio_index),
        )

    def _compute_saving_over_none(self, censored_net_benefits: FloatArray | None) -> IntervalArray:
        """Return the raw rule's saving over treat none, centered on `censored_net_benefits`."""
        model_cost = self._evaluator.options.model_cost
        saving = self._references.clip_to_feasible_saving(
            self._evaluator.raw_comparison.saving_over_none,
            self._references.treat_none_cost - model_cost,
        )
        if censored_net_benefits is None:
            return saving
        estimates = censored_net_benefits * self._mean_fn_costs - model_cost
        shifts = np.nan_to_num(estimates - saving.estimate)
        return IntervalArray(saving.estimate + shifts, saving.low + shifts, saving.high + shifts)

    def _get_reported_cutoff(
        self, evaluator: ModelEvaluator, table: VerdictTable, ratio_index: int
    ) -> float | None:
        comparison = evaluator.comparisons[table.reported_rule_index[ratio_index]]
        return _get_cutoff(comparison.cutoff_path.cutoffs, ratio_index, self._direction)

    def _build_baseline_result(
        self, model_counts: ConfusionCounts, ratio_index: int
    ) -> BaselineResult | None:
        comparison = self._baseline_comparison
        if comparison is None:
            return None
        baseline = comparison.baseline
        counts = _get_confusion_counts(comparison.baseline_confusion, ratio_index)
        extra_positives = model_counts.tp + model_counts.fp - counts.tp - counts.fp
        return BaselineResult(
            name=baseline.name,
            kind=baseline.kind,
            saving=Interval.from_interval_array(comparison.saving, ratio_index),
            decision=comparison.decision[ratio_index].item(),
            more_actions=extra_positives / model_counts.total,
            more_misses=(model_counts.fn - counts.fn) / model_counts.total,
            counts=counts,
            cost=float(comparison.baseline_cost[ratio_index]),
            cost_wasted=float(comparison.baseline_fp_cost[ratio_index]),
            model_cost=baseline.model_cost,
            cut=_get_cutoff(baseline.cutoffs, ratio_index, baseline.direction),
            is_judged=baseline.is_evaluable,
        )

    def _build_costs_only_result(self, ratio_index: int) -> CostsOnlyResult | None:
        """Describe the cost-only policy, if it is the cheapest reference policy."""
        performance = self._references.cost_only_performance
        if performance is None or not self._references.is_cost_only_cheapest[ratio_index]:
            return None
        return CostsOnlyResult(
            cut=self._references.get_cost_only_cutoff(ratio_index),
            counts=_get_confusion_counts(performance.confusion, ratio_index),
            cost=float(performance.cost[ratio_index]),
            cost_wasted=float(performance.cell_costs.fp[ratio_index]),
        )

    def _build_scenario_result(self, scenario: _Scenario, ratio_index: int) -> ScenarioResult:
        return ScenarioResult(
            verdict=scenario.table.verdict[ratio_index].item(),
            follows=scenario.table.policy[ratio_index].item(),
            cut=self._get_reported_cutoff(scenario.evaluator, scenario.table, ratio_index),
            saving=Interval.from_interval_array(scenario.saving, ratio_index),
            prevalence=scenario.evaluator.sample.cumulative_counts.prevalence,
        )


def _get_confusion_counts(confusion: ConfusionArrays, ratio_index: int) -> ConfusionCounts:
    return ConfusionCounts.from_values(*(counts[ratio_index] for counts in confusion))


def _get_cutoff(risk_cutoffs: FloatArray | None, ratio_index: int, direction: int) -> float | None:
    if risk_cutoffs is None:
        return None
    return to_reported_cutoff(risk_cutoffs[ratio_index], direction)


def _build_scenario(evaluator: ModelEvaluator, table: VerdictTable) -> _Scenario:
    return _Scenario(evaluator, table, _clip_reported_saving(evaluator, table))


def _clip_reported_saving(evaluator: ModelEvaluator, table: VerdictTable) -> IntervalArray:
    """Clip the saving to what is feasible at the observed prevalence, which the report assumes."""
    references = evaluator.raw_comparison.reference_policies
    reference_costs = np.select(
        [table.reference_policy == "all", table.reference_policy == "none"],
        [references.treat_all_cost, references.treat_none_cost],
        references.min_cost,
    )
    max_savings = reference_costs - evaluator.options.model_cost
    return references.clip_to_feasible_saving(table.saving, max_savings)
