"""Single-threaded BLAS, and the thread pools that replace its threading.

The rounding of BLAS results depends on the thread count, so rbfkit limits it to 1. The OpenBLAS of NumPy's
and SciPy's wheels has one count per process: the first thread to enter the limit lowers it, and the last to
exit restores it. MKL, and OpenBLAS under OpenMP, have one count per thread.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

from rbfkit.numerics.arrays import iter_slices
from rbfkit.warning_filters import preserve_warning_filters

ThreadCounts = dict[Any, int]  # by threadpoolctl's controller of a library


@dataclass
class _SharedLimit:
    lock: threading.Lock = field(default_factory=threading.Lock)
    thread_ids: set[int] = field(default_factory=set)  # the threads that are inside `limit_blas_threads`
    saved_counts: ThreadCounts = field(default_factory=dict)  # of libraries with a process-wide count


_shared_limit = _SharedLimit()


def get_thread_limit() -> int:
    """Return the BLAS thread count that joblib and the user allow, ignoring other threads' limits."""
    with _shared_limit.lock:
        if threading.get_ident() in _shared_limit.thread_ids:
            return 1
        if libraries := _get_blas_libraries():
            saved_counts = _shared_limit.saved_counts
            return min(saved_counts.get(library, _get_thread_count(library)) for library in libraries)
    # threadpoolctl does not detect Apple's Accelerate, which users and joblib limit by this variable.
    limit = os.environ.get("VECLIB_MAXIMUM_THREADS", "")
    return int(limit) if limit.isdecimal() and int(limit) > 0 else os.process_cpu_count() or 1


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The context manager is reentrant and thread-safe."""
    thread = threading.get_ident()
    if thread in _shared_limit.thread_ids:
        yield
        return
    thread_local_counts: ThreadCounts = {}
    try:
        with _shared_limit.lock:
            _shared_limit.thread_ids.add(thread)
            for library in _get_blas_libraries():
                if (count := _get_thread_count(library)) > 1:
                    is_local = _has_thread_local_count(library)
                    counts = thread_local_counts if is_local else _shared_limit.saved_counts
                    counts[library] = count
                    _set_thread_count(library, 1)
        yield
    finally:
        with _shared_limit.lock:
            _shared_limit.thread_ids.discard(thread)
            _restore_thread_counts(thread_local_counts)
            if not _shared_limit.thread_ids:
                _restore_thread_counts(_shared_limit.saved_counts)


def map_row_blocks[Result](
    function: Callable[[slice], Result], row_count: int, block_size: int, thread_count: int
) -> Iterator[Result]:
    """Yield `function` of each slice of `block_size` rows, in order.

    Each worker thread enters `limit_blas_threads`, because MKL's limit is per thread.
    """
    if thread_count == 1 or row_count < 2 * block_size:
        yield from map(function, iter_slices(row_count, block_size))
    else:
        with ThreadPoolExecutor(thread_count) as pool:
            yield from pool.map(limit_blas_threads()(function), iter_slices(row_count, block_size))


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int
) -> Iterator[Result]:
    """Yield `function` of each item, in order, computed in batches of `thread_count` items.

    A caller that stops early skips the remaining batches, so an incomplete batch comes first.
    """
    for end in range((len(items) - 1) % thread_count + 1, len(items) + 1, thread_count):
        batch = items[max(end - thread_count, 0) : end]
        if len(batch) == 1:
            yield function(batch[0])
            continue
        with preserve_warning_filters(), ThreadPoolExecutor(thread_count) as pool:
            futures = [pool.submit(limit_blas_threads()(function), item) for item in batch]
        yield from (future.result() for future in futures)


def _get_blas_libraries() -> list[Any]:
    """Return the controllers of the loaded BLAS libraries. Importing `scipy.linalg` loads a second one."""
    return _find_blas_libraries("scipy.linalg" in sys.modules)


@cache
def _find_blas_libraries(with_scipy: bool) -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _has_thread_local_count(library: Any) -> bool:
    if library.internal_api == "openblas":
        return bool(library.threading_layer == "openmp")
    return bool(library.internal_api == "mkl")


def _get_thread_count(library: Any) -> int:
    return int(library.num_threads or 1)


def _set_thread_count(library: Any, count: int) -> None:
    """Set the thread count of `library` from any thread.

    threadpoolctl ignores calls from all but the first thread that set OpenBLAS's count. Control is therefore
    taken from a user's `threadpool_limits`, then released so that it can restore its count.
    """
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread(force=True)


def _restore_thread_counts(saved_counts: ThreadCounts) -> None:
    while saved_counts:
        library, count = saved_counts.popitem()
        if _get_thread_count(library) == 1:  # otherwise the user has set it since
            _set_thread_count(library, count)


def resolve_core_count(jobs: int | None) -> int:
    """Return the core count for `jobs`, as in joblib: None or −1 is all usable cores, −2 all but one."""
    from joblib import cpu_count  # imported lazily, since prediction does not need it

    return jobs if jobs and jobs > 0 else max(1, int(cpu_count()) + 1 + (jobs or -1))
