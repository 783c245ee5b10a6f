"""Reading and checking tables that have a text column."""

import csv

import numpy as np
import pandas as pd
import pytest

from rbfkit import DataSpec, RbfkitError
from rbfkit.data.limits import MAX_TEXT_LENGTH
from rbfkit.dataset.checks import check_dataset
from rbfkit.dataset.load import load_dataset, read_features
from rbfkit.dataset.overview import build_overview

WORDS = [
    first + second for first in ("ba", "ko", "mi", "su", "te") for second in ("lan", "rek", "dos", "vim")
]


def make_table(row_count=120, class_names=("cat", "dog")):
    rng = np.random.default_rng(0)
    reviews = [" ".join(rng.choice(WORDS, 10)) for _ in range(row_count)]
    labels = rng.choice(class_names, row_count)
    return pd.DataFrame({"review": reviews, "size": rng.normal(size=row_count).round(3), "y": labels})


def load_table(table, **settings):
    return check_dataset(load_dataset(DataSpec(target="y", **settings), table=table))


def get_leakage_messages(table):
    return [finding.message for finding in load_table(table).findings if finding.kind == "leakage"]


def test_overview_shows_text_and_counts_blank_values_as_missing():
    table = make_table()
    table.loc[:2, "review"] = ["", " \t\u3000\n", None]
    overview = build_overview(load_table(table))
    assert (overview.columns[0].kind, overview.columns[0].gaps) == ("text", 3)
    assert "Read as text: 'review'." in overview.notes


def test_settings_override_detection():
    table = make_table().assign(order=[f"ORD-{n:04}" for n in range(120)])
    assert load_table(table).excluded_columns == {"order": "it is a row identifier"}
    dataset = load_table(table, text=["order", "size"], categorical="review", keep="review")
    assert [column.kind for column in dataset.features.columns] == ["categorical", "text", "text"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text": "review", "categorical": "review"}, "under both `categorical` and `text`"),
        ({"text": "y"}, "is the target, but it is listed under `text`"),
        ({"text": "reveiw"}, "Did you mean 'review'"),
    ],
)
def test_invalid_text_setting_raises(settings, message):
    with pytest.raises(RbfkitError, match=message):
        load_table(make_table(), **settings)


@pytest.mark.parametrize("class_names", [("spam", "not spam"), ("cat", "dog", "big owl")])
def test_class_name_in_text_is_reported(class_names):
    table = make_table(class_names=class_names)
    assert not get_leakage_messages(table)
    (message,) = get_leakage_messages(table.assign(review=table["review"] + " verdict: " + table["y"]))
    assert "'review' contains words that give the target away" in message


def test_regression_target_in_text_is_reported():
    table = make_table().assign(y=np.random.default_rng(1).uniform(10, 5000, 120).round(2))
    assert not get_leakage_messages(table.assign(review=table["review"] + table["size"].map(" {}".format)))
    leaked = table.assign(review=table["review"] + table["y"].map(" sold for ${:,.2f}".format))
    assert "'review' contains the target's value" in get_leakage_messages(leaked)[0]


def test_short_strings_that_repeat_with_one_class_are_reported():
    table = make_table(60)
    table = pd.concat([table.assign(review=table["review"].str[:27])] * 4).assign(size=np.arange(240) / 7 % 1)
    assert "Each string of 'review' repeats" in get_leakage_messages(table)[0]


def test_rows_that_differ_only_in_text_are_not_duplicates():
    table = make_table()
    assert load_table(table.assign(size=np.tile(table["size"][:60], 2))).duplicate_groups is None


def test_rows_with_same_long_text_share_a_group_without_leakage_warning():
    table = make_table(60)
    variants = [table["review"], table["review"].str.upper(), table["review"].str.replace(" ", " \n")]
    table = pd.concat([table.assign(review=review) for review in variants * 2])
    dataset = load_table(table.assign(size=np.random.default_rng(1).normal(size=360)))
    assert pd.factorize(dataset.duplicate_groups)[0].tolist() == [*range(60)] * 6
    assert not [finding for finding in dataset.findings if finding.level == "warning"]


def test_boilerplate_and_short_strings_are_not_duplicates():
    table = make_table()
    table.loc[:30, "review"] = "The customer has not written a review of this product yet"
    table.loc[31:33, "review"] = "Very good"
    assert load_table(table).duplicate_groups is None


def test_long_lists_among_repeating_tags_are_not_duplicates():
    table = make_table(300)
    table.loc[60:, "review"] = np.resize(WORDS, 240)
    table.loc[:29, "review"] = table["review"][30:60].tolist()
    assert load_table(table).duplicate_groups is None


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("line_count", [4, 30])
def test_multiline_text_is_read_from_csv(tmp_path, delimiter, line_count):
    table, path = make_table(), tmp_path / "reviews.csv"
    lines = ['He said "fine"; so, so | ok', "review,size,y", "", "Total,1,2"] + ["a;b,c\td"] * (
        line_count - 4
    )
    table["review"] = "Note: " + table["review"] + "\n" + "\n".join(lines)
    table.to_csv(path, sep=delimiter, index=False)
    dataset = load_dataset(DataSpec(path=path, target="y"))
    assert dataset.features.get_strings(0) == table["review"].tolist()
    assert dataset.features.values[:, 1].tolist() == table["size"].tolist()


@pytest.mark.parametrize(
    ("length", "separator"),
    [(MAX_TEXT_LENGTH + 2, " "), (2 * csv.field_size_limit(), "\n"), (4_500_000, "\n")],
)
def test_long_value_raises_with_its_location(tmp_path, length, separator):
    table, path = make_table()[["size", "review", "y"]], tmp_path / "reviews.csv"
    columns = load_table(table).features.columns
    table.loc[5, "review"] = f"a{separator}" * (length // 2)
    table.to_csv(path, index=False)
    message = "line 7, column 'review'.* limit of 100,000"
    with pytest.raises(RbfkitError, match=message):
        load_dataset(DataSpec(path=path, target="y"))
    with pytest.raises(RbfkitError, match=message):
        read_features(path, columns)
