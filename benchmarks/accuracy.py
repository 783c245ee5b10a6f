"""The default search and its baselines on the same five outer folds, each on one thread.

Besides the baselines, the methods are `rbfkit`, `small` (limited to a tenth of the SVC's support vectors),
and `f1_macro` and `balanced_accuracy` (the default search, tuned for that metric).

Nothing is kept from one run to the next. Times mean something only with one job.
"""

import argparse
import itertools
import time
import warnings

import baselines
import datasets
import numpy as np
import pandas as pd
from accuracy_tables import build_tables
from joblib import Parallel, delayed
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import rbfkit


def compute_log_loss(model, X, y):
    true_probabilities = model.predict_proba(X) * (y[:, None] == model.classes_)
    return -np.log(np.maximum(true_probabilities.sum(axis=1), 1e-15)).mean()


def run_baseline(method, X, y, train, test):
    start = time.perf_counter()
    encoder = baselines.make_encoder().fit(X.iloc[train])
    X_train, X_test = encoder.transform(X.iloc[train]), encoder.transform(X.iloc[test])
    model = getattr(baselines, f"fit_{method}")(X_train, y[train])
    record = {"agreement": np.mean(model.predict(X_test) == y[test]), "seconds": time.perf_counter() - start}
    if method == "svc" and y.ndim == 1:
        # Listed folds, because scikit-learn otherwise refuses a class with fewer rows than folds.
        folds = list(KFold(5, shuffle=True, random_state=0).split(X_train))
        calibrated = CalibratedClassifierCV(model, cv=folds)
        record["log_loss"] = compute_log_loss(calibrated.fit(X_train, y[train]), X_test, y[test])
        record["nodes"] = len(model.support_)
    return record


def run_rbfkit(search, X, y, train, test):
    start = time.perf_counter()
    model = rbfkit.RBFClassifierCV(search=search, random_state=0, n_jobs=1).fit(X.iloc[train], y[train])
    predicted = model.predict(X.iloc[test])
    record = {
        "agreement": np.mean(predicted == y[test]),
        "seconds": time.perf_counter() - start,
        "nodes": model.n_hidden_nodes_,
        "f1_macro": f1_score(y[test], predicted, average="macro", zero_division=0),
        "balanced_accuracy": np.mean(
            [
                balanced_accuracy_score(*pair)
                for pair in zip(*np.atleast_2d(y[test].T, predicted.T), strict=True)
            ]
        ),
    }
    if y.ndim == 1:
        record["log_loss"] = compute_log_loss(model, X.iloc[test], y[test])
    return record


def run_fold(name, seed, fold, options):
    warnings.simplefilter("ignore")
    X, y = datasets.load_dataset(name, options.data)
    train, test = datasets.make_outer_folds(y, seed)[fold]
    records = {}
    with threadpool_limits(1):
        for method in options.methods:
            if method == "rbfkit":
                records[method] = run_rbfkit(None, X, y, train, test)
            elif method in ("f1_macro", "balanced_accuracy"):
                records[method] = run_rbfkit({"metric": method}, X, y, train, test)
            elif method == "small":  # a tenth as many nodes as this fold's SVC has support vectors
                limit = options.nodes or records["svc"]["nodes"] // 10
                records[method] = run_rbfkit({"max_hidden_nodes": limit}, X, y, train, test)
            elif method != "boosting" or y.ndim == 1:
                records[method] = run_baseline(method, X, y, train, test)
    print(
        name,
        seed,
        fold,
        *(f"{method}={record['agreement']:.4f}" for method, record in records.items()),
        flush=True,
    )
    return [
        {"set": name, "method": method, "fold": 5 * seed + fold, **record}
        for method, record in records.items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sets", nargs="*", default=list(datasets.ALL), help="names; `small` is the 15 small sets"
    )
    parser.add_argument("--data", help="a directory of data files; without it the sets come from OpenML")
    parser.add_argument("--methods", nargs="*", default=["svc", "forest", "boosting", "rbfkit"])
    parser.add_argument("--folds", type=int, default=5, help="run only the first so many outer folds")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0], help="each draws other outer folds")
    parser.add_argument("--nodes", type=int, help="the limit for the method `small`, in place of the SVC's")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    names = [
        name for argument in options.sets for name in (datasets.SMALL if argument == "small" else [argument])
    ]
    cases = itertools.product(names, options.seeds, range(options.folds))
    runs = Parallel(options.jobs)(delayed(run_fold)(*case, options) for case in cases)
    for title, table in build_tables(pd.DataFrame(itertools.chain(*runs))):
        print(f"\n{title}\n\n{table}")


if __name__ == "__main__":
    main()
