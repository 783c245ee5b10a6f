"""Parses a `network` block into a search space, using the type annotation of each setting."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from rbfkit.errors import ConflictError, SettingError
from rbfkit.registry.fields import ComponentField
from rbfkit.registry.registry import Registry
from rbfkit.search.ranges import Range, format_setting_label, to_builtin
from rbfkit.search.space import BlockNode, Constant, Interval, Options, ParameterPath, SpaceNode
from rbfkit.settings import Search, Settings, ensure_sequence, resolve_alias, translate_validation_errors
from rbfkit.training.spec import NetworkSpec


def get_declared_space(setting: FieldInfo) -> Any:
    """Return the range or choice that `tune` expands to, or None if `setting` declares none."""
    for search in (hint for hint in _flatten_annotation(setting) if isinstance(hint, Search)):
        if search.choose:
            return {"choose": to_builtin(search.choose)}
        return {"low": search.low, "high": search.high, "log": search.log}
    annotation = resolve_alias(setting.annotation)
    if get_origin(annotation) is Literal:
        return {"choose": list(get_args(annotation))}
    return {"choose": [False, True]} if annotation is bool else None


def parse_space(
    block: Any, registry: Registry, upper_bounds: dict[str, int] | None = None, max_nodes: int | None = None
) -> SpaceNode:
    """Return the validated search space of `block`.

    `upper_bounds` clips the ranges of settings, by name, to the limits of the data. `max_nodes` clips the
    range of the setting that determines a network's size: `ols_nodes` if it is set, since the clusterer's
    nodes are then only candidates, and otherwise `hidden_nodes`.
    """
    space = _SpaceParser(registry, upper_bounds or {}, max_nodes).parse_network(block, ParameterPath())
    if space.size == 1:
        _build_spec(space, {})
    return space


def _build_spec(space: SpaceNode, point: dict[str, Any]) -> NetworkSpec:
    with translate_validation_errors():
        return NetworkSpec.model_validate(space.build_block(point))


def iter_boundary_specs(space: SpaceNode) -> Iterator[NetworkSpec]:
    """Yield specs that together cover each option and bound, skipping any with conflicting settings."""
    for point in space.list_boundary_points():
        with suppress(ConflictError):
            yield _build_spec(space, point)


def _flatten_annotation(setting: FieldInfo) -> list[Any]:
    """Return all types and metadata in the annotation of `setting`, at any depth."""
    hints, queue = list(setting.metadata), [setting.annotation]
    while queue:
        hints.append(resolve_alias(queue.pop()))
        queue += get_args(hints[-1])
    return hints


@dataclass(frozen=True)
class _SpaceParser:
    registry: Registry
    upper_bounds: Mapping[str, int]
    max_nodes: int | None
    adapters: dict[tuple[type, str], TypeAdapter[Any]] = field(default_factory=dict)

    def parse_network(self, value: Any, path: ParameterPath) -> SpaceNode:
        if _is_choice(value):
            path = replace(path, name=path.name or "network")
            return self._parse_options(value, path, self.parse_network, is_family=True)
        if not isinstance(value, Mapping):
            raise SettingError(f"expected a block of `key: value` settings, not {value!r}.")
        bounds = dict(self.upper_bounds)
        if self.max_nodes:
            size = "hidden_nodes" if value.get("ols_nodes") is None else "ols_nodes"
            bounds[size] = min(bounds.get(size, self.max_nodes), self.max_nodes)
        return BlockNode(replace(self, upper_bounds=bounds)._parse_fields(NetworkSpec, value, path))

    def _parse_fields(
        self, model: type[Settings], block: Mapping[str, Any], path: ParameterPath
    ) -> dict[str, SpaceNode]:
        children = {}
        for key, value in block.items():
            model.check_key(key)
            if key == "costs" and model is NetworkSpec and value is not None:
                raise SettingError("in a study or a search, give these as `search.costs`.", (key,))
            with translate_validation_errors(key):
                children[key] = self._parse_setting(model, key, value, path.with_key(key))
        return children

    def _parse_setting(self, model: type[Settings], key: str, value: Any, path: ParameterPath) -> SpaceNode:
        setting = model.model_fields[key]
        hints = _flatten_annotation(setting)
        if value == "tune":
            value = get_declared_space(setting)
            if value is None:
                raise SettingError("this setting declares no range. Give `{low, high}` or `{choose}`.")
        if _is_choice(value):
            return self._parse_options(value, path, partial(self._parse_setting, model, key))
        slot = next((hint for hint in hints if isinstance(hint, ComponentField)), None)
        if slot and get_origin(setting.annotation) is dict:
            return self._parse_column_components(slot, {} if value is None else value, path)
        if slot and get_origin(setting.annotation) is tuple:
            steps = {}
            for index, step in enumerate(ensure_sequence(value)):
                with translate_validation_errors(index):
                    step_path = replace(path, name=f"{path.name}.{index}")
                    steps[index] = self._parse_component(slot, step, step_path)
            return BlockNode(steps, is_list=True)
        if slot and (value is not None or setting.default is not None):
            return self._parse_component(slot, value, path)
        if isinstance(value, Mapping) and (int in hints or float in hints):
            bounds = Range.model_validate(value)
            return self._parse_interval(model, key, bounds, path, is_integer=float not in hints)
        if isinstance(value, list) and not any(get_origin(hint) in (list, tuple) for hint in hints):
            raise SettingError("expected one value. To search over several, write `{choose: [...]}`.")
        self._validate_value(model, key, value)
        return Constant(value)

    def _parse_column_components(
        self, slot: ComponentField[Any], block: Any, path: ParameterPath
    ) -> SpaceNode:
        if not isinstance(block, Mapping):
            raise SettingError(f"expected a block of `column: {slot.kind.kind}` entries, not {block!r}.")
        children = {}
        for column, value in block.items():
            column_path = replace(path, name=f"{path.name}.{column}", setting=f"{path.setting}.{column}")
            with translate_validation_errors(column):
                children[column] = self._parse_component(slot, value, column_path)
        return BlockNode(children)

    def _validate_value(self, model: type[Settings], key: str, value: Any) -> Any:
        if (model, key) not in self.adapters:
            setting = model.model_fields[key]
            annotation: Any = Annotated[setting.annotation, *setting.metadata, None]
            self.adapters[model, key] = TypeAdapter(annotation, config={"allow_inf_nan": False})
        return self.adapters[model, key].validate_python(value)

    def _parse_interval(
        self, model: type[Settings], key: str, bounds: Range, path: ParameterPath, is_integer: bool
    ) -> SpaceNode:
        low = min(self._validate_value(model, key, bounds.low), self.upper_bounds.get(key, bounds.low))
        high = min(self._validate_value(model, key, bounds.high), self.upper_bounds.get(key, bounds.high))
        if high > 1e15:
            raise SettingError(f"a range must end below 1e15; got high={high}.", ("high",))
        if bounds.low == bounds.high:
            return Constant(low)
        return Interval(path, low, high, bounds.log, is_integer)

    def _parse_component(self, slot: ComponentField[Any], value: Any, path: ParameterPath) -> SpaceNode:
        if isinstance(value, Mapping) and _is_choice(value.get("name")):  # each option gets the other keys
            names = ensure_sequence(value["name"]["choose"])
            value = {"choose": [{**value, "name": name} for name in names]}
        if _is_choice(value):
            return self._parse_options(value, path, partial(self._parse_component, slot))
        component, settings = slot.parse_spec(value, self.registry)
        children = self._parse_fields(component, settings, replace(path, component=component.name))
        return BlockNode(children, component)

    def _parse_options(
        self, value: Any, path: ParameterPath, parse: Callable[..., SpaceNode], is_family: bool = False
    ) -> SpaceNode:
        if len(value) > 1:
            message = "`choose` stands alone. Put the other settings inside each choice."
            raise SettingError(message, ("choose",))
        choices = value["choose"]
        if not isinstance(choices, list) or not choices:
            raise SettingError(f"expected a list of at least one choice; got {choices!r}.", ("choose",))
        options: dict[str, SpaceNode] = {}
        for index, option in enumerate(choices):
            label = str(index) if is_family else _format_option_label(option)
            label = f"{label} {index}" if label in options else label
            family_number = index + 1 if is_family else path.family_number
            option_path = replace(path, name=f"{path.name}[{label}]", family_number=family_number)
            with translate_validation_errors("choose", index):
                options[label] = parse(option, option_path if len(choices) > 1 else path)
        return Options(path, options) if len(options) > 1 else next(iter(options.values()))


def _is_choice(value: Any) -> bool:
    return isinstance(value, Mapping) and "choose" in value


def _format_option_label(option: Any) -> str:
    if isinstance(option, list):
        return "+".join(map(_format_option_label, option)) or "none"
    if isinstance(option, Mapping):
        return format_setting_label(option["name"]) if isinstance(option.get("name"), str) else "tuned"
    return format_setting_label(option)
