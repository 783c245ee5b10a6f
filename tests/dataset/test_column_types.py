"""Type inference for targets and features whose values are ambiguous."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rbfkit
from rbfkit.data.frames import build_features
from rbfkit.errors import RbfkitError

YIELDS = [41, 48, 48, 53, 55, 57, 60, 60, 62, 66, 67, 72, 72, 79, 80]
DATES = pd.date_range("2023-01-01", periods=40, freq="5D")
SERIALS = (DATES - pd.Timestamp("1899-12-30")).days


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        (YIELDS, "regression"),
        ([f"{value} g" for value in range(10, 55, 3)], "regression"),
        ([12, 31, 25, 47], "regression"),
        ([41, 48, 53, 57, 62, 66, 79] * 2, "regression"),
        ([50, 52, 53, 68, 70, *list(range(55, 66)) * 5], "regression"),
        ([0, 1, 2, 0], "classification"),
        (list(range(10)) * 2, "classification"),
        ([10, 20, 30] * 5, "classification"),
    ],
)
def test_task_is_inferred_from_small_integer_target(load_columns, target, kind):
    assert load_columns({"class": target}).task.kind == kind


def test_consecutive_ages_are_not_read_as_classes(load_columns):
    with pytest.raises(RbfkitError, match="--task"):
        load_columns({"class": list(range(18, 66)) * 4})


@pytest.mark.parametrize(
    ("unit", "other_value"), [("min", "1 Season"), ("Seasons", "90 min"), ("g", "330 ml")]
)
@pytest.mark.parametrize("other_count", [1, 30])
def test_inconvertible_units_are_categories(load_columns, unit, other_value, other_count):
    values = [f"{value} {unit}" for value in range(80, 100)] * 3 + [other_value] * other_count
    assert other_value in load_columns({"size": values}).features.columns[1].categories


@pytest.mark.parametrize(
    ("unit", "other_value"),
    [("kg", "lb"), ("kg", "pounds"), ("kg", "kgg"), ("min", "hours"), ("mg/dL", "mmol/L")],
)
def test_convertible_units_are_rejected(load_columns, unit, other_value):
    with pytest.raises(RbfkitError, match=f"is not in {unit}"):
        load_columns({"size": [f"{value} {unit}" for value in range(80, 100)] + [f"7 {other_value}"]})


def test_plural_is_the_same_unit(load_columns):
    dataset = load_columns({"size": ["1 Season", *(f"{count} Seasons" for count in range(2, 17))]})
    np.testing.assert_array_equal(dataset.features.values[:, 1], np.arange(1, 17))


@pytest.mark.parametrize("numbers", [SERIALS, DATES.strftime("%Y%m%d").astype(int)])
def test_numeric_dates_equal_iso_dates(load_columns, numbers):
    expected = load_columns({"date": DATES.strftime("%Y-%m-%d")}, keep="date").features
    actual = load_columns({"date": numbers}, keep="date").features
    assert actual.columns == expected.columns
    np.testing.assert_array_equal(actual.values, expected.values)
    for values in (numbers, DATES):
        new_features = build_features(
            pd.DataFrame({"x": expected.values[:, 0], "date": values}), actual.columns
        )
        np.testing.assert_array_equal(new_features.values, expected.values)


def test_serial_numbers_need_a_date_name():
    assert build_features(pd.DataFrame({"salary": SERIALS})).columns[0].quantity == "number"
    columns = build_features(pd.DataFrame({"date": DATES})).columns
    with pytest.raises(RbfkitError, match="is not a date"):
        build_features(pd.DataFrame({"date": [12]}), columns)


def test_trailing_period_in_test_file_matches_class(load, write):
    test_path = write("x,class\n0.5,<=50K.\n1.5,>50K.\n", "test.csv")
    dataset = load("x,class\n0.1,<=50K\n1.2,>50K\n", test=test_path)
    assert dataset.Y.argmax(axis=1).tolist() == [0, 1, 0, 1]


def test_stray_punctuation_matches_category():
    columns = build_features(pd.DataFrame({"city": ["A", "Lyon", "Paris"]})).columns
    new_features = build_features(pd.DataFrame({"city": ["Paris.", "'Paris'", "lyon,", "A+", "."]}), columns)
    np.testing.assert_array_equal(new_features.values[:, 0], [2, 2, 1, -1, -1])


@pytest.mark.parametrize(
    ("name", "values", "is_categorical"),
    [
        ("zip", ["03728", "47845", "13317", "47845"], True),
        ("area", ["03728", "47845", "13317"] * 2, True),
        ("bearing", [f"{degrees:03}" for degrees in range(0, 360, 10)] * 3, False),
    ],
)
def test_zero_padded_codes_are_categories(load_columns, name, values, is_categorical):
    assert (load_columns({name: values}).features.columns[1].categories is not None) == is_categorical


def test_zero_padded_code_after_space_in_last_row(load):
    dataset = load("class, zip\n" + "a, 47845\nb, 13317\n" * 600 + "a, 03728\n")
    assert dataset.features.columns[0].categories == ("03728", "13317", "47845")


def test_zero_padded_code_matches_its_number():
    columns = build_features(pd.DataFrame({"zip": ["03728", "47845"]})).columns
    assert build_features(pd.DataFrame({"zip": [3728]}), columns).values[0, 0] == 0


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_128_bit_integers_are_numbers(dtype):
    features = build_features(pl.DataFrame({"count": pl.Series([1, None, 2**100], dtype=dtype)}))
    np.testing.assert_array_equal(features.values[:, 0], [1, np.nan, 2.0**100])
    y = pl.Series("label", [3, 7] * 10, dtype=dtype)
    classifier = rbfkit.RBFClassifier({"hidden_nodes": 2}).fit(np.arange(20.0)[:, None], y)
    assert classifier.classes_.tolist() == [3, 7]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pl.DataFrame({"cells": pl.Series([[1]], dtype=pl.List(pl.Int128))}), "unsupported.*'cells'"),
        (
            pa.table({"cells": pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])}),
            "unsupported.*'cells'",
        ),
        (pl.LazyFrame({"cells": [1]}), "collect"),
    ],
)
def test_unsupported_table_raises_rbfkit_error(table, message):
    with pytest.raises(RbfkitError, match=message):
        build_features(table)


@pytest.mark.parametrize(
    "values",
    [pd.array([b"a", b"\xff"], pd.ArrowDtype(pa.large_binary())), pd.Series(["a", "\udc80"], dtype=object)],
)
def test_invalid_utf8_values_are_categories(values):
    assert len(build_features(pd.DataFrame({"cells": values})).columns[0].categories) == 2
