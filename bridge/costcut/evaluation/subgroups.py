"""The performance of the model's rule in each subgroup, and the tests for disparities."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from costcut.dataset.categorical_columns import SubgroupColumn
from costcut.dataset.group_data import GroupData, ModelPredictions
from costcut.evaluation.decisions import apply_rule
from costcut.evaluation.metric_summaries import (
    compute_observed_expected_ratio,
    estimate_proportion_interval,
)
from costcut.schema.common_records import ConfusionCounts, Interval
from costcut.schema.design_records import DisparityFlag, SubgroupResult
from costcut.schema.policy_records import RatioResult
from costcut.stats.arrays import BoolArray, IntArray
from costcut.stats.comparison.baseline_comparison import BaselinePolicy
from costcut.stats.comparison.cost_weighted_sample import compare_decisions
from costcut.stats.comparison.model_evaluator import ModelEvaluator
from costcut.stats.intervals import Z_CRITICAL
from costcut.stats.metrics.proportions import estimate_proportion
from costcut.stats.policies.decision_rule import DecisionRule
from costcut.stats.samples.scored_sample import ScoredSample

# For each kind of disparity, over all levels, by the Bonferroni correction.
_FAMILY_WISE_ERROR_RATE = 0.02
_MIN_MATERIAL_DIFFERENCE = 0.05  # in sensitivity or specificity
_MIN_EVENT_COUNT = 20
# A level's risk is overestimated if its observed-to-expected ratio is significantly below this
# fraction of the pooled ratio.
_OVERESTIMATION_FRACTION = 0.8


class SubgroupPartition(NamedTuple):
    """The levels of one subgroup column, and the labeled rows weighted for that column."""

    levels: SubgroupColumn
    sample: ScoredSample
    strata: IntArray | None
    """The strata of the censoring weights in `sample`; None without censoring."""
    has_no_follow_up: BoolArray
    """Whether each level has no row that was followed to the horizon."""


def iter_subgroup_partitions(
    group_data: GroupData, predictions: ModelPredictions
) -> Iterator[SubgroupPartition]:
    """Yield each subgroup column, with any censoring weights re-estimated within its levels."""
    for column in group_data.subgroups:
        sample, strata, has_no_follow_up = predictions.reweight_within_strata(
            column.codes, len(column.labels)
        )
        yield SubgroupPartition(column, sample, strata, has_no_follow_up)


def evaluate_subgroups(
    group_data: GroupData,
    predictions: ModelPredictions,
    evaluator: ModelEvaluator,
    stated_result: RatioResult,
    baseline: BaselinePolicy | None,
) -> tuple[list[SubgroupResult], SubgroupResult | None]:
    """Return the result of each level, and the pooled result.

    Savings are over `baseline` or, without one, over the reference policy of the whole sample.
    """
    if not group_data.subgroups:
        return [], None
    level_count = sum(len(np.unique(column.codes)) for column in group_data.subgroups)
    subgroup_evaluator = _SubgroupEvaluator(
        predictions, evaluator, stated_result, baseline, _FAMILY_WISE_ERROR_RATE / level_count
    )
    level_results = [
        result
        for partition in iter_subgroup_partitions(group_data, predictions)
        for result in subgroup_evaluator.iter_level_results(partition)
    ]
    return level_results, subgroup_evaluator.pooled_result


class _SubgroupEvaluator:
    """The comparison of the model's rule with one reference policy, on subsets of the rows."""

    def __init__(
        self,
        predictions: ModelPredictions,
        evaluator: ModelEvaluator,
        stated_result: RatioResult,
        baseline: BaselinePolicy | None,
        significance_level: float,
    ) -> None:
        sample = predictions.sample
        self._stated_result = stated_result
        self._significance_level = significance_level
        self._overall_saving = (stated_result.versus_baseline or stated_result).saving
        self._decisions = apply_rule(evaluator.model_rule, sample)
        self._probabilities = evaluator.raw_calibrator.predict_probabilities(sample.scores)

        self._extra_model_cost = predictions.options.model_cost
        if baseline is None:
            cutoff = stated_result.by_costs.cut if stated_result.by_costs else None
            reference_rule = DecisionRule(stated_result.rival, cutoff=cutoff)
            self._reference_decisions = apply_rule(reference_rule, sample)
        else:
            stated_index = evaluator.ratio_grid.stated_index
            self._reference_decisions = baseline.first_positive_indices <= stated_index
            self._extra_model_cost -= baseline.model_cost

        pooled_result = self._evaluate_rows(
            sample, np.ones(len(sample), np.bool_), predictions.evaluation_sample.row_count
        )
        self.pooled_result = replace(pooled_result, saving=self._overall_saving)

    def iter_level_results(self, partition: SubgroupPartition) -> Iterator[SubgroupResult]:
        """Yield the result of each level of `partition` that has any rows."""
        column = partition.levels
        sample = partition.sample
        for code in np.unique(column.codes).tolist():
            # The codes of any censored rows follow those of the labeled rows.
            is_in_level = column.codes == code
            labeled_mask = is_in_level[: len(sample)]
            result = self._evaluate_rows(sample, labeled_mask, sample.count_rows(is_in_level))
            flag: DisparityFlag = "too_few"
            if not (self._stated_result.doubt or partition.has_no_follow_up[code]):
                flag = self._classify_disparity(result, sample, labeled_mask)
            yield replace(result, column=column.column, level=column.labels[code], standing=flag)

    def _evaluate_rows(
        self, sample: ScoredSample, row_mask: BoolArray, row_count: int
    ) -> SubgroupResult:
        """Evaluate the rows in `row_mask`. `row_count` also includes their censored rows."""
        row_indices = np.flatnonzero(row_mask)
        subset = sample.take_rows(row_indices)
        decisions = self._decisions[row_indices]
        weights = subset.combined_weights
        labels = subset.labels
        counts = ConfusionCounts.from_values(
            weights[decisions & labels].sum(),
            weights[decisions & ~labels].sum(),
            weights[~decisions & labels].sum(),
            weights[~decisions & ~labels].sum(),
        )
        expected_rate = None
        saving = None
        if len(row_indices):
            expected_rate = float(np.average(self._probabilities[row_indices], weights=weights))
            saving = self._estimate_saving(
                subset, decisions, self._reference_decisions[row_indices]
            )
        observed_rate = estimate_proportion_interval(labels, subset)
        return SubgroupResult(
            column="",
            level="all",
            n=row_count,
            events=subset.event_count,
            counts=counts,
            acted=estimate_proportion_interval(decisions, subset),
            found=estimate_proportion_interval(decisions, subset, labels),
            observed=observed_rate,
            expected=expected_rate,
            observed_to_expected=compute_observed_expected_ratio(observed_rate, expected_rate),
            saving=saving,
        )

    def _estimate_saving(
        self, subset: ScoredSample, decisions: BoolArray, reference_decisions: BoolArray
    ) -> Interval:
        if np.array_equal(decisions, reference_decisions):
            # The saving does not depend on the outcomes, so it has no sampling error.
            return Interval(0.0, 0.0, 0.0).shift_by(-self._extra_model_cost)
        saving = compare_decisions(decisions, reference_decisions, subset).interval
        return Interval.from_interval_array(saving.subtract_constant(self._extra_model_cost))

    def _classify_disparity(
        self, result: SubgroupResult, sample: ScoredSample, row_mask: BoolArray
    ) -> DisparityFlag:
        """Return the most important way in which the rule is significantly worse in a level."""
        has_loss = self._has_significant_loss(result.saving)
        # With a baseline, the harm that a switch would cause takes priority.
        if has_loss and self._stated_result.versus_baseline:
            return "costs_more"
        if self._is_risk_overestimated(result) and self._has_lower_rate(
            ~self._decisions, ~sample.labels, sample, row_mask
        ):
            return "wasted_more"
        if self._has_lower_rate(self._decisions, sample.labels, sample, row_mask):
            return "found_less"
        if has_loss:
            return "costs_more"
        return "too_few" if result.events < _MIN_EVENT_COUNT else "not_worse"

    def _has_significant_loss(self, saving: Interval | None) -> bool:
        """Test whether a level's `saving` is negative, although the overall saving is positive."""
        if saving is None:
            return False
        if not (self._overall_saving.estimate > 0 and saving.estimate < saving.high < 0):
            return False
        z_score = Z_CRITICAL * saving.estimate / (saving.high - saving.estimate)
        return bool(scipy.special.ndtr(z_score) < self._significance_level)

    def _is_risk_overestimated(self, result: SubgroupResult) -> bool:
        ratio = result.observed_to_expected
        pooled_ratio = self.pooled_result.observed_to_expected
        if ratio is None or pooled_ratio is None:
            return False
        return ratio.high < _OVERESTIMATION_FRACTION * pooled_ratio.estimate

    def _has_lower_rate(
        self,
        is_correct: BoolArray,
        class_mask: BoolArray,
        sample: ScoredSample,
        row_mask: BoolArray,
    ) -> bool:
        """Test whether one class's accuracy is materially lower in `row_mask` than elsewhere."""
        level_rate = estimate_proportion(is_correct, class_mask & row_mask, sample)
        other_rate = estimate_proportion(is_correct, class_mask & ~row_mask, sample)
        return (
            level_rate.estimate < other_rate.estimate - _MIN_MATERIAL_DIFFERENCE
            and level_rate.compute_fisher_p_value(other_rate) < self._significance_level
        )
