"""Terminal output. Results go to stdout and everything else to stderr; no text is parsed as markup."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from rbfkit.formatting import format_score

if TYPE_CHECKING:
    from rbfkit.data.findings import Finding

CONTROL_PATTERN = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e]")  # all but the newline

stdout_console = Console(markup=False, highlight=False, emoji=False)
stderr_console = Console(markup=False, highlight=False, emoji=False, stderr=True)


def to_safe_text(value: object, style: str = "") -> Text:
    """Return `value` with control characters escaped, so that data cannot move the cursor or set colors."""
    return Text(CONTROL_PATTERN.sub(lambda match: ascii(match[0])[1:-1], str(value)), style)


def print_status(message: str, style: str = "") -> None:
    stderr_console.print(to_safe_text(message, style), soft_wrap=True)


def print_warning(message: str) -> None:
    print_status(f"Warning: {message}", "yellow")


def print_line(message: str, style: str = "") -> None:
    stdout_console.print(to_safe_text(message, style), soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], numeric_columns: Sequence[int] = ()
) -> None:
    """Print a table, with the columns at the indices `numeric_columns` right-aligned."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        justify: JustifyMethod = "right" if index in numeric_columns else "left"
        table.add_column(to_safe_text(name), justify=justify, overflow="fold")
    for row in rows:
        values = (format_score(value) if isinstance(value, float) else value for value in row)
        table.add_row(*(to_safe_text("" if value is None else value) for value in values))
    _print_trimmed(table)


def print_wrapped(message: str, style: str = "") -> None:
    _print_trimmed(to_safe_text(message, style))


def _print_trimmed(content: Table | Text) -> None:
    """Print `content` wrapped to the terminal's width, without trailing whitespace."""
    for line in stdout_console.render_lines(content, pad=False):
        trimmed = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        trimmed.rstrip()
        stdout_console.print(trimmed, soft_wrap=True)


def report_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        if finding.level == "warning":
            print_warning(finding.message)
        else:
            print_status(finding.message)
