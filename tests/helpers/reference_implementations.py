"""Naive reference implementations of the optimized routines, and small test datasets."""

import numpy as np

from rbfkit.data.frames import build_features
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.estimator_inputs import read_class_targets


def make_blob_arrays(rows=90, features=3, classes=3, seed=0, gap=2.0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    return rng.normal(size=(rows, features)) + gap * rng.normal(size=(classes, features))[y], y


def encode_one_hot(y):
    return y[:, None] == np.unique(y)


def make_dataset(X, y):
    task, Y = read_class_targets(y)
    return Dataset(build_features(X), task, Y, np.arange(len(Y)))


def compute_distances(X, centers):
    return np.sqrt(((X[:, None] - centers[None]) ** 2).sum(axis=2))


def run_scc(X, y, rho, v0, passes=30):
    """Return the centers and deviations of SCC, recomputing both from the member rows at every step."""
    clusters = []

    def compute_center_and_deviation(members):
        rows = X[members]
        return rows.mean(axis=0), (rows.std(axis=0, ddof=1) if len(rows) > 1 else 0 * rows[0]) + v0

    def compute_membership(row, members):
        center, deviation = compute_center_and_deviation(members)
        return np.exp(-np.sum(((X[row] - center) / deviation) ** 2))

    for _ in range(passes):
        previous_clusters = {frozenset(members) for members in clusters}
        for row in range(len(X)):
            clusters = [remaining for members in clusters if (remaining := [r for r in members if r != row])]
            same_class_clusters = [members for members in clusters if y[members[0]] == y[row]]
            best = max(
                same_class_clusters, key=lambda members: compute_membership(row, members), default=None
            )
            if best is not None and compute_membership(row, best) >= rho:
                best.append(row)
            else:
                clusters.append([row])
        if {frozenset(members) for members in clusters} == previous_clusters:
            break
    return [np.array(part) for part in zip(*map(compute_center_and_deviation, clusters), strict=True)]


def solve_ridge(H, T, strength, penalty, weights=None):
    """Solve the ridge normal equations, and return the weights with the bias as the last row."""
    A = np.column_stack([H, np.ones(len(H))])
    W = np.diag(np.ones(len(H)) if weights is None else weights)
    return np.linalg.solve(A.T @ W @ A + strength * np.pad(penalty, (0, 1)), A.T @ W @ T)


def select_forward(H, T, count):
    def compute_squared_error(columns):
        A = np.column_stack([np.ones(len(H)), H[:, columns]])
        return np.sum((T - A @ np.linalg.lstsq(A, T)[0]) ** 2)

    selected = []
    for _ in range(count):
        selected.append(
            min(
                set(range(H.shape[1])) - set(selected),
                key=lambda node: compute_squared_error([*selected, node]),
            )
        )
    return selected
