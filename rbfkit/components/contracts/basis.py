"""The contract of a basis function."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from rbfkit.components.contracts.component import Component, Traced
from rbfkit.numerics.arrays import Array


class Basis(Component):
    """Maps a squared scaled distance to a hidden node's output.

    A subclass defines `name` and `__call__`.

    Attributes
    ----------
    definite : tuple of {"euclidean", "manhattan"}, default=()
        The distances under which the basis is positive definite in every dimension, as `penalty: norm`
        requires.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Basis
    >>> class Cauchy(Basis):
    ...     name = "cauchy"
    ...     def __call__(self, r2):
    ...         return 1 / (1 + r2)
    >>> r2 = np.array([[1.0, 3.0]])
    >>> Cauchy().slope(r2, Cauchy()(r2)).round(3)
    array([[-0.25 , -0.063]])
    """

    kind = "basis"
    definite: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def __call__(self, r2: Array) -> Array:
        """Evaluate the basis elementwise.

        Parameters
        ----------
        r2 : float32 or float64 ndarray of shape (rows, nodes)
            Nonnegative squared distances, in units of the spread.

        Returns
        -------
        ndarray of shape (rows, nodes)
            A new array of the nodes' outputs.
        """

    def slope(self, r2: Array, value: Array) -> Array:
        """Return the derivative with respect to `r2`.

        The default is a central finite difference. Override it only for speed.

        Parameters
        ----------
        r2 : ndarray of shape (rows, nodes)
            Squared distances, as for `__call__`.
        value : ndarray of shape (rows, nodes)
            The result of `self(r2)`.

        Returns
        -------
        ndarray of shape (rows, nodes)
        """
        step = (r2 + 1e-2) * 1e-2
        low = np.maximum(r2 - step, 0)
        return np.asarray((self(r2 + step) - self(low)) / (r2 + step - low))

    def exported(self, r2: Traced) -> Traced | None:
        """Evaluate the basis with the NumPy operations that can be exported; often just `self(r2)`.

        A subclass that overrides `__call__` must override this method too.

        Parameters
        ----------
        r2 : Traced of shape (rows, nodes)
            Symbolic squared distances.

        Returns
        -------
        Traced of shape (rows, nodes), or None
            None, the default, if the basis cannot be exported.
        """
        return None
