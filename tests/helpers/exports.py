"""A table with every column type, and runners for the Python, C and ONNX exports."""

import ctypes
import runpy
import subprocess
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

import rbfkit

STRICT_COMPILER = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
needs_onnxruntime = pytest.mark.skipif(not find_spec("onnxruntime"), reason="onnxruntime is not installed")
SUFFIXES = ["py", "c", pytest.param("onnx", marks=needs_onnxruntime)]
parametrize_formats = pytest.mark.parametrize("suffix", SUFFIXES)


def make_mixed_table(rows=120, seed=0):
    """Return the feature frame and a dict with one target per task."""
    rng = np.random.default_rng(seed)
    before = rng.normal(50, 20, rows)
    size = rng.normal(size=rows)
    change = rng.normal(size=rows)
    X = pd.DataFrame(
        {
            "before": before,
            "colour": rng.choice(["red", "green", "blue"], rows),
            "after": before + change,
            "size": size,
            "count": rng.poisson(1.5, rows).astype(float),
            "town": rng.choice([f"town {letter}" for letter in "abcdefgh"], rows),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 800, rows), "D"),
        }
    )
    signal = 2 * np.sign(change) + 0.5 * size + (X["colour"] == "red") + 0.2 * rng.normal(size=rows)
    X.loc[::17, "size"] = np.nan
    X.loc[3::19, "colour"] = None
    X.loc[5, "after"] = np.nan
    X.loc[7, "count"] = 1e6
    targets = {
        "two": np.where(signal > 0, "yes", "no"),
        "three": np.digitize(signal, [-1.5, 2]),
        "labels": np.column_stack([signal > 0, size > 0.5, before > 55]).astype(int),
        "number": np.exp(signal.to_numpy() / 2),
        "numbers": np.column_stack([signal, before]),
    }
    return X, targets


def make_new_rows():
    """Return 40 rows that include unseen categories, missing values and an outlier."""
    X = make_mixed_table(40, seed=1)[0]
    X.loc[0, "colour"] = "mauve"
    X.loc[1, "town"] = "nowhere"
    X.loc[2, "town"] = None
    X.loc[4, "before"] = np.nan
    X.loc[6, "day"] = pd.NaT
    X.loc[8, "size"] = 4096.0
    return X


def fit_estimator(target, spec, X=None):
    default_X, targets = make_mixed_table()
    estimator_class = rbfkit.RBFRegressor if target.startswith("number") else rbfkit.RBFClassifier
    spec = spec if "members" in spec else {"hidden_nodes": 7} | spec
    with warnings.catch_warnings(action="ignore", category=rbfkit.RbfkitWarning):
        return estimator_class(spec, random_state=0).fit(default_X if X is None else X, targets[target])


def predict_expected(estimator, X, coverage=0.9):
    with warnings.catch_warnings(action="ignore", category=rbfkit.RbfkitWarning):
        if hasattr(estimator, "classes_"):
            return {"predicted": estimator.predict(X), "probabilities": estimator.predict_proba(X)}
        low, high = estimator.predict_interval(X, coverage)
        return {"predicted": estimator.predict(X), "low": low, "high": high}


def to_export_values(values):
    """Convert a series to an export's input type: floats, days since 1970, or strings."""
    if values.dtype.kind == "M":
        return ((values - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(float)
    return values.to_numpy(float) if values.dtype.kind == "f" else values.fillna("").to_numpy(object)


def run_onnx(path, X):
    import onnxruntime

    onnx.checker.check_model(onnx.load(path), full_check=True)
    session = onnxruntime.InferenceSession(path)
    inputs = {name: to_export_values(values) for name, values in X.items()}
    namespace = {}
    exec(session.get_modelmeta().custom_metadata_map.get("text_encoder", ""), namespace)
    for tensor in session.get_inputs():
        if tensor.type == "tensor(uint8)":
            inputs[tensor.name] = namespace["encode_text"](X[tensor.name])
    results = session.run(None, inputs)
    return {output.name: result for output, result in zip(session.get_outputs(), results, strict=True)}


def run_python_export(path, X):
    module = runpy.run_path(path)
    if "predict_proba" in module:
        return {"predicted": module["predict"](X), "probabilities": module["predict_proba"](X)}
    low, high = module["predict_interval"](X)
    return {"predicted": module["predict"](X), "low": low, "high": high}


def compile_library(stem="model"):
    """Compile `<stem>.c`, with accessors for the name arrays in its header, and load the shared library."""
    flag = f"{stem}_is_text[i]" if f"{stem}_is_text[]" in Path(f"{stem}.h").read_text("utf-8") else "0 * i"
    Path("names.c").write_text(
        f'#include "{stem}.h"\n'
        f"const char *input(int i) {{ return {stem}_input_names[i]; }}\n"
        f"const char *output(int i) {{ return i < {stem.upper()}_OUTPUTS ? {stem}_output_names[i] : 0; }}\n"
        f"const char *category(int i, int k) {{ return {stem}_categories[i][k]; }}\n"
        f"int is_text(int i) {{ return {flag}; }}\n"
    )
    path = Path(tempfile.mkdtemp(dir=".")).resolve() / "model.so"  # dlopen caches by path
    subprocess.run(
        [*STRICT_COMPILER, "-O2", "-shared", "-fPIC", f"{stem}.c", "names.c", "-o", path, "-lm"], check=True
    )
    library = ctypes.CDLL(path)
    library.input.restype = library.output.restype = library.category.restype = ctypes.c_char_p
    return library


def list_names(get_name):
    names = []
    while (name := get_name(len(names))) is not None:
        names.append(name.decode())
    return names


def encode_category(value, categories):
    """Return the index of `value` in `categories`, -1 if it is unseen, or NaN if it is empty."""
    if value in categories:
        return categories.index(value)
    return -1 if value else np.nan


def run_c(library, X, dtype=np.float32):
    """Return the outputs of `model_decide` or `model_interval` for `X`, with arrays of `dtype`.

    Assert that their first output equals that of `model_predict`.
    """
    rows = np.empty(X.shape, dtype)
    suffix = "_double" if dtype is np.float64 else ""
    texts = [(ctypes.c_char_p * X.shape[1])() for _ in rows]
    text_indices = list(filter(library.is_text, range(X.shape[1])))
    for index in range(X.shape[1]):
        if index in text_indices:
            for pointers, value in zip(texts, X[library.input(index).decode()], strict=True):
                pointers[index] = (
                    None if pd.isna(value) else value if type(value) is bytes else value.encode()
                )
            continue
        values = to_export_values(X[library.input(index).decode()])
        if values.dtype == object:
            categories = list_names(lambda k, index=index: library.category(index, k))
            values = [encode_category(value, categories) for value in values]
        rows[:, index] = values
    is_classifier = hasattr(library, f"model_decide{suffix}")
    function_name = "model_decide" if is_classifier else "model_interval"
    output_names = ["probabilities", "predicted"] if is_classifier else ["predicted", "low", "high"]
    results = np.empty((1 + len(output_names), len(X), len(list_names(library.output))), dtype)
    for row, pointers, (prediction, *outputs) in zip(rows, texts, results.swapaxes(0, 1), strict=True):
        inputs = (row.ctypes, pointers) if text_indices else (row.ctypes,)
        library[f"model_predict{suffix}"](*inputs, prediction.ctypes)
        library[function_name + suffix](*inputs, *(output.ctypes for output in outputs))
    assert np.array_equal(results[0], results[1])
    return dict(zip(output_names, results[1:], strict=True))


def assert_export_agrees(estimator, X, suffix, coverage=0.9):
    """Export `estimator` as `model.<suffix>`, and assert that both give the same outputs for `X`."""
    expected = predict_expected(estimator, X, coverage)
    path = f"model.{suffix}"
    assert estimator.export(path, with_rows=True, coverage=coverage).difference is not None
    if suffix == "c":
        actual, tolerance = run_c(compile_library(), X), 5e-4
        if "probabilities" in expected and expected["predicted"].ndim == 1:
            assert (actual["predicted"].sum(axis=1) == 1).all()
            actual["predicted"] = estimator.classes_[actual["predicted"].argmax(axis=1)]
        actual = {name: result.reshape(expected[name].shape) for name, result in actual.items()}
    else:
        actual, tolerance = (run_onnx if suffix == "onnx" else run_python_export)(path, X), 1e-5
    assert actual.keys() == expected.keys()
    for name, result in expected.items():
        assert actual[name].shape == result.shape
        if result.dtype.kind == "f":
            # Clip to the range of float32.
            clipped = (array.astype(float).clip(max=1e38) for array in (actual[name], result))
            np.testing.assert_allclose(*clipped, rtol=tolerance, atol=tolerance)
        else:
            assert actual[name].tolist() == result.tolist()
