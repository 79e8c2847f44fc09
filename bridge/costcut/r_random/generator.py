"""R's default random number generator, on top of NumPy's Mersenne Twister."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtri

from costcut.stats.arrays import BoolArray, FloatArray, IntArray

R_MAX_INTEGER = 2**31 - 1

_STATE_WORD_COUNT = 624
_WORD_RANGE = 2**32
# R expands a seed with a linear congruential generator. It discards the first 50 values, and
# overwrites the next with the position in the state.
_SEED_MULTIPLIER = 69069
_DISCARDED_SEED_COUNT = 51
# R replaces a word of 0 with this value, so that a uniform variate is never 0.
_MIN_WORD = 0.5
# One uniform variate is too coarse for the normal tails, so R appends a second after 27 bits.
_INVERSION_SCALE = 2**27
# R builds an index from the high 16 bits of successive words.
_CHUNK_BITS = 16
# Above this population size, R's `sample` rejects duplicates if it draws at most half the items.
_HASH_SAMPLING_THRESHOLD = 10**7


@lru_cache(maxsize=8)
def _expand_seed(seed: int) -> list[int]:
    """Return the Mersenne Twister's state after R's `set.seed(seed)`."""
    words = []
    word = seed
    for _ in range(_DISCARDED_SEED_COUNT + _STATE_WORD_COUNT):
        word = (_SEED_MULTIPLIER * word + 1) % _WORD_RANGE
        words.append(word)
    return words[_DISCARDED_SEED_COUNT:]


class RRandomGenerator:
    """A generator that makes the same draws as R does after `set.seed(seed)`."""

    def __init__(self, seed: int) -> None:
        self._bit_generator = np.random.MT19937(0)
        self.set_seed(seed)

    def set_seed(self, seed: int) -> None:
        """Reset the state to that of R after `set.seed(seed)`."""
        # NumPy accepts a list as the key, although its type stubs require an array.
        state: Any = {"key": _expand_seed(seed), "pos": _STATE_WORD_COUNT}
        self._bit_generator.state = {"bit_generator": "MT19937", "state": state}

    def draw_uniform(self, size: int) -> FloatArray:
        """Draw `size` uniform variates in (0, 1)."""
        return np.asarray(np.maximum(self._bit_generator.random_raw(size), _MIN_WORD) / _WORD_RANGE)

    def draw_uniform_scalar(self) -> float:
        """Draw one uniform variate in (0, 1)."""
        return max(self._bit_generator.random_raw(), _MIN_WORD) / _WORD_RANGE

    def draw_normal(self, size: int) -> FloatArray:
        """Draw `size` standard normal variates by inversion."""
        coarse, fine = self.draw_uniform(2 * size).reshape(size, 2).T
        uniforms = (np.floor(_INVERSION_SCALE * coarse) + fine) / _INVERSION_SCALE
        quantiles: FloatArray = ndtri(uniforms)
        return quantiles

    def draw_bernoulli(self, probabilities: FloatArray) -> BoolArray:
        """Draw one trial for each of `probabilities`, which must be in (0, 1)."""
        # R samples the less probable outcome, and inverts the result if that is a failure.
        uniforms = self.draw_uniform(len(probabilities))
        is_rarer_outcome = uniforms >= 1 - np.minimum(probabilities, 1 - probabilities)
        return np.asarray(is_rarer_outcome ^ (probabilities > 0.5))

    def sample_with_replacement(self, population_size: int, size: int) -> IntArray:
        """Draw `size` zero-based indices by rejection sampling."""
        bit_count = (population_size - 1).bit_length()
        chunks_per_index = bit_count // _CHUNK_BITS + 1
        indices: IntArray = np.empty(0, np.int64)
        while len(indices) < size:
            candidate_count = size - len(indices)
            chunks = self._draw_chunks(candidate_count * chunks_per_index)
            candidates: IntArray = np.zeros(candidate_count, np.int64)
            for chunk in chunks.reshape(candidate_count, chunks_per_index).T:
                candidates = (candidates << _CHUNK_BITS) | chunk
            candidates &= (1 << bit_count) - 1
            indices = np.concatenate([indices, candidates[candidates < population_size]])
        return indices

    def sample_without_replacement(self, population_size: int, size: int) -> IntArray:
        """Draw `size` distinct zero-based indices."""
        if population_size > _HASH_SAMPLING_THRESHOLD and size <= population_size / 2:
            return self._sample_rejecting_duplicates(population_size, size)
        return self._sample_by_partial_shuffle(population_size, size)

    def _sample_rejecting_duplicates(self, population_size: int, size: int) -> IntArray:
        indices: dict[int, None] = {}  # An ordered set.
        while len(indices) < size:
            candidates = self.sample_with_replacement(population_size, size - len(indices))
            indices |= dict.fromkeys(candidates.tolist())
        return np.array(list(indices), np.int64)

    def _sample_by_partial_shuffle(self, population_size: int, size: int) -> IntArray:
        """Run `size` steps of a Fisher–Yates shuffle: the last item replaces each drawn one."""
        moved_items: dict[int, int] = {}  # By position. Any other position holds its own index.
        sampled_items: list[int] = []
        chunk_stack: list[int] = []
        for remaining_count in range(population_size, population_size - size, -1):
            bit_count = (remaining_count - 1).bit_length()
            position = remaining_count
            while position >= remaining_count:
                position = 0
                for _ in range(bit_count // _CHUNK_BITS + 1):
                    if not chunk_stack:
                        # Prefetch only chunks that are sure to be used, to stay in step with R.
                        chunk_stack = self._draw_chunks(size - len(sampled_items))[::-1].tolist()
                    position = (position << _CHUNK_BITS) | chunk_stack.pop()
                position &= (1 << bit_count) - 1
            sampled_items.append(moved_items.get(position, position))
            last_position = remaining_count - 1
            moved_items[position] = moved_items.get(last_position, last_position)
        return np.array(sampled_items, np.int64)

    def _draw_chunks(self, size: int) -> IntArray:
        chunks: IntArray = (self._bit_generator.random_raw(size) >> _CHUNK_BITS).astype(np.int64)
        return chunks
