"""The weighting classes and verdict adjustments that a group's missing data call for."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from costcut.dataset.exclusions import Exclusions
from costcut.dataset.group_data import SplitDecisions
from costcut.stats.adjustment.imputation import compute_calibration_z_score, impute_labels
from costcut.stats.adjustment.missingness import (
    MissingnessAdjustment,
    MissingnessDiagnostics,
    is_missingness_material,
)
from costcut.stats.adjustment.unlabeled_tail import find_unlabeled_side
from costcut.stats.adjustment.weighting_classes import NO_CLASS, WeightingClasses
from costcut.stats.arrays import FloatArray
from costcut.stats.calibration.logistic import logit
from costcut.stats.samples.scored_sample import ScoredSample

# One model's unlabeled tail above this fraction of all rows withholds the other models' verdicts.
_SELECTIVE_TAIL_FRACTION = 0.15
# An unlabeled tail with this fraction of the unlabeled rows is a sufficient explanation of them.
_DOMINANT_TAIL_FRACTION = 0.8

_BASELINE_CRITICAL_Z_SCORE = 3
_QUARTILE_LEVELS = (0.25, 0.5, 0.75)
# A class is unrepresented if it has fewer labeled rows than this, and too many unlabeled per label.
_MIN_LABELED_PER_CLASS = 3
_MAX_UNLABELED_PER_LABELED = 10
_MAX_UNREPRESENTED_FRACTION = 0.02  # of all rows

_MIN_PREVALENCE_SHIFT = 0.25  # logits
_MISSING_SCORE_CRITICAL_Z_SCORE = 2


class PartiallyLabeledSample(NamedTuple):
    """One model's scores for the rows with and without a label, before any class weights."""

    labeled: ScoredSample
    unlabeled: ScoredSample
    is_probability: bool
    is_external: bool
    """Whether the model was fitted on other rows, so that these labels can contradict it."""


def adjust_for_missing_outcomes(
    samples: dict[str, PartiallyLabeledSample],
    *,
    is_meaning_stated: bool,
    is_prevalence_stated: bool,
) -> tuple[WeightingClasses | None, dict[str, MissingnessAdjustment]]:
    """Return the weighting classes that all models share, and each model's adjustment.

    `is_meaning_stated` is true if the `blank_outcome` option says what an empty outcome means.
    """
    first_sample = next(iter(samples.values()))
    unlabeled_count = first_sample.unlabeled.row_count
    total_count = first_sample.labeled.row_count + unlabeled_count
    is_one_sided = any(
        sample.is_probability and find_unlabeled_side(sample.labeled, sample.unlabeled)
        for sample in samples.values()
    )
    if not is_one_sided and not is_missingness_material(first_sample.labeled, unlabeled_count):
        return None, {}

    # The model whose scores best explain the missing labels determines the adjustment.
    diagnostics_by_model = {name: _diagnose_missingness(sample) for name, sample in samples.items()}
    selecting_name = max(samples, key=lambda name: diagnostics_by_model[name].max_chi_square)
    selecting_sample = samples[selecting_name]
    diagnostics = diagnostics_by_model[selecting_name]
    tail = diagnostics.unlabeled_tail
    classes = diagnostics.build_weighting_classes()

    imputed_label = None
    has_dominant_tail = tail and tail.row_count >= _DOMINANT_TAIL_FRACTION * unlabeled_count
    if classes is not None and diagnostics.has_adjusted_weights(classes):
        classes = None
    elif not is_meaning_stated and not has_dominant_tail:
        is_external_probability = selecting_sample.is_probability and selecting_sample.is_external
        imputed_label = diagnostics.infer_unlabeled_class(
            is_calibrated=is_external_probability and not is_prevalence_stated
        )

    if imputed_label is not None:
        if is_prevalence_stated:  # it already compensates for an underrepresented class
            return None, {}
        # One class also explains the unlabeled rows in any tail.
        return classes, {
            name: _build_imputed_adjustment(sample, as_events=imputed_label)
            for name, sample in samples.items()
        }

    is_selective = tail is not None and tail.row_count > _SELECTIVE_TAIL_FRACTION * total_count
    adjustments = dict.fromkeys(samples, MissingnessAdjustment(has_selective_labels=is_selective))
    adjustments[selecting_name] = MissingnessAdjustment(unlabeled_tail=tail)
    return classes, adjustments


def split_classes_by_baseline(
    samples: dict[str, PartiallyLabeledSample],
    baseline_decisions: SplitDecisions,
    classes: WeightingClasses | None,
    adjustments: dict[str, MissingnessAdjustment],
    *,
    is_missing_at_random: bool,
) -> tuple[WeightingClasses | None, dict[str, MissingnessAdjustment]]:
    """Replace `classes` and `adjustments` if the baseline determines which rows are labeled.

    The new classes are score bins split by the baseline's decision. On a side that is mostly
    unlabeled, the labeled rows are taken to be selected overrides, unless `is_missing_at_random`.
    """
    first_sample = next(iter(samples.values()))
    labeled = first_sample.labeled
    unlabeled = first_sample.unlabeled
    if not is_missingness_material(labeled, unlabeled.row_count):
        return classes, adjustments
    if not _has_different_action_rates(first_sample, baseline_decisions):
        return classes, adjustments

    # A class id is 2 * score bin + decision.
    edges = _select_score_edges(first_sample)
    class_count = 2 * (len(edges) + 1)
    labeled_ids = 2 * np.searchsorted(edges, labeled.scores, "right")
    labeled_ids += baseline_decisions.labeled
    unlabeled_ids = 2 * np.searchsorted(edges, unlabeled.scores, "right")
    unlabeled_ids += baseline_decisions.unlabeled
    labeled_counts = np.bincount(labeled_ids, labeled.frequencies, class_count)
    unlabeled_counts = np.bincount(unlabeled_ids, unlabeled.frequencies, class_count)

    is_unrepresented = labeled_counts < _MIN_LABELED_PER_CLASS
    is_unrepresented &= unlabeled_counts > _MAX_UNLABELED_PER_LABELED * labeled_counts
    total_count = labeled.row_count + unlabeled.row_count
    unrepresented_count = unlabeled_counts[is_unrepresented].sum()
    is_selective = bool(unrepresented_count > _MAX_UNREPRESENTED_FRACTION * total_count)
    if not is_missing_at_random:
        labeled_by_side = labeled_counts.reshape(-1, 2).sum(axis=0)
        unlabeled_by_side = unlabeled_counts.reshape(-1, 2).sum(axis=0)
        is_selective |= bool((unlabeled_by_side > labeled_by_side).any())

    split_classes = WeightingClasses(
        labeled_ids=np.where(is_unrepresented[labeled_ids], NO_CLASS, labeled_ids),
        unlabeled_ids=np.where(is_unrepresented[unlabeled_ids], NO_CLASS, unlabeled_ids),
    )
    adjustment = MissingnessAdjustment(has_selective_labels=is_selective)
    return split_classes, dict.fromkeys(samples, adjustment)


def adjust_for_missing_scores(
    sample: ScoredSample, exclusions: Exclusions, *, assume_calibrated: bool
) -> MissingnessAdjustment:
    """Detect outcome-dependent sampling, in which mainly the rows of one class lack a score.

    The imputed scenario reweights `sample` to the prevalence among all labeled rows.
    """
    unscored_event_count, unscored_count = exclusions.event_and_labeled_counts
    scored_rate = sample.event_count / sample.row_count
    overall_rate = (unscored_event_count + sample.event_count) / (unscored_count + sample.row_count)
    standard_error = (scored_rate * (1 - scored_rate) / sample.row_count) ** 0.5
    is_immaterial = abs(logit(overall_rate) - logit(scored_rate)) < _MIN_PREVALENCE_SHIFT
    margin = _MISSING_SCORE_CRITICAL_Z_SCORE * standard_error
    if is_immaterial or abs(overall_rate - scored_rate) < margin:
        return MissingnessAdjustment()

    event_factor = overall_rate / scored_rate
    non_event_factor = (1 - overall_rate) / (1 - scored_rate)
    weights = sample.row_weights * np.where(sample.labels, event_factor, non_event_factor)
    reweighted_sample = replace(sample, weights=weights)
    if assume_calibrated:
        scored_z_score = abs(compute_calibration_z_score(sample))
        reweighted_z_score = abs(compute_calibration_z_score(reweighted_sample))
        if scored_z_score < max(_MISSING_SCORE_CRITICAL_Z_SCORE, reweighted_z_score):
            return MissingnessAdjustment()  # the scored rows fit the model without reweighting
    return MissingnessAdjustment(imputed_sample=reweighted_sample, scenario="unscored")


def _diagnose_missingness(sample: PartiallyLabeledSample) -> MissingnessDiagnostics:
    """Test the score and, with per-row costs, the margin, since either may have selected rows."""
    by_margin_values = (False, True) if sample.labeled.has_row_costs else (False,)
    candidates = [
        MissingnessDiagnostics(
            sample.labeled,
            sample.unlabeled,
            is_probability=sample.is_probability,
            by_margin=by_margin,
        )
        for by_margin in by_margin_values
    ]
    return max(candidates, key=lambda diagnostics: diagnostics.max_chi_square)


def _build_imputed_adjustment(
    sample: PartiallyLabeledSample, *, as_events: bool
) -> MissingnessAdjustment:
    imputed_sample = impute_labels(sample.labeled, sample.unlabeled, as_events=as_events)
    return MissingnessAdjustment(
        imputed_sample=imputed_sample.reset_cluster_ids(),
        scenario="events" if as_events else "non-events",
    )


def _has_different_action_rates(sample: PartiallyLabeledSample, decisions: SplitDecisions) -> bool:
    """Compare the labeled with the unlabeled rows' rate of positives (two-proportion z-test)."""
    labeled_count = sample.labeled.row_count
    unlabeled_count = sample.unlabeled.row_count
    labeled_positives = sample.labeled.count_rows(decisions.labeled)
    unlabeled_positives = sample.unlabeled.count_rows(decisions.unlabeled)
    pooled_rate = (labeled_positives + unlabeled_positives) / (labeled_count + unlabeled_count)
    variance = pooled_rate * (1 - pooled_rate) * (1 / labeled_count + 1 / unlabeled_count)
    difference = abs(labeled_positives / labeled_count - unlabeled_positives / unlabeled_count)
    return bool(difference > _BASELINE_CRITICAL_Z_SCORE * variance**0.5)


def _select_score_edges(sample: PartiallyLabeledSample) -> FloatArray:
    """Return the quartiles of the labeled scores and, for probabilities, the median threshold."""
    labeled = sample.labeled
    edges = list(np.quantile(labeled.representative_scores, _QUARTILE_LEVELS))
    if sample.is_probability:
        edges.append(np.median(labeled.threshold))
    return np.unique(edges).astype(labeled.scores.dtype)
