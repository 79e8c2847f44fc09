"""Inverse probability of censoring weights for each model of a group."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.dataset.categorical_columns import SubgroupColumn
from costcut.dataset.group_data import ModelPredictions, UnweightedGroup
from costcut.stats.adjustment.censoring_strata import CensoringAdjustment
from costcut.stats.adjustment.censoring_weights import CensoringWeights
from costcut.stats.arrays import BoolArray, FloatArray
from costcut.stats.comparison.pilot import fit_pilot_rule
from costcut.stats.policies.decision_rule import DecisionRule
from costcut.stats.samples.scored_sample import ScoredSample
from costcut.validation import registry
from costcut.validation.detector import run_detectors
from costcut.validation.time_unit import HorizonRisks

# A level may be a censoring stratum from this fraction of all the rows.
_MIN_LEVEL_FRACTION = 0.05
_MIN_CENSORED_COUNT = 10
# The models whose scores are tried as predictors of censoring.
_MAX_COVARIATE_MODEL_COUNT = 6


def apply_censoring_weights(
    group: UnweightedGroup, name: str, predictions: ModelPredictions
) -> ModelPredictions:
    """Weight the labeled rows of model `name` to represent its censored rows too."""
    estimator = group.censoring_estimator
    assert estimator is not None
    labeled = predictions.sample
    samples = [labeled] if predictions.unlabeled is None else [labeled, predictions.unlabeled]
    all_rows = ScoredSample.concatenate_samples(
        [replace(sample, weights=None) for sample in samples]
    )
    rule = DecisionRule()
    if not predictions.options.is_probability:
        # A score has no cutoff until one is fitted, here with unstratified weights.
        pilot_sample = replace(labeled, weights=estimator.compute_weights())
        rule = fit_pilot_rule(pilot_sample, predictions.options)
    covariates = chain[FloatArray | BoolArray](
        _iter_level_masks(_list_categorical_covariates(group), estimator),
        _iter_other_scores(group, predictions),
    )
    censoring = CensoringAdjustment.from_rule(estimator, all_rows, rule, covariates)
    followed = all_rows.take_rows(np.flatnonzero(estimator.has_full_follow_up))
    censored = all_rows.take_rows(np.flatnonzero(estimator.is_censored))
    weighted = replace(
        predictions,
        sample=replace(labeled, weights=censoring.weights),
        options=replace(predictions.options, follow_up_samples=(followed, censored)),
        unlabeled=None,
        censoring=censoring,
    )
    if weighted.kind == "prob" and (times := group.survival_times):
        r_model = weighted.score_coding.r_model
        is_cox = bool(r_model and r_model.horizon)
        risks = HorizonRisks(
            model_name=name,
            risks=all_rows.scores,
            labeled=weighted.sample,
            horizon=times.horizon,
            post_horizon_event_count=times.post_horizon_event_count,
            is_cox=is_cox,
        )
        run_detectors(registry.HORIZON_RISKS, risks)
    return weighted


def _list_categorical_covariates(group: UnweightedGroup) -> list[SubgroupColumn]:
    columns = list(group.group_data.subgroups)
    baseline_name = group.group_data.baseline_name
    if group.baseline_decisions and baseline_name is not None:
        codes = np.concatenate(group.baseline_decisions).astype(np.int64)
        columns.append(SubgroupColumn(baseline_name, codes, ["not acting", "acting"]))
    return columns


def _iter_other_scores(
    group: UnweightedGroup, predictions: ModelPredictions
) -> Iterator[FloatArray]:
    """Yield the other models' scores, for the labeled rows and then the censored ones."""
    for other in islice(group.group_data.predictions.values(), _MAX_COVARIATE_MODEL_COUNT):
        if other.sample.scores is not predictions.sample.scores:
            samples = (other.sample, other.unlabeled)
            yield np.concatenate([sample.scores for sample in samples if sample is not None])


def _iter_level_masks(
    columns: Iterable[SubgroupColumn], estimator: CensoringWeights
) -> Iterator[BoolArray]:
    """Yield the mask of each large level. No rows can represent one that was not followed."""
    for column_name, codes, labels in columns:
        level_sizes = np.bincount(codes)
        min_level_size = _MIN_LEVEL_FRACTION * len(codes)
        for code in np.flatnonzero(level_sizes >= min_level_size).tolist():
            mask = codes == code
            censored_count = estimator.is_censored[mask].sum()
            is_followed = estimator.has_full_follow_up[mask].any()
            if censored_count >= max(min_level_size, _MIN_CENSORED_COUNT) and not is_followed:
                raise InputError(
                    f"None of the {level_sizes[code]:,} rows where {quote_text(column_name)} is "
                    f"{quote_text(labels[code])} was followed to the horizon: their longest time "
                    f"is {estimator.time[mask].max():.6g}. Give a shorter "
                    f"{format_option('horizon')}, or exclude those rows."
                )
            yield mask
