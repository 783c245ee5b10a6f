"""`rbfkit predict --quantile`."""

import numpy as np
import pytest
from helpers.interfaces import run_fit, run_predict
from helpers.studies import make_blobs, run_expecting_error

import rbfkit
from rbfkit.network.model import Model


def make_table():
    frame = make_blobs()
    noise = np.random.default_rng(1).normal(size=(2, len(frame)))
    return frame.assign(y=frame["x0"] + noise[0], z=100 * (frame["x1"] + noise[1]))


def test_quantile_columns_match_estimator():
    frame = make_table()
    run_fit(frame)
    table, _ = run_predict(frame, "--quantile", 0.95, "--quantile", 0.025)
    assert list(table) == ["row", "predicted", "low", "high", "quantile_0.95", "quantile_0.025"]
    expected = rbfkit.load("model.rbf").predict_quantiles(frame, [0.95, 0.025])
    np.testing.assert_allclose(table.iloc[:, -2:], expected)
    np.testing.assert_allclose(table["quantile_0.95"], table["high"])


def test_quantiles_of_several_targets_and_distance_share_one_distribution(monkeypatch):
    frame, calls, compute_moments = make_table(), [], Model.compute_moments
    run_fit(frame, "--target", "z")

    def record_call(model, features, *args):
        if len(features) == len(frame):  # loading a model predicts other rows
            calls.append(model.task.columns)
        return compute_moments(model, features, *args)

    monkeypatch.setattr(Model, "compute_moments", record_call)
    table, _ = run_predict(frame, "--quantile", 0.05, "--quantile", 0.95, "--distance")
    assert [target for targets in calls for target in targets] == ["y", "z"]
    for target in "yz":
        np.testing.assert_allclose(table[f"quantile_0.05_{target}"], table[f"low_{target}"])
        np.testing.assert_allclose(table[f"quantile_0.95_{target}"], table[f"high_{target}"])
    np.testing.assert_allclose(table[["distance"]], rbfkit.load("model.rbf").distance(frame))


@pytest.mark.parametrize("value", ["95", "0", "1", "nan"])
def test_quantile_outside_unit_interval_is_rejected(value):
    run_fit(make_table())
    message = run_expecting_error("predict", "model.rbf", "train.csv", "--quantile", value)
    assert f"between 0 and 1, such as 0.95; got {value}" in message


def test_quantile_of_classifier_is_rejected():
    run_fit(make_blobs())
    assert "this is a classifier" in run_expecting_error(
        "predict", "model.rbf", "train.csv", "--quantile", 0.5
    )
