"""The check of streaming aggregation against R's counts of a sample of the source rows."""

from typing import NamedTuple

import numpy as np

from costcut.crosscheck.tolerances import AGGREGATION_GROUP, ROUNDING_TOLERANCE
from costcut.crosscheck.value_comparison import ValueComparison
from costcut.dataset.streaming.aggregated_table import AggregatedTable
from costcut.io.categorical import read_categorical
from costcut.io.label_normalization import normalize_boolean_label
from costcut.io.number_parsing import parse_numbers
from costcut.io.table import Table
from costcut.rbridge.process import RProcess
from costcut.schema.analysis import ModelResult
from costcut.stats.arrays import BoolArray, FloatArray, is_at_or_above


class _ScoredColumns(NamedTuple):
    """One model's columns of a table. Higher scores mean higher risk."""

    scores: FloatArray
    labels: BoolArray
    weights: FloatArray | None


class AggregationCrossCheck:
    """A check that the aggregated sample gives R's counts at every cutoff of a model's results."""

    def __init__(self, table: AggregatedTable, results: list[ModelResult], event: str) -> None:
        self._table = table
        self._event = event
        self._model_name = results[0].model
        self._direction = results[0].rule.model_rule.direction
        cutoffs = {row.cut for result in results for row in result.by_ratio}
        for result in results:
            if result.rule.kind == "prob":
                cutoffs.update(row.threshold for row in result.by_ratio)
        oriented_cutoffs = [cutoff * self._direction for cutoff in cutoffs if cutoff is not None]
        self._cutoffs = np.sort([*oriented_cutoffs, -np.inf])

    def run_comparisons(self, r_process: RProcess | None) -> list[ValueComparison]:
        """Compare each class's total at each cutoff. Without `r_process`, R's values are NaN."""
        r_values = {} if r_process is None else self._count_in_r(r_process)
        aggregated_sample = self._table.aggregated_sample
        scores, labels, weights = self._read_columns(aggregated_sample)
        frequencies = np.asarray(aggregated_sample.frequencies)
        row_totals = np.nan_to_num(frequencies * (1.0 if weights is None else weights))
        total_weight = float(row_totals.sum())
        return [
            ValueComparison(
                f"recount.{class_name}.{number}",
                AGGREGATION_GROUP,
                float(row_totals[class_mask & is_at_or_above(scores, cutoff)].sum()),
                relative_tolerance=0 if weights is None else ROUNDING_TOLERANCE,
                min_scale=total_weight,
                r_value=r_values.get(f"{class_name}.{number}", np.nan),
            )
            for class_name, class_mask in (("events", labels), ("others", ~labels))
            for number, cutoff in enumerate(self._cutoffs, start=1)
        ]

    def _count_in_r(self, r_process: RProcess) -> dict[str, float]:
        """Return R's counts of the sampled rows before aggregation."""
        scores, labels, weights = self._read_columns(self._table.sampled_rows)
        r_values: dict[str, float] = r_process.call_function(
            "compute_aggregation_reference",
            scores=scores,
            labels=labels,
            weights=weights,
            cutoffs=self._cutoffs,
            score_byte_count=scores.itemsize,
        )
        return r_values

    def _read_columns(self, table: Table) -> _ScoredColumns:
        settings = self._table.settings
        outcome = read_categorical(table, str(settings.input.outcome), normalize_boolean_label)
        weight_column = settings.design.weight
        weights = parse_numbers(table, weight_column).values if weight_column else None
        scores = parse_numbers(table, self._model_name).values * self._direction
        return _ScoredColumns(scores, outcome.codes == outcome.find_code(self._event), weights)
