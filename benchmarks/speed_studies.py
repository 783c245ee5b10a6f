"""The sections of `speed.py` that time whole searches and commands."""

import tempfile
from pathlib import Path

import baselines
import datasets
import numpy as np
import pandas as pd
from timing import Measurement, make_mixture, measure_time, run_command, run_python

import rbfkit


def load_tables(options, names, quick_rows):
    if options.quick:
        X, y = make_mixture(quick_rows, 12)
        return [("generated", pd.DataFrame(X).add_prefix("f"), y)]
    return [(name, *datasets.load_dataset(name, options.data)) for name in names]


def score_baseline(fit_baseline, X, y, train, test):
    encoder = baselines.make_encoder().fit(X.iloc[train])
    model = fit_baseline(encoder.transform(X.iloc[train]), y[train])
    return np.mean(model.predict(encoder.transform(X.iloc[test])) == y[test])


def measure_against_hand_wired(options):
    """The same space, trials and outer folds on both sides; each ends with a search on all rows."""
    for name, X, y in load_tables(
        options, ["iris", "breast", "diabetes", "yeast-sl", "car", "pen-based"], 1000
    ):
        features = baselines.make_encoder().fit_transform(X).shape[1]
        network = {
            "reducers": [{"name": "pearson", "n_features": {"low": max(1, features // 2), "high": features}}],
            "hidden_nodes": {"low": 4, "high": 256, "log": True},
            "width": {"low": 0.2, "high": 5, "log": True},
        }
        study = {
            "network": network,
            "search": {"trials": baselines.TRIALS, "small_nodes": 0},
            "baselines": [],
        }
        rbfkit.optimize(study, X, y, trials=2, jobs=1)
        rbfkit_time, result = measure_time(lambda: rbfkit.optimize(study, X, y, jobs=1))
        folds = [*datasets.make_outer_folds(y), (np.arange(len(y)),) * 2]
        baseline_time, scores = measure_time(
            lambda: [score_baseline(baselines.fit_hand_wired, X, y, *fold) for fold in folds]
        )
        note = f"accuracy {result.score.mean:.4f} against {np.mean(scores[:5]):.4f}"
        yield Measurement(f"study, {name} ({len(y):,} rows)", rbfkit_time, "hand-wired", baseline_time, note)


def measure_default_search(options, max_rows=None):
    """The search and refit of the first outer fold."""
    rbfkit.RBFClassifierCV(random_state=0).fit(*make_mixture(200, 100))
    for name, X, y in load_tables(options, ["letter", "magic"], 1000):
        if max_rows:
            rows = np.random.default_rng(0).permutation(len(y))[:max_rows]
            X, y = X.iloc[rows], y[rows]
        train, test = datasets.make_outer_folds(y)[0]
        search = rbfkit.RBFClassifierCV(random_state=0, n_jobs=1)
        rbfkit_time, score = measure_time(
            lambda: search.fit(X.iloc[train], y[train]).score(X.iloc[test], y[test])
        )
        baseline_time, baseline_score = measure_time(
            lambda: score_baseline(baselines.fit_svc, X, y, train, test)
        )
        note = f"accuracy {score:.4f} against {baseline_score:.4f}"
        yield Measurement(
            f"default search, {name} ({len(y):,} rows)", rbfkit_time, "tuned SVC", baseline_time, note
        )


def measure_core_scaling(options):
    for name, X, y in load_tables(options, ["yeast-sl", "car"], 500):
        one, two = (measure_time(lambda: rbfkit.optimize(X, y, jobs=jobs)) for jobs in (1, 2))
        note = f"same predictions: {one[1].predictions.equals(two[1].predictions)}"
        yield Measurement(f"default study on two cores, {name}", two[0], "one core", one[0], note)
        searches = (rbfkit.RBFClassifierCV(random_state=0, n_jobs=jobs) for jobs in (1, 2))
        one, two = (measure_time(lambda: search.fit(X, y))[0] for search in searches)
        yield Measurement(f"`RBFClassifierCV` on two cores, {name}", two, "one core", one)


def measure_shapes(options):
    """The default search, once, in a new process, on generated data of each awkward shape."""
    shrink = 20 if options.quick else 1
    for label, call in {
        "tall": f"make_mixture({1_000_000 // shrink}, 20)",
        "wide": f"make_mixture(600, {6400 // shrink})",
        "sparse": f"make_word_counts({20_000 // shrink}, {50_000 // shrink})",
        "many labels": f"make_multilabel_data({5000 // shrink}, 100, 300)",
    }.items():
        code = (
            f"from timing import *; import rbfkit; X, y = {call}\n"
            "search = rbfkit.RBFClassifierCV(random_state=0, n_jobs=1)\n"
            "print(measure_time(lambda: search.fit(X, y))[0], f'{X.shape[0]:,} × {X.shape[1]:,}', sep=';')"
        )
        _, output, peak = run_python(code, cwd=Path(__file__).parent)
        seconds, size = output.strip().split(";")
        yield Measurement(f"default search, {label} ({size})", float(seconds), note=f"peak {peak:,.0f} MiB")


def measure_commands(options):
    """Whole processes, start-up included, on every core."""

    def measure_minimum(run, repeats=3):
        return min(run() for _ in range(repeats))

    rbfkit_time, baseline_time = (
        measure_minimum(lambda: run_command("--help"), 9),
        measure_minimum(lambda: run_python("import typer, rich.console"), 9),
    )
    yield Measurement("`rbfkit --help`", rbfkit_time[0], "importing typer and rich", baseline_time[0])
    with tempfile.TemporaryDirectory() as directory:
        tall = 20_000 if options.quick else 1_000_000
        for name, rows in {"one": 1, "small": 300, "bulk": tall // 10, "tall": tall}.items():
            X, y = make_mixture(rows, 20)
            pd.DataFrame(X.round(5)).add_prefix("f").assign(y=y).to_csv(
                f"{directory}/{name}.csv", index=False
            )
        Path(directory, "network.yaml").write_text("hidden_nodes: 100")
        Path(directory, "study.yaml").write_text(
            "data: {path: small.csv, target: y}\nnetwork: {width: tune}\nsearch: {trials: 10}\n"
            "compare: {clusterer: [kmeans, scc], hidden_nodes: [8, 32]}"
        )
        for label, arguments in {
            "`optimize`, 300 rows": "optimize small.csv --target y",
            "`compare`, 4 networks, 300 rows": "compare study.yaml",
            "`fit`, 300 rows": "fit network.yaml small.csv --target y",
            f"`fit`, {tall:,} rows": "fit network.yaml tall.csv --target y --out model.rbf",
            f"`predict`, {tall // 10:,} rows": "predict model.rbf bulk.csv --out p.csv",
        }.items():
            seconds, _, peak = run_command(*arguments.split(), cwd=directory)
            yield Measurement(f"command line: {label}", seconds, note=f"peak {peak:,.0f} MiB")
        one_row = ("predict", "model.rbf", "one.csv", "--out", "p.csv")
        rbfkit_time, baseline_time = (
            measure_minimum(lambda: run_command(*one_row, cwd=directory), 9),
            measure_minimum(lambda: run_python("import pandas"), 9),
        )
        yield Measurement(
            "command line: `predict`, 1 row", rbfkit_time[0], "importing pandas", baseline_time[0]
        )
        seconds, _, peak = run_command("check", "tall.csv", "--target", "y", cwd=directory)
        baseline_time = run_python("import pandas; pandas.read_csv('tall.csv')", cwd=directory)[0]
        yield Measurement(
            f"command line: `check`, {tall:,} rows",
            seconds,
            "pandas.read_csv",
            baseline_time,
            f"peak {peak:,.0f} MiB",
        )
