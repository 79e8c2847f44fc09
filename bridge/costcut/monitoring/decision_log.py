"""One rule's decisions on a group's rows, by period, and the coverage of their labels.

A *side* is the rows of a period with the same decision: 0 for the negatives and 1 for the
positives. Arrays by side have the shape (period, 2).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from costcut.io.dates import DateArray
from costcut.schema.monitoring_records import PeriodResult
from costcut.stats.adjustment.weighting_classes import NO_CLASS
from costcut.stats.arrays import BoolArray, FloatArray, IntArray, divide_or_zero
from costcut.stats.change_points import PeriodEventRate
from costcut.stats.metrics.proportions import estimate_proportion
from costcut.stats.samples.scored_sample import ScoredSample
lazy from costcut.monitoring.period_savings import PeriodSample, compute_reference_decisions

_SIDES = (0, 1)
_EMPTY_RATE = PeriodEventRate(size=0.0, observed=0.0, expected=0.0)
_SCORE_SHARE_DECIMALS = 4

# A side counts as unlabeled up to the first fraction of labels, and as complete from the second.
_MAX_UNLABELED_SIDE_FRACTION = 0.02
_MIN_COMPLETE_SIDE_FRACTION = 0.9
# A final period is pending if its labeled fraction is below this multiple of the typical one,
# which is the given quantile over the periods.
_PENDING_RELATIVE_FRACTION = 0.8
_TYPICAL_FRACTION_QUANTILE = 0.75
# Coverage has changed if it differs by this much from the latest, on a side with enough rows.
_MAX_COVERAGE_CHANGE = 0.4
_MIN_SIDE_ROW_COUNT = 20

_MAX_CLASS_COUNT = 5
_MIN_LABELED_PER_CLASS = 10
# Rows outside the range of m labeled scores have no class if their fraction exceeds the tolerance
# plus 3 / m. Random labeling leaves about 2 / m outside.
_OUT_OF_RANGE_TOLERANCE = 0.1
_OUT_OF_RANGE_SAMPLING_FACTOR = 3


class _ReweightedRows(NamedTuple):
    """The log's rows, with each labeled row weighted to represent similar unlabeled rows."""

    sample: ScoredSample
    covered_weights: FloatArray
    """The weight that the labeled rows represent, by side."""


@dataclass(frozen=True)
class DecisionLog:
    """A rule's decisions in chronological periods. Its length is the number of periods."""

    sample: ScoredSample
    """The rows in period order. A weight is the amount that the row represents if it is labeled."""
    volume_weights: FloatArray
    """The weight of each row in itself, labeled or not."""
    is_labeled: BoolArray
    decisions: BoolArray
    probabilities: FloatArray
    dates: DateArray
    period_offsets: IntArray
    """The index of each period's first row, followed by the total number of rows."""
    period_starts: DateArray
    is_pending: BoolArray
    """Whether each period's outcomes are still to come."""
    unlabeled_side_tolerance: float = _MAX_UNLABELED_SIDE_FRACTION
    """The labeled fraction up to which a period's less labeled side counts as unlabeled."""

    def __len__(self) -> int:
        return len(self.period_starts)

    def mark_late_periods_pending(self) -> Self:
        """Mark any period without labels, and the final periods with far fewer than is typical."""
        max_labeled_fractions = np.fmax.reduce(self._labeled_fractions, axis=1)
        is_pending = self.is_pending | ~(max_labeled_fractions > self.unlabeled_side_tolerance)
        if not is_pending.all():
            arrival_rates = self._compute_label_arrival_rates()
            typical_rate = np.quantile(arrival_rates[~is_pending], _TYPICAL_FRACTION_QUANTILE)
            is_late = is_pending | (arrival_rates < _PENDING_RELATIVE_FRACTION * typical_rate)
            is_pending |= np.logical_and.accumulate(is_late[::-1])[::-1]
        return replace(self, is_pending=is_pending)

    @property
    def stable_coverage_start(self) -> int:
        """The index of the first period since which label coverage has been close to the latest."""
        row_counts = self._sum_by_side(self.sample.frequencies)
        is_informative = (row_counts >= _MIN_SIDE_ROW_COUNT) & ~self.is_pending[:, None]
        # A random audit can draw no row of a small period.
        is_informative &= ~(self._is_side_unlabeled & self._is_side_audited)
        covered_weights = self._reweighted_rows.covered_weights
        start_index = 0
        for side in _SIDES:
            indices = np.flatnonzero(is_informative[:, side])
            coverages = covered_weights[indices, side] / self._side_weights[indices, side]
            changed_indices = indices[np.abs(coverages - coverages[-1:]) > _MAX_COVERAGE_CHANGE]
            if len(changed_indices):
                start_index = max(start_index, int(changed_indices[-1]) + 1)
        return start_index

    def compute_event_rates(self, period_index: int, decisions: BoolArray) -> list[PeriodEventRate]:
        """Return the event rates among the negatives and the positives of `decisions`.

        With per-row costs, a second pair of rates weights each row by its costs.
        """
        pair_count = 2 if self.sample.has_row_costs else 1
        rates = [_EMPTY_RATE] * (pair_count * len(_SIDES))
        if self.is_pending[period_index]:
            return rates
        row_indices = self._get_row_indices([period_index])
        row_indices = row_indices[self._is_evaluable(row_indices)]
        for side in _SIDES:
            side_indices = row_indices[decisions[row_indices] == side]
            if not len(side_indices):
                continue
            sample = self.sample.take_rows(side_indices).reset_cluster_ids()
            probabilities = self.probabilities[side_indices]
            rates[side] = _estimate_event_rate(sample, probabilities)
            if sample.has_row_costs:
                rates[len(_SIDES) + side] = _estimate_cost_weighted_rate(
                    sample, probabilities, rates[side].size
                )
        return rates

    def build_period_sample(
        self, period_indices: list[int], costs_only_cutoff: float | None
    ) -> PeriodSample:
        """Pool the evaluable rows of some periods, with the reference policies' decisions."""
        side_weights = self._side_weights[period_indices].sum(axis=0)
        unlabeled_weights = self._side_weights * self._is_side_unlabeled
        is_mostly_unlabeled = unlabeled_weights[period_indices].sum(axis=0) > side_weights / 2
        unlabeled_side = next((side for side in _SIDES if is_mostly_unlabeled[side]), None)
        labeled_sides = [side for side in _SIDES if side != unlabeled_side]

        row_indices = self._get_row_indices(period_indices)
        row_indices = row_indices[self._is_evaluable(row_indices)]
        if unlabeled_side is not None:
            row_indices = row_indices[self.decisions[row_indices] != unlabeled_side]
        sample = self._reweighted_rows.sample.take_rows(row_indices).reset_cluster_ids()

        covered_weights = self._reweighted_rows.covered_weights[period_indices]
        total_weight = side_weights.sum()
        total_coverage = float(covered_weights[:, labeled_sides].sum() / total_weight)
        labeled_side_weight = side_weights[labeled_sides].sum() or 1
        return PeriodSample(
            sample=sample,
            decisions=self.decisions[row_indices],
            reference_decisions=compute_reference_decisions(
                sample, unlabeled_side, costs_only_cutoff
            ),
            total_coverage=total_coverage,
            labeled_side_coverage=float(total_coverage * total_weight / labeled_side_weight),
            unlabeled_side=unlabeled_side,
        )

    def summarize_periods(self, period_indices: list[int]) -> PeriodResult:
        """Pool some periods into a record with the fields that need no outcomes."""
        first_index = period_indices[0]
        row_indices = self._get_row_indices(period_indices)
        dates = self.dates[row_indices]
        weights = self.volume_weights[row_indices]
        return PeriodResult(
            start=str(self.period_starts[first_index]),
            first=str(dates.min()),
            last=str(dates.max()),
            n=self._count_rows(row_indices),
            known=self._count_labeled_rows(row_indices),
            status="pending" if self.is_pending[first_index] else "judged",
            acted=float(np.average(self.decisions[row_indices], weights=weights)),
            mean_chance=float(np.average(self.probabilities[row_indices], weights=weights)),
        )

    def compute_score_shares(self, period_index: int, cutoffs: FloatArray) -> list[float]:
        """Return the fraction of a period's rows at or above each of `cutoffs`."""
        sample = self.sample.take_rows(self._get_row_slice(period_index))
        sorted_scores = np.sort(sample.representative_scores)
        shares = 1 - np.searchsorted(sorted_scores, cutoffs) / len(sorted_scores)
        rounded_shares: list[float] = shares.round(_SCORE_SHARE_DECIMALS).tolist()
        return rounded_shares

    def estimate_expected_saving(
        self, period_index: int, unlabeled_side: int | None, costs_only_cutoff: float | None
    ) -> float:
        """Forecast a period's saving over the cheapest reference policy, assuming calibration."""
        row_indices = self._get_row_indices([period_index])
        sample = self.sample.take_rows(row_indices)
        probabilities = self.probabilities[row_indices]
        gains = probabilities * sample.cost_fn - (1 - probabilities) * sample.cost_fp
        decisions = self.decisions[row_indices].astype(np.int64)
        weights = self.volume_weights[row_indices]
        references = compute_reference_decisions(sample, unlabeled_side, costs_only_cutoff)
        return min(
            float(np.average(gains * (decisions - reference_decisions), weights=weights))
            for reference_decisions in references.values()
        )

    @cached_property
    def _side_ids(self) -> IntArray:
        """Each row's index into a flattened array by side."""
        period_indices = np.repeat(np.arange(len(self)), np.diff(self.period_offsets))
        return np.asarray(len(_SIDES) * period_indices + self.decisions)

    def _sum_by_side(self, values: FloatArray | IntArray | BoolArray | None) -> FloatArray:
        """Sum `values` by side, or count the rows if it is None."""
        sums = np.bincount(self._side_ids, values, len(_SIDES) * len(self))
        return sums.reshape(-1, len(_SIDES)).astype(np.float64)

    @cached_property
    def _side_weights(self) -> FloatArray:
        return self._sum_by_side(self.volume_weights)

    @cached_property
    def _labeled_fractions(self) -> FloatArray:
        """The labeled fraction of the weight by side; NaN for a side without rows."""
        with np.errstate(invalid="ignore"):
            return self._sum_by_side(self.sample.row_weights * self.is_labeled) / self._side_weights

    @property
    def _is_side_unlabeled(self) -> BoolArray:
        fractions = self._labeled_fractions
        is_less_labeled_side = fractions < fractions[:, ::-1]
        is_within_tolerance = (fractions <= self.unlabeled_side_tolerance) & is_less_labeled_side
        return (fractions <= _MAX_UNLABELED_SIDE_FRACTION) | is_within_tolerance

    @property
    def _is_side_audited(self) -> BoolArray:
        """Whether each side has rows that an audit did not draw, which have a weight of 0."""
        return self._sum_by_side(self.sample.row_weights == 0) > 0

    @cached_property
    def _reweighted_rows(self) -> _ReweightedRows:
        """The weighting class adjustment, except in periods that are nearly complete."""
        is_audited = self._is_side_audited
        labeled_fractions = np.nan_to_num(self._labeled_fractions, nan=1)
        is_side_complete = (labeled_fractions >= _MIN_COMPLETE_SIDE_FRACTION) & ~is_audited
        is_incomplete = ~(is_side_complete.all(axis=1) | self.is_pending)
        covered_weights = self._side_weights * ~self._is_side_unlabeled
        incomplete_sides = np.argwhere(is_incomplete[:, None] & (covered_weights > 0)).tolist()
        if not incomplete_sides:
            return _ReweightedRows(self.sample, covered_weights)

        weights = self.sample.row_weights.copy()
        for period_index, side in incomplete_sides:
            row_indices = self._get_side_indices(period_index, side)
            is_labeled = self.is_labeled[row_indices]
            if is_audited[period_index, side]:  # a random sample needs only one class
                class_ids: IntArray = np.zeros(len(row_indices), np.intp)
            else:
                class_ids = _assign_weighting_classes(
                    self.sample.take_rows(row_indices), is_labeled
                )
            # Adding 1 to the ids moves `NO_CLASS` to index 0.
            class_weights = np.bincount(class_ids + 1, self.volume_weights[row_indices])
            labeled_weights = np.bincount(class_ids + 1, weights[row_indices] * is_labeled)
            weights[row_indices] *= divide_or_zero(class_weights, labeled_weights)[class_ids + 1]
            covered_weights[period_index, side] = class_weights[1:].sum()
        return _ReweightedRows(replace(self.sample, weights=weights), covered_weights)

    def _compute_label_arrival_rates(self) -> FloatArray:
        """Return the fraction of the expected labels that each period has, on its better side.

        No label is expected for a row that an audit did not draw, or a capacity did not reach.
        """
        rates = np.zeros((len(self), len(_SIDES)))
        for period_index, side in np.argwhere(self._sum_by_side(self.is_labeled) > 0).tolist():
            row_indices = self._get_side_indices(period_index, side)
            row_indices = row_indices[self.sample.row_weights[row_indices] > 0]
            is_labeled = self.is_labeled[row_indices]
            if not is_labeled.all():
                class_ids = _assign_weighting_classes(
                    self.sample.take_rows(row_indices), is_labeled
                )
                row_indices = row_indices[class_ids != NO_CLASS]
            labeled_count = self._count_labeled_rows(row_indices)
            rates[period_index, side] = labeled_count / self._count_rows(row_indices)
        return np.asarray(rates.max(axis=1))

    def _get_row_slice(self, period_index: int) -> slice:
        return slice(self.period_offsets[period_index], self.period_offsets[period_index + 1])

    def _get_row_indices(self, period_indices: list[int]) -> IntArray:
        offsets = self.period_offsets
        ranges = [np.arange(offsets[index], offsets[index + 1]) for index in period_indices]
        return np.concatenate(ranges)

    def _get_side_indices(self, period_index: int, side: int) -> IntArray:
        row_slice = self._get_row_slice(period_index)
        return np.asarray(row_slice.start + np.flatnonzero(self.decisions[row_slice] == side))

    def _is_evaluable(self, row_indices: IntArray) -> BoolArray:
        """Mask the rows that have a label, unless their side counts as unlabeled."""
        is_on_unlabeled_side = self._is_side_unlabeled.ravel()[self._side_ids[row_indices]]
        return np.asarray(self.is_labeled[row_indices] & ~is_on_unlabeled_side)

    def _count_rows(self, row_indices: IntArray) -> int:
        frequencies = self.sample.frequencies
        return len(row_indices) if frequencies is None else int(frequencies[row_indices].sum())

    def _count_labeled_rows(self, row_indices: IntArray) -> int:
        return self._count_rows(row_indices[self.is_labeled[row_indices]])


def _estimate_event_rate(sample: ScoredSample, probabilities: FloatArray) -> PeriodEventRate:
    proportion = estimate_proportion(sample.labels, np.ones(len(sample), np.bool_), sample)
    return PeriodEventRate(
        size=float(proportion.effective_size),
        observed=proportion.estimate,
        expected=float(np.average(probabilities, weights=sample.weights)),
    )


def _estimate_cost_weighted_rate(
    sample: ScoredSample, probabilities: FloatArray, effective_size: float
) -> PeriodEventRate:
    """Weight each row by its costs. `effective_size` is that of the ordinary event rate."""
    weights = sample.row_weights * (sample.cost_fp + sample.cost_fn)
    kish_size = float(weights.sum() ** 2 / (weights @ weights))
    design_efficiency = min(effective_size / len(sample), 1)
    return PeriodEventRate(
        size=kish_size * design_efficiency,
        observed=float(np.average(sample.labels, weights=weights)),
        expected=float(np.average(probabilities, weights=weights)),
    )


def _assign_weighting_classes(sample: ScoredSample, is_labeled: BoolArray) -> IntArray:
    """Bin the rows at quantiles of the labeled scores.

    If many rows lie outside the range of those scores, as when a capacity was exhausted, they get
    `NO_CLASS`.
    """
    scores = sample.scores
    labeled_scores = np.sort(sample.take_rows(np.flatnonzero(is_labeled)).representative_scores)
    labeled_count = len(labeled_scores)
    if labeled_count < _MIN_LABELED_PER_CLASS:
        return np.zeros(len(scores), np.intp)
    class_size = max(labeled_count // _MAX_CLASS_COUNT + 1, _MIN_LABELED_PER_CLASS)
    edges = labeled_scores[::class_size][1:-1]
    class_ids = np.searchsorted(edges[edges > labeled_scores[0]], scores, "right")

    is_out_of_range = (scores < labeled_scores[0]) | (scores > labeled_scores[-1])
    max_fraction = _OUT_OF_RANGE_TOLERANCE + _OUT_OF_RANGE_SAMPLING_FACTOR / labeled_count
    if sample.count_rows(is_out_of_range) / sample.row_count > max_fraction:
        return np.where(is_out_of_range, NO_CLASS, class_ids)
    return class_ids
