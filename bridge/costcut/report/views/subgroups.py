"""The view model of the subgroups in which the rule performs worse (today.html)."""

from typing import NamedTuple

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import Excerpt, ResultView, require_value
from costcut.schema.design_records import DisparityFlag, SubgroupResult

_MAX_NAME_COUNT = 4
_MAX_SENSITIVITY_COUNT = 3


class SubgroupRates(NamedTuple):
    """The name and error rates of a subgroup."""

    column: str
    level: str
    sensitivity: float | None
    false_positive_rate: float | None

    @classmethod
    def from_subgroup(cls, subgroup: SubgroupResult) -> SubgroupRates:
        """Extract the rates of `subgroup`."""
        non_event_count = subgroup.counts.fp + subgroup.counts.tn
        return cls(
            subgroup.column,
            subgroup.level,
            subgroup.found.estimate if subgroup.found else None,
            subgroup.counts.fp / non_event_count if non_event_count else None,
        )


class DisparityView(ResultView):
    """The subgroups with each disparity flag, lowest sensitivity first."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        self.overall = SubgroupRates.from_subgroup(require_value(report.result.pooled))
        self.more_false_positives = self._select_subgroups("wasted_more", _MAX_NAME_COUNT)
        self.lower_sensitivity = self._select_subgroups("found_less", _MAX_SENSITIVITY_COUNT)
        self.higher_cost = self._select_subgroups("costs_more", _MAX_NAME_COUNT)
        self.too_small = self._select_subgroups("too_few", _MAX_NAME_COUNT)
        self.has_several_false_positive_flags = self.more_false_positives.total_count > 1
        self.is_evaluable = not self._inconclusive_reason
        has_tested_subgroup = self.too_small.total_count < len(report.result.subgroups)
        self.has_no_disparity = has_tested_subgroup and not report.has_subgroup_disparity

    def _select_subgroups(self, flag: DisparityFlag, limit: int) -> Excerpt[SubgroupRates]:
        subgroups = [subgroup for subgroup in self._result.subgroups if subgroup.standing == flag]
        subgroups.sort(key=lambda subgroup: subgroup.found.estimate if subgroup.found else 1)
        return Excerpt([SubgroupRates.from_subgroup(subgroup) for subgroup in subgroups], limit)
