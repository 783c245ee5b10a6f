"""In-place LAPACK factorizations of the lower triangle of a Fortran-ordered matrix.

SciPy's wrappers do not release the GIL, which serializes threads. These functions call the same routines
through `scipy.linalg.cython_lapack` and ctypes, which releases it.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
import scipy

from rbfkit.numerics.arrays import Array

DTYPE_PREFIXES = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}


def factorize_in_place(matrix: Array) -> bool:
    """Overwrite `matrix` with its lower Cholesky factor; return whether it was positive definite."""
    n, zero = len(matrix), np.zeros(1, matrix.dtype)
    failed = _call_routine("potrf", matrix, "L", n, matrix, n)
    _call_routine("laset", matrix, "U", n - 1, n - 1, zero, zero, matrix[:, 1:], n, has_info=False)
    return not failed


def invert_in_place(cholesky_factor: Array) -> None:
    """Overwrite L with the lower triangle of (L Lᵀ)⁻¹."""
    _call_routine("potri", cholesky_factor, "L", len(cholesky_factor), cholesky_factor, len(cholesky_factor))


def whiten_in_place(matrix: Array, cholesky_factor: Array) -> None:
    """Overwrite `matrix` A with the lower triangle of L⁻¹ A L⁻ᵀ."""
    n = len(matrix)
    _call_routine("sygst", matrix, 1, "L", n, matrix, n, cholesky_factor, n)


def tridiagonalize_in_place(matrix: Array) -> tuple[Array, Array, Array]:
    """Return the diagonal, the subdiagonal and the factors τ of a Householder tridiagonalization.

    `matrix` is overwritten with the reflectors.
    """
    n = len(matrix)
    work_size = n * (8 if n <= 512 else 32)  # determines LAPACK's block size
    sizes = n, n - 1, n - 1, work_size
    diagonal, off_diagonal, tau, work = (np.empty(size, matrix.dtype) for size in sizes)
    _call_routine("sytrd", matrix, "L", n, matrix, n, diagonal, off_diagonal, tau, work, work_size)
    return diagonal, off_diagonal, tau


def _call_routine(name: str, matrix: Array, *arguments: str | int | Array, has_info: bool = True) -> int:
    """Call the routine `name` for the dtype of `matrix`, and return its `info` code.

    LAPACK cannot validate pointers, so the array arguments are validated here.
    """
    integer_type = _get_integer_type()

    def to_pointer(argument: str | int | Array) -> Any:
        if isinstance(argument, str):
            return argument.encode()
        if isinstance(argument, int):
            return ctypes.byref(integer_type(argument))
        is_valid_layout = argument.flags.f_contiguous and argument.flags.writeable
        if not is_valid_layout or argument.dtype != matrix.dtype or matrix.shape != (len(matrix),) * 2:
            raise ValueError(f"{name} needs a square matrix, and writeable Fortran arrays of its type.")
        return argument.ctypes.data

    info = integer_type()
    pointers = [*map(to_pointer, arguments), *([ctypes.byref(info)] if has_info else [])]
    _load_routine(DTYPE_PREFIXES[matrix.dtype] + name, len(pointers))(*pointers)
    return info.value


@cache
def _get_integer_type() -> type[ctypes.c_int32 | ctypes.c_int64]:
    """Return the `blas_int` of `cython_lapack`, which has 64 bits in an ILP64 build of SciPy."""
    blas_config = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    return ctypes.c_int64 if blas_config["cython blas ilp64"] else ctypes.c_int32


@cache
def _load_routine(name: str, argument_count: int) -> Any:
    from numba.extending import get_cython_function_address

    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * argument_count)(address)
