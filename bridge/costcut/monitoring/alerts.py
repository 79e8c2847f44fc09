"""The active alerts of a monitored rule. docs/monitoring.md states when each one ends."""

from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple, Self

import numpy as np

from costcut.monitoring.monitoring_data import MonitoringData, PeriodVolume
from costcut.schema.analysis import ModelResult
from costcut.schema.monitoring_records import (
    DECISION_SIDES,
    Alert,
    MonitoringDecision,
    PeriodResult,
)
from costcut.stats.comparison.baseline_comparison import MIN_SWITCH_SAVING_FRACTION

_REFERENCE_PERIOD_COUNT = 8
# An alert ends once this many evaluated periods show that the rule is still the best.
_PERIODS_TO_ACCEPT_OUTCOMES = 8
_PERIODS_TO_ACCEPT_SCORES = 4
_MIN_PERIOD_ROW_COUNT = 20

# A score shift is a Kolmogorov–Smirnov distance that exceeds all three of these limits.
_MIN_SCORE_DISTANCE = 0.15
_KOLMOGOROV_CRITICAL_VALUE = 2.3  # a significance level of about 1 in 20,000
_TYPICAL_DISTANCE_FACTOR = 2

# The last period has only begun if its row count is below both of these limits.
_PARTIAL_PERIOD_FRACTION = 0.25  # of the previous period's row count
_MAX_PARTIAL_PERIOD_ROW_COUNT = 100

# The rate of unscored rows must rise by more than both of these limits.
_MIN_UNSCORED_RATE_INCREASE = 0.1
_UNSCORED_CRITICAL_Z_SCORE = 4


class _ScoreReference(NamedTuple):
    """The score distributions of the periods with which a later period is compared."""

    row_counts: list[int]
    score_shares: list[list[float]]

    @classmethod
    def from_periods(cls, periods: list[PeriodResult]) -> Self:
        return cls([period.n for period in periods], [period.score_shares for period in periods])


class _ScoreShift(NamedTuple):
    """The fractions of the rows at or above the score at which two distributions differ most."""

    current_share: float
    reference_share: float


def detect_alerts(
    result: ModelResult,
    monitoring_data: MonitoringData,
    periods: list[PeriodResult],
    window: PeriodResult | None,
    decision: MonitoringDecision | None,
    min_saving: float | None,
) -> list[Alert]:
    """List the active alerts. `window` pools the periods on which `decision` is based."""
    is_rule_confirmed = _is_rule_confirmed(result, decision)
    stored_result = monitoring_data.stored_result
    if stored_result and stored_result.group != result.group:
        stored_result = None
    volumes = monitoring_data.period_volumes
    alerts = [
        _detect_decision_alert(result, monitoring_data, window, decision),
        _detect_low_saving(window, min_saving),
        _detect_outcome_drift(monitoring_data, is_rule_confirmed=is_rule_confirmed),
        _detect_score_drift(periods, stored_result, is_rule_confirmed=is_rule_confirmed),
        _detect_missing_rows(volumes),
        _detect_overdue_outcomes(volumes, window.last if window else ""),
        _detect_unscored_rows(volumes, stored_result),
    ]
    return [alert for alert in alerts if alert is not None]


def _is_rule_confirmed(result: ModelResult, decision: MonitoringDecision | None) -> bool:
    """Return whether outcomes on both sides of the rule in use show that it is still the best."""
    baseline = result.versus_baseline
    is_best = not baseline or baseline.saving.estimate < MIN_SWITCH_SAVING_FRACTION * baseline.cost
    return is_best and decision in ("keep", None) and not result.at_stated_ratio.doubt


def _detect_decision_alert(
    result: ModelResult,
    monitoring_data: MonitoringData,
    window: PeriodResult | None,
    decision: MonitoringDecision | None,
) -> Alert | None:
    """Alert on a decision to stop or change the rule, or on a significant loss."""
    if window is None or window.saving is None:
        return None
    if decision == "stop":
        return Alert("stop", window.start)
    # A challenger that beats a stated baseline is a finding of the report, and no alert.
    if decision == "change" and monitoring_data.deployed_rule:
        return Alert("change", window.start)
    has_loss = window.saving.high < 0 and result.at_stated_ratio.doubt != "two_readings"
    return Alert("loss", window.start) if decision == "unproven" and has_loss else None


def _detect_low_saving(window: PeriodResult | None, min_saving: float | None) -> Alert | None:
    if window and window.saving and min_saving is not None and window.saving.estimate < min_saving:
        return Alert("min_saving", window.start, window.saving.estimate, min_saving)
    return None


def _detect_outcome_drift(
    monitoring_data: MonitoringData, *, is_rule_confirmed: bool
) -> Alert | None:
    """Alert on the current change point, until enough periods have confirmed the rule."""
    if monitoring_data.change_point is None:
        return None
    is_pending = monitoring_data.decision_log.is_pending[monitoring_data.window_start_index :]
    evaluated_count = len(is_pending) - np.count_nonzero(is_pending)
    if is_rule_confirmed and evaluated_count >= _PERIODS_TO_ACCEPT_OUTCOMES:
        return None
    start_date, change_point = monitoring_data.change_point
    # A period has a pair of rates, one for each side, and possibly a second, cost-weighted pair.
    pair_index, side = divmod(change_point.rate_index, len(DECISION_SIDES))
    return Alert(
        "outcomes",
        start_date,
        now=change_point.observed_rate,
        usual=change_point.expected_rate,
        side=DECISION_SIDES[side],
        by_stakes=pair_index > 0,
    )


def _detect_score_drift(
    periods: list[PeriodResult], stored_result: ModelResult | None, *, is_rule_confirmed: bool
) -> Alert | None:
    """Compare the latest scores with the initial ones or, once accepted, with recent ones."""
    periods = _drop_partial_period(periods)
    evaluated_periods = [
        period for period in periods[:-1] if period.status == "judged" and period.score_shares
    ]
    if stored_result:
        initial_reference = _ScoreReference([stored_result.n], [stored_result.rule.score_shares])
    else:
        initial_count = min(_REFERENCE_PERIOD_COUNT, (len(evaluated_periods) + 1) // 2)
        initial_reference = _ScoreReference.from_periods(evaluated_periods[:initial_count])

    shifted_periods = _take_trailing_run(
        periods, lambda period: _find_score_shift(period, initial_reference) is not None
    )
    if not shifted_periods:
        return None
    latest_period = shifted_periods[-1]
    evaluated_count = sum(period.status == "judged" for period in shifted_periods)
    if not is_rule_confirmed or evaluated_count < _PERIODS_TO_ACCEPT_SCORES:
        shift = _find_score_shift(latest_period, initial_reference)
        assert shift is not None
        return Alert("scores", shifted_periods[0].start, shift.current_share, shift.reference_share)

    # The shift from the initial scores is accepted, so only a further shift is an alert.
    recent_reference = _ScoreReference.from_periods(evaluated_periods[-_REFERENCE_PERIOD_COUNT:])
    previous_reference = _ScoreReference.from_periods([shifted_periods[-2]])
    shift = _find_score_shift(latest_period, recent_reference)
    if shift and _find_score_shift(latest_period, previous_reference):
        return Alert("scores", latest_period.start, shift.current_share, shift.reference_share)
    return None


def _drop_partial_period(periods: list[PeriodResult]) -> list[PeriodResult]:
    """Remove the last period if it has only begun."""
    if len(periods) < 2:
        return periods
    min_row_count = min(periods[-2].n * _PARTIAL_PERIOD_FRACTION, _MAX_PARTIAL_PERIOD_ROW_COUNT)
    return periods[:-1] if periods[-1].n < min_row_count else periods


def _find_score_shift(period: PeriodResult, reference: _ScoreReference) -> _ScoreShift | None:
    """Return the largest difference from `reference`, if it is both significant and material."""
    reference_lengths = {len(shares) for shares in reference.score_shares}
    if not period.score_shares or reference_lengths != {len(period.score_shares)}:
        return None
    reference_shares = np.array(reference.score_shares)
    mean_shares = np.average(reference_shares, axis=0, weights=reference.row_counts)
    reference_distances = np.abs(reference_shares - mean_shares).max(axis=1)
    sampling_scale = (1 / period.n + 1 / sum(reference.row_counts)) ** 0.5
    max_distance = max(
        _MIN_SCORE_DISTANCE,
        _KOLMOGOROV_CRITICAL_VALUE * sampling_scale,
        _TYPICAL_DISTANCE_FACTOR * float(np.median(reference_distances)),
    )
    differences = np.abs(np.array(period.score_shares) - mean_shares)
    index = int(differences.argmax())
    if differences[index] > max_distance:
        return _ScoreShift(period.score_shares[index], float(mean_shares[index]))
    return None


def _detect_missing_rows(volumes: list[PeriodVolume]) -> Alert | None:
    """Alert if rows have been absent for longer than any earlier interval between them."""
    nonempty_indices = [index for index, volume in enumerate(volumes) if volume.row_count]
    if not nonempty_indices:
        return None
    empty_volumes = volumes[nonempty_indices[-1] + 1 :]
    intervals = [later - earlier for earlier, later in pairwise(nonempty_indices)]
    typical_row_count = np.median([volumes[index].row_count for index in nonempty_indices])
    is_unusually_long = len(empty_volumes) > max(intervals, default=1)
    if is_unusually_long and typical_row_count >= _MIN_PERIOD_ROW_COUNT:
        return Alert("no_rows", empty_volumes[0].start)
    return None


def _detect_overdue_outcomes(volumes: list[PeriodVolume], window_end_date: str) -> Alert | None:
    """Alert if consecutive periods after `window_end_date` lack outcomes that are due."""
    due_volumes = [volume for volume in volumes if volume.row_count]
    while due_volumes and not due_volumes[-1].is_overdue:
        due_volumes.pop()
    overdue_volumes = _take_trailing_run(due_volumes, lambda volume: volume.is_overdue)
    if len(overdue_volumes) > 1 and overdue_volumes[0].start > window_end_date:
        return Alert("overdue", overdue_volumes[0].start)
    return None


def _detect_unscored_rows(
    volumes: list[PeriodVolume], stored_result: ModelResult | None
) -> Alert | None:
    """Alert if the rate of rows without a score has risen above its initial value."""
    volumes = [volume for volume in volumes if volume.row_count >= _MIN_PERIOD_ROW_COUNT]
    if stored_result and stored_result.left_out:
        reference_rate = stored_result.left_out.no_value / stored_result.represented_row_count
    else:
        initial_volumes = volumes[: min(_REFERENCE_PERIOD_COUNT, len(volumes) // 2)]
        if not initial_volumes:
            return None
        initial_rates = [_compute_unscored_rate(volume) for volume in initial_volumes]
        reference_rate = float(np.median(initial_rates))

    def is_elevated(volume: PeriodVolume) -> bool:
        standard_error: float = (reference_rate / volume.row_count) ** 0.5
        margin = max(_MIN_UNSCORED_RATE_INCREASE, _UNSCORED_CRITICAL_Z_SCORE * standard_error)
        return _compute_unscored_rate(volume) > reference_rate + margin

    elevated_volumes = _take_trailing_run(volumes, is_elevated)
    if not elevated_volumes:
        return None
    current_rate = _compute_unscored_rate(elevated_volumes[-1])
    return Alert("unscored", elevated_volumes[0].start, current_rate, reference_rate)


def _compute_unscored_rate(volume: PeriodVolume) -> float:
    return volume.unscored_count / volume.row_count


def _take_trailing_run[T](items: Sequence[T], predicate: Callable[[T], bool]) -> list[T]:
    """Return the longest suffix of `items` whose elements all satisfy `predicate`."""
    return list(takewhile(predicate, reversed(items)))[::-1]
