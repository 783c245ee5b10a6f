"""Labeled rows, with the metadata that determines their folds."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Self

import numpy as np

from rbfkit.data.features import Features, concatenate_features
from rbfkit.data.findings import Finding
from rbfkit.dataset.cost_parsing import apply_costs
from rbfkit.numerics.arrays import Array, issparse
from rbfkit.tasks.base import Task
from rbfkit.tasks.costs import Costs
from rbfkit.tasks.regression import Regression

MAX_SEPARATE_TARGETS = 8  # among the targets that have the same rows; more of them share one fit


@dataclass(frozen=True)
class Dataset:
    """Labeled rows. Every array has one entry per row."""

    features: Features
    task: Task
    Y: Array  # (rows, outputs); NaN where a row lacks one of several regression targets
    row_indices: Array  # each row's index in its table, excluding the header
    weights: Array | None = None
    groups: Array | None = None  # integer codes
    duplicate_groups: Array | None = None  # codes of the duplicates, merged with `groups`, that share a fold
    fold_labels: Array | None = None  # `fold_column`'s values, as text
    time_ranks: Array | None = None  # the dense rank of `order_by`'s values: equal times share a rank
    ids: Array | None = None  # the text of the `id` column
    is_test: Array | None = None  # True for the rows of `data.test`, which follow the others
    name: str = "data"
    excluded_columns: dict[str, str] = field(default_factory=dict)  # column name to reason
    keep_columns: frozenset[str] = frozenset()  # `data.keep`: exempt from the checks
    findings: tuple[Finding, ...] = ()
    weight_column: str | None = None
    group_column: str | None = None
    unscreened: Dataset | None = None  # the rows as they were given, if gross errors have been removed

    def __len__(self) -> int:
        return len(self.Y)

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def split_groups(self) -> Array | None:
        """Codes of the rows that must share a fold."""
        return self.groups if self.duplicate_groups is None else self.duplicate_groups

    def with_costs(self, costs: Costs | None, positive: str | None) -> Self:
        return replace(self, task=apply_costs(self.task, costs, positive, self.select_training_rows().Y))

    def select_training_rows(self) -> Self:
        """Return the rows that the final model may be fitted to: all that are not from `data.test`."""
        return self if self.is_test is None else self.take(np.flatnonzero(~self.is_test))

    def group_targets_by_rows(self) -> list[tuple[str, ...]]:
        """Return the names of the regression targets, grouped by the set of rows that have them."""
        names_by_mask = defaultdict(list)
        for name, is_missing in zip(self.task.columns, np.isnan(self.Y).T, strict=True):
            names_by_mask[is_missing.tobytes()].append(name)
        return list(map(tuple, names_by_mask.values()))

    def find_rows_with_targets(self, names: Sequence[str]) -> Array:
        """Return the indices of the rows that have all of the regression targets `names`."""
        return np.flatnonzero(~np.isnan(self.Y[:, self.task.find_column_indices(names)]).any(axis=1))

    def select_targets(self, names: Sequence[str]) -> Self:
        """Return the regression targets `names`, in the rows that have all of them."""
        assert isinstance(self.task, Regression)
        rows = self.find_rows_with_targets(names)
        Y = self.Y.take(self.task.find_column_indices(names), axis=1)
        unscreened = self.unscreened and self.unscreened.select_targets(names)
        selected = replace(self, task=self.task.select_targets(names), Y=Y, unscreened=unscreened)
        return selected if len(rows) == len(self) else selected.take(rows)

    def compute_digest(self) -> str:
        """Return the SHA-256 of the table as it was read."""
        X, features = self.features.values, self.features
        # Tuples, so that no class or attribute name enters the hash.
        schema = [*map(astuple, features.columns), astuple(features.dialect), astuple(self.task)]
        digest = hashlib.sha256(repr((X.shape, self.task.name, schema, self.excluded_columns)).encode())
        arrays = [X.data, X.indices, X.indptr] if issparse(X) else [X]
        folds = None if self.fold_labels is None else self.fold_labels.astype(str)
        arrays += [self.Y, self.row_indices, self.weights, self.groups, folds, self.time_ranks, self.is_test]
        for array in arrays:
            digest.update(b"-" if array is None else np.ascontiguousarray(array).view(np.uint8).data)
        if self.ids is not None:
            digest.update(self.ids.astype(str).tobytes())
        return digest.hexdigest()

    @property
    def provenance(self) -> dict[str, str]:
        """The entries that a model's provenance records about these rows."""
        columns = {"weights": self.weight_column, "groups": self.group_column}
        digest = (self.unscreened or self).compute_digest()
        return {"data_hash": digest} | {key: name for key, name in columns.items() if name}

    def take(self, rows: Array) -> Self:
        per_row: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, features=self.features.take(rows), **per_row)


def concatenate_datasets(parts: Sequence[Dataset]) -> Dataset:
    """Concatenate the features, targets and weights of `parts`. The fold metadata is dropped."""
    first = parts[0]
    features = concatenate_features([part.features for part in parts])
    Y, rows = np.concatenate([part.Y for part in parts]), np.concatenate([part.row_indices for part in parts])
    weights = None if first.weights is None else np.concatenate([part.row_weights for part in parts])
    return Dataset(features, first.task, Y, rows, weights)
