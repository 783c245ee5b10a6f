"""Pickle by value the code that a worker cannot import.

cloudpickle evaluates every annotation, pickles `type` aliases by name, and rejects lazy imports.
"""

import importlib
import io
import sys
import types
from annotationlib import ForwardRef
from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec, TypeAliasType, TypeVar, TypeVarTuple

import cloudpickle

from rbfkit.registry import deferred


def pickle_by_value(value: object) -> bytes:
    """Return the pickle of `value`, like `cloudpickle.dumps`. `pickle.loads` reads it."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer: io.BytesIO) -> None:
        super().__init__(buffer)
        self._visited_aliases: set[TypeAliasType] = set()

    def reducer_override(self, value: Any) -> Any:
        if deferred.is_lazy_import(value):
            return _return_argument, (deferred.resolve_lazy_import(value),)
        if isinstance(value, types.FunctionType):
            return self._reduce_function(value)
        if isinstance(value, TypeAliasType) and not _is_importable(value):
            return self._reduce_alias(value)
        if isinstance(value, ForwardRef):  # without the namespaces that it refers to
            return ForwardRef, (value.__forward_arg__,)
        if isinstance(value, ParamSpec | TypeVarTuple) or (
            isinstance(value, TypeVar) and value.__infer_variance__  # declared as in `class Name[T: Bound]`
        ):
            # The bound may be undefined, or refer to the class that declares it.
            return type(value), (value.__name__,)
        return super().reducer_override(value)

    def _reduce_function(self, function: types.FunctionType) -> Any:
        try:
            reduced = super().reducer_override(function)
        except Exception:  # an annotation cannot be evaluated; any other error is raised again below
            reduced = super().reducer_override(_copy_with_evaluated_annotations(function))
        if reduced is NotImplemented:  # the function is pickled by name
            return reduced
        # cloudpickle misses a submodule that is imported lazily, or that only a nested function names.
        module_names = [
            module.__name__
            for module in deferred.load_referenced_modules(function.__code__, function.__globals__)
            if module.__name__ in sys.modules and not _is_pickled_by_value(module.__name__)
        ]
        constructor, arguments, *state = reduced
        return _import_and_construct, (module_names, constructor, arguments), *state

    def _reduce_alias(self, alias: TypeAliasType) -> Any:
        # pickle memoizes an object after its arguments, so a second visit means that the alias is recursive.
        is_recursive = alias in self._visited_aliases
        self._visited_aliases.add(alias)
        value = Any if is_recursive else deferred.evaluate_type_expression(alias.evaluate_value)
        return partial(TypeAliasType, type_params=alias.__type_params__), (alias.__name__, value)


def _copy_with_evaluated_annotations(function: types.FunctionType) -> types.FunctionType:
    copy = types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    for name in ("__module__", "__name__", "__qualname__", "__doc__", "__dict__"):
        setattr(copy, name, getattr(function, name))
    copy.__annotations__ = deferred.evaluate_annotations(function)
    return copy


def _is_importable(alias: TypeAliasType) -> bool:
    module_name = alias.__module__ or "__main__"
    is_attribute = getattr(sys.modules.get(module_name), alias.__name__, None) is alias
    return is_attribute and not _is_pickled_by_value(module_name)


def _is_pickled_by_value(module_name: str) -> bool:
    package_names = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    return any(f"{module_name}.".startswith(f"{name}.") for name in package_names)


def _import_and_construct(module_names: list[str], constructor: Callable[..., Any], arguments: Any) -> Any:
    for name in module_names:
        importlib.import_module(name)
    return constructor(*arguments)


def _return_argument(value: object) -> object:
    return value
