"""Infers the task from the target. A target that could be classes or numbers gets a note or an error."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from rbfkit.data.findings import Finding
from rbfkit.data.number_parsing import parse_numbers
from rbfkit.data.table import FactorizedText, Table
from rbfkit.data.units import Measurements
from rbfkit.dataset.target_parsing import MISSING_CLASS_PATTERN
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Task, TaskKind
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.multilabel import MultiLabel
from rbfkit.tasks.regression import Regression

MAX_INFERRED_CLASSES = 20
MIN_CONTINUOUS_VALUES = 5  # distinct values
TASK_HINT = "with `task` (--task)"

type TargetType = Literal["classes", "class codes", "continuous", "few values", "ambiguous", "identifier"]


def infer_task(
    table: Table, names: Sequence[str], is_list: bool, kind: TaskKind | None, is_categorical: bool
) -> tuple[type[Task], list[Finding]]:
    """Return the task type for the target columns `names`, and notes on an uncertain choice.

    `is_list` means that `target` is a list, `kind` is the setting `task`, and `is_categorical` means that the
    target is listed under `categorical`.
    """
    if kind == "regression":
        return Regression, []
    if is_list:
        target_types = (_infer_target_type(table, name) for name in names)
        is_continuous = not kind and any(t in ("continuous", "few values") for t in target_types)
        return Regression if is_continuous else MultiLabel, []
    (name,) = names
    if kind or is_categorical or pa.types.is_dictionary(table.get_column(name).type):
        return Multiclass, []
    match _infer_target_type(table, name):
        case "continuous":
            return Regression, []
        case "few values":
            message = f"The numbers in {name!r} rarely repeat, so they are read as amounts. For classes,"
            return Regression, [Finding("classes", f"{message} say classification {TASK_HINT}.", (name,))]
        case "class codes":
            message = f"The numbers in {name!r} are taken for classes. For amounts,"
            return Multiclass, [Finding("classes", f"{message} say regression {TASK_HINT}.", (name,))]
        case "ambiguous":
            raise RbfkitError(
                f"{table.source}, column {name!r}: its many integers may be quantities or class codes. "
                "Set `task` (--task) to regression or classification."
            )
        case "identifier":
            raise RbfkitError(
                f"{table.source}, column {name!r}: most values are unique, so the target looks like an "
                "identifier. Choose another. If these are classes, set `task` (--task) to classification."
            )
    return Multiclass, []


def _is_continuous_sample(counts: Array, is_consecutive: bool, is_numbering: bool) -> bool:
    """Return whether values with these row `counts` repeat too rarely to be classes, as in a small table."""
    value_count = len(counts)
    if 2 * value_count > counts.sum():
        return value_count >= (MIN_CONTINUOUS_VALUES if is_consecutive else 3)
    if is_numbering or value_count < MIN_CONTINUOUS_VALUES:
        return False
    has_thin_tails = np.count_nonzero(counts == 1) >= value_count / 4
    has_many_classes = MAX_INFERRED_CLASSES / 2 < value_count <= MAX_INFERRED_CLASSES
    return bool(np.median(counts) <= 2 or (has_many_classes and has_thin_tails))


def _infer_target_type(table: Table, name: str) -> TargetType:
    if pa.types.is_duration(table.get_column(name).type):
        return "continuous"
    text = FactorizedText.from_column(table.get_column(name))
    counts = np.bincount(text.codes, minlength=len(text.uniques))
    is_present = ~text.fullmatch(MISSING_CLASS_PATTERN)
    has_many_values = is_present.sum() > MAX_INFERRED_CLASSES
    is_mostly_unique = 2 * is_present.sum() > counts[is_present].sum()
    measurements = Measurements.from_text(text)
    numerals = measurements.numerals if has_many_values or measurements.is_measurement_column() else text
    try:
        values = parse_numbers(table, name, numerals)[0]
    except RbfkitError:  # such as 1.5 beside 1,5, which are classes if they are few
        if has_many_values:
            raise
        return "classes"
    values, is_number = values[~np.isnan(values)], ~np.isnan(values)
    if 2 * is_number.sum() <= is_present.sum():
        return "identifier" if has_many_values and is_mostly_unique else "classes"
    has_fractions = bool((values % 1).any())
    repeats_rarely = is_mostly_unique or np.median(counts[is_present]) <= 2
    if (has_fractions and (has_many_values or is_mostly_unique)) or (has_many_values and repeats_rarely):
        return "continuous"
    is_consecutive = np.ptp(values) < len(values)
    is_numbering = is_consecutive and values.min() in (0, 1)  # as class codes usually are
    if _is_continuous_sample(counts[is_number], is_consecutive, is_numbering):
        return "few values"
    if has_many_values and not is_numbering:
        return "ambiguous"
    return "class codes" if len(values) > 2 else "classes"
