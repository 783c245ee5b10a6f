"""The contract of a column encoder."""

from abc import abstractmethod
from typing import ClassVar, Literal, Self

from numpy.random import Generator

from rbfkit.components.contracts.component import Arrays, Component, Traced
from rbfkit.numerics.arrays import Array


class Encoder(Component):
    """Computes the features of the column for which `network.encoders` names it.

    This is the base class of the built-in `Text` and of `ColumnEncoder`, which a plugin subclasses.

    Attributes
    ----------
    reads : {"strings", "numbers"}, default="strings"
        With "strings" the column is read as text whatever its type, and the encoder's features replace the
        built-in ones. With "numbers" it must be numeric, and the features are added to its own.

    Examples
    --------
    >>> import rbfkit
    >>> encoder = rbfkit.NetworkSpec(encoders={"title": "text"}).encoders["title"]
    >>> isinstance(encoder, rbfkit.Encoder), encoder.reads
    (True, 'strings')
    """

    kind = "encoder"
    reads: ClassVar[Literal["strings", "numbers"]] = "strings"


class ColumnEncoder(Encoder):
    """Computes features from the values of one column.

    A subclass defines `name` and `transform`, and any of `embed`, `fit` and `fit_targets`. Only `fit_targets`
    receives the targets, and rbfkit cross-fits it.

    `X` has one entry per row and no missing value. For strings it is an object array of shape (rows,), or the
    rows' vectors if the class defines `embed`. For numbers it is float64 of shape (rows, 1), clipped and
    imputed, with dates in days since 1970.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import ColumnEncoder
    >>> class Length(ColumnEncoder):
    ...     name = "length"
    ...     def transform(self, X, fitted):
    ...         return {"length": np.array([len(string) for string in X])}
    >>> Length().transform(np.array(["red", "green"], object), {})
    {'length': array([3, 5])}
    """

    def embed(self, strings: Array) -> Array:
        """Compute the part of the encoding that depends on a string alone, such as a pretrained model's.

        A process calls it once for each table, and shares the result among all folds and trials.

        Parameters
        ----------
        strings : object ndarray of shape (strings,)
            Distinct nonempty strings, including those of held-out rows.

        Returns
        -------
        ndarray of shape (strings, dimensions)
            Each row must depend only on its string. By default `strings` itself.
        """
        return strings

    def shared(self) -> Self:
        """Return an encoder with the same `embed` result: this one, with the settings `embed` ignores reset.

        Trials for which it returns equal encoders call `embed` only once.
        """
        return self

    def fit(self, X: Array, rng: Generator) -> Arrays:
        """Compute the unsupervised state that `transform` needs. By default there is none.

        Parameters
        ----------
        X : ndarray of shape (rows,) or (rows, dimensions)
            The training rows, at least one.
        rng : numpy.random.Generator
            The only permitted source of random numbers.

        Returns
        -------
        mapping of str to ndarray
            Arrays of numbers or of NumPy's `str` type. Only the arrays and the settings are saved.
        """
        return {}

    def fit_targets(self, X: Array, Y: Array, weights: Array, fitted: Arrays) -> Arrays:
        """Compute the supervised state that `transform` needs. By default there is none.

        It is called on all training rows, for new rows, and on the complement of each of ten folds, for the
        rows of that fold. Groups and duplicates share a fold, and rows in time order use earlier folds alone.
        A feature must have the same meaning after each of these calls, as a prediction of `Y` does.

        Parameters
        ----------
        X : ndarray of shape (rows,) or (rows, dimensions)
            Some of the rows that `fit` received, at least one.
        Y : float64 ndarray of shape (rows, targets)
            Up to eight standardized targets or class indicators, whose weighted mean is 0. It may be all 0.
        weights : ndarray of shape (rows,)
            The sample weights, which are 1 on average in the training rows.
        fitted : mapping of str to ndarray
            The result of `fit`.

        Returns
        -------
        mapping of str to ndarray
            Further arrays, as for `fit`.
        """
        return {}

    @abstractmethod
    def transform(self, X: Array, fitted: Arrays) -> Arrays:
        """Compute the features. Each output row must depend only on its input row.

        Parameters
        ----------
        X : ndarray of shape (rows,) or (rows, dimensions)
            The rows to transform, at least one.
        fitted : mapping of str to ndarray
            The results of `fit` and `fit_targets`.

        Returns
        -------
        mapping of str to ndarray
            The features by name. An array of shape (rows,) is one feature. An array of shape (rows, k) is a
            vector, whose coordinates a learned kernel weights together as one feature.
        """

    def exported(self, X: Traced, fitted: Arrays) -> Traced | None:
        """Compute `transform` for numbers with the NumPy operations that can be exported.

        A subclass that overrides `transform` must override this method too. Strings cannot be traced.

        Parameters
        ----------
        X : Traced of shape (rows, 1)
            Symbolic numbers.
        fitted : mapping of str to ndarray
            The results of `fit` and `fit_targets`.

        Returns
        -------
        Traced of shape (rows, features), or None
            The arrays of `transform`, stacked in order. None, the default, if the encoder cannot be exported.
        """
        return None
