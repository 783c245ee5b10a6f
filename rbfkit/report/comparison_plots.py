"""The plots of the `compare` report, derived from the configurations' labels and measured sizes."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rbfkit.report.plot_style import (
    COLORS,
    PAPER_WIDTH_INCHES,
    configure_x_axis,
    create_figure,
    format_axis_label,
)
from rbfkit.report.plots import SIZE_LABELS
from rbfkit.study.records import ComparisonSummary

MAX_LINE_SERIES, MAX_DOT_SERIES, MAX_DOTS = 10, 6, 40
INTERVAL_CAPTION = ", with 95% intervals"
MARKERS = "os^Dv<>"


@dataclass(frozen=True)
class ComparisonPlot:
    file_stem: str  # the file name without its suffix
    caption: str
    figure: Figure


def plot_comparison(summary: ComparisonSummary) -> list[ComparisonPlot]:
    """Return a line plot for each varying size or numeric setting, and a dot plot for each other setting."""
    labels = pd.DataFrame([config.labels for config in summary.cells])
    labels = labels.loc[:, labels.nunique() > 1]
    numbers = {key: values for key in labels if (values := _parse_numeric_labels(labels[key])) is not None}
    plots = list(_iter_size_plots(summary, labels, numbers))
    for key in labels:
        others = labels.drop(columns=key)
        if key not in numbers:
            plots.append(_plot_dots(summary, key, labels[key], others))
        elif key not in SIZE_LABELS or all(plot.file_stem != f"score_by_{key}" for plot in plots):
            plots.append(_plot_lines(summary, key, key, numbers[key], labels[key], others))
    return plots


def _iter_size_plots(
    summary: ComparisonSummary, labels: pd.DataFrame, numbers: dict[str, pd.Series]
) -> Iterator[ComparisonPlot]:
    """Yield a plot for each size, whose lines follow the setting that explains most of its variance.

    The sizes are measured rather than read from the settings, since SCC determines its node count.
    """
    for size, xlabel in SIZE_LABELS.items():
        measured = pd.Series([getattr(config, size) or 1.0 for config in summary.cells])
        if measured.max() < 1.2 * measured.min() or labels.empty:
            continue
        log_sizes = measured.map(math.log)
        key = max(labels, key=lambda key: log_sizes.groupby(labels[key]).transform("mean").var())
        others = labels.drop(columns=key)
        if key not in numbers:  # `pearson(n_features=5)` and `pearson(n_features=10)` form one line
            others.insert(0, key, labels[key].str.replace(r"\(.*?\)| #\d+$", "", regex=True))
        yield _plot_lines(summary, size, xlabel, measured, labels[key], others)


def _parse_numeric_labels(labels: pd.Series) -> pd.Series | None:
    values = pd.to_numeric(labels, errors="coerce").astype(float)
    return values if np.isfinite(values).all() else None


def _assign_series(others: pd.DataFrame, max_series: int) -> tuple[pd.Series, str]:
    """Return each configuration's series name, and a caption suffix that lists the averaged settings.

    The names use as many columns of `others` as give at most `max_series` series, categorical ones first.
    """
    keys: list[str] = []
    for key in sorted(others, key=lambda key: _parse_numeric_labels(others[key]) is not None):
        if len(others[[*keys, key]].drop_duplicates()) <= max_series:
            keys.append(key)
    parts = [
        others[key] if _parse_numeric_labels(others[key]) is None else f"{key}=" + others[key] for key in keys
    ]
    names = pd.Series([", ".join(tokens) for tokens in zip(*parts, strict=True)] or "", others.index)
    averaged = ", ".join(key for key in others if key not in keys)
    return names, f", averaged over {averaged}" if averaged else ""


def _build_score_frame(summary: ComparisonSummary) -> pd.DataFrame:
    return pd.DataFrame(config.score.model_dump() for config in summary.cells)


def _plot_lines(
    summary: ComparisonSummary, key: str, xlabel: str, x: pd.Series, steps: pd.Series, others: pd.DataFrame
) -> ComparisonPlot:
    """Plot the score against `x`, averaging the configurations of a series that have equal `steps`."""
    series, suffix = _assign_series(others, MAX_LINE_SERIES)
    ylabel = summary.metric_label if suffix else f"{summary.metric_label} (95% interval)"
    figure, axes = create_figure(xlabel + suffix, ylabel, (PAPER_WIDTH_INCHES, 2.3))
    artists: dict[str, Artist] = {}
    frame = _build_score_frame(summary).assign(x=x)
    for index, (name, scores) in enumerate(frame.groupby(series, sort=False)):
        points = scores.groupby(steps).mean().sort_values("x")
        color, marker = COLORS[index % len(COLORS)], MARKERS[index % len(MARKERS)]
        (artists[name],) = axes.plot(points["x"], points["mean"], marker=marker, ms=3, lw=1, color=color)
        if not suffix:
            axes.vlines(points["x"], points["low"], points["high"], color=color, alpha=0.35, linewidth=0.8)
    configure_x_axis(axes, x.tolist())
    _add_legend(figure, axes, artists)
    caption = f"Mean {summary.metric} against {xlabel}{suffix or INTERVAL_CAPTION}."
    return ComparisonPlot(_make_file_stem(key), caption, figure)


def _plot_dots(
    summary: ComparisonSummary, key: str, values: pd.Series, others: pd.DataFrame
) -> ComparisonPlot:
    """Plot the score for each of `values` of the categorical setting `key`."""
    positions = {value: index for index, value in enumerate(values.unique())}
    series, suffix = _assign_series(others, min(MAX_DOT_SERIES, MAX_DOTS // len(positions)))
    series_count = series.nunique()
    names = [format_axis_label(value, 24) for value in positions]
    size = PAPER_WIDTH_INCHES, min(0.55 + len(positions) * (0.12 * series_count + 0.08), 40)
    xlabel = summary.metric_label + (suffix or " (95% interval)")
    figure, axes = create_figure(xlabel, "", size, left_margin=0.25 + 0.085 * max(map(len, names)))
    artists: dict[str, Artist] = {}
    for index, (name, scores) in enumerate(_build_score_frame(summary).groupby(series, sort=False)):
        means = scores.groupby(values, sort=False).mean()
        y = means.index.map(positions).to_numpy() + (index - (series_count - 1) / 2) * 0.7 / series_count
        (artists[name],) = axes.plot(means["mean"], y, MARKERS[index], ms=3.5, color=COLORS[index])
        if not suffix:
            axes.hlines(y, means["low"], means["high"], color=COLORS[index], alpha=0.5, linewidth=1)
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.5, -0.5))
    axes.yaxis.grid(False)
    _add_legend(figure, axes, artists)
    caption = f"Mean {summary.metric} by {key}{suffix or INTERVAL_CAPTION}."
    return ComparisonPlot(_make_file_stem(key), caption, figure)


def _add_legend(figure: Figure, axes: Axes, artists: dict[str, Artist]) -> None:
    """Add a legend above `axes`, and increase the height of `figure` to fit it."""
    if len(artists) < 2:
        return
    names: Sequence[str] = [format_axis_label(name) for name in artists]
    column_count = int(np.clip(3.2 // (0.42 + 0.052 * max(map(len, names))), 1, len(names)))
    height, box = figure.get_figheight(), axes.get_position()
    new_height = height + 0.08 + 0.14 * math.ceil(len(names) / column_count)
    figure.set_figheight(new_height)
    axes.set_position((box.x0, box.y0 * height / new_height, box.width, box.height * height / new_height))
    figure.legend(artists.values(), names, loc="upper center", ncols=column_count)


def _make_file_stem(key: str) -> str:
    return "score_by_" + re.sub(r"\W+", "_", key)
