"""The decorator for numba functions. numba is slow to import, so the first call imports it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast


class _LazyDispatcher:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)

    @cached_property
    def _dispatcher(self) -> Any:
        from rbfkit.numerics.jit import jit

        return jit(self.__wrapped__)

    @property
    def _numba_type_(self) -> Any:
        """The type that numba looks up when one compiled function calls another."""
        return self._dispatcher._numba_type_


def compile_lazily[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, _LazyDispatcher(function))
