"""Text columns in the estimators: declared types, duplicates, later batches and streams."""

import numpy as np
import pandas as pd
import pytest

import rbfkit
from rbfkit.errors import RbfkitWarning

pytestmark = pytest.mark.filterwarnings("error::rbfkit.errors.RbfkitWarning")
SPEC = {"hidden_nodes": 8, "linear": True}
WORDS = [
    a + b + c for a in ("ba", "ko", "mi", "su") for b in ("l", "r", "d", "v") for c in ("an", "ek", "os")
]


def make_reviews(seed, row_count=120):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=row_count)
    reviews = [" ".join([*rng.choice(WORDS, 8), ("awful", "superb")[label]]) for label in y]
    return pd.DataFrame({"review": reviews, "size": rng.normal(size=row_count)}), y


def get_kinds(estimator):
    return [column.kind for column in estimator.model_.columns]


@pytest.fixture
def classifier():
    return rbfkit.RBFClassifier(SPEC, random_state=0).fit(*make_reviews(0))


@pytest.mark.parametrize("estimator_type", [rbfkit.RBFClassifier, rbfkit.RBFRegressor])
def test_categorical_parameter_overrides_detection(estimator_type):
    X, y = make_reviews(0)
    y = X["size"] if estimator_type is rbfkit.RBFRegressor else y
    estimator = estimator_type(SPEC, categorical=["review"], random_state=0)
    assert get_kinds(estimator.fit(X, y)) == ["categorical", "numeric"]


def test_categorical_parameter_names_array_columns():
    X = np.random.default_rng(0).integers(3, size=(40, 2))
    classifier = rbfkit.RBFClassifier(SPEC, categorical="x1", random_state=0).fit(X, X[:, 1] > 0)
    assert get_kinds(classifier) == ["numeric", "categorical"]


def test_inner_score_is_not_inflated_by_repeated_text():
    rng, (X, _) = np.random.default_rng(1), make_reviews(0, 100)
    X = pd.DataFrame({"review": [*X["review"], *X["review"].str.upper()] * 2, "size": rng.normal(size=400)})
    y = np.tile(rng.integers(2, size=100), 4)
    network = SPEC | {"hidden_nodes": {"choose": [4, 8]}}
    search = rbfkit.RBFClassifierCV(network, {"metric": "accuracy"}, random_state=0).fit(X, y)
    assert search.best_score_ < 0.65


def test_later_batch_may_be_numeric_or_empty(classifier):
    X, y = make_reviews(1)
    numeric = X.assign(review=np.arange(120.0))
    assert np.array_equal(
        classifier.predict_proba(numeric), classifier.predict_proba(X.assign(review=[*map(str, range(120))]))
    )
    empty = X.assign(review=np.nan)
    assert not classifier.model_.drift_detector.find_unusable_columns(np.full((30, 2), [np.nan, 0]))
    with pytest.warns(RbfkitWarning, match="Missing values.* 120 in 'review'"):
        classifier.partial_fit(empty, y)
    assert classifier.partial_fit(numeric, y).score(*make_reviews(2)) > 0.95


def test_repeated_batch_is_detected_under_another_dictionary(classifier):
    (X, y), (X_new, y_new) = make_reviews(1), make_reviews(2, 30)
    classifier.partial_fit(X, y)
    with pytest.raises(rbfkit.RbfkitError, match="already learned 120 of these 150 rows"):
        classifier.partial_fit(pd.concat([X, X_new]), np.r_[y, y_new])
    classifier.partial_fit(X.assign(review=X["review"] + " again"), y)
    assert classifier.model_.provenance["rows"] == 360


@pytest.mark.parametrize("first_values", [[np.nan], [None], [""], ["fine", "bad"]], ids=str)
def test_stream_detects_text_after_its_first_batches(first_values):
    classifier = rbfkit.RBFClassifier(SPEC, random_state=0)
    for seed in (0, 1):
        X, y = make_reviews(seed, 30)
        classifier.partial_fit(X.assign(review=first_values * (30 // len(first_values))), y)
    assert get_kinds(classifier)[0] != "text"
    classifier.partial_fit(*make_reviews(2))
    assert get_kinds(classifier) == ["text", "numeric"]
    assert classifier.partial_fit(*make_reviews(3, 40)).score(*make_reviews(4)) > 0.95


def test_strings_in_column_that_was_empty_are_ignored_with_warning():
    X, y = make_reviews(0)
    classifier = rbfkit.RBFClassifier(SPEC, random_state=0).fit(X.assign(review=None), y)
    with pytest.warns(RbfkitWarning, match="ignores 'review', which was empty in training"):
        assert np.array_equal(classifier.predict(X), classifier.predict(X.assign(review=None)))


def test_declared_text_column_may_start_empty():
    classifier = rbfkit.RBFClassifier(SPEC | {"encoders": {"review": "text"}}, random_state=0)
    X, y = make_reviews(0, 30)
    assert get_kinds(classifier.partial_fit(X.assign(review=None), y)) == ["text", "numeric"]
    assert classifier.partial_fit(*make_reviews(1)).score(*make_reviews(2)) > 0.95
