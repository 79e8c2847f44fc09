"""Records that depend on the study design: exclusions, subgroups, censoring and coordinates."""

from dataclasses import dataclass
from typing import Literal

from costcut.schema.common_records import ConfusionCounts, Interval

# A plain alias, because the cross-check passes it to get_args.
DisparityFlag = Literal["not_worse", "found_less", "wasted_more", "costs_more", "too_few"]


@dataclass(frozen=True)
class UnlabeledTailSummary:
    """A tail of the score distribution in which no outcome is observed (selective labels)."""

    side: Literal["skipped", "acted_on"]
    """Side of the cutoff on which the tail lies."""
    edge: float | None
    """Boundary of the tail in score units; None if it is unknown."""
    rows: int
    """Number of rows in the tail; 0 if the table omits those rows."""
    audit: int | None = None
    """Size of a random sample of those rows that would probably be conclusive for that side."""


@dataclass(frozen=True)
class ExclusionSummary:
    """The rows excluded from the evaluation, by reason, and how they differ from the others."""

    zero_weight: int
    """Number of rows with a weight of 0."""
    training: int
    """Number of rows on which the model was trained."""
    no_value: int
    """Number of rows with a missing value other than the outcome."""
    no_outcome: int
    """Number of rows with a missing outcome."""
    event_rate: float | None
    """Event rate among the rows counted in `no_value`, from 0 to 1."""
    reweighted: bool
    """Whether rows with an outcome were reweighted to represent those without one."""
    other_reading: Literal["events", "non-events", "unscored"] | None
    """Alternative scenario: missing outcomes are all one class, or missing scores depend on it."""
    unseen: UnlabeledTailSummary | None = None
    """Tail of the scores in which no outcome is observed; None if there is none."""
    picked_without_outcome: float | None = None
    """Proportion of the rows without an outcome on which the model's rule acts."""
    picked_with_outcome: float | None = None
    """Proportion of the rows with an outcome on which the model's rule acts."""
    pending: int = 0
    """Number of rows in periods whose outcomes are not yet known."""
    earlier: int = 0
    """Number of rows before the latest change point."""
    unaudited: int = 0
    """Number of rows that an audit did not draw, which the audited rows represent."""


@dataclass(frozen=True, kw_only=True)
class SubgroupResult:
    """Performance of the model's rule in one level of a subgroup column."""

    column: str
    """Name of the subgroup column; empty for the pooled result."""
    level: str
    """Level or bin of the column."""
    n: int
    """Number of rows in the level."""
    events: int
    """Number of events in the level."""
    counts: ConfusionCounts
    """Confusion counts in the level."""
    acted: Interval | None
    """Proportion of the rows that are acted on, with its confidence interval."""
    found: Interval | None
    """Sensitivity, from 0 to 1, with its confidence interval."""
    observed: Interval | None
    """Observed event rate, from 0 to 1, with its confidence interval."""
    expected: float | None
    """Mean predicted probability."""
    observed_to_expected: Interval | None
    """Ratio of observed to expected events, with its confidence interval."""
    saving: Interval | None
    """Saving per row over the reference policy of the whole table, with its confidence interval."""
    standing: DisparityFlag = "not_worse"
    """Disparity: lower sensitivity, more false positives, a loss, too few rows, or none."""


@dataclass(frozen=True)
class TimeToEventSummary:
    """Follow-up and censoring in a time-to-event analysis."""

    horizon: float
    """Prediction horizon, in the unit of the time column."""
    censored: int
    """Number of rows censored before the horizon."""
    competing: int
    """Number of rows with a competing event by the horizon."""
    followed: int
    """Number of rows followed up to the horizon without an event."""
    by_score: bool
    """Whether censoring depends on the score, so that its weights are stratified by score."""


@dataclass(frozen=True)
class SpatialSummary:
    """Counts of evaluated rows on a coarse grid, from north to south. It holds no coordinates."""

    block_size: float
    """Side length of the spatial blocks; see `in_km` for the unit."""
    square: float
    """Side length of a grid cell; see `in_km` for the unit."""
    in_km: bool
    """Whether the lengths are in kilometres rather than in the unit of the coordinates."""
    rows: list[list[int]]
    """Number of rows in each grid cell."""
    found: list[list[int]]
    """Number of true positives in each grid cell."""
    missed: list[list[int]]
    """Number of false negatives in each grid cell."""
    wasted: list[list[int]]
    """Number of false positives in each grid cell."""
