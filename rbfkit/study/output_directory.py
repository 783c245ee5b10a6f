"""A study's output directory: its manifest, its lock and its checkpoints."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rbfkit.errors import RbfkitError
from rbfkit.files import TEMPORARY_SUFFIX, write_atomically
from rbfkit.study.fold_evaluation import FoldResult
from rbfkit.study.jobs import FoldJob
from rbfkit.study.plan import Plan

MANIFEST_FORMAT = "rbfkit-study"
MANIFEST_VERSION = 2
MANIFEST_FILE = "study.json"
CHECKPOINT_DIRECTORY = "checkpoints"
LOCK_FILE = ".lock"


@dataclass(frozen=True)
class StudyDirectory:
    path: Path

    def save_checkpoint(self, plans: Sequence[Plan], job: FoldJob, content: bytes) -> None:
        """Write the result of `job`. A reusable job gets one file for each run that adds methods to it."""
        name = job.get_checkpoint_key(plans)
        if plans[job.table_index].has_reusable_checkpoints:
            name += f"-{job.method_keys[0]}"
        write_atomically(self.path / CHECKPOINT_DIRECTORY / f"{name}.zip", content)

    def load_checkpoints(self, plans: Sequence[Plan]) -> dict[str, list[FoldResult]]:
        """Return the saved results of the jobs of `plans`, by checkpoint key."""
        results: dict[str, list[FoldResult]] = {}
        for key, file in _find_checkpoints(plans, [self.path]):
            with suppress(Exception):  # the file is corrupt, so its job runs again
                result = FoldResult.from_bytes(file.read_bytes())
                results.setdefault(key, []).append(result)
        return results

    def copy_checkpoints(self, plans: Sequence[Plan], source_directories: Iterable[Path]) -> None:
        """Copy the checkpoints of the jobs of `plans` from the directories of other comparisons."""
        for _, file in _find_checkpoints(plans, source_directories):
            destination = self.path / CHECKPOINT_DIRECTORY / file.name
            if not destination.exists():
                write_atomically(destination, file.read_bytes())


def _find_checkpoints(plans: Sequence[Plan], directories: Iterable[Path]) -> Iterator[tuple[str, Path]]:
    keys = {key for plan in plans for key in plan.checkpoint_keys}
    for directory in directories:
        for file in sorted(directory.glob(f"{CHECKPOINT_DIRECTORY}/*.zip")):
            if (key := file.stem.partition("-")[0]) in keys:
                yield key, file


def combine_fingerprints(plans: Sequence[Plan]) -> str:
    return plans[0].fingerprint if len(plans) == 1 else _hash_strings(plan.fingerprint for plan in plans)


def _hash_strings(strings: Iterable[str]) -> str:
    return hashlib.sha256("".join(strings).encode()).hexdigest()[:12]


@contextmanager
def lock_output_directory(path: Path, plans: Sequence[Plan]) -> Iterator[StudyDirectory]:
    """Lock `path` for this study, and write its manifest.

    `path` must be new or empty, or belong to this study or to a comparison that this one extends. Until a
    comparison finishes, its manifest lists only the methods whose results the directory already reports.
    """
    lock = FileLock(path / LOCK_FILE, blocking=False)
    manifest: dict[str, Any] = {"format": MANIFEST_FORMAT, "version": MANIFEST_VERSION}
    manifest["fingerprint"] = combine_fingerprints(plans)
    if plans[0].has_reusable_checkpoints:
        manifest["methods"] = {_hash_strings(plan.checkpoint_keys): plan.method_keys for plan in plans}
    try:
        _check_directory_reusable(path, manifest)
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        message = f"Another run is writing to {path}. Wait for it, or choose another --out."
        raise RbfkitError(message) from None
    except OSError as error:
        message = f"Cannot use {path} as the output directory: {error.strerror}. Choose another --out."
        raise RbfkitError(message) from error
    try:
        _check_directory_reusable(path, manifest)  # another run may have finished since the first check
        for directory in (path, path / CHECKPOINT_DIRECTORY):
            for temporary_file in directory.glob(f".*{TEMPORARY_SUFFIX}"):
                temporary_file.unlink()
        initial_manifest = dict(manifest)
        if "methods" in manifest:
            initial_manifest["methods"] = (read_manifest(path) or {}).get("methods", {})
        write_atomically(path / MANIFEST_FILE, json.dumps(initial_manifest, indent=2) + "\n")
        yield StudyDirectory(path)
        if "methods" in manifest:
            write_atomically(path / MANIFEST_FILE, json.dumps(manifest, indent=2) + "\n")
    finally:
        lock.release()


def _is_superset(manifest: dict[str, Any], previous: dict[str, Any]) -> bool:
    """Return whether a comparison has all tables and methods of a previous one, so that no result is lost."""
    methods, previous_methods = manifest.get("methods"), previous.get("methods")
    if not methods or not isinstance(previous_methods, dict):
        return False
    return all(set(keys) <= set(methods.get(table, ())) for table, keys in previous_methods.items())


def read_manifest(path: Path) -> dict[str, object] | None:
    with suppress(OSError, ValueError):
        manifest = json.loads((path / MANIFEST_FILE).read_bytes())
        if isinstance(manifest, dict) and manifest.get("format") == MANIFEST_FORMAT:
            return manifest
    return None


def _check_directory_reusable(path: Path, manifest: dict[str, Any]) -> None:
    """Raise RbfkitError if `path` has other content. A failed run's lock and manifest are ignored."""
    if not path.exists():
        return
    previous = read_manifest(path)
    is_same_study = previous and previous.get("fingerprint") == manifest["fingerprint"]
    if is_same_study or (previous and _is_superset(manifest, previous)):
        return
    ignored = {LOCK_FILE, MANIFEST_FILE} if previous else {LOCK_FILE}
    if any(file.name not in ignored and not file.name.endswith(TEMPORARY_SUFFIX) for file in path.iterdir()):
        contents = "another study, or this one on other data or settings" if previous else "other files"
        raise RbfkitError(f"{path} holds {contents}. Choose another --out, or leave --out off.")
