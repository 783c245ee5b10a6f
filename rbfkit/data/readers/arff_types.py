"""ARFF attribute declarations, and the parsing of their values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa

from rbfkit.data.readers.arff_dates import DatePattern, compile_date_pattern
from rbfkit.data.table import ArrowColumn

ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class ArffLineError(Exception):
    """An error in one line. The reader adds the source and the line number to the message."""


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    categories: tuple[str, ...] = ()  # of a nominal attribute
    pattern: str = ""  # of a date, as declared; "" for ISO 8601

    @property
    def sparse_default(self) -> int | None:
        """The value that a sparse row implies by omission: 0, or the first nominal value."""
        return 0 if self.kind in ("numeric", "nominal") else None

    @property
    def is_numeric(self) -> bool:
        return self.kind == "numeric" or self.categories == ("0", "1")

    @property
    def _error_message(self) -> str:
        """The message for a value that `parse_value` rejects."""
        if self.kind == "nominal":
            return f"a value is not among those that {self.name!r} declares. Declare or correct it"
        if self.kind == "date":
            date_format = self.pattern or "ISO 8601"
            return f"{self.name!r} is not a date of the form {date_format}. Correct it, or the declared form"
        return f"a numeric attribute, {self.name!r}, has a non-numeric value. Write a number, or ? if missing"

    def parse_value(self, token: str) -> Any:
        """Return a number, the index of a nominal value, a string, a datetime, or None if missing."""
        if token in ("?", ""):
            return None
        text = unquote_value(token) if token[0] in "'\"" else token
        try:
            if self.kind == "numeric":
                return float(text)
            if self.kind == "nominal":
                return self._category_codes[text]
            return self._parse_date(text) if self.kind == "date" else text
        except ValueError, KeyError, OverflowError:
            raise ArffLineError(self._error_message) from None

    def build_column(self, values: Sequence[Any]) -> ArrowColumn:
        """Return an Arrow array of `values`. A nominal attribute {0, 1} becomes numeric."""
        if self.kind == "nominal":
            labels = pa.array(self.categories, pa.string()).take(pa.array(values, pa.int32()))
            is_binary = set(self.categories) == {"0", "1"}
            return labels.cast(pa.float64()) if is_binary else labels.dictionary_encode()
        types = {"numeric": pa.float64(), "string": pa.string(), "date": pa.timestamp("us")}
        return pa.array(values, types[self.kind])

    @cached_property
    def _category_codes(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self.categories)}

    @cached_property
    def _date_pattern(self) -> DatePattern | None:
        return compile_date_pattern(self.pattern) if self.pattern else None

    def _parse_date(self, text: str) -> datetime:
        date = self._date_pattern.parse_date(text) if self._date_pattern else datetime.fromisoformat(text)
        return date.astimezone(UTC).replace(tzinfo=None) if date.tzinfo else date


def unquote_value(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token
    return re.sub(r"\\(.)", lambda match: ESCAPES.get(match[1], match[1]), token[1:-1])
