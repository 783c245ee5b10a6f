"""Notes and warnings from reading and checking a table. The CLI and the APIs display them verbatim."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rbfkit.decoding import DEFAULT_CODE_PAGE, ENCODING_HINT
from rbfkit.errors import RbfkitError, warn_user

MAX_LISTED_NAMES = 12
NON_ASCII_VALUE = re.compile(rb'(?<![^,;\t|"\r\n])[^,;\t|"\r\n\x80-\xff]*+[^,;\t|"\r\n]+')

type FindingKind = Literal[
    # How the table was read.
    "source",
    "encoding",
    "sheet",
    "skipped_rows",
    "short_rows",
    "weights",
    "left_out",
    "column_type",
    "classes",
    "declared_missing",
    # Conditions that can make a score or a prediction misleading.
    "copies",
    "leakage",
    "constant",
    "wild_cells",
    "feature_sentinels",
    "target_sentinels",
    "target_outliers",
    "target_errors",
    "unseen_categories",
    "missing_values",
    "out_of_range",
    "coverage",
]
type Severity = Literal["note", "warning"]


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    message: str  # complete sentences
    columns: tuple[str, ...] = ()  # the affected columns
    level: Severity = "note"  # a warning asks the reader to act


def check_encoding(
    utf8: bytes, source: str, code_page: str | None, expected_columns: Iterable[str], is_declared: bool
) -> tuple[Finding, ...]:
    """Return a finding that quotes the first non-ASCII value of a file decoded from `code_page`.

    It is a warning unless the user or the model declared the encoding. Raises RbfkitError if an undeclared
    `code_page` cannot represent one of `expected_columns`.
    """
    if code_page is None or not (match := NON_ASCII_VALUE.search(utf8)):
        return ()
    name = "Windows-1252 (cp1252)" if code_page == DEFAULT_CODE_PAGE else code_page
    line_number = utf8.count(b"\n", 0, match.start()) + 1
    message = f"{source} is read as {name}: line {line_number} has {match[0].decode().strip()[:60]!r}."
    if is_declared:
        return (Finding("encoding", message),)
    message += f" If that is garbled, {ENCODING_HINT}."
    for column in expected_columns:
        if column.encode(code_page, "replace").decode(code_page) != column:
            raise RbfkitError(f"There is no column {column!r}. {message}")
    return (Finding("encoding", message, level="warning"),)


def select_messages(findings: Iterable[Finding], level: Severity) -> list[str]:
    return [finding.message for finding in findings if finding.level == level]


def emit_warnings(findings: Iterable[Finding], stacklevel: int) -> None:
    """Emit each finding as an RbfkitWarning. `stacklevel` is relative to the caller."""
    warn_user(*(finding.message for finding in findings), stacklevel=stacklevel + 1)


def format_list(names: Iterable[object], quote: bool = True) -> str:
    """Join the first `MAX_LISTED_NAMES` names with commas, followed by the count of the others."""
    items = list(map(repr if quote else str, names))
    suffix = f" and {len(items) - MAX_LISTED_NAMES:,} more" if len(items) > MAX_LISTED_NAMES else ""
    return ", ".join(items[:MAX_LISTED_NAMES]) + suffix
