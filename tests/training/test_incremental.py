"""`partial_fit` and `rbfkit update`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.studies import make_blobs, make_multilabel_table, run_command, run_expecting_error, write_study
from scipy.linalg import block_diag

import rbfkit

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")
FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"


def split_target(frame, target="y"):
    return frame.drop(columns=target), frame[target]


def solve_ridge(H, T, weights, penalty):
    H = np.column_stack([np.ones(len(H)), H])
    return np.linalg.solve(H.T * weights @ H + block_diag(0, penalty), H.T * weights @ T)


@pytest.mark.parametrize(
    "spec", [{"ridge": 0.01}, {"ridge": 0}, {"ridge": 0.1, "penalty": "norm"}, {"ridge": 0.1, "layers": 2}]
)
def test_updates_of_saved_model_equal_ridge_solution_on_all_rows(spec, tmp_path):
    X, y = split_target(make_blobs(300, classes=4).sort_values("y", key=lambda y: y == "b", kind="stable"))
    weights = np.random.default_rng(0).uniform(0.5, 2, 300)
    estimator = rbfkit.RBFClassifier(spec | {"hidden_nodes": 12}, random_state=0)
    estimator.fit(X[:100], y[:100], weights[:100])
    for rows in (
        slice(100, 101),
        slice(101, 260),
        slice(260, None),
    ):  # class "b" first occurs in the last batch
        estimator.save(tmp_path / "model.rbf")
        estimator = rbfkit.load(tmp_path / "model.rbf").partial_fit(
            X[rows], y[rows], sample_weight=weights[rows]
        )
    penalty = (
        estimator.model_.networks[0].terms[0].compute_norm_matrix()
        if "penalty" in spec
        else np.eye(len(estimator.weights_))
    )
    expected = solve_ridge(
        estimator.transform(X), 2.0 * pd.get_dummies(y).to_numpy() - 1, weights, spec["ridge"] * penalty
    )
    assert list(estimator.classes_) == list("abcd")
    assert np.vstack([estimator.bias_, estimator.weights_]) == pytest.approx(expected, abs=1e-6)
    assert estimator.prototypes()["share"].sum() == pytest.approx(1)


def test_regressor_update_fits_nodes_to_linear_residuals():
    X = make_blobs(200).drop(columns="y")
    y = np.exp(X.x0 / 2 + np.sin(X.x1))
    spec = {"hidden_nodes": 10, "ridge": 0.05, "link": "log"}
    estimator = rbfkit.RBFRegressor(spec, random_state=0).fit(X[:80], y[:80])
    before = estimator.predict(X)
    estimator.partial_fit(X[80:], y[80:])
    H, L = np.hsplit(estimator.transform(X), [10])
    residuals = np.log(y.to_numpy()) - L @ estimator.weights_[10:, 0] - estimator.bias_
    assert residuals.mean() == pytest.approx(0, abs=1e-9)
    assert estimator.weights_[:10, 0] == pytest.approx(
        np.linalg.solve(H.T @ H + 0.05 * np.eye(10), H.T @ residuals)
    )
    assert estimator.predict(X).shape == before.shape == (200,)


def test_learned_kernel_update_is_order_independent_and_improves_score():
    X = make_blobs(160).drop(columns="y")
    y = np.sin(X.x0) + X.x1 + 0.2 * np.random.default_rng(0).normal(size=160)
    spec = {"learn": 5, "layers": 2, "hidden_nodes": 10, "link": "identity"}
    updated_once, updated_twice = (
        rbfkit.RBFRegressor(spec, random_state=0).fit(X[:60], y[:60]) for _ in range(2)
    )
    initial_score = updated_once.score(X[60:], y[60:])
    updated_twice.partial_fit(X[110:], y[110:]).partial_fit(X[60:110], y[60:110])
    assert updated_once.partial_fit(X[60:], y[60:]).predict(X) == pytest.approx(updated_twice.predict(X))
    assert updated_once.score(X[60:], y[60:]) > initial_score


@pytest.mark.parametrize("kind", ["refined", "small", "probit", "scc", "full kernel"])
def test_update_learns_new_class_and_retains_existing_classes(kind):
    frame, test = make_blobs(400, classes=4, gap=3.5), make_blobs(600, classes=4, gap=3.5, seed=1)
    spec = {
        "refined": {"refine": 200, "activation": "softmax"},
        "probit": {"learn": 5, "likelihood": "probit"},
        "scc": {"clusterer": "scc", "spread": "cluster"},
        "full kernel": {"clusterer": "random", "hidden_nodes": 300, "penalty": "norm"},
    }.get(kind, {})
    initial_rows, new_rows = frame[frame.y != "b"], frame[frame.y == "b"]
    estimator = rbfkit.RBFClassifier({"hidden_nodes": 12} | spec, random_state=0).fit(
        *split_target(initial_rows)
    )
    estimator = estimator.distill(initial_rows, 12) if kind == "small" else estimator
    node_count = estimator.n_hidden_nodes_
    is_correct = estimator.partial_fit(*split_target(new_rows)).predict(test) == test.y
    assert is_correct.groupby(test.y).mean().min() > 0.85
    assert (estimator.n_hidden_nodes_ > node_count) == (kind == "scc")


def test_scc_update_adds_node_only_for_distant_row():
    X, y = split_target(make_blobs(200))
    estimator = rbfkit.RBFClassifier({"clusterer": {"name": "scc", "rho": 0.01}}).fit(X, y)
    node_count = estimator.n_hidden_nodes_
    assert estimator.partial_fit(X[:50], y[:50]).n_hidden_nodes_ == node_count
    distant_row = X[:1] + 30
    assert estimator.partial_fit(distant_row, ["b"]).n_hidden_nodes_ == node_count + 1
    assert list(estimator.predict(distant_row)) == ["b"]
    assert estimator.holds_rows_


@pytest.mark.parametrize(
    "spec", [{}, {"linear": False, "reducers": ["pca"]}, {"max_categories": 2, "refine": 100}]
)
def test_update_learns_effect_of_new_category(spec, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "town": rng.choice(list("amnz"), 400),
            "x": rng.normal(size=400),
            "shop": rng.choice(list("pqr"), 400),
        }
    )
    y = X.x + 5 * (X.town == "m") + (X.shop == "q")
    is_initial = X.town != "m"
    estimator = rbfkit.RBFRegressor({"hidden_nodes": 15} | spec, random_state=0).fit(
        X[is_initial], y[is_initial]
    )
    estimator.partial_fit(X[~is_initial], y[~is_initial])
    assert (estimator.predict(X) - y).abs().groupby(X.town).mean().max() < 0.5
    assert estimator.gradient(X)[:, 1].mean() == pytest.approx(1, abs=0.3)
    assert estimator.export(tmp_path / "model.py", with_rows=True).difference < 1e-9


def test_first_partial_fit_declares_classes():
    X, y = split_target(make_blobs(90))
    codes = y.map({"a": 10, "b": 2, "c": 7})
    search = {"hidden_nodes": {"choose": [4, 6]}}
    for estimator in (rbfkit.RBFClassifier(), rbfkit.RBFClassifierCV(search)):
        estimator.partial_fit(X[y != "c"], codes[y != "c"], classes=[2, 7, 10])
        assert estimator.predict_proba(X).shape == (90, 3)
        assert estimator.partial_fit(X[y == "c"], codes[y == "c"]).score(X, codes) > 0.8
        assert estimator.classes_.tolist() == [2, 7, 10]


def test_labels_are_matched_by_name_and_failed_update_has_no_effect():
    X, Y = split_target(make_multilabel_table(100), list("pqr"))
    first, second = (rbfkit.RBFClassifier(random_state=0).fit(X[:50], Y[:50]) for _ in range(2))
    with pytest.raises(rbfkit.RbfkitError, match="y has 2 labels; expected 3 labels"):
        first.partial_fit(X[50:], Y[50:][["p", "q"]])
    first.partial_fit(X[50:], Y[50:])
    assert np.array_equal(second.partial_fit(X[50:], Y[50:][list("rpq")]).weights_, first.weights_)


def test_update_command_preserves_input_and_reports_new_values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = make_blobs(120, gap=4).assign(town=lambda frame: np.where(frame.y == "c", "Ulm", "Bonn"))
    frame.loc[::7, "town"] = "Kiel"
    estimator = rbfkit.RBFClassifier({"hidden_nodes": 8}, random_state=0)
    estimator.fit(*split_target(frame[frame.y != "c"])).save("model.rbf")
    frame[frame.y == "c"].to_csv("new.csv", index=False)
    original_bytes = Path("model.rbf").read_bytes()
    stdout = run_command("update", "model.rbf", "new.csv").stdout
    assert all(text in stdout for text in ("40 more rows (120 in all)", "classes: 'c'", "'town': 'Ulm'"))
    assert rbfkit.load("model-updated.rbf").score(*split_target(frame)) > 0.95
    assert "already exists" in run_expecting_error("update", "model.rbf", "new.csv")
    assert "overwrite" in run_expecting_error("update", "model.rbf", "new.csv", "--out", "model.rbf")
    assert Path("model.rbf").read_bytes() == original_bytes


def test_update_without_sufficient_statistics_is_rejected_with_hint():
    X, y = split_target(make_blobs(1100))
    large = rbfkit.RBFClassifier({"clusterer": "random", "hidden_nodes": 1001}).fit(X, y)
    with pytest.raises(rbfkit.RbfkitError, match=r"small\.rbf"):
        large.partial_fit(X, y)
    assert "format 1" in run_expecting_error(
        "update", next(FORMATS_DIRECTORY.glob("version_1/**/*.rbf")), "unread.csv", "--out", "none.rbf"
    )


def test_update_recalibrates_intervals_and_warns_of_ignored_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1200), "late": np.repeat([0, 1], [1100, 100])})
    y = X.x + rng.normal(size=1200) * np.where(X.index < 60, 0.1, 1)
    estimator = rbfkit.RBFRegressor(random_state=0).fit(X[:60], y[:60])
    for start in range(60, 600, 20):
        estimator.partial_fit(X[start : start + 20], y[start : start + 20])
    low, high = estimator.predict_interval(X[600:1100])
    assert 0.85 < y[600:1100].between(low, high).mean() < 0.95
    with pytest.warns(rbfkit.RbfkitWarning, match="ignores 'late'"):
        estimator.partial_fit(X[1100:], y[1100:])


def test_update_and_evaluate_default_to_training_weight_column(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = make_blobs(90, gap=0.5).assign(w=np.resize([1, 9, 1, 0.5], 90))
    run_command("optimize", write_study(frame, data={"weights": "w"}), "--out", "out")
    frame.drop(columns="w").to_csv("unweighted.csv", index=False)
    run_command("update", "out/model.rbf", "data.csv", "--force", "--out", "implicit.rbf")
    run_command("update", "out/model.rbf", "data.csv", "--force", "--out", "explicit.rbf", "--weights", "w")
    assert np.array_equal(rbfkit.load("implicit.rbf").weights_, rbfkit.load("explicit.rbf").weights_)
    implicit, explicit, unweighted = (
        run_command("evaluate", "implicit.rbf", *arguments, "--json")
        for arguments in (["data.csv"], ["data.csv", "--weights", "w"], ["unweighted.csv"])
    )
    assert implicit.stdout == explicit.stdout != unweighted.stdout
    assert "Each counts as 1" in unweighted.stderr
    assert (
        run_command("evaluate", "implicit.rbf", "data.csv", "--weights", "", "--json").stdout
        == unweighted.stdout
    )


def test_update_rejects_integer_codes_for_text_classes():
    X, y = split_target(make_blobs())
    estimator = rbfkit.RBFClassifier({"hidden_nodes": 6}, random_state=0).fit(X, y)
    with pytest.raises(rbfkit.RbfkitError, match="differ in type"):
        estimator.partial_fit(X, pd.factorize(y)[0])
    assert estimator.classes_.tolist() == ["a", "b", "c"]
