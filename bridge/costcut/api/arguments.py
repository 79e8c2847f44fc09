"""Conversion of a call's arrays, data frames and paths to a data source and settings."""

from collections.abc import Container
from os import PathLike, fspath
from typing import Any

import numpy as np

from costcut.api.array_errors import restore_arrays_in_errors
from costcut.base.errors import InputError, format_list, quote_path
from costcut.config.conflicts import check_analysis_options
from costcut.config.settings import Settings
from costcut.evaluation.prepared_data import PreparedData
from costcut.inference.deployed_result import merge_deployed_options
from costcut.io.in_memory import InMemorySource, NamedColumns, extract_named_columns
from costcut.pipeline.preparation import prepare_data

ARRAY_VALUED_OPTIONS = (
    "outcome",
    "time",
    "date",
    "baseline",
    "by",
    "weight",
    "cluster",
    "count",
    "cost_fp",
    "cost_fn",
    "action_cost",
)
"""The options that take one column, either by name or as its values."""

COST_OPTIONS = ("cost_fp", "cost_fn", "action_cost")
"""Those of `ARRAY_VALUED_OPTIONS` that also take a number."""

# The values of these are usually derived from another column. The Series `amount * 0.5` is still
# named "amount", and `apply` must not read that column in its stead.
_DERIVED_COLUMN_OPTIONS = (*COST_OPTIONS, "baseline")
_DEFAULT_MODEL_NAMES = frozendict(prob="model", score="score")
# What the stored settings show, instead of a path, for a table that was passed in memory.
_IN_MEMORY_TABLE_NAMES = frozendict(train="separate training data", outcomes="a separate table")
# The name under which pandas writes an unnamed index to Parquet.
_UNNAMED_INDEX_COLUMN = "__index_level_0__"


def is_path(value: object) -> bool:
    """Return whether `value` is a location rather than in-memory data."""
    return isinstance(value, str | PathLike)


def prepare_call_data(
    data: Any, options: dict[str, Any], *, requires_costs: bool = True
) -> PreparedData:
    """Validate and prepare the data of an API call. `options` is modified in place."""
    passed_options = dict(options)
    columns = _collect_columns(data, options)
    in_memory_tables = {
        name: InMemorySource(_extract_frame_columns(options[name], name), f"`{name}`")
        for name in _IN_MEMORY_TABLE_NAMES
        if _is_array_like(options.get(name))
    }
    table_names = {name: _IN_MEMORY_TABLE_NAMES[name] for name in in_memory_tables}
    converted_options = options | table_names
    with restore_arrays_in_errors(passed_options, converted_options):
        settings = Settings.from_options(merge_deployed_options(converted_options))
        check_analysis_options(settings, requires_costs=requires_costs)
        source = _build_source(data, columns)
        return prepare_data(source, settings, source_overrides=in_memory_tables)


def get_named_index_levels(frame: object, column_names: Container[str]) -> NamedColumns:
    """Return the named levels of a pandas index as columns, except those in `column_names`."""
    index = getattr(frame, "index", None)
    if index is None:
        return []
    return [
        (str(name), index.get_level_values(name))
        for name in getattr(index, "names", ())
        if name and str(name) not in column_names
    ]


def move_arrays_to_columns(
    options: dict[str, object], columns: NamedColumns, *, accepts_column_names: bool
) -> None:
    """Append each array in `options` to `columns`, and replace it with its column name.

    With `accepts_column_names`, a list can also hold the names of existing columns.
    """
    for option_name, default_name in _DEFAULT_MODEL_NAMES.items():
        values = options.get(option_name)
        if _is_array_like(values) and not (accepts_column_names and _is_string_list(values)):
            series_name = _get_series_name(values)
            models = extract_named_columns(values) or [(series_name or default_name, values)]
            options[option_name] = [_append_column(columns, *model) for model in models]

    subgroups = options.get("subgroup")
    is_name_list = accepts_column_names and isinstance(subgroups, list | tuple)
    if _is_array_like(subgroups) and not is_name_list:
        name = _choose_column_name("subgroup", subgroups)
        subgroup_columns = extract_named_columns(subgroups) or [(name, subgroups)]
        options["subgroup"] = [_append_column(columns, *column) for column in subgroup_columns]

    for option_name in ARRAY_VALUED_OPTIONS:
        values = options.get(option_name)
        if _is_array_like(values):
            name = _choose_column_name(option_name, values)
            options[option_name] = _append_column(columns, name, values)


def _build_source(data: Any, columns: NamedColumns) -> str | InMemorySource:
    """Return the path `data`, or else a source of the in-memory `columns`."""
    if data is None and not columns:
        raise InputError(
            "`data` is required if columns are given by name; got data=None. Pass a data frame "
            "or a path as `data`, or pass the columns as arrays."
        )
    if not is_path(data):
        return InMemorySource(columns, "`data`")
    if columns:
        raise InputError(
            f"`data` is the file {quote_path(data)}, so columns must be given by name; got arrays "
            f"for {format_list(name for name, _ in columns)}. Pass the names of the file's "
            "columns, or pass a data frame as `data`."
        )
    return str(fspath(data))


def _collect_columns(data: Any, options: dict[str, Any]) -> NamedColumns:
    """Return the in-memory columns of `data` and of `options`, which is left with their names."""
    columns = [] if data is None or is_path(data) else _extract_frame_columns(data, "data")
    index = getattr(options.get("outcome") if data is None else data, "index", None)
    move_arrays_to_columns(options, columns, accepts_column_names=data is not None)
    # Concatenated resamples keep each subject's index label, which reveals the repeated rows.
    if getattr(index, "has_duplicates", False) and not any(getattr(index, "names", ())):
        columns.append((_UNNAMED_INDEX_COLUMN, np.asarray(index)))
    return columns


def _extract_frame_columns(frame: object, parameter_name: str) -> NamedColumns:
    """Return the named index levels and the columns of `frame`."""
    columns = extract_named_columns(frame)
    if columns is None:
        raise InputError(
            f"`{parameter_name}` must be a data frame or a path; got {type(frame).__name__}. "
            "Convert it to a data frame, or to a mapping of names to columns."
        )
    return [*get_named_index_levels(frame, dict(columns)), *columns]


def _is_array_like(value: object) -> bool:
    """Return whether `value` is a collection, and neither a string nor a 0-d array."""
    return (
        hasattr(value, "__len__") and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    )


def _is_string_list(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)


def _get_series_name(values: object) -> str:
    """Return the name of a Series, or "" if `values` has no name that is a string."""
    name = getattr(values, "name", None)
    return name if isinstance(name, str) else ""


def _choose_column_name(option_name: str, values: object) -> str:
    """Return the Series' name if it has only letters and underscores, and else `option_name`."""
    if option_name in _DERIVED_COLUMN_OPTIONS:
        return option_name
    series_name = _get_series_name(values)
    return series_name if series_name.replace("_", "").isalpha() else option_name


def _append_column(columns: NamedColumns, name: str, values: object) -> str:
    """Append `values` to `columns`, and return `name` with underscores added to make it unique."""
    existing_names = {existing_name.casefold() for existing_name, _ in columns}
    while name.casefold() in existing_names:
        name += "_"
    columns.append((name, values))
    return name
