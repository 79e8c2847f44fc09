"""Compare an R vector with a Python vector of the same length, element by element."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from costcut.base.errors import format_list
from costcut.porting.value_formatting import format_element
from costcut.rbridge.r_values import NUMERIC_TYPES, SECONDS_PER_DAY, TEXT_TYPES, RValue, RVector
from costcut.stats.arrays import BoolArray, FloatArray

type DiscrepancyKind = Literal[
    "value", "missing", "type", "levels", "size", "names", "order", "error"
]

DEFAULT_TOLERANCE = 1e-9
# The largest deviation that counts as rounding noise, relative to the largest number involved.
MAX_RELATIVE_NOISE = 1e-11

# The allowed deviation is this multiple of the estimated rounding error.
_NOISE_MULTIPLIER = 64
_TIME_TOLERANCE_SECONDS = 1e-5
# Above this magnitude, a double can be an integer merely for lack of precision.
_MAX_EXACT_INTEGER = 1e15
_MANTISSA_BITS = 53
# Doubles lose precision near the subnormal range.
_MIN_ABSOLUTE_TOLERANCE = np.finfo(float).tiny * 1e8


@dataclass(frozen=True)
class ComparisonOptions:
    """The criteria for two outputs to be equal."""

    tolerance: float
    """The relative tolerance for numbers."""
    key: tuple[str, ...] = ()
    """The columns by which the rows of tables are matched."""
    is_order_significant: bool = False
    """Whether the original sorts explicitly, so that the order of named values is intended."""
    has_dplyr_groups: bool = False
    """Whether dplyr orders the rows, which it does by code point from version 1.1."""
    input_magnitude: float = 1.0
    """The largest absolute value in the input, which bounds the rounding noise."""


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """One difference between the outputs of R and Python."""

    kind: DiscrepancyKind
    message: str
    r_value: RValue | None = None
    python_value: RValue | None = None
    mismatch_mask: BoolArray | None = None
    """The elements that differ, if both values are vectors."""

    @property
    def differing_numbers(self) -> tuple[FloatArray, FloatArray] | None:
        """R's and Python's values where they differ, if all of those are numbers."""
        if (
            self.kind == "value"
            and isinstance(self.r_value, RVector)
            and isinstance(self.python_value, RVector)
            and self.r_value.kind in NUMERIC_TYPES
        ):
            mask = self.mismatch_mask
            return self.r_value.values[mask], self.python_value.values[mask]
        return None


@dataclass(frozen=True, eq=False)
class AlignedVectors:
    """Two vectors of the same length that are expected to be equal."""

    path: str
    """The R expression for their location in the output, such as result$total."""
    r_vector: RVector
    python_vector: RVector


def compare_vectors(aligned: AlignedVectors, options: ComparisonOptions) -> Discrepancy | None:
    """Return the first discrepancy in type or value, else in missingness, else in levels."""
    r_vector, python_vector = _convert_to_common_unit(aligned.r_vector, aligned.python_vector)
    kind, mismatch_mask = _find_mismatches(r_vector, python_vector, options)
    if mismatch_mask.any():
        index = int(mismatch_mask.argmax())
        path = aligned.path
        if len(r_vector) > 1:
            path += f"[{r_vector.names[index]!r}]" if r_vector.names else f"[{index + 1}]"
        r_text = format_element(aligned.r_vector, index)
        python_text = format_element(aligned.python_vector, index)
        if kind == "type":
            r_text = f"{_describe_type(r_vector)}, {r_text},"
            python_text = f"{_describe_type(python_vector)}, {python_text},"
        message = f"{path} is {r_text} in R and {python_text} in Python"
        return Discrepancy(kind, message, r_vector, python_vector, mismatch_mask)
    if r_vector.kind == python_vector.kind == "factor" and r_vector.levels != python_vector.levels:
        message = (
            f"{aligned.path} has the levels {format_list(r_vector.levels)} in R and "
            f"{format_list(python_vector.levels)} in Python"
        )
        return Discrepancy("levels", message, r_vector, python_vector)
    return None


def _describe_type(vector: RVector) -> str:
    """Name the type of `vector`; types that are comparable share a description."""
    if vector.kind in NUMERIC_TYPES:
        return "a number"
    return "text" if vector.kind in TEXT_TYPES else f"a {vector.kind}"


def _find_mismatches(
    r_vector: RVector, python_vector: RVector, options: ComparisonOptions
) -> tuple[DiscrepancyKind, BoolArray]:
    """Return the kind of mismatch and its mask, which is all false if the elements are equal."""
    both_present = ~r_vector.missing_mask & ~python_vector.missing_mask
    kind: DiscrepancyKind = "value"
    if _describe_type(r_vector) != _describe_type(python_vector):
        kind = "type"
        mismatch_mask = both_present
    elif r_vector.kind in TEXT_TYPES:
        mismatch_mask = both_present & (r_vector.values != python_vector.values)
    else:
        mismatch_mask = np.zeros(len(r_vector), np.bool_)
        mismatch_mask[both_present] = ~_is_close(
            r_vector.take_rows(both_present), python_vector.values[both_present], options
        )
    if mismatch_mask.any():
        return kind, mismatch_mask
    return "missing", r_vector.missing_mask != python_vector.missing_mask


def _convert_to_common_unit(r_vector: RVector, python_vector: RVector) -> tuple[RVector, RVector]:
    """Make dates and times, durations and numbers, or factors and numbers comparable."""
    kinds = {r_vector.kind, python_vector.kind}
    if kinds <= {"date", "time"}:
        if python_vector.zone and r_vector.kind == "time":
            return r_vector, python_vector
        return _to_wall_clock_time(r_vector), _to_wall_clock_time(python_vector)
    if r_vector.kind == "duration" and python_vector.kind in NUMERIC_TYPES:
        unit_counts = r_vector.values / r_vector.unit
        return replace(r_vector, kind="double", values=unit_counts), python_vector
    if "factor" in kinds and not kinds.isdisjoint(NUMERIC_TYPES):
        with suppress(ValueError):  # The levels may be numbers, as in factor(1:3).
            return (
                RVector.from_values("double", r_vector.values),
                RVector.from_values("double", python_vector.values),
            )
    return r_vector, python_vector


def _to_wall_clock_time(vector: RVector) -> RVector:
    """Convert dates or times to seconds of local time."""
    seconds = vector.values * (SECONDS_PER_DAY if vector.kind == "date" else 1)
    if vector.zone not in ("", "UTC"):
        times = pd.to_datetime(seconds, unit="s", utc=True)
        utc_offsets = times.tz_convert(vector.zone).tz_localize(None) - times.tz_localize(None)
        seconds = seconds + np.asarray(utc_offsets.total_seconds())
    return replace(vector, kind="time", values=seconds)


def _is_close(
    r_vector: RVector, python_values: FloatArray, options: ComparisonOptions
) -> BoolArray:
    """Return where the numbers agree within the relative tolerance or the rounding noise."""
    r_values = r_vector.values
    errors = np.abs(r_values - python_values)
    is_equal = r_values == python_values
    if r_vector.kind == "time":
        return np.asarray(is_equal | (errors < _TIME_TOLERANCE_SECONDS))
    if is_equal.all() or not options.tolerance:
        return np.asarray(is_equal)
    allows_error = np.isfinite(errors)
    if options.tolerance <= DEFAULT_TOLERANCE:
        # Integers, such as account numbers, have no rounding error and must match exactly.
        has_fraction = (r_values % 1 != 0) | (python_values % 1 != 0)
        allows_error &= has_fraction | (np.abs(python_values) > _MAX_EXACT_INTEGER)
    magnitudes = np.where(allows_error, np.abs(r_values), 0)
    noise_limits = _compute_noise_limits(magnitudes, r_vector.noise, options.input_magnitude)
    limits = np.maximum(options.tolerance * magnitudes, noise_limits)
    return np.asarray(is_equal | (allows_error & (errors <= limits)))


def _compute_noise_limits(
    magnitudes: FloatArray, measured_noise: FloatArray | None, input_magnitude: float
) -> FloatArray:
    """Return the absolute error that catastrophic cancellation can explain, for each value."""
    scale = max(input_magnitude, float(magnitudes.max()))
    # The residue of a cancellation is 0 or has few significant bits, whereas a number that is
    # small in its own right uses all of them.
    mantissas, exponents = np.frexp(magnitudes)
    bits = (mantissas * 2**_MANTISSA_BITS).astype(np.int64)
    lowest_set_bits = np.ldexp((bits & -bits).astype(float), exponents - _MANTISSA_BITS)
    lowest_set_bits[magnitudes == 0] = np.inf
    limits = _NOISE_MULTIPLIER * np.minimum(lowest_set_bits, np.finfo(float).eps * scale)
    limits = np.maximum(limits, _MIN_ABSOLUTE_TOLERANCE)
    if measured_noise is not None:
        is_noise = measured_noise < MAX_RELATIVE_NOISE * scale
        limits = np.fmax(limits, np.where(is_noise, _NOISE_MULTIPLIER * measured_noise, 0))
    return np.asarray(limits)
