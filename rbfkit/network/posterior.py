"""The posterior variance of a network's function at new rows.

"Rasmussen and Williams (2006)" is Gaussian Processes for Machine Learning. Variances are multiples of the
noise variance of a row with weight 1, so that all outputs share them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from rbfkit.components.contracts import Traced
from rbfkit.network.terms import LinearTerm, RadialTerm
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.triangular import TriangularSolver

RELATIVE_JITTERS = 10.0 ** np.arange(-14, 1)


def sum_squares(Z: Traced) -> Traced:
    """Return (rows, 1): the squared norm of each row."""
    return (Z * Z).sum(axis=1, keepdims=True)


def take_columns(H: Traced, columns: Array) -> Traced:
    """Return `H[:, columns]`, without a copy if they are all of its columns."""
    return H if np.array_equal(columns, np.arange(H.shape[1])) else H[:, columns]


def sum_layers(designs: list[Traced], amplitudes: Array) -> Traced:
    return reduce(np.add, (H * amplitude for H, amplitude in zip(designs, amplitudes, strict=True)))


@dataclass(frozen=True)
class WeightPosterior:
    """The variance of hᵀw, where the weights' precision is RᵀR (Rasmussen and Williams, 2006, equation 2.9).

    h is a 1 for the bias, followed by the `columns` of the design matrix.
    """

    packed_factor: Array  # R's upper triangle, row by row
    columns: Array

    @cached_property
    def _system(self) -> tuple[float, Array, TriangularSolver]:
        """R's first row is the root of the weight sum, times 1 and the columns' means."""
        R = np.zeros((1 + len(self.columns),) * 2)
        R[np.triu_indices(len(R))] = self.packed_factor
        return R[0, 0] ** -2, R[0, 1:] / R[0, 0], TriangularSolver(R[1:, 1:].T)

    def has_single_row_feature(self, linear: LinearTerm, row_count: int) -> bool:
        """Return whether about one row alone varies in a feature of `linear`, as for its own category."""
        means = self.packed_factor[1 : 1 + len(self.columns)][-len(linear) :] / self.packed_factor[0]
        low, high = linear.feature_range * linear.scales
        return bool(
            (row_count * np.minimum(means - low, high - means) < 1.5 * (high - low))[high > low].any()
        )

    def compute_variances(self, H: Traced) -> Traced:
        """Return (rows, 1), given the rows' design matrix."""
        bias_variance, means, solver = self._system
        return sum_squares(solver.solve(take_columns(H, self.columns) - means)) + bias_variance


@dataclass(frozen=True)
class ProcessPosterior:
    """The variance of a Gaussian process that is observed at nodes (Rasmussen and Williams, 2006, eq. 2.26).

    The nodes are conditioned on in blocks of `block_size`. Each block gives an upper bound on the exact
    variance, and the least is used. The Cholesky factors are not stored, but computed on first use.
    """

    layers: tuple[RadialTerm, ...]
    amplitudes: Array  # (layers,)
    linear: LinearTerm | None
    noise_variance: float  # of a row with weight 1, in the units of `amplitudes`
    node_indices: Array  # (observations,)
    node_weights: Array | None  # the summed weights of each observation's rows; None if there is no noise
    block_size: int
    bias_precision: float | None = None  # 0 for an unpenalized bias, and None for a process without a bias
    groups: Array | None = None  # (observations,): codes of those that share a random effect
    group_variance: float = 0.0

    def compute_radial(self, X: Array, nodes: Array) -> Traced:
        """Return (rows, nodes): the covariance of the layers."""
        layers = (replace(layer, nodes=layer.nodes.take(nodes)) for layer in self.layers)
        return sum_layers([layer.compute_design(X) for layer in layers], self.amplitudes)

    @cached_property
    def _radial_variance(self) -> float:
        return float(self.amplitudes @ [layer.basis(np.zeros((1, 1)))[0, 0] for layer in self.layers])

    @cached_property
    def _blocks(self) -> list[tuple[Array, Array | None, TriangularSolver, Array]]:
        """Each block's nodes, their linear features, the solver of its factor L, and L⁻¹ 1."""
        blocks = []
        for start in range(0, len(self.node_indices), self.block_size):
            block = slice(start, start + self.block_size)
            nodes = self.node_indices[block]
            centers = self.layers[0].nodes.centers[nodes]
            K = self.compute_radial(centers, nodes)
            np.fill_diagonal(K, self._radial_variance)
            features = self.linear.compute_design(centers) if self.linear else None
            if features is not None:
                K += features @ features.T
            if self.groups is not None:
                K += self.group_variance * (self.groups[block, None] == self.groups[block])
            if self.node_weights is not None:
                K.flat[:: len(K) + 1] += self.noise_variance / self.node_weights[block]
            solver = TriangularSolver(_factorize_with_jitter(K))
            blocks.append((nodes, features, solver, solver.solve(np.ones((1, len(K)))).T))
        return blocks

    def compute_variances(self, radial: Traced, linear: Traced) -> Traced:
        """Return (rows, 1), given the layers' covariance with all nodes and the linear term's design."""
        changes = []
        for nodes, features, solver, ones in self._blocks:
            covariances = take_columns(radial, nodes)
            Z = solver.solve(covariances if features is None else covariances + linear @ features.T)
            change = -sum_squares(Z)
            if self.bias_precision is not None:  # equation 2.41
                change = change + np.square(1 - Z @ ones) / (self.bias_precision + np.vdot(ones, ones))
            changes.append(change)
        prior = self._radial_variance + (sum_squares(linear) if self.linear else 0)
        return np.maximum(np.hstack(changes).min(axis=1, keepdims=True) + prior, 0) / self.noise_variance


def _factorize_with_jitter(K: Array) -> Array:
    """Return the Cholesky factor of `K`, after the least inflation of its diagonal for which one exists."""
    diagonal = K.diagonal().copy()
    for jitter in RELATIVE_JITTERS:
        np.fill_diagonal(K, diagonal * (1 + jitter))
        try:
            return np.linalg.cholesky(K)
        except np.linalg.LinAlgError:
            continue
    return np.diag(np.sqrt(diagonal))


@dataclass(frozen=True)
class Posterior:
    """The lesser of two variances, of which a network has one or both.

    If every row is a center, `process` is conditioned on them. Otherwise `weights` gives the variance of the
    nodes' weighted sum, and `residual` that of what the nodes cannot represent, which grows away from them:
    the deterministic training conditional of Quiñonero-Candela and Rasmussen (2005).
    """

    noise_variances: Array  # (outputs,), in the squared units of the raw outputs
    amplitudes: Array | None  # (layers,), if the layers are one kernel and so have one set of columns
    process: ProcessPosterior | None = None
    weights: WeightPosterior | None = None
    residual: ProcessPosterior | None = None  # with `amplitudes` it has the network's layers, else its own

    def compute_variances(
        self, designs: list[Traced], compute_design: Callable[[RadialTerm], Traced]
    ) -> Traced:
        """Return (rows, outputs), given each term's design matrix and a function for that of another layer.

        Like the methods that it calls, it takes arrays or the traced values of an export.
        """
        if self.amplitudes is not None:
            layers, others = designs[: len(self.amplitudes)], designs[len(self.amplitudes) :]
            designs = [sum_layers(layers, self.amplitudes), *others]
        bounds = []
        if self.process:
            bounds.append(self.process.compute_variances(designs[0], designs[-1]))
        if self.weights and self.residual:
            radial = designs[0]
            if self.amplitudes is None:
                radial = compute_design(self.residual.layers[0])
            variances = self.weights.compute_variances(np.hstack(designs))
            bounds.append(variances + self.residual.compute_variances(radial, designs[-1]))
        return np.hstack(bounds).min(axis=1, keepdims=True) * self.noise_variances
