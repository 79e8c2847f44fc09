"""Detectors of conflicts between the files of one table: different units and duplicated rows."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.io.arrow_arrays import from_numpy, to_numpy
from costcut.io.categorical import encode_distinct_values, read_categorical
from costcut.io.column_names import ROW_NAMES_PATTERN, is_identifier_name, normalize_name
from costcut.io.label_normalization import normalize_boolean_label
from costcut.io.multi_file import ConcatenatedFiles
from costcut.io.number_parsing import parse_numbers
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.validation.findings import Rejection, RowsToDrop
lazy from costcut.io.identifier_normalization import (
    normalize_identifiers,
    normalize_identifiers_loose,
)

# Ratios of two files' medians that imply different units: in general, and if one file is in [0, 1].
_MIN_UNIT_RATIO = 40
_MIN_PERCENT_RATIO = 10
_MIN_NONZERO_COUNT = 10
_MEDIAN_SAMPLE_SIZE = 10_000

_IDENTIFIER_HEAD_ROW_COUNT = 1000
_MIN_IDENTIFIER_UNIQUENESS = 0.95
_MAX_IDENTIFIER_CANDIDATES = 3
# Of a file's rows whose identifier recurs, those whose scores must recur with it.
_MIN_MATCH_FRACTION = 0.9
_MIN_MATCH_COUNT = 5
_MAX_SCORE_COLLISION_PROBABILITY = 0.5
# One file may store 32-bit floats.
_FLOAT32_TOLERANCE = 1e-7

_FINGERPRINT_HEAD_ROW_COUNT = 50
_FINGERPRINT_QUANTILE_COUNT = 1000
_MIN_FINGERPRINT_CHANGE_COUNT = 15


class FileSet:
    """The concatenated files of a source, with the encodings that their detectors share."""

    def __init__(self, files: ConcatenatedFiles, options: ReadOptions) -> None:
        self.table = files.table
        self.file_names = files.file_names
        self.row_offsets = files.row_offsets
        self.options = options
        self.roles = options.roles

    @cached_property
    def file_indices(self) -> IntArray:
        """The file of each row."""
        return np.repeat(np.arange(len(self.file_names), dtype=np.int32), np.diff(self.row_offsets))

    @cached_property
    def scores(self) -> list[FloatArray]:
        """The numeric score and frequency columns, as float32."""
        names = filter(None, (*self.roles.score_columns, self.roles.frequency_column))
        columns = (
            _parse_plain_numbers(self.table, name).astype(np.float32)
            for name in filter(self.table.has_column, names)
        )
        return [values for values in columns if not np.isnan(values).all()]

    @cached_property
    def group_codes(self) -> IntArray:
        """Each row's combination of grouping columns. Files of different groups may differ."""
        names = set(self.options.categorical_columns) - set(self.roles.outcome_columns)
        codes = [
            read_categorical(self.table, name).codes
            for name in sorted(names)
            if self.table.has_column(name)
        ]
        return _combine_codes(np.zeros(len(self.table), np.int64), *codes)

    @cached_property
    def outcome_codes(self) -> IntArray:
        """Each row's outcome, or -1 if it is unknown."""
        name = next(filter(self.table.has_column, self.roles.outcome_columns), None)
        if name is None:
            return np.zeros(len(self.table), np.int8)
        codes = read_categorical(self.table, name, normalize_boolean_label).codes
        return codes + 1 if self.roles.is_missing_outcome_labeled else codes

    def split_by_file(self, values: FloatArray) -> Iterator[tuple[str, int, FloatArray]]:
        """Yield each file's name, its group code (-1 if it has several) and its `values`."""
        for name, (start, end) in zip(self.file_names, pairwise(self.row_offsets), strict=True):
            codes = self.group_codes[start:end]
            group_code = int(codes[0]) if (codes == codes[0]).all() else -1
            yield name, group_code, values[start:end]

    def is_in_several_files(self, codes: IntArray) -> BoolArray:
        """Return whether each row's code occurs in more than one file."""
        first_file, last_file = np.zeros((2, codes.max() + 1), np.int32)
        last_file[codes] = self.file_indices
        first_file[codes[::-1]] = self.file_indices[::-1]
        return np.asarray((first_file != last_file)[codes])


class _FileScale(NamedTuple):
    """The magnitude of a column's nonzero values in one file."""

    median: float
    maximum: float
    file_name: str


def detect_unit_mismatch(files: FileSet) -> Rejection | None:
    """Detect a score or cost whose magnitude differs greatly between the files of one group."""
    names = (*files.roles.score_columns, *files.roles.cost_columns)
    for name in filter(files.table.has_column, names):
        for scales in _measure_scales_by_group(files, name).values():
            if mismatch := _find_scale_mismatch(scales):
                low, high = mismatch
                return Rejection(
                    f"The files of {files.table.source_name} appear to give {quote_text(name)} in "
                    f"different units: its median is {low.median:,.4g} in "
                    f"{quote_text(low.file_name)} and {high.median:,.4g} in "
                    f"{quote_text(high.file_name)}. Convert one, or select the files with a glob "
                    "pattern."
                )
    return None


def _measure_scales_by_group(files: FileSet, name: str) -> dict[int, list[_FileScale]]:
    scales: dict[int, list[_FileScale]] = {}
    magnitudes = np.abs(_parse_plain_numbers(files.table, name))
    for file_name, group_code, values in files.split_by_file(magnitudes):
        nonzero = values[values > 0]
        if len(nonzero) >= _MIN_NONZERO_COUNT:
            median = float(np.median(nonzero[:: len(nonzero) // _MEDIAN_SAMPLE_SIZE + 1]))
            scale = _FileScale(median, float(nonzero.max()), file_name)
            scales.setdefault(group_code, []).append(scale)
    return scales


def _find_scale_mismatch(scales: list[_FileScale]) -> tuple[_FileScale, _FileScale] | None:
    """Return a small and a large scale that cannot share a unit."""
    low = min(scales)
    high = max(scales)
    largest_fraction = max((scale for scale in scales if scale.maximum <= 1), default=None)
    if largest_fraction and high.median > max(1, _MIN_PERCENT_RATIO * largest_fraction.median):
        return largest_fraction, high
    if high.maximum <= 1 or high.median < _MIN_UNIT_RATIO * low.median:
        return None
    return low, high


def detect_re_exported_rows(files: FileSet) -> RowsToDrop | Rejection | None:
    """Detect rows whose identifier and scores are also in another file.

    The copy to keep is the last one with an outcome. Copies that conflict are rejected, except in
    a table to score, where both are kept.
    """
    if files.roles.keep_duplicates or not files.scores or files.roles.frequency_column:
        return None
    for name, identifier_codes in _iter_identifier_candidates(files):
        duplicates = _match_duplicates(files, name, identifier_codes)
        if duplicates is None:
            continue
        dropped_rows = duplicates.row_indices
        differences = dict(_iter_column_differences(files, duplicates))
        if files.roles.is_for_scoring:
            has_difference = np.zeros(len(dropped_rows), np.bool_)
            for is_different in differences.values():
                has_difference |= is_different
            dropped_rows = dropped_rows[~has_difference]
            differences = {}
        if rejection := _find_conflict(files, name, duplicates, differences):
            return rejection
        if len(dropped_rows):
            row_mask = np.zeros(len(files.table), np.bool_)
            row_mask[dropped_rows] = True
            return RowsToDrop(row_mask)
    return None


class _Duplicates(NamedTuple):
    """Duplicated rows, and for each one the row that supersedes it."""

    row_indices: IntArray
    kept_indices: IntArray


def _iter_identifier_candidates(files: FileSet) -> Iterator[tuple[str, IntArray]]:
    """Yield the name and codes of each column that may identify the rows."""
    table = files.table
    if id_columns := files.roles.id_columns:
        codes = [_encode_identifiers(table, name) for name in id_columns]
        yield id_columns[0], _combine_codes(*codes)
        return
    head = table.take_first_rows(min(files.row_offsets[1], _IDENTIFIER_HEAD_ROW_COUNT))
    names = [table.column_names[index] for index in table.columns]
    extra_names = [name for name in names if not files.options.requires_column(name)]
    candidate_count = 0
    for name in sorted(extra_names, key=lambda name: not is_identifier_name(name)):
        if candidate_count == _MAX_IDENTIFIER_CANDIDATES:
            return
        with suppress(InputError, pa.ArrowException):
            _, values = encode_distinct_values(head, name)
            if len(values) >= _MIN_IDENTIFIER_UNIQUENESS * len(head):
                candidate_count += 1
                yield name, _encode_identifiers(table, name)


def _match_duplicates(files: FileSet, name: str, identifier_codes: IntArray) -> _Duplicates | None:
    """Match rows across files by identifier and scores, unless chance explains the matches."""
    subject_codes = _combine_codes(identifier_codes, files.group_codes)
    has_shared_id = (identifier_codes >= 0) & files.is_in_several_files(subject_codes)
    if not has_shared_id.any():
        return None
    score_codes = _combine_codes(*map(_encode_values, files.scores))
    keys = _combine_codes(subject_codes, score_codes)
    is_matched = has_shared_id & files.is_in_several_files(keys)

    # Row numbers recur with different scores, and so does a customer who is scored every month.
    match_counts = np.bincount(files.file_indices, is_matched)
    shared_id_counts = np.bincount(files.file_indices, has_shared_id)
    is_known_identifier = is_identifier_name(name) or files.roles.id_columns
    min_match_count = 1 if is_known_identifier else _MIN_MATCH_COUNT
    is_overlapping_file = match_counts >= _MIN_MATCH_FRACTION * shared_id_counts
    is_overlapping_file &= match_counts >= min_match_count
    is_matched &= is_overlapping_file[files.file_indices]
    if not is_matched.any():
        return None
    collision_probability = np.sum((np.bincount(score_codes) / len(score_codes)) ** 2)
    if collision_probability > _MAX_SCORE_COLLISION_PROBABILITY:
        return None

    kept_indices = _select_kept_rows(keys, files.outcome_codes >= 0)
    is_duplicate = is_matched & (files.file_indices[kept_indices] != files.file_indices)
    row_indices = np.flatnonzero(is_duplicate)
    return _Duplicates(row_indices, kept_indices[row_indices]) if len(row_indices) else None


def _select_kept_rows(keys: IntArray, is_labeled: BoolArray) -> IntArray:
    """Return for each row the last labeled row with its key, or else the last row with it."""
    row_indices = np.arange(len(keys))
    kept_by_key = np.zeros(keys.max() + 1, np.intp)
    kept_by_key[keys] = row_indices
    kept_by_key[keys[is_labeled]] = row_indices[is_labeled]
    return kept_by_key[keys]


def _iter_column_differences(
    files: FileSet, duplicates: _Duplicates
) -> Iterator[tuple[int, BoolArray]]:
    """Yield the index of each data column, and which duplicates differ from their kept row."""
    table = files.table
    outcome_names = set(map(normalize_name, files.roles.outcome_columns))
    paired_rows = np.append(duplicates.row_indices, duplicates.kept_indices)
    for index in table.columns:
        name = normalize_name(table.column_names[index])
        if not ROW_NAMES_PATTERN.fullmatch(name) and name not in outcome_names:
            yield index, _compare_halves(table.select_column(index).take_rows(paired_rows))


def _find_conflict(
    files: FileSet, name: str, duplicates: _Duplicates, differences: dict[int, BoolArray]
) -> Rejection | None:
    """Reject duplicates that differ in outcome, or mostly differ in a column such as the year."""
    table = files.table
    outcomes = files.outcome_codes[duplicates.row_indices]
    kept_outcomes = files.outcome_codes[duplicates.kept_indices]
    conflicts = {"two outcomes": (outcomes >= 0) & (kept_outcomes != outcomes)}
    for index, is_different in differences.items():
        if is_different.mean() > 0.5:
            conflicts[f"two values of {quote_text(table.column_names[index])}"] = is_different
    for description, is_different in conflicts.items():
        if is_different.any():
            first_conflict = is_different.argmax()
            row_index = int(duplicates.row_indices[first_conflict])
            kept_index = int(duplicates.kept_indices[first_conflict])
            identifier = table.get_column(name)[row_index].as_py()
            return Rejection(
                f"{name} {quote_text(identifier)} has one score but {description}, on "
                f"{table.locate_row(row_index)}, and {table.locate_row(kept_index)}. If each file "
                "is a later export of the same subjects, give only the newest. If they are "
                f"separate occasions, add {format_option('cluster', name)}."
            )
    return None


def detect_copied_files(files: FileSet) -> Rejection | None:
    """Detect two files that start with the same scores, or hold them in a different order."""
    roles = files.roles
    if roles.keep_duplicates or not files.scores or roles.id_columns or roles.is_for_scoring:
        return None
    first_file_names: dict[tuple[int, bytes], str] = {}
    for file_name, group_code, scores in files.split_by_file(np.sum(files.scores, axis=0)):
        head = scores[:_FINGERPRINT_HEAD_ROW_COUNT]
        quantiles = np.sort(scores)[:: len(scores) // _FINGERPRINT_QUANTILE_COUNT + 1]
        for fingerprint in (head, quantiles):
            change_count = np.count_nonzero(np.abs(np.diff(fingerprint)) > 0)
            original = first_file_names.setdefault((group_code, fingerprint.tobytes()), file_name)
            if change_count >= _MIN_FINGERPRINT_CHANGE_COUNT and original != file_name:
                return Rejection(
                    f"In {files.table.source_name}, {quote_text(file_name)} appears to be a copy "
                    f"or a later export of {quote_text(original)}. Remove one, or select the "
                    "files with a glob pattern. If they are separate occasions or subjects, add "
                    f"{format_option('cluster')} with the identifier column, or "
                    f"{format_option('distinct_rows', True)}."
                )
    return None


def _parse_plain_numbers(table: Table, name: str) -> FloatArray:
    """Return NaN for percentages and invalid values, which the column's own reader handles."""
    with suppress(InputError):
        values, _, is_percent = parse_numbers(table, name)
        return values if is_percent is None else np.where(is_percent, np.nan, values)
    return np.full(len(table), np.nan)


def _compare_halves(column: Table) -> BoolArray:
    """Return where the two halves of `column` differ. A missing value differs from nothing."""
    with suppress(InputError):
        values, is_unparseable, _ = parse_numbers(column, "x")
        if is_unparseable is None or not is_unparseable.any():
            left, right = np.split(values, 2)
            tolerance = _FLOAT32_TOLERANCE * np.abs(left) * (left % 1 > 0)
            return np.asarray(np.abs(left - right) > tolerance)
    with suppress(InputError, pa.ArrowException):
        left_codes, right_codes = np.split(_encode_identifiers(column, "x"), 2)
        return np.asarray((left_codes != right_codes) & (left_codes >= 0) & (right_codes >= 0))
    return np.zeros(len(column) // 2, np.bool_)


def _encode_identifiers(table: Table, name: str) -> IntArray:
    """Return a code for each loosely normalized identifier, or -1 if it is missing."""
    raw_codes, values = encode_distinct_values(table, name)
    normalized = normalize_identifiers_loose(normalize_identifiers(values))
    codes = to_numpy(normalized.dictionary_encode().indices, -1, np.int64)
    return np.asarray(np.append(codes, -1)[raw_codes])


def _encode_values(values: FloatArray | IntArray) -> IntArray:
    return to_numpy(from_numpy(values).dictionary_encode().indices, -1, np.int64)


def _combine_codes(combined: IntArray, *other_codes: IntArray) -> IntArray:
    """Return one code for each distinct combination of the given codes."""
    for codes in other_codes:
        combined = _encode_values(combined.astype(np.int64) * (int(codes.max()) + 2) + codes)
    return combined
