"""Validated calls of a `ColumnEncoder`'s `embed` and `transform`."""

import threading
from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rbfkit.components.contracts import Arrays, ColumnEncoder
from rbfkit.data.features import Column
from rbfkit.numerics.arrays import Array, to_dense
from rbfkit.registry.checked_calls import call_component, check_array, make_component_error

# All folds of a table share its columns, and an entry is freed with its column.
_embeddings: WeakKeyDictionary[Column, dict[ColumnEncoder, Array]] = WeakKeyDictionary()
_embeddings_lock = threading.RLock()  # concurrent fits wait for one call of `embed`


class NamedFeatures(NamedTuple):
    values: Array  # (rows, features)
    names: tuple[str, ...]
    is_coordinate: Array  # (features,): whether a feature is one coordinate of a vector


def get_embeddings(component: ColumnEncoder, column: Column) -> Array:
    """Return the result of `embed` for the column's dictionary, which is computed on the first call."""
    shared = call_component(component, component.shared)
    if type(shared) is not type(component):
        raise make_component_error(component, "must return an encoder of its own class from `shared`")
    with _embeddings_lock:
        by_component = _embeddings.setdefault(column, {})
        if shared not in by_component:
            by_component[shared] = compute_embeddings(shared, np.array(column.dictionary, object))
        return by_component[shared]


def compute_embeddings(component: ColumnEncoder, strings: Array) -> Array:
    embeddings = call_component(component, component.embed, strings)
    if embeddings is strings:
        return strings
    return to_dense(check_array(component, "the embeddings", embeddings, len(strings), None))


def compute_features(
    component: ColumnEncoder, X: Array, fitted: Arrays, expected_names: tuple[str, ...] | None = None
) -> NamedFeatures:
    """Return the result of `transform` as one matrix, whose features must be `expected_names` if given."""
    blocks = call_component(component, component.transform, X, fitted)
    if not isinstance(blocks, Mapping) or not blocks:
        raise make_component_error(component, "must return a nonempty dict of named arrays from `transform`")
    names, is_coordinate = list[str](), list[bool]()
    for name, block in blocks.items():
        is_vector = getattr(block, "ndim", 1) > 1
        check_array(component, f"`{name}`", block, len(X), *[None] * is_vector)
        names += [f"{name} {index + 1}" for index in range(block.shape[1])] if is_vector else [str(name)]
        is_coordinate += [is_vector] * (len(names) - len(is_coordinate))
    if expected_names not in (None, tuple(names)):
        problem = f"returned the features {tuple(names)} from `transform`; expected {expected_names}"
        raise make_component_error(component, f"{problem}. They may depend only on the result of `fit`")
    values = np.column_stack([to_dense(block) for block in blocks.values()]).astype(float, copy=False)
    return NamedFeatures(values, tuple(names), np.array(is_coordinate))
