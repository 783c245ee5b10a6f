"""Write `version_1/`: a table, a finished study and comparison, and the predictions of the study's model.

Every later version must open these files as they are, so run this only while format 1 is unreleased.
Each new format gets a separate directory and script.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

STUDY = """\
data: {path: table.csv, target: kind}
network:
  reducers: [{name: pearson, n_features: 5}, lda]
  hidden_nodes: {low: 3, high: 5}
  spread: cluster
  ensemble_size: 2
  activation: softmax
validation: {outer: 2, inner: 2}
search: {trials: 2}
compare: {basis: [gaussian, laplacian]}
"""


def main():
    directory = Path(__file__).with_name("version_1")
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    os.chdir(directory)
    rng, kind = np.random.default_rng(0), np.arange(30) % 3
    values = (rng.normal(size=(30, 3)) + 2 * np.eye(3)[kind]).round(2)
    table = pd.DataFrame(values, columns=["length", "width", "mass"]).mask(rng.random((30, 3)) < 0.05)
    table["colour"] = rng.choice(["red", "green", ""], 30)
    table["kind"] = np.array(["ash", "birch", "cedar"])[kind]
    table.to_csv("table.csv", index=False)
    Path("study.yaml").write_text(STUDY)
    for command in (
        "optimize study.yaml --out study --jobs 1",
        "compare study.yaml --out comparison --jobs 1",
        "predict study/model.rbf table.csv --out predicted.csv",
    ):
        subprocess.run([sys.executable, "-m", "rbfkit", *command.split()], check=True)
    # Retain only the files that are read back: these and the CSV tables.
    retained_names = {"study.json", "result.json", "model.rbf", "network.yaml"}
    for path in [*Path("study").iterdir(), *Path("comparison").iterdir()]:
        if path.name not in retained_names and path.suffix != ".csv":
            shutil.rmtree(path) if path.is_dir() else path.unlink()


if __name__ == "__main__":
    main()
