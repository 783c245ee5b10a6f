"""Model outputs where a coalition's columns come from one row, and the others from a background row."""

from itertools import product

import numpy as np
import scipy

from rbfkit.data.features import Features, concatenate_features
from rbfkit.inspection.coalitions import Coalitions
from rbfkit.network.model import Model
from rbfkit.network.network import Network
from rbfkit.network.nodes import Nodes
from rbfkit.numerics.arrays import Array, iter_slices, to_dense
from rbfkit.numerics.steps import trace_source_indices
from rbfkit.registry.checked_calls import call_component

CACHE_BLOCK_ELEMENTS = 2**17  # float64 elements that fit in the CPU cache


def compute_coalition_outputs(
    model: Model, rows: Features, background: Features, coalitions: Coalitions, weights: Array
) -> Array:
    """Return the raw outputs contracted with `weights`, with shape (rows, background rows, coalitions).

    `weights` has shape (rows, outputs).
    """
    total = np.zeros((len(rows), *coalitions.shape))
    for ensemble_weight, network in zip(model.ensemble_weights, model.networks, strict=True):
        if not (network.weights @ weights.T).any():  # a constant, as for the network of another target
            total += ensemble_weight * (weights @ network.bias)[:, None, None]
            continue
        is_separable = map_features_to_columns(network) is not None
        evaluate = evaluate_by_distances if is_separable else evaluate_by_prediction
        total += ensemble_weight * evaluate(network, rows, background, coalitions, weights)
    return total


def map_features_to_columns(network: Network) -> Array | None:
    """Return the source column of each preprocessed feature, or None if a feature depends on several."""
    encoder = network.encoder
    if (features := trace_source_indices(network.steps, encoder.feature_count)) is None:
        return None
    if np.ptp(encoder.get_all_source_columns()[features], axis=1).any():
        return None
    added = np.empty(0, np.int64) if network.added_categories is None else network.added_categories[:, 0]
    return np.concatenate([encoder.source_columns[features], added])


def evaluate_by_prediction(
    network: Network, rows: Features, background: Features, coalitions: Coalitions, weights: Array
) -> Array:
    """Return one network's coalition outputs by building and predicting every hybrid row."""
    values = np.empty((len(rows), *coalitions.shape))
    max_rows = 8 * CACHE_BLOCK_ELEMENTS // len(network.encoder.source_columns) + 1
    joined = concatenate_features([rows, background])  # so that both have the same text dictionaries
    row_values, bases = np.split(joined.values, [len(rows)])
    for (index, base), part in product(enumerate(bases), iter_slices(coalitions.shape[1], max_rows)):
        members = coalitions.get_member_masks(index, part)
        masks = np.zeros((len(members), len(base)), bool)
        masks[:, coalitions.players] = members
        for block in iter_slices(len(rows), max_rows // len(masks)):
            hybrid = np.where(masks, row_values[block, None], base)
            outputs = network.compute_outputs(joined.with_values(hybrid.reshape(-1, len(base))))
            outputs = outputs.reshape(*hybrid.shape[:2], -1)
            values[block, index, part] = (outputs @ weights[block, :, None])[..., 0]
    return values


def evaluate_by_distances(
    network: Network, rows: Features, background: Features, coalitions: Coalitions, weights: Array
) -> Array:
    """Return the result of `evaluate_by_prediction` faster, if each feature depends on one column.

    Distances and the linear term are then sums over the columns, so no hybrid row has to be built.
    """
    X, B = to_dense(network.preprocess(rows)), to_dense(network.preprocess(background))
    columns = map_features_to_columns(network)
    assert columns is not None
    indices = np.searchsorted(coalitions.players, columns), np.arange(len(columns))
    shape = len(coalitions.players), len(columns)
    incidence = scipy.sparse.csr_array((np.ones(len(columns)), indices), shape)  # (players, features)
    values = np.zeros((len(X), *coalitions.shape))
    values += (weights @ network.bias)[:, None, None]
    layer_ends = len(network.nodes) * np.arange(1, len(network.layers) + 1)
    term_weights = np.split(weights @ network.weights.T, layer_ends, axis=1)
    radial = incidence[:, : network.nodes.centers.shape[1]]
    for layer, node_weights in zip(network.layers, term_weights, strict=False):
        for part in iter_slices(len(layer), max(16, CACHE_BLOCK_ELEMENTS // values[0].size)):
            nodes = layer.nodes.take(np.arange(len(layer))[part])
            base_terms = np.array([radial @ _compute_distance_terms(nodes, base) for base in B])
            base_sums = coalitions.sum_nonmembers(base_terms)
            for index, x in enumerate(X):
                sums = base_sums + coalitions.sum_members((radial @ _compute_distance_terms(nodes, x))[None])
                r2 = sums if nodes.distance == "euclidean" else sums * sums
                values[index] += call_component(layer.basis, layer.basis, r2) @ node_weights[index, part]
    for term in network.terms[len(network.layers) :]:
        linear = incidence[:, -len(term) :]
        base_terms = np.array([linear @ (base * term_weights[-1]).T for base in term.compute_design(B)])
        row_terms = linear @ (term.compute_design(X) * term_weights[-1]).T  # (players, rows)
        sums = coalitions.sum_members(row_terms - base_terms) + base_terms.sum(axis=1, keepdims=True)
        values += sums.transpose(2, 0, 1)
    return values


def _compute_distance_terms(nodes: Nodes, x: Array) -> Array:
    """Return the terms of the squared Euclidean or the Manhattan distance, with shape (features, nodes)."""
    offsets = np.abs((x[: nodes.centers.shape[1]] - nodes.centers) / nodes.spreads).clip(0, 1e100).T
    return np.asarray(offsets * offsets if nodes.distance == "euclidean" else offsets)
