"""The change-point test of one model, over a job's earlier periods and those of the new log."""

from typing import NamedTuple

import numpy as np

from costcut.monitoring.decision_log import DecisionLog
from costcut.monitoring.timeline import GroupTimeline
from costcut.schema.analysis import ModelResult
from costcut.schema.monitoring_records import PeriodResult
from costcut.stats.change_points import ChangePoint, ChangePointDetector, PeriodEventRate

# A fitted curve does not match each side's rate exactly, so a stored result counts for no more.
_MAX_PRIOR_ROW_COUNT = 300
# Daily periods are tested more often, so each test needs stronger evidence.
_DAILY_TEST_MULTIPLIER = 4


class DriftResult(NamedTuple):
    """The outcome of the change-point test."""

    change_point: tuple[str, ChangePoint] | None
    """The current change point, after the start date of its first period."""
    segment_start_index: int
    """The index in the new log of the first period since the last change."""


def detect_drift(
    timeline: GroupTimeline,
    decision_log: DecisionLog,
    period_rates: list[list[PeriodEventRate]],
    previous_periods: list[PeriodResult],
    stored_result: ModelResult | None,
    *,
    is_first_period_replaced: bool,
) -> DriftResult:
    """Test the stored result's rates, `previous_periods` and `period_rates` as one series."""
    accepted_date = _get_accepted_date(timeline, stored_result)
    log_starts = decision_log.period_starts.astype(str)
    accepted_index = int(np.searchsorted(log_starts, accepted_date, "right")) - 1
    first_index = max(accepted_index, int(is_first_period_replaced))

    prior_rates = _build_prior_rates(timeline, stored_result)
    # A first run's own period has no score shares, and its rows are those of the prior.
    earlier_periods = [
        period
        for period in previous_periods
        if period.rates
        and period.last >= accepted_date
        and (period.score_shares or not prior_rates)
    ]
    earlier_rates = [*prior_rates, *(period.rates for period in earlier_periods)]
    start_dates = [""] * len(prior_rates)
    start_dates += [period.start for period in earlier_periods]
    start_dates += log_starts[first_index:].tolist()

    detector = ChangePointDetector(
        [*earlier_rates, *period_rates[first_index:]], _count_tests(timeline)
    )
    change_point = detector.current_change_point
    return DriftResult(
        change_point and (start_dates[change_point.period_index], change_point),
        first_index + max(detector.segment_starts[-1] - len(earlier_rates), 0),
    )


def _get_accepted_date(timeline: GroupTimeline, stored_result: ModelResult | None) -> str:
    """Return the start of the deployed result's own window: it allowed for any earlier change."""
    if stored_result is None or not timeline.context.monitoring_settings.deployed:
        return ""
    monitoring = stored_result.monitoring
    return monitoring.judged.first if monitoring and monitoring.period and monitoring.judged else ""


def _count_tests(timeline: GroupTimeline) -> int:
    """Return the multiplicity that the test's significance level is corrected for."""
    groups = timeline.context.dataset.groups
    group_count = len(groups.levels) if groups else 1
    is_daily = timeline.calendar and timeline.calendar.unit == "day"
    return group_count * (_DAILY_TEST_MULTIPLIER if is_daily else 1)


def _build_prior_rates(
    timeline: GroupTimeline, stored_result: ModelResult | None
) -> list[list[PeriodEventRate]]:
    """Return the stored result's event rate on each side of its rule, as one earlier period."""
    if stored_result is None or stored_result.group != timeline.rows.group:
        return []
    stated = stored_result.at_stated_ratio
    if stated.doubt not in (None, "one_side"):
        return []
    # A job's dated log still holds the rows of its first run.
    if timeline.calendar and not timeline.context.monitoring_settings.deployed:
        return []
    counts = stated.counts
    independent_count = stored_result.clusters or stored_result.n
    rates = []
    for event_count, non_event_count in ((counts.fn, counts.tn), (counts.tp, counts.fp)):
        side_count = event_count + non_event_count
        size = min(side_count / counts.total * independent_count, _MAX_PRIOR_ROW_COUNT)
        event_rate = event_count / (side_count or 1)
        rates.append(PeriodEventRate(size, event_rate, event_rate))
    return [rates]
