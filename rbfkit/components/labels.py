"""Conversion of a label matrix, (rows, labels), to one class per row."""

import numpy as np

from rbfkit.numerics.arrays import Array


def is_single_label(Y: Array) -> bool:
    return bool((Y.sum(axis=1) == 1).all())


def rarest_label(Y: Array) -> Array:
    """Return the index of each row's least frequent label, which is its most informative one.

    Parameters
    ----------
    Y : bool ndarray of shape (rows, labels)
        The label matrix.

    Returns
    -------
    int ndarray of shape (rows,)
        For single-label data, the class. A row without a label gets the extra class `Y.shape[1]`.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import rarest_label
    >>> rarest_label(np.array([[True, True], [True, False], [False, False]]))
    array([1, 0, 2])
    """
    frequencies = np.where(Y, Y.sum(axis=0, dtype=np.int32), len(Y) + 1)
    return np.asarray(np.where(Y.any(axis=1), frequencies.argmin(axis=1), Y.shape[1]))
