"""`ridge: auto` against a searched ridge, each with the width searched, on the small classic sets."""

import argparse
import warnings

import datasets
import numpy as np
import pandas as pd
from accuracy_tables import format_markdown

import rbfkit

WIDTHS = {"choose": [0.3, 0.5, 1, 2, 3, 5]}
RIDGES = {"auto": "auto", "searched": {"choose": [10.0**power for power in range(-8, 2)]}}


def compute_accuracy(X, y, ridge, options):
    network = {"hidden_nodes": options.nodes, "width": WIDTHS, "ridge": ridge}
    model = rbfkit.RBFClassifierCV(network, {"trials": 60, "prune": False}, random_state=0, n_jobs=1)
    folds = datasets.make_outer_folds(y, options.seed)
    return np.mean([model.fit(X.iloc[a], y[a]).score(X.iloc[b], y[b]) for a, b in folds])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a directory of data files; without it the sets come from OpenML")
    parser.add_argument("--nodes", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0, help="decides the outer folds")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    table = pd.DataFrame(columns=list(RIDGES))
    for name in datasets.SMALL:
        X, y = datasets.load_dataset(name, options.data)
        table.loc[name] = [compute_accuracy(X, y, ridge, options) for ridge in RIDGES.values()]
    table.loc["**mean**"] = table.mean()
    print(format_markdown(table, {}))


if __name__ == "__main__":
    main()
