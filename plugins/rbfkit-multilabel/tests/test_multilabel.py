import numpy as np
import pytest
from rbfkit_multilabel import AtLeastOne, ReliefF

import rbfkit


@pytest.mark.parametrize("component", [ReliefF, AtLeastOne])
def test_component_satisfies_contract(component):
    rbfkit.testing.check_component(component)


def test_relieff_scores_match_reference_implementation():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 4)), np.repeat([0, 1, 2], [18, 10, 2])
    scaled, expected = X / np.ptp(X, axis=0), np.zeros(4)
    for row in range(30):
        for label in range(3):
            differences = [np.abs(scaled[row] - scaled[i]) for i in range(30) if i != row and y[i] == label]
            class_weight = -1 if label == y[row] else np.sum(y == label) / np.sum(y != y[row])
            expected += class_weight * np.mean(sorted(differences, key=sum)[:3], axis=0) / 30
    fitted = ReliefF(neighbors=3).fit(X, y[:, None] == np.arange(3), rng)
    np.testing.assert_allclose(fitted["scores"], expected)


@pytest.mark.parametrize("multilabel", ["binary_relevance", "label_powerset"])
def test_relieff_selects_interacting_features(multilabel):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(400, 10))
    Y = np.column_stack([X[:, 2] * X[:, 7] > 0, X[:, 4] > 0])
    assert set(ReliefF(multilabel=multilabel).fit(X, Y, rng)["order"][:3]) == {2, 4, 7}


def test_at_least_one_changes_only_empty_predictions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5))
    Y = (X + rng.normal(size=X.shape) > 1).astype(int)
    baseline, at_least_one = (
        rbfkit.RBFClassifier({"activation": name, "hidden_nodes": 10}, random_state=0).fit(X, Y)
        for name in ("sigmoid", "at_least_one")
    )
    before, after = baseline.predict(X), at_least_one.predict(X)
    empty = ~before.any(axis=1)
    assert 0 < empty.sum() < len(X)
    assert (after[~empty] == before[~empty]).all()
    assert (after[empty] == np.eye(5)[baseline.predict_proba(X)[empty].argmax(axis=1)]).all()
