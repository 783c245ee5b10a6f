"""The regressors: scikit-learn's contract, accuracy, intervals and gradients."""

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import rbfkit
from rbfkit.registry.builtin import rbfkit_bases, rbfkit_clusterers, rbfkit_reducers

EXPECTED_FAILED_CHECKS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "the clusterer does not see weights"
    for kind in ("dense", "sparse")
}


def fit_regressor(X, y, **settings):
    return rbfkit.RBFRegressor(settings, random_state=0).fit(X, y)


def make_sine_data(row_count, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (row_count, 3))
    return X, np.sin(1.5 * X[:, 0]) + X[:, 1] ** 2 / 2 + noise * rng.normal(size=row_count)


@parametrize_with_checks(
    [rbfkit.RBFRegressor(), rbfkit.RBFRegressorCV({"width": "tune"}, {"trials": 2})],
    expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS,
)
def test_scikit_learn_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "settings",
    [
        *({"clusterer": c.name} for c in rbfkit_clusterers()),
        *({"basis": b.name} for b in rbfkit_bases()),
        *({"reducers": [{"name": r.name, "n_features": 3}]} for r in rbfkit_reducers()),
        {"clusterer": {"name": "kmeans", "per_class": True}},
        {"clusterer": "random", "hidden_nodes": 300, "penalty": "norm"},
        {"penalty": "norm"},
        {"ridge": 0},
        {"ols_nodes": 20, "hidden_nodes": 80},
        {"refine": 300, "hidden_nodes": 10},
        {"ensemble_size": 2, "linear": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_multioutput", [False, True])
def test_every_component_and_solver_supports_regression(settings, is_multioutput):
    (X, y), (X_test, y_test) = make_sine_data(300), make_sine_data(300, seed=1)
    if is_multioutput:
        y, y_test = np.column_stack([y, 1e4 * X[:, 2]]), np.column_stack([y_test, 1e4 * X_test[:, 2]])
    regressor = fit_regressor(X, y, **settings)
    assert regressor.predict(X_test).shape == y_test.shape and regressor.score(X_test, y_test) > 0.85
    np.testing.assert_allclose(
        np.squeeze(regressor.transform(X_test) @ regressor.weights_ + regressor.bias_),
        regressor.predict(X_test),
        atol=1e-5,
    )


def test_classification_plugin_receives_quantile_bins():
    received_targets = []

    class Spy(rbfkit.LearnedMetric):
        name = "quantile_spy"

        def fit(self, X, Y, rng):
            received_targets.append(Y)
            return super().fit(X, Y, rng)

    X, y = make_sine_data(200)
    fit_regressor(X, y, reducers=[Spy()])
    full_targets = next(Y for Y in received_targets if len(Y) == 200)
    assert full_targets.dtype == bool and (np.diff(full_targets.argmax(axis=1)[np.argsort(y)]) >= 0).all()
    assert full_targets.sum(axis=0).tolist() == [25] * 8
    with pytest.raises(rbfkit.RbfkitError, match="softmax is for single-label data, and this is regression"):
        fit_regressor(X, y, activation="softmax")


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_predictions_are_equivariant_to_target_scale(scale):
    X, y = make_sine_data(100)
    np.testing.assert_allclose(
        fit_regressor(X, y * scale).predict(X) / scale, fit_regressor(X, y).predict(X), atol=1e-5
    )


def test_auto_link_fits_lognormal_target_and_predicts_its_mean():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2600, 4))
    y = 1e5 * np.exp(0.7 * X[:, 0] + 0.5 * X[:, 1] + 0.2 * rng.normal(size=2600))
    auto_link, identity_link = (fit_regressor(X[:600], y[:600], link=link) for link in ("auto", "identity"))
    predicted = auto_link.predict(X[600:])
    low, _ = auto_link.predict_interval(X[600:])
    assert auto_link.score(X[600:], y[600:]) > identity_link.score(X[600:], y[600:]) and low.min() > 0
    assert predicted.mean() == pytest.approx(y[600:].mean(), rel=0.03)
    with pytest.raises(rbfkit.RbfkitError, match="the log link requires a target above 0"):
        fit_regressor(X, y - 1e5, link="log")


def make_heteroscedastic_data(row_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 1, (row_count, 2))
    return X, np.sin(4 * X[:, 0]) + (0.05 + 0.5 * X[:, 1] ** 2) * rng.normal(size=row_count)


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_intervals_have_nominal_coverage_and_adapt_to_noise(coverage):
    (X, y), (X_test, y_test) = make_heteroscedastic_data(1500, 0), make_heteroscedastic_data(4000, 1)
    low, high = fit_regressor(X, y).predict_interval(X_test, coverage)
    is_covered = (low <= y_test) & (y_test <= high)
    is_low_noise = X_test[:, 1] < 0.3
    assert is_covered.mean() == pytest.approx(coverage, abs=0.03)
    assert is_covered[~is_low_noise].mean() == pytest.approx(coverage, abs=0.05)
    assert (high - low)[is_low_noise].mean() < 0.4 * (high - low)[X_test[:, 1] > 0.7].mean()


def test_predicted_std_is_calibrated_and_grows_with_distance():
    (X, y), (X_test, y_test) = make_heteroscedastic_data(1000, 0), make_heteroscedastic_data(2000, 1)
    regressor = fit_regressor(X, y)
    predicted, std = regressor.predict(X_test, return_std=True)
    assert np.std((y_test - predicted) / std) == pytest.approx(1, abs=0.1)
    assert (np.diff(regressor.predict([[0.5, 0.1], [1.5, 0.1], [3, 0.1]], return_std=True)[1]) > 0.2).all()
    with pytest.raises(rbfkit.RbfkitError, match="between 0 and 1"):
        regressor.predict_interval(X_test, 90)


def test_noise_free_data_is_interpolated():
    X, y = make_sine_data(80, noise=0)
    regressor = fit_regressor(X, y, clusterer="random", hidden_nodes=80, width=0.7, ridge=0)
    assert np.abs(regressor.predict(X) - y).max() < 1e-9


def test_linear_trend_is_extrapolated():
    X = np.random.default_rng(0).uniform(0, 10, (200, 2))
    y = 2 * X[:, 0] + np.sin(X[:, 1])
    assert fit_regressor(X, y).predict([[50, 5]]) == pytest.approx(100, rel=0.05)
    assert abs(fit_regressor(X, y, linear=False, width=0.3).predict([[50, 5]])) < 30
    assert abs(fit_regressor(X, y).predict([[1e12, 5]])) < 30  # an outlier is not extrapolated


@pytest.mark.filterwarnings("ignore:Values far outside")
def test_outlier_is_not_extrapolated_with_expanded_features():
    X = np.random.default_rng(0).lognormal(size=(200, 2))
    y = 2 * X[:, 0] + np.sin(X[:, 1])
    assert abs(fit_regressor(X, y, expand=True, learn=20).predict([[1e12, 1]])) < 2 * y.max()


@pytest.mark.filterwarnings("ignore:Some cells lie far")
@pytest.mark.parametrize("outlier", [99, 1e9])
def test_single_outlier_does_not_degrade_search_trials(outlier):
    X, y = make_sine_data(300)
    y = y + 3 * X[:, 2]
    X[17, 2] = outlier
    network = {"learn": 20, "expand": True, "hidden_nodes": 30, "basis": {"choose": ["gaussian", "matern32"]}}
    search = rbfkit.RBFRegressorCV(network, search={"metric": "rmse"}, random_state=0).fit(X, y)
    assert search.trials_["value"].max() < y.std() / 2


class TanhReducer(rbfkit.Reducer):
    name = "squash"

    def fit(self, X, Y, rng):
        return {}

    def transform(self, X, fitted):
        return np.tanh(X)


@pytest.mark.parametrize(
    "settings",
    [
        {"link": "log"},
        {"scale": "quantile", "basis": "multiquadric", "reducers": ["pca"]},
        {"distance": "manhattan", "basis": "inverse_multiquadric", "reducers": ["relevance"]},
        {"refine": 30, "ensemble_size": 2, "ensemble_features": 0.7},
        {"reducers": [TanhReducer()], "spread": "cluster", "width": 3},
    ],
    ids=str,
)
def test_gradient_matches_finite_differences(settings):
    X, y = make_sine_data(150)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(40 * X[:, 2], unit="D")
    frame = pd.DataFrame({"a": 100 * X[:, 0], "kind": ["p", "q"] * 75, "b": X[:, 1], "day": days})
    regressor = fit_regressor(frame, np.column_stack([np.exp(y), 3 + X[:, 0]]), hidden_nodes=12, **settings)
    rows = frame[:20].assign(
        a=lambda f: 0.9 * f["a"], b=lambda f: 0.9 * f["b"], day=days[:20] + pd.Timedelta("1h")
    )
    gradient = regressor.gradient(rows)
    assert gradient.shape == (20, 2, 4) and not gradient[:, :, 1].any()
    for column_index, name, step, step_size in (
        (0, "a", 1e-4, 1e-4),
        (2, "b", 1e-6, 1e-6),
        (3, "day", pd.Timedelta("0.864s"), 1e-5),
    ):
        up, down = (regressor.predict(rows.assign(**{name: rows[name] + sign * step})) for sign in (1, -1))
        np.testing.assert_allclose(
            gradient[:, :, column_index], (up - down) / (2 * step_size), rtol=1e-3, atol=1e-5
        )
