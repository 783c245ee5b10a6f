"""A quick ridge regression whose leave-one-out residuals show which targets contradict the other rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rbfkit.data.features import Features
from rbfkit.numerics.arrays import Array, issparse, make_strided_slice

MAX_NUMERIC_COLUMNS = 100
MAX_INDICATORS = 100  # over all categorical columns
MAX_HINGES, MAX_HINGES_PER_COLUMN = 80, 6
MAX_CENTERS = 80
RELATIVE_RIDGES = np.logspace(-9, 1, 21)  # relative to the largest eigenvalue of the Gram matrix
MAX_MEAN_LEVERAGE = 0.7


@dataclass(frozen=True)
class PilotRegression:
    """The design's centered columns as U S Vᵀ, from which any targets are fitted with any ridge."""

    basis: Array  # U, (rows, rank)
    shrinkages: Array  # (ridges, rank): S² / (S² + ridge)

    @classmethod
    def from_features(cls, features: Features) -> Self:
        """Use linear terms, hinges at the quantiles, indicators of categories, and a few Gaussian nodes."""
        X = _standardize_numeric(features)
        hinge_count = min(MAX_HINGES_PER_COLUMN, MAX_HINGES // max(X.shape[1], 1))
        knots = np.sort(X, axis=0)[np.arange(1, hinge_count + 1) * len(X) // (hinge_count + 1)]
        Z = np.hstack([X, _build_indicators(features)])
        nodes = np.exp(-_compute_relative_r2(Z, Z[make_strided_slice(len(Z), MAX_CENTERS)]))
        H = np.hstack([Z, *(np.maximum(X - knot, 0) for knot in knots), 3 * nodes])
        H -= H.mean(axis=0)
        eigenvalues, eigenvectors = np.linalg.eigh(H.T @ H)
        return cls._from_spectrum(eigenvalues, H @ eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-30)))

    @classmethod
    def from_gaussian_kernel(cls, features: Features) -> Self:
        """Use every row as a center. This fits smooth interactions closely, in time cubic in the rows."""
        Z = np.hstack([_standardize_numeric(features), _build_indicators(features)])
        K = np.exp(-_compute_relative_r2(Z, Z) / 2)
        K -= K.mean(axis=0)
        return cls._from_spectrum(*np.linalg.eigh(K - K.mean(axis=1, keepdims=True)))

    @classmethod
    def _from_spectrum(cls, eigenvalues: Array, basis: Array) -> Self:
        largest = eigenvalues.max(initial=1.0)
        is_nonzero = eigenvalues > 1e-11 * largest
        shrinkages = eigenvalues[is_nonzero] / (eigenvalues[is_nonzero] + largest * RELATIVE_RIDGES[:, None])
        return cls(basis[:, is_nonzero], shrinkages[shrinkages.sum(axis=1) <= MAX_MEAN_LEVERAGE * len(basis)])

    def predict_loo(self, Y: Array) -> tuple[Array, Array]:
        """Return the leave-one-out predictions of `Y`, and the relative standard deviations of their errors.

        Both are (rows, outputs). Generalized cross-validation selects each output's ridge.
        """
        row_count, centered = len(Y), Y - Y.mean(axis=0)
        projections = self.basis.T @ centered
        explained = (self.shrinkages * (2 - self.shrinkages)) @ np.square(projections)
        free_rows = row_count - 1 - self.shrinkages.sum(axis=1, keepdims=True)
        scores = (np.square(centered).sum(axis=0) - explained) / free_rows**2
        shrinkages = self.shrinkages[scores.argmin(axis=0)].T
        residuals = centered - self.basis @ (shrinkages * projections)
        complements = np.maximum(1 - 1 / row_count - np.square(self.basis) @ shrinkages, 1e-12)
        return Y - residuals / complements, complements**-0.5


def _standardize_numeric(features: Features) -> Array:
    """Return at most `MAX_NUMERIC_COLUMNS` varying columns, dense, with the mean for a missing value."""
    X = features.numeric_values
    if issparse(X):
        stored_counts = np.bincount(X.indices, minlength=X.shape[1])
        X = X[:, np.argsort(-stored_counts, kind="stable")[:MAX_NUMERIC_COLUMNS]].toarray()
    X = np.asarray(X[:, make_strided_slice(max(X.shape[1], 1), MAX_NUMERIC_COLUMNS)])
    X = np.where(np.isnan(X), np.nansum(X, axis=0) / np.maximum((~np.isnan(X)).sum(axis=0), 1), X)
    X = X[:, np.ptp(X, axis=0) > 0]
    X = (X - X.mean(axis=0)) / np.ptp(X, axis=0)
    return np.asarray(X / X.std(axis=0))


def _compute_relative_r2(Z: Array, centers: Array) -> Array:
    """Return the squared distances, (rows, centers), divided by their median."""
    r2 = np.square(Z).sum(axis=1)[:, None] - 2 * Z @ centers.T + np.square(centers).sum(axis=1)
    return np.asarray(r2.clip(0) / (np.median(np.abs(r2)) + 1e-6 * r2.max(initial=1.0)))


def _build_indicators(features: Features) -> Array:
    """Return indicators of the commonest categories. That of a single row would only fit its target."""
    indices, indicators = features.find_columns("categorical")[:MAX_INDICATORS], []
    for index in indices.tolist():
        codes = features.get_codes(index)
        values, counts = np.unique(codes, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[: MAX_INDICATORS // len(indices)]
        indicators.append(codes[:, None] == values[commonest[counts[commonest] > 1]])
    return np.hstack([np.empty((len(features), 0)), *indicators])
