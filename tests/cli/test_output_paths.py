"""A command replaces an earlier output of the same kind, and no other file."""

from pathlib import Path

import pytest
from helpers.studies import make_blobs, run_command, run_expecting_error

import rbfkit
from rbfkit.files import check_output_path

FIT = ["fit", "network.yaml", "data.csv", "--target", "y"]
PREDICT = ["predict", "model.rbf", "data.csv"]
EXPORT = ["export", "model.rbf", "--with-rows", "--to"]
WRITING_COMMANDS = [
    (FIT, "other.rbf"),
    (["update", "model.rbf", "data.csv", "--force"], "other.csv"),
    (PREDICT, "other.csv"),
    ([*PREDICT, "--id", 'key, "a"'], "other.csv"),
    ([*PREDICT, "--json", "--id", 'key, "a"'], "other.json"),
    ([*EXPORT, "onnx"], "other.csv"),
    ([*EXPORT, "python"], "other.py"),
    ([*EXPORT, "c"], "other.c"),
]
pytestmark = pytest.mark.filterwarnings("ignore:The export was not checked")


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = make_blobs()
    frame.assign(**{'key, "a"': 1}).to_csv("data.csv", index=False)
    Path("network.yaml").write_text("hidden_nodes: 3")
    rbfkit.RBFClassifier({"hidden_nodes": 3}).fit(frame.drop(columns="y"), frame["y"]).save("model.rbf")


@pytest.mark.parametrize(("arguments", "output_path"), WRITING_COMMANDS)
def test_unrelated_file_is_not_overwritten(arguments, output_path):
    Path(output_path).write_text("row,price\n1,2\n")
    assert f"{output_path} exists and is not" in run_expecting_error(*arguments, "--out", output_path)
    assert Path(output_path).read_text() == "row,price\n1,2\n"


@pytest.mark.parametrize(("arguments", "output_path"), WRITING_COMMANDS)
def test_empty_file_and_earlier_output_are_replaced(arguments, output_path):
    path = Path(output_path)
    path.touch()
    run_command(*arguments, "--out", path)
    expected = path.read_bytes()
    path.write_bytes(expected + b"stale")
    run_command(*arguments, "--out", path)
    assert path.read_bytes() == expected


def test_output_of_another_kind_is_not_overwritten():
    run_command(*FIT, "--out", "other.rbf")
    assert "not a predictions file" in run_expecting_error(*PREDICT, "--out", "other.rbf")


def test_save_replaces_only_a_model_file():
    estimator = rbfkit.load("model.rbf")
    estimator.save("model.rbf")
    with pytest.raises(rbfkit.RbfkitError, match=r"data\.csv exists and is not a model file"):
        estimator.save("data.csv")


def test_unrelated_header_blocks_c_export():
    Path("other.h").write_text("int counter;")
    with pytest.raises(rbfkit.RbfkitError, match=r"other\.h exists and is not a C export"):
        rbfkit.load("model.rbf").export("other.c", with_rows=True)
    assert not Path("other.c").exists()


def test_models_of_earlier_formats_are_recognized():
    for path in (Path(__file__).parents[1] / "formats").glob("version_*/*/model.rbf"):
        check_output_path(path, "model")
        with pytest.raises(rbfkit.RbfkitError, match="not an ONNX export"):
            check_output_path(path, "onnx")
