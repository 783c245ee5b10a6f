"""The parts of the results that `optimize` and `compare` have in common."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from rbfkit.data.findings import select_messages
from rbfkit.dataset.task_descriptions import build_task_record
from rbfkit.errors import RbfkitError
from rbfkit.files import decode_path
from rbfkit.search.trials import FINAL_FOLD_NAME, convert_trials_to_frame, format_trial_failures
from rbfkit.study.baselines import describe_dummy, get_dummy_name
from rbfkit.study.fold_evaluation import FoldResult
from rbfkit.study.plan import Plan
from rbfkit.study.records import DataRecord
from rbfkit.study.score_aggregation import summarize_metric
from rbfkit.study.score_checks import check_against_dummy
from rbfkit.tasks.metrics import METRICS


def build_trial_table(plan: Plan, results: Sequence[FoldResult]) -> pd.DataFrame:
    """Return one row for each trial of each search. The column `cell` names the configuration."""
    job_labels = [{"repeat": fold.repeat, "fold": fold.name} for fold in plan.folds]
    if (final := plan.final_job_index) is not None:
        job_labels[final : final + 1] = [{"repeat": 0, "fold": FINAL_FOLD_NAME}]
    trials = [
        {"cell": configuration.name, **labels, **trial}
        for labels, job_result in zip(job_labels, results, strict=True)
        for configuration, result in zip(plan.configurations, job_result.configurations, strict=True)
        for trial in result.trials
    ]
    return convert_trials_to_frame(trials, ["cell", "repeat", "fold"])


def build_shared_fields(plan: Plan, results: Sequence[FoldResult]) -> dict[str, Any]:
    """Return the fields of `StudyRecord`, from the result of each job."""
    data, outer = plan.dataset, results[: len(plan.folds)]
    by_configuration = zip(*(result.configurations for result in outer), strict=True)
    scores = [summarize_metric(plan, plan.metric, [f.scores for f in folds]) for folds in by_configuration]
    if None in scores:
        message = f"{plan.metric} is undefined in every outer fold. Use fewer folds, or another metric."
        raise RbfkitError(message)
    baselines = {
        name: score
        for name in plan.baselines
        if (score := summarize_metric(plan, plan.metric, [result.baselines[name] for result in outer]))
    }
    searches = [search for result in results for search in result.configurations]
    trials = [trial for search in searches for trial in search.trials]
    warnings = list(dict.fromkeys(note for search in searches for note in search.notes))
    if failures := format_trial_failures(trials):
        warnings.append(failures)
    best = min(filter(None, scores), key=lambda score: METRICS[plan.metric].to_loss(score.mean))
    dummy = baselines.get(get_dummy_name(data.task))
    if dummy and (warning := check_against_dummy(plan.metric, best, dummy, describe_dummy(data.task))):
        warnings.append(warning)
    findings = [replace(finding, message=decode_path(finding.message)) for finding in data.findings]
    return {
        "command": plan.command,
        "metric": plan.metric,
        "baselines": baselines,
        "trials": dict(Counter(trial["state"] for trial in trials)),
        "warnings": [*select_messages(findings, "warning"), *warnings],
        "notes": select_messages(findings, "note"),
        "findings": findings,
        "left_out": data.excluded_columns,
        "data": DataRecord(
            name=decode_path(data.name),
            rows=len(data),
            columns=len(data.features.columns),
            **build_task_record(data.task),
            hash=plan.data_hash,
        ),
        "study": plan.study,
        "seed": plan.seed,
        "fingerprint": plan.fingerprint,
        "versions": plan.get_versions(),
        "seconds": round(sum(result.seconds for result in results), 3),
    }
