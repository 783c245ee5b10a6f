"""Resolves the settings `costs` and `positive` against a task's classes."""

import re
from dataclasses import replace

import numpy as np

from rbfkit.data.columns import find_label_indices
from rbfkit.dataset.target_parsing import FALSE_PATTERN, TRUE_PATTERN
from rbfkit.errors import SettingError, format_suggestion
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Task
from rbfkit.tasks.costs import Costs, build_cost_matrix
from rbfkit.tasks.multiclass import Multiclass


def apply_costs(task: Task, costs: Costs | None, positive: str | None, Y: Array) -> Task:
    """Return `task` with its misclassification costs and its positive class.

    If `Y` has two classes, the default positive class has the higher cost of a false negative. Ties go to
    the true one of a pair such as yes/no, and then to the rarer one.
    """
    if not isinstance(task, Multiclass):
        if costs is None and positive is None:
            return task
        message = f"requires single-label data, and the task is {task.name}. Remove it."
        raise SettingError(message, ("positive" if costs is None else "costs",))
    if costs is not None:
        entries = []
        for actual, row in costs.items():
            for predicted, cost in row.items():
                actual_name = _resolve_class(task, actual, "costs", actual)
                predicted_name = _resolve_class(task, predicted, "costs", actual, predicted)
                entries.append((actual_name, predicted_name, cost))
        task = replace(task, mistakes=tuple(entries))
    if positive is not None:
        return replace(task, positive=_resolve_class(task, positive, "positive"))
    pair = np.flatnonzero(Y.any(axis=0))  # a test file may have further classes
    if task.positive is not None or len(pair) != 2:
        return task
    names = [str(task.classes[index]) for index in pair]
    miss_costs = build_cost_matrix(task.mistakes or (), names).sum(axis=1)
    is_true = [
        bool(re.fullmatch(TRUE_PATTERN, name) and re.fullmatch(FALSE_PATTERN, other))
        for name, other in (names, names[::-1])
    ]
    order = np.lexsort((-Y[:, pair].sum(axis=0), np.array(is_true), miss_costs))
    return replace(task, positive=names[order[-1]])


def _resolve_class(task: Multiclass, name: str, *setting_path: str) -> str:
    """Return the task's spelling of the class `name`."""
    (index,) = find_label_indices([name], task.classes)
    if index < 0:
        suggestion = format_suggestion(name, task.classes)
        raise SettingError(f"there is no class {name!r}. {suggestion}", setting_path)
    return str(task.classes[index])
