"""Error messages for invalid YAML files, and the YAML variants that are accepted."""

from pathlib import Path

import pytest
from helpers.studies import make_blobs, make_multilabel_table, run_command, run_expecting_error

from rbfkit.yaml_io import read_yaml

DATA_BLOCK = "data:\n  path: data.csv\n  target: y\n"


@pytest.fixture(autouse=True)
def data_file(use_empty_working_directory):
    make_blobs().assign(site=["n", "s", "e", "w"] * 15).to_csv("data.csv", index=False)


@pytest.mark.parametrize(
    ("yaml_text", "line_number", "expected_message"),
    [
        ("netwrok: {}", 4, "Did you mean 'network'"),
        ("  gruops: site", 4, "Did you mean 'groups'"),
        ("  drop:\n    - site\n    - stie", 6, "no column 'stie'"),
        ("validation: {order_by: stie}", 4, "Did you mean 'site'"),
        ("network:\n  scale: none\n  hiden_nodes: 3", 6, "Did you mean 'hidden_nodes'"),
        ("network:\n  clusterer: k-means", 5, "Did you mean 'kmeans'"),
        ("network:\n  reducers:\n    - pca\n    - name: lad", 7, "'lda'"),
        ("network:\n  clusterer:\n    name: scc\n    roh: 1", 7, "Did you mean 'rho'"),
        ("network:\n  basis:\n    choose:\n      - gaussian\n      - Laplace", 8, "'laplacian'"),
        ("network:\n  scale: Standard", 5, "Did you mean 'standard'"),
        ("search:\n  metric: acuracy", 5, "Did you mean 'accuracy'"),
        ("baselines: [svm]", 4, "Did you mean 'svc'"),
        ("network:\n  width:\n    low: 5\n    high: 2", 6, "is above `high`"),
        ("network:\n  width: {min: 1, max: 2}", 5, "low, high"),
        ("network:\n  hidden_nodes: [4, 8]", 5, "choose"),
        ("network:\n  hidden_nodes: 4-8", 5, "integer"),
        ("network:\n  refine: true", 5, "expected a number, not true"),
        ("network:\n  width: 0,5", 5, "number"),
        ("network:\n  width: .nan", 5, "finite"),
        ("network:\n  clusterer: {name: fuzzy_cmeans, m: 1}", 5, "clusterer"),
        ("network:\n  activation: hardlims", 5, "single-label"),
        ("seed: 1\nseed: 2", 5, "given twice"),
        ("  groups: site\nvalidation:\n  outer: 5", 6, "groups, and the data has 4"),
        ("compare:\n  clusterer:\n    - kmeans\n    - sccc", 7, "Did you mean 'scc'"),
        ("compare:\n  widht: [1, 2]", 5, "Did you mean 'width'"),
        ("network:\n\twidth: 2", 5, "Indent with spaces"),
        ("network: {width:2}", 4, "space after its colon"),
        ("network:\n  reducers: [pca, lda\nseed: 1\n", 5, "close brackets"),
        ('plugins: ["C:\\Users\\mine.py"]', 4, "single quotes"),
        ("---\nseed: 1", 5, "second document"),
    ],
)
def test_study_error_reports_line_number(yaml_text, line_number, expected_message):
    Path("study.yaml").write_text(DATA_BLOCK + yaml_text)
    message = run_expecting_error("compare" if "compare" in yaml_text else "optimize", "study.yaml")
    assert message.startswith(f"Error: study.yaml, line {line_number}: ")
    assert expected_message in message
    assert not Path("runs").exists()


def test_compet_is_rejected_for_multilabel_data():
    make_multilabel_table().to_csv("data.csv", index=False)
    Path("study.yaml").write_text(DATA_BLOCK.replace(": y", ": [p, q]") + "network:\n  activation: compet")
    message = run_expecting_error("optimize", "study.yaml")
    assert "line 5: network.activation: compet is for single-label" in message


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("scale: none\nwidth: {low: 1, high: 2}", "line 2: width: `fit` does not search"),
        ("clusterer:\n  name: scc\n  rho: tune", "line 3: clusterer.rho: `fit` does not search"),
        ("basis: {choose: [gaussian]}", "line 1: basis: `fit` does not search"),
        (DATA_BLOCK, "line 1: data: this is a study's block"),
        ("scale: none\nactivation: sigmoid", "line 2: activation: sigmoid is for multi-label"),
    ],
)
def test_network_file_error_reports_line_and_key(text, expected_message):
    Path("network.yaml").write_text(text)
    assert expected_message in run_expecting_error("fit", "network.yaml", "data.csv", "--target", "y")


@pytest.mark.parametrize("name", ["no", "5", "007", "1e3", "2024-01-31", "true", "Größe", "痹斥"])
def test_column_name_is_not_coerced(name):
    make_blobs().rename(columns={"y": name}).to_csv("data.csv", index=False)
    Path("study.yaml").write_text(DATA_BLOCK.replace(": y", f": {name}") + "network: {ridge: 1e-3}", "utf-8")
    assert "ridge: 0.001" in run_command("check", "study.yaml").stdout


@pytest.mark.parametrize(
    "content",
    [
        *(
            "data:\r\n  target: Größe\r\nseed: 1\r\n".encode(encoding)
            for encoding in ("utf-8-sig", "utf-16", "cp1252")
        ),
        "---\ndata:\t\n\u00a0\u00a0target:\tGröße\t# the class\n\t\nseed: 1\n---\n".encode(),
        '{\n\t"data": {"target": "Größe"},\n\t"seed": 1\n}'.encode(),
        "data: {<<: {target: Größe}}\nseed: 01".encode(),
    ],
)
def test_encodings_and_syntax_variants_parse_identically(content):
    Path("study.yaml").write_bytes(content)
    assert read_yaml(Path("study.yaml")).data == {"data": {"target": "Größe"}, "seed": 1}


def test_paths_are_relative_to_study_file():
    Path("deep").mkdir()
    Path("deep/study.yml").write_text(DATA_BLOCK.replace("data.csv", r"..\data.csv") + "network:\n# width: 2")
    assert "60 rows" in run_command("check", "deep/study.yml").stdout


@pytest.mark.parametrize("name", ["st.YAML", "st.Yml"])
def test_study_suffix_is_case_insensitive(name):
    Path(name).write_text(DATA_BLOCK + "validation: {outer: 4}")
    assert "4 outer folds" in run_command("check", name).stdout
