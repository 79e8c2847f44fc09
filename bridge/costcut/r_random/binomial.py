"""Binomial variates by the algorithms of Kachitvichyanukul and Schmeiser (1988), as in R.

In the private functions, `n` is the number of trials and `p` <= 0.5 is the success probability.
The unnamed numeric coefficients are those of the published algorithm.
"""

from math import log, prod, sqrt

from costcut.r_random.generator import RRandomGenerator

_MIN_REJECTION_MEAN = 30
# Inversion restarts with a new uniform variate if its search passes this count.
_MAX_INVERSION_COUNT = 111
# Within this distance of the mode, the probability ratio is evaluated explicitly.
_MAX_EXPLICIT_DISTANCE = 20


def draw_binomial(generator: RRandomGenerator, trial_count: int, probability: float) -> int:
    """Draw the number of successes in `trial_count` trials. `probability` must be in (0, 1)."""
    p = min(probability, 1 - probability)
    if trial_count * p < _MIN_REJECTION_MEAN:
        count = _draw_by_inversion(generator, trial_count, p)
    else:
        count = _draw_by_rejection(generator, trial_count, p)
    return trial_count - count if probability > 0.5 else count


def _draw_by_inversion(generator: RRandomGenerator, n: int, p: float) -> int:
    """Draw by sequential search of the distribution function (algorithm BINV)."""
    odds = p / (1 - p)
    while True:
        remainder = generator.draw_uniform_scalar()
        mass = (1 - p) ** n
        for count in range(_MAX_INVERSION_COUNT + 1):
            if remainder < mass:
                return count
            remainder -= mass
            mass *= odds * (n + 1) / (count + 1) - odds


def _draw_by_rejection(generator: RRandomGenerator, n: int, p: float) -> int:
    """Draw by rejection sampling (algorithm BTPE).

    The envelope consists of a triangle, two parallelograms and two exponential tails.
    """
    q = 1 - p
    unrounded_mode = n * p + p
    mode = int(unrounded_mode)
    center = mode + 0.5
    half_width = int(2.195 * sqrt(n * p * q) - 4.6 * q) + 0.5
    left_edge = center - half_width
    right_edge = center + half_width
    height = 0.134 + 20.5 / (15.3 + mode)
    left_slope = (unrounded_mode - left_edge) / (unrounded_mode - left_edge * p)
    right_slope = (right_edge - unrounded_mode) / (right_edge * q)
    left_rate = left_slope * (1 + left_slope / 2)
    right_rate = right_slope * (1 + right_slope / 2)

    # The cumulative area of the envelope at the end of each region.
    triangle_end = half_width
    parallelogram_end = half_width * (1 + 2 * height)
    left_tail_end = parallelogram_end + height / left_rate
    total_area = left_tail_end + height / right_rate
    while True:
        # `u` selects the region, and `v` becomes the height of the proposed point.
        u = generator.draw_uniform_scalar() * total_area
        v = generator.draw_uniform_scalar()
        if u <= triangle_end:  # The triangle lies entirely under the mass function.
            return int(center - half_width * v + u)
        if u <= parallelogram_end:
            x = left_edge + (u - triangle_end) / height
            count = int(x)
            v = v * height + 1 - abs(center - x) / half_width
        elif u <= left_tail_end:
            count = int(left_edge + log(v) / left_rate)
            v = v * (u - parallelogram_end) * left_rate
        else:
            count = int(right_edge - log(v) / right_rate)
            v = v * (u - left_tail_end) * right_rate
        if 0 <= count <= n and v > 0 and _is_accepted(v, count, mode, n, p):
            return count


def _is_accepted(v: float, count: int, mode: int, n: int, p: float) -> bool:
    """Return whether `v` <= P(X = `count`) / P(X = `mode`)."""
    odds = p / (1 - p)
    variance = n * p * (1 - p)
    distance = abs(count - mode)
    if distance <= _MAX_EXPLICIT_DISTANCE or distance >= variance / 2 - 1:
        steps = range(min(count, mode) + 1, max(count, mode) + 1)
        ratio = prod(odds * (n + 1) / step - odds for step in steps)
        return v <= (ratio if count > mode else 1 / ratio)

    # Squeeze test: use the normal approximation where its error bound is decisive.
    error_bound = (
        distance / variance * ((distance * (distance / 3 + 0.625) + 1 / 6) / variance + 0.5)
    )
    log_excess = log(v) + distance * distance / (2 * variance)
    if abs(log_excess) > error_bound:
        return log_excess < 0
    return log(v) <= _compute_stirling_log_ratio(count, mode, n, odds)


def _compute_stirling_log_ratio(count: int, mode: int, n: int, odds: float) -> float:
    """Return log(P(X = `count`) / P(X = `mode`)) by Stirling's approximation."""
    # Each is the gamma function's argument for one of the four factorials.
    mode_successes = mode + 1
    mode_failures = n - mode + 1
    successes = count + 1
    failures = n - count + 1
    # R adds all four correction terms, although two of them should strictly be subtracted.
    correction = sum(
        1 / (12 * x) - 1 / (360 * x**3)
        for x in (mode_successes, mode_failures, successes, failures)
    )
    return (
        (mode + 0.5) * log(mode_successes / successes)
        + (n - mode + 0.5) * log(mode_failures / failures)
        + (count - mode) * log(failures * odds / successes)
        + correction
    )
