"""The time and peak memory of one learned network on a generated table of ten columns."""

import argparse
import resource
import time

import numpy as np

import rbfkit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("nodes", type=int)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    X = rng.normal(size=(options.rows + 2000, 10))
    signal = np.sin(2 * X[:, 0] * X[:, 1]) + (X[:, 2] > 0.5) * X[:, 3] + np.cos(X[:, 4:].sum(axis=1))
    y = signal + 0.3 * rng.normal(size=len(X))
    spec = {"expand": True, "ramps": 6, "learn": 100, "layers": 2, "basis": "matern32", "clusterer": "random"}
    model = rbfkit.RBFRegressor(spec | {"hidden_nodes": options.nodes}, random_state=0, n_jobs=options.jobs)
    start = time.perf_counter()
    model.fit(X[2000:], y[2000:])
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    error = np.sqrt(np.mean((model.predict(X[:2000]) - signal[:2000]) ** 2))
    print(f"{model.n_hidden_nodes_:,} nodes: {seconds:.1f} s, {peak:.2f} GiB, RMSE {error:.4f}")


if __name__ == "__main__":
    main()
