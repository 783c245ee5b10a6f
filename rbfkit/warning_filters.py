"""Temporary warning filters that are safe in threads.

`warnings.catch_warnings` saves and restores one list for the whole process. If two threads overlap in it, the
last to exit restores the other's temporary filters permanently.
"""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import cast


class _SharedScope:
    """One `catch_warnings` block, which the first thread enters and the last thread exits."""

    def __init__(self) -> None:
        self._lock, self._exit_stack = threading.Lock(), ExitStack()
        self._entry_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._entry_count == 0:
                self._exit_stack.enter_context(warnings.catch_warnings())
            self._entry_count += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if self._entry_count == 0:
                self._exit_stack.close()


_shared_scope = _SharedScope()
_active_categories = ContextVar[frozenset[type]]("active_categories", default=frozenset())


def preserve_warning_filters() -> AbstractContextManager[None]:
    """Restore the filters when the last thread exits.

    This also undoes the filters that scikit-learn and pandas leak when threads overlap in `catch_warnings`.
    """
    # With this flag, filters are per thread, as in free-threaded builds.
    return warnings.catch_warnings() if sys.flags.context_aware_warnings else _shared_scope


@contextmanager
def ignore_warnings(*categories: type[Warning], message: str = "") -> Iterator[None]:
    """Ignore warnings of `categories` whose text matches the regex `message`, in the calling thread only."""
    scoped_category = _get_scoped_category(frozenset(categories), message)
    with _active_categories.set(_active_categories.get() | {scoped_category}), preserve_warning_filters():
        warnings.filterwarnings("ignore", message, scoped_category)
        yield


class _ScopedCategoryType(type):
    """The metaclass of a filter's category that matches only inside its `ignore_warnings` block."""

    categories: tuple[type[Warning], ...]

    def __subclasscheck__(cls, subclass: type) -> bool:
        return cls in _active_categories.get() and issubclass(subclass, cls.categories)


@cache
def _get_scoped_category(categories: frozenset[type[Warning]], message: str) -> type[Warning]:
    """Return one class per distinct filter, so that `filterwarnings` replaces its earlier entry."""
    category = _ScopedCategoryType("ScopedCategory", (Warning,), {"categories": tuple(categories)})
    return cast(type[Warning], category)


def hide_library_warnings() -> None:
    """Hide warnings in a process that rbfkit runs. `-W` and PYTHONWARNINGS still apply to deprecations."""
    warnings.simplefilter("ignore", UserWarning)
    warnings.simplefilter("ignore", RuntimeWarning)
    warnings.simplefilter("ignore", append=True)
