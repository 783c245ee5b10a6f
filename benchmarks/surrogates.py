"""Noise-free functions, from 20 Latin hypercube points for each dimension, against the usual interpolators.

Errors are RMSE on 2,000 new points over the function's standard deviation, as geometric means over the seeds.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from accuracy_tables import format_markdown
from scipy.interpolate import RBFInterpolator
from scipy.stats import gmean, qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from threadpoolctl import threadpool_limits

import rbfkit

ONE_NETWORK = {"learn": 100, "prior": 5, "clusterer": "random", "hidden_nodes": 1000, "link": "identity"}


def evaluate_borehole(rw, r, Tu, Hu, Tl, Hl, L, Kw):
    log = np.log(r / rw)
    return 2 * np.pi * Tu * (Hu - Hl) / (log * (1 + 2 * L * Tu / (log * rw**2 * Kw) + Tu / Tl))


def evaluate_branin(a, b):
    bowl = (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def evaluate_ishigami(a, b, c):
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def evaluate_friedman(a, b, c, d, e):
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


RANGES = {
    evaluate_borehole: (
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045],
    ),
    evaluate_branin: ([-5, 0], [10, 15]),
    evaluate_ishigami: ([-np.pi] * 3, [np.pi] * 3),
    evaluate_friedman: ([0] * 5, [1] * 5),
}


def fit_gaussian_process(U, y):
    # Within the default bounds most restarts end at a length near 0, and the process predicts the mean.
    kernel = ConstantKernel() * RBF(np.full(U.shape[1], 0.5), length_scale_bounds=(0.05, 1000))
    return (
        GaussianProcessRegressor(kernel, normalize_y=True, n_restarts_optimizer=3, random_state=0)
        .fit(U, y)
        .predict
    )


METHODS = {  # each is given points in the unit cube, and gives its predictor
    "interpolator": RBFInterpolator,
    "process": fit_gaussian_process,
    "one network": lambda U, y: rbfkit.RBFRegressor(ONE_NETWORK, random_state=0, n_jobs=1).fit(U, y).predict,
    "search": lambda U, y: rbfkit.RBFRegressorCV(random_state=0, n_jobs=1).fit(U, y).predict,
}


def measure_methods(function, seed):
    low, high = RANGES[function]
    U = qmc.LatinHypercube(len(low), seed=seed).random(20 * len(low))
    U_test = np.random.default_rng(seed).random((2000, len(low)))
    y, y_true = (function(*qmc.scale(points, low, high).T) for points in (U, U_test))
    record = {}
    for name, fit in METHODS.items():
        start = time.perf_counter()
        predict = fit(U, y)
        record[f"{name}, seconds"] = time.perf_counter() - start
        record[name] = np.sqrt(np.mean((predict(U_test) - y_true) ** 2)) / y_true.std()
    return record


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    seeds = parser.parse_args().seeds
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        measure_methods(evaluate_branin, 0)  # warms every method up
        table = pd.DataFrame(
            {
                f.__name__.removeprefix("evaluate_"): pd.DataFrame(
                    measure_methods(f, s) for s in seeds
                ).apply(gmean)
                for f in RANGES
            }
        ).T
    table.loc["**mean**"] = table.apply(gmean)
    table = table[[*METHODS, "process, seconds", "one network, seconds", "search, seconds"]]
    print(format_markdown(table, dict.fromkeys(table, ".2g")))


if __name__ == "__main__":
    main()
