"""Column type inference, and parsing of a table into features."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from rbfkit.data import datetime_parsing, limits
from rbfkit.data.features import TEXT_TYPES, UNSEEN_CODE, Column, ColumnKind, Features, TextColumn
from rbfkit.data.findings import Finding, Severity
from rbfkit.data.number_parsing import (
    NUMBER,
    STRING_TYPES,
    detect_decimal_mark,
    parse_numbers,
    try_cast_numbers,
)
from rbfkit.data.table import MISSING, MISSING_NUMBER, FactorizedText, Table, tokenize_name
from rbfkit.data.text_detection import has_many_words
from rbfkit.data.units import MAX_CATEGORY_VALUES, Measurements
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array, Matrix, issparse, iter_slices

BOOLEAN_DIGITS = {"true": "1", "false": "0"}
ZERO_PADDED = re.compile(r"0[0-9]{2,}")  # as postcodes and account numbers are, unlike hours and months
# These two are matched against the result of `tokenize_name`.
DATE_NAME = re.compile(r"(?!.*\bto date\b)(.* )?(date|datetime|timestamp)( .*)?")
CODE_NAME = re.compile(r"(.* )?(zip|(zip|post|postal)?code|plz|fips|sku|id|no|nr|store|branch|account)( .*)?")
CATEGORICAL_HINT = "list it under `categorical`, or give it pandas' `category` type"
MISSING_VALUES_HINT = "If it marks a missing value, list it under `missing_values` (--missing-value)."
CATEGORICAL_HINT_SUFFIX = f". If the column holds categories, {CATEGORICAL_HINT}"


class ParsedColumn(NamedTuple):
    column: Column
    values: Matrix
    findings: tuple[Finding, ...] = ()


def resolve_declared_kinds(
    table: Table, categorical: Iterable[str], text: Iterable[str]
) -> dict[str, ColumnKind]:
    """Return the types that the settings `categorical` and `text` give, by the table's column names."""
    kinds: dict[str, ColumnKind] = {
        table.resolve_name(name, "`categorical` names"): "categorical" for name in categorical
    }
    for name in (table.resolve_name(name, "`text` names") for name in text):
        if kinds.setdefault(name, "text") != "text":
            raise RbfkitError(f"{table.source}: {name!r} is under both `categorical` and `text`. Remove one.")
    return kinds


def infer_column(table: Table, name: str, declared_kind: ColumnKind | None = None) -> ParsedColumn:
    """Parse a training column. Its type is inferred, unless the user gave its `declared_kind`.

    A column that its format declares categorical is never numeric, but may be text.
    """
    if declared_kind == "text":
        return _parse_column(table, name, TextColumn(name))
    if issparse(table.columns[name]) and not declared_kind:
        return _parse_column(table, name, Column(name))
    is_inferred = not (_is_declared_categorical(table, name) or declared_kind)
    if is_inferred and (parsed := _infer_quantity(table, name)):
        return parsed
    labels, codes = _read_labels(table, name)
    categories = tuple(sorted(set(labels) - {""}))
    if not declared_kind and (text_type := find_text_type(name, labels, codes)):
        return _parse_column(table, name, text_type(name))
    findings: tuple[Finding, ...] = ()
    if is_inferred and _has_padded_codes(table, name):
        findings = _make_findings(name, f"Read {name!r} as categories: it holds zero-padded codes.")
    return ParsedColumn(Column(name, categories), _encode_categories(labels, categories)[codes], findings)


def find_text_type(name: str, labels: Sequence[str], codes: Array) -> type[TextColumn] | None:
    """Return the first text type that accepts a column, whose rows' `codes` index `labels`. "" is missing."""
    row_counts = Counter[str]()
    for label, count in zip(labels, np.bincount(codes, minlength=len(labels)).tolist(), strict=True):
        if label and count:
            row_counts[label] += count
    text_type = next((cls for cls in TEXT_TYPES if cls.accepts_column(name, row_counts)), None)
    date_pattern = f"{datetime_parsing.DATE}|{datetime_parsing.PARTIAL_DATE}"
    if text_type and datetime_parsing.is_date_column(FactorizedText(pa.array(labels), codes), date_pattern):
        return None  # the month names of `Jan-24` are shared words
    return text_type


def _read_labels(table: Table, name: str) -> tuple[list[str], Array]:
    """Return the category of each distinct value ("" if missing), and each row's index into that list."""
    text = FactorizedText.from_column(table.get_column(name))
    is_missing = text.fullmatch("" if _is_declared_categorical(table, name) else MISSING)
    return _normalize_categories(text, is_missing), text.codes


def _make_findings(name: str, message: str, level: Severity = "note") -> tuple[Finding, ...]:
    return (Finding("column_type", message, (name,), level),)


def _is_declared_categorical(table: Table, name: str) -> bool:
    """Return whether the file format declares the column categorical, which makes `NA` a category."""
    dtype = table.get_column(name).type
    return pa.types.is_dictionary(dtype) or (name in table.declared_categorical and dtype in STRING_TYPES)


def _infer_quantity(table: Table, name: str) -> ParsedColumn | None:
    """Return the column parsed as numbers, durations or dates, or None if it is none of them."""
    array = table.get_column(name)
    if pa.types.is_duration(array.type):
        return _parse_column(table, name, Column(name, quantity="duration"))
    if (values := try_cast_numbers(table, name)) is not None:
        if numeric_dates := _read_numeric_dates(name, values):
            return numeric_dates
        if _has_padded_codes(table, name):
            return None
        has_fractions = (_require_finite(table, name, values)[:1000] % 1 > 0).any()
        mark = "." if has_fractions else detect_decimal_mark(table)
        return ParsedColumn(Column(name, decimal=mark), values, _check_zero_padding(table, name))
    text = FactorizedText.from_column(array)
    if not text.fullmatch(r"(?s).*\d.*").any():
        is_empty = text.fullmatch(MISSING).all()
        return ParsedColumn(Column(name), np.full(len(table), np.nan)) if is_empty else None
    measurements = Measurements.from_text(text)
    if text.is_mostly_matched(measurements.is_number) and has_many_words(
        text.uniques.filter(pa.array(~measurements.is_number & ~text.fullmatch(MISSING_NUMBER))).to_pylist()
    ):
        return None
    if measurements.is_measurement_column():
        unit = measurements.find_most_frequent_unit()
        measurements.check_unit(table, name, unit)
        values, mark = parse_numbers(table, name, measurements.numerals)
        values = _require_parsed(table, name, text, values[text.codes], "a number", CATEGORICAL_HINT_SUFFIX)
        findings = _make_findings(name, f"Read {name!r} as numbers in {unit}.") if unit else ()
        findings += _check_detection_limits(name, measurements) + _check_thousands_separator(name, text, mark)
        return ParsedColumn(Column(name, unit=unit, decimal=mark), values, findings)
    values, mark = parse_numbers(table, name, text)
    if text.is_mostly_matched(~np.isnan(values)):
        values = _require_parsed(table, name, text, values[text.codes], "a number", CATEGORICAL_HINT_SUFFIX)
        if numeric_dates := _read_numeric_dates(name, values):
            return numeric_dates
        if _has_padded_codes(table, name):
            return None
        findings = _check_thousands_separator(name, text, mark) + _check_zero_padding(table, name)
        return ParsedColumn(Column(name, decimal=mark), values, findings)
    if datetime_parsing.is_duration_column(text) and len(text.uniques) > MAX_CATEGORY_VALUES:
        return _parse_column(table, name, Column(name, quantity="duration"))
    if datetime_parsing.is_date_column(text):
        values, day_first = datetime_parsing.parse_epoch_days(table, name, text, None)
        values = _require_parsed(table, name, text, values, "a date", CATEGORICAL_HINT_SUFFIX)
        return ParsedColumn(Column(name, quantity="date", day_first=day_first), values)
    return None


def _read_numeric_dates(name: str, numbers: Array) -> ParsedColumn | None:
    """Return the column as dates if it is named like one and all of its numbers are valid dates."""
    if not DATE_NAME.fullmatch(tokenize_name(name)):
        return None
    day_counts, is_missing = datetime_parsing.parse_numeric_dates(numbers), np.isnan(numbers)
    if is_missing.all() or (np.isnan(day_counts) != is_missing).any():
        return None
    findings = _make_findings(name, f"Read the numbers in {name!r} as dates.")
    return ParsedColumn(Column(name, quantity="date", has_numeric_dates=True), day_counts, findings)


def _has_padded_codes(table: Table, name: str) -> bool:
    """Return whether zero-padded digits are codes (postcodes) rather than amounts (the bearing 045)."""
    if not _find_padded_value(table, name):
        return False
    text = FactorizedText.from_column(table.get_column(name))
    is_present = ~text.fullmatch(MISSING)
    if not text.fullmatch(r"\d+")[is_present].all():
        return False
    value_count, row_count = is_present.sum(), is_present[text.codes].sum()
    is_long = text.fullmatch(r"0\d{4,}").any()
    is_repetitive = 2 * value_count <= row_count and (is_long or value_count <= MAX_CATEGORY_VALUES)
    return bool(is_repetitive or CODE_NAME.fullmatch(tokenize_name(name)))


def _find_padded_value(table: Table, name: str) -> str | None:
    array = table.get_column(name)
    if array.type not in STRING_TYPES:
        return None
    padded = array.filter(pc.match_substring_regex(array, rf"^\s*{ZERO_PADDED.pattern}\s*$"))
    return str(padded[0]).strip() if len(padded) else None


def parse_features(table: Table, columns: Sequence[Column]) -> Features:
    """Return the table's values in the order, types and category codes of a model's `columns`."""
    names = table.resolve_names((column.name for column in columns), "the model needs")
    parts = [_parse_column(table, name, column) for column, name in zip(columns, names, strict=True)]
    return assemble_features(table, parts)


def with_new_categories(table: Table, columns: Sequence[Column]) -> tuple[Column, ...]:
    """Return `columns` with the categories that occur only in `table` appended."""
    extended = list(columns)
    for index, name in enumerate(table.resolve_names((column.name for column in columns), "the model needs")):
        if (column := columns[index]).kind == "categorical":
            labels = sorted(set(_read_labels(table, name)[0]) - {""})
            codes = find_label_indices(labels, column.dictionary)
            added = (label for label, code in zip(labels, codes, strict=True) if code < 0)
            extended[index] = replace(column, categories=(*column.dictionary, *added))
    return tuple(extended)


def _parse_column(table: Table, name: str, column: Column) -> ParsedColumn:
    stored = table.columns[name]
    if column.is_number and issparse(stored) and not np.isinf(stored.data).any():
        return ParsedColumn(column, stored)
    if column.is_number and (values := try_cast_numbers(table, name, column)) is not None:
        return ParsedColumn(column, _require_finite(table, name, values))
    text = FactorizedText.from_column(table.get_column(name))
    if isinstance(column, TextColumn):
        _check_text_length(table, name, text)
        strings = np.where(text.fullmatch(MISSING), "", text.uniques.to_numpy(zero_copy_only=False))
        column, codes = column.encode_strings(strings.tolist())
        return ParsedColumn(column, codes[text.codes])
    if column.kind == "categorical":
        is_missing = text.fullmatch(MISSING) & ~np.isin(text.uniques.to_pylist(), column.dictionary)
        codes = _encode_categories(_normalize_categories(text, is_missing), column.dictionary)
        return ParsedColumn(column, codes[text.codes])
    if column.quantity == "duration":
        values = datetime_parsing.parse_duration_seconds(table, name)
        return ParsedColumn(column, _require_parsed(table, name, text, values, "a duration"))
    if column.quantity == "date":
        values = datetime_parsing.parse_epoch_days(table, name, text, column.day_first)[0]
        if np.isnan(values).any() and DATE_NAME.fullmatch(tokenize_name(column.name)):
            numeric_dates = datetime_parsing.parse_numeric_dates(parse_numbers(table, name, text)[0])
            values = np.where(np.isnan(values), numeric_dates[text.codes], values)
        return ParsedColumn(column, _require_parsed(table, name, text, values, "a date"))
    if pa.types.is_duration(table.get_column(name).type):
        message = "is a duration, and training had plain numbers. Give numbers in training's unit."
        raise table.make_error(name, ~text.fullmatch("")[text.codes], message)
    measurements = Measurements.from_text(text)
    values = parse_numbers(table, name, measurements.numerals, column)[0]
    if column.unit:
        measurements.check_unit(table, name, column.unit)
    else:
        values[(measurements.units != "") & ~text.fullmatch(r".*\p{Sc}.*")] = np.nan
    values[text.fullmatch("(?i:true)")], values[text.fullmatch("(?i:false)")] = 1, 0
    if column.missing == 1 and (np.isnan(values) & ~text.fullmatch(MISSING_NUMBER)).any():
        message = f"The model ignores {name!r}, which was empty in training. Fit it again to use it."
        return ParsedColumn(column, np.full(len(table), np.nan), _make_findings(name, message, "warning"))
    values = _require_parsed(table, name, text, values[text.codes], "a number")
    return ParsedColumn(column, values, _check_detection_limits(name, measurements))


def _check_text_length(table: Table, name: str, text: FactorizedText) -> None:
    lengths = np.asarray(pc.utf8_length(text.uniques))[text.codes]
    if (is_too_long := lengths > limits.MAX_TEXT_LENGTH).any():
        message = (
            f"has {lengths[is_too_long][0]:,} characters, over the limit of {limits.MAX_TEXT_LENGTH:,} for "
            "a text value. Truncate it."
        )
        raise table.make_error(name, is_too_long, message)


def _check_zero_padding(table: Table, name: str) -> tuple[Finding, ...]:
    if not (code := _find_padded_value(table, name)):
        return ()
    message = f"{name!r} is read as numbers, but has cells such as `{code}`. For codes, {CATEGORICAL_HINT}."
    return _make_findings(name, message, "warning")


def _check_thousands_separator(name: str, text: FactorizedText, mark: str) -> tuple[Finding, ...]:
    if mark != "," or text.fullmatch(".*,.*").any() or not text.fullmatch(r".*\d\.\d.*").any():
        return ()
    message = f"In {name!r} a point is read as a thousands mark, since other columns have decimal commas."
    return _make_findings(name, message, "warning")


def _check_detection_limits(name: str, measurements: Measurements) -> tuple[Finding, ...]:
    if not (count := np.count_nonzero(measurements.is_limit[measurements.numerals.codes])):
        return ()
    message = f"In {name!r}, cells that give a limit, such as `<0.4`, are read as that limit: {count:,}."
    return _make_findings(name, message)


def assemble_features(table: Table, parts: Sequence[ParsedColumn]) -> Features:
    columns, values = tuple(part.column for part in parts), [part.values for part in parts]
    findings = tuple(finding for part in parts for finding in part.findings)
    if any(map(issparse, values)):
        if all(column.kind == "numeric" for column in columns):
            blocks = [v if issparse(v) else scipy.sparse.csc_array(v[:, None]) for v in values]
            stacked = scipy.sparse.csr_array(scipy.sparse.hstack(blocks, format="csc"))
            return Features(stacked, columns, table.dialect, findings)
        description = f"{table.source}, made dense for its categorical columns,"
        limits.check_size(description, len(table) * len(columns), limits.MAX_TABLE_VALUES, "cells")
        values = [v.toarray().ravel() if issparse(v) else v for v in values]
    matrix = np.empty((len(table), len(columns)))
    block_size = max(1024, 50_000 // len(columns))  # a block of rows fits in the CPU cache
    for rows in iter_slices(len(table), block_size):
        np.stack([v[rows] for v in values], axis=1, out=matrix[rows])
    return Features(matrix, columns, table.dialect, findings)


def find_label_indices(labels: Iterable[str], categories: Collection[object]) -> list[int]:
    """Return the index of each label in `categories`, or -1.

    A label without an exact match takes the only category that is equal after `normalize_label`:
    `2.0` matches `2`, `TRUE` matches 1, and `PARIS` or `Paris.` matches `Paris`.
    """
    exact = {str(category): index for index, category in enumerate(categories)}
    by_key: dict[object, int] = {}
    for label, index in exact.items():
        by_key[normalize_label(label)] = -1 if normalize_label(label) in by_key else index
    return [exact[label] if label in exact else by_key.get(normalize_label(label), -1) for label in labels]


def normalize_label(label: str) -> Decimal | str:
    label = label.strip("\"'“”‘’ ").rstrip(".,;:! ") or label  # but `A+`, `B-` and `C#` keep their signs
    label = BOOLEAN_DIGITS.get(label.lower(), label)
    return Decimal(label) if NUMBER.fullmatch(label) else unicodedata.normalize("NFC", label).casefold()


def _normalize_categories(text: FactorizedText, is_missing: Array) -> list[str]:
    """Return the category of each of `text.uniques`, or "" if missing. `TRUE` is `true`; `2.0` is `2`."""
    labels = [" ".join(unicodedata.normalize("NFC", value).split()) for value in text.uniques.to_pylist()]
    for index in np.flatnonzero(text.fullmatch(r"(?i:true|false)|-?\d+\.0")).tolist():
        labels[index] = labels[index].lower().partition(".")[0]
    return ["" if missing else label for label, missing in zip(labels, is_missing, strict=True)]


def _encode_categories(labels: list[str], categories: tuple[str, ...]) -> Array:
    codes = np.array(find_label_indices(labels, categories), float)
    codes[codes < 0] = UNSEEN_CODE
    codes[[not label for label in labels]] = np.nan
    return codes


def _require_parsed(
    table: Table, name: str, text: FactorizedText, values: Array, kind: str, hint: str = ""
) -> Array:
    if (is_invalid := ~text.fullmatch(MISSING_NUMBER)[text.codes] & np.isnan(values)).any():
        message = f"is not {kind}, as the column's cells are. Correct or empty the cell{hint}."
        raise table.make_error(name, is_invalid, f"{message} {MISSING_VALUES_HINT}")
    return _require_finite(table, name, values)


def _require_finite(table: Table, name: str, values: Array) -> Array:
    if (is_invalid := np.isinf(values)).any():
        raise table.make_error(name, is_invalid, "is infinite. Give a finite number, or empty the cell.")
    return values
