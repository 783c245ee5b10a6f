"""Selects the outputs that an explanation refers to, and measures their changes, for each task."""

import numpy as np

from rbfkit.data.columns import find_label_indices
from rbfkit.data.findings import format_list
from rbfkit.dataset.task_descriptions import get_output_noun
from rbfkit.errors import RbfkitError, format_suggestion
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Task
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.regression import Regression


def select_explained_outputs(model: Model, outputs: Array) -> tuple[Array, Array, Array | None]:
    """Return the row and output index of each prediction, and the runner-up's index for single-label data.

    `outputs` are raw, (rows, outputs). A row without a predicted label gets its most probable one.
    """
    if isinstance(model.task, Regression):
        rows, targets = np.indices(outputs.shape).reshape(2, -1)
        return rows, targets, None
    decisions = model.output_layer.predict_part("decided", outputs).copy()
    if isinstance(model.task, Multiclass):
        runners_up = np.where(decisions, -np.inf, outputs).argmax(axis=1)
        return np.arange(len(outputs)), decisions.argmax(axis=1), runners_up
    is_empty = ~decisions.any(axis=1)
    top_labels = model.output_layer.predict_part("probabilities", outputs).argmax(axis=1)
    decisions[is_empty, top_labels[is_empty]] = True
    rows, labels = np.nonzero(decisions)
    return rows, labels, None


def build_contrasts(model: Model, outputs: Array, output_name: object) -> tuple[Array, Array]:
    """Return each row's explained output index, and its weights on the raw `outputs`, (rows, outputs).

    The explained output is `output_name`, or else the predicted one. Two classes have one
    `decision_function`, so their weights do not depend on it.
    """
    task, predict_part = model.task, model.output_layer.predict_part
    if output_name is not None:
        indices = np.full(len(outputs), _find_output_index(task, output_name))
    elif not isinstance(task, Regression):
        indices = (predict_part("decided", outputs) + predict_part("probabilities", outputs)).argmax(axis=1)
    elif len(task.columns) == 1:
        indices = np.zeros(len(outputs), int)
    else:
        raise RbfkitError(f"Set `output` (--output) to the target to explain: {format_list(task.columns)}.")
    return indices, get_contrasts(model, indices)


def get_contrasts(model: Model, output_indices: Array) -> Array:
    """Return (rows, outputs): the weights on the raw outputs that give each row's explained output."""
    if model.task.is_binary:
        return np.tile([-0.5, 0.5], (len(output_indices), 1))
    return np.asarray(output_indices[:, None] == np.arange(len(model.task.output_names)), float)


def _find_output_index(task: Task, name: object) -> int:
    (index,) = find_label_indices([str(name)], task.output_names)
    if index < 0:
        suggestion = format_suggestion(name, task.output_names)
        raise RbfkitError(f"The model has no {get_output_noun(task)} {name!r}. {suggestion}")
    return index


def compute_output_support(task: Task, contributions: Array, output_index: int) -> Array:
    """Return `contributions` signed in favor of class `output_index`; for regression, their magnitudes."""
    if isinstance(task, Regression):
        return np.asarray(np.abs(contributions))
    return -contributions if task.is_binary and output_index == 0 else contributions


def measure_prediction_change(model: Model, before: Array, after: Array) -> Array:
    """Return (rows, targets or 1): the distance between the predictions of the raw `before` and `after`.

    It is the total variation distance for classes, and the L1 distance of the probabilities for labels. For
    regression it is each target's absolute change, in standard deviations of its predictions for `before`.
    """
    part = "predicted" if isinstance(model.task, Regression) else "probabilities"
    reference = model.output_layer.predict_part(part, before)
    changes = np.abs(model.output_layer.predict_part(part, after) - reference)
    if isinstance(model.task, Regression):
        return np.asarray(changes / np.maximum(reference.std(axis=0), 1e-300))
    return np.asarray(changes.sum(axis=1, keepdims=True) / (2 if isinstance(model.task, Multiclass) else 1))
