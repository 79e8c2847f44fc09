"""Values with R's types, and their records: the plain dicts that are sent to R or saved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from costcut.stats.arrays import BoolArray, FloatArray

type RType = Literal[
    "null", "double", "integer", "logical", "text", "factor", "date", "time", "duration"
]
type RValue = RVector | RList

NUMERIC_TYPES = ("double", "integer", "logical")
TEXT_TYPES = ("text", "factor")
SECONDS_PER_DAY = 86400.0


@dataclass(frozen=True, eq=False)
class RVector:
    """An atomic R vector."""

    kind: RType
    values: NDArray[Any]
    """Strings with None for NA, or doubles with NaN. Dates are in days, and times in seconds."""
    names: list[str] | None = None
    levels: list[str] = field(default_factory=list)
    ordered: bool = False
    zone: str = ""
    """The time zone. If it is empty, the values are wall-clock times."""
    unit: float = 1.0
    """The display unit of a duration, in seconds."""
    is_scalar: bool = False
    """Whether Python receives it as a scalar, and not as an array of length 1."""
    noise: FloatArray | None = None
    """The change in each of R's outputs when the last digit of the input is perturbed."""

    @classmethod
    def from_values(cls, kind: RType, values: Any, **attributes: Any) -> RVector:
        """Build a vector from a copy of `values`, in the dtype that `kind` uses."""
        dtype = object if kind in TEXT_TYPES else np.float64
        return cls(kind, np.array(values, dtype), **attributes)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def missing_mask(self) -> BoolArray:
        """A mask of the NA elements."""
        if self.kind in TEXT_TYPES:
            return np.asarray(np.equal(self.values, np.array(None)), np.bool_)
        return np.asarray(np.isnan(self.values), np.bool_)

    @property
    def non_missing_values(self) -> NDArray[Any]:
        """The elements that are not NA."""
        return self.values[~self.missing_mask]

    def with_values(self, values: object) -> RVector:
        """Return an unnamed vector of the same type. A factor gains any levels that it lacks."""
        vector = replace(self, values=np.array(values, self.values.dtype), names=None)
        if self.kind != "factor":
            return vector
        levels = dict.fromkeys([*self.levels, *vector.non_missing_values])
        return replace(vector, levels=list(levels))

    def take_rows(self, row_selector: Any) -> RVector:
        """Select elements by a slice, a mask or indices."""
        return replace(
            self,
            values=self.values[row_selector],
            names=_take_names(self.names, row_selector),
            noise=None if self.noise is None else self.noise[row_selector],
        )


@dataclass(frozen=True, eq=False)
class RList:
    """An R list, or a data frame or matrix as a list of columns."""

    kind: Literal["list", "frame", "matrix"]
    items: list[RValue]
    names: list[str] | None = None
    row_names: list[str] | None = None
    index_column_count: int = 0
    """The number of leading columns that came from a pandas index."""

    @classmethod
    def from_columns(cls, columns: Mapping[str, RValue]) -> RList:
        """Build a data frame from its columns by name."""
        return cls("frame", list(columns.values()), list(columns))

    def __len__(self) -> int:
        """Return the row count of a table, or the item count of a list."""
        return len(self.items[0]) if self.items and self.kind != "list" else len(self.items)

    def take_rows(self, row_selector: Any) -> RList:
        """Select the rows of a table, or the items of a list. A list requires indices."""
        if self.kind == "list":
            items = [self.items[index] for index in row_selector]
            return replace(self, items=items, names=_take_names(self.names, row_selector))
        columns = [column.take_rows(row_selector) for column in self.items]
        return replace(self, items=columns, row_names=_take_names(self.row_names, row_selector))


def _take_names(names: list[str] | None, row_selector: Any) -> list[str] | None:
    return None if names is None else np.array(names, object)[row_selector].tolist()


def iter_vectors(value: RValue) -> Iterator[RVector]:
    """Yield every atomic vector in `value`, depth first."""
    if isinstance(value, RVector):
        yield value
    else:
        for item in value.items:
            yield from iter_vectors(item)


def to_record(value: RValue) -> dict[str, object]:
    """Convert `value` to a record. Snapshot files store records, so their keys are fixed."""
    record: dict[str, object] = {"kind": value.kind}
    if value.names is not None:
        record["names"] = np.array(value.names, object)
    if isinstance(value, RList):
        record["items"] = [to_record(item) for item in value.items]
        if value.row_names is not None:
            record["rows"] = np.array(value.row_names, object)
        return record
    record["values"] = value.values
    if value.kind == "factor":
        record["levels"] = np.array(value.levels, object)
        record["ordered"] = value.ordered
    elif value.kind in ("time", "duration"):
        record["zone"] = value.zone
        record["unit"] = value.unit
    if value.is_scalar:
        record["is_scalar"] = True
    if value.noise is not None:
        record["noise"] = value.noise
    return record


def from_record(record: Mapping[str, Any]) -> RValue:
    """Convert a record from R, or from a snapshot file, to a value."""
    kind = unwrap_scalar(record["kind"])
    names = _parse_names(record.get("names"))
    if "items" in record:
        items = [from_record(item) for item in record["items"]]
        return RList(kind, items, names, _parse_names(record.get("rows")))
    vector = RVector.from_values(
        kind,
        record["values"],
        names=names,
        levels=list(record.get("levels", ())),
        ordered=unwrap_scalar(record.get("ordered", False)),
        zone=unwrap_scalar(record.get("zone", "")),
        unit=unwrap_scalar(record.get("unit", 1.0)),
        is_scalar=unwrap_scalar(record.get("is_scalar", False)),
        noise=np.array(record["noise"], np.float64) if "noise" in record else None,
    )
    if kind not in TEXT_TYPES:
        replace_signaling_nans(vector.values)
    return vector


def _parse_names(names: list[str | None] | None) -> list[str] | None:
    """Spell missing names as "NA", as R prints them."""
    return None if names is None else ["NA" if name is None else name for name in names]


def replace_signaling_nans(values: FloatArray) -> None:
    """Make every NaN quiet, in place. R's NA is a signaling NaN, on which numpy warns."""
    values[np.isnan(values)] = np.nan


def unwrap_scalar(value: Any) -> Any:
    """Return `value` if it is a scalar, or else its first element. R's scalars are vectors."""
    return value if isinstance(value, str | int | float | None) else value[0]
