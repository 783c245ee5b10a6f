"""Runs a study's jobs on a Dask cluster, whose workers need rbfkit but no shared disk."""

import logging
import queue
import uuid
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from distributed import Client, KilledWorker, get_worker

from rbfkit.errors import RbfkitError, RbfkitWarning
from rbfkit.registry.loading import format_exception
from rbfkit.study.fold_evaluation import run_job
from rbfkit.study.jobs import FoldJob, allocate_threads
from rbfkit.study.plan import Plan
from rbfkit.study.workers.local import OnProgress
from rbfkit.study.workers.serialization import deserialize_plans, serialize_plans
from rbfkit.version import __version__
from rbfkit.warning_filters import ignore_warnings


def run_on_cluster(
    plans: Sequence[Plan], jobs: Sequence[FoldJob], address: str, on_progress: OnProgress
) -> Generator[tuple[FoldJob, bytes]]:
    """Yield each job with its serialized result, in order of completion.

    Dask reschedules the jobs of a dead worker. The plans are stored on the scheduler, so that they outlive
    any worker, and each worker fetches them once. Dask estimates durations per key prefix, so the jobs need
    a different prefix from the plans: otherwise they would seem too short for work stealing, and would all
    run on the worker that has the plans. A job's threads run in one process, so it can use only the spare
    threads of its worker.
    """
    try:
        content = serialize_plans(plans)
    except Exception as error:  # an unpicklable object can raise any exception
        raise RbfkitError(
            f"The study cannot be sent to workers: {format_exception(error)} "
            "Make that object inside the plugin's method, or install the plugin as a package."
        ) from error
    run_id = uuid.uuid4().hex
    events: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with _connect_client(address) as client:
        if not client.nthreads():
            warnings.warn(f"{address} has no workers yet. Waiting for one.", RbfkitWarning, stacklevel=2)
        thread_counts = list(client.nthreads().values()) or [1]
        jobs = allocate_threads(jobs, min(thread_counts) * min(len(thread_counts), len(jobs)))
        client.subscribe_topic(run_id, lambda event: events.put(event[1]))
        with ignore_warnings(UserWarning, message="Sending large graph"):
            plans_future = client.submit(bytes, content, key=f"rbfkit_plan-{run_id}")
        futures = {}
        for index, job in enumerate(jobs):
            key = f"rbfkit_fold-{run_id}-{index}"
            future = client.submit(_run_remote_job, plans_future, job, index, run_id, __version__, key=key)
            futures[future] = job
            future.add_done_callback(events.put)
        while futures:
            event = events.get()
            if isinstance(event, list | tuple):
                on_progress(jobs[event[0]], event[1])
            else:
                job = futures.pop(event)
                yield job, _get_job_result(event, job.format_label(plans))


class _DaskClient(Client):
    def start(self, **options: Any) -> None:
        """Close the client on failure. Dask can leave it open, which would block the interpreter's exit."""
        try:
            super().start(**options)  # type: ignore[no-untyped-call]
        except Exception:
            self.close()  # type: ignore[no-untyped-call]
            raise


@contextmanager
def _connect_client(address: str) -> Iterator[Client]:
    """Yield a connected client. Dask's error log is disabled, since RbfkitError reports the same failures."""
    logger = logging.getLogger("distributed.client")
    log_level = logger.level
    try:
        client = _DaskClient(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError) as error:  # the last two come from TLS settings
        raise RbfkitError(
            f"Cannot connect to a Dask scheduler at {address}: {format_exception(error)} Check the address "
            "and, for TLS, Dask's settings `distributed.comm.tls.ca-file`, `.client.cert` and `.client.key`."
        ) from error
    logger.setLevel(logging.CRITICAL)
    try:
        with client:
            yield client
    finally:
        logger.setLevel(log_level)


def _get_job_result(future: Any, job_label: str) -> bytes:
    try:
        return bytes(future.result())
    except KilledWorker as error:
        raise RbfkitError(
            f"Workers keep dying on {job_label}, perhaps from a crash in a plugin or a lack of memory. "
            f"See the log of {error.last_worker.address}."
        ) from error
    except (CancelledError, OSError) as error:
        message = f"The scheduler has gone, or has dropped the study. {format_exception(error)} Run it again."
        raise RbfkitError(message) from error
    except Exception as error:
        if not isinstance(error, ImportError) and "deserialization" not in str(error):
            raise
        raise RbfkitError(
            f"The cluster lacks a package ({str(error).splitlines()[0]}). "
            "Install rbfkit and its plugins on the scheduler and on every worker."
        ) from error


def _run_remote_job(content: bytes, job: FoldJob, index: int, topic: str, version: str) -> bytes:
    if version != __version__:
        raise RbfkitError(f"A worker has rbfkit {__version__}, not {version}. Install the same on all.")
    worker = get_worker()
    try:
        return run_job(deserialize_plans(content), job, lambda best: worker.log_event(topic, [index, best]))
    except OSError as error:  # the client would mistake it for a broken connection
        message = f"The worker {worker.address} failed: {format_exception(error)} Fix that and run again."
        raise RbfkitError(message) from error
