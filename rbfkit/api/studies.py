"""`optimize` and `compare`."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rbfkit.api.inputs import PreparedStudy, StudyRequest, prepare_study
from rbfkit.api.outputs import write_comparison, write_ranking, write_result
from rbfkit.api.results import Comparison, Result
from rbfkit.api.trials import copy_to_storage, open_storage
from rbfkit.data.findings import emit_warnings
from rbfkit.errors import RbfkitError, warn_user
from rbfkit.estimators import make_estimator
from rbfkit.inspection.importance import sample_training_rows
from rbfkit.inspection.target_effects import compute_target_effects
from rbfkit.settings import Settings
from rbfkit.study.comparison import summarize_comparison
from rbfkit.study.output_directory import StudyDirectory, lock_output_directory
from rbfkit.study.plan import Plan
from rbfkit.study.ranking import summarize_datasets
from rbfkit.study.run import ProgressCallback, run_plans
from rbfkit.study.spec import StudySpec
from rbfkit.study.summary import OptimizeOutcome, summarize_optimization
from rbfkit.tasks.base import TaskKind
from rbfkit.warning_filters import preserve_warning_filters

MAX_RECORDED_EFFECTS = 12  # columns for each target


def optimize(
    study: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    target: str | list[str] | None = None,
    task: TaskKind | None = None,
    groups: Any = None,
    trials: int | None = None,
    metric: str | None = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    storage: str | Path | None = None,
    with_rows: bool = False,
) -> Result:
    """Score a search by nested cross-validation, and run it on all rows for the final model.

    Parameters
    ----------
    study : StudySpec, dict, str or Path, default=None
        The study, a dict of its blocks, or the path of a study or data file. For the default search, pass the
        table here instead: `optimize(X, y)` or `optimize(frame, target="class")`.
    X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features), default=None
        An in-memory table, which replaces the study's `data.path`.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        The target values, unless `target` names them.
    target : str or list of str, default=None
        The name of the target column, or of several.
    task : {'classification', 'regression'}, default=None
        Needed only if the target could be either.
    groups : str or array-like of shape (n_samples,), default=None
        A column name, or a group id per row. No fold splits a group.
    trials : int, default=None
        Overrides `search.trials`.
    metric : str, default=None
        Overrides `search.metric`.
    out : str or Path, default=None
        The output directory, from which an unfinished run resumes. By default no file is written.
    jobs : int, default=None
        The number of processes; by default the number of available cores.
    scheduler : str, default=None
        The address of a Dask scheduler.
    storage : str or Path, default=None
        An Optuna storage URL, or a SQLite file, to which the trials are copied.
    with_rows : bool, default=False
        Whether the report in `out` plots individual rows. Such a report discloses them.

    Returns
    -------
    result : Result
        The nested score, the final model and the details of every fold.

    Warns
    -----
    RbfkitWarning
        For each finding of the data checks, and each warning about the result.

    Examples
    --------
    >>> import rbfkit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> study = {"network": {"hidden_nodes": 8}, "validation": {"outer": 3}, "search": {"small_nodes": 0}}
    >>> result = rbfkit.optimize(study, X, y, task="classification", jobs=1)
    >>> result.score.mean > 0.8
    True
    >>> result.model.predict(X[:2])
    array([0, 0])
    """
    overrides: dict[str, Any] = {"data__target": target, "data__task": task}
    overrides |= {"search__trials": trials, "search__metric": metric}
    with preserve_warning_filters():
        request = _build_request(study, X, y, groups, overrides)
        prepared = prepare_study("optimize", request)
        emit_warnings(prepared.plan.dataset.findings, stacklevel=2)
        result = run_optimize(prepared, out, jobs, scheduler, storage, ProgressCallback(), with_rows)
        warn_user(*result.summary.get_result_warnings(), stacklevel=2)
    if isinstance(request.X, pd.DataFrame) and prepared.spec.table.test is None:
        rows, name = result.predictions["row"].to_numpy(), prepared.spec.table.id
        result.predictions.index = request.X.index[rows]
        if name in request.X.columns:  # restore the ids' dtype; the plan has them as strings
            result.predictions.isetitem(1, request.X[name].iloc[rows].array)
    return result


def compare(
    study: Any,
    X: Any = None,
    y: Any = None,
    *,
    target: str | list[str] | None = None,
    task: TaskKind | None = None,
    groups: Any = None,
    trials: int | None = None,
    metric: str | None = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    with_rows: bool = False,
) -> Comparison:
    """Score every combination in the study's `compare` block, and its baselines, on the same folds.

    Parameters
    ----------
    study : StudySpec, dict, str or Path
        The study, a dict of its blocks, or the path of a study file. Its `data` may list several tables.
    X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features), default=None
        An in-memory table, which replaces the study's `data.path`. For several tables, a dict from each name
        to a DataFrame or to `(X, y)`.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        The target values, unless `target` names them.
    target : str or list of str, default=None
        The name of the target column, or of several.
    task : {'classification', 'regression'}, default=None
        Needed only if the target could be either.
    groups : str or array-like of shape (n_samples,), default=None
        A column name, or a group id per row. No fold splits a group.
    trials : int, default=None
        Overrides `search.trials`.
    metric : str, default=None
        Overrides `search.metric`.
    out : str or Path, default=None
        The output directory, from which an unfinished run resumes. By default no file is written.
    jobs : int, default=None
        The number of processes; by default the number of available cores.
    scheduler : str, default=None
        The address of a Dask scheduler.
    with_rows : bool, default=False
        Whether the report in `out` plots individual rows. Such a report discloses them.

    Returns
    -------
    comparison : Comparison
        The score of every method, and the significance test of every pair.

    Warns
    -----
    RbfkitWarning
        For each finding of the data checks, and each warning about the result.

    Examples
    --------
    >>> import rbfkit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> study = {"network": {"ridge": 0.1}, "compare": {"hidden_nodes": [4, 8]}, "validation": {"outer": 3}}
    >>> comparison = rbfkit.compare(study, X, y, task="classification", jobs=1)
    >>> comparison.table["mean_hidden_nodes"].dropna().tolist()  # a baseline has none
    [4.0, 8.0]
    """
    overrides: dict[str, Any] = {"data__target": target, "data__task": task}
    overrides |= {"search__trials": trials, "search__metric": metric}
    with preserve_warning_filters():
        prepared = prepare_study("compare", _build_request(study, X, y, groups, overrides))
        for plan in prepared.plans:
            emit_warnings(plan.dataset.findings, stacklevel=2)
        comparison = run_compare(prepared, out, jobs, scheduler, ProgressCallback(), with_rows=with_rows)
        warn_user(*comparison.summary.get_result_warnings(), stacklevel=2)
    return comparison


def run_optimize(
    prepared: PreparedStudy,
    out: str | Path | None,
    jobs: int | None,
    scheduler: str | None,
    storage: str | Path | None,
    callback: ProgressCallback,
    with_rows: bool = False,
) -> Result:
    """Run a prepared `optimize` study, and write its files if `out` is set."""
    plan, store = prepared.plan, open_storage(storage) if storage else None
    registry = prepared.spec.load_registry()  # load first, since a plugin may be edited during the run
    with _open_output(out, prepared.plans) as directory:
        (results,) = run_plans([plan], directory, jobs, scheduler, callback)
        outcome = _add_target_effects(summarize_optimization(plan, results, registry))
        if directory:
            write_result(directory.path, outcome, with_rows)
    small = make_estimator(outcome.small_model) if outcome.small_model else None
    model = make_estimator(outcome.model)
    result = Result(outcome.summary, model, outcome.trials, outcome.predictions, small)
    if store:
        copy_to_storage(result.studies, store, f"{prepared.name}-{plan.fingerprint}")
    return result


def _add_target_effects(outcome: OptimizeOutcome) -> OptimizeOutcome:
    model, summary = outcome.model, outcome.summary
    if not summary.by_target:
        return outcome
    sample = sample_training_rows(model, outcome.plan.dataset, outcome.plan.seed)
    effects = compute_target_effects(model, sample.features, MAX_RECORDED_EFFECTS)
    targets = [target.model_copy(update={"effects": effects[target.name]}) for target in summary.by_target]
    return replace(outcome, summary=summary.model_copy(update={"by_target": targets}))


def run_compare(
    prepared: PreparedStudy,
    out: str | Path | None,
    jobs: int | None,
    scheduler: str | None,
    callback: ProgressCallback,
    reuse_directories: Iterable[Path] = (),
    with_rows: bool = False,
) -> Comparison:
    """Run a prepared comparison, reusing checkpoints of the same methods from `reuse_directories`."""
    with _open_output(out, prepared.plans) as directory:
        if directory:
            directory.copy_checkpoints(prepared.plans, reuse_directories)
        results = run_plans(prepared.plans, directory, jobs, scheduler, callback)
        tables = list(map(summarize_comparison, prepared.plans, results, strict=True))
        if len(tables) == 1:
            if directory:
                write_comparison(directory.path, tables[0], with_rows)
            return Comparison(tables[0].summary, tables[0].trials)
        outcome = summarize_datasets(tables)
        trials = pd.concat({table.summary.data.name: table.trials for table in tables}, names=["data", None])
        comparison = Comparison(outcome.summary, trials.reset_index("data").reset_index(drop=True))
        if directory:
            write_ranking(directory.path, outcome, comparison, with_rows)
    return comparison


def _open_output(out: str | Path | None, plans: list[Plan]) -> AbstractContextManager[StudyDirectory | None]:
    return nullcontext() if out is None else lock_output_directory(Path(out), plans)


def _build_request(study: Any, X: Any, y: Any, groups: Any, overrides: dict[str, Any]) -> StudyRequest:
    """Return the request for a Python call, whose first argument may be a table instead of a study."""
    if isinstance(study, Settings) and not isinstance(study, StudySpec):
        raise RbfkitError(f"Expected a study, not a {type(study).__name__}. Write StudySpec(network=...).")
    if not isinstance(study, StudySpec | Mapping | str | Path | None):
        study, X, y = None, study, y if X is None else X
    if isinstance(y, str):
        raise RbfkitError(f"y must have one value per row. To name a column, write target={y!r}.")
    if isinstance(groups, str):
        return StudyRequest(study, overrides | {"data__groups": groups}, X, y)
    return StudyRequest(study, overrides, X, y, groups)
