"""The decision rule: the single implementation that maps scores and costs to decisions."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray, compute_threshold, is_at_or_above
from costcut.stats.calibration.calibrator import Calibrator

# Not a `type` statement, because `get_args` reads the values at run time.
Policy = Literal["model", "all", "none", "costs", "baseline"]

# Cost ratios are clipped to a range that float32 can represent.
_MIN_COST_RATIO = 1e-37
_MAX_COST_RATIO = 1e37


@dataclass(frozen=True)
class DecisionRule:
    """A rule on a model's scores, or a reference policy that needs no model.

    >>> rule = DecisionRule(cutoff=600, direction=-1)
    >>> rule.compute_decisions(np.array([550.0, 600, 650]), cost_fp=1, cost_fn=4)
    array([ True,  True, False])
    """

    policy: Policy = "model"
    calibrator: Calibrator = field(default_factory=Calibrator)
    """The map from a score to a probability."""
    cutoff: float | None = None
    """In score units or, for the policy "costs", in the units of `compute_cost_sort_key`.

    If None, a row is predicted positive when its probability is at or above its cost threshold.
    """
    direction: int = 1
    """1 if a higher score means that an event is more likely, and -1 if a lower score does."""

    def with_direction(self, direction: int) -> DecisionRule:
        """Return the equivalent rule for the scores multiplied by `direction`."""
        cutoff = self.cutoff
        # A cutoff of 0 is left unchanged, so that it does not become -0.0.
        if cutoff and self.policy == "model":
            cutoff = cutoff * float(direction)
        return replace(
            self,
            calibrator=self.calibrator.with_direction(direction),
            cutoff=cutoff,
            direction=self.direction * direction,
        )

    def to_risk_scores(self, scores: FloatArray) -> FloatArray:
        """Orient `scores` so that a higher value means that an event is more likely."""
        return scores if self.direction == 1 else -scores

    def compute_decisions(
        self, scores: FloatArray, cost_fp: FloatArray | float, cost_fn: FloatArray | float
    ) -> BoolArray:
        """Return whether each row is predicted positive."""
        if self.policy == "costs":
            assert self.cutoff is not None
            sort_key, direction = compute_cost_sort_key(cost_fp, cost_fn)
            return is_at_or_above(sort_key * direction, self.cutoff * direction)
        if self.policy != "model":
            return np.full(len(scores), self.policy == "all")

        risk_rule = self.with_direction(self.direction)
        risk_scores = self.to_risk_scores(scores)
        if risk_rule.cutoff is not None:
            return is_at_or_above(risk_scores, risk_rule.cutoff)
        if risk_rule.calibrator.scale != "identity":
            # In float32, a fitted cutoff could underflow to 0.
            risk_scores = risk_scores.astype(np.float64, copy=False)
        cutoffs = risk_rule.calibrator.compute_cutoff(compute_threshold(cost_fp, cost_fn))
        return is_at_or_above(risk_scores, cutoffs)

    def compute_expected_gain(
        self, scores: FloatArray, cost_fp: FloatArray | float, cost_fn: FloatArray | float
    ) -> tuple[FloatArray, FloatArray]:
        """Return each row's probability, and the expected saving of predicting it positive."""
        probabilities = self.calibrator.predict_probabilities(scores)
        gains = probabilities.astype(np.float64, copy=False) * (cost_fn + cost_fp) - cost_fp
        threshold_rule = DecisionRule(calibrator=self.calibrator, direction=self.direction)
        is_positive = threshold_rule.compute_decisions(scores, cost_fp, cost_fn)
        # At the threshold the gain must be 0, not a rounding error such as -1e-16.
        np.maximum(gains, 0, out=gains, where=is_positive)
        return probabilities, gains


def compute_cost_sort_key(
    cost_fp: FloatArray | float, cost_fn: FloatArray | float
) -> tuple[FloatArray, int]:
    """Return a key that ranks rows by their costs alone, and its direction.

    The key is the one cost that varies by row, or else the cost ratio. The direction is 1 if a
    higher key favours a positive decision, and -1 if a lower key does.
    """
    if not isinstance(cost_fp, np.ndarray):
        return np.asarray(cost_fn), 1
    if not isinstance(cost_fn, np.ndarray):
        return cost_fp, -1
    cost_ratios = np.clip(cost_fn / cost_fp, _MIN_COST_RATIO, _MAX_COST_RATIO)
    # In float32, ratios that differ only by rounding error are equal.
    return cost_ratios.astype(np.float32), 1
