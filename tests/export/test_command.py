"""`rbfkit export`, and models that contain training rows."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers.studies import make_blobs, run_command, run_expecting_error
from scipy import sparse

import rbfkit
from rbfkit.network.archive import pack_archive, unpack_archive

VERSION_1_MODEL = Path(__file__).parents[1] / "formats" / "version_1" / "study" / "model.rbf"


def save_classifier(path="small.rbf", **spec):
    frame = make_blobs()
    estimator = rbfkit.RBFClassifier({"hidden_nodes": 3} | spec, random_state=0)
    estimator.fit(frame.drop(columns="y"), frame["y"]).save(path)
    return estimator


def test_export_reports_files_and_verification():
    save_classifier()
    stdout = run_command("export", "small.rbf", "--to", "c").stdout
    assert all(
        phrase in stdout for phrase in ("small.c (", "small.h (", "operations, in float", "Checked against")
    )
    assert "void small_predict(const float *row, float *out);" in Path("small.h").read_text()
    record = json.loads(run_command("export", "small.rbf", "--out", "sub/net.py", "--json").stdout)
    assert record["files"] == {"sub/net.py": Path("sub/net.py").stat().st_size}
    assert record["difference"] < 1e-9 and record["operations"] > 3 * 4 * 3
    run_command("export", "small.rbf", "--out", "2nd-try.c", "--precision", "double")
    assert "model_2nd_try_predict" in Path("2nd-try.h").read_text()


def test_without_compiler_export_writes_and_warns(monkeypatch):
    save_classifier()
    monkeypatch.setenv("PATH", "")
    result = run_command("export", "small.rbf", "--to", "c")
    assert "not checked, since there is no C compiler" in result.stderr
    assert "Checked" not in result.stdout and Path("small.c").exists()


def test_without_onnxruntime_export_writes_and_warns(monkeypatch):
    save_classifier()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = run_command("export", "small.rbf", "--to", "onnx")
    assert "not checked, since onnxruntime is not installed" in result.stderr
    assert Path("small.onnx").exists()


def test_invalid_arguments_are_rejected_without_changing_files():
    save_classifier()
    save_classifier("odd.h")
    Path("small.py").write_text("mine")
    original_files = {path: path.read_bytes() for path in Path().iterdir()}
    for arguments, message in [
        (["small.rbf"], "ends in .onnx, .c or .py"),
        (["small.rbf", "--to", "onx"], "Did you mean 'onnx'"),
        (["small.rbf", "--to", "python"], "small.py already exists"),
        (["small.rbf", "--to", "onnx", "--out", "small.rbf"], "End it in .onnx"),
        (["small.rbf", "--to", "onnx", "--out", "a.c"], "End it in .onnx"),
        (["odd.h", "--out", "odd.c"], "would overwrite an input"),
        (["small.rbf", "--out", 'a"b.c'], "file name without quotes"),
        (["small.rbf", "--to", "onnx", "--precision", "float"], "Only C"),
        (["small.rbf", "--to", "c", "--precision", "half"], "Unknown precision 'half'"),
    ]:
        assert message in run_expecting_error("export", *arguments)
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_files


def test_exporting_training_rows_requires_with_rows():
    estimator = save_classifier(clusterer="random")
    assert estimator.holds_rows_ and rbfkit.load("small.rbf").holds_rows_
    assert "holds training rows" in run_command("inspect", "small.rbf").stdout
    assert "--with-rows" in run_expecting_error("export", "small.rbf", "--to", "python")
    with pytest.raises(rbfkit.RbfkitError, match="with_rows=True"):
        estimator.export("small.py")
    assert not Path("small.py").exists()
    run_command("export", "small.rbf", "--to", "python", "--with-rows")
    assert Path("small.py").exists()
    save_classifier()
    assert "No centre is a training row" in run_command("inspect", "small.rbf").stdout
    assert json.loads(run_command("inspect", "small.rbf", "--json").stdout)["holds_rows"] is False


@pytest.mark.filterwarnings("ignore::rbfkit.errors.RbfkitWarning")
@pytest.mark.parametrize("to_array", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [1e-3, 1e6])
def test_singleton_cluster_sets_holds_rows_at_any_width(to_array, width):
    X = np.random.default_rng(0).normal(size=(6000, 3))
    estimator = rbfkit.RBFClassifier({"hidden_nodes": 3, "clip": False, "width": width}, random_state=0)
    assert not estimator.fit(to_array(X), X[:, 0] > 0).holds_rows_
    X[9] = 1000
    estimator.set_params(spec__clusterer={"name": "kmeans", "per_class": True}, spec__hidden_nodes=3)
    assert estimator.fit(to_array(X), np.where(X[:, 0] == 1000, 2, X[:, 0] > 0)).holds_rows_


def test_format_1_model_infers_holds_rows_from_settings():
    assert rbfkit.load(VERSION_1_MODEL).holds_rows_
    assert "Checked against" in run_command("export", VERSION_1_MODEL, "--to", "python", "--with-rows").stdout
    with VERSION_1_MODEL.open("rb") as file:
        header, arrays = unpack_archive(file)
    for changes, expected in [
        ({"refine": 10}, False),
        ({"clusterer": {"name": "random"}, "spread": "global"}, True),
    ]:
        Path("old.rbf").write_bytes(pack_archive(header | {"network": header["network"] | changes}, arrays))
        assert rbfkit.load("old.rbf").holds_rows_ == expected


def test_predicting_imports_no_exporter():
    save_classifier()
    code = (
        "import sys, rbfkit, rbfkit.cli.app; rbfkit.load('small.rbf').predict([[0, 0, 0, 0]]); "
        "sys.exit(any(name.startswith(('rbfkit.export', 'onnx')) for name in sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
