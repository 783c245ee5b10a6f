"""Baseline scores, and the warnings derived from them and from the distilled model."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.studies import FIXED_NETWORK, make_blobs, make_study, run_command, write_study
from scipy import stats
from sklearn.linear_model import Ridge

import rbfkit
from rbfkit.report import latex
from rbfkit.study import fold_evaluation
from rbfkit.study.baseline_tuning import RIDGE_PENALTIES, tune_baseline
from rbfkit.study.ranking import rank_methods
from rbfkit.study.records import Score
from rbfkit.study.score_checks import check_against_dummy, find_informative_baselines

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.errors.RbfkitWarning")


def make_profits(row_count=40):
    rng = np.random.default_rng(0)
    sales = rng.uniform(100, 10_000, row_count)
    costs = sales * rng.uniform(0.8, 1, row_count)
    return pd.DataFrame({"sales": sales, "costs": costs, "y": sales - costs})


def score_baselines(frame, **blocks):
    result = rbfkit.optimize(
        make_study(network=FIXED_NETWORK, baselines=["linear", "boosting"], **blocks), frame, jobs=1
    )
    return {name: score.mean for name, score in result.summary.baselines.items()}


@pytest.mark.parametrize(
    "blocks", [{}, {"data": {"groups": "n", "weights": "w"}}, {"validation": {"order_by": "n", "outer": 2}}]
)
def test_baselines_fit_forty_rows_of_collinear_features(blocks):
    frame = make_profits().assign(n=np.arange(40) // 2, w=np.arange(40) % 3 + 1)
    scores = score_baselines(frame, **blocks)
    assert scores["linear"] < 1e-3 * scores["mean"]
    assert scores["boosting"] < 0.98 * scores["mean"]


def test_classification_baselines_fit_a_narrow_margin():
    frame = make_profits(45)
    scores = score_baselines(frame.assign(y=frame.y > frame.y.median()))
    assert scores["linear"] > 0.85 and scores["boosting"] > scores["majority"] + 0.1


@pytest.mark.parametrize("feature_count", [10, 60])
def test_ridge_path_selects_same_penalty_as_separate_fits(feature_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, feature_count))
    weights = rng.random(50)
    train, test = np.r_[:30], np.r_[30:50]
    y = X[:, :8].sum(axis=1) + rng.normal(0, 2, 50)
    models = [
        Ridge(penalty * weights[train].sum()).fit(X[train], y[train], weights[train])
        for penalty in RIDGE_PENALTIES
    ]
    losses = [weights[test] @ np.square(model.predict(X[test]) - y[test]) for model in models]
    parameters = tune_baseline("linear", Ridge(), X, y, weights, [(train, test)])
    assert parameters == {"alpha": RIDGE_PENALTIES[np.argmin(losses)] * 50}


def test_baseline_that_equals_dummy_is_not_cited():
    scores = {
        name: Score(mean=mean, low=0, high=9) for name, mean in {"mean": 3, "boosting": 3, "knn": 2}.items()
    }
    assert find_informative_baselines("rmse", scores, "mean") == ["knn"]
    frame = make_blobs(classes=2).assign(x0=1.0, x1=1.0, x2=1.0, x3=1.0)
    rbfkit.optimize(make_study(network=FIXED_NETWORK, baselines=["boosting"]), frame, out="out", jobs=1)
    report = Path("out/report.html").read_text("utf-8")
    assert "Gradient boosting has" not in report and "Ignoring the columns has" in report


def test_dummy_within_interval_warns_in_every_interface():
    study_path = write_study(make_blobs(gap=0.3), network=FIXED_NETWORK)
    expected = "not clearly better than always predicting the majority class"
    assert expected in run_command("optimize", study_path, "--out", "out").stderr
    assert Path("out/report.html").read_text("utf-8").count(expected) == 1
    with pytest.warns(rbfkit.RbfkitWarning, match=expected):
        rbfkit.optimize(study_path, jobs=1)
    assert check_against_dummy("rmse", Score(mean=1, low=0, high=2), Score(mean=3, low=0, high=9), "") is None


@pytest.mark.parametrize("node_count", [1, 12])
def test_small_model_is_recommended_only_near_its_teacher(node_count):
    X = np.random.default_rng(0).uniform(-2, 2, (120, 2))
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(
        y=np.square(X).sum(axis=1) if node_count > 1 else X.prod(axis=1)
    )
    study_path = write_study(frame, network={"hidden_nodes": 30}, search={"small_nodes": node_count})
    command = run_command("optimize", study_path, "--out", "out")
    is_behind = node_count == 1
    result = rbfkit.load_result("out")
    for text in (command.stdout, Path("out/report.html").read_text("utf-8"), result._repr_html_()):
        assert ("not recommended" in text) == is_behind
        assert ("to read, share" in text) != is_behind
    for text in (command.stderr, " ".join(result.summary.get_result_warnings())):
        assert ("small model is far behind" in text) == is_behind


@pytest.mark.parametrize("repeats", [1, 2])
def test_holdout_file_runs_one_search_per_repeat(monkeypatch, repeats):
    calls, tune_model = [], fold_evaluation.tune_model
    monkeypatch.setattr(
        fold_evaluation, "tune_model", lambda *args, **kwargs: calls.append(1) or tune_model(*args, **kwargs)
    )
    test = make_blobs(seed=1)
    test.to_csv("test.csv", index=False)
    study_path = write_study(
        data={"test": "test.csv"}, validation={"repeats": repeats}, search={"small_nodes": 4}
    )
    result = rbfkit.optimize(study_path, out="out", jobs=1)
    resumed = rbfkit.optimize(study_path, out="out", jobs=1)
    assert len(calls) == len(result.studies) == repeats and "final" in result.studies
    assert resumed.summary == result.summary and result.small is not None
    assert result.model.score(test.drop(columns="y"), test.y) == pytest.approx(result.summary.folds[0].score)


@pytest.mark.parametrize("differences", [np.arange(14.0), np.r_[np.ones(11), -np.ones(3)], np.r_[-3:9, 2, 2]])
def test_wilcoxon_p_value_is_exact_with_ties(differences):
    ranks = stats.rankdata(np.abs(differences))
    signs = np.array(list(itertools.product((-1, 1), repeat=14)))
    expected = np.mean(np.abs(signs @ (ranks * (differences != 0))) >= abs(np.sign(differences) @ ranks))
    (pair,) = rank_methods(["a", "b"], np.c_[np.zeros(14), differences / 100]).pairs
    assert pair.p_wilcoxon == pytest.approx(expected)
    assert pair.statistic == stats.wilcoxon(differences, zero_method="zsplit").statistic


@pytest.mark.parametrize("name", ["Wałęsa", "þorn", "漢字", "plain"])
def test_latex_table_has_engine_note_for_non_ascii_names(name):
    assert ("XeLaTeX" in latex._format_tabular(["method"], [[latex.escape_latex(name)]])) != name.isascii()
