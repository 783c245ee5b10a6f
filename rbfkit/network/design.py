"""The design matrix: the columns of every term, side by side.

It is computed in blocks of rows whose size depends only on the column count, and their results are combined
in order. So it is never materialized in full, and any thread count gives identical results.
"""

from dataclasses import dataclass

import numpy as np

from rbfkit.network.terms import RadialTerm, Term, split_weights
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.numerics.exponential import use_compiled_decay
from rbfkit.numerics.threads import map_row_blocks

MAX_BLOCK_COLUMNS = 4096  # with more columns, `matmul` does not materialize even a block of rows
JIT_MIN_ELEMENTS = 2**27  # from this size on, the exponentials take longer than loading numba


@dataclass(frozen=True)
class DesignMatrix:
    X: Matrix
    terms: tuple[Term, ...]
    threads: int = 1
    is_training: bool = False  # training loads numba in any case
    cached_r2: Array | None = None  # the squared distances of the first term at width 1
    width: float = 1.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape[0], sum(map(len, self.terms))

    @property
    def first_layer(self) -> RadialTerm:
        assert isinstance(self.terms[0], RadialTerm)
        return self.terms[0]

    @property
    def _is_jit_enabled(self) -> bool:
        return self.is_training or self.shape[0] * self.shape[1] >= JIT_MIN_ELEMENTS

    def compute_block(self, rows: slice = slice(None)) -> Array:
        """Return these rows of the matrix as a new array, (rows, columns)."""
        parts = self.compute_term_blocks(rows)
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    def compute_term_blocks(self, rows: slice) -> list[Array]:
        """Return these rows of each term's columns."""
        X = self.X[rows]
        r2 = None if self.cached_r2 is None else self.cached_r2[rows] * self.width**-2
        with use_compiled_decay(self._is_jit_enabled):
            parts = [self.first_layer.compute_design(X, r2)]
            parts += [term.compute_design(X) for term in self.terms[1:]]
        return parts

    def matmul(self, weights: Array) -> Array:
        def multiply_block(rows: slice) -> Array:
            if self.shape[1] <= MAX_BLOCK_COLUMNS:
                return np.asarray(self.compute_block(rows) @ weights)
            parts = zip(self.terms, split_weights(weights, self.terms), strict=True)
            with use_compiled_decay(self._is_jit_enabled):
                return np.asarray(sum(term.matmul(self.X[rows], block) for term, block in parts))

        block_size = max(256, 2**18 // self.shape[1])
        return np.concatenate(list(map_row_blocks(multiply_block, self.shape[0], block_size, self.threads)))
