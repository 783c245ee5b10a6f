"""The `rbfkit-embeddings` plugin beside the built-in text encoder, in one learned network.

The tables are those of `text.py`, and the error is that of `arena.py`. The plugin starts with an empty cache
unless `--cache` is given. Times are CPU seconds on one thread.
"""

import argparse
import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_tables import format_markdown
from arena import compute_error
from text import load_table
from threadpoolctl import threadpool_limits

import rbfkit

TABLES = ["midwest_survey", "chocolate_ratings", "ramen_ratings", "employee_salaries", "clothing_reviews"]
NETWORK = {"expand": True, "ramps": 6, "max_categories": 40, "learn": 40, "learn_rows": 350}
NETWORK |= {"basis": "matern52", "layers": 2, "clusterer": "random", "hidden_nodes": 500}


def run_table(name, options):
    X, y, folds, text_columns = load_table(name, options.data)
    rng = np.random.default_rng(0)
    train = rng.permutation(np.flatnonzero(folds != options.fold))[: options.rows]
    test = rng.permutation(np.flatnonzero(folds == options.fold))[: options.test_rows]
    estimator_class = rbfkit.RBFRegressor if y.dtype == float else rbfkit.RBFClassifier
    record = {"rows": len(train)}
    for encoder in "text", "embeddings":
        spec = NETWORK | {"encoders": dict.fromkeys(text_columns, encoder)}
        start = time.process_time()
        estimator = estimator_class(spec, random_state=0, n_jobs=1).fit(X.iloc[train], y[train])
        record[f"{encoder}, seconds"] = time.process_time() - start
        record[encoder] = compute_error(estimator, X.iloc[test], y[test])
    print(name, *(f"{key}={value:.5g}" for key, value in record.items()), sep="; ", flush=True)
    return record


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=TABLES)
    parser.add_argument("--data", type=Path, required=True, help="the directory with index.csv")
    parser.add_argument("--fold", type=int, default=1, choices=range(3), help="the one to test on")
    parser.add_argument("--rows", type=int, default=2000, help="the maximum number of training rows")
    parser.add_argument("--test-rows", type=int, default=1000, help="the maximum number of test rows")
    parser.add_argument("--cache", help="the plugin's cache directory")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as empty_directory, threadpool_limits(1):
        os.environ |= {"RBFKIT_EMBEDDINGS_CACHE": options.cache or empty_directory, "OMP_NUM_THREADS": "1"}
        table = pd.DataFrame.from_dict(
            {name: run_table(name, options) for name in options.sets}, orient="index"
        )
    table = table[sorted(table, key=lambda column: column.endswith("seconds"))]
    print(format_markdown(table, dict.fromkeys(table, ".4g")))


if __name__ == "__main__":
    main()
