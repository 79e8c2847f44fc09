"""The rows' weights and clusters, from the options and from what the table reveals."""

from typing import NamedTuple

from costcut.config.design_settings import DesignSettings
from costcut.dataset.audit_columns import read_audit_weights
from costcut.dataset.dataset_settings import DatasetSettings, drop_none
from costcut.io.categorical import read_identifiers
from costcut.io.column_names import ROW_NAMES_PATTERN
from costcut.io.numeric_columns import read_weights
from costcut.io.table import Table
from costcut.schema.notes import Note
from costcut.stats.arrays import FloatArray, IntArray
from costcut.validation import registry
from costcut.validation.detector import run_detectors
from costcut.validation.findings import RepeatedSubjects
from costcut.validation.repeated_subjects import SubjectTable
from costcut.validation.value_repetition import RowAttributes


class DesignColumns(NamedTuple):
    """The columns that the `cluster` and `weight` options name."""

    cluster_ids: IntArray | None
    weights: FloatArray | None


class SamplingDesign(NamedTuple):
    """The clusters and weights, allowing for repeated subjects, audits and aggregation."""

    cluster_ids: IntArray | None
    weights: FloatArray | None
    audit_weights: FloatArray | None
    subject_column_index: int | None
    """The identifier of the repeated subjects, if one was detected."""
    notes: list[Note]


def read_design_columns(table: Table, design: DesignSettings) -> DesignColumns:
    """Parse the cluster and weight columns."""
    cluster_ids = read_identifiers(table, design.cluster) if design.cluster else None
    weights = read_weights(table, design.weight) if design.weight else None
    return DesignColumns(cluster_ids, weights)


def build_sampling_design(
    table: Table, columns: DesignColumns, attributes: RowAttributes, settings: DatasetSettings
) -> SamplingDesign:
    """Cluster any repeated subjects, and multiply all the kinds of weight."""
    cluster_ids, weights = columns
    subject_column_index = None
    notes = []
    if repeats := find_repeated_subjects(table, attributes, settings):
        cluster_ids = repeats.subject_ids
        subject_column_index = repeats.column_index if repeats.is_identifier else None
        if finding := run_detectors(registry.REPEAT_COUNTS, attributes, repeats):
            weights = finding.weights if weights is None else weights * finding.weights
        name = table.column_names[repeats.column_index]
        shown_name = None if ROW_NAMES_PATTERN.fullmatch(name) else name
        notes.append(Note.from_code("repeated_cases", column=shown_name))
    audit_weights = read_audit_weights(table, attributes.outcome)
    if audit_weights is not None:
        weights = audit_weights.clip(1) * (1 if weights is None else weights)
    if table.frequencies is not None:
        weights = table.frequencies * (1.0 if weights is None else weights)
    return SamplingDesign(cluster_ids, weights, audit_weights, subject_column_index, notes)


def find_repeated_subjects(
    table: Table, attributes: RowAttributes, settings: DatasetSettings
) -> RepeatedSubjects | None:
    """Return the repeated subjects, unless the options already state how the rows are related."""
    design = settings.design
    if design.cluster or design.distinct_rows or design.count:
        return None
    reserved_columns = drop_none(
        attributes.outcome.column_name, design.by, *settings.time_and_baseline_columns
    )
    subject_table = SubjectTable(
        table=table,
        attributes=attributes,
        id_columns=list(settings.id_columns),
        score_indices=set(map(table.get_column_index, settings.prediction_columns)),
        reserved_indices=set(map(table.get_column_index, reserved_columns)),
    )
    repeats = run_detectors(registry.SUBJECTS, subject_table)
    if repeats is not None:
        run_detectors(registry.REPEATS, subject_table, repeats)
    return repeats
