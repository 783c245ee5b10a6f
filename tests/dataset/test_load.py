"""Loading a dataset: the role and the type that are inferred for each column."""

import numpy as np
import pandas as pd
import pytest

from rbfkit.data.features import UNSEEN_CODE, Column
from rbfkit.dataset.checks import check_dataset
from rbfkit.dataset.load import load_dataset, read_features, read_labeled_dataset
from rbfkit.dataset.spec import DataSpec
from rbfkit.errors import RbfkitError
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.multilabel import MultiLabel

AMOUNTS = [row * row for row in range(20)]


def test_spec_accepts_any_scalar_as_column_name():
    spec = DataSpec.from_yaml("target: no\ndrop: comment\nkeep: [5]\ngroups: 7\ncategorical:")
    assert (spec.target, spec.drop, spec.keep, spec.groups) == ("no", ("comment",), ("5",), "7")
    assert DataSpec(target=5).target == "5"
    with pytest.raises(ValueError, match="already comes from `path`"):
        DataSpec(path="a.csv", builtin="iris")


def test_target_name_matches_ignoring_case_and_spaces(load):
    assert load("x,class \n1.5,a\n2,b\n", target="Class").task.columns == ("class",)
    with pytest.raises(RbfkitError, match="Write 'class' or 'CLASS'"):
        load("x,class,CLASS\n1.5,a,a\n2,b,b\n", target="Class")
    with pytest.raises(RbfkitError, match=r"no target column is set.*'x', 'y'"):
        load("x;y\n1,5;a\n2;b\n", target=None)


def test_class_labels_are_not_normalized(load_columns):
    assert load_columns({"class": ["10", "9", "1.0", "007"] * 2}).task.classes == ("1.0", "007", "9", "10")
    dataset = load_columns({"class": ["yes", "Yes", "None", "+"] * 2})
    assert dataset.task.classes == ("+", "None", "Yes", "yes")
    rare_class_message, case_message = (finding.message for finding in check_dataset(dataset).findings)
    assert "'Yes', 'yes' differ only by case" in case_message and "None (2)" in rare_class_message


def test_rows_without_target_are_dropped(load_columns):
    dataset = load_columns({"class": ["a", "", "b", "?", "a"], "n": [1, 2, 3, 4, 5]})
    assert dataset.row_indices.tolist() == [0, 2, 4]
    assert dataset.features.values.tolist() == [[0.5], [2.5], [4.5]]
    assert "2 rows with no target, the first at line 3" in dataset.findings[0].message


def test_missing_markers_and_mixed_columns_are_parsed(load_columns):
    dataset = load_columns({"n": ["", "?", "NA", "n/a", "NaN", "3"], "doors": ["2", "4", "more"] * 2})
    np.testing.assert_array_equal(dataset.features.values[:, 1], [np.nan] * 5 + [3])
    assert dataset.features.columns[2] == Column("doors", ("2", "4", "more"))
    assert "mix numbers and words: 'doors'" in dataset.findings[0].message


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("n", range(20, 0, -1), "identifier"),
        ("PatientID", AMOUNTS, "identifier"),
        ("protein", [f"P{row}" for row in range(20)], "identifier"),
        ("comment", [f"seen on ward {row % 15}" for row in range(20)], None),
        ("weight", [f"{row}{unit}" for row, unit in enumerate("ABCDEFGHIJ" * 2)], "units"),
        ("when", ["2024-01-31", "2024-02-01 10:00"] * 10, "dates"),
        ("when", ["31.01.2024", "1/2/24", "3 Feb 2024", "March 4, 2024"] * 5, "dates"),
        ("visit_date", [20240131, 20240201] * 10, "dates"),
        ("when", ["Jan-24", "3-Feb", "03/2024", "2024-Apr-01"] * 5, "dates"),
        ("timestamp", [1_700_000_000 + row for row in AMOUNTS], "dates"),
        ("n", [7 * row % 20 + 1 for row in range(20)], "identifier"),
        ("ward_no", [7 * row % 20 + 500 for row in range(20)], "identifier"),
        ("n", [*range(9), *range(10, 21)], "identifier"),
        ("patient", AMOUNTS, "identifier"),
        ("id", [10**18 + row for row in range(20)], "identifier"),
        ("Notes", ["leaf torn, see photo", "ok", "", ""] * 5, None),
        ("empty", [""] * 20, "no values"),
        ("income", AMOUNTS, None),
        ("paid", AMOUNTS, None),
        ("id", [row + 0.25 for row in range(20)], None),
        ("date", ["may", "october"] * 10, None),
        ("range", ["10-14", "5-9"] * 10, None),
        ("constant", [1] * 20, None),
    ],
)
def test_column_is_excluded_with_reason_unless_kept(load_columns, name, values, reason):
    excluded = load_columns({name: values}).excluded_columns
    if reason:
        assert reason in excluded[name]
    else:
        assert not excluded
    assert load_columns({name: values}, keep=name).features.columns[1].name == name


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"n": [*AMOUNTS, "12o"]}, {}, "line 22, column 'n': '12o' is not a number"),
        ({"n": [*AMOUNTS, "inf"]}, {}, "line 22, column 'n': 'inf' is infinite"),
        ({"class": "aaa"}, {}, "one class, a"),
        ({"class": ["", ""]}, {}, "no row with a value"),
        ({"class": [f"c{row}" for row in range(50)]}, {}, "like an identifier"),
        ({"class": [1.5, 2.5, "high"]}, {"task": "regression"}, "line 4.*'high' is not a number"),
        ({"x": [1, 2, 3]}, {}, "no usable feature. 'x' is left out"),
        ({"g": ["p", ""]}, {"groups": "g"}, "line 3, column 'g': an empty cell"),
        ({"g": "pq"}, {"drop": "class"}, "is the target, but"),
        ({"colour": "pq"}, {"drop": "color"}, "Did you mean 'colour'"),
        ({"p": [0, 2]}, {"target": ["p"]}, "line 3, column 'p': '2' is not 0/1"),
        ({"p": [1, "", ""]}, {"target": ["p"]}, "a false or a missing label"),
        ({"t": ["01/02/2024", "02/01/2024"]}, {"order_by": "t"}, "the day or the month first"),
        ({"t": ["13/02/2024", "02/13/2024"]}, {"order_by": "t"}, "line 3.*has the month first"),
        ({"t": ["2024-02-01", "2024-02-31"]}, {"order_by": "t"}, "line 3.*no number or date"),
        ({"t": ["3", ""]}, {"order_by": "t"}, "line 3.*no number or date"),
    ],
)
def test_invalid_columns_raise(load_columns, columns, settings, message):
    with pytest.raises(RbfkitError, match=message):
        load_columns(columns, **settings)


def test_boolean_targets_give_multilabel_task(load_columns):
    dataset = load_columns(
        {"p": ["1", "0", "0"], "q": ["Yes", "no", "TRUE"]}, target=["q", "p"], drop="class"
    )
    assert dataset.task == MultiLabel(("q", "p"), ("q", "p"))
    assert dataset.Y.tolist() == [[True, True], [False, False], [True, False]]


@pytest.mark.parametrize(
    "times",
    [
        [10, -9.5, 100, 10],
        [2**60 + 1, 2**60, 2**60 + 2, 2**60 + 1],
        ["2024-02-01", "2024-01-02", "2024-02-01 08:00", "2024-02-01T01:00+01:00"],
        ["01/02/2024", "02/01/2024", "13/02/2024", "1/2/2024"],
        ["02/01/2024", "01/02/2024", "02/13/2024", "2/1/2024"],
        ["01.02.2024", "02.01.2024", "03.02.2024", "1.2.2024"],
        ["1 Feb 2024", "Jan 2, 2024", "03-Feb-24", "1 February 2024"],
    ],
)
def test_time_ranks_and_fold_labels_are_loaded(load_columns, times):
    dataset = load_columns({"t": times, "f": ["01", "b", "01", "b"]}, order_by="t", fold_column="f")
    assert dataset.time_ranks.tolist() == [1, 0, 2, 1]
    assert dataset.fold_labels.tolist() == ["01", "b", "01", "b"]
    assert dataset.features.columns == (Column("x"),)


def test_test_rows_do_not_affect_type_inference(load, write):
    test_path = write("class,k,n\na,r,7\nc,p,7\n", "test.csv")
    dataset = load("n,k,class\n1,p,b\n2,q,c\n3,p,b\n", test=test_path)
    assert dataset.features.columns == (Column("k", ("p", "q")),)
    assert dataset.features.values.ravel().tolist() == [0, 1, 0, UNSEEN_CODE, 0]
    assert dataset.task.classes == ("a", "b", "c") and dataset.Y.argmax(axis=1).tolist() == [1, 2, 1, 0, 2]
    assert dataset.is_test.tolist() == [False] * 3 + [True] * 2 and dataset.row_indices.tolist() == [
        0,
        1,
        2,
        0,
        1,
    ]


def test_read_features_matches_training_columns(write):
    columns = (Column("n"), Column("doors", ("2", "more")), Column("on", ("false", "true")))
    path = write("Title\non,extra,doors,n\nTRUE,x,2.0,1\n0,x,6,\n")
    np.testing.assert_array_equal(
        read_features(path, columns)[0].values, [[1, 0, 1], [np.nan, UNSEEN_CODE, 0]]
    )
    assert read_features(write("n\n4\n"), columns[:1])[0].values.tolist() == [[4]]
    with pytest.raises(RbfkitError, match="no column 'doors', which the model needs"):
        read_features(write("n,on\n1,true\n"), columns)
    with pytest.raises(RbfkitError, match="line 2, column 'n': 'one' is not a number"):
        read_features(write("n\none\n"), columns[:1])


@pytest.mark.parametrize("classes", [(0, 1), (0.0, 1.0), (False, True), ("0", "1")])
def test_read_labeled_dataset_appends_unseen_classes(write, classes):
    dataset = read_labeled_dataset(
        write("y,n\n1,5\n7,5\n0.0,5\n"), [Column("n")], Multiclass(("y",), classes)
    )
    assert dataset.task.classes == (*classes, "7")
    assert dataset.Y.argmax(axis=1).tolist() == [1, 2, 0]


def test_dataset_loads_from_data_frame():
    days = pd.date_range("2024-01-01", periods=3, tz="UTC")
    frame = pd.DataFrame({"id": [7, 8, 9], 0: [0.5, None, 2], "day": days, "y": [10, 9, 10]})
    dataset = load_dataset(DataSpec(target="y"), table=frame)
    assert (dataset.task.classes, list(dataset.excluded_columns)) == ((9, 10), ["id", "day"])
    reversed_dataset = load_dataset(DataSpec(target="y"), table=frame[::-1], order_by="day")
    assert reversed_dataset.time_ranks.tolist() == [2, 1, 0]


def test_builtin_dataset_loads():
    dataset = load_dataset(DataSpec(builtin="iris"))
    assert dataset.features.values[0].tolist() == [5.1, 3.5, 1.4, 0.2]
    assert dataset.task.classes == ("setosa", "versicolor", "virginica")


def test_non_numeric_value_after_long_numeric_prefix_is_detected(load):
    prefix = "x,zip,class\n" + "1.5,007,a\n2.5,7,b\n" * 100
    dataset = load(prefix + "NA,7,a\n", categorical="zip")
    assert dataset.features.columns[1] == Column("zip", ("007", "7"))
    np.testing.assert_array_equal(dataset.features.values[-3:], [[1.5, 0], [2.5, 1], [np.nan, 1]])
    with pytest.raises(RbfkitError, match="line 202, column 'x': '1o'"):
        load(prefix + "1o,7,a\n")
