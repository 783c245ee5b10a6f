"""Greedy feature selection by the joint mutual information of the selected features S and the class.

MI(S; y) = H(y) + E log p(y | x_S). Each row's p is a leave-one-out vote of its nearest neighbors, weighted by
a kernel of their distance in S. Adding a feature only increases distances, so a candidate is evaluated on the
neighbors that a row already has in S, and one step costs rows × neighbors × features.

Greedy search misses two features that are informative only jointly. So pairs whose correlation differs
between classes are screened with one matrix product, and the best pairs are candidates too.
"""

import math
from typing import Self

import numpy as np
from numpy.random import Generator

from rbfkit.components.contracts import Arrays, Selector
from rbfkit.components.reducers.supervised import Supervised
from rbfkit.numerics.arrays import Array, Matrix, iter_slices, sample_rows
from rbfkit.numerics.compiled import compile_lazily
from rbfkit.numerics.distances import squared_distances

MAX_SELECTION_ROWS = 2000
MAX_LABELS = 16  # under binary relevance, only this many of the most balanced labels are used
NEIGHBOR_COUNT = 48
BANDWIDTH_NEIGHBOR_INDEX = 8  # the kernel's bandwidth is the distance to this neighbor
MAX_FEATURE_PAIRS = 6
PAIR_SEARCH_LENGTH = 4  # pairs are candidates until this many features are selected
MAX_CANDIDATES = 200  # after that, only this many of the best candidates remain
RANKING_LENGTH_STEP = 24  # the ranking's length is rounded up to a multiple of this, so that trials reuse it
PRIOR_WEIGHT = 0.2  # of the class prior, in its mixture with the neighbors' vote


class MutualInformation(Supervised, Selector):
    """Keeps the features that are jointly most informative of the class. Choose it among many useless ones.

    This is the forward selection of You, Wu, Lee and Liu (2019, section 3.1.1), with a nearest-neighbor
    estimate of the mutual information. `fit` returns the ranking `order`, which may omit features, and
    `best`, the feature count at which the estimate peaks.

    Parameters
    ----------
    n_features : int or None, default=None
        The number of features to keep. If None, `best`.
    multilabel : {"binary_relevance", "label_powerset"}, default="binary_relevance"
        See `Supervised`.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import MutualInformation
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 5))
    >>> Y = (X[:, 1] * X[:, 3] > 0)[:, None] == [False, True]
    >>> selector = MutualInformation(n_features=2)
    >>> np.sort(selector.select_indices(selector.fit(X, Y, rng)))
    array([1, 3])
    """

    name = "mutual_information"

    def fit(self, X: Matrix, Y: Array, rng: Generator) -> Arrays:
        rows = sample_rows(len(X), MAX_SELECTION_ROWS, rng)
        X, tasks = X[rows] - X[rows].mean(axis=0), self.tasks(Y[rows])
        tasks = tasks[:, np.argsort(-tasks.var(axis=0), kind="stable")[:MAX_LABELS]]
        deviations = X.std(axis=0)
        Z = np.ascontiguousarray(X / np.where(deviations > 0, deviations, 1), np.float32)
        pool = np.flatnonzero(deviations > 0)
        if len(pool) < 2:
            return {"order": np.argsort(-deviations, kind="stable"), "best": np.array(1)}
        pairs = pool[_screen_pairs(Z[:, pool], tasks)]
        order: list[int] = []
        scores = [0.0]
        while len(pool) and len(order) < (self.n_features or RANKING_LENGTH_STEP):
            information = _estimate_information(Z, tasks, order, pool, rng)
            step, score = [int(pool[information.argmax()])], float(information.max())
            pairs = pairs[~np.isin(pairs, order).any(axis=1)]
            if len(order) < PAIR_SEARCH_LENGTH:
                gain = max(score - scores[-1], 0)
                for first, second in pairs:
                    pair_score = float(_estimate_information(Z, tasks, [*order, first], second[None], rng)[0])
                    if (pair_gain := (pair_score - scores[-1]) / 2) > gain:
                        step, score, gain = [first, second], pair_score, pair_gain
            else:
                pool_size = max(MAX_CANDIDATES, self.n_features or 0) + 1
                pool = np.sort(pool[np.argsort(-information, kind="stable")[:pool_size]])
            order += step
            scores += [scores[-1]] * (len(step) - 1) + [score]
            pool = pool[~np.isin(pool, step)]
        return {"order": np.array(order), "best": np.array(np.argmax(scores))}

    def compute_default_count(self, fitted: Arrays) -> int:
        """Return the feature count at which the estimate peaks."""
        return int(fitted["best"])

    def shared(self) -> Self:
        step_count = math.ceil((self.n_features or 1) / RANKING_LENGTH_STEP)
        return self.replace(n_features=step_count * RANKING_LENGTH_STEP)


def _estimate_information(
    Z: Array, tasks: Array, selected: list[int], candidates: Array, rng: Generator
) -> Array:
    """Estimate MI(selected ∪ {candidate}; class) per candidate, in nats, averaged over tasks."""
    row_count = len(Z)
    neighbor_count = min(NEIGHBOR_COUNT, row_count - 1)
    neighbors = np.empty((row_count, neighbor_count), np.int64)
    d2 = np.empty((row_count, neighbor_count), np.float32)
    # Jitter breaks ties at random. Breaking them by index would depend on the order of the rows.
    jitter = 1e-3 * rng.standard_normal((row_count, 3))
    subspace = np.column_stack([Z[:, selected].astype(np.float64), jitter])
    for block in iter_slices(row_count, 128):
        distances = squared_distances(subspace[block], subspace)
        distances[np.arange(len(distances)), np.arange(row_count)[block]] = np.inf
        max_distances = np.partition(distances, neighbor_count - 1, axis=1)[:, neighbor_count - 1]
        _gather_neighbors(distances, max_distances, neighbors[block], d2[block])
    bandwidth_index = min(BANDWIDTH_NEIGHBOR_INDEX, neighbor_count - 1)
    widths = np.partition(d2, bandwidth_index, axis=1)[:, bandwidth_index] + np.float32(0.3)
    priors = np.column_stack([np.bincount(task)[task] / row_count for task in tasks.T]).astype(np.float32)
    columns, tasks = np.ascontiguousarray(Z[:, candidates]), np.ascontiguousarray(tasks)
    total = np.zeros(len(candidates))
    for block in iter_slices(row_count, max(1, 2**18 // (len(candidates) * tasks.shape[1]))):
        ratios = _compute_posterior_ratios(columns, tasks, block.start, neighbors[block], d2, widths, priors)
        total += np.log(ratios).sum(axis=(0, 1), dtype=np.float64)
    return total / tasks.size


@compile_lazily
def _gather_neighbors(distances: Array, max_distances: Array, neighbors: Array, d2: Array) -> None:
    """Fill `neighbors` and `d2` with the indices and values of each row's `distances` up to its maximum."""
    for i in range(len(distances)):
        k = 0
        for j in range(distances.shape[1]):
            if distances[i, j] <= max_distances[i] and k < neighbors.shape[1]:
                neighbors[i, k], d2[i, k] = j, distances[i, j]
                k += 1


@compile_lazily
def _compute_posterior_ratios(
    Z: Array, tasks: Array, start: int, neighbors: Array, d2: Array, widths: Array, priors: Array
) -> Array:
    """Return the leave-one-out p(y | x) / p(y), (rows, tasks, candidates), for the rows from `start`."""
    one, smoothing = np.float32(1), np.float32(PRIOR_WEIGHT)
    ratios = np.zeros((len(neighbors), tasks.shape[1], Z.shape[1]), np.float32)
    weight, weight_sum = np.empty(Z.shape[1], np.float32), np.empty(Z.shape[1], np.float32)
    for row in range(len(neighbors)):
        i = start + row
        weight_sum[:] = 1e-30
        for k in range(neighbors.shape[1]):
            j, offset = neighbors[row, k], d2[i, k] + widths[i]
            for f in range(Z.shape[1]):
                difference = Z[i, f] - Z[j, f]
                w = widths[i] / (offset + difference * difference)
                w *= w
                weight[f] = w * w * w
                weight_sum[f] += weight[f]
            for t in range(tasks.shape[1]):
                if tasks[i, t] == tasks[j, t]:
                    for f in range(Z.shape[1]):
                        ratios[row, t, f] += weight[f]
        for t in range(tasks.shape[1]):
            for f in range(Z.shape[1]):
                normalizer = weight_sum[f] * priors[i, t]
                ratios[row, t, f] = (one - smoothing) * ratios[row, t, f] / normalizer + smoothing
    return ratios


def _screen_pairs(Z: Array, tasks: Array) -> Array:
    """Return the feature pairs, (pairs, 2), whose product correlates most with one of the largest classes."""
    Z = np.tanh(Z)  # so that an outlier cannot dominate a product
    Z -= Z.mean(axis=0)
    Z /= np.maximum(Z.std(axis=0), 1e-6)
    classes = [
        task == code for task in tasks.T for code in np.argsort(-np.bincount(task))[: min(task.max(), 4)]
    ]
    best, partner = np.zeros(Z.shape[1]), np.zeros(Z.shape[1], np.int64)
    for in_class in classes[:4]:
        weighted = Z * ((in_class - in_class.mean()) / (in_class.std() or 1)).astype(np.float32)[:, None]
        for block in iter_slices(Z.shape[1] - 1, 512):
            # Only the upper triangle: each feature against the subsequent ones.
            strength = weighted[:, :-1][:, block].T @ Z[:, block.start + 1 :]
            np.abs(strength, out=strength)
            strength[:, : len(strength)] *= ~np.tri(len(strength), k=-1, dtype=bool)
            argmax = strength.argmax(axis=1)
            max_strength = strength[np.arange(len(argmax)), argmax]
            improved = np.flatnonzero(max_strength > best[:-1][block])
            best[block.start + improved] = max_strength[improved]
            partner[block.start + improved] = block.start + 1 + argmax[improved]
    top = np.argsort(-best, kind="stable")[: min(MAX_FEATURE_PAIRS, np.count_nonzero(best))]
    return np.column_stack([top, partner[top]])
