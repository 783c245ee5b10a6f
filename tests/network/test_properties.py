"""Invariants of every component on degenerate data. A numeric warning fails any test."""

import io

import numpy as np
import pytest
from helpers import reference_implementations as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import rbfkit
from rbfkit.network.model_file import read_model, serialize_model
from rbfkit.registry.builtin import rbfkit_bases, rbfkit_clusterers, rbfkit_reducers
from rbfkit.registry.registry import load_installed_registry

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")
deterministic_settings = settings(
    derandomize=True, deadline=None, database=None, max_examples=settings().max_examples * 2
)

COLUMN_GENERATORS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "constant": lambda rng, n: np.full(n, 0.1),
    "binary": lambda rng, n: rng.integers(2, size=n),
    "offset": lambda rng, n: 1e9 + 1e-3 * rng.normal(size=n),
    "tiny": lambda rng, n: 1e-9 * rng.normal(size=n),
    "outlier": lambda rng, n: np.where(np.arange(n) == 1, 1e12, rng.normal(size=n)),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.4, np.nan, rng.normal(size=n)),
    "empty": lambda rng, n: np.full(n, np.nan),
}


@st.composite
def draw_table(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    row_count = draw(st.sampled_from([2, 3, 8, 40]))
    kinds = draw(st.lists(st.sampled_from(sorted(COLUMN_GENERATORS)), min_size=1, max_size=6))
    X = np.column_stack([COLUMN_GENERATORS[kind](rng, row_count) for kind in kinds]).astype(float)
    X = np.tile(X, (draw(st.sampled_from([1, 3])), draw(st.sampled_from([1, 1, 9]))))
    if draw(st.booleans()):
        return X, (rng.random((len(X), 3)) < [0, 0.3, 0.7]).astype(int)
    return X, np.array([0, 1, *rng.integers(draw(st.sampled_from([1, 4])), size=len(X) - 2)])


@st.composite
def draw_network_spec(draw):
    def draw_option(*options):
        return draw(st.sampled_from(options))

    spec = {
        "scale": draw_option("standard", "minmax", "quantile", "none"),
        "reducers": [
            reducer_class(n_features=draw_option(None, 1, 50))
            for reducer_class in draw(st.lists(st.sampled_from(rbfkit_reducers()), max_size=2))
        ],
        "clusterer": draw_option(*rbfkit_clusterers())(per_class=draw_option(False, True)),
        "hidden_nodes": draw_option(None, 1, 5, 500),
        "basis": draw_option(*rbfkit_bases())(),
        "distance": draw_option("euclidean", "manhattan"),
        "spread": draw_option("global", "cluster", "nearest", "fixed"),
        "width": draw_option(1, 0.1, 10),
        "ridge": draw_option("auto", 0, 1e-3),
        "ols_nodes": draw_option(None, 3),
        "ensemble_features": draw_option(1, 0.5),
    }
    if spec["distance"] in spec["basis"].definite and spec["spread"] in ("global", "fixed"):
        spec["penalty"] = draw_option("weights", "norm")
    if spec["distance"] == "euclidean":
        spec["refine"] = draw_option(0, 0, 15)
    return spec


@deterministic_settings
@given(draw_table(), draw_network_spec(), st.booleans(), st.booleans())
def test_outputs_are_finite_and_identical_after_reload(table, spec, is_calibrated, is_sparse):
    X, y = table
    activation = ("sigmoid" if y.ndim == 2 else "softmax") if is_calibrated else None
    to_matrix = sparse.csr_array if is_sparse else np.asarray
    classifier = rbfkit.RBFClassifier(spec | {"activation": activation}, random_state=0).fit(to_matrix(X), y)
    rows = to_matrix(np.vstack([X, np.full(X.shape[1], 1e300), -np.ones(X.shape[1])]))
    outputs, probabilities = classifier.decision_function(rows), classifier.predict_proba(rows)
    assert np.isfinite(outputs).all()
    assert ((probabilities > 0) & (probabilities < 1)).all()
    assert y.ndim == 2 or np.allclose(probabilities.sum(axis=1), 1)
    loaded = rbfkit.RBFClassifier.from_model(
        read_model(io.BytesIO(serialize_model(classifier.model_)), "model", load_installed_registry())
    )
    np.testing.assert_array_equal(loaded.predict_proba(rows), probabilities)


@settings(deterministic_settings, max_examples=settings().max_examples)
@given(draw_network_spec(), st.integers(0, 99))
def test_row_outputs_are_independent_of_batch(spec, seed):
    X, y = reference.make_blob_arrays(40, 4, seed=seed)
    classifier = rbfkit.RBFClassifier(spec, random_state=0).fit(X, y)
    single_row_outputs = np.vstack([classifier.decision_function(row[None]) for row in X[:6]])
    tolerance = 1e-11 * (1 + np.abs(classifier.transform(X[:6])).max() * np.abs(classifier.weights_).sum())
    np.testing.assert_allclose(
        classifier.decision_function(X)[:6], single_row_outputs, atol=tolerance, rtol=0
    )


@settings(deterministic_settings, max_examples=settings().max_examples)
@given(draw_network_spec(), st.integers(0, 99), st.sampled_from([(1e3, 1.0), (0, 1e-9), (-7e6, 1e5)]))
def test_outputs_are_invariant_to_affine_map_of_feature(spec, seed, affine_map):
    X, y = reference.make_blob_arrays(120, 4, seed=seed)
    transformed = X.copy()
    offset, factor = affine_map
    transformed[:, 1] = offset + factor * X[:, 1]
    spec |= {"scale": "standard", "ridge": 1e-3, "hidden_nodes": 6}
    before, after = (
        rbfkit.RBFClassifier(spec, random_state=0).fit(Z[:80], y[:80]).decision_function(Z[80:])
        for Z in (X, transformed)
    )
    np.testing.assert_allclose(after, before, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("scale", ["standard", "minmax", "quantile", "none"])
@pytest.mark.parametrize(("offset", "factor"), [(1e9, 1e-4), (0, 1e-9)])
def test_accuracy_is_invariant_to_offset_and_scale(scale, offset, factor):
    X, y = reference.make_blob_arrays(400, gap=1.5)
    X = np.column_stack([X, np.ones(400)])
    before, after = (
        rbfkit.RBFClassifier({"scale": scale}, random_state=0).fit(Z[:200], y[:200]).score(Z[200:], y[200:])
        for Z in (X, offset + factor * X)
    )
    assert after >= before - 0.015 > 0.7
