"""Selects the labeled rows of a table, and reads their weights and ids."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from rbfkit.data.columns import parse_features
from rbfkit.data.features import Column
from rbfkit.data.findings import Finding, format_list
from rbfkit.data.table import MAX_WEIGHT, Table, to_trimmed_strings
from rbfkit.dataset.target_parsing import find_labeled_rows
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array, to_dense
from rbfkit.tasks.base import Task


def select_labeled_rows(
    table: Table, target: Sequence[str], task_type: type[Task], weights: str | None
) -> Table:
    """Return the rows with a target and a positive weight, from the file or from the column `weights`."""
    is_labeled = find_labeled_rows(table, target, task_type)
    if not is_labeled.any():
        problem = f"row with a value for {format_list(target)}" if len(table) else "rows below its header"
        raise RbfkitError(f"{table.source} has no {problem}. Provide labeled rows.")
    table = _attach_weights(_filter_and_report(table, is_labeled, "no target"), weights)
    if table.weights is None:
        return table
    if not table.weights.any():
        raise RbfkitError(f"{table.source}: every row has the weight 0. At least one must be positive.")
    return _filter_and_report(table, table.weights > 0, "the weight 0")


def read_row_ids(table: Table, name: str) -> Array:
    """Return the column `name` as text. Integers that are stored as floats are formatted as integers."""
    values = table.get_column(table.resolve_name(name, "`id` names"))
    if pa.types.is_floating(values.type):
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.int64())
    return np.array(to_trimmed_strings(values).to_pylist(), object)


def _attach_weights(table: Table, name: str | None) -> Table:
    if name is None and table.weights is not None:
        note = Finding("weights", f"{Path(table.source).name} gives its rows weights, and they are used.")
        return replace(table, findings=(*table.findings, note))
    if name is None:
        return table
    if table.weights is not None:
        raise RbfkitError(f"{table.source} already has row weights. Remove them, or unset `weights`.")
    name = table.resolve_name(name, "`weights` names")
    weights = to_dense(parse_features(table, [Column(name)]).values)[:, 0]
    if (is_invalid := ~((weights >= 0) & (weights <= MAX_WEIGHT))).any():
        raise table.make_error(name, is_invalid, f"is not a valid weight; expected 0 to {MAX_WEIGHT:g}.")
    return replace(table, weights=weights)


def _filter_and_report(table: Table, mask: Array, reason: str) -> Table:
    if not (count := int((~mask).sum())):
        return table
    rows, first = ("rows", "the first ") if count > 1 else ("row", "")
    location = f"{table.line_unit} {table.line_numbers[mask.argmin()]} of {Path(table.source).name}"
    message = f"Left out {count:,} {rows} with {reason}, {first}at {location}."
    return replace(table.filter_rows(mask), findings=(*table.findings, Finding("skipped_rows", message)))
