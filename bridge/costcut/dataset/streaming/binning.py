"""Selection of the bin edges of a score, and fast assignment of scores to bins."""

from functools import cached_property

import numpy as np
from scipy.special import ndtr

from costcut.stats.arrays import FloatArray, IntArray

# Quantiles are evenly spaced in z-score up to this limit, so the bins narrow towards both tails.
_MAX_Z_SCORE = 4.5

# Beyond the range of the sample, edges are spaced geometrically.
_BINS_PER_TAIL_EDGE = 32
_MIN_TAIL_EDGE_COUNT = 20
_MIN_TAIL_STEP = 1e-6
# The distance that the tail edges of an unbounded score cover, in multiples of the sample's range.
_TAIL_RANGE_FACTOR = 1000

# With at least this many bins, every 3-digit probability from 0.001 to 0.999 is an edge.
_MIN_BINS_FOR_ROUND_CUTOFFS = 8192
_MIN_SIGNIFICANT_DIGITS = 3
_MAX_SIGNIFICANT_DIGITS = 14

# The lookup table covers the sample between this quantile and its complement.
_LOOKUP_TAIL_PROBABILITY = 1e-4
# It spans this many powers of two, each divided into 2**_SLOT_BITS slots.
_OCTAVE_COUNT = 24
_SLOT_BITS = 14
_SLOT_COUNT = (_OCTAVE_COUNT + 1) << _SLOT_BITS
_FLOAT64_MANTISSA_BITS = 52
_SLOT_SHIFT = _FLOAT64_MANTISSA_BITS - _SLOT_BITS
# The temporary arrays of this many rows fit in the processor's cache.
_BLOCK_ROW_COUNT = 1 << 15

# A bin's mean that is within this relative distance of its lower edge differs by rounding error.
_EDGE_RELATIVE_TOLERANCE = 1e-10


def compute_bin_edges(
    sampled_scores: FloatArray, bin_count: int, cutoffs: list[float], *, is_probability: bool
) -> FloatArray:
    """Return sorted edges: `cutoffs`, and up to about `bin_count` rounded sample quantiles.

    Every cutoff that is fitted later is one of these edges, so it has few digits and its
    confusion counts are exact.
    """
    quantiles = _compute_quantiles(sampled_scores, bin_count)
    tails = _compute_tail_points(quantiles, bin_count, is_probability=is_probability)
    points = np.concatenate([quantiles, *tails], dtype=np.float64).astype(quantiles.dtype)
    if is_probability:
        # Probabilities of exactly 0 and exactly 1 get separate bins.
        smallest_positive = float(np.finfo(sampled_scores.dtype).smallest_subnormal)
        cutoffs = [*cutoffs, 0, smallest_positive, 1]
        if bin_count >= _MIN_BINS_FOR_ROUND_CUTOFFS:
            cutoffs += [digits / 10**power for digits in range(100, 1000) for power in (3, 4, 5)]
    rounded_points = _round_to_fewest_digits(np.unique(points))
    return np.unique(np.concatenate([rounded_points, cutoffs], dtype=np.float64))


def _compute_quantiles(scores: FloatArray, bin_count: int) -> FloatArray:
    """Return up to `bin_count` distinct quantiles of `scores`, or all distinct scores if few."""
    sorted_scores = np.sort(scores[~np.isnan(scores)])
    if not len(sorted_scores):
        sorted_scores = np.zeros(1)
    distinct_scores = np.unique(sorted_scores)
    if len(distinct_scores) <= bin_count / 2:
        return distinct_scores
    z_scores = np.linspace(-_MAX_Z_SCORE, _MAX_Z_SCORE, bin_count)
    ranks = ndtr(z_scores) * (len(sorted_scores) - 1)
    quantiles = np.interp(ranks, np.arange(len(sorted_scores)), sorted_scores)
    return np.unique(quantiles.astype(sorted_scores.dtype))


def _compute_tail_points(
    quantiles: FloatArray, bin_count: int, *, is_probability: bool
) -> list[FloatArray]:
    """Return points beyond the sorted `quantiles`, for scores outside the sample's range."""
    lowest = float(quantiles[0])
    highest = float(quantiles[-1])
    step_count = max(bin_count // _BINS_PER_TAIL_EDGE, _MIN_TAIL_EDGE_COUNT)
    steps = np.geomspace(_MIN_TAIL_STEP, 1, step_count)
    if is_probability:
        upper_distances = (1 - highest) * steps
        return [lowest * steps, 1 - upper_distances, highest + upper_distances]
    scale = (highest - lowest) or abs(highest) or 1
    distances = _TAIL_RANGE_FACTOR * scale * steps
    return [lowest - distances, highest + distances]


def _round_to_fewest_digits(points: FloatArray) -> FloatArray:
    """Replace each of the sorted `points` with the shortest decimal in (previous point, point].

    The interval is tested at the precision of `points`. The result is float64.
    """
    values = points.astype(np.float64)
    previous_points = np.concatenate([points[:1], points[:-1]])
    shortest = values.copy()
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        exponents = np.floor(np.log10(np.abs(values)))
        for digit_count in range(_MAX_SIGNIFICANT_DIGITS, _MIN_SIGNIFICANT_DIGITS - 1, -1):
            decimal_places = digit_count - 1 - exponents
            # Negative powers of ten are inexact, so divide by a positive power instead.
            multiplier = 10 ** np.maximum(decimal_places, 0)
            divisor = 10 ** np.maximum(-decimal_places, 0)
            mantissas = np.round(values * multiplier / divisor)
            for offset in (-1, 0):
                candidates = (mantissas + offset) / multiplier * divisor
                stored_candidates = candidates.astype(points.dtype)
                is_valid = (stored_candidates > previous_points) & (stored_candidates <= points)
                shortest = np.where(is_valid, candidates, shortest)
    # Adding zero turns -0.0 into 0.0.
    return shortest + 0.0


class ScoreBinner:
    """An equivalent of `np.searchsorted(edges, scores, "right")` that is about ten times faster.

    The bit pattern of a positive float64 increases with its value, so its leading bits index a
    lookup table whose slots rarely contain two edges. NaN goes to an additional last bin.

    Scores are compared at the precision of `sampled_scores`, and the table covers their range.
    """

    def __init__(self, edges: FloatArray, sampled_scores: FloatArray) -> None:
        self.exact_edges = edges
        with np.errstate(over="ignore"):
            self.edges = np.concatenate([edges, [np.nan]]).astype(sampled_scores.dtype)

        known_scores = sampled_scores[~np.isnan(sampled_scores)]
        probabilities = [_LOOKUP_TAIL_PROBABILITY, 1 - _LOOKUP_TAIL_PROBABILITY]
        if len(known_scores):
            lower, upper = np.quantile(known_scores, probabilities).tolist()
        else:
            lower = 0
            upper = 1
        min_offset = (upper - lower or 1) * 2.0**-_OCTAVE_COUNT
        self._origin = lower - min_offset
        self._first_slot = int(np.float64(min_offset).view(np.int64)) >> _SLOT_SHIFT

    def __len__(self) -> int:
        return len(self.edges) + 1

    def __getstate__(self) -> dict[str, object]:
        # The lookup table is large, so each worker rebuilds it.
        return {name: value for name, value in vars(self).items() if name != "_bin_by_slot"}

    @property
    def lower_edges(self) -> FloatArray:
        """The inclusive lower edge of each bin."""
        return np.concatenate([[-np.inf], self.edges], dtype=self.edges.dtype)

    def _compute_slots(self, scores: FloatArray) -> IntArray:
        """Return the lookup table slot of each score, which may be out of range."""
        slots: IntArray = np.subtract(scores, self._origin, dtype=np.float64).view(np.int64)
        slots >>= _SLOT_SHIFT
        slots -= self._first_slot - 1
        return slots

    @cached_property
    def _bin_by_slot(self) -> IntArray:
        """The number of edges below each slot, or -1 if the slot needs a binary search."""
        edge_slots = self._compute_slots(self.edges[:-1]).clip(0, _SLOT_COUNT - 1)
        edge_counts = np.bincount(edge_slots, minlength=_SLOT_COUNT)
        counts_below = np.cumsum(edge_counts) - edge_counts
        bin_by_slot = np.where(edge_counts > 1, -1, counts_below).astype(np.int32)
        # The outermost slots receive all scores that are out of range.
        bin_by_slot[[0, -1]] = -1
        return bin_by_slot

    def assign_bins(self, scores: FloatArray) -> IntArray:
        """Return the bin index of each score."""
        bin_indices = np.empty(len(scores), np.intp)
        for start in range(0, len(scores), _BLOCK_ROW_COUNT):
            block_scores = scores[start : start + _BLOCK_ROW_COUNT]
            block_bins = bin_indices[start : start + _BLOCK_ROW_COUNT]
            block_bins[:] = self._bin_by_slot.take(self._compute_slots(block_scores), mode="clip")
            # Compare with the next edge. Index -1 wraps to the NaN edge, so it stays -1.
            block_bins += block_scores >= self.edges.take(block_bins, mode="wrap")
            unresolved = np.flatnonzero(block_bins < 0)
            block_bins[unresolved] = np.searchsorted(self.edges, block_scores[unresolved], "right")
        return bin_indices

    def compute_bin_means(self, score_sums: FloatArray, row_counts: FloatArray) -> FloatArray:
        """Return the mean score of each bin, corrected for rounding error.

        Each mean lies inside its bin, and equals the lower edge if it is indistinguishable from it.
        """
        dtype = self.edges.dtype
        minimums = self.lower_edges
        upper_edges = np.concatenate([self.edges, [np.nan]], dtype=dtype)
        maximums = np.nextafter(upper_edges, -np.inf, dtype=dtype)
        with np.errstate(invalid="ignore"):
            means = (score_sums / row_counts).astype(dtype)
            is_on_edge = np.abs(means - minimums) <= _EDGE_RELATIVE_TOLERANCE * np.abs(means)
        capped_means = np.where(means > maximums, maximums, means)
        return np.where(is_on_edge | (means < minimums), minimums, capped_means)
