"""Detector of the rows that an R model was fitted on, from what the model stores about them."""

from collections.abc import Iterator

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.stats.samples.scored_sample import hash_rows
from costcut.validation.findings import TrainingRows
from costcut.validation.training_overlap import MAX_COINCIDENCE_RATE, match_row_hashes
lazy from costcut.rbridge.saved_model import RTrainingData

_MIN_ALIGNED_ROW_COUNT = 20
_MIN_FITTED_CORRELATION = 0.9
_MIN_OUT_OF_BAG_CORRELATION = 0.8
# A short alignment needs a correlation of this many standard errors, up to the maximum.
_CORRELATION_Z = 5
_MAX_REQUIRED_CORRELATION = 0.99

_MIN_DISTINCT_COUNT = 20
_MAX_TIE_FRACTION = 0.1
# A prediction is near a fitted value if it is in the outer tenth of the gap between two of them.
_NEAR_FRACTION = 0.1
_MIN_DISTANCE_FROM_MIDPOINT = 0.45

_MIN_FOREST_ROW_COUNT = 30
_MAX_ERROR_RATIO = 0.8
_CRITICAL_Z = 3


def detect_r_training_rows(
    probabilities: FloatArray, outcomes: FloatArray, training: RTrainingData
) -> TrainingRows | None:
    """Detect the training rows: all the rows, if some are but they cannot be told apart.

    `probabilities` and `outcomes` refer to the model's second class, and are NaN where unknown.
    """
    is_training = _find_training_rows(probabilities, outcomes, training)
    return TrainingRows(is_training) if is_training.any() else None


def _find_training_rows(
    probabilities: FloatArray, outcomes: FloatArray, training: RTrainingData
) -> BoolArray:
    is_training = np.zeros(len(probabilities), np.bool_)
    for row_indices in _iter_candidate_alignments(training, len(probabilities)):
        if _is_aligned(probabilities[row_indices], outcomes[row_indices], training):
            is_training[row_indices] = True
            return is_training

    has_fitted = len(training.fitted) > 0
    has_outcomes = len(training.outcome) == len(training.fitted)
    has_outcomes = has_outcomes and bool(np.isin(training.outcome, (0, 1)).all())
    is_usable = ~np.isnan(probabilities)
    if has_outcomes or not has_fitted:
        is_usable &= ~np.isnan(outcomes)
    if has_fitted and is_usable.any():
        is_shared = match_row_hashes(
            _hash_predictions(probabilities[is_usable], outcomes[is_usable], has_outcomes),
            _hash_predictions(training.fitted, training.outcome, has_outcomes),
        )
        if is_shared.mean() > MAX_COINCIDENCE_RATE:
            is_training[is_usable] = is_shared
        if _is_near_fitted_values(probabilities[is_usable & ~is_training], training.fitted):
            is_training[:] = True
    elif len(training.out_of_bag):
        is_training[:] = _beats_out_of_bag(probabilities[is_usable], outcomes[is_usable], training)
    return is_training


def _hash_predictions(
    probabilities: FloatArray, outcomes: FloatArray, include_outcomes: bool
) -> IntArray:
    rounded = probabilities.astype(np.float32).astype(np.float64)
    return hash_rows([rounded, outcomes == 1] if include_outcomes else [rounded])


def _iter_candidate_alignments(training: RTrainingData, row_count: int) -> Iterator[IntArray]:
    """Yield where the training rows may be: at their row names, at the start, and at the end."""
    training_count = max(len(training.fitted), len(training.out_of_bag))
    if training_count < _MIN_ALIGNED_ROW_COUNT:
        return
    first_rows = np.arange(training_count)
    last_rows = np.arange(row_count - training_count, row_count)
    for indices in (training.row_numbers - 1, first_rows, last_rows):
        if len(indices) == training_count and ((indices >= 0) & (indices < row_count)).all():
            yield indices.astype(np.int64)


def _is_aligned(probabilities: FloatArray, outcomes: FloatArray, training: RTrainingData) -> bool:
    """Return whether the outcomes match, and the predictions correlate within each class."""
    if len(training.outcome) == len(outcomes) and (abs(outcomes - training.outcome) > 0).any():
        return False
    if len(training.fitted):
        stored = training.fitted
        min_correlation = _MIN_FITTED_CORRELATION
    else:  # A forest stores no fitted values, but its out-of-bag predictions correlate with them.
        stored = training.out_of_bag
        min_correlation = _MIN_OUT_OF_BAG_CORRELATION
    is_usable = ~np.isnan(probabilities + stored)
    classes = np.nan_to_num(outcomes, nan=-1)
    class_masks = [(classes == value) & is_usable for value in (0, 1, -1)]
    class_masks = [mask for mask in class_masks if mask.any()]
    if not class_masks:
        return False
    x = _center_within_classes(probabilities, class_masks)
    y = _center_within_classes(stored, class_masks)
    significant_correlation = min(_CORRELATION_Z / len(x) ** 0.5, _MAX_REQUIRED_CORRELATION)
    min_correlation = max(min_correlation, significant_correlation)
    return bool(x @ y > min_correlation * np.sqrt((x @ x) * (y @ y)))


def _center_within_classes(values: FloatArray, class_masks: list[BoolArray]) -> FloatArray:
    return np.concatenate([values[mask] - values[mask].mean() for mask in class_masks])


def _is_near_fitted_values(probabilities: FloatArray, fitted: FloatArray) -> bool:
    """Return whether too many predictions nearly equal a fitted value, as with rounded inputs."""
    fitted_values = np.unique(fitted)
    values = np.unique(probabilities)
    values = values[(values > fitted_values[0]) & (values < fitted_values[-1])]
    tie_fraction = 1 - len(fitted_values) / len(fitted)
    if tie_fraction > _MAX_TIE_FRACTION or len(values) < _MIN_DISTINCT_COUNT:
        return False
    upper_indices = np.searchsorted(fitted_values, values)
    lower = fitted_values[upper_indices - 1]
    gap_fractions = (values - lower) / (fitted_values[upper_indices] - lower)
    near_fraction = np.mean(abs(gap_fractions - 0.5) > _MIN_DISTANCE_FROM_MIDPOINT)
    expected_fraction = _NEAR_FRACTION + 2 * tie_fraction + MAX_COINCIDENCE_RATE
    # A proportion's standard error is at most 0.5 / sqrt(n).
    return bool(near_fraction > expected_fraction + _CRITICAL_Z * 0.5 / len(values) ** 0.5)


def _beats_out_of_bag(
    probabilities: FloatArray, outcomes: FloatArray, training: RTrainingData
) -> bool:
    """Return whether a forest's Brier score beats its out-of-bag one and its own expectation."""
    if len(probabilities) < _MIN_FOREST_ROW_COUNT or outcomes.std() == 0:
        return False
    out_of_bag = training.out_of_bag
    if len(training.outcome) == len(out_of_bag):
        out_of_bag_error = np.nanmean((out_of_bag - training.outcome) ** 2)
    else:
        out_of_bag_error = np.nanmean(training.out_of_bag_error)
    training_rate = np.nanmean(out_of_bag)
    squared_errors = (probabilities - outcomes) ** 2
    # Scale each by the error of predicting the event rate of its own rows.
    reference_error = out_of_bag_error / (training_rate * (1 - training_rate))
    scaled_errors = squared_errors / outcomes.var()
    standard_error = scaled_errors.std() * np.sqrt(1 / len(scaled_errors) + 1 / len(out_of_bag))
    max_error = min(
        _MAX_ERROR_RATIO * reference_error, reference_error - _CRITICAL_Z * standard_error
    )
    gains = probabilities * (1 - probabilities) - squared_errors
    beats_expectation = gains.mean() > _CRITICAL_Z * gains.std() / len(gains) ** 0.5
    return bool(scaled_errors.mean() < max_error and beats_expectation)
