"""Training rows, their held-out rows, and the cache of what has been computed from them."""

import hashlib
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from rbfkit.components.contracts import Component, is_declared_with
from rbfkit.data.features import Features
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.folds import Split, compute_max_folds, split_rows
from rbfkit.numerics.arrays import Array, issparse
from rbfkit.tasks.base import EncodedTargets, LinkName, Task

MAX_CACHE_BYTES = 512 * 2**20
MIN_THREADED_ROWS = 500
LARGE_ENTRY_BYTES = 8 * 2**20
SCALAR_TYPES = (str, int, float, type(None))


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=4).digest())


class StageCache:
    """A least-recently-used cache of at most `max_bytes`, which evicts large entries first."""

    def __init__(self, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self._free_bytes = max_bytes
        self._entries: dict[object, tuple[Any, int]] = {}
        self._lock = threading.Lock()

    def get_or_compute[Result](self, key: object, compute: Callable[[], Result]) -> Result:
        """Return the cached or computed result. Thread-safe: concurrent misses compute the same result."""
        with self._lock:
            entry = self._entries.get(key)
        if entry is None:
            result = compute()
            entry = result, _estimate_bytes(result)
        with self._lock:
            self._free_bytes += self._entries.pop(key, (None, 0))[1] - entry[1]
            self._entries[key] = entry
            while self._free_bytes < 0:
                large_keys = (key for key, (_, size) in self._entries.items() if size > LARGE_ENTRY_BYTES)
                self._free_bytes += self._entries.pop(next(large_keys, next(iter(self._entries))))[1]
        return entry[0]

    def close(self) -> None:
        """Remove all entries, which breaks the reference cycle between the contexts and their cache."""
        self._free_bytes += sum(size for _, size in self._entries.values())
        self._entries.clear()


def exclude_from_seed(part: str) -> str:
    """Mark `part` of a cache key so that it distinguishes results but does not change their seed."""
    return f"«{part}»"


def _estimate_bytes(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, SCALAR_TYPES):
        return 0
    if isinstance(value, Features):  # its columns are shared, and can be numerous
        return _estimate_bytes(value.values)
    if is_dataclass(value):
        value = vars(value).copy()  # another thread may be filling in a cached property
    if isinstance(value, tuple | list | dict):
        return sum(map(_estimate_bytes, value.values() if isinstance(value, dict) else value))
    return 2 * value.data.nbytes if issparse(value) else 0


@dataclass(frozen=True, eq=False)
class FitContext:
    """The data of a fit. A stage's key names every upstream setting, and is its cache key and its seed."""

    train: Dataset
    seed: int
    test: Dataset | None = None
    cache: StageCache = field(default_factory=StageCache)
    thread_count: int = 1
    parent: FitContext | None = None  # of an inner fold: the context whose rows were split

    @property
    def parallel_fit_count(self) -> int:
        """The number of concurrent fits. On few rows, threads would only contend for the GIL."""
        return self.thread_count if len(self.train) >= MIN_THREADED_ROWS else 1

    def run_cached[Result](self, key: str, compute: Callable[[], Result]) -> Result:
        return self.cache.get_or_compute((self, key), compute)

    def make_rng(self, key: str) -> Generator:
        return np.random.default_rng(derive_seed(self.seed, re.sub("«.*?»", "", key)))

    def encode_targets(self, link: LinkName) -> EncodedTargets:
        return self.run_cached(f"coding {link}", lambda: self.train.task.encode_targets(self.train.Y, link))

    @cached_property
    def bounded_task(self) -> Task:
        """The task from which to build an output layer. An inner fold has the bounds of the refit."""
        return self.parent.bounded_task if self.parent else self.train.task.with_inferred_bounds(self.train.Y)

    @cached_property
    def classes(self) -> Array:
        return self.train.task.to_class_indicators(self.train.Y)

    def get_component_targets(self, component: Component, link: LinkName) -> Array:
        is_numeric = component.takes_numbers and is_declared_with(component, "takes_numbers", "fit")
        return self.encode_targets(link).targets if is_numeric else self.classes


def get_inner_contexts(
    context: FitContext, cv: int | Sequence[Split], max_rows: int | None
) -> list[FitContext]:
    """Return folds of the training rows, or of a sample of `max_rows`, which share the context's cache."""
    if isinstance(cv, int):  # the configurations of a comparison share the folds, and so their cached stages
        return context.run_cached(f"inner folds {cv} {max_rows}", lambda: _build_folds(context, cv, max_rows))
    return _build_folds(context, cv, max_rows)


def _build_folds(context: FitContext, cv: int | Sequence[Split], max_rows: int | None) -> list[FitContext]:
    train = context.train
    if isinstance(cv, int):
        cv = split_rows(train, min(cv, compute_max_folds(train)[0]), context.seed)
    is_sampled = np.ones(len(train), bool)
    if max_rows and len(train) > max_rows:
        is_sampled[context.make_rng("search rows").permutation(len(train))[max_rows:]] = False

    def take_sampled(rows: Array) -> Dataset:
        return train.take(rows[is_sampled[rows]] if is_sampled[rows].any() else rows)

    contexts = []
    for index, (train_rows, test_rows) in enumerate(cv):
        seed = derive_seed(context.seed, "inner", index)
        fold_train, fold_test = take_sampled(train_rows), take_sampled(test_rows)
        contexts.append(FitContext(fold_train, seed, fold_test, context.cache, context.thread_count, context))
    return contexts
