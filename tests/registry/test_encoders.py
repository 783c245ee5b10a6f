"""Column encoders as components: selection by `encoders`, cross-fitting, caching, saving and searching."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest

import rbfkit
from rbfkit.dataset.estimator_inputs import build_dataset, read_regression_targets
from rbfkit.training.context import FitContext
from rbfkit.training.preprocessing import encode_and_scale

VOWELS_PLUGIN = """
import numpy as np
import rbfkit

class Vowels(rbfkit.ColumnEncoder):
    name = "vowels"

    def transform(self, X, fitted):
        return {"vowels": np.array([sum(map(string.count, "aeiou")) for string in X])}

@rbfkit.hookimpl
def rbfkit_encoders():
    return [Vowels]
"""


class Memorizer(rbfkit.ColumnEncoder):
    """The sum of the targets of each string, which leaks them unless it is cross-fitted."""

    name = "memorizer"

    def fit(self, X, rng):
        return {"strings": np.unique(X.astype(str))}

    def fit_targets(self, X, Y, weights, fitted):
        return {"sums": (weights * Y[:, 0]) @ (X[:, None] == fitted["strings"])}

    def transform(self, X, fitted):
        return {"sum": (X[:, None] == fitted["strings"]) @ fitted["sums"]}


class LetterCounts(rbfkit.ColumnEncoder):
    """The counts of two letters, and the length."""

    name = "letter_counts"
    factor: float = 1.0

    def shared(self):
        return self.replace(factor=1.0)

    def embed(self, strings):
        return np.array([[string.count("a"), string.count("b"), len(string)] for string in strings], float)

    def transform(self, X, fitted):
        return {"count": self.factor * X[:, :2], "length": X[:, 2]}


class Sine(rbfkit.ColumnEncoder):
    """The sine of a number."""

    name = "sine"
    reads = "numbers"

    def transform(self, X, fitted):
        return {"sine": np.sin(X[:, 0])}

    def exported(self, X, fitted):
        return np.sin(X)


SPEC = {"hidden_nodes": 4, "linear": True, "link": "identity", "encoders": {"code": "letter_counts"}}


def make_table(alphabet="abc", row_count=90):
    """Return X and y. The codes are distinct single words, which are otherwise left out as identifiers."""
    rng = np.random.default_rng(list(alphabet.encode()))
    X = pd.DataFrame({"code": ["".join(rng.choice(list(alphabet), 14)) for _ in range(row_count)]})
    X["size"] = rng.normal(size=row_count)
    return X, (X["code"].str.count("a") + X["size"]).rename("y")


def encode_training_rows(strings, y, **metadata):
    X, encoded = pd.DataFrame({"code": strings}), {"code": "text"}
    dataset = build_dataset(X, y, read_regression_targets, declared_kinds=encoded)
    spec = rbfkit.NetworkSpec(encoders={"code": Memorizer()}, link="identity")
    return encode_and_scale(spec, FitContext(replace(dataset, **metadata), 0)).encoded_train[:, 0]


@pytest.mark.parametrize("component", [Memorizer, LetterCounts(factor=2), Sine, rbfkit.Text])
def test_encoders_satisfy_contract(component):
    rbfkit.testing.check_component(component)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"transform": lambda self, X, fitted: X}, "dict of named arrays"),
        ({"transform": lambda self, X, fitted: {"a": X[:, 2] - X[:, 2].mean()}}, "depends on other rows"),
        ({"transform": lambda self, X, fitted: {"a": X[:, 2] * np.nan}}, "NaN or infinity in `a`"),
        ({"embed": lambda self, s: np.full((len(s), 3), len(s))}, "`embed` for a string depends on other"),
        ({"embed": lambda self, s: np.full((len(s), 3), self.factor)}, "gives different vectors"),
        ({"fit": lambda self, X, rng: {"a": np.array([{}])}}, "array of object"),
        ({"reads": "words"}, 'lacks `reads = "strings"`'),
        (
            {
                "fit_targets": lambda self, X, Y, weights, fitted: {"count": np.array(len(X))},
                "transform": lambda self, X, fitted: {f"of {fitted['count']}": X[:, 2]},
            },
            "may depend only on the result of `fit`",
        ),
    ],
)
def test_contract_violations_are_reported(members, message):
    attributes = {"name": "faulty", "__doc__": "Faulty.", "__module__": __name__, "__qualname__": "Faulty"}
    faulty = type("Faulty", (LetterCounts,), attributes | members)
    with pytest.raises(rbfkit.testing.ContractError, match=message):
        rbfkit.testing.check_component(faulty(factor=2))


def test_row_does_not_see_its_own_target_or_its_group():
    y, strings = np.random.default_rng(0).normal(size=60), [f"s{index // 2}" for index in range(60)]
    assert not encode_training_rows([f"s{index}" for index in range(60)], y).any()
    assert not encode_training_rows(strings, y, groups=np.arange(60) // 2).any()
    assert np.count_nonzero(encode_training_rows(strings, y)) > 40


def test_rows_in_time_order_see_only_earlier_targets():
    y = np.random.default_rng(0).normal(size=60)
    features = encode_training_rows([f"s{index % 30}" for index in range(60)], y, time_ranks=np.arange(60))
    assert not features[:30].any()
    assert np.corrcoef(features[30:], y[:30])[0, 1] > 0.99


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_saved_model_encodes_unseen_and_missing_strings(dtype, tmp_path):
    (X, y), (new_X, new_y) = make_table(), make_table("abx")
    X.loc[:8, "code"] = None
    regressor = rbfkit.RBFRegressor(SPEC, random_state=0).fit(X.astype({"code": dtype}), y)
    assert regressor.score(new_X, new_y) > 0.9
    names = regressor.model_.networks[0].encoder.get_feature_names(regressor.model_.columns)
    assert names == ["size", "code: count 1", "code: count 2", "code: length", "code=?"]
    regressor.save(tmp_path / "model.rbf")
    loaded = rbfkit.load(tmp_path / "model.rbf")
    assert loaded.spec.encoders == {"code": LetterCounts()}
    assert np.array_equal(loaded.predict(X), regressor.predict(X))
    assert np.isfinite(loaded.predict(X[:1])).all()


@pytest.mark.filterwarnings("ignore:The small model is far behind")  # it has no count of single letters
def test_model_is_explained_updated_and_distilled(tmp_path):
    (X, y), (new_X, new_y) = make_table(), make_table("abx")
    regressor = rbfkit.RBFRegressor(SPEC, random_state=0).partial_fit(X, y)
    assert regressor.score(new_X, new_y) > 0.95
    regressor.fit(X, y).partial_fit(new_X, new_y)
    contributions = regressor.contributions(new_X[:20])
    assert np.corrcoef(contributions["code"], new_X["code"][:20].str.count("a"))[0, 1] > 0.95
    with pytest.raises(rbfkit.RbfkitError, match="no exported form"):
        regressor.export(tmp_path / "model.py", with_rows=True)
    student = regressor.distill(X, hidden_nodes=2)
    assert "plugin_encoder" not in [
        encoder.part_type for encoder in student.model_.networks[0].encoder.encoders
    ]


def test_numeric_encoder_has_gradient_and_exported_form(tmp_path):
    X = pd.DataFrame({"angle": np.linspace(0, 60, 200)})
    spec = SPEC | {"encoders": {"angle": "sine"}}
    regressor = rbfkit.RBFRegressor(spec, random_state=0).fit(X, np.sin(X["angle"]))
    assert np.allclose(np.ravel(regressor.gradient(X)), np.cos(X["angle"]), atol=0.05)
    regressor.export(tmp_path / "model.py", with_rows=True)
    assert (tmp_path / "model.py").exists()  # an export is verified against the model


def test_search_embeds_each_string_once(monkeypatch):
    calls, embed = [], LetterCounts.embed
    monkeypatch.setattr(LetterCounts, "embed", lambda self, s: calls.append(len(s)) or embed(self, s))
    encoder = rbfkit.Choose("text", LetterCounts.tuned(factor=rbfkit.Choose(1.0, 2.0)))
    X, y = make_table("abd")
    search = rbfkit.RBFRegressorCV(SPEC | {"encoders": {"code": encoder}}, random_state=0).fit(X, y)
    assert search.best_spec_.encoders["code"].name == "letter_counts"
    assert len(search.trials_) == 3
    assert calls.count(len(X)) == 1
    assert sum(calls) <= 2 * len(X)  # the model's background rows have their own dictionary


def test_default_search_uses_encoders():
    X, y = make_table()
    search = rbfkit.RBFRegressorCV({"encoders": SPEC["encoders"]}, {"trials": 2}, random_state=0).fit(X, y)
    assert len(search.trials_) == 2
    assert all(member.network.encoders == {"code": LetterCounts()} for member in search.best_spec_.members)


def test_study_compares_encoders_of_a_local_file(tmp_path):
    (tmp_path / "vowels.py").write_text(VOWELS_PLUGIN)
    X, y = make_table()
    study = {
        "network": {"hidden_nodes": 4, "link": "identity"},
        "compare": {"encoders.name": ["text", "vowels"]},
        "validation": {"outer": 2},
        "plugins": [tmp_path / "vowels.py"],
    }
    comparison = rbfkit.compare(study, X.rename(columns={"code": "name"}), y, jobs=1, out=tmp_path / "out")
    errors = comparison.table.set_index("name")["mean"]
    assert errors["vowels"] < errors["text"] / 2
    assert "vowels.py" in (tmp_path / "out" / "result.json").read_text()


def test_optimize_writes_network_that_fit_accepts(command):
    Path("vowels.py").write_text(VOWELS_PLUGIN)
    X, y = make_table()
    X.assign(y=y).to_csv("table.csv", index=False)
    study = {
        "data": {"path": "table.csv", "target": "y"},
        "network": {"hidden_nodes": 4, "encoders": {"Code": {"choose": ["text", "vowels"]}}},
        "validation": {"outer": 2, "inner": 2},
        "search": {"small_nodes": 0},
        "baselines": [],
        "plugins": ["vowels.py"],
    }
    jsonschema.validate(study, json.loads(command("schema", "--plugin", "vowels.py").stdout))
    Path("study.yaml").write_text(json.dumps(study))
    command("optimize", "study.yaml", "--out", "out", "--jobs", 1)
    report = Path("out/report.html").read_text("utf-8")
    assert "vowels for Code" in report
    assert "encoders text for “Code” and vowels for “Code”" in report
    command(
        "fit", "out/network.yaml", "table.csv", "--target", "y", "--plugin", "vowels.py", "--out", "m.rbf"
    )
    assert rbfkit.load("m.rbf", plugins=["vowels.py"]).score(*make_table("abx")) > 0.95


@pytest.mark.parametrize(
    ("encoders", "message"),
    [
        ({"cod": "text"}, "no column 'cod', which `encoders` names. Did you mean 'code'"),
        ({"code": "txt"}, "no encoder 'txt'. Did you mean 'text'"),
        ({"code": "sine"}, "sine reads numbers, but the column is"),
        ({"code": "text", "CODE": "memorizer"}, "'code' has two encoders"),
        ("text", "block of `"),
    ],
)
def test_invalid_encoders_are_rejected(encoders, message):
    X, y = make_table()
    with pytest.raises(rbfkit.RbfkitError, match=message):
        rbfkit.RBFRegressor({"encoders": encoders}).fit(X, y)
    with pytest.raises(rbfkit.RbfkitError, match=message):
        rbfkit.optimize({"network": {"encoders": encoders}}, X, y)


@pytest.mark.parametrize(("column", "message"), [("y", "is the target"), ("size", "under `drop`")])
def test_column_with_another_role_is_rejected(column, message):
    study = {"data": {"drop": "size"}, "network": {"encoders": {column: "text"}}}
    with pytest.raises(rbfkit.RbfkitError, match=message):
        rbfkit.optimize(study, *make_table())


def test_spec_without_encoders_omits_the_setting():
    assert "encoders" not in rbfkit.NetworkSpec().to_dict()


def test_generated_package_passes_its_tests(command, install):
    command("plugins", "new", "prefix", "--kind", "encoder")
    install("rbfkit-prefix", Path("prefix/src/rbfkit_prefix/__init__.py").read_text())
    tests = runpy.run_path("prefix/tests/test_prefix.py")
    tests["test_contract"]()
    tests["test_a_network_with_it_learns"]()
    assert "prefix" in command("check", "prefix/study.yaml").stdout
    assert "ENCODER\n  text  (rbfkit" in command("plugins").stdout
