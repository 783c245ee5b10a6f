"""The score tables that `evaluate` and `optimize` print."""

from collections.abc import Sequence
from dataclasses import asdict

from rbfkit.api.models import Evaluation
from rbfkit.cli.effects import MAX_LISTED_TARGETS
from rbfkit.cli.terminal import print_json, print_line, print_table
from rbfkit.dataset.task_descriptions import get_output_noun
from rbfkit.study.diagnostics import ClassDiagnostics, ClassScores
from rbfkit.study.records import TargetRecord
from rbfkit.tasks.base import Scores, Task

MAX_LISTED_CLASSES, MAX_CONFUSION_CLASSES = 30, 12
TARGET_SCORE_HEADER = ("rmse", "mae", "r2", "coverage", "width")


def print_evaluation(evaluation: Evaluation, task: Task, json: bool) -> None:
    """Print the metrics and, for a classifier, the confusion matrix and the per-class scores."""
    diagnostics = evaluation.diagnostics if isinstance(evaluation.diagnostics, ClassDiagnostics) else None
    if json:
        record: dict[str, object] = {"rows": evaluation.row_count, **evaluation.scores}
        if diagnostics:
            record["classes"] = diagnostics.classes
            record["by_class"] = list(map(asdict, diagnostics.class_scores))
            if diagnostics.confusion is not None:
                record["confusion"] = diagnostics.confusion.tolist()
        if evaluation.target_scores:
            record["by_target"] = [
                {"name": name, "rows": evaluation.target_row_counts[name], "metrics": scores}
                for name, scores in evaluation.target_scores.items()
            ]
        print_json(record)
        return
    if evaluation.target_scores:
        lines = [
            [name, f"{evaluation.target_row_counts[name]:,}", *_format_target_scores(target_scores)]
            for name, target_scores in evaluation.target_scores.items()
        ]
        print_table(["target", "rows", *TARGET_SCORE_HEADER], lines, range(1, 7))
        return
    scores = [item for item in evaluation.scores.items() if item[0] not in task.redundant_metrics]
    print_table(["metric", f"on {evaluation.row_count:,} rows"], scores, numeric_columns=(1,))
    if not diagnostics:
        return
    classes, confusion = diagnostics.classes, diagnostics.confusion
    if confusion is not None and len(classes) <= MAX_CONFUSION_CLASSES:
        print_line("\nConfusion matrix")
        rows = [[name, *counts] for name, counts in zip(classes, confusion.tolist(), strict=True)]
        print_table(["true \\ predicted", *classes], rows, range(1, len(rows) + 1))
    elif diagnostics.top_confusions:
        print_line("")
        print_table(["commonest mistakes: true", "predicted", "rows"], diagnostics.top_confusions, (2,))
    print_line("")
    print_class_scores(diagnostics.class_scores, get_output_noun(task))


def print_target_scores(targets: Sequence[TargetRecord]) -> None:
    """Print the scores of the model, the small model and the baselines for each target."""
    rows: list[list[object]] = []
    for target in targets[:MAX_LISTED_TARGETS]:
        rows.append([target.name, f"{target.rows:,}", "model", *_format_target_scores(target.metrics)])
        others = ([("small", target.small)] if target.small else []) + list(target.baselines.items())
        rows += [[None, None, name, *_format_target_scores(scores)] for name, scores in others]
    print_table(["target", "rows", "method", *TARGET_SCORE_HEADER], rows, (1, *range(3, 8)))
    if len(targets) > MAX_LISTED_TARGETS:
        print_line(f"... and {len(targets) - MAX_LISTED_TARGETS:,} more; --json lists them all.")


def _format_target_scores(scores: Scores) -> list[object]:
    """Return the cells under `TARGET_SCORE_HEADER`."""
    coverage = None if scores["coverage"] is None else f"{scores['coverage']:.1%}"
    return [scores["rmse"], scores["mae"], scores["r2"], coverage, scores["interval_width"]]


def print_class_scores(class_scores: Sequence[ClassScores], noun: str) -> None:
    rows = [[item.name, item.rows, item.predicted, item.recall, item.precision] for item in class_scores]
    print_table([noun, "rows", "predicted", "recall", "precision"], rows[:MAX_LISTED_CLASSES], range(1, 5))
    if len(rows) > MAX_LISTED_CLASSES:
        print_line(f"... and {len(rows) - MAX_LISTED_CLASSES:,} more; --json lists them all.")
