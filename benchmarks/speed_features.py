"""The section of `speed.py` that times each feature on each shape of table, from Python and as a command."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from timing import Measurement, make_mixture, make_word_counts, measure_time, run_command

import rbfkit

FIXED = {"hidden_nodes": 200}
LEARNED = FIXED | {"learn": 60, "expand": True, "layers": 2, "basis": "matern32"}
FILTERED = LEARNED | {"reducers": [{"name": "pearson", "n_features": 200}]}


def to_frame(X, y):
    return pd.DataFrame(X.round(5)).add_prefix("f"), y


def make_high_cardinality_table(rows):
    X, y = to_frame(*make_mixture(rows, 10))
    rng = np.random.default_rng(1)
    for category_count in (30, 1000, rows // 5):
        X[f"of {category_count}"] = [
            f"level {code}" for code in (rng.integers(category_count, size=rows) + y) % category_count
        ]
    return X, y


def measure_python_calls(X, y, directory):
    spec, sample = FILTERED if X.shape[1] > 1000 else LEARNED, X[:100]
    amounts = y + np.random.default_rng(0).normal(size=len(y))
    yield "`RBFRegressor.fit`", measure_time(lambda: rbfkit.RBFRegressor(FIXED, n_jobs=1).fit(X, amounts))[0]
    seconds, estimator = measure_time(lambda: rbfkit.RBFClassifier(spec, random_state=0, n_jobs=1).fit(X, y))
    yield "`fit` with `learn`", seconds
    seconds, small = measure_time(lambda: estimator.distill(X))
    yield "`distill`", seconds
    yield "`contributions`, for each row", measure_time(lambda: small.contributions(sample), 2)[0] / 100
    yield "`export` to C", measure_time(lambda: small.export(directory / "model.c"))[0]
    yield "`partial_fit`, 100 rows", measure_time(lambda: small.partial_fit(sample, y[:100]))[0]


def measure_commands(X, y, directory):
    if sparse.issparse(X):
        X.indices, X.indptr, target = X.indices.astype(np.int32), X.indptr.astype(np.int32), "label"
        dump_svmlight_file(X, y, str(directory / "data"))
        dump_svmlight_file(X[:100], y[:100], str(directory / "new"))
    else:
        table, target = X.assign(y=y), "y"
        table.to_csv(directory / "data", index=False)
        table[:100].to_csv(directory / "new", index=False)
    (directory / "study.yaml").write_text(
        f"data: {{path: data, target: {target}}}\nnetwork: {FIXED}\nvalidation: {{outer: 3}}"
    )
    for label, arguments in {
        "`check`": "check study.yaml",
        "`optimize` of one network": "optimize study.yaml --out run",
        "the same once done: the report": "optimize study.yaml --out run",
        "`predict --reasons 3`, 100 rows": "predict run/small.rbf new --reasons 3",
        "`update`, 100 rows": "update run/small.rbf new",
        "`export --to onnx`": "export run/small.rbf --to onnx",
    }.items():
        yield label, run_command(*arguments.split(), cwd=directory)[0]


def measure_features(options):
    shrink, times = 10 if options.quick else 1, {}
    with tempfile.TemporaryDirectory() as directory:  # loads the compiled loops
        list(measure_python_calls(*to_frame(*make_mixture(200, 10)), Path(directory)))
    for shape, (X, y) in {
        "small": to_frame(*make_mixture(300, 10)),
        "tall": to_frame(*make_mixture(100_000 // shrink, 20)),
        "wide": to_frame(*make_mixture(600, 5000 // shrink)),
        "sparse": make_word_counts(10_000 // shrink, 20_000 // shrink),
        "many levels": make_high_cardinality_table(20_000 // shrink),
    }.items():
        with tempfile.TemporaryDirectory() as directory:
            for label, seconds in (
                *measure_python_calls(X, y, Path(directory)),
                *measure_commands(X, y, Path(directory)),
            ):
                times.setdefault(label, {})[shape] = seconds
    for label, by_shape in times.items():
        note = ", ".join(f"{shape} {seconds:.3g} s" for shape, seconds in by_shape.items())
        yield Measurement(label, sum(by_shape.values()), note=note)
