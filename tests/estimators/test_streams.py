"""`partial_fit` on an unfitted estimator reaches the accuracy of `fit`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers.studies import make_blobs, make_multilabel_table

import rbfkit
from rbfkit.estimators import buffering
from rbfkit.network.model_file import serialize_model

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")


def make_surface(row_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 2))
    return X, np.sin(2 * X[:, 0]) * X[:, 1] + rng.normal(0, 0.1, row_count)


@pytest.mark.parametrize(("batch_size", "row_count"), [(10, 600), (1, 100)])
def test_small_batches_match_fit(batch_size, row_count):
    X, y = make_surface(900)
    regressor = rbfkit.RBFRegressor(random_state=0)
    batch = np.empty((batch_size, 2))
    for start in range(0, row_count, batch_size):
        batch[:] = X[start : start + batch_size]  # the caller reuses its array
        regressor.partial_fit(batch, y[start : start + batch_size])
        assert np.isfinite(regressor.predict_interval(X[:3])).all()
    expected = rbfkit.RBFRegressor(random_state=0).fit(X[:row_count], y[:row_count]).score(X[600:], y[600:])
    assert regressor.score(X[600:], y[600:]) > expected - 0.1


def test_first_call_equals_fit():
    frame = make_blobs(60).assign(town=np.resize(["Ulm", "Bonn", None, "Kiel"], 60))
    X, weights = frame.drop(columns="y"), np.resize([0, 1, 2, 1, 3], 60)
    options = {"sample_weight": weights, "groups": np.arange(60) // 4}
    streamed = rbfkit.RBFClassifier(random_state=0).partial_fit(X, frame.y, **options)
    fitted = rbfkit.RBFClassifier(random_state=0).fit(X, frame.y, **options)
    assert np.array_equal(streamed.predict_proba(X), fitted.predict_proba(X))


@pytest.mark.parametrize(
    "classifier",
    [
        rbfkit.RBFClassifier(random_state=0),
        rbfkit.RBFClassifier({"costs": {"c": {"a": 2}}}, random_state=0),
        rbfkit.RBFClassifierCV({"width": {"choose": [1, 2]}}, random_state=0),
    ],
)
def test_stream_sorted_by_class_starts_with_one_class(classifier):
    train, test = make_blobs(150, gap=4).sort_values("y"), make_blobs(150, gap=4, seed=1)
    for start in range(0, 150, 10):
        batch = train[start : start + 10]
        classifier.partial_fit(batch.drop(columns="y"), batch.y, classes=list("abc"))
        assert set(classifier.predict(batch)) <= set(train.y[: start + 10])
        assert classifier.predict_proba(batch).shape == (10, 3)
    assert classifier.score(test, test.y) > 0.95


def test_one_class_keeps_its_type_and_requires_classes():
    X = np.arange(6.0)[:, None]
    classifier = rbfkit.RBFClassifier().partial_fit(X, [True] * 6, classes=[False, True])
    assert classifier.predict(X).tolist() == [True] * 6
    with pytest.raises(rbfkit.RbfkitError, match="`classes`"):
        rbfkit.RBFClassifier().partial_fit(X, [True] * 6)


def test_later_categories_weights_groups_and_negative_targets_are_learned():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "town": np.repeat(["Ulm", "Bonn", "Ulm", "Kiel"], 50)})
    y = np.exp(X.x) - 2 * (X.town == "Bonn") + 2 * (X.town == "Kiel")
    regressor = rbfkit.RBFRegressor(random_state=0).partial_fit(X[:50], y[:50])
    for start in range(50, 200, 10):
        rows = slice(start, start + 10)
        regressor.partial_fit(X[rows], y[rows], np.arange(10) / 5, groups=X.index[rows] // 2)
    assert regressor.score(X, y) > 0.9


def test_multilabel_stream_ignores_classes():
    frame = make_multilabel_table(120)
    classifier = rbfkit.RBFClassifier(random_state=0)
    X, Y = frame.filter(like="x"), frame[list("pqr")]
    for start in range(0, 120, 10):
        classifier.partial_fit(X[start : start + 10], Y[start : start + 10], classes=[0, 1, 2])
    assert np.mean(classifier.predict(X) == Y.to_numpy()) > 0.85


def test_buffer_is_pickled_but_never_saved(tmp_path):
    X, y = make_surface(140)
    regressor = rbfkit.RBFRegressor({"hidden_nodes": 4}, random_state=0).partial_fit(X[:60], y[:60])
    regressor.save(tmp_path / "model.rbf")
    assert regressor.holds_rows_
    assert X[30].tobytes() in pickle.dumps(regressor)
    assert (tmp_path / "model.rbf").read_bytes() == serialize_model(regressor.model_)
    assert X[30].tobytes() not in pickle.dumps(regressor.model_)
    assert X[30].tobytes() not in pickle.dumps(regressor.distill(X[:60], 4))
    restored = pickle.loads(pickle.dumps(regressor)).partial_fit(X[60:], y[60:])
    assert np.array_equal(restored.weights_, regressor.fit(X, y).weights_)
    assert X[30].tobytes() not in pickle.dumps(regressor)


def test_full_buffer_is_released(monkeypatch):
    monkeypatch.setattr(buffering, "MAX_BUFFER_ROWS", 100)
    X, y = make_surface(300)
    regressor = rbfkit.RBFRegressor({"hidden_nodes": 4}, random_state=0)
    centers = regressor.partial_fit(X[:80], y[:80]).partial_fit(X[80:100], y[80:100]).centers_
    assert X[30].tobytes() not in pickle.dumps(regressor)
    assert np.array_equal(regressor.partial_fit(X[100:], y[100:]).centers_, centers)


def test_target_that_starts_constant_is_learned():
    X, _ = make_surface(200)
    X = X[np.argsort(X[:, 0])]
    y = 1000 * X[:, 0].clip(0)
    regressor = rbfkit.RBFRegressor(random_state=0)
    for start in range(0, 200, 10):
        regressor.partial_fit(X[start : start + 10], y[start : start + 10])
    assert regressor.score(X, y) > 0.9
