"""Aligns the outputs of two tasks, where a test file or an update has classes that training lacked."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rbfkit.data.columns import find_label_indices
from rbfkit.data.findings import format_list
from rbfkit.data.number_parsing import NUMBER
from rbfkit.dataset.target_parsing import sort_class_names
from rbfkit.dataset.task_descriptions import format_output_count
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Label, Task
from rbfkit.tasks.costs import CostEntries, build_cost_matrix
from rbfkit.tasks.multiclass import Multiclass


def concatenate_targets(task: Task, Y: Array, test_task: Task, test_Y: Array) -> tuple[Task, Array]:
    """Return the task and Y of the training and test rows, with any new classes in sorted order."""
    Y = np.vstack([np.pad(Y, ((0, 0), (0, test_Y.shape[1] - Y.shape[1]))), test_Y])
    if not isinstance(task, Multiclass) or test_task == task:
        return task, Y
    indices = {str(label): index for index, label in enumerate(test_task.output_names)}
    order = [indices[name] for name in sort_class_names(list(indices))]
    return replace(task, classes=tuple(test_task.output_names[index] for index in order)), Y[:, order]


def merge_outputs(task: Task, other: Task) -> tuple[Task, Array, Array]:
    """Return `task` with the new classes of `other`, and the indices in it of both tasks' outputs."""
    if isinstance(task, Multiclass) and isinstance(other, Multiclass):
        merged = _add_classes(task, other.classes)
        indices = find_label_indices(map(str, task.classes), merged.classes)
        other_indices = find_label_indices(map(str, other.classes), merged.classes)
        return merged, np.array(indices), np.array(other_indices)
    if other.name != task.name or len(other.output_names) != len(task.output_names):
        raise RbfkitError(f"y has {format_output_count(other)}; expected {format_output_count(task)}.")
    identity = np.arange(len(task.output_names))
    if set(other.columns) == set(task.columns):
        return task, identity, np.array([task.columns.index(name) for name in other.columns])
    return task, identity, identity


def _add_classes(task: Multiclass, labels: Sequence[Label]) -> Multiclass:
    indices = find_label_indices(map(str, labels), task.classes)
    new = [label for label, index in zip(labels, indices, strict=True) if index < 0]
    if not new:
        return task
    if len(new) == len(labels) > 1 and isinstance(new[0], str) != isinstance(task.classes[0], str):
        raise RbfkitError(
            f"The new rows' classes ({format_list(new)}) differ in type from the training classes "
            f"({format_list(task.classes)}). Use the same type."
        )
    cost_entries = task.mistakes and _extend_costs(task.mistakes, task.classes, new)
    return replace(task, classes=_merge_classes(task.classes, new), mistakes=cost_entries)


def _merge_classes(classes: Sequence[Label], new: Sequence[Label]) -> tuple[Label, ...]:
    """Return the sorted union in one type: that of `classes`, if `new` converts to it."""
    names = list(map(str, new))
    if isinstance(classes[0], str) or not all(map(NUMBER.fullmatch, names)):
        return sort_class_names([*map(str, classes), *names])
    is_integer = not isinstance(classes[0], float) and all(float(name).is_integer() for name in names)
    return tuple(sorted(int(float(label)) if is_integer else float(label) for label in [*classes, *names]))


def _extend_costs(entries: CostEntries, classes: Sequence[Label], new: Sequence[Label]) -> CostEntries:
    """Give each confusion with a new class the maximum cost in the existing class's row or column."""
    matrix = build_cost_matrix(entries, classes)
    added: list[tuple[str, str, float]] = []
    for name in map(str, new):
        for index, other in enumerate(map(str, classes)):
            added += [(other, name, float(matrix[index].max())), (name, other, float(matrix[:, index].max()))]
        added += [(name, other, float(matrix.max())) for other in map(str, new) if other != name]
    return (*entries, *added)
