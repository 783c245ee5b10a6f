"""Small datasets, typical and degenerate, like the folds that a component receives from real data."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from rbfkit.numerics.arrays import Array


@dataclass(frozen=True)
class SampleDataset:
    scenario: str
    X: Array
    Y: Array


@cache
def get_sample_datasets() -> tuple[SampleDataset, ...]:
    """Return the datasets: typical single-label, multi-label, two with empty classes, then degenerate `X`."""
    rng = np.random.default_rng(0)
    classes = np.arange(48) % 3
    Y = classes[:, None] == np.arange(3)
    X = rng.normal(size=(48, 5)) + 3 * rng.normal(size=(3, 5))[classes]
    labels = np.column_stack([X[:, :3] > np.quantile(X[:, :3], 0.6, axis=0), np.zeros(48, bool)])
    labels[:2] = False
    rare_Y = np.column_stack([np.zeros(48, bool), Y, np.zeros(48, bool)])
    rare_Y[0] = np.arange(5) == 4
    return (
        SampleDataset("on typical data", X, Y),
        SampleDataset("on multi-label data with unlabeled rows and a label that never occurs", X, labels),
        SampleDataset("with a class of no rows and a class of one", X, rare_Y),
        SampleDataset("on rows of one class", X[classes == 1], Y[classes == 1]),
        SampleDataset("with a constant and a repeated feature", np.c_[X, np.ones(48), X[:, 0]], Y),
        SampleDataset("on three distinct rows, repeated", X[np.arange(48) // 16], Y),
        SampleDataset("on rows that are all equal", np.zeros((12, 3)), Y[:12]),
        SampleDataset("on one feature", X[:, :1].copy(), Y),
        SampleDataset("on two rows", X[:2], Y[:2, :2]),
        SampleDataset("with more features than rows", rng.normal(size=(9, 30)), Y[:9]),
        SampleDataset("on unscaled features near 1e6", 1e6 + 1e3 * X, Y),
    )


def make_rng() -> np.random.Generator:
    return np.random.default_rng(1)
