"""R's `set.seed`, `runif`, `rnorm`, `rbinom` and `sample`, with the same draws as in R.

They let a Python port reproduce the output of seeded R code. As in R, the functions share one
global stream. They follow R's defaults since version 3.6: the Mersenne Twister, inversion for
normal variates, and rejection sampling for `sample`. Parameters have R's names.

>>> set_seed(42)
>>> sample(10, 3).tolist()
[1, 5, 10]
"""

import secrets
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from costcut.r_random.binomial import draw_binomial
from costcut.r_random.generator import R_MAX_INTEGER, RRandomGenerator
from costcut.r_random.weighted_sampling import sample_weighted_indices
from costcut.stats.arrays import BoolArray, FloatArray, IntArray

__all__ = ["rbinom", "rnorm", "runif", "sample", "set_seed"]

_generator = RRandomGenerator(secrets.randbits(31))


def set_seed(seed: int) -> None:
    """Seed the global stream, like R's `set.seed`.

    Until the first call, the stream has a random seed. NumPy's generators are not affected.

    Parameters
    ----------
    seed : int
        The seed, which may be negative.

    Returns
    -------
    None

    Examples
    --------
    >>> set_seed(1)
    >>> first_draws = runif(3)
    >>> set_seed(1)
    >>> runif(3).tolist() == first_draws.tolist()
    True
    """
    _generator.set_seed(int(seed))


def runif(n: int, min: ArrayLike = 0, max: ArrayLike = 1) -> FloatArray:
    """Draw from the uniform distribution, like R's `runif`.

    Parameters
    ----------
    n : int
        The number of draws.
    min : float or array-like, default=0
        The lower limit, recycled to length `n`.
    max : float or array-like, default=1
        The upper limit, recycled to length `n`.

    Returns
    -------
    ndarray of shape (n,) and dtype float64
        The draws. A draw is `min` where the limits are equal, and NaN where `min > max`.
        As in R, neither case advances the stream.

    Examples
    --------
    >>> set_seed(42)
    >>> runif(3).round(4).tolist()
    [0.9148, 0.9371, 0.2861]
    """
    lower = _recycle_parameter(min, n)
    upper = _recycle_parameter(max, n)
    is_random = upper > lower
    values = np.where(upper == lower, lower, np.nan)
    draws = _generator.draw_uniform(int(is_random.sum()))
    values[is_random] = lower[is_random] + (upper - lower)[is_random] * draws
    return values


def rnorm(n: int, mean: ArrayLike = 0, sd: ArrayLike = 1) -> FloatArray:
    """Draw from the normal distribution, like R's `rnorm`.

    Parameters
    ----------
    n : int
        The number of draws.
    mean : float or array-like, default=0
        The mean, recycled to length `n`.
    sd : float or array-like, default=1
        The standard deviation, recycled to length `n`.

    Returns
    -------
    ndarray of shape (n,) and dtype float64
        The draws. A draw is `mean` where `sd` is 0, and NaN where `sd` is negative.
        As in R, neither case advances the stream.

    Examples
    --------
    >>> set_seed(42)
    >>> rnorm(3, mean=10).round(4).tolist()
    [11.371, 9.4353, 10.3631]
    """
    means = _recycle_parameter(mean, n)
    scales = _recycle_parameter(sd, n)
    is_random = (scales > 0) & np.isfinite(means + scales)
    values = np.where(scales >= 0, means, np.nan)
    values[is_random] += scales[is_random] * _generator.draw_normal(int(is_random.sum()))
    return values


def rbinom(n: int, size: ArrayLike, prob: ArrayLike) -> IntArray:
    """Draw from the binomial distribution, like R's `rbinom`.

    Parameters
    ----------
    n : int
        The number of draws.
    size : int or array-like
        The number of trials, from 0 to 2**31 - 2, recycled to length `n`.
    prob : float or array-like
        The success probability of each trial, in [0, 1], recycled to length `n`.

    Returns
    -------
    ndarray of shape (n,) and dtype int64
        The number of successes in each draw. As in R, a draw with a `size` of 0 or a `prob`
        of 0 or 1 does not advance the stream.

    Raises
    ------
    ValueError
        If `size` is not an integer in its range, or `prob` is outside [0, 1].

    Examples
    --------
    >>> set_seed(42)
    >>> rbinom(3, size=10, prob=0.5).tolist()
    [7, 7, 4]
    """
    trial_counts = _recycle_parameter(size, n)
    probabilities = _recycle_parameter(prob, n)
    is_valid_size = (trial_counts >= 0) & (trial_counts % 1 == 0) & (trial_counts < R_MAX_INTEGER)
    _check_values("size", trial_counts, is_valid_size, f"an integer in [0, {R_MAX_INTEGER - 1}]")
    _check_values("prob", probabilities, (probabilities >= 0) & (probabilities <= 1), "in [0, 1]")

    success_counts = (trial_counts * probabilities).astype(np.int64)  # Exact unless random.
    is_random = (trial_counts > 0) & (probabilities > 0) & (probabilities < 1)
    if (trial_counts[is_random] == 1).all():
        success_counts[is_random] = _generator.draw_bernoulli(probabilities[is_random])
    else:
        parameters = zip(
            trial_counts[is_random].tolist(), probabilities[is_random].tolist(), strict=True
        )
        success_counts[is_random] = [
            draw_binomial(_generator, int(trial_count), probability)
            for trial_count, probability in parameters
        ]
    return success_counts


def sample(
    x: ArrayLike, size: int | None = None, replace: bool = False, prob: ArrayLike | None = None
) -> NDArray[Any]:
    """Draw a random sample or permutation, like R's `sample`.

    Parameters
    ----------
    x : int or array-like
        The population, which is flattened. As in R, a single number of at least 1 stands for
        the integers from 1 to that number, even inside a list.
    size : int, optional
        The number of items to draw. The default is the size of the population.
    replace : bool, default=False
        Whether to sample with replacement.
    prob : array-like, optional
        A non-negative weight for each item of the population. The weights need not sum to 1.
        By default all items are equally likely.

    Returns
    -------
    ndarray of shape (size,)
        The sampled items, in the order in which they were drawn.

    Raises
    ------
    ValueError
        If the population is too small for `size`, or if `prob` has the wrong length, a negative
        or NaN weight, or too few positive weights.

    Examples
    --------
    >>> set_seed(42)
    >>> sample(10, 3).tolist()
    [1, 5, 10]
    >>> set_seed(42)
    >>> sample(["a", "b"], 3, replace=True, prob=[3, 1]).tolist()
    ['b', 'b', 'a']
    """
    population = np.asarray(x).ravel()
    is_single_number = len(population) == 1 and population.dtype.kind in "iuf"
    if is_single_number and 1 <= population[0] < np.inf:
        population = np.arange(1, int(population[0]) + 1)
    population_size = len(population)
    size = population_size if size is None else int(size)
    _check_sample_size(size, population_size, replace=replace)
    if prob is not None:
        weights = np.asarray(prob, np.float64)
        _check_weights(weights, population_size, min_positive_count=1 if replace else size)
        indices = sample_weighted_indices(_generator, weights, size, replace=replace)
    elif replace:
        indices = _generator.sample_with_replacement(population_size, size)
    else:
        indices = _generator.sample_without_replacement(population_size, size)
    items: NDArray[Any] = population[indices]
    return items


def _recycle_parameter(values: ArrayLike, length: int) -> FloatArray:
    """Repeat or truncate `values` to `length`, by R's recycling rule."""
    return np.resize(np.asarray(values, np.float64), int(length))


def _check_values(name: str, values: FloatArray, is_valid: BoolArray, requirement: str) -> None:
    if not is_valid.all():
        raise ValueError(f"{name} must be {requirement}; got {values[~is_valid][0]:.15g}.")


def _check_sample_size(size: int, population_size: int, *, replace: bool) -> None:
    if size <= population_size:
        return
    if population_size == 0:
        raise ValueError(f"x is empty; got size={size}. Pass a population with at least one item.")
    if not replace:
        raise ValueError(
            f"size cannot be larger than the population of {population_size} when replace=False; "
            f"got size={size}. Reduce size, or pass replace=True."
        )


def _check_weights(weights: FloatArray, population_size: int, min_positive_count: int) -> None:
    if weights.shape != (population_size,):
        raise ValueError(
            f"prob must have shape ({population_size},); got {weights.shape}. "
            "Pass one weight for each item of x."
        )
    _check_values("prob", weights, weights >= 0, "non-negative")
    positive_count = np.count_nonzero(weights > 0)
    if positive_count < min_positive_count:
        raise ValueError(
            f"prob has too few positive weights; got {positive_count}. "
            f"Give a positive weight to at least {min_positive_count} of the items."
        )
