"""The examples in docs/export.md produce a working C program and ONNX session."""

import sys

import numpy as np
import pandas as pd
import pytest
from helpers import studies
from helpers.exports import STRICT_COMPILER, needs_onnxruntime
from test_docs import ROOT, read_blocks, run_process, save_files

import rbfkit

PAGE = ROOT / "docs" / "export.md"


def run_page(directory, is_selected):
    """Run the page's `fit` and the shell lines that `is_selected` accepts. Return their output."""
    save_files(PAGE, directory)
    exec(read_blocks(PAGE, "python")[0].text, {})
    fit_line, *lines = read_blocks(PAGE, "sh")[0].text.splitlines()
    output = ""
    for line in [fit_line, *filter(is_selected, lines)]:
        if line.startswith("rbfkit "):  # run in-process to avoid repeating the imports
            studies.run_command(*line.split()[1:])
        else:
            output += run_process(["sh", "-ec", line], directory)
    return output


def test_c_example_runs(tmp_path):
    assert run_page(tmp_path, lambda line: "model.c" in line) == "failing 1.00\nsound 0.00\n"


@needs_onnxruntime
def test_onnx_example_runs(tmp_path):
    assert run_page(tmp_path, lambda line: "model.c" not in line).startswith("['failing']")


@pytest.mark.filterwarnings("ignore:ONNX takes")
@pytest.mark.parametrize("suffix", ["c", pytest.param("onnx", marks=needs_onnxruntime)])
def test_text_example_runs(tmp_path, suffix):
    rng = np.random.default_rng(0)
    words = ["lovely", "dress", "great", "fit", "poor", "fabric", "small", "color", "returned", "soft"]
    reviews = [" ".join(rng.choice(words, 5)) for _ in range(150)]
    X = pd.DataFrame({"age": rng.uniform(20, 70, 150), "review": reviews})
    estimator = rbfkit.RBFClassifier({"hidden_nodes": 4}, random_state=0)
    estimator.fit(X, X["review"].str.contains("lovely|soft") & (X["age"] > 30))
    estimator.export(tmp_path / f"reviews.{suffix}", with_rows=True)
    save_files(PAGE, tmp_path)
    if suffix == "c":
        run_process([*STRICT_COMPILER, "review.c", "reviews.c", "-lm", "-o", "review"], tmp_path)
    output = run_process(["./review"] if suffix == "c" else [sys.executable, "review.py"], tmp_path)
    expected = estimator.predict_proba(pd.DataFrame({"age": [34.0], "review": ["Lovely dress, great fit!"]}))
    assert float(output) == pytest.approx(expected[0, 1], abs=0.006)
