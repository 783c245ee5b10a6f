"""Training rows as centers."""

from numpy.random import Generator

from rbfkit.components.clusterers.iterative import sample_distinct_rows
from rbfkit.components.contracts import Arrays, Clusterer
from rbfkit.numerics.arrays import Array, Matrix


class RandomRows(Clusterer):
    """Distinct training rows. With all of them and `penalty: norm` this is kernel ridge regression.

    The rows are sampled without replacement. If fewer than `n_nodes` are distinct, all of them are returned.

    Examples
    --------
    >>> from rbfkit import RandomRows
    >>> import numpy as np
    >>> X = np.array([[1.0], [1.0], [2.0]])
    >>> RandomRows().fit(X, np.ones((3, 1), bool), 3, np.random.default_rng(0))["centers"].ravel()
    array([1., 2.])
    """

    name = "random"
    sparse = True

    def fit(self, X: Matrix, Y: Array, n_nodes: int, rng: Generator) -> Arrays:
        return {"centers": sample_distinct_rows(X, n_nodes, rng)}
