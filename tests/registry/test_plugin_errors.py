"""Plugin load errors, name conflicts, invalid return values, missing plugins and edited source."""

import json
from pathlib import Path

import pandas as pd
import pytest
from helpers.plugin_sources import CAUCHY, make_basis_source, write_study

import rbfkit
from rbfkit.registry.hashing import hash_code


def compute_fingerprint(study):
    from rbfkit.api.inputs import StudyRequest, prepare_study

    return prepare_study("optimize", StudyRequest(study)).plan.fingerprint


@pytest.mark.parametrize(
    ("source_suffix", "expected"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("del rbfkit_bases", "offers no component"),
        ("rbfkit_basis = rbfkit_bases", "Did you mean 'rbfkit_bases'"),
        ("rbfkit_reducers = rbfkit_bases", "subclasses of rbfkit.Reducer"),
        ("Cauchy.name = None", "Cauchy lacks a name"),
    ],
)
def test_broken_package_is_reported_and_other_packages_load(command, install, iris, source_suffix, expected):
    install("a-broken", make_basis_source("lost") + source_suffix)
    install("b-sound", "print('chatter')\n" + make_basis_source("kept"))
    listing = command("plugins", "--json")
    plugins = json.loads(listing.stdout)
    assert expected in plugins["broken"]["a-broken"]
    assert "a-broken" in listing.stderr
    assert {component["name"] for component in plugins["components"]} >= {"kept", "gaussian"}
    command("check", write_study("{basis: kept}"))
    message = command("check", write_study("{basis: lost}"), code=2).stderr
    assert "line 2" in message
    assert "a-broken failed to load" in message


def test_name_conflict_reports_both_packages(command, install, iris):
    install("one", make_basis_source("twin"))
    install("two", make_basis_source("twin"))
    assert (
        "one and two each have a basis 'twin'"
        in command("check", write_study("{basis: twin}"), code=2).stderr
    )
    command("check", write_study("{basis: laplacian}"))
    listing = command("plugins", "--json")
    assert json.loads(listing.stdout)["clashes"] == [
        {"kind": "basis", "name": "twin", "packages": ["one", "two"]}
    ]
    assert "one and two" in listing.stderr


def test_builtin_wins_name_conflict_with_warning(command, install, iris):
    original_fingerprint = compute_fingerprint(write_study("{basis: gaussian}"))
    install("usurper", make_basis_source("gaussian"))
    with pytest.warns(rbfkit.RbfkitWarning, match="rbfkit and usurper.*built-in one is used"):
        assert rbfkit.NetworkSpec(basis="gaussian").basis == rbfkit.Gaussian()
        assert compute_fingerprint("study.yaml") == original_fingerprint


def test_local_plugin_with_existing_name_is_rejected(command):
    Path("mine.py").write_text(make_basis_source("gaussian"))
    assert "already taken by rbfkit" in command("plugins", "--plugin", "mine.py", code=2).stderr


def test_shadowed_script_class_emits_warning():
    shadowed_class = type(rbfkit.Basis)(
        "Mine", (rbfkit.Laplacian,), {"name": "laplacian", "__module__": "__main__"}
    )
    try:
        with pytest.warns(rbfkit.RbfkitWarning, match="rename it"):
            rbfkit.NetworkSpec(basis="laplacian")
    finally:
        del shadowed_class.name


def test_script_classes_with_same_name_are_rejected():
    class First(rbfkit.Gaussian):
        name = "shared_name"

    class Child(First):
        pass

    with pytest.raises(rbfkit.RbfkitError, match="Child a name of its own"):
        rbfkit.StudySpec(network={"basis": Child()})

    class Second(rbfkit.Laplacian):
        name = "shared_name"

    with pytest.raises(rbfkit.RbfkitError, match="First a name of its own"):
        rbfkit.StudySpec(network={"basis": rbfkit.Choose(First(), Second())})


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (None, "Cannot read the plugin mine.py"),
        ("x = 1\n1 / 0\n", "mine.py failed to load at line 2: ZeroDivisionError"),
        ("def f(:\n", "SyntaxError"),
        (CAUCHY.replace("power:", "kind:"), "has a setting `kind`"),
        (CAUCHY.replace("name =", "name: str ="), "with no annotation"),
        (CAUCHY.replace("[Cauchy]", "Cauchy"), "must return a list"),
        (CAUCHY.replace("Annotated[float,", "Annotated[rbfkit.RBFClassifier,"), "mine.py failed to load"),
    ],
)
def test_broken_plugin_file_is_reported(command, iris, source, expected):
    if source:
        Path("mine.py").write_text(source)
    assert expected in command("check", write_study("{}", "plugins: [mine.py]"), code=2).stderr


@pytest.mark.parametrize(
    ("return_expression", "expected"),
    [
        ("r2 * float('nan')", "returned NaN or infinity"),
        ("r2[:, 0]", "of shape"),
        ("None", "returned NoneType"),
        ("1 / 0", "raised ZeroDivisionError"),
        ("self.replace(nope=1)", "raised SettingError"),
    ],
)
def test_all_trials_failed_error_names_package(command, install, iris, return_expression, expected):
    install("faulty-kit", make_basis_source("faulty", return_expression))
    study = write_study("{basis: {name: faulty, power: tune}}")
    message = command("optimize", study, "--jobs", 1, code=2).stderr
    assert "All 4 trials failed" in message
    assert "'faulty' (from faulty-kit)" in message
    assert expected in message


def test_failed_trials_are_counted(command, iris):
    Path("mine.py").write_text(make_basis_source("moody", "1 / (1 + r2) if self.power < 2 else 1 / 0"))
    study = write_study("{basis: {name: moody, power: {choose: [1, 3]}}}", "plugins: mine.py")
    result = command("optimize", study, "--jobs", 1, "--out", "out")
    trials = pd.read_csv("out/trials.csv")
    failed = trials[trials["state"] == "failed"]
    assert (len(failed), len(trials)) == (3, 6)
    assert failed["error"].str.contains("from mine.py", regex=False).all()
    assert any("3" in line and "failed" in line for line in result.output.splitlines())


def test_model_requires_explicit_plugin_flag(command, iris):
    Path("mine.py").write_text(make_basis_source("needed"))
    Path("network.yaml").write_text("basis: needed\n")
    command("fit", "network.yaml", "iris.csv", "--target", "species", "--plugin", "mine.py")
    message = command("predict", "model.rbf", "iris.csv", code=2).stderr
    assert "no basis 'needed'" in message
    assert "--plugin" in message
    assert len(command("predict", "model.rbf", "iris.csv", "--plugin", "mine.py").stdout.splitlines()) == 76


def test_edited_plugin_file_starts_new_run(command, iris):
    study = write_study("{basis: edited}", "plugins: [mine.py]")
    for return_expression in ("1 / (1 + r2)", "1 / (9 + r2)", "1 / (1 + r2)"):
        Path("mine.py").write_text(make_basis_source("edited", return_expression))
        command("optimize", study, "--jobs", 1)
    first, second = (path.read_text() for path in Path("runs").glob("*/predictions.csv"))
    assert first != second


def test_edited_package_changes_fingerprint_only_of_studies_using_it(command, install, iris):
    fingerprints = []
    for return_expression in ("1 / (1 + r2)", "1 / (9 + r2)"):
        install("in-progress", make_basis_source("draft", return_expression))
        fingerprints.append(
            [compute_fingerprint(write_study(f"{{basis: {name}}}")) for name in ("draft", "gaussian")]
        )
    assert fingerprints[0][0] != fingerprints[1][0]
    assert fingerprints[0][1] == fingerprints[1][1]


@pytest.mark.parametrize(
    ("old", "new"), [("= 1.0", "= 2.0"), ("0.5, 4", "0.5, 8"), ("LEVEL = 1", "LEVEL = 2"), ("r + ", "r - ")]
)
def test_edited_notebook_class_changes_hash(old, new):
    def hash_source(source):
        namespace = {"__name__": "notebook"}
        exec(source, namespace)
        return hash_code(namespace["Cauchy"])

    source = make_basis_source("in_a_cell", "shift(r2)") + "LEVEL = 1\ndef shift(r): return r + LEVEL\n"
    assert hash_source(source) == hash_source(source) != hash_source(source.replace(old, new))
