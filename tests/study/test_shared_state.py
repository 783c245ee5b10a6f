"""Shared and stale state: fingerprints, workers, the BLAS limit, the storage and caches."""

import gc
import importlib
import os
import re
import sqlite3
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import optuna
import pytest
from helpers.plugin_sources import make_basis_source
from helpers.studies import (
    FIXED_NETWORK,
    list_spy_pids,
    make_blobs,
    make_study,
    run_command,
    run_expecting_error,
    spawn_command,
    start_dask_client,
    write_spy_plugin,
    write_study,
)
from threadpoolctl import threadpool_info, threadpool_limits

import rbfkit
from rbfkit.cli import terminal
from rbfkit.registry.registry import load_installed_registry
from rbfkit.study.workers import local as local_workers


@pytest.fixture(autouse=True)
def isolate_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(local_workers, "WORKER_START_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


def run_script(script, **env):
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=os.environ | env
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


# Dependencies of a notebook plugin

NOTEBOOK_TEMPLATE = """
import collections, contextlib, dataclasses, enum, functools, re, threading, types, typing
import numba, numpy as np, pandas as pd, rbfkit
{module_code}
class Mine(rbfkit.Basis):
    name = "mine"
    {class_code}
    def __call__(self, r2):
        return 1 / ({expression} + r2)
"""
# Each value is (module_code, class_code, expression), where the expression depends on the number `N`.
DEPENDENCIES = {
    "dict": ("T = {'a': [{'b': N}]}", "", "T['a'][0]['b']"),
    "defaultdict": ("T = collections.defaultdict(int, a=N)", "", "T['a']"),
    "set": ("T = {'p', 'q', 'r', 's', 'N'}", "", "int(min(T))"),
    "set literal": ("", "", "(1 + ('2' in {'p', 'q', 'N'}))"),
    "dataclass": ("@dataclasses.dataclass\nclass C:\n a: int\nT = C(N)", "", "T.a"),
    "namespace in a cycle": ("T = types.SimpleNamespace(a=N)\nT.me = T", "", "T.me.a"),
    "closure": ("def make(a):\n return lambda: a\nf = make(N)", "", "f()"),
    "partial": ("f = functools.partial(max, N)", "", "f(0)"),
    "keyword default": ("def f(*, a=N):\n return a", "", "f()"),
    "cached function": ("T = {0: N}\n@functools.cache\ndef f():\n return T[0]", "", "f()"),
    "compiled function": ("T = N\n@numba.njit\ndef f():\n return T", "", "f()"),
    "helper class": ("class C:\n def __init__(self):\n  self.a = N", "", "C().a"),
    "bound method": ("class C:\n def get(self):\n  return N\nf = C().get", "", "f()"),
    "enum": ("class C(enum.Enum):\n A = N", "", "C.A.value"),
    "frame": ("T = pd.DataFrame({'a': [N], 'b': ['x']})", "", "T['a'][0]"),
    "array's shape": ("T = np.zeros(6).reshape(N, -1)", "", "len(T)"),
    "pattern": ("T = re.compile('N')", "", "int(T.pattern)"),
    "beside a lock": ("T = {'lock': threading.Lock(), 'a': N}", "", "T['a']"),
    "own module": ("T = types.ModuleType('config')\nT.a = N", "", "T.a"),
    "class attribute": ("", "T: typing.ClassVar = {'a': N}", "self.T['a']"),
    "private attribute": ("", "_t: int = N", "self._t"),
    "property": ("", "a = property(lambda self: N)", "self.a"),
}


def make_notebook_source(dependency, number):
    module_code, class_code, expression = (
        re.sub(r"\bN\b", str(number), part) for part in DEPENDENCIES[dependency]
    )
    return NOTEBOOK_TEMPLATE.format(module_code=module_code, class_code=class_code, expression=expression)


def compute_fingerprint(namespace):
    blocks = make_study(network=FIXED_NETWORK | {"basis": namespace["Mine"]()}, validation={"outer": 2})
    return rbfkit.optimize(blocks, make_blobs(), jobs=1).summary.fingerprint


@pytest.mark.parametrize("dependency", DEPENDENCIES)
def test_editing_notebook_plugin_dependency_changes_fingerprint(dependency):
    namespace = {"__name__": "notebook"}
    exec(make_notebook_source(dependency, 2), namespace)
    original = compute_fingerprint(namespace)
    assert compute_fingerprint(namespace) == original
    exec(make_notebook_source(dependency, 3), namespace)
    assert compute_fingerprint(namespace) != original


def test_dict_mutated_in_place_prevents_resume():
    namespace = {"__name__": "notebook"}
    exec(make_notebook_source("dict", 2), namespace)
    blocks = make_study(network=FIXED_NETWORK | {"basis": namespace["Mine"]()})
    rbfkit.optimize(blocks, make_blobs(), jobs=1, out="out")
    namespace["T"]["a"][0]["b"] = 3
    with pytest.raises(rbfkit.RbfkitError, match="holds another study"):
        rbfkit.optimize(blocks, make_blobs(), jobs=1, out="out")


def test_notebook_plugin_hash_is_stable_across_processes():
    script = f"""
from rbfkit.registry.hashing import hash_code
for source in {[make_notebook_source(dependency, 2) for dependency in DEPENDENCIES]!r}:
    scope = {{"__name__": "notebook"}}
    exec(source, scope)
    print(hash_code(scope["Mine"]))
"""
    assert run_script(script, PYTHONHASHSEED="1") == run_script(script, PYTHONHASHSEED="2")


# The BLAS limit


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def probe_class():
    """A basis class that calls the current thread's `on_basis` callback, if set, before it evaluates."""

    class Probe(rbfkit.Basis):
        name = "blas_probe"

        def __call__(self, r2):
            getattr(threading.current_thread(), "on_basis", int)()
            return np.exp(-r2)

    yield Probe
    del Probe.name


def test_concurrent_predictions_limit_blas_to_one_thread_then_restore_it(probe_class):
    X, y = make_blobs().drop(columns="y"), make_blobs()["y"]
    estimator = rbfkit.RBFClassifier(rbfkit.NetworkSpec(hidden_nodes=4, basis=probe_class())).fit(X, y)
    first_entered, second_entered, first_finished = (threading.Event() for _ in range(3))
    thread_counts = set()

    def predict(entered, released):
        def on_basis():
            entered.set()
            assert released.wait(60)
            thread_counts.update(get_blas_thread_counts())

        threading.current_thread().on_basis = on_basis
        estimator.predict(X)

    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        first = pool.submit(predict, first_entered, second_entered)
        assert first_entered.wait(60)
        second = pool.submit(predict, second_entered, first_finished)
        first.result()
        first_finished.set()
        second.result()
        assert (thread_counts, get_blas_thread_counts()) == ({1}, {2})


def test_study_uses_one_blas_thread_and_restores_caller_limits():
    spy = write_spy_plugin("""
        import threadpoolctl
        for library in threadpoolctl.ThreadpoolController().select(user_api="blas").info():
            (HERE / f"{library['num_threads']}.threads").touch()
    """)
    with threadpool_limits(3):
        with threadpool_limits(2):
            rbfkit.optimize(make_study(**spy), make_blobs(), jobs=1)
            assert get_blas_thread_counts() == {2}
        assert get_blas_thread_counts() == {3}
    assert [path.stem for path in Path().glob("*.threads")] == ["1"]


# The storage, checkpoints and numba's cache


@pytest.mark.parametrize("lock", ["IMMEDIATE", "EXCLUSIVE"])
def test_locked_storage_emits_warning_and_loses_no_trials(lock):
    url = "sqlite:///trials.db?timeout=0.01"
    optuna.storages.RDBStorage(url)
    with closing(sqlite3.connect("trials.db")) as connection:
        connection.execute(f"BEGIN {lock}")
        with pytest.warns(rbfkit.RbfkitWarning, match="database is locked"):
            result = rbfkit.optimize(make_study(), make_blobs(), jobs=1, storage=url)
    rbfkit.optimize(make_study(), make_blobs(), jobs=1, storage=url)
    assert sum(summary.n_trials for summary in optuna.get_all_study_summaries(url)) == len(result.trials)


def test_checkpoint_with_40_mb_header_is_resumed():
    run_command("compare", write_study(compare={"basis": ["gaussian", "laplacian"]}), "--out", "out")
    checkpoint = min(Path("out/checkpoints").glob("*.zip"))
    with zipfile.ZipFile(checkpoint) as archive:
        header = archive.read("header.json")
    with zipfile.ZipFile(checkpoint, "w") as archive:
        archive.writestr("header.json", header + b" " * 400 * 100_000)
    assert "Resuming: 3 of 3" in run_command("compare", "study.yaml", "--out", "out").stderr


def test_corrupt_or_unwritable_numba_cache_does_not_change_model():
    make_blobs().to_csv("data.csv", index=False)
    Path("network.yaml").write_text("{hidden_nodes: 6, clusterer: random, distance: manhattan, ridge: 0.1}")

    def fit_model():
        Path("model.rbf").unlink(missing_ok=True)
        arguments = ("fit", "network.yaml", "data.csv", "--target", "y", "--out", "model.rbf")
        with spawn_command(*arguments, env={"NUMBA_CACHE_DIR": os.path.abspath("cache")}) as process:
            stderr = process.communicate()[1]
        assert process.returncode == 0, stderr
        return Path("model.rbf").read_bytes()

    expected = fit_model()
    index_paths, code_paths = list(Path("cache").rglob("*.nbi")), list(Path("cache").rglob("*.nbc"))
    assert index_paths
    for path in index_paths:
        path.write_bytes(b"")
    for path in code_paths:  # a directory at this path makes the write fail, even for root
        path.unlink()
        path.mkdir()
    assert fit_model() == expected
    assert all(path.stat().st_size for path in index_paths)


# Local workers


def make_wait_for_warning_source(monkeypatch):
    """Return plugin source that blocks this process in its first task until a warning is printed."""
    print_warning = terminal.print_warning
    monkeypatch.setattr(
        terminal, "print_warning", lambda message: (print_warning(message), Path("warned").touch())
    )
    return '        wait_until((HERE / "warned").exists)'


def append_to_spy(source):
    Path("spy.py").write_text(Path("spy.py").read_text() + source)


def add_unpickle_call(call):
    """Give the spy plugin an attribute that executes `call` when a worker unpickles it."""
    append_to_spy(f"""
class Payload:
    def __reduce__(self):
        return {call}
Spy.payload = Payload()
""")


@pytest.mark.parametrize(
    ("inject_failure", "expected"),
    [
        (lambda patch: patch.setattr(sys, "executable", "absent"), "No such file or directory: 'absent'"),
        (lambda _: append_to_spy("import threading\nSpy.lock = threading.Lock()"), "cannot pickle"),
        (lambda _: add_unpickle_call("__import__, ('absent',)"), "No module named 'absent'"),
        (lambda _: add_unpickle_call("os._exit, (7,)"), "exit code 7"),
    ],
    ids=["no interpreter", "no pickle", "no module", "an exit"],
)
def test_worker_start_failure_is_reported_once_with_cause(monkeypatch, inject_failure, expected):
    write_study(**write_spy_plugin(make_wait_for_warning_source(monkeypatch)))
    inject_failure(monkeypatch)
    stderr = run_command("optimize", "study.yaml", "--jobs", 3).stderr
    assert stderr.count("A worker could not start") == 1
    assert expected in " ".join(stderr.split())


def test_worker_stdin_is_devnull():
    spy = write_spy_plugin("""
        if os.getpid() != TESTER:
            assert os.path.samestat(os.fstat(0), os.stat(os.devnull))
    """)
    assert "failed" not in rbfkit.optimize(make_study(**spy), make_blobs(), jobs=2).summary.trials
    assert list_spy_pids() - {os.getpid()}


# Dask cluster


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with start_dask_client(tmp_path_factory.mktemp("dask"), workers=1, threads=2) as client:
        yield client


@pytest.fixture
def install_two_versions(client, monkeypatch):
    """A function that puts version 1 of a module on this process's path and version 2 on the worker's."""
    modules = []

    def install_versions(module, as_package):
        for version in (1, 2):
            site = Path(f"site{version}")
            site.mkdir()
            (site / f"{module}.py").write_text(
                make_basis_source(module, f"1 / ({version} + r2 ** {version})")
            )
            if as_package:
                dist_info = site / f"{module}-{version}.0.dist-info"
                dist_info.mkdir()
                (dist_info / "METADATA").write_text(f"Name: {module}\nVersion: {version}.0\n")
                (dist_info / "entry_points.txt").write_text(f"[rbfkit]\n{module} = {module}\n")
        monkeypatch.syspath_prepend(os.path.abspath("site1"))
        load_installed_registry.cache_clear()
        path_setup = f"import sys; sys.path.insert(0, {os.path.abspath('site2')!r})\n"
        client.run(
            exec,
            f"{path_setup}from rbfkit.registry.registry import load_installed_registry; "
            "load_installed_registry.cache_clear()",
            {},
        )
        modules.append(module)
        return importlib.import_module(module)

    yield install_versions
    for module in modules:
        del sys.modules[module]
    load_installed_registry.cache_clear()
    gc.collect()  # otherwise the registry would discover their classes as script-defined components


def test_plugin_version_mismatch_on_worker_is_reported(client, install_two_versions):
    install_two_versions("drifting", as_package=True)
    write_study(network=FIXED_NETWORK | {"basis": "drifting"})
    message = run_expecting_error("optimize", "study.yaml", "--scheduler", client.scheduler.address)
    assert "A worker has drifting 2.0, but the study uses drifting 1.0" in " ".join(message.split())


def test_worker_uses_client_version_of_user_module(client, install_two_versions):
    blocks = make_study(
        network=FIXED_NETWORK | {"basis": install_two_versions("copied", as_package=False).Cauchy()}
    )
    remote_result = rbfkit.optimize(blocks, make_blobs(), scheduler=client.scheduler.address)
    assert remote_result.predictions.equals(rbfkit.optimize(blocks, make_blobs(), jobs=1).predictions)


def test_full_disk_error_is_attributed_to_worker(client):
    write_study(**write_spy_plugin(""))
    add_unpickle_call("""exec, ("raise OSError(28, 'No space left on device')", {})""")
    message = " ".join(
        run_expecting_error("optimize", "study.yaml", "--scheduler", client.scheduler.address).split()
    )
    assert "The worker tcp://127.0.0.1" in message
    assert "No space left on device" in message


def test_unpicklable_plugin_is_reported(client):
    write_study(**write_spy_plugin(""))
    append_to_spy("import threading\nSpy.lock = threading.Lock()")
    assert "cannot pickle" in run_expecting_error(
        "optimize", "study.yaml", "--scheduler", client.scheduler.address
    )


def test_tls_address_without_config_names_required_settings(client):
    address = client.scheduler.address.replace("tcp://", "tls://")
    with spawn_command("optimize", write_study(), "--scheduler", address) as process:
        stderr = process.communicate()[1]
    assert process.returncode == 2
    assert "distributed.comm.tls.ca-file" in stderr
    assert "Traceback" not in stderr
