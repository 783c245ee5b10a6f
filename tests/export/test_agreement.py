"""Exports match the model's predictions, including on missing values, unseen categories and outliers."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from helpers.exports import (
    assert_export_agrees,
    compile_library,
    fit_estimator,
    list_names,
    make_mixed_table,
    make_new_rows,
    parametrize_formats,
    predict_expected,
    run_c,
)

import rbfkit
from rbfkit.export.graph import sort_topologically
from rbfkit.export.program import lower_model
from rbfkit.export.to_onnx import serialize_onnx
from rbfkit.numerics.steps import Interpolate
from rbfkit.preprocessing.encoders import ENCODER_TYPES
from rbfkit.preprocessing.encoders.plugin import PluginEncoder
from rbfkit.preprocessing.encoders.text import TextEncoder

LEARNED_SPEC = {"learn": 3, "expand": True, "layers": 2, "max_categories": 5, "hidden_nodes": 21}
AVERAGE_MEMBERS = [
    {"weight": 2, "network": {"hidden_nodes": 5, "ensemble_size": 2, "ensemble_features": 0.7}},
    {"network": {"hidden_nodes": 1, "basis": "multiquadric", "reducers": [{"name": "pca", "n_features": 3}]}},
]
CASES = {
    "learned": ("two", LEARNED_SPEC | {"basis": "matern32", "likelihood": "probit"}),
    "average": ("three", {"members": AVERAGE_MEMBERS}),
    "softmax": (
        "three",
        {"activation": {"name": "softmax", "maximize": "f1_macro"}, "spread": "cluster", "width": 3},
    ),
    "manhattan": ("two", {"scale": "quantile", "distance": "manhattan", "basis": "laplacian", "layers": 2}),
    "hardlims": ("labels", {"scale": "minmax", "reducers": ["information_gain"], "basis": "thin_plate"}),
    "sigmoid": (
        "labels",
        {
            "activation": {"name": "sigmoid", "maximize": "f1_macro"},
            "basis": "inverse_multiquadric",
            "distance": "manhattan",
            "spread": "cluster",
            "width": 9,
        },
    ),
    "log": ("number", LEARNED_SPEC | {"link": "log", "basis": "matern52", "many_levels": "codes"}),
    "identity": ("numbers", {"link": "identity", "refine": 5, "max_categories": 5}),
}


@pytest.fixture(scope="module", params=CASES)
def case_estimator(request):
    return fit_estimator(*CASES[request.param])


@parametrize_formats
def test_export_matches_model_predictions(case_estimator, suffix):
    assert_export_agrees(case_estimator, make_new_rows(), suffix, coverage=0.8)
    if suffix == "c":
        directives = [line for line in Path("model.c").read_text().splitlines() if line.startswith("#")]
        assert directives == ["#include <math.h>", '#include "model.h"']


def test_onnx_graph_is_valid_and_has_only_standard_operators(case_estimator):
    graph = onnx.load_from_string(serialize_onnx(lower_model(case_estimator.model_, 0.9)))
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} <= {"", "ai.onnx.ml"}


def test_learned_case_covers_all_encoder_types():
    encoder = fit_estimator(*CASES["learned"]).model_.networks[0].encoder
    covered = {type(part) for part in (encoder.numeric, *encoder.encoders, *encoder.indicator_encoders)}
    assert covered | {TextEncoder, PluginEncoder} == set(ENCODER_TYPES)  # these two have their own tests
    assert encoder.numeric.bounds[1].min() < 1e6


@parametrize_formats
def test_special_characters_in_names_are_escaped(suffix):
    names = ["a\"b'\\", "*/ x /*", "esc\x1b\\n", "??/ ??=", "größe 温度", "_0", "{0} %s" + "n" * 5000]
    X, targets = make_mixed_table()
    X = X.set_axis(names, axis=1)
    X[names[1]] = X[names[1]].map({"red": '"""\\', "green": "*/??/é", "blue": "'); exit(1) #"})
    classes = np.array(['"\n\\', "*/ ??/ ü", "'''{x}"])
    with pytest.warns(rbfkit.RbfkitWarning):
        estimator = rbfkit.RBFClassifier({"hidden_nodes": 4}, random_state=0).fit(
            X, classes[targets["three"]]
        )
    assert_export_agrees(estimator, X, suffix)
    assert all(path.read_bytes().isascii() for path in Path().glob("model.*") if path.suffix != ".onnx")
    if suffix == "c":
        assert list_names(compile_library().output) == sorted(classes)


def test_onnx_renames_input_that_collides_with_output():
    X = make_mixed_table()[0][["size", "before"]].set_axis(["predicted", "predicted_"], axis=1)
    with pytest.warns(rbfkit.RbfkitWarning, match="'predicted' is the input 'predicted__'"):
        fit_estimator("two", {}, X).export("model.onnx", with_rows=True)
    assert [entry.name for entry in onnx.load("model.onnx").graph.input] == ["predicted__", "predicted_"]


@parametrize_formats
def test_export_matches_model_on_categorical_only_table(suffix):
    estimator = fit_estimator(
        "two", {"max_categories": 2, "hidden_nodes": 3}, make_mixed_table()[0][["town"]]
    )
    assert_export_agrees(estimator, make_new_rows()[["town"]], suffix)


def test_c_treats_out_of_range_codes_as_unseen():
    estimator = fit_estimator(
        "two", {"max_categories": 2, "hidden_nodes": 3}, make_mixed_table()[0][["town"]]
    )
    estimator.export("model.c", with_rows=True)
    library = compile_library()
    output = np.empty(2, np.float32)
    unseen = run_c(library, pd.DataFrame({"town": ["nowhere"]}))["probabilities"][0]
    for code in (8, -7, 1e30, np.inf):
        library.model_predict(np.array([code], np.float32).ctypes, output.ctypes)
        assert np.array_equal(output, unseen)


@parametrize_formats
def test_interpolation_exports_jumps_and_flat_segments(suffix):
    X = pd.DataFrame({name: np.arange(120.0) % 12 - 3 for name in "abc"})
    estimator = fit_estimator("two", {"scale": "none"}, X)
    knots = np.array(
        [[[0, 2, 2, 4, 4], [0, 1, 5, 6, 9]], [[1] * 5, [3] * 5], [[0, 1, 2, 3, 5], [0, 1, 2, 2, 2]]]
    )
    network = replace(estimator.model_.networks[0], steps=(Interpolate(knots.astype(float)),))
    estimator.model_ = replace(estimator.model_, networks=(network,))
    assert_export_agrees(estimator, pd.concat([X[:12], X[:12] + 0.5]), suffix)


def test_canceling_weights_select_double_precision():
    X = make_mixed_table()[0][["before"]]
    estimator = fit_estimator("numbers", {"width": 3, "ridge": 0, "linear": False}, X)
    assert estimator.export("model.c", with_rows=True).precision == "double"
    assert np.allclose(
        run_c(compile_library(), X)["predicted"], predict_expected(estimator, X)["predicted"], atol=1e-3
    )
    assert fit_estimator("two", {"ridge": 0.1}, X).export("model.c", with_rows=True).precision == "float"


def test_layers_share_centers_and_omit_zero_weight_features():
    estimator = fit_estimator("two", LEARNED_SPEC)
    network = estimator.model_.networks[0]
    is_active = np.arange(network.nodes.centers.shape[1]) < 6
    layers = [
        replace(layer, nodes=replace(layer.nodes, spreads=np.where(is_active, 2.0 + index, 1e12)[None]))
        for index, layer in enumerate(network.layers)
    ]
    estimator.model_ = replace(
        estimator.model_, networks=(replace(network, terms=(*layers, *network.terms[2:])),)
    )
    distance_ops = [
        op
        for op in sort_topologically(lower_model(estimator.model_, 0.9).results.values())
        if op.kind == "euclidean"
    ]
    assert [op.data[0].shape for op in distance_ops] == [(6, 21)] * 2
    assert estimator.export("model.c", with_rows=True).difference < 1e-4
    assert Path("model.c").read_text().count(f"[{6 * 21}] = {{") == 1


def test_python_export_accepts_lists_scalars_and_zero_rows():
    X = make_mixed_table()[0][["size", "colour"]].assign(flag=pd.Categorical([1, 2] * 60))
    estimator = fit_estimator("three", {}, X)
    estimator.export("model.py", with_rows=True)
    predict_proba = runpy.run_path("model.py")["predict_proba"]
    rows = {"size": [None, 0.5], "colour": ["RED", pd.NA], "flag": [2.0, 1]}
    expected = predict_expected(estimator, pd.DataFrame(rows))["probabilities"]
    assert np.allclose(predict_proba(rows), expected)
    assert np.allclose(predict_proba({" Size": "", "colour": "red", "flag": "2"}), expected[:1])
    assert predict_proba(X[:0]).shape == (0, 3)
    with pytest.raises(ValueError, match="needs the column 'colour'"):
        predict_proba({"size": [1]})
