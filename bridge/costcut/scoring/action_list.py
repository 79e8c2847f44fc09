"""The action list of a table in memory: its rows unchanged, with a decision for each."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from costcut.base.errors import InputError, pluralize
from costcut.base.interface import format_option
from costcut.base.output import write_atomically
from costcut.config.design_settings import DesignSettings
from costcut.geo.points import VECTOR_DRIVERS, Points, wrap_reader_with_rasters, write_points
from costcut.io.arrow_arrays import ArrowArray
from costcut.io.table import Table
from costcut.io.writers import cast_numeric_text_columns, get_table_writer
from costcut.scoring.action_limits import format_budget_note, select_within_limit
from costcut.scoring.table_scorer import (
    TableScorer,
    append_columns,
    format_action_summary,
    get_unused_column_name,
)
from costcut.stats.policies.allocation import rank_descending
lazy from costcut.dataset.loading import TableLoader
lazy from costcut.scoring.audit_sampling import apply_audit


@dataclass(frozen=True)
class ActionList:
    """A scored table, with the columns to append and the text to print."""

    input_table: Table
    action_columns: dict[str, ArrowArray]
    summary: str
    notes: list[str]
    drift_notes: list[str]
    """The notes that report a change in the distribution of the scores."""
    design_settings: DesignSettings
    """The rows' coordinate columns and coordinate reference system, if any."""

    @property
    def output_table(self) -> Table:
        """The input table, followed by the action columns."""
        return append_columns(self.input_table, self.action_columns)

    def write_file(self, output_path: Path) -> None:
        """Write the list as a table or a point layer, according to the suffix of `output_path`."""
        table = self.output_table
        suffix = output_path.suffix.lower()
        if suffix not in VECTOR_DRIVERS:
            write_atomically(output_path, partial(get_table_writer(output_path), [table]))
            return
        if not self.design_settings.coords:
            raise InputError(
                f"A {suffix} file requires the location of each row. Pass "
                f"{format_option('coords', ('X', 'Y'))} and {format_option('crs')}."
            )
        attributes = pa.Table.from_arrays(cast_numeric_text_columns(table), table.column_names)
        points = Points.from_table(self.input_table, self.design_settings)
        write_atomically(output_path, partial(write_points, attributes, points, suffix))


def build_action_list(scorer: TableScorer, load_table: TableLoader) -> ActionList:
    """Load and score a table, then apply any capacity, budget, audit or holdout."""
    settings = scorer.settings
    design_settings = _inherit_coordinates(settings.design, scorer.analysis_settings.design)
    table = _load_input_table(scorer, load_table, design_settings)
    decisions = scorer.score_table(table)
    notes = list(decisions.notes)
    if table.duplicate_row_count:
        notes.append(
            f"{pluralize(table.duplicate_row_count, 'row')} that another file repeats: listed once."
        )

    is_selected, limit_note = select_within_limit(decisions, settings.cost)
    audit = None
    if settings.scoring.audit or settings.scoring.holdout:
        audit = apply_audit(
            decisions,
            is_selected,
            settings.scoring,
            settings.cost,
            seed=settings.design.seed,
            uses_model_policy=all(
                selected_rule.rule.policy == "model" for selected_rule in scorer.selected_rules
            ),
        )
        is_selected = audit.is_selected
        if settings.cost.budget and decisions.action_cost is not None:
            limit_note = format_budget_note(decisions, is_selected, settings.cost.budget)

    ranks = rank_descending(decisions.expected_gains).astype(np.int32)
    action_columns = scorer.build_action_columns(table, decisions, is_selected, ranks)
    notes += scorer.build_summary_notes(
        table,
        limit_note,
        negative_gain_count=decisions.negative_gain_count,
        unscored_count=decisions.unscored_count,
    )
    if audit is not None:
        for name, column in audit.columns.items():
            action_columns[get_unused_column_name(table, name)] = column
        notes += audit.notes
    return ActionList(
        input_table=table,
        action_columns=action_columns,
        summary=format_action_summary(int(np.count_nonzero(is_selected)), len(table)),
        notes=notes,
        drift_notes=decisions.drift_notes,
        design_settings=design_settings,
    )


def _inherit_coordinates(design: DesignSettings, analysis_design: DesignSettings) -> DesignSettings:
    """Default to the coordinate columns of the stored analysis, and then to their CRS too."""
    if design.coords:
        return design
    return replace(design, coords=analysis_design.coords, crs=design.crs or analysis_design.crs)


def _load_input_table(
    scorer: TableScorer, load_table: TableLoader, design_settings: DesignSettings
) -> Table:
    """Load the table, with the values of any rasters sampled at its coordinates."""
    if design_settings.raster:
        if not design_settings.coords:
            raise InputError(
                f"{format_option('raster')} requires the location of each row. "
                f"Pass {format_option('coords', ('X', 'Y'))}."
            )
        load_table = wrap_reader_with_rasters(
            load_table,
            design_settings,
            include_all_bands=False,
            coded_columns=scorer.selected_rules[0].result.rule.numeric_input_columns,
        )
    return load_table(scorer.read_options)
