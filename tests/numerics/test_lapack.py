"""The LAPACK factorizations that are called through ctypes."""

import ctypes

import numpy as np
import pytest
import scipy.linalg

from rbfkit.numerics import lapack


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 2, 70])
def test_routines_match_numpy_and_scipy(size, dtype):
    A, B = (
        np.cov(rows, ddof=0).reshape(size, size)
        for rows in np.random.default_rng(0).normal(size=(2, size, 300))
    )
    factor, whitened, packed = (np.array(matrix, dtype, order="F") for matrix in (A, B, B))
    tolerances = {"atol": 1000 * np.finfo(dtype).eps, "rtol": 0}

    assert lapack.factorize_in_place(factor)
    np.testing.assert_allclose(factor, np.linalg.cholesky(A), **tolerances)
    lapack.whiten_in_place(whitened, factor)
    np.testing.assert_allclose(np.linalg.eigvalsh(whitened), scipy.linalg.eigvalsh(B, A), **tolerances)
    lapack.invert_in_place(factor)
    np.testing.assert_allclose(factor, np.tril(np.linalg.inv(A)), **tolerances)
    diagonal, off_diagonal, _ = lapack.tridiagonalize_in_place(packed)
    lower = np.diag(diagonal) + np.diag(off_diagonal, -1)
    np.testing.assert_allclose(np.linalg.eigvalsh(lower), np.linalg.eigvalsh(B), **tolerances)


def test_factorization_of_indefinite_matrix_returns_false():
    assert not lapack.factorize_in_place(np.asfortranarray([[1.0, 2.0], [2.0, 1.0]]))


@pytest.mark.parametrize("factor", [np.eye(3), np.eye(3, dtype=np.float32, order="F")])
def test_array_with_wrong_order_or_dtype_is_rejected(factor):
    with pytest.raises(ValueError, match="Fortran arrays"):
        lapack.whiten_in_place(np.eye(3, order="F"), factor)


@pytest.mark.parametrize(("is_ilp64", "expected_size"), [(False, 4), (True, 8)])
def test_integer_arguments_have_the_size_of_the_scipy_build(monkeypatch, is_ilp64, expected_size):
    config = scipy.show_config(mode="dicts")
    monkeypatch.setitem(config["Build Dependencies"]["blas"], "cython blas ilp64", is_ilp64)
    monkeypatch.setattr(lapack, "_get_integer_type", lapack._get_integer_type.__wrapped__)
    pointers = []
    monkeypatch.setattr(lapack, "_load_routine", lambda *_: lambda *arguments: pointers.extend(arguments))
    lapack.invert_in_place(np.eye(3, order="F"))
    _, order, _, leading_dimension, info = pointers
    sizes = [ctypes.sizeof(pointer._obj) for pointer in (order, leading_dimension, info)]
    assert sizes == [expected_size] * 3
