"""Predictive uncertainty, beside scikit-learn's Gaussian process.

The first table has the rank correlation of the standard deviation and the absolute error, on the noise-free
functions of `surrogates.py`. The second has the coverage of 90% intervals on generated tables, for four kinds
of new row. `arena.py` has the interval score and the time of `predict_interval`.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from accuracy_tables import format_markdown
from scipy.stats import norm, qmc, spearmanr
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from surrogates import RANGES, fit_gaussian_process
from threadpoolctl import threadpool_limits

import rbfkit

COVERAGE = 0.9
TRAINING_ROWS, TEST_ROWS = 400, 2000


def measure_rank_correlations(function, seed):
    low, high = RANGES[function]
    U = qmc.LatinHypercube(len(low), seed=seed).random(20 * len(low))
    U_test = np.random.default_rng(seed).random((TEST_ROWS, len(low)))
    y, y_true = (function(*qmc.scale(points, low, high).T) for points in (U, U_test))
    predictors = {
        "rbfkit": rbfkit.RBFRegressorCV(random_state=0, n_jobs=1).fit(U, y).predict,
        "process": fit_gaussian_process(U, y),
    }
    predictions = {name: predict(U_test, return_std=True) for name, predict in predictors.items()}
    return {name: spearmanr(std, np.abs(y_pred - y_true))[0] for name, (y_pred, std) in predictions.items()}


def make_rows(rng, row_count, start=0.0, stop=1.0):
    """Return three columns, of which the first is between `start` and `stop`, and a noisy target."""
    X = pd.DataFrame(rng.random((row_count, 3)), columns=["a", "b", "c"])
    X["a"] = start + (stop - start) * X.a
    y = 4 * X.a + np.sin(5 * X.a) + 2 * X.b * X.c + rng.normal(0, 0.1 + 0.3 * X.b)
    return X, y.to_numpy()


def make_ordinary_rows(rng):
    return make_rows(rng, TRAINING_ROWS), make_rows(rng, TEST_ROWS), None


def make_extrapolated_rows(rng):
    return make_rows(rng, TRAINING_ROWS), make_rows(rng, TEST_ROWS, 1.0, 1.25), None


def make_unseen_categories(rng):
    effects, tables = rng.normal(size=230), []
    for row_count, categories in (TRAINING_ROWS, range(30)), (TEST_ROWS, range(30, 230)):
        X, y = make_rows(rng, row_count)
        codes = rng.choice(categories, row_count)
        tables.append((X.assign(kind=[f"k{code}" for code in codes]), y + effects[codes]))
    return *tables, None


def make_new_groups(rng):
    """Each group of 20 rows has an effect, and one value of `d`, by which a model can recognize it."""

    def make_table(row_count):
        groups = np.arange(row_count) // 20
        X, y = make_rows(rng, row_count)
        X["d"] = rng.random(groups.max() + 1)[groups]
        return (X, y + rng.normal(0, 0.7, groups.max() + 1)[groups]), groups

    train, groups = make_table(TRAINING_ROWS)
    return train, make_table(TEST_ROWS)[0], groups


SCENARIOS = {
    "ordinary rows": make_ordinary_rows,
    "unseen categories": make_unseen_categories,
    "new groups": make_new_groups,
    "25% past the range": make_extrapolated_rows,
}


def predict_process_interval(X, y, X_test):
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    Z = encoder.fit_transform(X)
    length_scales = np.ones(Z.shape[1]) if Z.shape[1] < 10 else 1.0  # ARD of many indicators takes minutes
    kernel = ConstantKernel() * Matern(length_scales, nu=2.5) + WhiteKernel(0.1)
    process = GaussianProcessRegressor(kernel, normalize_y=True).fit(Z, y)
    return norm.interval(COVERAGE, *process.predict(encoder.transform(X_test), return_std=True))


def measure_coverage(make_tables, seed):
    (X, y), (X_test, y_true), groups = make_tables(np.random.default_rng(seed))
    model = rbfkit.RBFRegressorCV(random_state=0, n_jobs=1).fit(X, y, groups=groups)
    intervals = {
        "model": model.predict_interval(X_test, COVERAGE),
        "small model": model.distill(X, groups=groups).predict_interval(X_test, COVERAGE),
        "process": predict_process_interval(X, y, X_test),
    }
    record = {}
    for name, (low, high) in intervals.items():
        record[name] = np.mean((low <= y_true) & (y_true <= high))
        record[f"{name}, width"] = np.mean(high - low)
    return record


def average_over_seeds(measure, cases, seeds):
    means = {name: pd.DataFrame(measure(case, seed) for seed in seeds).mean() for name, case in cases.items()}
    return pd.DataFrame(means).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    seeds = parser.parse_args().seeds
    warnings.simplefilter("ignore")
    functions = {function.__name__.removeprefix("evaluate_"): function for function in RANGES}
    with threadpool_limits(1):
        table = average_over_seeds(measure_rank_correlations, functions, seeds)
        table.loc["**mean**"] = table.mean()
        print(format_markdown(table, dict.fromkeys(table, ".2f")), flush=True)
        table = average_over_seeds(measure_coverage, SCENARIOS, seeds)
        print(format_markdown(table, dict.fromkeys(table, ".2f")))


if __name__ == "__main__":
    main()
