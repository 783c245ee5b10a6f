"""Every value in a report must aggregate at least five rows, or five groups."""

import html

import numpy as np
import pandas as pd
import pytest
from helpers.reports import Page, make_signal_table, run_report_study

import rbfkit
from rbfkit.data.findings import Finding
from rbfkit.report import column_sections, decision_plots, plots
from rbfkit.report.aggregation import average_neighbors
from rbfkit.report.redaction import Redactor

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.errors.RbfkitWarning")
EMAIL = "ann@example.org"


def record_calls(monkeypatch, module, name):
    """Return a list that receives the first argument of each call."""
    arguments, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda first, *args: arguments.append(first) or function(first, *args))
    return arguments


@pytest.mark.parametrize(
    "study_options", [{}, {"command": rbfkit.compare, "compare": {"hidden_nodes": [3, 6]}}]
)
def test_report_omits_raw_values_and_rare_class_names(tmp_path, study_options):
    frame = make_signal_table().assign(bearing=["0471", *(str(100 + 7 * n) for n in range(119))])
    frame.loc[3, "class"], frame.loc[5, "noise"] = EMAIL, 987_654
    result, page = run_report_study(tmp_path, frame, **study_options)
    messages = " ".join(result.summary.warnings + result.summary.notes)
    for value in (EMAIL, "987654", "0471"):
        assert value in messages and value not in html.unescape(page.text)
    assert EMAIL not in page.source
    assert "rare class 1 (1)" in page.text and "far beyond the rest of their column: 'noise'" in page.text


@pytest.mark.parametrize(("classes", "expected"), [("ab", [["a", "b"]]), ("a", [])])
def test_rare_class_has_no_curve(tmp_path, monkeypatch, classes, expected):
    calls = record_calls(monkeypatch, decision_plots, "plot_roc")
    frame = make_signal_table(classes)
    frame.loc[[3, 5, 7], "class"] = EMAIL
    _, page = run_report_study(tmp_path, frame)
    assert [[curve.name for curve in curves] for curves in calls] == expected
    assert EMAIL not in page.source and ('id="effects"' in page.source) == bool(expected)


def test_encoding_warning_omits_raw_value(tmp_path):
    frame = make_signal_table().assign(name=["Zoë Müller", *["x"] * 119])
    frame.to_csv(tmp_path / "t.csv", index=False, encoding="cp1252")
    study = {"data": {"path": tmp_path / "t.csv", "target": "class"}, "network": {"hidden_nodes": 6}}
    result = rbfkit.optimize(
        study | {"baselines": [], "search": {"small_nodes": 0}}, out=tmp_path / "out", jobs=1
    )
    page = Page(tmp_path / "out" / "report.html")
    assert "Müller" in result.summary.warnings[0] and "cp1252" in page.text and "Müller" not in page.source


def test_finding_of_unlisted_kind_is_replaced():
    finding = Finding("new_kind", "Row 3 has -9999.", ("y",))
    assert "9999" not in Redactor({}, frozenset())._redact_finding(finding)


def test_report_omits_target_extremes_and_single_group_values(tmp_path, monkeypatch):
    effects = record_calls(monkeypatch, column_sections, "plot_partial_dependence")
    rng = np.random.default_rng(0)
    group_ids = np.repeat(np.arange(30), 6)
    frame = pd.DataFrame(
        {"patient": group_ids, "age": rng.uniform(20, 80, 30)[group_ids], "stage": group_ids % 3}
    )
    frame["clinic"] = np.where(group_ids == 0, EMAIL, np.where(group_ids % 2, "north", "south"))
    frame.loc[group_ids == 1, "stage"] = 7
    y = frame.age / 10 + frame.stage + 3 * (frame.clinic == "north") + rng.normal(size=180)
    frame["y"] = (100 * y).clip(250.5, None).mask(y == y.max(), 2345.5)
    _, page = run_report_study(tmp_path, frame, data={"target": "y", "groups": "patient"})
    grids = {effect.column.name: effect.grid for effect in effects}
    assert grids["stage"].max() == 2 and len(grids["clinic"]) == 2
    assert not np.isin(grids["age"], frame.age).any()
    assert EMAIL not in page.source + "".join(page.images)
    assert "234" not in page.text.partition("Rows and centres")[2].partition("Each dot")[0]


def test_each_plotted_point_averages_five_groups_equally():
    centers = np.random.default_rng(0).normal(size=(5, 2))
    groups = np.repeat(np.arange(5), [50, 6, 6, 6, 6])
    assert np.allclose(average_neighbors(centers[groups], groups), [centers.mean(axis=0)])
    assert not len(average_neighbors(centers[groups % 4], groups % 4))


def test_curves_and_calibration_bins_have_five_rows_per_point(tmp_path, monkeypatch):
    curves = record_calls(monkeypatch, decision_plots, "plot_roc")
    calibrations = record_calls(monkeypatch, plots, "plot_calibration")
    run_report_study(tmp_path, make_signal_table("ab", rows=42))
    ((curve,),) = curves
    row_counts = np.diff(42 * (curve.true_positives + curve.false_positives), prepend=0).round()
    assert row_counts.min() >= 5 and row_counts.sum() == 42
    assert calibrations[0].bin_counts.min() >= 5


@pytest.mark.parametrize(
    "study_options", [{}, {"command": rbfkit.compare, "compare": {"hidden_nodes": [3, 6]}}]
)
def test_small_fold_is_omitted(tmp_path, study_options):
    frame = make_signal_table().assign(part=[EMAIL, *["first"] * 60, *["second"] * 59])
    _, page = run_report_study(tmp_path, frame, validation={"fold_column": "part"}, **study_options)
    assert EMAIL not in page.source and "second" in page.text


@pytest.mark.parametrize("target", ["class", "signal"])
def test_report_renders_with_fewer_than_five_groups(tmp_path, target):
    frame = make_signal_table().assign(site=np.arange(120) // 30)
    _, page = run_report_study(
        tmp_path, frame, data={"target": target, "groups": "site"}, search={"small_nodes": 4}
    )
    assert "holds no training row" not in page.text and "small.rbf" in page.text
    assert "Folds of fewer than five groups" in page.text
    assert "rare class" not in page.text and "Segments" not in page.text
