"""The cross-check of one group's results against the R reference."""

import math
from dataclasses import dataclass, replace

from costcut.crosscheck.formula_comparisons import (
    build_formula_comparisons,
    run_formula_comparisons,
)
from costcut.crosscheck.group_inputs import build_group_inputs
from costcut.crosscheck.period_comparisons import (
    build_period_inputs,
    iter_period_comparisons,
)
from costcut.crosscheck.result_comparisons import build_result_comparisons
from costcut.crosscheck.tolerances import LOGISTIC_FIT_GROUP, R_ONLY_GROUP
from costcut.crosscheck.value_comparison import ValueComparison
from costcut.dataset.group_data import GroupData
from costcut.evaluation.prepared_data import PreparedData
from costcut.formula.formula_model import FormulaModel
from costcut.monitoring.monitoring_data import MonitoringData
from costcut.rbridge.process import RProcess
from costcut.schema.analysis import Analysis, ModelResult
from costcut.schema.evaluation_records import PairedModelComparison

type _RValues = dict[str, float]


@dataclass(frozen=True)
class GroupCrossCheck:
    """One group's results, with the data from which R recomputes them."""

    prepared_data: PreparedData
    group_data: GroupData
    results: list[ModelResult]
    paired_comparisons: dict[str, PairedModelComparison]

    def build_comparisons(self) -> list[list[ValueComparison]]:
        """Return Python's side of each result's comparisons, without calling R."""
        comparisons_by_result = []
        for result in self.results:
            comparisons = self._build_result_comparisons(result)
            if monitoring := self._get_monitoring_data(result):
                comparisons += iter_period_comparisons(monitoring, result)
            if result.rule.formula:
                comparisons += build_formula_comparisons(self._get_formula_model(result))
            comparisons_by_result.append(comparisons)
        return comparisons_by_result

    def run_comparisons(self, r_process: RProcess) -> list[list[ValueComparison]]:
        """Recompute the results in R, and return each result's comparisons."""
        inputs = build_group_inputs(
            self.group_data,
            self.results,
            list(self.paired_comparisons),
            self.prepared_data.settings.cost,
            self.prepared_data.monitoring_data.get(self.group_data.group, {}),
        )
        replies: list[_RValues] = r_process.call_function("compute_group_reference", **inputs)
        comparisons_by_result = []
        for result, r_values in zip(self.results, replies, strict=True):
            comparisons = [
                _attach_r_value(comparison, r_values)
                for comparison in self._build_result_comparisons(result)
            ]
            comparisons += self._find_r_only_values(comparisons, r_values)
            comparisons += self._run_period_comparisons(result, r_process)
            if result.rule.formula:
                comparisons += run_formula_comparisons(self._get_formula_model(result), r_process)
            comparisons_by_result.append(comparisons)
        return comparisons_by_result

    def _get_formula_model(self, result: ModelResult) -> FormulaModel:
        return self.group_data.fitted_models[result.model]

    def _get_monitoring_data(self, result: ModelResult) -> MonitoringData | None:
        return self.prepared_data.get_monitoring_data(result.group, result.model)

    def _build_result_comparisons(self, result: ModelResult) -> list[ValueComparison]:
        return build_result_comparisons(
            result,
            self.group_data.predictions[result.model],
            self.paired_comparisons.get(result.model),
        )

    def _run_period_comparisons(
        self, result: ModelResult, r_process: RProcess
    ) -> list[ValueComparison]:
        monitoring = self._get_monitoring_data(result)
        if monitoring is None:
            return []
        inputs = build_period_inputs(monitoring, result)
        r_values = r_process.call_function("compute_period_reference", **inputs) or {}
        return [
            _attach_r_value(comparison, r_values)
            for comparison in iter_period_comparisons(monitoring, result)
        ]

    def _find_r_only_values(
        self, comparisons: list[ValueComparison], r_values: _RValues
    ) -> list[ValueComparison]:
        """Return a mismatch for each value that is defined in R but not in Python."""
        compared_keys = {comparison.r_key or comparison.quantity for comparison in comparisons}
        # A user's criterion may replace the built-in threshold method of the same name.
        predictions = next(iter(self.group_data.predictions.values()))
        criteria = predictions.options.threshold_options.criteria
        exempt_prefixes = tuple(f"rules.{name}." for name in criteria)
        return [
            ValueComparison(key, R_ONLY_GROUP, math.nan, 0, r_value=value)
            for key, value in r_values.items()
            if key not in compared_keys
            and not math.isnan(value)
            and not key.startswith(exempt_prefixes)
        ]


def _attach_r_value(comparison: ValueComparison, r_values: _RValues) -> ValueComparison:
    """Fill in R's value. R returns NaN for a logistic fit that did not converge."""
    key = comparison.r_key or comparison.quantity
    value = r_values.get(key, math.nan)
    is_fit = comparison.tolerance_group == LOGISTIC_FIT_GROUP
    has_failed = is_fit and key in r_values and math.isnan(value)
    return replace(comparison, r_value=value, has_converged=not has_failed)


def build_group_cross_checks(
    prepared_data: PreparedData, analysis: Analysis
) -> list[GroupCrossCheck]:
    """Return a cross-check for each evaluable group, in the order of `analysis.results`."""
    paired_comparisons_by_group = {
        comparison.group: {paired.model: paired for paired in comparison.rivals}
        for comparison in analysis.comparisons
    }
    results = {(result.group, result.model): result for result in analysis.results}
    return [
        GroupCrossCheck(
            prepared_data,
            group_data,
            [results[group_data.group, model_name] for model_name in group_data.predictions],
            paired_comparisons_by_group.get(group_data.group, {}),
        )
        for group_data in prepared_data.groups.evaluable
    ]
