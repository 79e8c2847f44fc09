"""The choice of strata and score bins for aggregation, from a sample of the rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from costcut.base.errors import quote_text
from costcut.config.cost_settings import CostSettings
from costcut.dataset.audit_columns import DECISION_LOG_COLUMNS
from costcut.dataset.dataset_settings import DatasetSettings, drop_none
from costcut.dataset.period_calendar import PeriodCalendar
from costcut.dataset.streaming.aggregation import (
    AGGREGATION_LIMIT_MESSAGE,
    MAX_AGGREGATED_ROWS,
    BatchAggregator,
    BinnedScoreColumn,
    DateColumnSpec,
    Stratifier,
)
from costcut.dataset.streaming.binning import ScoreBinner, compute_bin_edges
from costcut.dataset.streaming.eligibility import StreamingUnsupportedError
from costcut.inference.deployed_result import DeployedResult
from costcut.inference.rule_selection import SelectedRule
from costcut.io.categorical import encode_distinct_values
from costcut.io.column_names import normalize_name
from costcut.io.dates import read_dates
from costcut.io.number_parsing import parse_numbers
from costcut.io.table import Table
from costcut.stats.arrays import compute_threshold
from costcut.stats.comparison.cost_ratio_grid import build_cost_ratio_grid
from costcut.validation import registry
from costcut.validation.detector import run_detectors
from costcut.validation.stacked_models import TUNING_CONFIG_COLUMN

RESERVED_COLUMNS = (TUNING_CONFIG_COLUMN, *DECISION_LOG_COLUMNS)
"""Columns that affect the analysis whenever they are present."""

_MIN_BIN_COUNT = 700
_MAX_BIN_COUNT = 1 << 15
# The number of aggregated rows to aim for.
_TARGET_ROWS_PER_GROUP = 1 << 19
_MAX_TARGET_ROW_COUNT = 1 << 21
# One for each class.
_MIN_STRATUM_COUNT = 2


@dataclass(frozen=True)
class AggregationPlanner:
    """Chooses strata that keep every label in use, and bins with an edge at every cutoff."""

    first_batch: Table
    settings: DatasetSettings
    deployed: DeployedResult | None

    def build_aggregator(self, sample: Table) -> BatchAggregator:
        """Return an aggregator with as many bins as the number of strata allows."""
        stratifier = self.build_stratifier(sample)
        stratum_indices, _ = stratifier.assign_strata(sample, stratifier.read_days(sample))
        stratum_count = max(len(np.unique(stratum_indices)), _MIN_STRATUM_COUNT)
        group_column = self.settings.design.by
        group_count = len(encode_distinct_values(sample, group_column)[1]) if group_column else 1
        target_row_count = min(_TARGET_ROWS_PER_GROUP * group_count, _MAX_TARGET_ROW_COUNT)
        model_names = self.settings.prediction_columns
        bins_per_model = (target_row_count / stratum_count) ** (1 / len(model_names))
        bin_count = int(np.clip(bins_per_model, _MIN_BIN_COUNT, _MAX_BIN_COUNT))
        score_columns = [self._bin_scores(sample, name, bin_count) for name in model_names]
        aggregator = BatchAggregator(stratifier, score_columns)
        if stratum_count * math.prod(aggregator.shape) > MAX_AGGREGATED_ROWS:
            raise StreamingUnsupportedError(AGGREGATION_LIMIT_MESSAGE)
        return aggregator

    def build_stratifier(self, sample: Table) -> Stratifier:
        """Return the stratifier over all columns of the analysis, except the scores."""
        design = self.settings.design
        label_columns = self._list_label_columns(sample)
        band_edges = {
            name: edges
            for name, edges in design.subgroup
            if self.get_file_spelling(name) not in label_columns
        }
        stratifier = Stratifier(
            label_columns, band_edges, design.weight, self._infer_date_column(sample)
        )
        used_columns = (*stratifier.column_names, *self.settings.prediction_columns)
        used_names = [normalize_name(name) for name in used_columns]
        for name in used_names:
            if used_names.count(name) > 1:
                raise StreamingUnsupportedError(
                    f"the column {quote_text(name)} has two roles. Use a copy of it for one"
                )
        return stratifier

    def get_file_spelling(self, name: str) -> str:
        """Return the name of a column as the file spells it."""
        return self.first_batch.column_names[self.first_batch.get_column_index(name)]

    def _list_label_columns(self, sample: Table) -> tuple[str, ...]:
        settings = self.settings
        named_columns = drop_none(
            settings.input.outcome,
            settings.design.by,
            settings.baseline_column_name,
            *(name for name, edges in settings.design.subgroup if not edges),
        )
        names = [self.get_file_spelling(name) for name in named_columns]
        names += filter(sample.has_column, RESERVED_COLUMNS)
        if split := run_detectors(registry.SPLIT_COLUMN, sample):
            names.append(split.split_column)
        return tuple(dict.fromkeys(names))

    def _infer_date_column(self, sample: Table) -> DateColumnSpec | None:
        monitoring = self.settings.monitoring
        if not monitoring.date:
            return None
        dates = read_dates(sample, monitoring.date, monitoring.date_order)
        calendar = PeriodCalendar.from_dates(dates, monitoring)
        return DateColumnSpec(monitoring.date, dates.date_order, calendar.unit)

    def _bin_scores(self, sample: Table, name: str, bin_count: int) -> BinnedScoreColumn:
        is_probability = name in self.settings.input.prob
        direction = self.settings.input.get_direction(name)
        risks = parse_numbers(sample, name).values * direction
        # Adding 0.0 turns -0.0 into 0.0.
        cutoffs = [
            cutoff * direction + 0.0 for cutoff in self._iter_cutoffs(name) if math.isfinite(cutoff)
        ]
        edges = compute_bin_edges(risks, bin_count, cutoffs, is_probability=is_probability)
        return BinnedScoreColumn(name, direction, ScoreBinner(edges, risks))

    def _iter_cutoffs(self, name: str) -> Iterator[float]:
        """Yield the cutoffs on model `name` at which the counts must be exact."""
        input_settings = self.settings.input
        if input_settings.current_cut is not None:
            yield input_settings.current_cut
        if name in input_settings.prob:
            yield 0.5
            yield from _iter_cost_thresholds(self.settings.cost)
        if self.deployed is None:
            return
        for selected in self.deployed.selected_rules.values():
            if selected.result.model == name:
                yield from selected.result.rule.score_quantiles
                yield _compute_deployed_cutoff(selected)


def _iter_cost_thresholds(cost: CostSettings) -> Iterator[float]:
    """Yield the thresholds of the overall cost-ratio grid, and of each group's."""
    for ratio in (None, *dict(cost.cost_ratio).values()):
        cost_fp, cost_fn = cost.resolve_costs(ratio) or (1.0, 1.0)
        yield from build_cost_ratio_grid(cost_fp, cost_fn, cost.cost_ratio_range or ()).thresholds


def _compute_deployed_cutoff(selected: SelectedRule) -> float:
    """Return the rule's cutoff, or else the score that its calibrator maps to its threshold."""
    rule = selected.rule
    if rule.cutoff is not None:
        return rule.cutoff
    stored = selected.result.rule
    threshold = compute_threshold(float(str(stored.cost_fp)), float(str(stored.cost_fn)))
    risk_cutoff = rule.with_direction(rule.direction).calibrator.compute_cutoff(threshold)
    return float(risk_cutoff * rule.direction)
