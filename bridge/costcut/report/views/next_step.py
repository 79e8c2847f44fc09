"""View models of the next step that a report recommends (effect.html)."""

import math
from functools import cached_property
from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView, require_value
from costcut.stats.samples.cutoff_rounding import round_to_nice_number

_AUDIT_PERIOD_COUNT = 4
# Four times the data halves a confidence interval.
_ADDITIONAL_DATA_FACTOR = 3

type SamplingUnit = Literal["blocks", "clusters", "subjects", "rows"]
type NextStepMessage = Literal[
    "evaluate_on_new_rows",
    "shorten_horizon",
    "state_prevalence",
    "state_blank_outcome",
    "check_truncation",
    "audit",
    "check_direction",
    "switch_and_reevaluate",
    "keep_baseline_and_collect",
    "follow_cheapest_and_collect",
    "review_subgroups_and_deploy",
    "confirm_costs_and_deploy",
    "deploy",
    "keep_baseline",
    "drop_model",
]


def get_sampling_unit(report: ModelReportView) -> SamplingUnit:
    """Return the kind of unit that the intervals treat as independent."""
    if report.result.space:
        return "blocks"
    if report.result.clusters:
        return "clusters" if report.settings.design.cluster else "subjects"
    return "rows"


class SampleSizeView(ResultView):
    """The additional data that would halve the confidence interval."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        unit_count = report.result.clusters or report.result.n
        self.sampling_unit = get_sampling_unit(report)
        self.additional_count = int(float(f"{_ADDITIONAL_DATA_FACTOR * unit_count:.2g}"))
        self.cluster_column = self._settings.design.cluster


class AuditView(ResultView):
    """The random sample of unlabeled rows whose outcomes would make the result conclusive."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        exclusions = report.result.left_out
        self._tail = exclusions.unseen if exclusions else None
        self.sample_size = self._tail.audit if self._tail else None
        self.is_of_skipped_rows = bool(self._tail and self._tail.side == "skipped")
        self.period_unit = self._settings.monitoring.period
        self.fraction = self._compute_fraction()
        self.is_subsample = self.fraction is not None and self.fraction < 1

    def _compute_fraction(self) -> float | None:
        """Return the fraction to audit, which with dates reaches `sample_size` in four periods."""
        if self._tail is None or not self._tail.rows or self._tail.audit is None:
            return None
        monitoring = self._report.monitoring
        relative_volume = 1.0
        if monitoring and monitoring.judged and self._settings.monitoring.date:
            period_row_count = max(period.n for period in self._result.periods[-2:])
            relative_volume = period_row_count * _AUDIT_PERIOD_COUNT / monitoring.judged.n
        fraction = self._tail.audit / (self._tail.rows * relative_volume)
        if fraction > 0.01:
            return min(math.ceil(100 * fraction) / 100, 1)
        return round_to_nice_number(fraction)


class NextStepView(ResultView):
    """The next step after evaluating a model that is not in use."""

    @cached_property
    def message(self) -> NextStepMessage:
        """The step."""
        reason = self._inconclusive_reason
        if reason == "training_rows":
            return "evaluate_on_new_rows"
        if reason == "short_follow_up" or (self._baseline and not self._baseline.is_judged):
            return "shorten_horizon"
        if reason:
            return self._choose_missing_data_step()
        if self._report.has_note("reversed"):
            return "check_direction"
        match self._ratio_result.conclusive_policy:
            case None:
                return self._choose_inconclusive_step()
            case "model" if self._report.has_subgroup_disparity:
                return "review_subgroups_and_deploy"
            case "model" if self._report.is_near_policy_boundary:
                return "confirm_costs_and_deploy"
            case "model":
                return "deploy"
            case "baseline":
                return "keep_baseline"
            case _:
                return "drop_model"

    @property
    def audit(self) -> AuditView:
        """The audit of the rows without outcomes."""
        return AuditView(self._report)

    @property
    def may_be_audited_already(self) -> bool:
        """Whether the rows with outcomes may be a random sample of those a baseline skipped."""
        has_baseline_column = self._baseline is not None and self._baseline.kind == "column"
        return self._inconclusive_reason == "some_scores" and has_baseline_column

    @property
    def sample_size(self) -> SampleSizeView:
        """The additional data to collect."""
        return SampleSizeView(self._report)

    def _choose_missing_data_step(self) -> NextStepMessage:
        if self._inconclusive_reason == "two_readings":
            lacks_scores = require_value(self._result.left_out).other_reading == "unscored"
            return "state_prevalence" if lacks_scores else "state_blank_outcome"
        if self._inconclusive_reason == "one_side":
            unlabeled_tail = require_value(require_value(self._result.left_out).unseen)
            if not unlabeled_tail.rows:
                return "check_truncation"
        return "audit"

    def _choose_inconclusive_step(self) -> NextStepMessage:
        if self._baseline and self._baseline.decision == "switch":
            return "switch_and_reevaluate"
        if self._ratio_result.cheapest == "baseline":
            return "keep_baseline_and_collect"
        return "follow_cheapest_and_collect"
