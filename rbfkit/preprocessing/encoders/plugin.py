"""The columns for which `network.encoders` names a `ColumnEncoder`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.random import Generator

from rbfkit.components.contracts import Arrays, ColumnEncoder, Traced, is_declared_with
from rbfkit.data.features import Column, Features
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.preprocessing.encoders.base import Batch, BlockEncoder, FitInput
from rbfkit.preprocessing.encoders.numeric import NumericEncoder
from rbfkit.preprocessing.encoders.plugin_calls import compute_features, get_embeddings
from rbfkit.preprocessing.metadata import FeatureKind
from rbfkit.preprocessing.text.ridge import assign_folds
from rbfkit.registry.checked_calls import call_component, fit_component, make_component_error

FINITE_DIFFERENCE_STEP = 1e-6  # relative to the magnitude of the value, or to 1


@dataclass(frozen=True)
class PluginEncoder(BlockEncoder):
    """The features are those of the component's `transform`, and any flag for a missing string."""

    part_type = "plugin_encoder"

    column: int
    plugin: ColumnEncoder
    fitted: Arrays
    target_fitted: Arrays
    names: tuple[str, ...]  # of the component's features
    kinds: Array  # (features,)
    fill_values: Array  # (features,), for a missing string
    has_missing_flag: bool

    @classmethod
    def fit(cls, data: FitInput) -> Iterator[Self]:
        # One generator per column, so that a cached fit does not depend on the other columns' encoders.
        generators = data.rng.spawn(1 + max(data.encoders)) if data.encoders else []
        for column, component in sorted(data.encoders.items()):
            if isinstance(component, ColumnEncoder) and len(_TrainingRows.read(data, column, component).rows):
                fit_column = partial(cls._fit_column, data, column, component, generators[column])
                yield data.run_cached(_make_key(data, column, component), fit_column)

    @classmethod
    def _fit_column(cls, data: FitInput, column: int, component: ColumnEncoder, rng: Generator) -> Self:
        train = _TrainingRows.read(data, column, component)
        X = train.inputs[train.indices]
        fitted = fit_component(component, component.fit, X, rng)
        target_fitted = train.fit_targets(fitted, np.ones(len(X), bool))
        features = compute_features(component, X, {**fitted, **target_fitted})
        means, has_missing = features.values.mean(axis=0), len(X) < len(data.train)
        kinds = np.where(features.is_coordinate, FeatureKind.CODE, FeatureKind.DERIVED)
        return cls(column, component, fitted, target_fitted, features.names, kinds, means, has_missing)

    def transform(self, batch: Batch) -> list[Matrix]:
        if self.plugin.reads == "numbers":
            return [self._compute_values(batch.get_numbers([self.column]))]
        codes = batch.features.get_codes(self.column)
        strings, indices = np.unique(codes[codes >= 0], return_inverse=True)
        values = np.tile(self.fill_values, (len(codes), 1))
        if len(strings):
            embeddings = get_embeddings(self.plugin, batch.features.columns[self.column])
            values[codes >= 0] = self._compute_values(embeddings[strings])[indices]
        return [values, (codes < 0)[:, None][:, : int(self.has_missing_flag)]]

    def _compute_values(self, X: Array) -> Array:
        return compute_features(self.plugin, X, {**self.fitted, **self.target_fitted}, self.names).values

    def cross_fit(self, features: Array, data: FitInput) -> None:
        if self.target_fitted:
            key = f"{_make_key(data, self.column, self.plugin)} out of fold"
            rows, values = data.run_cached(key, lambda: self._compute_out_of_fold(data))
            features[rows, : len(self.names)] = values

    def _compute_out_of_fold(self, data: FitInput) -> tuple[Array, Array]:
        """Return the indices of the training rows that have a value, and their out-of-fold features."""
        train = _TrainingRows.read(data, self.column, self.plugin)
        folds, is_training = (array[train.rows] for array in assign_folds(data.train))
        values = np.empty((len(train.rows), len(self.names)))
        for fold in np.unique(folds):
            encoder = replace(self, target_fitted=train.fit_targets(self.fitted, is_training[:, fold]))
            values[folds == fold] = encoder._compute_values(train.inputs[train.indices[folds == fold]])
        return train.rows, values

    def backward(self, batch: Batch, gradient: Array, column_gradient: Array) -> None:
        if self.plugin.reads == "numbers":
            X = batch.get_numbers([self.column])
            steps = FINITE_DIFFERENCE_STEP * np.maximum(np.abs(X), 1)
            slopes = (self._compute_values(X + steps) - self._compute_values(X - steps)) / (2 * steps)
            column_gradient[:, self.column] += (slopes * gradient).sum(axis=1)

    def exported(self, batch: Batch) -> list[Traced]:
        component, result = self.plugin, None
        if component.reads == "strings":
            hint = "Export the small model, which has built-in text features, or use another encoder"
            raise make_component_error(component, f"reads strings, and has no exported form. {hint}")
        X, fitted = batch.get_numbers([self.column]), {**self.fitted, **self.target_fitted}
        if is_declared_with(component, "exported", "transform"):
            result = call_component(component, component.exported, X, fitted)
        if result is None:
            hint = "Give its class the method `exported`, or use another encoder"
            raise make_component_error(component, f"has no exported form. {hint}")
        if getattr(result, "shape", None) != (None, len(self.names)):
            problem = "must return from `exported` a value computed from its argument"
            raise make_component_error(component, f"{problem}, with {len(self.names)} columns")
        return [result]

    def can_reveal_rows(self, train: Features, min_category_rows: int) -> bool:
        return bool(self.fitted or self.target_fitted)  # the meaning of a plugin's arrays is unknown

    def get_source_columns(self) -> Array:
        return np.full(len(self.names) + self.has_missing_flag, self.column)

    def get_feature_kinds(self) -> Array:
        return np.pad(self.kinds, (0, int(self.has_missing_flag)), constant_values=FeatureKind.DERIVED)

    def get_name_suffixes(self, columns: Sequence[Column]) -> list[str]:
        return [*(f": {name}" for name in self.names), *["=?"] * self.has_missing_flag]


def _make_key(data: FitInput, column: int, component: ColumnEncoder) -> str:
    bounds = data.bounds[:, data.numeric_columns == column].tolist()
    return f"encoder {column} {component.model_dump_json()} {bounds}"


@dataclass(frozen=True)
class _TrainingRows:
    """The training rows that have a value in a column. Row `rows[i]` has the input `inputs[indices[i]]`."""

    data: FitInput
    component: ColumnEncoder
    rows: Array
    inputs: Array
    indices: Array

    @classmethod
    def read(cls, data: FitInput, column: int, component: ColumnEncoder) -> Self:
        features = data.train.features
        if component.reads == "numbers":
            numbers = next(NumericEncoder.fit(data)).read_batch(features).get_numbers([column])
            return cls(data, component, np.arange(len(numbers)), numbers, np.arange(len(numbers)))
        codes = features.get_codes(column)
        rows = np.flatnonzero(codes >= 0)
        inputs = get_embeddings(component, features.columns[column]) if len(rows) else np.empty(0)
        return cls(data, component, rows, inputs, codes[rows])

    def fit_targets(self, fitted: Arrays, is_included: Array) -> Arrays:
        """Return the component's supervised state from the rows that `is_included`, (rows,), selects."""
        if not is_included.any():  # as for the earliest fold in time, which gets no information on targets
            is_included, Y = ~is_included, np.zeros(self.data.targets.shape)
        else:
            Y = self.data.targets.astype(float)
        rows, weights = self.rows[is_included], self.data.train.row_weights
        weights, stds = weights[rows] / weights.mean(), Y.std(axis=0)
        # Centering each fit on its own rows keeps a fold's mean target out of that fold's features.
        Y = (Y[rows] - np.average(Y[rows], axis=0, weights=weights)) / np.where(stds > 0, stds, 1)
        X = self.inputs[self.indices[is_included]]
        return fit_component(self.component, self.component.fit_targets, X, Y, weights, fitted)
