"""The Jinja environment, with the user's templates and logo."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import jinja2
lazy from jinja2.sandbox import SandboxedEnvironment
lazy from PIL import Image

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.base.template_cache import TEMPLATE_DIRECTORY, create_bytecode_cache
from costcut.config.report_settings import ReportSettings
from costcut.report.number_formats import TEMPLATE_FILTERS, collapse_whitespace
from costcut.report.page_layout import compute_summary_page_css
lazy from costcut.report.data_uri import encode_data_uri

_MAX_SVG_LOGO_BYTES = 300_000
_MAX_LOGO_PIXELS = (480, 160)
_TEMPLATE_EXTENSIONS = ("html", "css", "js", "txt")

type UserTemplates = tuple[tuple[str, str], ...]
"""The name and source of each of the user's templates."""
type FigureRenderer = Callable[[str, Literal["svg", "png"]], str]
"""A function from a figure's name and image format to its data URI."""


@dataclass(frozen=True)
class RenderOptions:
    """The options of rendering. They hold file contents, so a remote worker needs no files."""

    formats: tuple[str, ...] = ("html", "pdf")
    logo: str | None = None
    """A data URI."""
    templates: UserTemplates = ()
    parent_page_url: str | None = None
    """The page to link back to: an overview, or the index of scheduled reports."""

    @classmethod
    def from_settings(cls, settings: ReportSettings) -> RenderOptions:
        """Read the logo and templates that `settings` names."""
        try:
            logo = _read_logo(Path(settings.logo)) if settings.logo else None
            templates = _read_templates(Path(settings.templates)) if settings.templates else ()
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"Cannot read {format_option('logo')} or {format_option('templates')}: {error}. "
                "Check the path."
            ) from None
        return cls(settings.formats, logo, templates)


class ParentPage(NamedTuple):
    """The page that a report links back to."""

    url: str
    is_index: bool


def _read_logo(path: Path) -> str:
    """Return the logo as a data URI, with a bitmap reduced to the printed size."""
    content = path.read_bytes()
    if path.suffix.lower() != ".svg":
        buffer = io.BytesIO()
        with Image.open(path) as image:
            image.thumbnail(_MAX_LOGO_PIXELS)
            image.convert("RGBA").save(buffer, "PNG")
        return encode_data_uri(buffer.getvalue(), "png")
    if len(content) > _MAX_SVG_LOGO_BYTES or b"<svg" not in content:
        raise InputError(
            f"{format_option('logo')} must be an SVG of at most 300 kB, or a PNG; got "
            f"{quote_text(path.name)} ({len(content):,} bytes). Convert it to PNG."
        )
    return encode_data_uri(content, "svg")


def _read_templates(directory: Path) -> UserTemplates:
    list(directory.iterdir())  # unlike `rglob`, raises if the path is not a directory
    return tuple(
        (path.relative_to(directory).as_posix(), path.read_text("utf-8-sig"))
        for extension in _TEMPLATE_EXTENSIONS
        for path in sorted(directory.rglob(f"*.{extension}"))
    )


def is_section(name: str) -> bool:
    """Return whether a template is an evidence section. Sections appear in file name order."""
    return name.startswith("sections/")


@cache
def get_template_environment(
    user_templates: UserTemplates = (), *, autoescape: bool = True
) -> jinja2.Environment:
    """Return the environment for HTML, or for plain text if `autoescape` is false.

    It is sandboxed if there are `user_templates`, which override the built-in ones by name.
    """
    environment_class = SandboxedEnvironment if user_templates else jinja2.Environment
    loaders = [jinja2.DictLoader(dict(user_templates)), jinja2.FileSystemLoader(TEMPLATE_DIRECTORY)]
    cache_name = "html" if autoescape else "text"
    environment = environment_class(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=autoescape,
        undefined=jinja2.StrictUndefined,
        finalize=None if autoescape else collapse_whitespace,
        auto_reload=False,
        bytecode_cache=None if user_templates else create_bytecode_cache(cache_name),
    )
    environment.filters |= TEMPLATE_FILTERS
    environment.globals["compute_summary_page_css"] = compute_summary_page_css
    environment.globals["sections"] = environment.list_templates(filter_func=is_section)
    return environment


def render_template(
    name: str,
    options: RenderOptions,
    render_figure: FigureRenderer | None = None,
    **context: object,
) -> dict[str, str]:
    """Render template `name` for each format. Only HTML has the slider and the links."""
    try:
        template = get_template_environment(options.templates).get_template(name)
        return {
            output_format: template.render(
                **_build_format_context(output_format, options, render_figure), **context
            )
            for output_format in options.formats
            if output_format != "figures"
        }
    except jinja2.TemplateError as error:
        if not options.templates:
            raise
        location = ""
        if isinstance(error, jinja2.TemplateSyntaxError):
            location = f" ({error.name}, line {error.lineno})"
        raise InputError(
            f"A template in {format_option('templates')} cannot be used{location}: {error}. "
            "Correct it, or remove it to use the built-in one."
        ) from None


def _build_format_context(
    output_format: str, options: RenderOptions, render_figure: FigureRenderer | None
) -> dict[str, object]:
    """Return the variables that every page gets."""
    is_screen = output_format == "html"
    is_word = output_format == "docx"
    url = options.parent_page_url
    return {
        "logo": options.logo,
        "screen": is_screen,
        "word": is_word,
        "home": ParentPage(url, url.endswith("index.html")) if url and is_screen else None,
        "figure": render_figure and (lambda name: render_figure(name, "png" if is_word else "svg")),
    }
