"""Forward substitution in matrix products alone, so that prediction needs no SciPy and can be exported."""

from typing import Any

import numpy as np

from rbfkit.numerics.arrays import Array, iter_slices

BLOCK_COLUMNS = 256


class TriangularSolver:
    """Solves L z = b for a lower triangular L, one block of unknowns at a time."""

    def __init__(self, L: Array) -> None:
        self._blocks = [
            (block, L[block, : block.start].T.copy(), np.linalg.inv(L[block, block]).T.copy())
            for block in iter_slices(len(L), BLOCK_COLUMNS)
        ]

    def solve(self, B: Any) -> Any:
        """Return (rows, len(L)): the solution for each row of `B`, which is an array or is traced."""
        (block, _, inverse), *others = self._blocks
        Z = B[:, block] @ inverse
        for block, coupling, inverse in others:
            Z = np.hstack([Z, (B[:, block] - Z @ coupling) @ inverse])
        return Z
