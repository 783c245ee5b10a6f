"""ReliefF feature selection (Kononenko, 1994).

A feature's score is its mean difference between a row and the nearest rows of each other class (misses),
weighted by that class's prior, minus its mean difference to the nearest rows of the same class (hits).
"""

from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

import rbfkit
from rbfkit import Array


class ReliefF(rbfkit.Supervised, rbfkit.Selector):
    """Keeps features that separate neighbors of different classes. Choose it when features interact."""

    name = "relieff"

    neighbors: Annotated[int, Field(ge=1), rbfkit.Search(1, 30, log=True)] = 10
    """The number of nearest rows of each class that a row is compared with."""
    samples: Annotated[int, Field(ge=1)] = 200
    """The maximum number of rows whose neighbors are searched."""

    def fit(self, X: Array, Y: Array, rng: Generator) -> rbfkit.Arrays:
        spans = np.ptp(X, axis=0)
        X, tasks = X / np.where(spans > 0, spans, 1), self.tasks(Y)
        rows = rng.permutation(len(X))[: self.samples]
        scores = np.zeros(X.shape[1])
        for row in rows:
            differences = np.abs(X - X[row])
            others = np.argsort(differences.sum(axis=1), kind="stable")
            others = others[others != row]
            weights = np.zeros(len(X))
            for classes in tasks.T:
                weights[others] += self._compute_weights(classes[others], classes[row])
            scores += weights @ differences
        scores /= len(rows) * tasks.shape[1]
        return {"order": np.argsort(-scores, kind="stable"), "scores": scores}

    def _compute_weights(self, classes: Array, row_class: int) -> Array:
        """Return each other row's weight in the score. `classes` has their classes, nearest row first."""
        sizes = np.bincount(classes, minlength=row_class + 1)
        class_weights = sizes / max(len(classes) - sizes[row_class], 1)
        class_weights[row_class] = -1
        by_class = np.argsort(classes, kind="stable")
        ranks = np.empty_like(by_class)
        ranks[by_class] = np.arange(len(classes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        neighbor_counts = np.minimum(sizes[classes], self.neighbors)
        return np.where(ranks < self.neighbors, class_weights[classes] / neighbor_counts, 0)
