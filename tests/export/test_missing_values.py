"""Exports read the model's declared `missing_values` as missing."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.exports import assert_export_agrees, parametrize_formats
from helpers.studies import run_command

import rbfkit
from rbfkit.data.features import Column
from rbfkit.export.missing_codes import list_missing_codes


@parametrize_formats
def test_export_reads_declared_values_as_missing(suffix):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": rng.normal(size=120), "kind": rng.choice(["a", "b", "c"], 120)})
    y = X.level + (X.kind == "a")
    X.loc[::10, "level"], X.loc[1::10, "level"] = -999.9, 2
    X.loc[2::10, "kind"], X.loc[3::10, "kind"] = "Refused", "-999.90"
    y[2::10] = 5
    X.assign(y=y).to_csv("data.csv", index=False)
    Path("network.yaml").write_text("hidden_nodes: 6")
    flags = [f"--missing-value={value}" for value in ("-999.9", "refused", "2")]  # 2 is also the code of "c"
    run_command("fit", "network.yaml", "data.csv", "--target", "y", *flags)
    estimator = rbfkit.load("model.rbf")
    assert estimator.predict(X[:2]) == pytest.approx(estimator.predict(X[:2].assign(level=np.nan)))
    if suffix == "c":  # the caller converts categories to codes
        X["kind"] = X.kind.where(X.kind.isin(["a", "b", "c"]))
    assert_export_agrees(estimator, X, suffix)


def test_missing_code_within_date_range_is_treated_as_date():
    column = Column("day", quantity="date", low=9000, high=12000, missing_values=("9999", "-1", "1900-01-01"))
    assert list_missing_codes(column).tolist() == [-1, -25567]
