"""Networks with a learned kernel, fitted through the public estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import rbfkit
from rbfkit import NetworkSpec, RBFClassifier, RbfkitError, RBFRegressor
from rbfkit.gp.likelihoods import LIKELIHOODS
from rbfkit.numerics.steps import Ramps
from rbfkit.preprocessing.transforms.extrapolation import Extrapolate
from rbfkit.training import kernel_learning, pipeline

LEARNED_KERNEL_SPEC = {
    "learn": 30,
    "learn_rows": 150,
    "expand": True,
    "layers": 2,
    "clusterer": "random",
    "hidden_nodes": 5000,
}


def make_table(row_count, seed=0):
    """Return (X, signal, y) with a threshold, a category, informative missingness and noise columns."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.lognormal(size=(row_count, 8)), columns=list("abcdefgh"))
    X["region"] = rng.choice(["north", "south", "east"], row_count)
    X.loc[rng.random(row_count) < 0.2, "b"] = np.nan
    signal = 2.0 * (X.a > 1) * (X.region == "north") + 1.5 * X.b.isna()
    return X, signal.to_numpy(), signal.to_numpy() + 0.3 * rng.normal(size=row_count)


def fit_estimator(estimator_class, X, y, fit_params=(), **settings):
    return estimator_class(LEARNED_KERNEL_SPEC | settings, random_state=0).fit(X, y, **dict(fit_params))


def compute_rmse(estimator, X, y):
    return np.sqrt(np.mean((estimator.predict(X) - y) ** 2))


@pytest.mark.parametrize(
    "settings",
    [{}, {"clusterer": "kmeans", "hidden_nodes": 40}, {"reducers": [{"name": "pearson", "n_features": 8}]}],
)
def test_learned_kernel_halves_rmse_of_default_network(settings):
    (X, _, y), (X_test, signal_test, _) = make_table(400), make_table(400, 1)
    baseline_rmse = compute_rmse(RBFRegressor(random_state=0).fit(X, y), X_test, signal_test)
    assert (
        compute_rmse(fit_estimator(RBFRegressor, X, y, **settings), X_test, signal_test) < 0.5 * baseline_rmse
    )


@pytest.mark.parametrize("node_count", [40, 5000])
@pytest.mark.parametrize("task", ["two classes", "three classes", "labels"])
@pytest.mark.parametrize("likelihood", ["gaussian", "probit"])
def test_classes_and_labels_are_learned_and_calibrated(task, likelihood, node_count):
    def make_target(values):
        labels = np.column_stack([values > 0.75, values > 2.75]).astype(int)
        return {"two classes": labels[:, 0], "three classes": labels.sum(axis=1), "labels": labels}[task]

    (X, _, y), (X_test, _, y_test) = make_table(400), make_table(400, 1)
    estimator = fit_estimator(
        RBFClassifier, X, make_target(y), likelihood=likelihood, hidden_nodes=node_count
    )
    is_correct = estimator.predict(X_test) == make_target(y_test)
    assert is_correct.mean() > 0.88
    probabilities = estimator.predict_proba(X_test)
    confidence = (
        np.maximum(probabilities, 1 - probabilities) if task == "labels" else probabilities.max(axis=1)
    )
    assert np.mean(confidence) == pytest.approx(is_correct.mean(), abs=0.07)


@pytest.mark.parametrize("likelihood", ["gaussian", "probit"])
def test_iterative_solver_approximates_cholesky_solver(likelihood, monkeypatch):
    X, _, y = make_table(700)
    direct = fit_estimator(RBFClassifier, X, y > 0.75, likelihood=likelihood).decision_function(X)
    monkeypatch.setattr(LIKELIHOODS[likelihood], "max_cholesky_rows", 0)
    iterative = fit_estimator(RBFClassifier, X, y > 0.75, likelihood=likelihood).decision_function(X)
    assert 0 < np.abs(direct - iterative).mean() < 0.03 * direct.std()


def test_layered_network_matches_its_weights_saved_file_and_finite_differences(tmp_path):
    X, _, y = make_table(200)
    X["before"] = 100 * X.c
    X["after"] = X.before + y
    estimator = fit_estimator(RBFRegressor, X, y, layers=3, link="identity")
    assert len(estimator.centers_) == 3 * estimator.n_hidden_nodes_ == 600
    np.testing.assert_allclose(
        estimator.transform(X) @ estimator.weights_ + estimator.bias_,
        estimator.predict(X)[:, None],
        atol=1e-8,
    )
    estimator.save(tmp_path / "model.rbf")
    np.testing.assert_array_equal(rbfkit.load(tmp_path / "model.rbf").predict(X), estimator.predict(X))
    X_test = X[:20].assign(a=X.a[:20] * 1.01, after=X.after[:20] + 0.013, before=X.before[:20] + 0.007)
    for column in ("a", "before", "after"):
        up, down = (
            estimator.predict(X_test.assign(**{column: X_test[column] + step})) for step in (1e-5, -1e-5)
        )
        np.testing.assert_allclose(
            estimator.gradient(X_test)[:, X.columns.get_loc(column)], (up - down) / 2e-5, atol=0.01
        )


def test_only_informative_difference_of_nearly_equal_columns_is_selected():
    rng = np.random.default_rng(0)
    balance, changes = rng.lognormal(8, 1, 800), rng.normal(size=(2, 800))
    X = pd.DataFrame({"before": balance, "after": balance + changes[0], "other": balance + 30 * changes[1]})
    estimator = fit_estimator(RBFClassifier, X[:400], changes[0, :400] > 0)
    assert estimator.score(X[400:], changes[0, 400:] > 0) > 0.95
    difference_names = [name for name in estimator.prototypes() if name.startswith("mean_") and "−" in name]
    assert difference_names == ["mean_before − after"]


def test_category_codes_capture_interaction_of_high_cardinality_columns():
    rng = np.random.default_rng(0)
    pairs = rng.integers(60, size=(200, 2))
    pair_indices = rng.integers(200, size=1600)
    X = pd.DataFrame(pairs[pair_indices], columns=["user", "door"]).astype("category")
    y = pair_indices % 2
    estimator = fit_estimator(RBFClassifier, X[:1000], y[:1000], many_levels="codes", max_categories=10)
    assert roc_auc_score(y[1000:], estimator.decision_function(X[1000:])) > 0.99


def test_low_weight_rows_have_little_influence():
    (X, _, y), (X_test, signal_test, _) = make_table(400), make_table(300, 1)
    is_corrupted = np.arange(400) % 2 == 0
    weighted = fit_estimator(
        RBFRegressor, X, y + 3 * is_corrupted, {"sample_weight": np.where(is_corrupted, 1e-3, 1)}
    )
    assert compute_rmse(weighted, X_test, signal_test) < 0.35


def test_group_effect_is_not_attributed_to_features():
    def make_grouped_data(seed):
        rng = np.random.default_rng(seed)
        groups = np.arange(400) // 10
        X = np.column_stack([rng.normal(size=(40, 4))[groups], rng.normal(size=400)])
        return X, groups, X[:, 4] + 2 * rng.normal(size=40)[groups]

    (X, groups, y), (X_test, _, _) = make_grouped_data(0), make_grouped_data(1)
    grouped_rmse, ungrouped_rmse = (
        compute_rmse(fit_estimator(RBFRegressor, X, y, fit_params), X_test, X_test[:, 4])
        for fit_params in ({"groups": groups}, {})
    )
    assert grouped_rmse < 0.75 * ungrouped_rmse


def test_trend_extrapolates_with_expanded_features():
    x = np.random.default_rng(0).uniform(0, 1, (200, 1))
    with pytest.warns(rbfkit.RbfkitWarning):
        extrapolated = fit_estimator(RBFRegressor, x, 3 * x[:, 0]).predict(np.full((30, 1), 3.0))
    assert extrapolated[0] > 6


def test_noise_free_data_is_matched_closely():
    X, X_test = np.random.default_rng(0).uniform(-1, 1, (2, 80, 3))
    estimator = fit_estimator(
        RBFRegressor, X, np.sin(2 * X[:, 0]) * X[:, 1], expand=False, layers=1, learn=100
    )
    assert compute_rmse(estimator, X_test, np.sin(2 * X_test[:, 0]) * X_test[:, 1]) < 1e-3


def test_kernel_learning_supports_plugin_basis():
    class Cauchy(rbfkit.Basis):
        name = "learned_cauchy"
        definite = ("euclidean",)

        def __call__(self, r2):
            return 1 / (1 + r2)

    (X, _, y), (X_test, signal_test, _) = make_table(400), make_table(400, 1)
    assert compute_rmse(fit_estimator(RBFRegressor, X, y, basis=Cauchy()), X_test, signal_test) < 0.3


def test_refit_is_warm_started_from_fold_kernels(monkeypatch):
    warm_start_counts = []

    def record_warm_start_count(spec, rows, context, fold_kernels):
        warm_start_counts.append(len(fold_kernels))
        return kernel_learning.learn_kernel(spec, rows, context, fold_kernels)

    monkeypatch.setattr(pipeline, "learn_kernel", record_warm_start_count)
    fit_estimator(RBFRegressor, *make_table(100)[::2])
    assert warm_start_counts == [0, 0, 0, 3]


@pytest.mark.parametrize(
    "settings", [{"learn": 0}, {"learn": 0, "penalty": "norm"}, {"layers": 1, "refine": 200}]
)
def test_expansion_and_layers_work_with_other_solvers(settings):
    (X, _, y), (X_test, signal_test, _) = make_table(400), make_table(400, 1)
    estimator = fit_estimator(RBFRegressor, X, y, **({"hidden_nodes": 60} | settings))
    assert compute_rmse(estimator, X_test, signal_test) < 0.6 * signal_test.std()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"likelihood": "probit"}, "needs `learn`"),
        ({"learn": 5, "basis": "thin_plate"}, "not positive definite"),
        ({"learn": 5, "distance": "manhattan"}, "learns the distance"),
        ({"layers": 2, "refine": 5}, "one layer"),
        ({"learn": 5, "likelihood": "probit"}, "not for regression"),
    ],
)
def test_incompatible_settings_are_rejected_with_reason(settings, message):
    with pytest.raises(RbfkitError, match=message):
        RBFRegressor(NetworkSpec(**settings)).fit(*make_table(30)[::2])


@pytest.mark.parametrize(
    "X", [np.ones((30, 2)), np.arange(60.0).reshape(30, 2) * 1e30, np.eye(30)[:, :2] * 1e-30]
)
def test_degenerate_features_give_finite_probabilities(X):
    estimator = fit_estimator(RBFClassifier, X, np.arange(30) % 2, likelihood="probit")
    assert np.isfinite(estimator.predict_proba(X)).all()


def test_prior_without_learn_emits_warning():
    with pytest.warns(rbfkit.RbfkitWarning, match="`prior: .*` is not used without `learn`"):
        RBFRegressor({"prior": 2}).fit(*make_table(30)[::2])


@pytest.mark.parametrize("node_count", [20, 100])
def test_explicit_ridge_overrides_learned_noise_variance(node_count):
    X, _, y = make_table(100)
    errors = [
        compute_rmse(fit_estimator(RBFRegressor, X, y, ridge=ridge, hidden_nodes=node_count), X, y)
        for ridge in (0, 100)
    ]
    assert errors[0] < 0.5 * errors[1]


def test_node_count_over_limit_is_rejected_before_kernel_learning(monkeypatch):
    monkeypatch.delattr(pipeline, "learn_kernel")
    X = np.random.default_rng(0).normal(size=(14_000, 2))
    with pytest.raises(RbfkitError, match="13,000 hidden nodes is over the limit of 12,000"):
        fit_estimator(RBFRegressor, X, X[:, 0], hidden_nodes=13_000, link="identity")


def test_no_ramp_spans_only_rounding_error():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(300), "D")
    estimator = fit_estimator(
        RBFRegressor, pd.DataFrame({"day": days}), np.asarray(days.day_of_week > 4, float)
    )
    (expansion,) = [step for step in estimator.model_.networks[0].steps if isinstance(step, Extrapolate)]
    (ramps,) = [step for step in expansion.steps if isinstance(step, Ramps)]
    assert np.ptp(ramps.ends, axis=0).min() > 0.01


def test_interval_network_has_no_center_at_outlier():
    X = np.random.default_rng(0).normal(size=(400, 3))
    X[0] = 9
    network = RBFRegressor({"clip": False}, random_state=0).fit(X, X[:, 0]).model_.distribution.network
    assert network.nodes.centers[:, :3].min(axis=1).max() < 4


def test_blockwise_prediction_matches_single_block(monkeypatch):
    X, _, y = make_table(300)
    estimator = fit_estimator(RBFRegressor, X, y)
    expected = estimator.predict(X)
    monkeypatch.setattr("rbfkit.network.design.MAX_BLOCK_COLUMNS", 1)
    np.testing.assert_allclose(estimator.predict(X), expected, atol=1e-6)
