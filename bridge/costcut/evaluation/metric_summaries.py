"""Classification accuracy and calibration, each with its 95% confidence interval."""

import numpy as np

from costcut.evaluation.decisions import apply_rule
from costcut.schema.common_records import Interval
from costcut.schema.metric_records import (
    AccuracyMetrics,
    CalibrationBin,
    CalibrationCurvePoint,
    CalibrationSummary,
)
from costcut.schema.policy_records import RatioResult
from costcut.stats.arrays import BoolArray, FloatArray
from costcut.stats.calibration.smoothing import fit_smooth_calibration
from costcut.stats.comparison.model_evaluator import ModelEvaluator
from costcut.stats.intervals import Z_CRITICAL, IntervalArray
from costcut.stats.metrics.proportions import estimate_mean_and_variance, estimate_proportion
from costcut.stats.samples.observations import Observations

_MIN_EXPECTED_RATE = 1e-300  # the reciprocal of a smaller rate could overflow


def estimate_proportion_interval(
    is_success: BoolArray, observations: Observations, row_mask: BoolArray | None = None
) -> Interval | None:
    """Estimate a proportion with its Clopper–Pearson interval, or return None for no rows.

    The denominator is the rows in `row_mask`, or by default all rows.
    """
    if row_mask is None:
        row_mask = np.ones(len(observations), np.bool_)
    proportion = estimate_proportion(is_success, row_mask, observations)
    if not proportion.effective_size:
        return None
    return Interval(proportion.estimate, *proportion.confidence_interval)


def compute_observed_expected_ratio(
    observed_rate: Interval | None, expected_rate: float | None
) -> Interval | None:
    """Return the ratio of observed to expected events, or None if it is undefined."""
    if observed_rate and expected_rate and expected_rate > _MIN_EXPECTED_RATE:
        return observed_rate.scale_by(1 / expected_rate)
    return None


def summarize_accuracy(evaluator: ModelEvaluator, stated_result: RatioResult) -> AccuracyMetrics:
    """Summarize the accuracy of the reported rule at the stated cost ratio."""
    sample = evaluator.sample
    stated_index = evaluator.ratio_grid.stated_index
    comparison = evaluator.get_reported_comparison(stated_index)
    references = comparison.reference_policies

    def clip_stated_saving(saving: IntervalArray, reference_cost: FloatArray) -> Interval:
        clipped = references.clip_to_feasible_saving(saving, reference_cost - comparison.model_cost)
        return Interval.from_interval_array(clipped, stated_index)

    saving_over_none = clip_stated_saving(comparison.saving_over_none, references.treat_none_cost)
    saving_over_all = clip_stated_saving(comparison.saving_over_all, references.treat_all_cost)
    non_event_rate = 1 - sample.cumulative_counts.prevalence
    decisions = apply_rule(evaluator.model_rule, sample)
    is_correct = decisions == sample.labels
    return AccuracyMetrics(
        sensitivity=estimate_proportion_interval(is_correct, sample, sample.labels),
        specificity=estimate_proportion_interval(is_correct, sample, ~sample.labels),
        positive_predictive_value=estimate_proportion_interval(is_correct, sample, decisions),
        negative_predictive_value=estimate_proportion_interval(is_correct, sample, ~decisions),
        standardised_net_benefit=saving_over_none.scale_by(1 / stated_result.cost_none),
        actions_avoided=saving_over_all.scale_by(non_event_rate / stated_result.cost_all),
    )


def summarize_calibration(evaluator: ModelEvaluator) -> CalibrationSummary:
    """Summarize calibration. A score that is no probability gets only Brier score and curves."""
    fit = evaluator.calibration_fit
    intercept = None
    slope = None
    in_the_large = None
    event_rate = None
    if evaluator.options.is_probability:
        if fit.has_finite_mle:
            variances = np.diag(evaluator.expected_cost_model.coefficient_covariance)
            intercept, slope = map(
                _build_wald_interval, fit.coefficients.tolist(), variances.tolist(), strict=True
            )
        in_the_large = _estimate_calibration_in_the_large(evaluator)
        event_rate = estimate_proportion_interval(evaluator.sample.labels, evaluator.sample)

    brier_score = _estimate_brier_score(evaluator)
    bins = evaluator.reliability_bins
    curve = fit_smooth_calibration(fit, evaluator.expected_cost_model)
    curve_points = np.array(curve).T.tolist() if curve else []
    return CalibrationSummary(
        slope=slope.estimate if slope else None,
        intercept=intercept.estimate if intercept else None,
        in_the_large=in_the_large.estimate if in_the_large else None,
        brier=brier_score.estimate,
        mean_probability=bins.mean_probability,
        certain=fit.degenerate_count,
        bins=[CalibrationBin(*values) for values in np.array(bins).T.tolist()],
        price=_clip_recalibration_saving(evaluator),
        slope_interval=slope,
        intercept_interval=intercept,
        in_the_large_interval=in_the_large,
        brier_interval=brier_score,
        observed_to_expected=compute_observed_expected_ratio(event_rate, bins.mean_probability),
        smooth=[CalibrationCurvePoint(*values) for values in curve_points],
    )


def _build_wald_interval(estimate: float, variance: float) -> Interval:
    margin = Z_CRITICAL * max(variance, 0) ** 0.5
    return Interval(estimate, estimate - margin, estimate + margin)


def _estimate_calibration_in_the_large(evaluator: ModelEvaluator) -> Interval | None:
    """Estimate the calibration intercept with the slope fixed at 1."""
    intercept = evaluator.calibration_fit.calibration_in_the_large
    if intercept is None:
        return None
    cost_model = evaluator.expected_cost_model
    intercept_design = np.ones((1, len(cost_model.covariate)))
    covariance = cost_model.compute_covariance(intercept_design, cost_model.covariate + intercept)
    return _build_wald_interval(intercept, float(covariance[0, 0]))


def _estimate_brier_score(evaluator: ModelEvaluator) -> Interval:
    """Estimate the Brier score, with its confidence limits clipped to [0, 1]."""
    sample = evaluator.sample
    errors = np.subtract(
        evaluator.raw_calibrator.predict_probabilities(sample.scores),
        sample.labels,
        dtype=np.float64,
    )
    squared_errors = np.square(errors, out=errors)
    interval = _build_wald_interval(*estimate_mean_and_variance(squared_errors, sample))
    return Interval(interval.estimate, max(interval.low, 0), min(interval.high, 1))


def _clip_recalibration_saving(evaluator: ModelEvaluator) -> Interval | None:
    """Return the saving from recalibration at the stated ratio, within its feasible range."""
    saving = evaluator.recalibration_saving
    if saving is None:
        return None
    raw = evaluator.raw_comparison
    clipped = raw.reference_policies.clip_to_feasible_saving(saving, raw.performance.cost)
    return Interval.from_interval_array(clipped, evaluator.ratio_grid.stated_index)
