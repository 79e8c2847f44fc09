"""Detectors of tables that stack the predictions of several models in one column."""

import re
from collections.abc import Iterator

import numpy as np

from costcut.base.errors import format_list, quote_text
from costcut.base.interface import format_option
from costcut.io.categorical import encode_distinct_values, read_categorical
from costcut.io.column_names import normalize_name
from costcut.io.table import Table
from costcut.stats.arrays import FloatArray, IntArray, divide_or_zero
from costcut.validation.findings import Rejection, RepeatedSubjects
from costcut.validation.repeated_subjects import (
    SubjectTable,
    is_text_or_number,
    split_subjects_by_group,
)

TUNING_CONFIG_COLUMN = ".config"
_MODEL_NAME_PATTERN = re.compile(r"model|method|algo|learner|classifier|estimator")
_RESAMPLE_NAME_PATTERN = re.compile(
    r"sampl|fold|rep|iter|run|split|boot|seed|copy|draw|cv|^id\d?$|^pa$"
)
_SAMPLE_SIZE = 50_000
_MAX_LEVEL_COUNT = 1000
_MIN_LEVELS_PER_SUBJECT = 1.5
# Of all pairs of a subject and a level, those that must occur.
_MIN_CROSSED_FRACTION = 0.9
_MIN_VARIANCE = 1e-18


def detect_tuning_candidates(table: Table, group_column: str | None) -> Rejection | None:
    """Detect several tidymodels candidates in a group. Their rows need not have an identifier."""
    if not table.has_column(TUNING_CONFIG_COLUMN):
        return None
    group_codes: IntArray = np.zeros(1, np.int64)
    if group_column:
        group_codes = read_categorical(table, group_column).codes.astype(np.int64)
    configs = read_categorical(table, TUNING_CONFIG_COLUMN)
    pairs = (group_codes + 1) * (len(configs.levels) + 1) + configs.codes + 1
    if len(np.unique(pairs)) <= len(np.unique(group_codes)):
        return None
    return Rejection(_format_stacked_error(table, TUNING_CONFIG_COLUMN, configs.levels))


def detect_stacked_models(data: SubjectTable, repeats: RepeatedSubjects) -> Rejection | None:
    """Detect repeats of a subject whose scores depend on a tuning parameter or a method."""
    _, scores, group_codes = data.attributes
    if scores is None or not repeats.is_identifier:
        return None
    stride = len(data.table) // _SAMPLE_SIZE + 1
    row_indices = np.flatnonzero(~np.isnan(scores) & (repeats.subject_ids % stride == 0))
    keys = split_subjects_by_group(
        repeats.subject_ids[row_indices], None if group_codes is None else group_codes[row_indices]
    )
    _, subject_codes = np.unique(keys, return_inverse=True)
    sample = data.table.take_rows(row_indices)
    skipped_indices = data.reserved_indices | data.score_indices
    codes_by_index = dict(_iter_varying_columns(sample, subject_codes, skipped_indices))
    names = {index: normalize_name(sample.column_names[index]) for index in codes_by_index}
    resample_indices = {index for index in names if _RESAMPLE_NAME_PATTERN.search(names[index])}

    for index, level_codes in codes_by_index.items():
        levels = read_categorical(sample.select_column(index), "x").levels
        if index in resample_indices or not _is_crossed(subject_codes, level_codes, len(levels)):
            continue
        # Unless another column numbers the resamples, a counter or a random difference may.
        if not resample_indices and _is_counter(levels):
            continue
        may_be_resample = not (resample_indices or _MODEL_NAME_PATTERN.search(names[index]))
        if _has_level_effect(
            scores[row_indices], subject_codes, level_codes, require_significance=may_be_resample
        ):
            message = _format_stacked_error(sample, sample.column_names[index], levels)
            cluster_option = format_option("cluster", sample.column_names[repeats.column_index])
            return Rejection(f"{message} If they are repeats of one model, add {cluster_option}.")
    return None


def _format_stacked_error(table: Table, column_name: str, levels: list[str]) -> str:
    return (
        f"{table.source_name} stacks the predictions of {len(levels)} models over "
        f"{quote_text(column_name)} ({format_list(levels, 2)}), so each subject has several rows. "
        f"Add {format_option('by', column_name)}, or select one model with "
        f"{format_option('where', {column_name: levels[0]})}."
    )


def _iter_varying_columns(
    table: Table, subject_codes: IntArray, skipped_indices: set[int]
) -> Iterator[tuple[int, IntArray]]:
    """Yield the index and codes of each complete categorical column that varies within subjects."""
    for index, values in table.columns.items():
        if index in skipped_indices or not is_text_or_number(values):
            continue
        column = table.select_column(index)
        if len(encode_distinct_values(column, "x")[1]) > _MAX_LEVEL_COUNT:
            continue
        codes = read_categorical(column, "x").codes.astype(np.int64)
        if codes.min() < 0:
            continue
        pair_count = len(np.unique(subject_codes * _MAX_LEVEL_COUNT + codes))
        if pair_count > _MIN_LEVELS_PER_SUBJECT * (subject_codes.max() + 1):
            yield index, codes


def _is_crossed(subject_codes: IntArray, level_codes: IntArray, level_count: int) -> bool:
    """Return whether nearly every subject occurs with every level."""
    pair_count = len(np.unique(subject_codes * level_count + level_codes))
    return bool(pair_count >= _MIN_CROSSED_FRACTION * level_count * (subject_codes.max() + 1))


def _is_counter(levels: list[str]) -> bool:
    """Return whether the digits in `levels` count up from 0 or 1."""
    numbers = {re.sub(r"\D", "", level) for level in levels}
    return any(numbers == set(map(str, range(start, start + len(levels)))) for start in (0, 1))


def _has_level_effect(
    scores: FloatArray,
    subject_codes: IntArray,
    level_codes: IntArray,
    *,
    require_significance: bool,
) -> bool:
    """Return whether the levels score a subject differently, in location or in dispersion.

    The significance test is a conservative repeated-measures analysis of variance.
    """
    level_sizes = np.bincount(level_codes)
    critical_value = 15 + 3 * len(level_sizes)
    for values in (scores, np.abs(scores - scores.mean())):
        subject_means = np.bincount(subject_codes, values) / np.bincount(subject_codes)
        residuals = values - subject_means[subject_codes]
        variance = float(residuals @ residuals) / (len(residuals) - subject_codes.max() - 1)
        level_sums = np.bincount(level_codes, residuals)
        between_sum_of_squares = np.sum(divide_or_zero(level_sums**2, level_sizes))
        is_significant = between_sum_of_squares > variance * critical_value
        if variance > _MIN_VARIANCE and (is_significant or not require_significance):
            return True
    return False
