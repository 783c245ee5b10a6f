"""A content hash of Python code and objects, which is the same in every process."""

import copyreg
import hashlib
import inspect
import sys
import types
from annotationlib import ForwardRef
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeAliasType, TypeVar, TypeVarTuple

from pydantic import BaseModel

from rbfkit.registry import deferred

# A class's `__annotate__` closes over its namespace, with records that differ between processes.
ANNOTATE_ATTRIBUTES = ("__annotate__", "__annotate_func__")


def hash_code(root: object) -> str:
    """Return a hash of `root` and every object reachable from it, since a notebook has no source file.

    Addresses, file names and line numbers are excluded, so the same code has the same hash in every process.
    """
    digest = hashlib.sha256()
    seen: dict[int, tuple[int, object]] = {}  # references each value, so its id is not reused
    stack: list[object] = [root]
    user_module = root.__module__ if isinstance(root, type) else "__main__"
    while stack:
        value = deferred.resolve_lazy_import(stack.pop())
        if type(value) is bytes:
            digest.update(hashlib.sha256(value).digest())
        elif type(value) in (types.NoneType, bool, int, float, str):
            digest.update(f"{value!a},".encode())
        elif id(value) in seen:
            digest.update(f"@{seen[id(value)][0]},".encode())
        else:
            seen[id(value)] = len(seen), value
            parts = _list_hash_inputs(value, user_module)
            digest.update(f"{type(value).__name__}({len(parts)})".encode())
            stack += parts
    return digest.hexdigest()[:16]


def _list_hash_inputs(value: Any, user_module: str) -> list[object]:
    """Return the objects that determine the behavior of `value`. `user_module` defines the component."""
    if type(value) in (list, tuple):
        return list(value)
    if type(value) in (dict, types.MappingProxyType):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return [type(value), *sorted(value, key=repr)]  # iteration order differs between processes
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable]
    if isinstance(value, types.CellType):
        with suppress(ValueError):  # a variable that is not assigned yet
            return [value.cell_contents]
        return []
    if isinstance(value, types.FunctionType):
        return _list_function_inputs(value, user_module)
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, type):
        return _list_class_inputs(value, user_module)
    if isinstance(value, TypeAliasType):
        if library := _get_library_id(value.__module__, user_module):
            return [library, value.__name__]
        aliased = deferred.evaluate_type_expression(value.evaluate_value)
        return [value.__name__, value.__type_params__, aliased]
    if isinstance(value, TypeVar):
        evaluators = value.evaluate_bound, value.evaluate_constraints, value.evaluate_default
        return [value.__name__, *map(deferred.evaluate_type_expression, evaluators)]
    if isinstance(value, ParamSpec | TypeVarTuple):
        return [value.__name__, deferred.evaluate_type_expression(value.evaluate_default)]
    if isinstance(value, ForwardRef):
        return [value.__forward_arg__]
    if isinstance(value, types.ModuleType):
        if library := _get_library_id(value.__name__, user_module):
            return [library]
        return [(name, member) for name, member in vars(value).items() if not name.startswith("__")]
    return _list_object_inputs(value, user_module)


def _list_function_inputs(function: types.FunctionType, user_module: str) -> list[object]:
    code, scope = function.__code__, function.__globals__
    if library := _get_library_id(scope.get("__name__"), user_module):
        return [library, code.co_qualname, function.__closure__]  # a decorator closes over the user's code
    deferred.load_referenced_modules(code, scope)  # so that later lazy imports do not change the hash
    # `co_names` would also include attributes of the same names as globals.
    names = (i.argval for i in deferred.iter_instructions(code) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    used_globals = {name: scope[name] for name in names if name in scope}
    signature = [function.__defaults__, function.__kwdefaults__, function.__type_params__]
    annotations = deferred.evaluate_annotations(function)
    return [code, used_globals, function.__closure__, *signature, annotations, vars(function)]


def _list_class_inputs(cls: type, user_module: str) -> list[object]:
    if library := _get_library_id(cls.__module__, user_module):
        return [library, cls.__qualname__]
    # Python and pydantic keep internal state, some of it filled on first use, in dunder attributes.
    members = {
        name: member
        for name, member in vars(cls).items()
        if name not in ANNOTATE_ATTRIBUTES
        and (not name.startswith("__") or callable(member) or isinstance(member, classmethod))
    }
    parts: list[object] = [cls.__name__, cls.__bases__, cls.__type_params__, members]
    if issubclass(cls, BaseModel):
        for name, setting in cls.model_fields.items():
            parts += [name, setting.annotation, setting.default, setting.default_factory, setting.metadata]
        for name, private in cls.__private_attributes__.items():
            parts += [name, private.default, private.default_factory]
    return parts


def _list_object_inputs(value: Any, user_module: str) -> list[object]:
    """Return the state that pickle would save, such as an array's bytes or an instance's attributes."""
    wrapped = inspect.getattr_static(value, "__wrapped__", None)
    if isinstance(wrapped, types.FunctionType) and _get_library_id(type(value).__module__, user_module):
        return [type(value), wrapped]  # under numba or `functools.cache`, the other state is a cache
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # a lock, an open file, or another unpicklable object
        return [type(value), getattr(value, "__dict__", None)]
    if isinstance(reduced, str):
        return [type(value), reduced]
    # The fourth and fifth are iterators, over the items of a subclass of list and of dict.
    return [type(value), *reduced[:3], *(list(items or ()) for items in reduced[3:5])]


def _get_library_id(module: object, user_module: str) -> str | None:
    """Return the name and version that identify an installed module's code, or None for user code."""
    if module in (user_module, "__main__") or not isinstance(module, str):
        return None
    package = module.partition(".")[0]
    if package == "rbfkit" or package in sys.stdlib_module_names:
        return module
    attributes = getattr(sys.modules.get(package), "__dict__", {})
    if {"site-packages", "dist-packages"} & set(Path(attributes.get("__file__") or "").parts):
        return f"{module} {attributes.get('__version__')}"
    return None
