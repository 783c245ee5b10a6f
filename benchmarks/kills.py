"""Interrupt a real study at random moments, and check that it always resumes to the same predictions.

python benchmarks/kills.py [--kills 100] [--seed 0]
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

STUDY = """
data: {builtin: wine}
network:
  reducers: {choose: [[], [lda], [pearson]]}
  clusterer: {choose: [kmeans, scc]}
  hidden_nodes: {low: 3, high: 30, log: true}
  width: tune
  activation: softmax
validation: {outer: 8}
search: {trials: 25, average: 2}
"""
INTERRUPTION_KINDS = ("kill -9", "kill -9", "kill -9 of the group", "Ctrl-C", "killed worker")
INTERRUPTIONS_PER_STUDY = 5


def start_study(study: Path, output_directory: Path, jobs: int) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", "rbfkit", "optimize", study, "--out", output_directory, "--jobs", str(jobs)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def wait_random_time(process: subprocess.Popen[str], rng: random.Random, line_count: int) -> None:
    """Wait for `line_count` lines of progress, which cover the run at any load, then for a random delay."""
    assert process.stderr
    for _ in range(line_count):
        start_time = time.monotonic()
        process.stderr.readline()
    time.sleep(rng.uniform(0, max(0.3, min(time.monotonic() - start_time, 2))))


def is_process_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def send_interruption(process: subprocess.Popen[str], kind: str) -> list[str] | None:
    """Interrupt `process` and return the errors observed, or None if it had already exited."""
    workers = psutil.Process(process.pid).children(recursive=True)
    if process.poll() is not None or (kind == "killed worker" and not workers):
        return None
    start_time = time.monotonic()
    with suppress(ProcessLookupError, psutil.NoSuchProcess):
        if kind == "killed worker":
            workers[0].kill()
        elif kind == "kill -9":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGINT if kind == "Ctrl-C" else signal.SIGKILL)
    code, seconds = process.wait(), time.monotonic() - start_time
    while any(map(is_process_alive, workers)) and time.monotonic() < start_time + seconds + 5:
        time.sleep(0.05)
    if any(map(is_process_alive, workers)):
        return ["a worker outlived its study"]
    assert process.stderr
    stderr = process.stderr.read()
    finished = code in (0, -signal.SIGINT) and "Stopped" not in stderr  # Python was already exiting
    checks = {
        f"stray output: {stderr}": "Traceback" in stderr or "Exception" in stderr,
        f"exit code {code} after a worker's death": kind == "killed worker" and code != 0,
        f"Ctrl-C took {seconds:.1f} s": kind == "Ctrl-C" and not finished and seconds > 2,
        f"Ctrl-C gave no advice: {stderr}": kind == "Ctrl-C"
        and not finished
        and "same command" not in stderr,
    }
    return [error for error, problems in checks.items() if problems]


def find_partial_files(output_directory: Path, expected: bytes) -> list[str]:
    invalid_paths = [
        path
        for path in [*output_directory.glob("checkpoints/*.zip"), *output_directory.glob("*.rbf")]
        if not is_valid_zip(path)
    ]
    predictions = output_directory / "predictions.csv"
    if (
        predictions.exists() or (output_directory / "result.json").exists()
    ) and predictions.read_bytes() != expected:
        invalid_paths.append(predictions)
    for path in output_directory.glob("*.json"):
        json.loads(path.read_bytes())
    return [f"{path.name} is half-written or differs" for path in invalid_paths]


def is_valid_zip(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.testzip() is None
    return False


def finish_study(study: Path, output_directory: Path, jobs: int) -> bytes:
    process = start_study(study, output_directory, jobs)
    stderr = process.communicate()[1]
    if process.returncode:
        sys.exit(f"The study failed:\n{stderr}")
    return (output_directory / "predictions.csv").read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, counts, errors, study_count = random.Random(options.seed), Counter[str](), [], 0
    with tempfile.TemporaryDirectory() as temporary_directory:
        study = Path(temporary_directory, "study.yaml")
        study.write_text(STUDY)
        expected = finish_study(study, Path(temporary_directory, "whole"), jobs=1)
        while counts.total() < options.kills:
            output_directory = Path(temporary_directory, str(study_count := study_count + 1))
            for _ in range(INTERRUPTIONS_PER_STUDY):
                with start_study(study, output_directory, jobs=2) as process:
                    wait_random_time(process, rng, lines=rng.randint(1, 7))
                    problems = send_interruption(process, kind := rng.choice(INTERRUPTION_KINDS))
                    process.kill()
                if problems is not None:
                    counts[kind] += 1
                    errors += [
                        f"{kind}: {error}"
                        for error in problems + find_partial_files(output_directory, expected)
                    ]
                if (output_directory / "result.json").exists():
                    break
            if finish_study(study, output_directory, jobs=1) != expected:
                errors.append(f"study {study_count} ended with other predictions")
            errors += [f"{path.name} was left behind" for path in output_directory.rglob("*partial")]
            print(f"{counts.total()} interruptions, {study_count} studies, {len(errors)} errors", flush=True)
    print(dict(counts), *errors, sep="\n")
    sys.exit(bool(errors))


if __name__ == "__main__":
    main()
