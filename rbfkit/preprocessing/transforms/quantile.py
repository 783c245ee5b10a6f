"""The quantile transform, which maps each feature to its rank."""

import numpy as np

from rbfkit.numerics.arrays import Array, Matrix, to_dense
from rbfkit.numerics.steps import Interpolate

QUANTILE_KNOT_COUNT = 65


def fit_quantile_scaler(X: Matrix, continuous_count: int) -> Interpolate:
    return Interpolate(compute_rank_knots(to_dense(X)[:, :continuous_count]))


def compute_rank_knots(X: Array, knot_count: int = QUANTILE_KNOT_COUNT) -> Array:
    """Return (features, 2, knots): quantiles and their mid-ranks, with variance 1 for distinct values."""
    sorted_columns = np.sort(X.T, axis=1)
    quantiles = take_evenly_spaced(sorted_columns, knot_count)
    doubled_ranks = [
        np.searchsorted(column, knots, "left") + np.searchsorted(column, knots, "right")
        for column, knots in zip(sorted_columns, quantiles, strict=True)
    ]
    return np.stack([quantiles, (np.array(doubled_ranks) / (2 * len(X)) - 0.5) * np.sqrt(12)], axis=1)


def take_evenly_spaced(values: Array, count: int) -> Array:
    """Return `count` evenly spaced elements along the last axis, including both ends."""
    return values[..., np.linspace(0, values.shape[-1] - 1, count).round().astype(int)]
