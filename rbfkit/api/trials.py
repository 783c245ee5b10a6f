"""Read `trials.csv`, and convert trials to Optuna studies for Optuna's plots and dashboard."""

import io
import sqlite3
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from rbfkit.data.csv_writer import format_csv
from rbfkit.errors import RbfkitError, warn_user
from rbfkit.search.optimizer import suppress_optuna_output
from rbfkit.search.trials import FINAL_FOLD_NAME, TRIAL_DTYPES
from rbfkit.study.records import ComparisonSummary, MultiDatasetSummary, Summary
from rbfkit.tasks.metrics import METRICS

OPTUNA_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}

Storage = optuna.storages.BaseStorage | str


def parse_result_csv(text: str, choices: Mapping[str, list[Any]], dtype: Mapping[str, Any]) -> pd.DataFrame:
    """Parse a CSV file that rbfkit wrote.

    `choices` maps a column to its possible values, to restore their types and undo the formula escape `'`.
    """

    def read_csv(text: str, dtype: Any) -> pd.DataFrame:
        options = {"keep_default_na": False, "na_values": [""], "low_memory": False}
        return pd.read_csv(io.StringIO(text), dtype=dtype, **options)

    frame = read_csv(text, {**dtype, **dict.fromkeys(choices, str)})
    for name in choices.keys() & set(frame.columns):
        serialized = read_csv(format_csv(pd.DataFrame({name: choices[name]})), str)[name]
        frame[name] = frame[name].map(dict(zip(serialized, choices[name], strict=True)))
    return frame


def read_trials(text: str, summary: Summary | ComparisonSummary | MultiDatasetSummary) -> pd.DataFrame:
    """Parse `trials.csv` into the dtypes of `Result.trials`."""
    column_values: dict[str, list[Any]] = {}
    if isinstance(summary, Summary):
        column_values["fold"] = [*(fold.fold for fold in summary.folds), FINAL_FOLD_NAME]
        choices = [name for name, json in summary.space.items() if "Categorical" in json]
    elif isinstance(summary, MultiDatasetSummary):
        column_values["data"] = [table.data.name for table in summary.tables]
        choices = [name for table in summary.tables for name in table.choices]
    else:
        choices = summary.choices
    return parse_result_csv(text, column_values, TRIAL_DTYPES | {f"params_{name}": str for name in choices})


def build_optuna_studies(summary: Summary, trials: pd.DataFrame) -> dict[str, optuna.Study]:
    space = {name: optuna.distributions.json_to_distribution(text) for name, text in summary.space.items()}
    is_loss = METRICS[summary.study["search"]["select_by"]].is_loss
    direction = StudyDirection.MINIMIZE if is_loss else StudyDirection.MAXIMIZE
    studies = {}
    for (repeat, fold), rows in trials.groupby(["repeat", "fold"], sort=False):
        name = FINAL_FOLD_NAME if fold == FINAL_FOLD_NAME else f"repeat {repeat} fold {fold}"
        with suppress_optuna_output():
            studies[name] = optuna.create_study(study_name=name, direction=direction)
        studies[name].add_trials([_build_frozen_trial(row, space) for row in rows.to_dict("records")])
    return studies


def _build_frozen_trial(row: Mapping[str, Any], space: Mapping[str, BaseDistribution]) -> FrozenTrial:
    types: dict[type, type] = {CategoricalDistribution: str, IntDistribution: int}
    params = {
        name: types.get(type(distribution), float)(row[f"params_{name}"])
        for name, distribution in space.items()
        if pd.notna(row.get(f"params_{name}"))
    }
    has_value = pd.notna(row["value"])
    return optuna.trial.create_trial(
        state=OPTUNA_STATES[row["state"]] if has_value else TrialState.FAIL,
        value=row["value"] if has_value else None,
        params=params,
        distributions={name: space[name] for name in params},
        user_attrs={key: row[key] for key in ("score", "hidden_nodes", "error") if pd.notna(row[key])},
    )


def open_storage(location: str | Path) -> Storage:
    """Return the Optuna storage, or its URL if it is locked, since the lock may end before the study does."""
    url = str(location) if "://" in str(location) else f"sqlite:///{location}"
    try:
        with suppress_optuna_output():
            return optuna.storages.RDBStorage(url)
    except Exception as error:  # each database driver has different exception types
        if getattr(_get_root_cause(error), "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            return url
        cause = str(error).partition("\n")[0]
        raise RbfkitError(f"Cannot open the storage: {cause} Pass a URL like sqlite:///trials.db.") from error


def copy_to_storage(studies: Mapping[str, optuna.Study], storage: Storage, prefix: str) -> None:
    """Copy `studies` to `storage`. A failure only warns, so that the caller still gets the result."""
    create_study = partial(optuna.create_study, storage=storage, load_if_exists=True)
    try:
        for name, study in studies.items():
            with suppress_optuna_output():
                copy = create_study(study_name=f"{prefix} {name}", direction=study.direction)
            # `prefix` includes the fingerprint, so any stored trials are the first of these.
            copy.add_trials(study.trials[len(copy.trials) :])
    except Exception as error:
        cause = str(_get_root_cause(error)).partition("\n")[0]
        hint = "Fix the storage and run the study again, with the same output directory, to copy the rest."
        message = f"Not all trials were copied to the storage ({cause}). The result is complete. {hint}"
        warn_user(message, stacklevel=4)


def _get_root_cause(error: BaseException) -> BaseException:
    """Return the database driver's error, which Optuna's wrapper misreports as an overlong value."""
    while error.__cause__:
        error = error.__cause__
    return error
