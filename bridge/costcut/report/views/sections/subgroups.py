"""View models of sections/15-subgroups.html."""

from costcut.report.model_view import ModelReportView, has_disparity
from costcut.report.views.base import ResultView, require_value
from costcut.report.views.policy import PolicyView
from costcut.report.views.subgroups import DisparityView
from costcut.schema.design_records import SubgroupResult


class SubgroupRow:
    """One subgroup in the table. An interval is None if it is undefined."""

    def __init__(self, subgroup: SubgroupResult) -> None:
        self.column = subgroup.column
        self.level = subgroup.level
        self.flag = subgroup.standing
        self.has_disparity = has_disparity(subgroup)
        self.row_count = subgroup.n
        self.event_count = subgroup.events
        self.action_rate = subgroup.acted
        self.sensitivity = subgroup.found
        self.observed_to_expected = subgroup.observed_to_expected
        self.saving = subgroup.saving


class SubgroupsSection(ResultView):
    """The performance of the model's rule in each subgroup."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        ratio_result = self._ratio_result
        self.has_disparity = report.has_subgroup_disparity
        self.disparity = DisparityView(report)
        self.overall_row = SubgroupRow(require_value(report.result.pooled))
        self.rows = [SubgroupRow(subgroup) for subgroup in report.result.subgroups]
        self.subgroup_count = len(self.rows)
        self.reference_policy = PolicyView(
            report, ratio_result, "baseline" if self._baseline else ratio_result.rival
        )
