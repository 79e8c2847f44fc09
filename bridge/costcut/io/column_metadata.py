"""Column metadata that a file declares: value labels, their order, and missing-value codes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
lazy import pyarrow.compute as pc

from costcut.io.arrow_arrays import ChunkedArray


@dataclass(frozen=True)
class ColumnMetadata:
    """The value labels and missing-value codes of one column."""

    value_labels: dict[Any, str] = field(default_factory=dict)
    """The label of each stored value, in the declared order."""
    is_ordered: bool = False
    """Whether the order is ordinal, so that the column can be a score."""
    missing_ranges: tuple[tuple[Any, Any], ...] = ()
    """Closed intervals of stored values that encode a missing value."""

    @classmethod
    def from_levels(cls, levels: Iterable[object], *, is_ordered: bool) -> ColumnMetadata:
        """Build the metadata of a factor, whose stored values are its `levels`."""
        return cls({level: str(level) for level in levels}, is_ordered)

    @classmethod
    def from_value_labels(
        cls, labels: Mapping[Any, Any], missing_ranges: Iterable[tuple[Any, ...]]
    ) -> ColumnMetadata:
        """Build the metadata of a column with `labels` by code, ordered by code."""
        codes = [code for code in labels if isinstance(code, str) or not math.isnan(code)]
        codes.sort(key=lambda code: (isinstance(code, str), code))
        return cls(
            value_labels={code: str(labels[code]) for code in codes},
            missing_ranges=tuple((bounds[0], bounds[1]) for bounds in missing_ranges),
        )

    @cached_property
    def numeric_labels(self) -> dict[float, float]:
        """The labels as numbers by code, or empty unless all of them are numeric.

        A factor of numbers that was saved for Stata has such labels.
        """
        try:
            return {float(code): float(label) for code, label in self.value_labels.items()}
        except ValueError, TypeError:
            return {}

    def mask_missing_codes(self, column: ChunkedArray) -> ChunkedArray:
        """Replace the missing-value codes in `column` with nulls."""
        for lower, upper in self.missing_ranges:
            is_missing = pc.and_(pc.greater_equal(column, lower), pc.less_equal(column, upper))
            column = pc.if_else(is_missing, pa.scalar(None, column.type), column)
        return column


class AnnotatedColumn(NamedTuple):
    """The values of a column with their metadata."""

    values: Any
    metadata: ColumnMetadata
