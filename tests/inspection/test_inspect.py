"""Prototypes, node explanations, novelty distances and `rbfkit inspect`."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers.reports import UNSAFE_NAMES, make_signal_table
from scipy import sparse
from typer.testing import CliRunner

import rbfkit
from rbfkit.cli.app import app
from rbfkit.inspection.spec_formatting import format_spec

AVERAGE_SPEC = {
    "members": [
        {"weight": 3, "network": {"hidden_nodes": 4, "reducers": [{"name": "pearson", "n_features": 1}]}},
        {"network": {"hidden_nodes": 5, "basis": "thin_plate"}},
    ]
}


def fit_classifier(spec, frame):
    X = frame.drop(columns="class")
    return rbfkit.RBFClassifier(spec, random_state=0).fit(X, frame["class"]), X


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def model_and_data_paths(tmp_path):
    frame = make_signal_table(UNSAFE_NAMES[1:4], noise=0.05).assign(
        colour=np.tile(["red", "green", "blue"], 40)
    )
    fit_classifier({"hidden_nodes": 3, "reducers": ["lda"]}, frame)[0].save(tmp_path / "model.rbf")
    frame.loc[1, ["noise", "colour"]] = [np.nan, "mauve"]
    frame.loc[2, "signal"] = 500
    frame.to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "model.rbf", tmp_path / "new.csv"


def test_prototype_is_weighted_mean_of_nearest_rows():
    estimator, X = fit_classifier({"hidden_nodes": 5, "reducers": ["lda"]}, make_signal_table())
    hidden, prototypes = estimator.transform(X), estimator.prototypes()
    for node, prototype in prototypes.iterrows():
        is_assigned = hidden.argmax(axis=1) == node
        values, weights = X["signal"][is_assigned], hidden[is_assigned, node]
        weights = np.minimum(weights, np.sort(weights)[-5])  # at least five rows have the maximum weight
        mean = np.average(values, weights=weights)
        assert prototype["mean_signal"] == pytest.approx(mean)
        assert prototype["deviation_signal"] ** 2 == pytest.approx(
            np.average((values - mean) ** 2, weights=weights)
        )
        assert prototype["p_a"] == pytest.approx(
            np.average(make_signal_table()["class"][is_assigned] == "a", weights=weights)
        )
        assert prototype["share"] == is_assigned.mean()


@pytest.mark.parametrize("spec", [{"width": 1000}, {"width": 1e-3}, {"basis": "multiquadric"}])
@pytest.mark.filterwarnings("ignore::rbfkit.errors.RbfkitWarning")
def test_prototypes_separate_classes_at_any_width(spec):
    estimator, _ = fit_classifier(
        {"hidden_nodes": 3, **spec}, make_signal_table(noise=0.02)[["signal", "class"]]
    )
    prototypes = estimator.prototypes().sort_values("class")
    assert prototypes["mean_signal"].tolist() == pytest.approx([100, 101, 102], abs=0.05)


def test_node_without_sampled_rows_uses_neighboring_rows(monkeypatch):
    monkeypatch.setattr("rbfkit.training.node_statistics.sample_rows", lambda *_: slice(None, None, 4))
    monkeypatch.setattr("rbfkit.training.node_statistics.find_row_centers", lambda *_: None)
    frame = make_signal_table(noise=0.02)[["signal", "class"]]
    estimator, _ = fit_classifier({"hidden_nodes": 60, "clusterer": "random", "scale": "none"}, frame)
    prototypes = estimator.prototypes()
    assert (prototypes["share"] == 0).sum() >= 30
    assert prototypes["mean_signal"].to_numpy() == pytest.approx(estimator.centers_[:, 0], abs=0.15)


def test_averaged_model_lists_nodes_of_all_networks():
    estimator, _ = fit_classifier(AVERAGE_SPEC, make_signal_table())
    prototypes = estimator.prototypes()
    assert prototypes["network"].tolist() == [0] * 4 + [1] * 5
    assert prototypes["mean_noise"].isna().tolist() == [True] * 4 + [False] * 5
    assert format_spec(estimator.model_.settings) == "average of 2: pearson gaussian, thin_plate"


def test_pushes_sum_to_margin_over_second_class():
    estimator, X = fit_classifier(AVERAGE_SPEC, make_signal_table())
    outputs = estimator.decision_function(X)
    pushes = estimator.explain(X, nodes=100)
    for row, row_pushes in pushes.groupby("row"):
        second, first = np.argsort(outputs[row])[-2:]
        margin = outputs[:, first] - outputs[:, second]
        assert row_pushes["push"].sum() == pytest.approx(margin[row] - margin.mean(), abs=1e-6)
        assert row_pushes["push"].is_monotonic_decreasing
        assert {*row_pushes["class"], *row_pushes["against"]} == set(estimator.classes_[[first, second]])


def test_predicted_labels_are_explained_for_sparse_input():
    X = sparse.random_array((80, 6), density=0.4, format="csr", random_state=0)
    estimator = rbfkit.RBFClassifier({"hidden_nodes": 20}, random_state=0).fit(X, X.toarray()[:, :3] > 0.3)
    label_counts = estimator.predict(X).sum(axis=1)
    assert label_counts.min() == 0 < label_counts.max() - 1
    assert (
        estimator.explain(X, nodes=1).groupby("row").size().tolist() == np.maximum(label_counts, 1).tolist()
    )
    assert estimator.distance(X * 50)["distance"].median() > 1 > estimator.distance(X)["distance"].median()


@pytest.mark.parametrize("spec", [{}, {"scale": "quantile"}, {"reducers": ["lda"]}, {"hidden_nodes": 120}])
def test_distance_separates_inliers_from_outliers(spec):
    estimator, _ = fit_classifier(spec, make_signal_table())
    X_new = make_signal_table(seed=1).drop(columns="class")
    assert (estimator.distance(X_new)["distance"] <= 1).mean() > 0.8
    assert estimator.distance(X_new.assign(static=1e6))["distance"].min() > 100


def test_inspect_uses_original_names_and_units(model_and_data_paths):
    stdout = run_cli("inspect", model_and_data_paths[0]).stdout
    assert "Uses 4 of 4 columns: noise, signal, static, colour" in stdout
    assert "green (100%)" in stdout
    assert f"{UNSAFE_NAMES[2]} (100%)" in stdout
    assert "\x1b" not in stdout
    nodes = json.loads(run_cli("inspect", model_and_data_paths[0], "--json", "--features", 2).stdout)["nodes"]
    (red_node,) = (node for node in nodes if list(node["classes"]) == [UNSAFE_NAMES[1]])
    features_by_column = {feature["column"]: feature for feature in red_node["features"]}
    assert features_by_column["colour"]["category"] == "red"
    assert features_by_column["signal"]["mean"] == pytest.approx(100, abs=0.05)


def test_large_model_output_is_truncated_but_includes_rare_class(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(300, 500)), ["common"] * 298 + ["rare"] * 2
    estimator = rbfkit.RBFClassifier({"hidden_nodes": 300, "clusterer": "random"}, random_state=0)
    estimator.fit(X, y).save(tmp_path / "model.rbf")
    stdout = run_cli("inspect", tmp_path / "model.rbf").stdout
    assert len(stdout.splitlines()) < 120
    assert "speaks for rare" in stdout
    assert "12 of 300 nodes" in stdout


def test_row_explanation_matches_prediction(model_and_data_paths):
    predicted = pd.read_csv(io.StringIO(run_cli("predict", *model_and_data_paths, "--distance").stdout))
    assert predicted["distance"].idxmax() == 2
    explanation = json.loads(run_cli("inspect", *model_and_data_paths, "--row", 7, "--json").stdout)
    assert explanation["predicted"] == [predicted["predicted"][7]] == list(explanation["nodes"][0]["classes"])
    assert explanation["distance"] == pytest.approx(predicted["distance"][7])
    missing_row_output = run_cli("inspect", *model_and_data_paths, "--row", 1).stdout
    assert "this row: missing" in missing_row_output
    row_values = json.loads(run_cli("inspect", *model_and_data_paths, "--row", 1, "--json").stdout)["cells"]
    assert (row_values["noise"], row_values["colour"]) == ("missing", "unseen in training")
    assert "unlike the training rows" in run_cli("inspect", *model_and_data_paths, "--row", 2).stdout


@pytest.mark.parametrize(
    ("options", "expected_message"), [([], "passed together"), (["--row", 120], "from 0 to 119")]
)
def test_invalid_row_option_is_rejected(model_and_data_paths, options, expected_message):
    result = run_cli("inspect", *model_and_data_paths, *options)
    assert result.exit_code == 2
    assert expected_message in result.stderr
