"""Removes cell values and rare class names from the text of a report, since reports are shared."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rbfkit.data.disclosure import has_support
from rbfkit.data.findings import Finding, format_list, select_messages
from rbfkit.dataset.dataset import Dataset
from rbfkit.numerics.arrays import Array
from rbfkit.study.records import StudyRecord

# Messages of these kinds contain only counts, line numbers and quoted text. Any other message is replaced.
QUOTING_KINDS = frozenset(
    {"encoding", "sheet", "skipped_rows", "short_rows", "weights", "left_out", "column_type", "classes"}
    | {"copies", "leakage", "constant", "unseen_categories"}
    | {"missing_values", "out_of_range", "declared_missing"}
)
NAME_ONLY_KINDS = frozenset({"sheet", "left_out", "weights"})  # they quote sheets and columns, never cells
REDACTED_MESSAGES = {
    "wild_cells": "Some cells lie far beyond the rest of their column",
    "feature_sentinels": "Some feature values look like missing-value codes",
    "target_sentinels": "Some values of the target look like missing-value codes",
    "target_errors": "The target has gross errors, which are left out of training but not of the scores",
    "target_outliers": "The target has extreme values, which dominate the squared error",
}
QUOTED_PATTERN = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
PADDED_CODE_PATTERN = re.compile(r"`0\d+`")
REDACTED_PLACEHOLDER = "(withheld)"


@dataclass(frozen=True)
class Redactor:
    aliases: dict[str, str]  # from the name of each class without support to its name in the report
    public_names: frozenset[str]  # of columns and of the other classes

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Return the redactor for `dataset`. Multi-label labels are column names, and so are not redacted."""
        task, aliases = dataset.task, dict[str, str]()
        if task.kind == "classification" and len(task.columns) == 1:
            for name, is_member in zip(task.output_names, dataset.Y.T, strict=True):
                if not has_class_support(dataset, np.flatnonzero(is_member)):
                    aliases[str(name)] = f"rare class {len(aliases) + 1}"
        features = [column.name for column in dataset.features.columns]
        outputs = set(map(str, task.output_names)) - aliases.keys()
        return cls(aliases, frozenset([*features, *task.columns, *dataset.excluded_columns, *outputs]))

    def get_alias(self, class_name: object) -> str:
        return self.aliases.get(str(class_name), str(class_name))

    def redact_summary[S: StudyRecord](self, summary: S) -> S:
        """Return `summary` with warnings and notes that quote no cell."""
        findings = [replace(finding, message=self._redact_finding(finding)) for finding in summary.findings]
        warnings = select_messages(findings, "warning") + self.redact_warnings(summary.get_result_warnings())
        notes = select_messages(findings, "note")
        return summary.model_copy(update={"findings": findings, "warnings": warnings, "notes": notes})

    def redact_warnings(self, warnings: Iterable[str]) -> list[str]:
        """Return `warnings` with aliases for rare classes. They quote only settings and class names."""
        aliases = {repr(name): repr(alias) for name, alias in self.aliases.items()}
        return [QUOTED_PATTERN.sub(lambda match: aliases.get(match[0], match[0]), text) for text in warnings]

    def _redact_finding(self, finding: Finding) -> str:
        if finding.kind in NAME_ONLY_KINDS:
            return finding.message
        if finding.kind not in QUOTING_KINDS:
            prefix = REDACTED_MESSAGES.get(finding.kind, f"A check reported {finding.kind.replace('_', ' ')}")
            columns = f": {format_list(finding.columns)}" if finding.columns else ""
            return f"{prefix}{columns}. The values are in result.json."
        message = self._redact_quoted(finding.message, {*self.public_names, *finding.columns})
        if finding.kind == "classes" and self.aliases:  # the list of rare classes is not quoted
            names = "|".join(map(re.escape, sorted(self.aliases, key=len, reverse=True)))
            message = re.sub(rf"(?<=[:,] )(?:{names})(?= \()", lambda match: self.aliases[match[0]], message)
        return PADDED_CODE_PATTERN.sub(REDACTED_PLACEHOLDER, message)

    def _redact_quoted(self, message: str, public_names: Collection[str]) -> str:
        replacements = {repr(name): repr(alias) for name, alias in self.aliases.items()}
        replacements |= {repr(name): repr(name) for name in public_names}
        return QUOTED_PATTERN.sub(lambda match: replacements.get(match[0], REDACTED_PLACEHOLDER), message)


def has_row_support(dataset: Dataset, rows: Array) -> bool:
    """Return whether these row indices of `dataset` may be summarized."""
    return has_support(len(rows), None if dataset.split_groups is None else dataset.split_groups[rows])


def has_target_support(dataset: Dataset, index: int) -> bool:
    """Return whether the regression target `index` is in all rows, or in enough of them to be summarized."""
    rows = np.flatnonzero(~np.isnan(dataset.Y[:, index]))
    return len(rows) == len(dataset) or has_class_support(dataset, rows)


def has_class_support(dataset: Dataset, rows: Array) -> bool:
    """Return whether the class with these row indices may be named.

    With few groups, such as four sites, a class that occurs in at least half of them identifies none.
    """
    if dataset.split_groups is None or has_row_support(dataset, rows):
        return has_row_support(dataset, rows)
    class_group_count = len(np.unique(dataset.split_groups[rows]))
    group_count = len(np.unique(dataset.split_groups))
    return has_support(len(rows), None) and class_group_count > 1 and 2 * class_group_count >= group_count
