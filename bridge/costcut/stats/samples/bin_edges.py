"""The score bins of an aggregated table. Confusion counts are exact only at a bin edge."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray

_MAX_SHORT_DECIMAL_LENGTH = 15


@dataclass(frozen=True)
class BinEdges:
    """The edges of left-closed score bins. An aggregated row has the mean score of its bin."""

    edges: FloatArray
    """In ascending order."""

    @cached_property
    def short_decimal_edges(self) -> BinEdges:
        """The edges that have a short decimal representation."""
        is_short = [len(repr(edge)) <= _MAX_SHORT_DECIMAL_LENGTH for edge in self.edges.tolist()]
        return BinEdges(self.edges[is_short])

    def is_on_edge(self, cutoffs: FloatArray) -> BoolArray:
        """Return whether each cutoff is a bin edge or is infinite."""
        is_edge: BoolArray = self.round_down(cutoffs) == cutoffs
        return np.asarray(np.isinf(cutoffs) | is_edge)

    def round_down(self, scores: FloatArray) -> FloatArray:
        """Return the edge at or below each score, or −inf, comparing in the dtype of `scores`."""
        indices = np.searchsorted(self.edges.astype(scores.dtype), scores, side="right")
        lower_edges = np.concatenate([[-np.inf], self.edges], dtype=np.float64)
        return np.asarray(lower_edges[indices])

    def round_up(self, scores: FloatArray) -> FloatArray:
        """Return the edge at or above each score, or inf."""
        indices = np.searchsorted(self.edges, scores)
        upper_edges = np.concatenate([self.edges, [np.inf]], dtype=np.float64)
        return np.asarray(upper_edges[indices])
