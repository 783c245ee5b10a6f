"""The contracts of a reducer, a selector and a projection."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Self

from numpy.random import Generator
from pydantic import Field

from rbfkit.components.contracts.component import Arrays, Component, Traced
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.numerics.steps import Gather, Project, Step, apply_steps
from rbfkit.settings import Search


class Reducer(Component):
    """Maps the features to fewer or better ones.

    A subclass defines `name`, `fit` and `transform`. `Selector` and `Projection` need only `name` and `fit`.

    Parameters
    ----------
    n_features : int or None, default=None
        The maximum number of output features.

    Attributes
    ----------
    sparse : bool, default=False
        Whether `X` may be a SciPy CSR array. Otherwise it is converted to a dense array.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Reducer
    >>> class Radius(Reducer):
    ...     name = "radius"
    ...     def fit(self, X, Y, rng):
    ...         return {"mean": X.mean(axis=0)}
    ...     def transform(self, X, fitted):
    ...         return np.linalg.norm(X - fitted["mean"], axis=1, keepdims=True)
    >>> X = np.array([[0.0, 0.0], [6.0, 8.0]])
    >>> Radius().transform(X, Radius().fit(X, np.eye(2, dtype=bool), np.random.default_rng(0)))
    array([[5.],
           [5.]])
    """

    kind = "reducer"
    sparse: ClassVar[bool] = False

    n_features: Annotated[int | None, Field(ge=1), Search(1, 1000, log=True)] = None
    """The maximum number of features to keep."""

    @abstractmethod
    def fit(self, X: Matrix, Y: Array, rng: Generator) -> Arrays:
        """Compute the state that `transform` needs.

        Parameters
        ----------
        X : ndarray or CSR array of shape (rows, features)
            The encoded and scaled training rows.
        Y : bool ndarray of shape (rows, classes)
            The classes of the rows.
        rng : numpy.random.Generator
            The only permitted source of random numbers.

        Returns
        -------
        mapping of str to ndarray
            All the fitted state. Only these arrays and the settings are saved.
        """

    @abstractmethod
    def transform(self, X: Matrix, fitted: Arrays) -> Matrix:
        """Compute the new features. Each output row must depend only on its input row.

        Parameters
        ----------
        X : ndarray or CSR array of shape (rows, features)
            The rows to transform.
        fitted : mapping of str to ndarray
            The result of `fit`.

        Returns
        -------
        ndarray or CSR array of shape (rows, new_features)
            At least one feature, and at most `n_features`.
        """

    def plain_steps(self, fitted: Arrays) -> tuple[Step, ...] | None:
        """Express `transform` as built-in steps, so that a saved model does not need this class.

        Parameters
        ----------
        fitted : mapping of str to ndarray
            The result of `fit`.

        Returns
        -------
        tuple of steps from `rbfkit.numerics.steps`, or None
            None, the default, if `transform` has no such form.
        """
        return None

    def exported(self, X: Traced, fitted: Arrays) -> Traced | None:
        """Compute `transform` with the NumPy operations that can be exported.

        A reducer with `plain_steps` does not need it. A subclass that overrides `transform` must override
        this method too.

        Parameters
        ----------
        X : Traced of shape (rows, features)
            Symbolic rows.
        fitted : mapping of str to ndarray
            The result of `fit`.

        Returns
        -------
        Traced of shape (rows, new_features), or None
            None, the default, if the reducer cannot be exported.
        """
        return None

    def shared(self) -> Self:
        """Return a reducer with the same `fit` result: this one, with the settings `fit` ignores reset.

        Trials for which it returns equal reducers call `fit` only once.
        """
        return self


class StepReducer(Reducer):
    """A reducer whose `transform` is defined by `plain_steps`, and whose `fit` ignores `n_features`."""

    @abstractmethod
    def plain_steps(self, fitted: Arrays) -> tuple[Step, ...]: ...

    def transform(self, X: Matrix, fitted: Arrays) -> Matrix:
        return apply_steps(self.plain_steps(fitted), X)

    def shared(self) -> Self:
        return self.replace(n_features=None)


class Selector(StepReducer):
    """A reducer that ranks features and keeps the first `n_features`, or half of them.

    A subclass defines `name` and `fit`.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Selector
    >>> class Variance(Selector):
    ...     name = "variance"
    ...     def fit(self, X, Y, rng):
    ...         return {"order": np.argsort(-X.var(axis=0))}
    >>> X, selector = np.array([[1.0, 0.0, 2.0], [1.0, 9.0, 3.0]]), Variance(n_features=2)
    >>> selector.select_indices(selector.fit(X, np.eye(2, dtype=bool), np.random.default_rng(0)))
    array([1, 2])
    """

    @abstractmethod
    def fit(self, X: Matrix, Y: Array, rng: Generator) -> Arrays:
        """Rank the features, independently of `n_features`. The parameters are as in `Reducer.fit`.

        Returns
        -------
        mapping of str to ndarray
            `order`, distinct feature indices with the best first, and any other arrays.
        """

    def select_indices(self, fitted: Arrays) -> Array:
        """Return the indices of the selected features, best first, from the result of `fit`."""
        return fitted["order"][: self.n_features or max(1, self.compute_default_count(fitted))]

    def compute_default_count(self, fitted: Arrays) -> int:
        """Return the number of features to select if `n_features` is None."""
        return len(fitted["order"]) // 2

    def plain_steps(self, fitted: Arrays) -> tuple[Step, ...]:
        return (Gather(self.select_indices(fitted)),)


class Projection(StepReducer):
    """A reducer that finds directions and projects on the first `n_features`, or on all.

    A subclass defines `name` and `fit`.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Projection
    >>> class RandomProjection(Projection):
    ...     name = "random_projection"
    ...     def fit(self, X, Y, rng):
    ...         return {"directions": rng.normal(size=(X.shape[1], X.shape[1]))}
    >>> X, reducer = np.eye(5), RandomProjection(n_features=2)
    >>> reducer.transform(X, reducer.fit(X, X > 0, np.random.default_rng(0))).shape
    (5, 2)
    """

    @abstractmethod
    def fit(self, X: Matrix, Y: Array, rng: Generator) -> Arrays:
        """Compute the directions, independently of `n_features`. The parameters are as in `Reducer.fit`.

        Returns
        -------
        mapping of str to ndarray
            `directions`, of shape (features, directions) with the best first, and any other arrays.
        """

    def plain_steps(self, fitted: Arrays) -> tuple[Step, ...]:
        return (Project(fitted["directions"][:, : self.n_features]),)
