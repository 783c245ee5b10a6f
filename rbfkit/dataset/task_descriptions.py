"""How messages and result files name a task and its outputs."""

from typing import Any

from rbfkit.tasks.base import Task

_OUTPUT_NOUNS = {
    "single-label": ("class", "classes"),
    "multi-label": ("label", "labels"),
    "regression": ("target", "targets"),
}


def get_output_noun(task: Task, plural: bool = False) -> str:
    """Return "class", "label" or "target", or its plural."""
    return _OUTPUT_NOUNS[task.name][plural]


def format_output_count(task: Task) -> str:
    """Return the number of outputs with their noun, such as "3 classes"."""
    count = len(task.output_names)
    return f"{count:,} {get_output_noun(task, plural=count != 1)}"


def build_task_record(task: Task) -> dict[str, Any]:
    """Return the fields that describe `task` in `result.json` and in the JSON of `check` and `inspect`."""
    names = list(map(str, task.output_names))
    return {"task": task.kind, "classes": names, "multilabel": task.name == "multi-label"}
