"""The small model on text: its accuracy, its bounded vocabulary and the five-row rule."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import rbfkit
from rbfkit.preprocessing.encoders.text import TextEncoder
from rbfkit.training.distillation import text_encoders

SPEC = {"hidden_nodes": 4, "linear": True}
WORDS = [f"{first}{vowel}{last}" for first in "bdfgk" for vowel in "aeou" for last in "lmnr"]
EFFECTS = np.r_[np.tile([1.0, -1.0], 10), np.zeros(len(WORDS) - 20)]


def make_reviews(row_count, seed=0):
    rng = np.random.default_rng(seed)
    indices, x = rng.integers(len(WORDS), size=(row_count, 8)), rng.normal(size=row_count)
    X = pd.DataFrame({"x": x, "review": [" ".join(WORDS[index] for index in row) for row in indices]})
    return X, x + EFFECTS[indices].sum(axis=1) + rng.normal(0, 0.5, row_count)


def fit_teacher(X, y, **settings):
    return rbfkit.RBFRegressor(SPEC | settings, random_state=0).fit(X, y)


def get_text_encoder(estimator):
    (encoder,) = (e for e in estimator.model_.networks[0].encoder.encoders if isinstance(e, TextEncoder))
    return encoder


def read_saved_bytes(estimator, directory):
    estimator.save(directory / "model.rbf")
    return (directory / "model.rbf").read_bytes()


@pytest.fixture(scope="module")
def models():
    X, y = make_reviews(400)
    teacher = fit_teacher(X, y)
    return teacher, teacher.distill(X, 8)


def test_student_keeps_the_gain_from_unique_strings(models):
    X, y = make_reviews(1000, seed=1)
    teacher_error, student_error = (np.std(y - model.predict(X)) for model in models)
    error_without_text = np.std(y - X.x)
    assert error_without_text - student_error > 0.85 * (error_without_text - teacher_error) > 0.3


def test_student_intervals_cover_new_strings(models):
    X, y = make_reviews(1000, seed=1)
    low, high = models[1].predict_interval(X)
    assert 0.85 <= np.mean((low <= y) & (y <= high)) <= 0.95


def test_saved_student_updates_with_new_strings(models, tmp_path):
    (X, y), (test_X, _) = make_reviews(400, seed=2), make_reviews(50, seed=3)
    models[1].save(tmp_path / "small.rbf")
    student = rbfkit.load(tmp_path / "small.rbf").partial_fit(X.assign(review=X.review + " quokka"), y + 1)
    assert 0.3 < np.mean(student.predict(test_X) - models[1].predict(test_X)) < 1.1
    assert not student.holds_rows_
    assert b"quokka" not in read_saved_bytes(student, tmp_path)


def test_terms_have_support_and_differ_by_five_rows(models):
    vocabulary, (X, _) = get_text_encoder(models[1]).vocabulary, make_reviews(400)
    patterns = [t if i < vocabulary.ngram_count else f" {t} " for i, t in enumerate(vocabulary.terms)]
    row_sets = [{row for row, review in enumerate(X.review) if p in f" {review} "} for p in patterns]
    assert min(map(len, row_sets)) >= 5
    assert min(len(first ^ second) for first, second in combinations(row_sets, 2)) >= 5


def test_student_keeps_terms_that_every_group_has(models):
    (X, _), (test_X, test_y) = make_reviews(400), make_reviews(300, seed=1)
    groups = np.arange(400) // 40
    student = models[0].distill(X, 4, groups=groups)
    assert student.score(test_X, test_y) > models[0].score(test_X, test_y) - 0.1
    vocabulary = get_text_encoder(student).vocabulary
    patterns = [t if i < vocabulary.ngram_count else f" {t} " for i, t in enumerate(vocabulary.terms)]
    presence = np.array([[pattern in f" {review} " for review in X.review] for pattern in patterns])
    assert min(len(set(groups[first != second])) for first, second in combinations(presence, 2)) >= 5


def test_bounded_vocabulary_keeps_the_useful_terms(models, monkeypatch):
    monkeypatch.setattr(text_encoders, "MAX_TERMS", 20)
    terms = get_text_encoder(models[0].distill(make_reviews(400)[0], 4)).vocabulary.terms
    assert len(terms) == 20
    assert all(any(term in f" {word} " for word in WORDS[:20]) for term in terms)


@pytest.mark.parametrize("repetition", ["group", "copies"])
def test_terms_and_units_of_one_group_are_not_stored(repetition, tmp_path):
    X, y = make_reviews(150)
    X.loc[:49, "review"] += " 7 zzyzx"
    y[:50] += 5
    groups = np.maximum(np.arange(150), 49) if repetition == "group" else None
    if repetition == "copies":
        X.iloc[:50] = X.iloc[[0] * 50].to_numpy()
    teacher = fit_teacher(X, y)
    assert "zzyzx" in get_text_encoder(teacher).numbers.units
    student = teacher.distill(X, 4, groups=groups)
    assert not student.holds_rows_
    assert b"zyzx" not in read_saved_bytes(student, tmp_path)


def test_number_statistics_are_of_five_rows():
    X, y = make_reviews(100)
    numbers = np.arange(100) ** 2
    X["review"] += [f" {number} kg" for number in numbers]
    extractor = get_text_encoder(fit_teacher(X, y).distill(X, 4)).numbers
    low, high = numbers[:5].mean(), numbers[-5:].mean()
    assert extractor.units == ("kg",)
    np.testing.assert_allclose(extractor.bounds[:, 0], [2 * low - high, 2 * high - low])


@pytest.mark.filterwarnings("ignore:Missing values")
def test_column_without_strings_gives_no_terms(models):
    X = make_reviews(60)[0].assign(review="")
    student = models[0].distill(X, 4)
    assert not get_text_encoder(student).vocabulary.terms
    assert np.corrcoef(student.predict(X), models[0].predict(X))[0, 1] > 0.99


def test_rare_terms_count_as_holding_rows(models, tmp_path):
    teacher, student = models
    assert teacher.holds_rows_
    with pytest.raises(rbfkit.RbfkitError, match=r"with.rows"):
        teacher.export(tmp_path / "teacher.py")
    assert not student.holds_rows_
    student.export(tmp_path / "student.py")
    unrefined = rbfkit.RBFRegressor({"hidden_nodes": 4, "min_category_rows": 5}, random_state=0)
    assert not unrefined.fit(*make_reviews(400)).model_.can_export_reveal_rows
    assert (
        unrefined.set_params(spec={"hidden_nodes": 4}).fit(*make_reviews(400)).model_.can_export_reveal_rows
    )
