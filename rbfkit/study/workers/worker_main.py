"""The entry point of a worker process, which reads requests from stdin and writes responses to stdout.

The worker exits when stdin closes, which happens however the parent terminates. This module has few imports,
so that this applies from startup. It uses no semaphores or helper processes, which a killed parent
would leak.
"""

import faulthandler
import gc
import os
import pickle
import queue
import signal
import threading
import traceback
from contextlib import suppress
from typing import IO, Any

import cloudpickle

from rbfkit.warning_filters import hide_library_warnings


def send_message(pipe: IO[bytes], message: object) -> None:
    pipe.write(cloudpickle.dumps(message))
    pipe.flush()


def run_worker() -> None:
    """Handle requests until stdin closes.

    The first request is the serialized plans; its response is None, or the exception from loading them. Each
    later request is a job; its responses are the best score after each trial, then the result or exception.

    The pipes are moved off the standard streams. A plugin may print or read; and on Windows, a library that
    inspects stdin during its import would block on the pending read of `read_requests`.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent also receives Ctrl-C, and stops its workers
    hide_library_warnings()
    faulthandler.enable(c_stack=False)  # a crash in native code prints the Python line that called it
    gc.set_threshold(100_000)  # fewer collections speed up the imports
    requests, responses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    request_queue: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def read_requests() -> None:
        with suppress(Exception):
            while True:
                request_queue.put(pickle.load(requests))
        os._exit(0)

    threading.Thread(target=read_requests, daemon=True).start()
    with suppress(OSError):  # the parent has exited
        _handle_requests(request_queue, responses)
    os._exit(1)


def _handle_requests(request_queue: queue.SimpleQueue[Any], responses: IO[bytes]) -> None:
    try:
        from rbfkit.study.fold_evaluation import run_job
        from rbfkit.study.workers.serialization import deserialize_plans

        plans = deserialize_plans(request_queue.get())
    except Exception as error:
        send_message(responses, _to_picklable_error(error))
        return
    send_message(responses, None)
    while True:
        try:
            result = run_job(plans, request_queue.get(), lambda score: send_message(responses, score))
            send_message(responses, result)
        except Exception as error:
            send_message(responses, _to_picklable_error(error))


def _to_picklable_error(error: Exception) -> Exception:
    """Return `error` with its traceback as a note, or a RuntimeError if the parent could not unpickle it."""
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In a worker:\n{traceback.format_exc()}")
    return error


if __name__ == "__main__":
    run_worker()
