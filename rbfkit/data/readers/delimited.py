"""The reader of CSV and other delimited text."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rbfkit.data import limits
from rbfkit.data.columns import CODE_NAME, ZERO_PADDED
from rbfkit.data.features import Dialect
from rbfkit.data.findings import Finding
from rbfkit.data.readers.dialect_detection import (
    RESIDUAL_QUOTES,
    SAMPLE_BYTES,
    CsvLayout,
    detect_layout,
    read_sample_lines,
    replace_padding,
)
from rbfkit.data.readers.footer import FOOTNOTE
from rbfkit.data.readers.header import check_header
from rbfkit.data.readers.table_cleanup import clean_table, is_empty_column
from rbfkit.data.table import Table, build_column_dict, normalize_name, tokenize_name
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array

BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN = 1 << 21, 4096
NUMERIC_CHARACTERS = re.compile(r"[-+.0-9eE ]*")


class _ShortRowError(RbfkitError):
    """A row has fewer fields than the table has columns."""


def read_delimited(
    data: bytes, source: str, expected_columns: Sequence[str], text_columns: Collection[str], has_header: bool
) -> Table:
    """Parse the UTF-8 text `data`. The other parameters are as in `read_table`."""
    if b"\r\r\n" in data[:SAMPLE_BYTES]:  # as Python's csv module may end lines on Windows
        data = data.replace(b"\r\r\n", b"\r\n")
    layout = detect_layout(data, expected_columns, has_header)
    if layout.padding:
        data = replace_padding(data, layout.padding)
    elif (spaced_quote := f'{layout.delimiter} "'.encode()) in data:
        # Arrow recognizes a quote only at the start of a field.
        data = re.sub(rb'("[^"]*")|(?<=%s) +(?=")' % re.escape(spaced_quote[:1]), rb"\1", data)
    header, width = layout.header, layout.column_count
    location = f"{source}, line {layout.header_line}"
    if has_header:
        check_header(header, layout.sample_rows, expected_columns, location)
    if has_header and not layout.match_count:  # the caller reports the missing column
        names = [name.strip() for name in header if name.strip()]
        return Table(source, dict.fromkeys(names, pa.array([], pa.string())), np.arange(0))
    limits.check_size(source, width, limits.MAX_COLUMNS, "columns")
    start = sum(map(len, read_sample_lines(data)[: layout.header_line]))
    line_count = data.count(b"\n") or data.count(b"\r")
    limits.check_size(source, width * line_count, limits.MAX_TABLE_VALUES, "cells")
    numeric = _find_numeric_columns(data, layout, text_columns)
    findings: tuple[Finding, ...] = ()
    try:
        columns, lines, body_indices = _parse_body(data, start, layout, source, numeric)
    except _ShortRowError:
        data, findings = _pad_short_rows(data, start, layout, source)
        columns, lines, body_indices = _parse_body(data, start, layout, source, numeric)
    if width == len(header) + 1 and not is_empty_column(columns[-1]):
        has_fractions = pc.any(pc.match_substring_regex(columns[0], r"^-?\d+[.,]\d+$")).as_py()
        if has_fractions or pc.count_distinct(columns[0]).as_py() < len(lines):
            raise _make_row_width_error(source, int(lines[0]), width, len(header))
        header = ["", *header]  # R's write.table omits the name of the row-name column
        message = "has one name too few, so the first column is taken for row names, as R writes them."
        findings += (Finding("short_rows", f"{location} {message}", level="warning"),)
    elif "".join(header[width:]).strip() or not all(map(is_empty_column, columns[len(header) :])):
        raise _make_row_width_error(source, int(lines[0]), width, len(header))
    by_name = build_column_dict((header + [""] * width)[:width], columns, location)
    dialect = Dialect(" " if layout.is_space_delimited else layout.delimiter, header=has_header)
    table = Table(source, by_name, lines, dialect=dialect, findings=findings, body_indices=body_indices)
    return clean_table(table)


def _find_numeric_columns(data: bytes, layout: CsvLayout, text_columns: Collection[str]) -> set[int]:
    """Return the indices of the columns that Arrow can parse as floats, which avoids storing their text."""
    has_commas = re.search(rb'"[-+.\d]+,\d', data) if layout.delimiter == "," else b"," in data
    if has_commas or len(layout.header) != layout.column_count:
        return set()  # a point may be a thousands separator, or the names may be shifted
    text_names = set(map(normalize_name, text_columns))
    rows = (row for row in layout.sample_rows if len(row) == layout.column_count)
    return {
        index
        for index, (name, *values) in enumerate(zip(layout.header, *rows, strict=True))
        if normalize_name(name) not in text_names
        and any(values)
        and NUMERIC_CHARACTERS.fullmatch(" ".join(values))
        and not any(ZERO_PADDED.fullmatch(value.strip()) for value in values)
        and not CODE_NAME.fullmatch(tokenize_name(name))  # leading zeros may first appear below the sample
    }


def _parse_body(
    data: bytes, start: int, layout: CsvLayout, source: str, numeric: set[int]
) -> tuple[list[Any], Array, Array]:
    """Return the columns from byte `start` on, and each row's line number and index in the body."""
    if start == len(data):
        return [pa.array([], pa.string())] * layout.column_count, np.arange(0), np.arange(0)
    types = {str(i): pa.float64() if i in numeric else pa.string() for i in range(layout.column_count)}
    blank_indices: list[int] = []
    ragged_rows: list[Any] = []

    def handle_invalid_row(row: Any) -> str:
        if row.text.replace(layout.delimiter, "").strip():
            ragged_rows.append(row)
            return "error"
        blank_indices.append(row.number - 1)
        return "skip"

    has_quotes = data.find(b'"', start) >= 0
    block_size = max(BLOCK_BYTES, layout.column_count * BLOCK_BYTES_PER_COLUMN)
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data)[start:],
            arrow_csv.ReadOptions(column_names=list(types), use_threads=False, block_size=block_size),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
            ),
            arrow_csv.ConvertOptions(column_types=types, null_values=[""], check_utf8=False),
            memory_pool=pa.system_memory_pool(),  # NumPy can reuse the memory that this pool frees
        )
    except pa.ArrowInvalid as error:
        if numeric and not ragged_rows:  # a value below the sample is not a float literal
            return _parse_body(data, start, layout, source, set())
        starts = (line for line, _, _ in _iter_records(data, start, layout, source))
        # Without a ragged row, all records are read, which locates a value that exceeds Arrow's block.
        line = next(islice(starts, ragged_rows[0].number - 1 if ragged_rows else len(data), None), None)
        if line is None:
            raise RbfkitError(f"{source} cannot be read as CSV: {error}. Look for a stray quote.") from None
        width = ragged_rows[0].actual_columns
        raise _make_row_width_error(source, line, width, layout.column_count) from None
    row_count = len(table) + len(blank_indices)
    lines = np.arange(row_count) + layout.header_line + 1
    if has_quotes and row_count != data.count(b"\n", start, -1) + 1:  # a multiline field or unclosed quote
        lines = np.array([line for line, _, _ in _iter_records(data, start, layout, source)])
        if len(lines) != row_count:
            raise RbfkitError(f"{source} has quotes that leave its rows unclear. Save it as CSV again.")
    columns = table.columns
    if has_quotes or b"'" in data:
        columns = [column if i in numeric else _strip_quotes(column) for i, column in enumerate(columns)]
    return columns, np.delete(lines, blank_indices), np.delete(np.arange(row_count), blank_indices)


def _strip_quotes(column: Any) -> Any:
    if any(pc.any(pc.starts_with(column, prefix)).as_py() for prefix in " '"):
        return pc.replace_substring_regex(column, RESIDUAL_QUOTES, r"\1\2")
    return column


def _pad_short_rows(
    data: bytes, start: int, layout: CsvLayout, source: str
) -> tuple[bytes, tuple[Finding, ...]]:
    """Return `data` with its short rows padded and its footer removed, and findings that report both.

    Excel omits the trailing empty fields of some rows. If only one row lacks its last field, it may have
    lost a field from the middle instead, so that raises an error.
    """
    width, lines = layout.column_count, data[start:].splitlines(keepends=True)
    short_rows, footer_lines, incomplete_count = [], [], 0
    for first_line, last_line, row in _iter_records(data, start, layout, source):
        if not "".join(row).strip():
            continue
        incomplete_count += len(row) < width or not row[-1].strip()
        if len(row) < width:
            short_rows.append((first_line, last_line, len(row)))
        is_single_text = len(row) == 1 and not NUMERIC_CHARACTERS.fullmatch(row[0])
        if is_single_text or (len(row) < width and FOOTNOTE.match(row[0])):
            footer_lines.append(first_line)
        else:
            footer_lines.clear()
    if incomplete_count - len(footer_lines) == 1 and len(short_rows) > len(footer_lines):
        raise _make_row_width_error(source, short_rows[0][0], short_rows[0][2], width)
    findings = []
    if footer_lines:
        del lines[footer_lines[0] - layout.header_line - 1 :], short_rows[-len(footer_lines) :]
        message = f"Left out the text below the table, from line {footer_lines[0]} of {source}."
        findings.append(Finding("skipped_rows", message))
    for _, last_line, field_count in short_rows:
        if layout.is_space_delimited or width != len(layout.header):  # the column alignment is ambiguous
            raise _make_row_width_error(source, last_line, field_count, width)
        index = last_line - layout.header_line - 1
        padding = layout.delimiter.encode() * (width - field_count)
        lines[index] = lines[index].rstrip(b"\r\n") + padding + b"\n"
    if short_rows:
        summary = f"{len(short_rows):,}, from line {short_rows[0][0]} of {source}"
        message = f"Rows with too few cells are read as ending in missing values: {summary}."
        findings.append(Finding("short_rows", message))
    return data[:start] + b"".join(lines), tuple(findings)


def _iter_records(
    data: bytes, start: int, layout: CsvLayout, source: str
) -> Iterator[tuple[int, int, list[str]]]:
    """Yield each row's first and last line numbers, which Arrow does not report, and its fields."""
    text = io.TextIOWrapper(io.BytesIO(data[start:]), "utf-8", newline="")
    reader = csv.reader(text, delimiter=layout.delimiter, strict=True)
    line = layout.header_line + 1
    try:
        for row in reader:
            yield line, layout.header_line + reader.line_num, row
            line = layout.header_line + reader.line_num + 1
    except csv.Error as error:
        hint = 'does not end where it should. Close its quote, or write "" for a quote inside it'
        if "field limit" in str(error):
            raise _make_field_length_error(data, line, layout, source) from None
        raise RbfkitError(f"{source}, line {line}: a quoted cell {hint}.") from None


def _make_field_length_error(data: bytes, line: int, layout: CsvLayout, source: str) -> RbfkitError:
    """Return the error for the record at `line`, in which a field exceeds the csv module's limit."""
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    prefix = "".join(islice(text, line - 1, line - 1 + csv.field_size_limit()))[: csv.field_size_limit()]
    fields = next(csv.reader(io.StringIO(prefix, newline=""), delimiter=layout.delimiter))
    name = layout.header[min(len(fields), len(layout.header)) - 1]
    return RbfkitError(
        f"{source}, line {line}, column {name!r}: a cell runs on for over the limit of "
        f"{limits.MAX_TEXT_LENGTH:,} characters. Close its quote, or shorten it."
    )


def _make_row_width_error(source: str, line: int, width: int, expected: int) -> RbfkitError:
    noun = "cells" if width > 1 else "cell"
    message = f"{source}, line {line} has {width} {noun} where the table has {expected}."
    if width < expected:
        return _ShortRowError(f"{message} Complete or delete it.")
    return RbfkitError(f"{message} Quote any cell that contains the delimiter.")
