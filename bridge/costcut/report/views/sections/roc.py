"""View models of sections/60-roc.html."""

import math
from typing import NamedTuple

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView
from costcut.schema.common_records import ValueRange


class CriterionChoice(NamedTuple):
    """The cutoff that a criterion selects, or None if it acts on no row, and its cost."""

    cutoff: str | None
    cost: str


class RocSection(ResultView):
    """The ROC curve, and the cutoffs that three cost-blind criteria select on it."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self.auc = report.result.auc
        self.auc_interval = report.result.auc_interval
        self.is_time_to_event = report.result.time_to_event is not None
        self.break_even_slope = report.break_even_slope
        self.f_score = self._get_choice(
            "max_f_beta" if self._settings.thresholds.beta else "max_f1"
        )
        self.corner_distance = self._get_choice("closest_top_left")
        self.mutual_information = self._get_choice("max_mutual_information")

    @property
    def rounded_auc_range(self) -> ValueRange | None:
        """The AUC's confidence interval rounded outwards to whole percentages, if it has width."""
        interval = self.auc_interval
        if interval is None or interval.low >= interval.high:
            return None
        return ValueRange(
            math.floor(interval.low * 100) / 100, math.ceil(interval.high * 100) / 100
        )

    @property
    def marginal_slope(self) -> float | None:
        """The true positives per false positive just beyond the rule, or None at the end."""
        curve = self._result.curve
        segment_indices = [
            index
            for index, point in enumerate(curve.hull[:-1])
            if curve.fp[point] > self._ratio_result.counts.fp
        ]
        if not segment_indices:
            return None
        event_count, non_event_count = self._report.hull_segment_counts[segment_indices[-1]]
        return event_count / non_event_count if non_event_count else None

    def _get_choice(self, method: str) -> CriterionChoice:
        choice = self._result.rules[method]
        cutoff = None if choice.threshold is None else self._report.format_cutoff(choice.printed)
        return CriterionChoice(cutoff, self._report.format_money(choice.cost))
