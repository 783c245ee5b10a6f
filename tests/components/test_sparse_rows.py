"""Sparse input gives the same results as dense input, without densifying the full matrix."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import rbfkit
from rbfkit.components.clusterers.random_rows import RandomRows
from rbfkit.numerics.distances import find_first_equal_rows


def test_duplicate_rows_are_found_despite_explicit_zeros():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.integers(0, 3, (80, 3)).astype(float))
    X.data[rng.random(X.nnz) < 0.3] = -0.0
    np.testing.assert_array_equal(find_first_equal_rows(X), find_first_equal_rows(X.toarray()))


@pytest.mark.parametrize("clusterer", [rbfkit.KMeans(), RandomRows()], ids=repr)
def test_clustering_peak_memory_is_below_half_of_dense_size(clusterer):
    rng = np.random.default_rng(0)
    X = sparse.random_array((600, 20_000), density=1e-3, format="csr", random_state=rng)
    Y = np.ones((600, 1), bool)
    clusterer.fit(X[:20], Y[:20], 4, rng)  # trigger JIT compilation before tracing
    tracemalloc.start()
    clusterer.fit(X, Y, 4, rng)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * X.shape[0] * X.shape[1] / 2
