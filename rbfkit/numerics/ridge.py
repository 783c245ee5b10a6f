"""The ridge equations (A + λ) v = b, solved for many λ from one factorization.

A is reduced once to tridiagonal form, at a quarter of the cost of an eigendecomposition. Each λ then takes
linear time. Where the penalty is an appropriate prior, `ridge="auto"` minimizes (MacKay, 1992)

    −log marginal likelihood ∝ log(misfit) + log det(1 + A / λ) / (rows − 1)

The misfit is ΣT² − vᵀb for normal equations, and λ vᵀb where A is the kernel matrix of the rows. Wide nodes
need large weights that cancel, which a prior of small weights excludes. For that penalty the criterion is
generalized cross-validation (Golub, Heath and Wahba, 1979):

    (misfit − λ vᵀv) / (1 − degrees of freedom / rows)²
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy.linalg.lapack import dormqr

from rbfkit.numerics import lapack
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.compiled import compile_lazily

RELATIVE_RIDGE_GRID = np.logspace(-12, 1, 27)  # the candidates of `auto`, relative to the trace of A
MIN_SUM_OF_SQUARES = 1e-24  # a sum of squared hidden outputs below this is treated as zero


@dataclass(frozen=True)
class RidgeSystem:
    """The equations (A + λ) v = b, with A factorized as Q (tridiagonal) Qᵀ."""

    diagonal: Array
    off_diagonal: Array
    reflectors: Array  # Q, in the packed form of LAPACK's sytrd
    tau: Array
    rhs: Array  # Qᵀ b
    row_count: int
    total_sum_of_squares: float | None  # ΣT²; None where A is the kernel matrix of the rows

    @classmethod
    def from_matrix(cls, matrix: Array, rhs: Array, row_count: int, total: float | None = None) -> Self:
        """Factorize `matrix` in place, from its lower triangle. `total` is ΣT², or None for a kernel."""
        packed = np.asfortranarray(matrix, float)
        diagonal, off_diagonal, tau = lapack.tridiagonalize_in_place(packed)
        reflectors = np.asfortranarray(packed[1:, :-1])
        rotated_rhs = _apply_reflectors("T", reflectors, tau, rhs)
        return cls(diagonal, off_diagonal, reflectors, tau, rotated_rhs, row_count, total)

    def solve(self, ridge: float | Literal["auto"], by_likelihood: bool = True) -> tuple[Array, float, float]:
        """Return v, its effective degrees of freedom divided by `row_count`, and the ridge used."""
        trace = max(float(self.diagonal.sum()), MIN_SUM_OF_SQUARES / RELATIVE_RIDGE_GRID[0])
        ridges = trace * RELATIVE_RIDGE_GRID if ridge == "auto" else np.array([max(ridge, 1e-15 * trace)])
        total = self.total_sum_of_squares
        system = self.diagonal, self.off_diagonal, self.rhs
        solution, dof, best_ridge = _select_ridge(
            *system, ridges, self.row_count, total or 0.0, total is None, by_likelihood
        )
        return _apply_reflectors("N", self.reflectors, self.tau, solution), dof / self.row_count, best_ridge


def _apply_reflectors(transpose: str, reflectors: Array, tau: Array, matrix: Array) -> Array:
    """Return Q (`transpose="N"`) or Qᵀ ("T") times `matrix`. The first row is unchanged."""
    product = np.array(matrix, order="C")
    if len(tau):
        # A large workspace enables the blocked algorithm, which is faster only for many columns.
        work_size = matrix.shape[1] if matrix.shape[1] < 16 else 64 * matrix.shape[1] + 4160
        product[1:] = dormqr("L", transpose, reflectors, tau, matrix[1:], work_size)[0]
    return product


@compile_lazily
def _select_ridge(
    diagonal: Array,
    off_diagonal: Array,
    rhs: Array,
    ridges: Array,
    row_count: int,
    total: float,
    is_kernel: bool,
    by_likelihood: bool,
) -> tuple[Array, float, float]:
    """Return the best solution among `ridges`, its degrees of freedom and its ridge.

    Each system is solved by the Thomas algorithm. The degrees of freedom are 1 + nodes − λ tr (A + λ)⁻¹. That
    trace is the derivative of the log determinant in λ, Σ pivot′ / pivot.
    """
    node_count, output_count = rhs.shape
    best_solution = np.zeros_like(rhs)
    best_score, best_dof, best_ridge = np.inf, 1.0, ridges[-1]
    v, pivots = np.empty_like(rhs), np.empty(node_count)
    for ridge in ridges[::-1]:
        pivots[0], pivot_derivative = diagonal[0] + ridge, 1.0
        trace = pivot_derivative / pivots[0]
        v[0] = rhs[0]
        for i in range(1, node_count):
            factor = off_diagonal[i - 1] / pivots[i - 1]
            pivots[i] = diagonal[i] + ridge - factor * off_diagonal[i - 1]
            pivot_derivative = 1 + factor * factor * pivot_derivative
            trace += pivot_derivative / pivots[i]
            for c in range(output_count):
                v[i, c] = rhs[i, c] - factor * v[i - 1, c]
        explained = 0.0
        for i in range(node_count - 1, -1, -1):
            for c in range(output_count):
                numerator = v[i, c] - off_diagonal[i] * v[i + 1, c] if i < node_count - 1 else v[i, c]
                v[i, c] = numerator / pivots[i]
                explained += v[i, c] * rhs[i, c]
        dof = 1 + node_count - ridge * trace
        # Near interpolation a smaller ridge has no effect, and below rounding error a pivot turns negative.
        if best_score < np.inf and (row_count - dof < 0.02 * row_count or pivots.min() <= 0):
            break
        misfit = ridge * explained if is_kernel else max(total - explained, 1e-9 * total)
        score = np.log(max(misfit, 1e-300)) + np.log(np.abs(pivots) / ridge).sum() / max(row_count - 1, 1)
        if not by_likelihood:
            squares = max(misfit - ridge * np.square(v).sum(), 1e-9 * total, 1e-300)
            score = np.log(squares) - 2 * np.log(max(1 - dof / row_count, 1e-6))
        if score < best_score:
            best_score, best_dof, best_ridge = score, dof, ridge
            best_solution[:] = v
    return best_solution, best_dof, best_ridge
