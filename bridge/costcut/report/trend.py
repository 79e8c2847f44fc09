"""A rule's saving by period, and its chart."""

import math
from collections import Counter
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import NamedTuple

from costcut.report.number_formats import format_compact, format_period
from costcut.report.scales import AxisScale, build_linear_scale
from costcut.report.summary_charts import (
    EVENT_COLOR,
    LIGHT_EVENT_COLOR,
    LIGHT_NON_EVENT_COLOR,
    NON_EVENT_COLOR,
    build_scalable_svg_uri,
)
from costcut.schema.common_records import Interval
from costcut.schema.monitoring_records import PeriodResult

_MAX_POINT_COUNT = 156
_MAX_LABEL_COUNT = 4
_FORECAST_COLOR = "#98a2b3"
_GRID_COLOR = "#e6e9ef"
_ZERO_LINE_COLOR = "#56627a"
# In percent of the chart's height.
_GRID_HALF_HEIGHT = 0.3
_MARKER_HALF_HEIGHT = 1.3


class TrendPoint(NamedTuple):
    """One period, pooled over groups. It has a saving, or else a forecast."""

    start: str
    row_count: int
    action_rate: float
    saving: Interval | None
    forecast: float | None

    @classmethod
    def from_periods(cls, periods: list[PeriodResult]) -> TrendPoint:
        """Pool the groups' results for one period, weighted by row count."""
        row_count = sum(period.n for period in periods)
        action_rate = sum(period.acted * period.n for period in periods) / row_count
        savings = [
            period.saving.scale_by(period.n / row_count) for period in periods if period.saving
        ]
        saving = Interval.sum_independent(savings)
        if len(savings) == len(periods):
            return cls(periods[0].start, row_count, action_rate, saving, None)
        forecast = sum(
            period.forecast * period.n / row_count
            for period in periods
            if period.forecast is not None
        )
        return cls(periods[0].start, row_count, action_rate, None, saving.estimate + forecast)


@dataclass(frozen=True)
class SavingTrend:
    """The latest periods, oldest first."""

    points: list[TrendPoint]
    unit: str | None
    """The length of a period, or None if each run of a job is one."""

    @classmethod
    def from_periods(
        cls, periods_by_group: list[list[PeriodResult]], unit: str | None
    ) -> SavingTrend:
        """Align the groups' periods by start date, and pool them."""
        aligned: dict[tuple[str, int], list[PeriodResult]] = {}
        for periods in periods_by_group:
            later_run_counts = Counter[str]()  # a job may run twice on one day
            for period in reversed(periods):
                key = period.start, -later_run_counts[period.start]
                aligned.setdefault(key, []).append(period)
                later_run_counts[period.start] += 1
        keys = sorted(aligned) if unit or len(periods_by_group) > 1 else list(reversed(aligned))
        points = [TrendPoint.from_periods(aligned[key]) for key in keys[-_MAX_POINT_COUNT:]]
        return cls(points, unit)

    @cached_property
    def scale(self) -> AxisScale:
        """The axis of savings per 1,000 rows. A very small period's interval may exceed it."""
        min_row_count = max(point.row_count for point in self.points) / 4
        values = [0.0]
        for point in self.points:
            values.append(point.saving.estimate if point.saving else point.forecast or 0)
            if point.saving and point.row_count >= min_row_count:
                values += [point.saving.low, point.saving.high]
        low = 1000 * min(values)
        high = 1000 * max(values)
        padding = 0.05 * (high - low) or 1
        return build_linear_scale(low - padding, high + padding, format_compact, 4)

    def locate_point(self, index: int) -> float:
        """Return the horizontal position of a point, in percent."""
        return round(100 * (index + 0.5) / len(self.points), 2)

    @property
    def labels(self) -> list[tuple[float, str]]:
        """The position and name of the last period, and of a few evenly spaced before it."""
        point_count = len(self.points)
        step = 1
        if point_count > _MAX_LABEL_COUNT:
            step = math.ceil(point_count / (_MAX_LABEL_COUNT - 0.7))
        return [
            (self.locate_point(index), format_period(self.points[index].start, self.unit))
            for index in reversed(range(point_count - 1, -1, -step))
        ]

    @property
    def image_uri(self) -> str:
        """The grid, intervals and markers as a stretchable SVG."""
        elements = []
        for tick, _ in self.scale.ticks:
            color = _GRID_COLOR if tick else _ZERO_LINE_COLOR
            elements.append(self._draw_rectangle(color, 50, 100, tick, tick, _GRID_HALF_HEIGHT))
        for index, point in enumerate(self.points):
            elements += self._draw_point(point, self.locate_point(index))
        return build_scalable_svg_uri("".join(elements), "0 0 100 100")

    def _draw_point(self, point: TrendPoint, center: float) -> list[str]:
        width = min(70 / len(self.points), 5)

        def draw_marker(color: str, value: float) -> str:
            return self._draw_rectangle(color, center, width, value, value, _MARKER_HALF_HEIGHT)

        if point.saving is None:
            return [draw_marker(_FORECAST_COLOR, 1000 * (point.forecast or 0))]
        estimate, low, high = astuple(point.saving.scale_by(1000))
        marker_color = NON_EVENT_COLOR if estimate >= 0 else EVENT_COLOR
        interval_color = LIGHT_NON_EVENT_COLOR if estimate >= 0 else LIGHT_EVENT_COLOR
        return [
            self._draw_rectangle(interval_color, center, width, low, high, 0),
            draw_marker(marker_color, estimate),
        ]

    def _draw_rectangle(
        self, color: str, center: float, width: float, low: float, high: float, padding: float
    ) -> str:
        top = 100 - self.scale.convert_to_percent(high)
        bottom = 100 - self.scale.convert_to_percent(low)
        position = f'x="{center - width / 2:.2f}" y="{top - padding:.2f}"'
        size = f'width="{width:.2f}" height="{bottom - top + 2 * padding:.2f}"'
        return f'<rect {position} {size} fill="{color}"/>'
