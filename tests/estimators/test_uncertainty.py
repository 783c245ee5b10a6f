"""The predictive distribution, as the regressors give it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.exports import assert_export_agrees
from scipy.stats import qmc, spearmanr

import rbfkit

SURROGATE = {"learn": 100, "prior": 5, "clusterer": "random", "hidden_nodes": 1000, "link": "identity"}


def fit_regressor(X, y, spec=None, **options):
    return rbfkit.RBFRegressor(spec, random_state=0, n_jobs=1).fit(X, y, **options)


def compute_coverage(regressor, X, y, weights=None):
    low, high = regressor.predict_interval(X)
    return np.average((low <= y) & (y <= high), weights=weights)


def evaluate_branin(U):
    a, b = qmc.scale(U, [-5, 0], [10, 15]).T
    return (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a)


def make_salaries(rng, titles, effects, row_count):
    codes, years = rng.choice(titles, row_count), rng.uniform(0, 10, row_count)
    X = pd.DataFrame({"years": years, "title": [f"t{code}" for code in codes]})
    return X, years + effects[codes] + rng.normal(0, 0.5, row_count)


def test_noise_free_std_vanishes_at_samples_and_ranks_errors():
    U, U_new = qmc.LatinHypercube(2, seed=0).random(25), np.random.default_rng(0).random((500, 2))
    regressor = fit_regressor(U, evaluate_branin(U), SURROGATE)
    predicted, std = regressor.predict(U_new, return_std=True)
    assert regressor.predict(U, return_std=True)[1].max() < 0.05 * std.mean()
    assert spearmanr(std, np.abs(predicted - evaluate_branin(U_new)))[0] > 0.5


@pytest.mark.parametrize(
    "spec", [None, SURROGATE, {"penalty": "norm", "hidden_nodes": 60, "clusterer": "random"}]
)
def test_std_is_largest_in_the_middle_of_a_gap(spec):
    x, grid = np.r_[np.linspace(0, 1, 30), np.linspace(4, 5, 30)], np.linspace(0, 5, 51)
    std = fit_regressor(x[:, None], np.sin(3 * x), spec).predict(grid[:, None], return_std=True)[1]
    assert 2 <= grid[std.argmax()] <= 3
    assert std.max() > 10 * std[5]


@pytest.mark.parametrize("title_count", [12, 80])  # one-hot, and target means
def test_unseen_categories_get_wider_intervals_that_cover(title_count):
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 3, 400)
    regressor = fit_regressor(*make_salaries(rng, range(title_count), effects, 800))
    seen, unseen = (
        make_salaries(rng, titles, effects, 1000) for titles in (range(title_count), range(99, 400))
    )
    with pytest.warns(rbfkit.RbfkitWarning):
        unseen_coverage = compute_coverage(regressor, *unseen)
        unseen_width, unseen_distance = (
            np.ptp(regressor.predict_interval(unseen[0]), axis=0),
            regressor.distance(unseen[0]),
        )
    assert unseen_coverage > 0.75 if title_count == 12 else unseen_coverage > 0.8
    assert 0.85 < compute_coverage(regressor, *seen) < 0.95
    assert unseen_width.min() > 2 * np.median(np.ptp(regressor.predict_interval(seen[0]), axis=0))
    assert (unseen_distance.distance > 1).all()


@pytest.mark.parametrize(("noisy_weight", "other_weight"), [(20, 1), (1, 100)])
def test_calibration_uses_row_weights(noisy_weight, other_weight):
    rng = np.random.default_rng(0)
    X, is_noisy = rng.normal(size=(5000, 2)), rng.random(5000) < 0.2
    y = np.sin(X[:, 0]) + rng.normal(0, np.where(is_noisy, 2, 0.2))
    weights = np.where(is_noisy, noisy_weight, other_weight)
    regressor = fit_regressor(X[:900], y[:900], {"hidden_nodes": 12}, sample_weight=weights[:900])
    assert 0.85 < compute_coverage(regressor, X[900:], y[900:], weights[900:]) < 0.95


def test_intervals_cover_new_groups():
    groups, coverages = np.arange(4000) // 20, []
    for rng in map(np.random.default_rng, range(5)):
        X = np.column_stack([rng.normal(size=4000), rng.normal(size=(200, 3))[groups]])
        y = X[:, 0] + rng.normal(size=200)[groups] + rng.normal(0, 0.2, 4000)
        regressor = fit_regressor(X[:800], y[:800], {"hidden_nodes": 30}, groups=groups[:800])
        coverages.append(compute_coverage(regressor, X[800:], y[800:]))
    assert 0.85 < np.mean(coverages) < 0.95


def test_intervals_quantiles_stds_and_distance_agree():
    rng = np.random.default_rng(0)
    X, X_new = rng.uniform(size=(200, 2)), rng.uniform(0, 1.3, (50, 2))
    regressor = fit_regressor(X, np.sin(4 * X[:, 0]) + rng.normal(0, 0.1 + 0.2 * X[:, 1]))
    (predicted, std), posterior_std = regressor.predict(X_new, True), regressor.predict_posterior_std(X_new)
    quantiles = regressor.predict_quantiles(X_new, [0.1, 0.5, 0.9])
    np.testing.assert_allclose(predicted, regressor.predict(X_new), atol=1e-9)
    np.testing.assert_allclose(quantiles[:, [0, 2]].T, regressor.predict_interval(X_new, 0.8))
    assert (np.diff(quantiles) > 0).all()
    assert np.ptp((quantiles[:, 2] - predicted) / std) < 1e-9
    assert (posterior_std < std).all()
    assert np.ptp(regressor.distance(X_new).distance / posterior_std) < 1e-9
    with pytest.raises(rbfkit.RbfkitError, match="between 0 and 1"):
        regressor.predict_quantiles(X_new, [95])
    for quantiles in [], ["median"]:
        with pytest.raises(rbfkit.RbfkitError, match="one or more numbers"):
            regressor.predict_quantiles(X_new, quantiles)


def test_format_2_model_has_quantiles_but_no_posterior():
    regressor = rbfkit.load(Path(__file__).parents[1] / "formats/version_2/numbers/model.rbf")
    X = pd.DataFrame(np.nan, [0], regressor.feature_names_in_)
    np.testing.assert_allclose(regressor.predict_quantiles(X, [0.05, 0.95]).T, regressor.predict_interval(X))
    with pytest.raises(rbfkit.RbfkitError, match="no posterior"):
        regressor.predict_posterior_std(X)


def test_export_refuses_a_posterior_that_isolates_a_row(tmp_path):
    rng = np.random.default_rng(0)
    X, y = make_salaries(rng, range(3), np.arange(3), 300)
    fit_regressor(X, y, {"hidden_nodes": 4}).export(tmp_path / "common.py")
    X.loc[0, "title"] = "founder"
    with pytest.raises(rbfkit.RbfkitError, match="with-rows"):
        fit_regressor(X, y, {"hidden_nodes": 4}).export(tmp_path / "rare.py")
    assert [path.name for path in tmp_path.glob("*.py")] == ["common.py"]


def test_intervals_cover_a_curve_past_its_range_despite_ramps():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.r_[rng.uniform(0, 1, 300), rng.uniform(1, 1.25, 500)], rng.random(800)])
    y = 4 * X[:, 0] + np.sin(5 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.2, 800)
    regressor = fit_regressor(X[:300], y[:300], {"learn": 30, "expand": True, "hidden_nodes": 300})
    assert compute_coverage(regressor, X[300:], y[300:]) > 0.8


def test_variance_of_unseen_category_is_unbiased_for_three_known_ones():
    rng = np.random.default_rng(0)
    effects = np.array([-3.0, 0.0, 3.0])
    regressor = fit_regressor(*make_salaries(rng, range(3), effects, 300), {"hidden_nodes": 4})
    (effect,) = regressor.model_.distribution.category_effects
    assert effect.variances[0] == pytest.approx(effects.var(ddof=1) * (1 + 1 / 3), rel=0.2)


def test_constant_target_is_named_as_the_cause_and_exports():
    X = pd.DataFrame(np.random.default_rng(0).random((30, 2)), columns=["a", "b"])
    with pytest.warns(rbfkit.RbfkitWarning, match="target has the same value in every"):
        regressor = fit_regressor(X, np.full(30, 7.0))
    assert_export_agrees(regressor, X, "py")


@pytest.mark.parametrize(("noise_std", "is_interpolated"), [(0, True), (5, False)])
def test_default_search_interpolates_only_noise_free_samples(noise_std, is_interpolated):
    rng = np.random.default_rng(2)
    U, U_new = rng.random((25, 2)), rng.random((200, 2))
    y = evaluate_branin(U) + 10 + rng.normal(0, noise_std, 25)
    regressor = rbfkit.RBFRegressorCV(random_state=2, n_jobs=1).fit(U, y)
    sample_std, new_std = (regressor.predict(points, return_std=True)[1].mean() for points in (U, U_new))
    assert (sample_std < 0.05 * new_std) == is_interpolated
