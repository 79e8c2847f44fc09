"""Logistic calibration of a model's scores, and the cutoffs that it implies."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costcut.stats.arrays import FloatArray, to_finite_or_none
from costcut.stats.calibration.calibrator import Calibrator, CalibratorScale
from costcut.stats.calibration.logistic import fit_logistic, logit
from costcut.stats.calibration.step_transform import StepTransform, fit_step_transform
from costcut.stats.samples.cutoff_rounding import (
    round_between_scores,
    round_cutoffs,
    snap_to_decimal_edges,
)
from costcut.stats.samples.observations import Observations
from costcut.stats.samples.scored_sample import SortedScoredSample
lazy from costcut.stats.calibration.normal_scores import (
    MIN_PROBABILITY,
    NormalScoreTransform,
    TailFractions,
)

_MAX_FLAT_LOGIT_RANGE = 1e-6  # a fit whose logits span no more than this has slope 0
_MAX_FINITE_COVARIATE = 1e300
_MAX_UNBINNED_ROW_COUNT = 20_000
_BINS_PER_LOGIT = 32
_MIN_ROWS_PER_BIN = 4  # on average; below this, binning saves too little
_PILOT_ROWS_PER_CLASS = 1000
# Rounding a recalibrated cutoff for display may change the decision for this fraction of the rows.
_ROUNDING_TOLERANCE = 0.0005


class FitPoints(NamedTuple):
    """The input of the calibration fit: the rows, or fewer points that summarize them."""

    covariate: FloatArray
    observations: Observations
    squared_weights: FloatArray


class CalibrationFit:
    """A logistic regression of the labels on one covariate derived from the scores.

    For probabilities the covariate is the logit, and rows at exactly 0 or 1 are excluded. For
    other scores it is the normal score of the rank, plus any steps of `step_transform`.

    Attributes
    ----------
    coefficients
        The intercept and the slope. Unlike the slope of `calibrator`, this one may be negative.
    has_finite_mle
        Whether the coefficients have a unique, finite maximum likelihood estimate.
    """

    def __init__(
        self,
        sample: SortedScoredSample,
        *,
        is_probability: bool,
        tail_fractions: TailFractions = (0.0, 0.0),
    ) -> None:
        self.sample = sample
        self.tail_fractions = tail_fractions
        self.scale: CalibratorScale = "logit" if is_probability else "rank"
        self._rank_transform: NormalScoreTransform | None = None
        if is_probability:
            self.step_transform = StepTransform()
            self._covariate = logit(sample.scores)
        else:
            self._rank_transform = NormalScoreTransform(sample, tail_fractions)
            self.step_transform = fit_step_transform(sample, self._rank_transform)
            self._covariate = self.step_transform.compute_covariate(
                sample.scores, self._rank_transform.transform_rows()
            )
        bin_width = self._select_bin_width()
        self.points = self._build_bin_points(bin_width) if bin_width else self.build_row_points()
        self.coefficients, self.has_finite_mle = _fit_coefficients(self.points)

    @cached_property
    def _finite_slices(self) -> list[slice]:
        """The rows of each class that have a finite covariate."""
        slices = []
        for class_slice in self.sample.class_slices:
            offsets = np.searchsorted(
                self._covariate[class_slice], [-_MAX_FINITE_COVARIATE, np.inf]
            )
            start, stop = offsets + class_slice.start
            slices.append(slice(start, stop))
        return slices

    @property
    def degenerate_count(self) -> int:
        """The number of rows with a probability of exactly 0 or 1."""
        fitted_count = sum(
            self.sample.take_rows(row_slice).row_count for row_slice in self._finite_slices
        )
        return self.sample.row_count - fitted_count

    def build_row_points(self) -> FitPoints:
        """Return one point per fitted row, with that row's costs and cluster."""
        row_indices = np.concatenate(
            [np.arange(row_slice.start, row_slice.stop) for row_slice in self._finite_slices]
        )
        observations = self.sample.take_rows(row_indices)
        return FitPoints(
            self._covariate[row_indices],
            observations,
            observations.compute_row_squares(observations.combined_weights),
        )

    @cached_property
    def calibrator(self) -> Calibrator:
        """The fitted calibrator, with its slope constrained to be non-negative."""
        covariate, observations, _ = self.points
        intercept, slope = self.coefficients.tolist()
        if not len(covariate):
            return Calibrator(self.scale)
        if slope * np.ptp(covariate) <= _MAX_FLAT_LOGIT_RANGE:
            prevalence = np.average(observations.labels, weights=observations.combined_weights)
            prevalence = np.clip(prevalence, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
            return Calibrator(self.scale, float(logit(prevalence)), 0.0)

        calibrator = Calibrator(self.scale, intercept, slope, self.has_finite_mle)
        if self._rank_transform is None:
            return calibrator
        knots, normal_scores = self._rank_transform.select_knots(
            np.array(self.step_transform.cutoffs)
        )
        knot_values = self.step_transform.compute_covariate(
            knots.astype(self.sample.scores.dtype), normal_scores
        )
        distinct_values, first_indices = np.unique(knot_values, return_index=True)
        return replace(
            calibrator,
            knots=tuple(knots[first_indices].tolist()),
            knot_values=tuple(distinct_values.tolist()),
        )

    def compute_cutoffs(self, thresholds: FloatArray) -> FloatArray:
        """Return the rounded score at which the fitted probability reaches each threshold.

        A cutoff of -inf predicts every row positive, and a cutoff of inf none.
        """
        counts = self.sample.cumulative_counts
        if self.scale == "logit" and self.calibrator.slope:
            exact_cutoffs = self.calibrator.compute_cutoff(thresholds)
            rounded_cutoffs = round_cutoffs(exact_cutoffs, counts, _ROUNDING_TOLERANCE)
            return snap_to_decimal_edges(rounded_cutoffs, counts)

        min_covariates = np.clip(
            self.calibrator.solve_covariate(thresholds),
            -_MAX_FINITE_COVARIATE,
            _MAX_FINITE_COVARIATE,
        )
        # The lowest observed score that reaches each threshold.
        cutoffs = np.full(len(thresholds), np.inf)
        for class_slice in self.sample.class_slices:
            scores = self.sample.scores[class_slice]
            indices = np.searchsorted(self._covariate[class_slice], min_covariates)
            is_reached = indices < len(scores)
            cutoffs[is_reached] = np.minimum(cutoffs[is_reached], scores[indices[is_reached]])
        highest_negative_scores, _ = counts.find_adjacent_scores(cutoffs)
        is_treat_all = np.isinf(highest_negative_scores)
        return round_between_scores(np.where(is_treat_all, -np.inf, cutoffs), counts)

    @cached_property
    def calibration_in_the_large(self) -> float | None:
        """The intercept with the slope fixed at 1, or None if it is not finite."""
        covariate, observations, _ = self.points
        if not _has_both_classes(observations):
            return None
        weights = observations.combined_weights
        prevalence = np.average(observations.labels, weights=weights)
        # Start where the fraction of points with a positive logit equals the prevalence.
        initial_intercept = -np.quantile(covariate, [1 - prevalence])
        fit = fit_logistic(
            np.ones((1, len(covariate))),
            observations.labels,
            weights,
            offset=covariate,
            initial_coefficients=initial_intercept,
        )
        return to_finite_or_none(fit.coefficients[0])

    def _select_bin_width(self) -> float:
        """Return a covariate bin width too small to affect the fit, or 0 to fit on the rows."""
        has_empty_class = any(
            row_slice.start == row_slice.stop for row_slice in self._finite_slices
        )
        if len(self.sample) <= _MAX_UNBINNED_ROW_COUNT or has_empty_class:
            return 0.0
        pilot_coefficients, has_finite_mle = _fit_coefficients(self._build_pilot_points())
        if not has_finite_mle:
            return 0.0
        return float(1 / (_BINS_PER_LOGIT * max(abs(pilot_coefficients[1]), 1)))

    def _build_pilot_points(self) -> FitPoints:
        """Sample each class systematically, and weight each sampled row by its class's stride."""
        strides = []
        class_indices = []
        for row_slice in self._finite_slices:
            stride = int(row_slice.stop - row_slice.start) // _PILOT_ROWS_PER_CLASS + 1
            strides.append(stride)
            class_indices.append(np.arange(row_slice.start, row_slice.stop, stride))
        row_indices = np.concatenate(class_indices)
        pilot = self.sample.take_rows(row_indices)
        pilot = replace(pilot, weights=pilot.row_weights * np.take(strides, pilot.labels))
        return FitPoints(self._covariate[row_indices], pilot, pilot.combined_weights**2)

    def _build_bin_points(self, bin_width: float) -> FitPoints:
        """Summarize each class by two points per covariate bin."""
        sample = self.sample
        non_events, events = (
            _summarize_bins(self._covariate[row_slice], sample.take_rows(row_slice), bin_width)
            for row_slice in self._finite_slices
        )
        covariate = np.concatenate([non_events.covariate, events.covariate])
        weights = np.concatenate([non_events.weights, events.weights])
        squared_weights = np.concatenate([non_events.squared_weights, events.squared_weights])
        labels = np.arange(len(covariate)) >= len(non_events.covariate)
        squared_weights *= np.take(sample.class_weights, labels) ** 2

        observations = Observations(labels, weights=weights, class_weights=sample.class_weights)
        if not sample.has_row_costs:
            observations = replace(observations, cost_fp=sample.cost_fp, cost_fn=sample.cost_fn)
        return FitPoints(covariate, observations, squared_weights)


class _ClassPoints(NamedTuple):
    """Weighted points of one class, before the class weight is applied."""

    covariate: FloatArray
    weights: FloatArray
    squared_weights: FloatArray


def _has_both_classes(observations: Observations) -> bool:
    return bool(observations.labels.any() and not observations.labels.all())


def _fit_coefficients(points: FitPoints) -> tuple[FloatArray, bool]:
    """Return the intercept and slope, and whether they have a finite maximum likelihood estimate.

    They have one exactly when the covariate ranges of the two classes overlap.
    """
    covariate, observations, _ = points
    if not _has_both_classes(observations):
        return np.zeros(2), False
    events = covariate[observations.labels]
    non_events = covariate[~observations.labels]
    has_overlap = events.min() < non_events.max() and non_events.min() < events.max()
    design = np.stack([np.ones(len(covariate)), covariate])
    fit = fit_logistic(design, observations.labels, observations.combined_weights)
    return fit.coefficients, bool(has_overlap)


def _summarize_bins(
    covariate: FloatArray, observations: Observations, bin_width: float
) -> _ClassPoints:
    """Replace each bin of the ascending `covariate` by two points with its mean and variance.

    The likelihood is so smooth within a bin that the coefficients change by less than 1e-7.
    """
    row_count = len(covariate)
    if covariate[-1] - covariate[0] >= bin_width * row_count / _MIN_ROWS_PER_BIN:
        row_weights = observations.row_weights
        return _ClassPoints(covariate, row_weights, observations.compute_row_squares(row_weights))

    edges = np.arange(covariate[0], covariate[-1], bin_width)
    starts = np.unique(np.append(0, np.searchsorted(covariate, edges)))
    starts = starts[starts < row_count]
    bin_sizes = np.diff(starts, append=row_count)
    bin_minimums = covariate[starts]
    offsets = covariate - np.repeat(bin_minimums, bin_sizes)

    weights = observations.weights
    if weights is None:
        weighted_offsets = offsets
        bin_weights = bin_squared_weights = bin_sizes.astype(np.float64)
    else:
        weighted_offsets = offsets * weights
        bin_weights = np.add.reduceat(weights, starts)
        bin_squared_weights = np.add.reduceat(observations.compute_row_squares(weights), starts)

    mean_offsets = np.add.reduceat(weighted_offsets, starts) / bin_weights
    mean_squares = np.add.reduceat(weighted_offsets * offsets, starts) / bin_weights
    standard_deviations = np.sqrt(np.maximum(mean_squares - mean_offsets**2, 0))
    means = bin_minimums + mean_offsets
    return _ClassPoints(
        np.concatenate([means - standard_deviations, means + standard_deviations]),
        np.tile(bin_weights / 2, 2),
        np.tile(bin_squared_weights / 2, 2),
    )
