"""Output files and terminal output of the commands."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.studies import (
    FIXED_NETWORK,
    make_blobs,
    make_multilabel_table,
    run_command,
    run_expecting_error,
    spawn_command,
    write_study,
)
from scipy import stats


def test_optimize_writes_documented_files():
    frame = make_blobs(gap=1.5).assign(Id=range(60))
    frame.loc[3, "y"] = None
    write_study(frame, validation={"outer": 3, "inner": 2, "repeats": 2})
    printed_result = json.loads(run_command("optimize", "study.yaml", "--json").stdout)
    output_directory = Path(printed_result.pop("folder"))
    result = json.loads((output_directory / "result.json").read_bytes())
    assert printed_result == result
    assert output_directory == Path("runs", f"study-{result['fingerprint']}")
    assert (result["metric"], result["seed"], list(result["left_out"])) == ("accuracy", 0, ["Id"])
    assert {"rbfkit", "numpy"} <= result["versions"].keys()
    assert len(result["data"]["hash"]) == 64
    for selection in [*result["folds"], result["final"]]:
        assert selection["hidden_nodes"] == selection["network"]["hidden_nodes"]
        assert selection["network"]["clusterer"]["name"] == "kmeans"

    table = pd.read_csv(output_directory / "predictions.csv")
    assert list(table) == ["row", "repeat", "fold", "predicted", "p_a", "p_b", "p_c", "true"]
    assert table["row"].tolist() == [row for row in range(60) if row != 3] * 2
    assert np.allclose(table.filter(like="p_").sum(axis=1), 1)
    is_correct = table["predicted"] == frame["y"].to_numpy()[table["row"]]
    scores = is_correct.groupby([table["repeat"], table["fold"]]).mean()
    assert [fold["score"] for fold in result["folds"]] == pytest.approx(scores.tolist())
    assert result["score"]["mean"] == pytest.approx(scores.mean())
    low, _ = stats.t.interval(0.95, 5, scores.mean(), scores.std() * np.sqrt(1 / 6 + 1 / 2))
    assert result["score"]["low"] <= low + 1e-3
    assert len(pd.read_csv(output_directory / "trials.csv")) == 7 * 3

    run_command("fit", output_directory / "network.yaml", "data.csv", "--target", "y", "--out", "refit.rbf")
    predicted = run_command("predict", output_directory / "model.rbf", "data.csv").stdout
    assert predicted.startswith("row,predicted,p_a,p_b,p_c\n")
    assert run_command("predict", "refit.rbf", "data.csv").stdout == predicted


def test_multilabel_predictions_have_columns_per_label():
    run_command("optimize", write_study(make_multilabel_table(), target=list("pqr")), "--out", "out")
    table = pd.read_csv("out/predictions.csv")
    assert list(table)[3:] == [f"{kind}_{label}" for kind in ("predicted", "p", "true") for label in "pqr"]
    is_error = table.filter(like="predicted_").to_numpy() != make_multilabel_table()[list("pqr")].to_numpy()
    result = json.loads(Path("out/result.json").read_bytes())
    assert result["metric"] == "hamming_loss"
    assert result["score"]["mean"] == pytest.approx(is_error.mean(), abs=0.01)


def test_perfect_score_has_nonzero_interval_width():
    result = run_command("optimize", write_study(make_blobs(47, gap=20), network=FIXED_NETWORK))
    assert "accuracy 1.0000 (95% interval 0.9244 to 1.0000), plain cross-validation" in result.stdout
    assert "Nothing to search" in result.stderr


def test_output_fits_80_columns_and_progress_goes_to_stderr():
    write_study(compare={"clusterer": ["kmeans", "k_harmonic_means"], "hidden_nodes": [3, 5]})
    for command in ("optimize", "compare", "check"):
        result = run_command(command, "study.yaml")
        assert all(len(line) <= 80 and line == line.rstrip() for line in result.stdout.splitlines())
        assert "\x1b" not in result.output
        assert "Reading" in result.stderr
        assert json.loads(run_command(command, "study.yaml", "--json").stdout)


def test_check_reports_counts_without_fitting():
    summary = json.loads(run_command("check", write_study(), "--json").stdout)
    assert summary["class_counts"] == {"a": 20, "b": 20, "c": 20}
    assert summary["most_fits"] == 4 * (3 * 2 + 1)
    assert not Path("runs").exists()


@pytest.mark.parametrize("command", ["optimize", "compare", "check", "fit", "predict", "evaluate"])
def test_help_includes_example(command):
    assert f"    rbfkit {command} " in run_command(command, "--help").stdout


def test_markup_and_formulas_in_names_are_escaped():
    names = ["<script>x", "[bold]b", "$x_{", "=1+1", "+", "-3", "\x1b[2J"]
    frame = make_blobs(70, classes=7, features=7, gap=9).rename(columns={"x0": "[/red]"})
    frame["y"] = names * 10
    write_study(frame, compare={"network": {"[blink]": {}, "=2+2": {"width": 2}}})
    stdout = run_command("check", "study.yaml").stdout
    assert all(name in stdout for name in [*names[:-1], "[/red]", r"\x1b[2J"])
    run_command("optimize", "study.yaml", "--out", "out", "--trials", 1)
    Path("network.yaml").write_text("hidden_nodes: 20")
    run_command("fit", "network.yaml", "data.csv", "--target", "y")
    predicted = pd.read_csv(io.StringIO(run_command("predict", "model.rbf", "data.csv").stdout), dtype=str)
    assert predicted["predicted"].tolist()[:6] == [*names[:3], "'=1+1", "+", "-3"]
    assert ",=1+1" not in Path("out/predictions.csv").read_text()
    assert "[blink]" in run_command("compare", "study.yaml", "--out", "both").stdout
    assert pd.read_csv("both/comparison.csv")["name"].tolist()[:2] == ["[blink]", "'=2+2"]


def run_all_commands(data, target="y"):
    """Return the predictions of `optimize` and of `fit`, and the scores of `compare` and `evaluate`."""
    Path("any.yaml").write_text(
        "network: {hidden_nodes: 6}\nvalidation: {outer: 2}\ncompare: {width: [1, 2]}"
    )
    Path("network.yaml").write_text("hidden_nodes: 6")
    arguments = ("any.yaml", "--data", data, "--target", target, "--json")
    output_directory = json.loads(run_command("optimize", *arguments).stdout)["folder"]
    run_command("fit", "network.yaml", data, "--target", target, "--out", "model.rbf")
    return (
        Path(output_directory, "predictions.csv").read_text("utf-8"),
        json.loads(run_command("compare", *arguments).stdout)["cells"],
        run_command("predict", "model.rbf", data).stdout,
        json.loads(run_command("evaluate", "model.rbf", data, "--json").stdout),
    )


def test_spreadsheet_exports_give_same_results_as_clean_csv():
    frame = make_blobs(gap=4).assign(y=["NA", "007", "Größe"] * 20, size=["2", "4", "more", "more"] * 15)
    frame.loc[7, "x1"] = np.nan
    frame.to_csv("clean.csv", index=False)
    expected = run_all_commands("clean.csv")
    assert expected[0].startswith("row,repeat,fold,predicted,p_007,p_Größe,p_NA,true\n")
    messy = frame.rename(columns={"y": "Y "}).assign(Id=range(60), note=[f"see file {n}" for n in range(60)])
    text = messy.to_csv(index=False, sep=";", decimal=",", na_rep="n/a", lineterminator="\r\n")
    Path("messy.csv").write_bytes(f"Survey of 2020\r\n\r\n{text};;;\r\n".encode("cp1252"))
    assert run_all_commands("messy.csv") == expected
    frame.to_excel("book.xlsx", index=False)
    assert run_all_commands("book.xlsx") == expected


def test_rare_classes_are_reported_and_all_rows_are_scored():
    frame = make_blobs()
    frame.loc[:2, "y"] = "lone", "pair", "pair"
    result = run_command("optimize", write_study(frame), "--out", "out")
    assert "lone" in result.stderr
    assert len(pd.read_csv("out/predictions.csv")) == 60


def test_predict_matches_columns_by_name():
    frame = make_blobs().assign(colour=["red", "blue"] * 30)
    run_command("optimize", write_study(frame, network=FIXED_NETWORK), "--out", "out")
    batch_fields = run_command("predict", "out/model.rbf", "data.csv").stdout.splitlines()[1].split(",")
    frame[:1].drop(columns="y").assign(extra=1).iloc[:, ::-1].to_csv("one.csv", index=False)
    single_row_fields = run_command("predict", "out/model.rbf", "one.csv").stdout.splitlines()[1].split(",")
    assert (single_row_fields[1], float(single_row_fields[2])) == (
        batch_fields[1],
        pytest.approx(float(batch_fields[2])),
    )
    frame[:1].assign(colour="teal", x2=None).to_csv("odd.csv", index=False)
    assert len(json.loads(run_command("predict", "out/model.rbf", "odd.csv", "--json").stdout)) == 1
    frame.drop(columns="x1").to_csv("short.csv", index=False)
    for command in ("predict", "evaluate"):
        assert "x1" in run_expecting_error(command, "out/model.rbf", "short.csv")


@pytest.mark.parametrize(
    ("frame", "expected_message"),
    [
        (make_blobs().assign(x1=[*range(59), "12o"]), "12o"),
        (make_blobs().assign(y="a"), "class"),
        (make_blobs(120).assign(y=np.arange(120) % 30 * 50), "--task"),
        (make_blobs()[:0], "rows"),
        (make_blobs(90).assign(subject=np.arange(90) % 18 + 100), "--groups"),
        (make_blobs().rename(columns={"y": "yy"}), "'yy'"),
    ],
)
def test_invalid_table_is_rejected_by_all_commands(frame, expected_message):
    write_study(frame, compare={"width": [1, 2]})
    Path("network.yaml").write_text("{}")
    for command in ("optimize", "compare", "check"):
        assert expected_message in run_expecting_error(command, "study.yaml")
    assert expected_message in run_expecting_error("fit", "network.yaml", "data.csv", "--target", "y")
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "network.yaml", "study.yaml"]


@pytest.mark.parametrize(("node_count", "expected"), [(59, "random"), (60, "every row a centre")])
def test_summary_reports_when_all_rows_are_centers(node_count, expected):
    write_study(make_blobs(), network={"clusterer": "random", "hidden_nodes": node_count})
    assert f"{expected}, gaussian" in run_command("optimize", "study.yaml").stdout


def test_predict_imports_no_compiler_search_or_plotting_module():
    Path("network.yaml").write_text("{distance: manhattan, basis: laplacian, reducers: [relevance]}")
    make_blobs().to_csv("data.csv", index=False)
    run_command("fit", "network.yaml", "data.csv", "--target", "y")
    process = spawn_command("predict", "model.rbf", "data.csv", env={"PYTHONPROFILEIMPORTTIME": "1"})
    predicted, import_log = process.communicate()
    assert predicted == run_command("predict", "model.rbf", "data.csv").stdout
    assert " rbfkit.network.model" in import_log
    slow_modules = ("numba", "optuna", "matplotlib", "sklearn", "scipy.linalg", "rbfkit.training")
    assert not [module for module in slow_modules if f" {module}\n" in import_log]
