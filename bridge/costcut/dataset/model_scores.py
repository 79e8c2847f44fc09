"""The scores of the prefitted models: columns of the table, and saved R models."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from costcut.config.input_settings import InputSettings
from costcut.dataset.columns import InSampleRows, ScoreEncoding
from costcut.io.categorical import OutcomeColumn
from costcut.io.numeric_columns import get_ordinal_levels, read_scores
from costcut.io.recoding import get_label_codes
from costcut.io.table import Table
from costcut.schema.notes import Note
from costcut.stats.arrays import FloatArray
from costcut.validation import registry
from costcut.validation.detector import run_detectors
from costcut.validation.missing_codes import ScoreValues
from costcut.validation.probability_columns import PredictionColumn
lazy from costcut.inference.r_predictions import score_with_r_model
lazy from costcut.rbridge.saved_model import RModel


@dataclass(frozen=True)
class ModelScores:
    """The scores of all prefitted models, by model name."""

    scores: dict[str, FloatArray]
    encodings: dict[str, ScoreEncoding] = field(default_factory=dict)
    in_sample_rows: list[InSampleRows] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def read_model_scores(
    table: Table,
    probabilities: Mapping[str, FloatArray],
    outcome: OutcomeColumn,
    r_models: Mapping[str, RModel],
    input_settings: InputSettings,
) -> ModelScores:
    """Return the parsed `probabilities`, with the score columns and the R models' predictions."""
    models = ModelScores(dict(probabilities))
    for name in input_settings.score:
        _add_score_column(models, table, name, outcome, input_settings.get_direction(name))
    model_names = (*models.scores, *r_models)
    split = run_detectors(registry.SPLIT_COLUMN, table) if model_names else None
    if split is not None:
        note = Note.from_code("in_sample", column=split.split_column)
        models.in_sample_rows.append(InSampleRows(split.row_mask, model_names, note))
    for name, r_model in r_models.items():
        predictions = score_with_r_model(r_model, table, outcome, input_settings.r_class)
        models.scores[name] = predictions.probabilities
        models.encodings[name] = ScoreEncoding(
            r_model=predictions.saved_model, reference_ranges=predictions.reference_ranges
        )
        models.notes.extend(predictions.notes)
        if predictions.training_rows is not None:
            note = Note.from_code("in_sample", model=r_model.file_name)
            row_mask = predictions.training_rows.row_mask
            models.in_sample_rows.append(InSampleRows(row_mask, (name,), note))
    return models


def _add_score_column(
    models: ModelScores, table: Table, name: str, outcome: OutcomeColumn, direction: int
) -> None:
    """Parse column `name` into `models`, with NaN for any missing-value codes."""
    levels = get_ordinal_levels(table, name)
    scores = read_scores(table, name, levels)
    column = ScoreValues(scores, outcome, direction, table.frequencies)
    finding = None if levels else run_detectors(registry.SCORE_VALUES, column)
    missing_codes = [] if finding is None else finding.values
    if missing_codes:
        scores = np.where(np.isin(scores, missing_codes), np.nan, scores)
        models.notes.append(Note.from_code("missing_code", column=name, codes=missing_codes))
    models.scores[name] = scores
    models.encodings[name] = ScoreEncoding(levels, missing_codes, get_label_codes(table, [name]))


def check_prediction_column(
    table: Table,
    name: str,
    values: FloatArray,
    outcome: OutcomeColumn,
    input_settings: InputSettings,
) -> None:
    """Raise if the `values` of column `name` predict something other than the event."""
    column = PredictionColumn(
        table=table,
        name=name,
        values=values,
        outcome=outcome,
        is_probability=name in input_settings.prob,
        has_survival_times=bool(input_settings.time),
    )
    run_detectors(registry.PREDICTION_COLUMN, column)
