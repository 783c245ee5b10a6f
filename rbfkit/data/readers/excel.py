"""The reader of .xlsx workbooks."""

import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import openpyxl
from openpyxl.worksheet.cell_range import CellRange

from rbfkit.data import limits
from rbfkit.data.features import Dialect
from rbfkit.data.findings import Finding, format_list
from rbfkit.data.readers.header import HEADER_SEARCH_ROWS, check_header, find_header, make_default_header
from rbfkit.data.readers.table_cleanup import clean_table
from rbfkit.data.table import Table, build_column_dict, normalize_name, to_arrow_column
from rbfkit.errors import RbfkitError, format_suggestion
from rbfkit.warning_filters import ignore_warnings

type SheetRows = dict[int, list[Any]]  # the non-empty rows by row number, padded to one width

# openpyxl's streaming mode reports neither merged cells nor which cached values come from formulas.
MERGED_RANGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
FORMULA_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"([^<>]*)><f[^<>]*(?:/>|>[^<]*</f>)(?:<v>([^<]*)</v>)?')
RECALCULATE_ON_LOAD = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


@dataclass(frozen=True)
class _Sheet:
    worksheet: Any  # openpyxl's worksheet
    sample_rows: list[list[str]]  # the first rows
    header_index: int  # in `sample_rows`
    match_count: int  # how many expected columns the header names


def read_workbook(data: bytes, source: str, expected_columns: Sequence[str], dialect: Dialect) -> Table:
    """Read `dialect.sheet`, or else the first visible sheet that names `expected_columns`."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    byte_count = sum(member.file_size for member in archive.infolist())
    limits.check_size(source, byte_count, limits.MAX_FILE_BYTES, "unpacked bytes")
    with ignore_warnings(UserWarning):  # about styles and extensions, which are not read
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        header_names = expected_columns if dialect.header else ()
        sheet, findings = _select_sheet(book, source, header_names, dialect.sheet)
        source = f"{source}, sheet {sheet.worksheet.title!r}"
        rows = _read_rows(sheet.worksheet, source)
    xml = archive.read(sheet.worksheet._worksheet_path)
    merged = [CellRange(span.decode()) for span in MERGED_RANGE.findall(xml)]
    workbook_xml = archive.read("xl/workbook.xml") if "xl/workbook.xml" in archive.namelist() else b""
    uncomputed = _find_uncomputed_formulas(xml, bool(RECALCULATE_ON_LOAD.search(workbook_xml)))

    _fill_merged_cells(rows, merged, across=False)  # a note merged across the table must stay one cell
    if dialect.header:
        line = _find_header_line(rows, sheet.header_index + 1, merged)
        header = _to_strings(rows.get(line, []))
        if not uncomputed:
            check_header(header, sheet.sample_rows[line:], expected_columns, f"{source}, row {line}")
    else:
        line = sheet.header_index
        header = make_default_header(len(rows.get(line + 1, [])))
    lines = np.array([number for number in rows if number > line], int)

    def build_columns(line_numbers: Sequence[int]) -> dict[str, Any]:
        arrays = [to_arrow_column([rows[n][index] for n in line_numbers]) for index in range(len(header))]
        return build_column_dict(header, arrays, f"{source}, row {line}")

    table = Table(source, build_columns(lines.tolist()), lines, "row", dialect=Dialect(header=dialect.header))
    table = clean_table(replace(table, findings=findings, body_indices=lines - line - 1))
    dropped_lines = set(lines.tolist()) - set(table.line_numbers.tolist())
    footer = {number for number in dropped_lines if len(table) and number > table.line_numbers[-1]}
    if cell := next((f"{column}{row}" for column, row in uncomputed if row not in footer), None):
        raise RbfkitError(
            f"{source} has formulas without saved values, the first in {cell}. "
            "Open it, let it calculate, and save it again."
        )
    if not (merged or dropped_lines):
        return table
    _fill_merged_cells(rows, merged, across=True)
    typed = build_columns(table.line_numbers.tolist())  # footer text may have turned dates into strings
    return replace(table, columns={name: typed[name] for name in table.columns})


def _select_sheet(
    book: Any, source: str, expected_columns: Sequence[str], title: str | None
) -> tuple[_Sheet, tuple[Finding, ...]]:
    if title is not None:
        for worksheet in book.worksheets:
            if normalize_name(worksheet.title) == normalize_name(title):
                return _inspect_sheet(worksheet, expected_columns), ()
        raise RbfkitError(f"{source} has no sheet {title!r}. {format_suggestion(title, book.sheetnames)}")
    visible = (worksheet for worksheet in book.worksheets if worksheet.sheet_state == "visible")
    sheets = [_inspect_sheet(worksheet, expected_columns) for worksheet in visible]
    sheets = [sheet for sheet in sheets if any(map(any, sheet.sample_rows))] or sheets[:1]
    best = max(sheets, key=lambda sheet: sheet.match_count)
    ties = [s.worksheet.title for s in sheets if s is not best and s.match_count == best.match_count]
    if not ties:
        return best, ()
    message = (
        f"Read the sheet {best.worksheet.title!r} of {source}, and skipped {format_list(ties)}, "
        "which could be read as well. Choose with `sheet` (--sheet)."
    )
    return best, (Finding("sheet", message, level="warning"),)


def _inspect_sheet(worksheet: Any, expected_columns: Sequence[str]) -> _Sheet:
    worksheet.reset_dimensions()  # some programs declare a smaller sheet than they write
    sample_rows = list(map(_to_strings, islice(worksheet.iter_rows(values_only=True), HEADER_SEARCH_ROWS)))
    return _Sheet(worksheet, sample_rows, *find_header(sample_rows, expected_columns))


def _to_strings(row: Sequence[object]) -> list[str]:
    return ["" if cell is None else str(cell) for cell in row]


def _read_rows(worksheet: Any, source: str) -> SheetRows:
    rows: SheetRows = {}
    width = 0
    for number, row in enumerate(worksheet.iter_rows(values_only=True), 1):
        width = max(width, len(row))
        limits.check_size(source, width * len(rows), limits.MAX_WORKBOOK_CELLS, "cells")
        if any(cell is not None for cell in row):
            rows[number] = list(row)
    for row in rows.values():
        row.extend([None] * (width - len(row)))
    return rows


def _fill_merged_cells(rows: SheetRows, merged: Sequence[CellRange], across: bool) -> None:
    """Copy each merged cell's value down its first column, or into all of its cells."""
    last = max(rows, default=0)
    for span in merged:
        first = rows.get(span.min_row, [])
        columns = range(span.min_col - 1, min(span.max_col if across else span.min_col, len(first)))
        for number in range(span.min_row, min(span.max_row, last) + 1):
            for index in columns if number in rows else ():
                rows[number][index] = first[span.min_col - 1]


def _find_header_line(rows: SheetRows, line: int, merged: Sequence[CellRange]) -> int:
    """Return `line`, or `line + 1` if cells merged over both rows indicate a two-row header."""
    spans_two_rows = any(span.min_row == line and span.max_row == line + 1 for span in merged)
    has_names = line + 1 in rows and all(cell is None or isinstance(cell, str) for cell in rows[line + 1])
    return line + 1 if spans_two_rows and has_names else line


def _find_uncomputed_formulas(xml: bytes, recalculates_on_load: bool) -> list[tuple[str, int]]:
    """Return the column and row of each formula that has no computed value.

    openpyxl saves no value. XlsxWriter saves 0, and sets the flag `recalculates_on_load`.
    """
    formulas = FORMULA_CELL.findall(xml) if b"<f" in xml else []
    computed = {column for column, _, _, value in formulas if value != b"0"}
    return [
        (column.decode(), int(row))
        for column, row, attributes, value in formulas
        if (not value and b't="str"' not in attributes) or (recalculates_on_load and column not in computed)
    ]
