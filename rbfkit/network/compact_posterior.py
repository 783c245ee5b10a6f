"""The variance of a small model's function, from a few numbers per feature and no factor of its rows."""

from dataclasses import dataclass

import numpy as np

from rbfkit.components.contracts import Traced
from rbfkit.network.posterior import sum_squares
from rbfkit.numerics.arrays import Array

MAX_COORDINATE = 1e4  # rows are about 1 apart; the limit keeps a variance finite in float32


@dataclass(frozen=True)
class CompactPosterior:
    """A non-negative combination of basis functions that grow away from the training rows.

    They are a constant, the squared distance to the nearest landmark, its excess over that of ordinary
    rows, and the squared distance of each feature below and above its range.
    """

    offsets: Array  # (features,): with `scales`, they map the nodes' features to the coordinates below
    scales: Array
    landmarks: Array  # (landmarks, features)
    max_ordinary_r2: float
    feature_range: Array  # (2, features)
    weights: Array  # (3 + 2 * features, outputs), in the squared units of the raw outputs

    def to_coordinates(self, X: Traced) -> Traced:
        """Return (rows, features), given the preprocessed rows, which may have further features."""
        return ((X[:, : len(self.scales)] - self.offsets) * self.scales).clip(-MAX_COORDINATE, MAX_COORDINATE)

    def compute_nearest_r2(self, Z: Traced) -> Traced:
        """Return (rows, 1): the squared distance from the coordinates `Z` to the nearest landmark."""
        scores = Z @ (2 * self.landmarks.T) - np.square(self.landmarks).sum(axis=1)
        return np.maximum(sum_squares(Z) - scores.max(axis=1, keepdims=True), 0)

    def compute_basis(self, X: Traced) -> Traced:
        """Return (rows, 2 + 2 * features): every basis function but the constant."""
        Z, (low, high) = self.to_coordinates(X), self.feature_range
        r2, outside = self.compute_nearest_r2(Z), np.maximum(np.hstack([low - Z, Z - high]), 0)
        return np.hstack([r2, np.maximum(r2 - self.max_ordinary_r2, 0), np.square(outside)])

    def compute_variances(self, X: Traced) -> Traced:
        """Return (rows, outputs). `X` is an array or the traced values of an export."""
        return self.compute_basis(X) @ self.weights[1:] + self.weights[0]
