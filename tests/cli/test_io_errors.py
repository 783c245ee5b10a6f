"""Interrupts, full disks, output directories in use, and components that raise."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.studies import (
    FIXED_NETWORK,
    is_process_alive,
    list_spy_pids,
    make_blobs,
    run_command,
    run_expecting_error,
    spawn_command,
    wait_until,
    write_spy_plugin,
    write_study,
)

# After the first checkpoint, each worker blocks in its next job while the directory `block` exists.
BLOCKING_HOOK = """
        if os.getpid() != TESTER and list(HERE.glob("out/checkpoints/*.zip")):
            (HERE / f"{os.getpid()}.blocked").touch()
            wait_until(lambda: not (HERE / "block").exists())
"""


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize("interrupt", ["Ctrl-C", "kill -9"])
def test_interrupted_study_leaves_no_process_and_resumes(interrupt):
    write_study(**write_spy_plugin(BLOCKING_HOOK))
    Path("block").mkdir()
    with spawn_command("optimize", "study.yaml", "--out", "out", "--jobs", 2) as process:
        try:
            wait_until(lambda: len(list(Path().glob("*.blocked"))) == 2)
            assert "Another run is writing" in run_expecting_error("optimize", "study.yaml", "--out", "out")
            if interrupt == "Ctrl-C":
                os.killpg(process.pid, signal.SIGINT)
                assert process.wait() == 130
        finally:
            process.kill()
        wait_until(lambda: not any(map(is_process_alive, list_spy_pids())))
        assert not Path("gave up").exists()
        stderr = process.stderr.read().rpartition(")\n")[2]
    resume_hint = "Stopped. Run the same command to resume.\nFinished folds are kept in out\n"
    assert stderr == (resume_hint if interrupt == "Ctrl-C" else "")
    assert not Path("out/result.json").exists()
    # There are two checkpoints if both workers finished simultaneously.
    checkpoint_count = len(list(Path("out/checkpoints").glob("*.zip")))
    assert (
        f"Resuming: {checkpoint_count} of 4" in run_command("optimize", "study.yaml", "--out", "out").stderr
    )
    run_command("optimize", "study.yaml", "--out", "reference")
    assert Path("out/predictions.csv").read_bytes() == Path("reference/predictions.csv").read_bytes()


def test_sigint_exits_command_that_catches_keyboard_interrupt():
    script = (
        "import signal, threading, typer\nfrom rbfkit.cli.error_handling import with_error_handling\n"
        "def catch_interrupt():\n try: signal.raise_signal(signal.SIGINT)\n"
        " except KeyboardInterrupt: threading.Event().wait(60)\n print('continued')\n"
        "typer.run(with_error_handling(catch_interrupt))"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (130, "")
    assert process.stderr == "Stopped. Run the same command to start again.\n"


@pytest.mark.parametrize("size_fraction", [0.2, 0.9])
def test_full_disk_leaves_no_partial_file_and_study_resumes(size_fraction):
    run_command("optimize", write_study(make_blobs(600)), "--out", "reference")
    expected = Path("reference/predictions.csv").read_bytes()
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size_fraction * len(expected)), original_limits[1]))
    try:
        message = run_expecting_error("optimize", "study.yaml", "--out", "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert "Cannot write out" in message
    assert not {path.name for path in read_files("out")} & {"predictions.csv", "result.json"}
    assert not list(Path("out").rglob("*partial"))
    run_command("optimize", "study.yaml", "--out", "out")
    assert Path("out/predictions.csv").read_bytes() == expected


def test_corrupt_checkpoint_is_recomputed():
    run_command("optimize", write_study(), "--out", "out")
    expected = Path("out/predictions.csv").read_bytes()
    Path("out/checkpoints/1.zip").write_bytes(Path("out/checkpoints/1.zip").read_bytes()[:-40])
    assert "Resuming: 3 of 4" in run_command("optimize", "study.yaml", "--out", "out").stderr
    assert Path("out/predictions.csv").read_bytes() == expected


def test_study_data_and_plugin_edits_prevent_resume_but_comments_do_not():
    spy = write_spy_plugin("") | {"search": {"trials": 1}}
    run_command("optimize", write_study(**spy), "--out", "out")
    original_files = read_files("out")

    def is_rejected_as_different_study():
        stderr = run_command("optimize", "study.yaml", "--out", "out", code=2).stderr
        return "holds another study" in stderr and read_files("out") == original_files

    Path("study.yaml").write_text(Path("study.yaml").read_text() + "# a remark\n")
    assert "Resuming: 4 of 4" in run_command("optimize", "study.yaml", "--out", "out", "--jobs", 2).stderr
    original_files = read_files("out")
    write_study(seed=1, **spy)
    assert is_rejected_as_different_study()
    write_study(make_blobs().replace({"x0": {make_blobs()["x0"][0]: 0.5}}), **spy)
    assert is_rejected_as_different_study()
    write_study(**spy)
    write_spy_plugin("        r2 = 2 * r2")
    assert is_rejected_as_different_study()
    assert "Resuming" not in run_command("optimize", "study.yaml").stderr


def test_existing_files_are_not_overwritten():
    write_study()
    original_files = read_files(".")
    assert "holds other files" in run_expecting_error("optimize", "study.yaml", "--out", ".")
    assert "Cannot use data.csv as the output directory" in run_expecting_error(
        "optimize", "study.yaml", "--out", "data.csv"
    )
    assert "overwrite an input" in run_expecting_error("fit", "study.yaml", "data.csv", "--out", "data.csv")
    assert read_files(".") == original_files


def test_failed_trials_are_counted_and_total_failure_names_plugin():
    spy = write_spy_plugin("        if r2.shape[1:] == (4,):\n            raise KeyError('four')")
    spy["network"] = {"basis": "spy", "hidden_nodes": {"choose": [4, 6]}}
    result = run_command("optimize", write_study(**spy), "--json")
    assert json.loads(result.stdout)["trials"] == {"failed": 4, "complete": 4}
    assert "Warning: 4 of 8 trials failed" in result.stderr
    spy["network"] = {"basis": "spy", "hidden_nodes": 4, "width": "tune"}
    message = run_expecting_error("optimize", write_study(**spy))
    assert "All 3 trials failed. The first error: The basis 'spy' (from spy.py) raised KeyError" in message


def test_model_file_does_not_load_its_plugin():
    run_command("optimize", write_study(**write_spy_plugin("")), "--out", "out")
    assert "there is no basis 'spy'" in run_expecting_error("predict", "out/model.rbf", "data.csv")
    assert run_command("predict", "out/model.rbf", "data.csv", "--plugin", "spy.py").stdout.count("\n") == 61


def test_closed_pipe_prints_nothing_and_full_device_prints_error():
    run_command("optimize", write_study(network=FIXED_NETWORK), "--out", "out")
    with spawn_command("predict", "out/model.rbf", "data.csv") as process:
        process.stdout.close()
        assert process.stderr.read() == ""
    if Path("/dev/full").exists():
        with (
            open("/dev/full", "w") as full_device,
            spawn_command("evaluate", "out/model.rbf", "data.csv", stdout=full_device) as process,
        ):
            stderr = process.stderr.read()
        assert (process.returncode, stderr.count("\n")) == (2, 1)
        assert "No space left" in stderr


def test_non_ascii_names_work_in_ascii_locale():
    frame = make_blobs().rename(columns={"y": "Größe"}).replace({"a": "äß", "b": "痹"})
    frame.to_csv("Maße.csv", index=False)
    Path("study.yaml").write_text("network: {hidden_nodes: 4}")
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    arguments = ("study.yaml", "--data", "Maße.csv", "--target", "Größe", "--out", "Läufe", "--jobs", 1)
    with spawn_command("optimize", *arguments, env=locale) as process:
        stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert "accuracy" in stdout
    assert "p_äß" in Path("Läufe/predictions.csv").read_text("utf-8")


def test_help_and_completion_import_no_numerical_library():
    completion_env = {
        "_RBFKIT_COMPLETE": "complete_bash",
        "COMP_WORDS": "rbfkit optimize --tr",
        "COMP_CWORD": "2",
    }
    for arguments, env, expected in [((), completion_env, "--trials"), (("--help",), {}, "Examples")]:
        with spawn_command(*arguments, env=env | {"PYTHONPROFILEIMPORTTIME": "1"}) as process:
            stdout, import_log = process.communicate()
        assert expected in stdout
        assert "typer" in import_log
        assert "numpy" not in import_log
