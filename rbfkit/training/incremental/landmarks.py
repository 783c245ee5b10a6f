"""Extend a posterior to the rows of an update, under the five-row rule."""

from dataclasses import replace

import numpy as np

from rbfkit.components.clusterers.kmeans import KMeans
from rbfkit.data.disclosure import MIN_SUPPORT, microaggregate
from rbfkit.data.features import Features
from rbfkit.network.compact_posterior import CompactPosterior
from rbfkit.network.network import Network
from rbfkit.numerics.arrays import Array, Matrix, to_dense
from rbfkit.numerics.distances import squared_distances
from rbfkit.training.partition import move_to_supported_means
from rbfkit.training.posterior import LANDMARK_COUNT

MAX_COMPACT_LANDMARKS, MAX_NEW_COMPACT_LANDMARKS = 24, 4
MAX_NEW_LANDMARKS = 16


def extend_compact_posterior(posterior: CompactPosterior, X: Matrix, group_codes: Array) -> CompactPosterior:
    """Return `posterior` with a range and landmarks that also cover the preprocessed rows `X`."""
    Z = posterior.to_coordinates(X)
    values = np.vstack([posterior.feature_range, microaggregate(Z, group_codes)])
    centers = _find_supported_centers(Z, MAX_NEW_COMPACT_LANDMARKS, group_codes)
    is_new = posterior.compute_nearest_r2(centers)[:, 0] > posterior.max_ordinary_r2
    landmarks = _thin_points(np.vstack([posterior.landmarks, centers[is_new]]), MAX_COMPACT_LANDMARKS)
    return replace(
        posterior, landmarks=landmarks, feature_range=np.array([values.min(axis=0), values.max(axis=0)])
    )


def extend_residual(network: Network, features: Features, group_codes: Array) -> Network:
    """Return `network` with landmarks among `features`, if its posterior's residual has its own landmarks."""
    posterior = network.posterior
    if not posterior or not (residual := posterior.residual) or posterior.amplitudes is not None:
        return network
    (layer,) = residual.layers
    nodes, spreads = layer.nodes, layer.nodes.spreads[0]
    Z = to_dense(nodes.select_radial_features(network.preprocess(features))) / spreads
    centers, old = _find_supported_centers(Z, MAX_NEW_LANDMARKS, group_codes), nodes.centers / spreads
    spacings = squared_distances(old, old) + np.diag(np.full(len(old), np.inf))
    is_new = squared_distances(centers, old).min(axis=1) > np.median(spacings.min(axis=1))
    if not is_new.any():
        return network
    centers = _thin_points(np.vstack([old, centers[is_new]]), LANDMARK_COUNT) * spreads
    layer = replace(layer, nodes=replace(nodes, centers=centers))
    residual = replace(residual, layers=(layer,), node_indices=np.arange(len(layer)), block_size=len(layer))
    return replace(network, posterior=replace(posterior, residual=residual))


def _find_supported_centers(Z: Array, max_count: int, group_codes: Array) -> Array:
    count = int(np.clip(len(Z) // MIN_SUPPORT, 1, max_count))
    centers = KMeans(iterations=8).fit(Z, Z[:, :0], count, np.random.default_rng(0))["centers"]
    return move_to_supported_means(centers, Z, group_codes)


def _thin_points(points: Array, max_count: int) -> Array:
    """Drop one of the closest pair of `points` until at most `max_count` remain."""
    while len(points) > max_count:
        r2 = squared_distances(points, points)
        np.fill_diagonal(r2, np.inf)
        points = np.delete(points, r2.min(axis=1).argmin(), axis=0)
    return points
