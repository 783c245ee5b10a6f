"""The C export agrees with the model on float64 rows, through `double` entry points where needed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.exports import compile_library, predict_expected, run_c

import rbfkit

ROW_COUNT = 200


def make_start_and_end(rng):
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 3e7, ROW_COUNT), unit="s")
    seconds = rng.integers(60, 900, ROW_COUNT)
    return pd.DataFrame({"start": start, "end": start + pd.to_timedelta(seconds, unit="s")}), seconds / 100


def make_unix_times(rng):
    seconds = rng.integers(0, 3600, ROW_COUNT)
    return pd.DataFrame({"time": 1.7e9 + seconds}), np.sin(seconds / 600)


def make_unix_times_with_zero(rng):
    X, y = make_unix_times(rng)
    X.loc[0, "time"] = 0
    return X, y


def make_target_with_offset(rng):
    X = pd.DataFrame({"x": rng.normal(size=ROW_COUNT)})
    return X, 1.7e9 + 100 * X.x


def fit_regressor(X, y, **spec):
    return rbfkit.RBFRegressor({"hidden_nodes": 10, "link": "identity"} | spec, random_state=0).fit(X, y)


@pytest.mark.filterwarnings("ignore:Some cells lie far")
@pytest.mark.parametrize(
    ("make_table", "spec"),
    [
        (make_start_and_end, {"expand": True}),
        (make_unix_times, {}),
        (make_unix_times_with_zero, {}),
        (make_target_with_offset, {}),
    ],
)
def test_only_double_entry_points_exist_where_float_loses_digits(make_table, spec):
    X, y = make_table(np.random.default_rng(0))
    estimator = fit_regressor(X, y, **spec)
    assert estimator.score(X[1:], y[1:]) > 0.9
    with pytest.warns(rbfkit.RbfkitWarning, match="model_interval_double"):
        estimator.export("model.c", with_rows=True)
    assert "float *" not in Path("model.h").read_text()
    actual = run_c(compile_library(), X, np.float64)
    for name, expected in predict_expected(estimator, X).items():
        assert np.abs(actual[name][:, 0] - expected).max() < 1e-6 * y.std()
    with pytest.raises(rbfkit.RbfkitError, match="Use the precision `double`"):
        estimator.export("other.c", with_rows=True, precision="float")


def test_double_precision_keeps_float_entry_points_for_integer_days():
    days = np.random.default_rng(0).integers(0, 60, ROW_COUNT)
    X = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D")})
    estimator = fit_regressor(X, days / 30 + (days % 7 == 2), expand=True)
    estimator.export("model.c", with_rows=True, precision="double")
    library = compile_library()
    for dtype in (np.float32, np.float64):
        assert run_c(library, X, dtype)["predicted"][:, 0] == pytest.approx(estimator.predict(X), abs=1e-5)
