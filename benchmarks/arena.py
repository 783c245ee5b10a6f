"""The default search on TabArena's tables, beside a default CatBoost timed in the same run on the same core.

The error is 1 − ROC AUC for two classes, log loss for more, and RMSE for numbers. The win rate is the share
of the benchmark's published methods with a larger error; they were run on fold 0, so only that fold has one.
From OpenML the folds are drawn here, and there is no win rate. Nothing is kept from one run to the next.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_tables import format_markdown
from scipy.stats import gmean
from sklearn.datasets import fetch_openml
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits
from timing import measure_time

import rbfkit

OPENML = {
    "blood-transfusion-service-center": 46913, "diabetes": 46921, "credit-g": 46918, "qsar-biodeg": 46952,
    "Fitness_Club": 46927, "Marketing_Campaign": 46940, "churn": 46915,
    "polish_companies_bankruptcy": 46950, "jm1": 46979, "online_shoppers_intention": 46947,
    "in_vehicle_coupon_recommendation": 46937, "Amazon_employee_access": 46905, "GiveMeSomeCredit": 46929,
    "anneal": 46906, "website_phishing": 46963, "splice": 46958, "concrete_compressive_strength": 46917,
    "healthcare_insurance_expenses": 46931, "Another-Dataset-on-used-Fiat-500": 46907,
    "wine_quality": 46964, "houses": 46934, "physiochemical_protein": 46949,
}  # fmt: skip
FORMATS = {
    "rows": ",.0f",
    "nodes": ",.0f",
    "win rate": ".2f",
    "over published": ".3f",
    "over CatBoost": ".3f",
}
FORMATS |= {"seconds": ".1f", "CatBoost seconds": ".1f", "fits of CatBoost": ".1f", "coverage": ".3f"}
FORMATS |= {"error": ".4g", "CatBoost": ".4g", "interval score": ".2f"}
FORMATS |= {"small error": ".4g", "small over published": ".3f", "small coverage": ".3f"}
FORMATS |= {"small KB": ".1f", "small seconds": ".1f", "time over predict's": ".1f"}
COVERAGE = 0.9


def load_table(name, directory):
    """Features, with categories as such; the target, as floats or as class codes; and each row's fold."""
    if directory is None:
        X, y = fetch_openml(data_id=OPENML[name], return_X_y=True, as_frame=True)
        is_regression, categorical_names = pd.api.types.is_numeric_dtype(y), []
        folds = np.zeros(len(y), int)
        splitter = (KFold if is_regression else StratifiedKFold)(3, shuffle=True, random_state=0)
        for fold, (_, test) in enumerate(splitter.split(X, y)):
            folds[test] = fold
    else:
        metadata = pd.read_csv(directory / "index.csv", index_col="name", keep_default_na=False).loc[name]
        X = pd.read_csv(directory / f"{name}.csv.gz")
        y, folds = X.pop("target"), X.pop("fold").to_numpy()
        is_regression, categorical_names = metadata.task == "regression", metadata.categorical.split("|")
    X = X.astype({column: "category" for column in X if column in categorical_names})
    return X, y.to_numpy(float) if is_regression else np.unique(y.astype(str), return_inverse=True)[1], folds


def compute_error(model, X, y):
    if y.dtype == float:
        return root_mean_squared_error(y, model.predict(X))
    p = model.predict_proba(X)
    return 1 - roc_auc_score(y, p[:, 1]) if p.shape[1] == 2 else log_loss(y, p, labels=range(p.shape[1]))


def measure_fit_time(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def run_catboost(X, y, test):
    from catboost import CatBoostClassifier, CatBoostRegressor

    categories = list(X.select_dtypes(exclude=["number", "bool"]))
    X = X.assign(**{column: X[column].astype(object).map(str) for column in categories})
    kind = CatBoostRegressor if y.dtype == float else CatBoostClassifier
    model = kind(cat_features=categories, thread_count=1, verbose=False, allow_writing_files=False)
    seconds = measure_fit_time(model, X[~test], y[~test])
    return {"CatBoost": compute_error(model, X[test], y[test]), "CatBoost seconds": seconds}


def run_rbfkit(X, y, test):
    kind = rbfkit.RBFRegressorCV if y.dtype == float else rbfkit.RBFClassifierCV
    model = kind(random_state=0, n_jobs=1)
    seconds = measure_fit_time(model, X[~test], y[~test])
    compute_metrics = (
        compute_regression_metrics
        if y.dtype == float
        else lambda *arguments: {"error": compute_error(*arguments)}
    )
    start = time.perf_counter()
    small = model.distill(X[~test])
    small_record = {"seconds": time.perf_counter() - start, "KB": measure_compiled_size(small) / 1000}
    small_record = {
        f"small {name}": value
        for name, value in (small_record | compute_metrics(small, X[test], y[test])).items()
    }
    return (
        compute_metrics(model, X[test], y[test])
        | {"nodes": model.n_hidden_nodes_, "seconds": seconds}
        | small_record
    )


def measure_compiled_size(model):
    """The bytes of code and tables in the exported C's object file."""
    with tempfile.TemporaryDirectory() as directory:
        model.export(Path(directory) / "model.c")
        subprocess.run(["cc", "-std=c99", "-O2", "-c", "model.c"], cwd=directory, check=True)
        return int(subprocess.check_output(["size", "model.o"], cwd=directory).splitlines()[1].split()[3])


def compute_regression_metrics(model, X, y):
    """The interval score is over that of the constant width which, with hindsight, covers as asked."""

    def score(low, high):
        return np.mean(high - low + 2 / (1 - COVERAGE) * (np.maximum(low - y, 0) + np.maximum(y - high, 0)))

    model.predict_interval(X[:1])  # factorizes the posterior, once for each loaded model
    interval_seconds, (low, high) = measure_time(lambda: model.predict_interval(X, COVERAGE))
    predict_seconds, predicted = measure_time(lambda: model.predict(X))
    half = np.quantile(np.abs(y - predicted), COVERAGE)
    return {
        "error": root_mean_squared_error(y, predicted),
        "coverage": np.mean((low <= y) & (y <= high)),
        "interval score": score(low, high) / score(predicted - half, predicted + half),
        "time over predict's": interval_seconds / predict_seconds,
    }


def run_table(name, directory, fold):
    X, y, folds = load_table(name, directory)
    record = {"rows": len(y)} | run_rbfkit(X, y, folds == fold) | run_catboost(X, y, folds == fold)
    record["over CatBoost"] = record["error"] / record["CatBoost"]
    record["fits of CatBoost"] = record["seconds"] / record["CatBoost seconds"]
    if directory is not None and fold == 0:
        published = pd.read_csv(directory / "published.csv").query("name == @name").set_index("method").error
        record["win rate"] = np.mean(published > record["error"])
        record["over published"] = record["error"] / published["CAT (default)"]
        record["small over published"] = record["small error"] / published["CAT (default)"]
    return record


def format_with_means(table, columns):
    """Ratios are averaged geometrically."""
    table = table[[column for column in columns if column in table]].copy()
    ratios = table.filter(
        ["over published", "small over published", "over CatBoost", "fits of CatBoost"]
    ).apply(gmean)
    arithmetic_means = table.filter(
        [
            "win rate",
            "seconds",
            "CatBoost seconds",
            "coverage",
            "interval score",
            "small coverage",
            "small seconds",
        ]
    ).mean()
    table.loc["**mean**"] = pd.concat([ratios, arithmetic_means])
    return format_markdown(table, FORMATS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help="by default all")
    parser.add_argument("--data", type=Path, help="the directory with index.csv; without it, from OpenML")
    parser.add_argument("--fold", type=int, default=0, choices=range(3), help="the one to test on")
    options = parser.parse_args()
    all_names = pd.read_csv(options.data / "index.csv").name if options.data else OPENML
    warnings.simplefilter("ignore")
    records = {}
    with threadpool_limits(1):
        for name in options.sets or all_names:
            records[name] = run_table(name, options.data, options.fold)
            print(name, *(f"{key}={value:.5g}" for key, value in records[name].items()), sep=", ", flush=True)
    table = pd.DataFrame.from_dict(records, orient="index")
    scores = ["rows", "error", "win rate", "over published", "over CatBoost", "nodes"]
    print(f"\n{format_with_means(table, [*scores, 'seconds', 'CatBoost seconds', 'fits of CatBoost'])}")
    print(format_with_means(table, ["small error", "small over published", "small KB", "small seconds"]))
    print(f"The median size as C is {table['small KB'].median():.1f} KB.\n")
    if "coverage" in table:
        print(
            format_with_means(
                table.dropna(subset="coverage"),
                ["coverage", "interval score", "time over predict's", "small coverage"],
            )
        )


if __name__ == "__main__":
    main()
