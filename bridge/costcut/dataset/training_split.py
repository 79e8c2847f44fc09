"""A group's training rows, and their overlap with its evaluation rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from costcut.base.errors import InputError
from costcut.dataset.columns import Dataset
from costcut.dataset.exclusions import RowSelector, select_row_indices
from costcut.dataset.group_checks import check_sufficient_data
from costcut.schema.notes import Note
from costcut.stats.arrays import BoolArray
from costcut.validation import registry
from costcut.validation.detector import run_detectors
lazy from costcut.formula.formula_model import ModelData

_MIN_HELD_OUT_ROW_COUNT = 30


class TrainingOverlap(NamedTuple):
    """The training rows to exclude or, if too few rows would remain, the affected models."""

    is_excluded: BoolArray
    in_sample_notes: dict[str, Note]
    """By model name."""


def select_training_rows(
    training: Dataset | None, prevalence: float | None, group: str | None, model_name: str
) -> ModelData | None:
    """Return the weighted rows of `group` on which to fit formula `model_name`."""
    if training is None:
        return None
    is_usable = training.is_complete
    if training.weights is not None:
        is_usable &= training.weights != 0
    if training.groups is not None and group is not None:
        group_code = training.groups.find_code(group)
        if group_code is None:
            raise InputError("The training data has no rows of this group.")
        is_usable &= training.groups.codes == group_code
    row_indices = np.flatnonzero(is_usable & training.outcome.is_labeled)
    observations = training.get_observations(row_indices)
    times = training.survival_times
    try:
        if times is not None:
            censored_rows = np.flatnonzero(is_usable & times.is_censored)
            estimator = times.build_censoring_weights(row_indices, censored_rows, training.weights)
            observations = replace(observations, weights=estimator.compute_weights())
        check_sufficient_data(observations, training, row_indices)
    except InputError as error:
        raise InputError(f"In the training data: {error}") from None
    frame = training.predictors[model_name].frame.take_rows(row_indices)
    group_prevalence = training.compute_group_prevalence(observations, prevalence)
    return ModelData(frame, observations.reweight_to_prevalence(group_prevalence))


def find_training_overlap(
    dataset: Dataset,
    selector: RowSelector,
    is_usable: BoolArray,
    training_data: dict[str, ModelData | None],
) -> TrainingOverlap:
    """Find the selected rows that any model was fitted on. `training_data` is by formula name."""
    is_training = np.zeros_like(is_usable)
    notes: dict[str, Note] = {}
    for in_sample in dataset.in_sample_rows:
        is_marked = in_sample.row_mask[selector]
        if is_marked.any():
            is_training |= is_marked
            notes |= dict.fromkeys(in_sample.model_names, in_sample.note)

    is_evaluable = is_usable & dataset.outcome.is_labeled[selector]
    for name, training in training_data.items():
        if training is None or not is_evaluable.any():
            continue
        row_indices = select_row_indices(selector, is_evaluable)
        frame = dataset.predictors[name].frame.take_rows(row_indices)
        evaluation = ModelData(frame, dataset.get_observations(row_indices))
        overlap = run_detectors(registry.TRAINING_TABLE, evaluation, training)
        if overlap is None:
            continue
        is_training[is_evaluable] |= overlap.row_mask
        notes[name] = Note.from_code("in_sample", train=True)
        if dataset.survival_times is not None:  # The censored training rows cannot be identified.
            return TrainingOverlap(np.zeros_like(is_usable), notes)

    if notes:
        held_out_rows = select_row_indices(selector, is_evaluable & ~is_training)
        held_out = dataset.get_observations(held_out_rows)
        has_one_class = held_out.event_count in (0, held_out.row_count)
        if held_out.row_count < _MIN_HELD_OUT_ROW_COUNT or has_one_class:
            return TrainingOverlap(np.zeros_like(is_usable), notes)
    return TrainingOverlap(is_training, {})
