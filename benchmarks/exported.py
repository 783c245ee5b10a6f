"""One row through the small model's C, against the C++ that a default CatBoost exports, on numeric tables.

Both are compiled at -O2, by `cc` and `c++`. A time is the best of 60 passes over 512 rows.
"""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path

import arena
import numpy as np
import pandas as pd
from accuracy_tables import format_markdown
from catboost import CatBoostClassifier, CatBoostRegressor

import rbfkit

SETS = ("diabetes", "concrete_compressive_strength", "jm1", "houses")
ROWS, TRAINING_ROWS = 512, 2000
DRIVER = """
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>
extern "C" void model_predict(const float *row, float *out);
double ApplyCatboostModel(const std::vector<float> &features);

template <class Work> double best(const std::vector<std::vector<float>> &rows, Work work) {
    double least = 1e9;
    for (int pass = 0; pass < 60; pass++) {
        auto start = std::chrono::steady_clock::now();
        for (auto &row : rows) work(row);
        std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
        least = std::min(least, took.count() / rows.size());
    }
    return least;
}

int main() {
    std::vector<std::vector<float>> rows(ROWS, std::vector<float>(COLUMNS));
    for (auto &row : rows) if (!fread(row.data(), sizeof(float), COLUMNS, stdin)) return 1;
    float out[2];
    double ours = best(rows, [&](auto &row) { model_predict(row.data(), out); });
    printf("%f %f", ours, best(rows, [](auto &row) { ApplyCatboostModel(row); }));
}
"""


def measure_table(name, data, directory):
    X, y, _ = arena.load_table(name, data)
    rows = np.random.default_rng(0).permutation(len(y))[:TRAINING_ROWS]
    X, y, is_regression = X.iloc[rows].fillna(X.median()), y[rows], y.dtype == float
    teacher = (rbfkit.RBFRegressorCV if is_regression else rbfkit.RBFClassifierCV)(random_state=0).fit(X, y)
    teacher.distill(X).export(directory / "model.c")
    catboost = (CatBoostRegressor if is_regression else CatBoostClassifier)(
        verbose=False, allow_writing_files=False
    )
    catboost.fit(X, y).save_model(str(directory / "catboost.cpp"), format="cpp")
    (directory / "main.cpp").write_text(DRIVER)
    sizes = [f"-DROWS={ROWS}", f"-DCOLUMNS={X.shape[1]}"]
    subprocess.run(["cc", "-std=c99", "-O2", "-c", "model.c"], cwd=directory, check=True)
    subprocess.run(["c++", "-O2", *sizes, "main.cpp", "catboost.cpp", "model.o"], cwd=directory, check=True)
    row_bytes = X[:ROWS].to_numpy(np.float32).tobytes()
    seconds, baseline_seconds = map(
        float, subprocess.check_output([directory / "a.out"], input=row_bytes).split()
    )
    return {
        "columns": X.shape[1],
        "µs": seconds,
        "CatBoost's µs": baseline_seconds,
        "ratio": baseline_seconds / seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the directory with index.csv; without it, from OpenML")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as directory:
        table = pd.DataFrame({name: measure_table(name, options.data, Path(directory)) for name in SETS}).T
    print(format_markdown(table, {"columns": ".0f", "µs": ".2f", "CatBoost's µs": ".1f", "ratio": ".1f"}))


if __name__ == "__main__":
    main()
