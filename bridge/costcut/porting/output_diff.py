"""Align the outputs of R and Python, whatever their containers, and list the discrepancies."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from costcut.base.errors import format_list, pluralize
from costcut.porting.vector_diff import (
    AlignedVectors,
    ComparisonOptions,
    Discrepancy,
    compare_vectors,
)
from costcut.rbridge.r_values import RList, RValue, RVector, iter_vectors
from costcut.stats.arrays import IntArray

type Alignment = Iterator[AlignedVectors | Discrepancy]

_MAX_LISTED_ROW_NAMES = 6
_SORT_KEY_DECIMALS = 9


def find_discrepancies(
    r_value: RValue, python_value: RValue, options: ComparisonOptions
) -> list[Discrepancy]:
    """Return every discrepancy between two outputs."""
    return list(_iter_discrepancies(align_outputs(r_value, python_value, options), options))


def _iter_discrepancies(alignment: Alignment, options: ComparisonOptions) -> Iterator[Discrepancy]:
    for item in alignment:
        if isinstance(item, Discrepancy):
            yield item
        elif discrepancy := compare_vectors(item, options):
            yield discrepancy


def canonicalize_name(name: str) -> str:
    """Map equivalent names to one: a.b is a_b, and each library names the intercept differently."""
    identifier = re.sub(r"\W", "_", name)
    return "_Intercept_" if identifier.lower() in ("const", "intercept") else identifier


def align_outputs(
    r_value: RValue, python_value: RValue, options: ComparisonOptions, path: str = "result"
) -> Alignment:
    """Yield the pairs of corresponding vectors, and a discrepancy where the structures differ."""
    if r_value.kind == "null" and not _has_values(python_value):
        return
    r_value, python_value = _convert_to_common_shape(r_value, python_value)
    if isinstance(r_value, RList) and isinstance(python_value, RList):
        python_value = _drop_extra_index_columns(python_value, r_value)

    order = _match_names(r_value.names, python_value.names)
    if order is None:
        if _has_unique_labels(r_value.names) and _has_unique_labels(python_value.names):
            message = (
                f"{path} has the names {format_list(r_value.names or ())} in R and "
                f"{format_list(python_value.names or ())} in Python"
            )
            yield Discrepancy("names", message, r_value, python_value)
            return
    elif isinstance(python_value, RList):
        items = [python_value.items[index] for index in order]
        python_value = replace(python_value, items=items, names=r_value.names)
    elif options.is_order_significant and order != sorted(order):
        message = f"{path} has the same names in another order"
        yield Discrepancy("order", message, r_value, python_value)
        return
    else:
        python_value = python_value.take_rows(order)

    if isinstance(r_value, RVector) and isinstance(python_value, RVector):
        yield _align_vectors(r_value, python_value, path)
    elif isinstance(r_value, RList) and isinstance(python_value, RList):
        yield from _align_lists(r_value, python_value, options, path)


def _has_values(value: RValue) -> bool:
    return any(len(vector.non_missing_values) for vector in iter_vectors(value))


def _align_vectors(
    r_vector: RVector, python_vector: RVector, path: str
) -> AlignedVectors | Discrepancy:
    if len(r_vector) == len(python_vector):
        return AlignedVectors(path, r_vector, python_vector)
    message = f"{path} has length {len(r_vector):,} in R and {len(python_vector):,} in Python"
    return Discrepancy("size", message, r_vector, python_vector)


def _align_lists(
    r_list: RList, python_list: RList, options: ComparisonOptions, path: str
) -> Alignment:
    """Align two lists or tables whose items are already in the same order."""
    if len(r_list.items) != len(python_list.items):
        message = (
            f"{path} has {pluralize(len(r_list.items), 'part')} in R and "
            f"{len(python_list.items):,} in Python"
        )
        yield Discrepancy("size", message, r_list, python_list)
    elif r_list.kind == "list":
        yield from _align_items(r_list, python_list, options, path)
    else:
        yield from _align_tables(r_list, python_list, options, path)


def _align_items(
    r_list: RList, python_list: RList, options: ComparisonOptions, path: str
) -> Alignment:
    """Align the items or columns by position."""
    item_pairs = zip(r_list.items, python_list.items, strict=True)
    for index, (r_item, python_item) in enumerate(item_pairs):
        if r_list.names and r_list.names[index]:
            subscript = f"${r_list.names[index]}"
        elif r_list.kind == "matrix":
            subscript = f"[, {index + 1}]"
        else:
            subscript = f"[[{index + 1}]]"
        yield from align_outputs(r_item, python_item, options, path + subscript)


def _align_tables(
    r_table: RList, python_table: RList, options: ComparisonOptions, path: str
) -> Alignment:
    """Match the rows of two tables by row name, else by key, else by position."""
    row_count = len(r_table)
    python_row_counts = {len(column) for column in python_table.items if column.kind != "null"}
    if python_row_counts - {row_count}:
        message = (
            f"{path} has {pluralize(row_count, 'row')} in R and "
            f"{max(python_row_counts):,} in Python"
        )
        yield Discrepancy("size", message, r_table, python_table)
        return
    python_table = replace(python_table, kind=r_table.kind)
    key_names = {canonicalize_name(name) for name in options.key}
    key_indices = [
        index
        for index, name in enumerate(r_table.names or ())
        if canonicalize_name(name) in key_names
    ]

    if _has_unique_labels(r_table.row_names) and _has_unique_labels(python_table.row_names):
        order = _match_names(r_table.row_names, python_table.row_names)
        requires_same_order = options.is_order_significant and not key_indices
        if order is None or (requires_same_order and order != sorted(order)):
            r_rows = format_list(r_table.row_names or (), _MAX_LISTED_ROW_NAMES)
            python_rows = format_list(python_table.row_names or (), _MAX_LISTED_ROW_NAMES)
            message = f"{path} has the rows {r_rows} in R and {python_rows} in Python"
            yield Discrepancy("names" if order is None else "order", message, r_table, python_table)
        else:
            yield from _align_items(r_table, python_table.take_rows(order), options, path)
        return

    if key_indices and len(key_indices) == len(options.key):
        r_table = _sort_rows(r_table, key_indices)
        python_table = _sort_rows(python_table, key_indices)
    yield from _align_rows_by_position(r_table, python_table, options, path)


def _align_rows_by_position(
    r_table: RList, python_table: RList, options: ComparisonOptions, path: str
) -> Alignment:
    """Align two tables, reporting a permutation of the rows as a single discrepancy."""

    def is_equal(left: RList, right: RList) -> bool:
        return not any(_iter_discrepancies(_align_items(left, right, options, path), options))

    if r_table.kind == "frame" and not is_equal(r_table, python_table):
        sorted_r_table = _sort_rows(r_table)
        if is_equal(sorted_r_table, _sort_rows(python_table)):
            has_factor = any(column.kind == "factor" for column in r_table.items)
            allows_code_point_order = options.has_dplyr_groups and not has_factor
            if not (allows_code_point_order and is_equal(sorted_r_table, python_table)):
                message = f"{path} has the same rows in another order"
                yield Discrepancy("order", message, r_table, python_table)
            return
    yield from _align_items(r_table, python_table, options, path)


def _sort_rows(table: RList, key_indices: Sequence[int] = ()) -> RList:
    """Sort by the key columns and then by all columns: by code point, missing values last."""
    columns = [table.items[index] for index in key_indices] + table.items
    ranks = [_rank_values(column) for column in columns if isinstance(column, RVector)]
    if not ranks or not len(table):
        return table
    return table.take_rows(np.lexsort(ranks[::-1]))


def _rank_values(column: RVector) -> IntArray:
    values = column.values
    if column.kind == "factor":
        with suppress(ValueError):
            values = np.array(values, np.float64)
    elif column.kind == "double":
        # Drop the last digits, so that rounding noise does not determine the order.
        mantissas, exponents = np.frexp(values)
        values = np.ldexp(np.round(mantissas, _SORT_KEY_DECIMALS), exponents)
    codes: IntArray = pd.factorize(values, sort=True)[0]
    return np.where(codes < 0, len(codes), codes)


def _has_unique_labels(names: list[str] | None) -> bool:
    if not names:
        return False
    return all(names) and len(set(names)) == len(names)


def _match_names(r_names: list[str] | None, python_names: list[str] | None) -> list[int] | None:
    """Return the index of each R name among the Python names, or None if the sets differ."""
    if not r_names or not python_names or len(r_names) != len(python_names):
        return None
    for normalize in (str, canonicalize_name):
        index_by_name = {normalize(name): index for index, name in enumerate(python_names)}
        is_unique = len(index_by_name) == len(r_names)
        if is_unique and set(index_by_name) == set(map(normalize, r_names)):
            return [index_by_name[normalize(name)] for name in r_names]
    return None


def _drop_extra_index_columns(python_table: RList, r_table: RList) -> RList:
    """Keep a level of a pandas index as a column only if R has a column of that name."""
    index_column_count = python_table.index_column_count
    if not index_column_count or not python_table.names:
        return python_table
    r_names = {canonicalize_name(name) for name in r_table.names or ()}
    kept_indices = [
        index
        for index, name in enumerate(python_table.names)
        if index >= index_column_count or canonicalize_name(name) in r_names
    ]
    keeps_index_column = any(index < index_column_count for index in kept_indices)
    return RList(
        python_table.kind,
        [python_table.items[index] for index in kept_indices],
        [python_table.names[index] for index in kept_indices],
        None if keeps_index_column else python_table.row_names,
    )


def _convert_to_common_shape(r_value: RValue, python_value: RValue) -> tuple[RValue, RValue]:
    """Return two vectors or two lists, since each language has its idiomatic containers."""
    if isinstance(r_value, RVector):
        if isinstance(python_value, RVector):
            return r_value, python_value
        if (python_column := _get_single_column(python_value)) is not None:
            return r_value, python_column
        return _to_item_list(r_value), _to_item_list(python_value)

    if isinstance(python_value, RVector):
        is_key_value_frame = r_value.kind == "frame" and len(r_value.items) == 2
        has_same_length = len(r_value) == len(python_value)
        if is_key_value_frame and has_same_length and python_value.names is not None:
            keys = RVector.from_values("text", python_value.names)
            return r_value, RList("frame", [keys, replace(python_value, names=None)])
        if (r_column := _get_single_column(r_value)) is not None:
            return r_column, python_value
        return _to_item_list(r_value), _to_item_list(python_value)

    if r_value.kind != "list" and python_value.kind == "list" and python_value.names is None:
        is_record_list = all(item.names for item in python_value.items)
        if r_value.kind == "matrix" or is_record_list:
            return _to_row_list(r_value), python_value
    if r_value.kind == "list" and python_value.kind == "matrix":
        return r_value, _to_row_list(python_value)
    return r_value, python_value


def _get_single_column(value: RList) -> RVector | None:
    """Return the only column of a table, named by its rows, or None for any other value."""
    columns = value.items[value.index_column_count :]
    if value.kind != "list" and len(columns) == 1 and isinstance(columns[0], RVector):
        return replace(columns[0], names=value.row_names)
    return None


def _to_item_list(value: RValue) -> RList:
    """Return the elements of a vector, or the columns of a table, as a list."""
    if isinstance(value, RList):
        return replace(value, kind="list")
    unnamed = replace(value, names=None)
    return RList("list", [unnamed.take_rows([index]) for index in range(len(value))], value.names)


def _to_row_list(table: RList) -> RList:
    rows = (table.take_rows([index]) for index in range(len(table)))
    return RList("list", [replace(row, kind="list", row_names=None) for row in rows])
