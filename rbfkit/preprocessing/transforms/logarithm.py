"""Logarithms of the columns to whose powers a target is proportional.

Under the log link, a linear term in a size predicts exponential growth beyond the data. One in the size's
logarithm predicts a power law.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from rbfkit.numerics.arrays import Array, Matrix, compute_column_range, issparse
from rbfkit.numerics.distances import compute_variances
from rbfkit.numerics.steps import Step

MIN_RATIO = 4.0  # of a column's maximum to its least positive value; below it, the logarithm is nearly linear


@dataclass(frozen=True)
class Logarithm(Step):
    """Replaces some features by 1 + log(x / floor), which continues linearly from the floor to 0 at 0."""

    part_type = "logarithm"

    floors: Array  # (features,): 0 for a feature that is unchanged

    def __call__(self, X: Matrix) -> Matrix:
        if issparse(X):
            data, floors = X.data.copy(), self.floors[X.indices]
            data[floors > 0] = _compute_logarithm(data[floors > 0] / floors[floors > 0])
            return scipy.sparse.csr_array((data, X.indices, X.indptr), X.shape)
        X, features = X.copy(), np.flatnonzero(self.floors)
        X[:, features] = _compute_logarithm(X[:, features] / self.floors[features])
        return X

    def exported(self, X: Any) -> Any:
        features = np.flatnonzero(self.floors)
        indices = np.arange(len(self.floors))
        indices[features] = len(indices) + np.arange(len(features))
        return np.hstack([X, _compute_logarithm(X[:, features] / self.floors[features])])[:, indices]

    def backward(self, X: Array, gradient: Array) -> Array:
        gradient, features = gradient.copy(), np.flatnonzero(self.floors)
        gradient[:, features] *= (X[:, features] >= 0) / np.maximum(X[:, features], self.floors[features])
        return gradient

    def get_source_indices(self, input_count: int) -> Array:
        return np.arange(input_count)


def _compute_logarithm(ratios: Any) -> Any:
    return np.log(ratios.clip(1, None)) + ratios.clip(0, 1)


def fit_logarithm(X: Matrix, is_candidate: Array, log_targets: Array) -> Logarithm | None:
    """Return the step for the nonnegative candidates whose logarithm correlates better with `log_targets`."""
    (low, high), floors = compute_column_range(X), _find_least_positive(X)
    floors = np.where(is_candidate & (low >= 0) & (high > MIN_RATIO * floors), floors, 0)
    if not floors.any():
        return None
    is_better = _score_features(Logarithm(floors)(X), log_targets) > _score_features(X, log_targets)
    return Logarithm(floors * is_better) if (floors * is_better).any() else None


def _find_least_positive(X: Matrix) -> Array:
    if not issparse(X):
        return np.asarray(X.min(axis=0, where=X > 0, initial=np.inf))
    least = np.full(X.shape[1], np.inf)
    np.minimum.at(least, X.indices[X.data > 0], X.data[X.data > 0])
    return least


def _score_features(X: Matrix, Y: Array) -> Array:
    """Return (features,): a multiple of the variance of `Y` that each feature explains alone."""
    return np.asarray(np.square(X.T @ (Y - Y.mean(axis=0))).sum(axis=1) / (compute_variances(X) + 1e-300))
