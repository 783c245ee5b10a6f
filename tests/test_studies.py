"""The files in studies/ are valid, and their results can be printed beside the papers' figures."""

import importlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_multilabel_classification

import rbfkit
from rbfkit.api.inputs import StudyRequest, prepare_study

STUDIES = Path(__file__).parents[1] / "studies"
pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")


@pytest.fixture
def tables(monkeypatch):
    monkeypatch.syspath_prepend(STUDIES)
    monkeypatch.setattr("rbfkit.report.pages.render_compare_report", lambda *_: {})  # plots are slow
    return importlib.import_module("tables")


@pytest.fixture
def run_and_format(tables, tmp_path):
    """Runs a study on one file, and gives each printed table as a list of rows."""

    def run_and_format(name, file, *titles, **changes):
        spec = rbfkit.StudySpec.from_yaml((STUDIES / f"{name}.yaml").read_text("utf-8"))
        data = {"path": tmp_path / file, "target": "class" if ".csv" in file else None}
        rbfkit.compare(spec.replace(data=data, **changes), out=tmp_path / "out", jobs=1)
        parts = [
            part
            for title in titles
            for part in tables.format_comparison(title, [tmp_path / "out"]).split("\n\n")
        ]
        parse_rows = [[line[2:-2].split(" | ") for line in part.splitlines()] for part in parts]
        return [[dict(zip(head, row, strict=True)) for row in rows] for head, _, *rows in parse_rows]

    return run_and_format


def write_classes(path):
    X, y = make_classification(45, 5, n_informative=3, n_classes=3, class_sep=2, random_state=0)
    pd.DataFrame(X).add_prefix("x").assign(**{"class": y}).to_csv(path, index=False)


def parse_rows(directory):
    return {cell["name"]: cell for cell in json.loads((directory / "result.json").read_text())["cells"]}


@pytest.mark.parametrize("path", sorted(STUDIES.glob("*.yaml")), ids=lambda path: path.stem)
def test_a_study_is_valid_and_names_its_command(path):
    if path.stem == "plugins":
        pytest.importorskip("rbfkit_prototypes")
        pytest.importorskip("rbfkit_multilabel")
    spec = rbfkit.StudySpec.from_yaml(path.read_text("utf-8"))
    data = {"builtin": "breast_cancer" if spec.search.costs else "wine"}
    plan = prepare_study(None, StudyRequest(spec.replace(data=data, validation__repeats=1))).plan
    assert f"rbfkit {plan.command} studies/{path.name}" in path.read_text("utf-8")


def test_every_printed_table_has_a_layout(tables):
    for printed in tables.PRINTED.values():
        assert callable(getattr(tables, f"build_{printed['show']}_tables"))
        assert {len(figures) for figures in printed["rows"].values()} == {len(printed["columns"])}


def test_scheme_table_has_best_test_score_and_paper_score(run_and_format, tmp_path):
    write_classes(tmp_path / "wine.csv.gz")
    (row,), (baselines,), (reducers,) = run_and_format(
        "scc-classes", "wine.csv.gz", "scc-table-2", "scc-table-5", validation__outer=2
    )
    summary = parse_rows(tmp_path / "out")
    nested = summary.pop("nested")["score"]["mean"]
    best = max(cell["score"]["mean"] for cell in summary.values())
    assert (row["paper"], row["accuracy, nested"]) == ("0.9924", f"{nested:.4f}")
    assert row["best on test"].startswith(f"{1 - 2 * (1 - best) / 3:.4f}")
    assert baselines["mlp"].endswith("(0.5694)")
    assert reducers["Pearson"] == f"{summary['Pearson']['metrics']['macro_accuracy']:.4f} (0.7461)"


def test_the_best_hamming_loss_is_the_lowest(run_and_format, tmp_path):
    X, Y = make_multilabel_classification(50, 6, n_classes=3, random_state=0)
    head = ["@relation 'flags: -C 3'", *(f"@attribute y{n} {{0,1}}" for n in range(3))]
    head += [*(f"@attribute x{n} numeric" for n in range(6)), "@data"]
    np.savetxt(tmp_path / "flags.arff", np.hstack([Y, X]), "%d", ",", header="\n".join(head), comments="")
    ((row,),) = run_and_format("scc-pearson-lda", "flags.arff", "scc-figure-7")
    losses = [float(row[name]) for name in ("Pearson", "LDA", "Pearson+LDA")]
    assert float(row[row["best"].split(", ")[0]]) == min(losses) < max(losses)
    assert row["the paper's best"] == "Pearson+LDA"


def test_capped_feature_count_is_marked(run_and_format, tmp_path):
    write_classes(tmp_path / "ecoli.csv")
    ((row,),) = run_and_format("scc-lda-features", "ecoli.csv", "scc-figure-10")
    assert "[" not in row["2"]
    assert row["9"] == f"{row['2']} [2]"


def test_clusterer_table_has_paper_rows(run_and_format, tmp_path):
    write_classes(tmp_path / "iris.csv")
    scores, (tests,) = run_and_format("khm-centres", "iris.csv", "khm-tables", validation__repeats=2)
    assert scores[0]["2"] == "94.70 (0.90)"
    khm, km, fcm = (np.mean([float(row[str(k)].split()[0]) for k in range(2, 9)]) for row in scores[1::2])
    assert float(tests["KHM's mean lead, points"]) == pytest.approx(khm - (km + fcm) / 2, abs=0.02)


def test_deviation_over_starts_is_computed_within_folds(run_and_format, tmp_path):
    write_classes(tmp_path / "iris.csv")
    ((row,),) = run_and_format("khm-starts", "iris.csv", "khm-starts", validation={"outer": 2})
    summary = parse_rows(tmp_path / "out")
    scores = [summary[f"clusterer=KM, hidden_nodes=5, seed={seed}"]["scores"] for seed in range(20)]
    assert 0 < float(row["KM, 5"]) == round(100 * np.var(scores, axis=0, ddof=1).mean() ** 0.5, 2)


def test_generated_labels_have_mediamills_density(tables):
    shapes = importlib.import_module("large_shapes")
    X, Y = shapes.generate_data(2000, 120, 101, multilabel=True)
    assert Y.sum(axis=1).mean() == pytest.approx(4.376, abs=0.05)
    assert (
        len(prepare_study("compare", StudyRequest(shapes.make_study(True), X=X, y=Y)).plan.configurations)
        == 14
    )
