"""Imputation of one class for all missing labels, and the evidence for choosing that class."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from costcut.stats.metrics.auc import compute_mann_whitney_z
from costcut.stats.samples.cumulative_counts import CumulativeCounts
from costcut.stats.samples.scored_sample import ScoredSample

# Two score distributions are similar below this Mann–Whitney z-score.
_MAX_SIMILAR_Z_SCORE = 3
# The reduction in a squared z-score that favors one hypothesis over another.
_MIN_CHI_SQUARE_REDUCTION = 3
# This many unlabeled rows could reverse the result, so it is enough that they could be one class.
_LARGE_UNLABELED_FRACTION = 0.2
_MIN_ROWS_PER_CLASS = 5
# Calibration z-scores: a good fit, an acceptable fit, and clear miscalibration.
_MAX_GOOD_FIT_Z_SCORE = 2
MAX_ACCEPTABLE_FIT_Z_SCORE = 2.5
MIN_MISCALIBRATED_Z_SCORE = 3


class ScoreSimilarity(NamedTuple):
    """A comparison of the unlabeled rows' scores with each class's. True denotes the events."""

    similar_classes: list[bool]
    """The classes whose scores do not differ significantly from the unlabeled scores."""
    matching_class: bool | None
    """The class that matches the unlabeled scores clearly better than all labeled rows do."""
    plausible_class: bool | None
    """A similar class, if so many rows are unlabeled that it must be considered."""
    minority_count: int
    """The number of labeled rows in the smaller class."""


def impute_labels(
    labeled: ScoredSample, unlabeled: ScoredSample, *, as_events: bool
) -> ScoredSample:
    """Concatenate both samples, with the label `as_events` for every row of `unlabeled`."""
    imputed = replace(unlabeled, labels=np.full(len(unlabeled), as_events))
    return ScoredSample.concatenate_samples([labeled, imputed])


def compute_calibration_z_score(sample: ScoredSample) -> float:
    """Return the z-score of observed minus expected events in `sample`."""
    weights = sample.row_weights
    probabilities = sample.scores.astype(np.float64)
    squared_weights = sample.compute_row_squares(weights)
    variance = squared_weights @ (probabilities * (1 - probabilities))
    # Keep the variance positive when every probability is 0 or 1.
    variance += squared_weights.sum() / sample.row_count
    return float(weights @ (sample.labels - probabilities) / variance**0.5)


def build_missingness_counts(labeled: ScoredSample, unlabeled: ScoredSample) -> CumulativeCounts:
    """Build the unweighted cumulative counts in which the event is a missing label."""
    combined = ScoredSample.concatenate_samples(
        [
            ScoredSample.from_unweighted(
                np.full(len(sample), is_missing), sample.scores, sample.frequencies
            )
            for sample, is_missing in ((labeled, False), (unlabeled, True))
        ]
    )
    return replace(combined, bin_edges=labeled.bin_edges).sort_rows().cumulative_counts


def compare_score_distributions(labeled: ScoredSample, unlabeled: ScoredSample) -> ScoreSimilarity:
    """Compare the unlabeled scores with each class's scores by Mann–Whitney tests."""

    def compute_distance(reference: ScoredSample) -> float:
        """Return the absolute z-score between the scores of `reference` and `unlabeled`."""
        return abs(compute_mann_whitney_z(build_missingness_counts(reference, unlabeled)))

    classes = {
        label: labeled.take_rows(np.flatnonzero(labeled.labels == label)) for label in (False, True)
    }
    distances = {label: compute_distance(sample) for label, sample in classes.items()}
    similar_classes = [label for label in classes if distances[label] < _MAX_SIMILAR_Z_SCORE]
    minority_count = min(sample.row_count for sample in classes.values())
    if not similar_classes:
        return ScoreSimilarity(similar_classes, None, None, minority_count)

    nearest_class = distances[True] < distances[False]
    chi_square_reduction = compute_distance(labeled) ** 2 - distances[nearest_class] ** 2
    total_count = labeled.row_count + unlabeled.row_count
    has_many_unlabeled = unlabeled.row_count >= _LARGE_UNLABELED_FRACTION * total_count
    return ScoreSimilarity(
        similar_classes,
        matching_class=nearest_class if chi_square_reduction > _MIN_CHI_SQUARE_REDUCTION else None,
        plausible_class=similar_classes[0] if has_many_unlabeled else None,
        minority_count=minority_count,
    )


def infer_class_from_calibration(
    labeled: ScoredSample,
    unlabeled: ScoredSample,
    similarity: ScoreSimilarity,
    *,
    is_score_dependent: bool,
) -> bool | None:
    """Return the class whose imputation agrees with calibrated probabilities, if there is one."""
    labeled_z = compute_calibration_z_score(labeled)
    imputed_z = {
        label: compute_calibration_z_score(impute_labels(labeled, unlabeled, as_events=label))
        for label in (False, True)
    }
    # The class that the labeled rows have too few of.
    deficit_class = labeled_z < 0
    corrected_z = imputed_z[deficit_class]
    is_similar = deficit_class in similarity.similar_classes

    is_calibrated = abs(corrected_z) < max(MAX_ACCEPTABLE_FIT_Z_SCORE, abs(labeled_z) / 2)
    is_improved = labeled_z**2 - corrected_z**2 > _MIN_CHI_SQUARE_REDUCTION
    if is_calibrated and is_improved and (is_score_dependent or is_similar):
        return deficit_class

    # If imputing all rows overcorrects, imputing some of them would calibrate the model.
    is_overcorrected = labeled_z * corrected_z < 0
    if abs(labeled_z) > MIN_MISCALIBRATED_Z_SCORE and is_overcorrected and is_score_dependent:
        return deficit_class

    # If enough labeled rows fit the model, an imputation must fit it too.
    if abs(labeled_z) < _MAX_GOOD_FIT_Z_SCORE and similarity.minority_count >= _MIN_ROWS_PER_CLASS:
        for label in (similarity.matching_class, similarity.plausible_class):
            if label is not None and abs(imputed_z[label]) < _MAX_GOOD_FIT_Z_SCORE:
                return label
        return None

    is_preferred = similarity.plausible_class is None or abs(corrected_z) < abs(labeled_z)
    return deficit_class if is_preferred and is_similar else similarity.plausible_class
