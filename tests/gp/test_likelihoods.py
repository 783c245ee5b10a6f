"""The Student-t likelihood, on the full path (every row is a center) and on the sparse one."""

import numpy as np
import pytest
from scipy import sparse

import rbfkit

ROW_COUNT = 200
both_paths = pytest.mark.parametrize("hidden_nodes", [ROW_COUNT, 40], ids=["full", "sparse"])


def make_rows(row_count=ROW_COUNT, seed=0):
    """Return features, noisy targets and the true function."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (row_count, 2))
    expected = np.sin(2 * X[:, 0]) + X[:, 1]
    return X, expected + rng.normal(0, 0.1, row_count), expected


def add_outliers(y, size=15):
    return y + size * (np.arange(len(y)) % 20 == 0)


def fit_regressor(X, y, likelihood="student_t", hidden_nodes=ROW_COUNT, **arguments):
    spec = {"learn": 40, "likelihood": likelihood, "hidden_nodes": hidden_nodes, "link": "identity"}
    return rbfkit.RBFRegressor(spec, random_state=0).fit(X, y, **arguments)


def compute_rmse(model):
    X, _, expected = make_rows(seed=1)
    return np.sqrt(np.mean((model.predict(X) - expected) ** 2))


@both_paths
def test_student_t_resists_outliers(hidden_nodes):
    X, y, _ = make_rows()
    rmse = compute_rmse(fit_regressor(X, add_outliers(y), hidden_nodes=hidden_nodes))
    assert rmse < compute_rmse(fit_regressor(X, add_outliers(y), "gaussian", hidden_nodes)) / 4
    assert rmse < 1.5 * compute_rmse(fit_regressor(X, y, "gaussian", hidden_nodes))


@both_paths
def test_student_t_with_weights_groups_and_sparse_input(hidden_nodes):
    X, y, _ = make_rows()
    is_light = np.arange(ROW_COUNT) % 2 == 1
    arguments = {"sample_weight": np.where(is_light, 0.01, 100.0), "groups": np.arange(ROW_COUNT) // 4}
    y = add_outliers(y, 1e4) + 0.3 * is_light
    assert compute_rmse(fit_regressor(sparse.csr_array(X), y, hidden_nodes=hidden_nodes, **arguments)) < 0.1


@both_paths
def test_outlier_does_not_reduce_posterior_std(hidden_nodes):
    X, y, _ = make_rows()
    # The only rows in this region disagree, so the posterior must not treat it as observed.
    X[:8] = np.random.default_rng(0).normal(2.8, 0.02, (8, 2))
    y[:8] = np.sin(2 * X[:8, 0]) + X[:8, 1]
    outliers = np.r_[y[:8] + 50 * np.array([1, -1, 2, -2, 3, -3, 4, -4]), y[8:]]
    models = [fit_regressor(X, targets, hidden_nodes=hidden_nodes) for targets in (y, outliers)]
    observed_std, outlier_std = (model.predict_posterior_std(X[:1])[0] for model in models)
    assert outlier_std > 3 * observed_std


@both_paths
def test_update_resists_outliers_after_reload(hidden_nodes, tmp_path):
    X, y, _ = make_rows()
    fit_regressor(X, add_outliers(y), hidden_nodes=hidden_nodes).save(tmp_path / "model.rbf")
    model = rbfkit.load(tmp_path / "model.rbf")
    rmse_before = compute_rmse(model)
    X, y, _ = make_rows(600, seed=2)
    assert compute_rmse(model.partial_fit(X, add_outliers(y), force=True)) < rmse_before


@both_paths
@pytest.mark.parametrize("zero_fraction", [0, 0.8])
def test_student_t_keeps_mean_of_skewed_amount(hidden_nodes, zero_fraction):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (ROW_COUNT, 2))
    y = rng.lognormal(5 + 0.5 * X[:, 0], 1.2) * (rng.random(ROW_COUNT) >= zero_fraction)
    model = fit_regressor(X, y, hidden_nodes=hidden_nodes)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.05)


def test_student_t_scales_each_target_separately():
    X, y, expected = make_rows()
    Y = np.column_stack([add_outliers(y), 1000 * add_outliers(y[::-1], -500)[::-1]])
    errors = fit_regressor(X, Y).predict(X) / [1, 1000] - expected[:, None]
    assert np.sqrt(np.mean(errors**2, axis=0)).max() < 0.08


def test_student_t_is_rejected_for_classes():
    with pytest.raises(rbfkit.RbfkitError, match="student_t is not for classification"):
        rbfkit.RBFClassifier({"learn": 1, "likelihood": "student_t"}).fit(np.eye(8), [0, 1] * 4)


@pytest.mark.parametrize("is_searched", [False, True])
@pytest.mark.parametrize("noise", ["gaussian", "outliers", "zeros"])
def test_auto_selects_student_t_for_heavy_tails_only(noise, is_searched):
    X, y, _ = make_rows()
    outliers = add_outliers(y, 6 * np.repeat([1, -1], ROW_COUNT // 2))
    y = {"gaussian": y, "outliers": outliers, "zeros": add_outliers(0 * y) * X[:, 0] ** 2}[noise]
    spec = {"learn": 20, "likelihood": "auto", "hidden_nodes": 40, "expand": True, "ramps": 0}
    if is_searched:
        model = rbfkit.RBFRegressorCV({"choose": [{"hidden_nodes": 30}, spec]}, random_state=0)
    else:
        model = rbfkit.RBFRegressor(spec, random_state=0)
    likelihood = model.fit(X, y).model_.settings["likelihood"]
    assert likelihood == ("student_t" if noise == "outliers" else "gaussian")
