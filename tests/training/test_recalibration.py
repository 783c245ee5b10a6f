"""The predictive distribution after an update."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rbfkit
from rbfkit.dataset.dataset import Dataset
from rbfkit.training.incremental.held_out import compute_held_out_errors
from rbfkit.training.incremental.weights import update_weights

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")
FORMAT_2_DIRECTORY = Path(__file__).parents[1] / "formats" / "version_2"
NORMAL_INTERVAL_WIDTH = 3.29


def make_table(row_count, seed, sites=("north", "south"), noise=0.2, a_range=(-2, 2)):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(*a_range, row_count), "b": rng.uniform(-2, 2, row_count)})
    X["site"] = rng.choice(sites, row_count)
    y = 50 + np.sin(2 * X.a) + X.b + 5 * (X.site == "west") + noise * rng.normal(size=row_count)
    return X, y.to_numpy()


@pytest.fixture(scope="module")
def estimators():
    X, y = make_table(600, 0)
    plain = rbfkit.RBFRegressor({"hidden_nodes": 40}, random_state=0).fit(X, y)
    return {"plain": plain, "small": plain.distill(X, hidden_nodes=16)}


@pytest.fixture(params=["plain", "small"])
def estimator(estimators, request):
    return copy.deepcopy(estimators[request.param])


def update_in_batches(estimator, X, y, batch_size):
    for start in range(0, len(y), batch_size):
        estimator.partial_fit(X[start : start + batch_size], y[start : start + batch_size])


def assert_calibrated(estimator, X, y, tolerance=0.05):
    low, high = estimator.predict_interval(X)
    predicted, stds = estimator.predict(X, return_std=True)
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=tolerance)
    assert np.sqrt(np.mean(np.square((y - predicted) / stds))) == pytest.approx(1, abs=4 * tolerance)
    assert np.mean((high - low) / stds) == pytest.approx(NORMAL_INTERVAL_WIDTH, rel=0.15)


@pytest.mark.parametrize("batch_size", [200, 20])
def test_new_category_is_calibrated_and_does_not_widen_other_intervals(estimator, batch_size):
    X, y = make_table(2000, 1, ["west"])
    unseen_std = estimator.predict_posterior_std(X).mean()
    update_in_batches(estimator, *make_table(200, 2, ["west"]), batch_size)
    assert_calibrated(estimator, X, y)
    assert_calibrated(estimator, *make_table(2000, 3))
    assert estimator.predict_posterior_std(X).mean() < unseen_std
    (effect,) = estimator.model_.distribution.category_effects
    assert effect.is_unseen[:, 0].tolist() == [True, True, False, False, False]


def test_noise_of_new_category_applies_only_to_it_and_is_saved_and_exported(estimator, tmp_path):
    estimator.partial_fit(*make_table(300, 1, ["west"], noise=0.6))
    X, y = make_table(2000, 2, ["west"], noise=0.6)
    assert_calibrated(estimator, X, y)
    assert estimator.predict(make_table(100, 3)[0], return_std=True)[1].mean() < 0.3
    estimator.save(tmp_path / "model.rbf")
    assert np.array_equal(
        rbfkit.load(tmp_path / "model.rbf").predict_interval(X), estimator.predict_interval(X)
    )
    assert estimator.export(tmp_path / "model.py", with_rows=True).difference < 1e-8


@pytest.mark.parametrize(("batch_size", "noise"), [(200, 1.0), (10, 1.0), (100, 0.1)])
def test_intervals_and_std_follow_changed_noise(estimator, batch_size, noise):
    update_in_batches(estimator, *make_table(200, 1, noise=noise), batch_size)
    assert_calibrated(estimator, *make_table(2000, 2, noise=noise))


def test_single_rows_follow_larger_noise(estimator):
    update_in_batches(estimator, *make_table(60, 1, noise=1.0), 1)
    assert_calibrated(estimator, *make_table(2000, 2, noise=1.0), tolerance=0.07)


def test_single_rows_of_new_category_leave_other_categories_calibrated(estimator):
    update_in_batches(estimator, *make_table(30, 1, ["west"]), 1)
    assert_calibrated(estimator, *make_table(2000, 2))
    X, y = make_table(500, 3, ["west"])
    low, high = estimator.predict_interval(X)
    assert np.mean((low <= y) & (y <= high)) > 0.85


def test_rows_with_large_weights_determine_scale(estimator):
    is_heavy = np.arange(600) % 2 == 0
    X, y = make_table(600, 1, noise=np.where(is_heavy, 1.0, 0.1))
    estimator.partial_fit(X, y, sample_weight=np.where(is_heavy, 2, 0.02))
    assert_calibrated(estimator, *make_table(2000, 2, noise=1.0))


def test_errors_shared_by_group_are_held_out_together(estimator):
    X, y = make_table(150, 1, noise=1.0)
    groups = np.repeat(np.arange(150), 6)
    estimator.partial_fit(
        X.iloc[groups].assign(b=X.b[groups] + np.linspace(0, 1e-3, 900)), y[groups], groups=groups
    )
    assert_calibrated(estimator, *make_table(2000, 2, noise=1.0))


def test_posterior_shrinks_in_new_region_and_old_region_stays_calibrated(estimator):
    X, y = make_table(1000, 1, a_range=(2, 2.6))
    std_before = estimator.predict_posterior_std(X).mean()
    estimator.partial_fit(*make_table(150, 2, a_range=(2, 2.6)))
    assert estimator.predict_posterior_std(X).mean() < std_before / 2
    assert_calibrated(estimator, X, y, tolerance=0.08)
    assert_calibrated(estimator, *make_table(2000, 3), tolerance=0.08)


def test_one_gross_error_barely_changes_scale(estimator):
    X, y = make_table(100, 1)
    clean = copy.deepcopy(estimator).partial_fit(X, y)
    estimator.partial_fit(X, y + 4 * (np.arange(100) == 0), force=True)
    ratios = estimator.predict(X, return_std=True)[1] / clean.predict(X, return_std=True)[1]
    assert ratios.mean() == pytest.approx(1, abs=0.06)


def test_small_model_ignores_errors_of_unseen_rows_without_support(estimators):
    estimator = copy.deepcopy(estimators["small"])
    X, y = make_table(50, 1)
    X.loc[0, "site"], y = "west", y + 5 * (X.index == 0)
    (before,) = estimator.model_.distribution.category_effects
    (after,) = estimator.partial_fit(X, y).model_.distribution.category_effects
    assert np.array_equal(after.variances, before.variances)
    assert not estimator.holds_rows_


def test_held_out_errors_equal_those_of_updates_without_each_group():
    X, y = make_table(80, 0)
    model = rbfkit.RBFRegressor({"hidden_nodes": 10, "linear": False, "ridge": 0.1}, random_state=0).fit(X, y)
    X, y = make_table(12, 1)
    rows, group_codes = np.arange(12), np.array([0, 0, 0, 1, 1, 2, 3, 4, 4, 4, 4, 5])
    batch = Dataset(model._read_features(X), model.model_.task, y[:, None], rows, np.linspace(0.5, 3, 12))
    (before,) = model.model_.networks
    after = update_weights(before, batch, batch.Y)
    errors = compute_held_out_errors(before, after, batch, batch.Y, rows, group_codes).errors
    for code in range(6):
        others, members = (batch.take(rows[mask]) for mask in (group_codes != code, group_codes == code))
        outputs = update_weights(before, others, others.Y).compute_outputs(members.features)
        assert errors[group_codes == code] == pytest.approx(members.Y - outputs)


@pytest.mark.parametrize("name", ["model.rbf", "small.rbf"])
def test_update_of_format_2_model_follows_larger_noise(name):
    estimator = rbfkit.load(FORMAT_2_DIRECTORY / "numbers" / name)
    X = pd.read_csv(FORMAT_2_DIRECTORY / "table.csv")
    X = X.sample(1200, replace=True, random_state=0)
    predicted, stds = estimator.predict(X, return_std=True)
    y = predicted * np.exp(3 * np.median(stds / predicted) * np.random.default_rng(0).normal(size=1200))
    estimator.partial_fit(X[:300], y[:300], force=True)
    low, high = estimator.predict_interval(X[300:])
    assert 0.85 < np.mean((low <= y[300:]) & (y[300:] <= high)) < 0.95
