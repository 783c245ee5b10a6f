"""Plots of decision thresholds and of partial dependence."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rbfkit.inspection.partial_dependence import PartialDependence
from rbfkit.inspection.spec_formatting import format_column_value
from rbfkit.numerics.arrays import Array
from rbfkit.report.plot_style import COLORS, GRAY, create_figure, format_axis_label
from rbfkit.study.diagnostics import CostCurve, ThresholdCurve

MAX_CURVE_POINTS = 400
UNIT_AXIS_LIMITS = (-0.02, 1.02)
PANEL_SIZE_INCHES = (3.3, 2.5)


def plot_roc(curves: Sequence[ThresholdCurve]) -> Figure:
    figure, axes = create_figure("share of the others that are flagged", "share that is caught")
    axes.plot([0, 1], [0, 1], color=GRAY, linestyle="--", linewidth=1)
    for curve, color in zip(curves, COLORS, strict=False):
        positives, negatives = curve.true_positives[-1], curve.false_positives[-1]
        x, y = np.r_[0, curve.false_positives] / negatives, np.r_[0, curve.true_positives] / positives
        axes.plot(*_downsample_curve(x, y), color=color)
        tp, fp = curve.operating_point
        axes.plot(fp / negatives, tp / positives, "o", color=color, mec="white", ms=9)
    axes.set(xlim=UNIT_AXIS_LIMITS, ylim=UNIT_AXIS_LIMITS)
    return figure


def plot_precision_recall(curves: Sequence[ThresholdCurve]) -> Figure:
    figure, axes = create_figure("share that is caught (recall)", "flags that are right (precision)")
    for curve, color in zip(curves, COLORS, strict=False):
        positives = curve.true_positives[-1]
        precision = curve.true_positives / (curve.true_positives + curve.false_positives)
        axes.plot(*_downsample_curve(curve.true_positives / positives, precision), color=color)
        tp, fp = curve.operating_point
        if tp + fp:
            axes.plot(tp / positives, tp / (tp + fp), "o", color=color, mec="white", ms=9)
    if len(curves) == 1:
        axes.axhline(curves[0].true_positives[-1], color=GRAY, linestyle="--", linewidth=1)
    axes.set(xlim=UNIT_AXIS_LIMITS, ylim=UNIT_AXIS_LIMITS)
    return figure


def plot_cost_curve(curve: CostCurve) -> Figure:
    figure, axes = create_figure("probability from which a row is flagged", "cost per row")
    axes.plot(*_downsample_curve(curve.thresholds, curve.costs), color=COLORS[0])
    axes.axvline(curve.bayes_threshold, color=GRAY, linestyle="--", linewidth=1)
    axes.axhline(curve.model_cost, color=COLORS[1], linewidth=1)
    axes.set(xlim=UNIT_AXIS_LIMITS, ylim=(0, None))
    return figure


def plot_partial_dependence(
    effect: PartialDependence, outputs: Sequence[int], limits: tuple[float, float], is_probability: bool
) -> Figure:
    """Plot `effect` for each of `outputs`. `limits` is the range of the prediction axis, for all columns."""
    column, is_categorical = effect.column, effect.column.kind != "numeric"
    figure, axes = create_figure("", "", PANEL_SIZE_INCHES, left_margin=1.3 if is_categorical else 0.68)
    for output, color in zip(outputs, COLORS, strict=False):
        predicted = effect.predictions[:, output]
        if is_categorical:
            order = np.argsort(effect.predictions[:, outputs[0]])
            axes.plot(predicted[order], range(len(order)), "o", color=color, clip_on=False)
            names = [format_axis_label(format_column_value(column, code), 18) for code in effect.grid[order]]
            axes.set_yticks(range(len(order)), names, fontsize=8.5)
            axes.set(xlim=limits, ylim=(-0.7, len(order) - 0.3))
        else:
            x = (effect.grid * 86_400).astype("datetime64[s]") if column.quantity == "date" else effect.grid
            axes.plot(x, predicted, color=color, marker="o", ms=2.5)
            axes.set(ylim=limits)
    if column.quantity == "date":
        axes.tick_params("x", rotation=30, labelsize=7)
    else:
        axes.locator_params("x", nbins=4)
    if is_probability:
        (axes.xaxis if is_categorical else axes.yaxis).set_major_formatter(PercentFormatter(1, 0))
    return figure


def _downsample_curve(x: Array, y: Array) -> tuple[Array, Array]:
    indices = np.unique(np.linspace(0, len(x) - 1, MAX_CURVE_POINTS).astype(int))
    return x[indices], y[indices]
