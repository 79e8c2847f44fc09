"""Expected costs under the calibration fit, which vary smoothly where empirical costs are noisy."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from costcut.stats.arrays import FloatArray, IntArray, divide_or_zero, sum_by_index
from costcut.stats.calibration.calibration_fit import CalibrationFit
from costcut.stats.calibration.logistic import expit, logit
from costcut.stats.intervals import Z_CRITICAL

_MIN_SLOPE_Z_SCORE = 3
# The kernel density estimate. The bandwidth is in logits, and the radius in bandwidths.
_MIN_BANDWIDTH = 0.1
_MAX_BANDWIDTH = 1
_KERNEL_RADIUS = 7
_GRID_POINTS_PER_LOGIT = 256


class _SandwichEstimate(NamedTuple):
    """The robust covariance of a logistic fit's coefficients, and the terms that it is built on."""

    inverse_information: FloatArray
    covariance: FloatArray
    residuals: FloatArray


class ExpectedCostModel:
    """The costs to expect at each cost ratio if the fitted probabilities are true.

    Costs are per unit of weight, and exclude rows with a probability of exactly 0 or 1.
    """

    def __init__(self, fit: CalibrationFit, fn_cost_multipliers: FloatArray) -> None:
        self._fit = fit
        self._fn_cost_multipliers = fn_cost_multipliers
        self._total_weight = fit.sample.cumulative_counts.total_weight

        # Binned points carry neither per-row costs nor clusters.
        requires_rows = fit.sample.has_row_costs or fit.sample.cluster_ids is not None
        points = fit.build_row_points() if requires_rows else fit.points
        self.covariate, self._observations, self._squared_weights = points
        self._design = np.stack([np.ones(len(self.covariate)), self.covariate])
        self._weights = self._observations.combined_weights
        self._log_cost_ratio = np.log(self._observations.cost_fn / self._observations.cost_fp)
        self._logits = fit.calibrator.intercept + fit.calibrator.slope * self.covariate

    @cached_property
    def cost_by_assumed_ratio(self) -> FloatArray:
        """The cost, at the stated ratio, of the decisions that are optimal at each ratio."""
        fp_cost, fn_cost = self._compute_error_costs(self._logits, self._logits)
        return fp_cost + fn_cost

    @cached_property
    def optimism(self) -> FloatArray:
        """The expected excess of the fitted rule's out-of-sample cost over its in-sample cost.

        One Newton step gives the influence of each row's label, or its cluster's labels, on its
        logit. That influence changes a decision only if the logit is near the threshold, so it
        is smoothed with a kernel as wide as the logit's variation between five-fold splits.
        """
        calibrator = self._fit.calibrator
        observations = self._observations
        if not len(observations) or (calibrator.slope and not calibrator.is_identified):
            return np.zeros(len(self._fn_cost_multipliers))
        design = self._design if calibrator.slope else self._design[:1]
        sandwich = self._compute_sandwich_estimate(design, self._logits)
        influence = self._compute_weighted_influence(design, sandwich)

        labels = observations.labels
        cost_influence = (
            np.array([labels * observations.cost_fn, ~labels * observations.cost_fp]) * influence
        )
        event_density, non_event_density = _estimate_kernel_density(
            self._logits + self._log_cost_ratio,
            cost_influence,
            -np.log(self._fn_cost_multipliers),
            _select_bandwidth(sandwich),
        )
        total_optimism = event_density * self._fn_cost_multipliers - non_event_density
        return np.asarray(np.maximum(total_optimism, 0) / self._total_weight)

    def compute_covariance(self, design: FloatArray, logits: FloatArray) -> FloatArray:
        """Return the coefficient covariance of a logistic fit whose `design` is on `covariate`."""
        return self._compute_sandwich_estimate(design, logits).covariance

    @cached_property
    def coefficient_covariance(self) -> FloatArray:
        """The covariance of the calibration intercept and slope."""
        return self.compute_covariance(self._design, self._fit.coefficients @ self._design)

    @property
    def has_significant_slope(self) -> bool:
        """Whether the calibration slope is positive by more than 3 standard errors."""
        if not self._fit.has_finite_mle:
            return False
        standard_error = self.coefficient_covariance[1, 1] ** 0.5
        return bool(self._fit.coefficients[1] > _MIN_SLOPE_Z_SCORE * standard_error)

    @cached_property
    def saving_upper_bound(self) -> FloatArray:
        """The saving over a constant probability, with the slope at its upper 95% limit."""
        fit = self._fit
        ratio_count = len(self._fn_cost_multipliers)
        if not fit.has_finite_mle:
            return np.full(ratio_count, np.inf if fit.calibrator.slope else 0.0)
        covariance = self.coefficient_covariance
        # The expected change in both coefficients per standard error of the slope.
        shift = divide_or_zero(covariance[1], covariance[1, 1] ** 0.5)
        upper_coefficients = fit.coefficients + Z_CRITICAL * shift
        if upper_coefficients[1] <= 0:
            return np.zeros(ratio_count)

        logits = upper_coefficients @ self._design
        prevalence = float(np.average(expit(logits), weights=self._weights))
        null_logits = np.full(len(logits), logit(prevalence))
        fp_cost, fn_cost = self._compute_error_costs(logits, logits)
        null_fp_cost, null_fn_cost = self._compute_error_costs(logits, null_logits)
        return null_fp_cost - fp_cost + (null_fn_cost - fn_cost) * self._fn_cost_multipliers

    def _compute_error_costs(
        self, true_logits: FloatArray, decision_logits: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the expected false-positive and false-negative costs of deciding at each ratio.

        Decisions follow `decision_logits`, outcomes follow `true_logits`, and errors are valued at
        the stated costs.
        """
        index_count = len(self._fn_cost_multipliers) + 1
        probabilities = expit(true_logits)
        first_positive_indices = np.searchsorted(
            np.log(self._fn_cost_multipliers), -(decision_logits + self._log_cost_ratio)
        )
        fp_sums = sum_by_index(
            first_positive_indices,
            self._weights * (1 - probabilities) * self._observations.cost_fp,
            index_count,
        )
        fn_sums = sum_by_index(
            first_positive_indices,
            self._weights * probabilities * self._observations.cost_fn,
            index_count,
        )
        fp_cost = np.cumsum(fp_sums)[:-1] / self._total_weight
        fn_cost = np.cumsum(fn_sums[::-1])[-2::-1] / self._total_weight
        return fp_cost, fn_cost

    def _compute_sandwich_estimate(
        self, design: FloatArray, logits: FloatArray
    ) -> _SandwichEstimate:
        """Estimate the covariance, by cluster if that gives the last coefficient more variance."""
        probabilities = expit(logits)
        variances = probabilities * (1 - probabilities)
        residuals = self._observations.labels - probabilities
        information = (design * (self._weights * variances)) @ design.T
        inverse = np.linalg.pinv(information, hermitian=True)
        covariance = inverse @ (design * (self._squared_weights * variances)) @ design.T @ inverse

        cluster_ids = self._observations.cluster_ids
        if cluster_ids is not None:
            steps = inverse @ _sum_by_cluster(design * (self._weights * residuals), cluster_ids)
            cluster_covariance = steps @ steps.T
            if cluster_covariance[-1, -1] > covariance[-1, -1]:
                covariance = cluster_covariance
        return _SandwichEstimate(inverse, covariance, residuals)

    def _compute_weighted_influence(
        self, design: FloatArray, sandwich: _SandwichEstimate
    ) -> FloatArray:
        """Return each row's weight times the influence of it, or its cluster, on its logit."""
        inverse, _, residuals = sandwich
        cluster_ids = self._observations.cluster_ids
        if cluster_ids is None:
            leverages: FloatArray = np.einsum("ij,ij->j", design, inverse @ design)
            return self._squared_weights * residuals * leverages
        steps = inverse @ _sum_by_cluster(design * (self._weights * residuals), cluster_ids)
        return np.asarray(self._weights * np.einsum("ij,ij->j", design, steps[:, cluster_ids]))


def _sum_by_cluster(values: FloatArray, cluster_ids: IntArray) -> FloatArray:
    """Reduce `values` from shape (predictor, row) to (predictor, cluster)."""
    return np.array([np.bincount(cluster_ids, predictor_values) for predictor_values in values])


def _select_bandwidth(sandwich: _SandwichEstimate) -> float:
    """Return half the standard error of the logits: their variation between five-fold splits."""
    information = np.linalg.pinv(sandwich.inverse_information, hermitian=True)
    mean_variance = divide_or_zero(np.sum(sandwich.covariance * information), information[0, 0])
    return float(np.clip(np.sqrt(mean_variance) / 2, _MIN_BANDWIDTH, _MAX_BANDWIDTH))


def _estimate_kernel_density(
    locations: FloatArray, weights: FloatArray, query_points: FloatArray, bandwidth: float
) -> FloatArray:
    """Evaluate at `query_points` one Gaussian kernel density of `locations` per row of `weights`.

    The locations are first linearly binned onto a fine grid.
    """
    grid_start = query_points.min() - _KERNEL_RADIUS * bandwidth
    grid_span = np.ptp(query_points) + 2 * _KERNEL_RADIUS * bandwidth
    grid_size = int(grid_span * _GRID_POINTS_PER_LOGIT) + 2
    positions = np.clip((locations - grid_start) * _GRID_POINTS_PER_LOGIT, 0, grid_size - 1)
    left_indices = positions.astype(np.intp)
    grid_weights = np.array(
        [
            np.bincount(left_indices, series * (left_indices + 1 - positions), grid_size + 1)
            + np.bincount(left_indices + 1, series * (positions - left_indices), grid_size + 1)
            for series in weights
        ]
    )
    nonzero_indices = np.flatnonzero(grid_weights.any(axis=0))
    grid_points = grid_start + nonzero_indices[:, None] / _GRID_POINTS_PER_LOGIT
    distances = (grid_points - query_points) / bandwidth
    kernel = np.exp(-(distances**2) / 2)
    return np.asarray(grid_weights[:, nonzero_indices] @ kernel / (bandwidth * (2 * np.pi) ** 0.5))
