"""Per-row diagnostics of a prediction: the contributions of the nodes, and the novelty of the row."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rbfkit.data.features import Features
from rbfkit.errors import RbfkitError
from rbfkit.inspection.explained_outputs import select_explained_outputs
from rbfkit.network.distribution import RowDistributions
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, iter_slices, to_dense
from rbfkit.numerics.steps import apply_steps
from rbfkit.numerics.threads import limit_blas_threads

BLOCK_ELEMENTS = 2**19
NOVELTY_PERCENTILE = 99  # this percentile of the training rows' nearest-center distances has novelty 1
NEIGHBOR_PERCENTILE = 90  # a node within this percentile of the same distances is a row's neighbor


def compute_novelty(model: Model, features: Features, distributions: RowDistributions | None = None) -> Array:
    """Return (rows,): how unlike the training rows each row is. It is below 1 for 99% of ordinary rows.

    For a model with a posterior, it is proportional to the posterior standard deviation. Pass
    `distributions` if those of `features` are already computed.
    """
    novelties = [
        _compute_part_novelty(part, features, distributions and distributions.take_outputs(indices))
        for part, indices in zip(model.parts, model.part_output_indices, strict=True)
    ]
    return np.asarray(np.max(novelties, axis=0))


def _compute_part_novelty(model: Model, features: Features, distributions: RowDistributions | None) -> Array:
    if not model.distribution or model.distribution.reference_stds is None:
        return _compute_center_distances(model, features)
    stds = (distributions or model.predict_distribution(features)).posterior_stds
    return np.asarray((stds / model.distribution.reference_stds).max(axis=1))


def _compute_center_distances(model: Model, features: Features) -> Array:
    """Return each row's distance to the nearest center, relative to NOVELTY_PERCENTILE of the training rows.

    Quantile scaling and projections can map an extreme value close to a center. The novelty is therefore at
    least the distance of any feature from its training range, relative to the length of that range.
    """
    novelty = np.zeros(len(features))
    with limit_blas_threads():
        for rows in _iter_row_slices(model, features):
            for ensemble_weight, network in zip(model.ensemble_weights, model.networks, strict=True):
                X, statistics = network.encoder(features.take(rows)), network.node_statistics
                nearest = np.sqrt(network.nodes.compute_r2(apply_steps(network.steps, X)).min(axis=1))
                used, (low, high) = to_dense(X[:, statistics.feature_indices]), statistics.feature_range
                length = np.where(high - low > 1e-100, high - low, np.inf)
                outside = (np.maximum(low - used, used - high) / length).max(axis=1)
                scale = statistics.distance_percentiles[NOVELTY_PERCENTILE] or 1
                novelty[rows] += ensemble_weight * np.maximum(nearest / scale, outside)
    return novelty


def find_nearest_nodes(model: Model, row: Features, count: int, output_index: int) -> Array:
    """Return the indices of at most `count` nodes within NEIGHBOR_PERCENTILE of `row`, nearest first.

    The nodes of a submodel that does not predict the output `output_index` are omitted.
    """
    per_network = []
    with limit_blas_threads():
        for network in model.networks:
            radius = network.node_statistics.distance_percentiles[NEIGHBOR_PERCENTILE] or 1e-9
            per_network.append(np.sqrt(network.nodes.compute_r2(network.preprocess(row))[0]) / radius)
    means = np.concatenate(
        [network.node_statistics.target_means[:, output_index] for network in model.networks]
    )
    distances = np.where(np.isnan(means), np.inf, np.concatenate(per_network))
    nearest = np.argsort(distances, kind="stable")[:count]
    return nearest[distances[nearest] <= 1]


def rank_node_contributions(model: Model, features: Features, count: int) -> pd.DataFrame:
    """Return the `count` nodes that contribute most to each predicted output of each row.

    A contribution, in the column `push`, is (activation − mean activation) × weight. Among classes, the
    weight is the predicted class's minus the runner-up's. The sum over all nodes is the row's margin minus
    the training rows' mean margin, except for the contribution of any linear term.
    """
    if count < 1:
        raise RbfkitError(f"nodes must be at least 1; got {count}.")
    names, tables = np.array(model.task.output_names), []
    for rows in _iter_row_slices(model, features):
        outputs = model.compute_outputs(features.take(rows))
        row, predicted, runner_up = select_explained_outputs(model, outputs)
        per_network, activations, mean_activations = [], [], []
        for ensemble_weight, network in zip(model.ensemble_weights, model.networks, strict=True):
            with limit_blas_threads():
                X = network.preprocess(features.take(rows))
                H = np.array([layer.compute_design(X)[row] for layer in network.layers])
            weights = ensemble_weight * network.node_weights.mT  # (layers, outputs, nodes)
            contrasts = weights[:, predicted] - (0 if runner_up is None else weights[:, runner_up])
            means = network.node_statistics.mean_activations.reshape(len(H), 1, -1)
            per_network.append(((H - means) * contrasts).sum(axis=0))
            activations.append(H[0])
            mean_activations.append(means[0, 0])
        contributions = np.hstack(per_network)
        ranking_keys = np.abs(contributions) if model.task.kind == "regression" else contributions
        nodes = np.argsort(-ranking_keys, axis=1, kind="stable")[:, :count]
        labels = {"row": rows.start + row, "class": names[predicted]}
        if runner_up is not None:
            labels["against"] = names[runner_up]
        columns = {name: np.repeat(column, nodes.shape[1]) for name, column in labels.items()} | {
            "node": nodes.ravel(),
            "push": np.take_along_axis(contributions, nodes, 1).ravel(),
            "output": np.take_along_axis(np.hstack(activations), nodes, 1).ravel(),
            "usual_output": np.concatenate(mean_activations)[nodes].ravel(),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _iter_row_slices(model: Model, features: Features) -> Iterator[slice]:
    max_width = max(model.node_count, *(len(network.encoder.source_columns) for network in model.networks))
    return iter_slices(len(features), max(16, BLOCK_ELEMENTS // max_width))
