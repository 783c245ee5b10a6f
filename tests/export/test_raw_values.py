"""An export interprets raw table values as the model does."""

import datetime

import numpy as np
import pandas as pd
import pytest

import rbfkit
from rbfkit.export.to_python import execute_source

CODES = np.arange(90) % 3
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(CODES * 40, "D")


def test_export_warns_that_numeric_dates_change_their_unit():
    X = pd.DataFrame({"date": 45_000 + np.arange(90), "noise": np.random.default_rng(0).normal(size=90)})
    estimator = rbfkit.RBFClassifier({"hidden_nodes": 3}, random_state=0).fit(X, CODES)
    with pytest.warns(rbfkit.RbfkitWarning, match="'date' as days since 1970"):
        estimator.export("model.py", with_rows=True)


def fit_classifier(column):
    X = pd.DataFrame({"cell": column, "noise": np.random.default_rng(0).normal(size=90)})
    return X, rbfkit.RBFClassifier({"hidden_nodes": 6}, random_state=0).fit(X, CODES)


@pytest.mark.parametrize(
    "column",
    [
        np.array(["a", "?", "b"])[CODES],
        pd.Categorical(np.array([0.1, 0.2, 0.7], np.float32)[CODES]),
        pd.Categorical(DAYS),
        pd.Categorical(DAYS + pd.Timedelta(hours=10)),
        DAYS.tz_localize("Europe/Paris"),
        [datetime.date(2024, 1 + code, 1) for code in CODES],
    ],
)
def test_python_export_matches_model_on_raw_training_table(column, tmp_path):
    X, estimator = fit_classifier(column)
    estimator.export(tmp_path / "m.py")
    predict_proba = execute_source((tmp_path / "m.py").read_text())["predict_proba"]
    assert predict_proba(X) == pytest.approx(estimator.predict_proba(X))
