"""Records of a rule's performance over time. Dates are in ISO format."""

from dataclasses import dataclass, field
from typing import Literal

from costcut.schema.common_records import ConfusionCounts, Interval
from costcut.schema.stored_rule import StoredRule
from costcut.stats.change_points import PeriodEventRate
from costcut.stats.policies.decision_rule import Policy

type DecisionSide = Literal["skipped", "acted_on"]
type RuleSource = Literal["deployed", "first_run", "baseline", "advice"]
type MonitoringDecision = Literal["keep", "unproven", "change", "stop", "pending"]

DECISION_SIDES: tuple[DecisionSide, DecisionSide] = ("skipped", "acted_on")


@dataclass(frozen=True, kw_only=True)
class PeriodResult:
    """Performance of the monitored rule in one period, or in one run of a job without dates."""

    start: str
    """Date on which the period starts."""
    first: str
    """Date of the earliest row in the period."""
    last: str
    """Date of the latest row in the period."""
    n: int
    """Number of rows in the period."""
    known: int
    """Number of rows with a known outcome."""
    status: Literal["judged", "pending"]
    """Whether the period is evaluated ("judged") or still awaits its outcomes ("pending")."""
    acted: float
    """Proportion of the rows on which the rule acts."""
    mean_chance: float
    """Mean predicted probability."""
    counts: ConfusionCounts | None = None
    """Confusion counts of the rule; None if the period is not evaluated."""
    saving: Interval | None = None
    """Saving per row over the reference policy, with its confidence interval."""
    rival: Policy | None = None
    """Reference policy against which the saving is measured."""
    rival_cost: float | None = None
    """Cost per row of the reference policy."""
    unseen: DecisionSide | None = None
    """Side of the cutoff without outcomes; the reference policy treats all rows like that side."""
    reached: float = 1.0
    """Proportion of the other side's rows at scores with outcomes; the rest add no saving."""
    forecast: float | None = None
    """Expected saving per row of a pending period, assuming that calibration holds."""
    rates: list[PeriodEventRate] = field(default_factory=list)
    """Event rates by side of the cutoff, then cost-weighted; empty if pending or superseded."""
    score_shares: list[float] = field(default_factory=list)
    """Proportion of the rows at or beyond each of a fixed set of scores."""


@dataclass(frozen=True)
class Alert:
    """An active monitoring alert. The message of each code is in templates/monitoring.html."""

    code: Literal[
        "outcomes",
        "scores",
        "unscored",
        "no_rows",
        "overdue",
        "change",
        "stop",
        "loss",
        "min_saving",
    ]
    """Kind of alert."""
    since: str
    """Start date of the first affected period."""
    now: float = 0.0
    """Current value: a proportion, or for "min_saving" the saving per row; 0 if there is none."""
    usual: float = 0.0
    """Reference value, in the unit of `now`."""
    side: DecisionSide | None = None
    """Side of the cutoff on which the event rate changed, for "outcomes"."""
    by_stakes: bool = False
    """Whether the proportions weight each row by its costs."""


@dataclass(frozen=True, kw_only=True)
class MonitoringResult:
    """The decision on the monitored rule, and the active alerts."""

    period: str | None
    """Length of a period, such as "week"; None if each run of a job is one period."""
    source: RuleSource
    """Origin of the monitored rule; "advice" is this result's own, when no rule is in use."""
    advised_on: str | None
    """Date of the analysis that recommended the deployed rule; None without one."""
    rule: StoredRule | None
    """Deployed rule, as it is applied; None without one."""
    decision: MonitoringDecision | None
    """Recommendation for the rule in use; None if no rule is in use."""
    judged: PeriodResult | None
    """Pooled performance in the periods on which the recommendation is based."""
    alerts: list[Alert]
    """Active alerts."""
    acted_otherwise: float = 0.0
    """Proportion of the latest rows whose logged decision differs from the rule's."""
