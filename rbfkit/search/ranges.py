"""`Range` and `Choose`, which define a search space in Python, and their conversion to built-in types."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from rbfkit.components.contracts import Component
from rbfkit.errors import SettingError
from rbfkit.registry.registry import check_unique_name
from rbfkit.settings import ParameterDomain, Settings


class Range(Settings, ParameterDomain):
    """Any number from `low` to `high`; integers if the setting is an integer.

    Parameters
    ----------
    low, high : int or float
        The inclusive bounds.
    log : bool, default=False
        Whether to sample on a log scale, which requires `low > 0`.

    Examples
    --------
    >>> from rbfkit import Range, StudySpec
    >>> StudySpec(network={"width": Range(0.1, 10, log=True)}).network
    {'width': {'low': 0.1, 'high': 10, 'log': True}}
    """

    low: int | float
    high: int | float
    log: bool = False
    """Search on a log scale. Integers then come from a log grid with two steps per doubling."""

    def __init__(self, low: float, high: float, log: bool = False) -> None:
        fields: dict[str, Any] = {"low": low, "high": high} | ({"log": log} if log else {})
        super().__init__(**fields)

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low > self.high:
            raise SettingError(f"`low` ({self.low}) is above `high` ({self.high}). Swap them.", ("low",))
        if self.log and self.low <= 0:
            raise SettingError(f"a log range needs `low` above 0; got low={self.low}.", ("low",))
        return self


@dataclass(unsafe_hash=True)
class Choose(ParameterDomain):
    """One of these values, components or blocks, each of which may contain further ranges and choices.

    Parameters
    ----------
    *options : object
        The alternatives, at least one.

    Examples
    --------
    >>> from rbfkit import Choose, StudySpec
    >>> StudySpec(network={"clusterer": Choose("kmeans", "scc")}).network
    {'clusterer': {'choose': ['kmeans', 'scc']}}
    """

    options: tuple[Any, ...]

    def __init__(self, *options: Any) -> None:
        self.options = options

    def __repr__(self) -> str:
        return f"Choose({', '.join(map(repr, self.options))})"


def to_builtin(tree: Any) -> Any:
    """Convert `tree` to dicts, lists and scalars, as in a study file."""
    if isinstance(tree, Choose):
        return {"choose": to_builtin(tree.options)}
    if isinstance(tree, type) and issubclass(tree, Component):
        check_unique_name(tree)
        return tree.name
    if isinstance(tree, Component):
        return {"name": to_builtin(type(tree))} | to_builtin(dict(tree.__repr_args__()))
    if isinstance(tree, Settings):
        return to_builtin({key: value for key, value in tree if key in tree.model_fields_set})
    if isinstance(tree, Mapping):
        return {str(key): to_builtin(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple | range | np.ndarray):
        return [to_builtin(item) for item in tree]
    return tree.item() if isinstance(tree, np.generic) else tree


def format_setting_label(tree: Any) -> str:
    """Return a short label, such as `k_harmonic_means(p=2.8)`, `pearson + lda` or `2..12`."""
    if isinstance(tree, list):
        return " + ".join(map(format_setting_label, tree)) or "none"
    if not isinstance(tree, dict):
        return "none" if tree is None else str(tree)
    if isinstance(tree.get("choose"), list):
        return " | ".join(map(format_setting_label, tree["choose"]))
    if "low" in tree:
        return f"{tree['low']}..{tree.get('high')}"
    settings = ", ".join(f"{key}={format_setting_label(tree[key])}" for key in tree if key != "name")
    if "name" not in tree:
        return settings or "defaults"
    name = format_setting_label(tree["name"])
    return f"{name}({settings})" if settings else name
