"""The recommended use of each model file of a study, for the terminal and the report."""

from dataclasses import dataclass

from rbfkit.study.records import Score, Summary
from rbfkit.study.score_checks import is_small_model_degraded

TRAINING_ROWS_NOTICE = ". It holds training rows: whoever has the file can read them"


@dataclass(frozen=True)
class ModelFile:
    name: str
    score: Score
    metrics: dict[str, Score]
    node_count: int
    file_bytes: int
    recommendation: str


def list_model_files(summary: Summary) -> list[ModelFile]:
    size, small = summary.file_bytes or 0, summary.small
    use = "for the best predictions" + (TRAINING_ROWS_NOTICE if summary.holds_rows else "")
    files = [ModelFile("model.rbf", summary.score, summary.metrics, summary.final.hidden_nodes, size, use)]
    if small is None:
        return files
    notice = TRAINING_ROWS_NOTICE if small.holds_rows else ""
    if is_small_model_degraded(summary):
        use = f"not recommended: it is far behind model.rbf{notice}"
    elif small.holds_rows:
        use = f"to read and update{notice}"
    elif small.is_copy:
        use = "a copy, since the model is small and holds no training row"
    else:
        use = "to read, share, export and update. It holds no training row"
    return [
        *files,
        ModelFile("small.rbf", small.score, small.metrics, small.hidden_nodes, small.file_bytes, use),
    ]
