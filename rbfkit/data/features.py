"""A table after type inference: typed columns and their values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np

from rbfkit.data.findings import Finding
from rbfkit.data.term_counts import TermCounts
from rbfkit.data.text_detection import is_text_column
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array, Matrix, concatenate_matrices, issparse, to_dense

UNSEEN_CODE = -1.0  # the code of a category that `Column.categories` does not list
MISSING_CODE = -2  # the integer code of a missing category, which `Features.values` stores as NaN
MAX_MAGNITUDE = 1e100  # sums of squares of such numbers are still finite

type ColumnKind = Literal["numeric", "categorical", "text"]


@dataclass(frozen=True)
class Column:
    """A column's type and training statistics, which determine how later tables are parsed and checked."""

    name: str
    categories: tuple[str, ...] | None = None  # sorted, then any that updates added; None for numbers
    quantity: Literal["number", "date", "duration"] = "number"  # dates in days since 1970, durations in s
    unit: str = ""  # as in `71.3 kg` or `$12`
    decimal: str = field(default="", compare=False)  # the decimal mark; "" if unknown
    day_first: bool | None = field(default=None, compare=False)  # in dates such as 01/02/2024
    has_numeric_dates: bool = field(default=False, compare=False)  # Excel serial numbers, or 20240131
    # Of a fitted model's training rows: the minimum, the maximum and the missing fraction.
    low: float | None = field(default=None, compare=False)
    high: float | None = field(default=None, compare=False)
    missing: float | None = field(default=None, compare=False)
    # `data.missing_values`, as strings. The same in all columns of a model, and applied to its targets too.
    missing_values: tuple[str, ...] = field(default=(), compare=False)

    @property
    def kind(self) -> ColumnKind:
        """The column type. Dates and durations are numeric."""
        return "numeric" if self.categories is None else "categorical"

    @property
    def is_number(self) -> bool:
        """Whether the column is numeric, and neither a date nor a duration."""
        return self.kind == "numeric" and self.quantity == "number"

    @property
    def dictionary(self) -> tuple[str, ...]:
        """The strings that the codes of a dictionary-encoded column index; empty for a numeric column."""
        return self.categories or ()

    def copy_text_dictionary(self, source: Column) -> Self:
        """Return a text column with the dictionary of `source`, and any other column unchanged."""
        return replace(self, categories=source.categories) if self.kind == "text" else self


class TextColumn(Column):
    """A column type whose encoders read strings. To add one, subclass this and list it in `TEXT_TYPES`.

    Each batch has its own dictionary in `categories`, so no string is unseen. A model's dictionary has only
    the strings of its background rows. `model.rbf` stores the column under `part_type`.
    """

    part_type: ClassVar[str] = "text_column"
    kind = "text"

    @classmethod
    def accepts_column(cls, name: str, strings: Mapping[str, int]) -> bool:
        """Return whether the training column `name` has this type. `strings` has each one's row count."""
        return is_text_column(name, strings)

    @cached_property
    def term_counts(self) -> TermCounts:
        """The terms of the dictionary's strings."""
        return TermCounts.from_strings(self.dictionary)

    def encode_strings(self, strings: Sequence[str]) -> tuple[Self, Array]:
        """Return the column with the dictionary of `strings`, and their codes, with NaN for an empty one."""
        codes = {string: float(code) for code, string in enumerate(sorted(set(strings) - {""}))}
        return replace(self, categories=tuple(codes)), np.array([codes.get(s, np.nan) for s in strings])


TEXT_TYPES: list[type[TextColumn]] = [TextColumn]  # tried in order on the columns that would be categorical


@dataclass(frozen=True)
class Dialect:
    """A file's format options. A model stores its training file's, as defaults for later files."""

    delimiter: str = ""  # "" unless the file is delimited text
    encoding: str | None = None  # None for UTF-8 and UTF-16, which are detected
    sheet: str | None = None
    header: bool = True  # without one, the columns are named 1, 2, ...


@dataclass(frozen=True)
class Features:
    """Float64 values, (rows, columns). Missing is NaN, and a string is its index in its column's dictionary.

    Sparse values have numeric columns only. The codes of a text column are valid only with these `columns`:
    derive rows with `take` or `with_values`, and combine batches with `concatenate_features`.
    """

    values: Matrix
    columns: tuple[Column, ...]
    dialect: Dialect = Dialect()
    findings: tuple[Finding, ...] = ()  # how the values were parsed

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def numeric_indices(self) -> Array:
        """The indices of the columns that have no dictionary."""
        return self.find_columns("numeric")

    @property
    def numeric_values(self) -> Matrix:
        numeric = self.numeric_indices
        return self.values if len(numeric) == len(self.columns) else self.values[:, numeric]

    def find_columns(self, kind: ColumnKind) -> Array:
        """Return the indices of the columns of this type."""
        return np.flatnonzero([column.kind == kind for column in self.columns])

    def get_codes(self, column: int) -> Array:
        """Return (rows,) integer indices into the column's dictionary, or `UNSEEN_CODE` or `MISSING_CODE`."""
        values = self.values[:, column]
        return np.where(np.isnan(values), MISSING_CODE, values).astype(np.int64)

    def get_strings(self, column: int) -> list[str]:
        """Return each row's string, or "" if it is missing or its code is `UNSEEN_CODE`."""
        dictionary = self.columns[column].dictionary
        return [dictionary[code] if code >= 0 else "" for code in self.get_codes(column).tolist()]

    def with_values(self, values: Matrix) -> Features:
        """Return other rows, whose codes index the same dictionaries."""
        return Features(values, self.columns, self.dialect, self.findings)

    def take(self, rows: Array | slice) -> Features:
        return self.with_values(self.values[rows])

    def take_column(self, index: int) -> Features:
        return Features(to_dense(self.values[:, [index]]), (self.columns[index],))

    def to_dense(self) -> Features:
        return self.with_values(to_dense(self.values))


def concatenate_features(parts: Sequence[Features]) -> Features:
    """Return the rows of `parts` with the categories of the last, which must extend those of the others.

    Each text column gets a new dictionary, of exactly the strings in these rows.
    """
    values, columns = concatenate_matrices([part.values for part in parts], axis=0), list(parts[-1].columns)
    for index, column in enumerate(columns):
        if isinstance(column, TextColumn):
            strings = [string for part in parts for string in part.get_strings(index)]
            columns[index], values[:, index] = column.encode_strings(strings)
    return replace(parts[0], values=values, columns=tuple(columns))


def check_magnitude(X: Matrix, description: str) -> None:
    values = X.data if issparse(X) else X
    if values.size and np.fmax(-np.fmin.reduce(values, None), np.fmax.reduce(values, None)) > MAX_MAGNITUDE:
        raise RbfkitError(f"{description} has a number beyond the limit of ±{MAX_MAGNITUDE:g}. Rescale it.")
