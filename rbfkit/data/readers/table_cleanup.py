"""Removal of the rows and columns of a CSV file or worksheet that are not part of its table."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbfkit.data.findings import Finding
from rbfkit.data.readers.footer import strip_footer
from rbfkit.data.table import UNNAMED_PREFIX, ArrowColumn, Table, to_trimmed_strings
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array


def is_empty_column(column: ArrowColumn) -> bool:
    return not pc.any(pc.not_equal(to_trimmed_strings(column), "")).as_py()


def clean_table(table: Table) -> Table:
    """Return `table` without blank rows, empty unnamed columns, and the totals and notes below it."""
    unnamed = (name for name in table.columns if name.startswith(UNNAMED_PREFIX))
    empty = {name for name in unnamed if is_empty_column(table.columns[name])}
    table = replace(table, columns={n: column for n, column in table.columns.items() if n not in empty})
    table = strip_footer(table.filter_rows(~_find_blank_rows(table)))
    if not len(table) or not (blank_count := int(table.row_indices[-1]) + 1 - len(table)):
        return table
    next_line = table.line_numbers[(table.row_indices != np.arange(len(table))).argmax()]
    rows = "1 blank row," if blank_count == 1 else f"{blank_count:,} blank rows, the first"
    location = f"{table.line_unit} {next_line} of {table.source}"
    message = f"Skipped {rows} above {location}. Blank rows count in the numbering of rows."
    return replace(table, findings=(*table.findings, Finding("skipped_rows", message)))


def _find_blank_rows(table: Table) -> Array:
    """Return a mask of the blank rows. Raises RbfkitError if a row repeats the header."""
    is_blank = np.ones(len(table), bool)
    is_header = np.full(len(table), table.dialect.header and len(table.columns) > 1)
    for name, column in table.columns.items():
        if not (is_blank.any() or is_header.any()):
            break
        if pa.types.is_floating(column.type):
            is_blank, is_header = is_blank & np.asarray(column.is_null()), np.zeros_like(is_header)
            continue
        strings = to_trimmed_strings(column)
        is_blank &= np.asarray(pc.equal(strings, ""))
        is_header &= np.asarray(pc.equal(strings, "" if name.startswith(UNNAMED_PREFIX) else name))
    if (is_header & ~is_blank).any():
        line = table.line_numbers[(is_header & ~is_blank).argmax()]
        raise RbfkitError(f"{table.source}, {table.line_unit} {line} repeats the header. Delete it.")
    return is_blank
