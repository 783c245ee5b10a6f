"""Files of format version 2, which every later version must open."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
from helpers.studies import run_command

import rbfkit

DIRECTORY = Path(__file__).with_name("version_2")
TABLE_PATH = DIRECTORY / "table.csv"
parametrize_models = pytest.mark.parametrize(
    ("study", "name"), [(study, name) for study in ("classes", "numbers") for name in ("model", "small")]
)


@parametrize_models
def test_model_reproduces_recorded_predictions_and_reasons(study, name):
    stdout = run_command("predict", DIRECTORY / study / f"{name}.rbf", TABLE_PATH, "--reasons", 1).stdout
    expected = pd.read_csv(DIRECTORY / f"{study}-{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(stdout)), expected, rtol=1e-7)


@parametrize_models
def test_model_can_be_updated_and_exported(study, name):
    run_command("update", DIRECTORY / study / f"{name}.rbf", TABLE_PATH, "--force", "--out", "newer.rbf")
    assert rbfkit.load("newer.rbf").model_.provenance["rows"] == 80
    assert "Checked" in run_command("export", "newer.rbf", "--to", "python", "--with-rows").stdout


@pytest.mark.parametrize("study", ["classes", "numbers"])
def test_study_directory_loads(study):
    result = rbfkit.load_result(DIRECTORY / study)
    record = json.loads((DIRECTORY / study / "result.json").read_bytes())
    assert (result.score.mean, result.small.n_hidden_nodes_) == (record["score"]["mean"], 4)
    assert len(result.predictions) == 40
    assert "40 rows" in run_command("check", DIRECTORY / f"{study}.yaml").stdout


def test_comparison_of_two_datasets_loads():
    comparison = rbfkit.load_result(DIRECTORY / "comparison")
    pd.testing.assert_frame_equal(comparison.ranks, pd.read_csv(DIRECTORY / "comparison" / "ranks.csv"))
    assert comparison.table["data"].unique().tolist() == ["kinds", "colours"]
