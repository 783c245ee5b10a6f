"""`compare` and the baseline estimators."""

import numpy as np
import pytest
from helpers.studies import (
    FIXED_NETWORK,
    build_plan,
    make_blobs,
    make_multilabel_table,
    make_study,
    run_command,
    write_study,
)
from scipy import stats
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import rbfkit
from rbfkit.errors import RbfkitError

BASELINES = ["svc", "tree", "knn", "mlp", "forest"]


def run_comparison(frame, compare, **blocks):
    return rbfkit.compare(
        make_study(compare=compare, **{"network": FIXED_NETWORK} | blocks), frame, jobs=1
    ).summary


def test_configuration_scores_match_optimize():
    network = {"width": "tune"}
    configurations = run_comparison(
        make_blobs(gap=1), {"clusterer": ["kmeans", "scc"], "hidden_nodes": [3, 6]}, network=network
    ).cells
    assert [list(configuration.labels.values()) for configuration in configurations] == [
        [clusterer, node_count] for clusterer in ("kmeans", "scc") for node_count in "36"
    ]
    optimize_summary = rbfkit.optimize(
        make_study(network=network | {"clusterer": "scc"} | FIXED_NETWORK), make_blobs(gap=1), jobs=1
    )
    assert configurations[3].scores == [fold.score for fold in optimize_summary.summary.folds]
    assert configurations[3].metrics["log_loss"] == optimize_summary.summary.metrics["log_loss"].mean


@pytest.mark.parametrize(
    ("compare", "expected"),
    [
        ({"clusterer.p": [2, 3]}, {"clusterer.p=3": {"clusterer": {"name": "k_harmonic_means", "p": 3}}}),
        ({"reducers": [[], ["pca", "lda"]]}, {"pca + lda": {"reducers": ["pca", "lda"]}}),
        ({"network": {"plain": {}, "wide": {"width": 4}}}, {"wide": {"width": 4}}),
        ({"width": ["tune", {"low": 1, "high": 2}]}, {"width=1..2": {"width": {"low": 1, "high": 2}}}),
    ],
)
def test_compare_block_expands_to_configurations(compare, expected):
    network = {"clusterer": "k_harmonic_means"}
    _, configuration = build_plan(make_blobs(), "compare", network=network, compare=compare).configurations
    assert {configuration.name: configuration.search_config.network_block} == {
        name: network | block for name, block in expected.items()
    }


def test_compare_overrides_default_search_and_disables_averaging():
    summary = run_comparison(
        make_blobs(), {"hidden_nodes": [6, 9]}, network=None, validation={"outer": 2, "inner": 2}
    )
    assert [configuration.hidden_nodes for configuration in summary.cells] == [6, 9]
    assert summary.study["search"]["average"] == 1


@pytest.mark.parametrize(
    "compare", [{"basis": ["gaussian", "thin_plate"]}, {"distance": ["euclidean", "manhattan"]}]
)
def test_compared_settings_do_not_conflict_with_default_search(compare):
    summary = run_comparison(make_blobs(), compare, network=None, validation={"outer": 2, "inner": 2})
    assert sum(summary.trials.values()) == 12
    assert "failed" not in summary.trials


@pytest.mark.parametrize("compare", [None, {"width": [1]}, {"width": 1}, {"basis.power": [1, 2]}])
def test_invalid_compare_block_is_rejected(compare):
    with pytest.raises(RbfkitError, match="compare"):
        build_plan(make_blobs(), "compare", compare=compare)


def test_real_difference_is_significant_and_statistics_match_scipy():
    summary = run_comparison(
        make_blobs(150, gap=3), {"hidden_nodes": [1, 9, 10]}, validation={"outer": 5, "repeats": 3}
    )
    assert [pair.different for pair in summary.pairs] == [True, True, False]
    assert "significantly better than hidden_nodes=1, but not than" in summary.verdict
    scores = np.array([configuration.scores for configuration in summary.cells])
    repeat_means = scores.reshape(3, 3, 5).mean(axis=2)
    assert summary.anova.f == pytest.approx(stats.f_oneway(*repeat_means).statistic)
    assert [configuration.std for configuration in summary.cells] == pytest.approx(scores.std(axis=1, ddof=1))
    assert [configuration.std_of_repeats for configuration in summary.cells] == pytest.approx(
        repeat_means.std(axis=1, ddof=1)
    )
    t_statistic = stats.ttest_rel(scores[0], scores[1]).statistic / np.sqrt(1 + 15 / 4)
    assert summary.pairs[0].p_corrected == pytest.approx(2 * stats.t.sf(abs(t_statistic), 14))


def test_seed_comparison_has_low_false_positive_rate():
    pairs = [
        run_comparison(
            make_blobs(gap=1.2, seed=seed), {"seed": [0, 1]}, validation={"outer": 5, "repeats": 2}
        ).pairs[0]
        for seed in range(25)
    ]
    assert sum(pair.difference != 0 for pair in pairs) >= 15
    assert sum(pair.different for pair in pairs) <= 2


def test_single_test_set_gives_no_significance_test():
    make_blobs().to_csv("train.csv", index=False)
    make_blobs(seed=1).to_csv("test.csv", index=False)
    data = {"path": "train.csv", "test": "test.csv"}
    summary = run_comparison(None, {"hidden_nodes": [1, 9]}, data=data, validation={"repeats": 3})
    assert summary.pairs[0].p_holm == 1
    assert "allows no test" in summary.verdict


@pytest.mark.parametrize(
    ("frame", "target"), [(make_blobs(gap=1.5), "y"), (make_multilabel_table(), list("pqr"))]
)
def test_baselines_match_sklearn_on_same_folds(frame, target):
    blocks = {"target": target, "validation": {"outer": 2}, "search": {"metric": "accuracy"}}
    summary = rbfkit.optimize(
        make_study(network=FIXED_NETWORK, baselines=BASELINES, **blocks), frame, jobs=1
    ).summary
    X, y = frame.filter(like="x").values, frame[target].to_numpy()
    folds = build_plan(frame, **blocks).folds
    svc = SVC() if target == "y" else OneVsRestClassifier(SVC())
    for name, estimator in {"svc": svc, "knn": KNeighborsClassifier()}.items():
        pipeline = make_pipeline(StandardScaler(), estimator)
        expected = np.mean(
            [pipeline.fit(X[fold.train], y[fold.train]).score(X[fold.test], y[fold.test]) for fold in folds]
        )
        assert summary.baselines[name].mean == pytest.approx(expected)
    assert all(summary.baselines[name].mean > summary.baselines["majority"].mean for name in BASELINES)


@pytest.mark.parametrize("target", [["p", "once"], ["p"], ["once"]])
def test_baselines_accept_single_label_and_label_absent_from_training(target):
    frame = make_multilabel_table(30).assign(once=[1] + [0] * 29)
    blocks = make_study(target, network=FIXED_NETWORK, baselines=BASELINES[:4], validation={"outer": 2})
    baselines = rbfkit.optimize(blocks, frame, jobs=1).summary.baselines
    assert list(baselines) == ["majority", *BASELINES[:4]]
    assert all(score.mean < 0.6 for score in baselines.values())


def test_baselines_preserve_order_of_many_labels():
    X = np.repeat([[0.0], [1.0]], 10, axis=0)
    Y = np.random.default_rng(0).integers(2, size=140) == X
    blocks = {"network": FIXED_NETWORK, "baselines": ["svc"], "validation": {"outer": 2}}
    assert rbfkit.optimize(blocks, X, Y, jobs=1).summary.baselines["svc"].mean == 0


def test_holdout_intervals_match_optimize(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_blobs(seed=1).to_csv("test.csv", index=False)
    blocks = {
        "data": {"target": "x0", "test": "test.csv"},
        "network": {"hidden_nodes": 4},
        "baselines": ["linear"],
    }
    optimize_summary = rbfkit.optimize(write_study(**blocks), jobs=1).summary
    path = write_study(**blocks, compare={"hidden_nodes": [4, 8]})
    compare_summary = rbfkit.compare(path, jobs=1).summary
    assert (compare_summary.cells[0].score, compare_summary.baselines) == (
        optimize_summary.score,
        optimize_summary.baselines,
    )
    for configuration in [*compare_summary.cells, *compare_summary.baseline_cells]:
        assert 0.5 < configuration.score.low < configuration.score.mean < configuration.score.high < 2
    assert list(optimize_summary.folds[0].metrics) == list(optimize_summary.metrics)
    assert "ANOVA" not in run_command("compare", path).stdout


def test_holdout_interval_pools_all_repeats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_blobs(600, seed=1).to_csv("test.csv", index=False)
    blocks = {
        "data": {"target": "x0", "test": "test.csv"},
        "network": {"hidden_nodes": 2, "clusterer": "random", "linear": False},
        "validation": {"repeats": 6},
    }
    score = rbfkit.optimize(write_study(**blocks), jobs=1).score
    assert score.high - score.mean == pytest.approx(score.mean - score.low, rel=0.3)
