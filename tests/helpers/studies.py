"""Small data, studies and commands for the tests of studies, the command line and the formats."""

import logging
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from typer.testing import CliRunner

from rbfkit.api.inputs import StudyRequest, prepare_study
from rbfkit.cli.app import app
from rbfkit.yaml_io import format_yaml

FIXED_NETWORK = {"hidden_nodes": 6}
SEARCHED_NETWORK = {"hidden_nodes": {"low": 3, "high": 8}, "width": "tune"}
MINIMAL_STUDY = {"network": SEARCHED_NETWORK, "validation": {"outer": 3, "inner": 2}, "search": {"trials": 3}}
NO_SMALL_MODEL = {"small_nodes": 0}  # Distillation would dominate the run time of a minimal study.


def make_blobs(rows=60, classes=3, features=4, gap=2.0, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    X = rng.normal(size=(rows, features)) + gap * np.eye(classes, features)[y]
    return pd.DataFrame(X.round(4)).add_prefix("x").assign(y=np.array(list("abcdefgh"))[y])


def make_multilabel_table(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    labels = X[:, :3] + 0.4 * rng.normal(size=(rows, 3)) > [0, 0.5, 1]
    return (
        pd.DataFrame(X.round(4)).add_prefix("x").join(pd.DataFrame(labels.astype(int), columns=list("pqr")))
    )


def make_study(target="y", **blocks):
    settings = (
        MINIMAL_STUDY | {"baselines": []} | blocks | {"data": {"target": target} | blocks.get("data", {})}
    )
    return settings | {"search": NO_SMALL_MODEL | settings["search"]}


def build_plan(frame, command="optimize", **blocks):
    return prepare_study(command, StudyRequest(make_study(**blocks), X=frame)).plan


def write_study(frame=None, name="study.yaml", **blocks):
    """Write a study file and its `data.csv` to the working directory, and return `name`."""
    (make_blobs() if frame is None else frame).to_csv("data.csv", index=False)
    settings = make_study(**blocks)
    settings["data"]["path"] = "data.csv"
    Path(name).write_text(format_yaml(settings), "utf-8")
    return name


def run_command(*arguments, code=0):
    """Run a command in this process, with one job by default, and assert that it exits with `code`."""
    needs_jobs = arguments[0] in ("optimize", "compare", "fit") and "--jobs" not in arguments
    jobs = ["--jobs", "1"] if needs_jobs else []
    result = CliRunner().invoke(app, [*map(str, arguments), *jobs], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def run_expecting_error(*arguments):
    result = run_command(*arguments, code=2)
    assert not result.stdout
    return result.stderr[result.stderr.index("Error: ") :]


def spawn_command(*arguments, env=None, **options):
    """Start a command in a subprocess, in a new session, and return its Popen."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | options
    return subprocess.Popen(
        [sys.executable, "-m", "rbfkit", *map(str, arguments)],
        env=os.environ | (env or {}),
        start_new_session=True,
        **options,
    )


@contextmanager
def start_dask_client(directory, workers, threads):
    """Yield a client of a Dask scheduler and worker processes on the loopback address."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            n_workers=workers,
            threads_per_worker=threads,
            dashboard_address="127.0.0.1:0",  # For the health routes; the dashboard is disabled.
            scheduler_kwargs={"dashboard": False},
            worker_dashboard_address=None,
            local_directory=directory,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    raise TimeoutError


def is_process_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def write_spy_plugin(body):
    """Write a plugin whose Gaussian basis `spy` creates `<pid>.ran` and runs `body`; return study blocks."""
    Path("spy.py").write_text(f"""
import os, pathlib, signal, time, warnings
import numpy as np
import rbfkit

HERE, TESTER = pathlib.Path({os.getcwd()!r}), {os.getpid()}

def ran():
    return {{int(path.stem) for path in HERE.glob("*.ran")}}

def wait_until(condition):
    for _ in range(3000):
        if condition() or (HERE / "gave up").exists():
            return
        time.sleep(0.02)
    (HERE / "gave up").touch()

def first_to(deed):
    try:
        (HERE / deed).mkdir()
    except FileExistsError:
        return False
    return True

class Spy(rbfkit.Basis):
    name = "spy"

    def __call__(self, r2):
        (HERE / f"{{os.getpid()}}.ran").touch()
{body}
        return np.exp(-r2)

@rbfkit.hookimpl
def rbfkit_bases():
    return [Spy]
""")
    return {"plugins": ["spy.py"], "network": SEARCHED_NETWORK | {"basis": "spy"}}


def list_spy_pids():
    return {int(path.stem) for path in Path().glob("*.ran")}
