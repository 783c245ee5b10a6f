"""Detection of the delimiter, the header and the column count from the first lines of delimited text."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import mode

from rbfkit.data.readers.header import HEADER_SEARCH_ROWS, NUMERAL, find_header, make_default_header

DELIMITERS = ",;\t| "
# Separators of aligned columns: any whitespace, or more than the single space that a value may contain.
PADDING_PATTERNS = (rb"[ \t]+", rb"[ \t]{2,}|\t")
# Quotes that the parser leaves in a value: double quotes after a space, and Weka's single quotes.
RESIDUAL_QUOTES = r"""^ +"(.*)" *$|^'(.* .*)'$"""
SAMPLE_BYTES = 1 << 20  # the header is searched for in this prefix, extended to the end of a line


@dataclass(frozen=True)
class CsvLayout:
    delimiter: str
    padding: bytes | None  # for aligned columns, the pattern that `replace_padding` replaces
    header: list[str]
    sample_rows: list[list[str]]  # the first rows below the header
    header_line: int  # the last line above the body
    column_count: int  # the most frequent row width
    match_count: int  # how many expected columns the header names
    has_header: bool

    @property
    def is_space_delimited(self) -> bool:
        return self.delimiter == " " or self.padding is not None

    @property
    def row_consistency(self) -> float:
        """The fraction of non-blank sample rows that have `column_count` fields."""
        widths = [len(row) for row in self.sample_rows if "".join(row).strip()]
        return widths.count(self.column_count) / len(widths) if widths else 1.0

    @property
    def is_plausible(self) -> bool:
        if self.has_header:
            return len(self.header) > 1 and abs(self.column_count - len(self.header)) <= 1
        return self.column_count > 1 and self.row_consistency == 1

    def compute_score(self, by_name: bool) -> tuple[float, ...]:
        """Return a sort key that is greatest for the most likely layout. `by_name` trusts header matches."""
        plausibility = self.is_plausible, not self.is_space_delimited
        if self.match_count and by_name:
            shape = all(self.header[1:]), len(self.header) == self.column_count, len(self.header)
            return self.match_count, *plausibility, -self.header_line, self.row_consistency, *shape
        is_filled = self.is_space_delimited and all(map(all, self.sample_rows))
        # If both commas and another delimiter fit, the commas are decimal marks.
        tiebreakers = is_filled, self.delimiter != ",", self.match_count
        return 0, self.column_count > 1, *plausibility, self.row_consistency, *tiebreakers


def read_sample_lines(data: bytes) -> list[bytes]:
    sample = io.BytesIO(data).readlines(SAMPLE_BYTES)[: 10 * HEADER_SEARCH_ROWS]
    return b"".join(sample).splitlines(keepends=True)


def detect_layout(data: bytes, expected_columns: Sequence[str], has_header: bool) -> CsvLayout:
    """Return the layout in which a row names `expected_columns` and the rows have equal widths."""
    lines = read_sample_lines(data)
    by_name = not all(map(NUMERAL.fullmatch, expected_columns))  # a wrong delimiter splits `5` off `5,25`
    layouts = [_build_layout(lines, char, None, expected_columns, has_header) for char in DELIMITERS]
    best = max(layouts, key=lambda layout: layout.compute_score(by_name))
    if best.is_plausible and not best.is_space_delimited and (best.match_count or not has_header):
        return best
    for padding in PADDING_PATTERNS:
        tab_separated = [replace_padding(line, padding) for line in lines]
        layouts.append(_build_layout(tab_separated, "\t", padding, expected_columns, has_header))
    return max(layouts, key=lambda layout: layout.compute_score(by_name))


def replace_padding(data: bytes, padding: bytes) -> bytes:
    """Convert aligned columns to tab-separated ones, by replacing `padding` outside quotes."""
    data = b"\n".join(line.strip(b" \t") for line in data.splitlines()) + b"\n"
    if b'"' not in data:
        return re.sub(padding, b"\t", data)
    return re.sub(rb'("[^"\n]*")|' + padding, lambda match: match[1] or b"\t", data)


def _build_layout(
    lines: list[bytes],
    delimiter: str,
    padding: bytes | None,
    expected_columns: Sequence[str],
    has_header: bool,
) -> CsvLayout:
    rows, end_lines = [], [0]
    reader = csv.reader(map(bytes.decode, lines), delimiter=delimiter, skipinitialspace=delimiter != " ")
    with suppress(csv.Error):  # under a wrong delimiter, a line may be one field over the size limit
        for row in islice(reader, HEADER_SEARCH_ROWS):
            rows.append([re.sub(RESIDUAL_QUOTES, r"\1\2", text) if "'" in text else text for text in row])
            end_lines.append(reader.line_num)
    if not any(rows):
        return CsvLayout(delimiter, padding, [], [], 1, 1, 0, has_header)
    if not has_header:
        width = mode(len(row) for row in rows if row)
        title_count = next(index for index, row in enumerate(rows) if len(row) >= min(width, 2))
        header, body = make_default_header(width), rows[title_count:]
        return CsvLayout(delimiter, padding, header, body, end_lines[title_count], width, 0, False)
    index, match_count = find_header(rows, expected_columns)
    header, body = rows[index], rows[index + 1 :]
    widths = [len(row) for row in body if "".join(row).strip()]
    width = len(header) if len(header) == max(widths, default=-1) else mode(widths or [len(header) or 1])
    return CsvLayout(delimiter, padding, header, body, end_lines[index + 1], width, match_count, True)
