"""Conversion of the estimators' `X` to `Features`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy
from sklearn.utils import check_array

from rbfkit.data.columns import assemble_features, infer_column, parse_features, with_new_categories
from rbfkit.data.features import Column, ColumnKind, Features, TextColumn
from rbfkit.data.findings import format_list
from rbfkit.data.missing_values import (
    add_missing_values,
    get_missing_values,
    mask_matrix,
    mask_new_rows,
    mask_table,
)
from rbfkit.data.table import convert_frame
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array, Matrix, issparse, to_dense


def to_pandas(X: Any) -> Any:
    """Convert a polars or Arrow table, records, or a dict of lists to pandas. Return other `X` unchanged."""
    if isinstance(X, np.ndarray) or hasattr(X, "iloc") or issparse(X):
        return X
    if isinstance(X, Mapping) or (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
        try:
            return pd.DataFrame(X)
        except (ValueError, TypeError, AttributeError) as error:
            message = f"X is not a table ({error}). Give a list of dicts, one for each row."
            raise RbfkitError(message) from None
    import narwhals

    table = narwhals.from_native(X, allow_series=True, pass_through=True)
    if table is X:
        return X
    if isinstance(table, narwhals.LazyFrame):
        raise RbfkitError("The table is a lazy frame. Call its `collect` method first.")
    is_series = isinstance(table, narwhals.Series)
    frame = table.to_frame() if is_series else table
    # Neither Arrow nor pandas has 128-bit integers. They pass through text, which keeps every digit.
    schema = frame.schema
    int128_names = [name for name, dtype in schema.items() if dtype in (narwhals.Int128, narwhals.UInt128)]
    frame = frame.with_columns(frame[name].cast(narwhals.String) for name in int128_names)
    try:
        converted = frame.to_pandas()
    except pa.ArrowException as error:
        suspects = [name for name, dtype in schema.items() if dtype.is_nested() or dtype == narwhals.Unknown]
        types = format_list((f"{name!r} ({schema[name]})" for name in suspects), quote=False)
        raise RbfkitError(
            f"The table has an unsupported column type ({error}), among {types}. "
            "Cast that column to a number or a string, or drop it."
        ) from None
    for name in int128_names:
        converted[name] = pd.Series([None if pd.isna(value) else int(value) for value in converted[name]])
    return converted.iloc[:, 0] if is_series else converted


def build_features(
    X: Any,
    columns: Sequence[Column] | None = None,
    learning: bool = False,
    missing_values: Sequence[str] = (),
    declared_kinds: Mapping[str, ColumnKind] | None = None,
) -> Features:
    """Return all columns of `X` as features.

    With a model's `columns`, a DataFrame is matched to them by name and an array by position. New categories
    are appended to the columns if `learning`, and are otherwise coded as unseen. `missing_values` and
    `declared_kinds`, by column name, apply only in training; `columns` contain theirs.
    """
    X = to_pandas(X)
    is_frame = hasattr(X, "iloc")
    string_kinds = {name: kind for name, kind in (declared_kinds or {}).items() if kind != "numeric"}
    if is_frame and columns is not None and (numbers := _extract_numeric_matrix(X, columns)) is not None:
        X, is_frame = numbers, False
    if is_frame and X.ndim == 2 and X.size:
        return _parse_frame(X, columns, learning, missing_values, string_kinds)
    is_valid = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size
    if not is_valid:  # validation takes longer than predicting one row
        X = validate_array(X, "X")
    if columns is not None and X.shape[1] != len(columns):
        raise RbfkitError(
            f"X has {X.shape[1]} features, but rbfkit is expecting {len(columns)} features as input. "
            "Give the columns that it was fitted on, in their order."
        )
    resolved = _make_default_columns(X.shape[1]) if columns is None else tuple(columns)
    is_numeric = X.dtype.kind in "fiub" and all(column.is_number for column in resolved)
    if not is_numeric or (string_kinds and not issparse(X)):
        frame = pd.DataFrame(to_dense(X), columns=[column.name for column in resolved])
        return _parse_frame(frame, columns, learning, missing_values, string_kinds)
    values = scipy.sparse.csr_array(X, dtype=np.float64) if issparse(X) else X.astype(np.float64, copy=False)
    if issparse(values) and not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    if np.isinf(values.data if issparse(values) else values).any():
        rows, indices = (abs(values) == np.inf).nonzero()
        raise RbfkitError(
            f"X, row {rows[0]}, column {resolved[indices[0]].name!r}: inf is not a usable value. "
            "Give a finite number, or NaN for a missing value."
        )
    if missing_values:
        resolved = add_missing_values(resolved, missing_values)
    if codes := get_missing_values(resolved):
        values = mask_matrix(values, codes)
    return Features(values, resolved)


def infer_column_types(X: Any, columns: Sequence[Column], indices: Sequence[int]) -> dict[int, Column]:
    """Return, by index, the types that `X` gives to those of a model's `columns` that are at `indices`."""
    if not indices:
        return {}
    features = build_features(X, [TextColumn(c.name) if i in indices else c for i, c in enumerate(columns)])
    table = convert_frame(pd.DataFrame({columns[i].name: features.get_strings(i) for i in indices}), "X")
    return {index: infer_column(table, columns[index].name).column for index in indices}


def validate_array(array: Any, name: str, **options: Any) -> Matrix:
    """Apply scikit-learn's `check_array`. By default it accepts any dtype, sparse input and NaN."""
    if np.ma.is_masked(array):
        array = np.where(array.mask, np.nan, array)
    options = {"dtype": None, "accept_sparse": True, "ensure_all_finite": False} | options
    try:
        checked = check_array(array, input_name=name, **options)
    except ValueError as error:
        raise RbfkitError(f"{name}: {error}") from None
    is_text = checked.dtype.kind == "U" and isinstance(array, list | tuple)
    return np.array(array, object) if is_text else checked  # NumPy would turn NaN into "nan"


def _extract_numeric_matrix(frame: Any, columns: Sequence[Column]) -> Array | None:
    """Return the values of a numeric frame with exactly the model's `columns` (the fast path), or None."""
    names = [column.name for column in columns if column.is_number]
    if frame.ndim != 2 or len(names) < len(columns) or frame.columns.tolist() != names:
        return None
    values = frame.to_numpy()
    return np.ascontiguousarray(values) if values.dtype.kind in "fiu" else None


def _parse_frame(
    frame: Any,
    columns: Sequence[Column] | None,
    learning: bool,
    missing_values: Sequence[str],
    declared_kinds: Mapping[str, ColumnKind],
) -> Features:
    if any(dtype.kind == "c" for dtype in frame.dtypes):
        raise RbfkitError("Complex data not supported. Give X real numbers.")
    table = convert_frame(frame, "X")
    if columns is None:
        table = mask_table(table, missing_values)
        kinds = {
            table.resolve_name(name, "`encoders` names" if kind == "text" else "`categorical` names"): kind
            for name, kind in declared_kinds.items()
        }
        features = assemble_features(
            table, [infer_column(table, name, kinds.get(name)) for name in table.columns]
        )
        return replace(features, columns=add_missing_values(features.columns, missing_values))
    names = [column.name for column in columns]
    if names == make_feature_names(frame.shape[1]) and set(names).isdisjoint(table.columns):
        # A model fitted on an array has no names to match.
        table = convert_frame(frame.set_axis(names, axis=1), "X")
    table = mask_new_rows(table, columns)
    return parse_features(table, with_new_categories(table, columns) if learning else columns)


@lru_cache(maxsize=8)
def _make_default_columns(count: int) -> tuple[Column, ...]:
    return tuple(Column(f"x{index}") for index in range(count))


def make_feature_names(count: int) -> list[str]:
    return [column.name for column in _make_default_columns(count)]
