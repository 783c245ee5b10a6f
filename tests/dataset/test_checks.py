import json
from dataclasses import asdict

import numpy as np
import pytest
from scipy import sparse

from rbfkit.data.outliers import compute_inlier_ranges
from rbfkit.dataset.checks import check_dataset
from rbfkit.dataset.duplicates import find_duplicates
from rbfkit.dataset.overview import ColumnOverview, build_overview
from rbfkit.errors import RbfkitError


def build_checked_overview(dataset):
    return build_overview(check_dataset(dataset))


def test_overview_reports_columns_classes_and_duplicates(load_columns):
    columns = {
        "x": [0.5, 0.5, 0.5, *range(9)],
        "class": "aabaaaaaabbb",
        "kind": ["p", "p", "p", "", *"pq" * 4],
        "one": [1] * 12,
    }
    overview = build_checked_overview(load_columns(columns))
    assert overview.columns[:2] == [
        ColumnOverview("x", "numeric", 0, None),
        ColumnOverview("kind", "categorical", 1, 2),
    ]
    assert (overview.class_counts, overview.rare_classes) == ({"a": 8, "b": 4}, ["b"])
    assert (overview.duplicate_rows, overview.conflicting_rows) == (2, 1)
    assert (overview.constant_columns, overview.giveaways, overview.warnings) == (["one"], [], [])
    json.dumps(asdict(overview))


def test_leaking_columns_are_detected(load_columns):
    columns = {"score": [0.1, 5.5, 0.3, 7.5] * 3, "ward": "pqrs" * 3, "noise": "pqr" * 4}
    assert build_checked_overview(load_columns(columns)).giveaways == ["score", "ward"]
    labels = {"p": [0, 1, 1] * 12, "q": [1, 0, 0, 0] * 9, "copy": [5, 2, 2] * 12}
    assert build_checked_overview(load_columns(labels, target=["p", "q"])).giveaways == ["copy"]


def test_key_column_requires_groups_drop_or_keep(load_columns):
    columns = {"subject": [row % 10 for row in range(30)]}
    with pytest.raises(RbfkitError, match=r"'subject' looks like a key.*`groups`.*`drop`.*`keep`"):
        check_dataset(load_columns(columns))
    dataset = check_dataset(load_columns(columns, groups="subject"))
    assert dataset.groups.tolist() == columns["subject"] and len(dataset.features.columns) == 1
    assert list(check_dataset(load_columns(columns, drop="subject")).excluded_columns) == ["subject"]
    assert not check_dataset(load_columns(columns, keep="subject")).excluded_columns
    assert not check_dataset(load_columns({"level": [row % 10 + 0.5 for row in range(30)]})).excluded_columns


def test_predictive_integer_feature_is_not_key(load_columns):
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, 600)
    dataset = load_columns({"age": age, "class": age + rng.normal(0, 4, 600) > 50})
    assert not check_dataset(dataset).excluded_columns


@pytest.mark.parametrize("seed", range(10))
def test_chance_collisions_are_not_duplicates(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(2 + seed % 4, size=(400, 3 + seed)).astype(float)
    assert find_duplicates(X) is None


def test_duplicates_and_outliers_are_detected_in_dense_and_sparse_input():
    X = np.random.default_rng(0).uniform(1, 2, (60, 8)) * (np.arange(480).reshape(60, 8) % 3 > 0)
    X[50:] = X[:10]
    X[20, 3] = 1e9
    for table in (X, sparse.csr_array(X)):
        assert find_duplicates(table).tolist() == [*range(50), *range(10)]
        assert compute_inlier_ranges(table) == {3: (0, np.sort(X[:, 3])[-2])}
