"""Progress of a study: live bars on a terminal, and periodic lines in a pipe or a log."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import timedelta

from rich.progress import BarColumn, Progress, TaskID, TextColumn

from rbfkit.cli.error_handling import interrupt_hints
from rbfkit.cli.terminal import print_status, stderr_console, to_safe_text
from rbfkit.dataset.task_descriptions import format_output_count
from rbfkit.formatting import format_score
from rbfkit.inspection.spec_formatting import format_count
from rbfkit.study.fold_evaluation import FoldResult
from rbfkit.study.jobs import FoldJob
from rbfkit.study.output_directory import StudyDirectory
from rbfkit.study.plan import Plan
from rbfkit.study.run import ProgressCallback
from rbfkit.study.target_scores import has_several_targets

LOG_INTERVAL_SECONDS = 10  # between lines in a log
MAX_LOGGED_JOBS = 20  # with at most this many jobs, the end of each is logged


def format_plan(plan: Plan) -> str:
    """Return two lines: the size of the data, and the numbers of folds and trials."""
    data, folds = plan.dataset, format_count(len(plan.folds), "outer fold")
    shape = f"{len(data):,} rows, {len(data.features.columns):,} features, {format_output_count(data.task)}."
    suffix = "" if plan.has_refit else f" for {len(plan.configurations)} networks"
    if not plan.trials_per_job:
        scheme = f"plain cross-validation on {folds}" if data.is_test is None else "a score on the test set"
        return f"{shape}\nNothing to search: {scheme}{suffix}."
    subset = f"{plan.search_fold_count} of " if plan.search_fold_count < plan.inner_fold_count else ""
    inner = f"{subset}{plan.inner_fold_count} inner folds"
    return f"{shape}\n{folds}, each with {plan.trials_per_job:,} trials on {inner}{suffix}."


class ProgressDisplay(ProgressCallback, AbstractContextManager["ProgressDisplay"]):
    """Counts steps and shows them. A job has one step for each trial, and one for the refit."""

    def __init__(self) -> None:
        description, note = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[note]}")
        columns = description, BarColumn(24), note
        is_disabled = not stderr_console.is_interactive
        self._progress = Progress(*columns, console=stderr_console, transient=True, disable=is_disabled)
        self._job_bars: dict[FoldJob, TaskID] = {}
        self._step_counts = Counter[FoldJob]()
        self._first_update: tuple[float, int] | None = None  # (time, completed steps)

    def __exit__(self, *_: object) -> None:
        if stderr_console.is_interactive:
            self._progress.stop()

    def on_start(self, plans: Sequence[Plan], output: StudyDirectory | None, jobs: Sequence[FoldJob]) -> None:
        self._plans = plans
        self._job_count = sum(plan.fold_job_count for plan in plans)
        self._finished_count = self._job_count - len(jobs)
        self._trial_counts = {job: job.build_subplan(plans).trials_per_job for job in jobs}
        self._total_steps = sum(self._trial_counts.values()) + len(jobs)
        self._last_log_time = time.monotonic()
        if output:
            hint = f"Run the same command to resume.\nFinished folds are kept in {output.path}"
            interrupt_hints.append(hint)
        for plan in plans:
            text = format_plan(plan)
            print_status(text if len(plans) == 1 else f"{plan.dataset.name}: {text}".replace("\n", " "))
        if self._finished_count:
            print_status(f"Resuming: {self._finished_count:,} of {self._job_count:,} parts are done already.")
        if any(len(job.method_keys) < len(plans[job.table_index].method_keys) for job in jobs):
            print_status("Methods that have results already are not run again.")
        self._study_bar = self._progress.add_task("study", total=self._total_steps, note="")
        self._progress.start()

    def on_trial_end(self, job: FoldJob, best: float | None) -> None:
        self._step_counts[job] += 1
        note = f"trial {self._step_counts[job]}/{self._trial_counts[job]}"
        if best is not None and self._plans[0].has_refit:
            note += f", best {format_score(best)}"
        name = self._format_job_name(job)
        if job not in self._job_bars:
            self._job_bars[job] = self._progress.add_task(name, total=self._trial_counts[job] + 1, note="")
        self._progress.update(self._job_bars[job], completed=self._step_counts[job], note=note)
        self._update_progress(f"{name}: {note}", force_log=False)

    def on_job_end(self, job: FoldJob, result: FoldResult) -> None:
        plan = self._plans[job.table_index]
        self._step_counts[job] = self._trial_counts[job] + 1
        self._finished_count += 1
        if job in self._job_bars:
            self._progress.remove_task(self._job_bars.pop(job))
        score = result.configurations[0].scores.get(plan.metric) if plan.has_refit else None
        prefix = "mean " if has_several_targets(plan.dataset.task) else ""
        note = "done" if score is None else f"{prefix}{plan.metric} {format_score(score)}"
        self._update_progress(f"{self._format_job_name(job)}: {note}", self._job_count <= MAX_LOGGED_JOBS)

    def _format_job_name(self, job: FoldJob) -> str:
        plan = self._plans[job.table_index]
        if job.fold_index == len(plan.folds):
            return "all rows"
        fold = plan.folds[job.fold_index]
        table = f"{plan.dataset.name}, " if len(self._plans) > 1 else ""
        repeat = f"repeat {fold.repeat} " if plan.repeat_count > 1 else ""
        return to_safe_text(f"{table}{repeat}fold {fold.name}").plain

    def _update_progress(self, line: str, force_log: bool) -> None:
        now, done = time.monotonic(), min(self._step_counts.total(), self._total_steps)
        # The first step includes imports and compilation, so the rate is measured from its end.
        start_time, start_steps = self._first_update = self._first_update or (now, done)
        note = f"{self._finished_count}/{self._job_count} done"
        if done > start_steps:
            remaining_seconds = (now - start_time) * (self._total_steps - done) / (done - start_steps)
            note += f", {timedelta(seconds=round(remaining_seconds))} left"
        self._progress.update(self._study_bar, completed=done, note=note)
        is_due = force_log or now - self._last_log_time > LOG_INTERVAL_SECONDS
        if is_due and not stderr_console.is_interactive:
            self._last_log_time = now
            print_status(f"{line} ({note})")
