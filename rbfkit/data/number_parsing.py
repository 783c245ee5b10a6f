"""Parsing of formatted numbers: 1234.5, 1,234.5, 1.234,5, 1 234,5, $12, 15%."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbfkit.data.features import Column
from rbfkit.data.table import MISSING_NUMBER, FactorizedText, Table
from rbfkit.numerics.arrays import Array


def _build_number_pattern(decimal: str, thousands: str) -> str:
    integer = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}'’\pZ]\d{{3}})+)"
    digits = rf"(?:{integer}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    amount = rf"(?:\p{{Sc}}\pZ?-?)?{digits}(?:\pZ?[%\p{{Sc}}])?"
    return rf"[-+−]?{amount}|\({amount}\)|{digits}-"


NUMBER = re.compile(r"[-+]?([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")
CATEGORICAL_ALTERNATIVE = "or list the column under `categorical`"
STRING_TYPES = (pa.string(), pa.large_string())
POINT_NUMBER, COMMA_NUMBER = _build_number_pattern(".", ","), _build_number_pattern(",", ".")
ANY_NUMBER = f"{POINT_NUMBER}|{COMMA_NUMBER}"
AMBIGUOUS_GROUPING = re.compile(r"[-+]?(\d{1,3}|[1-9]\d{0,2}\.\d{3})?")  # the point may mark thousands


def try_cast_numbers(table: Table, name: str, trained: Column | None = None) -> Array | None:
    """Return the column as floats if Arrow can cast it directly, which is the common case, or else None."""
    column = table.get_column(name)
    if column.type in STRING_TYPES:
        if trained and trained.decimal == ",":
            return None
        is_ambiguous = all(AMBIGUOUS_GROUPING.fullmatch(value or "") for value in column[:8].to_pylist())
        if is_ambiguous and detect_decimal_mark(table) == ",":
            return None
    elif not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return None
    try:
        return np.asarray(column.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        return None


def parse_numbers(
    table: Table, name: str, text: FactorizedText, trained: Column | None = None
) -> tuple[Array, str]:
    """Return the value of each of `text.uniques`, or NaN, and the decimal mark, or "" if unknown.

    `trained` is the corresponding column of a fitted model, whose decimal mark resolves ambiguous values.
    """
    point, comma = text.fullmatch(POINT_NUMBER), text.fullmatch(COMMA_NUMBER)
    only_point, only_comma = (point & ~comma)[text.codes], (comma & ~point)[text.codes]
    if only_point.any() and only_comma.any() and (point | comma)[text.codes].mean() > 0.5:
        rarer = min(only_comma, only_point, key=np.count_nonzero)
        message = f"has another decimal mark than the rest. Use one mark, {CATEGORICAL_ALTERNATIVE}."
        raise table.make_error(name, rarer, message)
    mark = "," if only_comma.any() else "." if only_point.any() else detect_decimal_mark(table)
    values = _parse_with_mark(text, comma, ",") if only_comma.any() else _parse_with_mark(text, point, ".")
    is_ambiguous = point & comma & text.fullmatch(".*[.,].*")  # such as 60.500
    if is_ambiguous.any():
        readings = {char: _parse_with_mark(text, is_ambiguous, char)[is_ambiguous] for char in ".,"}
        mark = _resolve_decimal_mark(table, mark, trained, readings)
        commas = is_ambiguous & text.fullmatch(".*,.*")
        is_unresolved = is_ambiguous if trained and trained.decimal == "," else commas
        if not mark and is_unresolved.any() and table.dialect.delimiter not in ("", ","):
            message = "may have a decimal comma or point, or a thousands mark. Remove any thousands marks."
            raise table.make_error(name, is_unresolved[text.codes], message)
        mark = mark or "."
        values[is_ambiguous] = readings[mark]
    is_percent = text.fullmatch(r".*%\)?")
    lacks_percent = ~is_percent & (np.abs(values) > 1)
    if is_percent.any() and lacks_percent.any() and text.is_mostly_matched(~np.isnan(values)):
        message = f"has no %, and other cells do. Give all a %, {CATEGORICAL_ALTERNATIVE}."
        raise table.make_error(name, lacks_percent[text.codes], message)
    return values, mark


def _resolve_decimal_mark(
    table: Table, detected: str, trained: Column | None, readings: dict[str, Array]
) -> str:
    """Choose the decimal mark of ambiguous values, from the table's `detected` mark and training's."""
    if trained is None or not trained.decimal or not table.has_training_delimiter:
        return detected
    magnitude = max(abs(trained.low or 0), abs(trained.high or 0))
    if detected in ("", trained.decimal) or not magnitude:
        return trained.decimal
    # The table contradicts training. The two readings differ a thousandfold, so the magnitude decides.
    return min(readings, key=lambda mark: np.abs(np.log(np.abs(readings[mark]) / magnitude)).mean())


def _parse_with_mark(text: FactorizedText, is_valid: Array, mark: str) -> Array:
    strings = pc.replace_substring(text.uniques.filter(pa.array(is_valid)), "−", "-")
    signed = pc.replace_substring_regex(strings, r"^\((.*)|^(.*)-$", r"-\1\2")
    digits = pc.replace_substring(pc.replace_substring_regex(signed, rf"[^-\deE{mark}]", ""), ",", ".")
    values = np.full(len(is_valid), np.nan)
    values[is_valid] = np.asarray(pc.replace_substring(digits, "--", "-").cast(pa.float64()))
    return np.where(text.fullmatch(r".*%\)?"), values / 100, values)


def detect_decimal_mark(table: Table) -> str:
    """Return the decimal mark of a table with commas in its numbers, or "" if there is no evidence."""
    if "decimal" in table.cache:
        return table.cache["decimal"]
    columns = [c for c in table.columns.values() if getattr(c, "type", None) in STRING_TYPES]
    with_commas = (c for c in columns if pc.any(pc.match_substring(c, ",")).as_py())
    numeric = list(filter(_is_mostly_numeric, map(FactorizedText.from_column, with_commas)))
    has_comma = any(_has_exclusive_match(text, COMMA_NUMBER, POINT_NUMBER) for text in numeric)
    all_numeric = filter(_is_mostly_numeric, map(FactorizedText.from_column, columns if numeric else []))
    has_point = any(_has_exclusive_match(text, POINT_NUMBER, COMMA_NUMBER) for text in all_numeric)
    # Beside decimal points, values such as `1,2` may be lists. Semicolons indicate decimal commas.
    prefers_comma = has_comma and (not has_point or table.dialect.delimiter == ";")
    return table.cache.setdefault("decimal", "," if prefers_comma else "." if has_point else "")


def _is_mostly_numeric(text: FactorizedText) -> bool:
    present_codes = text.codes[~text.fullmatch(MISSING_NUMBER)[text.codes]]
    return bool(2 * text.fullmatch(ANY_NUMBER)[present_codes].sum() > len(present_codes))


def _has_exclusive_match(text: FactorizedText, pattern: str, other_pattern: str) -> bool:
    return bool((text.fullmatch(pattern) & ~text.fullmatch(other_pattern)).any())
