"""Detects columns that identify rows and do not generalize: identifiers and dates.

The name of a column never decides alone; its values must match too.
"""

import re

import numpy as np
import pyarrow as pa

from rbfkit.data.columns import DATE_NAME
from rbfkit.data.datetime_parsing import DATE, PARTIAL_DATE, is_date_column
from rbfkit.data.features import Column
from rbfkit.data.number_parsing import STRING_TYPES, try_cast_numbers
from rbfkit.data.table import MIN_MATCH_FRACTION, UNNAMED_PREFIX, FactorizedText, Table, tokenize_name
from rbfkit.numerics.arrays import Array, Matrix, issparse

# The patterns match the output of `tokenize_name`: lowercase tokens, separated by spaces.
_ENTITY_NOUNS = (
    "row|user|sample|patient|subject|participant|customer|client|employee|student|member|order|record|case|"
    "account|invoice|policy|ticket|serial|phone"
)
_NUMBER_SUFFIXES = "no|nr|num|number|code"
IDENTIFIER_NAME = re.compile(
    rf"(.* )?(id|uid|uuid|identifier|key)|id .*|index|index level \d+|idx|row ?names?|[ps]id|accession|"
    rf"({_ENTITY_NOUNS}) ?(id|index|{_NUMBER_SUFFIXES})?|"
)
# Ambiguous: `ward_no` is an identifier, and `platelet_num` is a count.
NUMBERING_NAME = re.compile(rf"(.* )?({_NUMBER_SUFFIXES})")
MIN_IDENTIFIER_ROWS = 3  # fewer values can be distinct by chance
DATES_REASON = "it holds dates"


def find_raw_exclusion_reason(table: Table, name: str) -> str | None:
    """Return why to exclude an unparsed column, or None. Parsing is slow for dates, and may fail."""
    if name.startswith(UNNAMED_PREFIX):
        return "it has no name, like a saved row index or a note beside the table"
    if issparse(table.columns[name]):
        return None
    values = table.get_column(name)
    is_text = values.type in STRING_TYPES and try_cast_numbers(table, name) is None
    if is_text or pa.types.is_dictionary(values.type):
        is_date = is_date_column(FactorizedText.from_column(values), f"{DATE}|{PARTIAL_DATE}")
    else:
        is_date = pa.types.is_temporal(values.type) and not pa.types.is_duration(values.type)
    return DATES_REASON if is_date else None


def find_parsed_exclusion_reason(table: Table, column: Column, values: Matrix, file_rows: int) -> str | None:
    """Return why to exclude a parsed column, or None.

    `file_rows` includes the rows without a target, since a row counter numbers them too.
    """
    if column.quantity == "date":  # dates that are formatted as numbers
        return DATES_REASON
    if issparse(values):
        if values.nnz < len(table) - 1:
            return None
        values = values.toarray().ravel()
    if column.unit or column.quantity != "number" or (values[:64] % 1 > 0).any():  # measurements
        return None
    observed, name = values[~np.isnan(values)], tokenize_name(column.name)
    if not len(observed):
        return "it has no values"
    if column.kind == "categorical":
        return _find_category_exclusion_reason(table, column, len(observed))
    if column.kind == "text" or (observed % 1).any():
        return None
    if DATE_NAME.fullmatch(name) and _is_unix_time_column(observed):
        return DATES_REASON
    if len(observed) >= MIN_IDENTIFIER_ROWS and _is_identifier_column(observed, name, file_rows - len(table)):
        return "it is a row identifier"
    return None


def _is_unix_time_column(numbers: Array) -> bool:
    """Return whether `numbers` are Unix times from 1979 to 2065, in seconds or a finer unit."""
    return any(3e8 * scale <= numbers.min() <= numbers.max() <= 3e9 * scale for scale in (1, 1e3, 1e6, 1e9))


def _is_identifier_column(numbers: Array, name: str, skipped_row_count: int) -> bool:
    unique_count, steps = len(np.unique(numbers)), np.diff(numbers)
    # Above 2**53, distinct integers may round to one float.
    may_be_unique = unique_count >= MIN_MATCH_FRACTION * len(numbers) or numbers.min() > 2**53
    if IDENTIFIER_NAME.fullmatch(name) and may_be_unique:
        return True
    if unique_count < len(numbers):
        return False
    # The tolerance allows for deleted rows.
    is_consecutive = MIN_MATCH_FRACTION * (np.ptp(numbers) + 1) <= unique_count + skipped_row_count
    is_monotonic = max((steps > 0).mean(), (steps < 0).mean()) >= MIN_MATCH_FRACTION
    if NUMBERING_NAME.fullmatch(name):
        return bool(is_consecutive or is_monotonic)
    return bool(is_consecutive and (is_monotonic or numbers.min() in (0, 1)))


def _find_category_exclusion_reason(table: Table, column: Column, value_count: int) -> str | None:
    if value_count < MIN_IDENTIFIER_ROWS or len(column.dictionary) < MIN_MATCH_FRACTION * value_count:
        return None
    text = FactorizedText.from_column(table.get_column(column.name))
    number_count = text.fullmatch(r"[-+<>~]?\s?[\d.,]+(\s?[^\d\s]{1,6})?")[text.codes].sum()
    has_only_digits = text.fullmatch(r"\d*").all()  # digits alone are zero-padded codes
    if 2 * number_count > value_count and not has_only_digits:
        return "it mixes numbers with units or words, and nearly every cell differs"
    return "it is a row identifier"
