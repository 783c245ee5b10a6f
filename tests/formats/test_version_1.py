"""Files of format version 1, which every later version must open."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers.studies import run_command, run_expecting_error

import rbfkit
from rbfkit.errors import RbfkitError
from rbfkit.network.archive import pack_archive, unpack_archive

DIRECTORY = Path(__file__).with_name("version_1")
MODEL_PATH, TABLE_PATH = DIRECTORY / "study" / "model.rbf", DIRECTORY / "table.csv"


def test_model_reproduces_recorded_predictions():
    predicted = pd.read_csv(io.StringIO(run_command("predict", MODEL_PATH, TABLE_PATH).stdout))
    pd.testing.assert_frame_equal(predicted, pd.read_csv(DIRECTORY / "predicted.csv"), rtol=1e-7)


def test_result_directories_load():
    result = rbfkit.load_result(DIRECTORY / "study")
    assert (
        result.score.mean == json.loads((DIRECTORY / "study" / "result.json").read_bytes())["score"]["mean"]
    )
    assert (len(result.predictions), len(result.trials), len(result.studies)) == (30, 6, 3)
    comparison = rbfkit.load_result(DIRECTORY / "comparison")
    assert comparison.table["name"].tolist() == ["gaussian", "laplacian", "majority"]


def test_study_and_network_files_remain_valid():
    assert "30 rows" in run_command("check", DIRECTORY / "study.yaml").stdout
    assert (
        "30 rows"
        in run_command("fit", DIRECTORY / "study" / "network.yaml", TABLE_PATH, "--target", "kind").stdout
    )


def test_newer_format_versions_are_rejected():
    header, arrays = unpack_archive(io.BytesIO(MODEL_PATH.read_bytes()))
    Path("newer.rbf").write_bytes(pack_archive(header | {"version": 99}, arrays))
    assert "Upgrade rbfkit" in run_expecting_error("predict", "newer.rbf", TABLE_PATH)
    shutil.copytree(DIRECTORY / "study", "newer")
    Path("newer/study.json").write_text('{"format": "rbfkit-study", "version": 99}')
    with pytest.raises(RbfkitError, match="Upgrade rbfkit"):
        rbfkit.load_result("newer")


@pytest.mark.parametrize("size_fraction", [0, 0.5, 0.999])
def test_truncated_model_is_rejected(size_fraction):
    Path("truncated.rbf").write_bytes(
        MODEL_PATH.read_bytes()[: int(size_fraction * MODEL_PATH.stat().st_size)]
    )
    assert "truncated.rbf is not a valid rbfkit model" in run_expecting_error(
        "evaluate", "truncated.rbf", TABLE_PATH
    )


@pytest.mark.parametrize("name", ["canary", "canary.py", "canary:Basis", "canary.Basis"])
def test_loading_model_does_not_import_named_modules(name, monkeypatch):
    Path("canary.py").write_text("open('imported', 'w')")
    monkeypatch.syspath_prepend(".")
    header, arrays = unpack_archive(io.BytesIO(MODEL_PATH.read_bytes()))
    header["network"]["basis"] = {"name": name}
    Path("model.rbf").write_bytes(pack_archive(header | {"plugins": [name]}, arrays))
    assert "there is no basis" in run_expecting_error("predict", "model.rbf", TABLE_PATH)
    assert not Path("imported").exists()
