"""The commands and their terminal output. Each imports its numerical libraries only when it runs."""

import faulthandler
import gc
import os

from rbfkit.cli.app import app


def main() -> None:
    """Configure the process for a short-lived command, and run the command line."""
    # Arrow's default allocator reserves 1 GiB of address space, half of what `ulimit -v` often allows.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Pydantic's plugin discovery would read the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Imports allocate many objects and no garbage. `predict` stays below this threshold, and never collects.
    gc.set_threshold(300_000)
    # Print a traceback on a native crash. Pass the descriptor, since `sys.stderr` is None if it is closed.
    faulthandler.enable(2, c_stack=False)
    try:
        app(prog_name="rbfkit")
    finally:
        gc.freeze()
