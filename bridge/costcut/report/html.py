"""Rendering of a result as HTML, once for each format that is converted from HTML."""

import importlib
from contextlib import suppress
from dataclasses import replace
from functools import cache

import jinja2

from costcut.report.data_uri import encode_data_uri
from costcut.report.model_view import ModelReportView
from costcut.report.overview import OverviewView
from costcut.report.templating import (
    FigureRenderer,
    RenderOptions,
    get_template_environment,
    is_section,
    render_template,
)
from costcut.report.views.report_page import ReportPageView
from costcut.schema.analysis import Analysis
lazy from costcut.report.figures import FIGURES, render_overview_decision_curve
lazy from costcut.report.plot_style import ImageFormat
lazy from costcut.report.views.card import CardView
lazy from costcut.report.views.overview_page import OverviewPageView

_MODEL_REPORT_TEMPLATES = (
    "report.html",
    "base.html",
    "answer.html",
    "parts.html",
    "wording.html",
    "effect.html",
    "basis.html",
    "today.html",
    "monitoring.html",
    "notes.txt",
)


def render_model_pages(
    analysis: Analysis, options: RenderOptions, render_figure: FigureRenderer | None = None
) -> dict[str, str]:
    """Render the report on the first result, by format. `render_figure` replaces the figures."""
    view = ModelReportView(analysis, analysis.results[0])

    @cache
    def render_model_figure(name: str, image_format: ImageFormat) -> str:
        return encode_data_uri(FIGURES[name].render_image(view, image_format), image_format)

    return render_template(
        "report.html",
        options,
        render_figure or render_model_figure,
        page=ReportPageView(view),
        result=view.result,
        terms=view.terms,
        paper=view.settings.report.paper,
    )


def render_overview_pages(analysis: Analysis, options: RenderOptions) -> dict[str, str]:
    """Render the overview of several models or groups, by format."""
    overview = OverviewView(analysis)

    @cache
    def render_figure(name: str, image_format: ImageFormat) -> str:
        if name == "trend":
            image = FIGURES[name].render_image(overview, image_format)
        else:
            image = render_overview_decision_curve(overview, image_format)
        return encode_data_uri(image, image_format)

    return render_template(
        "overview.html",
        options,
        render_figure,
        page=OverviewPageView(overview),
        terms=overview.terms,
        paper=overview.settings.report.paper,
    )


def render_card(overview: OverviewView, options: RenderOptions) -> str:
    """Render a scheduled job's card for the index page, as one line of HTML."""
    html_options = replace(options, formats=("html",))
    card = render_template("card.html", html_options, card=CardView(overview))["html"]
    return " ".join(card.split())


def load_report_templates(options: RenderOptions) -> None:
    """Load matplotlib and a model report's templates, while the analysis runs elsewhere."""
    importlib.import_module("costcut.report.figures")
    environment = get_template_environment(options.templates)
    with suppress(jinja2.TemplateError):  # `render_template` reports it
        for name in (*_MODEL_REPORT_TEMPLATES, *environment.list_templates(filter_func=is_section)):
            environment.get_template(name)
