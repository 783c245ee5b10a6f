"""Duplicate rows, key columns and leakage, which bias a cross-validation score upward."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.interfaces import assert_study_rejected, capture_warnings, run_study
from helpers.studies import build_plan, make_blobs, run_command, write_study
from sklearn.model_selection import KFold

import rbfkit
from rbfkit.study import plan
from rbfkit.training.context import FitContext, get_inner_contexts

MEMORIZING_NETWORK = {"hidden_nodes": 240, "clusterer": "random", "width": 0.1, "ridge": 1e-6}


def make_noise_table(row_count, feature_count=4, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, feature_count)).round(5)).add_prefix("x")
    return frame.assign(y=rng.choice(["a", "b"], row_count))


def append_duplicates(frame):
    return pd.concat([frame, frame], ignore_index=True)


def test_duplicate_rows_share_outer_fold():
    run = run_study(append_duplicates(make_noise_table(120)), network=MEMORIZING_NETWORK)
    assert run.summary["score"]["mean"] < 0.62 and run.is_reported("copies of another: 120 of 240")
    assert (run.predictions.groupby(run.predictions["row"] % 120)["fold"].nunique() == 1).all()
    independent_run = run_study(
        append_duplicates(make_noise_table(120)),
        network=MEMORIZING_NETWORK,
        validation={"duplicates": "independent"},
    )
    assert independent_run.summary["score"]["mean"] > 0.8 and independent_run.is_reported(
        "120 of 240", "flatters"
    )


@pytest.mark.parametrize(
    "blocks",
    [{}, {"data": {"groups": "g"}}, {"validation": {"order_by": "g"}}, {"validation": {"fold_column": "g"}}],
)
def test_duplicate_rows_share_inner_fold(blocks):
    frame = make_noise_table(120).iloc[[*range(120), *range(0, 120, 10)]].reset_index(drop=True)
    frame["g"] = np.arange(132) // (44 if "fold_column" in str(blocks) else 2)
    dataset = build_plan(frame if blocks else frame.drop(columns="g"), **blocks).dataset
    for fold in get_inner_contexts(FitContext(dataset, 0), 3, None):
        assert not np.isin(fold.test.features.values[:, 0], fold.train.features.values[:, 0]).any()


def test_rows_equal_by_chance_stay_independent():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(list("pqr"), (200, 3)), columns=list("uvw"))
    run = run_study(frame.assign(y=np.where(frame["u"] == frame["v"], "a", "b")), network=MEMORIZING_NETWORK)
    assert run.summary["score"]["mean"] > 0.97 and not run.is_reported("copies of another")


def test_duplicates_across_predefined_folds_emit_warning():
    frame = append_duplicates(make_noise_table(60))
    run = run_study(frame.assign(part=np.arange(120) // 60), validation={"fold_column": "part"})
    assert run.is_reported("120 tested rows have a copy in another of your folds")
    assert (run.predictions["fold"] == run.predictions["row"] // 60).all()
    pd.concat([make_noise_table(60)[:7], make_noise_table(20, seed=1)]).to_csv("test.csv", index=False)
    assert run_study(make_noise_table(60), data={"test": "test.csv"}).is_reported(
        "7 tested rows have a copy in the training file"
    )


def test_optimize_groups_duplicate_array_rows_but_estimator_does_not():
    frame = append_duplicates(make_noise_table(120))
    X, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    result, warning_text = capture_warnings(rbfkit.optimize, {"network": MEMORIZING_NETWORK}, X, y, jobs=1)
    assert result.score.mean < 0.62 and "120 of 240" in warning_text
    space = MEMORIZING_NETWORK | {"width": rbfkit.Choose(0.1, 0.11)}
    assert rbfkit.RBFClassifierCV(space, random_state=0).fit(X, y).best_score_ > 0.7


@pytest.mark.parametrize("flipped_count", [1, 8])
@pytest.mark.parametrize("key_format", ["text", "numbers", "sorted by class"])
def test_key_column_is_detected_despite_label_noise(key_format, flipped_count):
    rng = np.random.default_rng(0)
    subject_ids = np.repeat(np.arange(60), 5)
    y = (np.arange(60) < 30 if key_format == "sorted by class" else rng.random(60) < 0.5)[subject_ids]
    y[rng.choice(300, flipped_count, replace=False)] ^= True
    frame = make_noise_table(300).assign(
        who=[f"P{n}" for n in subject_ids] if key_format == "text" else subject_ids, y=y.astype(int)
    )
    assert_study_rejected(frame, "column 'who' looks like a key")


def test_imbalanced_target_does_not_trigger_key_detection():
    rng = np.random.default_rng(0)
    frame = make_noise_table(2000).assign(
        postcode=rng.integers(100, size=2000), y=(rng.random(2000) < 0.01).astype(int)
    )
    assert not run_study(frame).is_reported("postcode")


def test_leaking_features_are_reported():
    frame = make_blobs(150, gap=0.5)
    frame["grade"] = frame["y"].map({"a": 1.5, "b": 7.5, "c": 4.5}) + frame["x3"] / 10
    frame.loc[4, "grade"] = 1.4
    frame["leaving_reason"] = np.where(frame["y"] == "b", np.tile(["pay", "move"], 75), None)
    run = run_study(frame)
    assert run.is_reported("alone gives the target away: 'grade'")
    assert run.is_reported("'leaving_reason' is filled in only where the target is 'b'")
    leaks = [finding["columns"] for finding in run.summary["findings"] if finding["kind"] == "leakage"]
    assert sorted(leaks) == [["grade"], ["leaving_reason"]]
    assert (
        "'grade'"
        in run_command("compare", write_study(frame, compare={"basis": ["gaussian", "laplacian"]})).stderr
    )


@pytest.mark.parametrize("cv", [KFold(5), 5])
def test_all_requested_cv_splits_are_scored(cv):
    frame = make_blobs(7600, features=2, classes=2)
    search = {"trials": 1}
    estimator = rbfkit.RBFClassifierCV(search=search, cv=cv, random_state=0).fit(
        frame[["x0", "x1"]], frame["y"]
    )
    assert estimator.trials_["folds"].tolist() == [5]


def test_library_upgrade_starts_new_run(monkeypatch):
    run_command("optimize", write_study())
    assert "Resuming" in run_command("optimize", "study.yaml").stderr
    upgraded = plan._get_library_versions() | {"optuna": "99"}
    monkeypatch.setattr(plan, "_get_library_versions", lambda: upgraded)
    assert "Resuming" not in run_command("optimize", "study.yaml").stderr


@pytest.mark.parametrize(("start_time", "expects_warning"), [(0, True), (60, False)])
def test_holdout_rows_earlier_than_training_rows_emit_warning(start_time, expects_warning):
    make_blobs(30, seed=1).assign(time=start_time + np.arange(30.0)).to_csv("test.csv", index=False)
    blocks = {"data": {"test": "test.csv"}, "validation": {"order_by": "time"}}
    assert (
        run_study(make_blobs().assign(time=np.arange(60.0)), **blocks).is_reported("earlier than some")
        == expects_warning
    )


def test_costs_added_to_starter_study_select_cost_metric():
    make_blobs().to_csv("t.csv", index=False)
    run_command("init", "t.csv", "--target", "y")
    path = Path("study.yaml")
    path.write_text(path.read_text("utf-8").replace("# costs: null", "costs: {a: {b: 5}}"), "utf-8")
    assert "metric: cost" in run_command("check", "study.yaml").stdout
