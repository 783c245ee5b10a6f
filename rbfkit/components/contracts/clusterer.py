"""The contract of a clusterer."""

from abc import abstractmethod
from typing import ClassVar

from numpy.random import Generator

from rbfkit.components.contracts.component import Arrays, Component
from rbfkit.numerics.arrays import Array, Matrix


class Clusterer(Component):
    """Computes the centers of the hidden nodes.

    A subclass defines `name` and `fit`.

    Parameters
    ----------
    per_class : bool, default=False
        Whether training calls `fit` once per class, with a node count in proportion to the class's size.

    Attributes
    ----------
    sparse : bool, default=False
        Whether `X` may be a SciPy CSR array. Otherwise it is converted to a dense array.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Clusterer
    >>> class FirstRows(Clusterer):
    ...     name = "first_rows"
    ...     def fit(self, X, Y, n_nodes, rng):
    ...         return {"centers": X[:n_nodes]}
    >>> FirstRows().fit(np.eye(4), np.ones((4, 1), bool), 2, np.random.default_rng(0))["centers"].shape
    (2, 4)
    """

    kind = "clusterer"
    sparse: ClassVar[bool] = False

    per_class: bool = False
    """Cluster the rows of each class, or label, separately. The nodes are allocated by class size."""

    @abstractmethod
    def fit(self, X: Matrix, Y: Array, n_nodes: int, rng: Generator) -> Arrays:
        """Compute about `n_nodes` centers.

        Parameters
        ----------
        X : ndarray or CSR array of shape (rows, features)
            The encoded and scaled training rows.
        Y : bool ndarray of shape (rows, classes)
            The classes of the rows.
        n_nodes : int
            The requested number of centers, at most the number of rows.
        rng : numpy.random.Generator
            The only permitted source of random numbers.

        Returns
        -------
        mapping of str to ndarray
            `centers`, of shape (nodes, features). For `spread: cluster` it may add `deviations`, which are
            positive and have the same shape.
        """
