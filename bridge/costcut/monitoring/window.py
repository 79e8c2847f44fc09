"""The evaluation window: the periods on which a monitored group's verdict may rest."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from costcut.monitoring.monitoring_data import MonitoringData
from costcut.monitoring.timeline import GroupTimeline
from costcut.stats.arrays import BoolArray


@dataclass(frozen=True)
class EvaluationWindow:
    """The periods from `start_index` on that are not pending."""

    timeline: GroupTimeline
    start_index: int
    is_period_pending: BoolArray

    @property
    def exclusion_masks(self) -> dict[str, BoolArray]:
        """The group's rows outside the window, by exclusion reason."""
        period_indices = self.timeline.period_indices
        is_usable = self.timeline.is_usable
        is_pending = self.is_period_pending[period_indices] & is_usable
        is_earlier = (period_indices < self.start_index) & is_usable & ~is_pending
        return {"pending": is_pending, "earlier": is_earlier}


def find_pending_periods(models: Iterable[MonitoringData]) -> BoolArray:
    """Return whether each period's outcomes are still to come for any of `models`."""
    return np.asarray(np.logical_or.reduce([model.decision_log.is_pending for model in models]))


def list_candidate_windows(
    timeline: GroupTimeline, models: Iterable[MonitoringData], is_period_pending: BoolArray
) -> list[EvaluationWindow]:
    """List windows from the shortest, which starts at the latest change point of `models`.

    Each later window is twice as long, for when the one before has too few rows to evaluate.
    The last holds every period that is not pending.
    """
    due_periods = np.flatnonzero(~is_period_pending)
    latest_start = max(model.window_start_index for model in models)
    window_length = max(len(due_periods) - int(np.searchsorted(due_periods, latest_start)), 1)
    start_indices = []
    while window_length < len(due_periods):
        start_indices.append(due_periods[-window_length])
        window_length *= 2
    start_indices.append(due_periods[0])
    return [EvaluationWindow(timeline, int(index), is_period_pending) for index in start_indices]
