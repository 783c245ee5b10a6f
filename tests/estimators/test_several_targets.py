"""Several regression targets: each is fitted as it would be alone, on the rows that have it."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.exports import assert_export_agrees
from helpers.studies import run_command, run_expecting_error
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

import rbfkit
from rbfkit import CompositeSpec, RbfkitError, RBFRegressor, RBFRegressorCV
from rbfkit.tasks.regression import Regression
from rbfkit.training.composite import MAX_SEPARATE_TARGETS

TARGETS = ["density", "cost", "hardness"]
SPEC = {"hidden_nodes": 8}
SPACE = {"hidden_nodes": 8, "width": rbfkit.Range(0.5, 3)}
STUDY = {"network": SPEC, "search": {"small_nodes": 0}, "baselines": [], "validation": {"outer": 2}}

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")


def make_table(row_count=120, seed=0, colors=("red", "blue")):
    """Return X and Y. `cost` is log-normal, and only every third row has `hardness`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["a", "b"])
    X["color"] = rng.choice(colors, row_count)
    signals = np.column_stack([X.a + (X.color == "green"), X.a + X.b, np.sin(X.b)])
    Y = pd.DataFrame(signals + rng.normal(0, 0.1, signals.shape), columns=TARGETS)
    return X, Y.assign(cost=np.exp(Y.cost), hardness=Y.hardness.where(Y.index % 3 == 0))


@pytest.fixture(scope="module")
def regressor():
    with warnings.catch_warnings(action="ignore", category=rbfkit.RbfkitWarning):
        return RBFRegressor(SPEC, random_state=0).fit(*make_table())


@pytest.fixture(scope="module")
def student(regressor):
    with warnings.catch_warnings(action="ignore", category=rbfkit.RbfkitWarning):
        return regressor.distill(make_table()[0], hidden_nodes=8)


@pytest.mark.parametrize(
    "make_regressor",
    [
        lambda: RBFRegressor(SPEC, random_state=0),
        lambda: RBFRegressorCV(SPACE, {"trials": 2}, random_state=0),
    ],
    ids=["fixed", "search"],
)
def test_each_target_equals_its_fit_alone(make_regressor):
    (X, Y), X_new = make_table(), make_table(20, seed=1)[0]
    X, X_new = X[["a", "b"]], X_new[["a", "b"]]
    weights, groups = np.linspace(1, 2, len(X)), np.arange(len(X)) // 4
    joint = make_regressor().fit(X, Y, weights, groups)
    assert [part.link for part in joint.model_.parts] == ["identity", "log", "identity"]
    for index, name in enumerate(TARGETS):
        rows = Y[name].notna()
        alone = make_regressor().fit(X[rows], Y[name][rows], weights[rows], groups[rows])
        assert_allclose(joint.predict(X_new)[:, index], alone.predict(X_new))
        assert_allclose(np.array(joint.predict_interval(X_new))[..., index], alone.predict_interval(X_new))
        assert_allclose(joint.predict_posterior_std(X_new)[:, index], alone.predict_posterior_std(X_new))
        assert_allclose(joint.gradient(X_new)[:, index], alone.gradient(X_new))


def test_noise_targets_do_not_degrade_predictable_target():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (340, 5))
    y = 10 * np.sin(3 * X[:, 0]) + rng.normal(0, 0.5, 340)
    Y = np.column_stack([y, rng.normal(size=(340, 2))])
    spec = {"learn": 20, "hidden_nodes": 40}
    joint = RBFRegressor(spec, random_state=0).fit(X[:40], Y[:40]).predict(X[40:])[:, 0]
    assert_allclose(joint, RBFRegressor(spec, random_state=0).fit(X[:40], y[:40]).predict(X[40:]))
    assert np.sqrt(np.mean((joint - y[40:]) ** 2)) < 1.5


def test_many_targets_with_same_rows_share_one_fit():
    X = np.random.default_rng(0).normal(size=(60, 2))
    Y = np.sin(X[:, :1] + np.linspace(0, 1, MAX_SEPARATE_TARGETS + 2))
    assert RBFRegressor(SPEC, random_state=0).fit(X, Y).n_hidden_nodes_ == 8
    Y[::2, 3] = np.nan
    fitted = RBFRegressor(SPEC, random_state=0).fit(sparse.csr_array(X), Y)
    assert [len(part.task.columns) for part in fitted.model_.parts] == [MAX_SEPARATE_TARGETS + 1, 1]
    assert fitted.score(X, Y) > 0.9


def test_composite_spec_assigns_targets_in_any_order():
    X, Y = make_table()
    targets = [{"columns": ["hardness", "density"], "network": SPEC}, {"columns": "cost", "network": SPEC}]
    fitted = RBFRegressor(CompositeSpec(targets=targets), random_state=0).fit(X, Y)
    assert fitted.score(X, Y) > 0.9
    assert_export_agrees(fitted, X, "py")
    X_new, Y_new = make_table(30, seed=1)
    with pytest.warns(rbfkit.RbfkitWarning, match=r"rows that lack some of them were left out \(20\)"):
        fitted.partial_fit(X_new, Y_new)
    with pytest.raises(RbfkitError, match="must name each of 'density', 'cost', 'hardness' once"):
        RBFRegressor({"targets": targets[:1]}).fit(X, Y)


def test_search_divides_node_limit_and_restricts_splits():
    X, Y = make_table()
    fitted = RBFRegressorCV(SPACE, {"trials": 2, "max_hidden_nodes": 12}, cv=KFold(2), random_state=0)
    assert fitted.fit(X, Y).n_hidden_nodes_ == 12
    assert fitted.trials_["target"].tolist() == np.repeat(TARGETS, 2).tolist()
    assert isinstance(fitted.best_spec_, CompositeSpec)
    with pytest.raises(RbfkitError, match="at least one node each"):
        fitted.set_params(search={"max_hidden_nodes": 2}).fit(X, Y)


def test_row_or_column_without_target_is_rejected():
    X, Y = make_table()
    with pytest.raises(RbfkitError, match="y contains NaN"):
        RBFRegressor().fit(X, Y.mask(Y.index.to_series() == 4, axis=0))
    with pytest.raises(RbfkitError, match="no value for the target 'cost'"):
        RBFRegressor().fit(X, Y.assign(cost=np.nan))
    with pytest.raises(RbfkitError, match="no row with a value for 'cost'"):
        rbfkit.optimize(STUDY, X.join(Y.assign(cost=np.nan)), target=TARGETS, jobs=1)


def test_metrics_score_each_target_on_its_rows(regressor):
    X, Y = make_table(seed=1)
    Y, prediction = Y.to_numpy(), {"predicted": regressor.predict(X)}
    weights = np.linspace(1, 2, len(Y))
    pairs = zip(Y.T, prediction["predicted"].T, ~np.isnan(Y.T), strict=True)
    expected = [r2_score(y[rows], y_pred[rows], sample_weight=weights[rows]) for y, y_pred, rows in pairs]
    assert Regression(tuple(TARGETS)).compute_scores(Y, weights, prediction)["r2"] == pytest.approx(
        np.mean(expected)
    )
    assert regressor.score(X, Y, weights) == pytest.approx(np.mean(expected))


def test_saved_model_predicts_and_explains_identically(regressor):
    X = make_table(10, seed=1)[0]
    regressor.save("model.rbf")
    loaded = rbfkit.load("model.rbf")
    assert_array_equal(loaded.predict_quantiles(X, [0.1, 0.9]), regressor.predict_quantiles(X, [0.1, 0.9]))
    outputs = loaded.transform(X) @ loaded.weights_ + loaded.bias_
    assert_allclose(outputs[:, [0, 2]], loaded.predict(X)[:, [0, 2]])
    X.to_csv("new.csv", index=False)
    for index, name in enumerate(TARGETS):
        view = json.loads(
            run_command("inspect", "model.rbf", "new.csv", "--row", 0, "--output", name, "--json").stdout
        )
        assert view["base"] + sum(view["contributions"].values()) == pytest.approx(
            loaded.predict(X)[0, index]
        )
        assert all(list(node["classes"]) == [name] for node in view["nodes"])
    text = run_command("inspect", "model.rbf").stdout
    assert "for hardness" in text
    assert "nan" not in text


@pytest.mark.parametrize("suffix", ["py", "onnx", "c"])
def test_export_agrees(regressor, student, suffix):
    assert_export_agrees(student if suffix == "c" else regressor, make_table(20, seed=1)[0], suffix)


def test_student_is_one_network_with_each_targets_link(student):
    student.save("small.rbf")
    loaded = rbfkit.load("small.rbf")
    assert (loaded.n_hidden_nodes_, loaded.holds_rows_) == (8, False)
    assert [part.link for part in loaded.model_.parts] == ["identity", "log", "identity"]
    assert loaded.score(*make_table(seed=1)) > 0.85
    # Means over two different partitions of the rows could differ by a single row.
    first, *others = (part.networks[0].node_statistics for part in loaded.model_.parts)
    for statistics in others:
        assert_array_equal(statistics.mean, first.mean)


@pytest.mark.parametrize("name", ["regressor", "student"])
def test_update_uses_each_targets_rows(request, name):
    request.getfixturevalue(name).save("model.rbf")
    X, Y = make_table(60, seed=1, colors=("red", "green"))
    X.join(Y.assign(cost=np.nan)).to_csv("new.csv", index=False)
    run_command("update", "model.rbf", "new.csv", "--out", "updated.rbf")
    before, after = rbfkit.load("model.rbf"), rbfkit.load("updated.rbf")
    assert [part.provenance["rows"] for part in after.model_.parts] == [180, 120, 60]
    assert after.n_hidden_nodes_ == before.n_hidden_nodes_
    # `cost` had no row of the new category, which stays unseen for it.
    assert_allclose(after.predict(X)[:, 1], before.predict(X)[:, 1])
    assert_allclose(after.predict_posterior_std(X)[:, 1], before.predict_posterior_std(X)[:, 1])
    errors_before, errors_after = (
        np.abs(model.predict(X)[:, 0] - Y.density).mean() for model in (before, after)
    )
    assert errors_after < errors_before / 2
    assert "already learned" in run_expecting_error("update", "updated.rbf", "new.csv", "--out", "again.rbf")
    X.join(Y.assign(hardness=Y.hardness * 1000)).to_csv("new.csv", index=False)
    assert "'hardness' is on another scale" in run_expecting_error(
        "update", "model.rbf", "new.csv", "--out", "x.rbf"
    )


def test_update_that_isolates_row_marks_student(student):
    student.save("small.rbf")
    X, Y = make_table(30, seed=1)
    assert not rbfkit.load("small.rbf").partial_fit(X, Y.assign(hardness=np.nan)).holds_rows_
    Y["hardness"] = np.sin(X.b).mask(X.index == 0)
    assert rbfkit.load("small.rbf").partial_fit(X, Y).holds_rows_


def test_stream_learns_incomplete_rows():
    streamed = RBFRegressor(SPEC, random_state=0)
    for seed in range(3):
        streamed.partial_fit(*make_table(40, seed))
    assert streamed.score(*make_table(seed=5)) > 0.85


def test_study_uses_all_rows_and_network_file_reproduces_model():
    X, Y = make_table()
    Y.loc[1] = np.nan
    X.join(Y).to_csv("data.csv", index=False)
    search = {"trials": 2, "small_nodes": 6}
    study = STUDY | {"data": {"path": "data.csv", "target": TARGETS}, "network": SPACE, "search": search}
    result = rbfkit.optimize(study | {"baselines": ["linear"]}, out="out", jobs=1)
    assert result.summary.data.rows == 119
    assert "'hardness' in 40 of 119 rows" in " ".join(result.summary.notes)
    assert result.summary.metrics["r2"].mean > 0.85
    assert result.summary.small.hidden_nodes <= 6
    predictions = pd.read_csv("out/predictions.csv")
    assert (predictions["predicted_hardness"].count(), predictions["true_hardness"].count()) == (119, 40)
    assert "nan" not in Path("out/result.json").read_text().lower()
    run_command("fit", "out/network.yaml", "data.csv", *(f"--target={name}" for name in TARGETS))
    assert_array_equal(rbfkit.load("model.rbf").predict(X), rbfkit.load("out/model.rbf").predict(X))
    X.join(Y.assign(cost=np.nan)).to_csv("new.csv", index=False)
    assert json.loads(run_command("evaluate", "model.rbf", "new.csv", "--json").stdout)["r2"] > 0.85


def test_time_folds_start_after_first_rows_of_late_target():
    X, Y = make_table()
    table = X.join(Y).assign(time=np.arange(len(X)), hardness=Y.hardness.where(Y.index >= 40))
    study = STUDY | {"validation": {"outer": 3, "order_by": "time"}}
    result = rbfkit.optimize(study, table, target=["density", "hardness"], jobs=1)
    assert result.predictions["row"].tolist() == list(range(60, 120))


def test_constant_and_single_row_targets_stay_constant_in_student():
    X, Y = make_table(40)
    Y = Y.assign(cost=1.5, hardness=np.where(Y.index == 0, 2.5, np.nan))
    small = RBFRegressor(SPEC, random_state=0).fit(X, Y).distill(X, hidden_nodes=4)
    assert_array_equal(small.predict(X)[:, 1:], np.tile([1.5, 2.5], (len(X), 1)))


def test_comparison_and_baselines_skip_missing_value_codes():
    X, Y = make_table()
    study = STUDY | {"compare": {"width": [1, 2]}, "baselines": ["linear", "knn"]}
    coded = study | {"data": {"missing_values": [-9999]}}
    X = X[["a", "b"]].to_numpy()
    expected = rbfkit.compare(study, X, Y.to_numpy(), jobs=1).table["mean"]
    assert np.isfinite(expected).all()
    assert_allclose(rbfkit.compare(coded, X, Y.fillna(-9999).to_numpy(), jobs=1).table["mean"], expected)
