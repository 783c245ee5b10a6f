"""Shapley contributions, reasons and effects, and conveniences of the Python API."""

import io
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from helpers.studies import make_blobs, make_multilabel_table, make_study, run_command
from scipy import sparse

import rbfkit
from rbfkit.inspection import coalition_outputs, coalitions

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")
SPECS = [
    {"link": "log"},
    {"reducers": ["pca"]},
    {"distance": "manhattan", "basis": "laplacian", "spread": "cluster"},
    {"expand": True, "ramps": 3, "learn": 3, "layers": 2, "max_categories": 2},
    {"members": [{"network": {"refine": 20}}, {"network": {"reducers": ["pearson"]}}]},
]


def make_regression_table(row_count=150, column_count=3):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")
    X["kind"] = rng.choice(["u", "v", "w"], row_count)
    y = np.exp((X.x0 * X.x1 + X.x0 + (X.kind == "u")) / 3)
    X.loc[::9, "x1"] = np.nan
    return X, y


def compute_exact_shapley_values(predict, row, background):
    """Return each column's marginal contribution, averaged over all column permutations."""
    orders = list(itertools.permutations(background.columns))
    cache = {}

    def evaluate_coalition(columns):
        if (key := frozenset(columns)) not in cache:
            cache[key] = predict(background.assign(**{name: row[name] for name in columns})).mean()
        return cache[key]

    return [
        np.mean(
            [
                evaluate_coalition(order[: order.index(name) + 1])
                - evaluate_coalition(order[: order.index(name)])
                for order in orders
            ]
        )
        for name in background
    ]


@pytest.mark.parametrize("spec", SPECS)
def test_contributions_match_exact_shapley_values(spec):
    X, y = make_regression_table()
    estimator = rbfkit.RBFRegressor(spec, random_state=0).fit(X, y)
    contributions = estimator.contributions(X[:10], background=X[20:27])
    assert contributions.sum(axis=1).to_numpy() == pytest.approx(estimator.predict(X[:10]))
    assert contributions.iloc[0, :-1].tolist() == pytest.approx(
        compute_exact_shapley_values(estimator.predict, X.iloc[0], X[20:27]), abs=1e-7
    )


@pytest.mark.parametrize("spec", SPECS[2:])
def test_distance_based_coalition_outputs_match_direct_prediction(spec):
    X, y = make_regression_table(column_count=10)
    model = rbfkit.RBFRegressor(spec, random_state=0).fit(X, y).model_
    orders = coalitions.PermutationCoalitions(model.find_used_columns(), 3)
    rows, background = map(model.background_features.take, [slice(2), slice(5, 8)])
    arguments = model.networks[0], rows, background, orders, np.ones((2, 1))
    assert coalition_outputs.evaluate_by_distances(*arguments) == pytest.approx(
        coalition_outputs.evaluate_by_prediction(*arguments)
    )


def test_permutation_sampling_is_exact_for_pairwise_interactions():
    rng = np.random.default_rng(0)
    interactions = rng.normal(size=(12, 12))
    orders = coalitions.PermutationCoalitions(np.arange(12), 1)
    member_masks = orders.get_member_masks(0, slice(None))
    coalition_values = np.einsum("ci,ij,cj->c", member_masks, interactions, member_masks)
    assert orders.compute_shapley_values(coalition_values[None, None])[0] == pytest.approx(
        (interactions + interactions.T).sum(axis=1) / 2
    )


def test_unused_columns_contribute_zero_and_noise_columns_little():
    X, y = make_regression_table(600, 12)
    distilled = rbfkit.RBFRegressor({"learn": 20, "learn_rows": 200}, random_state=0).fit(X, y).distill(X, 16)
    contributions = distilled.contributions(X[:100])
    assert contributions.sum(axis=1).to_numpy() == pytest.approx(distilled.predict(X[:100]))
    assert contributions.abs().mean()["x2":"x11"].max() < 0.1 * contributions.x0.abs().mean()
    assert contributions.base.mean() == pytest.approx(y.mean(), abs=0.2)
    reduced = rbfkit.RBFRegressor({"reducers": [{"name": "pearson", "n_features": 1}]}).fit(X, y)
    assert (reduced.contributions(X[:5]).drop(columns=["x0", "base"]) == 0).all(axis=None)


@pytest.mark.parametrize("kind", ["two", "three", "labels", "sparse"])
def test_contributions_sum_to_decision_function(kind):
    frame = make_multilabel_table() if kind == "labels" else make_blobs(classes=3 if kind == "three" else 2)
    X = frame.filter(like="x")
    y = frame[list("pqr")] if kind == "labels" else frame.y
    X = sparse.csr_array(X.clip(lower=0).to_numpy()) if kind == "sparse" else X
    estimator = rbfkit.RBFClassifier(random_state=0).fit(X, y)
    outputs = estimator.decision_function(X)
    assert estimator.contributions(X).sum(axis=1).to_numpy() == pytest.approx(
        outputs if outputs.ndim == 1 else outputs.max(axis=1)
    )
    if outputs.ndim == 2:
        assert estimator.contributions(X, estimator.classes_[1]).sum(axis=1).to_numpy() == pytest.approx(
            outputs[:, 1]
        )


def test_background_preserves_distribution_without_training_rows():
    X, _ = make_regression_table(800)
    X["x2"] = X.x0 + 0.3 * X.x2
    background = rbfkit.RBFRegressor({"hidden_nodes": 5}).fit(X, X.x0).model_.background
    assert np.sort(background[:, 0]) == pytest.approx(X.x0.quantile((np.arange(16) + 0.5) / 16), abs=0.15)
    assert np.isnan(background[:, 1]).sum() == 2
    assert np.corrcoef(background[:, 0], background[:, 2])[0, 1] > 0.8
    assert not (background[:, None, :3] == X.to_numpy()[:, :3]).all(axis=2).any()


def test_effects_recover_target_function():
    X, _ = make_regression_table(400)
    estimator = rbfkit.RBFRegressor(random_state=0).fit(X, X.x0**2 + 2 * (X.kind == "v"))
    for effects in (estimator.effects(), estimator.effects(X, ["x0", "kind"])):
        curve, category_effects = (effects[effects.column == name] for name in ("x0", "kind"))
        assert np.ptp(curve.predicted - curve.value.astype(float) ** 2) < 0.3
        assert category_effects.set_index("value").predicted.sub(category_effects.predicted.min())[
            "v"
        ] == pytest.approx(2, abs=0.2)
    with pytest.raises(rbfkit.RbfkitError, match="Did you mean 'kind'"):
        estimator.effects(columns="kidn")


def test_predict_and_inspect_report_reasons(tmp_path):
    X, y = make_regression_table(300)
    estimator = rbfkit.RBFClassifier(random_state=0).fit(X, np.where(y > 1.1, "=bad", "good"))
    files = tmp_path / "model.rbf", tmp_path / "new.csv"
    estimator.save(files[0])
    X.loc[1, "x2"] = 40
    X[:20].to_csv(files[1], index=False)
    predictions = pd.read_csv(io.StringIO(run_command("predict", *files, "--reasons", 2).stdout))
    contributions = estimator.contributions(X[:20])
    toward_prediction = contributions.drop(columns="base").mul(
        np.where(predictions.predicted == "good", 1, -1), axis=0
    )
    assert predictions.reason_1.str.partition(" is ")[0].tolist() == toward_prediction.idxmax(axis=1).tolist()
    assert predictions.reason_1.str.contains("odds of .* × ").all()
    explanation = json.loads(run_command("inspect", *files, "--row", 0, "--json").stdout)
    assert explanation["base"] + sum(explanation["contributions"].values()) == pytest.approx(
        estimator.decision_function(X[:1])[0]
    )
    assert "missing" in run_command("inspect", *files, "--row", 0).stdout
    assert "No node is near" in run_command("inspect", *files, "--row", 1).stdout


@pytest.mark.parametrize(
    ("construct", "expected_call"),
    [
        (lambda: rbfkit.RBFClassifier(hidden_nodes=10), 'RBFClassifier(spec={"hidden_nodes": 10})'),
        (lambda: rbfkit.RBFRegressor().set_params(width=2), 'RBFRegressor(spec={"width": 2})'),
        (
            lambda: rbfkit.RBFClassifierCV(scoring="roc_auc"),
            """RBFClassifierCV(search={"metric": 'roc_auc'})""",
        ),
    ],
)
def test_misplaced_keyword_error_shows_correct_call(construct, expected_call):
    with pytest.raises(TypeError) as error:
        construct()
    assert expected_call in str(error.value)


def test_study_model_scores_integer_labels_and_renders_html(tmp_path):
    frame = make_blobs(gap=5).assign(y=lambda f: f.y.map({"a": 1, "b": 2, "c": 10}))
    frame.to_csv(tmp_path / "<b>.csv", index=False)
    result = rbfkit.optimize(
        make_study(network={"hidden_nodes": 6}, data={"path": tmp_path / "<b>.csv"}), jobs=1
    )
    assert result.model.score(frame, frame.y) == 1
    assert "study of &lt;b&gt;" in result._repr_html_()
    assert "nested accuracy" in result.model._repr_mimebundle_()["text/html"]


def test_row_without_predicted_label_gets_negative_reason(tmp_path):
    frame = make_multilabel_table(120)
    frame.to_csv(tmp_path / "t.csv", index=False)
    estimator = rbfkit.RBFClassifier({"hidden_nodes": 8}, random_state=0).fit(
        frame.iloc[:, :4], frame[list("pqr")]
    )
    estimator.save(tmp_path / "m.rbf")
    stdout = run_command("predict", tmp_path / "m.rbf", tmp_path / "t.csv", "--reasons", 1).stdout
    table = pd.read_csv(io.StringIO(stdout)).dropna()
    has_no_label = table.filter(like="predicted_").sum(axis=1) == 0
    assert 10 < has_no_label.sum() < 100
    assert table["reason_1"].str.contains("against").equals(has_no_label)


def test_date_effect_values_are_dates():
    X = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=60)})
    days = rbfkit.RBFRegressor({"hidden_nodes": 4}).fit(X, np.arange(60.0)).effects(X, "day")["value"]
    assert days.between(*X["day"].iloc[[0, -1]]).all()
