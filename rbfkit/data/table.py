"""A table as read from its source: named columns, before type inference."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbfkit.data.features import Dialect
from rbfkit.data.findings import Finding
from rbfkit.errors import ColumnError, RbfkitError, format_suggestion
from rbfkit.numerics.arrays import Array, issparse

type ArrowColumn = Any  # one column, as an Arrow array. The dictionary type declares it categorical
MISSING = r"|\?|NA|<NA>|NaT|(?i:#?n/a|nan|null)"
MISSING_NUMBER = rf"{MISSING}|None|[-–—.]|--|(?i:n\.?a\.?)"  # in a text column, these may be categories
MAX_WEIGHT = 1e30
MIN_MATCH_FRACTION = 0.9  # with this fraction of numbers or dates, any other value is an error
UNNAMED_PREFIX = "Unnamed: "  # followed by the column's position, as pandas has it


@dataclass(frozen=True)
class Table:
    source: str  # its name in messages
    columns: dict[str, Any]  # an ArrowColumn, or a (rows, 1) CSC array from a sparse file
    line_numbers: Array  # each row's line in the source
    line_unit: str = "line"  # what `line_numbers` counts
    target: str | tuple[str, ...] | None = None  # if the source declares one
    dialect: Dialect = Dialect()
    findings: tuple[Finding, ...] = ()  # the reader's assumptions
    body_indices: Array | None = None  # each row's index in the body, counting blank rows
    weights: Array | None = None  # of the rows, where the source or a column gives them
    declared_categorical: frozenset[str] = frozenset()  # in these, `NA` is a category; only null is missing
    has_training_delimiter: bool = True  # False where its delimiter is not that of the model's training file
    cache: dict[str, str] = field(default_factory=dict, repr=False)  # results derived from all columns

    def __len__(self) -> int:
        return len(self.line_numbers)

    @property
    def row_indices(self) -> Array:
        return np.arange(len(self)) if self.body_indices is None else self.body_indices

    def get_column(self, name: str) -> ArrowColumn:
        column = self.columns[name]
        return pa.array(column.toarray().ravel()) if issparse(column) else column

    def filter_rows(self, mask: Array) -> Self:
        if mask.all():
            return self
        arrow_mask = pa.array(mask)
        columns = {n: c[mask] if issparse(c) else c.filter(arrow_mask) for n, c in self.columns.items()}
        weights = None if self.weights is None else self.weights[mask]
        lines, indices = self.line_numbers[mask], self.row_indices[mask]
        return replace(self, columns=columns, line_numbers=lines, body_indices=indices, weights=weights)

    def make_error(self, name: str, is_invalid: Array, message: str) -> RbfkitError:
        """Return an error that locates and quotes the first value of column `name` where `is_invalid`."""
        row = int(is_invalid.argmax())
        value = self.get_column(name)[row].as_py()
        quoted = "an empty cell" if value in (None, "") else repr(str(value)[:60])
        location = f"{self.source}, {self.line_unit} {self.line_numbers[row]}, column {name!r}"
        return RbfkitError(f"{location}: {quoted} {message}")

    def resolve_name(self, name: str, purpose: str) -> str:
        """Return `name` if it is a column, or else the only column with the same normalized name."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if normalize_name(column) == normalize_name(name)]
        if len(matches) == 1:
            return matches[0]
        choices = " or ".join(map(repr, matches))
        hint = f"Write {choices}." if matches else format_suggestion(name, self.columns)
        raise ColumnError(f"{self.source} has no column {name!r}, which {purpose}. {hint}", name)

    def resolve_names(self, names: Iterable[str], purpose: str) -> list[str]:
        resolved = [self.resolve_name(name, purpose) for name in names]
        if len(set(resolved)) < len(resolved):
            duplicate = Counter(resolved).most_common(1)[0][0]
            message = f"has one column {duplicate!r}, but {purpose} two of that name. Correct the names."
            raise RbfkitError(f"{self.source} {message}")
        return resolved


@dataclass(frozen=True)
class FactorizedText:
    """A dictionary-encoded string column, so that each distinct value is parsed once."""

    uniques: ArrowColumn  # trimmed strings; "" represents an empty value
    codes: Array  # each row's index in `uniques`

    @classmethod
    def from_column(cls, column: ArrowColumn) -> Self:
        strings = to_trimmed_strings(column)
        uniques = pc.unique(strings)
        return cls(uniques, np.asarray(pc.index_in(strings, uniques)))

    def fullmatch(self, pattern: str) -> Array:
        """Return a mask of the `uniques` that match `pattern` in full."""
        return np.asarray(pc.match_substring_regex(self.uniques, f"^(?:{pattern})$"))

    def is_mostly_matched(self, is_match: Array) -> bool:
        """Return whether `is_match`, a mask of `uniques`, covers `MIN_MATCH_FRACTION` of the present rows."""
        match_count = np.count_nonzero(is_match[self.codes])
        return bool(match_count and match_count >= MIN_MATCH_FRACTION * self.count_present())

    def count_present(self) -> int:
        """Count the rows that do not match `MISSING_NUMBER`."""
        return int(np.count_nonzero(~self.fullmatch(MISSING_NUMBER)[self.codes]))


def to_trimmed_strings(column: ArrowColumn) -> ArrowColumn:
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def tokenize_name(name: str) -> str:
    """Return a column name in lowercase with spaces between its words: `orderDate` gives `order date`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def build_column_dict(header: Sequence[object], columns: Sequence[Any], location: str) -> dict[str, Any]:
    raw_names = [re.sub(r"[\r\n]+", " ", str(value).strip()) for value in header]
    # A table that pandas saved twice already has the default name from the first save.
    suffix = f".{len(raw_names)}" if any(name.startswith(UNNAMED_PREFIX) for name in raw_names) else ""
    names = [name or f"{UNNAMED_PREFIX}{index}{suffix}" for index, name in enumerate(raw_names)]
    if len(set(names)) < len(names):
        duplicate = Counter(names).most_common(1)[0][0]
        first, second, *_ = (index + 1 for index, name in enumerate(names) if name == duplicate)
        message = f"columns {first} and {second} are both named {duplicate!r}. Rename one."
        raise RbfkitError(f"{location}: {message}")
    return dict(zip(names, columns, strict=True))


def to_arrow_column(values: Any) -> ArrowColumn:
    """Convert a pandas Series or a list to Arrow. Values that Arrow cannot represent become strings."""
    import pandas as pd

    try:
        array = pa.array(values, from_pandas=True)
        # After a date, Arrow converts numbers to dates too.
        is_mixed = pa.types.is_temporal(array.type) and pd.api.types.infer_dtype(values).startswith("mixed")
        if not (is_mixed or pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType)):
            # The cast raises for categories such as intervals, and for bytes that are not UTF-8.
            is_binary = array.type in (pa.binary(), pa.large_binary())
            (array if is_binary else array[:1]).cast(pa.string())
            return array
    except pa.ArrowException, OverflowError, TypeError, UnicodeEncodeError:
        pass
    series = pd.Series(values, dtype=object)
    encoded = [str(value).encode(errors="backslashreplace") for value in series]  # for lone surrogates
    strings = pa.array(encoded, pa.string(), mask=series.isna().to_numpy())
    return strings.dictionary_encode() if getattr(values, "dtype", None) == "category" else strings


def convert_frame(frame: Any, source: str = "The table") -> Table:
    columns = [to_arrow_column(series) for _, series in frame.items()]
    return Table(source, build_column_dict(frame.columns, columns, source), np.arange(len(frame)), "row")
