"""Reproduce R's `round`, which differs from numpy's and Python's on some halves."""

import numpy as np
from numpy.typing import ArrayLike

from costcut.stats.arrays import FloatArray

# The number of significant decimal digits that a double always preserves.
_DOUBLE_DIGITS = 15


def r_round(x: ArrayLike, digits: int = 0) -> FloatArray:
    """Round to a number of decimal places as R 4 does.

    The two candidates, rounded down and rounded up, are computed as doubles, and the one nearer
    to `x` is returned. If both are equally near, the one with an even last digit is returned.
    `numpy.round` and Python's `round` each differ from this on some decimal halves.

    Parameters
    ----------
    x : array_like
        The values to round.
    digits : int, default=0
        The number of decimal places. A negative value rounds to tens, hundreds and so on.

    Returns
    -------
    numpy.ndarray or numpy.float64
        The rounded values as doubles, with the shape of `x`.

    Examples
    --------
    >>> from costcut import r_round
    >>> r_round([0.15, 0.25, 0.35, 0.015], 1).tolist()
    [0.1, 0.2, 0.3, 0.0]
    >>> float(r_round(0.015, 2))
    0.01
    """
    values = np.asarray(x, np.float64)
    magnitudes = np.abs(values)
    scale = 10.0**digits if digits >= 0 else 1 / 10.0**-digits
    with np.errstate(all="ignore"):
        scaled_floor = np.floor(magnitudes * scale)
        lower = scaled_floor / scale
        upper = np.ceil(magnitudes * scale) / scale
        is_tie = magnitudes - lower == upper - magnitudes
        rounds_down = magnitudes - lower < upper - magnitudes
        rounds_down |= is_tie & (scaled_floor % 2 == 0)
    rounded = np.where(rounds_down, lower, upper)
    if digits:
        # A value is returned unchanged if a double cannot resolve the requested digit.
        binary_exponents = np.frexp(magnitudes)[1]
        exceeds_precision = digits + (binary_exponents - 0.5) * np.log10(2) > _DOUBLE_DIGITS
        rounded = np.where(exceeds_precision, magnitudes, rounded)
    return np.asarray(np.copysign(rounded, values))[()]
