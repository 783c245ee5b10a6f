"""One-hot encoding of categorical columns, in which the missing value is a category."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rbfkit.data.features import MISSING_CODE, UNSEEN_CODE, Column
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.preprocessing.encoders.base import Batch, BlockEncoder, FitInput
from rbfkit.preprocessing.metadata import FeatureKind

MIN_INDICATOR_FRACTION = 0.02  # of the rows, for a category of a high-cardinality column to get an indicator


@dataclass(frozen=True)
class OneHotEncoder(BlockEncoder):
    part_type = "one_hot"
    kind = FeatureKind.INDICATOR

    columns: Array  # (indicators,)
    codes: Array  # (indicators,)

    @classmethod
    def fit(cls, data: FitInput) -> Iterator[Self]:
        indicators: list[tuple[int, int]] = []
        for column in data.train.features.find_columns("categorical"):
            counts = data.count_categories(column)
            is_common = counts >= data.min_category_rows
            if np.count_nonzero(counts) > data.max_categories:
                is_common &= counts >= MIN_INDICATOR_FRACTION * len(data.train)
            codes = np.flatnonzero(is_common) + MISSING_CODE
            indicators += [(column, code) for code in codes[codes != UNSEEN_CODE]]
        if indicators:
            yield cls(*np.array(indicators, np.int64).T.copy())

    def transform(self, batch: Batch) -> list[Matrix]:
        values, is_missing_code = batch.get_values(self.columns), self.codes == MISSING_CODE
        matches = values == self.codes
        return [np.where(is_missing_code, np.isnan(values), matches) if is_missing_code.any() else matches]

    def get_source_columns(self) -> Array:
        return self.columns

    def get_name_suffixes(self, columns: Sequence[Column]) -> list[str]:
        indicators = zip(self.columns, self.codes, strict=True)
        return [f"={columns[index].dictionary[code] if code >= 0 else '?'}" for index, code in indicators]
