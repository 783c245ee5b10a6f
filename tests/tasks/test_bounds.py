"""Target bounds: declared or inferred, and respected by every output of a model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.exports import assert_export_agrees, parametrize_formats
from helpers.studies import run_command
from scipy import sparse
from sklearn.base import clone

import rbfkit
from rbfkit.tasks.bounds import fit_clipping_offset

pytestmark = pytest.mark.filterwarnings("ignore:.*range:rbfkit.RbfkitWarning")
SPEC = {"hidden_nodes": 12}


def make_amounts(row_count, seed=0):
    """Return features, and an amount that is 0 in four rows of five."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    amounts = np.exp(4 + 0.5 * X[:, 1] + rng.normal(0, 0.3, row_count))
    return X, np.where(X[:, 0] + rng.normal(0, 0.3, row_count) > 0.85, amounts, 0)


def make_targets(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (row_count, 2)), columns=["a", "b"])
    noisy = X.a + rng.normal(0, 0.1, row_count)
    return X, pd.DataFrame({"rate": (50 + 90 * noisy).clip(0, 100), "count": X.b.clip(0), "change": noisy})


def fit_regressor(X, y, **parameters):
    return rbfkit.RBFRegressor(SPEC, random_state=0, **parameters).fit(X, y)


@pytest.fixture(scope="module")
def amount_regressor():
    return fit_regressor(*make_amounts(500))


@pytest.fixture(scope="module")
def multi_target_regressor():
    return fit_regressor(*make_targets(150), target_bounds={"rate": (0, 100)})


def test_nonnegative_target_has_no_negative_outputs(amount_regressor):
    X, y = make_amounts(2000, seed=1)
    for estimator in (amount_regressor, amount_regressor.distill(make_amounts(500)[0], 8)):
        low, high = estimator.predict_interval(X)
        predicted, stds = estimator.predict(X, return_std=True)
        assert low.min() == predicted.min() == estimator.predict_quantiles(X, [0.01, 0.5]).min() == 0
        assert ((low <= y) & (y <= high)).mean() > 0.85
        assert stds.min() > 0


def test_clipping_preserves_total_and_lowers_error(amount_regressor):
    X, y = make_amounts(5000, seed=1)
    unbounded = fit_regressor(*make_amounts(500), target_bounds=(None, None)).predict(X)
    bounded = amount_regressor.predict(X)
    assert unbounded.clip(0).sum() > 1.1 * unbounded.sum()
    assert bounded.sum() == pytest.approx(unbounded.sum(), rel=0.03)
    assert np.square(bounded - y).mean() < np.square(unbounded - y).mean()


def test_clipping_offset_ignores_extreme_prediction():
    y = np.linspace(0, 10, 100)
    assert fit_clipping_offset(np.r_[-1e9, y[1:]], y, np.ones(100), 0, np.inf) == pytest.approx(0)


def test_clipping_offset_matches_weighted_total():
    predicted, weights = np.array([-1.0, 0.5, 1.5, 1.0]), np.array([1.0, 2, 3, 1])
    offset = fit_clipping_offset(predicted, np.array([0.0, 0.75, 1, 1]), weights, 0, 1)
    assert weights @ (predicted + offset).clip(0, 1) == pytest.approx(5.5)


@pytest.mark.parametrize(("row_count", "is_bounded"), [(49, False), (50, True)])
def test_lower_bound_is_inferred_from_fifty_rows(row_count, is_bounded):
    X = np.linspace(0, 1, row_count)[:, None]
    assert (fit_regressor(X, X[:, 0]).predict([[-0.5]])[0] == 0) == is_bounded


def test_sparse_weighted_and_grouped_rows_are_bounded():
    X, y = make_amounts(200)
    y[0], weights = -5, np.arange(200) % 3  # the negative row has the weight 0
    estimator = rbfkit.RBFRegressor(SPEC, random_state=0)
    estimator.fit(sparse.csr_array(X), y, sample_weight=weights, groups=np.arange(200) // 4)
    assert estimator.predict(sparse.csr_array(X)).min() == 0


def test_each_target_has_own_bounds(multi_target_regressor):
    predicted = multi_target_regressor.predict(make_targets(300, seed=1)[0])
    assert predicted.min(axis=0)[:2].tolist() == [0, 0] and predicted[:, 0].max() == 100
    assert predicted[:, 2].min() < -0.5


def test_upper_bound_applies_under_log_link():
    X = np.linspace(0, 3, 60)[:, None]
    estimator = rbfkit.RBFRegressor({"link": "log"}, target_bounds=(0, 25), random_state=0)
    assert (
        estimator.fit(X, np.exp(X[:, 0])).predict([[4]])[0] == estimator.predict_interval([[4]])[1][0] == 25
    )


def test_gradient_matches_finite_differences(amount_regressor):
    X = make_amounts(40, seed=1)[0]
    differences = [
        amount_regressor.predict(X + h) - amount_regressor.predict(X - h) for h in 1e-6 * np.eye(3)
    ]
    gradient = amount_regressor.gradient(X)
    assert gradient == pytest.approx(np.transpose(differences) / 2e-6, abs=1e-4)
    assert 0 < (gradient == 0).all(axis=1).sum() < 40


@pytest.mark.parametrize("index", [0, 1, 2])
def test_contributions_add_up_to_bounded_prediction(multi_target_regressor, index):
    X, y = make_targets(40, seed=1)
    contributions = multi_target_regressor.contributions(X, output=y.columns[index])
    assert contributions.sum(axis=1).to_numpy() == pytest.approx(multi_target_regressor.predict(X)[:, index])


@parametrize_formats
def test_export_respects_bounds(multi_target_regressor, suffix):
    assert_export_agrees(multi_target_regressor, make_targets(40, seed=1)[0], suffix)


def test_model_file_preserves_bounds(multi_target_regressor):
    multi_target_regressor.save("model.rbf")
    loaded, X = rbfkit.load("model.rbf"), make_targets(40, seed=1)[0]
    assert np.array_equal(loaded.predict(X), multi_target_regressor.predict(X))
    assert clone(loaded).target_bounds == {"rate": (0, 100)}


def test_inner_score_is_of_bounded_predictions():
    space, search = SPEC | {"width": {"choose": [0.5, 1]}}, {"trials": 2}
    bounded, unbounded = (
        rbfkit.RBFRegressorCV(space, search, target_bounds=bounds, random_state=0).fit(*make_amounts(200))
        for bounds in (None, (None, None))
    )
    assert bounded.best_score_ < unbounded.best_score_


def test_negative_update_removes_inferred_bound():
    X = np.linspace(0, 1, 60)[:, None]
    estimator = fit_regressor(X, X[:, 0])
    with pytest.warns(rbfkit.RbfkitWarning, match="lose the lower bound 0"):
        estimator.partial_fit(X - 0.3, X[:, 0] - 0.3)
    assert estimator.predict([[-0.2]]) == pytest.approx(-0.2, abs=0.01)


def test_update_outside_declared_bounds_requires_force():
    X = np.linspace(0, 1, 60)[:, None]
    estimator = fit_regressor(X, X[:, 0], target_bounds=(0, None))
    with pytest.raises(rbfkit.RbfkitError, match=r"outside `target_bounds` \[0, null\] in row 0"):
        estimator.partial_fit(X - 0.3, X[:, 0] - 0.3)
    assert estimator.partial_fit(X - 0.3, X[:, 0] - 0.3, force=True).predict([[-0.2]])[0] == 0


def test_stream_keeps_declared_bounds_through_refits():
    X, y = make_targets(60)
    estimator = rbfkit.RBFRegressor(SPEC, target_bounds=(0, 100), random_state=0)
    for rows in (slice(20), slice(20, 60)):
        estimator.partial_fit(X[rows], y.rate[rows])
        assert estimator.predict_interval(X)[1].max() == 100


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        (0, r"target_bounds: expected \[low, high\]"),
        ((0, "1"), r"expected \[low, high\]"),
        ((np.nan, 1), r"expected \[low, high\]"),
        ({"rate": (5, 5)}, "target_bounds.rate: the lower bound must be below"),
        ({"rates": (0, 1)}, "not a target. Did you mean 'rate'"),
        ({"rate": (0, 90)}, r"column 'rate': 100 is outside `target_bounds` \[0, 90\]"),
    ],
)
def test_invalid_bounds_raise(bounds, message):
    with pytest.raises(rbfkit.RbfkitError, match=message):
        fit_regressor(*make_targets(60), target_bounds=bounds)


@pytest.mark.parametrize("argument", ["0:100", "rate=:100"])
def test_command_line_option_declares_bounds(argument):
    X, y = make_targets(100)
    X.assign(rate=y.rate).to_csv("data.csv", index=False)
    Path("network.yaml").write_text("hidden_nodes: 6")
    run_command("fit", "network.yaml", "data.csv", "--target", "rate", "--target-bounds", argument)
    assert rbfkit.load("model.rbf").predict(X).max() == 100
    run_command("init", "data.csv", "--target", "rate", "--target-bounds", argument)
    assert "100.0]" in Path("study.yaml").read_text()


@pytest.mark.filterwarnings("ignore:.*prediction intervals held only")
def test_study_infers_bound_from_training_rows_only():
    for name, seed in (("train.csv", 0), ("test.csv", 1)):
        X, y = make_amounts(100, seed)
        pd.DataFrame(X, columns=list("abc")).assign(y=y - 20 * seed).to_csv(name, index=False)
    data = {"path": "train.csv", "test": "test.csv", "target": "y"}
    study = {"data": data, "network": SPEC, "search": {"small_nodes": 0}, "baselines": []}
    assert rbfkit.optimize(study, jobs=1).predictions.predicted.min() == 0
