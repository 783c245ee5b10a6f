"""The results of `optimize` and `compare`, and loading saved models and results."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd

from rbfkit.api.trials import build_optuna_studies, parse_result_csv, read_trials
from rbfkit.dataset.prediction_columns import build_prediction_columns, build_target_columns
from rbfkit.errors import RbfkitError
from rbfkit.estimators import RBFClassifier, RBFRegressor, make_estimator
from rbfkit.inspection.html_repr import render_summary_html
from rbfkit.network.model import Model
from rbfkit.network.model_file import load_model
from rbfkit.registry.registry import load_installed_registry
from rbfkit.study.model_files import list_model_files
from rbfkit.study.output_directory import MANIFEST_VERSION, read_manifest
from rbfkit.study.records import ComparisonSummary, MultiDatasetSummary, Score, Summary


@dataclass(frozen=True, repr=False)
class Result:
    """The result of `optimize`.

    Attributes
    ----------
    summary : Summary
        The content of `result.json`.
    model : RBFClassifier or RBFRegressor
        The final model, from the same search on all rows.
    trials : DataFrame
        One row per trial of every search, as in `trials.csv`.
    predictions : DataFrame
        The held-out prediction of each row in each repeat, as in `predictions.csv`.
    small : RBFClassifier, RBFRegressor or None
        The distilled model, whose score is in `summary.small`. `summary.warnings` reports if it is much
        worse.

    Examples
    --------
    >>> import rbfkit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> study = {"network": {"hidden_nodes": 8}, "validation": {"outer": 3}, "search": {"small_nodes": 0}}
    >>> result = rbfkit.optimize(study, X, y, task="classification", jobs=1)
    >>> len(result.folds), len(result.predictions)
    (3, 150)
    >>> result.score.low <= result.score.mean <= result.score.high
    True
    """

    summary: Summary
    model: RBFClassifier | RBFRegressor
    trials: pd.DataFrame
    predictions: pd.DataFrame
    small: RBFClassifier | RBFRegressor | None = None

    @property
    def score(self) -> Score:
        """The mean score over the outer folds and its 95% confidence interval: `mean`, `low` and `high`."""
        return self.summary.score

    @property
    def metric(self) -> str:
        """The name of the metric of `score`."""
        return self.summary.metric

    @property
    def left_out(self) -> dict[str, str]:
        """A dict from each column that was excluded from the features to the reason."""
        return self.summary.left_out

    @property
    def folds(self) -> pd.DataFrame:
        """A DataFrame with one row per outer fold: its scores and its selected network."""
        keys = ("repeat", "fold", "rows", "score", "inner_score", "hidden_nodes", "features", "network")
        rows = [{key: getattr(fold, key) for key in keys} | fold.metrics for fold in self.summary.folds]
        return pd.DataFrame(rows)

    @cached_property
    def studies(self) -> dict[str, optuna.Study]:
        """A dict with an Optuna study per search, keyed `repeat 0 fold 0` and so on, and `final`."""
        return build_optuna_studies(self.summary, self.trials)

    def _repr_html_(self) -> str:
        summary = self.summary
        facts = {f"{summary.metric_label} [95% interval]": f"{self.score}"}
        facts |= {f"baseline: {name}": f"{score}" for name, score in summary.baselines.items()}
        facts |= {f"warning {number}": warning for number, warning in enumerate(summary.warnings, 1)}
        files = [
            [file.name.removesuffix(".rbf"), file.score.mean, file.node_count, file.recommendation]
            for file in list_model_files(summary)
        ]
        models = pd.DataFrame(files, columns=["attribute", summary.metric_label, "nodes", "use"])
        by_class = pd.DataFrame(map(vars, summary.by_class))
        by_target = pd.DataFrame({"target": t.name, "rows": t.rows} | t.metrics for t in summary.by_target)
        return render_summary_html(f"rbfkit study of {summary.data.name}", facts, models, by_class, by_target)

    def __repr__(self) -> str:
        return f"Result({self.metric}={self.score}, hidden_nodes={self.summary.final.hidden_nodes})"


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    summary : ComparisonSummary or MultiDatasetSummary
        The content of `result.json`. For several tables, `summary.tables` has the summary of each.
    trials : DataFrame
        One row per trial of every search, as in `trials.csv`.

    Examples
    --------
    >>> import rbfkit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> study = {"network": {"ridge": 0.1}, "compare": {"hidden_nodes": [4, 8]}, "validation": {"outer": 3}}
    >>> comparison = rbfkit.compare(study, X, y, task="classification", jobs=1)
    >>> comparison.table[["name", "mean", "low", "high"]].shape  # two networks and a baseline
    (3, 4)
    """

    summary: ComparisonSummary | MultiDatasetSummary
    trials: pd.DataFrame

    @property
    def verdict(self) -> str:
        """A sentence that summarizes which methods differ significantly."""
        return self.summary.verdict

    @property
    def table(self) -> pd.DataFrame:
        """The DataFrame in `comparison.csv`: for each table, one row per combination and per baseline."""
        tables = self.summary.tables if isinstance(self.summary, MultiDatasetSummary) else [self.summary]
        return pd.DataFrame(
            ({"data": summary.data.name} if len(tables) > 1 else {})
            | {"name": method.name, **method.labels, **method.score.model_dump(), "std": method.std}
            | {"mean_hidden_nodes": method.hidden_nodes, "mean_features": method.features, **method.metrics}
            | {f"{key}_{name}": x for name, scores in method.by_target.items() for key, x in scores.items()}
            | ({} if method.std_of_repeats is None else {"std_of_repeats": method.std_of_repeats})
            for summary in tables
            for method in [*summary.cells, *summary.baseline_cells]
        )

    @property
    def pairs(self) -> pd.DataFrame:
        """The DataFrame in `pairs.csv`: significance tests of each pair of methods, over folds or tables."""
        return pd.DataFrame(pair.model_dump() for pair in self.summary.pairs)

    @property
    def ranks(self) -> pd.DataFrame:
        """The DataFrame in `ranks.csv`: mean ranks, wins, ties and losses. It requires several tables."""
        if not isinstance(self.summary, MultiDatasetSummary):
            raise AttributeError("`ranks` requires several tables; this comparison has one. See `table`.")
        return pd.DataFrame(rank.model_dump() for rank in self.summary.ranks)

    def _repr_html_(self) -> str:
        ranks = [self.ranks] if isinstance(self.summary, MultiDatasetSummary) else []
        scores = self.table.filter(["data", "name", "mean", "low", "high", "mean_hidden_nodes"])
        return render_summary_html(self.verdict, {}, *ranks, scores)

    def __repr__(self) -> str:
        return f"Comparison({self.verdict!r})"


def load(path: str | Path, plugins: Iterable[str | Path] = ()) -> RBFClassifier | RBFRegressor:
    """Load a model file as a fitted estimator.

    Parameters
    ----------
    path : str or Path
        A `.rbf` file, as written by `save`, `rbfkit fit` or a study.
    plugins : iterable of str or Path, default=()
        Local Python files that define components of the model.

    Returns
    -------
    estimator : RBFClassifier or RBFRegressor
        The fitted estimator.

    Examples
    --------
    >>> import rbfkit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     rbfkit.RBFClassifier(random_state=0).fit(X, y).save(f"{directory}/model.rbf")
    ...     classifier = rbfkit.load(f"{directory}/model.rbf")
    >>> classifier.predict(X[:2])
    array([0, 0])
    """
    return make_estimator(load_model(Path(path), load_installed_registry().with_files(plugins)))


def load_result(path: str | Path, plugins: Iterable[str | Path] = ()) -> Result | Comparison:
    """Load the result of a finished study.

    Parameters
    ----------
    path : str or Path
        The study's output directory.
    plugins : iterable of str or Path, default=()
        Local Python files that define components of the model.

    Returns
    -------
    result : Result or Comparison
        The object that `optimize` or `compare` returned.

    Examples
    --------
    >>> import rbfkit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> study = {"network": {"hidden_nodes": 8}, "validation": {"outer": 3}, "search": {"small_nodes": 0}}
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     result = rbfkit.optimize(study, X, y, task="classification", out=directory, jobs=1)
    ...     rbfkit.load_result(directory).score == result.score
    True
    """
    path = Path(path)
    manifest = read_manifest(path)
    if manifest is None or not (path / "result.json").is_file():
        raise RbfkitError(f"{path} has no finished study. Check the path, or rerun the study to finish it.")
    if manifest.get("version") not in range(1, MANIFEST_VERSION + 1):
        raise RbfkitError(f"{path} is in a newer format than version {MANIFEST_VERSION}. Upgrade rbfkit.")
    model = load(path / "model.rbf", plugins) if (path / "model.rbf").exists() else None
    try:
        record = json.loads((path / "result.json").read_bytes())
        comparison_type = MultiDatasetSummary if "tables" in record else ComparisonSummary
        summary = (Summary if model else comparison_type).model_validate(record)
        trials = read_trials((path / "trials.csv").read_text("utf-8", newline=""), summary)
        if not isinstance(summary, Summary):
            return Comparison(summary, trials)
        assert model is not None
        predictions = _read_predictions(path / "predictions.csv", summary, model.model_)
        small = load(path / "small.rbf", plugins) if summary.small else None
        return Result(summary, model, trials, predictions, small)
    except (OSError, ValueError, TypeError) as error:
        raise RbfkitError(f"{path} is damaged ({str(error)[:200]}). Run the study again.") from error


def _read_predictions(path: Path, summary: Summary, model: Model) -> pd.DataFrame:
    """Read `predictions.csv` into the dtypes of the predictions of `model`."""
    task = model.task
    columns = build_prediction_columns(task, model.predict(model.background_features.take(slice(1))))
    columns |= build_target_columns(task, np.zeros((1, len(task.output_names))))
    types: dict[str, Any] = {name: a.dtype for name, a in columns.items() if a.dtype.kind in "iuf"}
    # The true labels may include classes that only the test set has.
    test_classes = [name for name in summary.data.classes if name not in map(str, task.output_names)]
    classes = [*task.output_names, *test_classes]
    choices: dict[str, list[Any]] = dict.fromkeys(columns.keys() - types, classes)
    choices["fold"] = [fold.fold for fold in summary.folds]
    if (name := summary.study["data"].get("id")) is not None:
        types[f"{name} (id)" if name in ("row", "repeat", "fold", *columns) else name] = str
    table = parse_result_csv(path.read_text("utf-8", newline=""), choices, types)
    if name is not None:
        table.isetitem(1, table.iloc[:, 1].fillna("").str.replace(r"^'(?=\s*[-+=@])", "", regex=True))
    return table
