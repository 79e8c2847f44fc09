"""Event rates by isotonic regression on coarse bins of a score."""

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray
from costcut.stats.metrics.roc import find_convex_hull
from costcut.stats.samples.scored_sample import ScoredSample

_MIN_VALUES_PER_BIN = 10
_TARGET_BIN_COUNT = 400


def estimate_isotonic_rates(scores: FloatArray, labels: BoolArray) -> FloatArray:
    """Return each row's event rate, fitted in steps too wide to follow single subjects.

    The rates are the slopes of the ROC curve's convex hull.
    """
    counts = ScoredSample(labels, scores).sort_rows().cumulative_counts
    values = np.unique(scores).astype(np.float64, copy=False)
    values_per_bin = max(_MIN_VALUES_PER_BIN, len(values) // _TARGET_BIN_COUNT)
    cutoffs = np.append(values[::-values_per_bin][:0:-1], np.inf)
    cutoffs = np.append(values[0], cutoffs[cutoffs > values[0]])
    confusion = counts.compute_confusion(cutoffs)
    vertices = find_convex_hull(confusion.tp, confusion.fp)
    rates = np.diff(confusion.tp[vertices]) / np.diff((confusion.tp + confusion.fp)[vertices])
    return np.asarray(rates[np.searchsorted(cutoffs[vertices], scores, side="right") - 1])
