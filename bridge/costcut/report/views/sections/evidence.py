"""The view models of all evidence sections, each built when its template asks for it."""

from functools import cached_property

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import UNKNOWN_PREVALENCE_REASONS
from costcut.report.views.sections.accuracy import AccuracySection
from costcut.report.views.sections.calibration import CalibrationSection
from costcut.report.views.sections.cost_curve import CostCurveSection
from costcut.report.views.sections.decision_curve import DecisionCurveSection
from costcut.report.views.sections.method import MethodSection
from costcut.report.views.sections.periods import PeriodsSection
from costcut.report.views.sections.policies import PoliciesSection
from costcut.report.views.sections.ratio_sensitivity import RatioSensitivitySection
from costcut.report.views.sections.resource_limit import ResourceLimitSection
from costcut.report.views.sections.roc import RocSection
from costcut.report.views.sections.spatial import SpatialSection
from costcut.report.views.sections.subgroups import SubgroupsSection
from costcut.report.views.sections.threshold_methods import ThresholdMethodsSection
from costcut.report.views.sections.validation import ValidationSection


class EvidenceView:
    """The evidence sections of a report. A section that does not apply is None."""

    def __init__(self, report: ModelReportView) -> None:
        self._report = report
        self._result = report.result

    @cached_property
    def periods(self) -> PeriodsSection | None:
        """The saving in each period."""
        return PeriodsSection(self._report) if self._report.has_trend else None

    @cached_property
    def policies(self) -> PoliciesSection | None:
        """The counts and cost of each policy."""
        if self._report.at_stated_ratio.doubt in UNKNOWN_PREVALENCE_REASONS:
            return None
        return PoliciesSection(self._report)

    @cached_property
    def cost_curve(self) -> CostCurveSection:
        """The cost at each cutoff."""
        return CostCurveSection(self._report)

    @cached_property
    def spatial(self) -> SpatialSection | None:
        """The confusion counts on a map."""
        return SpatialSection(self._report) if self._result.space else None

    @cached_property
    def subgroups(self) -> SubgroupsSection | None:
        """The performance in each subgroup."""
        return SubgroupsSection(self._report) if self._result.subgroups else None

    @cached_property
    def decision_curve(self) -> DecisionCurveSection:
        """The net benefit at each threshold."""
        return DecisionCurveSection(self._report)

    @cached_property
    def resource_limit(self) -> ResourceLimitSection | None:
        """The best use of a capacity or a budget."""
        return ResourceLimitSection(self._report) if self._result.limit else None

    @cached_property
    def calibration(self) -> CalibrationSection | None:
        """The calibration, which a yes/no rule does not have."""
        return None if self._result.rule.is_yes_no else CalibrationSection(self._report)

    @cached_property
    def accuracy(self) -> AccuracySection | None:
        """The classification metrics, which a result of schema 1 does not have."""
        return AccuracySection(self._report) if self._result.accuracy else None

    @cached_property
    def threshold_methods(self) -> ThresholdMethodsSection:
        """The cutoff and implied cost ratio of each threshold method."""
        return ThresholdMethodsSection(self._report)

    @cached_property
    def ratio_sensitivity(self) -> RatioSensitivitySection:
        """The cost of assuming a wrong ratio."""
        return RatioSensitivitySection(self._report)

    @cached_property
    def validation(self) -> ValidationSection:
        """The validation facts and the flow of rows."""
        return ValidationSection(self._report)

    @cached_property
    def roc(self) -> RocSection:
        """The ROC curve and the contours of other criteria."""
        return RocSection(self._report)

    @cached_property
    def method(self) -> MethodSection:
        """The method and the provenance."""
        return MethodSection(self._report)
