"""What the terminal, `result.json` and the report show of several targets, and of a small table's errors."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers.reports import Page, make_signal_table, run_report_study
from helpers.studies import FIXED_NETWORK, run_command, write_study

import rbfkit
from rbfkit.formatting import format_rounded, format_score
from rbfkit.report import pages, plots, residual_sections
from rbfkit.report.aggregation import compute_error_range
from rbfkit.yaml_io import format_yaml

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.errors.RbfkitWarning")
TARGETS = ["yield", "impurity", "cost"]


def make_runs():
    """Return 40 rows, in which `yield` depends on `heat`, `impurity` on `time`, and `cost` on neither."""
    rng = np.random.default_rng(0)
    heat, time, *noise = rng.normal(size=(5, 40))
    targets = [50 + 9 * heat + noise[0], (5 - time + 0.2 * noise[1]) / 100, 3000 + 500 * noise[2]]
    return pd.DataFrame({"heat": heat, "time": time} | dict(zip(TARGETS, targets, strict=True)))


def record_arguments(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or function(*args))
    return calls


@pytest.fixture(scope="module")
def targets_study(tmp_path_factory):
    """Return the directory, the result and the stdout of a study in which 10 rows lack `impurity`."""
    directory, frame = tmp_path_factory.mktemp("targets"), make_runs()
    frame.loc[::4, "impurity"] = np.nan
    frame.to_csv(directory / "runs.csv", index=False)
    study = {"data": {"path": "runs.csv", "target": TARGETS}, "network": FIXED_NETWORK, "baselines": []}
    (directory / "study.yaml").write_text(format_yaml(study | {"validation": {"outer": 2, "inner": 2}}))
    output = run_command("optimize", directory / "study.yaml", "--out", directory / "out", "--jobs", 1)
    return directory, rbfkit.load_result(directory / "out"), output.stdout


def test_target_scores_match_held_out_predictions(targets_study):
    _, result, _ = targets_study
    assert [(target.name, target.rows) for target in result.summary.by_target] == list(
        zip(TARGETS, [40, 30, 40], strict=True)
    )
    for target in result.summary.by_target:
        table, scores = result.predictions.dropna(subset=f"true_{target.name}"), []
        for _, fold in table.groupby("fold"):
            y, y_pred, low, high = (fold[f"{k}_{target.name}"] for k in ("true", "predicted", "low", "high"))
            mse = np.mean((y - y_pred) ** 2)
            errors = [np.sqrt(mse), np.mean(abs(y - y_pred)), 1 - mse / np.var(y)]
            scores.append([*errors, y.between(low, high).mean(), np.mean(high - low)])
        actual = [target.metrics[name] for name in ("rmse", "mae", "r2", "coverage", "interval_width")]
        np.testing.assert_allclose(actual, np.mean(scores, axis=0))
        assert target.small["interval_width"] > 0 and target.baselines["mean"]["r2"] <= 0


def test_overall_scores_have_no_units_and_are_labeled_as_means(targets_study):
    directory, result, stdout = targets_study
    summary, page = result.summary, Page(directory / "out" / "report.html")
    for metrics in (summary.metrics, summary.small.metrics, summary.folds[0].metrics):
        assert list(metrics) == ["r2", "coverage"]
    assert f"mean r2 {format_score(summary.score.mean)}" in stdout and "Averaged over 3 targets" in stdout
    assert "mean R² of 3 targets" in page.text and "of the variance" not in page.text


def test_terminal_and_report_show_each_target(targets_study):
    directory, result, stdout = targets_study
    page = Page(directory / "out" / "report.html")
    for target in result.summary.by_target:
        rmse, coverage = format_score(target.metrics["rmse"]), f"{target.metrics['coverage']:.1%}"
        assert re.search(rf"{target.name} +{target.rows} +model +{rmse} .* {coverage}", stdout)
        assert page.lines(target.name)[0][:3] == [str(target.rows), "RBF network", rmse]
        assert f"held {coverage} of the true values of {target.name}" in page.text
        assert f"Predicted against true: {target.name} From {target.rows} held-out rows" in page.text
    for target, column in (("yield", "heat"), ("impurity", "time")):
        assert re.search(rf"{target} +{column} +\d", stdout)
        assert f"What the columns do: {target} column change {column}" in page.text
        assert f"The predicted {target} when one column is changed" in page.text


def test_result_and_inspect_give_each_targets_effects(targets_study):
    directory, result, _ = targets_study
    inspected = json.loads(run_command("inspect", directory / "out" / "small.rbf", "--json").stdout)[
        "effects"
    ]
    recorded = {target["name"]: target["effects"] for target in result.summary.model_dump()["by_target"]}
    for effects in (inspected, recorded):
        (heat, *_), (time, *_) = effects["yield"], effects["impurity"]
        assert (heat["column"], time["column"]) == ("heat", "time")
        assert float(heat["argmin"]) < 0 < float(heat["argmax"]) and heat["low"] < 45 < 55 < heat["high"]
        assert float(time["argmax"]) < 0 < float(time["argmin"]) and time["high"] < 0.1
    model_path, table_path = directory / "out" / "model.rbf", directory / "runs.csv"
    assert re.search(r"impurity +time +\d", run_command("inspect", model_path).stdout)
    view = run_command("inspect", model_path, table_path, "--row", 1, "--output", "impurity", "--json")
    assert {record["class"] for record in json.loads(view.stdout)["pushes"]} == {"impurity"}


def test_evaluate_scores_each_target_on_its_rows(targets_study):
    directory, result, _ = targets_study
    frame, model_path = make_runs().assign(cost=np.nan), directory / "out" / "model.rbf"
    frame.loc[:14, "impurity"] = np.nan
    frame.to_csv("new.csv", index=False)
    record = json.loads(run_command("evaluate", model_path, "new.csv", "--json").stdout)
    assert list(record) == ["rows", "r2", "coverage", "by_target"]
    assert [target["rows"] for target in record["by_target"]] == [40, 25, 0]
    rmse = np.sqrt(((frame[TARGETS] - result.model.predict(frame)) ** 2).mean())
    assert [target["metrics"]["rmse"] for target in record["by_target"]] == pytest.approx([*rmse[:2], None])
    stdout = run_command("evaluate", model_path, "new.csv").stdout
    assert re.search(rf"impurity +25 +{format_score(rmse['impurity'])}", stdout)


def test_report_omits_target_that_fewer_than_five_rows_have(tmp_path):
    frame = make_runs().drop(columns="impurity")
    frame.loc[4:, "cost"] = np.nan
    options = {"validation": {"outer": 2, "inner": 2}, "search": {"small_nodes": 3}}
    result, page = run_report_study(tmp_path, frame, data={"target": ["yield", "cost"]}, **options)
    assert result.summary.by_target[1].rows == 4 and page.lines("yield") and not page.lines("cost")
    assert "yield ≈" in page.text.partition("Segments")[2].partition("Rows and centres")[0]
    assert not re.search("cost ≈|predicts cost|: cost", page.text)


def test_comparison_scores_each_target(tmp_path):
    options = {"data": {"target": TARGETS}, "compare": {"ridge": [0.1, 1]}, "validation": {"outer": 2}}
    comparison, page = run_report_study(tmp_path, make_runs(), rbfkit.compare, **options)
    network, _, dummy = comparison.table.to_dict("records")
    assert (
        "rmse" not in network
        and network["rmse_impurity"] < 0.01 < network["rmse_yield"] < dummy["rmse_yield"]
    )
    assert format_score(network["rmse_cost"]) in page.text.partition("Scores for cost")[2]
    assert "holds rows" not in page.text and "Each row's error" not in page.text


def test_report_bounds_worst_error_without_plotting_it(tmp_path, monkeypatch):
    calls = record_arguments(monkeypatch, residual_sections, "plot_residuals")
    frame = make_runs().drop(columns=TARGETS[1:])
    frame.loc[7, "yield"] += 12
    result, page = run_report_study(tmp_path, frame, data={"target": "yield"})
    errors = np.sort(abs(result.predictions["true"] - result.predictions["predicted"]))
    ((points, is_outside, error_range),) = calls
    assert len(points) == 8 and np.abs(np.diff(points)).max() < errors[-1] / 2 and 10 < errors[-1] < 15
    assert f"errors average {format_rounded(errors[-5:].mean())} , and none exceeds 15 ." in page.text
    assert residual_sections.plot_residuals(points, is_outside, error_range)[1].axes[0].get_ylim()[1] > 15
    assert "holds rows" not in page.text and "posterior variance" in page.methods


def test_error_range_requires_five_groups_and_counts_each_once():
    errors, groups = np.r_[np.full(5, -32.0), np.ones(25)], np.arange(30) // 5
    assert vars(compute_error_range(errors, None)) == {"worst_mean": 32, "bound": 50}
    assert compute_error_range(errors, groups).worst_mean == pytest.approx(36 / 5)
    assert compute_error_range(errors, groups % 4) is None and compute_error_range(errors[:6], None) is None
    assert compute_error_range(np.ones(10), None).bound == 1.5
    assert compute_error_range(np.zeros(10), None).bound == 0


def test_with_rows_plots_every_row_and_says_so(tmp_path, monkeypatch):
    residual_calls = record_arguments(monkeypatch, residual_sections, "plot_residuals")
    projection_calls = record_arguments(monkeypatch, plots, "plot_projection")
    frame = make_runs().drop(columns=TARGETS[1:])
    study = write_study(frame, data={"target": "yield"}, network=FIXED_NETWORK, search={})
    run_command("optimize", study, "--out", tmp_path / "run", "--jobs", 1, "--with-rows")
    table = rbfkit.load_result(tmp_path / "run").predictions
    ((points, is_outside, _),), ((projection,),) = residual_calls, projection_calls
    np.testing.assert_allclose(sorted(points.tolist()), sorted(table[["true", "predicted"]].values.tolist()))
    assert is_outside.sum() == (~table["true"].between(table["low"], table["high"])).sum()
    assert len(projection.points) == 40
    assert "This page holds rows." in Page(tmp_path / "run" / "report.html").text


def test_comparison_with_rows_plots_each_methods_errors(tmp_path, monkeypatch):
    calls = record_arguments(monkeypatch, pages, "plot_row_errors")
    study = {"network": FIXED_NETWORK, "validation": {"outer": 2}, "search": {"metric": "brier"}}
    for ridges in ([0.1, 1], [0.1, 1, 100]):  # the second run reuses the checkpoints of the first
        comparison = rbfkit.compare(
            study | {"compare": {"ridge": ridges}},
            make_signal_table("ab", rows=40),
            target="class",
            out=tmp_path / "run",
            jobs=1,
            with_rows=True,
        )
    errors_by_method = calls[-1][1]
    for method in comparison.summary.cells:
        assert errors_by_method[method.name].shape == (40, 1)
        assert np.mean(errors_by_method[method.name] ** 2) == pytest.approx(method.score.mean)
    assert "This page holds rows." in Page(tmp_path / "run" / "report.html").text
