"""Predictions and true targets as named columns, for `predict` and `predictions.csv`."""

from collections.abc import Sequence

import numpy as np

from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Prediction, Task
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.multilabel import MultiLabel
from rbfkit.tasks.regression import Regression


def get_output_column_names(task: Task) -> list[str]:
    """Return the column name of each output's probability or predicted value."""
    if isinstance(task, Regression):
        return [f"predicted{suffix}" for suffix in _get_target_suffixes(task)]
    return [f"p_{name}" for name in task.output_names]


def build_prediction_columns(task: Task, prediction: Prediction) -> dict[str, Array]:
    """Return the decisions and probabilities, or each target's predicted value and interval."""
    if isinstance(task, Regression):
        columns = {}
        for index, suffix in enumerate(_get_target_suffixes(task)):
            columns[f"predicted{suffix}"] = prediction["predicted"][:, index]
            columns[f"low{suffix}"], columns[f"high{suffix}"] = prediction["interval"][:, index].T
        return columns
    probabilities = dict(zip(get_output_column_names(task), prediction["probabilities"].T, strict=True))
    return build_target_columns(task, prediction["decided"], "predicted") | probabilities


def build_quantile_columns(task: Task, probabilities: Sequence[float], quantiles: Array) -> dict[str, Array]:
    """Return columns such as `quantile_0.95` from `quantiles`, (rows, targets, probabilities)."""
    return {
        f"quantile_{probability}{suffix}": quantiles[:, target, index]
        for target, suffix in enumerate(_get_target_suffixes(task))
        for index, probability in enumerate(probabilities)
    }


def build_target_columns(task: Task, Y: Array, prefix: str = "true") -> dict[str, Array]:
    """Decode `Y`, (rows, outputs), into one column of classes, or into one column per label or target."""
    match task:
        case Multiclass():
            return {prefix: np.array(task.classes)[Y.argmax(axis=1)]}
        case MultiLabel():
            return {f"{prefix}_{name}": y for name, y in zip(task.classes, Y.astype(np.int8).T, strict=True)}
    return {prefix + suffix: y for suffix, y in zip(_get_target_suffixes(task), Y.T, strict=True)}


def _get_target_suffixes(task: Task) -> list[str]:
    return [f"_{name}" for name in task.columns] if len(task.columns) > 1 else [""]
