"""A fit's cache is freed by reference counting when the fit ends."""

import gc

import pytest
from helpers.studies import FIXED_NETWORK, SEARCHED_NETWORK, make_blobs, make_study

import rbfkit
from rbfkit.training.pipeline import NetworkFit

X, y = make_blobs().drop(columns="y"), make_blobs()["y"]


def count_network_fits():
    return sum(type(instance) is NetworkFit for instance in gc.get_objects())


@pytest.mark.parametrize(
    "run_fit",
    [
        lambda: rbfkit.RBFClassifier(FIXED_NETWORK | {"activation": "softmax"}).fit(X, y),
        lambda: rbfkit.RBFClassifierCV(SEARCHED_NETWORK, {"trials": 2}).fit(X, y),
        lambda: rbfkit.optimize(make_study(), make_blobs(), jobs=1),
    ],
    ids=["fixed", "tuned", "study"],
)
def test_cached_fits_are_freed_without_garbage_collection(run_fit):
    gc.disable()
    try:
        initial_count = count_network_fits()
        run_fit()
        assert count_network_fits() <= initial_count
    finally:
        gc.enable()
