"""Local worker processes."""

import os
import re
from pathlib import Path

import pytest
from helpers.studies import (
    is_process_alive,
    list_spy_pids,
    run_command,
    run_expecting_error,
    spawn_command,
    write_spy_plugin,
    write_study,
)

from rbfkit.study.workers import local as local_workers


@pytest.fixture(autouse=True)
def disable_worker_start_delay(monkeypatch):
    monkeypatch.setattr(local_workers, "WORKER_START_DELAY_SECONDS", 0)


def test_parallel_run_matches_serial_run_despite_killed_worker(capfd):
    spy = write_spy_plugin("""
        if os.getpid() != TESTER:
            if first_to("die"):
                os.kill(os.getpid(), signal.SIGKILL)
            warnings.warn("noise")
            os.write(1, b"chatter")
    """)
    run_command("optimize", write_study(**spy), "--out", "two", "--jobs", 2)
    worker_pids = list_spy_pids() - {os.getpid()}
    assert len(worker_pids) >= 2
    assert not any(map(is_process_alive, worker_pids))
    stdout, stderr = capfd.readouterr()
    assert (stdout, stderr.replace("chatter", "")) == ("", "")
    run_command("optimize", "study.yaml", "--out", "one", "--jobs", 1)
    for name in ("predictions.csv", "model.rbf"):
        assert Path("one", name).read_bytes() == Path("two", name).read_bytes()


def test_worker_error_propagates_to_study():
    spy = write_spy_plugin("""
        raise ZeroDivisionError("only over there")
    """)
    message = run_expecting_error("optimize", write_study(**spy), "--jobs", 2)
    assert "All 3 trials failed" in message
    assert "(from spy.py) raised ZeroDivisionError: only over there" in message
    assert not any(map(is_process_alive, list_spy_pids()))


def test_plugin_crash_names_fold_and_signal():
    spy = write_spy_plugin("""
        import ctypes, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)
    """)
    write_study(compare={"hidden_nodes": [3, 4]}, **spy)
    with spawn_command("compare", "study.yaml", "--jobs", 2) as process:
        stderr = " ".join(process.communicate()[1].split())
    assert process.returncode == 2
    assert re.search(r"Error: The study stopped in fold \d of data. .* signal 11 \(SIGSEGV\)", stderr)
    assert "in __call__" in stderr  # the worker's traceback


def test_repeatedly_killed_job_raises_error_and_never_runs_in_parent(monkeypatch):
    monkeypatch.setattr(local_workers, "MAX_ATTEMPTS", 2)
    spy = write_spy_plugin("""
        if os.getpid() != TESTER:
            os.kill(os.getpid(), signal.SIGKILL)
    """)
    write_study(**spy)
    run_command("optimize", "study.yaml", "--out", "out")
    min(Path("out/checkpoints").glob("*.zip")).unlink()  # so that one job remains
    Path(f"{os.getpid()}.ran").unlink()
    message = " ".join(run_expecting_error("optimize", "study.yaml", "--out", "out", "--jobs", 2).split())
    assert re.search(r"fold \d of data. .* signal 9 \(SIGKILL\)", message)
    assert len(list_spy_pids()) == 2
    assert os.getpid() not in list_spy_pids()


def test_builtin_study_gives_same_model_with_workers():
    run_command("optimize", write_study(), "--out", "two", "--jobs", 2)
    run_command("optimize", "study.yaml", "--out", "one", "--jobs", 1)
    assert Path("one/model.rbf").read_bytes() == Path("two/model.rbf").read_bytes()
