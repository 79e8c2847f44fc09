"""Detectors of species distribution data that has no true absences."""

import re

from costcut.base.errors import quote_text
from costcut.io.categorical import encode_distinct_values
from costcut.io.column_names import normalize_name
from costcut.io.table import Table, is_text_column
from costcut.validation.findings import Rejection

_MAXENT_COLUMNS = frozenset({"x", "y", "test or train"})
_BACKGROUND_COLUMN_PATTERN = re.compile(
    r"(pr|pres|presence)[\W_]*(bg|background)|(is)?[\W_]*background|pseudo.*"
)
_BACKGROUND_LABEL_PATTERN = re.compile(
    r"(background|pseudo[\W_]*abs(ences?|ent)?|bg|bkg)([\W_]*(points?|pts))?"
)
_PRESENCE_LABEL_PATTERN = re.compile("pres|occ")
_HEAD_ROW_COUNT = 5000
_MAX_HEAD_LABEL_COUNT = 6
_MAX_LABEL_COUNT = 12


def detect_presence_only_export(table: Table) -> Rejection | None:
    """Detect the columns of MaxEnt's export of its sample predictions."""
    names = map(normalize_name, table.column_names)
    if {name for name in names if not name.endswith(" prediction")} != _MAXENT_COLUMNS:
        return None
    return Rejection(
        f"{table.source_name} is a MaxEnt export of presences only: it has no outcome column and "
        "no absences, so costs cannot be evaluated. Score sites whose presence or absence is "
        "known; background points are not absences."
    )


def detect_background_points(table: Table, outcome_column: str) -> Rejection | None:
    """Detect background points by the outcome's name or labels, or by a column of point types."""
    outcome_index = table.get_column_index(outcome_column)
    if _BACKGROUND_COLUMN_PATTERN.fullmatch(normalize_name(outcome_column)):
        return _reject_background_points(outcome_column, outcome_column)
    for index, column in table.columns.items():
        if not is_text_column(column):
            continue
        labels = _list_few_labels(table.select_column(index))
        background_label = next(filter(_BACKGROUND_LABEL_PATTERN.fullmatch, labels), None)
        has_presence_label = any(map(_PRESENCE_LABEL_PATTERN.match, labels))
        if background_label and (index == outcome_index or has_presence_label):
            return _reject_background_points(table.column_names[index], background_label)
    return None


def _list_few_labels(column: Table) -> list[str]:
    """Return the normalized labels of `column`, or none if its first rows have many."""
    _, head_values = encode_distinct_values(column.take_first_rows(_HEAD_ROW_COUNT), "x")
    if len(head_values) > _MAX_HEAD_LABEL_COUNT:
        return []
    _, values = encode_distinct_values(column, "x")
    return [normalize_name(str(value)) for value in values[:_MAX_LABEL_COUNT].to_pylist()]


def _reject_background_points(column_name: str, label: str) -> Rejection:
    return Rejection(
        f"Column {quote_text(column_name)} marks {quote_text(label)} points. They were not "
        "surveyed, so they are not absences, and their number would determine the threshold. "
        "Evaluate the model on surveyed presences and absences. If these are surveyed absences, "
        "give them another label."
    )
