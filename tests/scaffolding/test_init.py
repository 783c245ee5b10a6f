"""`rbfkit init` writes the default search as a study."""

from pathlib import Path

import pytest

from rbfkit.api.inputs import StudyRequest, prepare_study
from rbfkit.search import search_config
from rbfkit.yaml_io import read_yaml


def build_plans(study, **data):
    """Yield the plan of the file `study`, then the plan of the default search on `data`."""
    return (prepare_study("optimize", StudyRequest(source)).plan for source in (study, {"data": data}))


def test_generated_study_matches_default_search(command, iris):
    command("init", "iris.csv", "--target", "species", "--out", "deep/study.yaml")
    assert read_yaml(Path("deep/study.yaml")).data["data"] == {"path": "../iris.csv", "target": "species"}
    generated, default = build_plans("deep/study.yaml", path="iris.csv", target="species")
    assert generated.configurations[0].search_config.space == default.configurations[0].search_config.space
    assert generated.configurations[0].search_config.starts == default.configurations[0].search_config.starts
    assert generated.search.replace(start=()) == default.search.replace(start=())
    command("optimize", "deep/study.yaml", "--trials", 2, "--jobs", 1, "--out", "a")
    command("optimize", "iris.csv", "--target", "species", "--trials", 2, "--jobs", 1, "--out", "b")
    assert Path("a/predictions.csv").read_text() == Path("b/predictions.csv").read_text()


def test_families_and_starts_are_written_with_help_comments(command, iris, monkeypatch):
    reducer_choices = {
        "choose": [[{"name": name, "n_features": {"low": 1, "high": 3}}] for name in ("lda", "pca")]
    }
    network = {"choose": [{"width": "tune", "reducers": reducer_choices}, {"ridge": 1e-6, "width": 2.0}, {}]}
    search = {
        "start": [{"width": 0.5}, {"width": 99}, {"ridge": 1e-6}],
        "average": 3,
        "select_by": "log_loss",
    }
    monkeypatch.setattr(search_config, "build_default_search", lambda *_, **__: (network, search))
    command("init", "iris.csv", "--target", "species")
    generated, default = build_plans("study.yaml", path="iris.csv", target="species")
    assert generated.configurations[0].search_config.network_block == network
    assert generated.configurations[0].search_config.starts == default.configurations[0].search_config.starts
    assert (generated.search.average, generated.search.select_by) == (3, "log_loss")
    text = Path("study.yaml").read_text(encoding="utf-8")
    assert text.count("# Multiplies the spread.") == 1
    assert max(map(len, text.splitlines())) <= 100


def test_flags_labels_and_special_characters_round_trip(command, iris):
    frame = iris.assign(**{"007": iris["species"] == "setosa", "no": iris["species"] == "virginica"})
    frame = frame.assign(**{"a: #b\nseed: 9": range(75), "site": [n // 5 for n in range(75)], "k, 1": 0})
    frame.to_csv("odd one.csv", index=False)
    flags = ["--target", "007", "--target", "no", "--groups", "site", "--drop", "species", "--drop", "k, 1"]
    command("init", "odd one.csv", *flags)
    roles = {"target": ["007", "no"], "groups": "site", "drop": ["species", "k, 1"]}
    generated, default = build_plans("study.yaml", path="odd one.csv", **roles)
    assert (generated.data_hash, generated.seed) == (default.data_hash, 0)
    assert "# Left out 'a: #b" in Path("study.yaml").read_text(encoding="utf-8")


def test_commented_options_are_valid_when_uncommented(command, iris):
    command("init", "iris.csv")
    text = Path("study.yaml").read_text(encoding="utf-8")
    for key in ("drop", "groups", "max_hidden_nodes", "baselines", "compare"):
        assert f"# {key}: " in text
        text = text.replace(f"# {key}: ", f"{key}: ")
    Path("study.yaml").write_text(text, encoding="utf-8")
    assert len(prepare_study("compare", StudyRequest("study.yaml")).plan.configurations) == 2


@pytest.mark.parametrize(
    ("transform", "target"),
    [
        (lambda frame: frame, "species"),
        (lambda frame: frame.rename(columns={"species": "Class"}).iloc[:, ::-1], "Class"),
        (lambda frame: frame.iloc[:, ::-1], None),
        (lambda frame: frame.assign(colour=["red", "blue", "red"] * 25), None),
        (lambda frame: frame.assign(species=[0, 1, 2] * 25), None),
        (lambda frame: frame.assign(label=frame["species"], target=frame["species"]), None),
    ],
)
def test_target_is_guessed_only_when_unambiguous_and_reported(command, iris, transform, target):
    transform(iris).to_csv("table.csv", index=False)
    result = command("init", "table.csv", code=0 if target else 2)
    assert "--target" in result.stderr
    if target:
        assert f"{target!r} is a guess" in result.stderr
        assert read_yaml(Path("study.yaml")).data["data"]["target"] == target
    else:
        assert not Path("study.yaml").exists()


def test_arff_target_is_not_guessed(command):
    rows = "".join(f"{n / 7},{'ab'[n % 2]}\n" for n in range(30))
    Path("t.arff").write_text(f"@relation t\n@attribute x numeric\n@attribute kind {{a,b}}\n@data\n{rows}")
    assert "guess" not in command("init", "t.arff").stderr
    assert prepare_study("optimize", StudyRequest("study.yaml")).plan.dataset.task.columns == ("kind",)


@pytest.mark.parametrize(
    ("output_path", "message"), [("iris.csv", "already exists"), ("study.txt", "ends in .yaml")]
)
def test_existing_or_non_yaml_output_is_rejected(command, iris, output_path, message):
    before = Path("iris.csv").read_text()
    assert message in command("init", "iris.csv", "--out", output_path, code=2).stderr
    assert Path("iris.csv").read_text() == before
