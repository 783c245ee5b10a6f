"""Posterior variances, against scikit-learn's Gaussian process and the textbook formulas."""

import numpy as np
import pytest
from scipy.linalg import solve_triangular
from scipy.stats import spearmanr
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

import rbfkit
from rbfkit.data.features import Features
from rbfkit.numerics.triangular import TriangularSolver
from rbfkit.training import posterior

ALL_ROWS = {"clusterer": "random", "hidden_nodes": 10_000}
LEARNED = ALL_ROWS | {"learn": 10, "basis": "matern52"}


def make_data(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (row_count, 2))
    return X, 30 * np.sin(3 * X[:, 0]) + 10 * X[:, 1] + rng.normal(0, 3, row_count)


def fit_model(spec, X, y, weights=None):
    return rbfkit.RBFRegressor(spec, random_state=0, n_jobs=1).fit(X, y, sample_weight=weights).model_


def compute_variances(model, X):
    return model.compute_moments(Features(X, model.columns)).variances[:, 0]


def test_triangular_solver_matches_scipy_across_blocks():
    rng = np.random.default_rng(0)
    L, B = np.tril(rng.normal(size=(600, 600))) + 40 * np.eye(600), rng.normal(size=(5, 600))
    np.testing.assert_allclose(
        TriangularSolver(L).solve(B), solve_triangular(L, B.T, lower=True).T, atol=1e-12
    )


def test_learned_kernel_matches_scikit_learn_with_weights():
    (X, y), X_new = make_data(60), 1.5 * make_data(50, 1)[0]
    weights = np.random.default_rng(2).uniform(1, 5, 60)
    model = fit_model(LEARNED | {"linear": False}, X, y, weights)
    (network,) = model.networks
    process = network.posterior.process
    kernel = ConstantKernel(process.amplitudes[0]) * Matern(network.nodes.spreads[0], nu=2.5)
    kernel += ConstantKernel(1.0)  # the bias
    reference = GaussianProcessRegressor(kernel, alpha=process.noise_variance / weights, optimizer=None)
    Z, Z_new = (network.preprocess(Features(rows, model.columns)) for rows in (X, X_new))
    expected = reference.fit(Z, y).predict(Z_new, return_std=True)[1] ** 2 / process.noise_variance
    np.testing.assert_allclose(
        compute_variances(model, X_new), expected * network.posterior.noise_variances, 1e-6
    )


@pytest.mark.parametrize("centers", [ALL_ROWS, {"hidden_nodes": 12}])
def test_kernel_ridge_matches_bayesian_linear_model_plus_unspanned_kernel(centers):
    (X, y), X_new = make_data(40), 1.5 * make_data(50, 1)[0]
    model = fit_model(centers | {"penalty": "norm", "basis": "laplacian", "ridge": 0.1}, X, y)
    (network,) = model.networks
    node_count, K = len(network.nodes), network.layers[0].compute_norm_matrix()
    H, H_new = (
        np.column_stack(
            [network.build_design(Features(rows, model.columns)).compute_block(), np.ones(len(rows))]
        )
        for rows in (X, X_new)
    )
    penalty = np.diag(np.r_[np.zeros(node_count), 1, 1, 0])
    penalty[:node_count, :node_count] = K
    spanned = np.sum(H_new * np.linalg.solve(H.T @ H + 0.1 * penalty, H_new.T).T, axis=1)
    unspanned = 1 - np.sum(H_new[:, :node_count] * np.linalg.solve(K, H_new[:, :node_count].T).T, axis=1)
    expected = (spanned + unspanned / 0.1) * network.posterior.noise_variances
    np.testing.assert_allclose(compute_variances(model, X_new), expected, 1e-4)


def test_low_rank_variance_is_close_to_exact_and_stores_less(monkeypatch):
    (X, y), X_new = make_data(1100), 1.3 * make_data(200, 1)[0]
    spec = ALL_ROWS | {"penalty": "norm", "basis": "matern32", "width": 0.5}
    exact = compute_variances(fit_model(spec, X, y), X_new)
    monkeypatch.setattr(posterior, "MAX_EXACT_NODES", 1000)
    model = fit_model(spec, X, y)
    approximate = compute_variances(model, X_new)
    assert len(model.networks[0].posterior.weights.columns) == posterior.LANDMARK_COUNT + 2
    assert spearmanr(exact, approximate)[0] > 0.95
    assert 0.9 < np.median(approximate / exact) < 1.3


def test_average_adds_its_members_disagreement():
    X, y = make_data(80)
    members = [{"network": {"hidden_nodes": 4}, "weight": 3}, {"network": {"hidden_nodes": 20}}]
    model = fit_model({"members": members}, X, y)
    features = Features(X, model.columns)
    first, second = (network.compute_outputs(features) for network in model.networks)
    np.testing.assert_allclose(model.compute_moments(features).disagreements, 3 / 16 * (first - second) ** 2)


def test_saved_posterior_shares_the_factor_of_the_update_statistics(tmp_path):
    X, y = make_data(200)
    regressor = rbfkit.RBFRegressor({"hidden_nodes": 20}, random_state=0).fit(X, y)
    regressor.save(tmp_path / "model.rbf")
    loaded = rbfkit.load(tmp_path / "model.rbf")
    (network,) = loaded.model_.networks
    assert network.posterior.weights.packed_factor is network.sufficient_statistics.packed_factor
    np.testing.assert_array_equal(loaded.predict_posterior_std(X), regressor.predict_posterior_std(X))
