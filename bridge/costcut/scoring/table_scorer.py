"""Application of each group's rule to a table, before any capacity, budget or audit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from costcut.base.errors import InputError, pluralize
from costcut.base.interface import format_option
from costcut.config.conflicts import check_capacity_options
from costcut.config.design_settings import DesignSettings
from costcut.config.settings import Settings
from costcut.config.terms import parse_terms
from costcut.formula.cost_columns import list_cost_columns, read_cost
from costcut.inference.rule_selection import SelectedRule, select_rules
from costcut.io.arrow_arrays import ArrowArray, from_numpy, from_strings
from costcut.io.categorical import match_conditions, read_categorical
from costcut.io.label_normalization import get_label_normalizer
from costcut.io.read_options import ColumnRoles, ReadOptions
from costcut.io.table import Table
from costcut.schema.analysis import Analysis
from costcut.scoring.row_scoring import ScoredRows, score_rows
from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.validation.row_removal import find_totals_rows
lazy from costcut.scoring.r_predictor import open_r_predictor

type _RowSelector = IntArray | slice
"""Row indices, or `slice(None)` for all rows, which avoids a copy."""


class _UnscoredReason(IntEnum):
    """The reason why a row is not scored. The first two equal the values of an outlier mask."""

    MISSING_VALUE = 0
    OUT_OF_RANGE = 1
    TOTALS_ROW = 2
    UNKNOWN_GROUP = 3


# Indexed by `_UnscoredReason`.
_UNSCORED_LABELS = (
    "a value is missing or unusable",
    "a value is far outside those judged",
    "it is a row of totals",
    "the report does not cover this row's group",
)


class _ScoredGroup(NamedTuple):
    row_selector: _RowSelector
    scored_rows: ScoredRows


@dataclass(frozen=True)
class RowDecisions:
    """The output of the selected rules for each row of a table."""

    probabilities: FloatArray
    expected_gains: FloatArray
    """NaN for a row that cannot be scored."""
    is_recommended: BoolArray
    """Whether the rule predicts the row positive."""
    unscored_reasons: IntArray
    """The `_UnscoredReason` of each row; meaningful only where the expected gain is NaN."""
    action_cost: FloatArray | float | None
    """Cost of acting on a row; None without a budget."""
    notes: list[str]
    drift_notes: list[str]
    """The notes that report a change in the distribution of the scores."""

    @property
    def is_scored(self) -> BoolArray:
        """Whether each row could be scored."""
        return ~np.isnan(self.expected_gains)

    @property
    def is_eligible(self) -> BoolArray:
        """Whether a capacity or a budget may select each row."""
        return self.is_recommended & (self.expected_gains >= 0)

    @property
    def unscored_count(self) -> int:
        """The number of rows that could not be scored."""
        return int(np.count_nonzero(np.isnan(self.expected_gains)))

    @property
    def negative_gain_count(self) -> int:
        """The number of recommended rows whose expected gain is negative."""
        return int(np.count_nonzero(self.is_recommended & (self.expected_gains < 0)))


@dataclass(frozen=True)
class TableScorer:
    """The entry point for scoring tables: the selected rules, and the options to apply them."""

    selected_rules: list[SelectedRule]
    """One rule for each group."""
    analysis_settings: Settings
    """The settings of the stored analysis."""
    settings: Settings
    """The settings of this run: the capacity or budget, the audit, and how to read the data."""
    model_directories: Sequence[Path]
    """Directories in which to search for a saved R model."""

    @classmethod
    def from_analysis(
        cls,
        analysis: Analysis,
        settings: Settings,
        model: str | None,
        rule: str | None,
        model_directories: Sequence[Path] = (),
    ) -> TableScorer:
        """Validate `settings`, and select the `model` and `rule` of `analysis` to apply."""
        check_capacity_options(settings)
        for name in ("gain", "group"):
            if value := settings.get_option(name):
                raise InputError(
                    f"{format_option(name, value)} applies only to rasters. Remove it: an action "
                    "list has the expected gain and the group of each row."
                )
        selected_rules = [
            selected_rule.with_scale(settings.input.scale)
            for selected_rule in select_rules(analysis, model, rule)
        ]
        return cls(selected_rules, analysis.parsed_settings, settings, model_directories)

    @property
    def read_options(self) -> ReadOptions:
        """The options that read every column, and identify the model inputs and the costs."""
        stored_rules = [selected_rule.result.rule for selected_rule in self.selected_rules]
        costs = {cost for rule in stored_rules for cost in (rule.cost_fp, rule.cost_fn)}
        cost_columns, candidate_cost_columns = list_cost_columns(
            *costs, self.settings.cost.action_cost
        )
        input_columns = sorted({name for rule in stored_rules for name in rule.input_columns})
        # An R model selects its own columns, but a raster is sampled only for requested ones.
        r_predictor_columns: list[str] = []
        for rule in stored_rules:
            if rule.r_model and self.settings.design.raster:
                r_predictor_columns += rule.r_model.predictors
        roles = ColumnRoles(
            (*input_columns, *r_predictor_columns),
            tuple(sorted({*cost_columns, *candidate_cost_columns})),
            is_for_scoring=True,
        )
        return ReadOptions(
            untyped_columns=(*input_columns, *sorted(set(cost_columns))),
            read_all_columns=True,
            roles=roles,
            **self.settings.input.file_options,
        )

    def score_table(self, table: Table, *, is_batch: bool = False) -> RowDecisions:
        """Apply each group's rule to its rows of `table`.

        If `is_batch`, skip the distribution checks, because a batch does not represent its table.
        """
        table.check_header_encoding()
        # Every column is copied to the output, so none may have a decoding error.
        for column_index in table.columns:
            table.check_error_markers(column_index)
        if table.is_last_batch or not is_batch:
            is_totals_row = find_totals_rows(table, ColumnRoles())
        else:
            is_totals_row = np.zeros(len(table), np.bool_)

        scored_groups, notes = self._score_groups(table, is_totals_row, is_batch=is_batch)
        probabilities, gains, decisions, unscored_reasons = _merge_groups(scored_groups, len(table))
        if is_totals_row.any():
            unscored_reasons[is_totals_row] = _UnscoredReason.TOTALS_ROW
        action_cost = None
        if self.settings.cost.action_cost is not None:
            action_cost = read_cost(table, self.settings.cost.action_cost, allow_zero=True)
            gains = np.where(np.isnan(action_cost), np.nan, gains)
        return RowDecisions(
            probabilities=probabilities,
            expected_gains=gains,
            is_recommended=decisions & ~np.isnan(gains),
            unscored_reasons=unscored_reasons,
            action_cost=action_cost,
            notes=notes,
            drift_notes=[scored.drift_note for _, scored in scored_groups if scored.drift_note],
        )

    def build_action_columns(
        self, table: Table, decisions: RowDecisions, is_selected: BoolArray, ranks: IntArray
    ) -> dict[str, ArrowArray]:
        """Build the output columns, under names that `table` does not use."""
        terms = parse_terms(self.analysis_settings.report.terms)
        is_scored = decisions.is_scored
        action_codes = from_numpy(is_selected.view(np.int8), is_scored)
        reason_codes = from_numpy(decisions.unscored_reasons, ~is_scored)
        reason_labels = from_strings(*_UNSCORED_LABELS)
        action_labels = from_strings(terms.skip, terms.do)
        columns = {
            "act": action_codes,
            "probability": from_numpy(decisions.probabilities, is_scored),
            "expected_gain": from_numpy(decisions.expected_gains, is_scored),
            "rank": from_numpy(ranks, is_scored),
            "not_scored": pa.DictionaryArray.from_arrays(reason_codes, reason_labels),
            "action": pa.DictionaryArray.from_arrays(action_codes, action_labels),
        }
        return {get_unused_column_name(table, name): column for name, column in columns.items()}

    def build_summary_notes(
        self, table: Table, limit_note: str | None, *, negative_gain_count: int, unscored_count: int
    ) -> list[str]:
        """Build the notes on unscored rows and on the limit. `limit_note` is None without one."""
        notes = []
        if unscored_count:
            reason_column = get_unused_column_name(table, "not_scored")
            notes.append(
                f"{pluralize(unscored_count, 'row')} could not be scored; "
                f"the column {reason_column} says why."
            )
        analysis_costs = self.analysis_settings.cost
        if limit_note is not None:
            notes.append(limit_note)
            if negative_gain_count:
                notes.append(
                    f"A limit also rules out {pluralize(negative_gain_count, 'row')} of negative "
                    "expected gain."
                )
        elif analysis_costs.capacity is not None or analysis_costs.budget:
            notes.append(
                "The report's limit was for its own rows. Give --capacity or --budget to limit "
                "these."
            )
        return notes

    def _score_groups(
        self, table: Table, is_totals_row: BoolArray, *, is_batch: bool
    ) -> tuple[list[_ScoredGroup], list[str]]:
        """Score each group that has rows in `table`, and collect the notes on those groups."""
        r_probabilities_by_model = self._predict_with_r_models(table)
        match_case = self.analysis_settings.input.match_case
        row_selectors = _find_group_rows(
            table,
            [str(selected_rule.result.group) for selected_rule in self.selected_rules],
            self.analysis_settings.design,
            is_totals_row,
            match_case=match_case,
        )
        scored_groups = []
        notes = []
        for selected_rule, row_selector in zip(self.selected_rules, row_selectors, strict=True):
            if isinstance(row_selector, slice):
                group_table = table
            elif len(row_selector):
                group_table = table.take_rows(row_selector)
            else:
                continue
            result = selected_rule.result
            r_probabilities = None
            if result.model in r_probabilities_by_model:
                r_probabilities = r_probabilities_by_model[result.model][row_selector]
            scored_rows = score_rows(
                group_table,
                selected_rule,
                r_probabilities,
                match_case=match_case,
                is_batch=is_batch,
            )
            scored_groups.append(_ScoredGroup(row_selector, scored_rows))
            prefix = f"{result.group}: " if result.group else ""
            group_notes = (selected_rule.explanation, scored_rows.drift_note)
            notes += [prefix + note for note in group_notes if note]
        return scored_groups, notes

    def _predict_with_r_models(self, table: Table) -> dict[str, FloatArray]:
        """Score `table` once with each R model, however many groups use that model."""
        results = [selected_rule.result for selected_rule in self.selected_rules]
        saved_models = {
            result.model: result.rule.r_model for result in results if result.rule.r_model
        }
        probabilities_by_model = {}
        for name, saved_model in saved_models.items():
            with open_r_predictor(
                saved_model,
                self.settings.input.r_model,
                self.model_directories,
                self.settings.r.r_timeout,
            ) as predict_probabilities:
                probabilities_by_model[name] = predict_probabilities(table)
        return probabilities_by_model


def get_unused_column_name(table: Table, name: str) -> str:
    """Prefix `name` with "costcut_" until `table` has no column of that name."""
    while table.has_column(name):
        name = f"costcut_{name}"
    return name


def append_columns(table: Table, columns_by_name: dict[str, ArrowArray]) -> Table:
    """Return a copy of `table` with `columns_by_name` after its last column."""
    first_index = len(table.column_names)
    new_columns = {
        index: pa.chunked_array([column])
        for index, column in enumerate(columns_by_name.values(), first_index)
    }
    column_names = [*table.column_names, *columns_by_name]
    return replace(table, column_names=column_names, columns=table.columns | new_columns)


def format_action_summary(selected_count: int, row_count: int) -> str:
    """Format the first line of the output, which counts the rows to act on."""
    return f"Act on {selected_count:,} of {pluralize(row_count, 'row')}."


def _find_group_rows(
    table: Table,
    group_names: list[str],
    design: DesignSettings,
    is_totals_row: BoolArray,
    *,
    match_case: bool,
) -> list[_RowSelector]:
    """Return the rows of each group, under the `design` of the stored analysis.

    A `where` condition still filters the rows, if `table` has its column.
    """
    normalize_label = get_label_normalizer(match_case)
    conditions = [(column, value) for column, value in design.where if table.has_column(column)]
    is_included = match_conditions(table, conditions, normalize_label)
    if is_totals_row.any():
        is_included = ~is_totals_row if is_included is None else is_included & ~is_totals_row
    if design.by is None or (len(group_names) == 1 and not table.has_column(design.by)):
        return [slice(None) if is_included is None else np.flatnonzero(is_included)]

    groups = read_categorical(table, design.by, normalize_label, group_names)
    if is_included is not None:
        # The code -1 marks a missing value, which belongs to no group.
        groups = replace(groups, codes=np.where(is_included, groups.codes, -1))
    row_indices_by_code = groups.group_row_indices()
    codes = [groups.find_code(name) for name in group_names]
    return [np.empty(0, np.intp) if code is None else row_indices_by_code[code] for code in codes]


def _merge_groups(
    scored_groups: list[_ScoredGroup], row_count: int
) -> tuple[FloatArray, FloatArray, BoolArray, IntArray]:
    """Return the probabilities, expected gains, decisions and unscored reasons of all rows."""
    if len(scored_groups) == 1 and isinstance(scored_groups[0].row_selector, slice):
        scored_rows = scored_groups[0].scored_rows
        return (
            scored_rows.probabilities,
            scored_rows.expected_gains,
            scored_rows.decisions,
            scored_rows.is_out_of_range.view(np.int8),
        )
    probabilities = np.full(row_count, np.nan)
    gains = np.full(row_count, np.nan)
    decisions = np.zeros(row_count, np.bool_)
    unscored_reasons = np.full(row_count, _UnscoredReason.UNKNOWN_GROUP, np.int8)
    for row_selector, scored_rows in scored_groups:
        probabilities[row_selector] = scored_rows.probabilities
        gains[row_selector] = scored_rows.expected_gains
        decisions[row_selector] = scored_rows.decisions
        unscored_reasons[row_selector] = scored_rows.is_out_of_range
    return probabilities, gains, decisions, unscored_reasons
