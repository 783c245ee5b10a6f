"""The contract of a block encoder, and its inputs for fitting and for transforming."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator

from rbfkit.components.contracts import Encoder, Traced
from rbfkit.data.features import MAX_MAGNITUDE, MISSING_CODE, Column, Features
from rbfkit.dataset.dataset import Dataset
from rbfkit.numerics.arrays import Array, Matrix, issparse
from rbfkit.preprocessing.metadata import FeatureKind

MAX_ENCODING_TARGETS = 8
CROSS_FIT_FOLD_COUNT = 10


@dataclass(frozen=True)
class FitInput:
    """The training rows and the settings of `NetworkSpec` that encoders read."""

    train: Dataset
    bounds: Array  # (2, numeric columns): the clipping bounds
    rng: Generator
    max_categories: int
    min_category_rows: int
    many_levels: str
    expand: bool
    encoders: Mapping[int, Encoder]  # by column index
    # Returns the result for a key that other networks have computed from the same rows, or computes it.
    run_cached: Callable[[str, Callable[[], Any]], Any] = lambda key, compute: compute()

    @cached_property
    def numeric_columns(self) -> Array:
        return self.train.features.numeric_indices

    @cached_property
    def clipped_numbers(self) -> Matrix:
        """(rows, numeric columns), with NaN for missing values."""
        numbers = self.train.features.numeric_values
        if (np.abs(self.bounds) >= MAX_MAGNITUDE).all():
            return numbers
        return clip_and_impute(numbers, np.full(numbers.shape[1], np.nan), self.bounds)

    @cached_property
    def targets(self) -> Array:
        """(rows, at most `MAX_ENCODING_TARGETS`): the outputs of largest variance, without NaN."""
        Y = self.train.task.drop_redundant_output(self.train.Y)
        if (is_missing := np.isnan(Y)).any():  # a study's baselines share one encoding for all targets
            Y = np.where(is_missing, np.nansum(Y, axis=0) / np.maximum((~is_missing).sum(axis=0), 1), Y)
        return Y[:, np.sort(np.argsort(-Y.var(axis=0), kind="stable")[:MAX_ENCODING_TARGETS])]

    @cached_property
    def folds(self) -> Array:
        """(rows,): each row's fold for cross-fitting. Groups and duplicates stay in one fold."""
        groups = np.arange(len(self.train)) if self.train.split_groups is None else self.train.split_groups
        return np.asarray(self.rng.permutation(groups.max() + 1)[groups] % CROSS_FIT_FOLD_COUNT)

    def count_categories(self, column: int) -> Array:
        """Return the row counts of the missing value, of unseen categories, and of each category."""
        features = self.train.features
        size = len(features.columns[column].dictionary) - MISSING_CODE
        return np.bincount(features.get_codes(column) - MISSING_CODE, minlength=size)


@dataclass(slots=True)
class Batch:
    """The rows to encode, which encoders read by column index. In an export the arrays are traced."""

    features: Features  # for `get_codes` and `get_strings`, which cannot be traced
    _numeric_columns: Array
    numbers: Matrix  # (rows, numeric columns), clipped and imputed

    def get_values(self, columns: Array | list[int]) -> Matrix:
        """Return (rows, columns): raw numbers or category codes, with NaN for missing values."""
        return self.features.values[:, columns]

    def get_numbers(self, columns: Array | list[int]) -> Matrix:
        """Return (rows, columns): numeric columns, clipped and imputed."""
        return self.numbers[:, self._numeric_columns.searchsorted(columns)]


class BlockEncoder(ABC):
    """Computes one block of features from some columns.

    A subclass is a frozen dataclass of arrays, numbers, strings and tuples, which `model.rbf` stores by field
    name under `part_type`. An instance may cover many columns, so that wide tables need no loop in Python.
    """

    part_type: ClassVar[str]
    kind: ClassVar[FeatureKind] = FeatureKind.DERIVED

    @classmethod
    @abstractmethod
    def fit(cls, data: FitInput) -> Iterator[Self]:
        """Yield the encoders of this type that the training rows need, if any."""

    @abstractmethod
    def transform(self, batch: Batch) -> list[Matrix]:
        """Return the features as (rows, k) matrices. The pipeline joins them, so each is copied once."""

    @abstractmethod
    def get_source_columns(self) -> Array:
        """Return (features,) column indices, or (features, k) with the primary column first."""

    @abstractmethod
    def get_name_suffixes(self, columns: Sequence[Column]) -> list[str]:
        """Return the text that follows the primary column's name in each feature's name."""

    def get_feature_kinds(self) -> Array:
        """Return (features,) values of `FeatureKind`. Indicators cannot be mixed with other kinds."""
        return np.full(len(self.get_source_columns()), self.kind)

    def cross_fit(self, features: Array, data: FitInput) -> None:  # noqa: B027
        """Overwrite the supervised ones of the training rows' `features` with out-of-fold values."""

    def backward(self, batch: Batch, gradient: Array, column_gradient: Array) -> None:  # noqa: B027
        """Add to `column_gradient`, (rows, columns), the backpropagated `gradient`, (rows, features).

        Differentiate with respect to `batch.get_numbers`; the pipeline accounts for clipping and imputation.
        """

    def exported(self, batch: Batch) -> list[Traced]:
        """Return `transform` in the operations that docs/export.md lists. By default, trace `transform`."""
        return self.transform(batch)

    def add_categories(self, added_counts: Array) -> Self:
        """Return the encoder for dictionaries that an update extended by `added_counts`, (columns,)."""
        return self

    def can_reveal_rows(self, train: Features, min_category_rows: int) -> bool:
        """Return whether a stored value summarizes fewer than `MIN_SUPPORT` of the rows of `train`."""
        return False


def clip_and_impute(X: Matrix, fill_values: Array, bounds: Array) -> Matrix:
    """Return `X` clipped to `bounds`, with `fill_values` for NaN; `X` itself if that changes nothing."""
    values = X.data if issparse(X) else X
    if not values.size or bounds[0].max() <= values.min() <= values.max() <= bounds[1].min():  # false for NaN
        return X
    X = X.copy()
    values, columns = (X.data, X.indices) if issparse(X) else (X, slice(None))
    np.clip(values, bounds[0, columns], bounds[1, columns], out=values)
    np.copyto(values, fill_values[columns], where=np.isnan(values))
    return X
