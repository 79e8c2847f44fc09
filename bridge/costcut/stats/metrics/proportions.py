"""Proportions and means with their uncertainty, for weighted and clustered rows."""

from typing import NamedTuple

import numpy as np
import scipy

from costcut.stats.arrays import BoolArray, FloatArray
from costcut.stats.intervals import TAIL_PROBABILITY
from costcut.stats.samples.observations import Observations

# A hypergeometric probability underflows float64 this many times √successes from the mean.
_SUPPORT_RADIUS_FACTOR = 20


class Proportion(NamedTuple):
    """An estimated proportion and its effective sample size."""

    estimate: float
    effective_size: float
    """The number of unweighted, independent rows with the same precision; 0 for no rows."""

    @property
    def confidence_interval(self) -> tuple[float, float]:
        """The 95% Clopper–Pearson interval, which is exact for unweighted, independent rows."""
        successes = self.estimate * self.effective_size
        failures = (1 - self.estimate) * self.effective_size
        low = 0.0
        high = 1.0
        if successes > 0:
            low = float(scipy.special.betaincinv(successes, failures + 1, TAIL_PROBABILITY))
        if failures > 0:
            high = float(scipy.special.betaincinv(successes + 1, failures, 1 - TAIL_PROBABILITY))
        return low, high

    def compute_fisher_p_value(self, other: Proportion) -> float:
        """Return the p-value of Fisher's exact test that this proportion is less than `other`."""
        size = round(self.effective_size)
        other_size = round(other.effective_size)
        successes = round(self.estimate * size)
        total_successes = successes + round(other.estimate * other_size)

        expected_successes = total_successes * size // max(size + other_size, 1)
        radius = _SUPPORT_RADIUS_FACTOR * (int(total_successes**0.5) + 1)
        min_successes = max(total_successes - other_size, expected_successes - radius, 0)
        max_successes = min(total_successes, size, expected_successes + radius)
        support = np.arange(min_successes, max_successes + 1)

        other_successes = total_successes - support
        tables = np.array([support, size - support, other_successes, other_size - other_successes])
        log_likelihoods = -scipy.special.gammaln(tables + 1).sum(axis=0)
        likelihoods = np.exp(log_likelihoods - log_likelihoods.max())
        return float(likelihoods[support <= successes].sum() / likelihoods.sum())


def _sum_squares_by_cluster(values: FloatArray, observations: Observations) -> float:
    """Sum the squared cluster totals of `values`. Without clusters, each row is one."""
    if observations.cluster_ids is not None:
        values = np.bincount(observations.cluster_ids, values).astype(np.float64)
    return float(observations.compute_row_squares(values).sum())


def _is_simple_random_sample(observations: Observations) -> bool:
    return (
        observations.weights is None
        and observations.cluster_ids is None
        and observations.class_weights == (1, 1)
    )


def estimate_mean_and_variance(
    values: FloatArray | BoolArray, observations: Observations, weights: FloatArray | None = None
) -> tuple[float, float]:
    """Return the weighted mean of `values` and the cluster-robust variance of that mean.

    `weights` defaults to the combined weights of `observations`.
    """
    if weights is None:
        if _is_simple_random_sample(observations):
            return float(values.mean()), float(values.var()) / len(values)
        weights = observations.combined_weights
    total_weight = weights.sum()
    mean = float(weights @ values / total_weight)
    influence = weights * (values - mean) / total_weight
    return mean, _sum_squares_by_cluster(influence, observations)


def estimate_proportion(
    is_success: BoolArray, row_mask: BoolArray, observations: Observations
) -> Proportion:
    """Estimate the proportion of successes among the rows in `row_mask`.

    The effective size is that of Korn and Graubard (1998), capped at the Kish effective size of
    the weights.
    """
    row_count = int(np.count_nonzero(row_mask))
    if not row_count or _is_simple_random_sample(observations):
        success_count = int(np.count_nonzero(is_success & row_mask))
        return Proportion(success_count / max(row_count, 1), row_count)

    weights = observations.combined_weights * row_mask
    squared_total_weight = weights.sum() ** 2
    outcomes = is_success[row_mask]
    if (outcomes == outcomes[0]).all():
        # The variance is 0, so only the weights and clusters can determine the effective size.
        effective_size = squared_total_weight / _sum_squares_by_cluster(weights, observations)
        return Proportion(float(outcomes[0]), float(effective_size))

    mean, variance = estimate_mean_and_variance(is_success, observations, weights)
    kish_size = float(squared_total_weight / observations.compute_row_squares(weights).sum())
    bernoulli_variance = mean * (1 - mean)
    return Proportion(mean, bernoulli_variance / max(variance, bernoulli_variance / kish_size))
