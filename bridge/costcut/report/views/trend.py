"""View models of the saving by period (monitoring.html)."""

from typing import Literal, NamedTuple

from costcut.report.formatter import ReportFormatter
from costcut.report.model_view import ModelReportView
from costcut.report.number_formats import format_period
from costcut.report.overview import OverviewView
from costcut.report.trend import TrendPoint
from costcut.report.views.base import View
from costcut.schema.monitoring_records import MonitoringResult, PeriodResult

# In percent of the chart's width.
_MAX_START_ALIGNED_POSITION = 3
_MIN_END_ALIGNED_POSITION = 90

type PeriodKind = Literal["run", "week", "calendar_period"]


def get_period_kind(unit: str | None) -> PeriodKind:
    """Return the kind of a period of length `unit`. Weeks and runs are named by a date."""
    if unit is None:
        return "run"
    return "week" if unit == "week" else "calendar_period"


class PeriodName(NamedTuple):
    """A period, as a sentence refers to it."""

    kind: PeriodKind
    name: str

    @classmethod
    def from_start(cls, start: str, unit: str | None) -> PeriodName:
        """Name the period of length `unit` that begins on the ISO date `start`."""
        return cls(get_period_kind(unit), format_period(start, unit))


class PeriodSavingView:
    """A period's saving or, while its outcomes are pending, its forecast."""

    def __init__(self, formatter: ReportFormatter, period: PeriodResult | TrendPoint) -> None:
        self.saving = formatter.format_money_interval(period.saving) if period.saving else None
        self.forecast = None if period.forecast is None else formatter.format_money(period.forecast)


class PendingPeriodsView:
    """The periods whose outcomes are not in yet."""

    def __init__(self, report: ModelReportView) -> None:
        self.count = sum(period.status == "pending" for period in report.result.periods)
        self.period_unit = report.monitoring.period if report.monitoring else None


class TrendRow(NamedTuple):
    """One period in a table."""

    name: str
    row_count: int
    action_rate: float
    saving: PeriodSavingView


class PeriodLabel(NamedTuple):
    """A label on the horizontal axis, at `left` percent of its width."""

    left: float
    text: str

    @property
    def alignment(self) -> str:
        """The CSS class that keeps the label inside the chart."""
        if self.left > _MIN_END_ALIGNED_POSITION:
            return "end"
        return "start" if self.left < _MAX_START_ALIGNED_POSITION else ""


class TrendView(View):
    """The chart of the saving by period, and a table of the last `max_row_count` periods."""

    def __init__(
        self,
        source: ModelReportView | OverviewView,
        monitoring: MonitoringResult | None,
        max_row_count: int = 60,
    ) -> None:
        super().__init__(source)
        self._trend = source.trend
        self.max_row_count = max_row_count
        self.has_omitted_rows = len(self._trend.points) > max_row_count
        self.has_forecasts = any(point.saving is None for point in self._trend.points)
        self.is_of_model_rule = monitoring is not None and monitoring.source == "advice"
        self.period_unit = monitoring.period if monitoring else None
        self.period_kind = get_period_kind(self.period_unit)

    @property
    def image_uri(self) -> str:
        """The chart without its labels."""
        return self._trend.image_uri

    @property
    def saving_ticks(self) -> list[tuple[float, str]]:
        """The labels of the vertical axis, with their offsets from the top in percent."""
        return [(100 - bottom, label) for bottom, label in self._trend.scale.percent_ticks]

    @property
    def period_labels(self) -> list[PeriodLabel]:
        """The labels of the horizontal axis."""
        return [PeriodLabel(left, text) for left, text in self._trend.labels]

    @property
    def rows(self) -> list[TrendRow]:
        """The latest periods, oldest first."""
        return [
            TrendRow(
                format_period(point.start, self._trend.unit),
                point.row_count,
                point.action_rate,
                PeriodSavingView(self._formatter, point),
            )
            for point in self._trend.points[-self.max_row_count :]
        ]
