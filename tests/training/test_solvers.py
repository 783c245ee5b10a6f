"""The hidden layer, least squares, node selection and refinement, against reference implementations."""

import numpy as np
import pytest
from helpers import reference_implementations as reference
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

import rbfkit
from rbfkit.data.frames import build_features
from rbfkit.numerics.ridge import RELATIVE_RIDGE_GRID
from rbfkit.training.context import FitContext, StageCache
from rbfkit.training.pipeline import compute_held_out_outputs


def fit_classifier(X, y, sample_weight=None, n_jobs=1, **settings):
    classifier = rbfkit.RBFClassifier({"scale": "none", **settings}, random_state=0, n_jobs=n_jobs)
    return classifier.fit(X, y, sample_weight=sample_weight)


def encode_targets(y):
    return 2.0 * reference.encode_one_hot(y) - 1


@pytest.mark.parametrize("spread", ["global", "cluster", "nearest", "fixed"])
@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_hidden_layer_matches_definition(spread, distance, to_matrix):
    X, y = reference.make_blob_arrays(features=4)
    classifier = fit_classifier(to_matrix(X), y, spread=spread, distance=distance, width=2, hidden_nodes=7)
    scaled = np.abs(X[:, None] - classifier.centers_) / classifier.spreads_
    r2 = (scaled**2).sum(axis=2) if distance == "euclidean" else scaled.sum(axis=2) ** 2
    np.testing.assert_allclose(classifier.transform(to_matrix(X)), np.exp(-r2), atol=1e-10)


def test_spreads_match_definitions():
    X, y = reference.make_blob_arrays(gap=8)
    classifiers = {
        spread: fit_classifier(X, y, spread=spread, hidden_nodes=3)
        for spread in ("global", "cluster", "nearest", "fixed")
    }
    centers = classifiers["fixed"].centers_
    np.testing.assert_allclose(classifiers["fixed"].spreads_, 1)
    np.testing.assert_allclose(classifiers["global"].spreads_, np.sqrt(np.mean(pdist(X) ** 2)), rtol=0.01)
    np.testing.assert_allclose(
        classifiers["nearest"].spreads_[:, 0], np.sqrt((cdist(centers, centers) ** 2).sum(1) / 2)
    )
    deviations = [X[cdist(X, centers).argmin(axis=1) == node].std(axis=0, ddof=1) for node in range(3)]
    np.testing.assert_allclose(classifiers["cluster"].spreads_, np.maximum(deviations, X.std(axis=0) / 5))


@pytest.mark.parametrize("row_count", [90, 2500])
@pytest.mark.parametrize("penalty", ["weights", "norm"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_explicit_ridge_solves_normal_equations(row_count, penalty, is_weighted):
    X, y = reference.make_blob_arrays(row_count)
    weights = np.random.default_rng(0).uniform(0.1, 3, row_count) if is_weighted else None
    classifier = fit_classifier(X, y, weights, ridge=0.05, penalty=penalty, hidden_nodes=12, width=0.5)
    P = classifier.transform(classifier.centers_) if penalty == "norm" else np.eye(12)
    expected = reference.solve_ridge(classifier.transform(X), encode_targets(y), 0.05, P, weights)
    np.testing.assert_allclose(np.vstack([classifier.weights_, classifier.bias_]), expected, atol=1e-6)


@pytest.mark.parametrize("duplicate_count", [0, 7])
def test_one_center_per_row_equals_kernel_ridge_regression(duplicate_count):
    X, y = reference.make_blob_arrays(60)
    X[10 : 10 + duplicate_count] = X[:duplicate_count]
    classifier = fit_classifier(
        X, y, clusterer="random", hidden_nodes=10**6, penalty="norm", ridge=0.3, basis="laplacian"
    )
    H, K = classifier.transform(X), classifier.transform(classifier.centers_)
    assert H.shape == (60, 60 - duplicate_count)
    np.testing.assert_allclose(
        np.vstack([classifier.weights_, classifier.bias_]),
        reference.solve_ridge(H, encode_targets(y), 0.3, K),
        atol=1e-8,
    )


@pytest.mark.parametrize(("node_count", "penalty"), [(15, "weights"), (15, "norm"), (80, "norm")])
def test_automatic_ridge_maximizes_likelihood_or_minimizes_gcv(node_count, penalty):
    X, y = reference.make_blob_arrays(80, gap=1)
    classifier = fit_classifier(
        X, y, clusterer="random", hidden_nodes=node_count, penalty=penalty, basis="laplacian"
    )
    H, T = classifier.transform(X), encode_targets(y) - encode_targets(y).mean(axis=0)
    P = classifier.transform(classifier.centers_) if penalty == "norm" else np.eye(node_count)
    prior = (H - H.mean(axis=0)) @ np.linalg.solve(P, (H - H.mean(axis=0)).T)

    def compute_negative_log_likelihood(ridge):
        covariance = np.eye(80) + prior / ridge
        return np.log(np.sum(T * np.linalg.solve(covariance, T))) + np.linalg.slogdet(covariance)[1] / 79

    def compute_gcv(ridge):
        hat = prior @ np.linalg.inv(prior + ridge * np.eye(80))
        return np.sum((T - hat @ T) ** 2) / (79 - np.trace(hat)) ** 2

    criterion = compute_negative_log_likelihood if penalty == "norm" else compute_gcv
    expected_ridge = min(np.trace(prior) * RELATIVE_RIDGE_GRID[8:], key=criterion)
    np.testing.assert_allclose(
        classifier.weights_, reference.solve_ridge(H, encode_targets(y), expected_ridge, P)[:-1], atol=1e-6
    )


@pytest.mark.parametrize(("row_count", "node_count"), [(5000, 20), (30, 30)])
def test_zero_ridge_gives_minimum_norm_least_squares(row_count, node_count):
    X, y = reference.make_blob_arrays(row_count, 6)
    classifier = fit_classifier(X, y, ridge=0, clusterer="random", hidden_nodes=node_count, width=0.5)
    H, T = classifier.transform(X), encode_targets(y)
    expected = np.linalg.pinv(H - H.mean(axis=0), 1e-12) @ (T - T.mean(axis=0))
    np.testing.assert_allclose(classifier.weights_, expected, atol=1e-7)
    np.testing.assert_allclose(classifier.bias_, T.mean(axis=0) - H.mean(axis=0) @ expected, atol=1e-7)


@pytest.mark.parametrize("ridge", [0, "auto", 1e-3])
def test_inactive_nodes_give_constant_network_and_warning(ridge):
    X, y = reference.make_blob_arrays(200, 8, 2)
    with pytest.warns(rbfkit.RbfkitWarning, match="constant"):
        classifier = fit_classifier(
            100 * X, y % 2 * (np.arange(200) > 50), spread="fixed", hidden_nodes=4, ridge=ridge
        )
    assert np.ptp(classifier.decision_function(100 * X)) < 1e-9


def test_orthogonal_least_squares_matches_forward_selection():
    X, y = reference.make_blob_arrays(gap=1)
    unpruned = fit_classifier(X, y, hidden_nodes=15, width=0.5)
    selected_indices = reference.select_forward(unpruned.transform(X), encode_targets(y), 5)
    np.testing.assert_allclose(
        fit_classifier(X, y, hidden_nodes=15, width=0.5, ols_nodes=5).centers_,
        unpruned.centers_[selected_indices],
    )
    node_counts = [
        fit_classifier(X, y, hidden_nodes=15, width=0.5, ols_tolerance=t).n_hidden_nodes_
        for t in (0.9, 0.05, 1e-6)
    ]
    assert 1 == node_counts[0] < node_counts[1] < node_counts[2]


def test_ensemble_averages_networks_on_feature_subsets():
    X, y = reference.make_blob_arrays(features=8)
    classifier = fit_classifier(X, y, ensemble_size=4, ensemble_features=0.25, hidden_nodes=5)
    members = classifier.model_.networks
    assert classifier.centers_.shape == (20, 2)
    assert len({tuple(member.steps[-1].indices) for member in members}) > 1
    np.testing.assert_allclose(
        classifier.decision_function(X),
        np.mean([m.compute_outputs(build_features(X)) for m in members], axis=0),
    )


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_refinement_improves_accuracy_of_small_network(is_multilabel):
    X = np.random.default_rng(0).normal(size=(2000, 6))
    ring, stripe = np.hypot(X[:, 0], X[:, 1]) < 1.1, np.abs(X[:, 2] - 0.5) < 0.6
    y = np.column_stack([ring, stripe]).astype(int) if is_multilabel else ring
    unrefined, refined = (
        fit_classifier(X[:1000], y[:1000], hidden_nodes=4, refine=steps) for steps in (0, 500)
    )
    assert unrefined.score(X[1000:], y[1000:]) < 0.8 < 0.95 < refined.score(X[1000:], y[1000:])


def test_outputs_are_bitwise_identical_across_thread_counts():
    X, y = reference.make_blob_arrays(9000, 5)
    serial, parallel = (
        fit_classifier(X, y, n_jobs=job_count, hidden_nodes=100).decision_function(X) for job_count in (1, 2)
    )
    np.testing.assert_array_equal(serial, parallel)


def test_outputs_are_independent_of_cache_size_and_order():
    data = reference.make_dataset(*reference.make_blob_arrays(150, 40))
    specs = [
        rbfkit.NetworkSpec(
            reducers=[{"name": "pearson", "n_features": feature_count}], width=width, ridge=ridge
        )
        for feature_count in (35, 38)
        for width in (1, 2)
        for ridge in (0.1, 1)
    ]

    def compute_outputs(order, cache_bytes):
        fold = FitContext(
            data.take(np.arange(100)), 0, data.take(np.arange(100, 150)), StageCache(cache_bytes)
        )
        return {spec: compute_held_out_outputs(spec, fold).tobytes() for spec in order}

    expected = compute_outputs(specs, 2**30)
    assert compute_outputs(specs[::-1], 2**30) == expected
    assert compute_outputs(specs, 50_000) == expected
    assert compute_outputs(specs, 0) == expected
    assert len(set(compute_outputs(specs, 2**30).values())) == len(specs)


def test_node_count_over_limit_is_rejected():
    X, y = reference.make_blob_arrays(20_000)
    with pytest.raises(rbfkit.RbfkitError, match="over the limit of 12,000"):
        fit_classifier(X, y, hidden_nodes=20_000)
