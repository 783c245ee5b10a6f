"""Resolves the column names of `network.encoders` against a table's columns."""

from collections.abc import Mapping

from rbfkit.components.contracts import Encoder
from rbfkit.data.features import ColumnKind, Features
from rbfkit.data.table import normalize_name
from rbfkit.errors import SettingError, format_suggestion
from rbfkit.numerics.arrays import issparse

COLUMN_KINDS: dict[str, ColumnKind] = {"strings": "text", "numbers": "numeric"}  # by `Encoder.reads`


def assign_encoders(encoders: Mapping[str, Encoder], features: Features) -> dict[int, Encoder]:
    """Return `encoders` by column index. Raise SettingError for an unknown column or one of another type."""
    assigned: dict[int, Encoder] = {}
    for name, encoder in encoders.items():
        index, path = _find_column_index(name, features), ("encoders", name)
        if issparse(features.values):
            raise SettingError("an encoder needs a dense table; got a sparse one.", path)
        if index in assigned:
            raise SettingError(f"the column {features.columns[index].name!r} has two encoders.", path)
        if (kind := features.columns[index].kind) != COLUMN_KINDS[encoder.reads]:
            raise SettingError(f"{encoder.name} reads {encoder.reads}, but the column is {kind}.", path)
        assigned[index] = encoder
    return assigned


def _find_column_index(name: str, features: Features) -> int:
    names = [column.name for column in features.columns]
    if name in names:
        return names.index(name)
    matches = [index for index, other in enumerate(names) if normalize_name(other) == normalize_name(name)]
    if len(matches) != 1:
        message = f"there is no feature column {name!r}. {format_suggestion(name, names)}"
        raise SettingError(message, ("encoders", name))
    return matches[0]
