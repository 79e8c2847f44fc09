"""A smooth calibration curve: logistic regression on a restricted cubic spline of the covariate."""

from typing import NamedTuple

import numpy as np

from costcut.stats.arrays import FloatArray
from costcut.stats.calibration.calibration_fit import CalibrationFit
from costcut.stats.calibration.expected_cost import ExpectedCostModel
from costcut.stats.calibration.logistic import expit, fit_logistic
from costcut.stats.intervals import Z_CRITICAL

_CURVE_POINT_COUNT = 25
_CURVE_RANGE_QUANTILES = (0.01, 0.99)
# The knot locations that Harrell recommends.
_THREE_KNOT_QUANTILES = (0.1, 0.5, 0.9)
_FOUR_KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
# Rows of the minority class.
_MIN_COUNT_FOR_THREE_KNOTS = 10
_MIN_COUNT_FOR_FOUR_KNOTS = 100


class SmoothCalibrationCurve(NamedTuple):
    """The smoothed event rate at each predicted probability, with its 95% confidence interval."""

    predicted: FloatArray
    observed: FloatArray
    low: FloatArray
    high: FloatArray


def fit_smooth_calibration(
    fit: CalibrationFit, cost_model: ExpectedCostModel
) -> SmoothCalibrationCurve | None:
    """Fit the curve from the 1st to the 99th percentile, or return None if it is not estimable."""
    covariate, observations, _ = fit.points
    counts = fit.sample.cumulative_counts
    minority_count = min(counts.non_events.row_count, counts.events.row_count)
    if not fit.has_finite_mle or minority_count < _MIN_COUNT_FOR_THREE_KNOTS:
        return None

    has_four_knots = minority_count >= _MIN_COUNT_FOR_FOUR_KNOTS
    knot_quantiles = _FOUR_KNOT_QUANTILES if has_four_knots else _THREE_KNOT_QUANTILES
    quantiles = [*_CURVE_RANGE_QUANTILES, *knot_quantiles]
    weights = observations.combined_weights
    locations = np.quantile(covariate, quantiles, weights=weights, method="inverted_cdf")
    grid_start, grid_stop, *knots = locations.tolist()
    if len(set(knots)) < len(knots):
        return None
    spline_fit = fit_logistic(_build_spline_basis(covariate, knots), observations.labels, weights)
    if spline_fit.is_separated.any() or spline_fit.is_aliased.any():
        return None

    design = _build_spline_basis(cost_model.covariate, knots)
    covariance = cost_model.compute_covariance(design, spline_fit.coefficients @ design)
    grid = np.linspace(grid_start, grid_stop, _CURVE_POINT_COUNT)
    grid_design = _build_spline_basis(grid, knots)
    logits = spline_fit.coefficients @ grid_design
    variances = np.einsum("ij,ij->j", grid_design, covariance @ grid_design)
    half_widths = Z_CRITICAL * np.sqrt(variances.clip(0))
    predicted_logits = (
        grid if fit.scale == "logit" else fit.calibrator.intercept + fit.calibrator.slope * grid
    )
    return SmoothCalibrationCurve(
        predicted=expit(predicted_logits),
        observed=expit(logits),
        low=expit(logits - half_widths),
        high=expit(logits + half_widths),
    )


def _build_spline_basis(covariate: FloatArray, knots: list[float]) -> FloatArray:
    """Return the intercept, `covariate`, and cubic terms that are linear beyond the outer knots."""
    *leading_knots, penultimate_knot, last_knot = knots

    def compute_truncated_cube(knot: float) -> FloatArray:
        """Return the truncated cubic at `knot`, scaled to the units of the covariate."""
        excess = np.maximum(covariate - knot, 0)
        return np.asarray(excess * excess * excess / (last_knot - knots[0]) ** 2)

    penultimate_cube = compute_truncated_cube(penultimate_knot)
    last_cube = compute_truncated_cube(last_knot)
    cubic_terms = [
        compute_truncated_cube(knot)
        - (penultimate_cube * (last_knot - knot) - last_cube * (penultimate_knot - knot))
        / (last_knot - penultimate_knot)
        for knot in leading_knots
    ]
    return np.stack([np.ones(len(covariate)), covariate, *cubic_terms])
