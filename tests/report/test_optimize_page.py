"""The HTML report of `optimize`."""

import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from helpers.reports import FAMILIES, UNSAFE_NAMES, Page, make_signal_table, run_report_study
from scipy import sparse
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import rbfkit
from rbfkit.inspection import importance
from rbfkit.study.diagnostics import compute_diagnostics
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.multilabel import MultiLabel

PLUGIN_SOURCE = """
import rbfkit

class Steep(rbfkit.Basis):
    name = "steep"
    power: float = 1.0

    def __call__(self, r2):
        return (1 + r2) ** -self.power

@rbfkit.hookimpl
def rbfkit_bases():
    return [Steep]
"""

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.errors.RbfkitWarning")


def test_sections_start_with_summary_and_warnings_and_end_with_methods(unsafe_names_study):
    result, page = unsafe_names_study
    assert [attributes["id"] for tag, attributes in page.tags if "id" in attributes and tag != "table"] == [
        *("answer", "worries", "classes", "thresholds", "calibration", "importance", "effects"),
        *("segments", "projection", "folds", "sizes", "choices", "setting-effects", "methods"),
    ]
    score, opening_text = result.score, page.text.partition(" Scores ")[0]
    assert f"{score.mean:.4f} 95% interval {score.low:.4f} to {score.high:.4f}" in opening_text
    assert "never vary" in opening_text
    assert page.lines("majority")[0][0] == "0.2000"
    assert len(page.images) == 9


def test_names_are_escaped(unsafe_names_study):
    page = unsafe_names_study[1]
    assert all(page.lines(name) for name in UNSAFE_NAMES)
    assert "script" not in {tag for tag, _ in page.tags}
    assert not any("onerror" in attributes for _, attributes in page.tags)
    assert all(ElementTree.fromstring(image).tag.endswith("svg") for image in page.images)


def test_per_class_metrics_match_scikit_learn(tmp_path):
    frame = make_signal_table()
    frame.loc[[3, 50], "class"] = None  # row numbers now differ from positional indices
    result, page = run_report_study(tmp_path, frame, validation={"outer": 3, "repeats": 2})
    first_repeat = result.predictions.query("repeat == 0")
    y_true, y_pred = frame["class"][first_repeat["row"]], first_repeat["predicted"]
    scores = np.transpose(precision_recall_fscore_support(y_true, y_pred, average=None)[:3])
    for name, counts, class_scores in zip("abc", confusion_matrix(y_true, y_pred), scores, strict=True):
        matrix_row, table_row = page.lines(name)
        assert [int(cell or 0) for cell in matrix_row] == list(counts)
        assert table_row[2:5] == [f"{value:.3f}" for value in class_scores]


def test_table_has_one_row_per_label(many_labels_study):
    result, page = many_labels_study
    for name in ("label 0", "label 200", "label 373"):
        assert page.lines(name)[0][1] == str(result.predictions[f"predicted_{name}"].sum())
    assert page.lines("label 373")[0][3] == "–"


def test_many_classes_replace_confusion_matrix_with_error_list(tmp_path):
    page = run_report_study(tmp_path, make_signal_table(range(40), 240))[1]
    assert "commonest mistakes" in page.text
    assert not any("matrix" in attributes.get("class", "") for _, attributes in page.tags)


def test_calibration_error_is_confidence_minus_accuracy():
    is_positive = np.arange(100)[:, None] < np.array([[60]])
    p = np.full((100, 1), 0.9)
    Y = np.hstack([~is_positive, is_positive])
    prediction = {"probabilities": np.hstack([1 - p, p])}
    prediction["decided"] = prediction["probabilities"] > 0.5
    multiclass, multilabel = (
        compute_diagnostics(task(("y",), ("no", "yes")), Y, np.ones(100), prediction)
        for task in (Multiclass, MultiLabel)
    )
    assert multiclass.calibration.calibration_error == pytest.approx(0.3)
    assert multilabel.calibration.bin_counts.tolist() == [100, 100]


@pytest.mark.parametrize("budget", [importance.FLOP_BUDGET, 1])
def test_informative_feature_ranks_first_at_any_flop_budget(tmp_path, monkeypatch, budget):
    monkeypatch.setattr(importance, "FLOP_BUDGET", budget)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 12))).add_prefix("n")
    frame = pd.concat([noise, make_signal_table(noise=0.1)], axis=1)
    page = run_report_study(tmp_path, frame, network={"reducers": ["lda"], "hidden_nodes": 6})[1]
    header_index = page.rows.index(["column", "change", ""])
    assert page.rows[header_index + 1][0] == "signal"
    assert ("10 most correlated" in page.text) == (budget == 1)


def test_influential_hyperparameter_ranks_first_and_is_stable(tmp_path):
    network = {"hidden_nodes": {"choose": [1, 9]}, "seed": {"choose": [0, 1, 2, 3]}}
    frame = make_signal_table(noise=0.1)
    _, page = run_report_study(tmp_path, frame, network=network, search={"prune": False})
    header_index = page.rows.index(["setting", "best at", "effect", ""])
    assert page.rows[header_index + 1][:2] == ["hidden_nodes", "9"]
    assert len(page.lines("hidden_nodes")) == 1  # not listed among the unstable hyperparameters
    assert "whole search space" in page.methods
    assert "abandoned" not in page.methods


def test_averaged_model_lists_members(tmp_path):
    search = {"trials": 8, "average": 4, "select_by": "brier", "max_rows": 70, "max_hidden_nodes": 60}
    network = {"hidden_nodes": 3, "seed": {"low": 0, "high": 50}, "width": {"low": 0.3, "high": 0.6}}
    result, page = run_report_study(tmp_path, make_signal_table(noise=0.2), network=network, search=search)
    member_count = len(result.summary.final.network["members"])
    assert page.lines("final")[0][-1].count("kmeans") == member_count
    assert f"in an average of {member_count} networks" in page.text
    for phrase in ("Up to 4 of the best", "judged by Brier score", "sample of 70 rows", "to 60 hidden nodes"):
        assert phrase in page.methods
    assert ("abandoned" in page.methods) == ("pruned" in result.summary.trials)


@pytest.mark.parametrize(
    ("study_options", "expected_phrases", "absent_phrases"),
    [
        ({}, ["by 3-fold", "stratified", "no inner search"], ["nested", "repeated", "parted", "candidate"]),
        (
            {"data": {"groups": "day"}, "network": FAMILIES, "validation": {"outer": 2, "repeats": 3}},
            ["nested 2-fold", "repeated 3 times", "one “day” were never parted", "3 candidates", "Parzen"],
            ["averaged", "same test rows", "sample"],
        ),
        ({"validation": {"fold_column": "day"}}, ["6-fold", "given in the column “day”"], ["stratified"]),
        ({"validation": {"order_by": "day", "outer": 2}}, ["forward", "later in “day”"], ["stratified"]),
    ],
)
def test_methods_section_describes_validation_scheme(
    tmp_path, study_options, expected_phrases, absent_phrases
):
    frame = make_signal_table().assign(day=np.arange(120) // 20)
    methods = run_report_study(tmp_path, frame, search={"trials": 3}, **study_options)[1].methods
    assert [phrase for phrase in expected_phrases if phrase not in methods] == []
    assert [phrase for phrase in absent_phrases if phrase in methods] == []


def test_methods_section_reports_max_folds(tmp_path):
    search = {"trials": 2, "max_folds": 1, "sampler": "random"}
    methods = run_report_study(tmp_path, make_signal_table(), network=FAMILIES, search=search)[1].methods
    assert "drawn at random, were judged by accuracy on 1 of 3 inner folds" in methods


def test_plugin_is_listed_with_parameters(tmp_path):
    (tmp_path / "steep.py").write_text(PLUGIN_SOURCE)
    network = {"basis": {"name": "steep", "power": {"low": 1, "high": 3}}}
    page = run_report_study(
        tmp_path, make_signal_table(), network=network, search={"trials": 4}, plugins=[tmp_path / "steep.py"]
    )[1]
    assert "steep basis" in page.methods
    assert page.lines("steep.power")


def test_class_only_in_test_set_is_reported(tmp_path):
    make_signal_table("abcd", 40, seed=1).to_csv(tmp_path / "test.csv", index=False)
    page = run_report_study(
        tmp_path, make_signal_table(), data={"test": tmp_path / "test.csv"}, validation={}
    )[1]
    assert "fitted on 120 rows and scored on a separate test set of 40 rows" in page.methods
    assert "bootstrap" in page.methods
    assert "cross-validation" not in page.text
    assert page.lines("d")[1][:2] == ["10", "0"]
    assert "misses most rows of 'd' (never predicted, recall 0%)" in page.text


def test_score_near_majority_baseline_shows_warning(tmp_path):
    pages = [
        run_report_study(tmp_path / name, make_signal_table(noise=noise))[1]
        for name, noise in (("clear", 0.3), ("faint", 5))
    ]
    assert ["Read this first" in page.text for page in pages] == [False, True]
    assert "not clearly better" in pages[1].text


@pytest.mark.parametrize(
    ("columns", "network", "phrase"),
    [
        (["signal"], {"hidden_nodes": 1}, "Its 1 centre is marked"),
        (["signal", "noise"], {"ensemble_size": 3, "ensemble_features": 0.5}, "an ensemble of 3"),
        (["signal"], {"scale": "none", "spread": "fixed", "width": 1e-9}, "The network is constant"),
        (["signal", "noise"], {"penalty": "norm", "spread": {"choose": ["global", "cluster"]}}, "failed"),
    ],
)
def test_degenerate_models_are_described(tmp_path, columns, network, phrase):
    _, page = run_report_study(tmp_path, make_signal_table()[[*columns, "class"]], network=network)
    assert phrase in page.text


def test_undefined_fold_score_is_shown_as_dash(tmp_path):
    frame = make_signal_table("ab")
    frame["part"] = np.where((frame["class"] == "a") & (frame.index < 20), 2, frame.index // 60)
    page = run_report_study(
        tmp_path, frame, validation={"fold_column": "part"}, search={"metric": "roc_auc"}
    )[1]
    assert page.lines("2")[0][:2] == ["10", "–"]


def test_sparse_input_renders_and_rcparams_are_restored(tmp_path):
    X = sparse.random_array((2000, 30), density=0.2, format="csr", random_state=0)
    with matplotlib.rc_context({"text.usetex": True}):
        rbfkit.optimize({"network": {"hidden_nodes": 4}}, X, X.toarray()[:, 0] > 0, out=tmp_path, jobs=1)
        assert matplotlib.rcParams["text.usetex"]
    assert "Its 4 centres are marked" in Page(tmp_path / "report.html").text


def test_matplotlib_is_imported_lazily():
    code = "import sys, rbfkit.api.studies; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
