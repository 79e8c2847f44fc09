"""What a detector can return. The caller of `run_detectors` applies it."""

from dataclasses import dataclass

from costcut.stats.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Rejection:
    """A reason not to analyse the data as given."""

    message: str
    """The error message, which ends with what to do."""


@dataclass(frozen=True)
class RowsToDrop:
    """Rows that are not observations, or that duplicate other rows."""

    row_mask: BoolArray


@dataclass(frozen=True)
class TrainingRows:
    """Rows that a model was fitted on."""

    row_mask: BoolArray
    split_column: str = ""
    """The column that marks them, if there is one."""


@dataclass(frozen=True)
class MissingCodes:
    """Values of a score that stand for a missing value."""

    values: list[float]


@dataclass(frozen=True)
class RepeatedSubjects:
    """The subject of each row, in a table with several rows per subject."""

    column_index: int
    """The column that distinguishes the subjects."""
    is_identifier: bool
    """False for a score or a measurement, whose values only happen to differ by subject."""
    subject_ids: IntArray


@dataclass(frozen=True)
class SubjectWeights:
    """Row weights that give every subject the same total weight."""

    weights: FloatArray


@dataclass(frozen=True)
class IdentifierColumns:
    """Columns that identify rows, and so must not be predictors."""

    names: list[str]
