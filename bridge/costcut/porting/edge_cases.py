"""Generate the values of a column's type on which ports most often fail."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from costcut.porting.port_inputs import R_INTEGER_LIMIT
from costcut.rbridge.r_values import SECONDS_PER_DAY, TEXT_TYPES, RVector
from costcut.rbridge.table_conversion import ISO_DATE_PATTERN
from costcut.stats.arrays import FloatArray

# The candidate values for one slot, by kind of test case.
type ValuePools = dict[str, NDArray[Any]]
type _PoolIterator = Iterator[tuple[str, Any]]

MAX_DECIMALS = 6

_MAX_POOL_SIZE = 120
_SAMPLE_SIZE = 8
_UNIFORM_DRAW_COUNT = 40
_DECIMALS_SAMPLE_SIZE = 500
_LABEL_SAMPLE_SIZE = 2000
_MAX_LABEL_COUNT = 12
_MAX_LITERAL_COUNT = 40
_MAX_LITERAL_LENGTH = 30
# A larger constant is not plausible as a number of days, or as an age in years.
_MAX_DAY_OFFSET = 4000
_MAX_AGE = 100
_SECONDS_PER_HOUR = 3600
# Ties on which the common rounding algorithms disagree.
_ROUNDING_TIES = [0.5, 1.5, 2.5, 0.05, 0.15, 0.25, 0.015, 0.125, 0.285, 2.675, 0.0005, 1.0015]
_REGEX_LITERAL_PATTERN = r"[^\^$|()*+?\\\[\]{}]+"


@dataclass(frozen=True)
class Constants:
    """The constants in the code of either side and in the arguments that are not table columns."""

    numbers: FloatArray
    strings: list[str]
    dates: FloatArray
    """In days since 1970-01-01."""
    uses_pattern_matching: bool
    """Whether the original searches text, so that the strings may be regular expressions."""


def generate_edge_values(
    column: RVector, constants: Constants, rng: np.random.Generator, *, integers_only: bool
) -> ValuePools:
    """Return pools of distinct edge-case values for `column`, by kind of test case."""
    observed = column.non_missing_values
    sample = rng.choice(observed, _SAMPLE_SIZE) if len(observed) else observed
    candidates: list[tuple[str, Any]] = []
    if len(observed) and column.kind in TEXT_TYPES:
        candidates += _iter_text_pools(column, constants, rng)
    elif len(observed) and column.kind == "date":
        candidates += _iter_date_pools(observed, constants)
    elif len(observed) and column.kind == "time":
        candidates += _iter_time_pools(observed, sample, constants)
    elif column.kind == "logical":
        if column.is_scalar:
            candidates.append(("options", [0, 1]))
    elif column.is_scalar or not np.isin(observed, (0, 1)).all():  # A 0/1 flag stays a flag.
        finite_values = observed[np.isfinite(observed)]
        candidates += _iter_number_pools(
            finite_values, sample, constants.numbers, rng, integers_only=integers_only
        )
    candidates.append(("missing-values", [None]))

    pools = {}
    for kind, values in candidates:
        pool = np.array(list(dict.fromkeys(values)), column.values.dtype)
        if column.kind == "integer":
            pool = pool[~(np.abs(pool) >= R_INTEGER_LIMIT)]  # The negation keeps NaN.
        if len(pool):
            kept_indices = np.sort(rng.permutation(len(pool))[:_MAX_POOL_SIZE])
            pools[kind] = pool[kept_indices]
    return pools


def count_decimals(values: FloatArray) -> int:
    """Return the number of decimal places that the leading values need, up to MAX_DECIMALS."""
    sample = values[:_DECIMALS_SAMPLE_SIZE]
    for decimals in range(MAX_DECIMALS):
        if (np.round(sample, decimals) == sample).all():
            return decimals
    return MAX_DECIMALS


def _iter_number_pools(
    observed: FloatArray,
    sample: FloatArray,
    constants: FloatArray,
    rng: np.random.Generator,
    *,
    integers_only: bool,
) -> _PoolIterator:
    if not len(observed):
        return
    low = observed.min().item()
    high = observed.max().item()
    decimals = 0 if integers_only else max(count_decimals(observed), 1)
    is_proportion = not integers_only and low >= 0 and high <= 1
    if low == high:
        low, high = (0.01, 0.99) if is_proportion else sorted((low / 2, 2 * high or 10))
    yield "other-rows", np.round(rng.uniform(low, high, _UNIFORM_DRAW_COUNT), decimals)

    # Each constant may be a threshold, so test it and its neighbours.
    constants_in_range = constants[(constants >= low) & (constants <= high) & (constants != 0)]
    steps = np.array([-1, 0, 1]) / 10**decimals
    neighbors = np.add.outer(np.round(constants, decimals), steps)
    boundaries = np.round(neighbors, decimals).ravel()
    if not integers_only:
        adjacent_doubles = np.nextafter(constants_in_range, [[-np.inf], [np.inf]]).ravel()
        boundaries = np.concatenate([boundaries, constants, adjacent_doubles])
    boundaries = boundaries[(boundaries > 0) | (low < 0)]

    if is_proportion:
        yield "constants", boundaries[boundaries < 1]
        yield "zeros", [0, 1]
        yield "halves", [*np.arange(1, 20) / 20, *(tie for tie in _ROUNDING_TIES if tie < 1), 0.375]
        yield "extremes", [1e-9, 1e-6, 0.001, 0.999, 0.999999]
        return

    max_magnitude = max(high, -low)
    ties = _list_rounding_ties(sample, max_magnitude, integers_only=integers_only)
    yield "constants", boundaries
    yield "zeros", [0]
    yield "halves", ties
    magnitudes = np.abs([*sample, *ties[::3], 1, *constants_in_range.round(decimals)])
    yield "negative-values", [-magnitude for magnitude in magnitudes if magnitude]
    extremes = list(np.round(max_magnitude * np.array([2, 3, 20]), decimals))
    tiny_value = round(abs(sample[0]) / 1000, decimals + 3)
    if tiny_value and not integers_only:
        extremes.append(tiny_value)
    yield "extremes", extremes


def _list_rounding_ties(
    sample: FloatArray, max_magnitude: float, *, integers_only: bool
) -> list[float]:
    """Return values near `sample` that lie halfway between two roundings, at several precisions."""
    precisions = (-3, -2, -1) if integers_only else (-1, 0, 1, 2, 3)
    ties = [
        round(round(value, decimals) + 0.5 / 10**decimals, decimals + 1)
        for decimals in precisions
        for value in sample[:5].tolist()
    ]
    ties = [tie for tie in ties if abs(tie) <= 2 * max_magnitude]
    return ties if integers_only else ties + _ROUNDING_TIES


def parse_iso_dates(strings: Iterable[str]) -> FloatArray:
    """Return the `strings` that are valid ISO dates, as days since 1970-01-01."""
    days = []
    for string in strings:
        if re.fullmatch(ISO_DATE_PATTERN, string):
            with suppress(ValueError):
                days.append(np.datetime64(string, "D").astype(int))
    return np.array(days, np.float64)


def add_years(days: FloatArray, years: object) -> FloatArray:
    """Shift dates by whole `years`, keeping the month and the day of the month."""
    dates = days.astype(np.int64).astype("M8[D]")
    months = dates.astype("M8[M]")
    shifted_months = months + np.asarray(years, np.int64).astype("m8[Y]")
    shifted_dates = shifted_months.astype("M8[D]") + (dates - months)
    return np.asarray(shifted_dates.astype(np.float64))


def _to_epoch_days(dates: NDArray[Any]) -> FloatArray:
    return dates.astype("M8[D]").astype(np.float64)


def _iter_date_pools(observed_days: FloatArray, constants: Constants) -> _PoolIterator:
    median_year = np.datetime64(int(np.median(observed_days)), "D").astype("M8[Y]")
    # Seven consecutive years start on nearly every weekday, and include a leap day.
    years = median_year + np.arange(-3, 4).astype("m8[Y]")
    year_boundaries = np.add.outer(_to_epoch_days(years), np.arange(-3, 4))
    later_months = median_year + np.arange(1, 12).astype("m8[M]")
    march_months = years + np.timedelta64(2, "M")
    month_boundaries = np.add.outer(_to_epoch_days(np.r_[later_months, march_months]), [-1, 0])
    yield "year-ends", [*year_boundaries.ravel(), *month_boundaries.ravel()]

    # A numeric constant may be a number of days from a date constant, or an age at that date.
    offsets = np.floor(constants.numbers[np.abs(constants.numbers) < _MAX_DAY_OFFSET])
    ages = offsets[(offsets > 1) & (offsets < _MAX_AGE)]
    dates = constants.dates[:, None]
    anniversaries = add_years(dates, [-1, 1, -30, *-ages])
    boundaries = np.hstack([dates, dates + offsets, dates - offsets, anniversaries])
    yield "constants", np.add.outer(boundaries, [0, -1, 1]).ravel()


def _iter_time_pools(
    observed_seconds: FloatArray, sample: FloatArray, constants: Constants
) -> _PoolIterator:
    """Yield the date pools, at midnight, at noon and around each constant that may be an hour."""
    hours = constants.numbers[(constants.numbers >= 0) & (constants.numbers < 24)]
    hour_starts = np.r_[0, 12, hours] * _SECONDS_PER_HOUR
    times_of_day = np.add.outer(hour_starts, [0, -1, _SECONDS_PER_HOUR // 2]).ravel()
    for kind, days in _iter_date_pools(observed_seconds // SECONDS_PER_DAY, constants):
        times = list(np.array(days) * SECONDS_PER_DAY + np.resize(times_of_day[:5], len(days)))
        if kind == "constants":
            midnights = sample[:2] // SECONDS_PER_DAY * SECONDS_PER_DAY
            times.extend(np.add.outer(midnights, times_of_day).ravel())
        yield kind, times


def _iter_text_pools(
    column: RVector, constants: Constants, rng: np.random.Generator
) -> _PoolIterator:
    if column.kind == "factor":
        yield "constants", column.levels
        yield "unseen-labels", ["other label"]
        return
    labels = list(dict.fromkeys(column.non_missing_values[:_LABEL_SAMPLE_SIZE]))[:_MAX_LABEL_COUNT]
    observed_days = parse_iso_dates(labels)
    if len(observed_days) == len(labels):
        for kind, days in _iter_date_pools(observed_days, constants):
            yield kind, np.array(days, np.int64).astype("M8[D]").astype(str).tolist()
        return

    literals = [string for string in constants.strings if 0 < len(string) <= _MAX_LITERAL_LENGTH]
    literals = literals[:_MAX_LITERAL_COUNT]
    patterns = literals if constants.uses_pattern_matching else []
    if all(re.search(r"\d", label) for label in labels):
        yield from _iter_code_pools(labels, literals, patterns, rng)
    else:
        yield from _iter_free_text_pools(labels, literals, patterns)
    case_variants = (
        variant
        for text in (*labels, *patterns[:_MAX_LABEL_COUNT])
        for variant in (text.upper(), text.lower(), text.title())
    )
    yield "letter-case", [variant for variant in case_variants if variant not in labels]


def _pad_labels(labels: list[str]) -> list[str]:
    return [f" {labels[0]}", f"{labels[-1]} ", f"  {labels[-1]}  "]


def _iter_code_pools(
    labels: list[str], literals: list[str], patterns: list[str], rng: np.random.Generator
) -> _PoolIterator:
    """Yield variants of codes that contain digits, such as postcodes, in the same format."""
    first = labels[0]
    last = labels[-1]
    random_codes = [re.sub(r"\d", lambda _: str(rng.integers(10)), label) for label in labels * 2]
    yield "unseen-labels", [*random_codes, re.sub(r"\d", "0", first), re.sub(r"\d", "9", first)]
    yield "constants", [text for text in literals if re.search(r"\d", text) and text.isalnum()]
    separators = set(re.findall(r"[-/_.: ]", "".join([*labels, *patterns])))
    extended_codes = [f"{first}{separator}{last[-2:]}" for separator in sorted(separators)]
    shortened_codes = [re.sub(r"\W", "", first), re.sub(r"\d", "", last, count=1)]
    yield "odd-text", [*_pad_labels(labels), *extended_codes, *shortened_codes]


def _iter_free_text_pools(
    labels: list[str], literals: list[str], patterns: list[str]
) -> _PoolIterator:
    """Yield strings that match `patterns` at various positions, new labels and unusual spacing."""
    first = labels[0]
    last = labels[-1]
    fragments = [
        fragment for pattern in patterns for fragment in re.findall(_REGEX_LITERAL_PATTERN, pattern)
    ]
    matches = [
        text
        for fragment in fragments
        for text in (fragment, fragment + first, f"{first} {fragment}", (first + fragment) * 2)
    ]
    # These match only if "." is interpreted as a wildcard.
    wildcard_matches = [fragment.replace(".", "x") for fragment in fragments]
    yield "constants", [*literals, *matches, *wildcard_matches]
    yield "unseen-labels", ["other", "Another label", "zone 9", "zone 10"]
    unusual_strings = ["", f"{first}  {last}", f"{first}-{last}", f"é{last}", first[:1]]
    yield "odd-text", [*_pad_labels(labels), *unusual_strings]
