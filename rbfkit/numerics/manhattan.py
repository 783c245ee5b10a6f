"""Manhattan distances, which cannot be computed as a matrix product."""

import sys

import numpy as np

from rbfkit.numerics.arrays import Array
from rbfkit.numerics.compiled import compile_lazily

JIT_MIN_OPERATIONS = 2e8  # NumPy computes this many differences in the time that importing numba takes
CENTER_BLOCK_SIZE = 256  # a block of centers stays in the CPU cache while all rows are processed

_operation_count = [0]


def compute_manhattan_distances(X: Array, centers: Array, scales: Array) -> Array:
    """Return Σ |x − c| · scale, (rows, nodes).

    `centers` is (features, nodes), and `scales` is (features, nodes) or (1, nodes). The NumPy loop and the
    compiled loop add in the same order, so their results are identical.
    """
    _operation_count[0] += X.size * centers.shape[1]
    sums = np.zeros((len(X), centers.shape[1]), X.dtype)
    if len(scales) == 1 and ("numba" in sys.modules or _operation_count[0] > JIT_MIN_OPERATIONS):
        _add_distances(np.ascontiguousarray(X), centers, sums)
    else:
        for feature, (values, center_values) in enumerate(zip(X.T, centers, strict=True)):
            differences = np.abs(values[:, None] - center_values)
            sums += differences if len(scales) == 1 else differences * scales[feature]
    return sums * scales if len(scales) == 1 else sums


@compile_lazily
def _add_distances(X: Array, centers: Array, sums: Array) -> None:
    for start in range(0, centers.shape[1], CENTER_BLOCK_SIZE):
        for i in range(len(X)):
            totals = sums[i, start : start + CENTER_BLOCK_SIZE]
            for f in range(X.shape[1]):
                value, center_values = X[i, f], centers[f, start : start + CENTER_BLOCK_SIZE]
                for j in range(len(totals)):
                    totals[j] += abs(value - center_values[j])
