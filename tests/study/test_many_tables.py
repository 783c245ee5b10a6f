"""`compare` over several tables: rank statistics, output files and reuse of checkpoints."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.studies import make_blobs, run_command, run_expecting_error
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

import rbfkit
from rbfkit.report.latex import escape_latex
from rbfkit.study import fold_evaluation
from rbfkit.study.ranking import find_nonsignificant_groups, rank_methods
from rbfkit.yaml_io import format_yaml

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")
STUDY = {
    "network": {"hidden_nodes": 5},
    "validation": {"outer": 2},
    "compare": {"basis": ["gaussian", "laplacian"]},
}
# Table 6 of Demšar, "Statistical Comparisons of Classifiers over Multiple Data Sets", JMLR 7, 2006: AUC in
# thousandths, one line per method. The paper ranks the two rounded 975s of table 13 as distinct, hence 975.2.
AUC = """763 599 954 628 882 936 661 583 775 1000 940 619 972 957
768 591 971 661 888 931 668 583 838 1000 962 666 981 978
771 590 968 654 886 916 609 563 866 1000 965 614 975.2 946
798 569 967 657 898 931 685 625 875 1000 962 669 975 970"""


def test_rank_statistics_match_demsar_example():
    names = ["C4.5", "+m", "+cf", "+m+cf"]
    ranking = rank_methods(names, -np.loadtxt(AUC.splitlines()).T / 1000)
    ranks = {rank.name: rank.mean_rank for rank in ranking.ranks}
    assert [ranks[name] for name in names] == pytest.approx([3.143, 2.000, 2.893, 1.964], abs=5e-4)
    tie_correction = 1 - (3 * (2**3 - 2) + 4**3 - 4) / (14 * (4**3 - 4))  # the paper omits it
    assert ranking.friedman.statistic * tie_correction == pytest.approx(9.28, abs=0.02)
    assert ranking.critical_difference == pytest.approx(1.25, abs=0.005)
    (pair,) = (pair for pair in ranking.pairs if (pair.first, pair.second) == ("+m", "C4.5"))
    assert (pair.statistic, pair.wins, pair.ties, pair.losses) == (12, 10, 2, 2)  # Demšar, Table 2
    assert pair.p_wilcoxon < 0.05


@pytest.mark.parametrize(("table_count", "expected"), [(6, "too few tables"), (7, "better than every other")])
def test_verdict_requires_minimum_table_count(table_count, expected):
    losses = np.array([0, 1, 2]) + np.random.default_rng(0).uniform(0, 0.5, (table_count, 3))
    ranking = rank_methods(list("abc"), losses)
    assert expected in ranking.verdict
    assert find_nonsignificant_groups(ranking) == ([(0, 2)] if table_count == 6 else [])
    assert "no difference" in rank_methods(list("abc"), np.zeros((9, 3))).verdict


@pytest.fixture
def fitted_bases(tmp_path, monkeypatch):
    """Write three tables to the working directory; return a list that records the basis of each fit."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["a", "b_&", "c"]):
        make_blobs(gap=1, seed=seed).to_csv(f"{name}.csv", index=False)
    bases = []
    tune_model = fold_evaluation.tune_model

    def record_basis(search_config, *args, **kwargs):
        bases.append(search_config.network_block["basis"])
        return tune_model(search_config, *args, **kwargs)

    monkeypatch.setattr(fold_evaluation, "tune_model", record_basis)
    return bases


def write_tables_study(tables, **blocks):
    Path("study.yaml").write_text(format_yaml(STUDY | {"data": tables} | blocks), "utf-8")
    return "study.yaml"


@pytest.mark.parametrize("out_flags", [["--out", "out"], []])
def test_added_table_or_method_runs_only_new_fits(fitted_bases, monkeypatch, out_flags):
    monkeypatch.setattr("rbfkit.report.pages.render_compare_report", lambda *_: {})  # plots are slow
    extra_blocks = {"compare": {"basis": ["thin_plate", "gaussian", "laplacian"]}, "baselines": ["knn"]}
    steps = [(["a.csv"], {}, 4), (["c.csv", "a.csv"], {}, 4), (["c.csv", "a.csv"], extra_blocks, 4)]
    for tables, blocks, fit_count in steps:
        fitted_bases.clear()
        summary = json.loads(
            run_command(
                "compare", write_tables_study(tables, **blocks), "--target", "y", "--json", *out_flags
            ).stdout
        )
        assert len(fitted_bases) == fit_count
    assert set(fitted_bases) == {"thin_plate"}
    fresh = rbfkit.compare("study.yaml", target="y", jobs=1)
    pd.testing.assert_frame_equal(rbfkit.load_result(summary["folder"]).table, fresh.table)
    if out_flags:  # dropping a method would discard its results
        assert "another study" in run_expecting_error(
            "compare", write_tables_study(["a.csv", "c.csv"]), "--target", "y", *out_flags
        )


def test_output_files_contain_ranks_tables_and_figures(fitted_bases):
    study_path = write_tables_study(
        {"target": "y"}, baselines=["linear", "tuned_svc"], search={"metric": "roc_auc"}
    )
    stdout = run_command("compare", study_path, "--data", "a.csv", "--data", "b_&.csv", "--out", "out").stdout
    table, ranks = pd.read_csv("out/comparison.csv"), pd.read_csv("out/ranks.csv", index_col="name")
    means = table.pivot(index="data", columns="name", values="mean").drop(columns="majority")
    assert ranks.mean_rank.to_dict() == means.rank(axis=1, ascending=False).mean().to_dict()
    assert "too few" in stdout
    assert "b\\_\\& & " in Path("out/comparison.tex").read_text("utf-8")
    for figure in ("critical_difference.pdf", "tables/a/score_by_basis.pdf"):
        width = re.search(rb"MediaBox \[ 0 0 ([\d.]+)", Path("out", figure).read_bytes())[1]
        assert float(width) / 72 == pytest.approx(3.4)
    assert "tuned_svc" in set(pd.read_csv("out/tables/a/pairs.csv").second)
    assert "Wilcoxon" in Path("out/report.html").read_text("utf-8")


def test_compare_accepts_estimators_and_named_frames(fitted_bases):
    frames = {"first": make_blobs(), "second": (make_blobs(seed=1).drop(columns="y"), make_blobs().y)}
    study = {"network": {"basis": "gaussian"}, "baselines": [GaussianNB(), {"hinge": LinearSVC()}]}
    comparison = rbfkit.compare(study, frames, target="y", jobs=1)
    assert set(comparison.ranks.name) == {"rbfkit", "GaussianNB", "hinge"}
    assert set(comparison.table.data) == {"first", "second"}


def test_data_directory_resolves_tables_named_in_study(fitted_bases):
    study_path = write_tables_study(
        [{"name": "c", "openml": 1}, {"name": "again", "path": "gone/a.csv", "drop": "x0"}]
    )
    table_summaries = json.loads(
        run_command("check", study_path, "--data", ".", "--target", "y", "--json").stdout
    )
    assert [(table["name"], len(table["columns"])) for table in table_summaries] == [("c", 4), ("again", 3)]


@pytest.mark.parametrize(
    ("command", "tables", "expected"),
    [
        ("optimize", ["a.csv", "c.csv"], "only `compare`"),
        ("compare", [{"path": "a.csv", "target": "y"}] * 2, "count twice"),
        ("compare", [{"path": "a.csv", "target": "y"}, {"path": "c.csv", "target": "x0"}], "ranked together"),
        ("compare", [{"path": "a.csv", "target": "y"}, {"path": "c.csv", "targt": "y"}], "data.1.targt"),
        ("compare", [{"path": "a.csv", "target": "y"}, {"path": "c.csv", "target": "z"}], "Table c.csv"),
        ("compare", [], "empty"),
    ],
)
def test_invalid_table_list_is_rejected(fitted_bases, command, tables, expected):
    assert expected in run_expecting_error(command, write_tables_study(tables))


def test_std_is_over_folds_and_std_of_repeats_is_over_repeat_means():
    one_repeat, two_repeats = (
        rbfkit.compare(
            STUDY | {"validation": {"repeats": repeats}}, make_blobs(gap=1), target="y", jobs=1
        ).summary.cells[0]
        for repeats in (1, 2)
    )
    assert (one_repeat.std, two_repeats.std) == pytest.approx(
        [np.std(configuration.scores, ddof=1) for configuration in (one_repeat, two_repeats)]
    )
    assert two_repeats.std_of_repeats == pytest.approx(
        np.reshape(two_repeats.scores, (2, 5)).mean(axis=1).std(ddof=1)
    )


def test_latex_special_characters_are_escaped():
    assert (
        escape_latex("[a] \\input{x} 5% ~") == "{[a] \\textbackslash{}input\\{x\\} 5\\% \\textasciitilde{}}"
    )


def test_verdict_reports_pairwise_loss_of_best_ranked_method():
    losses = np.tile(np.arange(8.0), (40, 1)) + np.random.default_rng(0).uniform(0, 0.1, (40, 8))
    losses[:34, 1], losses[34:, 1] = losses[:34, 0] - 9, 7.5
    verdict = rank_methods(list("abcdefgh"), losses).verdict
    assert "a has the best mean rank" in verdict
    assert "worse than b" in verdict


def test_failed_extension_leaves_output_directory_reusable(fitted_bases):
    def compare_baselines(*baselines):
        return rbfkit.compare(STUDY | {"baselines": baselines}, make_blobs(), target="y", out="out", jobs=1)

    first = compare_baselines()
    with pytest.raises(rbfkit.RbfkitError, match="LinearSVC"):
        compare_baselines(LinearSVC(C=-1))
    assert compare_baselines().table.equals(first.table)
