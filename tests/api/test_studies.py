"""`optimize`, `compare` and `load_result`: inputs, warnings, errors and Optuna storage."""

import numpy as np
import optuna
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, make_multilabel_classification

import rbfkit
from rbfkit import Choose, Range, RbfkitError, RbfkitWarning, StudySpec

X, y = load_iris(return_X_y=True)
FRAME = pd.DataFrame(X, columns=list("abcd"), index=np.arange(150)[::-1])
SPACE = {"hidden_nodes": Range(4, 20, log=True), "width": Range(0.5, 3), "seed": Choose(0, 1)}
STUDY = StudySpec(network=SPACE, search={"trials": 4}, validation={"outer": 2, "inner": 2})
COMPARISON = STUDY.replace(compare={"clusterer": ["kmeans", "random"]})


def test_all_input_forms_give_identical_predictions(tmp_path):
    table = FRAME.assign(kind=y)
    table.to_csv("iris.csv", index=False)
    study = STUDY.replace(data={"path": "iris.csv", "target": "kind"})
    (tmp_path / "study.yaml").write_text(study.to_yaml())
    first, *others = (
        rbfkit.optimize(study, jobs=1),
        rbfkit.optimize(study.to_dict(), jobs=1),
        rbfkit.optimize(tmp_path / "study.yaml", jobs=1),
        rbfkit.optimize(STUDY, table, target="kind", jobs=1),
        rbfkit.optimize(STUDY, FRAME, pd.Series(y), jobs=1),
        rbfkit.optimize(STUDY, X, y.tolist(), jobs=1),
    )
    assert first.score.low < first.score.mean == pytest.approx(first.folds["score"].mean())
    for other in others:
        np.testing.assert_array_equal(other.predictions["p_1"], first.predictions["p_1"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["iris.csv", "study.yaml"]


def test_table_without_spec_uses_default_search():
    assert rbfkit.optimize(X, y, trials=1, jobs=1).score.mean > 0.8
    assert rbfkit.optimize(FRAME.assign(kind=y), target="kind", trials=1, jobs=1).score.mean > 0.8


@pytest.mark.parametrize("table", [X, FRAME, pd.DataFrame(X), sparse.csr_matrix(X)])
@pytest.mark.parametrize("labels", [y * 5, y == 1, y * 1.0, np.array(["1", "=1+1", "x"])[y]])
def test_labels_keep_their_type(table, labels):
    result = rbfkit.optimize(STUDY.replace(network={}), table, labels, jobs=1)
    assert np.mean(result.model.predict(table) == labels) > 0.9
    assert result.model.classes_.dtype.kind == labels.dtype.kind
    assert np.mean(result.predictions["predicted"] == labels) == pytest.approx(result.score.mean)


@pytest.mark.parametrize("convert_features", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("convert_labels", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_multilabel_study_accepts_any_container(convert_features, convert_labels):
    rows, Y = make_multilabel_classification(100, 10, n_classes=3, n_labels=1, random_state=0)
    result = rbfkit.optimize(STUDY, convert_features(rows), convert_labels(Y), jobs=1, trials=1)
    assert result.metric == "hamming_loss"
    assert np.mean(result.model.predict(convert_features(rows)) == Y) > 0.75


def test_identifier_is_dropped_with_warning_attributed_to_caller():
    table = FRAME.assign(id=np.arange(150), note=X[:, 0])
    with pytest.warns(RbfkitWarning) as caught:
        result = rbfkit.optimize(STUDY.replace(data__drop="note"), table, y, task="classification", jobs=1)
    assert [(str(w.message), w.filename) for w in caught] == [
        ("Left out 'id': it is a row identifier.", __file__)
    ]
    assert set(result.left_out) == {"id", "note"}
    assert result.model.score(table, y) > 0.9


def test_rare_classes_and_baseline_level_score_emit_warnings():
    with pytest.warns(RbfkitWarning) as caught:
        rbfkit.optimize(STUDY, np.ones((30, 2)), np.arange(30) < 3, jobs=1)
    text = " ".join(str(warning.message) for warning in caught)
    assert "Rare classes" in text
    assert "majority" in text


def test_undeclared_key_column_is_rejected_and_groups_are_not_split():
    subject = np.arange(150) // 5
    table = FRAME.assign(subject=subject)
    with pytest.raises(RbfkitError, match="looks like a key"):
        rbfkit.optimize(STUDY, table, y)
    for rows, groups in ((table, "subject"), (table, table["subject"]), (FRAME, subject), (X, subject)):
        result = rbfkit.optimize(STUDY, rows, y, groups=groups, jobs=1, trials=1)
        assert result.predictions.groupby(subject)["fold"].nunique().max() == 1
        assert result.model.n_features_in_ == 4


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((STUDY,), {}, "no table is specified"),
        ((STUDY.replace(data__builtin="iris"),), {"groups": y}, "need X"),
        ((STUDY, X, y), {"groups": "subject"}, "must be a DataFrame"),
        ((STUDY, FRAME, y[1:]), {}, "150 rows, and y has 149"),
        ((STUDY, FRAME.assign(kind=y), y), {"target": "kind"}, "given twice"),
        ((FRAME, "a"), {}, "target='a'"),
        ((rbfkit.NetworkSpec(), X, y), {}, r"StudySpec\(network="),
        ((STUDY, X, y), {"trials": 0}, "search.trials"),
        ((STUDY, X, y), {"storage": "absent/trials.db"}, "Cannot open the storage"),
    ],
)
def test_invalid_optimize_arguments_are_rejected(arguments, options, message):
    with pytest.raises(RbfkitError, match=message):
        rbfkit.optimize(*arguments, **options)


@pytest.mark.parametrize(
    "labels", [y, np.array(["007", "=1+1", "NA"])[y], y == 1, np.column_stack([y == 0, y > 0, y == 2])]
)
@pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")
def test_load_result_restores_optimize_result(labels):
    result = rbfkit.optimize(STUDY, X, labels, out="run", jobs=1)
    loaded = rbfkit.load_result("run")
    assert loaded.summary == result.summary
    for table in ("folds", "trials", "predictions"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(result, table), check_exact=True)
    np.testing.assert_array_equal(loaded.model.predict(X), result.model.predict(X))
    assert list(loaded.studies) == ["repeat 0 fold 0", "repeat 0 fold 1", "final"]


def test_load_result_restores_compare_result():
    comparison = rbfkit.compare(COMPARISON, FRAME, y, out="run", jobs=1)
    loaded = rbfkit.load_result("run")
    assert comparison.table["name"].tolist() == ["kmeans", "random", "majority"]
    assert loaded.verdict == comparison.verdict
    for table in ("table", "pairs", "trials"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(comparison, table), check_exact=True)
    with pytest.raises(RbfkitError, match="no finished study"):
        rbfkit.load_result(".")


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_optuna_importance_and_plots_accept_studies():
    from matplotlib import pyplot
    from optuna.visualization import matplotlib as plots

    space = SPACE | {"clusterer": Choose("kmeans", rbfkit.KHarmonicMeans.tuned(p=Range(2, 3)))}
    result = rbfkit.optimize(STUDY.replace(network=space), X, y, trials=12, jobs=1)
    study, final = result.studies["final"], result.trials.query("fold == 'final'")
    assert study.best_value == final.query("state == 'complete'")["value"].max()
    assert [trial.params["width"] for trial in study.trials] == final["params_width"].tolist()
    assert "width" in optuna.importance.get_param_importances(study)
    assert plots.plot_optimization_history(study).has_data()
    assert plots.plot_slice(study, ["width"]).has_data()
    pyplot.close("all")


def test_optuna_loads_storage_and_rerun_adds_no_trials():
    for storage in ("sqlite:///trials.db", "trials.db"):
        result = rbfkit.optimize(STUDY, X, y, storage=storage, jobs=1)
    names = optuna.get_all_study_names("sqlite:///trials.db")
    (final,) = (name for name in names if name.endswith("final"))
    stored = optuna.load_study(study_name=final, storage="sqlite:///trials.db")
    assert len(names) == 3
    assert [trial.params for trial in stored.trials] == [t.params for t in result.studies["final"].trials]
