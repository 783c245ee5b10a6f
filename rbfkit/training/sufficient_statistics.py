"""The sufficient statistics that let a fitted network be updated with new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from rbfkit.network.design import DesignMatrix
from rbfkit.network.network import Network
from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.numerics.arrays import Array, make_strided_slice
from rbfkit.numerics.cholesky import compute_cholesky
from rbfkit.numerics.normal_equations import Moments, compute_moments
from rbfkit.tasks.base import Task

MAX_UPDATABLE_NODES, MAX_DESIGN_COLUMNS = 1000, 2000  # of a network that stores statistics
MAX_GRAM_ELEMENTS = 2**21  # summed over the networks of an ensemble
MAX_SAMPLE_ROWS = 50_000  # of a pass that is made only for the statistics


@dataclass(frozen=True)
class TiedDesign:
    """A design matrix in which layers that share their weights are summed, scaled by their `amplitudes`."""

    design: DesignMatrix
    amplitudes: Array | None

    @property
    def threads(self) -> int:
        return self.design.threads

    @property
    def shape(self) -> tuple[int, int]:
        row_count, column_count = self.design.shape
        if self.amplitudes is not None:
            column_count -= len(self.design.first_layer) * (len(self.amplitudes) - 1)
        return row_count, column_count

    def compute_block(self, rows: slice) -> Array:
        H, node_count = self.design.compute_block(rows), len(self.design.first_layer)
        if self.amplitudes is None:
            return H
        radial, linear = np.split(H, [node_count * len(self.amplitudes)], axis=1)
        return np.hstack([self.amplitudes @ radial.reshape(len(H), -1, node_count), linear])

    def expand_weights(self, weights: Array) -> Array:
        """Convert weights on the tied columns to weights on the columns of `design`."""
        if self.amplitudes is None:
            return weights
        shared, linear = np.split(weights, [len(self.design.first_layer)])
        return np.vstack([*(amplitude * shared for amplitude in self.amplitudes), linear])


def can_store_statistics(networks: Sequence[Network], has_tied_layers: Sequence[bool]) -> bool:
    """Return whether the networks' statistics, whose size is quadratic in their columns, are small enough."""
    extra_layer_columns = np.array([(len(network.layers) - 1) * len(network.nodes) for network in networks])
    columns = np.array([len(network.weights) for network in networks]) - extra_layer_columns * has_tied_layers
    node_count = max(len(network.nodes) for network in networks)
    if node_count > MAX_UPDATABLE_NODES or columns.max() > MAX_DESIGN_COLUMNS:
        return False
    return len(networks) == 1 or bool(columns @ columns <= MAX_GRAM_ELEMENTS)


def build_sufficient_statistics(
    R: Array, P: Array, row_weights: Array, **fields: Any
) -> SufficientStatistics:
    """Return the statistics of the triangular system R [bias; weights] = P."""
    empty = SufficientStatistics(row_count=len(row_weights), weight_sum=float(row_weights.sum()), **fields)
    return empty.with_system(R, P)


def factorize_penalized_system(moments: Moments, weight_sum: float, penalty: Array) -> tuple[Array, Array]:
    """Return R and P for the normal equations of `moments`, with `penalty` on all weights but the bias."""
    gram = moments.gram + penalty
    L = np.tril(compute_cholesky(gram, 1e-30 + 1e-18 * np.trace(gram)))
    R = np.block([[np.sqrt(weight_sum) * np.r_[1, moments.hidden_mean]], [np.zeros((len(L), 1)), L.T]])
    projected = solve_triangular(L, moments.cross, lower=True, check_finite=False)
    return R, np.vstack([np.sqrt(weight_sum) * moments.target_mean, projected])


def compute_statistics_at_optimum(
    weights: Array,
    bias: Array,
    tied: TiedDesign,
    row_weights: Array,
    penalty: Array,
    loss: tuple[Task, float] | None = None,
) -> SufficientStatistics:
    """Return the Laplace approximation around `weights` and `bias`, which minimize a penalized loss.

    `loss` is a task and an inverse temperature, or None for least squares. Only its curvature is needed.
    """
    rows = make_strided_slice(len(row_weights), MAX_SAMPLE_ROWS)
    sample = replace(tied, design=DesignMatrix(tied.design.X[rows], tied.design.terms, tied.threads))
    curvatures = row_weights[rows] * (row_weights.sum() / row_weights[rows].sum())
    beta = None
    if loss:
        task, beta = loss
        logits = beta * (sample.design.matmul(tied.expand_weights(weights)) + bias)
        curvatures = curvatures * beta**2 * task.compute_curvature(logits.T)
    moments = compute_moments(sample, np.zeros((len(curvatures), 1)), curvatures)
    R = factorize_penalized_system(moments, curvatures.sum(), penalty)[0]
    P = R @ np.vstack([bias, weights])
    return build_sufficient_statistics(
        R, P, row_weights, amplitudes=tied.amplitudes, inverse_temperature=beta
    )
