"""Represent a test case: one set of arguments for both the original and the port."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costcut.rbridge.r_values import RList, RValue, RVector, iter_vectors, to_record

# The types for which R's is.numeric is true; it excludes logicals.
NUMBER_TYPES = ("double", "integer")
# The smallest magnitude that R's 32-bit integers cannot hold.
R_INTEGER_LIMIT = 2**31


class Slot(NamedTuple):
    """The address of a vector in a test case: an argument, or a column of a data frame argument."""

    argument: str
    column: str | None = None

    def __str__(self) -> str:
        return self.argument if self.column is None else f"{self.argument}${self.column}"

    @property
    def aliases(self) -> tuple[str, ...]:
        """The names by which a skip rule can refer to the slot."""
        return str(self), self.argument, self.column or ""


@dataclass(frozen=True, eq=False)
class PortInput:
    """A test case. Snapshots store its fields by name."""

    kind: str
    arguments: Mapping[str, RValue]
    columns: tuple[str, ...] = ()
    """The names of the vector arguments that are columns of one table."""
    varied: Slot | None = None
    """The slot that the case targets, if it targets only one."""

    def __getitem__(self, slot: Slot) -> RVector:
        value = self.arguments[slot.argument]
        if isinstance(value, RList) and value.names and slot.column is not None:
            value = value.items[value.names.index(slot.column)]
        assert isinstance(value, RVector)
        return value

    @property
    def name(self) -> str:
        """The label KIND or KIND:SLOT, which is also a valid skip rule."""
        return self.kind if self.varied is None else f"{self.kind}:{self.varied}"

    @property
    def varied_aliases(self) -> tuple[str, ...]:
        """The names by which a skip rule can refer to the varied slot."""
        return self.varied.aliases if self.varied else ()

    @property
    def tables(self) -> list[list[Slot]]:
        """The groups of slots that share their rows."""
        tables = [[Slot(name) for name in self.columns]]
        for name, value in self.arguments.items():
            if value.kind == "frame":
                tables.append([Slot(name, column) for column in value.names or ()])
        return [table for table in tables if table]

    @property
    def table_slots(self) -> list[Slot]:
        """The slots of all tables."""
        return [slot for table in self.tables for slot in table]

    @property
    def scalar_slots(self) -> list[Slot]:
        """The slots of the scalar arguments other than NULL."""
        return [
            Slot(name)
            for name, value in self.arguments.items()
            if isinstance(value, RVector) and value.is_scalar and value.kind != "null"
        ]

    @property
    def element_count(self) -> int:
        """The total length of all vectors."""
        return sum(len(vector) for vector in self.iter_vectors())

    @cached_property
    def max_magnitude(self) -> float:
        """The largest finite absolute value among the numbers, and at least 1."""
        maximum = 1.0
        for vector in self.iter_vectors():
            if vector.kind in NUMBER_TYPES:
                magnitudes = np.abs(vector.values)
                maximum = float(magnitudes[np.isfinite(magnitudes)].max(initial=maximum))
        return maximum

    @cached_property
    def record(self) -> dict[str, object]:
        """The arguments, serialised for R or a snapshot."""
        return {name: to_record(value) for name, value in self.arguments.items()}

    def iter_vectors(self) -> Iterator[RVector]:
        """Yield every vector in the arguments, at any depth."""
        for value in self.arguments.values():
            yield from iter_vectors(value)

    def count_rows(self, table: list[Slot]) -> int:
        """Return the number of rows of `table`."""
        return len(self[table[0]])

    def with_kind(self, kind: str, varied: Slot | None = None) -> PortInput:
        """Return a copy that is labelled with `kind` and `varied`."""
        return replace(self, kind=kind, varied=varied)

    def with_argument(self, name: str, value: RValue) -> PortInput:
        """Return a copy in which argument `name` is `value`."""
        return replace(self, arguments={**self.arguments, name: value})

    def with_values(self, slot: Slot, values: object) -> PortInput:
        """Return a copy in which `slot` holds `values` and keeps its type."""
        return self.with_vector(slot, self[slot].with_values(values))

    def with_vector(self, slot: Slot, vector: RVector) -> PortInput:
        """Return a copy in which `slot` holds `vector`."""
        argument = self.arguments[slot.argument]
        if isinstance(argument, RVector):
            return self.with_argument(slot.argument, vector)
        old_vector = self[slot]
        items = [vector if item is old_vector else item for item in argument.items]
        return self.with_argument(slot.argument, replace(argument, items=items))

    def with_rows(self, table: list[Slot], row_indices: object) -> PortInput:
        """Return a copy in which `table` has only the rows at `row_indices`."""
        names = {slot.argument for slot in table}
        subsets = {name: self.arguments[name].take_rows(row_indices) for name in names}
        return replace(self, arguments={**self.arguments, **subsets})
