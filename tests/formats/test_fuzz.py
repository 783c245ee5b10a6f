"""Fuzzed study and model files either work or raise `RbfkitError`. FUZZ_EXAMPLES=3000 runs longer."""

import copy
import io
import json
import os
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

import rbfkit
from rbfkit.api.inputs import StudyRequest, prepare_study
from rbfkit.api.models import PredictionOptions, evaluate_file, predict_file
from rbfkit.data.features import Dialect
from rbfkit.errors import RbfkitError
from rbfkit.network.archive import pack_archive, unpack_archive
from rbfkit.network.model_file import read_model
from rbfkit.registry.registry import load_installed_registry
from rbfkit.yaml_io import format_yaml

VERSION_1_DIRECTORY = Path(__file__).with_name("version_1")
TABLE_PATH = VERSION_1_DIRECTORY / "table.csv"
MODEL_BYTES = (VERSION_1_DIRECTORY / "study" / "model.rbf").read_bytes()
STUDY = {
    "data": {"path": str(TABLE_PATH), "target": "kind", "drop": ["mass"]},
    "network": {
        "reducers": {"choose": [[], [{"name": "pca", "n_features": {"low": 1, "high": 3}}, "lda"]]},
        "clusterer": {"name": {"choose": ["kmeans", "random"]}, "per_class": "tune"},
        "hidden_nodes": {"low": 3, "high": 9, "log": True},
        "width": "tune",
    },
    "validation": {"outer": 2, "inner": 2},
    "search": {"metric": "accuracy", "start": [{"hidden_nodes": 4, "reducers": []}], "average": 2},
    "compare": {"basis": ["gaussian", "laplacian"], "network": {"one": {"ridge": 0}}},
    "baselines": ["tree"],
    "seed": 0,
}
KEYWORDS = """choose low high log name tune members scc lda softmax colour kind width.x reducers.0 clusterer.p
groups keep plugins test fold_column order_by max_hidden_nodes max_rows roc_auc ~no-one/x ."""
TOKENS = [*rbfkit.NetworkSpec.model_fields, *rbfkit.StudySpec.model_fields, *KEYWORDS.split()]
tokens = st.sampled_from(TOKENS) | st.text("a.é² :#'\\\0", max_size=4)
numbers = st.integers(-1, 5) | st.sampled_from([0.5, 1e-300, 1e300, 10**400, float("nan"), float("inf")])
trees = st.recursive(
    st.none() | st.booleans() | numbers | tokens,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(tokens, inner, max_size=2),
    max_leaves=4,
)
YAML_SYNTAX = [
    *":-[]{},#&*!|>'\"%@?\n\t ",
    "<<: ",
    "&a ",
    "*a",
    "!!int ",
    "!!float ",
    "!!bool ",
    "---\n",
    "\\ud800",
]


def with_fuzzing(test):
    fuzz_settings = settings(
        max_examples=int(os.environ.get("FUZZ_EXAMPLES", 40)),
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    return seed(0)(fuzz_settings(given(data=st.data())(test)))


def iterate_entries(tree):
    """Yield `(container, key)` for each entry of the nested dicts and lists in `tree`, depth first."""
    if not isinstance(tree, dict | list):
        return
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        yield from iterate_entries(tree[key])


def mutate_tree(data, tree):
    tree = copy.deepcopy(tree)
    for _ in range(data.draw(st.integers(1, 2))):
        entries = list(iterate_entries(tree))
        container, key = entries[data.draw(st.integers(0, len(entries) - 1))]
        change = data.draw(st.sampled_from(["set", "set", "add", "remove"]))
        if change == "remove":
            del container[key]
        else:
            value = data.draw(trees)
            if change == "add" and isinstance(container, dict):
                key = data.draw(tokens)
            container[key] = value
    return tree


def splice_bytes(data, content, fragments):
    for _ in range(data.draw(st.integers(1, 3))):
        offset = data.draw(st.integers(0, len(content)))
        fragment = data.draw(fragments)
        removed_count = data.draw(st.sampled_from([len(fragment), 0, 7]))
        content = content[:offset] + fragment + content[offset + removed_count :]
    return content


def try_study(content):
    Path("study.yaml").write_bytes(content)
    for command in ("optimize", "compare"):
        with suppress(RbfkitError):
            plan = prepare_study(command, StudyRequest("study.yaml")).plan
            assert plan.fingerprint
            assert all(len(fold.train) and len(fold.test) for fold in plan.folds)


def try_model(content):
    with suppress(RbfkitError), warnings.catch_warnings(action="ignore"):
        model = read_model(io.BytesIO(content), "model.rbf", load_installed_registry())
        table = predict_file(model, TABLE_PATH, Dialect(), PredictionOptions(), False, None)[0]
        assert np.isfinite(table.filter(regex="^p_")).all(axis=None)
        scores = evaluate_file(model, TABLE_PATH, Dialect(), None, False, None)[0].scores
        assert json.dumps(scores, allow_nan=False)


def test_unmutated_study_is_valid():
    assert [
        len(prepare_study(command, StudyRequest(STUDY)).plan.configurations)
        for command in ("optimize", "compare")
    ] == [1, 2]


@pytest.mark.parametrize(
    "change",
    [
        {"data": "~no-one/x"},
        {"search": {"start": [{"hidden_nodes": 10**400}]}},
        {"compare": {"basis": [{"name": {"choose": 5}}, "gaussian"]}},
    ],
)
def test_edge_case_study_values_do_not_crash(change):
    try_study(json.dumps(STUDY | change).encode())


@with_fuzzing
def test_mutated_study_values_do_not_crash(data):
    try_study(format_yaml(mutate_tree(data, STUDY)).encode())


@with_fuzzing
def test_spliced_study_text_does_not_crash(data):
    fragments = st.sampled_from(YAML_SYNTAX).map(str.encode) | st.binary(max_size=2)
    try_study(splice_bytes(data, format_yaml(STUDY).encode(), fragments))


@with_fuzzing
def test_mutated_model_header_does_not_crash(data):
    header, arrays = unpack_archive(io.BytesIO(MODEL_BYTES))
    try_model(pack_archive(mutate_tree(data, header), arrays))


@with_fuzzing
def test_mutated_model_arrays_do_not_crash(data):
    header, arrays = unpack_archive(io.BytesIO(MODEL_BYTES))
    name = data.draw(st.sampled_from(sorted(arrays)))
    array = arrays.pop(name)
    shape = data.draw(st.just(array.shape) | st.lists(st.integers(0, 5), max_size=3))
    factor = data.draw(st.sampled_from([1, 0, -1, 100, 1e300, 1e-300, np.nan]))
    with np.errstate(all="ignore"):
        arrays[name] = (np.resize(array, shape) * factor).astype(data.draw(st.sampled_from("dqf?B")))
    try_model(pack_archive(header, arrays))


@with_fuzzing
def test_corrupt_model_bytes_do_not_crash(data):
    try_model(splice_bytes(data, MODEL_BYTES, st.binary(max_size=4)))
