"""Operations common to dense and sparse matrices, and row slicing and sampling."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy
from numpy.random import Generator
from numpy.typing import NDArray

from rbfkit.errors import RbfkitError

type Array = NDArray[Any]
type Matrix = Any  # (rows, features): a NumPy array or a SciPy CSR array

MAX_DENSE_ELEMENTS = 500_000_000


def check_dense_size(row_count: int, column_count: int, description: str, hint: str) -> None:
    """Raise RbfkitError if a dense matrix of this shape would exceed `MAX_DENSE_ELEMENTS`."""
    if row_count * column_count > MAX_DENSE_ELEMENTS:
        raise RbfkitError(
            f"{description} would have {row_count:,} × {column_count:,} cells, over the limit of "
            f"{MAX_DENSE_ELEMENTS:,}. {hint}"
        )


def issparse(X: object) -> bool:
    """Return whether `X` is sparse, without importing `scipy.sparse`.

    That import would add 0.1 s to a prediction on a dense table. For the same reason, the modules that
    prediction uses write `import scipy`, which loads its submodules on first use.
    """
    return "scipy.sparse" in sys.modules and bool(scipy.sparse.issparse(X))


def to_dense(X: Matrix) -> Array:
    if not issparse(X):
        return np.asarray(X)
    if X.ndim == 2:
        row_count, column_count = X.shape
        hint = "Use components that take sparse rows."
        check_dense_size(row_count, column_count, "The sparse table, made dense,", hint)
    return np.asarray(X.toarray())


def concatenate_matrices(parts: list[Matrix], axis: int) -> Matrix:
    """Concatenate `parts` along `axis`. The result is sparse if any part is."""
    if not any(map(issparse, parts)):
        return np.concatenate(parts, axis)
    stack = scipy.sparse.hstack if axis else scipy.sparse.vstack
    return stack(list(map(scipy.sparse.csr_array, parts)), format="csr")


def compute_column_range(X: Matrix) -> tuple[Array, Array]:
    return to_dense(X.min(axis=0)).ravel(), to_dense(X.max(axis=0)).ravel()


def compute_observed_range(X: Matrix) -> tuple[Array, Array]:
    """Return the minimum and maximum of each column, ignoring NaN."""
    if issparse(X):
        return np.ravel(X.nanmin(axis=0).toarray()), np.ravel(X.nanmax(axis=0).toarray())
    return np.fmin.reduce(X), np.fmax.reduce(X)


def get_dense_column(X: Matrix, index: int) -> Array:
    return np.asarray(X[:, [index]].toarray().ravel() if issparse(X) else X[:, index])


def iter_slices(row_count: int, size: int) -> Iterator[slice]:
    """Yield consecutive slices of `size` rows (at least 1) that cover `row_count` rows."""
    return (slice(start, start + max(size, 1)) for start in range(0, row_count, max(size, 1)))


def sample_rows(row_count: int, max_count: int, rng: Generator) -> Array | slice:
    """Return the sorted indices of `max_count` random rows, or a full slice if `row_count <= max_count`."""
    return slice(None) if row_count <= max_count else np.sort(rng.choice(row_count, max_count, replace=False))


def make_strided_slice(row_count: int, max_count: int) -> slice:
    """Return a slice that selects at most `max_count` evenly spaced rows."""
    return slice(None, None, -(-row_count // max_count))


def encode_boolean_rows(Y: Array) -> Array:
    """Return a code from 0 for each row of `Y`, equal for equal rows (a class, or a label set)."""
    packed = np.ascontiguousarray(np.packbits(Y, axis=1))
    keys = packed if packed.shape[1] == 1 else packed.view(f"V{packed.shape[1]}")  # integers sort faster
    return np.asarray(np.unique(keys.ravel(), return_inverse=True)[1])


def has_distinct_values(values: Array, count: int) -> bool:
    """Return whether `values` has at least `count` distinct ones. A short prefix usually decides."""
    return any(len(np.unique(part)) >= count for part in (values[: 100 * count], values))
