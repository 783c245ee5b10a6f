"""Metadata of features: the column that each represents, and its kind."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from rbfkit.numerics.arrays import Array
from rbfkit.numerics.steps import Step, trace_source_indices

MIN_SQUARED_SCALE = 1e-30  # a feature with a smaller one is constant


class FeatureKind(IntEnum):
    """How transforms, priors and inspection treat a feature."""

    VALUE = 0  # a number; from an encoder, the column's value in its original unit
    RANK = 1
    RAMP = 2
    INDICATOR = 3  # 1 for one category, else 0
    MISSING = 4  # 1 where a numeric column is missing, else 0
    CODE = 5  # one coordinate of a vector whose coordinates have no meaning individually
    DERIVED = 6  # a number that an encoder computes, such as a target mean; `VALUE` after encoding


INDICATOR_KINDS = (FeatureKind.INDICATOR, FeatureKind.MISSING)


@dataclass(frozen=True)
class FeatureMetadata:
    """Both arrays have shape (features,). A derived feature has a column id that no other feature has."""

    column_ids: Array
    kinds: Array

    @classmethod
    def from_encoded(cls, source_columns: Array, kinds: Array) -> Self:
        """Return the metadata of an encoder's features. Ids increase with the source column."""
        is_derived = kinds == FeatureKind.DERIVED
        offsets = np.zeros(len(kinds), np.int64)
        offsets[is_derived] = 1 + cls(source_columns[is_derived], kinds[is_derived]).compute_ordinals()[0]
        column_ids = (1 + offsets.max()) * source_columns + offsets
        return cls(column_ids, np.where(is_derived, FeatureKind.VALUE, kinds))

    def propagate(self, steps: tuple[Step, ...], output_count: int) -> Self:
        """Return the metadata of the outputs of `steps`: independent values if any step mixes features."""
        if (sources := trace_source_indices(steps, len(self.kinds))) is None:
            return type(self)(np.arange(output_count), np.full(output_count, FeatureKind.VALUE))
        return self.take(sources)

    def take(self, features: Array) -> Self:
        return type(self)(self.column_ids[features], self.kinds[features])

    def compute_ordinals(self) -> tuple[Array, Array]:
        """Return each feature's index in the group with its column id and kind, and that group's size."""
        keys = self.column_ids * len(FeatureKind) + self.kinds
        _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        ranks = np.empty(len(groups), np.int64)
        ranks[np.argsort(groups, kind="stable")] = np.arange(len(groups))
        return ranks - (np.cumsum(sizes) - sizes)[groups], sizes[groups]

    def compute_balanced_weights(self, X: Array) -> Array:
        """Return (features,) weights under which each column adds equally to r², and all together about 2."""
        group_sizes = self.compute_ordinals()[1]
        squared_ranges, variances = np.ptp(X, axis=0).astype(float) ** 2, X.var(axis=0, dtype=float)
        has_rank = np.isin(self.column_ids, self.column_ids[self.kinds == FeatureKind.RANK])
        by_kind = {
            FeatureKind.RAMP: group_sizes / 2,
            FeatureKind.CODE: group_sizes * variances,
            FeatureKind.INDICATOR: squared_ranges / np.where(group_sizes == 1, 2, 1),
            FeatureKind.MISSING: squared_ranges,
        }
        default = np.where(has_rank, 3, 1) * variances  # its value, rank and ramps then have a third each
        squared_scales = np.select([self.kinds == kind for kind in by_kind], list(by_kind.values()), default)
        squared_scales[~(squared_scales > MIN_SQUARED_SCALE)] = 1
        return np.asarray(1 / squared_scales / len(np.unique(self.column_ids)))
