"""A new encoder or scaler is one class and one registration, with storage, gradients and export included."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import rbfkit
from rbfkit.numerics.steps import Step
from rbfkit.preprocessing.encoders import ENCODER_TYPES
from rbfkit.preprocessing.encoders.base import BlockEncoder
from rbfkit.preprocessing.transforms import SCALERS


@dataclass(frozen=True)
class ProductEncoder(BlockEncoder):
    """The product of the first two numeric columns."""

    part_type = "product"

    first: int
    second: int

    @classmethod
    def fit(cls, data):
        yield cls(*data.numeric_columns[:2].tolist())

    def transform(self, batch):
        return [batch.get_numbers([self.first]) * batch.get_numbers([self.second])]

    def backward(self, batch, gradient, column_gradient):
        column_gradient[:, [self.first, self.second]] += gradient * batch.get_numbers(
            [self.second, self.first]
        )

    def get_source_columns(self):
        return np.array([[self.first, self.second]])

    def get_name_suffixes(self, columns):
        return [f" × {columns[self.second].name}"]


@dataclass(frozen=True)
class Softsign(Step):
    part_type = "softsign"

    scale: np.ndarray

    def __call__(self, X):
        return X / (self.scale + np.abs(X))

    exported = __call__

    def backward(self, X, gradient):
        return gradient * self.scale / (self.scale + np.abs(X)) ** 2


@pytest.fixture(params=["encoder", "scaler"])
def estimator_and_data(request, monkeypatch):
    if request.param == "encoder":
        ENCODER_TYPES.append(ProductEncoder)
        request.addfinalizer(ENCODER_TYPES.pop)
    else:
        monkeypatch.setitem(SCALERS, "standard", lambda X, continuous_count: Softsign(X.std(axis=0)))
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"color": rng.choice(["red", "blue"], 80), "a": rng.normal(size=80), "b": rng.normal(size=80)}
    )
    y = X["a"] * X["b"]
    return rbfkit.RBFRegressor({"hidden_nodes": 6}, random_state=0).fit(X, y), X, y


def test_saved_model_predicts_identically(estimator_and_data, tmp_path):
    estimator, X, _ = estimator_and_data
    estimator.save(tmp_path / "model.rbf")
    with np.load(tmp_path / "model.rbf") as archive:
        assert (
            b'"type": "product"' in archive["header.json"] or b'"type": "softsign"' in archive["header.json"]
        )
    assert np.array_equal(rbfkit.load(tmp_path / "model.rbf").predict(X), estimator.predict(X))


def test_export_matches_predictions(estimator_and_data, tmp_path):
    assert estimator_and_data[0].export(tmp_path / "model.py", with_rows=True).difference < 1e-6


def test_gradient_matches_finite_differences(estimator_and_data):
    estimator, X, _ = estimator_and_data
    expected = (estimator.predict(X.assign(b=X["b"] + 1e-6)) - estimator.predict(X)) / 1e-6
    assert np.allclose(np.asarray(estimator.gradient(X))[:, -1], expected, atol=1e-3)


@pytest.mark.parametrize("estimator_and_data", ["encoder"], indirect=True)
def test_new_feature_is_used_named_and_explained(estimator_and_data):
    estimator, X, y = estimator_and_data
    assert estimator.score(X, y) > 0.99
    assert "mean_a × b" in estimator.prototypes()
    assert {"a", "b"} <= set(estimator.contributions(X[:2]))
