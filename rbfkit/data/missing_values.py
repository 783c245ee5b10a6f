"""Applies `missing_values`: the strings and numbers that the user declares to mean a missing value."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbfkit.data.features import Column
from rbfkit.data.findings import Finding, format_list
from rbfkit.data.number_parsing import NUMBER, STRING_TYPES, parse_numbers, try_cast_numbers
from rbfkit.data.table import FactorizedText, Table, normalize_name
from rbfkit.data.units import Measurements
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array, Matrix, issparse, to_dense


def add_missing_values(columns: Iterable[Column], missing_values: Sequence[str]) -> tuple[Column, ...]:
    """Return the columns with `missing_values` appended to their existing ones."""
    return tuple(
        replace(column, missing_values=tuple(dict.fromkeys([*column.missing_values, *missing_values])))
        for column in columns
    )


def get_missing_values(columns: Sequence[Column]) -> tuple[str, ...]:
    """Return a model's `missing_values`, which are the same in all of its columns."""
    return columns[0].missing_values


def get_numeric_codes(missing_values: Iterable[str]) -> Array:
    """Return the entries that are numbers, each also rounded to float32, as such a column would store it."""
    codes = np.array([float(value) for value in missing_values if NUMBER.fullmatch(value)])
    with np.errstate(over="ignore"):
        codes = np.union1d(codes, codes.astype(np.float32))
    return codes[np.isfinite(codes)]


def match_missing_values(strings: Sequence[str], missing_values: Sequence[str]) -> Array:
    """Return a mask of the `strings` that equal an entry: as a number, or as text regardless of case."""
    tokens, codes = {value.casefold() for value in missing_values}, set(get_numeric_codes(missing_values))
    matches = [float(s) in codes if NUMBER.fullmatch(s) else s.casefold() in tokens for s in strings]
    return np.array(matches, bool)


def mask_matrix(values: Matrix, missing_values: Sequence[str]) -> Matrix:
    """Return `values` with NaN for each numeric code. The argument is not modified."""
    codes = get_numeric_codes(missing_values)
    if not issparse(values):
        return np.where(np.isin(values, codes), np.nan, values)
    if 0 in codes:  # implicit zeros become NaN too
        return mask_matrix(to_dense(values), missing_values)
    masked = values.astype(np.float64, copy=True)
    masked.data[np.isin(masked.data, codes)] = np.nan
    return masked


def mask_table(
    table: Table,
    missing_values: Sequence[str],
    trained_columns: Mapping[str, Column] | None = None,
    key_names: Iterable[str] = (),
) -> Table:
    """Return the table with a null for each value that matches `missing_values`, and a note with the counts.

    `trained_columns` resolves ambiguous decimal marks. In the columns `key_names` (ids, groups, folds and
    so on) a nonnegative number is never masked: 999 is a valid patient number.
    """
    if not missing_values:
        return table
    key_names = set(key_names)
    key_values = [value for value in missing_values if not (NUMBER.fullmatch(value) and float(value) >= 0)]
    columns, counts = dict[str, Any](table.columns), dict[str, int]()
    for name, stored in table.columns.items():
        values = key_values if name in key_names else missing_values
        is_missing = _compute_missing_mask(table, name, values, (trained_columns or {}).get(name))
        if not is_missing.any():
            continue
        counts[name] = int(is_missing.sum())
        if issparse(stored) and 0 not in get_numeric_codes(values):
            columns[name] = mask_matrix(stored, values)
        else:
            columns[name] = table.get_column(name).take(pa.array(np.arange(len(table)), mask=is_missing))
    if not counts:
        return table
    summary = format_list((f"{count:,} in {name!r}" for name, count in counts.items()), quote=False)
    message = f"Cells of {Path(table.source).name} that match `missing_values`: {summary}."
    finding = Finding("declared_missing", message, tuple(counts))
    return replace(table, columns=columns, findings=(*table.findings, finding), cache={})


def mask_new_rows(table: Table, columns: Sequence[Column], key_names: Iterable[str] = ()) -> Table:
    """Apply the `missing_values` of a model's `columns` to a later table."""
    if not (missing_values := get_missing_values(columns)):
        return table
    names = table.resolve_names((column.name for column in columns), "the model needs")
    keys = set(map(normalize_name, key_names))
    key_names = [name for name in table.columns if normalize_name(name) in keys]
    return mask_table(table, missing_values, dict(zip(names, columns, strict=True)), key_names)


def _compute_missing_mask(
    table: Table, name: str, missing_values: Sequence[str], trained: Column | None
) -> Array:
    codes = get_numeric_codes(missing_values)
    if (numbers := try_cast_numbers(table, name, trained)) is not None:
        return np.isin(numbers, codes)
    column = table.get_column(name)
    text = FactorizedText.from_column(column)
    strings = text.uniques
    if pa.types.is_timestamp(column.type):  # so that 1900-01-01 matches
        strings = pc.replace_substring_regex(strings, r" 00:00:00(\.0+)?Z?$", "")
    if pa.types.is_duration(column.type):  # its text is a count of ticks
        return np.zeros(len(table), bool)
    is_missing = match_missing_values(strings.to_pylist(), missing_values)
    if len(codes) and column.type in STRING_TYPES:  # such as -9999,0 and -9,999 kg
        measurements = Measurements.from_text(text)
        has_unit = bool(trained.unit) if trained else measurements.is_measurement_column()
        with suppress(RbfkitError):  # column typing reports inconsistent number formats
            numbers = parse_numbers(table, name, measurements.numerals if has_unit else text, trained)[0]
            is_missing |= np.isin(numbers, codes)
    return np.asarray(is_missing[text.codes])
