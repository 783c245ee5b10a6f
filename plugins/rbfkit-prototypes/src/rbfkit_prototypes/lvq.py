"""Generalized learning vector quantization (Sato and Yamada, 1996).

With d⁺ a row's squared distance to the nearest prototype of its class, and d⁻ that to the nearest of any
other, it minimizes Σ sigmoid(4μ) for μ = (d⁺ − d⁻) / (d⁺ + d⁻), which is negative for a correct row.
"""

from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

import rbfkit
from rbfkit import Array

BATCH_SIZE = 256


class LVQ(rbfkit.Clusterer):
    """Moves each class's centers to best separate the classes. Choose it for few hidden nodes."""

    name = "lvq"

    steps: Annotated[int, Field(ge=0), rbfkit.Search(10, 200, log=True)] = 40
    """The number of updates after initialization by k-means within each class."""
    rate: Annotated[float, Field(gt=0, le=1), rbfkit.Search(0.03, 1, log=True)] = 0.3
    """The initial learning rate, which decays linearly to 0."""

    def fit(self, X: Array, Y: Array, n_nodes: int, rng: Generator) -> rbfkit.Arrays:
        labels = rbfkit.rarest_label(Y)
        centers, center_classes = _initialize_centers(X, Y, labels, n_nodes, rng)
        if len(set(center_classes)) > 1:  # with one class there is no boundary to learn
            for step in range(self.steps):
                rows = rng.choice(len(X), min(BATCH_SIZE, len(X)), replace=False)
                same_class = labels[rows, None] == center_classes
                centers += self.rate * (1 - step / self.steps) * _compute_update(X[rows], same_class, centers)
        return {"centers": centers}


def _initialize_centers(
    X: Array, Y: Array, labels: Array, n_nodes: int, rng: Generator
) -> tuple[Array, Array]:
    """Return centers and their classes: one per class, and the remainder in proportion to class size."""
    classes, sizes = np.unique(labels, return_counts=True)
    extra_count = max(n_nodes - len(classes), 0)
    cumulative_counts = np.cumsum(sizes - 1) * extra_count // max(len(X) - len(classes), 1)
    parts = [
        rbfkit.KMeans().fit(X[labels == label], Y[labels == label], int(count), rng)["centers"]
        for label, count in zip(classes, 1 + np.diff(cumulative_counts, prepend=0), strict=True)
    ]
    return np.concatenate(parts, dtype=float), np.repeat(classes, [len(part) for part in parts])


def _compute_update(X: Array, same_class: Array, centers: Array) -> Array:
    """Return the descent direction, (nodes, features). Each row's term is scaled by d⁺ + d⁻ to a length."""
    d2, rows = rbfkit.squared_distances(X, centers), np.arange(len(X))
    correct = np.where(same_class, d2, np.inf).argmin(axis=1)
    incorrect = np.where(same_class, np.inf, d2).argmin(axis=1)
    d_correct, d_incorrect = d2[rows, correct], d2[rows, incorrect]
    mu = (d_correct - d_incorrect) / np.maximum(d_correct + d_incorrect, 1e-300)
    gain = np.cosh(2 * mu) ** -2  # the sigmoid's slope, relative to its slope on the boundary
    weights = np.zeros_like(d2)
    weights[rows, correct] = gain * (1 - mu) / 2
    weights[rows, incorrect] = -gain * (1 + mu) / 2
    update_counts = np.maximum(np.count_nonzero(weights, axis=0), 1)[:, None]
    return np.asarray((weights.T @ X - weights.sum(axis=0)[:, None] * centers) / update_counts)
