"""Evaluate what Python defers: annotations, `type` aliases, type parameters and lazy imports."""

import dis
import sys
import types
from annotationlib import Format, call_evaluate_function, get_annotations
from collections.abc import Callable, Iterator
from typing import Any, NoReturn


class FailedImport:
    """Replaces a lazy import that cannot be resolved, and raises its error on use."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return FailedImport, (self._message,)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else ImportError(self._message)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise ImportError(self._message)


def is_lazy_import(value: object) -> bool:
    """Return whether `value`, from a module's `__dict__`, is an unresolved `lazy import`."""
    if sys.version_info >= (3, 15):
        return type(value) is types.LazyImportType
    return False


def resolve_lazy_import(value: Any) -> Any:
    """Return the imported object if `value` is a lazy import, and otherwise `value`."""
    if not is_lazy_import(value):
        return value
    try:
        return value.resolve()
    except ImportError as error:  # an optional dependency, which the study may never use
        return FailedImport(str(error))


def evaluate_annotations(function: types.FunctionType) -> dict[str, Any]:
    """Undefined names, such as those imported under `TYPE_CHECKING`, become `ForwardRef`s."""
    try:
        return get_annotations(function, format=Format.FORWARDREF)
    except Exception:  # an annotation is an arbitrary expression, which Python itself never evaluates
        return get_annotations(function, format=Format.STRING)


def evaluate_type_expression(evaluator: Callable[..., Any] | None) -> Any:
    """Call an alias's `evaluate_value` or a type parameter's `evaluate_bound`, as for annotations."""
    if evaluator is None:
        return None
    try:
        return call_evaluate_function(evaluator, Format.FORWARDREF)
    except Exception:
        return call_evaluate_function(evaluator, Format.STRING)


def load_referenced_modules(code: types.CodeType, namespace: dict[str, Any]) -> list[types.ModuleType]:
    """Return each module that `code` reaches from a global by a dotted name, importing it if it is lazy."""
    modules = []
    value = None
    for instruction in iter_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            value = resolve_lazy_import(namespace.get(instruction.argval))
        elif instruction.opname == "LOAD_ATTR" and isinstance(value, types.ModuleType):
            try:
                value = getattr(value, instruction.argval)
            except AttributeError, ImportError:  # the code raises the same error when it runs
                value = None
        elif instruction.opname != "EXTENDED_ARG":
            value = None
        if isinstance(value, types.ModuleType):
            modules.append(value)
    return modules


def iter_instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of `code`, then those of its nested functions and classes."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from iter_instructions(constant)
