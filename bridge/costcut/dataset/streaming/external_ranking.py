"""Exact ranking of more values than fit in memory, by an external sort."""

from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from costcut.stats.arrays import FloatArray, IntArray
from costcut.stats.policies.allocation import rank_descending, sort_indices_descending

# The stride at which the keys of a run are sampled as candidate pivots.
_SAMPLE_STRIDE = 1024
# The number of sampled keys between pivots. A bucket's size is about the product of the two.
_SAMPLES_PER_BUCKET = 2048
# The size of a float64 key and of an int64 rank.
_ITEM_BYTE_COUNT = 8


class ExternalRanker:
    """Descending ranks from 1, with ties in input order and NaN last.

    Each batch is stored as a sorted run in a file of keys. Pivots from a regular sample of the keys
    divide all runs into buckets, which are ranked in memory one at a time (Shi and Schaeffer,
    1992). The ranks go to a second file with the same layout. Both are named after `path_stem`.
    """

    def __init__(self, path_stem: Path) -> None:
        self._keys_path = path_stem.with_suffix(".keys")
        self._ranks_path = path_stem.with_suffix(".ranks")
        self._run_lengths: list[int] = []
        self._sampled_keys: list[FloatArray] = []

    def add_batch(self, values: FloatArray) -> None:
        """Store the next batch of float64 `values` as a sorted run."""
        # Ascending keys are descending values. Unlike negation, subtraction never yields -0.0.
        keys = np.sort(np.where(np.isnan(values), np.inf, 0.0 - values))
        with self._keys_path.open("ab") as file:
            keys.tofile(file)
        self._run_lengths.append(len(keys))
        self._sampled_keys.append(keys[::_SAMPLE_STRIDE].copy())

    def compute_ranks(self) -> None:
        """Rank the values of all batches. Call this after the last `add_batch`."""
        boundaries = self._compute_bucket_boundaries()
        ranked_count = 0
        with self._ranks_path.open("wb") as file:
            for starts, stops in pairwise(boundaries.T):
                key_segments = [
                    self._read_keys(int(start), int(stop))
                    for start, stop in zip(starts, stops, strict=True)
                ]
                ranks = rank_descending(-np.concatenate(key_segments)) + ranked_count
                ranked_count += len(ranks)
                rank_segments = np.split(ranks, np.cumsum(stops - starts)[:-1])
                for start, rank_segment in zip(starts, rank_segments, strict=True):
                    file.seek(_ITEM_BYTE_COUNT * int(start))
                    file.write(rank_segment.tobytes())

    def read_ranks(self, batch_index: int, values: FloatArray) -> IntArray:
        """Return the ranks of `values`, which must be those of the batch at `batch_index`."""
        byte_offset = _ITEM_BYTE_COUNT * sum(self._run_lengths[:batch_index])
        ranks = np.empty(len(values), np.int64)
        ranks[sort_indices_descending(values)] = np.fromfile(
            self._ranks_path, np.int64, len(values), offset=byte_offset
        )
        return ranks

    def _read_keys(self, start: int, stop: int) -> FloatArray:
        byte_offset = _ITEM_BYTE_COUNT * start
        return np.fromfile(self._keys_path, np.float64, stop - start, offset=byte_offset)

    def _compute_bucket_boundaries(self) -> IntArray:
        """Return the index in the file of each bucket boundary, with shape (runs, buckets + 1)."""
        sampled_keys = np.concatenate(self._sampled_keys)
        sample_sizes = [len(keys) for keys in self._sampled_keys]
        sampled_runs = np.repeat(np.arange(len(sample_sizes)), sample_sizes)
        pivot_indices = np.lexsort((sampled_runs, sampled_keys))[
            _SAMPLES_PER_BUCKET::_SAMPLES_PER_BUCKET
        ]
        pivot_keys = sampled_keys[pivot_indices]
        pivot_runs = sampled_runs[pivot_indices]

        boundaries = []
        run_offsets = [0, *accumulate(self._run_lengths)]
        for run_index, (start, stop) in enumerate(pairwise(run_offsets)):
            keys = self._read_keys(start, stop)
            # A key that ties with a pivot precedes it only if it belongs to an earlier run.
            split_indices = np.where(
                run_index < pivot_runs,
                np.searchsorted(keys, pivot_keys, "right"),
                np.searchsorted(keys, pivot_keys, "left"),
            )
            boundaries.append(start + np.r_[0, split_indices, len(keys)])
        return np.array(boundaries)
