"""Generate seeded test cases of each kind from the user's test case."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from costcut.base.errors import InputError, format_list, quote_text
from costcut.base.interface import format_option
from costcut.porting.case_sampler import DEFAULT_ROW_COUNT, CaseSampler
from costcut.porting.edge_cases import add_years
from costcut.porting.pair_config import PortPair
from costcut.porting.port_inputs import NUMBER_TYPES, PortInput, Slot
from costcut.porting.python_port import PythonPort
from costcut.porting.r_original import CodeFeatures
from costcut.rbridge.r_values import RVector

_MAX_ROW_COUNT = 150
# Edge values fill at most 80% of a column, so that typical values remain.
_MAX_EDGE_VALUE_COUNT = 120
_MAX_DATE_PAIR_COUNT = 6
_DAYS_PER_YEAR = 365.25
# Sizes for reaching branches that depend on the row count.
_UNUSUAL_ROW_COUNTS = (4, 5, 60, 101, 201, 501, 1001)

# Mixed cases cycle through these sizes and kinds, and every fifth also gets missing values.
_MIXED_ROW_COUNTS = (_MAX_ROW_COUNT, 8, 16, 5)
_COMMON_KINDS = ("other-rows", "constants", "halves", "year-ends", "zeros")
_RARE_KINDS = ("negative-values", "unseen-labels", "letter-case", "extremes")
_MIXED_KINDS = (("constants",), _COMMON_KINDS, _COMMON_KINDS + _RARE_KINDS)
_MIXED_MISSING_PERIOD = 5


class TestCaseGenerator:
    """A generator of the test cases for one pair.

    All cases draw from one random stream, so they depend on the order of the calls. A case of
    scalars tests only one value per slot, so more cases are generated if there is no table.
    """

    def __init__(
        self, user_case: PortInput, features: CodeFeatures, port: PythonPort, pair: PortPair
    ) -> None:
        self.pair = pair
        self.sampler = CaseSampler(user_case, features, port, pair)
        self._features = features
        # The omitted arguments that can be varied, because the port has the same parameter.
        self._omitted_defaults = {
            name: default
            for name, default in features.defaults.items()
            if name not in user_case.arguments and port.accepts_keywords(name, *user_case.arguments)
        }
        self._check_skip_names()

    def _check_skip_names(self) -> None:
        slots = [slot for table in self.sampler.tables for slot in table]
        slots += map(Slot, [*self.sampler.base_case.arguments, *self._omitted_defaults])
        for _, name in self.pair.skip:
            if name is not None and not any(name in slot.aliases for slot in slots):
                raise InputError(
                    f"{format_option('skip')} must name an argument or a column; got "
                    f"{quote_text(name)}. Use one of {format_list(slots)}."
                )

    def generate_cases(self) -> list[PortInput]:
        """Return the standard test cases, which do not include the user's."""
        sampler = self.sampler
        cases: list[PortInput] = []
        for table in sampler.tables:
            cases += self._iter_row_cases(table)
        for slot in sampler.used_slots:
            if sampler.get_table(slot):
                cases += self._iter_edge_value_cases(slot)
                cases += self._iter_tie_cases(slot)
            else:
                cases += self._iter_scalar_cases(slot)
        for table in sampler.tables:
            cases += self._iter_multi_column_cases(table)
        cases += self._iter_anniversary_cases()
        cases += self._iter_option_cases()
        cases += self.iter_mixed_cases(12 if sampler.tables else 80)
        if not sampler.tables and sampler.used_slots:
            cases += [sampler.sample_typical_case([]) for _ in range(20)]
        return self.drop_skipped_cases(cases)

    def drop_skipped_cases(self, cases: Iterable[PortInput]) -> list[PortInput]:
        """Return the `cases` that no skip rule covers."""
        return [case for case in cases if not self.pair.is_skipped(case.kind, *case.varied_aliases)]

    def _sample_first_table(self) -> PortInput:
        tables = self.sampler.tables
        return self.sampler.sample_typical_case(tables[0] if tables else [])

    def _iter_row_cases(self, table: list[Slot]) -> Iterator[PortInput]:
        """Vary the number, the order and the uniqueness of the rows."""
        sampler = self.sampler
        for row_count in self._list_row_counts():
            yield sampler.sample_typical_case(table, row_count)
        case = sampler.sample_typical_case(table)
        yield sampler.inject_edge_values(case, sampler.get_used_slots(table), ["other-rows"], 1)

        for max_row_count in (_MAX_ROW_COUNT, 9):
            row_count = min(max_row_count, sampler.base_case.count_rows(table))
            case = sampler.sample_typical_case(table, row_count)
            permutation = sampler.rng.permutation(row_count)
            yield case.with_rows(table, permutation).with_kind("shuffled-rows")
        for row_count in (DEFAULT_ROW_COUNT, 6):
            row_indices = np.sort(sampler.rng.integers(row_count // 2, size=row_count))
            case = sampler.sample_typical_case(table, row_count)
            yield case.with_rows(table, row_indices).with_kind("repeated-rows")
        for row_count in (1, 1, 2, 3):
            kind = "one-row" if row_count == 1 else "few-rows"
            yield sampler.sample_typical_case(table, row_count).with_kind(kind)

    def _list_row_counts(self) -> list[int]:
        """Return standard sizes, and sizes at and above each constant that may be a row count."""
        numbers = self.sampler.collect_constants().numbers
        limits = [int(number) for number in numbers if number % 1 == 0 and 3 < number <= 100]
        row_counts = [DEFAULT_ROW_COUNT, 12, 7]
        for limit in limits[:4]:
            row_counts += [limit, limit + 1]
        return list(dict.fromkeys(row_counts))

    def _iter_scalar_cases(self, slot: Slot) -> Iterator[PortInput]:
        """Set one scalar to each of several edge values."""
        sampler = self.sampler
        for kind, pool in sampler.pools[slot].items():
            max_case_count = 40 if kind == "constants" else 12
            for value in sampler.rng.permutation(pool)[:max_case_count]:
                yield sampler.base_case.with_values(slot, [value]).with_kind(kind, slot)

    def _iter_edge_value_cases(self, slot: Slot) -> Iterator[PortInput]:
        """Put each kind of edge value into one column."""
        sampler = self.sampler
        for kind, pool in sampler.pools[slot].items():
            if kind == "missing-values":
                yield sampler.embed_values(slot, kind, pool, row_count=8)
                if not sampler.is_identifier(slot):
                    yield sampler.embed_values(slot, kind, np.repeat(pool, 5), row_count=16)
                    yield sampler.embed_values(slot, "all-missing", np.repeat(pool, 6), row_count=6)
            elif kind != "other-rows":
                value_count = min(max(3 * len(pool), 8), _MAX_EDGE_VALUE_COUNT)
                row_count = max(DEFAULT_ROW_COUNT, value_count * 5 // 4)
                yield sampler.embed_values(slot, kind, np.resize(pool, value_count), row_count)

    def _iter_tie_cases(self, slot: Slot) -> Iterator[PortInput]:
        """Fill one column with three, two and one distinct values."""
        sampler = self.sampler
        column = sampler.base_case[slot]
        observed = column.non_missing_values
        if sampler.is_identifier(slot) or not len(observed):
            return
        values = sampler.rng.choice(observed, 3)
        if len(set(observed[:_MAX_ROW_COUNT])) > len(values):
            tied_values = sampler.rng.choice(values, DEFAULT_ROW_COUNT)
            yield sampler.embed_values(slot, "tied-rows", tied_values, DEFAULT_ROW_COUNT)
            yield sampler.embed_values(slot, "tied-rows", np.resize(values[:2], 6), row_count=6)
        if column.kind == "double":
            values = np.ceil(values * 4) / 4  # Multiples of 1/4 sum without rounding error.
        yield sampler.embed_values(slot, "one-value", np.repeat(values[0], 8), row_count=8)

    def _iter_multi_column_cases(self, table: list[Slot]) -> Iterator[PortInput]:
        """Put each kind of edge value into all used columns, and NA into the unused ones."""
        sampler = self.sampler
        slots = [slot for slot in sampler.get_used_slots(table) if not sampler.is_identifier(slot)]
        for kind in dict.fromkeys(kind for slot in slots for kind in sampler.pools[slot]):
            # Use few rows, since an aggregate over many rows can hide a single wrong value.
            case = sampler.sample_typical_case(table, row_count=7)
            yield sampler.inject_edge_values(case, slots, [kind], rate=0.3).with_kind(kind)

        unused_slots = [slot for slot in table if slot not in sampler.used_slots]
        if unused_slots:
            case = sampler.sample_typical_case(table)
            for index, slot in enumerate(unused_slots):
                # One row per column, among the first 20, so that some rows stay complete.
                row_mask = np.arange(DEFAULT_ROW_COUNT) == index % 20
                case = sampler.inject_edge_values(case, [slot], ["missing-values"], row_mask)
            yield case.with_kind("missing-values")

    def _iter_anniversary_cases(self) -> Iterator[PortInput]:
        """Make two date slots a whole number of years apart, to within a day."""
        sampler = self.sampler
        date_slots = [slot for slot in sampler.used_slots if sampler.base_case[slot].kind == "date"]
        slot_pairs = [
            (start_slot, end_slot)
            for start_slot, end_slot in combinations(date_slots, 2)
            if sampler.get_table(start_slot) == sampler.get_table(end_slot)
        ]
        for start_slot, end_slot in slot_pairs[:_MAX_DATE_PAIR_COUNT]:
            for _ in range(2 if sampler.tables else 12):
                case = sampler.sample_typical_case(sampler.get_table(start_slot))
                case = sampler.inject_edge_values(case, [start_slot], ["year-ends"], rate=0.5)
                start_days = np.nan_to_num(case[start_slot].values)
                durations = np.nan_to_num(case[end_slot].values - start_days)
                anniversaries = add_years(start_days, np.round(durations / _DAYS_PER_YEAR))
                end_days = anniversaries + sampler.rng.integers(-1, 2, len(start_days))
                yield case.with_values(end_slot, end_days).with_kind("edges", end_slot)

    def _iter_option_cases(self) -> Iterator[PortInput]:
        """Combine each alternative value of an option with typical and with mixed data."""
        for name, value in self._iter_option_values():
            typical_case = self._sample_first_table()
            yield typical_case.with_argument(name, value).with_kind("options", Slot(name))
            for mixed_case in self.iter_mixed_cases(2 if self.sampler.tables else 8):
                yield mixed_case.with_argument(name, value).with_kind("mixed", Slot(name))

    def _iter_option_values(self) -> Iterator[tuple[str, RVector]]:
        """Yield alternative values for the scalars without pools and for omitted arguments."""
        base_case = self.sampler.base_case
        supplied_options = {
            slot.argument: base_case[slot]
            for slot in base_case.scalar_slots
            if slot not in self.sampler.pools
        }
        for name, option in (supplied_options | self._omitted_defaults).items():
            if self.pair.is_skipped("options", name):
                continue
            current_value = option.values[0]
            candidates = self._list_alternatives(name, option)
            if name not in self._omitted_defaults:
                candidates = [value for value in candidates if value != current_value]
            elif option.kind == "text":
                candidates = [*candidates, current_value]
            for value in dict.fromkeys(candidates):
                yield name, replace(option.with_values([value]), is_scalar=True)

    def _list_alternatives(self, name: str, option: RVector) -> list[Any]:
        """Return plausible values of an option, given its type and its current value."""
        value = option.values[0]
        if option.kind == "text":
            return self._features.choices.get(name, [])
        if option.kind == "logical":
            return [0, 1]
        if option.kind == "double" and 0 < value < 1:
            return [round(value / 2, 6), round(min(value * 1.5, (1 + value) / 2), 6)]
        if option.kind in NUMBER_TYPES and np.isfinite(value):
            if value < 6:
                candidates = [value + 1, value - 1, value // 2]
            else:
                candidates = [value - 1, value // 2, 1]
            return [candidate for candidate in candidates if candidate >= min(value, 1)]
        if option.kind == "date":
            return [value + 1, value - 200]
        return []

    def iter_mixed_cases(self, case_count: int) -> Iterator[PortInput]:
        """Yield cases with several kinds of edge value in several slots at once."""
        sampler = self.sampler
        if not sampler.used_slots or self.pair.is_skipped("mixed"):
            return
        for index in range(case_count):
            table = sampler.tables[index % len(sampler.tables)] if sampler.tables else []
            row_count = _MIXED_ROW_COUNTS[index % len(_MIXED_ROW_COUNTS)]
            kinds = _MIXED_KINDS[index % len(_MIXED_KINDS)]
            slots = [slot for slot in sampler.used_slots if not table or slot in table]
            case = sampler.sample_typical_case(table, row_count)
            case = sampler.inject_edge_values(case, slots, kinds, rate=0.6)
            if (index + 1) % _MIXED_MISSING_PERIOD == 0:
                slots = [slot for slot in slots if not sampler.is_identifier(slot)]
                case = sampler.inject_edge_values(case, slots, ["missing-values"], rate=0.2)
            yield case.with_kind("mixed")

    def iter_unusual_cases(self) -> Iterator[PortInput]:
        """Yield cases that are worth comparing only if the original has a branch for them."""
        sampler = self.sampler
        for table in sampler.tables:
            yield sampler.base_case.with_rows(table, np.arange(0)).with_kind("empty")
            for row_count in _UNUSUAL_ROW_COUNTS:
                yield sampler.sample_typical_case(table, row_count)
            for slot in sampler.get_used_slots(table):
                for kind, pool in sampler.pools[slot].items():
                    if kind != "missing-values":
                        yield from self._iter_constant_column_cases(slot, kind, pool)
        case = self._sample_first_table()
        for slot in (*sampler.used_slots, *sampler.base_case.scalar_slots):
            yield from self._iter_special_value_cases(case, slot)

    def _iter_constant_column_cases(
        self, slot: Slot, kind: str, pool: NDArray[Any]
    ) -> Iterator[PortInput]:
        """Fill one column with a single value, for about six values of `pool`."""
        stride = max(1, len(pool) // 6)
        for value in pool[::stride]:
            values = np.repeat([value], 8).astype(pool.dtype)
            yield self.sampler.embed_values(slot, kind, values, row_count=len(values))

    def _iter_special_value_cases(self, case: PortInput, slot: Slot) -> Iterator[PortInput]:
        """Try infinity in a double, and sentinels and the code's literals in a scalar."""
        vector = case[slot]
        if vector.kind == "double":
            yield case.with_values(slot, [np.inf, *vector.values[1:]]).with_kind("extremes", slot)
        if vector.is_scalar and vector.kind in NUMBER_TYPES:
            literals = self._features.numeric_literals
            for number in (0, -1, *literals, *(literal + 1 for literal in literals), np.nan):
                has_fraction = number % 1 > 0
                if vector.kind == "double" or not has_fraction:
                    yield case.with_values(slot, [number]).with_kind("options", slot)
        elif vector.is_scalar and vector.kind == "text":
            yield case.with_values(slot, ["other"]).with_kind("options", slot)
