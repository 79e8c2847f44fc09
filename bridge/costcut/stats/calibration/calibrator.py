"""The monotone map from a score to a probability."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from costcut.stats.arrays import FloatArray
lazy from costcut.stats.calibration.logistic import expit, logit

type CalibratorScale = Literal["identity", "logit", "linear", "rank"]

# A fitted logit this close below a threshold's logit reaches it: fits have rounding error.
LOGIT_TOLERANCE = 1e-9
_SMALLEST_POSITIVE_FLOAT = 5e-324
_MIN_EXTRAPOLATION_KNOT_COUNT = 4
_EXTRAPOLATION_FACTOR = 10  # times the range of the knots
_KNOT_VALUE_MARGIN = 1e-12  # keeps an inserted knot at or above its threshold after rounding


@dataclass(frozen=True)
class Calibrator:
    """The map `probability = expit(intercept + slope * covariate)`.

    Depending on `scale`, the covariate is the score's logit, the score itself ("linear"), or an
    increasing function of its rank. The logit scale leaves probabilities of 0 and 1 unchanged,
    and the identity scale leaves all scores unchanged.
    """

    scale: CalibratorScale = "identity"
    intercept: float = 0.0
    slope: float = 1.0
    is_identified: bool = False
    """Whether the coefficients are the unique optimum. False for slope 0 or under separation."""
    knots: tuple[float, ...] = ()
    """Ascending scores, between which the rank scale interpolates the covariate linearly."""
    knot_values: tuple[float, ...] = ()
    """The covariate at each knot."""

    def predict_probabilities(self, scores: FloatArray) -> FloatArray:
        """Map `scores` to event probabilities."""
        if self.scale == "identity":
            return scores
        if self.slope == 0:
            is_unchanged = np.isnan(scores)
            if self.scale == "logit":
                is_unchanged |= np.isin(scores, (0, 1))
            return np.where(is_unchanged, scores, expit(self.intercept))
        covariate: FloatArray
        if self.scale == "rank":
            covariate = np.interp(scores, self.knots, self.knot_values)
        elif self.scale == "logit":
            covariate = logit(scores)
        else:
            covariate = scores.astype(np.float64, copy=False)
        return expit(self.intercept + self.slope * covariate)

    def solve_covariate(self, threshold: FloatArray | float) -> FloatArray:
        """Return the covariate at which the probability reaches `threshold`, for `slope` >= 0."""
        logit_distance = logit(threshold) - LOGIT_TOLERANCE - self.intercept
        if self.slope:
            return logit_distance / self.slope
        return np.where(logit_distance > 0, np.inf, -np.inf)

    def compute_cutoff(self, threshold: FloatArray | float) -> FloatArray:
        """Return the score at which the probability reaches `threshold`."""
        if self.scale == "identity":
            return np.asarray(threshold)
        covariate = self.solve_covariate(threshold)
        if self.scale == "logit":
            # A probability of 0 stays 0, so it must remain below the cutoff.
            return np.maximum(expit(covariate), _SMALLEST_POSITIVE_FLOAT)
        if self.scale == "rank" and self.slope:
            return np.asarray(np.interp(covariate, self.knot_values, self.knots, -np.inf, np.inf))
        return covariate

    def extend_knots(self, *, at_low_end: bool) -> Calibrator:
        """Extrapolate one end linearly, with the mean gradient of that half of the knots."""
        if len(self.knots) < _MIN_EXTRAPOLATION_KNOT_COUNT:
            return self
        if at_low_end:
            return self.with_direction(-1).extend_knots(at_low_end=False).with_direction(-1)
        knots = self.knots[:-1]
        values = self.knot_values[:-1]
        middle = len(knots) // 2 - 1
        gradient = (values[-1] - values[middle]) / (knots[-1] - knots[middle])
        extension = float(f"{_EXTRAPOLATION_FACTOR * (knots[-1] - knots[0]):.2g}")
        return replace(
            self,
            knots=(*knots, knots[-1] + extension),
            knot_values=(*values, values[-1] + gradient * extension),
        )

    def insert_knot(self, cutoff: float, threshold: float) -> Calibrator:
        """Add a knot so that the probability reaches `threshold` exactly at `cutoff`."""
        new_value = (float(logit(threshold)) - self.intercept) / self.slope + _KNOT_VALUE_MARGIN
        # Drop the knots that would break monotonicity.
        points = [
            (knot, value)
            for knot, value in zip(self.knots, self.knot_values, strict=True)
            if (knot < cutoff and value < new_value) or (knot >= cutoff and value > new_value)
        ]
        new_knot = cutoff
        if any(knot == cutoff for knot, _ in points):
            # The knot of a heavily tied score stays, so the threshold is reached just below it.
            new_knot = float(np.nextafter(cutoff, -np.inf))
        knots, knot_values = zip(*sorted([*points, (new_knot, new_value)]), strict=True)
        return replace(self, knots=knots, knot_values=knot_values)

    def with_direction(self, direction: int) -> Calibrator:
        """Return the equivalent calibrator for scores multiplied by `direction`, 1 or -1."""
        # Adding 0.0 turns -0.0 into 0.0.
        return replace(
            self,
            slope=self.slope * direction + 0.0,
            knots=tuple(knot * direction + 0.0 for knot in self.knots[::direction]),
            knot_values=tuple(value * direction + 0.0 for value in self.knot_values[::direction]),
        )
