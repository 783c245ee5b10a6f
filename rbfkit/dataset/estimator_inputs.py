"""Converts the arguments of an estimator's `fit` to a data set. No column is excluded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

from rbfkit.data.features import Column, ColumnKind, check_magnitude
from rbfkit.data.findings import Finding, format_list
from rbfkit.data.frames import build_features, make_feature_names, validate_array
from rbfkit.data.missing_values import get_missing_values, mask_table
from rbfkit.data.sentinels import check_feature_sentinels
from rbfkit.data.table import Table, convert_frame
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.groups import encode_groups
from rbfkit.dataset.spec import DataSpec
from rbfkit.dataset.target_bounds import TargetBounds, declare_bounds
from rbfkit.dataset.target_checks import STUDY_HINT, check_targets
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array, check_dense_size, issparse, to_dense
from rbfkit.tasks.base import Task
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.multilabel import MultiLabel
from rbfkit.tasks.regression import Regression

type TargetReader = Callable[[Any], tuple[Task, Array]]


def build_dataset(
    X: Any,
    y: Any,
    read_targets: TargetReader,
    sample_weight: Any = None,
    groups: Any = None,
    columns: Sequence[Column] | None = None,
    data_spec: DataSpec | None = None,
    target_bounds: TargetBounds | None = None,
    declared_kinds: Mapping[str, ColumnKind] | None = None,
) -> Dataset:
    """Return the rows with a positive weight. An update passes the model's `columns`, and may have one class.

    A study passes `data_spec`, for `missing_values`, `keep` and `target_bounds`. Rows whose target matches
    `missing_values` (which an update takes from `columns`) are dropped.
    """
    if y is None:
        raise RbfkitError("Fitting requires y to be passed, but the target y is None.")
    is_unnamed_frame = isinstance(X, pd.DataFrame) and not any(isinstance(name, str) for name in X.columns)
    if columns is None and is_unnamed_frame:
        X = X.set_axis(make_feature_names(X.shape[1]), axis=1)
    features = build_features(X, columns, True, data_spec.missing_values if data_spec else (), declared_kinds)
    row_count = features.values.shape[0]
    allows_partial_rows = read_targets is read_regression_targets
    y, is_missing = _fill_missing_targets(y, get_missing_values(features.columns), allows_partial_rows)
    task, Y = read_targets(y)
    check_length(row_count, "y", Y)
    dataset = Dataset(features, task, Y, np.arange(row_count), findings=features.findings)
    if groups is not None:
        group_codes = encode_groups(groups)
        check_length(row_count, "groups", group_codes)
        dataset = replace(dataset, groups=group_codes)
    dataset = with_weights(dataset, sample_weight)
    findings = list(dataset.findings)
    if is_missing.any():
        dataset = dataset.take(np.flatnonzero(~is_missing[dataset.row_indices]))
        skipped_rows = format_list(np.flatnonzero(is_missing).tolist())
        message = f"Left out rows {skipped_rows}, where y matches `missing_values`."
        findings.append(Finding("skipped_rows", message))
    if columns is None:
        _check_learnable(task, dataset.Y)
    keep, hint = (data_spec.keep, STUDY_HINT) if data_spec else ((), "If so, remove these rows.")
    target_table = Table("y", {}, dataset.row_indices, "row")
    target_findings = check_targets(task, dataset.Y, target_table, hint, keep)
    task = declare_bounds(
        task, data_spec.target_bounds if data_spec else target_bounds, dataset.Y, target_table
    )
    findings += [finding for finding in target_findings if data_spec or finding.level == "warning"]
    if columns is None:
        findings += check_feature_sentinels(dataset.features, keep, hint if data_spec else "If so, use NaN.")
    return replace(dataset, task=task, findings=tuple(findings))


def _check_learnable(task: Task, Y: Array) -> None:
    if task.kind == "classification" and len(task.drop_absent_classes(Y)[0].output_names) < 2:
        raise RbfkitError("The training rows have only one class. A classifier requires at least 2.")
    if task.kind == "regression" and len(Y) < 2:
        raise RbfkitError("Regression requires at least 2 rows; got 1 sample.")
    if (is_absent := np.isnan(Y).all(axis=0)).any():
        raise RbfkitError(f"y has no value for the target {task.columns[is_absent.argmax()]!r}. Remove it.")


def _fill_missing_targets(
    y: Any, missing_values: Sequence[str], allows_partial_rows: bool
) -> tuple[Any, Array]:
    """Return `y` with a valid row substituted for each that matches `missing_values`, and their mask.

    The rows stay aligned with `sample_weight` and `groups` until both are validated. With
    `allows_partial_rows`, a match becomes NaN if its row has another target.
    """
    if not missing_values or issparse(y):
        return y, np.zeros(0, bool)
    table = convert_frame(pd.DataFrame(y), "y")
    masked = mask_table(table, missing_values)
    was_valid = np.column_stack([table.get_column(name).is_valid() for name in table.columns])
    is_null = np.column_stack([masked.get_column(name).is_null() for name in table.columns])
    is_missing = (was_valid & is_null).any(axis=1)
    if allows_partial_rows and len(table.columns) > 1:
        y = y.mask(is_null) if isinstance(y, pd.DataFrame) else pd.DataFrame(y).mask(is_null).to_numpy()
        is_missing &= is_null.all(axis=1)
    if not is_missing.any():
        return y, is_missing
    if is_missing.all():
        raise RbfkitError("Every row of y matches `missing_values`. Pass rows that have a target.")
    indices = np.where(is_missing, is_missing.argmin(), np.arange(len(table)))
    if isinstance(y, pd.Series | pd.DataFrame):
        return y.iloc[indices].infer_objects(), is_missing
    return np.asarray(y)[indices], is_missing


def with_weights(dataset: Dataset, sample_weight: Any) -> Dataset:
    """Return `dataset` with `sample_weight`, and without the rows of weight 0."""
    if sample_weight is None:
        return dataset
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (len(dataset),):
        raise RbfkitError(f"sample_weight has shape {weights.shape}; expected ({len(dataset)},).")
    if weights.min() < 0 or weights.max() == 0:
        message = f"sample_weight must be non-negative and not all zero; got minimum {weights.min()}."
        raise RbfkitError(message)
    if (weights == 1).all():
        return dataset
    return replace(dataset, weights=weights).take(np.flatnonzero(weights))


def check_length(row_count: int, name: str, values: Any) -> None:
    if len(values) != row_count:
        raise RbfkitError(f"X has {row_count:,} rows, and {name} has {len(values):,}. They must be equal.")


def read_class_targets(y: Any) -> tuple[Task, Array]:
    """Return the task and Y: multiclass for a 1-D or single-column `y`, and else multi-label."""
    values = to_dense(y) if issparse(y) else validate_array(y, "y", ensure_2d=False)
    if (missing := pd.isna(values) | (values == np.inf)).any():
        raise RbfkitError(f"y, row {missing.nonzero()[0][0]}: NaN or inf is not a class. Remove the row.")
    if values.dtype.kind == "f" and type_of_target(values).startswith("continuous"):
        raise RbfkitError("Unknown label type: y is continuous; expected classes. Use a regressor.")
    if values.ndim == 2 and values.shape[1] > 1:
        if not ((values == 0) | (values == 1)).all():
            raise RbfkitError("A 2-D y must contain only 0 and 1, one column per label. Pass classes as 1-D.")
        labels = tuple(map(_to_builtin_scalar, getattr(y, "columns", range(values.shape[1]))))
        return MultiLabel(_get_target_names(y, labels), labels), values == 1
    try:
        classes, codes = np.unique(column_or_1d(values, warn=True), return_inverse=True)
    except TypeError:
        raise RbfkitError("Unknown label type: y mixes text and numbers. Pass classes of one type.") from None
    check_dense_size(len(codes), len(classes), "The table of classes", "Check that y contains classes.")
    task = Multiclass(_get_target_names(y, ["y"]), tuple(map(_to_builtin_scalar, classes)))
    return task, codes[:, None] == np.arange(len(classes))


def read_regression_targets(y: Any) -> tuple[Task, Array]:
    """Return the task and Y. NaN is a missing target, and every row must have at least one target."""
    validate = partial(validate_array, name="y", ensure_2d=False, dtype=np.float64, accept_sparse=False)
    Y = validate(y, ensure_all_finite="allow-nan")
    if (is_unlabeled := np.isnan(Y.reshape(len(Y), -1)).all(axis=1)).any():
        validate(Y[is_unlabeled], ensure_all_finite=True)  # raises scikit-learn's error for NaN
    check_magnitude(Y, "y")
    names = ["y"] if Y.ndim == 1 or Y.shape[1] == 1 else [f"y{index}" for index in range(Y.shape[1])]
    return Regression(_get_target_names(y, names)), Y.reshape(len(Y), -1)


def _get_target_names(y: Any, default: Sequence[object]) -> tuple[str, ...]:
    y_names = y.columns if isinstance(y, pd.DataFrame) else [y.name] if isinstance(y, pd.Series) else [None]
    names = tuple(map(str, default if y_names[0] is None else y_names))
    if len(set(names)) < len(names):
        raise RbfkitError(f"y has duplicate column names: {format_list(names)}. Rename one.")
    return names


def _to_builtin_scalar(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)
