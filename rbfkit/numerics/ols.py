"""Orthogonal least squares (Chen, Cowan and Grant, 1991): greedy forward selection of nodes.

It is computed as a pivoted Cholesky factorization of HᵀH. With the selected nodes projected out, node j has
the squared norm `residuals[j]` and the products `cross[j]` with the targets, so selecting it reduces the
squared error by |cross[j]|² / residuals[j].
"""

import numpy as np

from rbfkit.numerics.arrays import Array
from rbfkit.numerics.normal_equations import Moments


def select_nodes(moments: Moments, max_count: int, tolerance: float) -> Array:
    """Return the indices of 1 to `max_count` nodes, in order of selection.

    Selection stops when the error reduction ratio of the best node is at most `tolerance`.
    """
    gram, cross = moments.gram, moments.cross.copy()
    residuals = gram.diagonal().copy()
    floor = 1e-11 * residuals + 1e-24  # below this, a node is linearly dependent on the selected ones
    factor = np.empty((min(max_count, len(gram)), len(gram)))
    selected: list[int] = []
    for step in range(len(factor)):
        squares = (cross**2).sum(axis=1)
        gains = np.divide(squares, residuals, np.zeros(len(gram)), where=residuals > floor)
        best = int(gains.argmax())
        if gains[best] <= (tolerance * moments.total_sum_of_squares if selected else 0):
            break
        selected.append(best)
        norm = np.sqrt(residuals[best])
        factor[step] = (gram[best] - factor[:step, best] @ factor[:step]) / norm
        cross -= np.outer(factor[step], cross[best] / norm)
        residuals -= factor[step] ** 2
        residuals[best] = 0
    return np.array(selected or [0])
