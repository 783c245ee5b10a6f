"""Resolve the tables of a study from its `data` block, from `--data`, or from a dict passed as `X`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rbfkit.dataset.load import get_file_stem
from rbfkit.dataset.spec import DataSpec
from rbfkit.errors import RbfkitError
from rbfkit.settings import ensure_sequence
from rbfkit.study.output_directory import MANIFEST_FILE
from rbfkit.study.plan import Plan

TABLE_SUFFIXES = (".csv", ".tsv", ".arff", ".parquet", ".xlsx", ".libsvm", ".svm")
InMemoryData = tuple[Any, Any] | None  # X and y


def resolve_study_tables(
    data: DataSpec | tuple[DataSpec, ...], files: Sequence[Path], X: Any
) -> list[tuple[DataSpec, InMemoryData]]:
    """Return a spec, and any in-memory data, for each table. A single `data` block applies to all."""
    shared = data if isinstance(data, DataSpec) else DataSpec()
    if isinstance(X, Mapping) and X and all(map(_is_table, X.values())):
        pairs = {name: table if isinstance(table, tuple) else (table, None) for name, table in X.items()}
        return [(shared.replace(name=name), pair) for name, pair in pairs.items()]
    if not files:
        return [(table, None) for table in ensure_sequence(data)]
    table_files = [file for path in files for file in (_list_table_files(path) if path.is_dir() else [path])]
    if isinstance(data, tuple) and any(path.is_dir() for path in files):
        return [(_replace_source(table, _find_table_file(table, table_files)), None) for table in data]
    blocks = {_get_table_stem(table): table for table in data} if isinstance(data, tuple) else {}
    default = shared.replace(name=None)
    return [(_replace_source(blocks.get(get_file_stem(file), default), file), None) for file in table_files]


def make_unique_name(name: str, existing: Sequence[str]) -> str:
    """Return `name`, numbered if it is in `existing`. Case is ignored, since it names a directory."""
    used = {other.casefold() for other in existing}
    candidates = [name, *(f"{name} {number}" for number in range(2, len(existing) + 2))]
    return next(candidate for candidate in candidates if candidate.casefold() not in used)


def check_comparable(plans: Sequence[Plan]) -> None:
    """Raise RbfkitError if two plans have the same data or different metrics."""
    names: dict[str, str] = {}
    for plan in plans if len(plans) > 1 else ():
        name, first = plan.dataset.name, plans[0]
        if names.setdefault(plan.data_hash, name) != name:
            raise RbfkitError(
                f"{name} and {names[plan.data_hash]} are the same table, which would count twice. Remove one."
            )
        if plan.metric != first.metric:
            raise RbfkitError(
                f"{first.dataset.name} is scored by {first.metric} and {name} by {plan.metric}, "
                "which cannot be ranked together. Compare each task separately, or set --metric."
            )


def _is_table(value: Any) -> bool:
    is_pair = isinstance(value, tuple) and len(value) == 2 and getattr(value[0], "ndim", 0) == 2
    return is_pair or isinstance(value, pd.DataFrame)


def _list_table_files(directory: Path) -> list[Path]:
    # The CSV files in a study's output directory are results, not data.
    study_directories = {manifest.parent for manifest in directory.rglob(MANIFEST_FILE)}
    tables = []
    for file in sorted(directory.rglob("*")):
        is_table = file.name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES) and file.is_file()
        if is_table and not file.name.startswith((".", "~$")) and study_directories.isdisjoint(file.parents):
            tables.append(file)
    if not tables:
        suffixes = ", ".join(TABLE_SUFFIXES)
        raise RbfkitError(f"{directory} has no table. Expected files that end in {suffixes}.")
    return tables


def _find_table_file(table: DataSpec, files: Sequence[Path]) -> Path:
    """Return the least deeply nested of `files` that has the stem of `table.path`, or else its `name`."""
    name = _get_table_stem(table)
    matches = [file for file in files if get_file_stem(file) == name]
    if not matches:
        raise RbfkitError(f"--data has no table called {name}. Add it, or remove it from the study.")
    first, *others = sorted(matches, key=lambda file: len(file.parts))
    if others and len(first.parts) == len(others[0].parts):
        raise RbfkitError(f"{name} could be {first} or {others[0]}. Pass --data a directory with only one.")
    return first


def _get_table_stem(table: DataSpec) -> str | None:
    return get_file_stem(table.path) if table.path else table.name or table.builtin


def _replace_source(table: DataSpec, file: Path) -> DataSpec:
    return table.replace(path=file, builtin=None, openml=None)
