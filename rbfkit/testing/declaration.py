"""Contract checks for a component's class: its name, docstring, settings and search ranges."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from rbfkit.components.contracts import Component
from rbfkit.errors import SettingError
from rbfkit.registry.loading import check_component_class
from rbfkit.registry.registry import check_unique_name
from rbfkit.search.ranges import Range
from rbfkit.search.space_parser import get_declared_space
from rbfkit.settings import resolve_alias, translate_validation_errors
from rbfkit.testing.call_checks import CallChecker, ContractError


def check_declaration(component: Component | type[Component]) -> Component:
    """Check that the class can be registered, and return a validated instance."""
    cls = component if isinstance(component, type) else type(component)
    try:
        check_component_class(cls)
        check_unique_name(cls)
    except (TypeError, NameError, SettingError) as error:
        raise ContractError(f"{cls.__name__} cannot be registered: {error}") from None
    if not cls.__doc__:
        raise ContractError(f"{cls.__name__} has no docstring. Add one that states when to choose it.")
    try:
        with translate_validation_errors():
            return cls.model_validate({} if isinstance(component, type) else dict(component))
    except SettingError as error:
        hint = "Give the setting a default, or check an instance."
        raise ContractError(f"{cls.__name__}: {error} {hint}") from None


def iter_variants(component: Component) -> Iterator[Component]:
    """Yield `component`, each setting at each of its test values, then all settings at either extreme."""
    values = {key: v for key in type(component).model_fields if (v := _list_test_values(component, key))}
    changes = [{key: value} for key in values for value in values[key]]
    changes += [{key: values[key][end] for key in values} for end in (0, -1)]
    variants = []
    for change in [{}, *changes]:
        try:
            variant = component.model_validate(dict(component) | change)
        except ValidationError as error:
            details = error.errors()[0]
            # An error without a location is a constraint between settings, which trials may violate too.
            CallChecker(component, f"with {change}").require(
                not details["loc"],
                f"a value of the declared range is invalid ({details['msg']}). Narrow the `Search`, "
                "or widen the setting's type or limits.",
            )
            continue
        if variant not in variants:
            variants.append(variant)
            _check_json_round_trip(variant)
            yield variant


def _list_test_values(component: Component, key: str) -> list[Any]:
    """Return every choice of the setting `key`, or the minimum, middle and maximum of its range."""
    setting = type(component).model_fields[key]
    space = get_declared_space(setting)
    if space is None or "choose" in space:
        return list(space["choose"]) if space else []
    try:
        with translate_validation_errors():
            bounds = Range.model_validate(space)
    except SettingError as error:
        raise ContractError(f"{component!r}: the `Search` of `{key}` is invalid: {error}") from None
    low, high = bounds.low, bounds.high
    middle = (low * high) ** 0.5 if bounds.log else (low + high) / 2
    return [low, middle if "float" in str(resolve_alias(setting.annotation)) else round(middle), high]


def _check_json_round_trip(component: Component) -> None:
    """Check that the settings round-trip through JSON, their form in model files and in cache keys."""
    try:
        settings = json.loads(json.dumps(component.to_dict()))
        del settings["name"]
        is_equal = dict(component.model_validate(settings)) == dict(component)
    except TypeError, ValueError:
        is_equal = False
    message = "its settings do not round-trip through JSON. Use numbers, strings, booleans, None or tuples."
    CallChecker(component, "when saved").require(is_equal, message)
