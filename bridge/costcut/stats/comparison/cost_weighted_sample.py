"""The paired comparison of two policies' misclassification costs, at every cost ratio.

A policy predicts more rows positive as the cost ratio rises. Its decisions over the whole grid are
therefore one integer per row, the *first positive index*: the index of the lowest ratio at which
the row is predicted positive.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from costcut.stats.arrays import BoolArray, FloatArray, IntArray, divide_or_zero, sum_by_index
from costcut.stats.intervals import MomentSums, PairedCostDifference
from costcut.stats.samples.cumulative_counts import ConfusionArrays
from costcut.stats.samples.observations import Observations

# Indices on a class axis.
_NON_EVENTS = 0
_EVENTS = 1

_CLUSTERS_PER_BLOCK = 512
_NET_GAIN_TOLERANCE = 1e-10  # relative to the cluster's total error cost
# Clusters are repeated subjects if at most 1 in 5 minority-class rows is in a mixed-label cluster.
_MINORITY_ROWS_PER_MIXED_ROW = 5


class _ErrorCosts(NamedTuple):
    """Weighted costs as a false positive and as a false negative, per row or summed over rows."""

    fp: FloatArray
    fn: FloatArray
    fp_squares: FloatArray
    fn_squares: FloatArray


class _ClusterSortedRows(NamedTuple):
    """The permutation that sorts the rows by cluster, and their columns in that order."""

    order: IntArray
    cluster_ids: IntArray
    labels: BoolArray
    error_costs: FloatArray


@dataclass(frozen=True)
class CostWeightedSample[ObservationsT: Observations]:
    """Rows with their misclassification costs on a grid of cost ratios.

    Rows on which all policies agree may be aggregated into one, with their weights summed.
    """

    observations: ObservationsT
    squared_weights: FloatArray
    fn_cost_multipliers: FloatArray
    """The factor on the false-negative cost at each ratio, ascending."""

    @classmethod
    def from_observations(
        cls, observations: ObservationsT, fn_cost_multipliers: FloatArray
    ) -> Self:
        """Build the sample without aggregating any rows."""
        weights = observations.row_weights
        return cls(
            replace(observations, weights=weights),
            observations.compute_row_squares(weights),
            fn_cost_multipliers,
        )

    @property
    def never_positive_index(self) -> int:
        """The first positive index of a row that is negative at every ratio: the grid's length."""
        return len(self.fn_cost_multipliers)

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights, including the class weights."""
        return float(self._weights.sum())

    def compute_confusion(self, first_positive_indices: IntArray) -> ConfusionArrays:
        """Return a policy's weighted confusion counts at each ratio."""
        return self._sum_by_confusion_cell(first_positive_indices, self._weights, self._weights)

    def compute_cell_costs(self, first_positive_indices: IntArray) -> ConfusionArrays:
        """Sum the stated error costs in each confusion cell, per unit of weight.

        `fp` and `fn` are the costs that the policy incurs; `tn` and `tp` are those that it avoids.
        """
        costs = self._error_costs
        cell_costs = self._sum_by_confusion_cell(first_positive_indices, costs.fp, costs.fn)
        return ConfusionArrays(*(cell_cost / self.total_weight for cell_cost in cell_costs))

    def compare_policies(
        self, candidate: IntArray, reference: IntArray | int
    ) -> PairedCostDifference:
        """Sum the gains and losses of `candidate` on the rows where it differs from `reference`.

        Both are first positive indices. A scalar `reference` is 0 for treat all, or
        `never_positive_index` for treat none.
        """
        observations = self.observations
        tables = self._build_cost_tables(candidate, reference)
        multipliers = self.fn_cost_multipliers
        ones = np.ones_like(multipliers)
        # Shape (field of `_ErrorCosts`, 1, ratio).
        factors = np.array(_ErrorCosts(ones, multipliers, ones, multipliers**2))[:, None, :]
        candidate_only = _ErrorCosts(*(_sum_exclusive_positives(tables) * factors))
        reference_only = _ErrorCosts(*(_sum_exclusive_positives(tables.swapaxes(2, 3)) * factors))
        totals = _ErrorCosts(*(tables.sum(axis=(1, 2, 3))[:, None] * factors[:, 0]))

        default_gain, default_loss = _compute_default_pseudo_observations(totals, reference)
        gains = _sum_gains(candidate_only, reference_only, default_gain)
        losses = _sum_gains(reference_only, candidate_only, default_loss)
        if observations.has_row_costs:
            # A few discordant rows underestimate how large a cost can be.
            gains = _apply_min_pseudo_observation(gains, default_gain)
            losses = _apply_min_pseudo_observation(losses, default_loss)
        if observations.cluster_ids is not None:
            gains, losses = self._sum_cluster_gains_and_losses(
                candidate,
                reference,
                gains.pseudo_observation * self._rows_per_subject,
                losses.pseudo_observation * self._rows_per_subject,
            )
        is_conservative = observations.cluster_ids is not None or observations.has_row_costs
        return PairedCostDifference(gains, losses, self.total_weight, is_conservative)

    @cached_property
    def _weights(self) -> FloatArray:
        return self.observations.combined_weights

    @cached_property
    def _error_costs(self) -> _ErrorCosts:
        """The weighted cost of each row under either error, at the stated ratio."""
        observations = self.observations
        cost_fp = observations.class_weights[_NON_EVENTS] * observations.cost_fp
        cost_fn = observations.class_weights[_EVENTS] * observations.cost_fn
        weights = observations.row_weights
        return _ErrorCosts(
            fp=weights * cost_fp,
            fn=weights * cost_fn,
            fp_squares=self.squared_weights * cost_fp**2,
            fn_squares=self.squared_weights * cost_fn**2,
        )

    @cached_property
    def _rows_per_subject(self) -> float:
        """The rows that one error affects: the cluster size if clusters repeat a subject, or 1."""
        cluster_ids = self.observations.cluster_ids
        assert cluster_ids is not None
        labels = self.observations.labels
        is_minority = labels if 2 * np.count_nonzero(labels) <= len(labels) else ~labels
        cluster_sizes = np.bincount(cluster_ids)
        minority_counts = np.bincount(cluster_ids, is_minority)
        mixed_count = minority_counts[minority_counts < cluster_sizes].sum()
        if _MINORITY_ROWS_PER_MIXED_ROW * mixed_count > minority_counts.sum():
            return 1.0
        return float(cluster_sizes @ cluster_sizes / cluster_sizes.sum())

    @cached_property
    def _cluster_sorted_rows(self) -> _ClusterSortedRows:
        cluster_ids = self.observations.cluster_ids
        assert cluster_ids is not None
        labels = self.observations.labels
        order = np.argsort(cluster_ids)
        error_costs = np.where(labels, self._error_costs.fn, self._error_costs.fp)
        return _ClusterSortedRows(order, cluster_ids[order], labels[order], error_costs[order])

    def _sum_by_confusion_cell(
        self,
        first_positive_indices: IntArray,
        non_event_values: FloatArray,
        event_values: FloatArray,
    ) -> ConfusionArrays:
        """Sum each row's value for its class into its confusion cell, at each ratio."""
        index_count = self.never_positive_index + 1
        labels = self.observations.labels
        values = np.where(labels, event_values, non_event_values)
        sums = sum_by_index(labels * index_count + first_positive_indices, values, 2 * index_count)
        table = sums.reshape(2, index_count)
        positive_sums = np.cumsum(table, axis=1)[:, :-1]
        negative_sums = np.cumsum(table[:, ::-1], axis=1)[:, -2::-1]
        return ConfusionArrays(
            tp=positive_sums[_EVENTS],
            fp=positive_sums[_NON_EVENTS],
            fn=negative_sums[_EVENTS],
            tn=negative_sums[_NON_EVENTS],
        )

    def _build_cost_tables(self, candidate: IntArray, reference: IntArray | int) -> FloatArray:
        """Cross-tabulate the error costs, as (field, class, candidate index, reference index)."""
        index_count = self.never_positive_index + 1
        cell_ids = (self.observations.labels * index_count + candidate) * index_count + reference
        tables = [sum_by_index(cell_ids, costs, 2 * index_count**2) for costs in self._error_costs]
        return np.array(tables).reshape(len(tables), 2, index_count, index_count)

    def _sum_cluster_gains_and_losses(
        self,
        candidate: IntArray,
        reference: IntArray | int,
        min_pseudo_gain: FloatArray,
        min_pseudo_loss: FloatArray,
    ) -> tuple[MomentSums, MomentSums]:
        """Sum the gains and the losses, with each cluster's net gain as one observation."""
        order, cluster_ids, labels, error_costs = self._cluster_sorted_rows
        sorted_candidate = np.broadcast_to(np.asarray(candidate, np.int16), len(order))[order]
        sorted_reference = np.broadcast_to(np.asarray(reference, np.int16), len(order))[order]
        discordant_indices = np.flatnonzero(sorted_candidate != sorted_reference)
        labels = labels[discordant_indices]
        error_costs = error_costs[discordant_indices]
        # Renumber the remaining clusters, and process them in blocks to bound the memory.
        dense_ids = np.cumsum(np.diff(cluster_ids[discordant_indices], prepend=-1) != 0) - 1
        block_edges = np.flatnonzero(
            np.diff(dense_ids // _CLUSTERS_PER_BLOCK, prepend=-1, append=-2)
        )

        gain_moments = np.zeros((2, self.never_positive_index))
        loss_moments = np.zeros((2, self.never_positive_index))
        for start, stop in pairwise(block_edges):
            row_indices = discordant_indices[start:stop]
            net_gains = self._compute_net_gains(
                dense_ids[start:stop] % _CLUSTERS_PER_BLOCK,
                labels[start:stop],
                error_costs[start:stop],
                sorted_candidate[row_indices],
                sorted_reference[row_indices],
            )
            gain_moments += _sum_moments(np.maximum(net_gains, 0))
            loss_moments += _sum_moments(np.maximum(-net_gains, 0))

        gain_total, gain_squares = gain_moments
        loss_total, loss_squares = loss_moments
        size_biased_mean = divide_or_zero(gain_squares + loss_squares, gain_total + loss_total)
        return (
            MomentSums(gain_total, gain_squares, np.maximum(min_pseudo_gain, size_biased_mean)),
            MomentSums(loss_total, loss_squares, np.maximum(min_pseudo_loss, size_biased_mean)),
        )

    def _compute_net_gains(
        self,
        cluster_ids: IntArray,
        labels: BoolArray,
        error_costs: FloatArray,
        candidate: IntArray,
        reference: IntArray,
    ) -> FloatArray:
        """Return the net gain of `candidate`, as (ratio, cluster), for ascending `cluster_ids`."""
        cluster_count = int(cluster_ids[-1]) + 1
        ratio_count = self.never_positive_index
        index_count = ratio_count + 1
        # A row's cost is added at the candidate's first positive index, and removed at the other.
        cell_ids = (np.array([candidate, reference], np.intp) * 2 + labels) * cluster_count
        cell_ids += cluster_ids
        increments = np.bincount(
            cell_ids.ravel(), np.append(error_costs, -error_costs), index_count * 2 * cluster_count
        )
        # A product with a lower triangle of ones is a cumulative sum, several times faster.
        running_sums = np.tri(ratio_count, index_count) @ increments.reshape(index_count, -1)
        differences = running_sums.reshape(-1, 2, cluster_count)
        net_gains: FloatArray = (
            differences[:, _EVENTS] * self.fn_cost_multipliers[:, None]
            - differences[:, _NON_EVENTS]
        )
        rounding_errors = _NET_GAIN_TOLERANCE * np.bincount(cluster_ids, error_costs)
        net_gains[np.abs(net_gains) < rounding_errors] = 0
        return net_gains


def compare_decisions(
    decisions: BoolArray, reference_decisions: BoolArray, observations: Observations
) -> PairedCostDifference:
    """Compare two sets of decisions on the same rows, at the stated costs."""
    # On a grid of one ratio, the first positive index is 0 for a positive and 1 for a negative.
    candidate = (~decisions).astype(np.int8)
    reference = (~reference_decisions).astype(np.int8)
    sample = CostWeightedSample.from_observations(observations, np.ones(1))
    return sample.compare_policies(candidate, reference)


def _sum_exclusive_positives(tables: FloatArray) -> FloatArray:
    """Sum, at each ratio, the rows that only the first policy predicts positive.

    The last two axes of `tables` are the first positive indices of the first and second policy.
    """
    is_second_constant = not tables[..., 1:-1].any()
    if is_second_constant:
        return np.cumsum(tables[..., :-1, -1], axis=-1)
    second_negative_sums = np.cumsum(tables[..., :0:-1], axis=-1)[..., ::-1]
    sums: FloatArray = np.triu(second_negative_sums).sum(axis=-2)
    return sums


def _compute_default_pseudo_observations(
    totals: _ErrorCosts, reference: IntArray | int
) -> tuple[FloatArray, FloatArray]:
    """Return the typical gain and loss over all rows, for ratios with no discordant row."""
    typical_fp_cost = totals.fp_squares / totals.fp
    typical_fn_cost = totals.fn_squares / totals.fn
    if not isinstance(reference, int):
        larger_cost = np.maximum(typical_fn_cost, typical_fp_cost)
        return larger_cost, larger_cost
    if reference == 0:  # treat all, over which a gain is an avoided false positive
        return typical_fp_cost, typical_fn_cost
    return typical_fn_cost, typical_fp_cost


def _sum_gains(
    positives: _ErrorCosts, negatives: _ErrorCosts, default_pseudo_observation: FloatArray
) -> MomentSums:
    """Sum a policy's gains: the events that only it treats and the non-events only it does not.

    `positives` and `negatives` are its discordant rows by decision, as (class, ratio). The
    pseudo-observation is the typical gain if each of those decisions were correct.
    """
    potential_total = positives.fn.sum(axis=0) + negatives.fp.sum(axis=0)
    potential_squares = positives.fn_squares.sum(axis=0) + negatives.fp_squares.sum(axis=0)
    typical_gain = divide_or_zero(potential_squares, potential_total)
    return MomentSums(
        total=positives.fn[_EVENTS] + negatives.fp[_NON_EVENTS],
        sum_of_squares=positives.fn_squares[_EVENTS] + negatives.fp_squares[_NON_EVENTS],
        pseudo_observation=np.where(potential_total > 0, typical_gain, default_pseudo_observation),
    )


def _apply_min_pseudo_observation(sums: MomentSums, minimum: FloatArray) -> MomentSums:
    return sums._replace(pseudo_observation=np.maximum(sums.pseudo_observation, minimum))


def _sum_moments(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the sum and the sum of squares of each row of `values`."""
    return values.sum(axis=1), np.einsum("ij,ij->i", values, values)
