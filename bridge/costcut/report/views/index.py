"""View models of the index of scheduled reports (index.html)."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from costcut.report.views.base import Excerpt

type RunFlag = Literal["r_disagrees", "alert", "normal"]


@dataclass(frozen=True, kw_only=True)
class RunView:
    """One run of a job."""

    time: datetime
    directory: str
    title: str | None
    date_range: str | None
    formats: list[str]
    """Those whose report file still exists."""
    verdicts: list[str]
    """Without duplicates."""
    passed_cross_check: bool
    has_alerts: bool

    @property
    def flag(self) -> RunFlag:
        """The most serious problem of the run."""
        if not self.passed_cross_check:
            return "r_disagrees"
        return "alert" if self.has_alerts else "normal"


@dataclass(frozen=True, kw_only=True)
class JobView:
    """One job: its latest successful run, its failure and alerts, and its earlier runs."""

    name: str
    runs: list[RunView]
    """Oldest first."""
    latest: RunView | None
    card: str | None
    """The HTML that the latest run rendered for this page."""
    error: str | None
    failure_time: datetime | None
    stale_data_alert: str | None
    other_alerts: list[str]
    """Those that `card` does not show."""

    @property
    def title(self) -> str:
        """The title of the latest report, or else the job's name."""
        return self.latest.title if self.latest and self.latest.title else self.name

    @property
    def has_alert(self) -> bool:
        """Whether the job needs attention."""
        return bool(self.stale_data_alert or (self.latest and self.latest.has_alerts))

    @property
    def listed_runs(self) -> list[RunView]:
        """The runs that still have a report, newest first, unless only `latest` does."""
        runs = [run for run in reversed(self.runs) if run.formats]
        return runs if len(runs) > 1 or self.latest is None else []


class IndexPageView:
    """All jobs that write to one output directory."""

    def __init__(self, jobs: list[JobView], checked_at: datetime) -> None:
        self.jobs = jobs
        self.checked_at = checked_at
        self.failed_jobs = Excerpt([job.name for job in jobs if job.error])
        self.alerting_jobs = Excerpt([job.name for job in jobs if job.has_alert])
