"""Fields that updates read are stored in format 3, and derived from `settings` in older files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rbfkit
from rbfkit.network.archive import pack_archive, unpack_archive
from rbfkit.network.model_file import serialize_model

SPEC = {"clusterer": "scc", "spread": "cluster", "width": 2, "max_categories": 7, "min_category_rows": 2}
NETWORK_KEYS = ("max_categories", "min_category_rows", "cluster_width")


def fit_classifier():
    X = np.random.default_rng(0).normal(size=(60, 2))
    return rbfkit.RBFClassifier(SPEC, random_state=0).fit(X, X[:, 0] > 0)


def test_missing_fields_are_derived_from_settings():
    classifier = fit_classifier()
    classifier.save("model.rbf")
    with Path("model.rbf").open("rb") as file:
        header, arrays = unpack_archive(file)
    stored_network = header["model"]["networks"][0]
    assert [stored_network.pop(key) for key in NETWORK_KEYS] == [7, 2, 2.0]
    assert header["model"].pop("has_default_size") is True
    Path("old.rbf").write_bytes(pack_archive(header | {"version": 2}, arrays))
    assert serialize_model(rbfkit.load("old.rbf").model_) == serialize_model(classifier.model_)


@pytest.mark.filterwarnings("ignore:Values far outside")
def test_update_does_not_read_settings():
    expected, actual = fit_classifier(), fit_classifier()
    networks = tuple(replace(network, settings={}) for network in actual.model_.networks)
    actual.model_ = replace(actual.model_, networks=networks, settings={})
    X = np.random.default_rng(1).normal(8, 1, size=(30, 2))
    for classifier in (expected, actual):
        classifier.partial_fit(X, X[:, 0] > 8)
    np.testing.assert_array_equal(actual.predict_proba(X), expected.predict_proba(X))
