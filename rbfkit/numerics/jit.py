"""numba's compilation options and disk cache."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    """numba's disk cache, in which any failure only causes a recompilation.

    With `cache=True`, numba 0.68 propagates the exception of a corrupt index or a failed write.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        except Exception:  # a corrupt pickle can raise anything
            with suppress(OSError):  # reset the index, so that the next save succeeds
                self.flush()  # type: ignore[no-untyped-call]
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk, or a corrupt index that cannot be replaced
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def jit(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use. Sums may be reordered to vectorize; inf and NaN are preserved."""
    options: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}}
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # neither the install nor the user's cache directory is writable
        # Equivalent to `cache=True`, which does not accept a cache class.
        dispatcher._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
    return dispatcher
