"""The column encoders of a table, combined into the first step of a network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rbfkit.components.contracts import Traced
from rbfkit.data.features import MISSING_CODE, Column, Features
from rbfkit.numerics.arrays import Array, Matrix, check_dense_size
from rbfkit.preprocessing.encoders import ENCODER_TYPES
from rbfkit.preprocessing.encoders.base import BlockEncoder, FitInput
from rbfkit.preprocessing.encoders.categorical import OneHotEncoder
from rbfkit.preprocessing.encoders.numeric import NumericEncoder
from rbfkit.preprocessing.metadata import INDICATOR_KINDS, FeatureMetadata


@dataclass(frozen=True)
class TableEncoder:
    """Maps (rows, columns) to (rows, features). It alone defines the order of the features.

    The continuous features come first, in the order of `encoders`. The indicators, which scalers skip,
    follow in the order of their source columns.
    """

    numeric: NumericEncoder
    encoders: tuple[BlockEncoder, ...]  # the other encoders of continuous features
    indicator_encoders: tuple[BlockEncoder, ...]

    @classmethod
    def from_encoders(cls, encoders: Sequence[BlockEncoder]) -> Self:
        numeric, *continuous = (encoder for encoder in encoders if encoder.kind not in INDICATOR_KINDS)
        assert isinstance(numeric, NumericEncoder)
        indicators = (encoder for encoder in encoders if encoder.kind in INDICATOR_KINDS)
        return cls(numeric, tuple(continuous), tuple(indicators))

    @classmethod
    def fit(cls, data: FitInput) -> Self:
        """Fit every type in `ENCODER_TYPES`. They share `data.rng`, from which the last draws first."""
        encoders: list[BlockEncoder] = []
        for encoder_type in reversed(ENCODER_TYPES):
            encoders[:0] = encoder_type.fit(data)
        if len(encoders) == 1 and not len(data.numeric_columns):  # every category is rare
            encoders.append(OneHotEncoder(np.array([0]), np.array([MISSING_CODE])))
        fitted = cls.from_encoders(encoders)
        if fitted.indicator_encoders:
            width = len(data.numeric_columns) + fitted.feature_count - fitted.continuous_count
            hint = "Drop some categorical columns, or lower `max_categories`."
            check_dense_size(len(data.train), width, "The one-hot table", hint)
        return fitted

    def __call__(self, features: Features) -> Matrix:
        batch = self.numeric.read_batch(features)
        return self._join_blocks(lambda encoder: encoder.transform(batch))

    def exported(self, values: Traced) -> Traced:
        batch = self.numeric.read_traced_batch(values)
        return self._join_blocks(lambda encoder: encoder.exported(batch))

    def _join_blocks(self, transform: Callable[[BlockEncoder], list[Matrix]]) -> Matrix:
        blocks = [block for encoder in (self.numeric, *self.encoders) for block in transform(encoder)]
        indicators = [block for encoder in self.indicator_encoders for block in transform(encoder)]
        if len(self.indicator_encoders) > 1:
            indicators = [np.hstack(indicators)[:, self._indicator_order]]
        blocks += indicators
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def encode_training_rows(self, data: FitInput) -> Matrix:
        """Return the features of `data.train`, with supervised ones computed out of fold as for new rows."""
        X = self(data.train.features)
        for encoder, features in self.continuous_blocks[1:]:
            encoder.cross_fit(X[:, features], data)
        return X

    def backward(self, inputs: Features, gradient: Array) -> Array:
        """Return the gradient in the columns: 0 for categories and for missing or clipped values."""
        batch, column_gradient = self.numeric.read_batch(inputs), np.zeros(inputs.values.shape)
        for encoder, features in self.continuous_blocks:
            encoder.backward(batch, gradient[:, features], column_gradient)
        self.numeric.mask_gradient(batch, column_gradient)
        return column_gradient

    def add_categories(self, added_counts: Array) -> Self:
        return self.from_encoders([encoder.add_categories(added_counts) for encoder in self._all_encoders])

    def can_reveal_rows(self, train: Features, min_category_rows: int) -> bool:
        return any(encoder.can_reveal_rows(train, min_category_rows) for encoder in self._all_encoders)

    def replace_numeric(self, **changes: Array) -> Self:
        return replace(self, numeric=replace(self.numeric, **changes))

    @property
    def _all_encoders(self) -> tuple[BlockEncoder, ...]:
        return self.numeric, *self.encoders, *self.indicator_encoders

    @property
    def continuous_blocks(self) -> list[tuple[BlockEncoder, slice]]:
        """Each encoder of continuous features, with the slice of its features."""
        blocks, start = [], 0
        for encoder in (self.numeric, *self.encoders):
            stop = start + len(encoder.get_source_columns())
            blocks.append((encoder, slice(start, stop)))
            start = stop
        return blocks

    @property
    def continuous_count(self) -> int:
        return int(self.continuous_blocks[-1][1].stop)

    @property
    def feature_count(self) -> int:
        return len(self.source_columns)

    @cached_property
    def _indicator_order(self) -> Array:
        columns = np.concatenate([_get_sources(encoder)[:, 0] for encoder in self.indicator_encoders])
        return np.argsort(columns, kind="stable")

    def _gather(self, get_attribute: Callable[[BlockEncoder], Array]) -> Array:
        """Return the per-feature arrays of all encoders, concatenated in the order of the features."""
        attributes = np.concatenate([get_attribute(encoder) for encoder in self._all_encoders])
        if len(self.indicator_encoders) > 1:
            indicators = attributes[self.continuous_count :]
            indicators[:] = indicators[self._indicator_order]
        return attributes

    @cached_property
    def source_columns(self) -> Array:
        """(features,): the primary source column of each feature."""
        return self._gather(lambda encoder: _get_sources(encoder)[:, 0])

    @property
    def feature_kinds(self) -> Array:
        return self._gather(lambda encoder: encoder.get_feature_kinds())

    @property
    def metadata(self) -> FeatureMetadata:
        return FeatureMetadata.from_encoded(self.source_columns, self.feature_kinds)

    def get_all_source_columns(self) -> Array:
        """Return (features, k): every source column of each feature, repeated to fill its row."""
        width = max(_get_sources(encoder).shape[1] for encoder in self._all_encoders)
        return self._gather(lambda encoder: _get_sources(encoder).take(range(width), axis=1, mode="clip"))

    def find_source_columns(self, features: Array) -> Array:
        """Return the sorted columns on which any of `features` depends."""
        return np.unique(self.get_all_source_columns()[features])

    def get_feature_names(self, columns: Sequence[Column]) -> list[str]:
        """Return names such as `age`, `color=red` and `day: week sine`."""
        suffixes = self._gather(lambda encoder: np.array(encoder.get_name_suffixes(columns), object))
        return [
            columns[index].name + suffix for index, suffix in zip(self.source_columns, suffixes, strict=True)
        ]


def _get_sources(encoder: BlockEncoder) -> Array:
    """Return the source columns of `encoder` with shape (features, k)."""
    sources = encoder.get_source_columns()
    return sources[:, None] if sources.ndim == 1 else sources
