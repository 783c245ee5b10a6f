"""Builds the inner loop's configuration from the user's blocks, or from the default search."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rbfkit.dataset.dataset import Dataset
from rbfkit.errors import SettingError
from rbfkit.preprocessing.encoders.assignment import assign_encoders
from rbfkit.registry.registry import Registry
from rbfkit.search.comparison_grid import Override, apply_override
from rbfkit.search.default_search import build_default_search
from rbfkit.search.families import count_encoded_features
from rbfkit.search.space import Point, SpaceNode
from rbfkit.search.space_parser import iter_boundary_specs, parse_space
from rbfkit.search.spec import SearchSpec
from rbfkit.settings import translate_validation_errors
from rbfkit.training.center_placement import choose_node_count
from rbfkit.training.composite import TargetGroup, group_targets
from rbfkit.training.spec import NetworkSpec

# Comparing one of these keys disables, in all configurations, the defaults that only some values support.
COMPARISON_OVERRIDES: dict[str, dict[str, Any]] = {
    "basis": {"penalty": "weights"},
    "spread": {"penalty": "weights"},
    "distance": {"penalty": "weights", "refine": 0},
}
TEACHER_EXCLUDED_KEYS = ("max_hidden_nodes", "start")  # the keys of `search` that do not apply to a teacher


@dataclass(frozen=True)
class SearchConfig:
    """A search space, and the settings of its search."""

    network_block: dict[str, Any]  # the `network` block, after overrides
    space: SpaceNode
    settings: SearchSpec  # with every default filled in
    starts: tuple[Point, ...]
    teacher: SearchConfig | None = None  # the search without the size limit, whose model may be distilled
    # If targets are fitted separately, the search of each group. They run instead of this one.
    parts: dict[TargetGroup, SearchConfig] = field(default_factory=dict)

    @property
    def total_trial_count(self) -> int:
        """The trials of all the searches that make one model."""
        if self.parts:
            return sum(part.total_trial_count for part in self.parts.values())
        return self.trial_count + (self.teacher.trial_count if self.teacher else 0)

    @property
    def trial_count(self) -> int:
        return 0 if self.space.size == 1 else int(min(self.space.size, self.settings.trials or 0))

    def build_network_spec(self, block: dict[str, Any], train: Dataset) -> NetworkSpec:
        """Return the validated spec of `block`, a sample of the space, limited to `max_hidden_nodes`.

        The limit applies to the nodes that OLS selects, since a clusterer may choose its node count.
        """
        with translate_validation_errors():
            spec = NetworkSpec.model_validate(block)
            if self.settings.costs is not None:
                spec = spec.replace(costs=self.settings.costs)
            spec = spec.resolve_for_task(train.task)
        limit = self.settings.max_hidden_nodes
        if limit is None:
            return spec
        ensemble_size = min(spec.ensemble_size, limit)
        ols_nodes = min(spec.ols_nodes or spec.hidden_nodes or limit, limit // ensemble_size)
        requested = spec.hidden_nodes or choose_node_count(*train.Y.shape)
        hidden_nodes = spec.hidden_nodes if spec.ols_nodes or requested <= ols_nodes else ols_nodes
        return spec.replace(ensemble_size=ensemble_size, hidden_nodes=hidden_nodes, ols_nodes=ols_nodes)


def build_search_config(
    network: dict[str, Any] | None,
    user_settings: SearchSpec,
    dataset: Dataset,
    registry: Registry,
    has_custom_folds: bool,
    overrides: Sequence[Override] = (),
) -> SearchConfig:
    """Return the search over `network`, or the default search if it is None or has only `encoders`.

    `overrides` define one configuration of a `compare` block. Each group of targets gets the search that it
    would have alone, with an equal share of `max_hidden_nodes`.
    """

    def build_config(settings: SearchSpec, rows: Dataset) -> SearchConfig:
        return _build_single_config(network, settings, rows, registry, has_custom_folds, overrides)

    config, groups = build_config(user_settings, dataset), group_targets(dataset)
    if len(groups) == 1:
        return config
    # All trials are scored by the study's metric, and ranked by that of the largest group when it is alone.
    largest_task = dataset.select_targets(max(groups, key=len)).task
    select_by = user_settings.select_by or largest_task.get_selection_metric(user_settings.metric)
    changes: dict[str, Any] = {"metric": config.settings.metric, "select_by": select_by}
    if limit := user_settings.max_hidden_nodes:
        if limit < len(groups):
            message = f"{len(groups)} separately fitted targets need at least one node each; got {limit}."
            raise SettingError(message, ("search", "max_hidden_nodes"))
        changes["max_hidden_nodes"] = limit // len(groups)
    settings = SearchSpec(**user_settings.get_explicit_settings() | changes)
    parts = {group: build_config(settings, dataset.select_targets(group)) for group in groups}
    return replace(config, settings=config.settings.replace(select_by=select_by), teacher=None, parts=parts)


def _build_single_config(
    network: dict[str, Any] | None,
    user_settings: SearchSpec,
    dataset: Dataset,
    registry: Registry,
    has_custom_folds: bool,
    overrides: Sequence[Override] = (),
) -> SearchConfig:
    """Return the search for one fit of all the outputs of `dataset`.

    The default search omits the learned kernels if a key of COMPARISON_OVERRIDES is compared, since they
    support only some of its values. It has a teacher only if the size limit is below half the row count,
    since distillation gains nothing otherwise.
    """
    settings, teacher = user_settings, None
    implied: list[Override] = []
    if network is None or (isinstance(network, dict) and network.keys() == {"encoders"}):
        encoder_block = network or {}
        keys = (key.partition(".")[0] for key, _, _ in overrides)
        implied = [("network", 0, COMPARISON_OVERRIDES[key]) for key in keys if key in COMPARISON_OVERRIDES]
        explicit = user_settings.get_explicit_settings()
        if not overrides and 2 * (user_settings.max_hidden_nodes or len(dataset)) < len(dataset):
            unlimited = SearchSpec(**{k: v for k, v in explicit.items() if k not in TEACHER_EXCLUDED_KEYS})
            teacher = _build_single_config(network, unlimited, dataset, registry, has_custom_folds)
        user_settings.resolve_defaults(dataset.task)  # rejects another task's metric before it is used
        use_learned = not implied
        network, defaults = build_default_search(dataset, user_settings, has_custom_folds, use_learned)
        network = apply_override(network, "network", encoder_block)
        settings = SearchSpec.model_validate(defaults | ({"average": 1} if overrides else {}) | explicit)
    settings = settings.resolve_defaults(dataset.task)
    upper_bounds = {"n_features": count_encoded_features(dataset), "hidden_nodes": len(dataset)}
    starts = list(settings.start or ())
    for key, _, value in [*implied, *overrides]:
        with translate_validation_errors("compare", key):
            network = apply_override(network, key, value)
        replaced = _get_overridden_keys(key, value)
        starts = [{name: part for name, part in start.items() if name not in replaced} for start in starts]
    assert network is not None
    try:
        space = parse_space(network, registry, upper_bounds, settings.max_hidden_nodes)
        for spec in iter_boundary_specs(space):
            spec.resolve_for_task(dataset.task)
            assign_encoders(spec.encoders, dataset.features)
    except SettingError as error:
        raise _add_error_path_prefix(error, overrides) from None
    points = [space.find_point(start) for start in starts]
    if user_settings.start and None in points:
        message = "this start lies outside the space. Set only keys of `network`, to values allowed there."
        raise SettingError(message, ("search", "start", points.index(None)))
    start_points = tuple(point for point in points if point is not None)
    return SearchConfig(network, space, settings, start_points, teacher)


def _get_overridden_keys(key: str, value: Any) -> list[str]:
    return list(value) if key == "network" else [key.partition(".")[0]]


def _add_error_path_prefix(error: SettingError, overrides: Sequence[Override]) -> SettingError:
    """Return `error` with a path under `compare` if an override caused it, else under `network`."""
    for key, index, value in overrides:
        names = _get_overridden_keys(key, value)
        if any(name in error.path for name in names):
            subpath = error.path if key == "network" else error.path[error.path.index(names[0]) + 1 :]
            return SettingError(error.message, ("compare", key, index, *subpath))
    return SettingError(error.message, ("network", *error.path))
