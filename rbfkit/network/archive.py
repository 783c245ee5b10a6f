"""A ZIP of one JSON document and NumPy arrays, the container of models and checkpoints. No pickle."""

import io
import json
import math
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from rbfkit.numerics.arrays import Array

HEADER_NAME = "header.json"
MAX_HEADER_BYTES = 32 * 2**20  # applies only to a header larger than its archive, which is compressed
MAX_COMPRESSION_RATIO = 20  # of the members' declared sizes to the archive's size


def pack_archive(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> bytes:
    """Return an uncompressed archive without timestamps, so that equal content gives equal bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER_NAME), json.dumps(header))
        for name, array in arrays.items():
            buffer = io.BytesIO()
            np.save(buffer, np.asarray(array, order="C"), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), buffer.getvalue())
    return content.getvalue()


def unpack_archive(file: IO[bytes]) -> tuple[Any, dict[str, Array]]:
    """Return the header and the arrays by name. A corrupt archive can raise any exception type."""
    size = file.seek(0, io.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > MAX_COMPRESSION_RATIO * size + 2**20:
            raise ValueError(f"its unpacked size exceeds the limit of {MAX_COMPRESSION_RATIO} times its size")
        if archive.getinfo(HEADER_NAME).file_size > max(MAX_HEADER_BYTES, size):
            raise ValueError(f"{HEADER_NAME} exceeds the limit of {MAX_HEADER_BYTES // 2**20} MiB")
        header = json.loads(_read_member(archive, archive.getinfo(HEADER_NAME)))
        return header, {
            member.filename.removesuffix(".npy"): _parse_array(_read_member(archive, member))
            for member in members
            if member.filename.endswith(".npy")
        }


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    # Only under these two methods does zipfile stop decompressing at the requested size.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("its members must be stored or deflated, so that their sizes have a limit")
    with archive.open(member) as stream:
        try:
            return stream.read(member.file_size)
        except zipfile.BadZipFile:
            limit = f"the limit of its declared {member.file_size:,} bytes"
            raise ValueError(f"{member.filename} is corrupt, or exceeds {limit}") from None


def _parse_array(content: bytes) -> Array:
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biufU" or math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"an array of dtype {dtype} and shape {shape} is not numeric or has the wrong size")
    return np.asarray(np.load(io.BytesIO(content), allow_pickle=False))
