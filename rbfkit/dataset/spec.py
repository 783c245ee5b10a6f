"""The `data` block of a study."""

from datetime import date
from numbers import Number
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import PositiveInt, field_validator, model_validator

from rbfkit.data.features import Dialect
from rbfkit.dataset.target_bounds import parse_target_bounds
from rbfkit.errors import SettingError
from rbfkit.settings import Settings, ensure_sequence
from rbfkit.tasks.bounds import Bounds

_NAME_FIELDS = ("name", "target", "positive", "weights", "id", "groups", "sheet", "encoding")


class DataSpec(Settings):
    """Where the table is and what its columns are for.

    This is the `data` block of a study. At most one of `path`, `builtin` and `openml` may be set.

    Parameters
    ----------
    path, builtin, openml : Path, str or int, optional
        The source: a file, a scikit-learn data set, or an OpenML id.
    target : str or sequence of str, optional
        The column to predict, or a list of label or regression columns.
    **settings
        The other fields, which `rbfkit schema` describes.

    Examples
    --------
    >>> from rbfkit import DataSpec
    >>> DataSpec(path="loans.csv", target="default", drop="id").drop
    ('id',)
    """

    path: Path | None = None
    """A CSV, TSV, ARFF, Excel, Parquet or LIBSVM file, relative to the study file."""
    builtin: Literal["breast_cancer", "diabetes", "digits", "iris", "wine"] | None = None
    """One of scikit-learn's bundled data sets, instead of `path`."""
    openml: PositiveInt | None = None
    """An OpenML data set's id, instead of `path`."""
    name: str | None = None
    """What results call the table, and by which `--data FOLDER` finds it. By default the file's name."""
    target: str | tuple[str, ...] | None = None
    """The column to predict, or a list of 0/1 labels or of numbers. Some sources declare it."""
    task: Literal["classification", "regression"] | None = None
    """Whether the target has classes or quantities. By default its values decide, where they can."""
    target_bounds: Bounds | dict[str, Bounds] | None = None
    """The range of the target and its predictions, such as `[0, null]`; or one for each target by name."""
    positive: str | None = None
    """The class to find, for the curves and `average_precision`. Of two, by default the costlier miss."""
    weights: str | None = None
    """A column of row weights, for fitting and for the scores."""
    id: str | None = None
    """A column to copy into the predictions. It is no feature."""
    drop: tuple[str, ...] = ()
    """Columns to leave out."""
    keep: tuple[str, ...] = ()
    """Columns to use although they look like identifiers, keys, dates or missing-value codes."""
    categorical: tuple[str, ...] = ()
    """Columns whose values are categories although they look like numbers or text."""
    text: tuple[str, ...] = ()
    """Columns to read as text, by their words and spelling, whatever they look like."""
    missing_values: tuple[str, ...] = ()
    """Strings and numbers that mean a missing value in any column, such as `["***", -9999]`."""
    groups: str | None = None
    """A column whose equal values never part between training and testing, inner folds included."""
    test: Path | None = None
    """A file of test rows, scored instead of outer folds."""
    encoding: str | None = None
    """The encoding of a text file that is not UTF-8 or UTF-16, such as `cp1251` or `gbk`."""
    sheet: str | None = None
    """The name of the workbook's sheet to read; by default the first that names the target."""
    header: bool = True
    """Whether a row names the columns. Without one they are `1`, `2` and so on."""

    @property
    def dialect(self) -> Dialect:
        return Dialect(encoding=self.encoding, sheet=self.sheet, header=self.header)

    @field_validator(*_NAME_FIELDS, mode="before")
    @classmethod
    def _coerce_names(cls, value: Any) -> Any:
        return _to_names(value)

    @field_validator("drop", "keep", "categorical", "text", mode="before")
    @classmethod
    def _coerce_name_list(cls, value: Any) -> Any:
        names = () if value is None else _to_names(value)
        return (names,) if isinstance(names, str) else names

    @field_validator("missing_values", mode="before")
    @classmethod
    def _normalize_missing_values(cls, value: Any) -> Any:
        entries = (_to_names(entry) for entry in ensure_sequence(value) if entry is not None)
        return tuple(entry.strip() if isinstance(entry, str) else entry for entry in entries)

    @field_validator("target_bounds", mode="before")
    @classmethod
    def _parse_target_bounds(cls, value: Any) -> Any:
        return parse_target_bounds(value)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        sources = [key for key in ("path", "builtin", "openml") if getattr(self, key) is not None]
        if len(sources) > 1:
            raise SettingError(f"the data already comes from `{sources[0]}`. Remove one.", (sources[1],))
        if self.target == ():
            raise SettingError("the list is empty. Name the label columns.", ("target",))
        return self


def _to_names(value: Any) -> Any:
    """Convert numbers and dates to strings: YAML parses the column names `5` and `2024-01-31` as such."""
    if isinstance(value, list | tuple):
        return tuple(map(_to_names, value))
    return str(value) if isinstance(value, Number | date) else value
