"""Event probabilities for a table's rows, from a saved R model."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from costcut.base.errors import InputError, format_list, quote_text
from costcut.base.interface import format_option
from costcut.formula.model_frame import is_numeric_column
from costcut.io.categorical import OutcomeColumn, read_categorical
from costcut.io.column_names import normalize_name
from costcut.io.label_normalization import (
    LabelNormalizer,
    normalize_boolean_label,
    normalize_label_exact,
    normalize_label_loose,
    normalize_outcome_label,
    parse_boolean_label,
    sort_label_keys,
)
from costcut.io.number_parsing import match_pattern, read_numbers
from costcut.io.table import MISSING_TOKENS, Table, is_text_column
from costcut.rbridge.r_values import TEXT_TYPES, RList, RVector
from costcut.rbridge.saved_model import RModel
from costcut.rbridge.table_conversion import to_r_vector
from costcut.schema.notes import Note
from costcut.schema.stored_rule import ReferenceRange, SavedRModel
from costcut.stats.arrays import FloatArray, IntArray
from costcut.validation import registry
from costcut.validation.detector import run_detectors
from costcut.validation.findings import TrainingRows
from costcut.validation.r_encodings import REFIT_HINT, AssumedLevels, ClassMatch
from costcut.validation.reference_ranges import compute_reference_range

# A predictor with no more distinct values is a code, and has no meaningful range.
_MAX_CODE_COUNT = 12
_MAX_LISTED_COLUMN_COUNT = 25
_RESPONSE_SAMPLE_SIZE = 20_000
_COMPLEMENT_DECIMAL_COUNT = 15


@dataclass(frozen=True)
class RModelPredictions:
    """An R model's event probabilities, and what is needed to apply the model again."""

    probabilities: FloatArray
    saved_model: SavedRModel
    notes: list[Note]
    training_rows: TrainingRows | None
    reference_ranges: list[ReferenceRange]


def score_with_r_model(
    model: RModel, table: Table, outcome: OutcomeColumn, event_class: str | None
) -> RModelPredictions:
    """Predict the event in `table`. `event_class` is the model's label for it, if stated."""
    assumed_levels = _infer_forest_levels(model, table)
    # R predicts the second of its two classes.
    probabilities = model.predict_probabilities(
        build_predictor_frame(model, table, assumed_levels, strict=True)
    )
    if np.isnan(probabilities).all():
        raise InputError(
            f"{model.file_name} predicts NA for every row. Either each row lacks a value, or a "
            "column lost its type when it was saved: then give the rows as an .rds file."
        )
    is_event_second = bool(model.horizon) or _is_event_second_class(
        model, table, outcome, probabilities, event_class
    )
    outcomes = np.where(outcome.is_labeled, outcome.labels == is_event_second, np.nan)
    notes = _check_level_order(model, table, assumed_levels, outcomes)
    training_rows = run_detectors(
        registry.R_TRAINING_DATA, probabilities, outcomes, model.get_training_data()
    )
    saved_model = SavedRModel(
        model.file_name,
        model.sha256,
        model.classes[1 if is_event_second else 0],
        model.predictor_columns,
        assumed_levels,
        model.versions,
        model.horizon,
    )
    return RModelPredictions(
        probabilities=probabilities if is_event_second else compute_complement(probabilities),
        saved_model=saved_model,
        notes=notes,
        training_rows=training_rows,
        reference_ranges=_compute_predictor_ranges(model, table, assumed_levels),
    )


def read_numeric_predictor(name: str, table: Table) -> FloatArray:
    """Read the numeric predictor that R calls `name`."""
    return read_numbers(table, _find_column(table, name) or name).values


def compute_complement(probabilities: FloatArray) -> FloatArray:
    """Return 1 - `probabilities`, rounded because 1 - 0.8 is just below a threshold of 0.2."""
    return np.round(1 - probabilities, _COMPLEMENT_DECIMAL_COUNT)


def _compute_predictor_ranges(
    model: RModel, table: Table, assumed_levels: Mapping[str, list[str]]
) -> list[ReferenceRange]:
    ranges = []
    for name in model.predictor_columns:
        is_factor = name in model.factor_levels or name in assumed_levels
        if is_factor or not is_numeric_column(table, _get_predictor_column(model, table, name)):
            continue
        values = read_numeric_predictor(name, table)
        values = values[~np.isnan(values)]
        if len(np.unique(values)) > _MAX_CODE_COUNT:
            ranges.append(compute_reference_range(name, values))
    return ranges


def _find_column(table: Table, r_name: str) -> str | None:
    """Return the column that R calls `r_name`: read.csv turns "loan amount" into loan.amount."""
    if table.has_column(r_name):
        return r_name
    for name in table.column_names:
        syntactic_name = re.sub(r"^(?![^\W\d_])", "X", re.sub(r"\W", ".", name.strip()))
        if normalize_name(syntactic_name) == normalize_name(r_name):
            return name
    return None


def _get_predictor_column(model: RModel, table: Table, r_name: str) -> str:
    """Return the column that R calls `r_name`, or raise with all the missing predictors."""
    column_name = _find_column(table, r_name)
    if column_name is not None:
        return column_name
    missing_names = [name for name in model.predictor_columns if _find_column(table, name) is None]
    raise InputError(
        f"{model.file_name} needs {format_list(missing_names)}, which {table.source_name} lacks. "
        f"Its columns are {format_list(table.column_names, _MAX_LISTED_COLUMN_COUNT)}."
    )


def build_predictor_frame(
    model: RModel, table: Table, assumed_levels: Mapping[str, list[str]], *, strict: bool
) -> RList:
    """Return a data frame of the predictors, with the types that the model was fitted on.

    A label that the model has not seen is an error if `strict`, and otherwise missing.
    """
    strict_file_name = model.file_name if strict else None
    columns = {}
    for name in model.predictor_columns:
        column_name = _get_predictor_column(model, table, name)
        levels = model.factor_levels.get(name) or assumed_levels.get(name)
        r_type = model.column_types.get(name)
        columns[name] = _convert_predictor(table, column_name, r_type, levels, strict_file_name)
    return RList.from_columns(columns)


def _convert_predictor(
    table: Table,
    name: str,
    r_type: str | None,
    levels: list[str] | None,
    strict_file_name: str | None,
) -> RVector:
    if levels:
        factor = _convert_to_factor(table, name, levels, strict_file_name)
        if r_type == "character":
            return replace(factor, kind="text")
        return replace(factor, ordered=r_type == "ordered")
    if r_type == "character":
        return to_r_vector(table, name, "text")
    if r_type == "logical":
        factor = _convert_to_factor(table, name, ["FALSE", "TRUE"], strict_file_name)
        return RVector("logical", np.where(factor.missing_mask, np.nan, factor.values == "TRUE"))
    vector = to_r_vector(table, name)
    if vector.kind in TEXT_TYPES and (r_type == "numeric" or is_numeric_column(table, name)):
        return RVector.from_values("double", read_numbers(table, name).values)
    return replace(vector, kind="double") if r_type == "numeric" else vector


def _convert_to_factor(
    table: Table, name: str, levels: list[str], strict_file_name: str | None
) -> RVector:
    """Match a column's labels to `levels`. With a model's file name, raise on any other label."""
    column = read_categorical(table, name, _select_label_normalizer(levels))
    # The extra last element is for the missing code, -1.
    levels_by_code = np.full(len(column.levels) + 1, None, object)
    for level in levels:
        code = column.find_code(level)
        if code is not None:
            levels_by_code[code] = level
    values = levels_by_code[column.codes]
    raw_column = table.get_column(name)
    if is_text_column(raw_column):
        # read.csv keeps an empty cell as a level, and "NA" can be one too.
        for level in levels:
            if normalize_name(level) in MISSING_TOKENS:
                values[match_pattern(raw_column.cast("string"), f"^{re.escape(level)}$")] = level
    if strict_file_name:
        is_unseen = np.equal(values, np.array(None)) & (column.codes >= 0)
        hint = f"Its levels are {format_list(levels)}. Correct those rows, or exclude them."
        description = f"that {strict_file_name} was not fitted on"
        table.reject_invalid_values(name, is_unseen, description, hint)
    return RVector("factor", values, levels=levels)


def _select_label_normalizer(levels: list[str]) -> LabelNormalizer:
    """Return the loosest normalizer that keeps `levels` distinct."""
    for normalize_label in (normalize_boolean_label, normalize_label_loose):
        if len(set(map(normalize_label, levels))) == len(levels):
            return normalize_label
    return normalize_label_exact


def _infer_forest_levels(model: RModel, table: Table) -> dict[str, list[str]]:
    """For a forest that stores only factor codes, return the table's levels in R's order."""
    levels_by_column = {}
    for name, max_split in model.max_split_values.items():
        column_name = _get_predictor_column(model, table, name)
        vector = to_r_vector(table, column_name)
        # The highest split of a factor lies between its last two codes.
        level_count = np.ceil(max_split)
        is_text = vector.kind == "text" and not is_numeric_column(table, column_name)
        if vector.kind == "factor" or is_text:
            levels = vector.levels or sort_label_keys(
                {label: label for label in set(vector.non_missing_values)}
            )
            if not np.isnan(max_split) and level_count != len(levels):
                raise InputError(
                    f"{model.file_name} stores only the integer codes of the {level_count:.0f} "
                    f"levels of {quote_text(name)}, and these rows have {len(levels)}. {REFIT_HINT}"
                )
            levels_by_column[name] = levels
        elif vector.kind in ("integer", "double"):
            values = np.unique(vector.non_missing_values)
            # Numbers that were a factor were split between their codes, not between their values.
            if level_count == len(values) > 1 and max_split != values[-2:].mean():
                levels_by_column[name] = [f"{value:.15g}" for value in values]
    return levels_by_column


def _check_level_order(
    model: RModel, table: Table, assumed_levels: dict[str, list[str]], outcomes: FloatArray
) -> list[Note]:
    """Check the level orders that the table does not declare, and return a note on them."""

    def predict_rows(row_indices: IntArray, levels: dict[str, list[str]]) -> FloatArray:
        frame = build_predictor_frame(model, table.take_rows(row_indices), levels, strict=False)
        return model.predict_probabilities(frame)

    guessed_columns = []
    for name in assumed_levels:
        column_index = table.get_column_index(_get_predictor_column(model, table, name))
        if column_index not in table.column_metadata:
            guessed_columns.append(name)
    if not guessed_columns:
        return []
    assumption = AssumedLevels(
        model_file_name=model.file_name,
        levels_by_column=assumed_levels,
        guessed_columns=guessed_columns,
        outcomes=outcomes,
        predict_probabilities=predict_rows,
    )
    run_detectors(registry.R_LEVELS, assumption)
    return [Note.from_code("assumed_levels", model=model.file_name, columns=guessed_columns)]


def _is_event_second_class(
    model: RModel,
    table: Table,
    outcome: OutcomeColumn,
    probabilities: FloatArray,
    event_class: str | None,
) -> bool:
    """Match the event to a class: by `event_class`, else by the response, else by the labels."""
    classes = [normalize_outcome_label(label) for label in model.classes]
    description = f"{model.file_name} predicts {format_list(model.classes)}"
    if event_class is not None:
        if normalize_outcome_label(event_class) not in classes:
            raise InputError(
                f"{description}, and {format_option('r_class', event_class)} is neither. Give one "
                "of those classes."
            )
        return normalize_outcome_label(event_class) == classes[1]
    is_event_second = _match_class_by_response(model, table, outcome)
    if is_event_second is not None:
        return is_event_second
    if model.is_response_untransformed:
        is_event_second = _match_class_by_labels(classes, outcome)
    else:
        description += f" from {format_list(model.response_columns)}"
    if is_event_second is None:
        raise InputError(
            f"{description}, and the event here is {quote_text(outcome.event_label)}. Name the "
            f"event's class with {format_option('r_class')}."
        )
    class_match = ClassMatch(
        model_file_name=model.file_name,
        classes=model.classes,
        response_columns=model.response_columns,
        outcome=outcome,
        probabilities=probabilities,
        is_event_second=is_event_second,
    )
    run_detectors(registry.R_CLASS, class_match)
    return is_event_second


def _match_class_by_response(model: RModel, table: Table, outcome: OutcomeColumn) -> bool | None:
    """Return whether the model's response equals the outcome (True) or its negation (False)."""
    column_names = {name: _find_column(table, name) for name in model.response_columns}
    if not column_names or not all(column_names.values()):
        return None
    row_indices = np.flatnonzero(outcome.is_labeled)
    row_indices = row_indices[:: len(row_indices) // _RESPONSE_SAMPLE_SIZE + 1]
    sample = table.take_rows(row_indices)
    columns = {r_name: to_r_vector(sample, str(name)) for r_name, name in column_names.items()}
    response = model.compute_response(RList.from_columns(columns))
    is_known = ~np.isnan(response)
    if len(response) != len(row_indices) or len(np.unique(response[is_known])) < 2:
        return None
    is_equal = (response == outcome.labels[row_indices])[is_known]
    if is_equal.all():
        return True
    return None if is_equal.any() else False


def _match_class_by_labels(classes: list[str], outcome: OutcomeColumn) -> bool | None:
    """Return whether the second of `classes` is the event's label, or None if neither is."""
    labels = [normalize_outcome_label(outcome.non_event_label)]
    labels.append(normalize_outcome_label(outcome.event_label))
    # caret requires labels that are valid names, so 1 becomes X1.
    key_functions: tuple[Callable[[str], object], ...] = (
        str,
        lambda label: parse_boolean_label(re.sub(r"^x(?=\d)", "", label)),
        lambda label: re.sub(r"^x(?=\d)|\W", "", label),
    )
    for get_key in key_functions:
        class_keys = [get_key(label) for label in classes]
        label_keys = [get_key(label) for label in labels]
        is_distinct = None not in class_keys and len(set(class_keys)) == 2
        if is_distinct and set(class_keys) == set(label_keys):
            return class_keys == label_keys
    return None
