"""Inverse probability of censoring weights, for follow-up that ended before the horizon.

Within each stratum, the weighted event rate of the labeled rows equals the Kaplan–Meier risk or,
with a competing event, the Aalen–Johansen risk.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray, IntArray, divide_or_zero, is_at_or_above

_MAX_BINS_PER_STRATUM = 24
# Rows followed to the horizon, per bin of a numeric covariate and per level of a Boolean one.
_MIN_FOLLOWED_PER_BIN = 5
_MIN_FOLLOWED_PER_LEVEL = 2
_MIN_TREND_Z_SCORE = 3
_RANK_REFERENCE_SIZE = 500
_MIN_TREND_VARIANCE = 1e-9  # keeps rounding error from being significant


@dataclass(frozen=True)
class CensoringWeights:
    """An estimator of the weights, on rows ordered with the labeled ones before the censored."""

    time: FloatArray
    """The follow-up time of each row, at most `horizon`."""
    sample_weights: FloatArray
    """The sample weight of each row."""
    labeled_count: int
    """The number of labeled rows."""
    horizon: float

    @cached_property
    def is_censored(self) -> BoolArray:
        """Whether each row's follow-up ended before the horizon without an event."""
        return np.arange(len(self.time)) >= self.labeled_count

    @cached_property
    def has_full_follow_up(self) -> BoolArray:
        """Whether each row was followed to the horizon without an earlier event."""
        return self.time >= self.horizon

    @cached_property
    def _time_order(self) -> IntArray:
        """The row indices by time. At tied times, events precede censoring."""
        return np.argsort(self.time, kind="stable")

    def find_unfollowed_strata(self, strata: IntArray, min_stratum_count: int = 0) -> BoolArray:
        """Mask the strata that have censored rows but no row followed to the horizon."""
        stratum_count = max(min_stratum_count, int(strata.max()) + 1)
        censored_counts = np.bincount(strata[self.is_censored], minlength=stratum_count)
        followed_counts = np.bincount(strata[self.has_full_follow_up], minlength=stratum_count)
        return np.asarray((censored_counts > 0) & (followed_counts == 0))

    def compute_weights(
        self, strata: IntArray | None = None, fallback_weights: FloatArray | None = None
    ) -> FloatArray:
        """Return the weights of the labeled rows, estimated separately in each stratum.

        Rows of an unfollowed stratum take their `fallback_weights`, if those are passed.
        """
        if strata is None:
            strata = np.zeros(len(self.time), np.int8)
        weights = np.empty(len(strata))
        for row_indices in self._group_by_stratum(strata):
            weights[row_indices] = self._redistribute_weights(row_indices)
        labeled_weights = weights[: self.labeled_count]
        if fallback_weights is None:
            return labeled_weights
        is_unfollowed = self.find_unfollowed_strata(strata)[strata[: self.labeled_count]]
        return np.where(is_unfollowed, fallback_weights, labeled_weights)

    def build_decision_strata(self, decisions: BoolArray) -> IntArray:
        """Return one stratum per decision, or a single stratum if either would be unfollowed."""
        strata = decisions.astype(np.int32)
        return np.zeros_like(strata) if self.find_unfollowed_strata(strata).any() else strata

    def split_strata(self, strata: IntArray, covariate: FloatArray | BoolArray) -> IntArray:
        """Split each stratum into bins of `covariate`, if censoring depends on it significantly."""
        groups = self._group_by_stratum(strata)
        stratum_trends = [
            self._compute_censoring_trend(row_indices, covariate[row_indices])
            for row_indices in groups
        ]
        trend, variance = np.sum(stratum_trends, axis=0)
        if abs(trend) <= _MIN_TREND_Z_SCORE * np.sqrt(variance):
            return strata

        is_boolean = covariate.dtype == np.bool_
        min_followed_count = _MIN_FOLLOWED_PER_LEVEL if is_boolean else _MIN_FOLLOWED_PER_BIN
        new_strata = np.empty_like(strata)
        stratum_count = 0
        for row_indices in groups:
            if not len(row_indices):
                continue
            values = covariate[row_indices].astype(np.float64)
            followed_values = values[self.has_full_follow_up[row_indices]]
            edges = _select_bin_edges(values, followed_values, min_followed_count)
            new_strata[row_indices] = stratum_count + np.searchsorted(edges, values, side="right")
            stratum_count += len(edges) + 1
        return new_strata

    def compute_net_benefit(
        self, labels: BoolArray, scores: FloatArray, thresholds: FloatArray
    ) -> FloatArray:
        """Return the net benefit at each threshold, from the risk among the predicted positives.

        `labels` covers the labeled rows and `scores` all rows. The result is NaN where the last
        predicted positive is censored, which leaves the risk undefined.
        """
        order = self._time_order
        total_weight = self.sample_weights.sum()
        ordered_scores = scores[order]
        is_event = np.append(labels, np.zeros(len(order) - self.labeled_count, np.bool_))
        net_benefits = np.empty(len(thresholds))
        for index, threshold in enumerate(thresholds.tolist()):
            positive_indices = order[is_at_or_above(ordered_scores, threshold)]
            tp = self._redistribute_weights(positive_indices) @ is_event[positive_indices]
            fp = self.sample_weights[positive_indices].sum() - tp
            benefit = tp - fp * threshold / (1 - threshold)
            is_last_censored = self.is_censored[positive_indices[-1:]].any()
            net_benefits[index] = np.nan if is_last_censored else benefit / total_weight
        return net_benefits

    def _group_by_stratum(self, strata: IntArray) -> list[IntArray]:
        """Return the row indices of each stratum, in time order."""
        ordered_strata = strata[self._time_order]
        row_indices = self._time_order[np.argsort(ordered_strata, kind="stable")]
        return np.split(row_indices, np.cumsum(np.bincount(ordered_strata))[:-1])

    def _redistribute_weights(self, row_indices: IntArray) -> FloatArray:
        """Apply redistribution to the right (Efron, 1967) to `row_indices`, in time order.

        Each censored row passes its weight to the rows with longer follow-up.
        """
        weights = self.sample_weights[row_indices]
        is_censored = self.is_censored[row_indices]
        later_weights = np.zeros(len(row_indices))
        later_weights[:-1] = np.cumsum(weights[:0:-1])[::-1]
        inflation = np.cumprod(1 + is_censored * divide_or_zero(weights, later_weights))
        return np.asarray(weights * ~is_censored * inflation)

    def _compute_censoring_trend(
        self, row_indices: IntArray, values: FloatArray | BoolArray
    ) -> tuple[float, float]:
        """Return the log-rank statistic for censoring by the rank of `values`, and its variance."""
        ranks: FloatArray
        if values.dtype == np.bool_:
            ranks = values.astype(np.float64)
        else:
            reference_values = np.sort(values[:: len(values) // _RANK_REFERENCE_SIZE + 1])
            ranks = divide_or_zero(np.searchsorted(reference_values, values), len(reference_values))
        is_censored = self.is_censored[row_indices]
        risk_set_sizes = np.arange(len(row_indices), 0, -1)
        means = np.cumsum(ranks[::-1])[::-1] / risk_set_sizes
        mean_squares = np.cumsum((ranks**2)[::-1])[::-1] / risk_set_sizes
        variance = (mean_squares - means**2)[is_censored].clip(0).sum() + _MIN_TREND_VARIANCE
        return float((ranks - means)[is_censored].sum()), float(variance)


def _select_bin_edges(
    values: FloatArray, followed_values: FloatArray, min_followed_count: int
) -> list[float]:
    """Return quantile edges of `values`, merging bins with too few `followed_values`."""
    levels = np.arange(1, _MAX_BINS_PER_STRATUM) / _MAX_BINS_PER_STRATUM
    candidates = np.unique([*np.quantile(values, levels, method="higher"), values.max()])
    counts_below = np.searchsorted(np.sort(followed_values), candidates)
    edges = []
    assigned_count = 0
    for candidate, count_below in zip(candidates, counts_below, strict=True):
        count_above = len(followed_values) - count_below
        if min(count_below - assigned_count, count_above) >= min_followed_count:
            edges.append(float(candidate))
            assigned_count = count_below
    return edges
