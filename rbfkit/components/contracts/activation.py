"""The contract of an output activation."""

from abc import abstractmethod
from typing import ClassVar, Literal

from rbfkit.components.contracts.component import Arrays, Component, Traced
from rbfkit.numerics.arrays import Array


class Activation(Component):
    """Maps the raw outputs, (rows, classes) and near ±1, to probabilities and decisions.

    A subclass defines `name`, `task`, `fit`, `probabilities` and `decide`.

    Attributes
    ----------
    task : {"single-label", "multi-label"}
        The task to which the activation applies.
    held_out : bool, default=False
        Whether `fit` receives out-of-sample outputs, which require additional network fits.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Activation
    >>> class Cautious(Activation):
    ...     name, task = "cautious", "multi-label"
    ...     def fit(self, outputs, Y, weights):
    ...         return {}
    ...     def probabilities(self, outputs, fitted):
    ...         return 1 / (1 + np.exp(-outputs.clip(-30, 30)))
    ...     def decide(self, outputs, fitted):
    ...         return outputs > 0.5
    >>> Cautious().decide(np.array([[0.2, 0.9]]), {})
    array([[False,  True]])
    """

    kind = "activation"
    task: ClassVar[Literal["single-label", "multi-label"]]
    held_out: ClassVar[bool] = False

    @abstractmethod
    def fit(self, outputs: Array, Y: Array, weights: Array) -> Arrays:
        """Compute the state that `probabilities` and `decide` need.

        Parameters
        ----------
        outputs : ndarray of shape (rows, classes)
            The network's raw outputs.
        Y : bool ndarray of shape (rows, classes)
            The true classes.
        weights : ndarray of shape (rows,)
            The sample weights.

        Returns
        -------
        mapping of str to ndarray
            All the fitted state. An array named `shift`, of shape (classes,), is added to the raw outputs
            before they are passed to the other methods.
        """

    @abstractmethod
    def probabilities(self, outputs: Array, fitted: Arrays) -> Array:
        """Return the probability of each class.

        Parameters
        ----------
        outputs : ndarray of shape (rows, classes)
            The raw outputs, plus any `shift`.
        fitted : mapping of str to ndarray
            The result of `fit`.

        Returns
        -------
        ndarray of shape (rows, classes)
            Values strictly between 0 and 1. For single-label data each row sums to 1.
        """

    @abstractmethod
    def decide(self, outputs: Array, fitted: Arrays) -> Array:
        """Return the predicted classes. The parameters are as in `probabilities`.

        Returns
        -------
        bool ndarray of shape (rows, classes)
            For single-label data each row has exactly one True.
        """

    def exported(self, outputs: Traced, fitted: Arrays) -> tuple[Traced, Traced] | None:
        """Compute `probabilities` and `decide` with the NumPy operations that can be exported.

        A subclass that overrides either method must override this one too.

        Parameters
        ----------
        outputs : Traced of shape (rows, classes)
            Symbolic raw outputs, plus any `shift`.
        fitted : mapping of str to ndarray
            The result of `fit`.

        Returns
        -------
        pair of Traced of shape (rows, classes), or None
            The probabilities and the decisions. None, the default, if the activation cannot be exported.
        """
        return None
