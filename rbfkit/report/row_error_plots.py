"""Plots of every held-out row's error under each method, for `compare --with-rows`."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from rbfkit.numerics.arrays import Array
from rbfkit.report.plot_style import COLORS, GRAY, create_figure, format_axis_label
from rbfkit.report.residual_sections import MAX_PLOTTED_TARGETS
from rbfkit.tasks.base import Task

MAX_PLOTTED_METHODS = 12
JITTER = 0.3  # in distances between methods


def plot_row_errors(task: Task, errors_by_method: Mapping[str, Array]) -> list[tuple[str, Figure]]:
    """Return a caption and a strip plot for each regression target, or one for a classifier.

    Each method's errors are those of `compute_row_errors`.
    """
    methods = list(errors_by_method)[:MAX_PLOTTED_METHODS]
    if task.kind == "regression":
        label, captions = "residual", [f"True less predicted {name}." for name in task.columns]
    else:
        label, captions = "error", ["The probability given to wrong answers, from 0 to 1."]
    plots = []
    for index, caption in enumerate(captions[:MAX_PLOTTED_TARGETS]):
        figure, axes = create_figure(label, "", (4.8, 1 + 0.4 * len(methods)), left_margin=1.7)
        axes.axvline(0, color=GRAY, linestyle="--", linewidth=1)
        for position, method in enumerate(methods):
            errors = errors_by_method[method][:, index]
            y = position + np.random.default_rng(0).uniform(-JITTER, JITTER, len(errors))
            axes.scatter(errors, y, 12, COLORS[0], alpha=0.55, linewidths=0, rasterized=True)
        axes.set_yticks(range(len(methods)), [format_axis_label(name, 24) for name in methods], fontsize=8.5)
        axes.set_ylim(len(methods) - 0.5, -0.5)
        plots.append((caption, figure))
    return plots
