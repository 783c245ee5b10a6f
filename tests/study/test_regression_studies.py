"""Regression through the commands and `optimize`."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.interfaces import capture_warnings
from helpers.studies import MINIMAL_STUDY, make_blobs, run_command, run_expecting_error, write_study
from sklearn import metrics

import rbfkit


def make_prices(row_count=120):
    frame = make_blobs(row_count).rename(columns={"y": "kind"})
    noise = np.random.default_rng(1).normal(size=row_count)
    return frame.assign(y=(5000 + 900 * frame["x0"] + 400 * (frame["kind"] == "b") + 100 * noise).round(2))


def test_regression_workflow_gives_scores_report_and_predictions():
    frame = make_prices()
    output = run_command(
        "optimize", write_study(frame, baselines=["svc", "tree", "knn", "forest"]), "--out", "run"
    )
    result = rbfkit.load_result("run")
    assert "90% prediction intervals held" in output.stdout and isinstance(result.model, rbfkit.RBFRegressor)
    assert result.metric == "rmse" and 50 < result.score.low < result.score.mean < result.score.high < 300
    assert list(result.summary.baselines) == ["mean", "svc", "tree", "knn", "forest"]
    first_fold = result.predictions[result.predictions["fold"] == 0]
    y_true = frame["y"][first_fold["row"]].to_numpy()
    assert result.summary.folds[0].metrics == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(y_true, first_fold["predicted"]),
            "mae": metrics.mean_absolute_error(y_true, first_fold["predicted"]),
            "r2": metrics.r2_score(y_true, first_fold["predicted"]),
            "coverage": ((first_fold["low"] <= y_true) & (y_true <= first_fold["high"])).mean(),
            "interval_width": (first_fold["high"] - first_fold["low"]).mean(),
        }
    )
    report = Path("run/report.html").read_text("utf-8")
    assert "Predicted against true" in report and "90% prediction intervals (normalised conformal" in report
    quartile_means = [float(mean) for mean in re.findall(r"</i>y ≈ ([.\d]+)", report)]
    assert len(quartile_means) == 4 and quartile_means == sorted(quartile_means)

    default_intervals, half_intervals = (
        pd.read_csv(io.StringIO(run_command("predict", "run/model.rbf", "data.csv", *flags).stdout))
        for flags in ((), ("--coverage", "0.5"))
    )
    assert (
        list(default_intervals) == ["row", "predicted", "low", "high"]
        and (half_intervals["high"] < default_intervals["high"]).all()
    )
    np.testing.assert_allclose(default_intervals["predicted"], result.model.predict(frame))
    assert json.loads(run_command("evaluate", "run/model.rbf", "data.csv", "--json").stdout)["r2"] > 0.95
    inspection = json.loads(run_command("inspect", "run/model.rbf", "--json").stdout)
    assert inspection["provenance"]["score"]["rmse"]["mean"] == result.score.mean
    assert inspection["provenance"]["data_hash"] == result.summary.data.hash
    assert "speaks for y ≈" in run_command("inspect", "run/model.rbf").stdout
    assert "Row 3 is given y = " in run_command("inspect", "run/model.rbf", "data.csv", "--row", 3).stdout
    assert "median" in run_command("check", "study.yaml").stdout
    run_command("fit", "run/network.yaml", "data.csv", "--target", "y")
    run_command("init", "data.csv", "--target", "y", "--out", "default.yaml")
    assert "rmse" in run_command("check", "default.yaml").stdout


@pytest.mark.parametrize(
    "blocks",
    [
        {"data": {"groups": "g"}},
        {"validation": {"order_by": "g", "outer": 2, "inner": 2}},
        {"data": {"test": "test.csv", "drop": "g"}},
    ],
)
def test_multiple_targets_work_with_each_validation_scheme(blocks):
    frame = make_prices().assign(z=lambda f: f["x1"] * 1e-6, g=np.arange(120) // 4)
    frame[90:].to_csv("test.csv", index=False)
    blocks = blocks | {
        "data": {"target": ["y", "z"]} | blocks.get("data", {}),
        "search": {"trials": 2, "metric": "r2"},
    }
    run_command("optimize", write_study(frame[:90], **blocks), "--out", "run")
    result = rbfkit.load_result("run")
    assert result.score.mean > 0.9 and result.score.high <= 1
    assert list(result.predictions)[3:] == [
        *(f"{kind}_{target}" for target in "yz" for kind in ("predicted", "low", "high")),
        *("true_y", "true_z"),
    ]


@pytest.mark.parametrize("blocks", [{"data": {"groups": "g"}}, {"validation": {"order_by": "g"}}])
def test_compare_supports_grouped_and_time_ordered_folds(blocks):
    frame = make_prices().assign(g=np.arange(120) // 4)
    study = write_study(frame, network={"hidden_nodes": 6}, compare={"linear": [False, True]}, **blocks)
    assert "rmse" in run_command("check", study).stdout
    run_command("compare", study, "--out", "run")
    radial_rmse, linear_rmse, baseline_rmse = rbfkit.load_result("run").table["mean"]
    assert linear_rmse < min(radial_rmse, baseline_rmse / 3)


def test_compare_handles_negative_r2():
    frame = make_prices().assign(y=np.random.default_rng(0).normal(size=120))
    compare = {"hidden_nodes": [2, 70]}
    study = {"network": {"ridge": 0}, "compare": compare, "search": {"metric": "r2"}}
    comparison = capture_warnings(rbfkit.compare, study, frame, target="y", jobs=1, out="run")[0]
    assert comparison.table["mean"][1] < -1 and comparison.table["low"][1] < comparison.table["mean"][1]
    assert comparison.verdict.startswith("hidden_nodes=2 has the best mean r2")


@pytest.mark.parametrize(
    ("values", "expected_task"),
    [
        (np.arange(120) / 7, "regression"),
        (np.arange(120) * 10, "regression"),
        (np.arange(120) % 6 + 3, "classification"),
        (np.arange(120) % 24, "classification"),
        (np.arange(120) % 24 * 50, None),
    ],
)
def test_ambiguous_target_emits_warning_or_error(values, expected_task):
    frame = make_blobs(120).assign(y=values)
    X, study = frame.drop(columns="y").to_numpy(), write_study(frame)
    if expected_task is None:
        assert "--task" in run_expecting_error("check", study)
        with pytest.raises(rbfkit.RbfkitError, match="quantities or class codes"):
            rbfkit.optimize(MINIMAL_STUDY, X, values)
    else:
        summary = json.loads(run_command("check", study, "--json").stdout)
        result, warning_text = capture_warnings(rbfkit.optimize, MINIMAL_STUDY, X, values, jobs=1)
        assert summary["task"] == result.summary.data.task == expected_task
        assert (
            ("--task" in " ".join(summary["notes"]))
            == ("--task" in warning_text)
            == (expected_task == "classification")
        )
    for task in ("regression", "classification"):
        assert json.loads(run_command("check", study, "--task", task, "--json").stdout)["task"] == task


def test_target_is_parsed_like_numeric_feature():
    frame = make_prices()
    formatted = frame.assign(y=frame["y"].map("${:,.2f}".format))
    formatted.loc[5, "y"] = "n/a"
    formatted.to_csv("data.csv", index=False)
    Path("network.yaml").write_text("{}")
    assert (
        "Left out 1 row with no target"
        in run_command("fit", "network.yaml", "data.csv", "--target", "y").stderr
    )
    assert rbfkit.load("model.rbf").score(frame, frame["y"]) > 0.95


def test_metric_of_other_task_is_rejected():
    assert "accuracy is not for regression" in run_expecting_error(
        "check", write_study(make_prices(), search={"metric": "accuracy"})
    )
    assert "rmse is not for classification" in run_expecting_error(
        "check", write_study(search={"metric": "rmse"})
    )
