"""Parsing and validation of new rows at prediction time, and protection of existing model files."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers.interfaces import capture_warnings, run_fit, run_predict, run_study
from helpers.studies import make_blobs, run_command, run_expecting_error, write_study

import rbfkit


def fit_classifier(X, y):
    return rbfkit.RBFClassifier({"hidden_nodes": 12}, random_state=0).fit(X, y)


def test_ambiguous_number_is_parsed_with_training_format():
    rows = (f"{20 + n}.500;{1 + n % 7},5;{'high' if n > 30 else 'low'}\n" for n in range(60))
    run_fit("income;rate;y\n" + "".join(rows))
    single_row = run_predict("income;rate\n60.500;3\n")[0]
    assert single_row["predicted"][0] == "high"
    for other_row in ("21.500;1,5\n", "21500;1.5\n"):
        assert run_predict(f"income;rate\n60.500;3\n{other_row}")[0]["p_high"][0] == pytest.approx(
            single_row["p_high"][0]
        )
    strings = pd.DataFrame({"income": ["60.500"], "rate": ["3"]})
    assert rbfkit.load("model.rbf").predict_proba(strings)[0, 0] == pytest.approx(single_row["p_high"][0])
    # A file with another delimiter is parsed by that delimiter's number format.
    comma_delimited = run_predict("income,rate\n60500,1.250\n")[0]
    assert comma_delimited.equals(run_predict("income;rate\n60.500;1,25\n")[0])
    assert np.allclose(
        comma_delimited["p_high"], run_predict("income;rate\n60500;1.250\n60500;1.5\n")[0]["p_high"][0]
    )
    Path("tabs.csv").write_text("income\trate\n60.500\t3\n")
    assert "line 2, column 'income'" in run_expecting_error("predict", "model.rbf", "tabs.csv")


@pytest.mark.parametrize(
    "convert_table",
    [pl.from_pandas, pa.Table.from_pandas, lambda f: f.to_dict("records"), lambda f: f.to_dict("list")],
)
def test_columns_are_matched_by_name_for_all_table_types(convert_table):
    frame = make_blobs(90).assign(color=["red", "blue"] * 45)
    X, y = frame.drop(columns="y"), frame["y"]
    expected = fit_classifier(X, y).predict_proba(X)
    assert np.array_equal(fit_classifier(X, y).predict_proba(convert_table(X.iloc[:, ::-1])), expected)
    assert np.array_equal(fit_classifier(convert_table(X), y).predict_proba(X.iloc[:, ::-1]), expected)


@pytest.mark.parametrize("convert_table", [pl.from_pandas, pa.Table.from_pandas])
def test_study_matches_polars_and_arrow_columns_by_name(convert_table):
    frame = make_blobs(90)
    result = rbfkit.optimize({"network": {}}, convert_table(frame), target="y", jobs=1)
    assert np.array_equal(
        result.model.predict(convert_table(frame.iloc[:, ::-1])), result.model.predict(frame)
    )


def test_duration_predictions_are_independent_of_unit():
    seconds = np.random.default_rng(0).integers(10, 200_000, 100)
    X = pd.DataFrame({"wait": seconds.astype("timedelta64[s]")})
    y = np.where(seconds > 90_000, "a", "b")
    classifier = fit_classifier(X, y)
    assert classifier.score(X, y) > 0.95
    assert np.array_equal(classifier.predict_proba(X.astype("timedelta64[ns]")), classifier.predict_proba(X))
    run_fit(X.assign(y=y))
    assert (run_predict(X)[0]["predicted"] == y).mean() > 0.95
    X.astype("timedelta64[ms]").to_parquet("new.parquet")
    assert (
        run_command("predict", "model.rbf", "new.parquet").stdout
        == run_command("predict", "model.rbf", "new.csv").stdout
    )


def make_city_table(row_count=60):
    return make_blobs(row_count).assign(
        city=["Paris", "Rome"] * (row_count // 2), member=["yes", "yes", "no"] * (row_count // 3)
    )


def test_categories_are_matched_case_insensitively_unless_ambiguous():
    run_fit(make_city_table())
    uppercase = make_city_table().assign(
        city=lambda f: f["city"].str.upper(), member=lambda f: f["member"].str.upper()
    )
    table, warning_text = run_predict(uppercase)
    assert table.equals(run_predict(make_city_table())[0]) and not warning_text
    classifier = rbfkit.load("model.rbf")
    assert np.array_equal(classifier.predict_proba(uppercase), classifier.predict_proba(make_city_table()))
    run_fit(make_city_table().assign(city=["Paris", "paris"] * 30))
    assert "1 in 'city'" in run_predict(uppercase[:1])[1]


def test_unseen_missing_and_out_of_range_values_are_counted_per_column():
    run_fit(make_city_table())
    assert not run_predict(make_city_table())[1]
    new_rows = make_city_table()
    new_rows.loc[:2, "city"], new_rows.loc[:1, "x1"], new_rows.loc[5, "x2"] = "Oslo", np.nan, 500
    stderr_texts = (run_predict(new_rows)[1], run_command("evaluate", "model.rbf", "new.csv").stderr)
    for warning_text in (*stderr_texts, capture_warnings(rbfkit.load("model.rbf").predict, new_rows)[1]):
        assert (
            "know: 3 in 'city'" in warning_text
            and "none: 2 in 'x1'" in warning_text
            and "range: 1 in 'x2'" in warning_text
        )


@pytest.mark.parametrize("command", ["predict", "evaluate"])
@pytest.mark.parametrize("invalid_column", [{"city": "FR"}, {"x1": np.nan}])
def test_entirely_unknown_or_missing_column_requires_force(command, invalid_column):
    run_fit(make_city_table())
    make_city_table().assign(**invalid_column).to_csv("new.csv", index=False)
    message = run_expecting_error(command, "model.rbf", "new.csv")
    assert f"'{next(iter(invalid_column))}'" in message and "--force" in message
    assert "60 in" in run_command(command, "model.rbf", "new.csv", "--force").stderr
    make_city_table().assign(**invalid_column)[:19].to_csv("new.csv", index=False)
    assert "19 in" in run_command(command, "model.rbf", "new.csv").stderr


@pytest.mark.parametrize("outlier", [1e12, -9999])
def test_outlier_is_reported_and_does_not_reduce_accuracy(outlier):
    frame, test = (make_blobs(row_count, classes=2, gap=0, seed=row_count) for row_count in (300, 1000))
    frame, test = (part.assign(y=np.where(part["x0"] > 0, "a", "b")) for part in (frame, test))
    clean_score = fit_classifier(frame.drop(columns="y"), frame["y"]).score(test, test["y"])
    frame.loc[17, "x0"] = outlier
    classifier, warning_text = capture_warnings(fit_classifier, frame.drop(columns="y"), frame["y"])
    assert (
        classifier.score(test, test["y"]) > clean_score - 0.02
        and f"'x0' has {outlier:g} in row 17" in warning_text
    )
    study_run = run_study(frame)
    assert f"{outlier:g} in row 17" not in study_run.outputs.pop("report")  # the report omits row values
    assert study_run.summary["score"]["mean"] > 0.9 and study_run.is_reported(
        f"'x0' has {outlier:g} in row 17"
    )


def test_test_set_with_only_unknown_classes_is_rejected():
    run_fit(make_blobs())
    make_blobs().assign(y=lambda f: f["y"] + "2").to_csv("test.csv", index=False)
    study = write_study(data={"test": "test.csv"})
    for message in (
        run_expecting_error("evaluate", "model.rbf", "test.csv"),
        run_expecting_error("optimize", study),
    ):
        assert "none of its classes ('a2', 'b2', 'c2')" in message
    with pytest.raises(rbfkit.RbfkitError, match="none of its classes"):
        rbfkit.optimize(study)


def test_fit_does_not_overwrite_existing_model():
    run_fit(make_blobs())
    original_bytes = Path("model.rbf").read_bytes()
    arguments = ("fit", "network.yaml", "train.csv", "--target", "y")
    assert "model.rbf already exists" in run_expecting_error(*arguments, "--seed", "1")
    run_command("optimize", write_study(), "--out", "run")
    assert "belongs to the study" in run_expecting_error(*arguments, "--out", "run/model.rbf")
    assert Path("model.rbf").read_bytes() == original_bytes


def test_optimize_rejects_multiple_tables():
    assert "only `compare` takes several" in run_expecting_error(
        "optimize", write_study(), *["--data", "data.csv"] * 2
    )


def test_control_characters_in_class_are_escaped_only_on_terminal():
    run_fit(make_blobs().replace({"y": {"a": "\x1b[31mred"}}))
    master_fd, slave_fd = pty.openpty()
    make_blobs()[:3].to_csv("new.csv", index=False)
    subprocess.run(
        [sys.executable, "-m", "rbfkit", "predict", "model.rbf", "new.csv"], stdout=slave_fd, check=True
    )
    terminal_output = os.read(master_fd, 10_000)
    assert b"\\x1b[31mred" in terminal_output and b"\x1b[31m" not in terminal_output
    # Redirected output is not escaped.
    assert "\x1b[31mred" in run_command("predict", "model.rbf", "new.csv").stdout
