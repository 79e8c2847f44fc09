"""Comparisons of a fitted formula with R's own model matrix and glm."""

import math
from dataclasses import replace

import numpy as np

from costcut.crosscheck.sample_inputs import RInputs
from costcut.crosscheck.tolerances import FIT_TOLERANCE, LOGISTIC_FIT_GROUP
from costcut.crosscheck.value_comparison import ValueComparison
from costcut.formula.expressions import is_label_comparison, is_logical_expression
from costcut.formula.formula_model import FormulaModel
from costcut.formula.model_frame import ModelFrame
from costcut.formula.syntax import SyntaxNode
from costcut.formula.terms import DOT_NODE
from costcut.rbridge.process import RProcess
from costcut.stats.arrays import FloatArray


def build_formula_comparisons(model: FormulaModel) -> list[ValueComparison]:
    """Return a comparison for the worst prediction, then one for each coefficient.

    Under separation the coefficients diverge, so they are not compared.
    """
    python_values = {"predictions (the furthest apart)": math.nan}
    if not model.is_separated:
        for name, coefficient in model.coefficients.items():
            python_values[f"coefficient {name}"] = coefficient or 0.0
    return [
        ValueComparison(quantity, LOGISTIC_FIT_GROUP, value, FIT_TOLERANCE)
        for quantity, value in python_values.items()
    ]


def run_formula_comparisons(model: FormulaModel, r_process: RProcess) -> list[ValueComparison]:
    """Refit `model` in R, and compare the predictions and coefficients."""
    reply = r_process.call_function("compute_formula_reference", **_build_formula_inputs(model))
    prediction_comparison, *coefficient_comparisons = build_formula_comparisons(model)
    python_prediction, r_prediction = _find_worst_prediction(model, reply["predictions"])
    prediction_comparison = replace(prediction_comparison, python_value=python_prediction)

    r_coefficients = list(reply["coefficients"])
    if len(r_coefficients) != len(model.coefficients):
        # The design matrices differ, so every coefficient is a mismatch.
        r_coefficients = [math.inf] * len(coefficient_comparisons)

    comparisons = [prediction_comparison, *coefficient_comparisons]
    r_values = [r_prediction, *r_coefficients]
    return [
        replace(comparison, r_value=r_value, has_converged=not math.isnan(r_value))
        for comparison, r_value in zip(comparisons, r_values, strict=False)
    ]


def _find_worst_prediction(model: FormulaModel, r_reply: FloatArray) -> tuple[float, float]:
    """Return Python's and R's predictions where they differ most. NaN means non-convergence."""
    fit = model.leave_one_out or model
    r_predictions = np.resize(r_reply, len(fit.predictions))  # A failed fit returns a single NaN.
    differences = np.abs(r_predictions - fit.predictions)
    is_mismatch = ~(differences <= FIT_TOLERANCE)
    # Under separation the likelihood has no maximum, so two solvers may stop at different points.
    is_explained = is_mismatch & fit.is_separated
    if is_explained.any() and not (is_mismatch & ~is_explained).any():
        r_predictions[is_explained] = math.nan
        differences[is_explained] = math.nan
    differences[is_explained & ~np.isnan(differences)] = 0
    index = int(np.argmax(differences))  # argmax returns the first NaN, if there is one.
    return float(fit.predictions[index]), float(r_predictions[index])


def _build_formula_inputs(model: FormulaModel) -> RInputs:
    """Return the arguments of R's compute_formula_reference."""
    aliases = _ColumnAliases(model)
    row_order = model.canonical_order
    observations = model.training_data.observations.take_rows(row_order)
    inputs: RInputs = {
        "formula": "~" + model.formula.right_hand_side.to_text(aliases.rename_node),
        "training_columns": aliases.encode_columns(model.training_data.frame.take_rows(row_order)),
        "labels": observations.labels,
        "weights": observations.combined_weights,
        "level_counts": aliases.count_levels(),
    }
    if model.leave_one_out is None:
        inputs["evaluation_columns"] = aliases.encode_columns(model.evaluation_frame)
    else:
        inputs["leave_one_out"] = {
            "cluster_ids": observations.cluster_ids,
            "refit_indices": model.leave_one_out.refit_indices,
            "tie_normal_scores": model.leave_one_out.tie_normal_scores,
        }
    return inputs


class _ColumnAliases:
    """Generated names for a formula's columns, so that R never parses the user's text."""

    def __init__(self, model: FormulaModel) -> None:
        self._model = model
        frame = model.training_data.frame
        factors = [variable for variable in frame.factors if not is_logical_expression(variable)]
        unused_variables = [
            variable for variable in model.formula.all_variables if variable not in frame.values
        ]
        self._factor_aliases = {node: f"f{index}" for index, node in enumerate(factors)}
        self._unused_aliases = {node: f"u{index}" for index, node in enumerate(unused_variables)}
        self._numeric_aliases = {
            name: f"x{index}" for index, name in enumerate(frame.numeric_columns)
        }

    def rename_node(self, node: SyntaxNode) -> str | None:
        """Return the R code of a variable in terms of aliases, or None for any other node."""
        if node == DOT_NODE:
            nodes = [SyntaxNode("name", name) for name in self._model.dot_columns]
            terms = " + ".join(str(self.rename_node(column_node)) for column_node in nodes)
            return f"({terms})"
        if alias := self._unused_aliases.get(node) or self._factor_aliases.get(node):
            return alias
        return node.to_text(self._rename_numeric_node) if node.kind in ("name", "call") else None

    def _rename_numeric_node(self, node: SyntaxNode) -> str | None:
        """Return the alias of a numeric column. A label comparison is stored as a 0/1 column."""
        if is_label_comparison(node):
            return f"({self._numeric_aliases[node.to_text()]} == 1)"
        return self._numeric_aliases.get(node.text) if node.kind == "name" else None

    def count_levels(self) -> dict[str, int]:
        """Return the number of levels of each factor, by alias."""
        levels = self._model.design_info.levels
        return {alias: len(levels[node.to_text()]) for node, alias in self._factor_aliases.items()}

    def encode_columns(self, frame: ModelFrame) -> RInputs:
        """Return the columns by alias: factors as 1-based codes, and unused variables as zeros."""
        columns: RInputs = {
            alias: frame.numeric_columns[name] for name, alias in self._numeric_aliases.items()
        }
        for node, alias in self._factor_aliases.items():
            columns[alias] = self._model.design_info.encode_levels(node, frame.factors[node]) + 1
        return columns | dict.fromkeys(self._unused_aliases.values(), np.zeros(len(frame)))
