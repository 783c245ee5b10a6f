"""Infer the `groups` of `distill` from the training groups when the caller passes none."""

from dataclasses import dataclass
from typing import Any, Self

import joblib
import numpy as np

from rbfkit.data.frames import to_pandas
from rbfkit.dataset.dataset import Dataset
from rbfkit.errors import warn_user
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, Matrix, issparse


@dataclass(frozen=True)
class TrainingGroups:
    """The group codes of `fit`, which apply only to the same rows in the same order. They are never saved."""

    values_hash: str
    codes: Array

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self | None:
        return None if dataset.groups is None else cls(_hash_values(dataset.features.values), dataset.groups)


def infer_groups(X: Any, values: Matrix, model: Model, training_groups: TrainingGroups | None) -> Any:
    """Return the group of each row of `X`, or None. Warn if training had groups and these rows have none."""
    if training_groups and training_groups.values_hash == _hash_values(values):
        return training_groups.codes
    column_name, table = model.provenance.get("groups"), to_pandas(X)
    if column_name and column_name in getattr(table, "columns", ()):
        return table[column_name]
    if training_groups or column_name:
        message = (
            "The model was trained with groups, but those of X are unknown, so the five-row rule counts "
            "rows. Pass `groups` to distill if you will share the result."
        )
        warn_user(message, stacklevel=3)
    return None


def _hash_values(values: Matrix) -> str:
    arrays = [values.data, values.indices, values.indptr] if issparse(values) else [values]
    return str(joblib.hash([np.ascontiguousarray(array) for array in arrays]))
