"""Unpenalized least squares, by QR factorization."""

from functools import partial

import numpy as np

from rbfkit.numerics.normal_equations import compute_qr_factor, solve_min_norm
from rbfkit.training.solvers.base import Prior, Solution, Solver, SolverInput
from rbfkit.training.sufficient_statistics import build_sufficient_statistics


class LeastSquaresSolver(Solver):
    """For `ridge: 0`, as in the papers. A singular design gets the minimum-norm weights."""

    ignored_reason = "with `ridge: 0`"
    ignored_settings = ("decay", "penalty")

    def can_solve(self, problem: SolverInput) -> bool:
        return problem.spec.ridge == 0

    def solve(self, problem: SolverInput) -> Solution:
        row_count, column_count = problem.design.shape
        factor = compute_qr_factor(problem.design, problem.targets, problem.row_weights)
        R, P = np.hsplit(factor[: 1 + column_count], [1 + column_count])
        weights, rank = solve_min_norm(R, P, row_count)  # row 0 is the bias
        statistics = partial(build_sufficient_statistics, R, P, problem.row_weights, ridge=0.0)
        leverage = (rank + 1) / row_count
        return Solution(problem.design.terms, weights[1:], weights[0], Prior(0.0, 0.0), statistics, leverage)
