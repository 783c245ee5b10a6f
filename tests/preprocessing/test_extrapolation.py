"""Regression beyond the training range: trends, saturation, the log link and updates."""

import numpy as np
import pandas as pd
import pytest
from helpers.exports import assert_export_agrees, parametrize_formats
from scipy import sparse

import rbfkit
from rbfkit.numerics.steps import apply_steps
from rbfkit.preprocessing.metadata import FeatureMetadata
from rbfkit.preprocessing.transforms.extrapolation import fit_extrapolation
from rbfkit.preprocessing.transforms.ramps import fit_expansion

pytestmark = pytest.mark.filterwarnings("ignore:Values far outside")
LEARNED = {
    "learn": 30,
    "learn_rows": 200,
    "expand": True,
    "ramps": 6,
    "basis": "matern52",
    "hidden_nodes": 60,
}


def make_trend(first_year, last_year, row_count):
    rng = np.random.default_rng(row_count)
    X = pd.DataFrame({"year": rng.uniform(first_year, last_year, row_count), "a": rng.normal(size=row_count)})
    return X, 3 * (X.year - 2000) + X.a + rng.normal(size=row_count)


def make_sizes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.lognormal(4, 1, 400), "a": rng.normal(size=400)})
    return X, 3 * X["size"] * np.exp(0.2 * X.a + rng.normal(0, 0.2, 400))


def fit_with_student(spec, X, y):
    teacher = rbfkit.RBFRegressor(spec, random_state=0).fit(X, y)
    return teacher, teacher.distill(X, hidden_nodes=16)


@pytest.fixture(scope="module")
def size_estimators():
    return fit_with_student({"link": "log", "hidden_nodes": 12}, *make_sizes())


@pytest.mark.parametrize("spec", [{}, LEARNED, {"refine": 300, "hidden_nodes": 16}])
def test_trend_continues_past_range(spec):
    X, y = make_trend(2021, 2025, 500)
    for estimator in fit_with_student(spec, *make_trend(2000, 2020, 400)):
        low, high = estimator.predict_interval(X)
        assert abs((estimator.predict(X) - y).mean()) < 1  # the trend adds 9
        assert ((low <= y) & (y <= high)).mean() >= 0.8


def test_trend_continues_under_quantile_scaling():
    X = np.linspace(0, 20, 200)[:, None]
    estimator = rbfkit.RBFRegressor({"scale": "quantile"}, random_state=0).fit(X, 3 * X[:, 0] - 9)
    assert estimator.predict([[-5], [25]]) == pytest.approx([-24, 66], abs=1)


def test_extrapolation_leaves_training_range_unchanged():
    X = np.random.default_rng(0).lognormal(size=(100, 2))
    steps, _ = fit_expansion(X, FeatureMetadata(np.arange(2), np.zeros(2, int)), 6)
    assert np.array_equal(fit_extrapolation(steps, X)(X), apply_steps(steps, X))


def test_saturated_and_skewed_columns_are_extrapolated_moderately():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(size=400), rng.lognormal(size=400)])
    y = 10 * np.tanh(4 * X[:, 0]) + 2 * np.log(X[:, 1]) + rng.normal(0, 0.5, 400)
    X_test = np.array([[1.25, 1], [2, 1], [1, 2 * X[:, 1].max()], [1, 10 * X[:, 1].max()]])
    for estimator in fit_with_student(LEARNED, X, y):
        errors = estimator.predict(X_test) - 10 - 2 * np.log(X_test[:, 1])
        assert (np.abs(errors) < np.ptp(y) * np.array([0.05, 0.1, 0.2, 0.3])).all()


def test_log_link_keeps_proportionality_past_range(size_estimators):
    X = pd.DataFrame({"size": make_sizes()[0]["size"].max() * np.array([1.9, 10]), "a": 0.0})
    for estimator in size_estimators:
        assert (np.abs(np.log2(estimator.predict(X) / (3 * X["size"]))) < 1).all()


def test_log_link_keeps_proportionality_for_sparse_rows():
    X, y = make_sizes()
    estimator = rbfkit.RBFRegressor({"link": "log"}, random_state=0).fit(sparse.csr_array(X), y)
    size = 1.9 * X["size"].max()
    assert estimator.predict(sparse.csr_array([[size, 0]])) == pytest.approx(3 * size, rel=0.3)


def test_exponential_growth_becomes_linear_until_update():
    X = np.linspace(0, 8, 200)[:, None]
    y = np.exp(X[:, 0] + np.random.default_rng(0).normal(0, 0.05, 200))
    estimator = rbfkit.RBFRegressor({"link": "log", "hidden_nodes": 4}, random_state=0).fit(X[:100], y[:100])
    assert estimator.predict([[5]]) == pytest.approx(np.exp(5), rel=0.1)
    rise = estimator.predict([[40]]) - estimator.predict([[39]])
    assert estimator.gradient([[40]])[0] == pytest.approx(rise) and rise < 10 * y[:100].max()
    assert estimator.partial_fit(X[100:], y[100:], force=True).predict([[9]]) == pytest.approx(
        np.exp(9), rel=0.1
    )


def make_distant_rows():
    return pd.DataFrame({"size": [-1, 0.5, 50, 3000, 20_000, 1e9], "a": [0.1, -4, 0.3, 5, 15, 500]})


def test_gradient_past_range_matches_finite_differences(size_estimators):
    X = make_distant_rows()[:-1]
    for estimator in size_estimators:
        differences = [estimator.predict(X + h) - estimator.predict(X - h) for h in 1e-5 * np.eye(2)]
        assert estimator.gradient(X) == pytest.approx(np.transpose(differences) / 2e-5, rel=1e-4, abs=1e-6)


@parametrize_formats
def test_export_agrees_past_range(size_estimators, suffix):
    assert_export_agrees(size_estimators[1], make_distant_rows(), suffix)


def test_monthly_updates_follow_trend():
    rng = np.random.default_rng(0)
    days = np.arange(760)
    X = pd.DataFrame({"date": pd.date_range("2022-01-01", periods=760), "promo": rng.random(760)})
    y = 100 + 0.1 * days + 5 * (X.date.dt.day_of_week > 4) + 8 * X.promo + rng.normal(size=760)
    for estimator in fit_with_student({"hidden_nodes": 12}, X[:400], y[:400]):
        for month in np.split(days[400:], 12):
            assert np.sqrt(np.square(estimator.predict(X.iloc[month]) - y[month]).mean()) < 3
            estimator.partial_fit(X.iloc[month], y[month])
