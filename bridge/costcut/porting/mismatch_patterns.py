"""Recognise the causes that can be inferred from the discrepancies alone."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from costcut.porting.case_comparison import CaseComparison
from costcut.porting.edge_cases import MAX_DECIMALS, count_decimals
from costcut.porting.pair_config import USER_CASE_KIND
from costcut.porting.r_original import RSource
from costcut.porting.vector_diff import Discrepancy, DiscrepancyKind
from costcut.rbridge.r_values import TEXT_TYPES, RList, RValue, RVector, iter_vectors
from costcut.stats.arrays import BoolArray, FloatArray

type MismatchPredicate = Callable[[CaseComparison], bool]

_JOIN_FUNCTIONS = ("merge", "left_join", "right_join", "full_join", "inner_join")
_GROUPING_FUNCTIONS = ("group_by", "count", "aggregate", "tapply", "table", "split", ".by")
_MISSING_CASE_KINDS = ("missing-values", "all-missing", "mixed")
# A smaller relative error is attributed to floating-point precision.
_PRECISION_LIMIT = 1e-5
_MIN_DISTINCT_VALUES_FOR_FACTOR = 5


class MismatchPattern(NamedTuple):
    """A cause, and a predicate for the mismatches that are consistent with it."""

    cause_code: str
    matches: MismatchPredicate
    detail: str = ""
    """The text to substitute into the name of the cause."""


def iter_patterns(mismatches: list[CaseComparison], source: RSource) -> Iterator[MismatchPattern]:
    """Yield the patterns that apply to the original, from the most specific to the least."""
    yield MismatchPattern("random-stream", _is_random_only_in_r)
    yield MismatchPattern("row-order", _require_kind("order"))
    yield MismatchPattern("level-order", _require_all(_has_permuted_levels))
    yield MismatchPattern("types", _require_kind("type"))
    yield from _iter_numeric_patterns(mismatches, source)
    yield MismatchPattern("letter-case", _require_equal_text(str.casefold))
    yield MismatchPattern("spaces", _require_equal_text(lambda text: "".join(text.split())))
    if source.uses_any(*_JOIN_FUNCTIONS):
        yield MismatchPattern("join-rows", _require_kind("size"))
    if source.uses_any(*_GROUPING_FUNCTIONS):
        yield MismatchPattern("dropped-groups", _require_all(_is_na_group_dropped))
    yield MismatchPattern("missing-filled", _require_missing_output(lambda item: item.r_value))
    yield MismatchPattern("missing-kept", _require_missing_output(lambda item: item.python_value))
    if all(
        mismatch.has_missing_input and mismatch.case.kind != USER_CASE_KIND
        for mismatch in mismatches
    ):
        yield MismatchPattern("missing-raises", _require_kind("error"))
        yield MismatchPattern(
            "missing-handled", lambda mismatch: mismatch.case.kind in _MISSING_CASE_KINDS
        )


def _iter_numeric_patterns(
    mismatches: list[CaseComparison], source: RSource
) -> Iterator[MismatchPattern]:
    if source.uses_any("sd", "var", "cov", "scale"):
        yield MismatchPattern("sample-variance", _require_numbers(_is_bessel_ratio))
    yield MismatchPattern("from-zero", _require_all(_is_zero_based))
    factor = _estimate_common_factor(mismatches)
    if factor is not None:
        is_tail_factor = factor in (0.5, 2) and source.uses_any("pnorm", "pt", "p.value")

        def is_scaled(r_values: FloatArray, python_values: FloatArray) -> BoolArray:
            return np.isclose(python_values, factor * r_values, rtol=1e-6, atol=0)

        cause_code = "one-sided" if is_tail_factor else "factor"
        yield MismatchPattern(cause_code, _require_numbers(is_scaled), f"{factor:.6g}")
    yield MismatchPattern("complement", _require_numbers(_is_complement))
    yield MismatchPattern("whole-numbers", _require_numbers(_is_truncated))
    if source.uses_any("round"):
        yield MismatchPattern("rounding", _require_all(_is_last_digit_difference))
    yield MismatchPattern(
        "precision", lambda mismatch: mismatch.max_relative_error < _PRECISION_LIMIT
    )


def _require_all(predicate: Callable[[Discrepancy], bool]) -> MismatchPredicate:
    """Build a predicate that requires every discrepancy to satisfy `predicate`."""
    return lambda mismatch: all(map(predicate, mismatch.discrepancies))


def _require_kind(kind: DiscrepancyKind) -> MismatchPredicate:
    """Build a predicate that requires every discrepancy to be of `kind`."""
    return _require_all(lambda discrepancy: discrepancy.kind == kind)


def _require_numbers(relation: Callable[[FloatArray, FloatArray], BoolArray]) -> MismatchPredicate:
    """Build a predicate that requires `relation` between all differing R and Python numbers."""

    def has_relation(discrepancy: Discrepancy) -> bool:
        numbers = discrepancy.differing_numbers
        return numbers is not None and bool(relation(*numbers).all())

    return _require_all(has_relation)


def _require_equal_text(normalize: Callable[[str], str]) -> MismatchPredicate:
    """Build a predicate that requires all differing strings to be equal after `normalize`."""

    def is_equal_when_normalized(discrepancy: Discrepancy) -> bool:
        r_value = discrepancy.r_value
        python_value = discrepancy.python_value
        if not isinstance(r_value, RVector) or not isinstance(python_value, RVector):
            return False
        if discrepancy.kind != "value" or r_value.kind not in TEXT_TYPES:
            return False
        r_strings = r_value.values[discrepancy.mismatch_mask]
        python_strings = python_value.values[discrepancy.mismatch_mask]
        return list(map(normalize, r_strings)) == list(map(normalize, python_strings))

    return _require_all(is_equal_when_normalized)


def _require_missing_output(get_side: Callable[[Discrepancy], RValue | None]) -> MismatchPredicate:
    """Build a predicate that requires NA in the input, and on one side of every difference."""

    def is_missing_on_side(discrepancy: Discrepancy) -> bool:
        value = get_side(discrepancy)
        return (
            discrepancy.kind == "missing"
            and isinstance(value, RVector)
            and bool(value.missing_mask[discrepancy.mismatch_mask].all())
        )

    has_missing_output = _require_all(is_missing_on_side)
    return lambda mismatch: mismatch.has_missing_input and has_missing_output(mismatch)


def _is_random_only_in_r(mismatch: CaseComparison) -> bool:
    python_result = mismatch.python_result
    return mismatch.r_result.is_random and not python_result.is_random and not python_result.error


def _has_permuted_levels(discrepancy: Discrepancy) -> bool:
    return (
        discrepancy.kind == "levels"
        and isinstance(discrepancy.r_value, RVector)
        and isinstance(discrepancy.python_value, RVector)
        and set(discrepancy.r_value.levels) == set(discrepancy.python_value.levels)
    )


def _is_bessel_ratio(r_values: FloatArray, python_values: FloatArray) -> BoolArray:
    """Return where the ratio or its square is (n − 1) / n, as in Bessel's correction."""
    ratios = np.minimum(python_values / r_values, r_values / python_values)
    sample_sizes = 1 / (1 - np.stack([ratios, ratios**2]))
    is_integer = np.abs(sample_sizes - sample_sizes.round()) < 1e-5
    is_plausible = (sample_sizes > 1.5) & (sample_sizes < 1e5)
    return np.asarray((is_integer & is_plausible).any(axis=0))


def _is_complement(r_values: FloatArray, python_values: FloatArray) -> BoolArray:
    return np.asarray(np.isclose(r_values + python_values, 1, rtol=1e-9) & (r_values % 1 != 0))


def _is_truncated(r_values: FloatArray, python_values: FloatArray) -> BoolArray:
    is_integer_part = python_values == np.trunc(r_values)
    return np.asarray(is_integer_part & (np.abs(r_values - python_values) > 1e-6))


def _is_zero_based(discrepancy: Discrepancy) -> bool:
    """Return whether each of the port's integers is one less than R's."""
    numbers = discrepancy.differing_numbers
    r_vector = discrepancy.r_value
    if numbers is None or not isinstance(r_vector, RVector) or r_vector.kind != "integer":
        return False
    r_values, python_values = numbers
    differs_everywhere = len(r_values) == len(r_vector.non_missing_values)
    return differs_everywhere and bool((r_values == python_values + 1).all())


def _is_last_digit_difference(discrepancy: Discrepancy) -> bool:
    """Return whether the differing values are one unit apart in the last decimal that R keeps."""
    numbers = discrepancy.differing_numbers
    r_vector = discrepancy.r_value
    if numbers is None or not isinstance(r_vector, RVector) or r_vector.kind != "double":
        return False
    r_values, python_values = numbers
    decimals = count_decimals(np.r_[r_vector.non_missing_values, python_values])
    errors = np.abs(r_values - python_values)
    return decimals < MAX_DECIMALS and bool(np.allclose(errors, 10.0**-decimals))


def _estimate_common_factor(mismatches: list[CaseComparison]) -> float | None:
    """Return the median ratio of Python's numbers to R's, unless it is 1 or rests on few values."""
    number_pairs = [
        numbers
        for mismatch in mismatches
        for discrepancy in mismatch.discrepancies
        if (numbers := discrepancy.differing_numbers) is not None
    ]
    r_values, python_values = np.hstack([np.empty((2, 0)), *number_pairs])
    has_ratio = np.isfinite(r_values + python_values) & (r_values != 0) & (python_values != 0)
    if len(np.unique(r_values[has_ratio])) < _MIN_DISTINCT_VALUES_FOR_FACTOR:
        return None
    median_ratio = np.median(python_values[has_ratio] / r_values[has_ratio])
    factor = float(f"{median_ratio:.9g}")
    return factor if abs(factor - 1) > _PRECISION_LIMIT else None


def _is_na_group_dropped(discrepancy: Discrepancy) -> bool:
    """Return whether R's output is longer and has a group with a missing key that Python lacks."""
    r_value = discrepancy.r_value
    python_value = discrepancy.python_value
    if r_value is None or python_value is None:
        return False
    if discrepancy.kind not in ("size", "names") or len(r_value) <= len(python_value):
        return False
    if not isinstance(r_value, RList) or r_value.kind == "list":
        return "NA" in (r_value.names or ()) and "NA" not in (python_value.names or ())
    return _count_missing_keys(r_value) > _count_missing_keys(python_value)


def _count_missing_keys(table: RValue) -> int:
    """Count the missing values in the first column, which holds the group key."""
    key_column = next(iter_vectors(table), None)
    return 0 if key_column is None else int(key_column.missing_mask.sum())
