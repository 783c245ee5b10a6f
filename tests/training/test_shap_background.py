"""The background rows represent rare values, have the mean prediction, and disclose no training row."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rbfkit
from rbfkit.data.features import Column, Features
from rbfkit.inspection import shapley
from rbfkit.training.shap_background import build_background_rows


def make_table(row_count=1000):
    """Return (X, y), where `claim` is 0 in 97% of the rows and explains most of the variance of y."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(row_count, 3))).add_prefix("x")
    X["claim"] = np.where(np.arange(row_count) % 100 < 3, rng.uniform(5, 10, row_count), 0)
    return X, 10 + X.x0 + 3 * X.claim


def fit_regressor(X, y, **spec):
    return rbfkit.RBFRegressor({"hidden_nodes": 8} | spec, random_state=0).fit(X, y)


@pytest.mark.parametrize("pass_table", [True, False])
def test_effect_of_mostly_zero_column_is_a_curve(pass_table):
    X, y = make_table()
    estimator = fit_regressor(X, y, link="identity")
    curve = estimator.effects(X if pass_table else None, "claim")
    assert len(curve) >= 4
    assert curve.iloc[:, 2].to_numpy() == pytest.approx(10 + 3 * curve.value.to_numpy(float), abs=0.5)
    curve = estimator.effects(columns="x0")
    assert curve.iloc[:, 2].to_numpy() == pytest.approx(y.mean() + curve.value.to_numpy(float), abs=0.2)


@pytest.mark.parametrize("variant", ["identity", "log", "small", "sparse", "wide", "weighted"])
def test_base_is_the_mean_prediction(variant, monkeypatch):
    X, y = make_table()
    X = sparse.csr_array(X.to_numpy()) if variant == "sparse" else X
    weights = 1 + 4.0 * (y > 11) if variant == "weighted" else None
    spec = {"hidden_nodes": 8, "link": "log" if variant == "log" else "identity"}
    estimator = rbfkit.RBFRegressor(spec, random_state=0).fit(X, y, sample_weight=weights)
    if variant == "small":
        estimator = estimator.distill(X, 6)
    if variant == "wide":
        monkeypatch.setattr(shapley, "MAX_BACKGROUND_VALUES", 8)
    result = estimator.contributions(X[:5])
    assert result.base.to_numpy() == pytest.approx(
        np.average(estimator.predict(X), weights=weights), abs=0.02
    )
    assert result.sum(axis=1).to_numpy() == pytest.approx(estimator.predict(X[:5]))


def test_zero_in_mostly_zero_column_has_its_linear_contribution():
    X, y = make_table()
    result = fit_regressor(X, y, link="identity").contributions(X[3:8])
    assert result.claim.to_numpy() == pytest.approx(-3 * X.claim.mean(), abs=0.15)


def test_base_of_classifier_is_the_mean_decision_function():
    X, y = make_table()
    estimator = rbfkit.RBFClassifier({"hidden_nodes": 8}, random_state=0).fit(X, y > 12)
    assert estimator.contributions(X[:1]).base[0] == pytest.approx(
        estimator.decision_function(X).mean(), abs=0.01
    )


def test_no_background_value_comes_from_fewer_than_five_groups():
    groups = np.arange(600) // 6
    values = np.random.default_rng(0).normal(size=(100, 2))[groups]
    values[:, 1] = np.where(groups < 4, 7.5, 0)  # 24 rows, but only four groups
    network = fit_regressor(values, values.sum(axis=1)).model_.networks[0]
    features = Features(values, (Column("a"), Column("b")))
    background = build_background_rows(features, network, np.random.default_rng(0), groups)
    assert not np.isin(background[:, 0], values[:, 0]).any()
    assert not background[:, 1].any()


def test_no_background_row_is_a_unique_training_row():
    X = np.random.default_rng(0).integers(0, 2, (200, 9)).astype(float)
    background = fit_regressor(X, X.sum(axis=1)).model_.background
    assert len(background) >= 12
    assert not (background[:, None] == X).all(axis=2).any()
