"""The weights stage: adjustment for missing outcomes, a stated prevalence and censoring."""

from dataclasses import replace

from costcut.dataset.group_data import GroupData, ModelPredictions, UnweightedGroup
from costcut.stats.adjustment.missingness import MissingnessAdjustment
from costcut.stats.adjustment.weighting_classes import WeightingClasses
from costcut.stats.samples.scored_sample import ScoredSample
lazy from costcut.weighting.censoring import apply_censoring_weights
lazy from costcut.weighting.missing_outcomes import (
    PartiallyLabeledSample,
    adjust_for_missing_outcomes,
    adjust_for_missing_scores,
    split_classes_by_baseline,
)


def apply_group_weights(group: UnweightedGroup, blank_outcome: str | None) -> GroupData:
    """Give each model's sample its final weights, and record what limits its verdict.

    `blank_outcome` is the option that says what an empty outcome means.
    """
    group_data = group.group_data
    weighting_classes, missingness_by_model = _adjust_for_unlabeled_rows(group, blank_outcome)

    # The models share their rows, and so share these weights.
    first_model = next(iter(group_data.predictions.values()))
    observations = first_model.sample.reset_cluster_ids()
    if weighting_classes is not None and first_model.unlabeled is not None:
        weights = weighting_classes.compute_adjusted_weights(observations, first_model.unlabeled)
        observations = replace(observations, weights=weights)
    observations = observations.reweight_to_prevalence(group_data.prevalence)

    weighted_models = {}
    for name, predictions in group_data.predictions.items():
        sample = ScoredSample.from_observations(
            observations, predictions.sample.scores, predictions.sample.bin_edges
        )
        predictions = replace(predictions, sample=sample)
        if group.censoring_estimator is not None:
            predictions = apply_censoring_weights(group, name, predictions)
        missingness = missingness_by_model.get(name, MissingnessAdjustment())
        weighted_models[name] = _record_limitations(group, name, predictions, missingness)

    champion = None
    if group_data.champion is not None and group_data.baseline_name is not None:
        champion = weighted_models[group_data.baseline_name]
    return replace(
        group_data,
        predictions=weighted_models,
        weighting_classes=weighting_classes,
        champion=champion,
    )


def _adjust_for_unlabeled_rows(
    group: UnweightedGroup, blank_outcome: str | None
) -> tuple[WeightingClasses | None, dict[str, MissingnessAdjustment]]:
    """Return the weighting classes that the models share, and each model's adjustment."""
    if group.censoring_estimator is not None:  # the unlabeled rows are censored, not missing
        return None, {}
    samples = {
        name: PartiallyLabeledSample(
            labeled=model.sample,
            unlabeled=model.unlabeled,
            is_probability=model.options.is_probability,
            is_external=not model.options.is_cross_fitted,
        )
        for name, model in group.group_data.predictions.items()
        if model.unlabeled is not None
    }
    if not samples:
        return None, {}
    weighting_classes, missingness_by_model = adjust_for_missing_outcomes(
        samples,
        is_meaning_stated=blank_outcome is not None,
        is_prevalence_stated=group.group_data.prevalence is not None,
    )
    if group.baseline_decisions is None:
        return weighting_classes, missingness_by_model
    return split_classes_by_baseline(
        samples,
        group.baseline_decisions,
        weighting_classes,
        missingness_by_model,
        is_missing_at_random=blank_outcome == "unknown",
    )


def _record_limitations(
    group: UnweightedGroup,
    name: str,
    predictions: ModelPredictions,
    missingness: MissingnessAdjustment,
) -> ModelPredictions:
    """Record missing data and in-sample predictions in the model's evaluation options."""
    exclusions = group.group_data.exclusions
    has_incomplete_rows = exclusions.counts_by_reason["no_value"] > 0
    if missingness.is_empty and has_incomplete_rows and group.group_data.prevalence is None:
        missingness = adjust_for_missing_scores(
            predictions.sample, exclusions, assume_calibrated=predictions.kind == "prob"
        )
    in_sample_note = group.in_sample_notes.get(name)
    options = replace(
        predictions.options, missingness=missingness, is_in_sample=in_sample_note is not None
    )
    if options.in_sample_predictions is not None:
        reweighted = ScoredSample.from_observations(
            predictions.sample, options.in_sample_predictions.scores
        )
        options = replace(options, in_sample_predictions=reweighted)
    notes = [in_sample_note] if in_sample_note else []
    return replace(predictions, options=options, notes=notes + predictions.notes)
