"""Format scores, file sizes and untrusted text for display."""

import sys


def format_score(score: float) -> str:
    """Return `score` with four decimals, or with about four significant digits if it is tiny or large."""
    magnitude = abs(score)
    if magnitude == sys.float_info.max:  # represents an infinite interval bound in JSON
        return "-∞" if score < 0 else "∞"
    if 0 < magnitude < 1e-3 or magnitude >= 1e9:
        return f"{score:.3e}"
    decimal_count = 4 if magnitude < 10 else 2 if magnitude < 1000 else 0
    return f"{score:.{decimal_count}f}"


def format_rounded(value: float) -> str:
    """Return `value` with two significant digits."""
    return f"{float(f'{value:.2g}'):,.10g}"


def format_file_size(size: int) -> str:
    """Return `size`, in bytes, as KB or MB."""
    return f"{size / 1e3:,.1f} KB" if size < 1e6 else f"{size / 1e6:,.1f} MB"


def to_printable(text: str) -> str:
    """Return `text` with line breaks and control characters replaced by spaces."""
    return "".join(character if character.isprintable() else " " for character in text)
