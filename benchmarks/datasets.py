"""The benchmark data, read without rbfkit so that every contestant gets the same frame and folds."""

import gzip
from pathlib import Path
from xml.etree import ElementTree

import arff
import numpy as np
import pandas as pd
from sklearn.datasets import fetch_openml
from sklearn.model_selection import KFold, StratifiedKFold

# Name to OpenML id; None where the set is known only as a file.
SMALL = {
    "iris": 61, "wine": 187, "breast": 1510, "glass": 41, "ecoli": 39, "yeast-sl": 181, "car": None,
    "sonar": 40, "libras": None, "heart": 53, "balance-scale": 11, "soybean-full": 42, "diabetes": 37,
    "hepatitis": 55, "lung-cancer": None,
}  # fmt: skip
MULTI = {
    "emotions": 40589, "flags": None, "birds": 40588, "genbase": None, "scene": 40595, "yeast-ml": 40597,
    "cal500": None, "corel5k": None,
}  # fmt: skip
LARGE = {"madelon": 1485, "pen-based": 32, "magic": 1120, "letter": None, "shuttle": 40685}
ALL = SMALL | MULTI | LARGE


def load_dataset(name, directory):
    """Features as a frame, and classes as a vector or labels as a 0/1 matrix."""
    if directory is None:
        if ALL[name] is None:
            raise SystemExit(f"{name} has no OpenML id here: give its directory with --data")
        X, y = fetch_openml(data_id=ALL[name], return_X_y=True, as_frame=True)
        return X, (y.astype(str) == "TRUE").to_numpy(int) if name in MULTI else y.to_numpy(str)
    if name not in MULTI:
        # TabArena's directory, which has an index file, contains another `diabetes`.
        path = next(p for p in Path(directory).rglob(f"{name}.csv*") if not p.with_name("index.csv").exists())
        table = pd.read_csv(path, keep_default_na=False, na_values="")
        return table.drop(columns="class"), table["class"].to_numpy(str)
    path = next(Path(directory).rglob(f"{name}.arff*"))
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        content = arff.load(file)
    table = pd.DataFrame(content["data"], columns=[n.replace("\\'", "'") for n, _ in content["attributes"]])
    labels = [label.get("name") for label in ElementTree.parse(path.with_name(f"{name}.xml")).getroot()]
    # genbase's `protein` is a row identifier.
    return table.drop(columns=[*labels, "protein"], errors="ignore"), table[labels].to_numpy(int)


def make_splitter(y, count, seed=0):
    return (StratifiedKFold if y.ndim == 1 else KFold)(count, shuffle=True, random_state=seed)


def make_outer_folds(y, seed=0):
    return list(make_splitter(y, 5, seed).split(np.zeros(len(y)), y))
