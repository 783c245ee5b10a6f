"""A network fitted on a tenth of the rows and updated with the rest in nine steps, against one fitted on all.

The score is accuracy, or RMSE for wine_quality, as the mean over five outer folds.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import arena
import datasets
import numpy as np
import pandas as pd
from accuracy_tables import format_markdown
from sklearn.model_selection import KFold

import rbfkit


def load_table(name, directory):
    if name == "wine_quality":
        return arena.load_table(name, directory and Path(directory) / "arena")[:2]
    return datasets.load_dataset(name, directory)


def run_fold(X, y, train, test, spec):
    estimator_class = rbfkit.RBFRegressor if y.dtype == float else rbfkit.RBFClassifier

    def score(model):
        predicted = model.predict(X.iloc[test])
        return (
            np.sqrt(np.mean((predicted - y[test]) ** 2))
            if y.dtype == float
            else np.mean(predicted == y[test])
        )

    first, *batches = np.array_split(np.random.default_rng(0).permutation(train), 10)
    model = estimator_class(spec, random_state=0, n_jobs=1).fit(X.iloc[first], y[first])
    record, start = {"a tenth": score(model)}, time.perf_counter()
    for rows in batches:
        model.partial_fit(X.iloc[rows], y[rows])
    record |= {"ms an update": (time.perf_counter() - start) / 9 * 1000, "updated": score(model)}
    full_model = estimator_class(spec, random_state=0, n_jobs=1).fit(X.iloc[train], y[train])
    return record | {"nodes": model.n_hidden_nodes_, "on all": score(full_model)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a directory of data files; without it the sets come from OpenML")
    parser.add_argument("--spec", type=json.loads, default={}, help="further settings, as JSON")
    parser.add_argument("--folds", type=int, default=5, help="run only the first so many outer folds")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    lines = {}
    for name in ("pen-based", "magic", "wine_quality"):
        X, y = load_table(name, options.data)
        folds = list(KFold(5, shuffle=True, random_state=0).split(X))[: options.folds]
        lines[name] = pd.DataFrame(
            run_fold(X, y, *fold, {"hidden_nodes": 150} | options.spec) for fold in folds
        ).mean()
    formats = dict.fromkeys(("a tenth", "updated", "on all"), ".4f") | {"nodes": ".0f", "ms an update": ".0f"}
    print(format_markdown(pd.DataFrame(lines).T[list(formats)], formats))


if __name__ == "__main__":
    main()
