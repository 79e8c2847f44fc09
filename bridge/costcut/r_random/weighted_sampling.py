"""Sampling with unequal probabilities, as R's `sample` does when it is given `prob`."""

import numpy as np

from costcut.r_random.generator import RRandomGenerator
from costcut.stats.arrays import FloatArray, IntArray

# R uses the alias method when more than 200 items have over a tenth of the mean probability.
_ALIAS_ITEM_THRESHOLD = 200
_ALIAS_RELATIVE_PROBABILITY = 0.1


def sample_weighted_indices(
    generator: RRandomGenerator, weights: FloatArray, size: int, *, replace: bool
) -> IntArray:
    """Draw `size` zero-based indices with probabilities proportional to `weights`."""
    # `cumsum` adds sequentially, like R, whereas `sum` adds pairwise and rounds differently.
    probabilities = weights / np.cumsum(weights)[-1]
    if replace and _should_use_alias_method(probabilities):
        return _sample_by_alias_method(generator, probabilities, size)
    order = _argsort_descending(probabilities.tolist())
    if replace:
        boundaries = np.cumsum(probabilities[order])[:-1]
        return order[np.searchsorted(boundaries, generator.draw_uniform(size))]
    indices = np.empty(size, np.int64)
    remaining_mass = 1.0
    for draw_index in range(size):
        boundaries = np.cumsum(probabilities[order])[:-1]
        position = np.searchsorted(boundaries, remaining_mass * generator.draw_uniform_scalar())
        indices[draw_index] = order[position]
        remaining_mass -= probabilities[order[position]]
        order = np.delete(order, position)
    return indices


def _should_use_alias_method(probabilities: FloatArray) -> bool:
    is_substantial = len(probabilities) * probabilities > _ALIAS_RELATIVE_PROBABILITY
    return bool(np.count_nonzero(is_substantial) > _ALIAS_ITEM_THRESHOLD)


def _argsort_descending(values: list[float]) -> IntArray:
    """Return the indices that sort `values` descending, by heapsort so that ties match R's."""
    heap = list(range(len(values)))

    def sift_down(parent: int, heap_size: int) -> None:
        while (child := 2 * parent + 1) < heap_size:
            if child + 1 < heap_size and values[heap[child]] > values[heap[child + 1]]:
                child += 1
            if values[heap[parent]] <= values[heap[child]]:
                return
            heap[parent], heap[child] = heap[child], heap[parent]
            parent = child

    for root in reversed(range(len(heap) // 2)):
        sift_down(root, len(heap))
    for last in reversed(range(1, len(heap))):
        heap[0], heap[last] = heap[last], heap[0]
        sift_down(0, last)
    return np.array(heap)


def _sample_by_alias_method(
    generator: RRandomGenerator, probabilities: FloatArray, size: int
) -> IntArray:
    """Sample with replacement by Walker's alias method."""
    acceptance_probabilities, aliases = _build_alias_table(probabilities)
    indices = []
    for _ in range(size):
        index = generator.sample_with_replacement(len(probabilities), 1)[0]
        is_accepted = generator.draw_uniform_scalar() < acceptance_probabilities[index]
        indices.append(index if is_accepted else aliases[index])
    return np.array(indices, np.int64)


def _build_alias_table(probabilities: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return each index's acceptance probability, and the alias that replaces it on rejection."""
    item_count = len(probabilities)
    acceptance_probabilities = probabilities * item_count
    aliases = np.arange(item_count)
    underfull_indices = np.flatnonzero(acceptance_probabilities < 1)
    if len(underfull_indices) == 0:
        return acceptance_probabilities, aliases
    overfull_indices = np.flatnonzero(acceptance_probabilities >= 1)
    # The entries before `donor_position` are underfull. A donor joins them once it drops below 1.
    worklist = [*underfull_indices, *overfull_indices[::-1]]
    donor_position = len(underfull_indices)
    for recipient in worklist[:-1]:
        if donor_position == item_count:
            break
        donor = worklist[donor_position]
        aliases[recipient] = donor
        acceptance_probabilities[donor] += acceptance_probabilities[recipient] - 1
        if acceptance_probabilities[donor] < 1:
            donor_position += 1
    return acceptance_probabilities, aliases
