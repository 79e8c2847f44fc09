"""Estimation of the chart height and font size that fill the summary page."""

import math
import re

_AVAILABLE_LINE_COUNTS = {"A4": 46.5, "Letter": 42.9}
_TEXT_BLOCK = re.compile(r"<(h1|h2|p)\b([^>]*)>(.*?)</\1>", re.DOTALL)
_EM_PER_LINE = 1.45
_MIN_CHART_EM = 8
_MAX_CHART_EM = 15
_MIN_FONT_PERCENT = 85
_DEFAULT_FONT_PERCENT = 106
_MAX_FONT_PERCENT = 114


def compute_summary_page_css(html: str, paper: str) -> str:
    """Return CSS that gives the chart the height left by the text, and then scales the font.

    This is an estimate: `convert_to_pdf` reduces the font size further if the page overflows.
    """
    line_count = 0.0
    for tag, attributes, content in _TEXT_BLOCK.findall(html):
        line_count += _estimate_text_lines(tag, attributes, content)
    line_count += _estimate_other_lines(html)
    height = _EM_PER_LINE * (_AVAILABLE_LINE_COUNTS[paper] - line_count)
    if height > _MAX_CHART_EM:
        font_size = min(_DEFAULT_FONT_PERCENT + 0.9 * (height - _MAX_CHART_EM), _MAX_FONT_PERCENT)
        return f"--bars:{_MAX_CHART_EM}em;font-size:{font_size:.0f}%"
    shortfall = min(height - _MIN_CHART_EM, 0)
    font_size = max(_DEFAULT_FONT_PERCENT + 0.8 * shortfall, _MIN_FONT_PERCENT)
    return f"--bars:{max(height, _MIN_CHART_EM):.1f}em;font-size:{font_size:.0f}%"


def _estimate_text_lines(tag: str, attributes: str, content: str) -> float:
    """Return the height of a heading or paragraph, in lines of body text."""
    length = len(" ".join(re.sub("<[^>]*>", "", content).split()))

    def count_lines(characters_per_line: int) -> int:
        return math.ceil(length / characters_per_line)

    if tag == "h1":
        return 1.6 * count_lines(47)
    if tag == "h2":
        return 2.1
    if "lead" in attributes:
        return 1.15 * count_lines(88)
    is_chart_label = length <= 40 or "axis" in attributes or "legend" in attributes
    if is_chart_label:
        return 0
    return 0.4 + (0.9 * count_lines(116) if "basis" in attributes else count_lines(104))


def _estimate_other_lines(html: str) -> float:
    """Return the height of the tables and fixed-size charts, in lines of body text."""
    heights_by_marker = {"<table": 5, "choices": 4, "strip": 5.5}
    line_count: float = sum(
        height for marker, height in heights_by_marker.items() if marker in html
    )
    line_count += html.count("a year<") / 3
    if "trend" in html:
        line_count += html.count('class="period"') + int("callout" in html)
    return line_count
