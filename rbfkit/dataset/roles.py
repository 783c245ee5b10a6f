"""Resolves the column names in a study's settings against the table."""

from collections.abc import Mapping
from dataclasses import dataclass

from rbfkit.data.columns import resolve_declared_kinds
from rbfkit.data.features import ColumnKind
from rbfkit.data.findings import format_list
from rbfkit.data.table import Table
from rbfkit.dataset.spec import DataSpec
from rbfkit.errors import RbfkitError


@dataclass(frozen=True)
class ColumnRoles:
    """The role of each column that a study names, in the table's spelling."""

    target_columns: list[str]
    is_target_list: bool
    metadata_columns: dict[str, str]  # the columns of `groups`, `fold_column`, `order_by`, `weights` and `id`
    excluded_columns: dict[str, str]  # column name to reason
    user_excluded: set[str]  # the subset of `excluded_columns` that the user named
    keep_columns: frozenset[str]
    declared_kinds: dict[str, ColumnKind]  # of the columns under `categorical`, `text` and `encoders`


def resolve_roles(
    table: Table, spec: DataSpec, metadata_names: dict[str, str], encoded_columns: Mapping[str, ColumnKind]
) -> ColumnRoles:
    """Return the roles. `metadata_names` maps settings such as `groups` to the columns that they name."""

    def resolve_setting(key: str) -> frozenset[str]:
        return frozenset(table.resolve_name(name, f"`{key}` names") for name in getattr(spec, key))

    drop, keep = resolve_setting("drop"), resolve_setting("keep")
    labels = [name for name in table.target if name not in drop] if isinstance(table.target, tuple) else []
    default_target = labels if isinstance(table.target, tuple) else table.target
    target = default_target if spec.target is None else spec.target
    if not target:
        raise RbfkitError(
            f"{table.source}: no target column is set. Set `target` or --target. "
            f"The last columns are {format_list(list(table.columns)[-8:])}."
        )
    targets = table.resolve_names([target] if isinstance(target, str) else target, "`target` names")
    metadata = {key: table.resolve_name(name, f"`{key}` names") for key, name in metadata_names.items()}
    used = {*targets, *keep}
    excluded = {name: "it is another label" for name in labels if name not in used}
    excluded |= dict.fromkeys(drop, "it is listed under `drop`")
    for key, name in metadata.items():
        if key != "order_by" or name not in keep:
            excluded[name] = f"it is used for `{key}`"
    for name in (*targets, *sorted(keep)):
        if name in excluded:
            role = "the target" if name in targets else "under `keep`"
            raise RbfkitError(f"{table.source}: {name!r} is {role}, but {excluded[name]} too. Remove one.")
    is_list, user_excluded = not isinstance(target, str), {*drop, *metadata.values()}
    kinds = resolve_declared_kinds(table, spec.categorical, spec.text)
    if text_targets := [name for name in targets if kinds.get(name) == "text"]:
        message = f"{text_targets[0]!r} is the target, but it is listed under `text` too. Remove one."
        raise RbfkitError(f"{table.source}: {message}")
    for key, kind in encoded_columns.items():
        name = table.resolve_name(key, "`encoders` names")
        if reason := "it is the target" if name in targets else excluded.get(name):
            raise RbfkitError(f"{table.source}: {name!r} is under `encoders`, but {reason} too. Remove one.")
        if kind == "text":
            kinds[name] = kind
        else:
            keep |= {name}
    return ColumnRoles(targets, is_list, metadata, excluded, user_excluded, keep, kinds)
