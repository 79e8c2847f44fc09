"""Criteria: vectorised functions of the confusion counts (TP, FP, FN, TN) to be maximised.

Each selects a cutoff. report/isocurves.py also draws the contours of four of them.
"""

import numpy as np

from costcut.stats.arrays import FloatArray, divide_or_zero
from costcut.stats.samples.cumulative_counts import TIE_TOLERANCE, Criterion


def make_cost_criterion(cost_fp: float, cost_fn: float) -> Criterion:
    """Make the criterion that is the negated misclassification cost per row."""
    return lambda tp, fp, fn, tn: -(cost_fp * fp + cost_fn * fn) / (tp + fp + fn + tn)


def compute_sensitivity(
    tp: FloatArray, fp: FloatArray, fn: FloatArray, tn: FloatArray
) -> FloatArray:
    """Return the true positive rate."""
    return tp / (tp + fn)


def compute_specificity(
    tp: FloatArray, fp: FloatArray, fn: FloatArray, tn: FloatArray
) -> FloatArray:
    """Return the true negative rate."""
    return tn / (tn + fp)


def compute_precision(tp: FloatArray, fp: FloatArray, fn: FloatArray, tn: FloatArray) -> FloatArray:
    """Return the positive predictive value."""
    return tp / (tp + fp)


def compute_tss(tp: FloatArray, fp: FloatArray, fn: FloatArray, tn: FloatArray) -> FloatArray:
    """Return the true skill statistic, or Youden's J: sensitivity + specificity − 1."""
    return tp / (tp + fn) - fp / (fp + tn)


def compute_error_rate_balance(
    tp: FloatArray, fp: FloatArray, fn: FloatArray, tn: FloatArray
) -> FloatArray:
    """Return −|sensitivity − specificity|."""
    return -np.abs(tp / (tp + fn) - tn / (tn + fp))


def compute_prevalence_match(
    tp: FloatArray, fp: FloatArray, fn: FloatArray, tn: FloatArray
) -> FloatArray:
    """Return −|predicted prevalence − observed prevalence|."""
    return -np.abs(fp - fn) / (tp + fp + fn + tn)


def compute_accuracy(tp: FloatArray, fp: FloatArray, fn: FloatArray, tn: FloatArray) -> FloatArray:
    """Return the proportion of correct decisions."""
    return (tp + tn) / (tp + fp + fn + tn)


def compute_kappa(tp: FloatArray, fp: FloatArray, fn: FloatArray, tn: FloatArray) -> FloatArray:
    """Return Cohen's kappa."""
    return 2 * (tp * tn - fp * fn) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


def compute_mcc(tp: FloatArray, fp: FloatArray, fn: FloatArray, tn: FloatArray) -> FloatArray:
    """Return the Matthews correlation coefficient, or 0 if all decisions are the same."""
    denominator = np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    return divide_or_zero(tp * tn - fp * fn, denominator)


def make_f_beta_criterion(beta: float) -> Criterion:
    """Make the F-beta criterion (1 + β²)·TP / ((1 + β²)·TP + β²·FN + FP).

    >>> compute_f1 = make_f_beta_criterion(1)
    >>> round(compute_f1(208, 792, 0, 0), 3), round(compute_f1(792, 208, 0, 0), 3)
    (0.344, 0.884)
    """
    fn_weight = beta**2
    tp_weight = 1 + fn_weight
    return lambda tp, fp, fn, tn: tp_weight * tp / (tp_weight * tp + fn_weight * fn + fp)


def make_top_left_criterion(fn_weight: float) -> Criterion:
    """Make the criterion that is the negated distance to the top left corner of the ROC plot.

    `fn_weight` multiplies the squared false negative rate.
    """

    def compute_negated_distance(
        tp: FloatArray, fp: FloatArray, fn: FloatArray, tn: FloatArray
    ) -> FloatArray:
        squared_distance = fn_weight * (fn / (tp + fn)) ** 2 + (fp / (fp + tn)) ** 2
        return -np.sqrt(squared_distance)

    return compute_negated_distance


def compute_mutual_information(
    tp: FloatArray, fp: FloatArray, fn: FloatArray, tn: FloatArray
) -> FloatArray:
    """Return the mutual information of decision and label in bits, or 0 unless Youden's J > 0."""
    total = tp + fp + fn + tn
    predicted_positives = tp + fp
    predicted_negatives = fn + tn
    events = tp + fn
    non_events = fp + tn
    information = (
        _compute_information_term(tp, predicted_positives, events, total)
        + _compute_information_term(fp, predicted_positives, non_events, total)
        + _compute_information_term(fn, predicted_negatives, events, total)
        + _compute_information_term(tn, predicted_negatives, non_events, total)
    )
    return np.where(tp * tn > fp * fn, information / total, 0)


def _compute_information_term(
    count: FloatArray, row_total: FloatArray, column_total: FloatArray, total: FloatArray
) -> FloatArray:
    """Return count · log2(count / count expected under independence), or 0 if `count` is 0."""
    term = count * np.log2(count * total / (row_total * column_total))
    return np.where(count > 0, term, 0)


def make_constrained_criterion(
    objective: Criterion, constraint: Criterion, min_value: float
) -> Criterion:
    """Make the criterion that is `objective` where `constraint` ≥ `min_value`, else −inf."""

    def compute_constrained_objective(*confusion: FloatArray) -> FloatArray:
        is_feasible = constraint(*confusion) >= min_value - TIE_TOLERANCE
        return np.where(is_feasible, objective(*confusion), -np.inf)

    return compute_constrained_objective
