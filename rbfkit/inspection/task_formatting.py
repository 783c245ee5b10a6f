"""Sentences and display tables whose wording depends on the task."""

from collections.abc import Mapping

import numpy as np

from rbfkit.dataset.prediction_columns import get_output_column_names
from rbfkit.formatting import format_score
from rbfkit.inspection.explained_outputs import compute_output_support
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Prediction, Task
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.regression import Regression

MAX_LOG_ODDS = 30
MAX_NODE_CLASSES, MIN_NODE_CLASS_FRACTION = 4, 0.05  # for the classes that describe a node


def describe_stratification(task: Task) -> str:
    return {
        "single-label": "stratified by class",
        "multi-label": "iteratively stratified by label",
        "regression": "stratified by quantiles of the target",
    }[task.name]


def format_effect(model: Model, output_index: int, contribution: float) -> str:
    """Return a phrase for a column's `contribution` to one output, such as "odds of yes × 1.50"."""
    task, name = model.task, model.task.output_names[output_index]
    if isinstance(task, Regression):
        magnitude = float(f"{abs(contribution):.3g}")
        return f"{'raises' if contribution > 0 else 'lowers'} {name} by {magnitude:,.10g}"
    support = float(compute_output_support(task, np.array(contribution), output_index))
    if task.is_binary and "sharpness" in model.output_layer.fitted:  # the log odds are linear in the output
        factor = np.exp(min(2 * model.output_layer.inverse_temperature * abs(support), MAX_LOG_ODDS))
        return f"odds of {name} {'×' if support > 0 else '÷'} {factor:,.{2 if factor < 10 else 0}f}"
    return f"{'for' if support > 0 else 'against'} {name} ({support:+.2g})"


def format_row_prediction(task: Task, prediction: Prediction) -> tuple[list[str], dict[str, float], str]:
    """Return the first row's predicted labels or values, its probabilities by class, and a text of both."""
    if isinstance(task, Regression):
        values = prediction["predicted"][0]
        targets = zip(task.columns, values, prediction["interval"][0], strict=True)
        texts = [f"{name} = {value:.5g} ({low:.5g} to {high:.5g})" for name, value, (low, high) in targets]
        return list(map(str, values)), {}, ", ".join(texts)
    p = dict(zip(map(str, task.output_names), prediction["probabilities"][0].tolist(), strict=True))
    labels = [name for name, is_predicted in zip(p, prediction["decided"][0], strict=True) if is_predicted]
    text = ", ".join(f"{name} (p = {p[name]:.3f})" for name in labels) or "no label"
    if isinstance(task, Multiclass) and task.mistakes is not None and p[labels[0]] < max(p.values()):
        text += ", which has the least expected cost"
    return labels, p, text


def summarize_node_targets(task: Task, target_means: Array) -> dict[str, float]:
    """Return a node's mean targets by name. Classes are sorted by frequency, and absent ones are omitted."""
    means = dict(zip(map(str, task.output_names), target_means.tolist(), strict=True))
    if isinstance(task, Regression):
        return {name: mean for name, mean in means.items() if not np.isnan(mean)}
    return {name: mean for name, mean in sorted(means.items(), key=lambda item: -item[1]) if mean > 0}


def format_node_targets(task: Task, targets: Mapping[str, float]) -> str:
    """Format a result of `summarize_node_targets`."""
    if isinstance(task, Regression):
        return ", ".join(f"{name} ≈ {mean:.5g}" for name, mean in targets.items())
    items = list(targets.items())[:MAX_NODE_CLASSES]
    items = items[:1] + [item for item in items[1:] if item[1] >= MIN_NODE_CLASS_FRACTION]
    return ", ".join(f"{name} ({fraction:.0%})" for name, fraction in items) or "no label"


def build_node_columns(task: Task, target_means: Array) -> dict[str, Array]:
    """Return the target columns of the table of prototypes, from `target_means`, (nodes, outputs)."""
    if isinstance(task, Regression):
        return {f"target_{name}": means for name, means in zip(task.columns, target_means.T, strict=True)}
    fractions = dict(zip(get_output_column_names(task), target_means.T, strict=True))
    return {"class": np.array(task.output_names)[target_means.argmax(axis=1)], **fractions}


def build_plot_groups(task: Task, Y: Array) -> tuple[list[str], Array]:
    """Return the names and row masks, (rows, groups), of the classes, or the fullest target's quartiles."""
    if not isinstance(task, Regression):
        return list(map(str, task.output_names)), Y
    index = int(np.isnan(Y).sum(axis=0).argmin())
    y = Y[:, index]
    is_present = ~np.isnan(y)
    quartiles = np.searchsorted(np.quantile(y[is_present], [0.25, 0.5, 0.75]), y)
    masks = (quartiles[:, None] == np.unique(quartiles[is_present])) & is_present[:, None]
    return [f"{task.columns[index]} ≈ {format_score(y[mask].mean())}" for mask in masks.T], masks
