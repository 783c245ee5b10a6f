"""Error messages and exit codes for user errors, Ctrl-C and I/O errors."""

import functools
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from rbfkit.errors import RbfkitError, RbfkitWarning
from rbfkit.warning_filters import hide_library_warnings

INTERRUPT_TIMEOUT_SECONDS = 1.0  # for a command to unwind after Ctrl-C
interrupt_hints = ["Run the same command to start again."]  # the last one is printed after Ctrl-C


def with_error_handling[**Arguments](command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Wrap `command` so that expected errors print a message and exit with status 2, without a traceback."""

    @functools.wraps(command)
    def run_command(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # escape characters that the locale cannot encode
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with _exit_on_sigint(), warnings.catch_warnings():
                hide_library_warnings()
                warnings.simplefilter("default", RbfkitWarning)
                warnings.showwarning = lambda message, *_: _print_warning(str(message))
                command(*args, **kwargs)
                sys.stdout.flush()
        except RbfkitError as error:
            _exit_with_error(str(error))
        except MemoryError as error:
            _exit_with_error(f"The memory limit was exceeded. Use fewer nodes or columns. {error}".strip())
        except EOFError as error:  # typer would treat it as Ctrl-D, and print only "Aborted!"
            _exit_with_error(f"A file or download is truncated ({error}). Replace it and rerun the command.")
        except BrokenPipeError:
            raise  # as under `| head`; typer exits without a message
        except OSError as error:
            if not error.filename:  # standard output would fail again as Python exits
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            location = error.filename or "I/O error"
            _exit_with_error(f"{location}: {error.strerror or error}. Fix that and rerun the command.")

    return run_command


def _print_warning(message: str) -> None:
    from rbfkit.cli.terminal import print_warning

    print_warning(message)


def _exit_with_error(message: str) -> NoReturn:
    from rbfkit.cli.terminal import print_status

    print_status(f"Error: {message}", "red")
    raise typer.Exit(2) from None


@contextmanager
def _exit_on_sigint() -> Iterator[None]:
    """Exit with status 130 on SIGINT, even if a library catches or replaces the KeyboardInterrupt."""
    interrupted, exit_lock = threading.Event(), threading.Lock()

    def exit_process() -> None:
        with exit_lock:
            try:
                print(f"Stopped. {interrupt_hints[-1]}", file=sys.stderr, flush=True)
            finally:
                os._exit(130)  # does not join threads, which may be in a long computation

    def handle_sigint(*_: object) -> None:
        if not interrupted.is_set():
            interrupted.set()
            sys.unraisablehook = lambda _: None
            threading.Timer(INTERRUPT_TIMEOUT_SECONDS, exit_process).start()
            raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGINT, handle_sigint)
    try:
        yield
    finally:
        if interrupted.is_set():
            exit_process()
        signal.signal(signal.SIGINT, previous_handler)
