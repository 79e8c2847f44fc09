"""The summaries for the terminal, which share the report's wording."""

import textwrap

from costcut.config.threshold_settings import ThresholdSettings
from costcut.report.model_view import ModelReportView
from costcut.report.number_formats import (
    UNDEFINED_TEXT,
    collapse_whitespace,
    format_exact,
    format_percent,
    format_significant,
)
from costcut.report.overview import OverviewView
from costcut.report.templating import get_template_environment
from costcut.report.views.alerts import AlertView
from costcut.report.views.provenance import CrossCheckView
from costcut.report.views.summary import SummaryView
from costcut.schema.analysis import Analysis, ThresholdMethodComparison
from costcut.schema.cross_check_records import CrossCheckResult
from costcut.schema.metric_records import CutoffResult
lazy from costcut.report.terminal import format_text_table
lazy from costcut.report.views.sections.threshold_methods import format_method_label

_LINE_WIDTH = 96
_RESULT_HEADER = ("", "Verdict", "Cut", "Saving per 1,000", "95% range", "AUC", "Finds")
_METHOD_HEADER = ("Rule", "Cut", "Assumes ratio", "Acts on", "Finds", "Cut on resamples")


def render_macro_text(template_name: str, macro_name: str, view: object) -> str:
    """Render one macro of a built-in template as a line of plain text."""
    template = get_template_environment(autoescape=False).get_template(template_name)
    return collapse_whitespace(getattr(template.module, macro_name)(view)).strip()


def format_summary(analysis: Analysis) -> str:
    """Format the verdict in a few lines, with a table if there are several results."""
    overview = OverviewView(analysis)
    summary = SummaryView(overview)
    template = get_template_environment(autoescape=False).get_template("summary.txt")
    paragraphs = [
        textwrap.fill(collapse_whitespace(line).strip(), _LINE_WIDTH)
        for line in template.render(summary=summary).splitlines()
        if line.strip()
    ]
    if summary.message == "several_results":
        paragraphs.insert(1, f"\n{_format_result_table(overview)}\n")
    return "\n".join(paragraphs).strip()


def format_alerts(overview: OverviewView) -> list[str]:
    """Format each monitoring alert as the report words it."""
    messages = []
    for view in overview.recommended_views:
        prefix = f"{view.result.group}: " if overview.is_grouped else ""
        for alert in view.monitoring.alerts if view.monitoring else ():
            text = render_macro_text("monitoring.html", "alert_text", AlertView(view, alert))
            messages.append(prefix + text)
    return messages


def format_cross_check(cross_check: CrossCheckResult) -> str:
    """Format the outcome of the cross-check against R."""
    return render_macro_text("wording.html", "cross_check_status", CrossCheckView(cross_check))


def _format_result_table(overview: OverviewView) -> str:
    has_baseline = any(result.versus_baseline for result in overview.analysis.results)
    rows = [[*_RESULT_HEADER, "Against today"]]
    rows += [_format_result_row(entry.view) for entry in overview.entries]
    return format_text_table(rows if has_baseline else [row[:-1] for row in rows], 2)


def _format_result_row(view: ModelReportView) -> list[str]:
    result = view.result
    ratio_result = view.at_stated_ratio
    baseline = ratio_result.versus_baseline
    has_cutoff = ratio_result.cut is not None and not result.rule.is_yes_no
    is_cutoff_recommended = has_cutoff and ratio_result.cheapest == "model"
    saving = view.format_money_interval(ratio_result.saving)
    return [
        result.label,
        result.verdict,
        view.format_rule_cutoff(ratio_result) if is_cutoff_recommended else "",
        UNDEFINED_TEXT if ratio_result.doubt else saving.estimate,
        UNDEFINED_TEXT if ratio_result.doubt else f"{saving.low} to {saving.high}",
        f"{result.auc:.3f}",
        format_percent(view.sensitivity),
        baseline.decision if baseline else "",
    ]


def format_threshold_methods(
    comparisons: list[ThresholdMethodComparison], settings: ThresholdSettings
) -> str:
    """Format a table of each threshold method's cutoff and implied cost ratio, for each model."""
    tables = [_format_method_table(comparison, settings) for comparison in comparisons]
    advice = (
        "Each rule assumes a cost ratio: how many wasted actions are as bad as one miss.\n"
        "Pick the ratio that you believe, then run `costcut report` with --cost-ratio."
    )
    return "\n\n".join([*tables, advice])


def _format_method_table(comparison: ThresholdMethodComparison, settings: ThresholdSettings) -> str:
    name = " ".join(filter(None, (comparison.group, comparison.model)))
    title = f"{name}: {comparison.n:,} rows, {comparison.events:,} events"
    if comparison.dropped:
        title += f", {comparison.dropped:,} left out"
    rows = [
        _format_method_row(format_method_label(method, settings), cutoff)
        for method, cutoff in comparison.rules.items()
    ]
    return f"{title}\n{format_text_table([_METHOD_HEADER, *rows])}"


def _format_method_row(label: str, cutoff: CutoffResult) -> list[str]:
    counts = cutoff.counts
    resampling_limits = (
        "none" if limit is None else format_significant(limit, 2) for limit in cutoff.spread or ()
    )
    return [
        label,
        "none" if cutoff.printed is None else format_exact(cutoff.printed),
        format_significant(cutoff.implied_ratio, 2),
        format_percent((counts.tp + counts.fp) / counts.total),
        format_percent(counts.tp / (counts.tp + counts.fn)),
        " to ".join(resampling_limits),
    ]
