"""Draw random variations of the user's test case, as building blocks for test cases."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from costcut.io.column_names import is_identifier_name
from costcut.porting.edge_cases import (
    Constants,
    ValuePools,
    count_decimals,
    generate_edge_values,
    parse_iso_dates,
)
from costcut.porting.output_diff import canonicalize_name
from costcut.porting.pair_config import PortPair
from costcut.porting.port_inputs import NUMBER_TYPES, PortInput, Slot
from costcut.porting.python_port import PythonPort
from costcut.porting.r_original import CodeFeatures
from costcut.rbridge.r_values import TEXT_TYPES, RVector
from costcut.stats.arrays import BoolArray, IntArray

DEFAULT_ROW_COUNT = 30

_MAX_BASE_ROW_COUNT = 2000
_MIN_IDENTIFIER_ROW_COUNT = 6
_MAX_CONSTANT_MAGNITUDE = 1e15
_SCALAR_REPLACEMENT_RATE = 0.7
_PATTERN_FUNCTION_PREFIXES = (
    "grep", "sub", "gsub", "regexpr", "gregexpr", "regexec", "strsplit", "str_", "startsWith",
    "endsWith",
)  # fmt: skip


class CaseSampler:
    """A seeded sampler of the user's rows and of edge-case values.

    If no argument is a table, the scalars are varied as if they were one row. An empty list of
    slots stands for that table.

    Attributes
    ----------
    base_case : PortInput
        The user's case, with large tables subsampled.
    tables : list of list of Slot
        The tables that have rows.
    pools : dict
        The edge-case values of each slot that can be varied.
    used_slots : list of Slot
        The slots among those that the original appears to read.
    """

    def __init__(
        self, user_case: PortInput, features: CodeFeatures, port: PythonPort, pair: PortPair
    ) -> None:
        self.rng = np.random.default_rng(pair.settings.design.seed)
        self._features = features
        self._port = port
        self._pair = pair
        self.tables = [table for table in user_case.tables if user_case.count_rows(table)]
        self.base_case = self._subsample_large_tables(user_case)
        constants = self.collect_constants()
        self.pools = {slot: self._build_pools(slot, constants) for slot in self._list_slots()}
        self.used_slots = [slot for slot in self.pools if self._is_used(slot)] or list(self.pools)

    def _subsample_large_tables(self, case: PortInput) -> PortInput:
        for table in self.tables:
            row_count = case.count_rows(table)
            if row_count > _MAX_BASE_ROW_COUNT:
                row_indices = self.rng.choice(row_count, _MAX_BASE_ROW_COUNT, replace=False)
                case = case.with_rows(table, np.sort(row_indices))
        return case

    def _list_slots(self) -> list[Slot]:
        """Return the table columns or, without any, the scalars that are not enumerations."""
        if self.tables:
            return [slot for table in self.tables for slot in table]
        choices = self._features.choices
        return [slot for slot in self.base_case.scalar_slots if not choices.get(slot.argument)]

    def _build_pools(self, slot: Slot, constants: Constants) -> ValuePools:
        pools = generate_edge_values(
            self.base_case[slot], constants, self.rng, integers_only=self.requires_integers(slot)
        )
        return {
            kind: pool
            for kind, pool in pools.items()
            if not self._pair.is_skipped(kind, *slot.aliases)
            and (kind == "missing-values" or not self.is_identifier(slot))
        }

    def _is_used(self, slot: Slot) -> bool:
        """Return whether `slot` is an argument, or a column that the code or an argument names."""
        if slot.column is None:
            return True
        scalars = [self.base_case[scalar_slot] for scalar_slot in self.base_case.scalar_slots]
        strings = [scalar.values[0] for scalar in scalars if scalar.kind == "text"]
        names = [*self._features.tokens, *filter(None, strings)]
        return canonicalize_name(slot.column) in map(canonicalize_name, names)

    def collect_constants(self) -> Constants:
        """Collect the constants in both functions and in the arguments outside tables."""
        table_arguments = {slot.argument for table in self.tables for slot in table}
        number_groups: list[Any] = [
            self._features.numeric_literals,
            self._port.find_numeric_constants(),
        ]
        strings = list(self._features.string_literals)
        date_groups = []
        for name, value in self.base_case.arguments.items():
            if name in table_arguments or not isinstance(value, RVector):
                continue
            if value.kind in NUMBER_TYPES:
                number_groups.append(value.non_missing_values)
            elif value.kind in TEXT_TYPES:
                strings.extend(value.non_missing_values)
            elif value.kind == "date":
                date_groups.append(value.non_missing_values)
        numbers = np.unique(np.concatenate(number_groups))
        return Constants(
            numbers=numbers[np.abs(numbers) < _MAX_CONSTANT_MAGNITUDE],
            strings=strings,
            dates=np.concatenate([parse_iso_dates(strings), *date_groups]),
            uses_pattern_matching=any(
                name.startswith(_PATTERN_FUNCTION_PREFIXES)
                for name in self._features.called_functions
            ),
        )

    def is_identifier(self, slot: Slot) -> bool:
        """Return whether `slot` is a column of unique values with a name such as "id"."""
        column = self.base_case[slot]
        return (
            column.kind in ("text", "integer")
            and len(set(column.values)) == len(column)
            and len(column) >= _MIN_IDENTIFIER_ROW_COUNT
            and is_identifier_name(slot.column or "")
        )

    def requires_integers(self, slot: Slot) -> bool:
        """Return whether the values generated for `slot` must not have fractions."""
        column = self.base_case[slot]
        if column.kind != "double":
            return True
        if column.is_scalar and not self._port.convention.uses_int_scalars:
            return False
        return count_decimals(column.non_missing_values) == 0

    def get_table(self, slot: Slot) -> list[Slot]:
        """Return the table that contains `slot`, which is empty for a scalar."""
        return next((table for table in self.tables if slot in table), [])

    def get_used_slots(self, table: list[Slot]) -> list[Slot]:
        """Return the columns of `table` that the original appears to read."""
        return [slot for slot in table if slot in self.used_slots]

    def sample_typical_case(
        self, table: list[Slot], row_count: int = DEFAULT_ROW_COUNT
    ) -> PortInput:
        """Sample `row_count` of the user's rows of `table`, in their original order."""
        if not table:
            case = self.inject_edge_values(
                self.base_case, self.used_slots, ["other-rows"], _SCALAR_REPLACEMENT_RATE
            )
            return case.with_kind("other-rows")
        eligible_rows = self._find_eligible_rows(table)
        row_indices = np.resize(self.rng.permutation(eligible_rows), row_count)
        repetitions = np.arange(row_count) // len(eligible_rows)
        row_indices = row_indices[np.lexsort((row_indices, repetitions))]
        case = self.base_case.with_rows(table, row_indices).with_kind("other-rows")
        if row_count > len(eligible_rows):
            # Give the repeated rows new values, so that they are not duplicates.
            used_slots = self.get_used_slots(table)
            case = self.inject_edge_values(case, used_slots, ["other-rows"], repetitions > 0)
            for slot in filter(self.is_identifier, table):
                case = self._deduplicate_identifiers(case, slot, repetitions)
        return case

    def _find_eligible_rows(self, table: list[Slot]) -> IntArray:
        """Return the complete rows if there are any, since NA can mask every other defect."""
        is_complete = np.ones(self.base_case.count_rows(table), np.bool_)
        for slot in self.get_used_slots(table):
            is_complete &= ~self.base_case[slot].missing_mask
        return np.flatnonzero(is_complete) if is_complete.any() else np.arange(len(is_complete))

    def _deduplicate_identifiers(
        self, case: PortInput, slot: Slot, repetitions: IntArray
    ) -> PortInput:
        column = case[slot]
        max_identifier = self.base_case[slot].non_missing_values.max()
        identifiers = []
        for identifier, repetition in zip(column.values, repetitions.tolist(), strict=True):
            if not repetition or identifier is None:
                identifiers.append(identifier)
            elif column.kind == "text":
                identifiers.append(f"{identifier}{repetition}")
            else:
                identifiers.append(identifier + repetition * max_identifier)
        return case.with_values(slot, identifiers)

    def inject_edge_values(
        self, case: PortInput, slots: list[Slot], kinds: Sequence[str], rate: float | BoolArray
    ) -> PortInput:
        """Replace values in `slots` by draws from the pools of `kinds`.

        `rate` is the probability of replacing each value, or a mask of the rows to replace.
        """
        for slot in slots:
            pools = [pool for kind, pool in self.pools[slot].items() if kind in kinds]
            if not pools:
                continue
            values = case[slot].values.copy()
            row_indices = np.flatnonzero(self.rng.random(len(values)) < rate)
            pool_indices = self.rng.integers(len(pools), size=len(row_indices))
            for pool_index, pool in enumerate(pools):
                target_rows = row_indices[pool_indices == pool_index]
                values[target_rows] = self.rng.choice(pool, len(target_rows))
            case = case.with_values(slot, values)
        return case

    def embed_values(
        self, slot: Slot, kind: str, values: NDArray[Any], row_count: int
    ) -> PortInput:
        """Sample a typical case of `row_count` rows, with `values` at random rows of `slot`."""
        case = self.sample_typical_case(self.get_table(slot), row_count)
        column_values = case[slot].values.copy()
        target_rows = self.rng.permutation(len(column_values))[: len(values)]
        column_values[target_rows] = values[: len(column_values)]
        return case.with_values(slot, column_values).with_kind(kind, slot)
