"""Divide a regressor's targets into groups that are fitted separately, and join the groups' models."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from rbfkit.data.drift import compute_column_profiles
from rbfkit.data.findings import format_list
from rbfkit.dataset.dataset import MAX_SEPARATE_TARGETS, Dataset
from rbfkit.errors import RbfkitError, SettingError
from rbfkit.network.composite import CompositeModel
from rbfkit.network.model import Model
from rbfkit.training.context import FitContext
from rbfkit.training.incremental.duplicate_batches import describe_batch
from rbfkit.training.shap_background import add_background
from rbfkit.training.spec import AnySpec, CompositeSpec, DistilledSpec

type TargetGroup = tuple[str, ...]  # the names of target columns


def group_targets(dataset: Dataset) -> list[TargetGroup]:
    """Return the groups of targets that are fitted separately. Classes and labels are one group."""
    names = dataset.task.columns
    if dataset.task.kind != "regression":
        return [names]
    groups: list[TargetGroup] = []
    for group in dataset.group_targets_by_rows():
        groups += [group] if len(group) > MAX_SEPARATE_TARGETS else [(name,) for name in group]
    return sorted(groups, key=lambda group: names.index(group[0]))


def get_group_context(context: FitContext, group: TargetGroup) -> FitContext:
    """Return the context of the rows that have `group`, with the seed that the group would have alone."""

    def build_context() -> FitContext:
        train, test = context.train.select_targets(group), context.test and context.test.select_targets(group)
        if not len(train):
            raise RbfkitError("None of the training rows has a value. Add rows, or remove the target.")
        parent = context.parent and get_group_context(context.parent, group)
        return replace(context, train=train, test=test, parent=parent)

    return context.run_cached(f"targets {group}", build_context)


def format_target_prefix(group: TargetGroup) -> str:
    return f"Target{'s' if len(group) > 1 else ''} {format_list(group)}: "


@contextmanager
def name_targets_in_errors(group: TargetGroup) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise SettingError(f"for {format_list(group)}, {error.message}", error.path) from error
    except RbfkitError as error:
        raise RbfkitError(f"{format_target_prefix(group)}{error}") from error


def join_models(parts: Sequence[Model], context: FitContext, with_metadata: bool) -> Model:
    """Return the model of all targets of `context.train`, from the model of each group."""
    train = context.train
    row_counts = [len(train.find_rows_with_targets(part.task.columns)) for part in parts]
    parts = [
        replace(p, provenance=p.provenance | {"rows": n}) for p, n in zip(parts, row_counts, strict=True)
    ]
    model = CompositeModel(
        train.features.columns,
        train.features.dialect,
        train.task,
        {"targets": [{"columns": list(part.task.columns), "network": part.settings} for part in parts]},
        tuple(format_target_prefix(part.task.columns) + note for part in parts for note in part.notes),
        rare_outputs=tuple(name for part in parts for name in part.rare_outputs),
        provenance={"rows": len(train)},
        submodels=tuple(parts),
    )
    if not with_metadata:
        return model
    provenance = parts[0].provenance | train.provenance | describe_batch(train) | model.provenance
    model = replace(model, columns=compute_column_profiles(train.features), provenance=provenance)
    return add_background(model, train, context.make_rng("background"))


def split_spec(spec: AnySpec, dataset: Dataset) -> AnySpec:
    """Return `spec` with a submodel for each group of targets, unless it assigns the targets itself."""
    if isinstance(spec, DistilledSpec):
        teacher = split_spec(spec.teacher, dataset)
        return spec if teacher is spec.teacher else spec.replace(teacher=teacher)
    if not isinstance(spec, CompositeSpec):
        targets = [{"columns": group, "network": spec} for group in group_targets(dataset)]
        return CompositeSpec(targets=targets) if len(targets) > 1 else spec
    if dataset.task.kind != "regression":
        raise SettingError("this is for regression, and the task is classification.", ("targets",))
    names, expected = [name for target in spec.targets for name in target.columns], dataset.task.columns
    if sorted(names) != sorted(expected):
        message = f"`columns` must name each of {format_list(expected)} once; got {format_list(names)}."
        raise SettingError(message, ("targets",))
    return spec
