"""Comparisons of each monitoring period's confusion counts and saving with R's."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import NamedTuple

from costcut.crosscheck.sample_inputs import RInputs, build_sample_inputs
from costcut.crosscheck.tolerances import (
    INTERVAL_GROUP,
    PERIOD_GROUP,
    QUANTILE_TOLERANCE,
    ROUNDING_TOLERANCE,
)
from costcut.crosscheck.value_comparison import ValueComparison
from costcut.monitoring.monitoring_data import MonitoringData
from costcut.monitoring.period_results import (
    get_costs_only_cutoff,
    get_window_indices,
    resolve_decision_log,
)
from costcut.schema.analysis import ModelResult
from costcut.schema.monitoring_records import PeriodResult


class _CheckedPeriod(NamedTuple):
    """A period, or the monitoring window, with the periods of the decision log that it covers."""

    name: str
    log_indices: list[int]
    result: PeriodResult


def _list_checked_periods(monitoring: MonitoringData, result: ModelResult) -> list[_CheckedPeriod]:
    """Return this run's periods and its monitoring window, except any that have no saving."""
    assert result.monitoring is not None
    previous_count = len(monitoring.previous_periods)
    first_log_index = 1 if monitoring.is_first_period_replaced else 0
    periods = [
        _CheckedPeriod(f"periods.{previous_count + index + 1}", [first_log_index + index], period)
        for index, period in enumerate(result.periods[previous_count:])
    ]
    if window := result.monitoring.judged:
        periods.append(_CheckedPeriod("monitoring.judged", get_window_indices(monitoring), window))
    return [period for period in periods if period.result.saving]


def iter_period_comparisons(
    monitoring: MonitoringData, result: ModelResult
) -> Iterator[ValueComparison]:
    """Yield Python's side of the comparisons of each period."""
    cost_scale = max(result.at_stated_ratio.cost_all, result.at_stated_ratio.cost_none)
    for name, _, period in _list_checked_periods(monitoring, result):
        assert period.counts is not None and period.saving is not None
        for key, count in asdict(period.counts).items():
            yield ValueComparison(
                f"{name}.counts.{key}", PERIOD_GROUP, count, ROUNDING_TOLERANCE, period.counts.total
            )
        for key, value in asdict(period.saving).items():
            yield ValueComparison(
                f"{name}.saving.{key}", INTERVAL_GROUP, value, QUANTILE_TOLERANCE, cost_scale
            )


def build_period_inputs(monitoring: MonitoringData, result: ModelResult) -> RInputs:
    """Return the arguments of R's compute_period_reference."""
    decision_log = resolve_decision_log(monitoring, result)
    periods = {}
    for name, log_indices, _ in _list_checked_periods(monitoring, result):
        period = decision_log.build_period_sample(log_indices, get_costs_only_cutoff(result))
        periods[name] = {
            # R cannot infer per-row costs from the length of the costs if there is only one row.
            "sample": {
                **build_sample_inputs(period.sample),
                "has_row_costs": period.sample.has_row_costs,
            },
            "decisions": period.decisions,
            "reference_decisions": period.reference_decisions,
            "coverage": period.total_coverage,
        }
    return {"periods": periods, "model_cost": monitoring.model_cost}
