"""Detection of the header row, and of its absence."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from rbfkit.data.table import normalize_name
from rbfkit.errors import RbfkitError

HEADER_SEARCH_ROWS = 100  # the header is searched for in this many leading rows
NUMERAL = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
MISSING_TOKENS = ("", "?", "NA", "NaN", "nan")


def find_header(rows: Sequence[Sequence[str]], expected_columns: Sequence[str]) -> tuple[int, int]:
    """Return the index of the first row that names the most `expected_columns`, and how many it names.

    A title may name the target too, so ties go to rows that fill over half of the table's width.
    """
    names = set(map(normalize_name, expected_columns))
    sizes = [sum(1 for value in row if value.strip()) for row in rows]
    width = max(sizes, default=0)
    best_score, best_index = (0, False), 0
    for index, row in enumerate(rows):
        matches_previous = index and sizes[index] == sizes[index - 1]
        if matches_previous and _is_mostly_numeric(row) and _is_mostly_numeric(rows[index - 1]):
            continue  # a file without a header may contain a name as a value
        score = (len(names.intersection(map(normalize_name, row))), 2 * sizes[index] > width)
        if score > best_score:
            best_score, best_index = score, index
        if best_score == (len(names), True):
            break
    return best_index, best_score[0]


def make_default_header(width: int) -> list[str]:
    """Return the column names of a table without a header: "1", "2", ..."""
    return [str(number) for number in range(1, width + 1)]


def check_header(
    header: Sequence[str], body: Sequence[Sequence[str]], expected_columns: Sequence[str], location: str
) -> None:
    """Raise RbfkitError if `header` looks like one of the data rows in `body`."""
    if _is_data_row(header, body, set(map(normalize_name, expected_columns))):
        raise RbfkitError(
            f"{location} holds data ({', '.join(header)[:60]}), so the table has no header row. Add one, or "
            f"give --no-header (`header: false` in a study): the columns are then named 1 to {len(header)}."
        )


def _is_mostly_numeric(values: Sequence[str]) -> bool:
    return 2 * sum(1 for value in values if NUMERAL.fullmatch(value)) > len(values)


def _is_data_row(row: Sequence[str], body: Sequence[Sequence[str]], names: set[str]) -> bool:
    numbers, text_count, recurring_count = [], 0, 0
    for first, *others in zip_longest(row, *(other for other in body if other != row), fillvalue=""):
        value = first.strip()
        if NUMERAL.fullmatch(value):
            numbers.append(value)
        elif value not in MISSING_TOKENS:
            column = [other.strip() for other in others if other.strip() not in MISSING_TOKENS]
            if _is_mostly_numeric(column) or (normalize_name(value) in names and value not in column):
                return False
            text_count += 1
            recurring_count += value in column
    if 2 * recurring_count > text_count:
        return True
    # Numbers are names (years, wavelengths, pandas' 0, 1, 2) if they increase or a model expects them.
    are_default = names <= set(make_default_header(len(row)))
    are_expected = len(names) > 1 and names <= set(numbers) and not are_default
    return not (are_expected or _is_increasing(numbers))


def _is_increasing(numerals: Sequence[str]) -> bool:
    try:
        return all(a < b for a, b in pairwise(float(value.replace(",", ".")) for value in numerals))
    except ValueError:
        return False
