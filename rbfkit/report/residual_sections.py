"""The report's section on the held-out errors of each regression target."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rbfkit.dataset.dataset import Dataset
from rbfkit.numerics.arrays import Array, sample_rows
from rbfkit.report.aggregation import (
    ErrorRange,
    average_neighbors,
    compute_coverage_table,
    compute_error_range,
)
from rbfkit.report.plot_style import COLORS, GRAY, create_figure, to_data_uri
from rbfkit.report.redaction import has_target_support
from rbfkit.study.diagnostics import Residuals
from rbfkit.study.summary import OptimizeOutcome

MAX_PLOTTED_TARGETS = 6
MAX_AVERAGED_ROWS = 1500
MAX_LINEAR_BOUND_RATIO = 8  # of the error bound to the farthest point; beyond it, the axis is logarithmic
TICK_MARGIN_INCHES = 1.0  # fits tick labels in the target's units, such as −0.0025


@dataclass(frozen=True)
class ResidualSection:
    index: int  # of the target
    row_count: int
    fit_image: str
    residual_image: str
    error_range: ErrorRange | None  # None if the plots show every row
    coverage_table: list[tuple[float, float, int]]


def select_plotted_targets(dataset: Dataset) -> list[int]:
    """Return the indices of the first regression targets that have support."""
    indices = [index for index in range(dataset.Y.shape[1]) if has_target_support(dataset, index)]
    return indices[:MAX_PLOTTED_TARGETS]


def build_residual_sections(
    outcome: OptimizeOutcome, residuals: Residuals, with_rows: bool
) -> list[ResidualSection]:
    """Return a section for each plotted target. Unless `with_rows`, each point averages several rows."""
    sections = []
    for index in select_plotted_targets(outcome.plan.dataset):
        rows = np.flatnonzero(~np.isnan(residuals.y_true[:, index]))
        if not len(rows):
            continue
        y_true, y_pred = residuals.y_true[rows, index], residuals.y_pred[rows, index]
        interval, points = residuals.interval[rows, index], np.column_stack([y_true, y_pred])
        groups = None if outcome.held_out_groups is None else outcome.held_out_groups[rows]
        if with_rows:
            is_outside, error_range = (y_true < interval[:, 0]) | (y_true > interval[:, 1]), None
        else:
            sample = sample_rows(len(rows), MAX_AVERAGED_ROWS, np.random.default_rng(0))
            points = average_neighbors(points[sample], None if groups is None else groups[sample])
            is_outside, error_range = (
                np.zeros(len(points), bool),
                compute_error_range(y_true - y_pred, groups),
            )
        fit_image, residual_image = map(to_data_uri, plot_residuals(points, is_outside, error_range))
        table = compute_coverage_table(y_true, interval, residuals.weights[rows], groups)
        sections.append(ResidualSection(index, len(rows), fit_image, residual_image, error_range, table))
    return sections


def plot_residuals(points: Array, is_outside: Array, error_range: ErrorRange | None) -> tuple[Figure, Figure]:
    """Return the predicted-against-true and residual plots of `points`, (points, 2): true and predicted.

    The mask `is_outside` highlights the rows that their intervals do not cover.
    """
    y_true, y_pred = points.T
    fit_figure, fit_axes = create_figure("true", "predicted", left_margin=TICK_MARGIN_INCHES)
    error_figure, error_axes = create_figure("predicted", "residual", left_margin=TICK_MARGIN_INCHES)
    center = y_true.mean() if len(y_true) else 0
    fit_axes.axline((center, center), slope=1, color=GRAY, linestyle="--", linewidth=1)
    error_axes.axhline(0, color=GRAY, linestyle="--", linewidth=1)
    area, alpha = (26, 0.75) if len(points) < 120 else (14, 0.45)
    for axes, x, y in ((fit_axes, y_true, y_pred), (error_axes, y_pred, y_true - y_pred)):
        for mask, color in ((~is_outside, COLORS[0]), (is_outside, COLORS[1])):
            axes.scatter(x[mask], y[mask], area, color, alpha=alpha, linewidths=0, rasterized=True, zorder=3)
        axes.ticklabel_format(scilimits=(-3, 5))
    if error_range and error_range.bound:
        _draw_error_range(error_axes, error_range, np.abs(y_true - y_pred).max(initial=0))
    return fit_figure, error_figure


def _draw_error_range(axes: Axes, error_range: ErrorRange, farthest_point: float) -> None:
    bound = error_range.bound
    axes.axhspan(-bound, bound, color=COLORS[0], alpha=0.07, linewidth=0)
    for sign in (-1, 1):
        axes.axhline(sign * error_range.worst_mean, color=COLORS[1], linewidth=1.2)
    if bound > MAX_LINEAR_BOUND_RATIO * farthest_point > 0:
        axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(farthest_point)), linscale=2)
    axes.set_ylim(-1.1 * bound, 1.1 * bound)
