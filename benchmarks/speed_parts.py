"""The sections of `speed.py` that time components, single fits and prediction."""

from pathlib import Path

import baselines
import datasets
import numpy as np
import skfuzzy
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min
from speed_studies import load_tables
from timing import Measurement, make_mixture, make_multilabel_data, make_word_counts, measure_time, run_python

import rbfkit
from rbfkit.network.design import DesignMatrix
from rbfkit.network.nodes import Nodes
from rbfkit.network.terms import RadialTerm
from rbfkit.numerics.normal_equations import compute_moments
from rbfkit.registry import builtin


def measure_clusterers(options):
    for rows, features, count in [(1000, 10, 10), (10_000, 16, 100)] + [(100_000, 50, 200)] * (
        not options.quick
    ):
        X, _ = make_mixture(rows, features)
        size = f"{rows:,} × {features}, {count} centres"

        def fit_centers(clusterer, rows=X, count=count):
            return clusterer.fit(rows, None, count, np.random.default_rng(0))["centers"]

        def compute_inertia(centers, X=X):
            return np.sum(pairwise_distances_argmin_min(X, centers)[1] ** 2)

        rbfkit_time, centers = measure_time(lambda: fit_centers(rbfkit.KMeans()), 3)
        baseline_time, model = measure_time(lambda: KMeans(count, n_init=1, random_state=0).fit(X), 3)
        note = f"inertia {compute_inertia(centers) / model.inertia_:.3f} of its"
        yield Measurement(f"k-means, {size}", rbfkit_time, "scikit-learn", baseline_time, note)
        if rows > 10_000:
            continue
        baseline_time, (*_, steps, _) = measure_time(lambda: skfuzzy.cmeans(X.T, count, 2, 0, 10, seed=0), 2)
        for kind in (rbfkit.FuzzyCMeans, rbfkit.KHarmonicMeans):
            updates = []

            class Counted(kind):
                def _update_centers(self, *arguments, updates=updates):
                    updates.append(None)
                    return super()._update_centers(*arguments)

            rbfkit_time, _ = measure_time(lambda: fit_centers(Counted(init="random")), 3)
            yield Measurement(
                f"{kind.name} iteration, {size}",
                3 * rbfkit_time / len(updates),
                "scikit-fuzzy",
                baseline_time / steps,
            )


def measure_components(options):
    """One `fit` with each component in turn, on each shape of data."""
    shrink = 10 if options.quick else 1
    shapes = {
        "small": make_mixture(200, 10),
        "tall": make_mixture(100_000 // shrink, 20),
        "wide": make_mixture(600, 6400 // shrink),
        "sparse": make_word_counts(5000 // shrink, 2000),
        "many labels": make_multilabel_data(5000 // shrink, 100, 300),
    }
    blocks = [{"clusterer": kind.name} for kind in builtin.rbfkit_clusterers()]
    blocks += [{"basis": kind.name} for kind in builtin.rbfkit_bases()[1:]]
    blocks += [{"reducers": kind.name} for kind in builtin.rbfkit_reducers()]
    blocks += [{"activation": kind()} for kind in builtin.rbfkit_activations()]
    blocks += [
        {"distance": "manhattan"},
        {"scale": "quantile"},
        {"ridge": 0},
        {"ols_nodes": 20},
        {"refine": 500},
    ]
    for block in blocks:
        ((key, value),) = block.items()
        network, times = rbfkit.RBFClassifier(block | {"hidden_nodes": 100}, random_state=0, n_jobs=1), {}
        for shape, (X, y) in shapes.items():
            if key != "activation" or (value.task == "multi-label") == (y.ndim == 2):
                times[shape] = measure_time(lambda: network.fit(X, y), 3 if shape == "small" else 1)[0]
        note = ", ".join(f"{shape} {seconds:.2g} s" for shape, seconds in times.items())
        yield Measurement(f"`fit`, {key}: {getattr(value, 'name', value)}", sum(times.values()), note=note)


def measure_large_fit(options):
    rows, nodes = (50_000, 500) if options.quick else (1_000_000, 1000)
    X, y = make_mixture(rows // 10, 20)
    square = np.random.default_rng(0).random((2000, 2000))
    rate = 2 * 2000**3 / measure_time(lambda: square @ square, 3)[0]
    term = RadialTerm(Nodes(X[:nodes], np.full((nodes, 1), 6.0), "euclidean"), rbfkit.Gaussian())
    layer = DesignMatrix(X, (term,), is_training=True)
    seconds, _ = measure_time(lambda: compute_moments(layer, np.eye(5)[y], np.ones(len(y))), 2)
    flop_count = len(y) * nodes * (nodes + 2 * 20 + 2 * 5)  # one triangle of HᵀH, the distances, and HᵀT
    note = f"{flop_count / seconds / 1e9:.0f} of {rate / 1e9:.0f} GFLOP/s in float64"
    yield Measurement(
        f"hidden layer and normal equations, {len(y):,} × {nodes:,}",
        seconds,
        "BLAS's rate",
        flop_count / rate,
        note,
    )

    def fit(rows, jobs):
        code = (
            f"from timing import *; import rbfkit; X, y = make_mixture({rows}, 20)\n"
            f"net = rbfkit.RBFClassifier({{'hidden_nodes': {nodes}}}, random_state=0, n_jobs={jobs})\n"
            "net.fit(X[:100], y[:100]); print(measure_time(lambda: net.fit(X, y))[0])"
        )
        _, output, peak = run_python(code, cwd=Path(__file__).parent)
        return float(output), f"peak {peak:,.0f} MiB"

    tenth, one_core, two_cores = fit(rows // 10, 1), fit(rows, 1), fit(rows, 2)
    label = f"`fit`, {rows:,} × 20, {nodes:,} nodes"
    yield Measurement(label, one_core[0], "ten fits of a tenth", 10 * tenth[0], one_core[1])
    yield Measurement(f"{label}, two cores", two_cores[0], "one core", one_core[0], two_cores[1])


def measure_prediction(options):
    """A network with a tenth as many nodes as the tuned SVC has support vectors. Both take encoded arrays."""
    ((name, X, y),) = load_tables(options, ["pen-based"], 1500)
    X = baselines.make_encoder().fit_transform(X)
    train, test = datasets.make_outer_folds(y)[0]
    svc = baselines.fit_svc(X[train], y[train])
    search = {"max_hidden_nodes": len(svc.support_) // 10}
    estimator = rbfkit.RBFClassifierCV(search=search, random_state=0, n_jobs=1).fit(X[train], y[train])
    note = (
        f"{estimator.n_hidden_nodes_} nodes at {estimator.score(X[test], y[test]):.4f}, "
        f"{len(svc.support_):,} vectors at {svc.score(X[test], y[test]):.4f}"
    )
    for rows, repeats in ((X[:1], 500), (np.resize(X, (100_000, X.shape[1])), 2)):
        rbfkit_time, baseline_time = (
            measure_time(lambda: model.predict(rows), repeats)[0] for model in (estimator, svc)
        )
        yield Measurement(
            f"`predict`, {name}, {len(rows):,} row(s)", rbfkit_time, "tuned SVC", baseline_time, note
        )
