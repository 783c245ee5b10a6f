"""The reader of Weka's ARFF, dense and sparse, with labels declared by MULAN's XML or MEKA's `-C`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import scipy

from rbfkit.data import limits
from rbfkit.data.readers.arff_dates import compile_date_pattern
from rbfkit.data.readers.arff_types import ArffLineError, Attribute, unquote_value
from rbfkit.data.table import MAX_WEIGHT, Table, build_column_dict
from rbfkit.errors import RbfkitError

QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
VALUE = rf"""(?>{QUOTED}|[^\s,'"{{}}]+)"""
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(\{{.*\}}|[a-z]+)\s*(.*)", re.IGNORECASE)
UNTIL_COMMENT = re.compile(rf"""(?:{QUOTED}|[^%'"]|(?<=[^\s}}])%)*+(?=%)""")
SPECIAL_CHARACTER = re.compile(r"""[\s'"{}]""")
COMMA_SEPARATED = re.compile(rf"(?:,\s*+{VALUE}?\s*+)++")
VALUE_AFTER_COMMA = re.compile(rf",\s*+({VALUE}?)")
SPACE_SEPARATED = re.compile(rf"{VALUE}(?:\s++{VALUE})*+")
SPARSE_ROW = re.compile(rf"\{{\s*+(?:\d{{1,9}}\s++{VALUE}\s*+,?\s*+)*+\}},?")
INDEX_VALUE_PAIR = re.compile(rf"(\d+)\s+({VALUE})")
WEIGHT = re.compile(r"\{\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\}")
SYNTAX_MESSAGE = "this is not valid ARFF. Put commas between values, and quote any with spaces or commas"

type ArffRow = list[Any] | dict[int, Any]  # dense values, or sparse values by attribute index


def read_arff(text: str, path: Path) -> Table:
    table, relation = parse_arff(text, str(path))
    return replace(table, target=_find_target(table, relation, path))


def parse_arff(text: str, source: str) -> tuple[Table, str]:
    """Return the table, with no target, and the `@relation` line."""
    raw_lines = [line.strip() for line in re.split(r"\r*\n|\r", text.rstrip("\x1a"))]
    lines = list(map(_strip_comment, raw_lines))
    data_index = next((index for index, line in enumerate(lines) if line[:5].lower() == "@data"), None)
    if data_index is None:
        raise RbfkitError(f"{source} has no @data line. Check that it is a complete ARFF file.")
    body = [index for index in range(data_index + 1, len(lines)) if lines[index]]
    is_sparse = bool(body) and all(lines[index][0] == "{" for index in body)
    attributes, rows, weights, relation = [], [], np.ones(len(body)), ""
    try:
        for index in range(data_index):
            if lines[index].lower().startswith("@relation"):
                relation = lines[index]
            elif lines[index]:
                attributes.append(_parse_attribute(lines[index]))
        if not attributes:
            raise RbfkitError(f"{source} has no @attribute line. Check that it is a complete ARFF file.")
        limits.check_size(source, len(attributes), limits.MAX_COLUMNS, "columns")
        value_count = text.count(",") if is_sparse else len(body) * len(attributes)
        limits.check_size(source, value_count, limits.MAX_TABLE_VALUES, "cells")
        for row_index, index in enumerate(body):
            line, weights[row_index] = _split_weight(lines[index])
            rows.append(_parse_row(line, attributes))
    except ArffLineError as error:
        excerpt = raw_lines[index][:80]
        raise RbfkitError(f"{source}, line {index + 1}: {error}. It reads {excerpt!r}.") from None
    columns = _build_sparse_columns(rows, attributes) if is_sparse else _build_dense_columns(rows, attributes)
    by_name = build_column_dict([attribute.name for attribute in attributes], columns, source)
    text_names = compress(by_name, (attribute.kind in ("nominal", "string") for attribute in attributes))
    table = Table(source, by_name, np.array(body, int) + 1, declared_categorical=frozenset(text_names))
    return replace(table, weights=weights if (weights != 1).any() else None), relation


def _strip_comment(line: str) -> str:
    return match[0].rstrip() if "%" in line and (match := UNTIL_COMMENT.match(line)) else line


def _parse_attribute(line: str) -> Attribute:
    if not (match := ATTRIBUTE.match(line)):
        raise ArffLineError("expected `@attribute NAME TYPE`")
    name, kind, pattern = unquote_value(match[1]), match[2].lower(), match[3]
    if kind[0] == "{":
        values = tuple(unquote_value(value) for value in _split_values(match[2][1:-1].strip()) if value)
        if not values:
            raise ArffLineError("the list of values is empty. Declare them")
        return Attribute(name, "nominal", values)
    if kind in ("numeric", "real", "integer"):
        return Attribute(name, "numeric")
    if kind not in ("string", "date"):
        raise ArffLineError("the type must be numeric, string, date or a {list} of values")
    pattern = unquote_value(pattern) if re.fullmatch(QUOTED, pattern) else pattern
    if kind == "string" or compile_date_pattern(pattern) is None:
        return Attribute(name, "string")
    return Attribute(name, "date", pattern=pattern)


def _split_values(text: str) -> list[str]:
    """Split a row into tokens, with their quotes. Weka also accepts tabs or spaces as separators."""
    if not SPECIAL_CHARACTER.search(text):
        return text.split(",")
    if COMMA_SEPARATED.fullmatch("," + text):
        return VALUE_AFTER_COMMA.findall("," + text)
    if SPACE_SEPARATED.fullmatch(text):
        return re.findall(VALUE, text)
    raise ArffLineError(SYNTAX_MESSAGE)


def _split_weight(line: str) -> tuple[str, float]:
    """Return `line` without its trailing `{weight}`, and the weight, which is 1 by default."""
    weight, brace_index = 1.0, line.rfind("{")
    if brace_index > 0 and (match := WEIGHT.fullmatch(line.rstrip(","), brace_index)):
        line, weight = line[:brace_index].rstrip().removesuffix(",").rstrip(), float(match[1])
        if not 0 <= weight <= MAX_WEIGHT:
            raise ArffLineError(f"a row's weight must be from 0 to {MAX_WEIGHT:g}")
    return line, weight


def _parse_row(line: str, attributes: Sequence[Attribute]) -> ArffRow:
    if line.startswith("{"):
        if not SPARSE_ROW.fullmatch(line):
            raise ArffLineError(SYNTAX_MESSAGE)
        pairs = {int(index): token for index, token in INDEX_VALUE_PAIR.findall(line)}
        if max(pairs, default=0) >= len(attributes):
            raise ArffLineError(f"the attributes are numbered 0 to {len(attributes) - 1}. Correct the row")
        return {index: attributes[index].parse_value(token) for index, token in pairs.items()}
    tokens = _split_values(line)
    if len(tokens) < len(attributes) or any(tokens[len(attributes) :]):
        raise ArffLineError("the row must have one value for each attribute")
    return list(map(Attribute.parse_value, attributes, tokens, strict=False))


def _build_dense_columns(rows: Sequence[ArffRow], attributes: Sequence[Attribute]) -> list[Any]:
    def to_dense(values: ArffRow) -> list[Any]:
        if isinstance(values, list):
            return values
        return [values.get(index, attribute.sparse_default) for index, attribute in enumerate(attributes)]

    columns = zip(*map(to_dense, rows), strict=True) if rows else [()] * len(attributes)
    return [attribute.build_column(values) for attribute, values in zip(attributes, columns, strict=True)]


def _build_sparse_columns(rows: Sequence[ArffRow], attributes: Sequence[Attribute]) -> list[Any]:
    stored: list[dict[int, Any]] = [{} for _ in attributes]
    for row_index, row in enumerate(rows):
        assert isinstance(row, dict)
        for index, value in row.items():
            stored[index][row_index] = value
    columns = []
    for attribute, values in zip(attributes, stored, strict=True):
        if attribute.is_numeric:
            parts = np.array(list(values.values()), float), np.array(list(values), int), [0, len(values)]
            columns.append(scipy.sparse.csc_array(parts, shape=(len(rows), 1)))
        else:
            dense = [values.get(index, attribute.sparse_default) for index in range(len(rows))]
            columns.append(attribute.build_column(dense))
    return columns


def _find_target(table: Table, relation: str, path: Path) -> str | tuple[str, ...]:
    names = tuple(table.columns)
    stem = re.sub(r"(?i)(\.arff)?(\.gz)?$", "", path.name)
    # MULAN's `birds-train.arff` and `birds-test.arff` share `birds.xml`.
    for name in (stem, re.sub(r"[-_](train|test)\d*$", "", stem)):
        if (xml := path.with_name(f"{name}.xml")).is_file() and (labels := _read_label_names(xml)):
            label_names = set(table.resolve_names(labels, f"{xml.name} names"))
            return tuple(name for name in names if name in label_names)
    match = re.search(r"[\s:]-C\s+(-?\d{1,9})\b", relation)
    if not match or not (label_count := int(match[1])):
        return names[-1]
    if abs(label_count) >= len(names):
        raise RbfkitError(f"{path}: @relation has -C {label_count}, which leaves no feature. Correct it.")
    targets = names[:label_count] if label_count > 0 else names[label_count:]
    return targets if abs(label_count) > 1 else targets[0]


def _read_label_names(xml: Path) -> list[str]:
    try:
        return [label.get("name", "") for label in ElementTree.parse(xml).iterfind(".//{*}label")]
    except (ElementTree.ParseError, OSError, LookupError, ValueError) as error:
        raise RbfkitError(f"{xml} cannot be read as a list of labels: {error}. Fix or remove it.") from None
