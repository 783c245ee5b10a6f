"""Parsing and encoding of dates, units, detection limits, identifiers and high-cardinality columns."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.interfaces import assert_study_rejected, capture_warnings, run_fit, run_predict, run_study
from helpers.studies import make_blobs, run_command, run_expecting_error

import rbfkit

NETWORK = {"hidden_nodes": 40}


def make_visits(row_count, seed):
    minutes = np.random.default_rng(seed).integers(2 * 365 * 24 * 60, size=row_count)
    return pd.DataFrame({"when": pd.Timestamp("2022-01-01") + pd.to_timedelta(minutes, unit="min")})


@pytest.mark.parametrize(
    "label_rule",
    [
        lambda dates: dates.year > 2022,
        lambda dates: dates.month.isin([6, 7, 8]),
        lambda dates: dates.day_of_week > 4,
        lambda dates: dates.hour < 8,
    ],
    ids=["time", "year", "week", "day"],
)
def test_date_is_encoded_as_trend_and_cycles(label_rule):
    train, test = make_visits(600, 0), make_visits(300, 1)
    y, y_true = (label_rule(part["when"].dt).astype(int) for part in (train, test))
    estimator = rbfkit.RBFClassifier(NETWORK, random_state=0).fit(train, y)
    assert estimator.score(test, y_true) > 0.9 and estimator.centers_.shape[1] == 7
    run_fit(train.assign(y=y), "--keep", "when", network="hidden_nodes: 40")
    assert (run_predict(test)[0]["predicted"] == y_true).mean() > 0.9


def test_prediction_uses_day_month_order_of_training():
    days = pd.date_range("2023-01-01", periods=200)
    frame = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "y": np.where(days.month > 3, "late", "early")})
    run_fit(frame, "--keep", "day")
    assert run_predict("day\n02/06/2023\n")[0].equals(run_predict("day\n2023-06-02\n")[0])


def make_weight_table(format_weight):
    kilograms = np.random.default_rng(0).uniform(40, 99, 90).round(1)
    return make_blobs(90, gap=0).assign(
        weight=[format_weight(weight) for weight in kilograms], y=np.where(kilograms > 70, "a", "b")
    )


def test_unit_is_parsed_stored_and_enforced():
    frame = make_weight_table(lambda weight: f"{weight} kg")
    run = run_study(frame, network=NETWORK)
    assert run.is_reported("'weight' as numbers in kg") and run.summary["score"]["mean"] > 0.8
    run_fit(frame)
    assert run_predict(make_weight_table(float))[0].equals(run_predict(frame)[0])
    make_weight_table(lambda weight: f"{weight} lb").to_csv("new.csv", index=False)
    assert "is not in kg" in run_expecting_error("predict", "model.rbf", "new.csv")
    assert_study_rejected(
        make_weight_table(lambda weight: f"{weight} kg" if weight < 90 else f"{weight} lb"), "is not in kg"
    )


@pytest.mark.parametrize("limit", [42, 55])
def test_detection_limit_is_parsed_as_number(limit):
    run = run_study(
        make_weight_table(lambda weight: f"<{limit}" if weight < limit else str(weight)), network=NETWORK
    )
    assert run.is_reported("'weight'", "read as that limit") and run.summary["score"]["mean"] > 0.8


@pytest.mark.parametrize("values", [["1d", "2h", "6h"], ["1st", "2nd", "3rd"]])
def test_low_cardinality_suffixed_numbers_stay_categorical(values):
    make_blobs().assign(v=np.repeat(values, 20)).to_csv("t.csv", index=False)
    column = json.loads(run_command("check", "t.csv", "--target", "y", "--json").stdout)["columns"][-1]
    assert (column["kind"], column["categories"]) == ("categorical", 3)


def test_identifier_exclusion_depends_on_values_as_well_as_name():
    rng = np.random.default_rng(0)
    measurements = {
        "sales_to_date": rng.integers(26_000, 59_000, 40),
        "platelet_num": rng.integers(150_000, 450_000, 40),
        "NO": rng.choice(900, 40, replace=False),
        "temperature": rng.permutation(40) + 20,
    }
    identifiers = {"p": rng.permutation(40), "q": np.arange(40) + 700, "case_no": rng.permutation(40) + 700}
    run = run_study(make_blobs(40).assign(**measurements, **identifiers))
    assert list(run.summary["left_out"]) == list(identifiers)


def test_feature_named_like_target_is_used():
    frame = make_blobs()
    study = {"network": {}}
    X = frame.drop(columns="y")
    assert "x0" in rbfkit.optimize(study, X, frame["y"].rename("x0"), jobs=1).summary.final.used_columns
    assert "y" not in rbfkit.optimize(study, frame, frame["y"], jobs=1).summary.final.used_columns


def make_shop_data(row_count, shop_count, seed=0):
    rng = np.random.default_rng(seed)
    shop = rng.integers(shop_count, size=row_count)
    X = rng.normal(size=(row_count, 8))
    shop_effect = np.random.default_rng(0).normal(size=shop_count)[shop]
    y = X[:, 0] + 1.5 * shop_effect + rng.normal(size=row_count) > 0
    return pd.DataFrame(X).add_prefix("x").assign(shop=[f"s{n}" for n in shop]), y.astype(int)


def test_high_cardinality_column_has_bounded_memory_and_file_size():
    X, y = make_shop_data(10_000, 5000)

    def measure_memory_and_file_size(X):
        tracemalloc.start()
        rbfkit.RBFClassifier(random_state=0).fit(X, y).save("model.rbf")
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([peak_bytes, Path("model.rbf").stat().st_size])

    X_numeric = X.drop(columns="shop")
    measure_memory_and_file_size(X_numeric)  # Warm-up: exclude imports and compilation.
    with_shop = measure_memory_and_file_size(X)
    without_shop = measure_memory_and_file_size(X_numeric)
    assert (with_shop < [2, 4] * without_shop).all()


def test_high_cardinality_column_improves_accuracy_with_one_feature():
    X, y = make_shop_data(4000, 200)
    X_test, y_test = make_shop_data(2000, 200, seed=1)
    with_shop, without_shop = [
        capture_warnings(rbfkit.RBFClassifier(NETWORK, random_state=0).fit, part, y)[0]
        for part in (X, X.iloc[:, :8])
    ]
    assert with_shop.score(X_test, y_test) > without_shop.score(X_test, y_test) + 0.1
    assert with_shop.centers_.shape[1] == 9


def test_check_lists_default_search_families():
    make_blobs().to_csv("t.csv", index=False)
    stdout = run_command("check", "t.csv", "--target", "y").stdout
    assert "# learned probit kernel" in stdout and "hidden_nodes" not in stdout
    assert "hidden_nodes" in run_command("check", "t.csv", "--target", "y", "--json").stdout
