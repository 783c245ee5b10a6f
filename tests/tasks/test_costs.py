"""Costs, the positive class, row weights and identifiers."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.exports import assert_export_agrees, parametrize_formats
from helpers.studies import (
    make_blobs,
    make_multilabel_table,
    make_study,
    run_command,
    run_expecting_error,
    write_study,
)
from sklearn import metrics

import rbfkit
from rbfkit.dataset.cost_parsing import apply_costs
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.multilabel import MultiLabel

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")
COSTS = {"bad": {"good": 5}}
NETWORK = {"hidden_nodes": 8}


def make_loans(row_count=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 2)).round(3), columns=["debt", "noise"])
    risk = frame.debt + rng.logistic(size=row_count) * 0.8 - 1.5
    return frame.assign(key=[f"{n:05}" for n in range(row_count)], y=np.where(risk > 0, "bad", "good"))


def test_costs_determine_decisions_in_folds_saved_models_and_exports():
    frame = make_loans()
    search = {"costs": COSTS, "small_nodes": 4}
    study_path = write_study(frame, network=NETWORK, search=search, data={"id": "key"}, baselines=["linear"])
    run_command("optimize", study_path, "--out", "run")
    result = rbfkit.load_result("run")
    predictions = pd.read_csv("run/predictions.csv", dtype={"key": str})
    assert predictions[["key", "true"]].to_numpy().tolist() == frame[["key", "y"]].to_numpy().tolist()
    assert result.predictions["key"].tolist() == frame.key.tolist()
    assert ((predictions.p_bad > 1 / 6) == (predictions.predicted == "bad")).all()
    row_costs = (predictions.predicted != predictions.true) * np.where(predictions.true == "bad", 5, 1)
    assert (result.metric, result.score.mean) == ("cost", pytest.approx(row_costs.mean()))
    assert result.summary.baselines["linear"].mean == pytest.approx(result.score.mean, abs=0.1)
    run_command(
        "fit", "run/network.yaml", "data.csv", "--target", "y", "--drop", "key", "--out", "refitted.rbf"
    )
    for classifier in (result.model, result.small, rbfkit.load("refitted.rbf")):
        assert ((classifier.predict_proba(frame)[:, 0] > 1 / 6) == (classifier.predict(frame) == "bad")).all()
    for file in ("model.py", "model.c"):  # export verifies outputs and decisions against the model
        assert result.small.export(file).difference < 1e-3
    exported = {}
    exec(Path("model.py").read_text(), exported)
    assert list(exported["predict"](frame)) == list(result.small.predict(frame))
    assert "catches" in Path("run/report.html").read_text("utf-8")


@parametrize_formats
def test_export_decides_by_costs(suffix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = make_loans()
    X = frame[["debt"]]
    classifier = rbfkit.RBFClassifierCV(NETWORK, {"costs": {"bad": {"good": 5}}}).fit(X, frame.y)
    assert (classifier.predict(X) != classifier.classes_[classifier.predict_proba(X).argmax(axis=1)]).any()
    assert_export_agrees(classifier, X, suffix)


def test_estimator_accepts_costs_with_integer_classes():
    frame = make_loans()
    X, y = frame[["debt"]], (frame.y == "bad").astype(int)
    classifier = rbfkit.RBFClassifierCV(NETWORK, {"costs": {1: {0: 5}}, "positive": 1}).fit(X, y)
    assert ((classifier.predict_proba(X)[:, 1] > 1 / 6) == classifier.predict(X)).all()
    classifier.partial_fit(X[:20] - 9, [2] * 20, force=True)
    expected_costs = classifier.predict_proba(X) @ [[0, 1, 1], [5, 0, 5], [5, 1, 0]]
    assert np.array_equal(classifier.predict(X), expected_costs.argmin(axis=1))


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        (
            {"search": {"costs": {"bda": {"good": 5}}}},
            "search.costs.bda: there is no class 'bda'. Did you mean 'bad'",
        ),
        ({"search": {"costs": {"bad": {"good": -1}}}}, "search.costs.bad.good"),
        ({"search": {"metric": "cost"}}, "needs `costs`"),
        ({"search": {"scoring": "mcc"}}, "calls it `metric`"),
        ({"network": {"costs": COSTS}}, "as `search.costs`"),
        ({"data": {"positive": "ugly"}}, "data.positive: there is no class 'ugly'"),
        ({"data": {"weights": "debt"}}, "is not a valid weight"),
        ({"data": {"target": "debt"}, "search": {"costs": COSTS}}, "the task is regression"),
    ],
)
def test_invalid_cost_settings_are_rejected_with_reason(sections, message):
    assert message in run_expecting_error("check", write_study(make_loans(60), **sections))


@pytest.mark.parametrize(("class_count", "is_multilabel"), [(2, False), (3, False), (3, True)])
def test_average_precision_and_mcc_match_scikit_learn(class_count, is_multilabel):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(class_count), 200).round(1)
    weights = rng.uniform(0.1, 2, 200)
    y = (probabilities + rng.random(probabilities.shape)).argmax(axis=1)
    y_pred = probabilities.argmax(axis=1)
    Y, decisions = (codes[:, None] == np.arange(class_count) for codes in (y, y_pred))
    task = (MultiLabel if is_multilabel else Multiclass)(("y",), tuple(range(class_count)))
    scores = task.compute_scores(Y, weights, {"decided": decisions, "probabilities": probabilities})
    scored_columns = slice(1 if class_count == 2 else 0, None)  # a binary task scores only the positive class
    assert scores["average_precision"] == pytest.approx(
        metrics.average_precision_score(
            Y[:, scored_columns], probabilities[:, scored_columns], sample_weight=weights
        )
    )
    pairs = zip(Y.T, decisions.T, strict=True) if is_multilabel else [(y, y_pred)]
    assert scores["mcc"] == pytest.approx(
        np.mean([metrics.matthews_corrcoef(*pair, sample_weight=weights) for pair in pairs])
    )


@pytest.mark.parametrize(
    ("classes", "costs", "positive"),
    [(("a", "b"), None, "a"), (("0", "1"), None, "1"), (("no", "yes"), {"no": {"yes": 3}}, "no")],
)
def test_positive_class_priority_is_cost_then_name_then_rarity(classes, costs, positive):
    Y = np.array([[True, False], [False, True], [False, True]])
    assert apply_costs(Multiclass(("y",), classes), costs, None, Y).positive == positive


def test_weight_column_and_arff_weights_are_equivalent():
    frame = make_blobs(60, 2, 2, gap=1).assign(w=np.tile([0, 1, 2.5], 20))
    frame.to_csv("t.csv", index=False)
    rows = "".join(f"{a},{b},{y}, {{{w}}}\n" for a, b, y, w in frame.to_numpy())
    Path("t.arff").write_text(
        f"@relation r\n@attribute x0 real\n@attribute x1 real\n@attribute y {{a,b}}\n@data\n{rows}"
    )
    csv_result, arff_result = (
        rbfkit.optimize(make_study(network=NETWORK, data=data), jobs=1)
        for data in ({"path": "t.csv", "weights": "w"}, {"path": "t.arff"})
    )
    predictions = csv_result.predictions.join(frame.w, on="row")
    by_fold = predictions.groupby("fold").apply(
        lambda f: np.average(f.predicted == f.true, weights=f.w), include_groups=False
    )
    assert len(predictions) == 40
    assert csv_result.score.mean == arff_result.score.mean == pytest.approx(by_fold.mean())
    csv_result.model.save("m.rbf")
    scores = json.loads(run_command("evaluate", "m.rbf", "t.csv", "--weights", "w", "--json").stdout)
    assert scores["accuracy"] == pytest.approx(csv_result.model.score(frame, frame.y, frame.w))


def test_low_recall_is_reported_by_optimize_and_evaluate():
    study_path = write_study(make_loans().drop(columns="debt"), network=NETWORK)
    optimization = run_command(
        "optimize", study_path, "--out", "run", "--metric", "roc_auc", "--positive", "good"
    )
    assert "misses most rows of 'bad'" in optimization.stderr
    assert "search.costs" in optimization.stderr
    assert "Finding “good”" in Path("run/report.html").read_text("utf-8")
    evaluation = run_command("evaluate", "run/model.rbf", "data.csv")
    assert all(text in evaluation.output for text in ("Confusion matrix", "recall", "misses most rows"))
    assert "subset_accuracy" not in evaluation.stdout
    scores = json.loads(run_command("evaluate", "run/model.rbf", "data.csv", "--json").stdout)
    assert np.sum(scores["confusion"]) == 300
    predicted = run_command("predict", "run/model.rbf", "data.csv", "--id", "key").stdout
    assert pd.read_csv(io.StringIO(predicted), dtype=str).key.tolist() == make_loans().key.tolist()


@pytest.mark.parametrize(
    "frame", [make_blobs(), make_multilabel_table(), make_blobs().assign(y=lambda f: f.x0 + f.x1)]
)
def test_study_uses_default_baselines_and_preserves_frame_index(frame):
    target = "y" if "y" in frame else list("pqr")
    frame = frame.set_axis([f"r{n}" for n in range(60)])
    result = rbfkit.optimize(
        make_study(target, network=NETWORK, validation={"outer": 2}, baselines=None), frame, jobs=1
    )
    assert list(result.summary.baselines)[1:] == ["linear", "boosting"]
    assert (
        result.predictions.filter(like="true").to_numpy().ravel().tolist() == np.ravel(frame[target]).tolist()
    )
    for table in (result.predictions, result.model.contributions(frame), result.model.distance(frame)):
        assert table.index.equals(frame.index)
    assert result.model.explain(frame).index.unique().equals(frame.index)
