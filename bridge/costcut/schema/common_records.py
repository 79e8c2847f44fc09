"""Records that many parts of a result contain: intervals, ranges and confusion counts."""

import math
from dataclasses import dataclass

import numpy as np

from costcut.stats.intervals import IntervalArray


@dataclass(frozen=True)
class Interval:
    """A point estimate with its 95% confidence interval."""

    estimate: float
    """Point estimate."""
    low: float
    """Lower limit of the 95% confidence interval, in the unit of the estimate."""
    high: float
    """Upper limit of the 95% confidence interval, in the unit of the estimate."""

    @classmethod
    def from_interval_array(
        cls, intervals: IntervalArray, index: int = 0, unit: float = 1.0
    ) -> Interval:
        """Take element `index` of `intervals`, divided by `unit`."""
        # Adding 0.0 converts -0.0 to 0.0.
        return cls(*(float(values[index]) / unit + 0.0 for values in intervals))

    @classmethod
    def sum_independent(cls, intervals: list[Interval]) -> Interval:
        """Sum independent estimates, adding their lower and upper margins in quadrature."""
        total = sum(interval.estimate for interval in intervals)
        lower_margin = math.hypot(*(interval.estimate - interval.low for interval in intervals))
        upper_margin = math.hypot(*(interval.high - interval.estimate for interval in intervals))
        return cls(total, total - lower_margin, total + upper_margin)

    def scale_by(self, factor: float) -> Interval:
        """Multiply by `factor`, swapping the limits if it is negative."""
        # Adding 0.0 converts -0.0 to 0.0.
        limits = sorted(limit * factor + 0.0 for limit in (self.low, self.high))
        return Interval(self.estimate * factor + 0.0, *limits)

    def shift_by(self, amount: float) -> Interval:
        """Add `amount` to the estimate and to both limits."""
        return Interval(self.estimate + amount, self.low + amount, self.high + amount)


@dataclass(frozen=True)
class ValueRange:
    """A closed range of cost ratios or thresholds."""

    low: float
    """Smallest value in the range."""
    high: float
    """Largest value in the range."""


@dataclass(frozen=True)
class ConfusionCounts:
    """A confusion matrix. The counts are integers unless the rows are weighted."""

    tp: int | float
    """Number of true positives: events acted on."""
    fp: int | float
    """Number of false positives: non-events acted on."""
    fn: int | float
    """Number of false negatives: events not acted on."""
    tn: int | float
    """Number of true negatives: non-events not acted on."""

    @classmethod
    def from_values(cls, *counts: float | np.floating) -> ConfusionCounts:
        """Build from TP, FP, FN and TN, storing integral values as int."""
        return cls(*(int(count) if count % 1 == 0 else float(count) for count in counts))

    @property
    def total(self) -> float:
        """The number of rows, or their total weight."""
        return self.tp + self.fp + self.fn + self.tn


@dataclass(frozen=True)
class Performance:
    """The confusion counts, cost and saving of a decision rule."""

    counts: ConfusionCounts
    """Confusion counts of the rule."""
    cost: float
    """Cost per row of following the rule."""
    saving: Interval
    """Saving per row over the best reference policy, with its confidence interval."""
