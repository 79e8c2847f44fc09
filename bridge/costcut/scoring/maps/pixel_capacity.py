"""Selection of the pixels with the highest expected gain, without holding a raster in memory."""

from collections.abc import Iterable

import numpy as np

from costcut.base.interface import format_option
from costcut.base.limits import check_limit
from costcut.scoring.maps.pixel_scorer import PixelBlock
from costcut.stats.arrays import BoolArray, FloatArray
from costcut.stats.policies.decision_rule import DecisionRule


class PixelCapacity:
    """A limit on the number of pixels to act on. Ties are broken in row-major order.

    The constructor makes one pass over `blocks` to find the lowest gain that is selected.
    """

    def __init__(self, blocks: Iterable[PixelBlock], rule: DecisionRule, capacity: int) -> None:
        check_limit(
            "pixels to rank",
            capacity,
            format_option("capacity", capacity),
            f"Select a higher cutoff with {format_option('rule')} instead.",
        )
        self.is_binding = False
        """Whether the capacity excludes any eligible pixel."""
        self._rule = rule
        self._min_gain = 0.0
        top_gains: FloatArray = np.empty(0)
        for block in blocks:
            decisions = rule.compute_decisions(block.scores, block.cost_fp, block.cost_fn)
            gains = self._compute_recommended_gains(block, decisions)
            top_gains = np.concatenate([top_gains, gains[gains >= self._min_gain]])
            excess_count = len(top_gains) - capacity
            if excess_count > 0:
                top_gains = np.partition(top_gains, excess_count - 1)[excess_count:]
                self.is_binding = True
                self._min_gain = float(top_gains.min(initial=np.inf))
        self._remaining_tie_count = int(np.count_nonzero(top_gains == self._min_gain))

    def select_pixels(self, block: PixelBlock, decisions: BoolArray) -> BoolArray:
        """Limit the `decisions` of `block`. Call this once for each block, in order."""
        gains = self._compute_recommended_gains(block, decisions)
        is_selected = gains > self._min_gain
        tied_indices = np.flatnonzero(gains == self._min_gain)[: self._remaining_tie_count]
        is_selected[tied_indices] = True
        self._remaining_tie_count -= len(tied_indices)
        return is_selected

    def _compute_recommended_gains(self, block: PixelBlock, decisions: BoolArray) -> FloatArray:
        """Return the expected gain of each pixel that is predicted positive, and NaN elsewhere."""
        gains = self._rule.compute_expected_gain(block.scores, block.cost_fp, block.cost_fn)[1]
        return np.where(decisions, gains, np.nan)
