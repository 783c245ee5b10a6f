"""Misclassification costs, keyed by class name."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from rbfkit.numerics.arrays import Array


def _convert_keys(value: Any) -> Any:
    """Convert the keys to strings, recursively: YAML and Python allow numbers and booleans as classes."""
    if not isinstance(value, Mapping):
        return value
    return {str(key): _convert_keys(item) for key, item in value.items()}


type Costs = Annotated[
    dict[str, dict[str, Annotated[float, Field(ge=0, le=1e15)]]], BeforeValidator(_convert_keys)
]
type CostEntries = tuple[tuple[str, str, float], ...]  # the true class, the predicted one, and the cost


def build_cost_matrix(entries: CostEntries, classes: Sequence[object]) -> Array:
    """Return costs, (true class, predicted class). Unlisted errors cost 1; absent classes are ignored."""
    matrix = 1 - np.eye(len(classes))
    indices = {str(name): index for index, name in enumerate(classes)}
    for actual, predicted, cost in entries:
        if actual in indices and predicted in indices:
            matrix[indices[actual], indices[predicted]] = cost
    return matrix


def decide_min_cost(probabilities: Any, costs: Array) -> Any:
    """Return the one-hot decisions of minimum expected cost, for an array or a traced value."""
    return (-(probabilities @ costs)).argmax(axis=1, keepdims=True) == np.arange(len(costs))
