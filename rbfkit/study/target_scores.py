"""The scores of each of several regression targets, whose units differ and whose values may be missing."""

import numpy as np

from rbfkit.dataset.dataset import Dataset
from rbfkit.tasks.base import Prediction, Scores, Task

METRICS_WITH_UNITS = ("rmse", "mae", "interval_width")


def has_several_targets(task: Task) -> bool:
    return task.kind == "regression" and len(task.columns) > 1


def list_overall_metrics(task: Task, requested: str | None = None) -> list[str]:
    """Return the metrics to report over all outputs. A mean over units appears only if `requested`."""
    excluded = METRICS_WITH_UNITS if has_several_targets(task) else ()
    return [name for name in task.metrics if name == requested or name not in excluded]


def count_target_rows(data: Dataset) -> dict[str, int]:
    """Return the number of rows that have each regression target."""
    return dict(zip(data.task.columns, np.count_nonzero(~np.isnan(data.Y), axis=0).tolist(), strict=True))


def compute_target_scores(data: Dataset, prediction: Prediction) -> dict[str, Scores]:
    """Return each target's scores on the rows that have it; `{}` unless there are several targets."""
    task, scores = data.task, {}
    for index, name in enumerate(task.columns if has_several_targets(task) else ()):
        rows, column = ~np.isnan(data.Y[:, index]), slice(index, index + 1)
        scores[name] = dict.fromkeys(task.metrics)
        if rows.any():
            parts = {part: values[rows, column] for part, values in prediction.items()}
            scores[name] = task.compute_scores(data.Y[rows, column], data.row_weights[rows], parts)
    return scores
