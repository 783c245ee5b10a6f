"""The terms of a network, whose weighted sum is its output: layers of radial nodes, and the linear term."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rbfkit.components.contracts import Basis
from rbfkit.network.nodes import Nodes
from rbfkit.numerics.arrays import Array, Matrix, compute_column_range, iter_slices, to_dense
from rbfkit.numerics.distances import compute_variances
from rbfkit.numerics.steps import EXTRAPOLATION_LIMIT, shift_inward
from rbfkit.registry.checked_calls import call_component, check_array

NODES_PER_BLOCK = 256


class Term(ABC):
    @abstractmethod
    def __len__(self) -> int:
        """Return the column count of the design matrix."""

    @abstractmethod
    def compute_design(self, X: Matrix) -> Array:
        """Return the design matrix as a new array, (rows, columns)."""

    def matmul(self, X: Matrix, weights: Array) -> Array:
        return np.asarray(self.compute_design(X) @ weights)

    @abstractmethod
    def compute_norm_matrix(self) -> Array:
        """Return the matrix P for which wᵀP w is the squared norm of the term's function."""

    @abstractmethod
    def compute_gradient(self, X: Array, weights: Array) -> Array:
        """Return (rows, features): the gradient of `matmul(X, weights)`, for the weights of one output."""


def split_weights(weights: Array, terms: tuple[Term, ...]) -> list[Array]:
    """Return the rows of `weights` that belong to each term."""
    return np.split(weights, np.cumsum([len(term) for term in terms[:-1]], dtype=int))


@dataclass(frozen=True)
class RadialTerm(Term):
    nodes: Nodes  # their spreads include the width
    basis: Basis

    def __len__(self) -> int:
        return len(self.nodes)

    def compute_design(self, X: Matrix, r2: Array | None = None) -> Array:
        """Return the nodes' outputs, from the squared distances `r2` if they are precomputed."""
        H = np.empty((X.shape[0], len(self)))
        # Blocks small enough for the CPU cache, and large enough for an efficient matrix product.
        for rows in iter_slices(len(H), max(2**16 // len(self), min(X.shape[1], 256))):
            block_r2 = self.nodes.compute_r2(X[rows]) if r2 is None else r2[rows]
            outputs = call_component(self.basis, self.basis, block_r2)
            H[rows] = check_array(self.basis, "its outputs", outputs, *block_r2.shape)
        return H

    def matmul(self, X: Matrix, weights: Array) -> Array:
        return np.asarray(sum(term.compute_design(X) @ weights[block] for block, term in self._node_blocks))

    @cached_property
    def _node_blocks(self) -> list[tuple[slice, RadialTerm]]:
        """Subsets of the nodes whose outputs fit in the CPU cache."""
        indices, blocks = np.arange(len(self)), iter_slices(len(self), NODES_PER_BLOCK)
        return [(block, replace(self, nodes=self.nodes.take(indices[block]))) for block in blocks]

    def compute_norm_matrix(self) -> Array:
        return self.compute_design(self.nodes.centers)

    def compute_gradient(self, X: Array, weights: Array) -> Array:
        if self.nodes.distance == "manhattan":  # not differentiable at any coordinate of a center
            X = X.copy()
            low, high = compute_column_range(self.nodes.centers)
            shifted = shift_inward(X[:, : len(low)], low, high)
            X[:, : len(low)] = np.where(high > low, shifted, X[:, : len(low)])
        r2 = self.nodes.compute_r2(X)
        slopes = call_component(self.basis, self.basis.slope, r2, self.compute_design(X, r2))
        gradient = self.nodes.backward(X, r2, slopes * weights)
        return np.pad(gradient, ((0, 0), (0, X.shape[1] - gradient.shape[1])))


@dataclass(frozen=True)
class LinearTerm(Term):
    """A linear function of the last features, which extrapolates trends where radial nodes decay."""

    scales: Array  # of each feature, so that this term and the nodes can share one ridge
    feature_range: Array  # (2, features), of the training rows

    @classmethod
    def from_data(cls, X: Matrix, output_std: float) -> Self:
        """Return the term whose output under unit weights has a standard deviation of about `output_std`."""
        norms = np.sqrt(compute_variances(X) * X.shape[1])
        return cls(output_std / np.where(norms > 1e-100, norms, np.inf), np.array(compute_column_range(X)))

    def __len__(self) -> int:
        return len(self.scales)

    def compute_design(self, X: Matrix) -> Array:
        X = to_dense(X[:, -len(self) :])
        return np.asarray(np.where(self._is_inlier(X), X, X.clip(*self.feature_range)) * self.scales)

    def compute_norm_matrix(self) -> Array:
        return np.eye(len(self))

    def compute_gradient(self, X: Array, weights: Array) -> Array:
        gradient = self._is_inlier(X[:, -len(self) :]) * self.scales * weights
        return np.pad(gradient, ((0, 0), (X.shape[1] - len(self), 0)))

    def _is_inlier(self, X: Array) -> Array:
        low, high = self.feature_range
        return np.asarray(np.abs(X - (low + high) / 2) <= EXTRAPOLATION_LIMIT * (high - low))
