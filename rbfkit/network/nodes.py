"""The centers and spreads of hidden nodes, and the distances of rows from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np

from rbfkit.numerics.arrays import Array, Matrix, issparse, to_dense
from rbfkit.numerics.distances import augment_centers, augment_rows
from rbfkit.numerics.manhattan import compute_manhattan_distances

type Distance = Literal["euclidean", "manhattan"]

DROPPED_FEATURE_SPREAD = 1e12  # marks a feature that a layer ignores; stored arrays must be finite
MAX_COORDINATE = {np.float64: 1e100, np.float32: 1e12}  # coordinates are clipped to this, so r² is finite


@dataclass(frozen=True)
class Nodes:
    centers: Array  # (nodes, features); rows may have further features, which distances ignore
    spreads: Array  # (nodes, 1), (nodes, features), or (1, features) where all nodes share them
    distance: Distance

    dtype: ClassVar[type[np.floating]] = np.float64  # of the squared distances

    def __post_init__(self) -> None:
        # Memory layout determines summation order, and a loaded array is in C order.
        for name in ("centers", "spreads"):
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name)))

    def __len__(self) -> int:
        return len(self.centers)

    def take(self, indices: Array) -> Self:
        spreads = self.spreads if self._has_shared_spreads else self.spreads[indices]
        return replace(self, centers=self.centers[indices], spreads=spreads)

    def select_radial_features(self, X: Matrix) -> Matrix:
        feature_count = self.centers.shape[1]
        return X if X.shape[1] == feature_count else X[:, :feature_count]

    def compute_r2(self, X: Matrix) -> Array:
        """Return (rows, nodes): squared distances in units of each node's spread."""
        X, limit = self.select_radial_features(X), MAX_COORDINATE[self.dtype]
        if self._has_shared_spreads:
            used = self._used_features
            return self._unit_spread_nodes.compute_r2(to_dense(X)[:, used] / self.spreads[:, used])
        if self.distance == "manhattan":
            X = to_dense(X).clip(-limit, limit).astype(self.dtype, copy=False)
            scales = (1 / self.spreads.T).astype(self.dtype)
            return np.square(compute_manhattan_distances(X, self._transposed_centers, scales))
        if issparse(X):
            X, centers = X.minimum(limit).maximum(-limit), self._augmented_uncentered
        else:
            X, centers = X - self._origin, self._augmented_centered
            np.clip(X, -limit, limit, out=X)
        r2 = augment_rows(X, self.spreads.shape[1] > 1, self.dtype) @ centers
        return np.asarray(r2.clip(0, np.inf, out=r2))

    def backward(self, X: Array, r2: Array, gradient: Array) -> Array:
        """Backpropagate `gradient` from the squared distances, (rows, nodes), to the radial features."""
        X, scales = self.select_radial_features(X), np.broadcast_to(1 / self.spreads, self.centers.shape)
        if self.distance == "euclidean":
            X, centers = X - self._origin, self.centers - self._origin
            return np.asarray(2 * (X * (gradient @ scales**2) - gradient @ (centers * scales**2)))
        gradient = 2 * np.sqrt(r2) * gradient
        parts = zip(X.T, self.centers.T, scales.T, strict=True)
        return np.column_stack([(np.sign(x[:, None] - c) * gradient) @ scale for x, c, scale in parts])

    @property
    def _has_shared_spreads(self) -> bool:
        return len(self.spreads) < len(self)

    @cached_property
    def _unit_spread_nodes(self) -> Self:
        centers = (self.centers / self.spreads)[:, self._used_features]
        return replace(self, centers=centers, spreads=np.ones((len(self), 1)))

    @cached_property
    def _used_features(self) -> Array | slice:
        used = self.spreads[0] != DROPPED_FEATURE_SPREAD
        return np.flatnonzero(used) if used.any() and not used.all() else slice(None)

    def _augment_centers(self, centers: Array) -> Array:
        augmented = augment_centers(centers, self.spreads**-2.0)
        augmented[-1] *= 1 - 1e-14  # so that rounding error cannot make r² positive for a row at a center
        return augmented.astype(self.dtype, copy=False)

    @cached_property
    def _origin(self) -> Array:
        return np.asarray(self.centers.mean(axis=0))

    @cached_property
    def _augmented_centered(self) -> Array:
        return self._augment_centers(self.centers - self._origin)

    @cached_property
    def _augmented_uncentered(self) -> Array:
        return self._augment_centers(self.centers)

    @cached_property
    def _transposed_centers(self) -> Array:
        return np.ascontiguousarray(self.centers.T, self.dtype)
