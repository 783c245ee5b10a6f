"""Affine scalers."""

import numpy as np

from rbfkit.numerics.arrays import Matrix, compute_column_range, issparse
from rbfkit.numerics.distances import compute_variances
from rbfkit.numerics.steps import Scale

MIN_SCALE = 1e-100


def fit_standard_scaler(X: Matrix, continuous_count: int) -> Scale:
    return _fit_affine_scaler(X, continuous_count, standardize=True)


def fit_minmax_scaler(X: Matrix, continuous_count: int) -> Scale:
    return _fit_affine_scaler(X, continuous_count, standardize=False)


def _fit_affine_scaler(X: Matrix, continuous_count: int, standardize: bool) -> Scale:
    low, high = compute_column_range(X)
    scale = np.sqrt(compute_variances(X)) if standardize else high - low
    # A feature that was constant in training gets the factor 0, so that its later values have no effect.
    factor = np.divide(1, scale, np.zeros(len(scale)), where=(high > low) & (scale > MIN_SCALE))
    if issparse(X):  # preserve zeros; but a column far from 0 has none, and needs an offset for precision
        offset = np.where(np.maximum(low, -high) > high - low, low, 0.0)
    else:
        offset = X.mean(axis=0) if standardize else low
    offset[continuous_count:], factor[continuous_count:] = 0, 1
    return Scale(offset, factor)
