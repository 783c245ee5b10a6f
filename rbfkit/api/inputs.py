"""Build validated plans from a study file, a data file, a spec or an in-memory table."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from rbfkit.api.tables import check_comparable, make_unique_name, resolve_study_tables
from rbfkit.data.findings import Finding
from rbfkit.data.frames import to_pandas
from rbfkit.data.missing_values import mask_table
from rbfkit.data.table import convert_frame
from rbfkit.dataset import estimator_inputs
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.load import load_dataset
from rbfkit.dataset.spec import DataSpec
from rbfkit.dataset.target_checks import reject_target_sentinels
from rbfkit.dataset.target_errors import report_target_errors
from rbfkit.dataset.task_inference import infer_task
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import issparse, to_dense
from rbfkit.search.encoded_columns import find_encoded_columns
from rbfkit.settings import ensure_sequence, translate_validation_errors
from rbfkit.study.plan import Command, Plan, make_plan
from rbfkit.study.spec import StudySpec
from rbfkit.yaml_io import read_yaml

STUDY_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class StudyRequest:
    """The unvalidated arguments of a study, from the command line or from Python."""

    source: StudySpec | Mapping[str, Any] | str | Path | None
    overrides: Mapping[str, Any] = field(default_factory=dict)  # for `StudySpec.replace`; None is no change
    X: Any = None  # an in-memory table, which replaces `data.path`
    y: Any = None
    groups: Any = None
    files: Sequence[Path] = ()  # tables, or a directory of them, which replace the study's `data.path`


@dataclass(frozen=True)
class PreparedStudy:
    name: str
    spec: StudySpec  # of the first table
    plans: list[Plan]  # one for each table

    @property
    def plan(self) -> Plan:
        return self.plans[0]


def prepare_study(command: Command | None, request: StudyRequest) -> PreparedStudy:
    """Load and validate the study and its tables. If `command` is None, infer it from the study."""
    source = request.source
    path = Path(source) if isinstance(source, str | Path) else None
    document = read_yaml(path) if path and path.suffix.lower() in STUDY_SUFFIXES else None
    if path:
        source = _resolve_relative_paths(document.data, path.parent) if document else {"data": {"path": path}}
    changes = dict(request.overrides)
    if isinstance(source, Mapping) and changes.get("plugins"):  # validating the study needs them
        source = {**source, "plugins": [*ensure_sequence(source.get("plugins")), *changes.pop("plugins")]}
    locate_errors = document.locate_errors if document else nullcontext
    with locate_errors(), translate_validation_errors():
        study = StudySpec.model_validate(source or {})
    tables = resolve_study_tables(study.data, request.files, request.X)
    command = command or ("compare" if study.compare or len(tables) > 1 else "optimize")
    if len(tables) > 1 and command != "compare":
        raise RbfkitError(f"Got {len(tables)} tables, and only `compare` takes several. Run it on each.")
    specs, plans = list[StudySpec](), list[Plan]()
    for data, in_memory in tables:
        spec = study.replace(data=data)
        specs.append(spec.replace(**_merge_overrides(spec, changes)))
        table_request = request if in_memory is None else replace(request, X=in_memory[0], y=in_memory[1])
        try:
            with locate_errors():
                dataset = _load_request_dataset(specs[-1], table_request)
                name = make_unique_name(data.name or dataset.name, [plan.dataset.name for plan in plans])
                plans.append(make_plan(command, specs[-1], replace(dataset, name=name)))
        except RbfkitError as error:
            if len(tables) == 1:
                raise
            raise RbfkitError(
                f"Table {data.name or data.path or data.builtin or data.openml}: {error}"
            ) from None
    check_comparable(plans)
    return PreparedStudy(path.stem if path and document else plans[0].dataset.name, specs[0], plans)


def _resolve_relative_paths(study: dict[str, Any], base_path: Path) -> dict[str, Any]:
    """Return `study` with its data and plugin paths resolved against the directory `base_path`."""

    def resolve(value: Any) -> Any:
        if isinstance(value, list):
            return [resolve(item) for item in value]
        # Accept the path separator of a study written on Windows.
        return base_path / os.path.expanduser(value.replace("\\", "/")) if isinstance(value, str) else value

    def resolve_table(data: Any) -> Any:
        if isinstance(data, dict):
            return data | {key: resolve(data[key]) for key in ("path", "test") if key in data}
        return list(map(resolve_table, data)) if isinstance(data, list) else resolve(data)

    return study | {"data": resolve_table(study.get("data")), "plugins": resolve(study.get("plugins"))}


def _merge_overrides(spec: StudySpec, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `changes` that are not None. Lists of columns and plugins extend the lists in `spec`."""
    overrides = {key: value for key, value in changes.items() if value is not None}
    list_keys = ("drop", "keep", "categorical", "text", "missing_values")
    lists = {"plugins": spec.plugins} | {f"data__{key}": getattr(spec.table, key) for key in list_keys}
    return overrides | {key: (*old, *overrides[key]) for key, old in lists.items() if key in overrides}


def _load_request_dataset(spec: StudySpec, request: StudyRequest) -> Dataset:
    data, X, y = spec.table, to_pandas(request.X), to_pandas(request.y)
    folds = {"fold_column": spec.validation.fold_column, "order_by": spec.validation.order_by}
    encoded = find_encoded_columns(spec.network, spec.compare, spec.load_registry())
    if X is None:
        if y is not None or request.groups is not None:
            raise RbfkitError("Values for y or groups need X. For a file, name their columns instead.")
        return load_dataset(data, encoded_columns=encoded, **folds)
    if not isinstance(X, pd.DataFrame):
        column_settings = [data.groups, data.weights, data.id, data.drop, data.categorical, data.text]
        if any([*folds.values(), *column_settings, data.test]):
            raise RbfkitError("This study names columns or a test file, so X must be a DataFrame.")
        read_target, findings = _select_target_reader(y, data)
        dataset = estimator_inputs.build_dataset(
            X, y, read_target, groups=request.groups, data_spec=data, declared_kinds=encoded
        )
        reject_target_sentinels(dataset.findings)
        dataset = replace(dataset, keep_columns=frozenset(data.keep), findings=(*dataset.findings, *findings))
        return report_target_errors(dataset)
    for key, values in (("target", y), ("groups", request.groups)):
        if values is not None:
            X, data = _append_role_columns(X, data, key, values)
    return load_dataset(data, table=X, encoded_columns=encoded, **folds)


def _select_target_reader(y: Any, data: DataSpec) -> tuple[estimator_inputs.TargetReader, list[Finding]]:
    """Return the reader for `y` and any findings, inferring the task as for a table's target column."""
    if y is None or issparse(y):
        return estimator_inputs.read_class_targets, []
    frame = pd.DataFrame(y).add_prefix("" if isinstance(y, pd.Series | pd.DataFrame) else "y")
    table = mask_table(convert_frame(frame, "y"), data.missing_values)
    task, findings = infer_task(table, list(table.columns), len(table.columns) > 1, data.task, False)
    if task.kind == "regression":
        return estimator_inputs.read_regression_targets, findings
    return estimator_inputs.read_class_targets, findings


def _is_recoding(column: pd.Series, values: pd.Series) -> bool:
    """Return whether both partition the rows equally, as `column` and `column.map(codes)` do."""
    return bool((pd.factorize(column)[0] == pd.factorize(values)[0]).all())


def _append_role_columns(
    X: pd.DataFrame, data: DataSpec, key: str, values: Any
) -> tuple[pd.DataFrame, DataSpec]:
    """Append `values` to `X` by position, and name the new columns under `key` ("target" or "groups")."""
    added = pd.DataFrame(values if isinstance(values, pd.Series | pd.DataFrame) else to_dense(values))
    estimator_inputs.check_length(len(X), "y" if key == "target" else key, added)
    names = [name if isinstance(name, str) else f"{key}_{name}" for name in added.columns]
    for name in ensure_sequence(getattr(data, key)):
        if name in X.columns and name not in names:  # it would become a feature
            raise RbfkitError(f"The {key} is given twice: as values, and as the column {name!r}. Give one.")
    for index, name in enumerate(names):
        if name not in X.columns:
            continue
        if _is_recoding(X[name], added.iloc[:, index]) or name in ensure_sequence(getattr(data, key)):
            X = X.drop(columns=name)
        else:  # a feature that only shares the name
            names[index] = f"{name} ({key})"
    parts = [X, added.set_axis(names, axis=1).set_axis(X.index)]
    return pd.concat(parts, axis=1), data.replace(**{key: names if len(names) > 1 else names[0]})
