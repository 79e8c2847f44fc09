"""Weighted logistic regression by Newton's method."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray

_MAX_ITERATIONS = 100
_MAX_STEP_HALVINGS = 60
_CHUNK_ROW_COUNT = 16_384  # small enough for the temporaries to stay in the CPU cache
_NEWTON_DECREMENT_TOLERANCE = 1e-11
_LOSS_TOLERANCE = 1e-12  # the relative increase that counts as rounding error
_RIDGE = 1e-14  # keeps the Hessian invertible
_MAX_EXPONENT = 700  # exp overflows float64 just above this
# A predictor is aliased if the earlier ones leave at most this fraction of its sum of squares.
_ALIASING_TOLERANCE = 1e-11
# In logits. Under separation every Newton step is about 1; otherwise the last step is tiny.
_MAX_CONVERGED_STEP = 0.1


def expit(logits: FloatArray | float) -> FloatArray:
    """Convert `logits` to float64 probabilities."""
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-np.asarray(logits, dtype=np.float64))))


def logit(probabilities: FloatArray | float) -> FloatArray:
    """Convert `probabilities` to float64 log-odds, which are infinite at 0 and 1."""
    values = np.asarray(probabilities, dtype=np.float64)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values / (1 - values)))


@dataclass(frozen=True)
class LogisticFit:
    """A fitted logistic regression, with one entry per predictor in each field."""

    coefficients: FloatArray
    """Zero for an aliased predictor."""
    is_aliased: BoolArray
    """Whether the predictor is a linear combination of earlier ones."""
    is_separated: BoolArray
    """Whether the coefficient has no finite maximum likelihood estimate, because of separation."""

    def predict_probabilities(
        self, design: FloatArray, offset: FloatArray | float = 0.0
    ) -> FloatArray:
        """Return the event probabilities for `design`, of shape (predictor, observation)."""
        return expit(self.coefficients @ design + offset)


class _Objective(NamedTuple):
    """The negative log-likelihood and its derivatives at one coefficient vector."""

    loss: float
    negative_gradient: FloatArray
    hessian: FloatArray


def fit_logistic(
    design: FloatArray,
    labels: BoolArray,
    weights: FloatArray | None = None,
    offset: FloatArray | None = None,
    initial_coefficients: FloatArray | None = None,
) -> LogisticFit:
    """Fit a logistic regression by maximum likelihood.

    `design` has shape (predictor, observation) and includes the intercept.
    """
    weights = np.ones(len(labels)) if weights is None else weights / weights.mean()
    basis, is_aliased = compute_orthonormal_basis(design)
    start: FloatArray = np.zeros(basis.shape[1])
    if initial_coefficients is not None:
        start = np.linalg.lstsq(basis, initial_coefficients, rcond=None)[0]
    orthonormal_design = basis.T @ design
    solution, last_step = _minimize_loss(orthonormal_design, labels, weights, offset, start)

    is_separated = np.zeros(len(design), np.bool_)
    if np.abs(last_step @ orthonormal_design).max(initial=0) > _MAX_CONVERGED_STEP:
        is_separated = np.abs(basis @ last_step) * np.ptp(design, axis=1) > _MAX_CONVERGED_STEP
    return LogisticFit(basis @ solution, is_aliased, is_separated)


def compute_orthonormal_basis(design: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return orthonormal combinations of the predictors, and the mask of aliased predictors.

    The method is Gram–Schmidt. As in R's glm, the earlier of two aliased predictors is kept.
    Centering first stops a predictor with a tiny coefficient of variation, such as a date, from
    being aliased with the intercept.
    """
    predictor_count, observation_count = design.shape
    centering = np.eye(predictor_count)
    if (design[0] == 1).all():
        is_constant = np.ptp(design[1:], axis=1) == 0
        centering[0, 1:] = -np.where(is_constant, design[1:, 0], design[1:].mean(axis=1))
        shifts = centering[0].copy()
        shifts[0] = 0  # the intercept is not centered
        design = design + shifts[:, None]

    gram = design @ design.T / observation_count
    basis = np.eye(predictor_count)
    is_aliased = np.zeros(predictor_count, np.bool_)
    for index in range(predictor_count):
        direction = basis[:, index]
        earlier_basis = basis[:, :index]
        for _ in range(2):  # the second pass removes the rounding error of the first
            direction = direction - earlier_basis @ (earlier_basis.T @ (gram @ direction))
        squared_norm = direction @ gram @ direction
        is_aliased[index] = squared_norm <= _ALIASING_TOLERANCE * gram[index, index]
        basis[:, index] = 0 if is_aliased[index] else direction / np.sqrt(squared_norm)
    return centering @ basis[:, ~is_aliased], is_aliased


def _minimize_loss(
    design: FloatArray,
    labels: BoolArray,
    weights: FloatArray,
    offset: FloatArray | None,
    coefficients: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Run Newton's method with step halving, and return the solution and the last step."""
    ridge = np.eye(len(coefficients)) * _RIDGE
    current = _evaluate_objective(design, labels, weights, offset, coefficients)
    for _ in range(_MAX_ITERATIONS):
        step = np.linalg.solve(current.hessian + ridge, current.negative_gradient)
        if current.negative_gradient @ step < _NEWTON_DECREMENT_TOLERANCE:
            return coefficients + step, step
        for _ in range(_MAX_STEP_HALVINGS):
            candidate = _evaluate_objective(design, labels, weights, offset, coefficients + step)
            if candidate.loss <= current.loss * (1 + _LOSS_TOLERANCE):
                break
            step /= 2
        coefficients = coefficients + step
        current = candidate
    return coefficients, step


def _evaluate_objective(
    design: FloatArray,
    labels: BoolArray,
    weights: FloatArray,
    offset: FloatArray | None,
    coefficients: FloatArray,
) -> _Objective:
    """Accumulate the loss and its derivatives over chunks of observations."""
    predictor_count = len(coefficients)
    loss = 0.0
    negative_gradient = np.zeros(predictor_count)
    hessian = np.zeros((predictor_count, predictor_count))
    for start in range(0, len(labels), _CHUNK_ROW_COUNT):
        chunk = slice(start, start + _CHUNK_ROW_COUNT)
        chunk_design = design[:, chunk]
        chunk_weights = weights[chunk]
        signs = 2.0 * labels[chunk] - 1
        margins = coefficients @ chunk_design
        if offset is not None:
            margins += offset[chunk]
        margins *= signs

        error_odds = np.exp(np.minimum(-margins, _MAX_EXPONENT))
        likelihoods = 1 / (1 + error_odds)
        weighted_errors = chunk_weights * error_odds * likelihoods
        # Beyond the clipped exponent, the loss is linear in the margin.
        loss += float(
            chunk_weights @ (np.log1p(error_odds) + np.maximum(-margins - _MAX_EXPONENT, 0))
        )
        negative_gradient += chunk_design @ (weighted_errors * signs)
        hessian += (chunk_design * (weighted_errors * likelihoods)) @ chunk_design.T
    return _Objective(loss, negative_gradient, hessian)
