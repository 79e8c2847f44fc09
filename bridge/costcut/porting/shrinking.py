"""Shrink a failing test case to a small, typical counterexample."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from costcut.porting.case_comparison import CaseComparison
from costcut.porting.pair_config import CASE_KINDS
from costcut.porting.port_inputs import PortInput, Slot
from costcut.porting.python_port import TIMEOUT_MESSAGE
from costcut.rbridge.r_values import NUMERIC_TYPES, RList, RVector
from costcut.stats.arrays import FloatArray, IntArray

type _ShrinkPass = Callable[[PortInput], Iterator[PortInput]]

_MAX_ATTEMPT_COUNT = 250
_LARGE_CASE_ELEMENT_COUNT = 10_000
_MAX_SIMPLIFIED_ROW_COUNT = 12


def select_most_typical(mismatches: list[CaseComparison]) -> CaseComparison:
    """Return the most informative mismatch: two differing values rank above an NA or an error."""

    def get_sort_key(mismatch: CaseComparison) -> tuple[bool, bool, bool, int, int]:
        discrepancy_kind = mismatch.discrepancies[0].kind
        element_count = mismatch.case.element_count
        return (
            discrepancy_kind == "error",
            discrepancy_kind == "missing",
            element_count > _LARGE_CASE_ELEMENT_COUNT,
            CASE_KINDS.index(mismatch.case.kind),
            element_count,
        )

    return min(mismatches, key=get_sort_key)


def shrink_case(
    mismatch: CaseComparison,
    compare_case: Callable[[PortInput], CaseComparison],
    code_tokens: list[str],
) -> CaseComparison:
    """Greedily simplify the case of `mismatch` while it fails in the same way."""
    if mismatch.python_result.error == TIMEOUT_MESSAGE:
        return mismatch  # Each attempt would wait for the timeout.
    shrink_passes: list[_ShrinkPass] = [
        _iter_row_deletions,
        partial(_iter_column_deletions, code_tokens=code_tokens),
        _iter_value_simplifications,
        _iter_row_deletions,
    ]
    remaining_attempts = _MAX_ATTEMPT_COUNT
    for iter_candidates in shrink_passes:
        candidates = iter_candidates(mismatch.case)
        while remaining_attempts:
            case = next(candidates, None)
            if case is None:
                break
            remaining_attempts -= 1
            comparison = compare_case(case)
            if _is_same_failure(comparison, mismatch):
                mismatch = comparison
                candidates = iter_candidates(case)
    return mismatch


def _is_same_failure(candidate: CaseComparison, current: CaseComparison) -> bool:
    """Return whether `candidate` has the same kind of discrepancy, and no new warning."""
    if not candidate.is_mismatch:
        return False
    case = candidate.case
    # A random sample from a single row is degenerate, and R's sample() treats it specially.
    if candidate.r_result.is_random and any(case.count_rows(table) < 2 for table in case.tables):
        return False
    exception_name = (current.python_result.error or "").partition(":")[0]
    return (
        candidate.discrepancies[0].kind == current.discrepancies[0].kind
        and (candidate.python_result.error or "").startswith(exception_name)
        and candidate.r_result.is_random == current.r_result.is_random
        and candidate.r_result.warning in (None, current.r_result.warning)
    )


def _iter_row_deletions(case: PortInput) -> Iterator[PortInput]:
    standalone_vectors = [
        [Slot(name)]
        for name, value in case.arguments.items()
        if isinstance(value, RVector) and name not in case.columns
    ]
    for table in (*case.tables, *standalone_vectors):
        for row_indices in _iter_chunk_complements(case.count_rows(table)):
            yield case.with_rows(table, row_indices)


def _iter_chunk_complements(row_count: int) -> Iterator[IntArray]:
    """Yield the row indices without one chunk, largest chunks first, as in delta debugging."""
    chunk_size = row_count // 2
    while chunk_size:
        for start in range(0, row_count, chunk_size):
            yield np.delete(np.arange(row_count), slice(start, start + chunk_size))
        chunk_size //= 2


def _iter_column_deletions(case: PortInput, code_tokens: list[str]) -> Iterator[PortInput]:
    """Drop the columns of each data frame that the code does not name."""
    for name, frame in case.arguments.items():
        if isinstance(frame, RList) and frame.kind == "frame" and frame.names:
            indices = [index for index, column in enumerate(frame.names) if column in code_tokens]
            if 0 < len(indices) < len(frame.names):
                columns = [frame.items[index] for index in indices]
                column_names = [frame.names[index] for index in indices]
                yield case.with_argument(name, replace(frame, items=columns, names=column_names))


def _iter_value_simplifications(case: PortInput) -> Iterator[PortInput]:
    """Fill the missing values of each short column, then round it."""
    for slot in case.table_slots:
        column = case[slot]
        if len(column) > _MAX_SIMPLIFIED_ROW_COUNT:
            continue
        if column.missing_mask.any() and len(column.non_missing_values):
            filled = np.where(column.missing_mask, column.non_missing_values[0], column.values)
            yield case.with_values(slot, filled)
        if column.kind not in NUMERIC_TYPES:
            continue
        for decimals in (0, 1):
            rounded = np.round(column.values, decimals)
            # A new tie or a new zero would be an edge case in itself.
            stays_distinct = _count_nonzero_levels(rounded) == _count_nonzero_levels(column.values)
            if stays_distinct and not np.array_equal(rounded, column.values, equal_nan=True):
                yield case.with_values(slot, rounded)


def _count_nonzero_levels(values: FloatArray) -> int:
    return len(np.unique(values[values != 0]))
