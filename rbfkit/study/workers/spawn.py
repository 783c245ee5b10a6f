"""Starts worker processes. A command starts some before its slow imports, so that theirs run in parallel."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rbfkit.numerics.threads import resolve_core_count
from rbfkit.study.workers import worker_main

type WorkerProcess = subprocess.Popen[bytes]

MAX_PRESTARTED_WORKERS = 4  # with this process, one for each of the default five outer folds

_prestarted_workers: list[WorkerProcess] = []


@contextmanager
def prestart_workers(core_count: int | None) -> Iterator[None]:
    """Start workers for `acquire_worker`. An OSError is ignored, since a later start reports it."""
    worker_count = min(resolve_core_count(core_count) - 1, MAX_PRESTARTED_WORKERS)
    try:
        with suppress(OSError):
            _prestarted_workers.extend(_spawn_worker() for _ in range(worker_count))
        yield
    finally:
        while _prestarted_workers:
            kill_worker(_prestarted_workers.pop())


def kill_worker(process: WorkerProcess) -> None:
    """Kill `process`, close its pipes and wait for it. Closing stdin fails if a request is still buffered."""
    with suppress(OSError), process:
        process.kill()


def acquire_worker() -> WorkerProcess:
    try:
        return _prestarted_workers.pop()
    except IndexError:
        return _spawn_worker()


def _spawn_worker() -> WorkerProcess:
    with _suppress_sigint():
        return subprocess.Popen(
            [sys.executable, "-P", "-m", worker_main.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )


@contextmanager
def _suppress_sigint() -> Iterator[None]:
    """Block SIGINT. A child inherits the mask, so Ctrl-C cannot interrupt a worker during its startup."""
    if sys.platform == "win32":
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
