"""Labels with their costs, weights and clusters.

Every adjustment (sampling, prevalence, missing outcomes, censoring) is expressed in these fields,
so the code that evaluates a rule does not depend on which adjustments were made.
"""

from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Self

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray, IntArray, compute_threshold, count_rows


@dataclass(frozen=True)
class Observations:
    """Labelled rows with misclassification costs and positive weights.

    In an aggregated table, each element represents several similar rows and has their total weight.
    """

    labels: BoolArray
    _: KW_ONLY
    cost_fp: FloatArray | float = 1.0
    cost_fn: FloatArray | float = 1.0
    weights: FloatArray | None = None
    cluster_ids: IntArray | None = None
    """Numbered from 0. Clusters are independent; the rows within one need not be."""
    class_weights: tuple[float, float] = (1.0, 1.0)
    """Multipliers on the weights of the non-events and of the events."""
    frequencies: IntArray | None = None
    """The number of rows in each aggregated row."""
    effective_sizes: FloatArray | None = None
    """The Kish effective size (Σw)² / Σw² of each aggregated row."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def row_count(self) -> int:
        """The number of rows before aggregation."""
        return len(self) if self.frequencies is None else int(self.frequencies.sum())

    @property
    def event_count(self) -> int:
        """The number of events before aggregation."""
        return self.count_rows(self.labels)

    def count_rows(self, mask: BoolArray) -> int:
        """Count the rows in `mask`, each as many times as its frequency."""
        return count_rows(mask, self.frequencies)

    def compute_row_squares(self, values: FloatArray) -> FloatArray:
        """Square `values`, giving for an aggregated row the sum of squares of its original rows.

        The value of an aggregated row is taken to be split in proportion to the original weights.
        """
        return values**2 if self.effective_sizes is None else values**2 / self.effective_sizes

    @property
    def has_row_costs(self) -> bool:
        """Whether either cost varies by row."""
        return isinstance(self.cost_fp, np.ndarray) or isinstance(self.cost_fn, np.ndarray)

    @property
    def threshold(self) -> FloatArray | float:
        """The cost-optimal probability threshold, per row if the costs are."""
        return compute_threshold(self.cost_fp, self.cost_fn)

    @property
    def row_weights(self) -> FloatArray:
        """The weight of each row, excluding `class_weights`."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def combined_weights(self) -> FloatArray:
        """The weight of each row, including `class_weights`."""
        non_event_weight, event_weight = self.class_weights
        multipliers = np.where(self.labels, event_weight, non_event_weight)
        return multipliers if self.weights is None else multipliers * self.weights

    def get_fields(self) -> dict[str, Any]:
        """Return the fields by name, without copying them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def get_array_fields(self) -> dict[str, Any]:
        """Return the fields that have one value per row, by name."""
        return {
            name: value
            for name, value in self.get_fields().items()
            if isinstance(value, np.ndarray)
        }

    def take_rows(self, row_indices: IntArray | slice) -> Self:
        """Return the subset of rows at `row_indices`."""
        columns = {name: column[row_indices] for name, column in self.get_array_fields().items()}
        return replace(self, **columns)

    def reset_cluster_ids(self) -> Self:
        """Renumber the clusters consecutively from 0."""
        if self.cluster_ids is None:
            return self
        is_present = np.bincount(self.cluster_ids) > 0
        consecutive_ids = np.cumsum(is_present) - 1
        return replace(self, cluster_ids=consecutive_ids[self.cluster_ids])

    def reweight_to_prevalence(self, prevalence: float | None) -> Self:
        """Reweight the classes to `prevalence`, unless it is None, keeping the total weight."""
        if prevalence is None:
            return self
        observed_prevalence = float(np.average(self.labels, weights=self.weights))
        non_event_weight = (1 - prevalence) / (1 - observed_prevalence)
        event_weight = prevalence / observed_prevalence
        return replace(self, class_weights=(non_event_weight, event_weight))
