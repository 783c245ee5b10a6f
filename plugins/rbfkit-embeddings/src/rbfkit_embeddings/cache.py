"""A disk cache of embeddings, which concurrent processes share.

Each model has a SQLite database, keyed by the SHA-256 of the string. The workers of a study need the same
strings at the same time, so they divide the chunks among themselves with file locks.
"""

import hashlib
import os
import sqlite3
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import batched
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

import rbfkit
from rbfkit_embeddings.model import SentenceModel

CACHE_VARIABLE = "RBFKIT_EMBEDDINGS_CACHE"
CHUNK_STRINGS = 128
DATABASE_TIMEOUT_SECONDS = 60
PROGRESS_DELAY_SECONDS = 1


def get_cache_directory() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "rbfkit-embeddings"
    return Path(os.environ.get(CACHE_VARIABLE) or default).expanduser()


def embed_with_cache(model: SentenceModel, strings: Sequence[str]) -> rbfkit.Array:
    """Return (strings, dimensions), and compute only the embeddings that the cache lacks."""
    directory = get_cache_directory() / model.digest
    try:
        return _embed_in_directory(model, strings, directory)
    except (OSError, sqlite3.Error) as error:
        message = (
            f"The embedding cache {directory} is unusable ({error}). Delete it, or set {CACHE_VARIABLE}."
        )
        warnings.warn(message, rbfkit.RbfkitWarning, stacklevel=2)
    with tempfile.TemporaryDirectory() as temporary_directory:
        return _embed_in_directory(model, strings, Path(temporary_directory))


def _embed_in_directory(model: SentenceModel, strings: Sequence[str], directory: Path) -> rbfkit.Array:
    directory.mkdir(0o700, parents=True, exist_ok=True)  # text can be approximately recovered from embeddings
    vectors: dict[str, rbfkit.Array] = {}
    chunks = list(batched(sorted(set(strings), key=lambda s: (len(s), s)), CHUNK_STRINGS, strict=False))
    with (
        closing(
            sqlite3.connect(directory / "embeddings.sqlite", timeout=DATABASE_TIMEOUT_SECONDS)
        ) as database,
        # `disable=None` shows the bar only on a terminal.
        tqdm(
            desc="Embedding",
            total=len(strings),
            unit="string",
            disable=None,
            leave=False,
            delay=PROGRESS_DELAY_SECONDS,
        ) as progress,
    ):
        database.execute("CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
        for is_blocking in False, True:  # the first pass skips the chunks that other processes are computing
            for chunk in (chunk for chunk in chunks if chunk[0] not in vectors):
                lock_path = directory / f"{_hash_string(chunk[0])[0]}.lock"  # one of 256
                with suppress(Timeout), FileLock(lock_path, blocking=is_blocking):
                    vectors |= _embed_chunk(model, chunk, database)
                    progress.update(len(chunk))
    return np.array([vectors[string] for string in strings])


def _embed_chunk(
    model: SentenceModel, chunk: Sequence[str], database: sqlite3.Connection
) -> dict[str, rbfkit.Array]:
    keys = {string: _hash_string(string) for string in chunk}
    query = f"SELECT key, vector FROM embeddings WHERE key IN ({', '.join('?' * len(keys))})"
    stored = dict(database.execute(query, list(keys.values())).fetchall())
    if missing := [string for string in chunk if keys[string] not in stored]:
        pairs = zip(missing, model.compute_embeddings(missing), strict=True)
        computed = {keys[string]: vector.astype("<f4").tobytes() for string, vector in pairs}
        with database:
            database.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", computed.items())
        stored |= computed
    return {string: np.frombuffer(stored[key], "<f4") for string, key in keys.items()}


def _hash_string(string: str) -> bytes:
    return hashlib.sha256(string.encode()).digest()
