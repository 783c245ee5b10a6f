"""Validates target values: undeclared missing-value codes, and extreme outliers."""

import re
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from rbfkit.data.findings import Finding, format_list
from rbfkit.data.number_parsing import NUMBER
from rbfkit.data.outliers import FENCE_FACTOR, compute_inlier_ranges
from rbfkit.data.sentinels import find_sentinels, format_number, format_numbers
from rbfkit.data.table import MISSING, Table
from rbfkit.dataset.target_parsing import FALSE_PATTERN, TRUE_PATTERN
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Label, Task
from rbfkit.tasks.multiclass import Multiclass

STUDY_HINT = (
    "List the code under `missing_values` (--missing-value) to read it as missing, "
    "or the column under `keep` (--keep) if the value is genuine."
)
MISSING_LABEL = re.compile(rf"{MISSING}|\*\*+")
REGION_CODE = re.compile("[A-Z]{2,5}")  # beside EU or APAC, the class NA is North America
MIN_NA_CLASS_FRACTION = 0.2  # beside other names, a rarer NA is taken for R's missing value
RARE_CLASS_ROWS = 5  # a class with fewer rows is absent from at least one of five folds
MIN_CLASS_SENTINEL = 999  # 99 is a common code for the class "other"


def check_targets(
    task: Task,
    Y: Array,
    table: Table,
    hint: str,
    keep_columns: Collection[str] = (),
    training_classes: Collection[Label] = (),
    training_Y: Array | None = None,
) -> list[Finding]:
    """Return findings for sentinels and outliers in the targets that are not in `keep_columns`.

    `table` only locates the rows in messages, so it needs no columns. `hint` ends the message on sentinels.
    `training_classes` are already accepted, and `training_Y` is the reference for a test file, which may
    have too few rows to show a gap.
    """
    if isinstance(task, Multiclass) and task.columns[0] not in keep_columns:
        return list(_check_classes(task, Y, table, hint, training_classes))
    if task.kind != "regression":
        return []
    findings = []
    for index, name in enumerate(task.columns):
        y = Y[:, index]
        if (is_missing := np.isnan(y)).all():
            continue
        pooled = y if training_Y is None else np.concatenate([training_Y[:, index], y])
        pooled = pooled[~np.isnan(pooled)]
        sentinels = [] if name in keep_columns else [value for value in find_sentinels(pooled) if value in y]
        if sentinels:
            valid = pooled[~np.isin(pooled, sentinels)]
            message = (
                f"{format_location(table, name, np.isin(y, sentinels))}: {format_numbers(sentinels)} looks "
                f"like a missing-value code; the other values are {valid.min():g} to {valid.max():g}. {hint}"
            )
            findings.append(Finding("target_sentinels", message, (name,), "warning"))
        else:
            filled = np.where(is_missing, np.median(pooled), y)  # stays aligned with `table`
            findings += _check_outliers(name, filled, pooled, table, name in keep_columns)
    counts = zip(task.columns, np.count_nonzero(~np.isnan(Y), axis=0), strict=True)
    if incomplete := {name: f"{name!r} in {count:,}" for name, count in counts if count < len(Y)}:
        message = f"Each target uses the rows that have it: {format_list(incomplete.values(), quote=False)}"
        findings.append(Finding("skipped_rows", f"{message} of {len(Y):,} rows.", tuple(incomplete)))
    return findings


def reject_target_sentinels(findings: Iterable[Finding], hint: str = "") -> None:
    """Raise the first `target_sentinels` finding as an error, with `hint` appended."""
    for finding in findings:
        if finding.kind == "target_sentinels":
            raise RbfkitError(f"{finding.message} {hint}".rstrip())


def format_location(table: Table, column_name: str, mask: Array) -> str:
    numbers = format_list(table.line_numbers[mask].tolist(), quote=False)
    unit = f"{table.line_unit}s" if mask.sum() > 1 else table.line_unit
    return f"{table.source}, {unit} {numbers}, column {column_name!r}"


def _check_outliers(name: str, y: Array, pooled: Array, table: Table, is_exempt: bool) -> Iterator[Finding]:
    """Yield a warning for outliers beyond a wide gap, or a note for a heavy tail, which has no such gap."""
    for low, high in compute_inlier_ranges(pooled[:, None]).values():
        distances = np.maximum(low - y, y - high)
        if not (is_outlier := distances > 0).any():
            continue
        is_error_like = not is_exempt and distances[is_outlier].min() > FENCE_FACTOR * (high - low)
        message = (
            f"{format_location(table, name, is_outlier)}: the target has extreme values, as far as "
            f"{format_number(y[distances.argmax()])}; the others are {low:g} to {high:g}. They are used "
            "unchanged and dominate the squared error. Correct or remove any that are mistakes."
        )
        yield Finding("target_outliers", message, (name,), "warning" if is_error_like else "note")


def _check_classes(
    task: Multiclass, Y: Array, table: Table, hint: str, training_classes: Collection[Label]
) -> Iterator[Finding]:
    labels = [str(label) for label in task.classes]
    ordinary = [label for label in labels if not MISSING_LABEL.fullmatch(label)]
    are_numbers = all(map(NUMBER.fullmatch, ordinary))
    are_booleans = all(re.fullmatch(f"{TRUE_PATTERN}|{FALSE_PATTERN}", label) for label in ordinary)
    sentinels = find_sentinels(np.array(ordinary, float)) if are_numbers else []
    sentinels = [value for value in sentinels if value <= -99 or value >= MIN_CLASS_SENTINEL]
    for index, label in enumerate(labels):
        if task.classes[index] in training_classes or not Y[:, index].any():
            continue
        if label == "NA" and not (are_numbers or are_booleans):
            is_region = any(map(REGION_CODE.fullmatch, ordinary))
            is_sentinel = not is_region and bool(Y[:, index].mean() < MIN_NA_CLASS_FRACTION)
        else:
            is_sentinel = label not in ordinary or (are_numbers and float(label) in sentinels)
        if is_sentinel:
            location = format_location(table, task.columns[0], Y[:, index])
            message = f"{location}: the class {label!r} looks like a missing-value code. {hint}"
            yield Finding("target_sentinels", message, task.columns, "warning")
