"""Detection of totals and notes below a table.

A keyword alone is insufficient: `Average` may be a grade, and `Total` a company.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbfkit.data.findings import Finding
from rbfkit.data.number_parsing import parse_numbers, try_cast_numbers
from rbfkit.data.table import FactorizedText, Table, to_trimmed_strings
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array

type FooterRow = dict[str, str]  # the non-empty values, by column name
type Statistic = Callable[[Array], object]

MAX_FOOTER_ROWS = 30
MIN_SUMMARIZED_VALUES = 6  # the sums or means of fewer numbers than this may equal a row's by chance
FOOTNOTE = re.compile(
    r"(?i)(?:(?:data )?sources?|(?:foot)?notes?|quelle|fuente|fonte|bron)\s*:|[*†©#]+\s*[a-z]"
)
FORMATTED_NUMBER = re.compile(r"[^\w<>]*\d[\d\s.,'’]*(?:[eE][-+]?\d+)?\W*")
PLACEHOLDER = re.compile(r"(?i)[-–—.?]*|#?n/?a|nan|null|none|#div/0!")
TOTAL_KEYWORDS = (
    "totals?|subtotal|sum|summe|gesamt|gesamtergebnis|insgesamt|totaal|totale|somme|suma|итого|合计|合計"
)
TOTAL_LABEL = re.compile(rf"(?i)(?:grand )?(?:{TOTAL_KEYWORDS}):?")
STATISTICS: dict[str, tuple[Statistic, ...]] = {
    f"{TOTAL_KEYWORDS}|all|overall": (np.sum, np.mean, len),
    "means?|averages?|avg|mittelwert|durchschnitt|moyenne|media|promedio": (np.mean,),
    "median": (np.median,),
    "min|minimum": (np.min,),
    "max|maximum": (np.max,),
    "count": (len,),
    "sd|std|stdev|standard deviation": (np.std, lambda values: np.std(values, ddof=1)),
}


def strip_footer(table: Table) -> Table:
    """Return `table` without its footer, with a finding that gives the footer's first line."""
    start, findings = len(table), list(table.findings)
    for index, row in _find_footer_candidates(table):
        columns = {name: column[:index] for name, column in table.columns.items()}
        above = Table(table.source, columns, table.line_numbers[:index], dialect=table.dialect)
        location = f"{table.line_unit} {table.line_numbers[index]} of {table.source}"
        if _is_footnote(row, above) or _is_summary_row(row, above):
            start = index
            excerpt = ", ".join(row.values())[:60]
            message = f"Left out the totals or notes below the table, from {location}: {excerpt!r}."
            findings.append(Finding("skipped_rows", message))
            break
        name, label = next(iter(row.items()), ("", ""))
        if TOTAL_LABEL.fullmatch(label) and not _is_in_column(label, above, name):
            message = (
                f"Read {location} as data: it starts with {label!r}, but does not add up the rows above it. "
                "Delete it if it is a total."
            )
            findings.append(Finding("skipped_rows", message, level="warning"))
    return replace(table.filter_rows(np.arange(len(table)) < start), findings=tuple(findings))


def _find_footer_candidates(table: Table) -> list[tuple[int, FooterRow]]:
    """Return the index and values of each row that only footer-like rows follow, from top to bottom."""
    candidates = []
    for index in range(len(table) - 1, max(0, len(table) - 1 - MAX_FOOTER_ROWS), -1):
        values = {name: column[index].as_py() for name, column in table.columns.items()}
        strings = {name: str(value).strip() for name, value in values.items() if value is not None}
        row = {name: text for name, text in strings.items() if not PLACEHOLDER.fullmatch(text)}
        candidates.append((index, row))
        if not (labels := _select_text_values(row)):
            break
        if not (len(row) == 1 or _find_statistics(labels) or FOOTNOTE.match(next(iter(row.values())))):
            break
    return candidates[::-1]


def _select_text_values(row: FooterRow) -> FooterRow:
    return {name: text for name, text in row.items() if not FORMATTED_NUMBER.fullmatch(text)}


def _find_statistics(labels: FooterRow) -> tuple[Statistic, ...]:
    """Return the statistics that the row's first label names, such as `np.mean` for `Average`."""
    label = next(iter(labels.values()), "")
    pattern = next((names for names in STATISTICS if re.search(rf"(?i)\b(?:{names})\b", label)), "")
    return STATISTICS.get(pattern, ())


def _is_footnote(row: FooterRow, above: Table) -> bool:
    if not row or len(row) > 2 or len(row) == len(above.columns):
        return False
    name, text = next(iter(row.items()))
    if FORMATTED_NUMBER.fullmatch(text) or (len(row) > 1 and not FOOTNOTE.match(text)):
        return False
    column = to_trimmed_strings(above.columns[name])
    if FOOTNOTE.match(text):
        return not any(FOOTNOTE.match(other) for other in column[-MAX_FOOTER_ROWS:].to_pylist())
    max_spaces = pc.max(pc.count_substring(column, " ")).as_py()
    is_longer = text.count(" ") >= max_spaces + 3
    return len(above.columns) > 2 and (is_longer or (text[0].isalpha() and _is_numeric_column(above, name)))


def _is_summary_row(row: FooterRow, above: Table) -> bool:
    labels = _select_text_values(row)
    if any(_is_in_column(text, above, name) for name, text in labels.items()):
        return False
    numbers = {name: text for name, text in row.items() if name not in labels}
    if not (statistics := _find_statistics(labels)):
        return len(labels) <= 1 and _is_sum_row(row, numbers, above)
    name, label = next(iter(labels.items()))
    if _is_numeric_column(above, name) or pa.types.is_temporal(above.columns[name].type):
        return True
    is_total = TOTAL_LABEL.fullmatch(label)
    if is_total and (not numbers or _is_missing_required_text(row, above)):
        return True
    match_count = sum(
        _matches_statistic(text, _parse_finite_numbers(above, name), statistics)
        for name, text in numbers.items()
    )
    min_value_count = 2 if is_total else MIN_SUMMARIZED_VALUES
    return 2 * match_count > len(numbers) and match_count * len(above) >= min_value_count


def _is_sum_row(row: FooterRow, numbers: FooterRow, above: Table) -> bool:
    """Return whether each of `numbers` is the sum of its column, in too many columns to be chance."""
    evidence_count = 0
    for name, text in numbers.items():
        values = _parse_finite_numbers(above, name)
        if not _matches_statistic(text, values, (np.sum,)):
            return False
        total = values.sum()
        is_distinctive = not values.min() <= total <= values.max() or not float(total).is_integer()
        evidence_count += bool(is_distinctive and np.count_nonzero(values) >= 3)
    if evidence_count == 1:
        return len(above) >= MIN_SUMMARIZED_VALUES and _is_missing_required_text(row, above)
    return evidence_count >= 2


def _matches_statistic(text: str, values: Array, statistics: tuple[Statistic, ...]) -> bool:
    """Return whether `text` equals one of the `statistics` of `values`, to its displayed precision."""
    if len(values) < 2:
        return False
    with np.errstate(all="ignore"):
        results = np.array([statistic(values) for statistic in statistics], float)
    for decimal in ".,":
        numeral = re.sub(rf"[^-\deE{decimal}]", "", text).replace(",", ".")
        if re.fullmatch(r"-?\d*\.?\d+(?:[eE]-?\d+)?", numeral):
            scaled = results * (100 if "%" in text else 1)
            decimal_count = len(numeral.partition(".")[2])
            max_tolerance = (0.5 if decimal_count > 1 else 0.01) * np.abs(scaled)
            tolerance = np.clip(0.501 * 10.0**-decimal_count, 1e-9 * np.abs(scaled), max_tolerance)
            if (np.isfinite(results) & (np.abs(scaled - float(numeral)) <= tolerance)).any():
                return True
    return False


def _parse_finite_numbers(table: Table, name: str) -> Array:
    values = try_cast_numbers(table, name)
    if values is None:
        text = FactorizedText.from_column(table.columns[name])
        try:
            values = parse_numbers(table, name, text)[0][text.codes]
        except RbfkitError:  # column type inference reports it
            return np.empty(0)
    return values[np.isfinite(values)]


def _is_numeric_column(table: Table, name: str) -> bool:
    number_count = len(_parse_finite_numbers(table, name)) if len(table) > 1 else 0
    return number_count > 0 and number_count == int(_compute_present_mask(table, name).sum())


def _compute_present_mask(table: Table, name: str) -> Array:
    text = FactorizedText.from_column(table.columns[name])
    return np.asarray(~text.fullmatch(PLACEHOLDER.pattern)[text.codes])


def _is_missing_required_text(row: FooterRow, above: Table) -> bool:
    """Return whether `row` is empty in a text column that has no missing value in `above`."""
    complete = (n for n in above.columns if n not in row and _compute_present_mask(above, n).all())
    return any(not _is_numeric_column(above, name) for name in complete)


def _is_in_column(text: str, table: Table, name: str) -> bool:
    column = table.columns[name]
    parts = column[-1000:], column  # a match is nearly always in the last rows, which are cheap to search
    return any(pc.any(pc.equal(to_trimmed_strings(part), text)).as_py() for part in parts)
