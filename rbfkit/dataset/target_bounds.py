"""Validates the setting `target_bounds`, and applies it to a task."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from rbfkit.data.table import Table
from rbfkit.dataset.target_checks import format_location
from rbfkit.errors import RbfkitError, SettingError, format_suggestion
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Task
from rbfkit.tasks.bounds import Bounds, mask_out_of_bounds
from rbfkit.tasks.regression import Regression

type TargetBounds = Bounds | dict[str, Bounds]  # for every target, or by name


def parse_target_bounds(value: Any) -> TargetBounds | None:
    """Return the setting as pairs of floats and None. Raise SettingError if it is invalid."""
    if isinstance(value, Mapping):
        return {str(name): _parse_bounds(pair, str(name)) for name, pair in value.items()}
    return None if value is None else _parse_bounds(value)


def _parse_bounds(pair: Any, *path: str) -> Bounds:
    is_pair = isinstance(pair, list | tuple | np.ndarray) and len(pair) == 2
    if not is_pair or not all(bound is None or _is_number(bound) for bound in pair):
        message = f"expected [low, high], each a number or null, such as [0, null]; got {repr(pair)[:60]}."
        raise SettingError(message, path)
    low, high = -math.inf if pair[0] is None else pair[0], math.inf if pair[1] is None else pair[1]
    if low >= high:
        raise SettingError(f"the lower bound must be below the upper one; got [{low:g}, {high:g}].", path)
    return float(low) if low > -math.inf else None, float(high) if high < math.inf else None


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def declare_bounds(task: Task, setting: TargetBounds | None, Y: Array, table: Table) -> Task:
    """Return `task` with the bounds in `setting`, and raise RbfkitError if `Y` is outside them.

    `table` only locates the rows in the message.
    """
    if setting is None:
        return task
    if not isinstance(task, Regression):
        raise RbfkitError("`target_bounds` is for regression, and the target has classes. Remove it.")
    by_name = setting if isinstance(setting, dict) else dict.fromkeys(task.columns, setting)
    for name in by_name:
        if name not in task.columns:
            suggestion = format_suggestion(name, task.columns)
            raise RbfkitError(f"`target_bounds` names {name!r}, which is not a target. {suggestion}")
    bounds = tuple(by_name.get(name) for name in task.columns)
    for name, y, is_outside in zip(task.columns, Y.T, mask_out_of_bounds(Y, bounds).T, strict=True):
        if is_outside.any():
            raise RbfkitError(
                f"{format_location(table, name, is_outside)}: {y[is_outside][0]:.10g} is outside "
                f"`target_bounds` {format_bounds(by_name[name])}. Correct those rows, or widen the bounds."
            )
    return replace(task, bounds=bounds)


def format_bounds(bounds: Bounds) -> str:
    return "[" + ", ".join("null" if bound is None else f"{bound:.10g}" for bound in bounds) + "]"
