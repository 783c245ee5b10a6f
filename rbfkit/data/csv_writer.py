"""CSV output, with protection against formula injection."""

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from rbfkit.data.table import ArrowColumn
from rbfkit.numerics.arrays import Array

if TYPE_CHECKING:
    import pandas

FORMULA_PREFIX = r"^(?:[\t\r]|\s*[-+=@])"
SIGNED_NUMBER = r"^(?:[-+]|[-+](?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)$"
BLOCK_VALUES = 2_000_000


def format_csv(frame: pandas.DataFrame) -> str:
    """Return `frame` as CSV without its index. A value that looks like a formula gets a `'` prefix."""
    parts = [",".join(_escape_values(pa.array(map(str, frame.columns), pa.string())).to_pylist())]
    block_size = max(1, BLOCK_VALUES // max(1, frame.shape[1]))
    for start in range(0, len(frame) if frame.shape[1] else 0, block_size):
        columns = [_format_column(series) for _, series in frame.iloc[start : start + block_size].items()]
        lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace")
        if len(columns) == 1:  # a blank line would be read as no row
            lines = pc.if_else(pc.equal(lines, ""), '""', lines)
        parts.append("\n".join(lines.to_pylist()))
    return "\n".join([*parts, ""])


def insert_ids(frame: pandas.DataFrame, name: str, ids: Array) -> None:
    """Insert `ids` as the second column, named `name`, or `name (id)` if that name exists."""
    frame.insert(1, f"{name} (id)" if name in frame else name, ids.astype(str))


def _format_column(series: pandas.Series) -> ArrowColumn:
    if series.dtype.kind not in "fiu":
        strings = pa.array(series.astype(str).to_numpy(object), pa.string(), mask=series.isna().to_numpy())
        return _escape_values(strings)
    strings = pa.array(series, from_pandas=True).cast(pa.string())
    if series.dtype.kind != "f":
        return strings
    is_integer = pc.ascii_is_decimal(pc.ascii_ltrim(strings, "-"))  # Arrow writes 1.0 as 1
    return pc.binary_join_element_wise(strings, pc.if_else(is_integer, ".0", ""), "")


def _escape_values(strings: ArrowColumn) -> ArrowColumn:
    has_prefix = pc.match_substring_regex(strings, FORMULA_PREFIX)
    is_formula = pc.and_not(has_prefix, pc.match_substring_regex(strings, SIGNED_NUMBER))
    strings = pc.if_else(is_formula, pc.binary_join_element_wise("'", strings, ""), strings)
    # Semicolons and tabs are quoted too: a spreadsheet may split on them, and start a formula there.
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(strings, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(strings, '[",;\t\r\n]'), quoted, strings)
