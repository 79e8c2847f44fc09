"""The view model of sections/80-method.html."""

from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView
from costcut.report.views.provenance import CrossCheckView, ProvenanceView

type ModelDescription = Literal["saved_r_model", "fixed_formula", "fitted_formula", "omitted"]


class MethodSection(ResultView):
    """The methods that were applied, and the provenance."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        result = report.result
        design = self._settings.design
        has_fractional_counts = result.counts.tp % 1 or result.counts.tn % 1
        self.has_clusters = bool(result.clusters)
        self.has_fold_calibrators = bool(result.fold_links)
        self.has_stated_prevalence = bool(design.prevalence)
        self.is_weighted = bool(design.weight or design.prevalence or has_fractional_counts)
        self.counts = result.counts
        self.saving = report.format_money(result.saving.estimate)
        self.aggregated_row_count = report.analysis.provenance.cells
        self.censoring = result.time_to_event
        self.r_model = result.rule.r_model
        self.formula = result.rule.formula
        self.cross_check = CrossCheckView(report.analysis.r_check)
        self.provenance = ProvenanceView(report.analysis)

    @property
    def model_description(self) -> ModelDescription:
        """The source of the predictions, unless they are a column of the data."""
        if self.r_model:
            return "saved_r_model"
        if self.formula is None:
            return "omitted"
        return "fitted_formula" if self.formula.coefficients else "fixed_formula"
