"""Checks that a group's rows can support a verdict."""

import numpy as np

from costcut.base.errors import InputError, pluralize, quote_text
from costcut.base.interface import format_option
from costcut.dataset.columns import Dataset
from costcut.dataset.exclusions import RowSelector
from costcut.dataset.group_data import GroupData
from costcut.stats.arrays import is_at_or_above
from costcut.stats.samples.observations import Observations
from costcut.stats.samples.scored_sample import FOLD_COUNT
from costcut.validation import registry
from costcut.validation.baseline_policy import BaselineGroup
from costcut.validation.detector import run_detectors


def check_sufficient_data(
    observations: Observations, dataset: Dataset, selector: RowSelector
) -> None:
    """Raise unless `observations`, the usable rows of `selector`, suffice for an interval."""
    labels = observations.labels
    if not len(labels):
        raise InputError(
            f"None of the {dataset.count_rows(selector):,} rows has every required value. "
            "Check that the named columns are filled in."
        )
    if labels.all() or not labels.any():
        _check_classes_have_values(dataset, selector)
        outcome = dataset.outcome
        label = outcome.event_label if labels[0] else outcome.non_event_label
        raise InputError(
            f"There is only one class, {quote_text(label)}, in the "
            f"{pluralize(observations.row_count, 'row')} used. A verdict needs rows with the "
            "event and rows without it."
        )
    if observations.cluster_ids is None:
        return
    cluster_count = int(np.count_nonzero(np.bincount(observations.cluster_ids)))
    if cluster_count < FOLD_COUNT:
        cluster_column = dataset.cluster_column
        source = f" of {format_option('cluster', cluster_column)}" if cluster_column else ""
        raise InputError(
            f"The rows fall in only {pluralize(cluster_count, 'cluster')}{source}, and a "
            f"confidence interval needs at least {FOLD_COUNT}. To evaluate each separately, use "
            f"{format_option('by')}."
        )


def _check_classes_have_values(dataset: Dataset, selector: RowSelector) -> None:
    """Raise if a column is missing in every row of one class, which excluded that class."""
    outcome = dataset.outcome
    is_labeled = outcome.is_labeled[selector]
    is_event = outcome.labels[selector]
    classes = [
        (outcome.event_label, is_labeled & is_event),
        (outcome.non_event_label, is_labeled & ~is_event),
    ]
    for label, class_mask in classes:
        if not class_mask.any():
            continue
        for name, is_missing in dataset.list_missing_masks():
            if is_missing[selector][class_mask].all():
                raise InputError(
                    f"Column {quote_text(name)} is empty wherever the outcome is "
                    f"{quote_text(label)}, which leaves only one class. Fill it in for those "
                    "rows too."
                )


def check_group_outcome_prevention(group_data: GroupData) -> None:
    """Raise if the baseline's actions appear to have prevented the event."""
    for predictions in group_data.predictions.values():
        sample = predictions.sample
        cutoff = predictions.options.threshold_options.current_cut
        decisions = group_data.baseline_decisions
        if cutoff is not None:
            decisions = is_at_or_above(sample.scores, cutoff)
        if decisions is not None:
            # Any censored rows follow those of the sample.
            run_detectors(registry.BASELINE_OUTCOMES, sample, decisions[: len(sample)])


def check_baseline_score_coverage(
    dataset: Dataset, champion: str | None, selector: RowSelector, model_names: list[str]
) -> None:
    """Raise if a model has predictions on only one side of the baseline policy."""
    if dataset.baseline_decisions is not None:
        baseline_values = dataset.baseline_decisions
    elif champion in dataset.scores:
        baseline_values = dataset.scores[champion]
    else:
        return
    masks = [(name, mask) for name, mask in dataset.missing_masks.items() if name in model_names]
    masks += dataset.predictor_missing_masks.items()
    group = BaselineGroup(
        baseline_values=baseline_values[selector],
        is_champion=dataset.baseline_decisions is None,
        missing_masks=[(name, mask[selector]) for name, mask in masks],
        frequencies=None if dataset.frequencies is None else dataset.frequencies[selector],
    )
    run_detectors(registry.BASELINE_GROUP, group)
