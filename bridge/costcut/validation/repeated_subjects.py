"""Detectors of subjects with several rows, as resampling and one-to-many joins produce."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from costcut.io.arrow_arrays import ChunkedArray
from costcut.io.categorical import encode_distinct_values, read_identifiers
from costcut.io.column_names import is_identifier_name
from costcut.io.table import Table, is_text_column
from costcut.stats.arrays import FloatArray, IntArray
from costcut.validation.findings import RepeatedSubjects, SubjectWeights
from costcut.validation.value_repetition import RowAttributes, measure_repetition, parse_if_numeric
lazy from costcut.stats.calibration.isotonic_rates import (
    estimate_isotonic_rates as estimate_isotonic_rates,
)

# One model's scores distinguish the subjects as well as any other's.
_MAX_SCORE_COLUMN_COUNT = 2
_MAX_MEASUREMENT_COLUMN_COUNT = 3
_FRACTION_HEAD_ROW_COUNT = 200
_MIN_REPEATED_ID_FRACTION = 0.05
_CRITICAL_Z = 2.5


@dataclass(frozen=True, kw_only=True)
class SubjectTable:
    """A table whose rows may repeat subjects, and the roles of its columns."""

    table: Table
    attributes: RowAttributes
    id_columns: list[str]
    """The key on which the outcomes were joined."""
    score_indices: set[int]
    reserved_indices: set[int]
    """The columns with another role, such as the outcome."""


class _Candidate(NamedTuple):
    """A column that identifies repeated subjects. The best one sorts first."""

    is_measurement: bool
    mixed_count: int
    lacks_identifier_name: bool
    value_count: int
    column_index: int


def detect_repeated_ids(data: SubjectTable) -> RepeatedSubjects | None:
    """Detect repeats of the join key in a group. Such rows were given one outcome by the join."""
    if not data.id_columns:
        return None
    table = data.table
    keys: IntArray = np.zeros(len(table), np.int64)
    for name in data.id_columns:
        keys = _append_codes(keys, encode_distinct_values(table, name)[0])
    keys = split_subjects_by_group(keys, data.attributes.group_codes)
    keys = np.sort(keys[data.attributes.outcome.is_labeled])
    if np.count_nonzero(keys[1:] == keys[:-1]) < _MIN_REPEATED_ID_FRACTION * len(keys):
        return None
    # Encode them again, with the slower codes that are independent of the row order.
    subject_ids: IntArray = np.zeros(len(table), np.int64)
    for name in data.id_columns:
        keys = _append_codes(subject_ids, read_identifiers(table, name))
        _, subject_ids = np.unique(keys, return_inverse=True)
    column_index = table.get_column_index(data.id_columns[0])
    return RepeatedSubjects(column_index, is_identifier=True, subject_ids=subject_ids)


def _append_codes(keys: IntArray, codes: IntArray) -> IntArray:
    """Return one key for each combination of `keys` and `codes`, which may include -1."""
    return np.asarray(keys * (int(codes.max()) + 2) + codes.astype(np.int64) + 1)


def split_subjects_by_group(subject_ids: IntArray, group_codes: IntArray | None) -> IntArray:
    """Return ids under which one subject in two groups counts as two subjects."""
    if group_codes is None:
        return subject_ids
    return subject_ids + (group_codes.astype(np.int64) + 1) * (int(subject_ids.max()) + 1)


def detect_repeated_subjects(data: SubjectTable) -> RepeatedSubjects | None:
    """Detect a column whose values repeat with the same outcome more than chance explains."""
    candidates = _list_candidates(data)
    if not candidates:
        return None
    best = min(candidates)
    column = data.table.select_column(best.column_index)
    subject_ids = read_identifiers(column, "x").astype(np.int64)
    is_missing = subject_ids < 0
    subject_ids[is_missing] = subject_ids.max() + 1 + np.arange(np.count_nonzero(is_missing))
    return RepeatedSubjects(best.column_index, not best.is_measurement, subject_ids)


def _list_candidates(data: SubjectTable) -> list[_Candidate]:
    table = data.table
    surplus_score_indices = sorted(data.score_indices)[_MAX_SCORE_COLUMN_COUNT:]
    skipped_indices = data.reserved_indices.union(surplus_score_indices)
    candidates = []
    measurement_count = 0
    for index, values in table.columns.items():
        if index in skipped_indices or not is_text_or_number(values):
            continue
        column = table.select_column(index)
        is_measurement = index in data.score_indices
        if not is_measurement and _has_fractional_values(column):
            is_measurement = True
            measurement_count += 1
            if measurement_count > _MAX_MEASUREMENT_COLUMN_COUNT:
                continue
        repetition = measure_repetition(column, data.attributes, is_measurement=is_measurement)
        if repetition is not None and repetition.identifies_subjects:
            candidate = _Candidate(
                is_measurement=is_measurement,
                mixed_count=repetition.mixed_count,
                lacks_identifier_name=not is_identifier_name(table.column_names[index]),
                value_count=len(repetition.row_counts),
                column_index=index,
            )
            candidates.append(candidate)
    return candidates


def is_text_or_number(column: ChunkedArray) -> bool:
    """Return whether `column` holds text, integers, or floats of at least 32 bits."""
    is_float = column.type in (pa.float32(), pa.float64())
    return is_float or is_text_column(column) or pa.types.is_integer(column.type)


def _has_fractional_values(column: Table) -> bool:
    values = parse_if_numeric(column.take_first_rows(_FRACTION_HEAD_ROW_COUNT))
    return values is not None and bool((values % 1 > 0).any())


def detect_informative_repeats(
    attributes: RowAttributes, repeats: RepeatedSubjects
) -> SubjectWeights | None:
    """Detect informative cluster size: row counts that correlate with the outcome or the score."""
    keys = split_subjects_by_group(repeats.subject_ids, attributes.group_codes)
    _, subject_codes, row_counts = np.unique(keys, return_inverse=True, return_counts=True)
    outcome = attributes.outcome
    covariates: list[FloatArray] = [np.where(outcome.is_labeled, outcome.labels, np.nan)]
    if attributes.scores is not None:
        covariates.append(attributes.scores)
    for covariate in covariates:
        subject_means = np.bincount(subject_codes, covariate) / row_counts
        is_known = ~np.isnan(subject_means)
        if _is_correlated(subject_means[is_known], row_counts[is_known]):
            mean_row_count = len(subject_codes) / len(row_counts)
            return SubjectWeights(np.asarray(mean_row_count / row_counts[subject_codes]))
    return None


def _is_correlated(values: FloatArray, counts: IntArray) -> bool:
    """Return whether Pearson's correlation differs significantly from 0."""
    x = values - values.mean()
    y = counts - counts.mean()
    return bool((x @ y) ** 2 * len(x) > _CRITICAL_Z**2 * (x @ x) * (y @ y))
