"""A job: the unit of work that a worker runs, and that is saved as one checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rbfkit.study.plan import Plan


@dataclass(frozen=True)
class FoldJob:
    """One outer fold of one plan, or its refit, restricted to the methods that have no result yet."""

    table_index: int
    fold_index: int  # `len(plan.folds)` for the refit on all rows
    method_keys: tuple[str, ...]
    thread_count: int = field(default=1, compare=False)  # for its inner folds and large solves

    def build_subplan(self, plans: Sequence[Plan]) -> Plan:
        """Return the job's plan with only the configurations and baselines in `method_keys`."""
        plan = plans[self.table_index]
        configurations = [item for item in plan.configurations if item.key in self.method_keys]
        names = [name for name, key in plan.baseline_keys.items() if key in self.method_keys]
        return replace(plan, configurations=configurations, baselines={n: plan.baselines[n] for n in names})

    def get_checkpoint_key(self, plans: Sequence[Plan]) -> str:
        return plans[self.table_index].checkpoint_keys[self.fold_index]

    def format_label(self, plans: Sequence[Plan]) -> str:
        """Return the job's name for an error message, such as `fold 2 of iris`."""
        plan = plans[self.table_index]
        if self.fold_index == len(plan.folds):
            return f"the search on all rows of {plan.dataset.name}"
        fold = plan.folds[self.fold_index]
        repeat = f" (repeat {fold.repeat})" if plan.repeat_count > 1 else ""
        return f"fold {fold.name}{repeat} of {plan.dataset.name}"


def allocate_threads(jobs: Sequence[FoldJob], core_count: int) -> list[FoldJob]:
    """Divide the cores evenly among `jobs`, at least one each. The first jobs get the remainder."""
    quotient, remainder = divmod(max(core_count, len(jobs)), len(jobs) or 1)
    return [replace(job, thread_count=quotient + (index < remainder)) for index, job in enumerate(jobs)]
