"""Distillation: the student's accuracy relative to its teacher, and its disclosure of training rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.studies import make_blobs, make_multilabel_table, make_study, run_command, write_study
from scipy import sparse
from sklearn.base import clone

import rbfkit
from rbfkit.study import fold_evaluation

FULL_KERNEL_SPEC = {"clusterer": "random", "hidden_nodes": 10_000, "penalty": "norm", "width": 0.6}


def make_table(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=list("abc"))
    X["kind"] = rng.choice(["x", "y", "z"], row_count)
    signal = np.sin(2 * X.a) * X.b + (X.kind == "x") + (X.c > 0.5)
    X.loc[rng.random(row_count) < 0.05, "c"] = np.nan
    return X, signal + 0.2 * rng.normal(size=row_count)


@pytest.fixture(scope="module")
def teacher_and_student():
    X, y = make_table(500)
    X.loc[:2, "kind"] = "rare"
    teacher = rbfkit.RBFRegressor(FULL_KERNEL_SPEC, random_state=0).fit(X, y)
    return X, teacher, teacher.distill(X, hidden_nodes=24)


def test_student_matches_teacher_score_and_interval_coverage(teacher_and_student):
    _, teacher, student = teacher_and_student
    X, y = make_table(2000, 1)
    assert (student.n_hidden_nodes_, teacher.n_hidden_nodes_) == (24, 500)
    assert student.score(X, y) > teacher.score(X, y) - 0.03
    low, high = student.predict_interval(X)
    assert 0.87 < np.mean((low <= y) & (y <= high)) < 0.99
    assert np.allclose(student.transform(X) @ student.weights_ + student.bias_, student.predict(X)[:, None])


def test_student_stores_no_rows_and_ignores_rare_categories(teacher_and_student):
    X, teacher, student = teacher_and_student
    assert teacher.holds_rows_
    assert not student.holds_rows_
    assert student.prototypes()["share"].min() * len(X) > 4.99
    assert student.prototypes()["deviation_a"].min() > 1e-3
    rare, unseen = (X[5:9].assign(kind=kind) for kind in ("rare", "other"))
    with pytest.warns(rbfkit.RbfkitWarning, match="does not know"):
        assert np.array_equal(student.predict_interval(rare), student.predict_interval(unseen))


def test_student_supports_gradient_save_and_export(teacher_and_student, tmp_path):
    X, _, student = teacher_and_student
    rows = make_table(20, 2)[0].dropna()
    slopes = (student.predict(rows.assign(a=rows.a + 1e-7)) - student.predict(rows)) / 1e-7
    assert student.gradient(rows)[:, 0] == pytest.approx(slopes, abs=1e-3)
    student.save(tmp_path / "small.rbf")
    assert np.array_equal(rbfkit.load(tmp_path / "small.rbf").predict(X), student.predict(X))
    assert student.export(tmp_path / "small.py").difference < 1e-9


@pytest.mark.parametrize("kind", ["two", "three", "labels", "sparse"])
def test_classifier_student_preserves_probabilities_and_types(kind):
    frame = make_multilabel_table(200) if kind == "labels" else make_blobs(200, 2 if kind == "two" else 3)
    X, y = frame.filter(like="x"), frame[list("pqr")] if kind == "labels" else frame.y.map(ord)
    X = sparse.csr_array(X.clip(lower=0).to_numpy()) if kind == "sparse" else X
    teacher = rbfkit.RBFClassifier(FULL_KERNEL_SPEC, random_state=0).fit(X, y)
    student = teacher.distill(X, 8)
    assert np.abs(student.predict_proba(X) - teacher.predict_proba(X)).mean() < 0.04
    assert student.predict(X).dtype == teacher.predict(X).dtype
    assert type(student) is rbfkit.RBFClassifier
    assert clone(student).fit(X, y).n_hidden_nodes_ == 8


def test_row_count_limits_student_nodes_and_zero_nodes_is_rejected():
    frame = make_blobs(12)
    teacher = rbfkit.RBFClassifier(FULL_KERNEL_SPEC).fit(frame.drop(columns="y"), frame.y)
    assert teacher.distill(frame).n_hidden_nodes_ == 2
    with pytest.raises(rbfkit.RbfkitError, match="hidden_nodes"):
        teacher.distill(frame, 0)


def test_study_scores_and_saves_student_and_teacher(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train_row_counts = []
    fit_small_model = fold_evaluation.fit_small_model

    def record_train_row_count(problem, tuned, context, *args, **kwargs):
        train_row_counts.append(len(context.train))
        return fit_small_model(problem, tuned, context, *args, **kwargs)

    monkeypatch.setattr(fold_evaluation, "fit_small_model", record_train_row_count)
    study_path = write_study(make_blobs(120, gap=4), network=FULL_KERNEL_SPEC, search={"small_nodes": 16})
    stdout = run_command("optimize", study_path, "--out", "run").stdout
    assert sorted(train_row_counts) == [80, 80, 80, 120]  # no outer fold's student saw its test rows
    student_summary = json.loads(Path("run/result.json").read_text())["small"]
    result = rbfkit.load_result("run")
    assert student_summary["score"]["mean"] > 0.95
    assert student_summary["hidden_nodes"] == result.small.n_hidden_nodes_ <= 16
    assert result.model.holds_rows_
    assert not result.small.holds_rows_
    assert "small.rbf" in stdout
    assert "small.rbf" in Path("run/report.html").read_text("utf-8")


def test_small_model_has_at_most_the_nodes_of_its_teacher_and_zero_disables_it(tmp_path):
    results = {}
    for node_count in (64, 0):
        settings = make_study(network={"hidden_nodes": 4}, search={"small_nodes": node_count})
        results[node_count] = rbfkit.optimize(settings, make_blobs(), out=tmp_path / str(node_count), jobs=1)
    assert results[64].small.n_hidden_nodes_ == 4
    assert not results[64].summary.small.is_copy
    assert results[0].small is None
    assert not (tmp_path / "0/small.rbf").exists()


def test_node_limit_selects_student_with_better_score():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (150, 4))
    y = np.sin(2 * X).sum(axis=1) + 0.05 * rng.normal(size=150)  # too many local extrema for two nodes
    search = {"max_hidden_nodes": 2, "trials": 1}
    regressor = rbfkit.RBFRegressorCV(search=search, cv=2, random_state=0).fit(X, y)
    assert isinstance(regressor.best_spec_, rbfkit.DistilledSpec)
    assert regressor.n_hidden_nodes_ == 2


@pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")
def test_student_omits_names_and_targets_of_singleton_categories(tmp_path):
    X, y = make_table(150)
    X["who"] = [f"person {n}" for n in range(150)]
    settings = make_study(network={"hidden_nodes": 6}, search={"small_nodes": 8}, data={"keep": "who"})
    result = rbfkit.optimize(settings, X.assign(y=y), jobs=1)
    assert result.model.holds_rows_  # through the target mean of each name
    assert not result.small.holds_rows_
    result.small.save(tmp_path / "small.rbf")
    assert b"person" not in (tmp_path / "small.rbf").read_bytes()


@pytest.mark.parametrize("variant", ["no dates", "births", "a constant date", "sentinel dates"])
def test_student_extrapolates_teacher_trend_past_last_date(variant):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=480), "x": rng.normal(size=480)})
    y = np.arange(480) / 40 + X.x + 0.3 * rng.normal(size=480)
    if variant != "no dates":
        days = rng.integers(1 if variant == "a constant date" else 20_000, size=480)
        X.insert(0, "born", pd.Timestamp("1940-01-01") + pd.to_timedelta(days, "D"))
    if variant == "sentinel dates":
        X.loc[[50, 150, 250], "day"] = pd.Timestamp("1900-01-01")
    teacher = rbfkit.RBFRegressor({"hidden_nodes": 10}, random_state=0).fit(X[:400], y[:400])
    student = teacher.distill(X[:400], hidden_nodes=8)
    absolute_errors = np.abs(student.predict(X) - teacher.predict(X))
    assert absolute_errors[:400].mean() < 0.15 and absolute_errors[400:].mean() < 0.15  # the trend adds 1


def make_trips(row_count, seed):
    rng = np.random.default_rng(seed)
    start, distance = rng.uniform(1e3, 2e5, row_count).round(), rng.uniform(20, 600, row_count).round()
    X = pd.DataFrame({"start": start, "end": start + distance, "load": rng.uniform(size=row_count)})
    return X, 0.07 * distance + 3 * X["load"] + rng.normal(size=row_count)


@pytest.mark.parametrize("noise_column_count", [0, 4])
def test_student_keeps_the_difference_of_two_nearly_equal_columns(noise_column_count):
    X, y = make_trips(1000, seed=0)
    X = X.assign(
        **{f"noise {seed}": make_trips(1000, seed + 1)[0]["load"] for seed in range(noise_column_count)}
    )
    teacher = rbfkit.RBFRegressor({"expand": True, "learn": 20, "hidden_nodes": 30}, random_state=0)
    student = teacher.fit(X[:300], y[:300]).distill(X[:300], hidden_nodes=8)
    assert student.score(X[300:], y[300:]) > teacher.score(X[300:], y[300:]) - 0.01 > 0.97


def test_student_much_less_accurate_than_teacher_emits_warning():
    X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    y = np.sin(6 * X[:, 0]) * np.sin(6 * X[:, 1])
    teacher = rbfkit.RBFRegressor(FULL_KERNEL_SPEC | {"width": 0.25}, random_state=0).fit(X, y)
    with pytest.warns(rbfkit.RbfkitWarning, match="far behind its teacher"):
        teacher.distill(X, hidden_nodes=1)


def test_intervals_of_a_weak_student_cover_when_the_noise_is_heavy_tailed():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3600, 2))
    noise = rng.normal(size=3600) * np.where(rng.random(3600) < 0.04, 0.5, 0.03)
    y = np.sin(4 * X[:, 0]) * np.sin(4 * X[:, 1]) + noise
    teacher = rbfkit.RBFRegressor({"hidden_nodes": 60}, random_state=0).fit(X[:600], y[:600])
    low, high = teacher.distill(X[:600], hidden_nodes=6).predict_interval(X[600:])
    assert 0.86 < np.mean((low <= y[600:]) & (y[600:] <= high)) < 0.95
