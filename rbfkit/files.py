"""Atomic file writes, checks against overwriting other files, and decoding of paths."""

import os
import re
import shutil
from pathlib import Path
from typing import Literal

from rbfkit.errors import RbfkitError

TEMPORARY_SUFFIX = ".rbfkit-partial"

type OutputKind = Literal["model", "predictions", "onnx", "c", "python"]

# For each kind: its description in error messages, and a pattern that matches the start of such a file.
FILE_SIGNATURES: dict[OutputKind, tuple[str, bytes]] = {
    "model": ("a model file", rb'PK\x03\x04.*"format": "rbfkit-model"'),
    "predictions": (
        "a predictions file",
        rb'row,(?:(?:"[^"]*")+,|[^,\n]*,)?"?predicted|\[\{"row":\d+,[^{]*"predicted',
    ),
    "onnx": ("an ONNX export", rb"\x08.\x12\x06rbfkit"),  # the fields ir_version and producer_name
    "c": ("a C export", rb"/\* A radial basis function network, exported by rbfkit"),
    "python": ("a Python export", rb'"""A radial basis function network, exported by rbfkit'),
}
SIGNATURE_BYTES = 4096


def check_output_path(path: Path, kind: OutputKind) -> None:
    """Raise RbfkitError if writing to `path` would replace anything but an earlier output of this `kind`.

    A missing file, an empty file and a stream are accepted, since writing to them loses no data.
    """
    description, signature = FILE_SIGNATURES[kind]
    try:
        if path.is_dir():
            raise RbfkitError(f"Cannot write {path}: it is a directory. Give the path of a file.")
        if not path.exists() or _is_stream(path):
            return
        with path.open("rb") as file:
            prefix = file.read(SIGNATURE_BYTES)
    except OSError as error:
        raise RbfkitError(f"Cannot write {path}: {error.strerror}. Choose another output path.") from error
    if prefix and not re.match(signature, prefix, re.DOTALL):
        raise RbfkitError(
            f"{path} exists and is not {description} from rbfkit, so it was not overwritten. "
            "Choose another output path, or delete the file first."
        )


def _is_stream(path: Path) -> bool:
    """Return whether `path` is a device, a pipe or standard output, which cannot be replaced."""
    return path.exists() and (not path.is_file() or str(path.parent) in ("/dev", "/dev/fd"))


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` atomically, so that a killed process or a full disk leaves the old content."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if _is_stream(path):
            with path.open("ab") as stream:
                stream.write(data)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".{target.name}.{os.getpid()}{TEMPORARY_SUFFIX}")
        try:
            with temporary.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise RbfkitError(f"Cannot write {path}: {error.strerror}. Fix that and run again.") from error


def decode_path(name: object) -> str:
    """Return a path or argument as text, decoding as UTF-8 any bytes that the locale could not."""
    return str(name).encode(errors="surrogateescape").decode(errors="replace")
