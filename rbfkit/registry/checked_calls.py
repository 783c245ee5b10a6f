"""Call a component's methods, and raise ComponentError for its exceptions and invalid results."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rbfkit.components.contracts import Arrays, ColumnEncoder, Component
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array, issparse
from rbfkit.registry.registry import BUILTIN_PACKAGE, find_package_name


class ComponentError(RbfkitError):
    """A component raised an exception or violated its contract."""


def make_component_error(component: Component, problem: str) -> ComponentError:
    package = find_package_name(type(component))
    return ComponentError(f"The {component.kind} {component.name!r} (from {package}) {problem}.")


def call_component[Result](component: Component, method: Callable[..., Result], *arguments: Any) -> Result:
    """Return `method(*arguments)`, wrapping an exception in a ComponentError that names `component`."""
    try:
        return method(*arguments)
    except ComponentError, MemoryError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, RbfkitError) and find_package_name(type(component)) == BUILTIN_PACKAGE:
            raise  # a built-in component rejected the user's settings or data
        problem = f"raised {type(error).__name__}: {str(error).rstrip('.')}"
        raise make_component_error(component, problem) from error


def check_array(component: Component, label: str, value: Any, *shape: int | None) -> Any:
    """Return `value` if it is a finite numeric array of `shape`, in which None is any positive length."""
    if not (isinstance(value, np.ndarray) or issparse(value)) or value.dtype.kind not in "biuf":
        actual = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
        raise make_component_error(component, f"returned {actual} for {label}, not a NumPy array of numbers")
    if value.shape != shape and not _has_shape(value, shape):
        expected = ", ".join("any" if length is None else str(length) for length in shape)
        raise make_component_error(component, f"returned {label} of shape {value.shape}, not ({expected})")
    if not np.isfinite(value if isinstance(value, np.ndarray) else value.data).all():
        raise make_component_error(component, f"returned NaN or infinity in {label}")
    return value


def _has_shape(array: Array, shape: tuple[int | None, ...]) -> bool:
    pairs = zip(array.shape, shape, strict=True)
    return array.ndim == len(shape) and all(n > 0 if size is None else n == size for n, size in pairs)


def fit_component(component: Component, method: Callable[..., Arrays], *arguments: Any) -> Arrays:
    """Call a component's `fit` method, and return its validated arrays in C order.

    An encoder's arrays may hold strings.
    """
    fitted = call_component(component, method, *arguments)
    if not isinstance(fitted, Mapping) or not all(str(name).isidentifier() for name in fitted):
        raise make_component_error(component, f"must return a dict of named arrays from `{method.__name__}`")
    arrays = {name: call_component(component, np.asarray, value, None, "C") for name, value in fitted.items()}
    for name, array in arrays.items():
        if array.dtype.kind != "U" or not isinstance(component, ColumnEncoder):
            check_array(component, f"`{name}`", array, *array.shape)
    return arrays
