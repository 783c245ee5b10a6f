"""Runs the unfinished jobs of a study, locally or on a cluster, and saves a checkpoint for each."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from rbfkit.errors import RbfkitError
from rbfkit.numerics.threads import resolve_core_count
from rbfkit.study.fold_evaluation import FoldResult
from rbfkit.study.jobs import FoldJob
from rbfkit.study.output_directory import StudyDirectory
from rbfkit.study.plan import Plan
from rbfkit.study.workers.local import run_locally


class ProgressCallback:
    """The interface for progress reports. This base class ignores them."""

    def on_start(self, plans: Sequence[Plan], output: StudyDirectory | None, jobs: Sequence[FoldJob]) -> None:
        """Receive the `jobs` that have no checkpoint from an earlier run."""

    def on_trial_end(self, job: FoldJob, best_score: float | None) -> None: ...

    def on_job_end(self, job: FoldJob, result: FoldResult) -> None: ...


def run_plans(
    plans: Sequence[Plan],
    directory: StudyDirectory | None,
    core_count: int | None,
    scheduler: str | None,
    callback: ProgressCallback,
) -> list[list[FoldResult]]:
    """Return, for each plan, the result of each of its jobs."""
    checkpoints = defaultdict(list, directory.load_checkpoints(plans) if directory else {})
    jobs = []
    for table_index, plan in enumerate(plans):
        for fold_index, key in enumerate(plan.checkpoint_keys):
            finished = {method for result in checkpoints[key] for method in result.method_keys}
            if missing := tuple(method for method in plan.method_keys if method not in finished):
                jobs.append(FoldJob(table_index, fold_index, missing))
    callback.on_start(plans, directory, jobs)

    def estimate_duration_rank(job: FoldJob) -> tuple[bool, int]:
        plan = plans[job.table_index]
        return job.fold_index == len(plan.folds), len(plan.dataset)

    jobs.sort(key=estimate_duration_rank, reverse=True)  # longest first: the refit, then the larger tables
    if scheduler:
        try:
            from rbfkit.study.workers.dask_backend import run_on_cluster
        except ModuleNotFoundError as error:
            raise RbfkitError("A scheduler needs Dask. Install rbfkit with its extra `dask`.") from error
        completed_jobs = run_on_cluster(plans, jobs, scheduler, callback.on_trial_end)
    else:
        completed_jobs = run_locally(plans, jobs, resolve_core_count(core_count), callback.on_trial_end)
    with closing(completed_jobs):
        for job, content in completed_jobs:
            if directory:
                directory.save_checkpoint(plans, job, content)
            result = FoldResult.from_bytes(content)
            checkpoints[job.get_checkpoint_key(plans)].append(result)
            callback.on_job_end(job, result)
    return [[_merge_fold_results(plan, checkpoints[key]) for key in plan.checkpoint_keys] for plan in plans]


def _merge_fold_results(plan: Plan, parts: Sequence[FoldResult]) -> FoldResult:
    """Return one job's result for the methods of `plan`, from checkpoints that each have some of them."""
    by_key: dict[str, Any] = {}
    for part in parts:  # the refit on all rows has no results for the baselines' keys, which come last
        by_key |= zip(part.method_keys, [*part.configurations, *part.baselines.values()], strict=False)
    configurations = [by_key[configuration.key] for configuration in plan.configurations]
    baselines = {name: by_key[key] for name, key in plan.baseline_keys.items() if key in by_key}
    seconds = sum(part.seconds for part in parts)
    arrays = {key: array for part in parts for key, array in part.arrays.items()}
    return FoldResult(configurations, baselines, seconds, arrays, tuple(plan.method_keys))
