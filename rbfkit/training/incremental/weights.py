"""Solve for the output weights from the sufficient statistics and a new batch."""

import math
from dataclasses import replace

import numpy as np
from scipy import optimize
from scipy.linalg import lstsq, solve_triangular

from rbfkit.dataset.dataset import Dataset
from rbfkit.gp.likelihoods.student_t import compute_relative_precisions
from rbfkit.network.design import DesignMatrix
from rbfkit.network.network import Network
from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.normal_equations import compute_qr_factor, solve_min_norm
from rbfkit.tasks.base import Task
from rbfkit.training.sufficient_statistics import TiedDesign

MAX_BLOCK_ELEMENTS = 2**23  # of the design matrix, under a loss that is not least squares
REWEIGHTING_STEPS = 4


def update_weights(network: Network, batch: Dataset, targets: Array) -> Network:
    """Return `network` after learning `batch`, whose encoded `targets` have shape (rows, outputs).

    Under least squares this is the exact recursive QR update; otherwise it is an online Laplace update.
    """
    statistics, row_weights = network.sufficient_statistics, batch.row_weights
    assert statistics
    tied = TiedDesign(network.build_design(batch.features), statistics.amplitudes)
    weight_sum = statistics.weight_sum + float(row_weights.sum())
    statistics = replace(statistics, row_count=statistics.row_count + len(batch), weight_sum=weight_sum)
    if statistics.noise_scales is not None:
        statistics = _update_student_t(statistics, tied, targets, row_weights)
    elif statistics.inverse_temperature is None:
        statistics = _update_least_squares(statistics, tied, targets, row_weights)
    else:
        # Blocks are interleaved, so that rows which are sorted by class do not come one class at a time.
        block_count = math.ceil(len(batch) * tied.shape[1] / MAX_BLOCK_ELEMENTS)
        for start in range(block_count):
            rows = slice(start, None, block_count)
            block = replace(tied, design=DesignMatrix(tied.design.X[rows], network.terms))
            statistics = _update_laplace(statistics, block, targets[rows], row_weights[rows], batch.task)
    solution = _solve_weights(statistics, sum(map(len, network.layers)))
    weights = np.ascontiguousarray(tied.expand_weights(solution[1:]))
    bias = solution[0] + statistics.bias_shift
    return replace(network, weights=weights, bias=bias, sufficient_statistics=statistics)


def _solve_weights(statistics: SufficientStatistics, node_count: int) -> Array:
    """Return the minimizer of |R W − P|², shape (1 + columns, outputs), with the bias in row 0."""
    R, P = statistics.cholesky_factor, statistics.projected_targets
    if statistics.is_trend_first:
        is_radial = np.isin(np.arange(len(R)), 1 + np.arange(node_count))
        solution = np.zeros(P.shape)
        for mask in (~is_radial, is_radial):
            residual = P - R @ solution
            solution[mask] = lstsq(R[:, mask], residual, lapack_driver="gelsy", check_finite=False)[0]
        return solution
    if statistics.ridge == 0:
        return solve_min_norm(R, P, statistics.row_count)[0]
    return np.asarray(solve_triangular(R, P, check_finite=False))


def _update_least_squares(
    statistics: SufficientStatistics, tied: TiedDesign, targets: Array, weights: Array
) -> SufficientStatistics:
    system = np.hstack([statistics.cholesky_factor, statistics.projected_targets])
    R, size = compute_qr_factor(tied, targets, weights, system), len(system)
    return statistics.with_system(*np.hsplit(R[:size], [size]))


def _update_student_t(
    statistics: SufficientStatistics, tied: TiedDesign, targets: Array, weights: Array
) -> SufficientStatistics:
    """Add the new rows by iteratively reweighted least squares. Past rows keep their precisions."""
    assert statistics.noise_scales is not None
    updated = statistics
    for _ in range(REWEIGHTING_STEPS):
        solution = solve_triangular(updated.cholesky_factor, updated.projected_targets, check_finite=False)
        residuals = targets - tied.design.matmul(tied.expand_weights(solution[1:])) - solution[0]
        precisions = compute_relative_precisions(residuals, statistics.noise_scales)
        updated = _update_least_squares(statistics, tied, targets, weights * precisions)
    return updated


def _update_laplace(
    statistics: SufficientStatistics, tied: TiedDesign, targets: Array, weights: Array, task: Task
) -> SufficientStatistics:
    """Minimize the new rows' loss plus ½ |R W − P|² in the coordinates R W, and add their curvature to R."""
    R, P, beta = statistics.cholesky_factor, statistics.projected_targets, statistics.inverse_temperature
    assert beta
    H = np.column_stack([np.ones(len(targets)), tied.compute_block(slice(None))])
    to_logits = beta * solve_triangular(R, H.T, trans="T", check_finite=False)  # (1 + columns, rows)

    def compute_objective(flat: Array) -> tuple[float, Array]:
        step = flat.reshape(P.shape)
        logits = (P + step).T @ to_logits
        gradient = to_logits @ (task.compute_loss_gradient(logits, targets.T) * weights).T + step
        return float(task.compute_loss(logits, targets.T) @ weights + flat @ flat / 2), gradient.ravel()

    start, options = np.zeros(P.size), {"maxiter": 100, "ftol": 1e-7}
    result = optimize.minimize(compute_objective, start, jac=True, method="L-BFGS-B", options=options)
    projected = P + result.x.reshape(P.shape)
    curvatures = weights * beta**2 * task.compute_curvature(projected.T @ to_logits)
    factor = compute_qr_factor(tied, np.empty((len(targets), 0)), curvatures, R)
    return statistics.with_system(factor, factor @ solve_triangular(R, projected, check_finite=False))
