"""The style of all plots, and their serialization for the page or a file."""

import base64
import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from rbfkit.formatting import to_printable
from rbfkit.warning_filters import ignore_warnings

_STYLE_LOCK = threading.RLock()  # rc_context saves and restores process-wide settings
TEXT_COLOR, GRAY, GRID_COLOR = "#1c2430", "#98a2b0", "#e6e9ee"
# The first six are distinguishable with the common types of color blindness.
COLORS = (
    *("#1f66b0", "#e58a00", "#009e73", "#cc79a7", "#56b4e9"),
    *("#c8431b", "#6f4fb3", "#8c6d31", "#a3ad1c", "#34495e"),
)
FALLBACK_FONTS = ["Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC"]
FALLBACK_FONTS += ["Arial Unicode MS", "WenQuanYi Zen Hei"]

BASE_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.color": TEXT_COLOR,
    "text.parse_math": False,  # a name such as `$x_{` is text
    "axes.edgecolor": GRAY,
    "axes.labelcolor": TEXT_COLOR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID_COLOR,
    "xtick.color": GRAY,
    "ytick.color": GRAY,
    "xtick.labelcolor": TEXT_COLOR,
    "ytick.labelcolor": TEXT_COLOR,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "rbfkit",
}
PAPER_WIDTH_INCHES = 3.4  # one column of a two-column paper
PAPER_STYLE: dict[Any, Any] = {
    "font.size": 7,
    "legend.fontsize": 6.5,
    "axes.linewidth": 0.6,
    "grid.linewidth": 0.5,
    "pdf.fonttype": 42,
}


@contextmanager
def use_plot_style(for_paper: bool = False) -> Iterator[None]:
    """Apply the report's style in this context. The user's matplotlib settings are ignored and restored."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    settings: dict[Any, Any] = defaults | BASE_STYLE | (PAPER_STYLE if for_paper else {})
    settings["font.family"] = _find_font_families()
    font_warnings = "Glyph .* missing|Matplotlib currently does not support"
    with _STYLE_LOCK, matplotlib.rc_context(settings), ignore_warnings(UserWarning, message=font_warnings):
        yield


@cache
def _find_font_families() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return ["sans-serif", *(name for name in FALLBACK_FONTS if name in installed)]


def create_figure(
    xlabel: str, ylabel: str, size: tuple[float, float] = (4.8, 3.4), left_margin: float = 0.78
) -> tuple[Figure, Axes]:
    """Return a figure and its axes. The margins are fixed, since a layout engine draws everything twice."""
    figure, (width, height) = Figure(figsize=size), size
    margins = np.array([left_margin, 0.14, 0.52, 0.12])  # inches, at font size 10
    left, right, bottom, top = margins * matplotlib.rcParams["font.size"] / 10
    box = left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height
    axes = figure.add_axes(box)
    axes.set(xlabel=format_axis_label(xlabel, 70), ylabel=format_axis_label(ylabel))
    axes.locator_params(nbins=5)
    return figure, axes


def configure_x_axis(axes: Axes, values: Sequence[float]) -> None:
    """Set decimal tick labels, and a logarithmic scale if `values` are positive and span a large ratio."""
    low, high = min(values), max(values)
    if low > 0 and high > 12 * low:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 400 * low else (1,), numticks=8))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=high - low >= 1, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.8g}"))


def format_axis_label(text: str, max_length: int = 40) -> str:
    """Return `text` on one line of at most `max_length` characters, without ones that are invalid in SVG."""
    text = to_printable(text)
    half = max_length // 2
    return text if len(text) <= max_length else f"{text[:half]}…{text[1 - half :]}"


def render_figure_files(name: str, figure: Figure) -> dict[str, bytes]:
    """Return the contents of `name`.pdf and `name`.png by file name. They are reproducible byte for byte."""
    files = {}
    for suffix, metadata in (("pdf", {"CreationDate": None}), ("png", {"Software": None})):
        file = io.BytesIO()
        figure.savefig(file, format=suffix, dpi=300, metadata=metadata)
        files[f"{name}.{suffix}"] = file.getvalue()
    return files


def to_data_uri(figure: Figure) -> str:
    """Return `figure` as an SVG data URI for an `img` element, in which a browser runs no script."""
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
