"""Clusterers, compared with their formulas and with reference implementations."""

import numpy as np
import pytest
from helpers import reference_implementations as reference
from scipy import sparse
from sklearn.cluster import KMeans

import rbfkit

ITERATIVE_CLUSTERERS = [rbfkit.KMeans, rbfkit.FuzzyCMeans, rbfkit.KHarmonicMeans]


def fit_centers(clusterer, X, node_count, y=None, seed=0):
    Y = np.ones((X.shape[0], 1), bool) if y is None else reference.encode_one_hot(y)
    return clusterer.fit(X, Y, node_count, np.random.default_rng(seed))["centers"]


def stack_and_sort_rows(*arrays):
    order = np.lexsort(arrays[0].T)
    return np.hstack(arrays)[order]


def test_k_harmonic_means_converges_to_reference_value():
    centers = fit_centers(rbfkit.KHarmonicMeans(p=2.8), np.array([[0.0], [1.0], [10.0]]), 1)
    assert centers[0, 0] == pytest.approx(4.33107, abs=1e-5)


@pytest.mark.parametrize("m", [1.5, 2.0])
def test_fuzzy_cmeans_converges_to_fixed_point(m):
    X, _ = reference.make_blob_arrays(gap=4)
    centers = fit_centers(rbfkit.FuzzyCMeans(m=m), X, 3)
    u = reference.compute_distances(X, centers) ** (-2 / (m - 1))
    q = (u / u.sum(axis=1, keepdims=True)) ** m
    np.testing.assert_allclose(q.T @ X / q.sum(axis=0)[:, None], centers, atol=1e-4)


@pytest.mark.parametrize("p", [2.0, 2.8, 3.5])
def test_k_harmonic_means_converges_to_fixed_point(p):
    X, _ = reference.make_blob_arrays(gap=4)
    centers = fit_centers(rbfkit.KHarmonicMeans(p=p), X, 3)
    d = reference.compute_distances(X, centers)
    q = d ** (-p - 2) / (d**-p).sum(axis=1, keepdims=True) ** 2
    np.testing.assert_allclose(q.T @ X / q.sum(axis=0)[:, None], centers, atol=1e-3)


def test_kmeans_inertia_is_close_to_scikit_learn():
    X, _ = reference.make_blob_arrays(3000, 8, 12)
    inertia = np.mean(
        [
            (reference.compute_distances(X, fit_centers(rbfkit.KMeans(), X, 40, seed=seed)).min(1) ** 2).sum()
            for seed in range(3)
        ]
    )
    reference_inertia = np.mean(
        [KMeans(40, n_init=1, random_state=seed).fit(X).inertia_ for seed in range(3)]
    )
    assert inertia < 1.03 * reference_inertia


@pytest.mark.parametrize("clusterer_type", ITERATIVE_CLUSTERERS)
@pytest.mark.parametrize("seed", range(5))
def test_all_25_separated_blobs_are_recovered(clusterer_type, seed):
    true_centers = 10.0 * np.array([(a, b) for a in range(5) for b in range(5)])
    X = np.repeat(true_centers, 40, axis=0) + np.random.default_rng(seed).normal(0, 0.6, (1000, 2))
    assert (
        reference.compute_distances(true_centers, fit_centers(clusterer_type(), X, 25, seed=seed))
        .min(axis=1)
        .max()
        < 1
    )


@pytest.mark.parametrize("clusterer_type", [*ITERATIVE_CLUSTERERS, rbfkit.RandomRows])
def test_sparse_input_matches_dense(clusterer_type):
    X = np.maximum(reference.make_blob_arrays(gap=4)[0], 0)
    np.testing.assert_allclose(
        fit_centers(clusterer_type(), sparse.csr_array(X), 4), fit_centers(clusterer_type(), X, 4), atol=1e-5
    )


def test_fuzzy_cmeans_approaches_kmeans_and_rejects_m_of_one():
    X, _ = reference.make_blob_arrays(gap=6)
    kmeans_centers = fit_centers(rbfkit.KMeans(tolerance=0), X, 3)
    np.testing.assert_allclose(fit_centers(rbfkit.FuzzyCMeans(m=1.0001), X, 3), kmeans_centers, atol=1e-4)
    with pytest.raises(ValueError, match="greater than 1"):
        rbfkit.FuzzyCMeans(m=1)


@pytest.mark.parametrize(("rho", "v0"), [(0, 0.1), (0.01, 0.5), (0.2, 1.0), (0.6, 2.0)])
def test_scc_matches_reference_implementation(rho, v0):
    X, y = reference.make_blob_arrays(60)
    fitted = rbfkit.SCC(rho=rho, v0=v0).fit(X, reference.encode_one_hot(y), 1, None)
    np.testing.assert_allclose(
        stack_and_sort_rows(fitted["centers"], fitted["deviations"]),
        stack_and_sort_rows(*reference.run_scc(X, y, rho, v0)),
        atol=1e-6,
    )


@pytest.mark.parametrize("node_count", [3, 12, 50])
def test_scc_approximates_requested_node_count(node_count):
    X, y = reference.make_blob_arrays(300, 5)
    assert 0.8 * node_count <= len(fit_centers(rbfkit.SCC(), X, node_count, y)) <= node_count


def test_scc_handles_500_features_and_many_label_sets():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(80, 500)), rng.random((80, 12)) < 0.4
    assert len(np.unique(Y, axis=0)) > 70
    fitted = rbfkit.SCC(rho=0).fit(X, Y, 1, rng)
    assert np.isfinite(fitted["centers"]).all()
    assert len(fitted["centers"]) <= 13


@pytest.mark.parametrize("name", ["kmeans", "fuzzy_cmeans", "k_harmonic_means", "scc", "random"])
def test_node_count_is_capped_at_distinct_row_count(name):
    X, y = np.repeat([[0.0, 0], [1, 0], [0, 1], [3, 3]], 10, axis=0), np.repeat([0, 0, 1, 1], 10)
    estimator = rbfkit.RBFClassifier({"clusterer": name, "hidden_nodes": 30}, random_state=0).fit(X, y)
    assert estimator.n_hidden_nodes_ == 4
    assert estimator.score(X, y) == 1


def test_per_class_clustering_assigns_node_to_rare_class():
    X, y = reference.make_blob_arrays(200, classes=2, gap=0.2)
    X[0], y[0] = X.mean(axis=0), 2
    spec = {"scale": "none", "clusterer": {"name": "kmeans", "per_class": True}, "hidden_nodes": 5}
    centers = rbfkit.RBFClassifier(spec, random_state=0).fit(X, y).centers_
    assert len(centers) == 5
    assert reference.compute_distances(X[:1], centers).min() < 1e-9
