"""Export of plugin components through `exported`, and the errors when that fails."""

from pathlib import Path

import numpy as np
import pytest
from helpers.exports import assert_export_agrees, fit_estimator, make_new_rows, parametrize_formats

import rbfkit


class Cauchy(rbfkit.Basis):
    name = "cauchy"

    def __call__(self, r2):
        return (1 + r2) ** -1.5

    def exported(self, r2):
        return self(r2)


class Sinusoids(rbfkit.Reducer):
    name = "waves"

    def fit(self, X, Y, rng):
        return {"directions": rng.normal(size=(X.shape[1], 3)) / 4}

    def transform(self, X, fitted):
        Z = X @ fitted["directions"]
        Z *= 0.5
        is_inside = (Z > -1) & ~(Z >= 1) | (Z != Z)
        return np.hstack(
            [np.cos(Z), np.tanh(Z[:, :1]), np.where(is_inside, Z, 0), np.log1p(np.abs(Z[:, [2, 0]]))]
        )

    exported = transform


class ReverseOrder(rbfkit.Selector):
    name = "backwards"

    def fit(self, X, Y, rng):
        return {"order": np.arange(X.shape[1])[::-1]}


class Smallest(rbfkit.Compet):
    name = "smallest"

    def decide(self, outputs, fitted):
        return outputs == outputs.min(axis=1, keepdims=True)


class SmallestExported(Smallest):
    name = "smallest_exported"

    def exported(self, outputs, fitted):
        logits = np.clip(fitted["sharpness"] * (outputs - np.max(outputs, axis=1, keepdims=True)), -30, 0)
        return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True), self.decide(outputs, fitted)


class Steeper(Cauchy):
    name = "steeper"

    def __call__(self, r2):
        return (1 + r2) ** -3.0


class SquaredLaplacian(rbfkit.Laplacian):
    name = "squared_laplacian"

    def __call__(self, r2):
        return super().__call__(r2) ** 2


class SquaredLaplacianExported(SquaredLaplacian):
    name = "squared_laplacian_exported"

    def exported(self, r2):
        return super().exported(r2) ** 2


class RenamedSoftmax(rbfkit.Softmax):
    name = "renamed_softmax"


class Mismatched(Steeper):
    name = "wrong"

    def exported(self, r2):
        return np.exp(-4 * np.sqrt(r2))


class Untraceable(Steeper):
    name = "untraceable"

    def exported(self, r2):
        return np.arctan(r2)


class ConstantExport(Steeper):
    name = "formless"

    def exported(self, r2):
        return np.ones(3)


@parametrize_formats
def test_plugins_export_through_exported_method_and_selector_needs_none(suffix):
    spec = {"basis": Cauchy(), "reducers": [ReverseOrder(), Sinusoids()], "activation": SmallestExported()}
    assert_export_agrees(fit_estimator("three", spec), make_new_rows().drop(index=8), suffix)


def test_subclass_inherits_or_extends_builtin_exported_method():
    spec = {"basis": SquaredLaplacianExported(), "activation": RenamedSoftmax()}
    assert_export_agrees(fit_estimator("three", spec), make_new_rows().drop(index=8), ".py")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"basis": SquaredLaplacian()}, "The basis 'squared_laplacian' .* has no exported form"),
        ({"basis": Steeper()}, "The basis 'steeper' .* has no exported form"),
        ({"activation": Smallest()}, "The activation 'smallest' .* has no exported form"),
        ({"basis": Untraceable()}, "'untraceable' .* `np.arctan` cannot be exported"),
        ({"basis": ConstantExport()}, "'formless' .* must return from `exported`"),
        ({"basis": Mismatched()}, "differs from the model by .*, so nothing was written"),
    ],
)
def test_missing_or_incorrect_exported_method_is_rejected(spec, message):
    with pytest.raises(rbfkit.RbfkitError, match=message):
        fit_estimator("three", spec).export("model.py", with_rows=True)
    assert not list(Path().iterdir())
