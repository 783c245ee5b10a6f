"""Gross errors in a regression target are left out of training, and heavy tails are not."""

import numpy as np
import pandas as pd
import pytest
from helpers.studies import make_study, run_command
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold

import rbfkit
from rbfkit.dataset.estimator_inputs import build_dataset, read_regression_targets
from rbfkit.dataset.target_errors import remove_target_errors
from rbfkit.errors import RbfkitError, RbfkitWarning
from rbfkit.numerics.tails import count_isolated_values

ERROR_ROW = 17
NOISE_STD = 0.2


def make_rows(row_count=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (row_count, 3)), columns=list("abc"))
    return X, (20 + 2 * np.sin(2 * X.a) + X.b + rng.normal(0, NOISE_STD, row_count)).to_numpy()


def scale_row(y, factor, row=ERROR_ROW):
    return np.where(np.arange(len(y)) == row, y * factor, y)


def find_error_rows(X, y, sample_weight=None):
    screened = remove_target_errors(build_dataset(X, y, read_regression_targets, sample_weight))
    return np.setdiff1d(np.arange(len(y)), screened.row_indices).tolist()


def compute_rmse(model):
    X, y = make_rows(seed=1)
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("factor", [10, 0.1, -1, 500, 1e20])
def test_gross_error_does_not_ruin_default_regressor(factor):
    X, y = make_rows()
    with pytest.warns(RbfkitWarning, match=f"y, row {ERROR_ROW},.*gross errors.*keep_outliers") as warnings:
        model = rbfkit.RBFRegressor(random_state=0).fit(X, scale_row(y, factor))
    assert not any("used unchanged" in str(warning.message) for warning in warnings)
    assert compute_rmse(model) < 1.5 * NOISE_STD
    low, high = model.predict_interval(X)
    assert np.mean(high - low) < 5 * NOISE_STD


def test_search_with_explicit_splits_is_not_misled():
    X, y = make_rows()
    y = np.where(np.arange(len(y)) == ERROR_ROW, 9999, y)
    splits = list(KFold(3).split(X))
    search = rbfkit.RBFRegressorCV({"hidden_nodes": {"choose": [2, 50]}}, cv=splits, random_state=0)
    with pytest.warns(RbfkitWarning, match=f"row {ERROR_ROW}"):
        search.fit(X, y)
    assert search.best_spec_.hidden_nodes == 50
    assert max(search.best_score_, compute_rmse(search)) < 1.5 * NOISE_STD


def test_keep_outliers_fits_every_row():
    X, y = make_rows()
    with pytest.warns(RbfkitWarning, match="used unchanged"):
        model = clone(rbfkit.RBFRegressor(keep_outliers=True)).fit(X, scale_row(y, 500))
    assert model.predict(X).mean() > 40


def test_update_recognizes_training_table_with_its_error():
    X, y = make_rows()
    model = rbfkit.RBFRegressor({"hidden_nodes": 10}, random_state=0).fit(X, scale_row(y, 0.1))
    with pytest.raises(RbfkitError, match="already"):
        model.partial_fit(X, scale_row(y, 0.1))


def test_fit_command_names_line_unless_target_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_rows()
    X.assign(y=scale_row(y, 10)).to_csv("data.csv", index=False)
    (tmp_path / "network.yaml").write_text("hidden_nodes: 50")
    arguments = ["fit", "network.yaml", "data.csv", "--target", "y", "--out", "model.rbf"]
    assert f"line {ERROR_ROW + 2}, column 'y'" in " ".join(run_command(*arguments).output.split())
    assert compute_rmse(rbfkit.load("model.rbf")) < 1.5 * NOISE_STD
    assert "gross" not in run_command(*arguments, "--keep", "y").output
    assert compute_rmse(rbfkit.load("model.rbf")) > 2 * NOISE_STD


def test_study_trains_without_error_and_scores_with_it():
    X, y = make_rows()
    y = scale_row(y, 10)
    with pytest.warns(RbfkitWarning, match=f"row {ERROR_ROW},.*Scores still count"):
        result = rbfkit.optimize(make_study(network={"hidden_nodes": 50}), X.assign(y=y), jobs=1)
    assert compute_rmse(result.model) < 1.5 * NOISE_STD
    predictions = result.predictions.sort_values("row")
    np.testing.assert_allclose(predictions["true"], y)
    errors = np.delete(predictions["predicted"].to_numpy() - y, ERROR_ROW)
    assert np.sqrt(np.mean(errors**2)) < 1.5 * NOISE_STD
    assert result.summary.score.mean > 5


def test_error_in_one_target_keeps_the_other():
    X, y = make_rows()
    dataset = build_dataset(X, np.column_stack([y, scale_row(y, 10)]), read_regression_targets)
    assert np.argwhere(np.isnan(remove_target_errors(dataset).Y)).tolist() == [[ERROR_ROW, 1]]


@pytest.mark.parametrize("target_count", [2, 9])
def test_several_targets_are_fitted_without_error(target_count):
    X, y = make_rows()
    Y = np.column_stack([scale_row(y, 10), *(y + index for index in range(1, target_count))])
    model = rbfkit.RBFRegressor(random_state=0).fit(X, Y)
    assert np.sqrt(np.mean((model.predict(X)[:, 0] - y) ** 2)) < 1.5 * NOISE_STD
    assert ("targets" in model.model_.settings) == (target_count == 2)
    with pytest.raises(RbfkitError, match="already"):
        model.partial_fit(X, Y)


def test_error_within_target_range_is_found():
    X, y = make_rows()
    y = y + 50 * X.c.to_numpy()
    assert find_error_rows(X, y + 20 * (y == np.sort(y)[100])) == [np.argsort(y)[100]]


def test_error_in_noise_free_interaction_is_found():
    X, _ = make_rows()
    y = (np.sin(3 * X.a) * np.sin(3 * X.b) * X.c).to_numpy()
    assert not find_error_rows(X, y)
    assert find_error_rows(X, y + (np.arange(len(y)) == ERROR_ROW)) == [ERROR_ROW]


def test_too_small_value_is_found_on_log_scale():
    X, y = make_rows()
    assert find_error_rows(X, scale_row(np.exp(0.5 * y + 3 * X.c.to_numpy()), 0.01)) == [ERROR_ROW]


def test_several_errors_do_not_mask_each_other():
    X, y = make_rows()
    assert find_error_rows(X, scale_row(scale_row(scale_row(y, 1e6), 10, 3), 10, 200)) == [3, ERROR_ROW, 200]


@pytest.mark.parametrize("kind", ["sparse", "categories and missing values", "constant", "tall"])
def test_error_is_found_with_any_features(kind):
    X, y = make_rows(20_000 if kind == "tall" else 300)
    X = {
        "sparse": sparse.csr_array(X.where(X > 0, 0).to_numpy()),
        "categories and missing values": X.mask(X > 0.9).assign(c=X.c.round(1).astype(str)),
        "constant": 0 * X,
    }.get(kind, X)
    assert find_error_rows(X, scale_row(y, 10)) == [ERROR_ROW]


def test_large_values_that_features_or_weights_explain_are_kept():
    X, y = make_rows()
    is_rare = np.arange(len(y)) < 3
    assert not find_error_rows(X.assign(kind=np.where(is_rare, "rare", "common")), y + 1000 * is_rare)
    size = scale_row(X.c.to_numpy(), 1000)
    assert not find_error_rows(X.assign(c=size), y + 5 * size)
    assert not find_error_rows(X, scale_row(y, 10), sample_weight=scale_row(np.ones(len(y)), 1e-6))


@pytest.mark.parametrize("zero_fraction", [0, 0.7, 0.98])
@pytest.mark.parametrize(
    ("tail", "shape"), [("lognormal", 1), ("lognormal", 2), ("pareto", 1.2), ("pareto", 3)]
)
def test_heavy_tailed_amount_has_no_errors(tail, shape, zero_fraction):
    X, _ = make_rows()
    for rng in map(np.random.default_rng, range(5)):
        amounts = rng.lognormal(0, shape, len(X)) if tail == "lognormal" else 1 + rng.pareto(shape, len(X))
        assert not find_error_rows(
            X, np.exp(X.a.to_numpy()) * amounts * (rng.random(len(X)) >= zero_fraction)
        )


@pytest.mark.parametrize("tail_index", [1, 2])
def test_gap_test_has_its_significance_on_pareto_samples(tail_index):
    samples = -np.sort(-1 - np.random.default_rng(0).pareto(tail_index, (2000, 200)))
    counts = [count_isolated_values(sample, 1, 0.05) for sample in samples]
    assert np.mean(counts) == pytest.approx(0.05, abs=0.015)
