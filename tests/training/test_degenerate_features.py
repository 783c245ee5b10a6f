"""Regression tests for degenerate features on which a fast path gave a wrong network."""

import numpy as np
import pandas as pd
from scipy import sparse

import rbfkit
from rbfkit.network.nodes import DROPPED_FEATURE_SPREAD, Nodes
from rbfkit.training.center_placement import find_row_centers


def test_row_matches_center_only_if_dropped_features_also_match():
    X = np.column_stack([np.linspace(0, 1, 20), np.arange(20) % 4])
    spreads = np.array([[DROPPED_FEATURE_SPREAD, 1]])
    assert find_row_centers(Nodes(X[:4], spreads, "euclidean"), X) is None
    assert find_row_centers(Nodes(X + 1e-9, spreads, "euclidean"), X).tolist() == list(range(20))


def test_sparse_column_with_large_offset_matches_dense_predictions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = X[:, 0] * X[:, 1] > 0
    X[:, 2] = 1.7e9 + rng.uniform(0, 86400, 600)
    estimator = rbfkit.RBFClassifier(random_state=0).fit(sparse.csr_array(X[:400]), y[:400])
    assert estimator.score(sparse.csr_array(X[400:]), y[400:]) > 0.85
    assert np.allclose(estimator.predict_proba(X), estimator.predict_proba(sparse.csr_array(X)))


def test_information_gain_is_symmetric_for_feature_mostly_at_maximum():
    rng = np.random.default_rng(0)
    y = np.arange(1000) < 100
    x = np.where(y, rng.uniform(50, 99, 1000), 100)
    scores = rbfkit.InformationGain().fit(np.c_[x, -x], np.c_[y, ~y], rng)["scores"]
    assert scores[0] == scores[1] > 0.4


def test_rare_categories_are_encoded_as_constant():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": [f"L{n % 150}" for n in range(600)], "x": rng.normal(size=600)})
    y = np.arange(600) % 2 * 10 + X["x"]
    estimator = rbfkit.RBFRegressor({"min_category_rows": 5, "hidden_nodes": 3}, random_state=0).fit(X, y)
    assert np.ptp(estimator.centers_[:, 1]) == 0
