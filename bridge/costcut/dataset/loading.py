"""The read and validate stages: one table, joined to its outcomes, filtered and expanded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from costcut.base.errors import InputError, format_list, format_suggestion, quote_text
from costcut.base.interface import format_option
from costcut.base.limits import check_limit
from costcut.config.input_settings import InputSettings
from costcut.dataset.column_selection import (
    build_read_options,
    list_optional_cost_columns,
    list_outcome_names,
)
from costcut.dataset.dataset_settings import DatasetSettings, drop_none
from costcut.io.categorical import match_conditions, read_categorical
from costcut.io.column_names import normalize_name
from costcut.io.label_normalization import get_label_normalizer
from costcut.io.numeric_columns import read_frequencies
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
from costcut.schema.notes import Note
from costcut.stats.arrays import BoolArray, count_rows
from costcut.validation import registry
from costcut.validation.detector import run_detectors
from costcut.validation.row_removal import drop_totals_rows
lazy from costcut.io.join import JoinResult, join_outcomes
lazy from costcut.io.sheets import SheetError

type TableLoader = Callable[[ReadOptions], Table]

_MAX_LISTED_COLUMN_COUNT = 25
_MAX_SUGGESTION_CANDIDATE_COUNT = 1000


@dataclass(frozen=True)
class TableLoaders:
    """The functions that read the tables of one analysis."""

    data: TableLoader
    train: TableLoader | None = None
    outcomes: TableLoader | None = None


@dataclass(frozen=True)
class LoadedTable:
    """A validated table of the rows to analyse."""

    table: Table
    outcome_column: str
    """The outcome's name in this table."""
    notes: list[Note]
    filtered_row_count: int = 0


class _PredictionTable(NamedTuple):
    """The table of predictions, before any join."""

    table: Table
    is_sheet_for_outcomes: bool
    """Whether the `sheet` option did not fit it, and so must refer to the outcomes table."""


class _FilteredTable(NamedTuple):
    """The rows that meet the `where` conditions."""

    table: Table
    is_kept: BoolArray | None
    """For each row of the original table. None without conditions."""
    filtered_row_count: int


def load_table(
    loaders: TableLoaders,
    settings: DatasetSettings,
    r_model_columns: Sequence[str],
    deployed_columns: Sequence[str],
) -> LoadedTable:
    """Load the evaluation rows. The last two arguments are as in `build_read_options`."""
    outcome_names = list_outcome_names(settings.input)
    options = build_read_options(
        settings,
        outcome_names if loaders.outcomes is None else (),
        r_model_columns=r_model_columns,
        deployed_columns=deployed_columns,
    )
    table, is_sheet_for_outcomes = _read_predictions(loaders, options)
    table = drop_totals_rows(table, options.roles)
    run_detectors(registry.HEADER, table)
    join = None
    if loaders.outcomes is not None:
        join = _join_outcome_table(table, loaders.outcomes, settings, is_sheet_for_outcomes)
        table = join.table
    outcome_column = _find_outcome_column(table, outcome_names, settings.input)
    table, is_kept, filtered_row_count = _filter_rows(table, settings.design.where, settings.input)
    run_detectors(registry.GROUPED_TABLE, table, settings.design.by)
    run_detectors(registry.OUTCOME_COLUMN, table, outcome_column)
    notes = _list_join_notes(join, is_kept) + _list_removal_notes(table)
    table = _expand_frequencies(table, settings.design.count)
    return LoadedTable(table, outcome_column, notes, filtered_row_count)


def load_training_table(loader: TableLoader, settings: DatasetSettings) -> LoadedTable:
    """Load the training rows. The `where` and `count` options apply as far as they fit them."""
    design = settings.design
    outcome_names = list_outcome_names(settings.input)[::-1]
    read_settings = replace(
        settings,
        design=replace(design, coords=()),
        monitoring=replace(settings.monitoring, date=None),
    )
    options = replace(build_read_options(read_settings, outcome_names), sheet=None)
    table = drop_totals_rows(loader(options), options.roles)
    normalize_label = get_label_normalizer(settings.input.match_case)
    conditions = [
        (name, value)
        for name, value in design.where
        if table.has_column(name)
        and np.any(match_conditions(table, [(name, value)], normalize_label))
    ]
    table = _filter_rows(table, conditions, settings.input).table
    if design.count and table.has_column(design.count):
        table = _expand_frequencies(table, design.count)
    return LoadedTable(table, _find_outcome_column(table, outcome_names, settings.input), [])


def _read_predictions(loaders: TableLoaders, options: ReadOptions) -> _PredictionTable:
    try:
        return _PredictionTable(loaders.data(options), is_sheet_for_outcomes=False)
    except SheetError:
        if loaders.outcomes is None or options.sheet is None:
            raise
    return _PredictionTable(loaders.data(replace(options, sheet=None)), is_sheet_for_outcomes=True)


def _find_outcome_column(
    table: Table, outcome_names: Sequence[str], input_settings: InputSettings
) -> str:
    """Return the first of `outcome_names` that `table` has."""
    name = next(filter(table.has_column, outcome_names), outcome_names[0])
    if input_settings.train and len(outcome_names) == 1 and not table.has_column(name):
        raise InputError(
            f"{table.source_name} has no column {quote_text(name)}. If the outcome has another "
            f"name in one of the files, give that as {format_option('outcome')}. Its columns are "
            f"{format_list(table.column_names, _MAX_LISTED_COLUMN_COUNT)}."
        )
    table.get_column_index(name)  # Raises if the column is missing or ambiguous.
    return name


def _join_outcome_table(
    predictions: Table, loader: TableLoader, settings: DatasetSettings, is_sheet_for_outcomes: bool
) -> JoinResult:
    """Join the outcome, and every other column of the analysis that `predictions` lacks."""
    outcome_names = list_outcome_names(settings.input)
    prediction_options = build_read_options(settings)
    needed_columns = (
        *prediction_options.required_columns,
        *list_optional_cost_columns(settings.cost),
    )
    missing_columns = [name for name in needed_columns if not predictions.has_column(name)]
    outcome_id_columns = tuple(name for _, name in settings.input.id)
    key_candidates = _list_key_candidates(predictions, prediction_options, settings)
    options = ReadOptions(
        outcome_names,
        untyped_columns=outcome_id_columns,
        optional_columns=(*missing_columns, *key_candidates),
        **settings.input.file_options,
    )
    outcomes = _read_outcomes(loader, options, is_sheet_for_outcomes)
    outcomes = drop_totals_rows(outcomes, options.roles)
    conditions = [
        (name, value)
        for name, value in settings.design.where
        if name in missing_columns and outcomes.has_column(name)
    ]
    outcomes = _filter_rows(outcomes, conditions, settings.input).table

    outcome_column = _find_outcome_column(outcomes, outcome_names, settings.input)
    available_columns = filter(outcomes.has_column, missing_columns)
    joined_columns = list(dict.fromkeys([outcome_column, *available_columns]))
    used_names = {
        *map(normalize_name, [*joined_columns, *outcome_id_columns, *settings.id_columns])
    }
    shared_columns = [
        name
        for name in filter(None, key_candidates)
        if predictions.has_column(name)
        and outcomes.has_column(name)
        and normalize_name(name) not in used_names
    ]
    key_pairs = list(settings.input.id)
    return join_outcomes(predictions, outcomes, key_pairs, joined_columns, shared_columns)


def _list_key_candidates(
    predictions: Table, options: ReadOptions, settings: DatasetSettings
) -> list[str]:
    """Return the columns that may belong in the join key, although `id` omits them."""
    design = settings.design
    if design.cluster:
        return []
    names = [predictions.column_names[index] for index in predictions.columns]
    extra_names = [name for name in names if not options.requires_column(name)]
    return [*drop_none(design.by), *dict(design.where), *extra_names]


def _read_outcomes(loader: TableLoader, options: ReadOptions, is_sheet_for_outcomes: bool) -> Table:
    """Read the outcomes table, with the `sheet` option only if one of the tables requires that."""
    try:
        return loader(options if is_sheet_for_outcomes else replace(options, sheet=None))
    except SheetError:
        return loader(options)


def _filter_rows(
    table: Table, conditions: Sequence[tuple[str, str]], input_settings: InputSettings
) -> _FilteredTable:
    """Keep the rows that meet all `conditions`, each of which is a column name and a label."""
    normalize_label = get_label_normalizer(input_settings.match_case)
    for name, value in conditions:
        column = read_categorical(table, name, normalize_label, [value])
        if column.find_code(value) is None:
            raise build_unknown_label_error(table.source_name, name, value, column.levels)
    is_kept = match_conditions(table, conditions, normalize_label)
    if is_kept is None:
        return _FilteredTable(table, None, 0)
    if not is_kept.any():
        raise InputError(
            f"No row of {table.source_name} meets every condition of "
            f"{format_option('where', dict(conditions))}. Remove one."
        )
    filtered_row_count = count_rows(~is_kept, table.frequencies)
    return _FilteredTable(table.take_rows(np.flatnonzero(is_kept)), is_kept, filtered_row_count)


def build_unknown_label_error(
    source_name: str, column_name: str, value: str, labels: list[str]
) -> InputError:
    """Return the error for a `where` condition whose `value` is not among the column's `labels`."""
    suggestion = format_suggestion(value, labels[:_MAX_SUGGESTION_CANDIDATE_COUNT])
    return InputError(
        f"No row of {source_name} has {quote_text(value)} in column {quote_text(column_name)}."
        f"{suggestion} It holds {format_list(labels)}."
    )


def _list_join_notes(join: JoinResult | None, is_kept: BoolArray | None) -> list[Note]:
    if join is None:
        return []
    is_matched = join.is_matched if is_kept is None else join.is_matched[is_kept]
    prediction_count = int(np.count_nonzero(~is_matched))
    outcome_count = join.unmatched_outcome_count
    if not (prediction_count or outcome_count):
        return []
    return [Note.from_code("unmatched", predictions=prediction_count, outcomes=outcome_count)]


def _list_removal_notes(table: Table) -> list[Note]:
    counts = {"totals_rows": table.totals_row_count, "re_exported": table.duplicate_row_count}
    return [Note.from_code(code, rows=count) for code, count in counts.items() if count]


def _expand_frequencies(table: Table, frequency_column: str | None) -> Table:
    """Repeat each row by its frequency, so that every result equals that of the single rows."""
    if frequency_column is None:
        return table
    frequencies = read_frequencies(table, frequency_column)
    description = f"Expanded by {format_option('count', frequency_column)}, {table.source_name}"
    check_limit("rows", int(frequencies.sum()), description, "Count a random sample of the rows.")
    row_indices = np.repeat(np.arange(len(table), dtype=np.int32), frequencies)
    return table.encode_text_columns().take_rows(row_indices)
