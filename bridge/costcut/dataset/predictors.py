"""The predictors of a formula, read from a table."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from costcut.base.errors import InputError, quote_text
from costcut.dataset.audit_columns import SCORING_OUTPUT_COLUMNS
from costcut.dataset.dataset_settings import DatasetSettings, drop_none
from costcut.dataset.loading import LoadedTable
from costcut.formula.formula_model import ModelData, fit_formula_model
from costcut.formula.model_frame import ModelFrame, read_model_frame
from costcut.formula.terms import Formula, parse_formula
from costcut.io.categorical import OutcomeColumn, read_categorical
from costcut.io.column_names import ROW_NAMES_PATTERN, normalize_name, strip_text
from costcut.io.label_normalization import get_label_normalizer
from costcut.io.recoding import CodesByLabel, get_label_codes, recode_columns
from costcut.io.table import Table
from costcut.schema.notes import Note
from costcut.stats.arrays import BoolArray, FloatArray
from costcut.stats.samples.observations import Observations
from costcut.validation import registry
from costcut.validation.detector import run_detectors
lazy from costcut.formula.expressions import list_column_names

_HEAD_ROW_COUNT = 1000
# Only a table that `apply` wrote is likely to have this column.
_ACTION_LIST_MARKER_COLUMN = "expected_gain"


@dataclass(frozen=True)
class FormulaPredictors:
    """A formula and the values of its variables."""

    formula_text: str
    formula: Formula
    dot_columns: list[str]
    """The columns that `.` stands for."""
    frame: ModelFrame
    notes: list[Note]
    value_labels: dict[str, CodesByLabel]


class _DotExpansion(NamedTuple):
    """The columns that `.` stands for, and a note on any identifiers that it omits."""

    columns: list[str]
    notes: list[Note]


def read_predictors(
    loaded: LoadedTable,
    formula_text: str,
    settings: DatasetSettings,
    subject_column_index: int | None,
) -> FormulaPredictors:
    """Parse a formula and read its variables. The repeated subjects' column cannot be one."""
    table = loaded.table
    dot = _expand_dot(loaded, parse_formula(formula_text), settings, subject_column_index)
    formula = parse_formula(formula_text, dot.columns)
    if not formula.variables:
        raise InputError(
            f"The formula has no predictors; got {quote_text(formula_text)}. Name at least one, "
            "as in 'y ~ a'."
        )
    frame = read_model_frame(formula, table, get_label_normalizer(settings.input.match_case))
    run_detectors(registry.MODEL_FRAME, table, frame, subject_column_index)
    value_labels = get_label_codes(table, formula.columns)
    return FormulaPredictors(formula_text, formula, dot.columns, frame, dot.notes, value_labels)


def read_trained_predictors(
    table: Table, training: FormulaPredictors, *, match_case: bool
) -> FormulaPredictors:
    """Read the variables of `training` from `table`, with the same types and value labels."""
    factor_names = [variable.to_text() for variable in training.frame.factors]
    table = recode_columns(table, training.value_labels)
    normalize_label = get_label_normalizer(match_case)
    frame = read_model_frame(training.formula, table, normalize_label, factor_names)
    return replace(training, frame=frame)


def _expand_dot(
    loaded: LoadedTable,
    formula: Formula,
    settings: DatasetSettings,
    subject_column_index: int | None,
) -> _DotExpansion:
    """Expand `.` with the formula's own spellings, so that `. - Age` removes the column "age"."""
    table = loaded.table
    spellings_by_index = {
        table.get_column_index(name): name
        for variable in formula.all_variables
        for name in list_column_names(variable)
    }
    if not formula.has_dot:
        return _DotExpansion([], [])
    candidates = _list_unreserved_columns(loaded, formula, settings)
    finding = run_detectors(registry.DOT_COLUMNS, table, candidates, subject_column_index)
    identifiers = [] if finding is None else finding.names
    columns = [
        spellings_by_index.get(table.get_column_index(name), name)
        for name in candidates
        if name not in identifiers and _has_several_values(table, name)
    ]
    omitted = [
        name for name in identifiers if table.get_column_index(name) not in spellings_by_index
    ]
    notes = [Note.from_code("row_numbers", columns=omitted)] if omitted else []
    return _DotExpansion(columns, notes)


def _list_unreserved_columns(
    loaded: LoadedTable, formula: Formula, settings: DatasetSettings
) -> list[str]:
    """Return the columns that have no other role in the analysis, and are not row names."""
    table = loaded.table
    design = settings.design
    reserved_names = drop_none(
        loaded.outcome_column,
        formula.outcome,
        settings.input.outcome,
        design.by,
        design.cluster,
        design.weight,
        design.count,
        *dict(design.where),
        *design.coords,
        *settings.time_and_baseline_columns,
        *settings.prediction_columns,
        *settings.id_columns,
    )
    if table.has_column(_ACTION_LIST_MARKER_COLUMN):
        reserved_names += SCORING_OUTPUT_COLUMNS
    reserved_indices = set(map(table.get_column_index, filter(table.has_column, reserved_names)))
    return [
        name
        for index, name in enumerate(map(strip_text, table.column_names))
        if index not in reserved_indices and not ROW_NAMES_PATTERN.fullmatch(normalize_name(name))
    ]


def _has_several_values(table: Table, name: str) -> bool:
    """Return whether the column is neither empty nor constant. Its first rows usually suffice."""
    head = table.take_first_rows(_HEAD_ROW_COUNT)
    return any(len(read_categorical(part, name).levels) > 1 for part in (head, table))


def compute_pilot_predictions(
    predictors: FormulaPredictors, outcome: OutcomeColumn, missing_masks: list[BoolArray]
) -> FloatArray | None:
    """Return a formula's predictions without spatial blocking, or None if a class is missing."""
    row_indices = np.flatnonzero(~reduce(np.logical_or, missing_masks, ~outcome.is_labeled))
    labels = outcome.labels[row_indices]
    if labels.all() or not labels.any():
        return None
    data = ModelData(predictors.frame.take_rows(row_indices), Observations(labels))
    model = fit_formula_model(predictors.formula, predictors.dot_columns, data, None, [])
    probabilities = np.full(len(outcome.is_labeled), np.nan)
    probabilities[row_indices] = model.predictions
    return probabilities
