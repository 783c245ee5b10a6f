"""Numeric columns, clipped to the range of their inliers and imputed with their means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rbfkit.components.contracts import Traced
from rbfkit.data.features import MAX_MAGNITUDE, Column, Features, check_magnitude
from rbfkit.data.outliers import compute_inlier_ranges
from rbfkit.numerics.arrays import Array, Matrix, issparse
from rbfkit.preprocessing.encoders.base import Batch, BlockEncoder, FitInput, clip_and_impute
from rbfkit.preprocessing.metadata import FeatureKind


@dataclass(frozen=True)
class NumericEncoder(BlockEncoder):
    """Every pipeline has exactly one. Other encoders read its features through `Batch.get_numbers`."""

    part_type = "numeric"
    kind = FeatureKind.VALUE

    columns: Array
    fill_values: Array  # (columns,)
    bounds: Array  # (2, columns)

    @classmethod
    def fit(cls, data: FitInput) -> Iterator[Self]:
        yield cls(data.numeric_columns, compute_column_means(data.clipped_numbers), data.bounds)

    def read_batch(self, features: Features) -> Batch:
        values = features.values
        numbers = values if len(self.columns) == values.shape[1] else values[:, self.columns]
        return Batch(features, self.columns, clip_and_impute(numbers, self.fill_values, self.bounds))

    def read_traced_batch(self, values: Traced) -> Batch:
        numbers = values[:, self.columns]
        if len(self.columns):
            numbers = np.where(np.isnan(numbers), self.fill_values, numbers.clip(*self.bounds))
        return Batch(Features(values, ()), self.columns, numbers)

    def transform(self, batch: Batch) -> list[Matrix]:
        return [batch.numbers]

    def backward(self, batch: Batch, gradient: Array, column_gradient: Array) -> None:
        column_gradient[:, self.columns] += gradient

    def mask_gradient(self, batch: Batch, column_gradient: Array) -> None:
        """Zero `column_gradient` where a value is missing or clipped."""
        numbers = batch.get_values(self.columns)
        column_gradient[:, self.columns] *= (self.bounds[0] <= numbers) & (numbers <= self.bounds[1])

    def get_source_columns(self) -> Array:
        return self.columns

    def get_name_suffixes(self, columns: Sequence[Column]) -> list[str]:
        return [""] * len(self.columns)


def make_open_bounds(column_count: int) -> Array:
    """Return (2, column_count) bounds that clip no valid value."""
    return np.tile([[-MAX_MAGNITUDE], [MAX_MAGNITUDE]], column_count)


def compute_clipping_bounds(features: Features, clip: bool) -> Array:
    """Return (2, numeric columns) bounds, which are open for a column without outliers."""
    X = features.numeric_values
    check_magnitude(X, "A feature")
    bounds = make_open_bounds(X.shape[1])
    if clip and (inlier_ranges := compute_inlier_ranges(X)):
        bounds[:, list(inlier_ranges)] = np.transpose(list(inlier_ranges.values()))
    return bounds


def compute_column_means(X: Matrix) -> Array:
    """Return the mean of each column, ignoring NaN. A column without values has the mean 0."""
    if issparse(X):
        is_missing = np.isnan(X.data)
        counts = X.shape[0] - np.bincount(X.indices[is_missing], minlength=X.shape[1])
        sums = np.bincount(X.indices[~is_missing], X.data[~is_missing], X.shape[1])
        return np.asarray(sums / np.maximum(counts, 1))
    is_observed = ~np.isnan(X)
    means = X.sum(axis=0, where=is_observed) / np.maximum(is_observed.sum(axis=0), 1)
    # Rounding must not move the mean of a constant column off its value.
    return np.asarray(np.nan_to_num(np.clip(means, np.fmin.reduce(X), np.fmax.reduce(X))))
