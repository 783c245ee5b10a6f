"""Least squares on a design matrix H that is computed in blocks of rows."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import lapack, lstsq

from rbfkit.numerics.arrays import Array, iter_slices
from rbfkit.numerics.threads import map_row_blocks


class RowBlockMatrix(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def threads(self) -> int: ...

    def compute_block(self, rows: slice) -> Array: ...


@dataclass(frozen=True)
class Moments:
    """The weighted normal equations after centering, which eliminates the bias."""

    gram: Array  # HᵀH, (columns, columns)
    cross: Array  # HᵀT, (columns, outputs)
    total_sum_of_squares: float  # ΣT²
    hidden_mean: Array
    target_mean: Array
    row_count: int


def compute_moments(H: RowBlockMatrix, T: Array, weights: Array) -> Moments:
    """Return the centered moments of `H`, (rows, columns), and the targets `T`, (rows, outputs).

    This is the shifted-data algorithm (Chan, Golub and LeVeque, 1983): subtracting an approximate mean first
    avoids cancellation when a wide basis makes the columns of `H` nearly constant.
    """
    weight_sum = weights.sum()
    is_unweighted = (weights == 1).all()
    target_mean = weights @ T / weight_sum
    approximate_mean = H.compute_block(slice(None, None, max(1, len(T) // 32))).mean(axis=0)

    def compute_block_moments(rows: slice) -> tuple[Array, Array, float]:
        hidden = H.compute_block(rows)
        hidden -= approximate_mean
        targets = np.column_stack([T[rows] - target_mean, np.ones(len(hidden))])
        if not is_unweighted:
            hidden *= np.sqrt(weights[rows, None])
            targets *= np.sqrt(weights[rows, None])
        return hidden.T @ hidden, hidden.T @ targets, float(np.square(targets[:, :-1]).sum())

    blocks = map_row_blocks(compute_block_moments, len(T), max(1024, min(4 * H.shape[1], 4096)), H.threads)
    gram, cross, total = next(blocks)
    for block_gram, block_cross, block_total in blocks:
        gram += block_gram
        cross += block_cross
        total += block_total
    shift = cross[:, -1] / weight_sum
    gram -= np.outer(shift * weight_sum, shift)
    return Moments(gram, cross[:, :-1], total, approximate_mean + shift, target_mean, len(T))


def compute_qr_factor(H: RowBlockMatrix, T: Array, weights: Array, previous: Array | None = None) -> Array:
    """Return R of the QR factorization of the weighted [1, H, T], stacked below a `previous` R if any.

    It is updated one block of rows at a time (sequential TSQR; Demmel et al., 2012). Unlike HᵀH, it does not
    square the condition number.
    """
    column_count = 1 + H.shape[1] + T.shape[1]
    R = np.zeros((column_count, column_count), order="F")
    if previous is not None:
        R[: len(previous)] = previous
    for rows in iter_slices(len(T), 2048):
        block = np.column_stack([np.ones(len(T[rows])), H.compute_block(rows), T[rows]])
        block *= np.sqrt(weights[rows, None])
        R = lapack.dtpqrt(0, min(32, column_count), R, block, overwrite_a=True)[0]
    return R


def solve_min_norm(R: Array, P: Array, row_count: int) -> tuple[Array, int]:
    """Return the W that minimizes |R W − P|, and the rank of the centered H.

    Row 0 of W is the bias. The other rows have minimum norm among the minimizers.
    """
    hidden, targets = R[1:, 1:], P[1:]  # below its first row, R is that of the centered H
    # Relative to the uncentered H and the bias column, so that nodes with outputs near 0 add no rank.
    tolerance = np.finfo(float).eps * max(row_count, len(hidden)) * np.linalg.norm(R, axis=0).max()
    norm = float(np.linalg.norm(hidden))
    weights, rank = np.zeros_like(targets), 0
    if norm > tolerance:
        weights, _, rank, _ = lstsq(hidden, targets, cond=tolerance / norm, check_finite=False)
    return np.vstack([(P[0] - R[0, 1:] @ weights) / R[0, 0], weights]), rank
