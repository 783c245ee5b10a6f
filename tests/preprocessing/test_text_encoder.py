"""The text encoder: its tokens, its TF-IDF and ridge against scikit-learn's, and what it must not learn."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers.studies import make_study
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

import rbfkit
from rbfkit.data.features import Features
from rbfkit.data.term_counts import TermCounts
from rbfkit.data.tokenization import parse_number, split_tokens
from rbfkit.dataset.dataset import Dataset
from rbfkit.preprocessing.text import ridge
from rbfkit.preprocessing.text.vocabulary import Vocabulary
from rbfkit.tasks.regression import Regression

SPEC = {"hidden_nodes": 8, "linear": True}
LATIN, HAN, DEVANAGARI = (
    "abcdefghijklmnop",
    "天地人山水火木金土日月星风雨雪云",
    ["कि", "खी", "गु", "घे", "चो", "जा"],
)


def make_reviews(row_count, seed=0, letters=LATIN, separator=" "):
    """Return reviews of eight words from 60, and the sum of their words' effects."""
    rng = np.random.default_rng(1)
    words, effects = np.array(["".join(rng.choice(list(letters), 4)) for _ in range(60)]), rng.normal(size=60)
    indices = np.random.default_rng(seed).integers(60, size=(row_count, 8))
    return [separator.join(words[row]) for row in indices], effects[indices].sum(axis=1)


def cross_fit_words(y, **metadata):
    reviews, rows = make_reviews(len(y))[0], np.arange(len(y))
    vectors = sparse.csr_array(TfidfVectorizer(dtype=np.float32).fit_transform(reviews))
    train = replace(
        Dataset(Features(np.empty((len(y), 0)), ()), Regression(("y",)), y[:, None], rows), **metadata
    )
    matrix = ridge.TermMatrix(vectors, sparse.eye_array(len(y), dtype=np.float32, format="csr"))
    return vectors, ridge.cross_fit_ridge(matrix, train.Y, train)


@pytest.mark.parametrize(
    ("string", "expected"),
    [
        ("Café MANAGER II", "cafe manager 2"),
        ("Clerk I", "clerk 1"),
        ("I don't like it...", "i dont like it"),
        ("390.0HP 5.0L, 190,120 mi.", "390.0 hp 5.0 l 190,120 mi"),
        ("ＡＢ１２ ٣", "ab 12 3"),
        ("很好吃 👍", "很 好 吃 👍"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        (" - ", ""),
    ],
)
def test_tokens_are_folded_in_any_script(string, expected):
    assert split_tokens(string) == expected.split()


def test_numbers_are_parsed_with_either_decimal_mark():
    tokens = ["5.0", "1,5", "190,120", "1.234.567", "1,234.5", "1.234,5", "hp"]
    assert list(map(parse_number, tokens)) == [5, 1.5, 190_120, 1_234_567, 1234.5, 1234.5, None]


def test_tfidf_matches_scikit_learn():
    reviews, new_reviews = make_reviews(80)[0], make_reviews(10, seed=2)[0]
    vocabulary = Vocabulary.fit(TermCounts.from_strings(reviews), np.arange(80), np.ones(80, int), 2, 10_000)
    settings = [{"analyzer": "char_wb", "ngram_range": (3, 4)}, {"ngram_range": (1, 2)}]
    halves = [TfidfVectorizer(sublinear_tf=True, min_df=2, **options).fit(reviews) for options in settings]
    expected = sparse.hstack([half.transform(new_reviews) for half in halves]).toarray() / np.sqrt(2)
    actual = vocabulary.transform(TermCounts.from_strings(new_reviews), np.arange(10))
    np.testing.assert_allclose(actual.toarray(), expected, atol=1e-6)


def test_weighted_ridge_matches_scikit_learn(monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", np.array([2.0]))
    y, weights = make_reviews(200)[1], np.random.default_rng(0).uniform(0.5, 2, 200)
    vectors, fit = cross_fit_words(y, weights=weights)
    centered = (y - np.average(y, weights=weights)) / y.std()
    expected = Ridge(2.0, fit_intercept=False).fit(vectors.toarray(), centered, weights / weights.mean())
    np.testing.assert_allclose(fit.coefficients[:, 0], expected.coef_, atol=1e-3)


@pytest.mark.parametrize(
    ("metadata", "independent_rows"),
    [
        ({}, [100]),
        ({"groups": np.arange(200) // 5}, range(100, 105)),
        ({"duplicate_groups": np.arange(200) % 100}, [0, 100]),
        ({"time_ranks": np.arange(200)}, range(101)),
    ],
)
def test_target_does_not_reach_its_own_group_or_earlier_rows(monkeypatch, metadata, independent_rows):
    monkeypatch.setattr(ridge, "PENALTIES", np.array([1.0]))
    y = make_reviews(200)[1]
    changed = y + 5 * (np.arange(200) == 100)
    before, after = (cross_fit_words(t, **metadata)[1].out_of_fold[:, 0] * t.std() for t in (y, changed))
    np.testing.assert_allclose(after[list(independent_rows)], before[list(independent_rows)], atol=1e-3)
    assert np.abs(after - before).max() > 0.05


@pytest.mark.parametrize(("letters", "separator"), [(LATIN, " "), (HAN, ""), (DEVANAGARI, " ")])
def test_words_are_learned_in_any_script(letters, separator):
    reviews, y = make_reviews(600, letters=letters, separator=separator)
    X = pd.DataFrame({"review": reviews})
    assert rbfkit.RBFRegressor(SPEC, random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.6


def test_number_in_string_is_a_numeric_feature():
    rng = np.random.default_rng(0)
    power, volume = rng.uniform(100, 500, 300).round(1), rng.uniform(1, 6, 300).round(1)
    X = pd.DataFrame({"engine": [f"{p}HP {v}L gasoline engine" for p, v in zip(power, volume, strict=True)]})
    y = power / 100 - volume
    assert rbfkit.RBFRegressor(SPEC, random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.99


def test_similar_spellings_get_similar_predictions():
    rng = np.random.default_rng(0)
    jobs, teams = ["Clerk", "Nurse", "Manager", "Engineer"], ["Sales", "Roads", "Health", "Parks", "Police"]
    job, team, level = rng.integers(4, size=400), rng.choice(teams, 400), rng.integers(3, size=400)
    titles = [f"{t} {jobs[j]} {'I' * (n + 1)}" for t, j, n in zip(team, job, level, strict=True)]
    regressor = rbfkit.RBFRegressor(SPEC, random_state=0).fit(
        pd.DataFrame({"title": titles}), 20 * job + 5.0 * level
    )
    spellings = [
        "Parks Manager II",
        "parks manager 2",
        "Parks Managers II",
        "Library Manager 2",
        "Parks Clerk II",
    ]
    predicted = regressor.predict(pd.DataFrame({"title": spellings}))
    assert predicted[1] == pytest.approx(predicted[0])
    assert predicted == pytest.approx([45, 45, 45, 45, 5], abs=7)


def test_fold_labels_and_text_do_not_affect_its_other_predictions():
    reviews, y = make_reviews(120)
    frame = pd.DataFrame(
        {"review": reviews, "y": np.where(y > np.median(y), "a", "b"), "part": np.arange(120) // 40}
    )
    study = make_study(network=SPEC, validation={"fold_column": "part", "inner": 2})
    before = rbfkit.optimize(study, frame, jobs=1).predictions["p_a"]
    frame.loc[:39, "y"], frame.loc[0, "review"] = (
        ["a", "b"] * 20,
        "an entirely different review " + reviews[1],
    )
    after = rbfkit.optimize(study, frame, jobs=1).predictions["p_a"]
    np.testing.assert_allclose(after[1:40], before[1:40], rtol=1e-9)
    assert not np.allclose(after[40:], before[40:])


def test_noise_text_scores_at_chance_and_does_not_hide_a_signal():
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list(LATIN), 5)) for _ in range(2000)])
    X = pd.DataFrame(
        {"note": [" ".join(rng.choice(words, 20)) for _ in range(900)], "x": rng.normal(size=900)}
    )
    labels = rng.random(900) < 0.5
    classifier = rbfkit.RBFClassifier(SPEC, random_state=0).fit(X[:400], labels[:400])
    assert classifier.score(X[400:], labels[400:]) == pytest.approx(0.5, abs=0.07)
    y = np.sin(2 * X.x) + rng.normal(0, 0.2, 900)
    with_text, without_text = (
        rbfkit.RBFRegressor(random_state=0).fit(table[:400], y[:400]).score(table[400:], y[400:])
        for table in (X, X[["x"]])
    )
    assert with_text > without_text - 0.02


@pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")
def test_baseline_learns_from_text_with_partly_missing_targets():
    reviews, y = make_reviews(240)
    table = pd.DataFrame({"review": reviews, "a": y, "b": -y})
    table.loc[::6, "a"] = table.loc[1::6, "b"] = np.nan
    study = {
        "network": {"hidden_nodes": 2},
        "search": {"small_nodes": 0},
        "validation": {"outer": 2, "inner": 2},
        "baselines": ["linear"],
    }
    result = rbfkit.optimize(study, table, target=["a", "b"], jobs=1)
    assert result.summary.baselines["linear"].mean > 0.3
