"""Logistic regression on a formula, with out-of-sample predictions for the evaluation rows."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from costcut.base.errors import InputError, format_list, pluralize, quote_text
from costcut.formula.design_matrix import DesignInfo, build_design_matrix, compute_offset
from costcut.formula.leave_one_out import LeaveOneOutResult, predict_leave_one_out
from costcut.formula.model_frame import ModelFrame
from costcut.formula.terms import Formula
from costcut.io.categorical import CategoricalColumn
from costcut.schema.notes import Note
from costcut.schema.stored_rule import FittedFormula
from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.stats.calibration.logistic import LogisticFit, expit, fit_logistic
from costcut.stats.samples.observations import Observations
from costcut.stats.samples.scored_sample import ScoredSample, hash_rows

# A float64 holds 53 of a hash's 64 bits exactly.
_EXCESS_HASH_BITS = np.uint64(64 - 53)
_MAX_LISTED_PREDICTORS = 3


@dataclass(frozen=True)
class ModelData:
    """The predictors and observations of rows that have no missing values."""

    frame: ModelFrame
    observations: Observations


@dataclass(frozen=True)
class FormulaModel:
    """A fitted formula and its predictions for the evaluation rows."""

    formula: Formula
    dot_columns: list[str]
    design_info: DesignInfo
    coefficients: dict[str, float | None]
    """The estimates by name. An aliased coefficient is None."""
    is_separated: bool
    notes: list[Note]
    training_data: ModelData
    evaluation_frame: ModelFrame
    canonical_order: IntArray
    """The order of the training rows in the fit and in `leave_one_out`."""
    leave_one_out: LeaveOneOutResult | None
    """None if there were separate training rows, or no coefficients to fit."""
    predictions: FloatArray
    in_sample_predictions: FloatArray | None
    """The predictions of the full fit, if `predictions` are leave-one-out."""


def fit_formula_model(
    formula: Formula,
    dot_columns: list[str],
    evaluation_data: ModelData,
    training_data: ModelData | None,
    tiebreak_columns: list[FloatArray],
) -> FormulaModel:
    """Fit `formula` on `training_data`, and predict `evaluation_data`.

    Without `training_data`, fit on `evaluation_data` and predict by leave-one-out.
    `tiebreak_columns` are the other columns in use for the evaluation rows. They order otherwise
    identical rows, so that the result does not depend on the row order of the input.
    """
    is_cross_validated = training_data is None
    training_data = training_data or evaluation_data
    design_info = DesignInfo.from_frame(training_data.frame)
    row_hashes = _hash_model_rows(training_data)
    order = _compute_canonical_order(
        training_data.observations, row_hashes, tiebreak_columns if is_cross_validated else []
    )
    names, design = build_design_matrix(formula, training_data.frame.take_rows(order), design_info)
    if not names:
        return _build_offset_model(
            formula, dot_columns, design_info, evaluation_data, training_data, order
        )
    _check_row_count(len(order), coefficient_count=len(names))

    observations = training_data.observations.take_rows(order)
    offset = compute_offset(formula, training_data.frame)[order]
    fit = fit_logistic(design, observations.labels, observations.combined_weights, offset)
    _check_complete_separation(fit, names, design, observations.labels)

    if is_cross_validated:
        leave_one_out = predict_leave_one_out(design, offset, observations, fit, row_hashes[order])
        inverse_order = np.argsort(order)
        predictions = leave_one_out.predictions[inverse_order]
        in_sample_predictions = fit.predict_probabilities(design, offset)[inverse_order]
    else:
        leave_one_out = None
        predictions = _predict_new_rows(fit, formula, evaluation_data.frame, design_info)
        in_sample_predictions = None
    return FormulaModel(
        formula=formula,
        dot_columns=dot_columns,
        design_info=design_info,
        coefficients=_label_coefficients(fit, names),
        is_separated=bool(fit.is_separated.any()),
        notes=_build_fit_notes(formula, fit, names, leave_one_out),
        training_data=training_data,
        evaluation_frame=evaluation_data.frame,
        canonical_order=order,
        leave_one_out=leave_one_out,
        predictions=predictions,
        in_sample_predictions=in_sample_predictions,
    )


def _hash_model_rows(data: ModelData) -> IntArray:
    """Hash each row's predictors and outcome to an integer that a float64 holds exactly."""
    columns = [
        values.codes if isinstance(values, CategoricalColumn) else values
        for values in data.frame.values.values()
    ]
    return hash_rows([*columns, data.observations.labels]) >> _EXCESS_HASH_BITS


def _compute_canonical_order(
    observations: Observations, row_hashes: IntArray, tiebreak_columns: list[FloatArray]
) -> IntArray:
    """Return a row order that depends only on the rows' values."""
    tiebreak_hashes = hash_rows(tiebreak_columns) if tiebreak_columns else None
    sample = ScoredSample.from_observations(observations, row_hashes.astype(np.float64))
    return sample.compute_sort_order(tiebreak_hashes)


def _build_offset_model(
    formula: Formula,
    dot_columns: list[str],
    design_info: DesignInfo,
    evaluation_data: ModelData,
    training_data: ModelData,
    canonical_order: IntArray,
) -> FormulaModel:
    """Return a model with no coefficients to fit, such as a published equation in offset()."""
    return FormulaModel(
        formula=formula,
        dot_columns=dot_columns,
        design_info=design_info,
        coefficients={},
        is_separated=False,
        notes=[],
        training_data=training_data,
        evaluation_frame=evaluation_data.frame,
        canonical_order=canonical_order,
        leave_one_out=None,
        predictions=expit(compute_offset(formula, evaluation_data.frame)),
        in_sample_predictions=None,
    )


def _check_row_count(row_count: int, coefficient_count: int) -> None:
    if coefficient_count >= row_count:
        raise InputError(
            f"The model needs more training rows than its {coefficient_count} coefficients; got "
            f"{pluralize(row_count, 'row')}. Use fewer terms, and remove any identifier column "
            "from the formula."
        )


def _check_complete_separation(
    fit: LogisticFit, names: list[str], design: FloatArray, labels: BoolArray
) -> None:
    if not fit.is_separated.any():
        return
    predicted_positive = fit.predict_probabilities(design) > 0.5
    if (predicted_positive == labels).all():
        predictors = format_list(compress(names, fit.is_separated), _MAX_LISTED_PREDICTORS)
        raise InputError(
            f"The predictors ({predictors}) separate the two classes completely, so the maximum "
            "likelihood estimate is not finite. If one of them leaks the outcome, remove it from "
            "the formula."
        )


def _label_coefficients(fit: LogisticFit, names: list[str]) -> dict[str, float | None]:
    estimates = zip(names, fit.coefficients.tolist(), fit.is_aliased, strict=True)
    return {name: None if is_aliased else value for name, value, is_aliased in estimates}


def _build_fit_notes(
    formula: Formula, fit: LogisticFit, names: list[str], leave_one_out: LeaveOneOutResult | None
) -> list[Note]:
    notes = []
    if fit.is_separated.any():
        notes.append(Note.from_code("separation", terms=list(compress(names, fit.is_separated))))
    if fit.is_aliased.any():
        notes.append(Note.from_code("aliased", terms=list(compress(names, fit.is_aliased))))
    if not formula.terms:
        notes.append(Note.from_code("fitted_intercept"))
    if leave_one_out is not None and leave_one_out.is_unseen_term.any():
        unseen_terms = list(compress(names, leave_one_out.is_unseen_term))
        notes.append(Note.from_code("rare_levels", terms=unseen_terms))
    return notes


def _predict_new_rows(
    fit: LogisticFit, formula: Formula, frame: ModelFrame, design_info: DesignInfo
) -> FloatArray:
    _check_unseen_levels(frame, design_info)
    _, design = build_design_matrix(formula, frame, design_info)
    return fit.predict_probabilities(design, compute_offset(formula, frame))


def _check_unseen_levels(frame: ModelFrame, design_info: DesignInfo) -> None:
    for variable, column in frame.factors.items():
        is_unseen = design_info.encode_levels(variable, column) < 0
        if is_unseen.any():
            first_index = int(is_unseen.argmax())
            level = column.levels[column.codes[first_index]]
            raise InputError(
                f"The factor {quote_text(variable.to_text())} has a level that is not in the "
                f"training data; got {quote_text(level)} on {frame.describe_row(first_index)} "
                f"({pluralize(int(is_unseen.sum()), 'row')} with unseen levels). "
                "Merge it into a training level, or exclude those rows."
            )


def predict_probabilities(
    stored_model: FittedFormula, formula: Formula, frame: ModelFrame
) -> FloatArray:
    """Predict from `stored_model`, with NaN for rows with a missing value or an unseen level."""
    design_info = DesignInfo(stored_model.levels, stored_model.state)
    _, design = build_design_matrix(formula, frame, design_info)
    # An aliased coefficient is stored as None and contributes nothing.
    coefficients = np.array([value or 0.0 for value in stored_model.coefficients.values()])
    probabilities = expit(coefficients @ design + compute_offset(formula, frame))
    for variable, column in frame.factors.items():
        probabilities[design_info.encode_levels(variable, column) < 0] = np.nan
    return probabilities
