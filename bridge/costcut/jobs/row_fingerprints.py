"""Detection of an earlier run's rows in a new table, with a bottom-k MinHash sketch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from costcut.evaluation.prepared_data import PreparedData
from costcut.jobs.history import JobRun
from costcut.stats.arrays import IntArray
from costcut.stats.samples.scored_sample import hash_rows

_SKETCH_SIZE = 24
# More than the sketch size, because some of the smallest fingerprints may be duplicates.
_SKETCH_CANDIDATE_COUNT = 4 * _SKETCH_SIZE
_MIN_SKETCH_OVERLAP = 0.25
_DISCARDED_HASH_BITS = 32

# A score identifies its row if nearly all of enough leading scores are distinct.
_DISTINCTNESS_SAMPLE_SIZE = 20_000
_MIN_DISTINCT_FRACTION = 0.995
_MIN_DISTINCT_COUNT = 200
# Number of consecutive scores in one fingerprint otherwise, as when the scores are rounded.
_SHINGLE_LENGTH = 8


def compute_row_fingerprints(prepared: PreparedData) -> IntArray:
    """Hash each score of the first model, or each shingle of consecutive scores if many tie."""
    scores = _get_first_model_scores(prepared)
    shingle_length = 1 if _has_distinct_scores(scores) else min(_SHINGLE_LENGTH, len(scores))
    shingle_count = len(scores) - shingle_length + 1
    columns = [scores[offset : offset + shingle_count] for offset in range(shingle_length)]
    return hash_rows(columns) >> _DISCARDED_HASH_BITS


def compute_minhash(fingerprints: IntArray) -> list[int]:
    """Return the smallest distinct `fingerprints`, in ascending order."""
    partition_index = min(_SKETCH_CANDIDATE_COUNT, len(fingerprints) - 1)
    candidates = np.partition(fingerprints, partition_index)[:_SKETCH_CANDIDATE_COUNT]
    sketch: list[int] = np.unique(candidates)[:_SKETCH_SIZE].tolist()
    return sketch


def contains_run_rows(fingerprints: IntArray, run: JobRun | None) -> bool:
    """Return whether the table with `fingerprints` repeats a substantial part of `run`'s rows."""
    if run is None or not run.sketch:
        return False
    candidates = fingerprints[fingerprints <= max(run.sketch)]
    overlap = np.isin(run.sketch, candidates).mean()
    return bool(overlap > _MIN_SKETCH_OVERLAP)


def _get_first_model_scores(prepared: PreparedData) -> NDArray[Any]:
    """Return the first model's scores in the first group, or a large table's leading scores."""
    if prepared.aggregated_table:
        return prepared.aggregated_table.head_scores
    evaluable_groups = [group_data.group for group_data in prepared.groups.evaluable]
    groups = evaluable_groups or list(prepared.monitoring_data)
    data_by_model = prepared.monitoring_data.get(groups[0], {})
    monitoring_data = next(iter(data_by_model.values()), None)
    return monitoring_data.decision_log.sample.scores if monitoring_data else np.zeros(1)


def _has_distinct_scores(scores: NDArray[Any]) -> bool:
    leading_scores = scores[:_DISTINCTNESS_SAMPLE_SIZE]
    required_count = _MIN_DISTINCT_FRACTION * len(leading_scores)
    return len(np.unique(leading_scores)) > required_count > _MIN_DISTINCT_COUNT
