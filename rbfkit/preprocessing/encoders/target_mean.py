"""High-cardinality categorical columns, as target means or random codes, and log frequencies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rbfkit.components.contracts import Traced
from rbfkit.data.disclosure import MIN_SUPPORT
from rbfkit.data.features import MISSING_CODE, UNSEEN_CODE, Column, Features
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.preprocessing.encoders.base import Batch, BlockEncoder, FitInput
from rbfkit.preprocessing.metadata import FeatureKind

PRIOR_ROWS = 5  # a category's mean is shrunk toward the overall mean as by this many more rows
CODE_LENGTH = 32
UNSEEN_ROW = int(UNSEEN_CODE) - MISSING_CODE


@dataclass(frozen=True)
class CategoryTableEncoder(BlockEncoder):
    """Looks up the features of one column in a table, whose row is the category code less `MISSING_CODE`."""

    part_type = "category_table"

    column: int
    table: Array  # (2 + categories, features)
    value_kinds: tuple[str, ...]  # of each feature: `target mean`, `code` or `log count`

    @classmethod
    def fit(cls, data: FitInput) -> Iterator[Self]:
        for column in data.train.features.find_columns("categorical").tolist():
            counts = data.count_categories(column)
            if np.count_nonzero(counts) <= data.max_categories:
                continue
            counts[UNSEEN_ROW] = 0
            if data.many_levels == "means":
                parts = {"target mean": _compute_target_means(data, column)}
            else:  # random codes are all about equally far apart, as indicators are, in far fewer features
                parts = {"code": data.rng.choice([-1.0, 1.0], (len(counts), CODE_LENGTH))}
                parts["code"][counts == 0] = parts["code"][UNSEEN_ROW]
            if data.expand:  # a training row counts itself, so an unseen category has the count 1
                parts["log count"] = np.log(np.maximum(counts, 1))[:, None]
            table = np.hstack(list(parts.values()))
            table[(counts > 0) & (counts < data.min_category_rows)] = table[UNSEEN_ROW]
            yield cls(column, table, tuple(kind for kind, part in parts.items() for _ in part.T))

    def transform(self, batch: Batch) -> list[Matrix]:
        return [look_up_codes(batch.features.get_codes(self.column), self.table)]

    def cross_fit(self, features: Array, data: FitInput) -> None:
        if "target mean" not in self.value_kinds:
            return
        table_rows = data.train.features.get_codes(self.column) - MISSING_CODE
        # A category under `min_category_rows` keeps the values of an unseen one.
        is_common = np.bincount(table_rows)[table_rows] >= data.min_category_rows
        for fold in np.unique(data.folds):
            means = _compute_target_means(data, self.column, is_included=data.folds != fold)
            rows = is_common & (data.folds == fold)
            features[rows, : means.shape[1]] = means[table_rows[rows]]

    def exported(self, batch: Batch) -> list[Traced]:
        return [look_up_traced_codes(batch.get_values([self.column]), self.table)]

    def add_categories(self, added_counts: Array) -> Self:
        """Give each new category the values of an unseen one."""
        added_rows = np.tile(self.table[UNSEEN_ROW], (added_counts[self.column], 1))
        return replace(self, table=np.vstack([self.table, added_rows]))

    def can_reveal_rows(self, train: Features, min_category_rows: int) -> bool:
        if "target mean" not in self.value_kinds or min_category_rows >= MIN_SUPPORT:
            return False
        return bool(np.unique_counts(train.get_codes(self.column)).counts.min() < MIN_SUPPORT)

    def get_source_columns(self) -> Array:
        return np.full(len(self.value_kinds), self.column)

    def get_feature_kinds(self) -> Array:
        return np.where(np.equal(self.value_kinds, "code"), FeatureKind.CODE, FeatureKind.DERIVED)

    def get_name_suffixes(self, columns: Sequence[Column]) -> list[str]:
        return [f": {kind} {number}" for number, kind in enumerate(self.value_kinds, 1)]


def look_up_codes(codes: Array, table: Array) -> Array:
    """Return the row of `table`, (2 + categories, k), for each category code."""
    table_rows = codes - MISSING_CODE
    table_rows[table_rows >= len(table)] = UNSEEN_ROW  # an update's batch has a longer dictionary
    return np.asarray(table[table_rows])


def look_up_traced_codes(values: Traced, table: Array) -> Traced:
    # Any number that a caller passes as a code must select a row of the table.
    is_valid = (values >= 0) & (values < len(table) + MISSING_CODE)
    codes: Traced = np.where(np.isnan(values), MISSING_CODE, np.where(is_valid, values, UNSEEN_CODE))
    return (codes - MISSING_CODE).apply_op("lookup", table.shape[1], table)


def _compute_target_means(data: FitInput, column: int, is_included: Array | bool = True) -> Array:
    """Return (2 + categories, targets): shrunk means less the overall mean (Micci-Barreca, 2001)."""
    features, weights = data.train.features, data.train.row_weights
    table_rows = features.get_codes(column) - MISSING_CODE
    size = len(features.columns[column].dictionary) - MISSING_CODE
    # Exclude unseen categories, or the sum over the other categories would reveal these rows' targets.
    weights = weights / weights.mean() * (is_included & (table_rows != UNSEEN_ROW))
    centered = data.targets - weights @ data.targets / (weights.sum() or 1)
    sums = np.column_stack([np.bincount(table_rows, weights * target, size) for target in centered.T])
    return np.asarray(sums / (np.bincount(table_rows, weights, size) + PRIOR_ROWS)[:, None])
