"""The subsampling, normalization and seeding common to k-means, fuzzy c-means and k-harmonic means."""

from abc import abstractmethod
from typing import Annotated, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from rbfkit.components.contracts import Arrays, Clusterer
from rbfkit.numerics.arrays import Array, Matrix, issparse, iter_slices, sample_rows, to_dense
from rbfkit.numerics.compiled import compile_lazily
from rbfkit.numerics.distances import (
    CACHE_BLOCK_ELEMENTS,
    augment_centers,
    augment_rows,
    compute_origin,
    find_unique_rows,
)

MAX_SEEDING_ROWS = 6000  # k-means++ stores the pairwise distances of at most this many rows
MIN_SAMPLE_ROWS = 10_000
MAX_FLOAT64_DISTANCES = 20_000  # above it, float32 finds the nearest center well enough at twice the speed


class IterativeClusterer(Clusterer):
    sparse = True

    init: Literal["k-means++", "random"] = "k-means++"
    """The initial centers: rows far from each other, or random rows."""
    iterations: Annotated[int, Field(ge=1)] = 100
    """The maximum number of updates of the centers."""
    rows_per_center: Annotated[int, Field(ge=1)] = 100
    """Beyond 10,000 rows, a sample of this many rows for each center is clustered."""

    @abstractmethod
    def optimize_centers(self, X: Matrix, augmented: Matrix, centers: Array) -> Array:
        """Return the final centers, (nodes, features), from the initial `centers`.

        `X` is centered and has a root mean square radius of 1. `augmented` is `augment_rows(X)`.
        """

    def fit(self, X: Matrix, Y: Array, n_nodes: int, rng: Generator) -> Arrays:
        X = X[sample_rows(X.shape[0], max(MIN_SAMPLE_ROWS, self.rows_per_center * n_nodes), rng)]
        origin = compute_origin(X)
        X = X if origin is None else X - origin
        radius = float(np.sqrt((X * X).sum() / X.shape[0])) or 1.0
        X = X / radius
        dtype = np.float32 if X.shape[0] * n_nodes > MAX_FLOAT64_DISTANCES else np.float64
        augmented = augment_rows(X, dtype=dtype)
        centers = self._initialize_centers(X, augmented, n_nodes, rng)
        centers = self.optimize_centers(X, augmented, centers) * radius
        return {"centers": centers if origin is None else centers + origin}

    def _initialize_centers(self, X: Matrix, augmented: Matrix, count: int, rng: Generator) -> Array:
        if self.init == "random" or count > MAX_SEEDING_ROWS // 2:
            return sample_distinct_rows(X, count, rng)
        # 2 + log k trials is the standard number; with few centers, more are cheap and more reliable.
        trial_count = max(2 + int(np.log(count)), min(16, 400 // count))
        pool = rng.permutation(X.shape[0])[: min(max(512, 6 * count), MAX_SEEDING_ROWS)]

        def compute_d2(rows: Array) -> Array:
            return np.asarray(augmented[pool] @ augment_centers(to_dense(X[rows]).astype(augmented.dtype)))

        if issparse(X):  # convert to dense in blocks, to bound the memory use
            d2 = np.hstack([compute_d2(pool[block]) for block in iter_slices(len(pool), 64)])
        else:
            d2 = compute_d2(pool)
        seeds = _select_greedy_seeds(d2.astype(np.float32, copy=False), rng.random((count, trial_count)))
        if len(seeds) < count and len(pool) < X.shape[0]:  # the pool has too few distinct rows
            return sample_distinct_rows(X, count, rng)
        return to_dense(X[pool[seeds]])


def sample_distinct_rows(X: Matrix, count: int, rng: Generator) -> Array:
    """Return a random sample of up to `count` distinct rows, in their original order."""
    order = rng.permutation(X.shape[0])
    selected = order[:0]
    for block in iter_slices(len(order), max(count, 1024)):
        selected = np.concatenate([selected, order[block]])
        selected = selected[find_unique_rows(X[selected])[:count]]
        if len(selected) == count:
            break
    return to_dense(X[np.sort(selected)])


@compile_lazily
def _select_greedy_seeds(d2: Array, draws: Array) -> Array:
    """Return the row indices of the seeds, by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    Each step samples candidates in proportion to their squared distance from the nearest seed, and keeps
    the one that minimizes the potential. `d2` is (rows, rows), and `draws` is uniform, (seeds, trials).
    """
    row_count = len(d2)
    seeds = np.zeros(len(draws), np.int64)
    min_d2 = d2[0].copy()
    cumulative = np.empty(row_count)
    for k in range(1, len(draws)):
        total = 0.0
        for i in range(row_count):
            total += min_d2[i] if min_d2[i] > 1e-6 else 0.0  # smaller values are rounding error
            cumulative[i] = total
        if total == 0:
            return seeds[:k]
        best_potential = np.inf
        for draw in draws[k]:
            row = min(np.searchsorted(cumulative, draw * total, side="right"), row_count - 1)
            potential = np.float32(0)
            for i in range(row_count):
                potential += d2[row, i] if d2[row, i] < min_d2[i] else min_d2[i]
            if potential < best_potential:
                best_potential, seeds[k] = float(potential), row
        np.minimum(min_d2, d2[seeds[k]], min_d2)
    return seeds


class SoftClusterer(IterativeClusterer):
    """Repeats c_k = Σ q_ik x_i / Σ q_ik, halving any step that increases the objective."""

    tolerance: Annotated[float, Field(ge=0)] = 1e-6
    """Stop when no center moves further than this, in units of the rows' radius."""

    @abstractmethod
    def compute_weights(self, ratios: Array, min_d2: Array) -> tuple[Array, float]:
        """Return the weights q, (centers, rows), and the objective.

        `min_d2`, (rows,), is the squared distance to the nearest center. `ratios`, (centers, rows), is
        `min_d2` / d², whose powers cannot overflow; it may be overwritten.
        """

    def optimize_centers(self, X: Matrix, augmented: Matrix, centers: Array) -> Array:
        tolerance = max(self.tolerance, 1e3 * float(np.finfo(augmented.dtype).eps))
        target, objective = self._update_centers(augmented, centers)
        step_size = 1.0
        for _ in range(self.iterations - 1):
            step = step_size * (target - centers)
            if np.abs(step).max() <= tolerance:
                break
            next_target, next_objective = self._update_centers(augmented, centers + step)
            if next_objective > objective:
                step_size /= 2
            else:
                centers, target, objective = centers + step, next_target, next_objective
        return np.asarray(centers + step_size * (target - centers))

    def _update_centers(self, augmented: Matrix, centers: Array) -> tuple[Array, float]:
        """Return the weighted means of the rows, and the objective at `centers`."""
        columns = augment_centers(centers.astype(augmented.dtype)).T
        sums, objective = np.zeros(columns.shape), 0.0
        for block in iter_slices(augmented.shape[0], max(256, CACHE_BLOCK_ELEMENTS // len(centers))):
            rows = augmented[block]
            d2 = columns @ rows.T  # (centers, rows): sums over centers then run along the rows
            d2.clip(np.finfo(d2.dtype).eps, np.inf, out=d2)
            min_d2 = d2.min(axis=0)
            q, block_objective = self.compute_weights(np.divide(min_d2, d2, out=d2), min_d2)
            sums += q @ rows  # the last augmented column is 1, so this gives Σ q too
            objective += block_objective
        weight_sums = sums[:, -1:]
        means = np.divide(sums[:, : centers.shape[1]], weight_sums, centers.copy(), where=weight_sums > 0)
        return means, objective
