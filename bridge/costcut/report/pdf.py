"""Conversion of HTML to tagged PDF, without access to the network or to local files."""

import contextlib
import io
from functools import cache

lazy import weasyprint
lazy from weasyprint.text.fonts import FontConfiguration

from costcut.base.errors import CostcutError
from costcut.base.interface import format_option

PANGO_INSTALL_HINT = (
    "apt-get install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0 fonts-inter (Debian, "
    "Ubuntu), or brew install pango (macOS)"
)
# Long notes or wide fonts can make the summary page overflow. These sizes are then tried in turn.
_FALLBACK_FONT_PERCENTS = (94, 88, 81, 73, 65)
_ACCESSIBILITY_OPTIONS = frozendict(pdf_variant="pdf/ua-1", pdf_tags=True)


@cache
def load_weasyprint() -> FontConfiguration:
    """Import WeasyPrint, and return the font configuration that all documents share."""
    try:
        # Without Pango, the lazy import prints advice to stdout and then raises OSError.
        with contextlib.redirect_stdout(io.StringIO()):
            return FontConfiguration()
    except OSError:
        raise CostcutError(
            "PDF output requires Pango, which is missing. "
            f"Run {PANGO_INSTALL_HINT}, or pass {format_option('format', 'html')}."
        ) from None


def convert_to_pdf(html: str) -> bytes:
    """Convert `html` to PDF/UA-1, reducing the summary page's font size until it fits one page."""
    font_configuration = load_weasyprint()
    url_fetcher = weasyprint.URLFetcher(allowed_protocols={"data"})
    source = weasyprint.HTML(string=html, url_fetcher=url_fetcher)
    image_cache: dict[str, object] = {}

    def render_document(*stylesheets: weasyprint.CSS) -> weasyprint.Document:
        return source.render(
            font_config=font_configuration,
            stylesheets=list(stylesheets),
            cache=image_cache,
            **_ACCESSIBILITY_OPTIONS,
        )

    document = render_document()
    for font_percent in _FALLBACK_FONT_PERCENTS:
        if not _has_summary_overflow(document):
            break
        css = f"#page-one {{font-size: {font_percent}% !important}}"
        document = render_document(weasyprint.CSS(string=css))
    content: bytes = document.write_pdf(**_ACCESSIBILITY_OPTIONS)
    return content


def _has_summary_overflow(document: weasyprint.Document) -> bool:
    return any("page-one-end" in page.anchors for page in document.pages[1:])
