"""The weighting class adjustment: inverse probability weights estimated within score bins."""

from dataclasses import dataclass

import numpy as np

from costcut.stats.arrays import FloatArray, IntArray, divide_or_zero
from costcut.stats.samples.cumulative_counts import CumulativeCounts
from costcut.stats.samples.observations import Observations

NO_CLASS = -1
_QUANTILE_BIN_COUNT = 20
_MIN_LABELED_PER_CLASS = 5


@dataclass(frozen=True)
class WeightingClasses:
    """The weighting class of each labeled and each unlabeled row.

    `NO_CLASS` marks a labeled row that keeps its weight, or an unlabeled row that no labeled row
    represents.
    """

    labeled_ids: IntArray
    """The class id of each labeled row."""
    unlabeled_ids: IntArray
    """The class id of each unlabeled row."""

    def compute_adjusted_weights(
        self, labeled: Observations, unlabeled: Observations
    ) -> FloatArray:
        """Inflate the weights of `labeled` to represent the unlabeled rows of their class too."""
        # Adding 1 to the ids moves `NO_CLASS` to index 0.
        index_count = int(max(self.labeled_ids.max(), self.unlabeled_ids.max())) + 2
        labeled_totals = np.bincount(self.labeled_ids + 1, labeled.row_weights, index_count)
        unlabeled_totals = np.bincount(self.unlabeled_ids + 1, unlabeled.row_weights, index_count)
        factors = 1 + divide_or_zero(unlabeled_totals, labeled_totals)
        factors[0] = 1
        return np.asarray(labeled.row_weights * factors[self.labeled_ids + 1])


def select_class_edges(
    missingness_counts: CumulativeCounts, decision_cutoff: float, change_point: float
) -> FloatArray:
    """Return the edges of the weighting classes. The events of the table are the unlabeled rows.

    The candidates are `decision_cutoff`, `change_point` and then quantiles. One is accepted if
    both adjacent classes keep enough labeled rows; for `decision_cutoff`, one row is enough.
    """
    labeled = missingness_counts.non_events
    quantiles = missingness_counts.compute_quantile_edges(_QUANTILE_BIN_COUNT)[1:].tolist()
    edges = [-np.inf, np.inf]
    for candidate in [decision_cutoff, change_point, *quantiles]:
        index = int(np.clip(np.searchsorted(edges, candidate), 1, len(edges) - 1))
        local_edges = np.array([edges[index - 1], candidate, edges[index]])
        labeled_counts = np.diff(labeled.count_rows_below(local_edges))
        min_count = 1 if candidate == decision_cutoff else _MIN_LABELED_PER_CLASS
        if labeled_counts.min() >= min_count:
            edges.insert(index, candidate)
    return np.array(edges[1:-1])
