"""Validation of the columns that decide the folds: `order_by`, `groups` and `fold_column`."""

import numpy as np
import pandas as pd
import pytest
from helpers.studies import build_plan, make_blobs, make_study, run_expecting_error, write_study
from sklearn.model_selection import GroupKFold

import rbfkit
from rbfkit.dataset.load import load_dataset
from rbfkit.dataset.spec import DataSpec

DAYS = pd.date_range("2021-11-20", periods=60, freq="5D")
MONTHS = pd.date_range("2019-06-01", periods=60, freq="MS")


def load_time_ranks(directory, times, test_times=None):
    paths = {}
    for key, values in {"path": times, "test": test_times}.items():
        if values is not None:
            paths[key] = directory / f"{key}.csv"
            make_blobs(len(values), classes=2).assign(time=list(values)).to_csv(paths[key], index=False)
    return load_dataset(DataSpec(target="y", **paths), order_by="time").time_ranks.tolist()


@pytest.mark.parametrize(
    "times",
    [
        DAYS.strftime("%d%m%Y"),
        DAYS.strftime("%d%m%Y").astype(int),
        DAYS.strftime("%d%m%Y").astype(float),
        DAYS.strftime("%m%d%Y"),
        DAYS.strftime("%d%m%Y0930"),
        DAYS.strftime("%Y%m%d"),
        DAYS.strftime("%y%m%d"),
        MONTHS.strftime("%m%Y"),
        MONTHS.strftime("%m.%Y").astype(float),
        MONTHS.strftime("%Y%m"),
        MONTHS.strftime("%Y.%m").astype(float),
        [f"{month.year}.{month.month}" for month in MONTHS],
        [f"{month.year}{month.month}" for month in MONTHS],
        [f"{2021 + week // 52}.{week % 52 + 1}" for week in range(60)],
        [f"{week % 52 + 1:02}{2021 + week // 52}" for week in range(60)],
        [f"{2021 + week // 52}{week % 52 + 1}" for week in range(60)],
        900 + np.arange(60),
        2000 + np.arange(60) / 4,
        2000 + np.arange(60) / 10,
        10_170 + np.arange(60),
        1_600_000_000 + 3600 * np.arange(60),
    ],
    ids=lambda times: str(times[-1]),
)
def test_numeric_times_sort_chronologically(tmp_path, times):
    assert load_time_ranks(tmp_path, times) == list(range(60))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (MONTHS.strftime("%m%y"), "a month and year"),
        (DAYS.strftime("%d.%m"), "a day and month"),
        (DAYS.strftime("%d%m%y"), "two-digit year"),
        ([*DAYS.strftime("%d%m%Y"), "32012022"], "line 62.*not a valid date"),
        (["01022022", "02012022", "03032022"], "day or the month first"),
        ([float(f"{month.year}.{month.month}") for month in MONTHS], "trailing zero"),
    ],
)
def test_ambiguous_numeric_dates_raise(tmp_path, times, message):
    with pytest.raises(rbfkit.RbfkitError, match=f"{message}.*year-month-day"):
        load_time_ranks(tmp_path, times)


@pytest.mark.parametrize("separator", ["", "/"])
def test_test_file_uses_date_format_of_training_file(tmp_path, separator):
    values = [f"{day}{separator}06{separator}2022" for day in ("01", "02", "30")]
    test_values = [f"{day}{separator}07{separator}2022" for day in ("01", "02")]
    assert load_time_ranks(tmp_path, values, test_values) == list(range(5))


def make_group_ids():
    """Return 60 ids of ten groups, each in six spellings."""
    return [
        template.format(n)
        for n in range(10)
        for template in ("P{}", "p{}", " P{} ", "P {}", "Ｐ{}", "P{}\u200b")
    ]


def test_spellings_of_one_id_are_one_group_or_fold():
    frame = make_blobs().assign(site=make_group_ids())
    expected = np.repeat(np.arange(10), 6).tolist()
    dataset = build_plan(frame, data={"groups": "site"}).dataset
    assert dataset.groups.tolist() == expected
    assert "were merged: 10" in dataset.findings[0].message
    assert len(build_plan(frame, validation={"fold_column": "site"}).folds) == 10


def test_distinct_numeric_ids_stay_distinct():
    frame = make_blobs().assign(site=["1.1", "1.10", "1 11", "11 1", "Na"] * 12)
    assert build_plan(frame, data={"groups": "site"}).dataset.groups.max() == 4


@pytest.mark.parametrize("cv", [2, GroupKFold(2)])
def test_estimator_merges_spellings_of_group_ids(cv):
    frame = make_blobs()
    estimator = rbfkit.RBFClassifierCV(
        {"hidden_nodes": {"choose": [3, 4]}}, {"metric": "brier"}, cv=cv, random_state=0
    )
    scores = [
        estimator.fit(frame.drop(columns="y"), frame.y, groups=groups).trials_["score"].tolist()
        for groups in (make_group_ids(), np.repeat(np.arange(10), 6))
    ]
    assert scores[0] == scores[1]


@pytest.mark.parametrize("marker", ["NA", "n/a", "NaN", "null", "None", "-", " "])
def test_missing_id_raises_in_every_interface(marker):
    ids = [*make_group_ids()[:-1], marker]
    frame = make_blobs().assign(site=ids)
    for blocks in ({"data": {"groups": "site"}}, {"validation": {"fold_column": "site"}}):
        assert "line 61, column 'site'" in run_expecting_error("check", write_study(frame, **blocks))
    X = make_blobs().drop(columns="y")
    for features in (X, X.to_numpy()):
        with pytest.raises(rbfkit.RbfkitError, match=r"row 59.*missing group or fold id"):
            rbfkit.optimize(make_study(), features, frame.y, groups=ids, jobs=1)
    with pytest.raises(rbfkit.RbfkitError, match=r"row 59.*missing group or fold id"):
        rbfkit.RBFClassifier().fit(X, frame.y, groups=ids)
