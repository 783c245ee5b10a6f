"""Ridge regression by the normal equations (Hoerl and Kennard, 1970).

The weights minimize |H w + b − T|² + λ wᵀP w, where the bias b is unpenalized. Centering H and T removes b.
With P = L Lᵀ and v = Lᵀw the equations are (L⁻¹ HᵀH L⁻ᵀ + λ I) v = L⁻¹ HᵀT.

With `penalty: weights`, wide nodes and a linear term can have large weights that cancel on the data but not
beyond it. So in that case the linear term and the bias are fitted first, and the nodes fit the residuals.
"""

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular

from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.numerics import lapack
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.normal_equations import Moments, compute_moments
from rbfkit.numerics.ridge import RidgeSystem
from rbfkit.training.solvers.base import Prior, Solution, Solver, SolverInput
from rbfkit.training.sufficient_statistics import build_sufficient_statistics, factorize_penalized_system


class RidgeSolver(Solver):
    """The default solver. Its time is O(rows × nodes²), and its memory O(nodes²)."""

    def can_solve(self, problem: SolverInput) -> bool:
        return True

    def solve(self, problem: SolverInput) -> Solution:
        spec, terms, row_weights = problem.spec, problem.design.terms, problem.row_weights
        if len(terms) > spec.layers and spec.penalty == "weights":
            return _solve_linear_first(problem)
        system, L, moments = problem.get_factorization(lambda: _factorize_gram(problem))
        weights, leverage, ridge = system.solve(spec.ridge, by_likelihood=L is not None)
        if L is not None:
            weights = solve_triangular(L, weights, trans="T", lower=True, check_finite=False)
        bias = moments.target_mean - moments.hidden_mean @ weights

        def compute_statistics() -> SufficientStatistics:
            penalty = np.eye(len(weights)) if L is None else np.tril(L) @ np.tril(L).T
            R = factorize_penalized_system(moments, row_weights.sum(), ridge * penalty)[0]
            return build_sufficient_statistics(R, R @ np.vstack([bias, weights]), row_weights, ridge=ridge)

        prior = Prior(ridge, ridge, is_norm=L is not None)
        return Solution(terms, weights, bias, prior, compute_statistics, leverage)


def _solve_linear_first(problem: SolverInput) -> Solution:
    design, row_weights = problem.design, problem.row_weights
    moments = problem.get_factorization(lambda: compute_moments(design, problem.targets, row_weights))
    row_count, total_squares, means = moments.row_count, moments.total_sum_of_squares, moments.hidden_mean
    radial_count = problem.spec.layers * len(design.first_layer)
    radial, linear = slice(radial_count), slice(radial_count, None)
    gram, cross = moments.gram[linear, linear], moments.cross[linear]
    linear_system = RidgeSystem.from_matrix(gram.copy("F"), cross, row_count, total_squares)
    slopes, linear_leverage, linear_ridge = linear_system.solve("auto")
    residual_squares = max(total_squares - np.vdot(slopes, 2 * cross - gram @ slopes), 1e-300)
    residual_cross = moments.cross[radial] - moments.gram[radial, linear] @ slopes
    uncentered = moments.gram[radial, radial] + row_weights.sum() * np.outer(means[radial], means[radial])
    system = RidgeSystem.from_matrix(uncentered.T, residual_cross, row_count, residual_squares)
    node_weights, leverage, ridge = system.solve(problem.spec.ridge, by_likelihood=False)
    bias = moments.target_mean - means[linear] @ slopes

    def compute_statistics() -> SufficientStatistics:
        penalty = np.diag(np.repeat([ridge, linear_ridge], [radial_count, len(slopes)]))
        R, P = factorize_penalized_system(moments, row_weights.sum(), penalty)
        return build_sufficient_statistics(R, P, row_weights, ridge=ridge, is_trend_first=True)

    weights, prior = np.vstack([node_weights, slopes]), Prior(ridge, linear_ridge)
    return Solution(design.terms, weights, bias, prior, compute_statistics, leverage + linear_leverage)


def _factorize_gram(problem: SolverInput) -> tuple[RidgeSystem, Array | None, Moments]:
    """Return the whitened system, L (None if the penalty matrix is the identity), and the moments."""
    moments = compute_moments(problem.design, problem.targets, problem.row_weights)
    gram, cross, L = moments.gram.T.copy("F"), moments.cross, None
    if problem.spec.penalty == "norm":
        penalty = block_diag(*(term.compute_norm_matrix() for term in problem.design.terms))
        # Diagonal jitter above the rounding error keeps both matrices positive definite.
        gram.flat[:: len(gram) + 1] += 1e-14 * np.trace(gram)
        penalty.flat[:: len(gram) + 1] += 1e-11 * np.trace(penalty)
        L = cholesky(penalty.T, lower=True, overwrite_a=True, check_finite=False)
        lapack.whiten_in_place(gram, L)
        cross = solve_triangular(L, cross, lower=True, check_finite=False)
    return RidgeSystem.from_matrix(gram, cross, moments.row_count, moments.total_sum_of_squares), L, moments
