"""Parses the target columns of a table as classes, labels or numbers."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbfkit.data.columns import MISSING_VALUES_HINT, find_label_indices, infer_column, parse_features
from rbfkit.data.features import Column, check_magnitude
from rbfkit.data.findings import format_list
from rbfkit.data.number_parsing import NUMBER, parse_numbers
from rbfkit.data.table import MISSING, MISSING_NUMBER, FactorizedText, Table
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array, check_dense_size, to_dense
from rbfkit.tasks.base import Label, Task
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.multilabel import MultiLabel
from rbfkit.tasks.regression import Regression

MISSING_CLASS_PATTERN = r"|\?"  # `NA` and `None` can be classes
TRUE_PATTERN, FALSE_PATTERN = r"(?i:1(?:[.,]0+)?|true|yes|t|y)", r"(?i:0(?:[.,]0+)?|false|no|f|n)"


def find_labeled_rows(table: Table, names: Sequence[str], task_type: type[Task]) -> Array:
    """Return a mask, (rows,), of the rows with a value in all columns `names`, or in any for regression."""
    pattern = {Multiclass: MISSING_CLASS_PATTERN, MultiLabel: MISSING, Regression: MISSING_NUMBER}[task_type]
    is_present = []
    for name in names:
        text = FactorizedText.from_column(table.get_column(name))
        if task_type is MultiLabel:
            _check_blank_labels(table, name, text)
        is_present.append(~text.fullmatch(pattern)[text.codes])
    return np.asarray(np.any(is_present, axis=0) if task_type is Regression else np.all(is_present, axis=0))


def build_task(table: Table, names: Sequence[str], task_type: type[Task], as_text: bool) -> Task:
    """Return the task of the training rows. Classes are strings if `as_text`, and else keep their type."""
    if task_type is Multiclass:
        return Multiclass(tuple(names), _find_classes(table, names[0], as_text))
    if task_type is MultiLabel:
        return MultiLabel(tuple(names), tuple(names))
    return Regression(tuple(names), tuple(_infer_number_format(table, name) for name in names))


def parse_targets(task: Task, table: Table, names: Sequence[str]) -> tuple[Task, Array]:
    """Return `task` with any new classes appended, and Y, (rows, outputs), from the columns `names`."""
    match task:
        case Multiclass():
            classes, Y = _encode_one_hot(table, names[0], task.classes)
            return replace(task, classes=classes), Y
        case Regression():
            styles = task.styles or map(Column, names)
            columns = [replace(style, name=name) for style, name in zip(styles, names, strict=True)]
            Y = to_dense(parse_features(table, columns).values)
            check_magnitude(Y, "The target")
            return task, Y
    return task, np.column_stack([_parse_binary_label(table, name) for name in names])


def sort_class_names(names: Sequence[str]) -> tuple[str, ...]:
    """Sort by value if all names are numbers, and else lexicographically."""
    is_numeric = all(map(NUMBER.fullmatch, names))
    return tuple(sorted(names, key=lambda name: (Decimal(name) if is_numeric else 0, name)))


def _find_classes(table: Table, name: str, as_text: bool) -> tuple[Label, ...]:
    values = table.get_column(name)
    dtype = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    if not as_text and (pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or dtype == pa.bool_()):
        classes = tuple(sorted(pc.unique(values.cast(dtype)).to_pylist()))
    else:
        classes = sort_class_names(FactorizedText.from_column(values).uniques.to_pylist())
    if len(classes) < 2:
        location = f"{table.source}, column {name!r}"
        raise RbfkitError(f"{location} has one class, {classes[0]}; expected at least 2.")
    return classes


def _encode_one_hot(table: Table, name: str, classes: tuple[Label, ...]) -> tuple[tuple[Label, ...], Array]:
    """Return `classes` with the column's new classes appended, and the indicators, (rows, classes)."""
    text = FactorizedText.from_column(table.get_column(name))
    labels = text.uniques.to_pylist()
    codes = np.array(find_label_indices(labels, classes))
    new_indices = np.flatnonzero(codes < 0)
    new_classes = sort_class_names([labels[index] for index in new_indices])
    if len(new_classes) == len(labels) > 1:
        raise RbfkitError(
            f"{table.source}, column {name!r}: none of its classes ({format_list(new_classes)}) is among "
            f"the training classes ({format_list(classes)}). Spell them as in the training file."
        )
    new_codes = {label: code for code, label in enumerate(new_classes, len(classes))}
    codes[new_indices] = [new_codes[labels[index]] for index in new_indices]
    classes = (*classes, *new_classes)
    check_dense_size(len(table), len(classes), "The table of classes", f"Check that {name!r} is the target.")
    return classes, codes[text.codes, None] == np.arange(len(classes))


def _check_blank_labels(table: Table, name: str, text: FactorizedText) -> None:
    """Reject a label column of true values and blanks only, since a blank may mean false or missing."""
    is_blank = text.fullmatch("")[text.codes]
    if text.fullmatch(TRUE_PATTERN).any() and not text.fullmatch(FALSE_PATTERN).any() and is_blank.sum() > 1:
        raise table.make_error(name, is_blank, "may mean a false or a missing label. Write 0 or ?.")


def _parse_binary_label(table: Table, name: str) -> Array:
    text = FactorizedText.from_column(table.get_column(name))
    is_true = text.fullmatch(TRUE_PATTERN)
    if (is_invalid := ~(is_true | text.fullmatch(FALSE_PATTERN))).any():
        message = (
            "is not 0/1, true/false or yes/no, as a label must be. For classes, set one target, not a list. "
            f"For quantities, set `task` (--task) to regression. {MISSING_VALUES_HINT}"
        )
        raise table.make_error(name, is_invalid[text.codes], message)
    return np.asarray(is_true[text.codes])


def _infer_number_format(table: Table, name: str) -> Column:
    table = table.filter_rows(find_labeled_rows(table, [name], Regression))
    if not len(table):
        raise RbfkitError(f"{table.source} has no row with a value for {name!r}. Remove it from `target`.")
    column = infer_column(table, name).column
    if column.kind == "numeric" and column.quantity != "date":
        return column
    text = FactorizedText.from_column(table.get_column(name))
    if (is_invalid := np.isnan(parse_numbers(table, name, text)[0])[text.codes]).any():
        message = f"is not a number, as a target of regression must be. {MISSING_VALUES_HINT}"
        raise table.make_error(name, is_invalid, message)
    return Column(name)  # numbers that the file format declares categorical
