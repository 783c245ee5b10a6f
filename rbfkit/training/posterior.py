"""Build a fitted network's posterior from its solver's prior and its training rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from rbfkit.components.bases import Matern52
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.design import DesignMatrix
from rbfkit.network.network import Network
from rbfkit.network.nodes import Nodes
from rbfkit.network.posterior import Posterior, ProcessPosterior, WeightPosterior
from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.network.terms import LinearTerm, RadialTerm
from rbfkit.numerics.arrays import Array, Matrix, make_strided_slice
from rbfkit.numerics.distances import order_by_pca_tree
from rbfkit.numerics.normal_equations import compute_moments
from rbfkit.numerics.steps import apply_steps
from rbfkit.training.center_placement import can_rows_be_centers, find_row_centers
from rbfkit.training.solvers.base import Prior
from rbfkit.training.sufficient_statistics import TiedDesign, factorize_penalized_system

MAX_EXACT_NODES = 3000  # of one process, or summed over the stored factors of a model
LANDMARK_COUNT = 256  # the rank beyond that
SMOOTH_LANDMARK_COUNT, LANDMARK_LEAF_COUNT = 48, 8
LOCAL_BLOCK_NODES = 128
MAX_GRAM_ROWS, MAX_RESIDUAL_ROWS = 20_000, 1000
MIN_NOISE_FRACTION = 1e-14  # of a target's variance
MIN_RELATIVE_RIDGE = 1e-8  # bounds the variance of weights that unpenalized least squares leaves undetermined


@dataclass(frozen=True)
class PosteriorInput:
    network: Network
    prior: Prior
    train: Dataset
    encoded_train: Matrix
    targets: Array  # (rows, outputs), in the units of the raw outputs

    @property
    def row_weights(self) -> Array:
        return self.train.row_weights if self.prior.row_weights is None else self.prior.row_weights

    def preprocess(self, rows: slice) -> Matrix:
        return apply_steps(self.network.steps, self.encoded_train[rows])


def fit_posterior(data: PosteriorInput, network_count: int, thread_count: int) -> Posterior:
    """Return the posterior of one of a model's `network_count` networks."""
    network, prior = data.network, data.prior
    noise_variances, radial_variance = _estimate_variances(data)
    amplitudes = prior.amplitudes
    if prior.is_norm and amplitudes is None and len(network.layers) == 1:
        amplitudes = np.ones(1)
    posterior = Posterior(noise_variances, amplitudes)
    node_count = len(network.nodes)
    if amplitudes is not None:
        posterior = replace(posterior, process=_condition_on_rows(data, amplitudes))
    if posterior.process and node_count <= MAX_EXACT_NODES:
        return posterior
    statistics = network.sufficient_statistics
    radial_count = node_count * (len(network.layers) if amplitudes is None else 1)
    is_exact = statistics or radial_count <= MAX_EXACT_NODES / network_count
    nodes = np.arange(node_count) if is_exact else _select_landmarks(network.nodes, LANDMARK_COUNT)
    if statistics and statistics.ridge != 0:
        weights = WeightPosterior(statistics.packed_factor, np.arange(len(statistics.projected_targets) - 1))
    else:
        weights = _fit_weight_posterior(data, amplitudes, nodes, thread_count)
    if amplitudes is None:
        residual = _build_smooth_residual(network.nodes, radial_variance)
    else:
        residual = _build_residual(network, amplitudes, prior.ridge, nodes)
    return replace(posterior, weights=weights, residual=residual)


def update_posterior(network: Network) -> Posterior | None:
    """Return the posterior of a network whose sufficient statistics have taken in new rows."""
    posterior, statistics = network.posterior, network.sufficient_statistics
    if not posterior or not statistics:
        return None
    residual, packed_factor = posterior.process or posterior.residual, statistics.packed_factor
    assert residual
    size = len(statistics.projected_targets)
    if statistics.ridge == 0:
        packed_factor = regularize_factor(statistics)[np.triu_indices(size)]
    weights = WeightPosterior(packed_factor, np.arange(size - 1))
    if posterior.amplitudes is not None:
        residual = _build_residual(
            network, posterior.amplitudes, residual.noise_variance, np.arange(len(network.nodes))
        )
    return replace(posterior, process=None, weights=weights, residual=residual)


def regularize_factor(statistics: SufficientStatistics) -> Array:
    """Return the factor of `statistics`, with a small ridge if it has none and so may be singular."""
    R = statistics.cholesky_factor
    if statistics.ridge != 0:
        return R
    ridge = MIN_RELATIVE_RIDGE * np.square(R[1:, 1:]).sum(axis=0).mean()
    return np.linalg.qr(np.vstack([R, np.sqrt(ridge) * np.eye(len(R))[1:]]), mode="r")


def _build_residual(network: Network, amplitudes: Array, ridge: float, nodes: Array) -> ProcessPosterior:
    """Return the process of the network's layers, conditioned on its exact values at `nodes`."""
    return ProcessPosterior(tuple(network.layers), amplitudes, None, ridge, nodes, None, len(nodes))


def _estimate_variances(data: PosteriorInput) -> tuple[Array, float]:
    """Return each output's noise variance, and the variance of the layers' output as a multiple of it.

    Unless the solver has learned it, the noise variance is the penalized sum of squares per row, which
    maximizes the marginal likelihood.
    """
    network, prior, rows = data.network, data.prior, make_strided_slice(len(data.train), MAX_RESIDUAL_ROWS)
    if prior.noise_variances is not None:
        return prior.noise_variances, 0.0
    design = DesignMatrix(data.preprocess(rows), network.terms, is_training=True)
    is_radial = np.arange(len(network.weights))[:, None] < sum(map(len, network.layers))
    radial_weights, linear_weights = network.weights * is_radial, network.weights * ~is_radial
    radial, linear = np.hsplit(design.matmul(np.hstack([radial_weights, linear_weights])), 2)
    squares = data.row_weights[rows, None] * np.square(data.targets[rows] - radial - linear - network.bias)
    layers = zip(network.layers, network.node_weights, strict=True)
    norms = sum(
        (w * (layer.matmul(layer.nodes.centers, w) if prior.is_norm else w)).sum(0) for layer, w in layers
    )
    penalties = prior.ridge * norms + prior.linear_ridge * np.square(linear_weights).sum(axis=0)
    target_variances = data.row_weights.mean() * data.targets.var(axis=0)
    noise_variances = squares.mean(axis=0) + penalties / len(data.train)
    noise_variances = np.maximum(noise_variances, MIN_NOISE_FRACTION * target_variances + 1e-300)
    radial_variances = np.minimum(radial.var(axis=0), data.targets.var(axis=0))
    return noise_variances, float(np.mean(radial_variances / noise_variances))


def _condition_on_rows(data: PosteriorInput, amplitudes: Array) -> ProcessPosterior | None:
    """Return the process that is conditioned on the training rows, or None unless each is a center."""
    network, prior, nodes = data.network, data.prior, data.network.nodes
    if not can_rows_be_centers(len(data.train), len(nodes)):
        return None
    if (row_centers := find_row_centers(nodes, data.preprocess(slice(None)))) is None:
        return None
    node_weights = np.bincount(row_centers, data.row_weights, len(nodes))
    indices, block_size = np.flatnonzero(node_weights), len(nodes)
    if len(nodes) > MAX_EXACT_NODES:
        scaled = [layer.nodes.centers[indices] / layer.nodes.spreads.mean(axis=0) for layer in network.layers]
        local_layer = np.argmax(amplitudes * [Z.var(axis=0).sum() for Z in scaled])
        block_size = LOCAL_BLOCK_NODES
        indices = indices[order_by_pca_tree(scaled[local_layer], block_size)]
    groups = None
    if prior.group_variance and data.train.groups is not None:
        groups = np.zeros(len(nodes), np.int64)
        groups[row_centers] = data.train.groups
    linear = network.terms[-1] if isinstance(network.terms[-1], LinearTerm) else None
    observations = indices, node_weights[indices], block_size
    process = ProcessPosterior(tuple(network.layers), amplitudes, linear, prior.ridge, *observations)
    process = replace(process, bias_precision=prior.bias_precision, group_variance=prior.group_variance)
    return process if groups is None else replace(process, groups=groups[indices])


def _select_landmarks(nodes: Nodes, count: int) -> Array:
    """Return the indices of at most `count` nodes, evenly spaced along a PCA tree of the centers."""
    if len(nodes) <= count:
        return np.arange(len(nodes))
    order = order_by_pca_tree(nodes.centers / nodes.spreads.mean(axis=0), len(nodes) // LANDMARK_LEAF_COUNT)
    return np.sort(order.take(np.linspace(0, len(order) - 1, count).round().astype(int)))


def _fit_weight_posterior(
    data: PosteriorInput, amplitudes: Array | None, nodes: Array, thread_count: int
) -> WeightPosterior:
    """Return the posterior of the weights of the linear term and of `nodes`, from a sample of the rows."""
    network, prior, rows = data.network, data.prior, make_strided_slice(len(data.train), MAX_GRAM_ROWS)
    layers = [replace(layer, nodes=layer.nodes.take(nodes)) for layer in network.layers]
    terms = (*layers, *network.terms[len(layers) :])
    design = TiedDesign(
        DesignMatrix(data.preprocess(rows), terms, thread_count, is_training=True), amplitudes
    )
    weight_sum = data.row_weights.sum()
    weights = data.row_weights[rows] * (weight_sum / data.row_weights[rows].sum())
    moments = compute_moments(design, np.zeros((len(weights), 1)), weights)
    norms = [layer.compute_norm_matrix() if prior.is_norm else np.eye(len(layer)) for layer in layers]
    if amplitudes is not None:
        norms = [np.tensordot(amplitudes, norms, 1)]
    linear_count = design.shape[1] - len(norms) * len(nodes)
    penalty = block_diag(*(prior.ridge * norm for norm in norms), prior.linear_ridge * np.eye(linear_count))
    if not prior.ridge:
        penalty += MIN_RELATIVE_RIDGE * moments.gram.diagonal().mean() * np.eye(len(penalty))
    R = factorize_penalized_system(moments, weight_sum, penalty)[0]
    radial_columns = (len(network.nodes) * np.arange(len(norms))[:, None] + nodes).ravel()
    columns = np.r_[radial_columns, len(norms) * len(network.nodes) + np.arange(linear_count)]
    return WeightPosterior(R[np.triu_indices(len(R))], columns)


def _build_smooth_residual(nodes: Nodes, amplitude: float) -> ProcessPosterior:
    """Return what the centers leave undetermined of a Matérn process, whose length scale is their spacing.

    A prior on the weights alone implies no variance where the nodes are silent.
    """
    landmarks = nodes.take(_select_landmarks(nodes, SMOOTH_LANDMARK_COUNT))
    metric = np.exp(np.log(landmarks.spreads).mean(axis=0))
    scaled_variances = (landmarks.centers / metric).var(axis=0)
    spreads = np.tile(metric * (np.sqrt(2 * scaled_variances.sum()) or 1), (len(landmarks), 1))
    layer = RadialTerm(Nodes(landmarks.centers, spreads[:1], "euclidean"), Matern52())
    indices = np.arange(len(layer))
    return ProcessPosterior((layer,), np.ones(1), None, 1 / max(amplitude, 1e-12), indices, None, len(layer))
