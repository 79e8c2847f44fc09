"""Steps in risk that a fit linear in the normal scores cannot follow, such as a high-risk tail."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costcut.stats.arrays import FloatArray, divide_or_zero, is_at_or_above
from costcut.stats.calibration.logistic import expit, fit_logistic
from costcut.stats.samples.cutoff_rounding import round_between_scores
from costcut.stats.samples.scored_sample import SortedScoredSample
lazy from costcut.stats.calibration.normal_scores import NormalScoreTransform

_BINS_PER_CLASS = 300
_MAX_STEP_COUNT = 8
_MAX_STEP_SIZE = 20  # logits
# Without a true step, the best cutoff reduces the deviance this much in about 1 of 500 samples.
_MIN_DEVIANCE_REDUCTION = 16
_MIN_SLOPE = 0.01  # so that rows between two steps still rank by score
# A candidate step that keeps less of its variance than this is collinear with the design.
_COLLINEARITY_TOLERANCE = 1e-6


@dataclass(frozen=True)
class StepTransform:
    """The covariate `slope * normal score`, plus the size of every step at or below the score."""

    slope: float = 1.0
    cutoffs: tuple[float, ...] = ()
    """The score at which each step occurs."""
    sizes: tuple[float, ...] = ()

    def compute_covariate(self, scores: FloatArray, normal_scores: FloatArray) -> FloatArray:
        """Return the covariate of `scores`, which is `normal_scores` if there are no steps."""
        if not self.cutoffs:
            return normal_scores
        covariate = normal_scores * self.slope
        for cutoff, size in zip(self.cutoffs, self.sizes, strict=True):
            covariate += size * is_at_or_above(scores, cutoff)
        return covariate


class _StepFit(NamedTuple):
    """A logistic regression of binned labels on the normal score and step indicators."""

    slope: float
    step_sizes: FloatArray
    probabilities: FloatArray
    deviance: float


def fit_step_transform(
    sample: SortedScoredSample, rank_transform: NormalScoreTransform
) -> StepTransform:
    """Add upward steps by forward selection, while each reduces the deviance significantly."""
    counts = sample.cumulative_counts
    edges = counts.list_cutoffs(_BINS_PER_CLASS)
    confusion = counts.compute_confusion(edges)
    bin_weights = -np.diff([confusion.fp, confusion.tp])  # shape (class, bin)
    normal_scores = rank_transform.transform_bins(edges)
    min_reduction = _MIN_DEVIANCE_REDUCTION * _estimate_unit_weight(sample)

    transform = StepTransform()
    step_bins: list[int] = []
    fit = _fit_steps(bin_weights, normal_scores, step_bins)
    while len(step_bins) < _MAX_STEP_COUNT and len(normal_scores) > 2:
        design = _build_design(normal_scores, step_bins)
        step_bins.append(_find_best_step(bin_weights, fit.probabilities, design))
        previous_deviance = fit.deviance
        fit = _fit_steps(bin_weights, normal_scores, step_bins)
        if previous_deviance - fit.deviance < min_reduction or (fit.step_sizes <= 0).any():
            break
        transform = StepTransform(
            slope=max(fit.slope, _MIN_SLOPE),
            cutoffs=tuple(round_between_scores(edges[step_bins], counts).tolist()),
            sizes=tuple(np.minimum(fit.step_sizes, _MAX_STEP_SIZE).tolist()),
        )
    return transform


def _build_design(normal_scores: FloatArray, step_bins: list[int]) -> FloatArray:
    """Return the intercept, the normal scores and an indicator per step, as (predictor, bin)."""
    bin_indices = np.arange(len(normal_scores))
    indicators = [bin_indices >= step_bin for step_bin in step_bins]
    return np.array([np.ones(len(normal_scores)), normal_scores, *indicators], np.float64)


def _fit_steps(
    bin_weights: FloatArray, normal_scores: FloatArray, step_bins: list[int]
) -> _StepFit:
    """Fit the steps at `step_bins`, with the slope constrained to be non-negative."""
    design = _build_design(normal_scores, step_bins)
    labels = np.repeat([False, True], len(normal_scores))
    coefficients = fit_logistic(np.tile(design, 2), labels, bin_weights.ravel()).coefficients
    if coefficients[1] < 0:
        # A predictor of zeros is aliased, which fixes the slope at 0.
        return _fit_steps(bin_weights, np.zeros_like(normal_scores), step_bins)
    logits = coefficients @ design
    non_event_deviance = 2 * bin_weights[0] @ np.logaddexp(0, logits)
    event_deviance = 2 * bin_weights[1] @ np.logaddexp(0, -logits)
    return _StepFit(
        slope=float(coefficients[1]),
        step_sizes=coefficients[2:],
        probabilities=expit(logits),
        deviance=float(non_event_deviance + event_deviance),
    )


def _find_best_step(bin_weights: FloatArray, probabilities: FloatArray, design: FloatArray) -> int:
    """Return the bin at which an upward step has the largest score test statistic."""
    bin_totals = bin_weights.sum(axis=0)
    bin_variances = bin_totals * probabilities * (1 - probabilities)
    excess_events = _accumulate_from_right(bin_weights[1] - bin_totals * probabilities)

    weighted_design = design * bin_variances
    # The covariance of each predictor with each candidate step's indicator.
    covariances = _accumulate_from_right(weighted_design)
    projections = np.linalg.pinv(weighted_design @ design.T, hermitian=True) @ covariances
    step_variances = covariances[0]
    residual_variances = step_variances - np.einsum("ij,ij->j", covariances, projections)
    is_estimable = residual_variances > _COLLINEARITY_TOLERANCE * step_variances
    standard_errors = np.sqrt(np.where(is_estimable, residual_variances, 0))
    return int(divide_or_zero(excess_events, standard_errors).argmax())


def _accumulate_from_right(values: FloatArray) -> FloatArray:
    """Return the reverse cumulative sum along the last axis."""
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]


def _estimate_unit_weight(sample: SortedScoredSample) -> float:
    """Return a conservative estimate of the weight of one independent observation."""
    if sample.cluster_ids is None and sample.weights is None:
        return max(sample.class_weights)
    unit_weights = sample.combined_weights
    if sample.cluster_ids is not None:
        unit_weights = np.bincount(sample.cluster_ids, unit_weights).astype(float)
    return float(sample.compute_row_squares(unit_weights).sum() / unit_weights.sum())
