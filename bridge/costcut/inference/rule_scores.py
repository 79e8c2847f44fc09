"""Scores of new rows under a stored rule."""

import numpy as np

from costcut.io.label_normalization import get_label_normalizer
from costcut.io.numeric_columns import read_probabilities, read_scores
from costcut.io.recoding import recode_columns
from costcut.io.table import Table
from costcut.schema.stored_rule import StoredRule
from costcut.stats.arrays import FloatArray
lazy from costcut.formula.formula_model import predict_probabilities
lazy from costcut.formula.model_frame import read_model_frame
lazy from costcut.formula.terms import parse_formula


def compute_rule_scores(
    table: Table, rule: StoredRule, match_case: bool
) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Return the score of each row, and the numeric input columns by name."""
    table = recode_columns(table, rule.value_labels)
    if rule.formula is not None:
        formula = parse_formula(rule.formula.formula, rule.formula.dot)
        frame = read_model_frame(
            formula, table, get_label_normalizer(match_case), rule.formula.levels, strict=False
        )
        return predict_probabilities(rule.formula, formula, frame), frame.numeric_columns

    assert rule.column is not None
    if rule.kind == "score":
        scores = read_scores(table, rule.column, rule.levels)
        if rule.missing_codes:
            scores = np.where(np.isin(scores, rule.missing_codes), np.nan, scores)
    else:
        hint = "The rule needs probabilities, from the model that was analysed."
        scores = read_probabilities(table, rule.column, rule.scale, score_hint=hint)
    return scores, {rule.column: scores}
