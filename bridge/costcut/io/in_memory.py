"""Conversion of in-memory columns to Arrow: lists, numpy, pandas and Polars."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from costcut.base.errors import InputError, quote_text
from costcut.io.arrow_arrays import ArrowArray, ChunkedArray, from_numpy, to_numpy
from costcut.io.column_metadata import AnnotatedColumn, ColumnMetadata
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
from costcut.stats.arrays import convert_to_float64

_LARGE_TABLE_ROW_COUNT = 200_000

type NamedColumns = list[tuple[str, Any]]
"""(name, values) pairs. Unlike the keys of a dictionary, the names may repeat."""


@dataclass(frozen=True)
class InMemorySource:
    """A data source for columns that were passed through the Python API."""

    columns: list[tuple[str, object]]
    source_name: str
    """The name of the table in error messages."""
    name: str = "given in Python"
    """The name of the table in the stored result."""
    sha256: str = ""

    def read_table(self, options: ReadOptions) -> Table:
        """Convert the columns that `options` select."""
        return build_table_from_columns(self.columns, self.source_name, options)


def extract_named_columns(frame: Any) -> NamedColumns | None:
    """Return the columns of a mapping, data frame or Arrow table, or None for any other object."""
    if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):  # A Polars LazyFrame.
        frame = frame.collect()
    if isinstance(frame, Mapping) or (hasattr(frame, "columns") and hasattr(frame, "items")):
        return [(str(name), column) for name, column in frame.items()]
    if hasattr(frame, "column_names"):
        return list(zip(frame.column_names, frame.columns, strict=True))
    if hasattr(frame, "columns"):
        return [(name, frame[name]) for name in frame.columns]
    return None


def build_table_from_columns(
    columns: NamedColumns, source_name: str, options: ReadOptions
) -> Table:
    """Build a table from the `columns` that `options` select, and check that their rows align."""
    names = [name for name, _ in columns]
    requested = replace(options, extra_column_limit=0).select_column_indices(names, source_name)
    arrays = {index: to_arrow_column(*columns[index]) for index in requested}
    _check_equal_lengths(arrays, names)
    _check_equal_indexes(columns[index] for index in requested)

    row_count = max(map(len, arrays.values()), default=0)
    options = options.limit_extra_columns(is_large=row_count > _LARGE_TABLE_ROW_COUNT)
    for index in options.select_column_indices(names, source_name):
        if index in arrays:
            continue
        # An extra column may contain anything, and is skipped if it is unusable.
        with suppress(ValueError, TypeError, pa.ArrowException):
            extra_array = to_arrow_column(*columns[index])
            if len(extra_array) == row_count:
                arrays[index] = extra_array

    column_metadata = {}
    for index in arrays:
        _, values = columns[index]
        if metadata := _extract_metadata(values):
            column_metadata[index] = metadata
    return Table(
        source_name,
        names,
        dict(sorted(arrays.items())),
        decimal_separator=options.decimal,
        column_metadata=column_metadata,
    )


def _check_equal_lengths(arrays: dict[int, ChunkedArray], names: list[str]) -> None:
    if len(set(map(len, arrays.values()))) > 1:
        lengths = ", ".join(
            f"{quote_text(names[index])} {len(array):,}" for index, array in arrays.items()
        )
        raise InputError(f"The columns differ in length ({lengths}). Pass one value per row.")


def _check_equal_indexes(columns: Iterable[tuple[str, Any]]) -> None:
    """Raise if the pandas Series among `columns` have different indexes."""
    series = [(name, values) for name, values in columns if hasattr(values, "iloc")]
    if not series:
        return
    first_name, first_values = series[0]
    for name, values in series[1:]:
        if not values.index.equals(first_values.index):
            raise InputError(
                f"The Series {quote_text(first_name)} and {quote_text(name)} have different "
                "indexes, so their rows may not correspond. Align them with b.reindex(a.index), "
                "or pass .to_numpy() to pair them by position."
            )


def _extract_metadata(values: object) -> ColumnMetadata | None:
    """Return the metadata of an annotated column or a pandas categorical, or else None."""
    if isinstance(values, AnnotatedColumn):
        return values.metadata
    dtype: Any = getattr(values, "dtype", None)
    categories = getattr(dtype, "categories", None)
    if categories is None or not hasattr(dtype, "ordered"):
        return None
    levels = [level if isinstance(level, str | Real) else str(level) for level in categories]
    return ColumnMetadata.from_levels(levels, is_ordered=bool(dtype.ordered))


def convert_float32_to_float64(column: ChunkedArray) -> ChunkedArray:
    """Widen a float32 `column` so that a value such as 0.02 does not fall below 0.02."""
    if column.type != pa.float32():
        return column
    is_valid = to_numpy(column.is_valid(), False)
    values = convert_to_float64(to_numpy(column, np.nan))
    return pa.chunked_array([from_numpy(values, is_valid)])


def concatenate_columns(columns: list[ChunkedArray]) -> ChunkedArray:
    """Concatenate `columns`, as strings if they have no common type."""
    data_types = {column.type for column in columns} - {pa.null()}
    if pa.float32() in data_types and len(data_types) > 1:
        columns = [convert_float32_to_float64(column) for column in columns]
    columns = columns or [pa.chunked_array([pa.nulls(0)])]
    # Arrow promotes types only when it concatenates tables.
    tables = [pa.Table.from_arrays([column], ["values"]) for column in columns]
    try:
        return pa.concat_tables(tables, promote_options="permissive")["values"]
    except pa.ArrowInvalid, pa.ArrowTypeError:
        chunks = [chunk for column in columns for chunk in column.cast(pa.string()).chunks]
        return pa.chunked_array(chunks)


def to_arrow_column(name: str, values: object) -> ChunkedArray:
    """Convert the `values` of column `name` to a chunked Arrow array."""
    if isinstance(values, AnnotatedColumn):
        values = values.values
    if hasattr(values, "to_arrow"):
        values = values.to_arrow()
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = _convert_array_like(_flatten_column_vector(name, values))
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def _flatten_column_vector(name: str, values: Any) -> Any:
    """Return `values` of shape (n,) or (n, 1) with shape (n,), and raise for any other shape."""
    # np.shape would convert a whole list to an array, so inspect only its first element.
    if isinstance(values, list):
        is_nested = bool(values) and isinstance(values[0], list | tuple | np.ndarray)
        if not is_nested:
            return values
    shape = np.shape(values)
    if len(shape) == 1:
        return values
    if shape[1:] == (1,):
        return np.asarray(values)[:, 0]
    if shape[1:] == (2,):
        hint = "For the output of predict_proba, pass [:, 1]."
    else:
        hint = "Pass a one-dimensional array."
    raise InputError(f"{quote_text(name)} must have one value per row; got shape {shape}. {hint}")


def _convert_array_like(values: Any) -> ArrowArray | ChunkedArray:
    """Convert one-dimensional `values` to Arrow, as strings if their types are mixed."""
    dtype = getattr(values, "dtype", None)
    categories = getattr(dtype, "categories", None)
    value_dtype = getattr(categories, "dtype", dtype)
    if str(value_dtype).startswith(("interval", "period")):
        # NaN and NaT differ from themselves.
        values = [str(value) if value == value else None for value in values]
    if type(values) is np.ndarray and values.dtype.kind in "biuf" and values.dtype.isnative:
        return from_numpy(values)
    try:
        array: ArrowArray = pa.array(values, from_pandas=True)
    except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError:  # Such as numbers mixed with "NA".
        return pa.array([None if value is None else str(value) for value in values])
    return array
