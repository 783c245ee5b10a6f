"""The sufficient statistics of a small model, rebuilt from synthetic rows for each update.

A Gram matrix of real rows reveals every row that some combination of features isolates, so a small model
stores none. The synthetic rows are drawn from its node statistics, and so add nothing to what the file shows.
"""

from dataclasses import replace

import numpy as np

from rbfkit.network.design import DesignMatrix
from rbfkit.network.model import Model
from rbfkit.network.network import Network, NodeStatistics
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.steps import apply_steps
from rbfkit.training.solvers.gradient_descent import compute_refined_statistics

MIN_SYNTHETIC_ROWS, ROWS_PER_WEIGHT = 1000, 4
MAX_BLOCK_ELEMENTS = 2**22  # of a block of encoded rows


def restore_gram_factor(model: Model) -> Model:
    """Return the small `model` with sufficient statistics whose optimum is its current weights."""
    (network,) = model.networks
    stored = network.sufficient_statistics
    assert stored
    if stored.packed_factor.size:  # already restored, with the priors of any added categories
        return model
    row_count = max(MIN_SYNTHETIC_ROWS, ROWS_PER_WEIGHT * len(network.weights))
    design = DesignMatrix(_sample_features(network, row_count), network.terms)
    row_weights = np.full(row_count, stored.weight_sum / row_count)
    beta, mean_weight = model.output_layer.inverse_temperature, stored.weight_sum / stored.row_count
    statistics = compute_refined_statistics(
        model.task, design, network.weights, network.bias, row_weights, beta, prior_weight=mean_weight
    )
    statistics = replace(statistics, row_count=stored.row_count, weight_sum=stored.weight_sum)
    return replace(model, networks=(replace(network, sufficient_statistics=statistics),))


def discard_gram_factor(model: Model) -> Model:
    """Return the small `model` with only the row count and weight sum in its sufficient statistics."""
    (network,) = model.networks
    assert network.sufficient_statistics
    statistics = network.sufficient_statistics.with_system(np.empty((0, 0)), np.empty(0))
    return replace(model, networks=(replace(network, sufficient_statistics=statistics),))


def _sample_features(network: Network, row_count: int) -> Array:
    """Return preprocessed rows, in which the indicators of categories added by updates are 0."""
    statistics, encoded_count = network.node_statistics, len(network.encoder.source_columns)
    sampled, parts = _sample_encoded(statistics, row_count), []
    for block in np.array_split(sampled, 1 + row_count * encoded_count // MAX_BLOCK_ELEMENTS):
        encoded = np.zeros((len(block), encoded_count))
        encoded[:, statistics.feature_indices] = block
        parts.append(apply_steps(network.steps, encoded))
    return append_zero_indicators(network, np.vstack(parts))


def append_zero_indicators(network: Network, X: Array) -> Array:
    """Return `X` with a column of zeros for each category that updates have added to `network`."""
    added_count = 0 if network.added_categories is None else len(network.added_categories)
    return np.pad(X, ((0, 0), (0, added_count)))


def _sample_encoded(statistics: NodeStatistics, row_count: int) -> Array:
    """Draw each feature from the beta distribution on its range that has its node's mean and variance.

    That family covers skewed numbers, and tends to a Bernoulli distribution for an indicator.
    """
    quantiles = (np.arange(row_count) + 0.5) / row_count
    fractions = statistics.row_fractions
    node_indices = np.searchsorted(np.cumsum(fractions), quantiles * fractions.sum())
    low, high = statistics.feature_range
    width = np.where(high > low, high - low, 1)
    mean = ((statistics.mean - low) / width).clip(1e-6, 1 - 1e-6)
    variance = np.maximum((statistics.deviation / width) ** 2, 1e-12)
    concentration = np.maximum(mean * (1 - mean) / variance - 1, 1e-2)
    alpha, beta = (mean * concentration)[node_indices], ((1 - mean) * concentration)[node_indices]
    return np.asarray(low + (high - low) * np.random.default_rng(0).beta(alpha, beta))
