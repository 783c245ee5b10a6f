from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.studies import FIXED_NETWORK, build_plan, make_blobs, make_multilabel_table, make_study

import rbfkit
from rbfkit.errors import RbfkitError
from rbfkit.training.context import FitContext, get_inner_contexts


def iterate_splits(plan):
    """Yield the (train, test) datasets of each outer fold and of its inner folds."""
    for outer in plan.folds:
        train = plan.dataset.take(outer.train)
        yield train, plan.dataset.take(outer.test)
        for inner in get_inner_contexts(FitContext(train, outer.seed), plan.inner_fold_count, None):
            assert {*inner.train.row_indices, *inner.test.row_indices} <= {*train.row_indices}
            yield inner.train, inner.test


def test_folds_are_stratified_and_each_repeat_tests_every_row_once():
    frame = make_blobs(100).assign(y=["a"] * 70 + ["b"] * 25 + ["c"] * 5)
    plan = build_plan(frame, validation={"outer": 5, "repeats": 2})
    for fold in plan.folds:
        assert plan.dataset.Y[fold.test].sum(axis=0).tolist() == [14, 5, 1]
        assert sorted([*fold.train, *fold.test]) == list(range(100))
    first, second = (
        np.concatenate([fold.test for fold in plan.folds if fold.repeat == repeat]) for repeat in (0, 1)
    )
    assert sorted(first) == sorted(second) == list(range(100))
    assert (first != second).any()
    assert (build_plan(frame, validation={"outer": 5}, seed=1).folds[0].test != plan.folds[0].test).any()


def test_multilabel_folds_are_stratified_per_label():
    plan = build_plan(make_multilabel_table(150), target=list("pqr"), validation={"outer": 5})
    counts = np.array([plan.dataset.Y[fold.test].sum(axis=0) for fold in plan.folds])
    assert np.ptp(counts, axis=0).max() <= 1


@pytest.mark.parametrize(
    ("frame", "target"), [(make_blobs(90), "y"), (make_multilabel_table(90), list("pqr"))]
)
def test_groups_are_disjoint_between_train_and_test(frame, target):
    frame = frame.assign(patient=np.random.default_rng(0).integers(15, size=90))
    for train, test in iterate_splits(build_plan(frame, target=target, data={"groups": "patient"})):
        assert len(test)
        assert not {*frame["patient"][train.row_indices]} & {*frame["patient"][test.row_indices]}


def test_outer_and_inner_folds_are_in_time_order():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(40, size=90), "D")
    frame = make_blobs(90).assign(day=days.strftime("%Y-%m-%d"))
    splits = list(iterate_splits(build_plan(frame, validation={"order_by": "day", "outer": 3, "inner": 2})))
    assert len(splits) == 9
    for train, test in splits:
        assert days[train.row_indices].max() < days[test.row_indices].min()


def test_time_column_is_feature_only_if_listed_in_keep():
    frame = make_blobs().assign(time=np.arange(60) / 2)
    validation = {"order_by": "time", "outer": 3, "inner": 2}
    for keep in ([], ["time"]):
        dataset = build_plan(frame, data={"keep": keep}, validation=validation).dataset
        assert [column.name for column in dataset.features.columns[4:]] == keep
        assert dataset.time_ranks.tolist() == list(range(60))


def test_time_ordered_folds_do_not_split_groups():
    frame = make_blobs().assign(time=np.arange(60) / 2, visit=np.arange(60) // 7)
    blocks = {"data": {"groups": "visit"}, "validation": {"order_by": "time", "outer": 3, "inner": 2}}
    for train, test in iterate_splits(build_plan(frame, **blocks)):
        assert train.row_indices.max() // 7 < test.row_indices.min() // 7
    with pytest.raises(RbfkitError, match="every earlier row shares a group"):
        build_plan(frame.assign(visit=np.arange(60) % 3), **blocks)


def test_time_ordered_fold_with_one_training_class_is_scored():
    frame = make_blobs().sort_values("y").assign(time=np.arange(60) / 2)
    validation = {"order_by": "time", "outer": 3, "inner": 2}
    result = rbfkit.optimize(make_study(validation=validation, baselines=["svc", "mlp"]), frame, jobs=1)
    assert result.predictions["row"].tolist() == list(range(15, 60))
    assert result.summary.folds[0].score == pytest.approx(5 / 15)


def test_fold_column_names_are_preserved():
    frame = make_blobs().assign(site=["north", "007", "7", "east"] * 15)
    result = rbfkit.optimize(make_study(validation={"fold_column": "site"}), frame, jobs=1)
    assert result.predictions["fold"].tolist() == frame["site"].tolist()
    assert result.summary.data.columns == 4


def test_repeats_of_predefined_folds_do_not_narrow_interval():
    frame = make_blobs(gap=1).assign(site=np.arange(60) // 15)
    network = {"clusterer": {"name": "scc", "rho": 0}}  # deterministic
    single_score, repeated_score = (
        rbfkit.optimize(
            make_study(network=network, validation={"fold_column": "site", "repeats": repeats}), frame, jobs=1
        ).summary.metrics["f1_macro"]
        for repeats in (1, 5)
    )
    assert (repeated_score.low, repeated_score.high) == pytest.approx((single_score.low, single_score.high))


def test_holdout_set_scores_final_model():
    make_blobs().to_csv("train.csv", index=False)
    test = make_blobs(30, seed=1)
    test.to_csv("test.csv", index=False)
    result = rbfkit.optimize(make_study(data={"path": "train.csv", "test": "test.csv"}), jobs=1)
    assert result.predictions["row"].tolist() == list(range(30))
    assert np.allclose(
        result.predictions.filter(like="p_"), result.model.predict_proba(test.drop(columns="y"))
    )
    assert result.score.mean == pytest.approx((result.predictions["predicted"] == test["y"]).mean())
    assert result.score.low < result.score.mean < result.score.high
    assert not Path("runs").exists()


@pytest.mark.parametrize("row_count", [4, 7])
def test_classes_too_small_to_stratify_fill_every_fold(row_count):
    frame = make_blobs(row_count, classes=2)
    result = rbfkit.optimize(make_study(network=FIXED_NETWORK, validation={"outer": 4}), frame, jobs=1)
    assert result.predictions["row"].tolist() == list(range(row_count))
    assert result.predictions["fold"].nunique() == 4


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"validation": {"outer": 61}}, "validation.outer: 61 folds require 61 rows"),
        ({"data": {"groups": "site"}, "validation": {"inner": 4, "outer": 4}}, "validation.inner.*groups"),
        ({"data": {"groups": "site"}, "validation": {"fold_column": "half"}}, "group has rows both"),
        ({"validation": {"fold_column": "same"}}, "at least two folds"),
        ({"validation": {"order_by": "half"}}, "distinct times"),
    ],
)
def test_impossible_folds_are_rejected(blocks, message):
    frame = make_blobs().assign(site=np.arange(60) // 15, half=np.arange(60) % 2, same=1)
    with pytest.raises(RbfkitError, match=message):
        build_plan(frame, **blocks)
