"""The HTML report and plots of `compare`."""

from xml.etree import ElementTree

import pytest
from helpers.reports import UNSAFE_NAMES, make_signal_table, run_report_study

import rbfkit
from rbfkit.report.comparison_plots import plot_comparison

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.errors.RbfkitWarning")


def plot_axes_by_name(result):
    return {plot.file_stem: plot.figure.axes[0] for plot in plot_comparison(result.summary)}


def test_comparison_writes_verdict_table_and_png_files(unsafe_names_comparison):
    result, page = unsafe_names_comparison
    assert " ".join(result.verdict.split()) in page.text.partition(" Plots ")[0]
    for configuration in result.summary.cells:
        expected = [
            configuration.labels["hidden_nodes"],
            f"{configuration.score.mean:.4f}",
            f"{configuration.std:.4f}",
        ]
        assert expected in [line[:3] for line in page.lines(configuration.labels["basis"])]
    files = {path.name: path.read_bytes()[:4] for path in page.path.parent.glob("*.png")}
    assert files == {"score_by_hidden_nodes.png": b"\x89PNG", "score_by_basis.png": b"\x89PNG"}
    assert "Holm's adjustment over 45 pairs" in page.methods


def test_names_are_escaped_in_plots(unsafe_names_comparison):
    for image in unsafe_names_comparison[1].images:
        texts = list(ElementTree.fromstring(image).itertext())
        for name in (UNSAFE_NAMES[0], UNSAFE_NAMES[2], "漢字 [31m"):
            assert any(text.startswith(name[:12]) for text in texts)  # long names are truncated


def test_size_plot_has_one_line_per_clusterer(tmp_path):
    compare = {"clusterer": ["kmeans", "scc"], "hidden_nodes": [2, 5, 1000]}
    result, _ = run_report_study(tmp_path, make_signal_table(), rbfkit.compare, compare=compare)
    configurations, lines = result.summary.cells, plot_axes_by_name(result)["score_by_hidden_nodes"].lines
    assert [line.get_xydata().tolist() for line in lines] == [
        [[configuration.hidden_nodes, configuration.score.mean] for configuration in clusterer_results]
        for clusterer_results in (configurations[:3], configurations[3:])
    ]


def test_reducer_comparison_plots_intervals_and_score_by_feature_count(tmp_path):
    reducers = [[{"name": name, "n_features": n}] for name in ("pearson", "pca") for n in (1, 2, 3)]
    result, _ = run_report_study(
        tmp_path, make_signal_table(), rbfkit.compare, compare={"reducers": reducers}
    )
    axes = plot_axes_by_name(result)
    assert [list(line.get_xdata()) for line in axes["score_by_features"].lines] == [[1, 2, 3]] * 2
    interval_axes, scores = (
        axes["score_by_reducers"],
        [configuration.score for configuration in result.summary.cells],
    )
    assert list(interval_axes.lines[0].get_xdata()) == [score.mean for score in scores]
    assert [tuple(segment[:, 0]) for segment in interval_axes.collections[0].get_segments()] == [
        (score.low, score.high) for score in scores
    ]


def test_numeric_key_gets_line_plot_and_test_set_omits_significance_tests(tmp_path):
    make_signal_table(seed=1).to_csv(tmp_path / "test.csv", index=False)
    data, compare = {"test": tmp_path / "test.csv"}, {"width": [10, 0.1, 1]}
    result, page = run_report_study(
        tmp_path, make_signal_table(), rbfkit.compare, data, compare=compare, validation={}
    )
    assert list(plot_axes_by_name(result)["score_by_width"].lines[0].get_xdata()) == [0.1, 1, 10]
    assert "Tukey" not in page.text
    assert "All had hidden_nodes=6" in page.methods
