"""Distances and cluster moments of dense and sparse rows.

|x − c|² = [x, |x|², 1] · [−2c, 1, |c|²], so one product of augmented rows and augmented centers gives all
squared distances. It suffers from cancellation far from the origin, so callers center their rows first.
"""

from itertools import pairwise

import numpy as np
import scipy
from numpy.typing import DTypeLike

from rbfkit.numerics.arrays import Array, Matrix, issparse, iter_slices, to_dense
from rbfkit.numerics.compiled import compile_lazily

CACHE_BLOCK_ELEMENTS = 2**17  # a block of this size fits in the CPU cache


def compute_origin(X: Matrix) -> Array | None:
    """Return the mean row, for centering. Return None for sparse rows, which are not centered."""
    return None if issparse(X) else np.asarray(X.mean(axis=0))


def compute_variances(X: Matrix) -> Array:
    if issparse(X):
        return np.asarray(np.maximum(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2, 0))
    centered = X - X.mean(axis=0)
    return np.asarray(np.einsum("ij,ij->j", centered, centered) / len(X))


def augment_rows(X: Matrix, per_feature: bool = False, dtype: DTypeLike = np.float64) -> Matrix:
    """Return the rows [x, |x|², 1], or with `per_feature` [x, x², 1], for one spread per feature."""
    row_count, feature_count = X.shape
    if issparse(X):
        squares = X.power(2) if per_feature else X.power(2).sum(axis=1)[:, None]
        parts = [X, scipy.sparse.csr_array(squares), scipy.sparse.csr_array(np.ones((row_count, 1)))]
        return scipy.sparse.csr_array(scipy.sparse.hstack(parts, format="csr", dtype=dtype))
    augmented = np.empty((row_count, feature_count + (feature_count if per_feature else 1) + 1), dtype)
    augmented[:, :feature_count] = X
    augmented[:, feature_count:-1] = X * X if per_feature else np.einsum("ij,ij->i", X, X)[:, None]
    augmented[:, -1] = 1
    return augmented


def augment_centers(centers: Array, precisions: Array | None = None) -> Array:
    """Return the columns [−2c, 1, |c|²] weighted by `precisions`, as (augmented features, nodes).

    `precisions` is 1 / spread², of shape (nodes, 1) or (nodes, features).
    """
    if precisions is None:
        precisions = np.ones((len(centers), 1), centers.dtype)
    scaled = centers * precisions
    augmented = np.empty((centers.shape[1] + precisions.shape[1] + 1, len(centers)), centers.dtype)
    augmented[: centers.shape[1]] = -2 * scaled.T
    augmented[centers.shape[1] : -1] = precisions.T
    augmented[-1] = np.einsum("ij,ij->i", scaled, centers)
    return augmented


def squared_distances(X: Matrix, centers: Array) -> Array:
    """Return the squared Euclidean distance from each row to each center.

    Parameters
    ----------
    X : ndarray or CSR array of shape (n_rows, n_features)
    centers : ndarray of shape (n_centers, n_features)

    Returns
    -------
    ndarray of shape (n_rows, n_centers)

    Examples
    --------
    >>> from rbfkit import squared_distances
    >>> import numpy as np
    >>> squared_distances(np.array([[0.0, 0.0], [3.0, 4.0]]), np.zeros((1, 2))).tolist()
    [[0.0], [25.0]]
    """
    if not issparse(X):
        origin = centers.mean(axis=0)
        X, centers = X - origin, centers - origin
    squares = augment_rows(X) @ augment_centers(centers)
    return np.asarray(squares.clip(0, np.inf, out=squares))


def find_nearest_centers(augmented: Matrix, centers: Array) -> tuple[Array, float]:
    """Return the index of each augmented row's nearest center, and the sum of the squared distances."""
    columns = augment_centers(centers.astype(augmented.dtype)).T
    labels, total = np.empty(augmented.shape[0], np.int32), 0.0
    for block in iter_slices(len(labels), max(256, CACHE_BLOCK_ELEMENTS // len(centers))):
        squares = np.ascontiguousarray(columns @ augmented[block].T)
        # Positive floats sort like their bit patterns, and a negative distance is 0 up to rounding.
        minima = _find_column_minima(squares.view(f"i{squares.itemsize}"), labels[block])
        total += float(minima.view(squares.dtype).sum(dtype=float))
    return labels, total


@compile_lazily
def _find_column_minima(keys: Array, labels: Array) -> Array:
    """Return the column minima of `keys`, and write their row indices to `labels`.

    `keys` must be integers: the loop does not vectorize on floats.
    """
    minima = keys[0].copy()
    labels[:] = 0
    for j in range(1, len(keys)):
        row, label = keys[j], np.int32(j)
        for i in range(len(minima)):
            new, old = row[i], minima[i]
            labels[i] = np.int32(max(labels[i], np.int32(label & np.int32(-np.int32(new < old)))))
            minima[i] = min(new, old)
    return np.asarray(minima)


def sum_by_cluster(X: Matrix, labels: Array, cluster_count: int) -> Array:
    """Return the sum of the rows of each cluster, (clusters, features)."""
    if not issparse(X):
        return _sum_dense_by_cluster(np.ascontiguousarray(X, np.float64), labels, cluster_count)
    coordinates = labels, np.arange(len(labels))
    membership = scipy.sparse.csr_array((np.ones(len(labels)), coordinates), (cluster_count, len(labels)))
    return to_dense(membership @ X)


@compile_lazily
def _sum_dense_by_cluster(X: Array, labels: Array, cluster_count: int) -> Array:
    sums = np.zeros((cluster_count, X.shape[1]))
    for i in range(X.shape[0]):
        for f in range(X.shape[1]):
            sums[labels[i], f] += X[i, f]
    return sums


def find_first_equal_rows(X: Matrix) -> Array:
    """Return, for each row, the index of the first row that equals it."""
    if issparse(X):
        X = scipy.sparse.csr_array(X, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
        keys = (X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in pairwise(X.indptr))
    else:
        keys = (row.tobytes() for row in X + 0.0)  # −0 becomes 0
    first_indices: dict[bytes, int] = {}
    return np.array([first_indices.setdefault(key, index) for index, key in enumerate(keys)])


def find_unique_rows(X: Matrix) -> Array:
    """Return the index of the first occurrence of each distinct row, in increasing order."""
    return np.flatnonzero(find_first_equal_rows(X) == np.arange(X.shape[0]))


def order_by_pca_tree(X: Array, size: int, rows: Array | None = None) -> Array:
    """Return a permutation of `rows` in which each block of `size` rows contains neighbors.

    The rows are split recursively along their first principal axis, as in the tree of Sproull (1991).
    """
    rows = np.arange(len(X)) if rows is None else rows
    if len(rows) <= size:
        return rows
    sample = X[rows[:: max(len(rows) // 256, 1)]]
    sample = sample - sample.mean(axis=0)
    axis = sample[np.einsum("ij,ij->i", sample, sample).argmax()]
    for _ in range(4):  # power iteration for the first principal axis
        axis = sample @ axis @ sample
        axis /= np.linalg.norm(axis) or 1
    rows = rows[np.argsort(X[rows] @ axis, kind="stable")]
    half = -(-len(rows) // (2 * size)) * size
    return np.concatenate([order_by_pca_tree(X, size, rows[:half]), order_by_pca_tree(X, size, rows[half:])])
