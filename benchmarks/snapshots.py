"""Check that a change alters no result: record the files of varied studies, and compare them afterwards.

    python benchmarks/snapshots.py record DIRECTORY     # before the change
    python benchmarks/snapshots.py compare DIRECTORY    # after it, on the same machine

Each study's files, predictions, explanations, exports and updated model must match byte for byte.
A recorded model file may first be migrated to the current format.
"""

import argparse
import io
import json
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import rbfkit
from rbfkit.network.archive import unpack_archive
from rbfkit.network.model_file import load_model, serialize_model
from rbfkit.registry.registry import load_installed_registry

ROW_COUNT, NEW_ROW_COUNT = 240, 60
TARGETS = ["two", "three", "amount", "level", "p", "q", "r"]
UNSTABLE_KEYS = {"seconds", "path", "file_bytes"}
UNSTABLE_FILES = {"report.html", ".lock"}  # the report states the time taken
LEARNED = {"expand": True, "learn": 8, "layers": 2, "basis": "matern32", "max_categories": 10}
EVERY_ROW = {"clusterer": "random", "hidden_nodes": 1000}
SEARCHED = {"hidden_nodes": {"low": 4, "high": 24, "log": True}, "width": "tune"}
STUDIES = {
    "default-binary": {"data": {"target": "two"}, "search": {"trials": 6, "costs": {"yes": {"no": 3}}}},
    "default-regression": {"data": {"target": "level"}, "search": {"trials": 6}, "baselines": ["linear"]},
    "probit": {"data": {"target": "three"}, "network": LEARNED | EVERY_ROW | {"likelihood": "probit"}},
    "sparse-probit": {
        "data": {"target": ["p", "q", "r"]},
        "network": LEARNED | {"likelihood": "probit", "hidden_nodes": 20, "many_levels": "codes"},
    },
    "groups-weights": {
        "data": {"target": "amount", "groups": "patient", "weights": "weight"},
        "network": LEARNED | {"hidden_nodes": 20, "link": "log"},
    },
    "two-targets": {"data": {"target": ["amount", "level"]}, "network": SEARCHED | {"reducers": ["pca"]}},
    "time-order": {
        "data": {"target": "level"},
        "network": {"hidden_nodes": 12, "scale": "quantile", "max_categories": 10},
        "validation": {"order_by": "day"},
    },
    "refined": {
        "data": {"target": "three"},
        "network": {"hidden_nodes": 8, "refine": 60, "activation": "softmax"},
        "baselines": ["linear", "boosting", "knn"],
    },
    "scc": {
        "data": {"target": ["p", "q", "r"]},
        "network": {"clusterer": "scc", "spread": "cluster", "hidden_nodes": 16, "activation": "sigmoid"},
    },
    "harmonic-ensemble": {
        "data": {"target": "three"},
        "network": SEARCHED
        | {"clusterer": "k_harmonic_means", "reducers": ["mutual_information", "lda"], "ensemble_size": 2},
    },
    "manhattan": {
        "data": {"target": "two"},
        "network": EVERY_ROW
        | {"distance": "manhattan", "basis": "laplacian", "penalty": "norm", "reducers": ["relevance"]},
    },
    "sparse-matrix": {"data": {"target": "two"}, "network": {"hidden_nodes": 20, "ols_nodes": 8, "ridge": 0}},
    "comparison": {
        "data": {"target": "three"},
        "network": {"hidden_nodes": 8},
        "compare": {"clusterer": ["kmeans", "fuzzy_cmeans"]},
        "baselines": ["tree"],
    },
}


def make_table(row_count, seed):
    """Return a table with every column type, missing values, an outlier and a target for each task."""
    rng = np.random.default_rng(seed)
    before, change, size = (
        rng.normal(50, 20, row_count),
        rng.normal(size=row_count),
        rng.normal(size=row_count),
    )
    color = rng.choice(["red", "green", "blue"], row_count)
    signal = change + np.sin(2 * size) + (color == "red") + 0.3 * rng.normal(size=row_count)
    table = pd.DataFrame(
        {
            "before": before,
            "after": before + change,
            "size": size,
            "count": rng.poisson(1.5, row_count).astype(float),
            "color": color,
            "town": rng.choice([f"town {letter}" for letter in "abcdefghijklmnop"], row_count),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 800, row_count), "D"),
            "patient": np.arange(row_count) // 3,
            "weight": rng.uniform(0.5, 2, row_count),
            "two": np.where(signal > 0, "yes", "no"),
            "three": np.array(["low", "middle", "top"])[np.digitize(signal, [-0.5, 1])],
            "amount": np.exp(signal / 2),
            "level": signal,
            "p": (signal > 0).astype(int),
            "q": (size > 0.5).astype(int),
            "r": (before > 55).astype(int),
        }
    )
    table.loc[::17, "size"], table.loc[3::19, "color"], table.loc[7, "count"] = np.nan, None, 1e6
    return table


def select_inputs(name, table):
    """Return the features of the study `name`, with its group and weight columns, and its targets."""
    data = STUDIES[name]["data"]
    if name == "sparse-matrix":
        return sparse.csr_array(table[["before", "after", "size"]].fillna(0).clip(lower=0)), table[
            data["target"]
        ]
    unused = [column for column in ("patient", "weight") if column not in data.values()]
    return table.drop(columns=[*TARGETS, *unused]), table[data["target"]]


def run_study(name, directory):
    study = {"baselines": []} | STUDIES[name]
    study["search"] = {"trials": 3, "small_nodes": 8} | study.get("search", {})
    study["validation"] = {"outer": 2, "inner": 2} | study.get("validation", {})
    run = rbfkit.compare if "compare" in study else rbfkit.optimize
    X, y = select_inputs(name, make_table(ROW_COUNT, seed=0))
    if sparse.issparse(X):
        result = run(
            {key: block for key, block in study.items() if key != "data"}, X, y, out=directory, jobs=1
        )
    else:
        study["data"] = study["data"] | {"keep": "day"}
        result = run(study, X.join(y), out=directory, jobs=1)
    if "compare" not in study:
        for model_name in ("model", "small"):
            use_model(getattr(result, model_name), name, directory / model_name)


def use_model(estimator, study_name, stem):
    """Write what `estimator` gives for new rows, its export, and its file after an update."""
    X, y = select_inputs(study_name, make_table(NEW_ROW_COUNT, seed=1))
    if hasattr(estimator, "classes_"):
        arrays = [estimator.predict_proba(X)]
    else:
        arrays = [estimator.predict(X), *estimator.predict_interval(X), estimator.gradient(X)]
    output = y.columns[0] if y.ndim == 2 else None
    arrays += [estimator.distance(X), estimator.contributions(X[:2], output=output).select_dtypes("number")]
    np.savetxt(f"{stem}-outputs.txt", np.concatenate([np.ravel(array) for array in arrays]))
    estimator.prototypes().to_csv(f"{stem}-prototypes.csv")
    exported = estimator.export(f"{stem}.py", with_rows=True)
    Path(f"{stem}.py").unlink()  # its identifiers and comments are free to change
    Path(f"{stem}-export.txt").write_text(str(exported.difference < 1e-6))
    try:
        estimator.partial_fit(X, y).save(f"{stem}-updated.rbf")
    except rbfkit.RbfkitError:  # a large average cannot be updated
        Path(f"{stem}-updated.rbf").write_text("rejected")


def read_stable_content(path):
    """Return the content of `path` without timings."""
    if path.suffix == ".json":
        return json.loads(
            path.read_bytes(),
            object_hook=lambda block: {key: block[key] for key in block.keys() - UNSTABLE_KEYS},
        )
    if path.name == "trials.csv":
        return pd.read_csv(path, dtype=str).drop(columns="seconds").to_csv()
    return path.read_bytes()


def have_same_content(expected_path, actual_path):
    """Return whether the files match, if need be after loading and re-serializing a recorded model."""
    actual = read_stable_content(actual_path)
    if read_stable_content(expected_path) == actual:
        return True
    if expected_path.suffix != ".rbf" or not zipfile.is_zipfile(expected_path):
        return False
    migrated = serialize_model(load_model(expected_path, load_installed_registry()))
    return zipfile.is_zipfile(actual_path) and inline_arrays(migrated) == inline_arrays(actual)


def inline_arrays(archive):
    """Return a model's header with each array inlined, since a migration may copy arrays that parts share."""
    header, arrays = unpack_archive(io.BytesIO(archive))
    contents = {path: (array.dtype, array.shape, array.tobytes()) for path, array in arrays.items()}
    return json.loads(
        json.dumps(header), object_hook=lambda part: contents[part["array"]] if "array" in part else part
    )


def list_files(directory):
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {path for path in paths if "checkpoints" not in path.parts and path.name not in UNSTABLE_FILES}


def find_differences(expected_directory, actual_directory):
    expected, actual = list_files(expected_directory), list_files(actual_directory)
    changed = {
        path
        for path in expected & actual
        if not have_same_content(expected_directory / path, actual_directory / path)
    }
    return sorted(map(str, changed | (expected ^ actual)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("studies", nargs="*", help=f"by default all: {', '.join(STUDIES)}")
    options = parser.parse_args()
    warnings.simplefilter("ignore", rbfkit.RbfkitWarning)
    output_directory = options.directory if options.action == "record" else Path(tempfile.mkdtemp())
    failure_count = 0
    for name in options.studies or STUDIES:
        run_study(name, output_directory / name)
        if options.action == "compare":
            differences = find_differences(options.directory / name, output_directory / name)
            print(f"{name}: {', '.join(differences) or 'identical'}")
            failure_count += bool(differences)
    if failure_count:
        sys.exit(f"{failure_count} studies differ. Their new files are in {output_directory}.")


if __name__ == "__main__":
    main()
