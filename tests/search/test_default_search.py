"""The default search's blocks, for shapes too large to run."""

import numpy as np
import pytest

from rbfkit.dataset.estimator_inputs import build_dataset, read_class_targets, read_regression_targets
from rbfkit.registry.registry import load_installed_registry
from rbfkit.search.default_search import build_default_search
from rbfkit.search.search_config import build_search_config
from rbfkit.search.spec import SearchSpec


def make_dataset(row_count, column_count, class_count):
    """Return a classification dataset, or a regression dataset if `class_count` is 0."""
    X = np.random.default_rng(0).normal(size=(row_count, column_count))
    return (
        build_dataset(X, np.arange(row_count) % class_count, read_class_targets)
        if class_count
        else build_dataset(X, X[:, 0], read_regression_targets)
    )


@pytest.mark.parametrize("max_hidden_nodes", [None, 20])
@pytest.mark.parametrize("shape", [(40, 3, 0), (900, 1500, 2), (5000, 5, 12), (20_000, 5, 0), (60_000, 5, 2)])
def test_all_start_points_are_within_search_space(shape, max_hidden_nodes):
    dataset = make_dataset(*shape)
    spec = SearchSpec(max_hidden_nodes=max_hidden_nodes)
    search = build_default_search(dataset, spec, has_custom_folds=False, with_learned_kernels=True)[1]
    config = build_search_config(None, spec, dataset, load_installed_registry(), has_custom_folds=False)
    assert len(config.starts) == len(search["start"])


@pytest.mark.parametrize("class_count", [0, 2])
def test_all_rows_are_tried_as_centers_before_family_pruning(class_count):
    search = build_default_search(
        make_dataset(20_000, 5, class_count), SearchSpec(), has_custom_folds=False, with_learned_kernels=True
    )[1]
    assert 20_000 in [start.get("hidden_nodes") for start in search["start"][: search["first_look"]]]
