"""The state that a scheduled job carries from one run to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from costcut.schema.analysis import Analysis
from costcut.schema.monitoring_records import PeriodResult

type GroupAndModel = tuple[str | None, str]


@dataclass(frozen=True)
class JobState:
    """What a job's earlier runs contribute to its next run."""

    default_date: str
    """The ISO date of rows that have no date column."""
    deployed_analysis: Analysis | None = None
    """The result whose recommendation is assumed to be deployed."""
    periods: Mapping[GroupAndModel, list[PeriodResult]] = field(default_factory=dict)
    """The periods that earlier runs recorded."""
    previous_decisions: Mapping[GroupAndModel, str | None] = field(default_factory=dict)
    """The monitoring decisions of the last run."""
    min_saving: float | None = None
    """The saving per row below which an alert fires."""
