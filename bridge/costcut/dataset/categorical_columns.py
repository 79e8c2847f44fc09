"""The categorical columns of a dataset: groups, subgroups and the baseline's decisions."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from costcut.base.errors import InputError, format_list, format_suggestion, quote_text
from costcut.base.interface import format_option
from costcut.base.limits import check_limit
from costcut.io.categorical import (
    CategoricalColumn,
    OutcomeColumn,
    encode_distinct_values,
    read_categorical,
)
from costcut.io.label_normalization import (
    get_label_normalizer,
    normalize_boolean_label,
    parse_boolean_label,
)
from costcut.io.number_parsing import read_numbers
from costcut.io.table import Table
from costcut.schema.notes import Note
from costcut.stats.arrays import FloatArray, IntArray
from costcut.validation import registry
from costcut.validation.baseline_policy import BaselineColumn
from costcut.validation.detector import run_detectors

_MISSING_LEVEL_LABEL = "not recorded"
_MAX_BASELINE_LABEL_COUNT = 12
_LABEL_SEPARATOR = "|"


class SubgroupColumn(NamedTuple):
    """A column by which one rule's results are broken down."""

    column: str
    codes: IntArray
    labels: list[str]
    """The last one is that of the rows with a missing value."""


class BaselineDecisions(NamedTuple):
    """The decisions in a baseline column."""

    decisions: FloatArray | None
    """As from `read_baseline_decisions`. None without such a column."""
    labels: list[str]
    """All its labels, if the user named those that mean acting."""
    notes: list[Note]


def build_empty_column_error(name: str) -> InputError:
    """Return the error for a column that has no values."""
    return InputError(
        f"Column {quote_text(name)} is empty. Fill it in, or remove it from the options."
    )


def read_group_column(table: Table, name: str, *, match_case: bool) -> CategoricalColumn:
    """Read the column that the `by` option names."""
    hint = f"Group by a column with fewer values; for identifiers, use {format_option('cluster')}."
    check_limit("groups", _count_distinct_values(table, name), f"Column {quote_text(name)}", hint)
    groups = read_categorical(table, name, get_label_normalizer(match_case))
    if not groups.levels:
        raise InputError(
            f"Column {quote_text(name)} is empty. Fill it in, or omit {format_option('by')}."
        )
    return groups


def read_subgroup_column(
    table: Table, name: str, edges: tuple[float, ...], *, match_case: bool
) -> SubgroupColumn:
    """Read a column's labels, or bin its numbers at `edges`.

    Missing values form a level too, since the rule applies to those rows as to any others.
    """
    codes: IntArray
    if edges:
        values = read_numbers(table, name).values
        bin_indices = np.searchsorted(np.array(edges, values.dtype), values, side="right")
        codes = np.where(np.isnan(values), -1, bin_indices)
        labels = _format_bin_labels(edges)
    else:
        example = format_option("subgroup", f"{name}:50,65")
        hint = f"For numbers, give the edges of bands: {example}."
        level_count = _count_distinct_values(table, name)
        check_limit("subgroups", level_count, f"Column {quote_text(name)}", hint)
        column = read_categorical(table, name, get_label_normalizer(match_case))
        codes = column.codes
        labels = column.levels
    is_missing = codes < 0
    if is_missing.all():
        raise build_empty_column_error(name)
    codes = np.where(is_missing, len(labels), codes)
    return SubgroupColumn(name, codes, [*labels, _MISSING_LEVEL_LABEL])


def _format_bin_labels(edges: tuple[float, ...]) -> list[str]:
    bounds = [f"{edge:.10g}" for edge in edges]
    inner_labels = [f"{low} to under {high}" for low, high in pairwise(bounds)]
    return [f"under {bounds[0]}", *inner_labels, f"{bounds[-1]} and over"]


def _count_distinct_values(table: Table, name: str) -> int:
    return len(encode_distinct_values(table, name)[1])


def read_baseline_decisions(
    table: Table, name: str, acting_label: str | None, known_labels: list[str]
) -> FloatArray:
    """Return 1 where the baseline acts, 0 where it does not, and NaN where that is not recorded.

    Without `acting_label`, the column must hold yes/no labels. With it, a label that is not among
    the `known_labels` of the evaluation data counts as not recorded.
    """
    column = _read_baseline_labels(table, name)
    return _decode_decisions(column, name, acting_label, known_labels)


def read_validated_baseline(
    table: Table, name: str, acting_label: str | None, outcome: OutcomeColumn
) -> BaselineDecisions:
    """Read the baseline column of the evaluation data, and check its coding."""
    column = _read_baseline_labels(table, name)
    decisions = _decode_decisions(column, name, acting_label, column.levels)
    acting_labels = [] if acting_label is None else acting_label.split(_LABEL_SEPARATOR)
    other_labels = _list_other_labels(column, name, acting_labels) if acting_labels else []
    baseline = BaselineColumn(
        name=name,
        column=column,
        decisions=decisions,
        acting_labels=acting_labels,
        other_labels=other_labels,
        outcome=outcome,
        frequencies=table.frequencies,
    )
    run_detectors(registry.BASELINE_COLUMN, baseline)
    notes = []
    if len(other_labels) > 1:
        notes.append(Note.from_code("not_acting", column=name, labels=other_labels))
    return BaselineDecisions(decisions, column.levels if acting_labels else [], notes)


def _read_baseline_labels(table: Table, name: str) -> CategoricalColumn:
    if _count_distinct_values(table, name) > _MAX_BASELINE_LABEL_COUNT:
        raise InputError(
            f"{format_option('baseline', name)} is neither a yes/no column nor one of the models. "
            f"If it is the current model, name it with {format_option('prob')} or "
            f"{format_option('score')} too."
        )
    return read_categorical(table, name, normalize_boolean_label)


def _decode_decisions(
    column: CategoricalColumn, name: str, acting_label: str | None, known_labels: list[str]
) -> FloatArray:
    if acting_label is None:
        decisions = [parse_boolean_label(normalize_boolean_label(level)) for level in column.levels]
        if None in decisions or not decisions:
            raise InputError(
                f"Column {quote_text(name)} holds {format_list(column.levels)}. Name the label "
                f"that means acting, as in {format_option('baseline', f'{name}=LABEL')}."
            )
    else:
        acting_codes = set(map(column.find_code, acting_label.split(_LABEL_SEPARATOR)))
        known_codes = set(map(column.find_code, known_labels))
        decisions = [
            code in acting_codes if code in known_codes else None
            for code in range(len(column.levels))
        ]
    if len(decisions) == 1 and (column.codes < 0).any():
        raise InputError(
            f"Column {quote_text(name)} holds only {quote_text(column.levels[0])} and empty "
            "cells. Fill those in, since they may mean no, or not recorded."
        )
    return np.asarray(np.array([*decisions, None], np.float64)[column.codes])


def _list_other_labels(column: CategoricalColumn, name: str, acting_labels: list[str]) -> list[str]:
    """Return the labels that mean not acting, and raise if one of `acting_labels` is absent."""
    for label in acting_labels:
        if column.find_code(label) is None:
            raise InputError(
                f"Column {quote_text(name)} holds {format_list(column.levels)}, and not "
                f"{quote_text(label)}.{format_suggestion(label, column.levels)}"
            )
    acting_codes = set(map(column.find_code, acting_labels))
    return [level for code, level in enumerate(column.levels) if code not in acting_codes]
