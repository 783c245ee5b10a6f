"""Indicators of the missing values of numeric columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rbfkit.data.features import Column
from rbfkit.numerics.arrays import Array, Matrix, issparse
from rbfkit.preprocessing.encoders.base import Batch, BlockEncoder, FitInput
from rbfkit.preprocessing.metadata import FeatureKind


@dataclass(frozen=True)
class MissingFlagEncoder(BlockEncoder):
    part_type = "missing_flag"
    kind = FeatureKind.MISSING

    columns: Array

    @classmethod
    def fit(cls, data: FitInput) -> Iterator[Self]:
        if data.expand and not issparse(data.clipped_numbers):
            is_flagged = np.isnan(data.clipped_numbers).sum(axis=0) >= data.min_category_rows
            if is_flagged.any():
                yield cls(data.numeric_columns[is_flagged])

    def transform(self, batch: Batch) -> list[Matrix]:
        return [np.isnan(batch.get_values(self.columns))]

    def get_source_columns(self) -> Array:
        return self.columns

    def get_name_suffixes(self, columns: Sequence[Column]) -> list[str]:
        return ["=?"] * len(self.columns)
