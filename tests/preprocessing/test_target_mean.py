"""The lookup table of a high-cardinality column."""

import numpy as np
import pandas as pd

import rbfkit


def test_update_accepts_new_category_in_last_high_cardinality_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=400), "town": rng.choice(list("amnz"), 400)})
    is_new = X["town"] == "m"
    y = X["x"] + is_new
    estimator = rbfkit.RBFRegressor({"hidden_nodes": 15, "max_categories": 2}, random_state=0)
    estimator.fit(X[~is_new], y[~is_new]).partial_fit(X[is_new], y[is_new])
    assert np.abs(estimator.predict(X) - y)[is_new].mean() < 0.3
