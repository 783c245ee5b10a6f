"""Loads a `Dataset` from a file, a named source or a DataFrame. All commands read their data here."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from rbfkit.data.columns import assemble_features, infer_column, parse_features, with_new_categories
from rbfkit.data.drift import DriftDetector, compute_column_profiles
from rbfkit.data.features import Column, ColumnKind, Dialect, Features, concatenate_features
from rbfkit.data.findings import Finding, format_list
from rbfkit.data.missing_values import add_missing_values, mask_new_rows, mask_table
from rbfkit.data.number_parsing import NUMBER
from rbfkit.data.readers.sources import load_builtin_table, read_table
from rbfkit.data.sentinels import check_feature_sentinels
from rbfkit.data.table import Table, convert_frame, normalize_name, to_trimmed_strings
from rbfkit.dataset.class_merging import concatenate_targets
from rbfkit.dataset.column_exclusion import find_parsed_exclusion_reason, find_raw_exclusion_reason
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.roles import ColumnRoles, resolve_roles
from rbfkit.dataset.row_metadata import attach_row_metadata
from rbfkit.dataset.row_selection import read_row_ids, select_labeled_rows
from rbfkit.dataset.spec import DataSpec
from rbfkit.dataset.target_bounds import declare_bounds
from rbfkit.dataset.target_checks import STUDY_HINT, check_targets, reject_target_sentinels
from rbfkit.dataset.target_errors import report_target_errors
from rbfkit.dataset.target_parsing import build_task, parse_targets
from rbfkit.dataset.task_inference import infer_task
from rbfkit.errors import RbfkitError, SettingError
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Task

if TYPE_CHECKING:
    import pandas

CARDINALITY_THRESHOLD = 100
NEW_ROWS_HINT = "To leave these rows out, give the code with --missing-value."


def load_dataset(
    spec: DataSpec,
    *,
    table: pandas.DataFrame | None = None,
    fold_column: str | None = None,
    order_by: str | None = None,
    encoded_columns: Mapping[str, ColumnKind] | None = None,
) -> Dataset:
    """Read the source in `spec`, or the DataFrame `table` instead, and assign each column its role.

    `encoded_columns` has the type that each column under `network.encoders` needs.
    """
    encoded = encoded_columns or {}
    settings = {"groups": spec.groups, "fold_column": fold_column, "order_by": order_by}
    settings |= {"weights": spec.weights, "id": spec.id}
    metadata = {key: name for key, name in settings.items() if name is not None}
    source, name = (
        _load_source(spec, [*metadata.values(), *encoded])
        if table is None
        else (convert_frame(table), "data")
    )
    roles = resolve_roles(source, spec, metadata, encoded)
    source = mask_table(source, spec.missing_values, key_names=roles.metadata_columns.values())
    targets, keep = roles.target_columns, roles.keep_columns
    is_categorical = targets[0] in roles.declared_kinds
    task_type, task_findings = infer_task(source, targets, roles.is_target_list, spec.task, is_categorical)
    train = select_labeled_rows(source, targets, task_type, spec.weights)
    task, Y = parse_targets(build_task(train, targets, task_type, as_text=table is None), train, targets)
    target_findings = check_targets(task, Y, train, STUDY_HINT, keep)
    reject_target_sentinels(target_findings)
    task = declare_bounds(task, spec.target_bounds, Y, train)
    features, excluded = _infer_features(train, roles, len(source))
    features = replace(features, columns=add_missing_values(features.columns, spec.missing_values))
    findings = (
        *train.findings,
        *task_findings,
        *target_findings,
        *_report_excluded_columns(excluded, roles),
        *features.findings,
        *check_feature_sentinels(features, keep, STUDY_HINT),
        *_report_string_columns(train, roles, features.columns),
    )
    dataset = Dataset(
        features,
        task,
        Y,
        train.row_indices,
        name=spec.name or name,
        excluded_columns=excluded,
        keep_columns=keep,
        findings=findings,
        weight_column=roles.metadata_columns.get("weights"),
        group_column=roles.metadata_columns.get("groups"),
    )
    if spec.test is None:
        return report_target_errors(attach_row_metadata(dataset, [train], roles.metadata_columns), train)
    columns, dialects = features.columns, (spec.dialect, features.dialect)
    source = _read_table_for_model(spec.test, columns, task.columns, [*metadata.values()], *dialects)
    test_table, test = _parse_labeled_table(source, spec.test, columns, task, spec.weights, extend=False)
    target_findings = check_targets(test.task, test.Y, test_table, STUDY_HINT, keep, task.output_names, Y)
    reject_target_sentinels(target_findings)
    dataset = _append_test_rows(dataset, replace(test, findings=(*test.findings, *target_findings)))
    return report_target_errors(
        attach_row_metadata(dataset, [train, test_table], roles.metadata_columns), train
    )


def read_features(
    path: Path,
    columns: Sequence[Column],
    dialect: Dialect = Dialect(),
    train_dialect: Dialect = Dialect(),
    id_column: str | None = None,
) -> tuple[Features, Array, Array | None]:
    """Return a file's features, matched by name and encoded as `columns`, its row indices, and any ids."""
    table = _read_table_for_model(path, columns, (), [id_column] if id_column else [], dialect, train_dialect)
    features = parse_features(table, columns)
    if not len(table):
        raise RbfkitError(f"{path} has no rows below its header. Provide rows to predict.")
    ids = read_row_ids(table, id_column) if id_column else None
    return replace(features, findings=table.findings + features.findings), table.row_indices, ids


def read_labeled_dataset(
    path: Path,
    columns: Sequence[Column],
    task: Task,
    dialect: Dialect = Dialect(),
    train_dialect: Dialect = Dialect(),
    weights: str | None = None,
    training_weights: str | None = None,
    extend_categories: bool = False,
    groups: str | None = None,
) -> Dataset:
    """Read a file as `read_features` does, with its targets. Classes that `task` lacks are appended to it.

    `weights=None` uses the column `training_weights` if the file has it, and `weights=""` uses no column.
    `extend_categories` appends new categories to the columns. `groups` is read if the file has it.
    """
    key_names = [name for name in (training_weights if weights is None else weights, groups) if name]
    source = _read_table_for_model(path, columns, task.columns, key_names, dialect, train_dialect)
    if training_weights and weights is None and source.weights is None:
        weights = _find_column(source, training_weights)
        finding = Finding("weights", f"The rows are weighted by {weights!r}, as in training.")
        if not weights:
            message = f"Training rows were weighted by {training_weights!r}, which these lack."
            finding = Finding("weights", f"{message} Each counts as 1.", level="warning")
        source = replace(source, findings=(*source.findings, finding))
    table, dataset = _parse_labeled_table(source, Path(path), columns, task, weights, extend_categories)
    findings = check_targets(dataset.task, dataset.Y, table, NEW_ROWS_HINT, (), task.output_names)
    dataset = replace(dataset, findings=(*dataset.findings, *findings))
    if groups and _find_column(table, groups):
        return attach_row_metadata(dataset, [table], {"groups": groups})
    return dataset


def _find_column(table: Table, name: str) -> str | None:
    return next((column for column in table.columns if normalize_name(column) == normalize_name(name)), None)


def _read_table_for_model(
    path: Path,
    columns: Sequence[Column],
    targets: Sequence[str],
    key_names: list[str],
    dialect: Dialect,
    train_dialect: Dialect,
) -> Table:
    """Read a file with a model's `columns`. `targets` and `key_names` are read as text."""
    text_names = [c.name for c in columns if c.kind != "numeric" or c.decimal == ","]
    text_names = [*targets, *text_names, *key_names]
    expected = [*targets, *(column.name for column in columns)]
    dialect = replace(dialect, header=dialect.header and train_dialect.header)
    table = read_table(Path(path), expected, text_names, dialect, train_dialect)
    if not dialect.header and len(table) and len(table.columns) > 2:
        first_row = [to_trimmed_strings(table.get_column(name)[:1])[0].as_py() for name in table.columns]
        if first_row == list(table.columns):  # a header 1, 2, 3, ..., where the training file had none
            table = read_table(Path(path), expected, text_names, replace(dialect, header=True), train_dialect)
    has_same_delimiter = len(table.columns) == 1 or table.dialect.delimiter in ("", train_dialect.delimiter)
    return mask_new_rows(replace(table, has_training_delimiter=has_same_delimiter), columns, key_names)


def _parse_labeled_table(
    source: Table, path: Path, columns: Sequence[Column], task: Task, weights: str | None, extend: bool
) -> tuple[Table, Dataset]:
    """Return the labeled rows as a table and as a data set. With `extend`, new categories are appended."""
    names = source.resolve_names(task.columns, "the target names")
    table = select_labeled_rows(source, names, type(task), weights or None)
    new_task, Y = parse_targets(task, table, names)
    features = parse_features(table, with_new_categories(table, columns) if extend else columns)
    findings = table.findings + features.findings
    if not extend and (new_classes := new_task.output_names[len(task.output_names) :]):
        message = f"{path.name} has classes that the training rows lack, so their rows are wrong"
        findings += (Finding("classes", f"{message}: {format_list(new_classes)}.", task.columns, "warning"),)
    return table, Dataset(features, new_task, Y, table.row_indices, table.weights, findings=findings)


def _load_source(spec: DataSpec, key_names: Iterable[str]) -> tuple[Table, str]:
    if spec.path is not None:
        targets = (spec.target,) if isinstance(spec.target, str) else spec.target or ()
        text_names = [*targets, *spec.categorical, *spec.text, *key_names, *spec.keep, *spec.drop]
        return read_table(spec.path, targets, text_names, spec.dialect), get_file_stem(spec.path)
    if spec.builtin is not None:
        return load_builtin_table(spec.builtin), spec.builtin
    if spec.openml is not None:
        from rbfkit.data.readers.openml import read_openml

        return read_openml(spec.openml), f"openml-{spec.openml}"
    raise SettingError("no table is specified. Set `path`, `builtin` or `openml`.", ("data",))


def get_file_stem(path: Path) -> str:
    return Path(re.sub(r"(?i)\.gz$", "", path.name)).stem


def _infer_features(table: Table, roles: ColumnRoles, file_rows: int) -> tuple[Features, dict[str, str]]:
    """Return the parsed feature columns, and the reason for each excluded column."""
    parts, excluded, targets = [], {}, set(roles.target_columns)
    for name in (name for name in table.columns if name not in targets):
        declared_kind = roles.declared_kinds.get(name)
        is_checked = name not in roles.keep_columns and declared_kind != "text"
        reason = roles.excluded_columns.get(name)
        if not reason and is_checked:
            reason = find_raw_exclusion_reason(table, name)
        if not reason:
            part = infer_column(table, name, declared_kind)
            if is_checked:
                reason = find_parsed_exclusion_reason(table, part.column, part.values, file_rows)
        if reason:
            excluded[name] = reason
        else:
            parts.append(part)
    if not parts:
        reasons = "".join(f" {name!r} is left out: {reason}." for name, reason in list(excluded.items())[:8])
        raise RbfkitError(f"{table.source} has no usable feature.{reasons} Add a column, or `keep` one.")
    return assemble_features(table, parts), excluded


def _report_excluded_columns(excluded: dict[str, str], roles: ColumnRoles) -> Iterator[Finding]:
    """Yield one finding per reason, for the columns that were excluded automatically."""
    reasons = {name: reason for name, reason in excluded.items() if name not in roles.user_excluded}
    for reason in dict.fromkeys(reasons.values()):
        names = tuple(name for name in reasons if reasons[name] == reason)
        yield Finding("left_out", f"Left out {format_list(names)}: {reason}.", names)


def _report_string_columns(table: Table, roles: ColumnRoles, columns: Sequence[Column]) -> Iterator[Finding]:
    """Yield notes on the text and categorical columns that are not declared as such."""
    mixed, misspelled, high_cardinality = [], [], []
    text = [c.name for c in columns if c.kind == "text" and c.name not in roles.declared_kinds]
    for column in columns:
        name, categories = column.name, column.categories
        if column.kind == "text" or not categories or name in roles.declared_kinds:
            continue
        if pa.types.is_dictionary(table.columns[name].type):
            continue
        if any(map(NUMBER.fullmatch, categories)) and not all(map(NUMBER.fullmatch, categories)):
            mixed.append(name)
        if len({normalize_name(category).rstrip(".,;:!") for category in categories}) < len(categories):
            misspelled.append(name)
        if len(categories) > CARDINALITY_THRESHOLD:
            high_cardinality.append(name)
    for prefix, names in (
        ("Read as text:", text),
        ("Read as categories, since they mix numbers and words:", mixed),
        ("Categories that differ only by case or spelling are kept apart in", misspelled),
        (f"Read as over {CARDINALITY_THRESHOLD} categories each:", high_cardinality),
    ):
        if names:
            yield Finding("column_type", f"{prefix} {format_list(names)}.", tuple(names))


def _append_test_rows(train: Dataset, test: Dataset) -> Dataset:
    features = concatenate_features([train.features, test.features])
    task, Y = concatenate_targets(train.task, train.Y, test.task, test.Y)
    detector = DriftDetector.from_columns(
        compute_column_profiles(train.features), np.arange(len(features.columns))
    )
    return replace(
        train,
        features=features,
        task=task,
        Y=Y,
        row_indices=np.concatenate([train.row_indices, test.row_indices]),
        is_test=np.arange(len(Y)) >= len(train),
        findings=(*train.findings, *test.findings, *detector.detect(test.features.values)),
    )
