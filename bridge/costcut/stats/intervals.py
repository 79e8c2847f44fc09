"""The 95% confidence interval for the cost that one policy saves over another.

Only the rows on which the two policies disagree matter. Such a row is a *gain* if the first policy
is right and a *loss* if it is wrong, and its amount is weight × misclassification cost. The
estimate is (sum of gains − sum of losses) / total weight. The lower bound is built in five steps:

1. Add one pseudo-observation to the losses, so that a sample without losses is still uncertain.
2. Replace the gains by an effective count of equal amounts with the same sum and sum of squares
   (Kish, 1965), and likewise the losses.
3. Bound the proportion of gains among the effective rows by a beta quantile. For equal amounts,
   this with step 1 is the bound of Clopper and Pearson (1934).
4. Bound the number of effective rows, which is random too, by a gamma quantile.
5. Add the margins of steps 3 and 4 in quadrature, or apply both in full for a conservative bound.

The upper bound is minus the lower bound with gains and losses swapped. On unweighted, independent
rows, the lower bound is positive exactly when the exact binomial test rejects at 2.5%. A percentile
bootstrap is not used because it gives false positives when there are few losses.

docs/methods.md has the formulas and the simulated coverage.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy import scipy

from costcut.stats.arrays import BoolArray, FloatArray, divide_or_zero

TAIL_PROBABILITY = 0.025
"""The probability in each tail of a two-sided 95% confidence interval."""
Z_CRITICAL = 1.959963984540054
"""The standard normal quantile at 1 − TAIL_PROBABILITY."""


class IntervalArray(NamedTuple):
    """An estimate and its confidence interval at each cost ratio."""

    estimate: FloatArray
    low: FloatArray
    high: FloatArray

    def take_minimum(self, other: IntervalArray) -> IntervalArray:
        """Return the elementwise minimum of the estimates, and of each bound."""
        estimate = np.minimum(self.estimate, other.estimate)
        low = np.minimum(self.low, other.low)
        high = np.minimum(self.high, other.high)
        return IntervalArray(estimate, low, high)

    def select_where(self, mask: BoolArray, otherwise: IntervalArray) -> IntervalArray:
        """Select this interval where `mask` is true, and `otherwise` elsewhere."""
        estimate, low, high = np.where(mask, self, otherwise)
        return IntervalArray(estimate, low, high)

    def clip_bounds(self, floor: FloatArray | float, ceiling: FloatArray | float) -> IntervalArray:
        """Clip the bounds to [`floor`, `ceiling`], without excluding the estimate."""
        clipped_low = np.maximum(self.low, floor)
        clipped_high = np.minimum(self.high, ceiling)
        low = np.minimum(clipped_low, self.estimate)
        high = np.maximum(clipped_high, self.estimate)
        return IntervalArray(self.estimate, low, high)

    def subtract_constant(self, amount: float) -> IntervalArray:
        """Subtract `amount` from the estimate and from both bounds."""
        return IntervalArray(self.estimate - amount, self.low - amount, self.high - amount)

    def expand_bounds(self, below: FloatArray | float, above: FloatArray | float) -> IntervalArray:
        """Subtract `below` from the lower bound, and add `above` to the upper bound."""
        return IntervalArray(self.estimate, self.low - below, self.high + above)

    def expand_to_cover(self, other: IntervalArray) -> IntervalArray:
        """Widen the bounds to contain the interval `other`."""
        low = np.minimum(self.low, other.low)
        high = np.maximum(self.high, other.high)
        return IntervalArray(self.estimate, low, high)


class MomentSums(NamedTuple):
    """The sufficient statistics of the gains, or of the losses, at each cost ratio."""

    total: FloatArray
    sum_of_squares: FloatArray
    pseudo_observation: FloatArray
    """The amount of the extra row that step 1 adds."""


@dataclass(frozen=True)
class PairedCostDifference:
    """The gains and losses of one policy against another on the same rows."""

    gains: MomentSums
    losses: MomentSums
    total_weight: FloatArray | float
    is_conservative: bool
    """Whether step 5 applies both margins in full, as clusters and per-row costs require."""

    @cached_property
    def interval(self) -> IntervalArray:
        """The saving per unit of weight, with its 95% confidence interval."""
        net_gain = self.gains.total - self.losses.total
        low = _compute_lower_bound(self.gains, self.losses, self.is_conservative)
        high = -_compute_lower_bound(self.losses, self.gains, self.is_conservative)
        return IntervalArray(
            net_gain / self.total_weight, low / self.total_weight, high / self.total_weight
        )


def _compute_lower_bound(
    gains: MomentSums, losses: MomentSums, is_conservative: bool
) -> FloatArray:
    """Return the lower confidence bound of the net gain, by the steps in the module docstring."""
    # Step 1: the pseudo-observation.
    loss_total = losses.total + losses.pseudo_observation
    loss_squares = losses.sum_of_squares + losses.pseudo_observation**2

    # Step 2: effective counts (Σx)² / Σx², each row with the amount Σx² / Σx.
    gain_count = divide_or_zero(gains.total**2, gains.sum_of_squares)
    loss_count = loss_total**2 / loss_squares
    effective_count = gain_count + loss_count

    # Step 3: the net gain if the proportion of gains is at its lower bound.
    gain_proportion = _compute_proportion_lower_bound(gain_count, loss_count)
    gain_per_row = gain_proportion * divide_or_zero(gains.sum_of_squares, gains.total)
    loss_per_row = (1 - gain_proportion) * loss_squares / loss_total
    proportion_bound = effective_count * (gain_per_row - loss_per_row)

    # Step 4: the adverse count is lower for a net gain, and higher for a net loss.
    quantile_level = np.where(proportion_bound > 0, TAIL_PROBABILITY, 1 - TAIL_PROBABILITY)
    adverse_count = scipy.special.gammaincinv(effective_count, quantile_level)
    joint_bound: FloatArray = proportion_bound * adverse_count / effective_count

    # Step 5: the combined margin.
    if is_conservative:
        return joint_bound
    net_gain = gains.total - losses.total
    proportion_margin = net_gain - proportion_bound
    count_margin = proportion_bound - joint_bound
    margin: FloatArray = np.hypot(proportion_margin, count_margin)
    return net_gain - margin


def _compute_proportion_lower_bound(gain_count: FloatArray, loss_count: FloatArray) -> FloatArray:
    """Return the lower tail quantile of Beta(`gain_count`, `loss_count`), or 0 without gains."""
    has_gains = gain_count > 0
    # The shape parameter must be positive even where the quantile is discarded.
    shape_parameter = np.where(has_gains, gain_count, 1)
    quantile = scipy.special.betaincinv(shape_parameter, loss_count, TAIL_PROBABILITY)
    return np.where(has_gains, quantile, 0)
