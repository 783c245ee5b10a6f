"""Timers, generated data and the table that `speed.py` prints."""

import subprocess
import sys
import time
from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Measurement:
    label: str
    seconds: float
    baseline: str = ""
    baseline_seconds: float | None = None
    note: str = ""

    def __str__(self):
        comparison = (
            "| |"
            if self.baseline_seconds is None
            else f"{format_duration(self.baseline_seconds)} | {self.baseline_seconds / self.seconds:.3g}× |"
        )
        return (
            f"| {self.label} | {format_duration(self.seconds)} | {self.baseline} | {comparison} {self.note} |"
        )


HEADER = "| what | rbfkit | against | its time | ratio | notes |\n|---|--:|---|--:|--:|---|"


def format_duration(seconds):
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * factor:.3g}'):g} {unit}"


def measure_time(function, repeats=1):
    """Return the minimum time of `repeats` calls of `function`, and the last result."""
    min_seconds = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        min_seconds = min(min_seconds, time.perf_counter() - start)
    return min_seconds, result


def run_python(code, *arguments, cwd=None):
    """Run code in a new process: its wall time, what it printed, and its peak memory in MiB."""
    # Linux's VmHWM, unlike getrusage, does not start from the parent's size.
    peak = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
    command = [sys.executable, "-c", peak + code, *map(str, arguments)]
    seconds, process = measure_time(
        lambda: subprocess.run(command, capture_output=True, text=True, check=True, cwd=cwd)
    )
    output, _, status = process.stdout.rpartition("Name:")
    return seconds, output, int(status.split("VmHWM:")[1].split()[0]) / 1024


def run_command(*arguments, cwd=None):
    return run_python("from rbfkit.cli import main; main()", *arguments, cwd=cwd)


def make_mixture(rows, features, classes=5, seed=0):
    """Six overlapping Gaussian clouds for each class, in up to ten dimensions; other features are noise."""
    rng = np.random.default_rng(seed)
    cluster = rng.integers(6 * classes, size=rows)
    X = rng.standard_normal((rows, features))
    X[:, :10] += rng.normal(0, 1.2, (6 * classes, min(features, 10)))[cluster]
    return X, cluster % classes


def make_multilabel_data(rows, features, labels, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, features))
    scores = X[:, :10] @ rng.normal(size=(10, labels)) + rng.logistic(size=(rows, labels))
    return X, (scores > 6).astype(int)


def make_word_counts(rows, features, seed=0):
    """Sparse rows of 30 words each, five of them from a vocabulary specific to the class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(5, size=rows)
    class_columns = 40 * y[:, None] + rng.integers(40, size=(rows, 5))
    columns = np.hstack([class_columns, rng.integers(features, size=(rows, 25))])
    return sparse.csr_array((np.ones(columns.size), (np.repeat(np.arange(rows), 30), columns.ravel()))), y
