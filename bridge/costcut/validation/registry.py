"""Every detector, under its stable name, at the checkpoint where its input exists."""

from costcut.io.read_options import ColumnRoles
from costcut.io.table import Table
from costcut.stats.arrays import BoolArray, FloatArray
from costcut.stats.samples.observations import Observations
from costcut.validation import (
    baseline_policy,
    file_consistency,
    follow_up,
    identifiers,
    missing_codes,
    presence_only,
    probability_columns,
    r_encodings,
    r_training_overlap,
    repeated_subjects,
    stacked_models,
    time_unit,
    totals_rows,
    training_overlap,
)
from costcut.validation.detector import Checkpoint
from costcut.validation.findings import (
    IdentifierColumns,
    MissingCodes,
    RepeatedSubjects,
    RowsToDrop,
    SubjectWeights,
    TrainingRows,
)
from costcut.validation.value_repetition import RowAttributes
lazy from costcut.formula.formula_model import ModelData
lazy from costcut.formula.model_frame import ModelFrame
lazy from costcut.rbridge.saved_model import RTrainingData

# Tables

TOTALS: Checkpoint[[Table, ColumnRoles], RowsToDrop] = Checkpoint(
    rollup_rows=totals_rows.detect_rollup_rows,
    totals_rows=totals_rows.detect_spreadsheet_totals,
)
FILES: Checkpoint[[file_consistency.FileSet], RowsToDrop] = Checkpoint(
    file_units=file_consistency.detect_unit_mismatch,
    re_exported_rows=file_consistency.detect_re_exported_rows,
    copied_files=file_consistency.detect_copied_files,
)
HEADER: Checkpoint[[Table], None] = Checkpoint(
    presence_only_export=presence_only.detect_presence_only_export,
)
GROUPED_TABLE: Checkpoint[[Table, str | None], None] = Checkpoint(
    tuning_candidates=stacked_models.detect_tuning_candidates,
)
OUTCOME_COLUMN: Checkpoint[[Table, str], None] = Checkpoint(
    background_points=presence_only.detect_background_points,
)

# Predictions

PREDICTION_COLUMN: Checkpoint[[probability_columns.PredictionColumn], None] = Checkpoint(
    other_class_probability=probability_columns.detect_other_class_probability,
    predicted_label_probability=probability_columns.detect_predicted_label_probability,
)
SCORE_VALUES: Checkpoint[[missing_codes.ScoreValues], MissingCodes] = Checkpoint(
    missing_codes=missing_codes.detect_missing_codes,
)

# Subjects

SUBJECTS: Checkpoint[[repeated_subjects.SubjectTable], RepeatedSubjects] = Checkpoint(
    repeated_ids=repeated_subjects.detect_repeated_ids,
    repeated_subjects=repeated_subjects.detect_repeated_subjects,
)
REPEATS: Checkpoint[[repeated_subjects.SubjectTable, RepeatedSubjects], None] = Checkpoint(
    stacked_models=stacked_models.detect_stacked_models,
)
REPEAT_COUNTS: Checkpoint[[RowAttributes, RepeatedSubjects], SubjectWeights] = Checkpoint(
    informative_repeats=repeated_subjects.detect_informative_repeats,
)

# Training rows

SPLIT_COLUMN: Checkpoint[[Table], TrainingRows] = Checkpoint(
    training_split=training_overlap.detect_training_split,
)
TRAINING_TABLE: Checkpoint[[ModelData, ModelData], TrainingRows] = Checkpoint(
    training_overlap=training_overlap.detect_training_overlap,
)
R_TRAINING_DATA: Checkpoint[[FloatArray, FloatArray, RTrainingData], TrainingRows] = Checkpoint(
    r_training_overlap=r_training_overlap.detect_r_training_rows,
)

# Formulas

DOT_COLUMNS: Checkpoint[[Table, list[str], int | None], IdentifierColumns] = Checkpoint(
    identifier_columns=identifiers.detect_identifier_columns,
)
MODEL_FRAME: Checkpoint[[Table, ModelFrame, int | None], None] = Checkpoint(
    identifier_predictors=identifiers.detect_identifier_predictors,
)

# Survival times

FOLLOW_UP: Checkpoint[[follow_up.FollowUpColumns], None] = Checkpoint(
    late_entry=follow_up.detect_late_entry,
    missing_status=follow_up.detect_missing_status,
    unbalanced_missing_times=follow_up.detect_unbalanced_missing_times,
)
HORIZON_RISKS: Checkpoint[[time_unit.HorizonRisks], None] = Checkpoint(
    time_unit=time_unit.detect_time_unit_mismatch,
)

# The baseline policy

BASELINE_COLUMN: Checkpoint[[baseline_policy.BaselineColumn], None] = Checkpoint(
    reversed_baseline=baseline_policy.detect_reversed_baseline,
    similar_baseline_labels=baseline_policy.detect_similar_labels,
)
BASELINE_GROUP: Checkpoint[[baseline_policy.BaselineGroup], None] = Checkpoint(
    baseline_coverage=baseline_policy.detect_one_sided_coverage,
)
BASELINE_OUTCOMES: Checkpoint[[Observations, BoolArray], None] = Checkpoint(
    prevented_outcomes=baseline_policy.detect_prevented_outcomes,
)

# Saved R models

R_CLASS: Checkpoint[[r_encodings.ClassMatch], None] = Checkpoint(
    reversed_r_class=r_encodings.detect_reversed_class,
)
R_LEVELS: Checkpoint[[r_encodings.AssumedLevels], None] = Checkpoint(
    forest_level_order=r_encodings.detect_level_order_mismatch,
)


def list_detector_names() -> list[str]:
    """Return the name of every detector in this module."""
    checkpoints = [value for value in globals().values() if isinstance(value, Checkpoint)]
    return [name for checkpoint in checkpoints for name in checkpoint.detectors]
