"""ONNX and Python exports normalize the spelling of a categorical value as the model does."""

import runpy
import unicodedata

import numpy as np
import pandas as pd
import pytest
from helpers.exports import needs_onnxruntime, predict_expected

import rbfkit
from rbfkit.export import to_onnx

MISSING_VALUES = [np.nan, None, pd.NA, "", "  ", "?", "NA", " n/a", "NULL", "nan"]
# Each case has the values of the training column, and additional spellings for prediction.
CASES = {
    "words": (
        [
            "red ",
            "dark  blue",
            "Straße",
            unicodedata.normalize("NFD", "café"),
            "a.b (c)",
            "İzmir",
            "\u00e9te\u0301",
            None,
        ],
        ["RED", "\u00a0red", "Dark\tBlue", "STRASSE", "café", "CAFÉ", "axb (c)", "reddish", "darkblue"],
    ),
    "numbers": (
        ["2.0", "1.5", "-30", "0", "beta", "0.001", None],
        [2, 2.0, "02", "+2.00", "1.50", "15", -30.0, "30", "-3e1", "-0.0", "1e-03", ".001", False, "20"],
    ),
    "booleans": (["True", "FALSE", "maybe", None], [True, False, "tRue", 1, "0.0", "2"]),
    "ambiguous": (
        ["Paris", "paris ", "2.0", "02", "TRUE", "1", "na", None],
        [" Paris", "PARIS", "2", "002", "True", 1.0, "Na"],
    ),
    "punctuation": (
        ["!", "!!", "Paris", "a", '"a".', "none", None],
        ["Paris.", "'paris'", "a!", " ! ", "NONE"],
    ),
    "declared": (pd.Categorical(["NA", "EU", "Null", None]), [" NA ", "na", "null", "Null", "eu"]),
    "many": ([f"city {index}" for index in range(300)] + [None], ["CITY 254", "city  255 ", "city 300"]),
}
parametrize_text_formats = pytest.mark.parametrize(
    "suffix", ["py", pytest.param("onnx", marks=needs_onnxruntime)]
)


def fit_on_values(values):
    """Fit a regressor whose prediction differs for each of `values`."""
    indices = np.tile(np.arange(len(values)), 6)
    X = pd.DataFrame({"cell": pd.Series(values).iloc[indices].reset_index(drop=True)})
    options = {"categorical": ["cell"], "target_bounds": (None, None), "random_state": 0}
    return rbfkit.RBFRegressor({"hidden_nodes": 3}, **options).fit(X, np.sqrt(indices + 1))


def predict_with_export(estimator, suffix, values):
    estimator.export(f"model.{suffix}", with_rows=True)
    columns = {"cell": np.array(values, object)}
    if suffix == "py":
        return runpy.run_path("model.py")["predict"](columns)
    import onnxruntime

    return onnxruntime.InferenceSession("model.onnx").run(["predicted"], columns)[0]


@parametrize_text_formats
@pytest.mark.parametrize(("training_values", "other_values"), CASES.values(), ids=CASES)
def test_export_matches_model_on_each_spelling(training_values, other_values, suffix):
    estimator = fit_on_values(training_values)
    values = [*training_values, *other_values, *MISSING_VALUES]
    expected = predict_expected(estimator, pd.DataFrame({"cell": pd.Series(values, dtype=object)}))[
        "predicted"
    ]
    assert len(np.unique(expected[: len(training_values)].round(9))) == len(training_values)
    assert predict_with_export(estimator, suffix, values) == pytest.approx(expected)


@needs_onnxruntime
def test_long_names_are_split_over_several_regular_expressions(capfd):
    names = [f"{index} {'long name ' * 15}" for index in range(70)]
    estimator = fit_on_values(names)
    expected = predict_expected(estimator, pd.DataFrame({"cell": names}))["predicted"]
    assert predict_with_export(estimator, "onnx", [name.upper() for name in names]) == pytest.approx(expected)
    assert "out of memory" not in capfd.readouterr().err


@parametrize_text_formats
def test_export_accepts_zero_rows(suffix):
    assert predict_with_export(fit_on_values(["a", "b", "c"]), suffix, []).shape == (0,)


@needs_onnxruntime
def test_verification_rejects_export_that_matches_only_exact_names(monkeypatch):
    monkeypatch.setattr(to_onnx, "build_category_patterns", lambda categories: [])
    with pytest.raises(rbfkit.RbfkitError, match="differs from the model"):
        fit_on_values(["red", "green", "blue"]).export("model.onnx", with_rows=True)
