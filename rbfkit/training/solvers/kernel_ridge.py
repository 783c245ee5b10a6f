"""Kernel ridge regression: every row is a center, and the penalty is the function's norm.

With K the kernel matrix of the rows and C the centering matrix, (C K C + λ I) α = C T. A node's weight is the
sum of α over its rows, and the linear term's weights are its transposed features times α.
"""

import numpy as np
from scipy.linalg import block_diag

from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.distances import sum_by_cluster
from rbfkit.numerics.ridge import RidgeSystem
from rbfkit.training.center_placement import find_row_centers
from rbfkit.training.solvers.base import Prior, Solution, Solver, SolverInput
from rbfkit.training.sufficient_statistics import TiedDesign, compute_statistics_at_optimum

MIN_NODES_PER_ROW = 0.8


class KernelRidgeSolver(Solver):
    """Gives the result of `RidgeSolver` in a third of the time, by not forming HᵀH."""

    def can_solve(self, problem: SolverInput) -> bool:
        spec, nodes = problem.spec, problem.design.first_layer.nodes
        if spec.penalty != "norm" or spec.layers > 1 or problem.context.train.weights is not None:
            return False
        has_enough_nodes = len(nodes) > MIN_NODES_PER_ROW * len(problem.targets)
        return has_enough_nodes and find_row_centers(nodes, problem.design.X) is not None

    def solve(self, problem: SolverInput) -> Solution:
        design, target_mean = problem.design, problem.targets.mean(axis=0)
        row_centers = find_row_centers(design.first_layer.nodes, design.X)
        assert row_centers is not None
        system, hidden_mean, linear = problem.get_factorization(
            lambda: _factorize_kernel(problem, row_centers, problem.targets - target_mean)
        )
        alphas, leverage, ridge = system.solve(problem.spec.ridge)
        alphas -= alphas.mean(axis=0)  # they sum to 0, except for rounding that a small ridge amplifies
        weights = np.vstack([sum_by_cluster(alphas, row_centers, len(design.first_layer)), linear.T @ alphas])
        bias = target_mean - hidden_mean @ weights

        def compute_statistics() -> SufficientStatistics:
            penalty = ridge * block_diag(*(term.compute_norm_matrix() for term in design.terms))
            tied = TiedDesign(design, None)
            return compute_statistics_at_optimum(weights, bias, tied, problem.row_weights, penalty)

        return Solution(
            design.terms, weights, bias, Prior(ridge, ridge, is_norm=True), compute_statistics, leverage
        )


def _factorize_kernel(problem: SolverInput, centers: Array, T: Array) -> tuple[RidgeSystem, Array, Array]:
    """Return the system of C K C, the design's column means, and the centered linear features.

    `centers` has the index of each row's center, and `T` the centered targets.
    """
    H, node_count = problem.design.compute_block(), len(problem.design.first_layer)
    mean = H.mean(axis=0)
    linear = H[:, node_count:] - mean[node_count:]
    K = H if np.array_equal(centers, np.arange(H.shape[1])) else H.take(centers, axis=1)
    K -= mean[centers]
    K -= mean[centers, None] - mean[centers].mean()
    if linear.size:
        K += linear @ linear.T
    return RidgeSystem.from_matrix(K.T, T, len(T)), mean, linear
