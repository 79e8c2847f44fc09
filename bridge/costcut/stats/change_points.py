"""Sequential detection of changes in calibration, by a binomial likelihood-ratio test.

After each period, every split of the periods since the last change point is tested for a shift in
the log odds ratio of observed to expected events. docs/methods.md states the test.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy import scipy

from costcut.stats.arrays import FloatArray
lazy from costcut.stats.calibration.logistic import expit, logit

# The shift in logits that the null hypothesis allows. It changes the cost by only about 1%.
_LOGIT_TOLERANCE = 0.2
# The deviance that marks a change point, set for a year of weekly tests.
_DETECTION_DEVIANCE = 12.0
# The deviance against the first segment below which a change has reverted.
_PERSISTENCE_DEVIANCE = 2.0
_MAX_LOOKBACK_PERIODS = 120
_RATES_PER_PAIR = 2
_EPSILON = 1e-9
_MIN_FITTED_COUNT = 1e-300


@dataclass(frozen=True)
class PeriodEventRate:
    """The observed and expected event rates of one period, among rows with the same decision."""

    size: float
    """The effective sample size."""
    observed: float
    expected: float


class ChangePoint(NamedTuple):
    """A change in calibration, and the event rate that shows it most."""

    period_index: int
    """The first period after the change."""
    rate_index: int
    """The index, within a period's rates, of the rate with the largest deviance."""
    observed_rate: float
    expected_rate: float
    """The rate that the calibration before the change would give."""


class ChangePointDetector:
    """A partition of the periods into segments of constant calibration.

    `periods` is in chronological order. Each has a pair of rates, for the predicted negatives and
    the predicted positives, and optionally a second, cost-weighted pair. `tests_per_week` raises
    the critical deviance to correct for multiple testing.
    """

    segment_starts: list[int]
    """The index of the first period of each segment."""

    def __init__(self, periods: list[list[PeriodEventRate]], tests_per_week: float = 1) -> None:
        self._cumulative_counts = _accumulate_counts(periods)
        rate_count = self._cumulative_counts.shape[1]
        test_count = tests_per_week * rate_count / _RATES_PER_PAIR
        critical_deviance = _DETECTION_DEVIANCE + 2 * np.log(max(test_count, 1))
        self.segment_starts = [0]
        for stop in range(2, len(periods) + 1):
            split = self._find_split(self.segment_starts[-1], stop, critical_deviance)
            if split is not None:
                self.segment_starts.append(split)

    def _find_split(self, start: int, stop: int, critical_deviance: float) -> int | None:
        """Return the most likely change point in periods [`start`, `stop`), if significant."""
        splits = np.arange(max(start + 1, stop - _MAX_LOOKBACK_PERIODS), stop)
        before = self._cumulative_counts[splits] - self._cumulative_counts[start]
        after = self._cumulative_counts[stop] - self._cumulative_counts[splits]
        rate_deviances = _compute_deviance(before, after)
        pair_deviances = rate_deviances[:, 0::2] + rate_deviances[:, 1::2]
        split_deviances = pair_deviances.max(axis=-1)
        if len(splits) and split_deviances.max() > critical_deviance:
            return int(splits[split_deviances.argmax()])
        return None

    @property
    def current_change_point(self) -> ChangePoint | None:
        """The start of the last segment, if its calibration differs from that of the first."""
        if len(self.segment_starts) < 2:
            return None
        last_start = self.segment_starts[-1]
        first_counts = self._cumulative_counts[self.segment_starts[1]]
        last_counts = self._cumulative_counts[-1] - self._cumulative_counts[last_start]
        deviances = _compute_deviance(first_counts, last_counts)
        if deviances.sum() < _PERSISTENCE_DEVIANCE:
            return None
        rate_index = int(deviances.argmax())
        first_observed, first_expected = _convert_to_rates(first_counts[rate_index])
        last_observed, last_expected = _convert_to_rates(last_counts[rate_index])
        offset = _compute_clipped_logit(first_observed) - _compute_clipped_logit(first_expected)
        expected_rate = expit(offset + _compute_clipped_logit(last_expected))
        return ChangePoint(last_start, rate_index, float(last_observed), float(expected_rate))


def _accumulate_counts(periods: list[list[PeriodEventRate]]) -> FloatArray:
    """Return cumulative (size, observed events, expected events), starting from zeros.

    The shape is (period count + 1, rate count, 3). A rate that a period lacks adds nothing.
    """
    rate_count = max(map(len, periods), default=_RATES_PER_PAIR)
    counts = np.zeros((len(periods) + 1, rate_count, 3))
    for period_number, rates in enumerate(periods, start=1):
        for rate_index, rate in enumerate(rates):
            observed_events = rate.size * rate.observed
            expected_events = rate.size * rate.expected
            counts[period_number, rate_index] = (rate.size, observed_events, expected_events)
    return np.cumsum(counts, axis=0)


def _convert_to_rates(counts: FloatArray) -> FloatArray:
    """Convert (size, observed events, expected events) to (observed rate, expected rate)."""
    rates: FloatArray = counts[1:] / counts[0]
    return rates


def _compute_clipped_logit(rates: FloatArray) -> FloatArray:
    return logit(np.clip(rates, _EPSILON, 1 - _EPSILON))


def _compute_deviance(before: FloatArray, after: FloatArray) -> FloatArray:
    """Return each rate's deviance against the nearest odds ratio within `_LOGIT_TOLERANCE`.

    The last axis of `before` and `after` is (size, observed events, expected events).
    """
    size_before, events_before, expected_before = np.moveaxis(before, -1, 0)
    size_after, events_after, expected_after = np.moveaxis(after, -1, 0)
    total_events = events_before + events_after
    has_rows = size_before * size_after > _EPSILON
    observed_table = np.array(
        [events_after, size_after - events_after, events_before, size_before - events_before]
    ).clip(0)
    deviances = np.zeros(size_before.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        logit_before = _compute_clipped_logit(expected_before / size_before)
        logit_after = _compute_clipped_logit(expected_after / size_after)
        for sign in (-1, 1):
            odds_ratio = np.exp(logit_after - logit_before + sign * _LOGIT_TOLERANCE)
            fitted_table = _fit_contingency_table(size_before, size_after, total_events, odds_ratio)
            count_ratios = observed_table / fitted_table.clip(_MIN_FITTED_COUNT)
            deviance = 2 * scipy.special.xlogy(observed_table, count_ratios).sum(axis=0)
            exceeds_tolerance = sign * (events_after - fitted_table[0]) > 0
            deviances += np.where(exceeds_tolerance & has_rows, deviance, 0)
    return deviances


def _fit_contingency_table(
    size_before: FloatArray,
    size_after: FloatArray,
    total_events: FloatArray,
    odds_ratio: FloatArray,
) -> FloatArray:
    """Return the 2×2 table with these margins and this `odds_ratio` of after to before.

    The first axis is (events after, non-events after, events before, non-events before).
    """
    # The count of events after solves (1 − odds_ratio)·x² + linear_term·x − constant_term = 0.
    # This form of the root is stable when odds_ratio is near 1.
    linear_term = size_before - total_events + odds_ratio * (size_after + total_events)
    constant_term = odds_ratio * size_after * total_events
    discriminant = linear_term**2 + 4 * (1 - odds_ratio) * constant_term
    events_after = 2 * constant_term / (linear_term + np.sqrt(discriminant))
    non_events_after = size_after - events_after
    events_before = total_events - events_after
    non_events_before = size_before - total_events + events_after
    return np.array([events_after, non_events_after, events_before, non_events_before])
