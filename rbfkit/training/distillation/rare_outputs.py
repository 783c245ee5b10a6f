"""Outputs without support, which differ from their most frequent value in fewer than five rows.

A student that learned such a class, label or target would identify these rows, so it learns a constant.
"""

import numpy as np

from rbfkit.dataset.dataset import Dataset
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Task
from rbfkit.training.partition import get_support_groups, has_subset_support


def find_rare_outputs(dataset: Dataset) -> tuple[str, ...]:
    """Return the names of the outputs of `dataset` that lack support."""
    all_group_codes, names = get_support_groups(dataset), []
    for name, column in zip(dataset.task.output_names, dataset.Y.T, strict=True):
        values, group_codes = column[~np.isnan(column)], all_group_codes[~np.isnan(column)]
        median = np.partition(values, len(values) // 2)[len(values) // 2]
        is_informative = values != median if dataset.task.has_independent_outputs else values
        if not has_subset_support(is_informative, group_codes):
            names.append(str(name))
    return tuple(names)


def mask_rare_outputs(teacher: Model, train: Dataset) -> Array:
    """Return a mask of the outputs without support, by the targets of `train` if it has any."""
    names = find_rare_outputs(train) if train.Y.size else teacher.rare_outputs
    return np.isin([str(name) for name in teacher.task.output_names], names)


def can_suppress(task: Task, is_rare: Array) -> bool:
    """Return whether anything remains to predict without the rare outputs."""
    return bool(np.count_nonzero(~is_rare) >= (1 if task.has_independent_outputs else 2))


def suppress_outputs(task: Task, outputs: Array, is_rare: Array, reference: Array) -> Array:
    """Return `outputs`, (rows, outputs), with the rare ones at their median over the `reference` outputs.

    Among exclusive classes the margin is made constant, since the sum of the others reveals a rare output.
    """
    if not is_rare.any() or not can_suppress(task, is_rare):
        return outputs

    def compute_baseline(rows: Array) -> Array | float:
        return 0.0 if task.has_independent_outputs else rows[:, ~is_rare].mean(axis=1, keepdims=True)

    margins = np.median(reference - compute_baseline(reference), axis=0)
    return np.where(is_rare, compute_baseline(outputs) + margins, outputs)
