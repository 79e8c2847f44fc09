"""View models of sections/40-rules.html."""

from costcut.config.threshold_settings import ThresholdSettings
from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView
from costcut.schema.metric_records import CutoffResult
from costcut.stats.thresholds.threshold_methods import THRESHOLD_METHODS


def format_method_label(name: str, settings: ThresholdSettings) -> str:
    """Return the label of a built-in threshold method, or the name of the user's own."""
    if name not in THRESHOLD_METHODS:
        return name
    return THRESHOLD_METHODS[name].label.format(**vars(settings))


class ThresholdMethodRow:
    """One threshold method in the table."""

    def __init__(self, report: ModelReportView, name: str, cutoff: CutoffResult) -> None:
        self.label = format_method_label(name, report.settings.thresholds)
        self.is_inflated_f1 = name == "max_f1" and report.result.prevalence > 0.5
        self.cutoff = report.format_cutoff(cutoff.printed)
        self.has_ties = bool(cutoff.ties)
        # Any large ratio would explain a rule that skips no row.
        self.implied_ratio = cutoff.implied_ratio if cutoff.counts.fn + cutoff.counts.tn else None
        self.cost = cutoff.cost
        self.extra_cost = cutoff.excess
        self.held_out_cost = cutoff.held_out_cost
        self.resampling_interval = report.format_resampling_interval(cutoff)


class ThresholdMethodsSection(ResultView):
    """The cutoff, implied cost ratio and cost of each threshold method."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        result = report.result
        self.rule_cost = report.format_money(result.cost)
        self.rows = [
            ThresholdMethodRow(report, name, cutoff) for name, cutoff in result.rules.items()
        ]
        self.is_event_majority = result.prevalence > 0.5
        self.has_ties = any(row.has_ties for row in self.rows)
        self.is_precision_unreachable = "required_precision" not in result.rules
        self.min_precision = self._settings.thresholds.min_precision
