"""A search space: a `network` block whose leaves may be ranges and choices.

Each node can be sampled, enumerated if it is finite, and matched against a value. Parameter names follow the
tree, as in `clusterer[scc].rho`. Components are stored as classes, so workers need no registry.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from optuna import distributions

from rbfkit.components.contracts import Component

Point = dict[str, Any]  # parameter name to value
type LeafSampler = Callable[[Interval | Options], Any]


@dataclass(frozen=True)
class ParameterPath:
    """The location of a setting in a search space."""

    name: str = ""  # as a parameter: `network[0].reducers[pca].0.n_features`
    setting: str = ""  # `n_features`
    component: str = ""  # `pca`
    family_number: int | None = None  # the 1-based index in a top-level choice of networks

    def with_key(self, key: str) -> ParameterPath:
        return replace(self, name=f"{self.name}.{key}" if self.name else key, setting=key)

    @property
    def label(self) -> str:
        """The display name, such as `pca.n_features`."""
        return f"{self.component}.{self.setting}" if self.component else self.setting or "kind of network"


class SpaceNode:
    def sample(self, sampler: LeafSampler) -> Any:
        raise NotImplementedError

    def build_block(self, point: Point) -> Any:
        """Return the block at `point`. An omitted parameter gets its first option or its lower bound."""

        def get_value(leaf: Interval | Options) -> Any:
            return point.get(leaf.name, leaf.low if isinstance(leaf, Interval) else next(iter(leaf.options)))

        return self.sample(get_value)

    def iter_points(self) -> Iterator[Point]:
        """Yield all points. `size` must be finite."""
        yield {}

    def list_boundary_points(self) -> list[Point]:
        """Return partial points that together cover each option and both bounds of each range."""
        return [{}]

    def find_point(self, value: Any) -> Point | None:
        """Return the parameters that produce `value`, or None if it is outside the space."""
        raise NotImplementedError

    def walk(self) -> Iterator[SpaceNode]:
        yield self

    @property
    def size(self) -> float:
        return 1


@dataclass(frozen=True)
class Constant(SpaceNode):
    value: Any

    def sample(self, sampler: LeafSampler) -> Any:
        return self.value

    def find_point(self, value: Any) -> Point | None:
        return {} if value == self.value else None


@dataclass(frozen=True)
class Leaf(SpaceNode):
    path: ParameterPath

    @property
    def name(self) -> str:
        return self.path.name


@dataclass(frozen=True)
class Interval(Leaf):
    low: float
    high: float
    log: bool
    is_integer: bool

    @cached_property
    def grid(self) -> range | list[int]:
        """The integers that can be sampled. A coarse grid lets trials reuse cached clusterings."""
        low, high = int(self.low), int(self.high)
        if not self.log:
            return range(low, high + 1)
        steps = (round(2 ** (step / 2)) for step in range(2 * high.bit_length()))
        return sorted({low, high, *(step for step in steps if low < step < high)})

    @property
    def sampling_bounds(self) -> tuple[float, float]:
        """The bounds widened by half a step (2^¼ on a log grid), so that all steps are equally likely."""
        return (self.low / 1.19, self.high * 1.19) if self.log else (self.low - 0.49, self.high + 0.49)

    def snap_to_grid(self, value: float) -> int:
        """Return the nearest grid value. An integral `value` comes from `search.start`, and is unchanged."""
        if value == round(value) and self.low <= value <= self.high:
            return round(value)
        if self.log:
            return min(self.grid, key=lambda step: abs(math.log(step / value)))
        return round(value)

    @property
    def distribution(self) -> distributions.BaseDistribution:
        if self.is_integer:
            return distributions.IntDistribution(int(self.low), int(self.high), log=self.log)
        return distributions.FloatDistribution(self.low, self.high, log=self.log)

    def sample(self, sampler: LeafSampler) -> Any:
        return sampler(self)

    def iter_points(self) -> Iterator[Point]:
        return ({self.name: step} for step in self.grid)

    def list_boundary_points(self) -> list[Point]:
        return [{self.name: self.low}, {self.name: self.high}]

    def find_point(self, value: Any) -> Point | None:
        """Clip an integer above the range to `high`, since the data may have lowered that bound."""
        if not isinstance(value, int | float) or not abs(value) < math.inf:
            return None
        value = min(round(value), self.high) if self.is_integer else value
        return {self.name: value} if self.low <= value <= self.high else None

    @property
    def size(self) -> float:
        return float(len(self.grid)) if self.is_integer else math.inf


@dataclass(frozen=True)
class Options(Leaf):
    options: dict[str, SpaceNode]  # by label

    @property
    def distribution(self) -> distributions.BaseDistribution:
        return distributions.CategoricalDistribution(list(self.options))

    def sample(self, sampler: LeafSampler) -> Any:
        return self.options[sampler(self)].sample(sampler)

    def iter_points(self) -> Iterator[Point]:
        for label, option in self.options.items():
            yield from ({self.name: label} | point for point in option.iter_points())

    def list_boundary_points(self) -> list[Point]:
        options = self.options.items()
        return [{self.name: label} | p for label, option in options for p in option.list_boundary_points()]

    def find_point(self, value: Any) -> Point | None:
        for label, option in self.options.items():
            if (point := option.find_point(value)) is not None:
                return {self.name: label} | point
        return None

    def walk(self) -> Iterator[SpaceNode]:
        yield self
        for option in self.options.values():
            yield from option.walk()

    @property
    def size(self) -> float:
        return sum(option.size for option in self.options.values())


@dataclass(frozen=True)
class BlockNode(SpaceNode):
    """A network's or a component's settings or, with `is_list`, a list keyed by index."""

    children: dict[Any, SpaceNode]
    component: type[Component] | None = None
    is_list: bool = False

    def sample(self, sampler: LeafSampler) -> Any:
        values = {key: part.sample(sampler) for key, part in self.children.items()}
        if self.is_list:
            return list(values.values())
        return {"name": self.component, **values} if self.component else values

    def iter_points(self) -> Iterator[Point]:
        for parts in itertools.product(*(part.iter_points() for part in self.children.values())):
            yield {name: value for part in parts for name, value in part.items()}

    def list_boundary_points(self) -> list[Point]:
        points = (point for child in self.children.values() for point in child.list_boundary_points())
        return [{}, *filter(None, points)]

    def find_point(self, value: Any) -> Point | None:
        if self.is_list:
            value = dict(enumerate(value if isinstance(value, list) else [value]))
            if len(value) != len(self.children):
                return None
        elif self.component:
            value = dict(value) if isinstance(value, Mapping) else {"name": value}
            if value.pop("name", None) != self.component.name:
                return None
        if not isinstance(value, Mapping) or not value.keys() <= self.children.keys():
            return None
        points = [self.children[key].find_point(part) for key, part in value.items()]
        return None if None in points else {k: v for point in points if point for k, v in point.items()}

    def walk(self) -> Iterator[SpaceNode]:
        yield self
        for part in self.children.values():
            yield from part.walk()

    @property
    def size(self) -> float:
        return math.prod(part.size for part in self.children.values())


def collect_leaves(space: SpaceNode) -> dict[str, Interval | Options]:
    return {node.name: node for node in space.walk() if isinstance(node, Interval | Options)}
