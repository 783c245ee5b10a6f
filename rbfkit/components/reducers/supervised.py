"""The conversion of multi-label targets for supervised reducers."""

from typing import Literal

import numpy as np
import scipy

from rbfkit.components.contracts import Reducer
from rbfkit.components.labels import is_single_label
from rbfkit.numerics.arrays import Array, Matrix, encode_boolean_rows


class Supervised(Reducer):
    """A mixin that converts single-label or multi-label targets to single-label tasks, for a reducer.

    The two problem transformations are described by Tsoumakas and Katakis (2007).

    Parameters
    ----------
    multilabel : {"binary_relevance", "label_powerset"}, default="binary_relevance"
        One binary task per label, or one task in which each distinct label set is a class.

    Examples
    --------
    >>> import numpy as np
    >>> import rbfkit
    >>> Y = np.array([[True, True], [True, False], [False, False]])
    >>> rbfkit.Pearson().tasks(Y).shape, rbfkit.Pearson(multilabel="label_powerset").tasks(Y).shape
    ((3, 2), (3, 1))
    """

    multilabel: Literal["binary_relevance", "label_powerset"] = "binary_relevance"
    """Score features against each label and combine, or take each distinct label set as a class."""

    def tasks(self, Y: Array) -> Array:
        """Return the class of each row in each task.

        Parameters
        ----------
        Y : bool ndarray of shape (rows, labels)
            The label matrix.

        Returns
        -------
        int ndarray of shape (rows, tasks)
            Class codes from 0. There is one task per label under binary relevance, and otherwise one.
        """
        if self.multilabel == "label_powerset" or is_single_label(Y):
            return encode_boolean_rows(Y)[:, None]
        return Y.astype(np.int64)


def build_class_indicators(tasks: Array) -> Matrix:
    """Return a sparse indicator matrix, (classes, rows), of the nonempty classes of all tasks."""
    row_count, task_count = tasks.shape
    codes = tasks + np.arange(task_count) * (tasks.max() + 1)
    rows = np.repeat(np.arange(row_count), task_count)
    indicators = scipy.sparse.csr_array((np.ones(codes.size), (codes.ravel(), rows)))
    return indicators[np.flatnonzero(np.diff(indicators.indptr))]
