"""A column type whose encoder reads strings is two classes and two registrations."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import rbfkit
from rbfkit.data.features import TEXT_TYPES, Column, Features, TextColumn, concatenate_features
from rbfkit.preprocessing.encoders import ENCODER_TYPES
from rbfkit.preprocessing.encoders.base import BlockEncoder

SPEC = {"hidden_nodes": 6, "linear": True}


class NoteColumn(TextColumn):
    part_type = "note"

    @classmethod
    def accepts_column(cls, name, strings):
        return len(strings) > 20


@dataclass(frozen=True)
class LengthEncoder(BlockEncoder):
    part_type = "length"

    column: int

    @classmethod
    def fit(cls, data):
        yield from map(cls, data.train.features.find_columns("text").tolist())

    def transform(self, batch):
        return [np.array([[len(string)] for string in batch.features.get_strings(self.column)], float)]

    def get_source_columns(self):
        return np.array([self.column])

    def get_name_suffixes(self, columns):
        return [": length"]


@pytest.fixture(autouse=True)
def register_note_type():
    TEXT_TYPES.append(NoteColumn)
    ENCODER_TYPES.append(LengthEncoder)
    yield
    TEXT_TYPES.pop()
    ENCODER_TYPES.pop()


def make_table(alphabet, row_count=120):
    """Return X and y. Half of the notes repeat, and tables of different alphabets share no note."""
    rng = np.random.default_rng(list(alphabet.encode()))
    notes = ["".join(rng.choice(list(alphabet), length)) for length in rng.integers(6, 20, row_count)]
    notes[::2] = [alphabet[0] * length for length in rng.choice([8, 12, 16], row_count // 2)]
    X = pd.DataFrame({"size": rng.normal(size=row_count), "note": notes})
    X["color"] = rng.choice(["red", "blue"], row_count)
    return X, X["note"].str.len() + X["size"]


def fit_regressor(spec=SPEC):
    return rbfkit.RBFRegressor(spec, random_state=0).fit(*make_table("abc"))


def test_unseen_strings_are_predicted_without_warning():
    regressor, (X, y) = fit_regressor(), make_table("xyz")
    assert [column.kind for column in regressor.model_.columns] == ["numeric", "text", "categorical"]
    assert regressor.score(X, y) > 0.99
    assert regressor.predict(X[7:8]) == pytest.approx(regressor.predict(X)[7])
    assert np.less(*regressor.predict_interval(X)).all()
    assert np.asarray(regressor.gradient(X))[:, 0].mean() == pytest.approx(1, abs=0.2)


def test_saved_model_predicts_identically_and_stores_no_rare_string(tmp_path):
    regressor, (X, _) = fit_regressor(), make_table("xyz")
    regressor.save(tmp_path / "model.rbf")
    loaded = rbfkit.load(tmp_path / "model.rbf")
    assert np.array_equal(loaded.predict(X), regressor.predict(X))
    assert loaded.contributions(X[:3]).equals(regressor.contributions(X[:3]))
    assert loaded.model_.columns[1].dictionary == ("a" * 8, "a" * 12, "a" * 16)


@pytest.mark.parametrize("reducers", [[], ["pca"]], ids=["by_distances", "by_prediction"])
def test_contributions_read_the_strings_of_rows_and_background(reducers):
    regressor = fit_regressor(SPEC | {"reducers": reducers})
    X, background = make_table("xyz", 6)[0], make_table("pqr", 8)[0]
    contributions = regressor.contributions(X, background=background)
    expected = X["note"].str.len() - background["note"].str.len().mean()
    assert np.allclose(contributions["note"], expected, atol=0.5)
    assert np.allclose(contributions.sum(axis=1), regressor.predict(X))
    assert np.allclose(regressor.contributions(X).sum(axis=1), regressor.predict(X))


@pytest.mark.parametrize("X", [None, make_table("xyz")[0]], ids=["background", "unseen"])
def test_term_effects_equal_added_length(X):
    terms = fit_regressor().rank_terms(X)
    assert len(terms) >= 3
    assert np.allclose(terms["effect"], terms["term"].str.len() + 1, atol=0.7)


def test_word_effect_equals_removed_length():
    words = fit_regressor().explain_words(pd.DataFrame({"size": [0], "note": "abcabc ab", "color": "red"}))
    assert dict(zip(words["word"], words["effect"], strict=True)) == pytest.approx(
        {"abcabc": 7, "ab": 3}, abs=1
    )


def test_update_learns_from_unseen_strings():
    regressor, (X, y) = fit_regressor(), make_table("xyz")
    assert regressor.partial_fit(X, y).score(*make_table("pqr")) > 0.99


def test_student_reads_unseen_strings():
    student = fit_regressor().distill(make_table("xyz")[0], hidden_nodes=4)
    assert student.score(*make_table("pqr")) > 0.95


def test_export_rejects_text_column(tmp_path):
    with pytest.raises(rbfkit.RbfkitError, match="text column 'note' has no exported form"):
        fit_regressor().export(tmp_path / "model.py", with_rows=True)


def test_concatenation_merges_text_dictionaries():
    first = Features(np.array([[1.0, 5], [np.nan, 6]]), (NoteColumn("note", ("a", "b")), Column("size")))
    second = Features(np.array([[1.0, 7], [0, 8]]), (NoteColumn("note", ("b", "c")), Column("size")))
    joined = concatenate_features([first, second])
    assert joined.get_strings(0) == ["b", "", "c", "b"]
    assert joined.columns[0].dictionary == ("b", "c")
    assert joined.values[:, 1].tolist() == [5, 6, 7, 8]
