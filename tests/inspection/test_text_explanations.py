"""Reasons, contributions, influential terms and prototypes of text columns."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers.reports import run_report_study
from typer.testing import CliRunner

import rbfkit
from rbfkit.cli.app import app
from rbfkit.data.words import count_terms, find_words, remove_spans

SPEC = {"hidden_nodes": 6, "linear": True}
FILLERS = [f"{a}{b}{c}" for a in "bdgkmz" for b in ("a", "o", "u") for c in ("lp", "x", "ft")]
WORD_VALUES = {"Superb": 3.0, "Café": 1.5, "Broken": -3.0}

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.errors.RbfkitWarning")


def make_reviews(row_count=300, word_values=WORD_VALUES):
    """Return X and y, which adds the values of each review's words to the column `size`."""
    rng = np.random.default_rng(0)
    is_present = rng.random((row_count, len(word_values))) < 0.35
    words = [[*rng.choice(FILLERS, 6), *np.compress(mask, list(word_values))] for mask in is_present]
    reviews = [" ".join(rng.permutation(row)) for row in words]
    X = pd.DataFrame({"size": rng.normal(size=row_count), "review": reviews})
    return X, (X["size"] + is_present @ list(word_values.values())).rename("rating")


def make_targets(task, y):
    return {
        "regression": y,
        "targets": pd.DataFrame({"rating": y, "loss": -y}),
        "binary": np.where(y > 0, "good", "bad"),
        "multiclass": np.array(["bad", "fair", "good"])[np.digitize(y, [-1, 1.5])],
        "multilabel": pd.DataFrame({"good": y > 1, "bad": y < -1}).astype(int),
    }[task]


def run_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def predict_reasons(estimator, directory, reviews):
    estimator.save(directory / "model.rbf")
    pd.DataFrame({"size": 0.0, "review": reviews}).to_csv(directory / "new.csv", index=False)
    output = run_cli("predict", directory / "model.rbf", directory / "new.csv", "--reasons", 1)
    return pd.read_csv(io.StringIO(output))["reason_1"].tolist()


@pytest.fixture(scope="module")
def regressor():
    return rbfkit.RBFRegressor(SPEC | {"expand": True}, random_state=0).fit(*make_reviews())


@pytest.mark.parametrize(
    ("string", "expected"),
    [
        ("Didn't fit, 'really'. 5.0L 190,120 mi.", ["Didn't", "fit", "really", "5.0L", "190,120", "mi"]),
        ("Cafe\u0301 CAFÉ 👍", ["Cafe\u0301", "👍"]),
        ("质量很差 ok", ["质量", "量很", "很差", "ok"]),
        ("बहुत अच्छा", ["बहुत", "अच्छा"]),
        (" .. ", []),
    ],
)
def test_words_keep_their_spelling(string, expected):
    assert [string[slice(*spans[0])] for spans in find_words(string).values()] == expected


def test_removal_covers_every_spelling():
    assert remove_spans("Bad fit, BAD fabric", find_words("Bad fit, BAD fabric")["bad"]).split() == [
        "fit,",
        "fabric",
    ]


def test_term_support_counts_groups():
    strings = ["Red coat. Warm"] * 3 + ["red coat. warm"] * 2 + ["Jane"] * 5
    counts = count_terms(strings, np.array([0, 1, 2, 3, 4, 5, 5, 5, 6, 6]), 5)
    assert counts == {"Red": 5, "coat": 5, "Warm": 5, "Red coat": 5}


@pytest.mark.parametrize(
    ("task", "output", "index"),
    [
        ("regression", None, 0),
        ("targets", "loss", 1),
        ("binary", None, 0),
        ("multiclass", "good", 2),
        ("multilabel", "good", 0),
    ],
)
def test_word_effect_equals_change_on_removal(task, output, index):
    X, y = make_reviews(150)
    is_regression = task in ("regression", "targets")
    estimator_class = rbfkit.RBFRegressor if is_regression else rbfkit.RBFClassifier
    estimator = estimator_class(SPEC, random_state=0).fit(X, make_targets(task, y))
    predict = estimator.predict if is_regression else estimator.decision_function
    words = estimator.explain_words(X[:4], output)
    rows = X.loc[words.index]
    removed = rows.assign(
        review=[re.sub(rf"\b{w}\b", "", s) for w, s in zip(words.word, rows.review, strict=True)]
    )
    expected = np.reshape(np.subtract(predict(rows), predict(removed)), (len(rows), -1))[:, index]
    assert words.effect.to_numpy() == pytest.approx(expected, abs=1e-5)
    assert words.groupby("row").size().tolist() == [len(set(review.split())) for review in X.review[:4]]
    terms = estimator.rank_terms(X, count=1)
    terms = terms[terms.output == (output or terms.output[0])]
    assert terms.term.tolist() == (["Broken", "Superb"] if task == "targets" else ["Superb", "Broken"])


def test_reasons_quote_words_as_spelled(regressor, tmp_path):
    fillers = " ".join(FILLERS)
    reviews = ["balp SUPERB!! dox guft", "dox brokenn, kalp mux", f"{fillers} bRoKeN", "dox Superb café gox"]
    raised, misspelled, long, phrase = predict_reasons(regressor, tmp_path, reviews)
    assert re.fullmatch(r"review has “SUPERB”: raises rating by [\d.]+", raised)
    assert misspelled.startswith("review has “brokenn”") and "lowers rating" in misspelled
    assert "bRoKeN”" in long and len(long) < 100
    assert phrase.startswith("review has “Superb café”")


def test_string_without_words_has_no_word_effects(regressor):
    X = pd.DataFrame({"size": 0.0, "review": [None, "?!", "Superb"]})
    assert regressor.explain_words(X).row.tolist() == [2]
    assert regressor.explain_words(X[:1]).empty and regressor.rank_terms(X).empty


def test_word_effects_do_not_depend_on_other_rows(regressor):
    X = pd.DataFrame({"size": [0.0, 1], "review": [" ".join(FILLERS[:40]), " ".join(FILLERS[10:])]})
    alone, together = regressor.explain_words(X[1:]), regressor.explain_words(X).loc[1]
    assert len(alone) == 24 and alone.word.tolist() == together.word.tolist()


def test_small_model_reasons_quote_words(regressor, tmp_path):
    student = regressor.distill(make_reviews()[0], hidden_nodes=4)
    assert "“BROKEN”" in predict_reasons(student, tmp_path, ["dox, BROKEN, kalp, mux"])[0]
    assert student.rank_terms(count=1).term.tolist() == ["superb", "broken"]


class KeywordEncoder(rbfkit.ColumnEncoder):
    """An indicator of one keyword."""

    name = "keyword_indicator"

    def fit(self, X, rng):
        return {}

    def transform(self, X, fitted):
        return {"broken": np.array([float("broken" in string.lower()) for string in X])}


def test_plugin_encoder_has_word_effects_and_terms():
    X, y = make_reviews(word_values={"Broken": -3.0})
    estimator = rbfkit.RBFRegressor(SPEC | {"encoders": {"review": KeywordEncoder()}}, random_state=0).fit(
        X, y
    )
    words = estimator.explain_words(pd.DataFrame({"size": [0.0], "review": "dox BROKEN"}))
    assert dict(zip(words.word, words.effect, strict=True)) == pytest.approx(
        {"BROKEN": -3, "dox": 0}, abs=0.2
    )
    assert estimator.rank_terms(X).term.tolist() == ["Broken"]


def test_unspaced_script_is_quoted_without_spaces(tmp_path):
    X, y = make_reviews(150, {"质量很差": -3.0, "非常好": 3.0})
    estimator = rbfkit.RBFRegressor(SPEC, random_state=0).fit(X, y)
    quoted = re.search("“(.*?)”", predict_reasons(estimator, tmp_path, ["这件衣服质量很差"])[0])[1]
    assert len(quoted) >= 2 and quoted in "质量很差"


def test_background_has_mean_text_effect_and_no_training_string():
    X, y = make_reviews(word_values={"Superb": 3.0, "Lovely": 3.0})
    X["review"] += [f" secret{FILLERS[row % 50]}{FILLERS[row // 50]}" for row in range(len(X))]
    estimator = rbfkit.RBFRegressor(SPEC, random_state=0).fit(X, y)
    contributions = estimator.contributions(X)
    assert np.allclose(contributions.sum(axis=1), estimator.predict(X))
    assert contributions["base"][0] == pytest.approx(estimator.predict(X).mean(), abs=1e-3)
    assert abs(contributions["review"].mean()) < 0.1 * contributions["review"].std()
    strings = estimator.model_.columns[1].dictionary
    assert len(strings) > 8 and set(" ".join(strings).split()) <= {*FILLERS, "superb", "lovely"}


@pytest.mark.parametrize("pass_table", [False, True])
def test_effects_list_terms(regressor, pass_table):
    effects = regressor.effects(make_reviews()[0] if pass_table else None, "review")
    assert effects.value.str.lower().iloc[[0, -1]].tolist() == ["superb", "broken"]
    assert effects.predicted.iloc[0] - effects.predicted.iloc[-1] > 2


def test_prototypes_list_terms_instead_of_topics(regressor):
    prototypes = regressor.prototypes().sort_values("target_rating")
    assert not prototypes.columns.str.contains("topic").any()
    assert "broken" in prototypes.terms_review.iloc[0] and "superb" in prototypes.terms_review.iloc[-1]


def test_inspect_lists_terms_and_escapes_control_characters(regressor, tmp_path):
    predict_reasons(regressor, tmp_path, [f"[bold]\x1b[31m Broken {'dox ' * 50}"])
    model_path, data_path = tmp_path / "model.rbf", tmp_path / "new.csv"
    assert re.search("review +rating +“superb”.* “broken”", run_cli("inspect", model_path))
    output = run_cli("inspect", model_path, data_path, "--row", 0)
    assert "Broken" in output and "\x1b" not in output and "dox " * 12 not in output
    view = json.loads(run_cli("inspect", model_path, data_path, "--row", 0, "--json"))
    assert view["reasons"][0]["words"]["Broken"] < 0


def test_rank_terms_rejects_invalid_arguments(regressor):
    with pytest.raises(rbfkit.RbfkitError, match="groups must have one value for each row"):
        regressor.rank_terms(groups=[1, 2])
    with pytest.raises(rbfkit.RbfkitError, match="count must be at least 1"):
        regressor.rank_terms(count=0)


def test_report_lists_supported_terms_and_baselines_read_text(tmp_path):
    X, y = make_reviews(200)
    X["customer"] = np.arange(len(X)) // 8
    X.loc[:15, "review"] += " Zanzibar"  # 16 rows of two groups
    y[:16] += 6
    frame = X.assign(rating=y).rename(columns={"review": "<b>review"})
    data = {"target": "rating", "groups": "customer"}
    result, page = run_report_study(
        tmp_path, frame, data=data, network=SPEC, validation={"outer": 2}, baselines=["linear"]
    )
    features = frame.drop(columns=["customer", "rating"])
    terms = result.model.rank_terms(features, groups=frame["customer"])
    assert {"Superb", "Café", "Broken"} <= set(terms.term)
    for term, effect in zip(terms.term, terms.effect, strict=True):
        assert float(page.lines(term)[0][1]) == pytest.approx(effect, abs=0.006)
    assert "Zanzibar" in result.model.rank_terms(features).term.tolist()
    assert "zanzibar" not in page.source.lower() and "<b>review" not in page.source
    assert "TF-IDF" in page.methods
    assert result.summary.baselines["linear"].mean < 0.8 * result.summary.baselines["mean"].mean
    assert "Superb" not in (tmp_path / "out" / "predictions.csv").read_text()
