"""Statistics of each hidden node's training rows, which a model stores for its explanations."""

from dataclasses import replace

import numpy as np
import scipy
from numpy.random import Generator

from rbfkit.data.disclosure import MIN_SUPPORT, has_support, microaggregate
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.network import Network, NodeStatistics
from rbfkit.network.terms import RadialTerm
from rbfkit.numerics.arrays import (
    Array,
    Matrix,
    compute_column_range,
    iter_slices,
    make_strided_slice,
    sample_rows,
    to_dense,
)
from rbfkit.numerics.distances import compute_origin
from rbfkit.numerics.steps import apply_steps
from rbfkit.registry.checked_calls import call_component
from rbfkit.training.center_placement import find_row_centers
from rbfkit.training.partition import cap_group_weights, enforce_node_support, get_support_groups

MAX_SAMPLE_ROWS, MAX_MATRIX_ELEMENTS = 5000, 2**21
ROW_MATCH_TOLERANCE = 1e-7  # of a feature's range: a center this close to a row in every feature equals it


def compute_node_statistics(network: Network, X: Matrix, train: Dataset, rng: Generator) -> NodeStatistics:
    """Return the statistics of the encoded training rows `X`, weighted by the nodes' activations.

    Each row counts only for its nearest node: over all rows, wide nodes would have similar statistics.
    """
    has_rare_statistic = network.encoder.can_reveal_rows(train.features, network.min_category_rows)
    can_reveal_rows = X.shape[0] < MIN_SUPPORT or has_rare_statistic or _has_center_on_row(network, X)
    rows = sample_rows(X.shape[0], max(MAX_SAMPLE_ROWS, 2 * len(network.nodes)), rng)
    group_codes = None if can_reveal_rows else get_support_groups(train)[rows]
    statistics = _aggregate_by_node(network, X[rows], train.Y[rows], group_codes, rng, uniform=False)
    feature_range = np.array(compute_column_range(X))[:, statistics.feature_indices]
    return replace(statistics, feature_range=feature_range, can_reveal_rows=can_reveal_rows)


def compute_shareable_statistics(network: Network, train: Dataset, rng: Generator) -> NodeStatistics:
    """Return node statistics of microaggregated values, in which all rows of `train` have equal weight."""
    X = network.encoder(train.features)
    return _aggregate_by_node(network, X, train.Y, get_support_groups(train), rng, uniform=True, masked=True)


def update_node_statistics(
    network: Network, row_count: int, batch: Dataset, shareable: bool
) -> NodeStatistics:
    """Merge the statistics of the network's `row_count` earlier rows with `batch`, including new nodes."""
    old, rng = network.node_statistics, np.random.default_rng(0)
    X = network.encoder(batch.features)
    rows = sample_rows(len(batch), max(MAX_SAMPLE_ROWS, 2 * len(network.nodes)), rng)
    sample = batch.take(np.arange(len(batch))[rows])
    if not shareable:
        encoded_sample = network.encoder(sample.features)
        new = _aggregate_by_node(network, encoded_sample, sample.Y, None, rng, uniform=True)
        new = replace(new, feature_range=np.array(compute_column_range(X))[:, new.feature_indices])
    elif has_support(len(batch), batch.split_groups):
        new = compute_shareable_statistics(network, sample, rng)
    else:
        return old
    old_node_count, total_count = len(old.row_fractions), row_count + len(batch)
    padding = (0, len(network.nodes) - old_node_count)
    old_counts = np.pad(row_count * old.row_fractions, padding)
    new_counts = len(batch) * new.row_fractions
    # A node without rows has its nearest neighbor's statistics, which one new row must not replace.
    old_weights = np.where(old_counts > 0, old_counts, np.pad(np.full(old_node_count, MIN_SUPPORT), padding))
    old_fractions = (old_weights / np.maximum(old_weights + new_counts, 1e-300))[:, None]

    def merge_means(old_means: Array, new_means: Array) -> Array:
        padded = np.pad(old_means, (padding, (0, 0)))
        return np.asarray(old_fractions * padded + (1 - old_fractions) * new_means)

    mean = merge_means(old.mean, new.mean)
    old_squares = old.deviation**2 + (old.mean - mean[:old_node_count]) ** 2
    variance = merge_means(old_squares, new.deviation**2 + (new.mean - mean) ** 2)
    activations, existing = new.mean_activations.copy(), slice(len(old.mean_activations))
    activations[existing] += (old.mean_activations - activations[existing]) * row_count / total_count
    low = np.minimum(old.feature_range[0], new.feature_range[0])
    high = np.maximum(old.feature_range[1], new.feature_range[1])
    has_new_nodes = len(network.nodes) > old_node_count
    return replace(
        old,
        mean=mean,
        deviation=np.sqrt(variance),
        target_means=merge_means(old.target_means, new.target_means),
        row_fractions=(old_counts + new_counts) / total_count,
        mean_activations=activations,
        feature_range=np.array([low, high]),
        can_reveal_rows=old.can_reveal_rows or (has_new_nodes and _has_center_on_row(network, X)),
    )


def _aggregate_by_node(
    network: Network,
    X: Matrix,
    Y: Array,
    group_codes: Array | None,
    rng: Generator,
    uniform: bool,
    masked: bool = False,
) -> NodeStatistics:
    """Return the statistics of each node's nearest rows, weighted by its activation unless `uniform`.

    With `group_codes`, each node describes at least `MIN_SUPPORT` groups. `masked` also microaggregates.
    """
    features, nodes = network.find_used_features(), network.nodes
    Z = nodes.select_radial_features(apply_steps(network.steps, X))
    assignments = find_row_centers(nodes, Z) if group_codes is None else None
    sample = Z
    if assignments is not None:  # only the mean activations and distance percentiles then need distances
        sample = Z[sample_rows(len(Y), max(200, MAX_MATRIX_ELEMENTS // len(nodes)), rng)]
    nearest, nearest_nonzero_r2 = [], []
    activation_sums = np.zeros((len(network.layers), len(nodes)))
    for block in iter_slices(sample.shape[0], max(64, 2**17 // len(nodes))):
        r2 = nodes.compute_r2(sample[block])
        nearest.append((r2.argmin(axis=1), r2.min(axis=1)))
        nearest_nonzero_r2.append(r2.min(axis=1, where=r2 > 0, initial=r2.max()))
        for layer, sums in zip(network.layers, activation_sums, strict=True):
            sums += layer.compute_design(sample[block], r2 if layer.nodes is nodes else None).sum(axis=0)
    assigned_r2 = np.zeros(len(Y))
    if assignments is None:
        assignments, assigned_r2 = map(np.concatenate, zip(*nearest, strict=True))
    if group_codes is not None:
        nearest_nodes, assignments = assignments, enforce_node_support(nodes, Z, assignments, group_codes)
        for node in np.unique(assignments[assignments != nearest_nodes]):
            is_member = assignments == node
            assigned_r2[is_member] = nodes.take(np.array([node])).compute_r2(Z[is_member])[:, 0]
    if uniform:
        assigned_r2 = np.zeros_like(assigned_r2)
    membership = _compute_memberships(network.layers[0], assignments, assigned_r2, group_codes)
    values, distances = X[:, features], np.sqrt(np.concatenate(nearest_nonzero_r2))[:, None]
    if masked:
        values = microaggregate(to_dense(values), group_codes)
        distances = microaggregate(distances, group_codes)
        Y = Y if Y.dtype == bool else microaggregate(Y, group_codes)
    value_range = np.array(compute_column_range(values))
    origin = compute_origin(values)
    values = values if origin is None else values - origin
    mean = to_dense(membership @ values)
    return NodeStatistics(
        feature_indices=features,
        mean=mean if origin is None else mean + origin,
        deviation=np.sqrt(np.maximum(to_dense(membership @ (values * values)) - mean**2, 0)),
        target_means=membership @ Y.astype(float),
        row_fractions=np.bincount(assignments, minlength=len(nodes)) / len(Y),
        mean_activations=activation_sums.ravel() / sample.shape[0],
        feature_range=value_range,
        distance_percentiles=np.percentile(distances, np.arange(101)),
    )


def _has_center_on_row(network: Network, X: Matrix) -> bool:
    """Return whether any center equals any of the encoded rows `X`, within `ROW_MATCH_TOLERANCE`.

    The spreads are ignored, since a wide node is close to every row. Rows and centers are first compared by a
    random projection, so that the time is not O(rows × nodes).
    """

    def transform_rows(rows: slice) -> Matrix:
        return network.nodes.select_radial_features(apply_steps(network.steps, X[rows]))

    centers = network.nodes.centers
    low, high = compute_column_range(transform_rows(make_strided_slice(X.shape[0], MAX_SAMPLE_ROWS)))
    slack = ROW_MATCH_TOLERANCE * np.where(high > low, high - low, 1) + 1e-14 * np.abs(centers).max(axis=0)
    direction = np.random.default_rng(0).uniform(0.5, 1, len(slack)) / (slack * len(slack))
    keys = centers @ direction  # the keys of a center and a row within `slack` of it differ by at most 1
    order = np.argsort(keys)
    for block in iter_slices(X.shape[0], max(256, MAX_MATRIX_ELEMENTS // max(X.shape[1], len(slack)))):
        Z = transform_rows(block)
        starts, stops = np.searchsorted(keys[order], Z @ direction + [[-1], [1]])
        for row in np.flatnonzero(starts < stops):
            candidates = centers[order[starts[row] : stops[row]]]
            if (np.abs(candidates - to_dense(Z[[row]])) <= slack).all(axis=1).any():
                return True
    return False


def _compute_memberships(layer: RadialTerm, assignments: Array, r2: Array, groups: Array | None) -> Matrix:
    """Return a sparse matrix of shape (nodes, rows), in which each node's row weights sum to 1.

    A node without rows repeats the weights of the nearest node that has some.
    """
    nodes, basis, row_count = layer.nodes, layer.basis, len(assignments)
    # A basis that grows with distance would favor the least typical rows, so a Gaussian replaces it.
    probe = call_component(basis, basis, np.array([0.0, 1.0, 100.0]))
    is_decaying = probe[0] > probe[1] >= probe[2] >= 0
    activations = call_component(basis, basis, r2) if is_decaying else np.exp(-np.minimum(r2, 300))
    weights = np.maximum(activations, 1e-130)
    if groups is not None:
        weights = cap_group_weights(assignments, groups, weights)
    weights = weights / np.bincount(assignments, weights)[assignments]
    populated, source_nodes = np.unique(assignments), np.arange(len(nodes))
    populated_nodes, empty = nodes.take(populated), np.setdiff1d(source_nodes, populated)
    for block in iter_slices(len(empty), 256):
        nearest = populated_nodes.compute_r2(nodes.centers[empty[block]]).argmin(axis=1)
        source_nodes[empty[block]] = populated[nearest]
    matrix = scipy.sparse.csr_array((weights, (assignments, np.arange(row_count))), (len(nodes), row_count))
    return matrix[source_nodes]
