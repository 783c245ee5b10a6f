"""The `optimize`, `compare` and `check` commands."""

import glob
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from rbfkit.cli import options

if TYPE_CHECKING:
    from rbfkit.api.inputs import PreparedStudy
    from rbfkit.study.plan import Command


def optimize(
    context: Context,
    study: options.StudyFile,
    target: options.Target = None,
    out: options.OutputDirectory = None,
    jobs: options.Jobs = None,
    trials: options.Trials = None,
    max_hidden_nodes: Annotated[int | None, Option(min=1, metavar="N", help="The largest model.")] = None,
    coverage: options.Coverage = None,
    task: options.TaskName = None,
    target_bounds: options.TargetBounds = None,
    metric: options.Metric = None,
    positive: options.Positive = None,
    weights: options.Weights = None,
    id: options.Id = None,
    groups: options.Groups = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    missing_values: options.MissingValues = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    data: options.DataOverride = None,
    plugin: options.Plugin = None,
    scheduler: options.Scheduler = None,
    storage: Annotated[str | None, Option(metavar="URL", help="Copy trials to an Optuna storage.")] = None,
    with_rows: options.WithRows = False,
    json: options.Json = False,
) -> None:
    """Tune a network and score it by nested cross-validation.

    It saves the model, predictions and a report.
    Run the same command again to resume an interrupted study.

    \b
    Examples:
      rbfkit optimize study.yaml
      rbfkit optimize data.csv --target class --max-hidden-nodes 20
    """
    _start_workers(context, jobs, scheduler)
    overrides: dict[str, Any] = {"search__trials": trials, "search__metric": metric}
    overrides |= {"search__max_hidden_nodes": max_hidden_nodes, "validation__coverage": coverage}
    prepared = _prepare_study("optimize", context, study, data, plugins=plugin, **overrides)
    from rbfkit.api.studies import run_optimize
    from rbfkit.cli.progress import ProgressDisplay
    from rbfkit.cli.summaries import print_summary

    directory = out or _get_default_directory(prepared)
    with ProgressDisplay() as display:
        result = run_optimize(prepared, directory, jobs, scheduler, storage, display, with_rows)
    print_summary(result.summary, directory, json)


def compare(
    context: Context,
    study: Annotated[Path, Argument(metavar="STUDY", help="A study file with a `compare` block.")],
    target: options.Target = None,
    out: options.OutputDirectory = None,
    jobs: options.Jobs = None,
    trials: options.Trials = None,
    task: options.TaskName = None,
    target_bounds: options.TargetBounds = None,
    metric: options.Metric = None,
    positive: options.Positive = None,
    weights: options.Weights = None,
    id: options.Id = None,
    groups: options.Groups = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    missing_values: options.MissingValues = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    data: options.DataOverride = None,
    plugin: options.Plugin = None,
    scheduler: options.Scheduler = None,
    with_rows: options.WithRows = False,
    json: options.Json = False,
) -> None:
    """Score several methods on the same folds of one table or many, and test them.

    After a table or a method is added, only what is new runs.

    \b
    Examples, for a study with `compare: {clusterer: [kmeans, scc]}`:
      rbfkit compare study.yaml
      rbfkit compare study.yaml --data a.csv --data b.csv --target class
    """
    _start_workers(context, jobs, scheduler)
    overrides = {"search__trials": trials, "search__metric": metric}
    prepared = _prepare_study("compare", context, study, data, plugins=plugin, **overrides)
    from rbfkit.api.studies import run_compare
    from rbfkit.cli.progress import ProgressDisplay
    from rbfkit.cli.summaries import print_summary

    directory = out or _get_default_directory(prepared)
    with ProgressDisplay() as display:
        previous_directories = [] if out else directory.parent.glob(f"{glob.escape(prepared.name)}-*")
        comparison = run_compare(
            prepared, directory, jobs, scheduler, display, previous_directories, with_rows
        )
    print_summary(comparison.summary, directory, json)


def check(
    context: Context,
    study: options.StudyFile,
    target: options.Target = None,
    task: options.TaskName = None,
    target_bounds: options.TargetBounds = None,
    metric: options.Metric = None,
    positive: options.Positive = None,
    weights: options.Weights = None,
    id: options.Id = None,
    groups: options.Groups = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    missing_values: options.MissingValues = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    data: options.DataOverride = None,
    plugin: options.Plugin = None,
    json: options.Json = False,
) -> None:
    """Show what was read, what will be searched and what looks wrong.

    It fits nothing.

    \b
    Examples:
      rbfkit check study.yaml
      rbfkit check data.csv --target class
    """
    prepared = _prepare_study(None, context, study, data, plugins=plugin, search__metric=metric)
    from rbfkit.cli.check_output import print_check

    print_check(prepared.plans, json)


def _start_workers(context: Context, jobs: int | None, scheduler: str | None) -> None:
    from rbfkit.study.workers.spawn import prestart_workers

    context.with_resource(prestart_workers(1 if scheduler else jobs))


def _prepare_study(
    command: Command | None, context: Context, study: Path, data: options.DataOverride, **overrides: Any
) -> PreparedStudy:
    """Load `study` with the data options in `context` and with `overrides`, whose keys are `block__key`.

    The findings are printed, unless `command` is None.
    """
    from rbfkit.cli.terminal import print_status, report_findings

    print_status(f"Reading {study}", "dim")  # before the slow imports
    from rbfkit.api.inputs import StudyRequest, prepare_study

    changes = {f"data__{key}": value for key, value in options.get_data_settings(context).items()}
    prepared = prepare_study(command, StudyRequest(study, changes | overrides, files=data or ()))
    for plan in prepared.plans if command else ():
        prefix = f"{plan.dataset.name}: " if len(prepared.plans) > 1 else ""
        report_findings(replace(item, message=prefix + item.message) for item in plan.dataset.findings)
    return prepared


def _get_default_directory(prepared: PreparedStudy) -> Path:
    from rbfkit.study.output_directory import combine_fingerprints

    return Path("runs") / f"{prepared.name}-{combine_fingerprints(prepared.plans)}"
