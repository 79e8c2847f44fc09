"""The study's report: its view model and its rendering."""

import math
from dataclasses import dataclass
from functools import cache

from costcut.base.output import FileContents
from costcut.report.data_uri import encode_data_uri
from costcut.report.plot_style import ImageFormat, render_figure
from costcut.report.rendering import convert_pages_to_files
from costcut.report.templating import RenderOptions, render_template
from costcut.tutorial.published import compare_with_published
from costcut.tutorial.replication import STUDY_COST_RATIOS, PublishedStudy
from costcut.tutorial.study_plots import build_study_plots, format_cost_plot_name

_PLOT_MARGINS_INCHES = (0.62, 0.68, 0.15, 0.08)  # left, bottom, right, top


@dataclass(frozen=True)
class CostCurveView:
    """The plot and the caption values for one cost ratio."""

    plot_name: str
    threshold: float
    best_cutoff: float
    excess_cost: float

    @classmethod
    def from_metrics(cls, metrics: dict[str, float], cost_ratio: int) -> CostCurveView:
        """Select the values for `cost_ratio` from `metrics`."""
        return cls(
            plot_name=format_cost_plot_name(cost_ratio),
            threshold=metrics[f"ratio_{cost_ratio}.formula_cut"],
            best_cutoff=metrics[f"ratio_{cost_ratio}.best_cut"],
            excess_cost=metrics[f"ratio_{cost_ratio}.excess"],
        )


@dataclass(frozen=True)
class ComparisonRowView:
    """One row of the table of computed and published values."""

    name: str
    computed: str
    published: str
    is_highlighted: bool


@dataclass(frozen=True)
class StudyReportView:
    """The view model of study.html."""

    metrics: dict[str, float]
    seed_offset: int
    uses_published_seeds: bool
    published_count: int
    matching_count: int
    cost_curves: list[CostCurveView]
    comparison_tables: tuple[list[ComparisonRowView], list[ComparisonRowView]]
    """The comparison rows, split into two tables that are shown side by side."""

    @classmethod
    def from_metrics(cls, metrics: dict[str, float], seed_offset: int) -> StudyReportView:
        """Build the view from the `metrics` of the study at `seed_offset`."""
        uses_published_seeds = seed_offset == 0
        # With other seeds the values are expected to differ, so no row is highlighted.
        table_rows = [
            ComparisonRowView(
                name,
                computed,
                published,
                is_highlighted=uses_published_seeds and computed != published,
            )
            for name, computed, published in compare_with_published(metrics)
        ]
        split_index = math.ceil(len(table_rows) / 2)
        return cls(
            metrics=metrics,
            seed_offset=seed_offset,
            uses_published_seeds=uses_published_seeds,
            published_count=len(table_rows),
            matching_count=sum(row.computed == row.published for row in table_rows),
            cost_curves=[CostCurveView.from_metrics(metrics, ratio) for ratio in STUDY_COST_RATIOS],
            comparison_tables=(table_rows[:split_index], table_rows[split_index:]),
        )


def render_study_report(
    study: PublishedStudy, seed_offset: int, options: RenderOptions, paper: str
) -> FileContents:
    """Render the report in each format of `options`."""
    plots = build_study_plots(study)

    @cache  # The HTML and PDF pages share their images.
    def render_plot(name: str, kind: ImageFormat) -> str:
        plot = plots[name]
        image = render_figure(plot.draw, plot.size_inches, _PLOT_MARGINS_INCHES, kind)
        return encode_data_uri(image, kind)

    view = StudyReportView.from_metrics(study.metrics, seed_offset)
    pages = render_template("study.html", options, render_plot, paper=paper, view=view)
    return convert_pages_to_files(pages, paper)
