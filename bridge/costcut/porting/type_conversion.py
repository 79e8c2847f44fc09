"""Convert R values to a port's arguments, and a port's return value to an R value."""

import datetime
from collections.abc import Iterator, KeysView, Mapping, Sequence, ValuesView
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from numbers import Number
from typing import Any, Literal

import numpy as np
import pandas as pd
lazy import polars

from costcut.rbridge.r_values import NUMERIC_TYPES, SECONDS_PER_DAY, RList, RType, RValue, RVector

type ContainerType = Literal["array", "series", "list", "polars"]

_PANDAS_STRING_DTYPE: Any = pd.Series(["a"]).dtype
# The int64 that represents NaT.
_NOT_A_TIME = -(2.0**63)
_R_TYPE_BY_DTYPE_KIND: dict[str, RType] = {
    "b": "logical",
    "i": "integer",
    "u": "integer",
    "f": "double",
}
# The keys are results of pandas.api.types.infer_dtype.
_R_TYPE_BY_INFERRED_TYPE: dict[str, RType] = {
    "empty": "logical",
    "boolean": "logical",
    "integer": "integer",
    "floating": "double",
    "mixed-integer-float": "double",
    "decimal": "double",
    "string": "text",
    "interval": "text",
    "period": "text",
    "time": "text",
    "date": "date",
    "datetime": "time",
    "datetime64": "time",
    "timedelta": "duration",
    "timedelta64": "duration",
}


def to_python(value: RValue, container: ContainerType | None = None) -> Any:
    """Convert an R value to an argument of the port.

    Without a `container`, a numeric vector becomes an array and any other vector a Series.
    """
    if isinstance(value, RList):
        return _convert_r_list(value, container)
    if value.kind == "null":
        return None
    array = _to_array(value)
    if value.is_scalar:
        return pd.Series(array).tolist()[0]
    if container == "array":
        return np.asarray(array)
    if container is None and value.kind in NUMERIC_TYPES and isinstance(array, np.ndarray):
        return array
    series = pd.Series(array, index=value.names)
    if container == "polars":
        return polars.from_pandas(series)
    return series.tolist() if container == "list" else series


def _convert_r_list(value: RList, container: ContainerType | None) -> Any:
    """Convert a matrix to an array, a list to a list or dict, and a data frame to a data frame."""
    if value.kind == "matrix":
        return np.column_stack([to_python(column, "array") for column in value.items])
    if value.kind == "list":
        items = [to_python(item) for item in value.items]
        return items if value.names is None else dict(zip(value.names, items, strict=True))
    columns = (_to_array(column) for column in value.items if isinstance(column, RVector))
    frame = pd.DataFrame(dict(zip(value.names or (), columns, strict=True)))
    return polars.from_pandas(frame) if container == "polars" else frame


def _to_array(vector: RVector) -> Any:
    """Return an array with the dtype that pandas would infer: integers with NA become floats."""
    values = vector.values
    is_complete = not vector.missing_mask.any()
    match vector.kind:
        case "text":
            return pd.array(np.where(vector.missing_mask, np.nan, values), _PANDAS_STRING_DTYPE)
        case "factor":
            return pd.Categorical(values, vector.levels, bool(vector.ordered))
        case "logical":
            return values.astype(bool) if is_complete else pd.array(values, "boolean")
        case "integer" if is_complete:
            return values.astype(np.int64)
        case "date" | "time" | "duration":
            return _to_temporal_array(vector)
    return values.copy()


def _to_temporal_array(vector: RVector) -> Any:
    seconds_per_unit = SECONDS_PER_DAY if vector.kind == "date" else 1
    microseconds = np.round(vector.values * seconds_per_unit * 1e6)
    ticks = np.where(np.isfinite(microseconds), microseconds, _NOT_A_TIME).astype(np.int64)
    array = pd.array(ticks.view("m8[us]" if vector.kind == "duration" else "M8[us]"))
    return array.tz_localize("UTC").tz_convert(vector.zone) if vector.zone else array


def from_python(value: object) -> RValue:
    """Convert a Python value to an R value, raising TypeError if R has no equivalent."""
    if value is None:
        return RVector.from_values("null", [np.nan], is_scalar=True)
    if _is_scalar(value):
        return replace(_convert_array(np.array([value], object)), is_scalar=True)
    value = _normalize_container(value)
    if isinstance(value, pd.DataFrame):
        return _convert_frame(value)
    if isinstance(value, Mapping):
        items = [from_python(item) for item in value.values()]
        return RList("list", items, [_format_label(key) for key in value])
    if isinstance(value, pd.Series):
        if isinstance(value.index, pd.MultiIndex):
            return _convert_frame(value.to_frame())
        return replace(_convert_series(value), names=_get_index_labels(value.index))
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return _convert_series(pd.Series(value))
    if isinstance(value, Sequence | Iterator | KeysView | ValuesView):
        return _convert_sequence(list(value))
    if not hasattr(value, "__array__"):
        raise TypeError(f"it returns a {type(value).__name__}, which cannot be compared")
    return _convert_array_like(value)


def _is_scalar(value: object) -> bool:
    return isinstance(value, Number | datetime.time) or bool(pd.api.types.is_scalar(value))


def _normalize_container(value: object) -> object:
    """Convert polars and Arrow objects to pandas, and named tuples and dataclasses to dicts."""
    if hasattr(value, "collect_schema") and hasattr(value, "collect"):  # A polars LazyFrame.
        value = value.collect()
    if hasattr(value, "to_pandas"):
        value = value.to_pandas()
    if hasattr(value, "_asdict"):
        return value._asdict()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value


def _convert_array_like(value: Any) -> RValue:
    """Convert an array of any number of dimensions to a vector, a matrix or a nested list."""
    if np.ma.isMaskedArray(value):
        value = np.where(np.ma.getmaskarray(value), np.nan, value)
    array = np.asarray(value)
    if array.ndim == 2:
        return RList("matrix", [from_python(column) for column in array.T])
    if array.ndim > 2 or array.dtype == object:
        return _convert_sequence(list(np.atleast_1d(array)))
    return _convert_array(np.atleast_1d(array))


def _convert_sequence(items: list[object]) -> RValue:
    """Convert scalars of one type to a vector, and any other items to a list."""
    if all(map(_is_scalar, items)):
        with suppress(TypeError):
            return _convert_array(np.array(items, object))
    return RList("list", [from_python(item) for item in items])


def _convert_series(series: Any) -> RValue:
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels = [_format_label(category) for category in series.cat.categories]
        # The code of a missing value is -1, which selects the trailing None.
        values = np.array([*levels, None], object)[series.cat.codes]
        return RVector("factor", values, levels=levels, ordered=bool(series.cat.ordered))
    if series.dtype == object:
        return _convert_sequence(series.tolist())
    return _convert_array(series)


def _convert_array(array: Any) -> RVector:
    """Convert a one-dimensional array or Series of a single type to a vector."""
    if isinstance(array.dtype, np.dtype) and array.dtype.kind in _R_TYPE_BY_DTYPE_KIND:
        return RVector(_R_TYPE_BY_DTYPE_KIND[array.dtype.kind], np.array(array, np.float64))
    is_present = ~np.asarray(pd.isna(array))
    present_values = array[is_present]
    r_type = _infer_r_type(present_values)
    vector = RVector.from_values(r_type, [None] * len(array))
    match r_type:
        case "date" | "time":
            times = pd.DatetimeIndex(present_values)
            seconds = times.as_unit("us").asi8 / 1e6
            vector.values[is_present] = seconds / SECONDS_PER_DAY if r_type == "date" else seconds
            return replace(vector, zone=str(times.tz or ""))
        case "duration":
            vector.values[is_present] = pd.TimedeltaIndex(present_values).total_seconds()
        case "text":
            vector.values[is_present] = [str(value) for value in present_values]
        case _:
            vector.values[is_present] = np.asarray(present_values)
    return vector


def _infer_r_type(values: Any) -> RType:
    if r_type := _R_TYPE_BY_INFERRED_TYPE.get(pd.api.types.infer_dtype(values)):
        return r_type
    if all(isinstance(value, Number | np.bool_) for value in values):
        return "double"
    raise TypeError("it returns a mix of types that cannot be compared")


def _format_label(key: object) -> str:
    """Format a key or a category as R would name it."""
    if isinstance(key, tuple):
        return "_".join(filter(None, map(_format_label, key)))
    if pd.isna(key):
        return "NA"
    if isinstance(key, bool | np.bool_):
        return str(key).upper()
    return f"{key:.15g}" if isinstance(key, float) else str(key).removesuffix(" 00:00:00")


def _get_index_labels(index: Any) -> list[str] | None:
    """Return the labels of `index`, or None if it is unnamed and numeric, and so positional."""
    is_positional = index.name is None and pd.api.types.is_numeric_dtype(index.dtype)
    return None if is_positional else [_format_label(key) for key in index]


def _convert_frame(frame: Any) -> RList:
    """Convert a data frame, with its named index levels as leading columns."""
    index = frame.index
    level_names = [name for name in index.names if name is not None and name not in frame.columns]
    columns = [_convert_series(index.get_level_values(name).to_series()) for name in level_names]
    columns += [_convert_series(column) for _, column in frame.items()]
    names = [_format_label(name) for name in (*level_names, *frame.columns)]
    row_names = _get_index_labels(index)
    return RList("frame", columns, names, row_names, index_column_count=len(level_names))
