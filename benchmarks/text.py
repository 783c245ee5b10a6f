"""The default search on tables with text, beside skrub, TF-IDF with a tuned linear model, and CatBoost.

The error is that of `arena.py`. Every method runs on one thread. `--scaling` instead times the text encoder
on generated text of growing size, each in a process of its own.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_tables import format_markdown
from arena import compute_error, measure_fit_time
from scipy.stats import gmean
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits
from timing import run_python

import rbfkit

SCALING_CODE = """
import sys, time, numpy as np, pandas as pd, rbfkit
rng, row_count = np.random.default_rng(0), int(sys.argv[1])
words = np.array(["".join(rng.choice(list("etaoinshrdlucm"), n)) for n in rng.integers(2, 10, 50_000)])
frequencies = 1 / np.arange(1, len(words) + 1)  # Zipf's law
indices = rng.choice(len(words), (row_count, 50), p=frequencies / frequencies.sum())
X = pd.DataFrame({"review": [" ".join(words[row]) for row in indices]})
y = rng.normal(size=len(words))[indices].sum(axis=1) > 0
start = time.perf_counter()
rbfkit.RBFClassifier({"hidden_nodes": 20}, n_jobs=1).fit(X, y)
print(time.perf_counter() - start)
"""


def load_table(name, directory):
    metadata = pd.read_csv(directory / "index.csv", index_col="name").loc[name]
    X = pd.read_csv(directory / f"{name}.csv.gz")
    y, folds = X.pop("target"), X.pop("fold").to_numpy()
    y = (
        y.to_numpy(float)
        if metadata.task == "regression"
        else np.unique(y.astype(str), return_inverse=True)[1]
    )
    return X, y, folds, metadata.text_columns.split(";")


def fill_strings(X):
    return X.fillna(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), ""))


def list_categories(X, text_columns):
    return [column for column in X.select_dtypes(exclude="number") if column not in text_columns]


def make_rbfkit(X, y, text_columns):
    kind = rbfkit.RBFRegressorCV if y.dtype == float else rbfkit.RBFClassifierCV
    return kind(random_state=0, n_jobs=1), X


def make_rbfkit_without_text(X, y, text_columns):
    return make_rbfkit(X.drop(columns=text_columns), y, [])


def make_skrub(X, y, text_columns):
    from skrub import tabular_pipeline

    return tabular_pipeline("regressor" if y.dtype == float else "classifier"), X


def make_linear(X, y, text_columns):
    vectorizer = make_union(
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True),
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
    )
    encoder = make_column_transformer(
        *((vectorizer, column) for column in text_columns),
        (OneHotEncoder(handle_unknown="ignore"), list_categories(X, text_columns)),
        (make_pipeline(SimpleImputer(), StandardScaler()), list(X.select_dtypes("number"))),
        sparse_threshold=1,
    )
    folds = KFold(3, shuffle=True, random_state=0)
    if y.dtype == float:
        search = GridSearchCV(Ridge(), {"alpha": np.geomspace(0.1, 100, 7)}, cv=folds)
    else:
        grid, scoring = {"C": np.geomspace(0.1, 10, 5)}, "roc_auc" if y.max() == 1 else "neg_log_loss"
        search = GridSearchCV(LogisticRegression(max_iter=200), grid, scoring=scoring, cv=folds)
    return make_pipeline(encoder, search), fill_strings(X)


def make_catboost(X, y, text_columns):
    from catboost import CatBoostClassifier, CatBoostRegressor

    categories = list_categories(X, text_columns)
    kind = CatBoostRegressor if y.dtype == float else CatBoostClassifier
    options = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    model = kind(cat_features=categories, text_features=text_columns, **options)
    return model, fill_strings(X).astype(dict.fromkeys(categories, str))


METHODS = {
    "rbfkit": make_rbfkit,
    "without text": make_rbfkit_without_text,
    "skrub": make_skrub,
    "linear": make_linear,
    "CatBoost": make_catboost,
}


def run_table(name, directory, fold, methods):
    X, y, folds, text_columns = load_table(name, directory)
    record, is_test = {}, folds == fold
    for method in methods:
        model, table = METHODS[method](X, y, text_columns)
        record[f"{method}, seconds"] = measure_fit_time(model, table[~is_test], y[~is_test])
        record[method] = compute_error(model, table[is_test], y[is_test])
        if method == "rbfkit":
            record["small model"] = compute_error(model.distill(table[~is_test]), table[is_test], y[is_test])
    print(name, *(f"{key}={value:.5g}" for key, value in record.items()), sep="; ", flush=True)
    return record


def print_scaling():
    for row_count in 10_000, 30_000, 100_000:
        _, output, peak = run_python(SCALING_CODE, str(row_count))
        print(f"{row_count:,} rows of 50 words: {float(output):.1f} s, peak {peak:,.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help="by default all")
    parser.add_argument("--data", type=Path, help="the directory with index.csv")
    parser.add_argument("--fold", type=int, default=0, choices=range(3), help="the one to test on")
    parser.add_argument("--methods", nargs="*", default=list(METHODS), choices=METHODS)
    parser.add_argument("--scaling", action="store_true")
    options = parser.parse_args()
    if options.scaling:
        return print_scaling()
    if not options.data:
        parser.error("--data is required, unless --scaling is given")
    warnings.simplefilter("ignore")
    names = options.sets or pd.read_csv(options.data / "index.csv").name
    with threadpool_limits(1):
        records = {name: run_table(name, options.data, options.fold, options.methods) for name in names}
    table = pd.DataFrame.from_dict(records, orient="index")
    table = table[sorted(table, key=lambda column: column.endswith("seconds"))]
    table.loc["**mean**"] = table.apply(gmean)
    return print(format_markdown(table, dict.fromkeys(table, ".4g")))


if __name__ == "__main__":
    main()
