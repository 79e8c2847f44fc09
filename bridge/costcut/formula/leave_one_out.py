"""Approximate leave-one-out predictions for logistic regression.

The unit that is left out is a row or, with cluster ids, its whole cluster. One Newton step from
the full fit approximates each refit (Pregibon, 1981); influential units get exact refits instead.
The result is deterministic, so the caller supplies no seed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.stats.calibration.logistic import (
    LogisticFit,
    compute_orthonormal_basis,
    expit,
    fit_logistic,
)
from costcut.stats.samples.observations import Observations

# Above either limit, a unit is too influential for the one-step approximation.
_MAX_ONE_STEP_LEVERAGE = 0.2
_MAX_ONE_STEP_LOGIT_SHIFT = 0.5
# The budget is rows * coefficients**2, summed over all refits.
_REFIT_BUDGET = 1e8
_MIN_FOLD_LIMIT = 10
_MAX_FOLD_LIMIT = 200
_LEVERAGE_CAP = 0.5
_MIN_EIGENVALUE = 1e-14
_MAX_JITTER_SCALE = 0.5


@dataclass(frozen=True)
class LeaveOneOutResult:
    """Leave-one-out predictions, and what is needed to reproduce them."""

    predictions: FloatArray
    refit_indices: IntArray
    """The index of the exact refit that predicted each row, or -1 for a Newton step."""
    tie_normal_scores: FloatArray
    """The normal score of each row's rank among the rows that are identical to it."""
    is_separated: BoolArray
    """The rows predicted under separation, where solvers stop at different estimates."""
    is_unseen_term: BoolArray
    """The coefficients that some refit had no rows to estimate."""


def predict_leave_one_out(
    design: FloatArray,
    offset: FloatArray,
    observations: Observations,
    full_fit: LogisticFit,
    row_hashes: IntArray,
) -> LeaveOneOutResult:
    """Predict each row from a fit that excludes the row and its cluster.

    `design` has shape (coefficients, rows), and the rows must be in canonical order. Rows with
    equal `row_hashes` have the same predictors and outcome.
    """
    row_count = len(observations)
    weights = observations.combined_weights / observations.combined_weights.mean()
    logits = full_fit.coefficients @ design + offset
    logit_variances, leverages, logit_shifts = _compute_one_step_influence(
        design, observations, weights, expit(logits)
    )
    logits = logits - logit_shifts

    rng = np.random.default_rng(0)
    is_influential = (leverages > _MAX_ONE_STEP_LEVERAGE) | (
        np.abs(logit_shifts) > _MAX_ONE_STEP_LOGIT_SHIFT
    )
    refit_indices = _assign_refit_folds(observations.cluster_ids, is_influential, len(design), rng)
    is_separated = np.zeros(row_count, np.bool_)
    is_unseen_term = np.zeros(len(design), np.bool_)
    for refit_index in range(refit_indices.max() + 1):
        is_held_out = refit_indices == refit_index
        is_training = ~is_held_out
        fit = _refit_model(
            design[:, is_training],
            observations.labels[is_training],
            weights[is_training],
            offset[is_training],
            full_fit,
        )
        logits[is_held_out] = fit.coefficients @ design[:, is_held_out] + offset[is_held_out]
        is_separated[is_held_out] = fit.is_separated.any()
        is_unseen_term |= fit.is_aliased & ~full_fit.is_aliased

    # Leaving a row out moves its prediction away from its label, so tied rows would all fall on
    # the wrong side of a cutoff at their shared value. Jitter them by as much as repeated
    # five-fold cross-validation would, which is half the logit's standard error.
    tie_normal_scores = _compute_tie_normal_scores(row_hashes, rng.permutation(row_count))
    logits += tie_normal_scores * np.minimum(np.sqrt(logit_variances) / 2, _MAX_JITTER_SCALE)
    return LeaveOneOutResult(
        predictions=expit(logits),
        refit_indices=refit_indices,
        tie_normal_scores=tie_normal_scores,
        is_separated=is_separated | full_fit.is_separated.any(),
        is_unseen_term=is_unseen_term,
    )


def _compute_one_step_influence(
    design: FloatArray, observations: Observations, weights: FloatArray, probabilities: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each row's logit variance, its unit's leverage and its unit's effect on the logit."""
    working_weights = weights * probabilities * (1 - probabilities)
    whitened_design = _compute_whitened_design(design, working_weights)
    logit_variances = np.einsum("ij,ij->j", whitened_design, whitened_design)
    residuals = weights * (observations.labels - probabilities)
    leverages = logit_variances * working_weights
    cluster_ids = observations.cluster_ids
    if cluster_ids is None:
        influences = logit_variances * residuals
    else:
        leverages = np.bincount(cluster_ids, leverages)[cluster_ids]
        influences = sum(
            predictor * np.bincount(cluster_ids, predictor * residuals)[cluster_ids]
            for predictor in whitened_design
        )
    logit_shifts = influences / (1 - np.minimum(leverages, _LEVERAGE_CAP))
    return logit_variances, leverages, logit_shifts


def _compute_whitened_design(design: FloatArray, working_weights: FloatArray) -> FloatArray:
    """Reparameterize `design` so that its Fisher information matrix is the identity."""
    orthonormal_design = compute_orthonormal_basis(design)[0].T @ design
    information_matrix = (orthonormal_design * working_weights) @ orthonormal_design.T
    eigenvalues, eigenvectors = np.linalg.eigh(information_matrix)
    whitening_matrix = eigenvectors / np.sqrt(np.maximum(eigenvalues, _MIN_EIGENVALUE))
    whitened_design: FloatArray = whitening_matrix.T @ orthonormal_design
    return whitened_design


def _assign_refit_folds(
    cluster_ids: IntArray | None,
    is_influential: BoolArray,
    coefficient_count: int,
    rng: np.random.Generator,
) -> IntArray:
    """Return each row's refit index, or -1 if its unit has no influential row.

    Influential units share refits when they outnumber those that the budget allows.
    """
    row_count = len(is_influential)
    unit_ids = np.arange(row_count) if cluster_ids is None else cluster_ids
    influential_units = np.unique(unit_ids[is_influential])
    affordable_count = _REFIT_BUDGET / (row_count * coefficient_count**2)
    fold_limit = int(np.clip(affordable_count, _MIN_FOLD_LIMIT, _MAX_FOLD_LIMIT))
    fold_by_unit = np.full(unit_ids.max() + 1, -1)
    shuffled_units = rng.permutation(influential_units)
    fold_by_unit[shuffled_units] = np.arange(len(shuffled_units)) % fold_limit
    return fold_by_unit[unit_ids]


def _refit_model(
    design: FloatArray,
    labels: BoolArray,
    weights: FloatArray,
    offset: FloatArray,
    full_fit: LogisticFit,
) -> LogisticFit:
    # The warm start only saves time. Under separation it would also change the estimates.
    if not full_fit.is_separated.any():
        fit = fit_logistic(
            design, labels, weights, offset, initial_coefficients=full_fit.coefficients
        )
        if not fit.is_separated.any():
            return fit
    return fit_logistic(design, labels, weights, offset)


def _compute_tie_normal_scores(row_hashes: IntArray, permutation: IntArray) -> FloatArray:
    """Rank the rows of equal hash in the order of `permutation`, and return normal scores."""
    row_count = len(row_hashes)
    order = permutation[np.argsort(row_hashes[permutation], kind="stable")]
    _, tie_starts, tie_sizes = np.unique(row_hashes[order], return_index=True, return_counts=True)
    ranks = np.arange(row_count) - np.repeat(tie_starts, tie_sizes)
    quantile_levels = np.empty(row_count)
    quantile_levels[order] = (ranks + 0.5) / np.repeat(tie_sizes, tie_sizes)
    return np.asarray(ndtri(quantile_levels))
