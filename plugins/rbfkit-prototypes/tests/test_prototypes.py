import numpy as np
import pytest
from rbfkit_prototypes import LVQ, Wendland

import rbfkit


@pytest.mark.parametrize("component", [LVQ, Wendland])
def test_component_satisfies_contract(component):
    rbfkit.testing.check_component(component)


def test_lvq_updates_reduce_classification_errors():
    # The classes have unequal variances, so the midpoint of their means is a poor decision boundary.
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    X = np.where(y, rng.uniform(0.6, 6, 600), rng.uniform(0, 0.5, 600))[:, None]

    def count_errors(clusterer):
        centers = clusterer.fit(X, y[:, None] == [0, 1], 2, rng)["centers"]
        return np.sum(rbfkit.squared_distances(X, centers).argmin(axis=1) != y)

    assert count_errors(LVQ(steps=200, rate=1)) < count_errors(LVQ(steps=0)) / 2


def test_lvq_returns_requested_node_count_with_one_for_rare_class():
    X = np.random.default_rng(0).normal(size=(100, 2))
    X[0] = 50
    Y = (np.arange(100) > 0)[:, None] == [False, True]
    centers = LVQ().fit(X, Y, 7, np.random.default_rng(0))["centers"]
    assert len(centers) == 7
    assert np.sum(centers[:, 0] > 25) == 1


@pytest.mark.parametrize(
    ("smoothness", "formula"),
    [
        (0, lambda t: (1 - t) ** 2),
        (1, lambda t: (1 - t) ** 4 * (4 * t + 1)),
        (2, lambda t: (1 - t) ** 6 * (35 * t**2 + 18 * t + 3) / 3),
    ],
)
def test_wendland_matches_closed_form_in_three_dimensions(smoothness, formula):
    t = np.linspace(0, 1, 11)
    basis = Wendland(smoothness=smoothness)
    np.testing.assert_allclose(basis((3 * t) ** 2), formula(t), atol=1e-12)
    assert not basis(np.array([9.0, 9.1, 1e9])).any()


def test_components_are_registered_by_name():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = X[:, 0] * X[:, 1] > 0
    spec = {"clusterer": "lvq", "basis": "wendland", "hidden_nodes": 8}
    assert rbfkit.RBFClassifier(spec, random_state=0).fit(X, y).score(X, y) > 0.9
