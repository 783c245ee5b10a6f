"""Runs a study's jobs on this machine: in this process, and in one worker process for each further core.

This process starts on a job immediately, and a worker takes jobs only after it has started up, so a short
study never waits for the pool. A study with plugins runs only in workers, so that a crash in a plugin can be
reported. Each process is driven by a thread, which leaves the main thread free to handle Ctrl-C.

`concurrent.futures.ProcessPoolExecutor` cannot replace this pool:

- Its `spawn` and `forkserver` workers import `__main__` again, which fails for a script that has no
  `__main__` guard or no file. `fork` is unsafe with threads, and Windows lacks it.
- One dead worker fails every pending future with `BrokenProcessPool`, which does not identify the job. The
  other workers' folds would be lost, and a crash could not be attributed to a fold.
- It has no channel for progress, and its queues use named semaphores, which leak if the process group is
  killed. The same is true of loky.

One executor per worker, with a patched `__main__`, a progress queue and a parent watchdog, would still need
the retry and fallback logic that is most of this module.
"""

import pickle
import signal
import subprocess
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any

from rbfkit.errors import RbfkitError, RbfkitWarning
from rbfkit.registry.loading import format_exception
from rbfkit.study.fold_evaluation import run_job
from rbfkit.study.jobs import FoldJob, allocate_threads
from rbfkit.study.plan import Plan
from rbfkit.study.workers.serialization import serialize_plans
from rbfkit.study.workers.spawn import WorkerProcess, acquire_worker, kill_worker
from rbfkit.study.workers.worker_main import send_message

OnProgress = Callable[[FoldJob, float | None], None]  # called after each trial, with the best score so far

WORKER_START_DELAY_SECONDS = 0.3  # a shorter study gains nothing from workers
POLL_INTERVAL_SECONDS = 0.1  # waking the main thread after each short trial would cost 10% of the run time
MAX_ATTEMPTS = 3  # per job, if its worker is killed
EXIT_TIMEOUT_SECONDS = 2  # for a worker to exit after its pipe has failed
CRASH_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP")
CRASH_HINT = "A plugin or a library crashed in native code. Fix the call in the worker's traceback."
KILL_HINT = (
    f"That happened in {MAX_ATTEMPTS} attempts. If memory is short, lower `jobs` (--jobs); "
    "otherwise check whether a plugin exits the process."
)


class _StudyAborted(BaseException):
    """Interrupts a running job after the pool has been closed."""


class _WorkerError(Exception):
    """A worker has exited, or has sent an unreadable response."""

    def __init__(self, message: str, is_crash: bool = False) -> None:
        super().__init__(message)
        self.is_crash = is_crash  # a crash would recur, so its job is not retried


def run_locally(
    plans: Sequence[Plan], jobs: Sequence[FoldJob], core_count: int, on_progress: OnProgress
) -> Generator[tuple[FoldJob, bytes]]:
    """Yield each job with its serialized result, in order of completion."""
    pool = _WorkerPool(plans, jobs, core_count)
    remaining_count, has_warned = len(jobs), False
    try:
        pool.start()
        while remaining_count:
            job, event = pool.wait_for_event()
            if job is None:
                if not has_warned:
                    message = f"A worker could not start, so the study runs on fewer cores. {event}"
                    warnings.warn(message, RbfkitWarning, stacklevel=2)
                has_warned = True
            elif isinstance(event, BaseException):
                raise event
            elif isinstance(event, bytes):
                remaining_count -= 1
                yield job, event
            else:
                on_progress(job, event)
    finally:
        pool.close()


class _WorkerPool:
    """Threads that take jobs from one queue, and report events.

    An event is a job with its best score so far, its result or its exception; or None with the reason why a
    worker could not start.
    """

    def __init__(self, plans: Sequence[Plan], jobs: Sequence[FoldJob], core_count: int) -> None:
        self._plans = plans
        self._pending_jobs = deque(allocate_threads(jobs, core_count))
        self._thread_count = min(core_count, len(jobs))
        self._isolates_jobs = core_count > 1 and any(plan.plugin_versions for plan in plans)
        self._events = deque[tuple[FoldJob | None, Any]]()
        self._event_ready, self._closed = threading.Event(), threading.Event()
        self._in_process_lock = threading.Lock()
        self._processes: list[WorkerProcess] = []

    def start(self) -> None:
        for index in range(self._thread_count):
            target = self._run_in_process if index == 0 and not self._isolates_jobs else self._run_worker
            threading.Thread(target=target, daemon=True).start()

    def wait_for_event(self) -> tuple[FoldJob | None, Any]:
        while not self._events:
            self._event_ready.wait(POLL_INTERVAL_SECONDS)
            self._event_ready.clear()
        return self._events.popleft()

    def close(self) -> None:
        self._closed.set()
        for process in self._processes:
            process.kill()
            process.wait()

    def _emit_event(self, job: FoldJob | None, event: object) -> None:
        self._events.append((job, event))
        self._event_ready.set()

    def _report_progress(self, job: FoldJob, best_score: float | None) -> None:
        if self._closed.is_set():
            raise _StudyAborted
        self._events.append((job, best_score))

    def _drain_queue(self, run: Callable[[FoldJob], bytes]) -> None:
        while not self._closed.is_set():
            try:
                job = self._pending_jobs.popleft()
            except IndexError:
                return
            try:
                self._emit_event(job, run(job))
            except BaseException as error:
                self._emit_event(job, error)
                return

    def _run_in_process(self) -> None:
        with self._in_process_lock:
            self._drain_queue(lambda job: run_job(self._plans, job, partial(self._report_progress, job)))

    def _run_worker(self) -> None:
        """Run jobs in one worker process, which is replaced if it is killed."""
        delay_seconds = 0 if self._isolates_jobs else WORKER_START_DELAY_SECONDS
        if self._closed.wait(delay_seconds) or not self._pending_jobs:
            return
        try:
            process = self._start_worker()
        except Exception as error:
            self._emit_event(None, _format_start_error(error))
            if self._isolates_jobs:  # otherwise this process is running jobs already
                self._run_in_process()
            return

        def run_with_retries(job: FoldJob) -> bytes:
            """Retry `job` only in a new worker, since it could terminate this process too."""
            nonlocal process
            attempt = 0
            while True:
                attempt += 1
                try:
                    return _request_job(process, job, partial(self._report_progress, job))
                except _WorkerError as error:
                    kill_worker(process)
                    message = f"The study stopped in {job.format_label(self._plans)}. {error}"
                    if error.is_crash:
                        raise RbfkitError(f"{message} {CRASH_HINT}") from None
                    if attempt == MAX_ATTEMPTS or self._closed.is_set():
                        raise RbfkitError(f"{message} {KILL_HINT}") from None
                try:
                    process = self._start_worker()
                except Exception as error:
                    reason = _format_start_error(error)
                    raise RbfkitError(f"{message} Its replacement could not start. {reason}") from error

        self._drain_queue(run_with_retries)
        kill_worker(process)

    def _start_worker(self) -> WorkerProcess:
        """Return a process that has loaded the plans."""
        process = acquire_worker()
        self._processes.append(process)
        try:
            _receive_response(process, request=serialize_plans(self._plans))
        except BaseException:
            kill_worker(process)
            raise
        return process


def _request_job(process: WorkerProcess, job: FoldJob, on_trial: Callable[[float | None], None]) -> bytes:
    response = _receive_response(process, request=job)
    while not isinstance(response, bytes):
        on_trial(response)
        response = _receive_response(process)
    return response


def _receive_response(process: WorkerProcess, request: object = None) -> Any:
    """Send `request`, if any, and return the worker's next response. Raise it if it is an exception."""
    assert process.stdin and process.stdout
    try:
        if request is not None:
            send_message(process.stdin, request)
        response = pickle.load(process.stdout)
    except Exception as error:
        raise _make_worker_error(process, error) from error
    if isinstance(response, BaseException):
        raise response
    return response


def _make_worker_error(process: WorkerProcess, pipe_error: Exception) -> _WorkerError:
    try:
        code = process.wait(EXIT_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return _WorkerError(f"The worker's answer could not be read: {format_exception(pipe_error)}")
    if code >= 0:
        return _WorkerError(f"The worker ended with exit code {code}.")
    name = signal.Signals(-code).name if -code in signal.Signals else "real-time"
    return _WorkerError(f"The worker was ended by signal {-code} ({name}).", is_crash=name in CRASH_SIGNALS)


def _format_start_error(error: Exception) -> str:
    return str(error) if isinstance(error, RbfkitError | _WorkerError) else format_exception(error)
