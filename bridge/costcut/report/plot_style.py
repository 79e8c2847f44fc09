"""The style, axes and legend that all figures share, and their rendering as SVG or PNG."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from costcut.base.errors import replace_control_characters
from costcut.report.number_formats import format_compact
from costcut.report.scales import AxisScale, TickFormatter

# Blue and orange, with distinct line styles, are legible in grayscale and with color blindness.
BLUE = "#0b5cad"
ORANGE = "#c8600a"
GRAY = "#667085"
LIGHT_BLUE = "#dbe7f4"
TEXT_COLOR = "#16233a"
MODEL_COLORS = BLUE, ORANGE, "#00876c", "#8e44ad", "#b8326b", "#7a6a00"

BAND_ALPHA = 0.16
ROWS_PER_AXIS_UNIT = 1000
"""Costs, savings and net benefits are stored per row, and plotted per 1,000 rows."""
MAX_AXIS_LABEL_LENGTH = 36

_MAX_LEGEND_LABEL_LENGTH = 22
_MODEL_LINE_GID = "model"
_DPI = 300
# Distances from the axes, in inches.
_X_LABEL_OFFSET = 0.23
_MAX_Y_LABEL_OFFSET = 0.5
_LEGEND_OFFSET = 0.45
_Y_LABEL_WIDTH_INCHES = 0.15
# Without these, the bytes depend on neither the time nor matplotlib's version string.
_OMITTED_METADATA = frozendict(svg=("Date", "Creator", "Format", "Type"), png=("Software",))

_RC_PARAMS: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Inter", "Helvetica Neue", "Arial", "DejaVu Sans"],
    "font.size": 9.3,  # 11 px when a 4-inch figure fills a phone's width
    "text.color": TEXT_COLOR,
    "text.parse_math": False,
    "text.hinting": "none",
    "svg.fonttype": "none",
    "svg.hashsalt": "costcut",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#98a2b3",
    "axes.labelcolor": TEXT_COLOR,
    "axes.linewidth": 0.6,
    "axes.titlesize": 9.3,
    "axes.titley": 1.0,
    "xtick.color": GRAY,
    "ytick.color": GRAY,
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.pad": 0,
    "ytick.major.pad": 0,
    "lines.linewidth": 1.7,
    "lines.markersize": 6,
    "legend.frameon": False,
}

type ImageFormat = Literal["svg", "png"]


class Margins(NamedTuple):
    """The space between the axes and each edge of a figure, in inches."""

    left: float
    bottom: float
    right: float
    top: float


@contextmanager
def apply_report_style() -> Iterator[None]:
    """Apply the report's style to matplotlib's defaults, so that the caller's has no effect."""
    # Hide the message about building the font cache.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_RC_PARAMS)
        # An SVG stores text as text, so the viewer's fonts supply glyphs that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def render_figure(
    draw: Callable[[Axes], object],
    size: tuple[float, float],
    margins: tuple[float, float, float, float],
    image_format: ImageFormat,
) -> bytes:
    """Call `draw` on new axes, and return the image.

    `size` is the width and height in inches, and `margins` is ordered like `Margins`. Fixed margins
    render faster than an automatic layout.
    """
    width, height = size
    left, bottom, right, top = margins
    axes_bounds = (
        left / width,
        bottom / height,
        1 - (left + right) / width,
        1 - (bottom + top) / height,
    )
    y_label_offset = min(left - _Y_LABEL_WIDTH_INCHES, _MAX_Y_LABEL_OFFSET)
    metadata = dict.fromkeys(_OMITTED_METADATA[image_format])
    buffer = io.BytesIO()
    with apply_report_style():
        figure = Figure(size, frameon=image_format == "png")
        axes = figure.add_axes(axes_bounds)
        draw(axes)
        # With fixed label coordinates, matplotlib does not measure every tick label.
        axes.xaxis.set_label_coords(0.5, -_X_LABEL_OFFSET / (height - bottom - top))
        axes.yaxis.set_label_coords(-y_label_offset / (width - left - right), 0.5)
        figure.savefig(buffer, format=image_format, dpi=_DPI, metadata=metadata)
    return buffer.getvalue()


def configure_x_axis(axes: Axes, scale: AxisScale, label: str) -> None:
    """Give the x-axis the limits and ticks of `scale`, and `label`."""
    positions = [position for position, _ in scale.ticks]
    tick_labels = [tick_label for _, tick_label in scale.ticks]
    axes.set_xticks(positions, tick_labels)
    axes.set(xlim=(scale.low, scale.high), xlabel=label)


def configure_y_axis(axes: Axes, label: str, format_tick: TickFormatter = format_compact) -> None:
    """Give the y-axis a few round ticks, and `label`."""
    axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    axes.yaxis.set_major_formatter(lambda value, _: format_tick(value))
    axes.set_ylabel(label)


def add_legend_below(axes: Axes, column_count: int = 2) -> None:
    """Add a legend that lists each label once, even if several models were drawn."""
    axes_height_inches = axes.get_position().height * axes.figure.bbox.height / axes.figure.dpi
    handles, labels = axes.get_legend_handles_labels()
    handles_by_label = dict(zip(labels, handles, strict=True))
    axes.legend(
        list(handles_by_label.values()),
        list(handles_by_label),
        loc="upper center",
        bbox_to_anchor=(0.44, -_LEGEND_OFFSET / axes_height_inches),
        ncols=column_count,
        borderpad=0,
        borderaxespad=0,
        columnspacing=1.2,
        handlelength=1.7,
        labelspacing=0.3,
    )


def count_model_lines(axes: Axes) -> int:
    """Count the lines on `axes` that have a style from `get_model_line_style`."""
    return sum(line.get_gid() == _MODEL_LINE_GID for line in axes.lines)


def get_next_model_color(axes: Axes) -> str:
    """Return the color of the next model to be drawn on `axes`."""
    return MODEL_COLORS[count_model_lines(axes) % len(MODEL_COLORS)]


def get_model_line_style(axes: Axes, model_name: str) -> dict[str, Any]:
    """Return the `Axes.plot` keywords for the next model's line."""
    # A legend omits any label that starts with an underscore.
    label = replace_control_characters(model_name.lstrip("_"))
    if len(label) > _MAX_LEGEND_LABEL_LENGTH:
        label = f"{label[:10]}…{label[-11:]}"
    return {"color": get_next_model_color(axes), "gid": _MODEL_LINE_GID, "label": label}


def format_short_label(text: str, fallback: str, max_length: int = _MAX_LEGEND_LABEL_LENGTH) -> str:
    """Capitalize the user's `text`, or return `fallback` if it exceeds `max_length`."""
    if len(text) > max_length:
        return fallback
    return replace_control_characters(text[:1].upper() + text[1:])
