"""The plots of the `optimize` report. Class names are in the surrounding HTML, where they can wrap."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rbfkit.report.plot_style import COLORS, GRAY, TEXT_COLOR, configure_x_axis, create_figure
from rbfkit.report.projection import ScatterProjection
from rbfkit.search.trials import FINAL_FOLD_NAME
from rbfkit.study.diagnostics import CalibrationCurve
from rbfkit.study.records import Summary
from rbfkit.study.statistics import compute_wilson_interval
from rbfkit.tasks.metrics import METRICS

SIZE_LABELS = {"hidden_nodes": "hidden nodes", "features": "kept features"}
MAX_PLOTTED_TRIALS = 1500


def plot_calibration(calibration: CalibrationCurve) -> Figure:
    figure, axes = create_figure("stated probability", "share that came true")
    axes.plot([0, 1], [0, 1], color=GRAY, linestyle="--", linewidth=1)
    # Wilson intervals show the uncertainty of bins with few rows.
    x, y, counts = calibration.mean_probabilities, calibration.observed_frequencies, calibration.bin_counts
    intervals = list(map(compute_wilson_interval, y, counts.tolist(), strict=True))
    low, high = np.reshape(intervals, (-1, 2)).T
    axes.vlines(x, low, high, color=COLORS[0], alpha=0.35)
    areas = 26 + 120 * np.sqrt(counts / counts.max(initial=1))
    axes.scatter(x, y, areas, COLORS[0], edgecolors="white", zorder=3, clip_on=False)
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return figure


def plot_score_by_size(summary: Summary, trials: pd.DataFrame, size: str) -> Figure | None:
    """Plot the inner scores against `size`, a key of SIZE_LABELS. Return None if the size is constant."""
    completed = trials[(trials["state"] == "complete") & trials["score"].notna()]
    x, y = completed[size].to_numpy(float), completed["score"].to_numpy(float)
    if len(set(x)) < 2:
        return None
    figure, axes = create_figure(SIZE_LABELS[size], f"inner {summary.metric_label}")
    is_final = (completed["fold"] == FINAL_FOLD_NAME).to_numpy()
    outer = np.flatnonzero(~is_final)[:: 1 + len(x) // MAX_PLOTTED_TRIALS]
    axes.plot(x[outer], y[outer], "o", color=GRAY, alpha=0.45, ms=4, mew=0, label="outer folds")
    axes.plot(x[is_final], y[is_final], "o", color=COLORS[0], ms=5, mew=0, label="all rows")
    is_loss, order = METRICS[summary.metric].is_loss, np.argsort(x[is_final])
    best = (np.minimum if is_loss else np.maximum).accumulate(y[is_final][order])
    axes.step(x[is_final][order], best, where="post", color=COLORS[0], linewidth=1.2)
    final, score = getattr(summary.final, size), summary.final.inner_score
    if score is not None:
        axes.plot(final, score, "*", color=COLORS[1], ms=15, mec="white", mew=0.6, label="final model")
    configure_x_axis(axes, [*x, final])
    axes.legend(loc="best", handletextpad=0.1, frameon=True, edgecolor="none")
    return figure


def plot_projection(projection: ScatterProjection) -> Figure:
    """Plot the rows or their averages, colored by class, and the centers."""
    ratios = projection.explained_variance_ratio
    names = [f"principal axis {number} ({ratio:.0%})" for number, ratio in enumerate(ratios, 1)]
    figure, axes = create_figure(names[0], names[1] if len(names) > 1 else "jitter", (6.4, 4.4))
    order = np.argsort(projection.class_indices >= 0, kind="stable")  # gray points are drawn first
    colors = np.array([*COLORS, GRAY])[projection.class_indices[order]]
    area = 45 if len(order) < 120 else 28
    x, y = projection.points[order].T
    axes.scatter(x, y, area, colors, alpha=0.6, linewidths=0, rasterized=True)
    size, edge = (9, 1.5) if len(projection.centers) <= 40 else (7.5, 1.1)
    axes.plot(*projection.centers.T, "+", color=TEXT_COLOR, ms=size, mew=edge)
    axes.grid(False)
    return figure
