"""The summary of a data set that `rbfkit check` prints. The field names are its JSON keys."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rbfkit.data.drift import compute_column_profiles
from rbfkit.data.features import Column
from rbfkit.data.findings import Finding, FindingKind, select_messages
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.duplicates import factorize_rows, normalize_text_codes
from rbfkit.dataset.target_checks import RARE_CLASS_ROWS
from rbfkit.dataset.task_descriptions import build_task_record


@dataclass(frozen=True)
class ColumnOverview:
    name: str
    kind: str  # numeric, categorical, text, date or duration
    gaps: int  # missing values
    categories: int | None  # for text, the distinct strings


@dataclass(frozen=True)
class Overview:
    name: str
    rows: int
    task: str
    classes: list[str]  # or labels, or targets
    multilabel: bool
    targets: dict[str, dict[str, Any]]  # summary statistics of each output
    columns: list[ColumnOverview]
    left_out: dict[str, str]
    class_counts: dict[str, int]
    rare_classes: list[str]
    duplicate_rows: int  # rows whose features equal an earlier row's, as duplicates or by chance
    conflicting_rows: int  # duplicate rows whose target differs from all earlier equal rows
    constant_columns: list[str]
    giveaways: list[str]
    notes: list[str]
    warnings: list[str]
    findings: list[Finding]


def build_overview(dataset: Dataset) -> Overview:
    row_count, targets = len(dataset), _summarize_targets(dataset)
    profiles = compute_column_profiles(dataset.features)
    row_codes = feature_codes = factorize_rows(normalize_text_codes(dataset.features))
    if duplicate_count := row_count - int(feature_codes.max()) - 1:
        row_codes = factorize_rows(np.column_stack([feature_codes, dataset.Y]).astype(float))

    def get_flagged_columns(kind: FindingKind) -> list[str]:
        return [name for finding in dataset.findings if finding.kind == kind for name in finding.columns]

    return Overview(
        name=dataset.name,
        rows=row_count,
        **build_task_record(dataset.task),
        targets=targets,
        columns=[_summarize_column(column, row_count) for column in profiles],
        left_out=dict(dataset.excluded_columns),
        class_counts={name: summary["rows"] for name, summary in targets.items() if "rows" in summary},
        rare_classes=[name for name, summary in targets.items() if summary.get("rare")],
        duplicate_rows=duplicate_count,
        conflicting_rows=int(row_codes.max() - feature_codes.max()),
        constant_columns=get_flagged_columns("constant"),
        giveaways=get_flagged_columns("leakage"),
        notes=select_messages(dataset.findings, "note"),
        warnings=select_messages(dataset.findings, "warning"),
        findings=list(dataset.findings),
    )


def _summarize_column(column: Column, row_count: int) -> ColumnOverview:
    missing_count = round((column.missing or 0) * row_count)
    if column.kind == "numeric":
        return ColumnOverview(column.name, column.quantity.replace("number", "numeric"), missing_count, None)
    return ColumnOverview(column.name, column.kind, missing_count, len(column.dictionary))


def _summarize_targets(dataset: Dataset) -> dict[str, dict[str, Any]]:
    """Return summary statistics of each output, by name."""
    names = map(str, dataset.task.output_names)
    if dataset.task.kind == "regression":
        return {
            name: {"least": y.min(), "median": np.median(y), "mean": y.mean(), "greatest": y.max()}
            for name, y in zip(names, (y[~np.isnan(y)] for y in dataset.Y.T), strict=True)
        }
    counts = zip(names, dataset.Y.sum(axis=0).tolist(), strict=True)
    return {name: {"rows": count, "rare": count < RARE_CLASS_ROWS} for name, count in counts}
