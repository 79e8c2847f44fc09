"""The bins of a reliability diagram."""

import math
from typing import NamedTuple

import numpy as np

from costcut.stats.arrays import FloatArray, snap_to_decimal
from costcut.stats.calibration.calibrator import Calibrator
from costcut.stats.samples.cumulative_counts import CumulativeCounts


class ReliabilityBins(NamedTuple):
    """The mean predicted probability, event rate and fraction of the weight in each score bin."""

    predicted: FloatArray
    observed: FloatArray
    weight_fractions: FloatArray

    @property
    def mean_probability(self) -> float:
        """The weighted mean of all predicted probabilities."""
        mean = math.fsum(self.predicted * self.weight_fractions)
        return min(float(snap_to_decimal(np.array(mean))), 1.0)


def compute_reliability_bins(
    counts: CumulativeCounts, calibrator: Calibrator, bin_count: int
) -> ReliabilityBins:
    """Compare predicted and observed event rates in up to `bin_count` bins of similar weight."""
    edges = counts.compute_quantile_edges(bin_count)
    expected_events: FloatArray = np.zeros(len(edges))
    for class_scores in counts.classes:
        weighted_probabilities = class_scores.apply_weights(
            calibrator.predict_probabilities(class_scores.scores)
        )
        bins = np.split(weighted_probabilities, class_scores.find_cutoff_indices(edges)[1:])
        expected_events += [
            class_scores.weight_factor * values.sum(dtype=np.float64) for values in bins
        ]

    confusion = counts.compute_confusion(edges)
    observed_events = -np.diff(confusion.tp, append=0)
    bin_weights = -np.diff(confusion.tp + confusion.fp, append=0)
    return ReliabilityBins(
        predicted=expected_events / bin_weights,
        observed=observed_events / bin_weights,
        weight_fractions=bin_weights / counts.total_weight,
    )
