"""The centers and spreads of the hidden nodes."""

import numpy as np
from numpy.random import Generator

from rbfkit.components.clusterers.scc import INCREMENTAL_STATE_KEYS, SCC
from rbfkit.components.contracts import Arrays, Clusterer
from rbfkit.components.labels import rarest_label
from rbfkit.errors import RbfkitError
from rbfkit.network.nodes import Distance, Nodes
from rbfkit.numerics.arrays import (
    Array,
    Matrix,
    check_dense_size,
    concatenate_matrices,
    iter_slices,
    to_dense,
)
from rbfkit.numerics.distances import (
    augment_rows,
    compute_origin,
    compute_variances,
    find_first_equal_rows,
    find_nearest_centers,
    find_unique_rows,
    squared_distances,
    sum_by_cluster,
)
from rbfkit.registry.checked_calls import check_array, fit_component, make_component_error

MAX_ITERATIVE_NODES = 50_000  # for a learned kernel with every row a center
MAX_DIRECT_NODES = 12_000  # for the solvers that store a matrix of nodes × nodes
MAX_DEFAULT_NODES = 500
MAX_UNMATCHED_ROWS = 1000
MERGE_TOLERANCE = 1e-6  # of a feature's range
BLOCK_ROWS = 256


def choose_node_count(row_count: int, class_count: int) -> int:
    """Return the default node count: 3 √rows, at most half the rows, and at least one per class."""
    return min(max(min(round(3 * row_count**0.5), row_count // 2), class_count, 1), MAX_DEFAULT_NODES)


def check_network_size(count: int, limit: int, feature_count: int, noun: str = "hidden nodes") -> None:
    """Raise `RbfkitError` if `count` exceeds `limit`, or the centers would not fit in memory."""
    if count > limit:
        raise RbfkitError(f"A network of {count:,} {noun} is over the limit of {limit:,}. Use fewer.")
    check_dense_size(count, feature_count, "The centers", "Use fewer `hidden_nodes`, or add a reducer.")


def fit_centers(
    clusterer: Clusterer, X: Matrix, Y: Array, classes: Array, count: int, limit: int, rng: Generator
) -> Arrays:
    """Return the clusterer's `centers` and any `deviations`, with coincident centers merged."""
    check_network_size(count, limit, X.shape[1])
    X = X if clusterer.sparse else to_dense(X)
    if clusterer.per_class:
        labels = rarest_label(classes)
        unique_labels, class_sizes = np.unique(labels, return_counts=True)
        node_counts = _allocate_class_nodes(count, class_sizes)
        fits = [
            _run_clusterer(clusterer, X[labels == label], Y[labels == label], int(node_count), rng)
            for label, node_count in zip(unique_labels, node_counts, strict=True)
        ]
        arrays: Arrays = {name: np.concatenate([fit[name] for fit in fits]) for name in fits[0]}
    else:
        arrays = _run_clusterer(clusterer, X, Y, count, rng)
    centers = arrays["centers"]
    check_network_size(len(centers), limit, X.shape[1])
    sample = X[:: max(1, X.shape[0] // 64)] if isinstance(X, np.ndarray) else centers
    steps = MERGE_TOLERANCE * np.ptp(sample, axis=0)
    quantized = np.where(steps > 0, np.rint((centers - centers[0]) / np.where(steps > 0, steps, 1)), centers)
    unique_indices = find_unique_rows(quantized)
    return {name: values[unique_indices] for name, values in arrays.items()}


def can_rows_be_centers(row_count: int, node_count: int) -> bool:
    """Return whether the rows are few enough that, given duplicates, each may equal a center."""
    return row_count <= 4 * node_count + MAX_UNMATCHED_ROWS


def find_row_centers(nodes: Nodes, X: Matrix) -> Array | None:
    """Return the index of the center that equals each row of `X`, or None if a row has none."""
    if not can_rows_be_centers(X.shape[0], len(nodes)):
        return None
    indices = find_first_equal_rows(concatenate_matrices([nodes.centers, X], axis=0))[len(nodes) :]
    unmatched = np.flatnonzero(indices >= len(nodes))  # rounding may have moved a center, or merged two
    if len(unmatched) > MAX_UNMATCHED_ROWS:
        return None
    if len(unmatched):  # compare all features, since a layer may ignore one that the other terms need
        ranges = np.ptp(nodes.centers, axis=0)
        ranges = np.where(ranges > 0, ranges, 1)
        for block in iter_slices(len(unmatched), BLOCK_ROWS):
            r2 = squared_distances(to_dense(X[unmatched[block]]) / ranges, nodes.centers / ranges)
            if r2.min(axis=1).max() > 1e-11 * len(ranges):
                return None
            indices[unmatched[block]] = r2.argmin(axis=1)
    return indices


def _allocate_class_nodes(count: int, class_sizes: Array) -> Array:
    """Return each class's node count: one, plus a part of the rest proportional to its remaining rows."""
    remaining_rows = class_sizes - 1
    bounds = np.cumsum(remaining_rows) * max(count - len(class_sizes), 0) // max(remaining_rows.sum(), 1)
    return np.asarray(1 + np.diff(bounds, prepend=0))


def _run_clusterer(clusterer: Clusterer, X: Matrix, Y: Array, count: int, rng: Generator) -> Arrays:
    fitted = fit_component(clusterer, clusterer.fit, X, Y, count, rng)
    centers = check_array(clusterer, "`centers`", fitted.get("centers"), None, X.shape[1])
    arrays = {"centers": centers}
    if "deviations" in fitted:
        arrays["deviations"] = check_array(clusterer, "`deviations`", fitted["deviations"], *centers.shape)
        if (arrays["deviations"] <= 0).any():
            raise make_component_error(clusterer, "returned `deviations` that are not all positive")
    if isinstance(clusterer, SCC):
        arrays |= {name: fitted[name] for name in INCREMENTAL_STATE_KEYS if name in fitted}
    return {name: values.astype(np.float64, copy=False) for name, values in arrays.items()}


def compute_rms_distance(X: Matrix, distance: Distance) -> float:
    """Return the root mean square distance between rows; for Manhattan, within a strided sample."""
    if distance == "euclidean":
        return float(np.sqrt(2 * compute_variances(X).sum())) or 1.0
    sample = to_dense(X[:: -(-X.shape[0] // 128)])
    return float(np.sqrt(Nodes(sample, np.ones((len(sample), 1)), distance).compute_r2(sample).mean())) or 1.0


def compute_neighbor_spreads(centers: Array, distance: Distance, rms_distance: float) -> Array:
    """Return the root mean square distance to the two nearest other centers, of shape (nodes, 1)."""
    if len(centers) == 1:
        return np.full((1, 1), rms_distance)
    nodes = Nodes(centers, np.full((len(centers), 1), rms_distance), distance)
    neighbor_count = min(2, len(centers) - 1)
    nearest_r2 = [  # includes each center's distance of 0 to itself
        np.partition(nodes.compute_r2(centers[block]), neighbor_count)[:, : neighbor_count + 1]
        for block in iter_slices(len(centers), BLOCK_ROWS)
    ]
    mean_r2 = np.concatenate(nearest_r2).sum(axis=1, keepdims=True) / neighbor_count
    return np.asarray(rms_distance * np.maximum(np.sqrt(mean_r2), 1e-4))


def compute_cluster_spreads(X: Matrix, centers: Array) -> Array:
    """Return each cluster's standard deviations, (nodes, features), at least a fifth of those of `X`."""
    origin = compute_origin(X)
    if origin is not None:
        X, centers = X - origin, centers - origin
    labels, _ = find_nearest_centers(augment_rows(X), centers)
    sizes = np.maximum(np.bincount(labels, minlength=len(centers)), 1)[:, None]
    sums, squares = sum_by_cluster(X, labels, len(centers)), sum_by_cluster(X * X, labels, len(centers))
    cluster_variances = (squares - sums**2 / sizes) / np.maximum(sizes - 1, 1)
    variances = compute_variances(X)
    return np.asarray(np.sqrt(np.maximum(cluster_variances, np.where(variances > 1e-200, variances / 25, 1))))
