"""Add nodes for new rows that belong to none of SCC's clusters.

The activations of a new node on the earlier rows are unknown, and are not negligible if it is wide. They are
approximated on synthetic rows from the old clusters, as a linear combination of the old design columns plus a
residual. The sufficient statistics determine the combination's contribution, and the residual is assumed to
be uncorrelated with the earlier targets.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lstsq, qr

from rbfkit.components.clusterers.scc import cluster_unassigned_rows
from rbfkit.components.contracts import Arrays
from rbfkit.components.labels import rarest_label
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.design import DesignMatrix
from rbfkit.network.network import Network
from rbfkit.network.nodes import Nodes
from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.network.terms import RadialTerm
from rbfkit.numerics.arrays import Array, iter_slices, to_dense
from rbfkit.training.center_placement import compute_cluster_spreads
from rbfkit.training.incremental.synthetic_rows import append_zero_indicators
from rbfkit.training.sufficient_statistics import MAX_UPDATABLE_NODES

SYNTHETIC_ROWS_PER_COLUMN = 8
BLOCK_ROWS = 4096


def insert_nodes(network: Network, batch: Dataset) -> Network:
    """Return `network` with a node of zero weight for each new cluster in `batch`. Only SCC adds any."""
    statistics = network.sufficient_statistics
    if not statistics or not statistics.cluster_state:
        return network
    old, clusters = network.nodes, dict(statistics.cluster_state)
    X = to_dense(old.select_radial_features(network.preprocess(batch.features)))
    is_classification = batch.Y.dtype == bool
    labels = rarest_label(batch.Y) if is_classification else np.zeros(len(X), np.int64)
    clusters |= {"centers": old.centers} | ({} if is_classification else {"classes": np.zeros(len(old))})
    for rows in iter_slices(len(X), BLOCK_ROWS):
        if len(clusters["centers"]) >= MAX_UPDATABLE_NODES:
            break
        r2 = Nodes(clusters["centers"], clusters["deviations"], "euclidean").compute_r2(X[rows])
        if additions := cluster_unassigned_rows(X[rows], labels[rows], r2, clusters):
            additions = {**additions, "scatter": compute_cluster_spreads(X[rows], additions["centers"])}
            for name, array in clusters.items():
                clusters[name] = np.concatenate([array, additions[name]])[:MAX_UPDATABLE_NODES]
    centers = clusters.pop("centers")
    if len(centers) == len(old):
        return network
    spreads = np.full((len(centers) - len(old), old.spreads.shape[1]), np.median(old.spreads))
    if network.cluster_width is not None:
        spreads = clusters["deviations"][len(old) :] * network.cluster_width
    layer = replace(network.layers[0], nodes=Nodes(centers, np.vstack([old.spreads, spreads]), old.distance))
    added = replace(layer, nodes=Nodes(centers[len(old) :], spreads, old.distance))
    statistics = replace(_insert_design_columns(statistics, network, added), cluster_state=clusters)
    weights = np.insert(network.weights, [len(old)] * len(added), 0, axis=0)
    terms = (layer, *network.terms[1:])
    return replace(network, terms=terms, weights=weights, sufficient_statistics=statistics)


def _insert_design_columns(
    statistics: SufficientStatistics, network: Network, added: RadialTerm
) -> SufficientStatistics:
    """Return `statistics` with a design column for each node of `added`, after the existing nodes."""
    R, P = statistics.cholesky_factor, statistics.projected_targets
    size = len(P) + len(added)
    X = _sample_cluster_rows(network, statistics.cluster_state, SYNTHETIC_ROWS_PER_COLUMN * size)
    H_old = np.column_stack([np.ones(len(X)), DesignMatrix(X, network.terms).compute_block()])
    H_new = added.compute_design(X)
    coefficients = lstsq(H_old, H_new, cond=1e-7, check_finite=False)[0]
    residual = (H_new - H_old @ coefficients) * np.sqrt(statistics.weight_sum / len(X))
    columns = np.vstack([R @ coefficients, residual, np.sqrt(statistics.ridge or 0) * np.eye(len(added))])
    others = np.pad(np.hstack([R, P]), ((0, len(columns) - len(R)), (0, 0)))
    left, right = np.hsplit(others, [1 + len(network.nodes)])
    system = qr(np.hstack([left, columns, right]), mode="r", check_finite=False)[0]
    return statistics.with_system(*np.hsplit(system[:size], [size]))


def _sample_cluster_rows(network: Network, clusters: Arrays, row_count: int) -> Array:
    """Return `row_count` preprocessed rows from a Gaussian mixture with one component per node."""
    rng = np.random.default_rng(0)
    node_indices = rng.choice(len(network.nodes), row_count, p=network.node_statistics.row_fractions)
    scatter = clusters["scatter"][node_indices]
    X = network.nodes.centers[node_indices] + rng.normal(size=scatter.shape) * scatter
    return append_zero_indicators(network, X)
